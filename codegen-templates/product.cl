{# Matrix products in the language's order: a chain of `step`, which adds a * b to c, over each
   1024 positions of the shared axis, and the chains' totals folded as adjacent pairs. Chain number
   n finds an earlier total on a stack at each binary digit that is set in n. #}

{# One element's sum, or one for each lane. #}
{% component chain(name, T, X, step, identity, block, depth, ...rest) %}
typedef struct {
    {{ T }} total;
{%- if depth %}
    {{ T }} stack[{{ depth }}];
    u{{ X }} chain;
{%- endif %}
} {{ name }};

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    state->total = {{ identity }};
{%- if depth %}
    state->chain = 0;
{%- endif %}
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} a, {{ T }} b, u{{ X }} at) {
    {{ T }} c = state->total;
{%- if depth %}
    if (at % {{ block }} == 0 && at != 0) {
        int level = 0;
        for (; state->chain >> level & 1; level++) c = state->stack[level] + c;
        state->stack[level] = c;
        state->chain++;
        c = {{ identity }};
    }
{%- endif %}
    state->total = {{ step }};
}

KF_INLINE {{ T }} {{ name }}_finish({{ name }} *state) {
    {{ T }} total = state->total;
{%- if depth %}
    for (int level = 0; state->chain >> level; level++)
        if (state->chain >> level & 1) total = state->stack[level] + total;
{%- endif %}
    return total;
}
{% endcomponent %}

{% component chain_of_vectors(name, lanes, T, S, X, inner, ...rest) %}
typedef {{ inner }} {{ name }};

KF_INLINE void {{ name }}_begin({{ name }} *state) { {{ inner }}_begin(state); }

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} a, {{ T }} b, u{{ X }} at) {
{%- for lane in range(end=lanes) %}
    {{ inner }}_feed(state, a.s{{ lane }}, b.s{{ lane }}, at + {{ lane }});
{%- endfor %}
}

KF_INLINE {{ S }} {{ name }}_finish({{ name }} *state) { return {{ inner }}_finish(state); }
{% endcomponent %}

