{# What the members of a thread group, a power of two of work-items, do together.
   `swap` is local memory with room for one T from each work-item of the work-group, all of which
   must make these calls together. #}

{# The value of the work-item whose number differs from this one's by `mask`. Without `volatile`,
   PoCL 7.1 gives wrong values from a series of these. #}
{% component exchange(name, lanes, T, S, words, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} x, local {{ S }} *swap, int mask) {
#ifdef KF_PTX
    if (mask < 32) {
        union { {{ T }} value; uint words[{{ words }}]; } own = { x };
#pragma unroll
        for (int word = 0; word < {{ words }}; word++)
            __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(own.words[word]) : "r"(mask));
        return own.value;
    }
#elif defined(KF_EXCHANGE)
    if (mask < KF_SUB_GROUP) {
{%- for lane in range(end=lanes) %}{% set own = "x.s" ~ "0123456789abcdef"[lane] if lanes > 1 else "x" %}
{%- if words > lanes %}
        {{ own }} = as_{{ S }}((uint2)(KF_EXCHANGE(as_uint2({{ own }}).s0, mask), KF_EXCHANGE(as_uint2({{ own }}).s1, mask)));
{%- else %}
        {{ own }} = as_{{ S }}(KF_EXCHANGE(as_uint({{ own }}), mask));
{%- endif %}
{%- endfor %}
        return x;
    }
#endif
    volatile local {{ T }} *values = (volatile local {{ T }} *)swap;
    values[get_local_id(0)] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = values[get_local_id(0) ^ mask];
    barrier(CLK_LOCAL_MEM_FENCE);
    return x;
}
{% endcomponent %}

{# The language's order, spread over a thread group. The members of a block hold its 64 lanes, so folding by
   halves goes from member to member and then within a vector, or if that is striped the other way round.
   The blocks of a round then fold as adjacent pairs, and so do the rounds, on a stack with a place for each binary digit. #}
{% component group_fold(name, lanes, T, S, I, combine, identity, numbers, halves, combine_one, identity_one, exchange, exchange_one, inner, outer, depth, ...rest) %}
typedef struct {
    {{ T }} lanes;
{%- if depth %}
    {{ S }} stack[{{ depth }}];
    ulong rounds;
{%- endif %}
} {{ name }};

KF_INLINE {{ T }} {{ name }}_combine({{ T }} a, {{ T }} b) { return {{ combine }}; }
KF_INLINE {{ S }} {{ name }}_combine_one({{ S }} a, {{ S }} b) { return {{ combine_one }}; }

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    state->lanes = {{ identity }};
{%- if depth %}
#pragma unroll
    for (int level = 0; level < {{ depth }}; level++) state->stack[level] = {{ identity_one }};
    state->rounds = 0;
{%- endif %}
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, long at) {
    state->lanes = {{ name }}_combine(state->lanes, x);
}
{% if lanes > 1 %}
{{ <feed_some name={name} lanes={lanes} T={T} I={I} identity={identity} numbers={numbers} /> }}
{% endif %}
KF_INLINE {{ S }} {{ name }}_round({{ name }} *state, local {{ S }} *swap) {
    {{ T }} x = state->lanes;
{%- for mask in inner %}
    x = {{ name }}_combine(x, {{ exchange }}(x, swap, {{ mask }}));
{%- endfor %}
{%- for half in halves %}
    x = {{ name }}_combine(x, x{{ half }});
{%- endfor %}
    {{ S }} total = x{% if lanes > 1 %}.s0{% endif %};
{%- for mask in outer %}
    total = {{ name }}_combine_one(total, {{ exchange_one }}(total, swap, {{ mask }}));
{%- endfor %}
    return total;
}
{% if depth %}
KF_INLINE void {{ name }}_end_round({{ name }} *state, local {{ S }} *swap) {
    {{ S }} total = {{ name }}_round(state, swap);
    const ulong carries = state->rounds & ~(state->rounds + 1);
    state->rounds++;
#pragma unroll
    for (int level = 0; level < {{ depth }}; level++) {
        const {{ S }} held = state->stack[level];
        state->stack[level] = carries + 1 == 1UL << level ? total : held;
        total = carries >> level & 1 ? {{ name }}_combine_one(held, total) : total;
    }
    state->lanes = {{ identity }};
}
{% endif %}
KF_INLINE {{ S }} {{ name }}_finish({{ name }} *state, local {{ S }} *swap) {
{%- if depth %}
    {{ S }} total = {{ identity_one }};
#pragma unroll
    for (int level = 0; level < {{ depth }}; level++)
        total = state->rounds >> level & 1 ? {{ name }}_combine_one(state->stack[level], total) : total;
    return total;
{%- else %}
    return {{ name }}_round(state, swap);
{%- endif %}
}
{% endcomponent %}

{# A sum whose terms come as the vectors of a whole work-group. `inner` has one member for each lane,
   who takes that lane's terms in turn from `swap`, which has room for all. #}
{% component group_staged(name, lanes, T, S, I, identity, numbers, inner, members, steps, block, width, ...rest) %}
typedef struct {
    {{ T }} terms[{{ steps }}];
} {{ name }};

KF_INLINE void {{ name }}_begin({{ name }} *state) {
#pragma unroll
    for (int step = 0; step < {{ steps }}; step++) state->terms[step] = {{ identity }};
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, int step) {
    state->terms[step] = x;
}

{{ <feed_some name={name} lanes={lanes} T={T} I={I} identity={identity} numbers={numbers} /> }}

KF_INLINE {{ S }} {{ name }}_finish({{ name }} *state, local {{ S }} *swap) {
    const int member = get_local_id(0), first = member / {{ width }} * {{ block }} + member % {{ width }};
#pragma unroll
    for (int step = 0; step < {{ steps }}; step++)
        ((volatile local {{ T }} *)swap)[step * {{ members }} + member] = state->terms[step];
    barrier(CLK_LOCAL_MEM_FENCE);
    {{ inner }} sum;
    {{ inner }}_begin(&sum);
#pragma unroll
    for (int at = 0; at < {{ block }}; at += {{ width }})
        if (first + at < {{ steps * members * lanes }}) {{ inner }}_feed(&sum, ((volatile local {{ S }} *)swap)[first + at], 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    return {{ inner }}_finish(&sum, swap);
}
{% endcomponent %}

{# The position of the first NaN, or else of the first extreme. Each member meets its own in order. #}
{% component group_position(name, lanes, T, S, X, spacing, identity_one, greatest, exchange_one, exchange_at, outer, ...rest) %}
typedef struct {
    {{ S }} best;
    {{ X }} at;
} {{ name }};

KF_INLINE bool {{ name }}_beats({{ S }} x, {{ S }} best) {
    return !(x {{ "<=" if greatest else ">=" }} best) && best == best;
}

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    state->best = {{ identity_one }};
    state->at = 0;
}

KF_INLINE void {{ name }}_feed_some({{ name }} *state, {{ T }} x, {{ X }} at, int count) {
{%- for lane in range(end=lanes) %}{% set element = "x.s" ~ "0123456789abcdef"[lane] if lanes > 1 else "x" %}
    if (count > {{ lane }} && {{ name }}_beats({{ element }}, state->best)) state->best = {{ element }}, state->at = at + {{ lane * spacing }};
{%- endfor %}
}

KF_INLINE void {{ name }}_feed({{ name }} *state, {{ T }} x, {{ X }} at) {
    {{ name }}_feed_some(state, x, at, {{ lanes }});
}

KF_INLINE long {{ name }}_finish({{ name }} *state, local {{ S }} *swap, local {{ X }} *swap_at) {
    {{ S }} best = state->best, other;
    {{ X }} at = state->at, other_at;
    bool wins;
{%- for mask in outer %}
    other = {{ exchange_one }}(best, swap, {{ mask }});
    other_at = {{ exchange_at }}(at, swap_at, {{ mask }});
    wins = {{ name }}_beats(other, best) | (!{{ name }}_beats(best, other) & (other_at < at));
    best = wins ? other : best;
    at = wins ? other_at : at;
{%- endfor %}
    return at;
}
{% endcomponent %}

{# One step of a scan: 16 members, `stride` apart, with 4 elements each, which are 4 of the order's groups. #}
{% component group_scan(name, T, S, combine, combine_one, identity_one, steps, stride, ...rest) %}
typedef struct {
    {{ S }} blocks, groups;
} {{ name }};

KF_INLINE void {{ name }}_meet(void) {
{%- if stride == 1 %}
#ifdef KF_PTX
    __asm__ volatile("bar.warp.sync -1;" ::: "memory");
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
{%- else %}
    barrier(CLK_LOCAL_MEM_FENCE);
{%- endif %}
}

KF_INLINE {{ T }} {{ name }}_combine({{ T }} a, {{ T }} b) { return {{ combine }}; }
KF_INLINE {{ S }} {{ name }}_combine_one({{ S }} a, {{ S }} b) { return {{ combine_one }}; }

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    state->blocks = state->groups = {{ identity_one }};
}

KF_INLINE {{ T }} {{ name }}_feed({{ name }} *state, {{ T }} x, int step, local {{ S }} *swap) {
    const int member = get_local_id(0) / {{ stride }} % 16;
    volatile local {{ S }} *totals = swap + get_local_id(0) - member * {{ stride }};
    x.s1 = {{ name }}_combine_one(x.s0, x.s1);
    x.s3 = {{ name }}_combine_one(x.s1, {{ name }}_combine_one(x.s2, x.s3));
    x.s2 = {{ name }}_combine_one(x.s1, x.s2);
    totals[member * {{ stride }}] = x.s3;
    {{ name }}_meet();
    const {{ S }} neighbour = totals[(member & ~1) * {{ stride }}];
    {{ S }} lower = {{ identity_one }}, earlier = state->groups;
#pragma unroll
    for (int group = 0; group < 4; group++) {
        const {{ T }} t = ({{ T }})({% for i in range(end=4) %}{{ ", " if i else "" }}totals[{{ 4 * stride }} * group + {{ i * stride }}]{% endfor %});
        const {{ S }} half_total = {{ name }}_combine_one(t.s0, t.s1);
        lower = group == member / 4 ? half_total : lower;
        earlier = group == member / 4 ? state->groups : earlier;
        state->groups = {{ name }}_combine_one(state->groups, {{ name }}_combine_one(half_total, {{ name }}_combine_one(t.s2, t.s3)));
    }
    {{ name }}_meet();
    x = member & 1 ? {{ name }}_combine(({{ T }})(neighbour), x) : x;
    x = member & 2 ? {{ name }}_combine(({{ T }})(lower), x) : x;
    x = {{ name }}_combine(({{ T }})(state->blocks), {{ name }}_combine(({{ T }})(earlier), x));
    state->blocks = step == {{ steps - 1 }} ? {{ name }}_combine_one(state->blocks, state->groups) : state->blocks;
    state->groups = step == {{ steps - 1 }} ? {{ identity_one }} : state->groups;
    return x;
}
{% endcomponent %}
