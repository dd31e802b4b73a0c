{# One block of the shared axis, for one tile of a matrix product. `step` adds a * b to c. #}

{# Registers hold `rows` by `vectors` vectors of the tile. Spare rows repeat the last real one.
   `start` is volatile, or LLVM works each row's address out afresh in the innermost loop. #}
{% component multiply(name, lanes, T, S, left, right, read, step, identity, rows, vectors, pitch, ...rest) %}
KF_INLINE {{ T }} {{ name }}_step({{ T }} a, {{ T }} b, {{ T }} c) { return {{ step }}; }

KF_INLINE void {{ name }}(
    {{ S }} *tile, long rows, long columns, long depth, bool first,
    {{ left }} const {{ S }} *left, long row_stride, long left_step,
    {{ right }} const {{ S }} *right, long panel_stride, long right_step)
{
    {{ left }} const {{ S }} *volatile start;
    for (long column = 0; column < columns; column += {{ vectors * lanes }}, right += panel_stride) {
        for (long row = 0; row < rows; row += {{ rows }}) {
            {{ T }} *totals = ({{ T }} *)(tile + row * {{ pitch }} + column);
{%- for r in range(end=rows) %}
            start = left + min(row + {{ r }}, rows - 1) * row_stride;
            {{ left }} const {{ S }} *a{{ r }} = start;
            {{ T }}{% for v in range(end=vectors) %}{% if v %},{% endif %} c{{ r }}_{{ v }} = {{ identity }}{% endfor %};
{%- endfor %}
            if (!first) {
{%- for r in range(end=rows) %}
               {% for v in range(end=vectors) %} c{{ r }}_{{ v }} = totals[{{ r * pitch // lanes + v }}];{% endfor %}
{%- endfor %}
            }
            #pragma unroll 2
            for (long k = 0; k < depth; k++) {
{%- for v in range(end=vectors) %}
                const {{ T }} b{{ v }} = {{ read }}(right + k * right_step + {{ v * lanes }});
{%- endfor %}
{%- if right == "global" %}
                if (right_step > panel_stride) KF_PREFETCH(right, k * right_step + 4 * panel_stride);
{%- endif %}
{%- for r in range(end=rows) %}
                const {{ T }} x{{ r }} = ({{ T }})(a{{ r }}[k * left_step]);
{%- for v in range(end=vectors) %}
                c{{ r }}_{{ v }} = {{ name }}_step(x{{ r }}, b{{ v }}, c{{ r }}_{{ v }});
{%- endfor %}
{%- endfor %}
            }
{%- for r in range(end=rows) %}
           {% for v in range(end=vectors) %} totals[{{ r * pitch // lanes + v }}] = c{{ r }}_{{ v }};{% endfor %}
{%- endfor %}
        }
    }
}
{% endcomponent %}

{# Each member of the group holds four vectors of the tile, which are `apart` rows from each other. #}
{% component team_multiply(name, T, S, step, across, apart, ...rest) %}
KF_INLINE {{ T }} {{ name }}_step({{ T }} a, {{ T }} b, {{ T }} c) { return {{ step }}; }

KF_INLINE void {{ name }}(
    {{ S }} *tile, int depth, local const {{ S }} *left, int left_step, local const {{ S }} *right, int right_step)
{
    const int row = get_local_id(0) / {{ across }}, column = get_local_id(0) % {{ across }} * 4;
    for (int k = 0; k < depth; k++) {
        const {{ T }} b = *(local const {{ T }} *)(right + k * right_step + column);
        #pragma unroll
        for (int part = 0; part < 4; part++) {
            const {{ T }} a = ({{ T }})(left[k * left_step + part * {{ apart }} + row]);
            vstore4({{ name }}_step(a, b, vload4(part, tile)), part, tile);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
{% endcomponent %}