{# The same folding for a tile of `height` rows of `pitch` elements, where `each` blocks are a chain.
   The last block leaves the whole sum in the tile. #}
{% component end_chain(name, lanes, T, S, space, identity, each, ...rest) %}
KF_INLINE void {{ name }}(
    {{ space }} {{ S }} *tile, {{ space }} {{ S }} *stack, long height, long pitch, int rows, long columns, long block, long blocks)
{
    const bool last = block + 1 == blocks;
    if (!last && (block + 1) % {{ each }} != 0) return;
    const ulong chain = block / {{ each }}, taken = last ? chain : chain & ~(chain + 1);
    for (int row = 0; row < rows; row++) {
        for (long column = 0; column < columns; column += {{ lanes }}) {
            {{ space }} {{ T }} *total = ({{ space }} {{ T }} *)(tile + row * pitch + column);
            {{ space }} {{ T }} *earlier = ({{ space }} {{ T }} *)(stack + row * pitch + column);
            {{ T }} sum = *total;
            for (ulong left = taken; left != 0; left >>= 1, earlier += height * pitch / {{ lanes }})
                if (left & 1) sum = *earlier + sum;
            if (!last) *earlier = sum;
            *total = last ? sum : {{ identity }};
        }
    }
}
{% endcomponent %}

{# One block of the shared axis, for one tile. Registers hold `rows` by `vectors` vectors of it.
   Spare rows repeat the last real one.
   `start` is volatile, or LLVM works each row's address out afresh in the innermost loop. #}
{% component multiply(name, lanes, T, S, space, left, right, read, step, identity, rows, vectors, ahead, hints, ...rest) %}
KF_INLINE {{ T }} {{ name }}_step({{ T }} a, {{ T }} b, {{ T }} c) { return {{ step }}; }

KF_INLINE void {{ name }}(
    {{ space }} {{ S }} *tile, long pitch, long rows, long columns, long depth, bool first,
    {{ left }} const {{ S }} *left, long row_stride, long left_step,
    {{ right }} const {{ S }} *right, long panel_stride, long right_step)
{
    {{ left }} const {{ S }} *volatile start;
{%- if ahead == "panel" %}
    const long groups = (rows - 1) / {{ rows }} + 1;
    const long pace = min(({{ vectors * lanes }} + groups - 1) / groups, {{ hints * lanes }}L);
{%- endif %}
    for (long column = 0; column < columns; column += {{ vectors * lanes }}, right += panel_stride) {
{%- if ahead == "panel" %}
        long next = column + {{ vectors * lanes }} < columns ? panel_stride : depth * right_step - column / {{ vectors * lanes }} * panel_stride;
{%- elif ahead == "tile" %}
        const uint panel = column / {{ vectors * lanes }}, later = panel + 4, panels = (columns - 1) / {{ vectors * lanes }} + 1;
        const long next = later / panels * depth * right_step + ((long)(later % panels) - panel) * panel_stride;
{%- endif %}
        for (long row = 0; row < rows; row += {{ rows }}) {
            {{ space }} {{ T }} *totals = ({{ space }} {{ T }} *)(tile + row * pitch + column);
            const long down = pitch / {{ lanes }};
{%- for r in range(end=rows) %}
            start = left + min(row + {{ r }}, rows - 1) * row_stride;
            {{ left }} const {{ S }} *a{{ r }} = start;
            {{ T }}{% for v in range(end=vectors) %}{% if v %},{% endif %} c{{ r }}_{{ v }} = {{ identity }}{% endfor %};
{%- endfor %}
            if (!first) {
{%- for r in range(end=rows) %}
               {% for v in range(end=vectors) %} c{{ r }}_{{ v }} = totals[{{ r }} * down + {{ v }}];{% endfor %}
{%- endfor %}
            }
            #pragma unroll 1
            for (long k = 0; k < depth; k++) {
{%- for v in range(end=vectors) %}
                const {{ T }} b{{ v }} = {{ read }}(right + k * right_step + {{ v * lanes }});
{%- endfor %}
{%- for v in range(end=hints) %}
                KF_PREFETCH(right, {% if ahead == "panel" %}next{% else %}k * right_step + {% if ahead == "tile" %}next{% else %}4 * panel_stride{% endif %}{% endif %} + {{ v * lanes }});
{%- endfor %}
{%- if ahead == "panel" %}
                next += pace;
{%- endif %}
{%- for r in range(end=rows) %}
                const {{ T }} x{{ r }} = ({{ T }})(a{{ r }}[k * left_step]);
{%- for v in range(end=vectors) %}
                c{{ r }}_{{ v }} = {{ name }}_step(x{{ r }}, b{{ v }}, c{{ r }}_{{ v }});
{%- endfor %}
{%- endfor %}
            }
{%- for r in range(end=rows) %}
           {% for v in range(end=vectors) %} totals[{{ r }} * down + {{ v }}] = c{{ r }}_{{ v }};{% endfor %}
{%- endfor %}
        }
    }
}
{% endcomponent %}

{# The same for a member's `length` elements, which stay in registers only if all their positions are
   constants. A stack of few levels does so too. #}
{% component end_members_chain(name, S, identity, each, length, levels, ...rest) %}
KF_INLINE void {{ name }}({{ S }} *tile, {{ S }} *stack, long block, long blocks) {
    const bool last = block + 1 == blocks;
    if (!last && (block + 1) % {{ each }} != 0) return;
    const ulong chain = block / {{ each }}, taken = last ? chain : chain & ~(chain + 1);
    #pragma unroll {{ levels if levels <= 3 else 1 }}
    for (int level = 0; level < {{ levels }}; level++) {
        #pragma unroll
        for (int k = 0; k < {{ length }}; k++) {
            const {{ S }} held = stack[level * {{ length }} + k];
            stack[level * {{ length }} + k] = !last && taken + 1 == 1UL << level ? tile[k] : held;
            tile[k] = taken >> level & 1 ? held + tile[k] : tile[k];
        }
    }
    #pragma unroll
    for (int k = 0; k < {{ length }}; k++) tile[k] = last ? tile[k] : {{ identity }};
}
{% endcomponent %}

{# Each member of the work-group holds a vector of `rows` rows of the tile, which are `apart`. Intel's
   CPU runtime gets a kernel wrong that divides the local number by the size of the group. #}
{% component group_multiply(name, lanes, T, S, step, rows, across, apart, ...rest) %}
KF_INLINE {{ T }} {{ name }}_step({{ T }} a, {{ T }} b, {{ T }} c) { return {{ step }}; }

KF_INLINE void {{ name }}(
    {{ S }} *tile, int depth, local const {{ S }} *left, int left_step, local const {{ S }} *right, int right_step)
{
    const int row = {{ "get_local_id(0) / " ~ across if apart > 1 else 0 }}, column = get_local_id(0) % {{ across }} * {{ lanes }};
    for (int k = 0; k < depth; k++) {
        const {{ T }} b = *(local const {{ T }} *)(right + k * right_step + column);
        #pragma unroll
        for (int part = 0; part < {{ rows }}; part++) {
            const {{ T }} a = ({{ T }})(left[k * left_step + part * {{ apart }} + row]);
{%- if lanes > 1 %}
            vstore{{ lanes }}({{ name }}_step(a, b, vload{{ lanes }}(part, tile)), part, tile);
{%- else %}
            tile[part] = {{ name }}_step(a, b, tile[part]);
{%- endif %}
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
{% endcomponent %}
