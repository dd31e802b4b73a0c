{# Loops. In `tail`, the first `count` lanes of each vector are real.
   A loop is a work-item's `own` if it has no barrier, in a kernel of work-groups. #}

{% component scalars(i, start, end, unroll, code, X, own) %}
{%- if unroll %}
#pragma unroll
{%- endif %}
for ({{ X }} {{ i }} = {{ start }}; {{ i }} < {{ end }}{{ " KF_OWN" if own else "" }}; {{ i }}++) {
    {{ code }}
}
{% endcomponent %}

{% component vectors(i, start, end, trips, lanes, unroll, grouped, whole, tail, X, own, ...rest) %}
{%- if unroll %}
#pragma unroll
{%- elif grouped > 1 %}
#pragma unroll {{ grouped }}
{%- endif %}
for ({{ X }} {{ i }} = {{ start }}; {{ i }} + {{ lanes }} <= {{ end }}{{ " KF_OWN" if own else "" }}; {{ i }} += {{ lanes }}) {
    {{ whole }}
}
{%- if tail %}
if (({{ trips }}) % {{ lanes }} > 0) {
    const long count = ({{ trips }}) % {{ lanes }}, {{ i }} = {{ end }} - count;
    {{ tail }}
}
{%- endif %}
{% endcomponent %}

{# The last vector moves back until it is full. #}
{% component overlapping(i, counter, start, end, last, lanes, unroll, whole, ...rest) %}
{%- if unroll %}
#pragma unroll
{%- endif %}
for (long {{ counter }} = {{ start }}; {{ counter }} < {{ end }}; {{ counter }} += {{ lanes }}) {
    const long {{ i }} = min({{ counter }}, {{ last }});
    {{ whole }}
}
{% endcomponent %}

{# A report in the fault buffer, from a bad index or from the host, stops the trips. #}
{% component trips(i, conditions, stops, code) %}
for ({% if i %}long {{ i }} = 0{% endif %}; {{ conditions | join(sep=" && ") }}{% if stops %} && !*(volatile global int *)fault{% endif %};{% if i %} {{ i }}++{% endif %}) {
    {{ code }}
}
{% endcomponent %}

{% component accumulators(name, kind, count, padding) %}
struct { {{ kind }} state;{% if padding %} {{ padding }} padding;{% endif %} } {{ name }}[{{ count }}];
{% endcomponent %}

{# Aligned for the widest vector, as helpers may take it for an array of vectors. #}
{% component array(name, S, length, initial, unroll) %}
{{ S }} {{ name }}[{{ length }}] __attribute__((aligned(128)));
{%- if initial %}
{%- if unroll %}
#pragma unroll
{%- endif %}
for (int k = 0; k < {{ length }}; k++) {{ name }}[k] = {{ initial }};
{%- endif %}
{% endcomponent %}

{% component when(conditions, code) %}
{% if conditions %}if ({{ conditions | join(sep=" && ") }}) {% endif %}{
    {{ code }}
}
{% endcomponent %}

{% component barrier() %}
barrier(CLK_LOCAL_MEM_FENCE);
{% endcomponent %}
