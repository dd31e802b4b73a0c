{# Scatters, searches and masks: accesses at positions that the data gives. #}

{# The lanes go to their places one after another. If all have one place, its element stays in a register,
   where the next lane need not wait for a store. Volatile has the places loaded, which with AVX-512
   costs less than taking them out of their vector. #}
{% component scatter_in_order(name, lanes, T, S, X, E, A, unpack, pack, combine, ...rest) %}
KF_INLINE void {{ name }}(global {{ E }} *to, {{ X }}{{ lanes }} at, {{ T }} x, {{ X }} count) {
    {{ E }} raw;
    {{ A }} a;
    {{ S }} b;
    if (count == {{ lanes }} && !KF_ANY(at != at.s0)) {
        raw = to[at.s0], a = {{ unpack }};
{%- for lane in range(end=lanes) %}
        b = x.s{{ "0123456789abcdef"[lane] }}, a = {{ combine }};
{%- endfor %}
        to[at.s0] = {{ pack }};
        return;
    }
#ifdef KF_AVX512
    volatile
#endif
    union { {{ X }}{{ lanes }} all; {{ X }} each[{{ lanes }}]; } places;
    places.all = at;
{%- for lane in range(end=lanes) %}
    if (count > {{ lane }}) {
        global {{ E }} *const element = to + places.each[{{ lane }}];
        raw = *element, a = {{ unpack }}, b = x.s{{ "0123456789abcdef"[lane] }}, a = {{ combine }}, *element = {{ pack }};
    }
{%- endfor %}
}
{% endcomponent %}

{# One element of a target takes in its contributions. Each entry of `order` has the row that one goes to,
   and below that the row that it comes from. #}
{% component scatter_task(name, S, X, E, A, V, value, unpack, pack, combine, ...rest) %}
KF_INLINE void {{ name }}(
    global const {{ E }} *target, global const {{ V }} *values, global const long *order, global {{ E }} *to,
    {{ X }} task, {{ X }} width, {{ X }} count)
{
    const {{ X }} row = task / width, column = task % width;
    {{ X }} at = 0;
    for ({{ X }} most = count; at < most;) {
        const {{ X }} guess = at + (most - at) / 2;
        if (order[guess] >> 32 < row) at = guess + 1;
        else most = guess;
    }
    const {{ E }} raw = target[task];
    {{ A }} a = {{ unpack }};
    const {{ X }} first = at;
    for (; at < count && order[at] >> 32 == row; at++) {
        const {{ V }} given = values[({{ X }})(uint)order[at] * width + column];
        const {{ S }} b = {{ value }};
        a = {{ combine }};
    }
    to[task] = at == first ? raw : {{ pack }};
}
{% endcomponent %}

{# Some columns of one segment. The driver's compiler makes vectors of the loops over them. #}
{% component segment_task(name, S, X, E, columns, unpack, pack, combine, ...rest) %}
KF_INLINE void {{ name }}(
    global const {{ E }} *from, global const long *starts, global {{ E }} *to,
    {{ X }} task, {{ X }} length, {{ X }} width, {{ X }} count)
{
    const {{ X }} parts = (width + {{ columns - 1 }}) / {{ columns }}, column = task % parts * {{ columns }};
    const {{ X }} columns = min(width - column, ({{ X }}){{ columns }}), segment = task / parts % count;
    const {{ X }} first = clamp(starts[segment], 0L, length - 1L);
    const {{ X }} end = segment + 1 < count ? clamp(starts[segment + 1], 0L, length - 1L) : length;
    from += task / parts / count * length * width + column, to += task / parts * width + column;
    {{ S }} totals[{{ columns }}];
    for (int i = 0; i < columns; i++) {
        const {{ E }} raw = from[first * width + i];
        totals[i] = {{ unpack }};
    }
    for ({{ X }} row = first + 1; row < end; row++) {
        for (int i = 0; i < columns; i++) {
            const {{ E }} raw = from[row * width + i];
            const {{ S }} a = totals[i], b = {{ unpack }};
            totals[i] = {{ combine }};
        }
    }
    for (int i = 0; i < columns; i++) {
        const {{ S }} a = totals[i];
        to[i] = {{ pack }};
    }
}
{% endcomponent %}

{# All lanes halve their ranges in step, with no branch. #}
{% component search(name, N, T, X, E, key, passes, ...rest) %}
KF_INLINE long{{ N }} {{ name }}(global const {{ E }} *sorted, {{ X }} length, {{ T }} x) {
    {{ X }}{{ N }} first = 0;
    #pragma nounroll
    for ({{ X }} left = length, part; left > 0; left -= part) {
        part = max(left / 2, ({{ X }})1);
        const {{ X }}{{ N }} at = first + (part - 1);
        const {{ T }} key = {{ key }};
        first += {{ passes }} & part;
    }
    return convert_long{{ N }}(first);
}
{% endcomponent %}

{% component count_task(name, X, block, ...rest) %}
KF_INLINE void {{ name }}(global const uchar *mask, global long *to, {{ X }} task, {{ X }} length) {
    const {{ X }} first = task * {{ block }}, end = min(first + {{ block }}, length);
    ushort count = 0;
    for ({{ X }} at = first; at < end; at++) count += mask[at] != 0;
    to[task] = count;
}
{% endcomponent %}

{# Every position is written, and the next overwrites it unless its element is true. So nothing branches
   on the mask, unless few are true and whole words can be passed over. The last block adds the zeros. #}
{% component positions_task(name, X, block, ...rest) %}
KF_INLINE void {{ name }}(
    global const uchar *mask, global const long *ends, global long *to, {{ X }} task, {{ X }} length, {{ X }} count)
{
    const {{ X }} end = min(ends[task], (long)count);
    {{ X }} at = task * {{ block }}, place = task > 0 ? ends[task - 1] : 0;
    if (end - place < {{ block // 32 }}) {
        for (; place < end && at + 16 <= length; at += 16) {
            const ulong2 words = as_ulong2(vload16(0, mask + at));
            if (words.x | words.y) for (int i = 0; i < 16 && place < end; i++) to[place] = at + i, place += mask[at + i] != 0;
        }
    }
    while (place + 8 <= end) {
        #pragma unroll
        for (int i = 0; i < 8; i++, at++) to[place] = at, place += mask[at] != 0;
    }
    for (; place < end; at++) to[place] = at, place += mask[at] != 0;
    if (task == (length - 1) / {{ block }}) for (place = end; place < count; place++) to[place] = 0;
}
{% endcomponent %}
