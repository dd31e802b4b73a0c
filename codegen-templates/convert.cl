{# Conversions. The half loads and stores need no extension, but PoCL has an instruction only for 4
   or 8 lanes. #}

{# A compiler that sees where the floats come from compares them as halves, one lane at a time. #}
{% component unpack_half(name, lanes, N, ...rest) %}
KF_INLINE float{{ N }} {{ name }}(ushort{{ N }} bits) {
{%- if lanes < 4 %}
#ifdef __F16C__
    const ushort4 four = (ushort4)({{ "bits, bits" if lanes == 2 else "bits" }});
    return vload_half4(0, (private const half *)&four).{{ "lo" if lanes == 2 else "x" }};
#endif
{%- endif %}
    float{{ N }} x = vload_half{{ N }}(0, (private const half *)&bits);
{%- if lanes == 16 %}
#ifdef KF_AVX512
    x = __builtin_ia32_vcvtph2ps512_mask(as_short16(bits), x, 0xffff, 4);
    KF_OPAQUE(x);
#endif
{%- elif lanes >= 4 %}
    KF_OPAQUE(x);
{%- endif %}
    return x;
}
{% endcomponent %}

{% component pack_half(name, lanes, N, ...rest) %}
KF_INLINE ushort{{ N }} {{ name }}(float{{ N }} x) {
{%- if lanes == 16 %}
#ifdef KF_AVX512
    return as_ushort16(__builtin_ia32_vcvtps2ph512_mask(x, 0, (short16)(0), 0xffff));
#endif
{%- elif lanes < 4 %}
#ifdef __F16C__
    ushort4 four;
    vstore_half4_rte((float4)({{ "x, x" if lanes == 2 else "x" }}), 0, (private half *)&four);
    return four.{{ "lo" if lanes == 2 else "x" }};
#endif
{%- endif %}
    ushort{{ N }} bits;
    vstore_half{{ N }}_rte(x, 0, (private half *)&bits);
    return bits;
}
{% endcomponent %}

{% component pack_bfloat(name, N, U, ...rest) %}
KF_INLINE ushort{{ N }} {{ name }}(float{{ N }} x) {
    const {{ U }} bits = as_{{ U }}(x);
    return convert_ushort{{ N }}(x != x ? ({{ U }})(0x7fc0u) : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
}
{% endcomponent %}

{# The conversions above make a NaN quiet, or replace it. These two keep its sign and fraction, as
   the sign and the leading digits of a float's. #}
{% component unpack_verbatim(name, N, U, number, ...rest) %}
KF_INLINE float{{ N }} {{ name }}(ushort{{ N }} bits) {
    const {{ U }} wide = convert_{{ U }}(bits), nan = (wide & 0x8000u) << 16 | 0x7f800000u | wide << 13;
    return as_float{{ N }}((wide & 0x7fffu) > 0x7c00u ? nan : as_{{ U }}({{ number }}));
}
{% endcomponent %}

{% component pack_verbatim(name, N, U, number, dropped, fraction, infinity, ...rest) %}
KF_INLINE ushort{{ N }} {{ name }}(float{{ N }} x) {
    const {{ U }} wide = as_{{ U }}(x);
    const {{ U }} nan = (wide >> 16 & 0x8000u) | {{ infinity }} | max(wide >> {{ dropped }} & {{ fraction }}, 1u);
    return convert_ushort{{ N }}((wide & 0x7fffffffu) > 0x7f800000u ? nan : convert_{{ U }}({{ number }}));
}
{% endcomponent %}

{# Of the two floats around x, the odd one. Rounding that to 16 bits equals rounding x once. #}
{% component round_to_odd(name, N, T, saturate, ...rest) %}
KF_INLINE float{{ N }} {{ name }}({{ T }} x) {
    const float{{ N }} near = convert_float{{ N }}(x);
    const {{ T }} back = convert_{{ T }}{{ saturate }}(near);
    const int{{ N }} beyond = convert_int{{ N }}(x < ({{ T }})(0) ? back < x : back > x) & 1;
    const int{{ N }} inexact = convert_int{{ N }}(back != x) & 1;
    return as_float{{ N }}((as_int{{ N }}(near) - beyond) | inexact);
}
{% endcomponent %}

{# Drivers disagree on what a saturating conversion makes of NaN. #}
{% component saturate(name, T, R, narrow, low, high, ...rest) %}
KF_INLINE {{ R }} {{ name }}({{ T }} x) {
    x = x == x ? x : ({{ T }})(0);
{%- if narrow %}
    x = x > {{ low }} ? x : ({{ T }})({{ low }});
    x = x < {{ high }} ? x : ({{ T }})({{ high }});
    return convert_{{ R }}(x);
{%- else %}
    return convert_{{ R }}_sat(x);
{%- endif %}
}
{% endcomponent %}

{% component float_bits(name, T, U, nan, raw, ...rest) %}
KF_INLINE {{ U }} {{ name }}({{ T }} x) {
    return x != x ? ({{ U }})({{ nan }}) : {{ raw }};
}
{% endcomponent %}
