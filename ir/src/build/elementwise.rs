//! The elementwise functions. Each is one row: its names, the types it takes, and its definition.

use std::sync::Arc;

use super::{Builder, Operand, Value, neural};
use crate::math::Function;
use crate::op::{MapOp, Op};
use crate::scalar::Scalar;
use crate::{DType, Dim, Error, Result, broadcast_shapes};

/// An elementwise function whose operands promote to one type.
pub struct Elementwise {
    /// Its name, then NumPy's other spellings.
    pub names: &'static [&'static str],
    /// The number of operands.
    pub arity: usize,
    /// The types that it takes.
    pub takes: Takes,
    define: for<'g> fn(&[Value<'g>]) -> Value<'g>,
}

/// A family of element types.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Takes {
    Any,
    Numbers,
    Floats,
    Integers,
    Bits,
    Bools,
}

impl Takes {
    /// Whether `dtype` is in the family.
    pub fn allows(self, dtype: DType) -> bool {
        match self {
            Takes::Any => true,
            Takes::Numbers => dtype != DType::Bool,
            Takes::Floats => dtype.is_float(),
            Takes::Integers => dtype.is_integer(),
            Takes::Bits => !dtype.is_float(),
            Takes::Bools => dtype == DType::Bool,
        }
    }

    /// Refuses a value outside the family, with the cast that would fix it.
    pub(super) fn check(self, function: &str, value: Value) -> Result<()> {
        if self.allows(value.dtype()) {
            return Ok(());
        }
        let (family, wanted) = match self {
            Takes::Any | Takes::Numbers => ("numbers", DType::I32),
            Takes::Floats => ("floats", DType::F32),
            Takes::Integers => ("integers", DType::I32),
            Takes::Bits => ("integers or bools", DType::I32),
            Takes::Bools => ("bools", DType::Bool),
        };
        let name = value.name().unwrap_or("...".into());
        Err(Error::graph(format!(
            "{function} takes {family}, not {value}; convert it with astype({name}, {wanted})"
        )))
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $($alias:literal)* ($x:ident $(, $more:ident)*): $takes:ident => $body:expr;)*) => {
        #[allow(non_upper_case_globals)]
        pub(super) mod table {
            use super::*;
            $(pub const $name: Elementwise = Elementwise {
                names: &[stringify!($name) $(, $alias)*],
                arity: [stringify!($x) $(, stringify!($more))*].len(),
                takes: Takes::$takes,
                define: |operands| {
                    let &[$x $(, $more)*] = operands else { unreachable!("the caller counts the operands") };
                    $body
                },
            };)*
        }

        /// Every elementwise function but `where` and the casts.
        pub const ELEMENTWISE: &[Elementwise] = &[$(table::$name),*];

        #[allow(clippy::should_implement_trait)]
        impl<'g> Value<'g> {
            $(
                #[doc = concat!("Elementwise `", stringify!($name), "`.")]
                $(#[$doc])*
                pub fn $name(self $(, $more: impl Into<Operand<'g>>)*) -> Value<'g> {
                    self.builder.call(&table::$name, vec![self.into() $(, $more.into())*])
                }
            )*
        }
    };
}

functions! {
    positive(x): Numbers => x;
    negative(x): Numbers => map(MapOp::Neg, &[x]);
    abs "absolute" "fabs" (x): Numbers => if x.dtype().is_unsigned() { x } else { map(MapOp::Abs, &[x]) };
    /// Both zeros give +0, and NaN gives NaN.
    sign(x): Numbers => signum(x);
    square(x): Numbers => x * x;
    reciprocal(x): Floats => 1 / x;
    sqrt(x): Floats => map(MapOp::Sqrt, &[x]);
    /// It is `1 / sqrt(x)`.
    rsqrt(x): Floats => x.widened(|x| 1 / x.sqrt());
    floor(x): Numbers => whole(MapOp::Floor, x);
    ceil(x): Numbers => whole(MapOp::Ceil, x);
    trunc "fix" (x): Numbers => whole(MapOp::Trunc, x);
    /// Ties go to the even neighbour.
    round "rint" "around" (x): Numbers => whole(MapOp::Round, x);
    isnan(x): Numbers => x.not_equal(x);
    isinf(x): Numbers => if x.dtype().is_float() { x.abs().equal(f64::INFINITY) } else { x.not_equal(x) };
    isfinite(x): Numbers => if x.dtype().is_float() { x.abs().less(f64::INFINITY) } else { x.equal(x) };
    /// Every NaN counts as positive.
    signbit(x): Floats => x.as_integer().less(0);
    add(x, y): Numbers => map(MapOp::Add, &[x, y]);
    subtract(x, y): Numbers => map(MapOp::Sub, &[x, y]);
    multiply(x, y): Numbers => map(MapOp::Mul, &[x, y]);
    divide "true_divide" (x, y): Floats => map(MapOp::Div, &[x, y]);
    /// An integer divided by zero gives 0.
    floor_divide(x, y): Numbers => if x.dtype().is_float() { float_quotient(x, y) } else { map(MapOp::IntDiv, &[x, y]) };
    /// It has the sign of the divisor.
    remainder "mod" (x, y): Numbers => if x.dtype().is_float() { float_remainder(x, y) } else { map(MapOp::IntRem, &[x, y]) };
    /// It has the sign of the dividend.
    fmod(x, y): Numbers => map(MapOp::Fmod, &[x, y]);
    /// A whole exponent up to 31 in magnitude takes a few multiplications, and 0.5 a square root.
    pow "power" (x, y): Numbers => power(x, y);
    /// It is `x * y + z`, rounded once.
    fma(x, y, z): Floats => fused(x, y, z);
    /// NaN wins, and -0 is below +0.
    maximum(x, y): Numbers => map(MapOp::Max, &[x, y]);
    /// NaN wins, and -0 is below +0.
    minimum(x, y): Numbers => map(MapOp::Min, &[x, y]);
    clip(x, low, high): Numbers => x.maximum(low).minimum(high);
    /// Every NaN counts as positive.
    copysign(x, y): Floats => y.signbit().select(-x.abs(), x.abs());
    nextafter(x, y): Floats => next_after(x, y);
    equal(x, y): Any => map(MapOp::Eq, &[x, y]);
    not_equal(x, y): Any => map(MapOp::Ne, &[x, y]);
    less(x, y): Numbers => map(MapOp::Lt, &[x, y]);
    less_equal(x, y): Numbers => map(MapOp::Le, &[x, y]);
    greater(x, y): Numbers => map(MapOp::Gt, &[x, y]);
    greater_equal(x, y): Numbers => map(MapOp::Ge, &[x, y]);
    bitwise_invert "invert" "bitwise_not" (x): Bits => map(MapOp::Not, &[x]);
    bitwise_and(x, y): Bits => map(MapOp::And, &[x, y]);
    bitwise_or(x, y): Bits => map(MapOp::Or, &[x, y]);
    bitwise_xor(x, y): Bits => map(MapOp::Xor, &[x, y]);
    /// A count that is negative, or not below the width, shifts every bit out.
    bitwise_left_shift "left_shift" (x, y): Integers => map(MapOp::Shl, &[x, y]);
    /// A count that is negative, or not below the width, shifts every bit out.
    bitwise_right_shift "right_shift" (x, y): Integers => map(MapOp::Shr, &[x, y]);
    logical_not(x): Bools => !x;
    logical_and(x, y): Bools => x & y;
    logical_or(x, y): Bools => x | y;
    logical_xor(x, y): Bools => x ^ y;
    real "conj" (x): Numbers => x;
    exp(x): Floats => math(Function::Exp, &[x]);
    exp2(x): Floats => math(Function::Exp2, &[x]);
    expm1(x): Floats => math(Function::Expm1, &[x]);
    log(x): Floats => math(Function::Log, &[x]);
    log2(x): Floats => math(Function::Log2, &[x]);
    log10(x): Floats => math(Function::Log10, &[x]);
    log1p(x): Floats => math(Function::Log1p, &[x]);
    sin(x): Floats => math(Function::Sin, &[x]);
    cos(x): Floats => math(Function::Cos, &[x]);
    tan(x): Floats => math(Function::Tan, &[x]);
    asin "arcsin" (x): Floats => math(Function::Asin, &[x]);
    acos "arccos" (x): Floats => math(Function::Acos, &[x]);
    atan "arctan" (x): Floats => math(Function::Atan, &[x]);
    sinh(x): Floats => math(Function::Sinh, &[x]);
    cosh(x): Floats => math(Function::Cosh, &[x]);
    tanh(x): Floats => math(Function::Tanh, &[x]);
    asinh "arcsinh" (x): Floats => math(Function::Asinh, &[x]);
    acosh "arccosh" (x): Floats => math(Function::Acosh, &[x]);
    atanh "arctanh" (x): Floats => math(Function::Atanh, &[x]);
    erf(x): Floats => math(Function::Erf, &[x]);
    erfc(x): Floats => math(Function::Erfc, &[x]);
    atan2 "arctan2" (y, x): Floats => math(Function::Atan2, &[y, x]);
    hypot(x, y): Floats => math(Function::Hypot, &[x, y]);
    logaddexp(x, y): Floats => math(Function::LogAddExp, &[x, y]);
    sigmoid(x): Floats => x.widened(neural::sigmoid);
    relu(x): Numbers => x.maximum(0);
    silu(x): Floats => x.widened(neural::silu);
    /// It is the exact form, not the approximation by `tanh`.
    gelu(x): Floats => x.widened(neural::gelu);
    softplus(x): Floats => x.widened(neural::softplus);
}

impl Builder {
    pub(crate) fn call<'g>(
        &'g self,
        function: &Elementwise,
        operands: Vec<Operand<'g>>,
    ) -> Value<'g> {
        self.attempt(|| {
            let name = function.names[0];
            let values = self.promote(name, operands, function.takes == Takes::Floats)?;
            function.takes.check(name, values[0])?;
            broadcast(name, &values)?;
            Ok((function.define)(&values))
        })
    }
}

