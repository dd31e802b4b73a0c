{# Moving vectors of elements of type E, and the indices that place them. #}

{# PoCL makes vloadN and vstoreN of many small accesses, which the compiler does not always rejoin. #}
{% component read(name, lanes, space, E, ...rest) %}
KF_INLINE {{ E }}{{ lanes }} {{ name }}({{ space }} const {{ E }} *from) {
#ifdef KF_CLANG_CPU
    typedef {{ E }}{{ lanes }} __attribute__((aligned(sizeof({{ E }})))) unaligned;
    return *({{ space }} const unaligned *)from;
#else
    return vload{{ lanes }}(0, from);
#endif
}
{% endcomponent %}

{% component write(name, lanes, space, E, ...rest) %}
KF_INLINE void {{ name }}({{ E }}{{ lanes }} x, {{ space }} {{ E }} *to) {
#ifdef KF_CLANG_CPU
    typedef {{ E }}{{ lanes }} __attribute__((aligned(sizeof({{ E }})))) unaligned;
    *({{ space }} unaligned *)to = x;
#else
    vstore{{ lanes }}(x, 0, to);
#endif
}
{% endcomponent %}

{# Lanes of `a` and `b`. From components, a compiler may make several shuffles where one would do. #}
{% component pick(V, lanes) -%}
KF_SHUFFLE({{ V }}, (a, b, {{ lanes[0] }}), ({{ lanes[1] }}))
{%- endcomponent %}

{# Each step reads a whole vector, and blends in the lanes that it has. #}
{% component shuffled(name, lanes, space, E, read, steps, ...rest) %}
KF_INLINE {{ E }}{{ lanes }} {{ name }}({{ space }} const {{ E }} *from) {
    {{ E }}{{ lanes }} a = 0, b;
{%- for step in steps %}
    b = {{ read }}(&from[{{ step[0] }}]), a = {{ <pick V={E ~ lanes} lanes={step[1]} /> }};
{%- endfor %}
    return a;
}
{% endcomponent %}

{# Lanes from `count` on repeat a real one, so nothing past the end is read. A CPU must not branch. #}
{% component load(name, lanes, space, E, X, aligned, ...rest) %}
KF_INLINE {{ E }}{{ lanes }} {{ name }}({{ space }} const {{ E }} *from, {{ X }} stride, {{ X }} count) {
    if (stride == 1 && count == {{ lanes }}) return {% if aligned %}*({{ space }} const {{ E }}{{ lanes }} *)from{% else %}vload{{ lanes }}(0, from){% endif %};
#ifdef KF_CLANG_CPU
    const {{ X }} last = count > 0 ? count - 1 : 0;
    {{ space }} const volatile {{ E }} *each = from;
    return ({{ E }}{{ lanes }})(
        each[0]
{%- for lane in range(start=1, end=lanes) %},
        each[(count > {{ lane }} ? {{ lane }} : last) * stride]
{%- endfor %});
#else
    {{ E }}{{ lanes }} x = from[0];
{%- for lane in range(start=1, end=lanes) %}
    if (count > {{ lane }}) x.s{{ "0123456789abcdef"[lane] }} = from[{{ lane }} * stride];
{%- endfor %}
    return x;
#endif
}
{% endcomponent %}

{% component store(name, lanes, space, E, X, aligned, ...rest) %}
KF_INLINE void {{ name }}({{ E }}{{ lanes }} x, {{ space }} {{ E }} *to, {{ X }} stride, {{ X }} count) {
    if (stride == 1 && count == {{ lanes }}) {
        {% if aligned %}*({{ space }} {{ E }}{{ lanes }} *)to = x{% else %}vstore{{ lanes }}(x, 0, to){% endif %};
        return;
    }
{%- for lane in range(end=lanes) %}
    if (count > {{ lane }}) to[{{ lane }} * stride] = x.s{{ "0123456789abcdef"[lane] }};
{%- endfor %}
}
{% endcomponent %}

{# On a CPU, volatile here and above keeps the compiler from its gather instructions, which are slower than loads. #}
{% component gather(name, lanes, space, E, X, aligned, ...rest) %}
KF_INLINE {{ E }}{{ lanes }} {{ name }}({{ space }} const {{ E }} *from, {{ X }}{{ lanes }} at) {
#ifdef KF_CLANG_CPU
    {{ space }} const volatile {{ E }} *each = from;
#else
    {{ space }} const {{ E }} *each = from;
#endif
    return ({{ E }}{{ lanes }})(each[at.s0]{% for lane in range(start=1, end=lanes) %}, each[at.s{{ "0123456789abcdef"[lane] }}]{% endfor %});
}
{% endcomponent %}

{# `room` elements are left in the array, of which `count` are needed. #}
{% component read_some(name, lanes, space, E, X, read, other, ...rest) %}
KF_INLINE {{ E }}{{ lanes }} {{ name }}({{ space }} const {{ E }} *from, {{ X }} count, {{ X }} room) {
    return room >= {{ lanes }} ? {{ read }}(from) : {{ other }}(from, 1, count);
}
{% endcomponent %}

{# Lanes that lie `reach` apart from first to last are side by side, or with 0 all in one place. #}
{% component read_mostly(name, lanes, space, E, X, read, other, reach, ...rest) %}
KF_INLINE {{ E }}{{ lanes }} {{ name }}({{ space }} const {{ E }} *from, {{ X }} first, {{ X }} last, {{ X }}{{ lanes }} at) {
    if (last - first == {{ reach }}) return {% if reach %}{{ read }}(from + first){% else %}from[first]{% endif %};
    return {{ other }}(from, at);
}
{% endcomponent %}

{% component scatter(name, lanes, space, E, X, aligned, ...rest) %}
KF_INLINE void {{ name }}({{ E }}{{ lanes }} x, {{ space }} {{ E }} *to, {{ X }}{{ lanes }} at, {{ X }} count) {
{%- for lane in range(end=lanes) %}
    if (count > {{ lane }}) to[at.s{{ "0123456789abcdef"[lane] }}] = x.s{{ "0123456789abcdef"[lane] }};
{%- endfor %}
}
{% endcomponent %}

{# The ordinary store is volatile, or the compiler merges the two and drops the hint. With AVX-512 it
   also drops it where it can join a narrowing to the store, so it must not see the narrowing. #}
{% component stream(name, lanes, E, ...rest) %}
KF_INLINE void {{ name }}({{ E }}{{ lanes }} x, global {{ E }} *to, bool large) {
    typedef {{ E }}{{ lanes }} __attribute__((aligned(sizeof({{ E }})))) unaligned;
    typedef {{ E }}{{ lanes }} __attribute__((aligned(sizeof(x) < 64 ? sizeof(x) : 64))) aligned;
{%- if E is containing(pat="char") or E is containing(pat="short") %}
    KF_OPAQUE(x);
{%- endif %}
    if (large && (size_t)to % __alignof__(aligned) == 0) KF_STREAM(x, (global aligned *)to);
    else *(volatile global unaligned *)to = x;
}
{% endcomponent %}

{% component lane_numbers(name, lanes, T, X, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ X }} count) {
    return min(({{ T }})({{ range(end=lanes) | join(sep=", ") }}), ({{ T }})(count > 0 ? count - 1 : 0));
}
{% endcomponent %}

{% component floor_div(name, T, S, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} x, {{ S }} by) {
    by = by < 1 ? 1 : by;
    return (x < 0 ? x - by + 1 : x) / by;
}
{% endcomponent %}

{% component floor_mod(name, T, X, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} x, {{ X }} by) {
    by = by < 1 ? 1 : by;
    const {{ T }} rest = x % by;
    return rest < 0 ? rest + by : rest;
}
{% endcomponent %}

{# The first bad index is reported as its site and its value. Position 0 is read in its place.
   Most vectors have no bad index and no negative one, and their accesses then wait for no arithmetic. #}
{% component check(name, lanes, N, T, S, X, signed, ...rest) %}
KF_INLINE {{ X }}{{ N }} {{ name }}({{ T }} index, long length, long count, global long *fault, int site) {
    long{{ N }} at = convert_long{{ N }}(index);
{%- if lanes > 1 %}
#ifdef KF_CLANG_CPU
    if (!KF_RARELY(KF_ANY(as_ulong{{ N }}(at) >= (ulong{{ N }})(length)))) return convert_{{ X }}{{ N }}(at);
#endif
{%- endif %}
{%- if signed %}
    at += at < 0 ? (long{{ N }})(length) : (long{{ N }})(0);
{%- endif %}
    const long{{ N }} bad = as_ulong{{ N }}(at) >= (ulong{{ N }})(length);
{%- if lanes == 1 %}
    if (bad && atomic_cmpxchg((volatile global int *)fault, 0, site) == 0) fault[1] = index;
{%- else %}
    if (KF_ANY(bad)) {
        {{ S }} indices[{{ lanes }}];
        long flags[{{ lanes }}];
        vstore{{ N }}(index, 0, indices);
        vstore{{ N }}(bad, 0, flags);
        for (int lane = 0; lane < count; lane++)
            if (flags[lane] && atomic_cmpxchg((volatile global int *)fault, 0, site) == 0) fault[1] = indices[lane];
    }
{%- endif %}
    return convert_{{ X }}{{ N }}(bad ? (long{{ N }})(0) : at);
}
{% endcomponent %}
