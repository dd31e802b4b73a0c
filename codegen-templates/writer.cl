{# A writer collects a run of stores in `lines`, and streams the lines that the run fills. Element 0
   of `lines` belongs at `base` in the buffer, where a line begins, and `begin..end` are in use.
   A store may jump anywhere, at the cost of two partial lines. One that goes back into the run must
   reach its end again, as an overlapping vector does. #}

{% component writer(name, E, line, capacity, kept, carried, ...rest) %}
typedef struct {
    long base, begin, end;
} {{ name }};

// Volatile keeps these loops short, and keeps the two kinds of store apart.
KF_INLINE void {{ name }}_flush({{ name }} *writer, const {{ E }} *lines, global {{ E }} *to, bool large, long end) {
    #pragma unroll 1
    for (long at = writer->begin; at < end;) {
        global {{ E }} *const place = to + (writer->base + at);
        if (at % {{ line }} != 0 || at + {{ line }} > end) {
            *(volatile global {{ E }} *)place = lines[at++];
            continue;
        }
        const uint16 x = *(const uint16 *)(lines + at);
        if (large) KF_STREAM(x, (global uint16 *)place);
        else *(volatile global uint16 *)place = x;
        at += {{ line }};
    }
}

// The latest elements stay, as an overlapping vector may come back to them.
KF_INLINE {{ E }} *{{ name }}_place({{ name }} *writer, {{ E }} *lines, global {{ E }} *to, bool large, long first, long count) {
    long at = first - writer->base;
    const bool jumps = at < writer->begin || at > writer->end;
    if (jumps || at >= {{ capacity + kept }}) {
        const long done = jumps ? writer->end : (at - {{ kept }}) & -{{ line }};
        {{ name }}_flush(writer, lines, to, large, done);
        #pragma unroll
        for (int k = 0; !jumps && k < {{ carried }}; k++) ((uint16 *)lines)[k] = ((const uint16 *)(lines + done))[k];
        at = jumps ? (long)((size_t)(to + first) / sizeof({{ E }}) % {{ line }}) : at - done;
        writer->base = first - at;
        writer->begin = jumps ? at : 0;
    }
    writer->end = at + count;
    return lines + at;
}
{% endcomponent %}

{# Its run lies before the buffer, so that the first store is a jump. #}
{% component open_writer(name, kind, E, length) %}
{{ E }} lines_{{ name }}[{{ length }}] __attribute__((aligned(64)));
{{ kind }} {{ name }} = {-1, 0, 0};
{% endcomponent %}

{# Lanes from `count` on land beyond the run. #}
{% component put(name, kind, lanes, N, E, write, direct, ...rest) %}
KF_INLINE void {{ name }}({{ kind }} *writer, {{ E }} *lines, global {{ E }} *to, bool large, long first, {{ E }}{{ N }} x, long count) {
{%- if lanes == 1 %}
    if (large) *{{ kind }}_place(writer, lines, to, large, first, 1) = x;
    else to[first] = x;
{%- else %}
    if (large || count < {{ lanes }}) {{ write }}(x, {{ kind }}_place(writer, lines, to, large, first, count));
    else {{ direct }}(x, to + first);
{%- endif %}
}
{% endcomponent %}