impl<'g> Value<'g> {
    /// The language's `where`: `yes` where this is true, and `no` elsewhere.
    pub fn select(self, yes: impl Into<Operand<'g>>, no: impl Into<Operand<'g>>) -> Value<'g> {
        self.attempt(|| {
            Takes::Bools.check("the condition of where", self)?;
            let choices = self.builder.promote("where", vec![yes.into(), no.into()], false)?;
            Ok(map(MapOp::Where, &[self, choices[0], choices[1]]))
        })
    }

    /// Converts the elements. Float to integer truncates and saturates, NaN giving 0.
    pub fn astype(self, dtype: DType) -> Value<'g> {
        if self.dtype() == dtype {
            return self;
        }
        self.attempt(|| self.builder.add(Op::Map(MapOp::Cast), &[self], dtype, self.dims()))
    }

    /// Computes on 16-bit floats in `f32`, and rounds once.
    pub(super) fn widened(self, compute: impl FnOnce(Value<'g>) -> Value<'g>) -> Value<'g> {
        compute(self.astype(self.dtype().computed())).astype(self.dtype())
    }
}

/// The shape that all of `values` broadcast to.
pub(super) fn broadcast(function: &str, values: &[Value]) -> Result<Arc<[Dim]>> {
    let mut shape = values[0].dims();
    for (i, value) in values.iter().enumerate().skip(1) {
        shape = broadcast_shapes(&shape, &value.dims()).map_err(|_| {
            let mut earlier = values[..i]
                .iter()
                .filter(|other| broadcast_shapes(&other.dims(), &value.dims()).is_err());
            let other = earlier.next().unwrap_or(&values[0]);
            Error::graph(format!("{function}: the shapes of {other} and {value} do not broadcast"))
        })?;
    }
    Ok(shape)
}

