{# Loops. In `partial`, the first `count` lanes of each vector are real. #}

{% component scalars(i, start, end, unroll, code) %}
{%- if unroll %}
#pragma unroll
{%- endif %}
for (long {{ i }} = {{ start }}; {{ i }} < {{ end }}; {{ i }}++) {
    {{ code }}
}
{% endcomponent %}

{% component vectors(i, start, end, trips, lanes, whole, partial) %}
for (long {{ i }} = {{ start }}; {{ i }} + {{ lanes }} <= {{ end }}; {{ i }} += {{ lanes }}) {
    {{ whole }}
}
{%- if partial %}
if (({{ trips }}) % {{ lanes }} > 0) {
    const long count = ({{ trips }}) % {{ lanes }}, {{ i }} = {{ end }} - count;
    {{ partial }}
}
{%- endif %}
{% endcomponent %}

{# For a sum whose position is not aligned with the loop: vectors end where the sum's lanes do. #}
{% component anchored_vectors(i, start, end, anchor, lanes, whole, partial) %}
for (long {{ i }} = {{ start }}, count; {{ i }} < {{ end }}; {{ i }} += count) {
    count = min({{ lanes }} - (({{ anchor }}) & {{ lanes - 1 }}), {{ end }} - {{ i }});
    if (count == {{ lanes }}) {
        {{ whole }}
    } else {
        {{ partial }}
    }
}
{% endcomponent %}

{% component array(name, S, length, initial) %}
{{ S }} {{ name }}[{{ length }}] __attribute__((aligned(64)));
{%- if initial %}
for (int k = 0; k < {{ length }}; k++) {{ name }}[k] = {{ initial }};
{%- endif %}
{% endcomponent %}
