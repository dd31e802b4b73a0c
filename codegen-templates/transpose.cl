{# Transposes between memory, which has a row for each lane, and an array of vectors. `side` columns
   go at a time, and the last ones overlap those before. #}

{# Each round interleaves the first half of the vectors with the second. #}
{% component shuffle(name, V, side, low, high) -%}
KF_INLINE void {{ name }}_shuffle({{ V }} *x) {
    #pragma unroll
    for (int done = 1; done < {{ side }}; done *= 2) {
        {{ V }} mixed[{{ side }}];
        #pragma unroll
        for (int k = 0; k < {{ side // 2 }}; k++) {
            const {{ V }} a = x[k], b = x[k + {{ side // 2 }}];
            mixed[2 * k] = {{ <pick V={V} lanes={low} /> }};
            mixed[2 * k + 1] = {{ <pick V={V} lanes={high} /> }};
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
long stride, long ahead, long length) {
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
            KF_PREFETCH({{ pointer }}, {% if anywhere %}ahead[row]{% else %}ahead + row * stride{% endif %} + step);
        }
{%- endcomponent %}

{% component transpose_in(name, lanes, side, pieces, lines, anywhere, E, mover, low, high, ...rest) %}
{%- set V = E ~ lanes %}
{{ <shuffle name={name} V={V} side={side} low={low} high={high} /> }}

KF_INLINE void {{ name }}({{ E }} *array, global const {{ E }} *from, {{ <open_rows lanes={lanes} anywhere={anywhere} /> }}
    #pragma unroll 1
    for (long k = 0; length < {{ side }} && k < length * {{ lanes }}; k++)
        array[k] = from[{{ <row_start row={"k % " ~ lanes} anywhere={anywhere} /> }} + k / {{ lanes }}];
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
        for (int column = 0; column < {{ side }}; column++) (({{ V }} *)array)[k + column] = block[column];
        {{ <prefetch_rows pointer="from" lanes={lanes} side={side} lines={lines} anywhere={anywhere} /> }}
    }
}
{% endcomponent %}

{% component transpose_out(name, space, lanes, side, pieces, lines, anywhere, E, mover, low, high, ...rest) %}
{%- set V = E ~ lanes %}
{{ <shuffle name={name} V={V} side={side} low={low} high={high} /> }}

KF_INLINE void {{ name }}(const {{ E }} *array, {{ space }} {{ E }} *to, {{ <open_rows lanes={lanes} anywhere={anywhere} /> }}
    #pragma unroll 1
    for (long k = 0; length < {{ side }} && k < length * {{ lanes }}; k++)
        to[{{ <row_start row={"k % " ~ lanes} anywhere={anywhere} /> }} + k / {{ lanes }}] = array[k];
    #pragma unroll 1
    for (long step = 0; length >= {{ side }} && step < length; step += {{ side }}) {
        const long k = min(step, length - {{ side }});
        {{ V }} block[{{ side }}];
        #pragma unroll
        for (int column = 0; column < {{ side }}; column++) block[column] = ((const {{ V }} *)array)[k + column];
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
{% component interleave(name, space, lanes, side, vectors, E, mover, ...rest) %}
KF_INLINE void {{ name }}(const {{ E }} *array, {{ space }} {{ E }} *to, long stride, long ahead, long length) {
    {{ E }}{{ lanes }} columns[{{ side }}], a = 0, b;
    #pragma unroll
    for (int column = 0; column < {{ side }}; column++) columns[column] = ((const {{ E }}{{ lanes }} *)array)[column];
{%- for blends in vectors %}
{%- for blend in blends %}
    b = columns[{{ loop.index0 }}], a = {{ <pick V={E ~ lanes} lanes={blend} /> }};
{%- endfor %}
    {{ mover }}(a, to + {{ lanes * loop.index0 }});
{%- endfor %}
}
{% endcomponent %}
