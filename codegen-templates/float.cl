{# Float operations whose built-in forms are undefined, slow or wrong somewhere. #}

{# PTX puts -0 below +0, which OpenCL does not promise. #}
{% component ptx_extreme(instruction, lanes, T) -%}
#ifdef KF_PTX
    union { {{ T }} value; float lanes[{{ lanes }}]; } x = { a }, y = { b };
#pragma unroll
    for (int lane = 0; lane < {{ lanes }}; lane++)
        __asm__("{{ instruction }}.f32 %0, %0, %1;" : "+f"(x.lanes[lane]) : "f"(y.lanes[lane]));
    return isunordered(a, b) ? ({{ T }})(NAN) : x.value;
#endif
{%- endcomponent %}

{# The two choices differ only for zeros and NaN, where their bits combine to the right answer. #}
{% component maximum(name, lanes, T, S, I, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} a, {{ T }} b) {
{%- if S == "float" %}
{{ <ptx_extreme instruction="max" lanes={lanes} T={T} /> }}
{%- endif %}
    const {{ T }} greater = as_{{ T }}(as_{{ I }}(a > b ? a : b) & as_{{ I }}(b > a ? b : a));
    return a != a || b != b ? ({{ T }})(NAN) : greater;
}
{% endcomponent %}

{% component minimum(name, lanes, T, S, I, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} a, {{ T }} b) {
{%- if S == "float" %}
{{ <ptx_extreme instruction="min" lanes={lanes} T={T} /> }}
{%- endif %}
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
{% component long_division(name, T, U, digits, f, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} x, {{ T }} y) {
    if (!(fabs(x) < INFINITY && fabs(y) > 0)) return NAN;
    if (fabs(x) < fabs(y)) return x;
    const ulong a = as_{{ U }}(fabs(x)), b = as_{{ U }}(fabs(y));
    const ulong high = max(a >> {{ digits }}, 1UL), low = max(b >> {{ digits }}, 1UL);
    const ulong divisor = b - ((low - 1) << {{ digits }});
    ulong rest = (a - ((high - 1) << {{ digits }})) % divisor;
    for (long left = high - low; left > 0; left -= {{ 63 - digits }})
        rest = (rest << min(left, {{ 63 - digits }}L)) % divisor;
    return copysign(({{ T }})rest * 0x1p-{{ digits }}{{ f }} * as_{{ T }}(({{ U }})low << {{ digits }}), x);
}
{% endcomponent %}

{# Whatever whole number the quotient is, a rest that is smaller than the divisor is exact. Only a
   huge quotient leaves a larger one, and takes the long division. #}
{% component fmod(name, lanes, T, S, scalar, digits, f, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} x, {{ T }} y) {
    const {{ T }} a = fabs(x), b = fabs(y);
    const {{ T }} quotient = (a / b + 0x1p{{ digits }}{{ f }}) - 0x1p{{ digits }}{{ f }};
    const {{ T }} rest = a < b ? a : fma(-quotient, b, a);
{%- if lanes > 1 %}
    if (KF_ANY(fabs(rest) >= b)) {
        {{ S }} xs[{{ lanes }}], ys[{{ lanes }}];
        vstore{{ lanes }}(x, 0, xs);
        vstore{{ lanes }}(y, 0, ys);
        #pragma unroll 1
        for (int lane = 0; lane < {{ lanes }}; lane++) xs[lane] = {{ scalar }}(xs[lane], ys[lane]);
        return vload{{ lanes }}(0, xs);
    }
{%- else %}
    if (fabs(rest) >= b) return {{ scalar }}(x, y);
{%- endif %}
    return copysign(rest < 0 ? rest + b : rest, x);
}
{% endcomponent %}
