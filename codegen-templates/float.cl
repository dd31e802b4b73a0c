{# Float operations whose built-in forms are undefined, slow or wrong somewhere. #}

{# The two choices differ only for zeros and NaN, where their bits combine to the right answer. #}
{% component maximum(name, T, I, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} a, {{ T }} b) {
    const {{ T }} greater = as_{{ T }}(as_{{ I }}(a > b ? a : b) & as_{{ I }}(b > a ? b : a));
    return a != a || b != b ? ({{ T }})(NAN) : greater;
}
{% endcomponent %}

{% component minimum(name, T, I, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} a, {{ T }} b) {
    return as_{{ T }}(as_{{ I }}(a < b ? a : b) | as_{{ I }}(b < a ? b : a));
}
{% endcomponent %}

{# The same, where `bound` is known to be no NaN. #}
{% component bounded(name, T, beyond, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} x, {{ T }} bound) { return x {{ beyond }} bound ? bound : x; }
{% endcomponent %}

{% component round(name, T, digits, f, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} x) {
#ifdef KF_ROUND
    return KF_ROUND(x);
#else
    const {{ T }} size = fabs(x);
    return size < 0x1p{{ digits }}{{ f }} ? copysign((size + 0x1p{{ digits }}{{ f }}) - 0x1p{{ digits }}{{ f }}, x) : x;
#endif
}
{% endcomponent %}

{# Long division of the significands, which is exact. #}
{% component fmod(name, lanes, T, S, U, scalar, digits, f, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} x, {{ T }} y) {
{%- if lanes > 1 %}
    {{ S }} xs[{{ lanes }}], ys[{{ lanes }}];
    vstore{{ lanes }}(x, 0, xs);
    vstore{{ lanes }}(y, 0, ys);
    for (int lane = 0; lane < {{ lanes }}; lane++) xs[lane] = {{ scalar }}(xs[lane], ys[lane]);
    return vload{{ lanes }}(0, xs);
{%- else %}
    if (!(fabs(x) < INFINITY && fabs(y) > 0)) return NAN;
    if (fabs(x) < fabs(y)) return x;
    const ulong a = as_{{ U }}(fabs(x)), b = as_{{ U }}(fabs(y));
    const ulong high = max(a >> {{ digits }}, 1UL), low = max(b >> {{ digits }}, 1UL);
    const ulong divisor = b - ((low - 1) << {{ digits }});
    ulong rest = (a - ((high - 1) << {{ digits }})) % divisor;
    for (long left = high - low; left > 0; left -= {{ 63 - digits }})
        rest = (rest << min(left, {{ 63 - digits }}L)) % divisor;
    return copysign(({{ T }})rest * 0x1p-{{ digits }}{{ f }} * as_{{ T }}(({{ U }})low << {{ digits }}), x);
{%- endif %}
}
{% endcomponent %}