fn map<'g>(op: MapOp, args: &[Value<'g>]) -> Value<'g> {
    let last = args[args.len() - 1];
    let dtype = if op.is_comparison() { DType::Bool } else { last.dtype() };
    last.attempt(|| last.builder.add(Op::Map(op), args, dtype, broadcast(op.name(), args)?))
}

fn math<'g>(function: Function, args: &[Value<'g>]) -> Value<'g> {
    map(MapOp::Math(function), args)
}

fn whole(op: MapOp, x: Value) -> Value {
    if x.dtype().is_float() { map(op, &[x]) } else { x }
}

fn signum(x: Value) -> Value {
    match x.dtype().is_unsigned() {
        true => x.minimum(1),
        false => x.greater(0).select(1, x.less(0).select(-1, x.abs())),
    }
}

fn power<'g>(x: Value<'g>, y: Value<'g>) -> Value<'g> {
    if y.as_scalar() == Some(Scalar::from_int(y.dtype(), 2)) {
        x * x
    } else if x.dtype().is_float() {
        math(Function::Pow, &[x, y])
    } else {
        map(MapOp::IntPow, &[x, y])
    }
}

/// Whether the truncated remainder `rest` lies on the other side of zero from the divisor.
fn overshoots<'g>(rest: Value<'g>, y: Value<'g>) -> Value<'g> {
    rest.not_equal(0) & (rest.less(0) ^ y.less(0))
}

