{# Reductions, each a state with begin, feed and finish. With `along`, a vector holds `step`
   consecutive elements of one row; without, each lane is a row of its own. `at` is the position of
   the first element fed. #}

{% component feed_some(name, lanes, T, I, identity, numbers) -%}
KF_INLINE void {{ name }}_feed_some({{ name }} *state, {{ T }} x, long at, int count) {
    x = ({{ I }})({{ numbers }}) < count ? x : {{ identity }};
    {{ name }}_feed(state, x, at);
}
{%- endcomponent %}

{# The language's order: elements go to lanes in turn, a block's lanes fold by halves, and blocks
   fold as adjacent pairs, for which a stack like a binary counter's digits is enough. #}
{% component fold(name, lanes, T, S, I, combine, identity, along, step, slots, block, depth, halves, numbers, X, ...rest) %}
{%- set R = S if along else T %}
typedef struct {
    {{ T }} slots[{{ slots }}];
{%- if depth %}
    {{ T }} stack[{{ depth }}];
    int height;
{%- endif %}
} {{ name }};

KF_INLINE {{ T }} {{ name }}_combine({{ T }} a, {{ T }} b) { return {{ combine }}; }

KF_INLINE void {{ name }}_begin({{ name }} *state) {
#pragma unroll
    for (int k = 0; k < {{ slots }}; k++) state->slots[k] = {{ identity }};
{%- if depth %}
    state->height = 0;
{%- endif %}
}

KF_INLINE {{ T }} {{ name }}_block({{ name }} *state) {
{%- for span in [32, 16, 8, 4, 2, 1] %}{% if span < slots %}
#pragma unroll
    for (int k = 0; k < {{ span }}; k++) state->slots[k] = {{ name }}_combine(state->slots[k], state->slots[k + {{ span }}]);
{%- endif %}{% endfor %}
    {{ T }} total = state->slots[0];
{%- for half in halves %}
    total = {{ name }}_combine(total, total{{ half }});
{%- endfor %}
    return total;
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, u{{ X }} at) {
{%- if depth %}
    if (at % {{ block }} == 0 && at != 0) {
        {{ T }} total = {{ name }}_block(state);
        int height = state->height;
        for (ulong blocks = at / {{ block }}; blocks % 2 == 0; blocks /= 2)
            total = {{ name }}_combine(state->stack[--height], total);
        {{ name }}_begin(state);
        state->stack[height] = total;
        state->height = height + 1;
    }
{%- endif %}
    const uint slot = at / {{ step }} % {{ slots }};
    state->slots[slot] = {{ name }}_combine(state->slots[slot], x);
}
{% if along %}
{{ <feed_some name={name} lanes={lanes} T={T} I={I} identity={identity} numbers={numbers} /> }}
{% endif %}
KF_INLINE {{ R }} {{ name }}_finish({{ name }} *state) {
    {{ T }} total = {{ name }}_block(state);
{%- if depth %}
    while (state->height > 0) total = {{ name }}_combine(state->stack[--state->height], total);
{%- endif %}
    return total{% if along %}.s0{% endif %};
}
{% endcomponent %}

{# The same order, where each of `count` elements has a lane to itself. #}
{% component short(name, T, combine, count, steps, ...rest) %}
typedef struct {
    {{ T }} slots[{{ count }}];
} {{ name }};

KF_INLINE {{ T }} {{ name }}_combine({{ T }} a, {{ T }} b) { return {{ combine }}; }

KF_INLINE void {{ name }}_begin({{ name }} *state) {}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, long at) { state->slots[at] = x; }

KF_INLINE {{ T }} {{ name }}_finish({{ name }} *state) {
    {{ T }} x[{{ count }}];
#pragma unroll
    for (int k = 0; k < {{ count }}; k++) x[k] = state->slots[k];
{%- for step in steps %}
    x[{{ step[0] }}] = {{ name }}_combine(x[{{ step[0] }}], x[{{ step[1] }}]);
{%- endfor %}
    return x[0];
}
{% endcomponent %}

{# The same order, for vectors that begin anywhere. Elements wait in an array for their block to fill. #}
{% component staged(name, lanes, T, S, inner, read, write, identity, block, room, ...rest) %}
typedef struct {
    {{ S }} elements[{{ room + lanes }}] __attribute__((aligned(64)));
    {{ inner }} total;
    ulong end;
} {{ name }};

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    {{ inner }}_begin(&state->total);
    state->end = 0;
}

KF_INLINE void {{ name }}_feed_some({{ name }} *state, {{ T }} x, ulong at, int count) {
    {{ write }}(x, state->elements + at % {{ block }});
    state->end = at + count;
{%- if room == block %}
    if (at % {{ block }} + count >= {{ block }}) {
        for (uint k = 0; k < {{ block }}; k += 64) {
            #pragma unroll
            for (uint j = 0; j < 64; j += {{ lanes }})
                {{ inner }}_feed(&state->total, {{ read }}(state->elements + k + j), at / {{ block }} * {{ block }} | k | j);
        }
        {{ write }}({{ read }}(state->elements + {{ block }}), state->elements);
    }
{%- endif %}
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, long at) {
    {{ name }}_feed_some(state, x, at, {{ lanes }});
}

KF_INLINE {{ S }} {{ name }}_finish({{ name }} *state) {
    {{ write }}({{ identity }}, state->elements + state->end % {{ block }});
    for (ulong at = state->end / {{ block }} * {{ block }}; at < state->end; at += {{ lanes }})
        {{ inner }}_feed(&state->total, {{ read }}(state->elements + at % {{ block }}), at);
    return {{ inner }}_finish(&state->total);
}
{% endcomponent %}

{# Where every order gives the same, totals of type V take turns, so that none waits for the last.
   If V is as narrow as memory has the elements, the compiler never widens what it loads. #}
{% component any_order(name, lanes, T, S, I, V, combine, identity, along, chains, halves, numbers, ...rest) %}
typedef struct {
    {{ V }} totals[{{ chains }}];
} {{ name }};

KF_INLINE {{ V }} {{ name }}_combine({{ V }} a, {{ V }} b) { return {{ combine }}; }

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    {% for k in range(end=chains) %}state->totals[{{ k }}] = {% endfor %}convert_{{ V }}({{ identity }});
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, long at) {
    const {{ V }} total = {{ name }}_combine(state->totals[0], convert_{{ V }}(x));
{%- for k in range(start=1, end=chains) %}
    state->totals[{{ k - 1 }}] = state->totals[{{ k }}];
{%- endfor %}
    state->totals[{{ chains - 1 }}] = total;
}
{% if along %}
{{ <feed_some name={name} lanes={lanes} T={T} I={I} identity={identity} numbers={numbers} /> }}
{% endif %}
KF_INLINE {{ S if along else T }} {{ name }}_finish({{ name }} *state) {
    {{ V }} total = state->totals[0];
{%- for k in range(start=1, end=chains) %}
    total = {{ name }}_combine(total, state->totals[{{ k }}]);
{%- endfor %}
{%- for half in halves %}
    total = {{ name }}_combine(total, total{{ half }});
{%- endfor %}
    return total{% if along %}.s0{% endif %};
}
{% endcomponent %}

{# The greatest or least float. Three integer extremes of the bits tell it, with NaN and the sign of
   zero, and each costs one short instruction for a vector. #}
{% component extreme(name, lanes, T, S, I, U, identity, along, greatest, halves, numbers, infinity, minus_infinity, ...rest) %}
typedef struct {
    {{ I }} signed_max;
    {{ U }} unsigned_max, unsigned_min;
} {{ name }};

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    state->signed_max = as_{{ I }}({{ identity }});
    state->unsigned_max = state->unsigned_min = as_{{ U }}({{ identity }});
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, long at) {
    state->signed_max = max(state->signed_max, as_{{ I }}(x));
    state->unsigned_max = max(state->unsigned_max, as_{{ U }}(x));
    state->unsigned_min = min(state->unsigned_min, as_{{ U }}(x));
}
{% if along %}
{{ <feed_some name={name} lanes={lanes} T={T} I={I} identity={identity} numbers={numbers} /> }}
{% endif %}
KF_INLINE {{ S if along else T }} {{ name }}_finish({{ name }} *state) {
{%- if greatest %}
    {{ T }} a = state->signed_max >= 0 ? as_{{ T }}(state->signed_max) : as_{{ T }}(state->unsigned_min);
    a = state->unsigned_max > {{ minus_infinity }} ? as_{{ T }}(~({{ U }})(0) >> 1) : a;
{%- else %}
    {{ T }} a = as_{{ T }}(as_{{ I }}(state->unsigned_max) < 0 ? state->unsigned_max : state->unsigned_min);
    a = state->signed_max > as_{{ I }}(({{ U }})({{ infinity }})) ? as_{{ T }}(~({{ U }})(0)) : a;
{%- endif %}
{%- if along %}
    // With these bits flipped, integers are in the order of the floats, and the NaN is beyond all.
    {{ I }} key = as_{{ I }}(a) ^ as_{{ I }}(as_{{ U }}(as_{{ I }}(a) < 0) >> 1);
{%- for half in halves %}
    key = {{ "max" if greatest else "min" }}(key, key{{ half }});
{%- endfor %}
    return as_{{ T }}(key ^ as_{{ I }}(as_{{ U }}(key < 0) >> 1)).s0;
{%- else %}
    return a;
{%- endif %}
}
{% endcomponent %}

{# The position of the first NaN, or else of the first extreme. It compares keys of type K, which for
   floats are integers too: one element then waits only for the integer extreme of those before. #}
{% component position(name, lanes, N, T, I, U, K, P, identity, along, greatest, halves, numbers, infinity, ...rest) %}
{%- set pick = "max" if greatest else "min" %}
typedef struct {
    {{ K }} best;
    {{ P }} at;
} {{ name }};

KF_INLINE {{ K }} {{ name }}_key({{ T }} x) {
{%- if K == T %}
    return x;
{%- else %}
    const {{ I }} size = as_{{ I }}(as_{{ U }}(x) & ~({{ U }})(0) >> 1), beyond = as_{{ I }}(({{ U }})({{ infinity }})) + 1;
    return size >= beyond ? {{ "" if greatest else "-" }}beyond : as_{{ I }}(x) < 0 ? -size : size;
{%- endif %}
}

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    state->best = {{ name }}_key({{ identity }});
    state->at = ({{ P }})(0);
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, long at) {
    const {{ K }} key = {{ name }}_key(x);
    const {{ P }} wins = convert_{{ P }}(key {{ ">" if greatest else "<" }} state->best);
    state->at = wins ? ({{ P }})(at){% if along %} + ({{ P }})({{ numbers }}){% endif %} : state->at;
    state->best = {{ pick }}(state->best, key);
}
{% if along %}
{{ <feed_some name={name} lanes={lanes} T={T} I={I} identity={identity} numbers={numbers} /> }}
{% endif %}
KF_INLINE long{{ "" if along else N }} {{ name }}_finish({{ name }} *state) {
{%- if along %}
    {{ K }} best = state->best;
{%- for half in halves %}
    best = {{ pick }}(best, best{{ half }});
{%- endfor %}
    u{{ P }} at = as_u{{ P }}(state->at | convert_{{ P }}(state->best != best));
{%- for half in halves %}
    at = min(at, at{{ half }});
{%- endfor %}
    return at.s0;
{%- else %}
    return convert_long{{ N }}(state->at);
{%- endif %}
}
{% endcomponent %}
