{# Transposes between memory, which has a row for each lane, and an array of vectors. `side` columns
   go at a time, and the last ones overlap those before. Elements are shuffled in memory's form. #}

{# Each round interleaves the first half of the vectors with the second. #}
{% component shuffle(name, V, side, low, high) -%}
KF_INLINE void {{ name }}_shuffle({{ V }} *x) {
    #pragma unroll
    for (int done = 1; done < {{ side }}; done *= 2) {
        {{ V }} mixed[{{ side }}];
        #pragma unroll
        for (int k = 0; k < {{ side // 2 }}; k++) {
            const {{ V }} a = x[k], b = x[k + {{ side // 2 }}];
            mixed[2 * k] = ({{ V }})({{ low }});
            mixed[2 * k + 1] = ({{ V }})({{ high }});
        }
        #pragma unroll
        for (int k = 0; k < {{ side }}; k++) x[k] = mixed[k];
    }
}
{%- endcomponent %}

{# The last parameters, and the start of the body. Rows are a stride apart, or anywhere. #}
{% component open_rows(lanes, anywhere) -%}
{% if anywhere -%}
long{{ lanes }} starts, long{{ lanes }} later, long length) {
    const long *start = (const long *)&starts, *ahead = (const long *)&later;
{%- else -%}
long stride, long length) {
    const long ahead = stride == length ? {{ lanes }} : {{ 2 * lanes }};
{%- endif %}
{%- endcomponent %}

{% component row_start(row, anywhere) -%}
{% if anywhere %}start[{{ row }}]{% else %}({{ row }}) * stride{% endif %}
{%- endcomponent %}

{# Asks for as many lines of a later vector's rows as one step takes. #}
{% component prefetch_rows(pointer, lanes, side, lines, anywhere) -%}
#pragma unroll
        for (int line = 0; line < {{ lines }}; line++) {
            const ulong row = (ulong)(step / {{ side }} * {{ lines }} + line) % {{ lanes }};
            KF_PREFETCH({{ pointer }}, {% if anywhere %}ahead[row]{% else %}(ahead + row) * stride{% endif %} + step);
        }
{%- endcomponent %}

{% component transpose_in(name, lanes, side, pieces, lines, anywhere, T, S, E, mover, convert, convert_one, low, high, ...rest) %}
{%- set V = E ~ lanes %}
{{ <shuffle name={name} V={V} side={side} low={low} high={high} /> }}

KF_INLINE void {{ name }}({{ S }} *array, global const {{ E }} *from, {{ <open_rows lanes={lanes} anywhere={anywhere} /> }}
    #pragma unroll 1
    for (long k = 0; length < {{ side }} && k < length * {{ lanes }}; k++) {
        const {{ E }} x = from[{{ <row_start row={"k % " ~ lanes} anywhere={anywhere} /> }} + k / {{ lanes }}];
        array[k] = {{ convert_one }};
    }
    #pragma unroll 1
    for (long step = 0; length >= {{ side }} && step < length; step += {{ side }}) {
        const long k = min(step, length - {{ side }});
        {{ V }} block[{{ side }}];
        #pragma unroll
        for (int row = 0; row < {{ side }}; row++)
            block[row] = ({{ V }})(
            {%- for piece in pieces %}{% if not loop.first %},{% endif %}
                {{ mover }}(from + {{ <row_start row={"row + " ~ (side * loop.index0)} anywhere={anywhere} /> }} + k)
            {%- endfor %});
        {{ name }}_shuffle(block);
        #pragma unroll
        for (int column = 0; column < {{ side }}; column++) {
            const {{ V }} x = block[column];
            (({{ T }} *)array)[k + column] = {{ convert }};
        }
        {{ <prefetch_rows pointer="from" lanes={lanes} side={side} lines={lines} anywhere={anywhere} /> }}
    }
}
{% endcomponent %}

{% component transpose_out(name, space, lanes, side, pieces, lines, anywhere, T, S, E, mover, convert, convert_one, low, high, ...rest) %}
{%- set V = E ~ lanes %}
{{ <shuffle name={name} V={V} side={side} low={low} high={high} /> }}

KF_INLINE void {{ name }}(const {{ S }} *array, {{ space }} {{ E }} *to, {{ <open_rows lanes={lanes} anywhere={anywhere} /> }}
    #pragma unroll 1
    for (long k = 0; length < {{ side }} && k < length * {{ lanes }}; k++) {
        const {{ S }} x = array[k];
        to[{{ <row_start row={"k % " ~ lanes} anywhere={anywhere} /> }} + k / {{ lanes }}] = {{ convert_one }};
    }
    #pragma unroll 1
    for (long step = 0; length >= {{ side }} && step < length; step += {{ side }}) {
        const long k = min(step, length - {{ side }});
        {{ V }} block[{{ side }}];
        #pragma unroll
        for (int column = 0; column < {{ side }}; column++) {
            const {{ T }} x = ((const {{ T }} *)array)[k + column];
            block[column] = {{ convert }};
        }
        {{ name }}_shuffle(block);
        #pragma unroll
        for (int row = 0; row < {{ side }}; row++) {
{%- for piece in pieces %}
            {{ mover }}(block[row].s{{ piece }}, to + {{ <row_start row={"row + " ~ (side * loop.index0)} anywhere={anywhere} /> }} + k);
{%- endfor %}
        }
{%- if space == "global" %}
        {{ <prefetch_rows pointer="to" lanes={lanes} side={side} lines={lines} anywhere={anywhere} /> }}
{%- endif %}
    }
}
{% endcomponent %}

{# The same for rows of `side` elements that lie end to end. #}
{% component interleave(name, space, lanes, side, vectors, T, S, E, mover, convert, ...rest) %}
KF_INLINE void {{ name }}(const {{ S }} *array, {{ space }} {{ E }} *to, long stride, long length) {
    {{ E }}{{ lanes }} columns[{{ side }}], a = 0, b;
    #pragma unroll
    for (int column = 0; column < {{ side }}; column++) {
        const {{ T }} x = ((const {{ T }} *)array)[column];
        columns[column] = {{ convert }};
    }
{%- for blends in vectors %}
{%- for blend in blends %}
    b = columns[{{ loop.index0 }}], a = ({{ E }}{{ lanes }})({{ blend }});
{%- endfor %}
    {{ mover }}(a, to + {{ lanes * loop.index0 }});
{%- endfor %}
}
{% endcomponent %}
