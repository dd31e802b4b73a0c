//! Rust's operators on values. `%` floors, as in the graph language.

use std::ops;

use super::{Operand, Value, elementwise as f};

macro_rules! binary {
    ($($operator:ident $method:ident $function:ident [$($left:ty),*])*) => {$(
        impl<'g, T: Into<Operand<'g>>> ops::$operator<T> for Value<'g> {
            type Output = Value<'g>;
            fn $method(self, other: T) -> Value<'g> {
                self.$function(other)
            }
        }
        $(impl<'g> ops::$operator<Value<'g>> for $left {
            type Output = Value<'g>;
            fn $method(self, other: Value<'g>) -> Value<'g> {
                other.builder.call(&f::table::$function, vec![self.into(), other.into()])
            }
        })*
    )*};
}

// One type of each kind on the left, so that Rust can infer the type of `2.0 * x`.
binary! {
    Add add add [i64, f64]
    Sub sub subtract [i64, f64]
    Mul mul multiply [i64, f64]
    Div div divide [i64, f64]
    Rem rem remainder [i64, f64]
    BitAnd bitand bitwise_and [i64]
    BitOr bitor bitwise_or [i64]
    BitXor bitxor bitwise_xor [i64]
    Shl shl bitwise_left_shift [i64]
    Shr shr bitwise_right_shift [i64]
}

impl<'g> ops::Neg for Value<'g> {
    type Output = Value<'g>;
    fn neg(self) -> Value<'g> {
        self.negative()
    }
}

impl<'g> ops::Not for Value<'g> {
    type Output = Value<'g>;
    fn not(self) -> Value<'g> {
        self.bitwise_invert()
    }
}
