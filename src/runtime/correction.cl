// Correctly rounded division and square root in `float`, for a device whose own are a few places off.
// Its result for the significands is an estimate, which the exact remainder then mends. The remainder
// is small, so the low 32 bits of each product give it.
#ifndef KF_DIVIDE
#define KF_DIVIDE(T, a, b) ((a) / (b))
#define KF_SQRT(T, a) sqrt(a)
#endif

#define KF_CORRECTED(T, I, U) \
/* The 24 bits of a finite number, and its biased exponent, which for a denormal one is under 1. */ \
static inline I significand_##T(T x, I *exponent) { \
    const I bits = as_##I(x) & 0x7fffffff, shift = max(clz(bits) - 8, 0); \
    *exponent = max(bits >> 23, 1) - shift; \
    return (bits << shift & 0x7fffff) | 0x800000; \
} \
static inline T corrected_divide_##T(T x, T y) { \
    I above, below; \
    const I b = significand_##T(y, &below), own = significand_##T(x, &above); \
    const I doubled = own < b ? (I)(1) : (I)(0), a = own << doubled; \
    const I exponent = above - below + 127 - doubled; \
    /* The quotient has 25 bits, and is rounded down. */ \
    I q = convert_##I(KF_DIVIDE(T, convert_##T(a), convert_##T(b)) * 0x1p24f); \
    I rest = as_##I((as_##U(a) << 24) - as_##U(q) * as_##U(b)); \
    I step = convert_##I(floor(KF_DIVIDE(T, convert_##T(rest), convert_##T(b)))); \
    q += step, rest -= step * b; \
    step = rest < 0 ? (I)(-1) : rest >= b ? (I)(1) : (I)(0); \
    q += step, rest -= step * b; \
    const I sticky = q << 1 | min(rest, 1), lost = clamp(1 - exponent, 0, 26) + 2; \
    const I rounded = (sticky + ((I)(1) << (lost - 1)) - 1 + (sticky >> lost & 1)) >> lost; \
    const U size = min(as_##U(rounded) + (as_##U(clamp(exponent, 1, 255) - 1) << 23), 0x7f800000u); \
    const U sign = (as_##U(x) ^ as_##U(y)) & 0x80000000u; \
    const T inverse = y == 0.0f ? (T)(INFINITY) : isinf(y) ? (T)(0.0f) : isnan(y) ? y : (T)(1.0f); \
    return isfinite(x) && isfinite(y) && x != 0.0f && y != 0.0f ? as_##T(size | sign) : x * copysign(inverse, y); \
} \
static inline T corrected_sqrt_##T(T x) { \
    I exponent; \
    const I a = significand_##T(x, &exponent), shift = 26 - (exponent & 1); \
    /* The root has 25 bits, and is rounded down. It never lies halfway. */ \
    I root = convert_##I(KF_SQRT(T, convert_##T(a) * convert_##T((I)(1) << shift))); \
    const U square = as_##U(a) << as_##U(shift); \
    I rest = as_##I(square - as_##U(root) * as_##U(root)); \
    root += convert_##I(floor(KF_DIVIDE(T, convert_##T(rest), convert_##T(2 * root)))); \
    rest = as_##I(square - as_##U(root) * as_##U(root)); \
    root += rest < 0 ? (I)(-1) : rest > 2 * root ? (I)(1) : (I)(0); \
    const I bits = ((root + 1) >> 1) + ((150 + (exponent - 150 - shift) / 2) << 23); \
    return x == 0.0f || x == INFINITY ? x : x > 0.0f ? as_##T(bits) : (T)(NAN); \
}
KF_CORRECTED(float, int, uint)
KF_CORRECTED(float2, int2, uint2)
KF_CORRECTED(float4, int4, uint4)
KF_CORRECTED(float8, int8, uint8)
KF_CORRECTED(float16, int16, uint16)

#undef KF_DIVIDE
#undef KF_SQRT
#define KF_DIVIDE(T, a, b) corrected_divide_##T((T)(a), (T)(b))
#define KF_SQRT(T, a) corrected_sqrt_##T((T)(a))