fn float_remainder<'g>(x: Value<'g>, y: Value<'g>) -> Value<'g> {
    let rest = x.fmod(y);
    rest.equal(0).select(rest.copysign(y), overshoots(rest, y).select(rest + y, rest))
}

/// Python's quotient, which agrees with the remainder where `floor(x / y)` would not.
fn float_quotient<'g>(x: Value<'g>, y: Value<'g>) -> Value<'g> {
    x.widened(|x| {
        let y = y.astype(x.dtype());
        let rest = x.fmod(y);
        let nearly = (x - rest) / y - overshoots(rest, y).astype(x.dtype());
        let whole = nearly.floor() + (nearly - nearly.floor()).greater(0.5).astype(x.dtype());
        y.equal(0).select(x / y, nearly.equal(0).select(nearly.copysign(x / y), whole))
    })
}

fn next_after<'g>(x: Value<'g>, y: Value<'g>) -> Value<'g> {
    let bits = x.as_integer();
    let stepped = x.less(y).equal(x.greater(0)).select(bits + 1, bits - 1).bitcast(x.dtype());
    let least = x.builder.scalar(Scalar::from_bits(x.dtype(), 1));
    let moved = x.equal(0).select(least.copysign(y), stepped);
    (x.isnan() | y.isnan()).select(f64::NAN, x.equal(y).select(y, moved))
}

/// For 16-bit floats the f32 result is rounded to odd, so that the second rounding is harmless.
fn fused<'g>(x: Value<'g>, y: Value<'g>, z: Value<'g>) -> Value<'g> {
    if x.dtype().bytes() > 2 {
        return map(MapOp::Fma, &[x, y, z]);
    }
    x.widened(|x| {
        let (y, z) = (y.astype(DType::F32), z.astype(DType::F32));
        let (product, sum) = (x * y, x.fma(y, z));
        let share = sum - product;
        let lost = (product - (sum - share)) + (z - share);
        let toward_zero = sum.as_integer() - (lost.less(0) ^ sum.less(0)).astype(DType::I32);
        (lost.abs().greater(0) & sum.isfinite()).select((toward_zero | 1).bitcast(DType::F32), sum)
    })
}
