{# A running sum or product in the language's order: earlier blocks + (earlier groups of this block
   + the prefix within this group). In a group, the upper half of each run of 2, 4, 8 and 16 takes in
   the lower half's total. A vector holds `step` consecutive elements; `at` is the first one's position. #}

{% component scan(name, T, I, combine, identity, step, block, group, within, between, last, ...rest) %}
typedef struct {
    {{ T }} blocks, groups{% for half in between %}, lower{{ half }}{% endfor %};
} {{ name }};

KF_INLINE {{ T }} {{ name }}_combine({{ T }} a, {{ T }} b) { return {{ combine }}; }

KF_INLINE void {{ name }}_begin({{ name }} *state) {
    state->blocks = state->groups{% for half in between %} = state->lower{{ half }}{% endfor %} = {{ identity }};
}

KF_INLINE {{ T }} {{ name }}_feed({{ name }} *state, {{ T }} x, ulong at) {
{%- for level in within %}
    x = ({{ I }})({{ level[0] }}) ? {{ name }}_combine(x{{ level[1] }}, x) : x;
{%- endfor %}
{%- for half in between %}
    if (at & {{ half }}) x = {{ name }}_combine(state->lower{{ half }}, x);
    else state->lower{{ half }} = x{{ last }};
{%- endfor %}
    const {{ T }} result = {{ name }}_combine(state->blocks, {{ name }}_combine(state->groups, x));
    if ((at + {{ step }}) % {{ group }} == 0) {
        state->groups = {{ name }}_combine(state->groups, x{{ last }});
        if ((at + {{ step }}) % {{ block }} == 0) {
            state->blocks = {{ name }}_combine(state->blocks, state->groups);
            state->groups = {{ identity }};
        }
    }
    return result;
}
{% endcomponent %}

{# The running total of the blocks of a scan that was split. #}
{% component running(name, T, combine, identity, ...rest) %}
typedef {{ T }} {{ name }};

KF_INLINE void {{ name }}_begin({{ name }} *state) { *state = {{ identity }}; }

KF_INLINE {{ T }} {{ name }}_feed({{ name }} *state, {{ T }} b, ulong at) {
    const {{ T }} a = *state;
    return *state = {{ combine }};
}
{% endcomponent %}
