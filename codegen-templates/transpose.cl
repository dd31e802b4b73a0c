{# Transposes between memory, which has a row for each lane, and an array of vectors. Four columns
   go at a time, and the last four overlap those before. Where rows have gaps between them,
   those of a later vector are prefetched. #}

{% component shuffle(name, T, low, high) -%}
KF_INLINE {{ T }} {{ name }}_low({{ T }} a, {{ T }} b) { return ({{ T }})({{ low }}); }
KF_INLINE {{ T }} {{ name }}_high({{ T }} a, {{ T }} b) { return ({{ T }})({{ high }}); }

KF_INLINE void {{ name }}_shuffle({{ T }} *x) {
    const {{ T }} a = {{ name }}_low(x[0], x[2]), b = {{ name }}_low(x[1], x[3]);
    const {{ T }} c = {{ name }}_high(x[0], x[2]), d = {{ name }}_high(x[1], x[3]);
    x[0] = {{ name }}_low(a, b), x[1] = {{ name }}_high(a, b);
    x[2] = {{ name }}_low(c, d), x[3] = {{ name }}_high(c, d);
}
{%- endcomponent %}

{% component transpose_in(name, lanes, T, S, E, mover, convert, convert_one, low, high, ...rest) %}
{{ <shuffle name={name} T={T} low={low} high={high} /> }}

KF_INLINE void {{ name }}({{ S }} *array, global const {{ E }} *from, long stride, long length) {
    for (long k = 0; length < 4 && k < length * {{ lanes }}; k++) {
        const {{ E }} x = from[k % {{ lanes }} * stride + k / {{ lanes }}];
        array[k] = {{ convert_one }};
    }
    for (long step = 0; length >= 4 && step < length; step += 4) {
        const long k = min(step, length - 4);
        {{ T }} block[4];
        #pragma unroll
        for (int row = 0; row < 4; row++) {
            const {{ E }}{{ lanes }} x = ({{ E }}{{ lanes }})(
            {%- for part in range(end=lanes // 4) %}{% if part %},{% endif %}
                {{ mover }}(from + (row + {{ 4 * part }}) * stride + k)
            {%- endfor %});
            block[row] = {{ convert }};
        }
        {{ name }}_shuffle(block);
        #pragma unroll
        for (int column = 0; column < 4; column++) (({{ T }} *)array)[k + column] = block[column];
{%- for part in range(end=lanes // 4) %}
        if (stride > length) KF_PREFETCH(from, (step / 4 % 4 + {{ 2 * lanes + 4 * part }}) * stride + step);
{%- endfor %}
    }
}
{% endcomponent %}

{% component transpose_out(name, lanes, T, S, E, mover, convert, convert_one, low, high, ...rest) %}
{{ <shuffle name={name} T={T} low={low} high={high} /> }}

KF_INLINE void {{ name }}(const {{ S }} *array, global {{ E }} *to, long stride, long length) {
    for (long k = 0; length < 4 && k < length * {{ lanes }}; k++) {
        const {{ S }} x = array[k];
        to[k % {{ lanes }} * stride + k / {{ lanes }}] = {{ convert_one }};
    }
    for (long step = 0; length >= 4 && step < length; step += 4) {
        const long k = min(step, length - 4);
        {{ T }} block[4];
        #pragma unroll
        for (int column = 0; column < 4; column++) block[column] = ((const {{ T }} *)array)[k + column];
        {{ name }}_shuffle(block);
        #pragma unroll
        for (int row = 0; row < 4; row++) {
            const {{ T }} x = block[row];
            const {{ E }}{{ lanes }} packed = {{ convert }};
{%- for part in range(end=lanes // 4) %}
            {{ mover }}(packed.s{{ ["0123", "4567", "89ab", "cdef"][part] }}, to + (row + {{ 4 * part }}) * stride + k);
{%- endfor %}
        }
{%- for part in range(end=lanes // 4) %}
        if (stride > length) KF_PREFETCH(to, (step / 4 % 4 + {{ 2 * lanes + 4 * part }}) * stride + step);
{%- endfor %}
    }
}
{% endcomponent %}
