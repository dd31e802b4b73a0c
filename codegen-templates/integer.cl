{# Integer operations. Signed overflow and division traps are undefined in OpenCL, so arithmetic
   goes through the unsigned type and divisors are guarded. #}

{% component integer(name, lanes, T, U, op, unary, signed, bits, wrapped, ...rest) %}
KF_INLINE {{ T }} {{ name }}({{ T }} a{% if not unary %}, {{ T }} b{% endif %}) {
{%- if op == "negative" %}
    const {{ T }} result = as_{{ T }}(-as_{{ U }}(a));
{%- elif op == "abs" %}
    const {{ T }} result = a < 0 ? as_{{ T }}(-as_{{ U }}(a)) : a;
{%- elif op == "add" %}
    const {{ T }} result = as_{{ T }}(as_{{ U }}(a) + as_{{ U }}(b));
{%- elif op == "subtract" %}
    const {{ T }} result = as_{{ T }}(as_{{ U }}(a) - as_{{ U }}(b));
{%- elif op == "multiply" %}
    const {{ T }} result = as_{{ T }}(as_{{ U }}(a) * as_{{ U }}(b));
{%- elif op == "maximum" %}
    const {{ T }} result = a > b ? a : b;
{%- elif op == "minimum" %}
    const {{ T }} result = a < b ? a : b;
{%- elif op == "bitwise_left_shift" %}
    const {{ T }} result = as_{{ U }}(b) < ({{ U }})({{ bits }}) ? as_{{ T }}(as_{{ U }}(a) << as_{{ U }}(b)) : ({{ T }})(0);
{%- elif op == "bitwise_right_shift" %}
    const {{ T }} result = as_{{ U }}(b) < ({{ U }})({{ bits }}) ? a >> b : a >> {{ bits - 1 }} >> 1;
{%- elif op == "pow" %}
    {{ U }} power = ({{ U }})(1), base = as_{{ U }}(a), left = as_{{ U }}(b);
    for (; {% if lanes > 1 %}any{% endif %}(left != ({{ U }})(0)); left >>= 1, base *= base)
        power = (left & ({{ U }})(1)) != ({{ U }})(0) ? power * base : power;
{%- if signed %}
    const {{ T }} result = b < 0 && a != 1 && a != -1 ? ({{ T }})(0) : as_{{ T }}(power);
{%- else %}
    const {{ T }} result = power;
{%- endif %}
{%- else %}
    const {{ T }} zero = ({{ T }})(0);
    const {{ T }} divisor = b == zero{% if signed %} || b == -1{% endif %} ? ({{ T }})(1) : b;
{%- if lanes > 1 and bits <= 32 %}
#if defined(KF_CLANG_CPU) && defined(cl_khr_fp64)
    // Only floats divide as vectors. Their quotient is too near the true one to pass a whole number.
    {%- set F = ("float" if bits < 32 else "double") ~ lanes %}
    const {{ T }} quotient = __builtin_constant_p(b.s0) ? a / divisor : convert_{{ T }}(
        {%- if bits < 32 %}KF_DIVIDE({{ F }}, convert_{{ F }}(a), convert_{{ F }}(divisor))
        {%- else %}convert_{{ F }}(a) / convert_{{ F }}(divisor){% endif %});
#else
    const {{ T }} quotient = a / divisor;
#endif
{%- else %}
    const {{ T }} quotient = a / divisor;
{%- endif %}
    const {{ T }} rest = a - quotient * divisor;
{%- if op == "fmod" or (op == "remainder" and not signed) %}
    const {{ T }} result = rest;
{%- elif op == "remainder" %}
    const {{ T }} result = rest + (rest != zero && (rest ^ b) < zero ? b : zero);
{%- elif signed %}
    const {{ T }} floored = quotient - (rest != zero && (rest ^ b) < zero ? ({{ T }})(1) : zero);
    const {{ T }} result = b == zero ? zero : b == -1 ? as_{{ T }}(-as_{{ U }}(a)) : floored;
{%- else %}
    const {{ T }} result = b == zero ? zero : quotient;
{%- endif %}
{%- endif %}
    return {{ wrapped }};
}
{% endcomponent %}
