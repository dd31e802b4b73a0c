//! Each elementwise operation in OpenCL. Operands and results bind as tightly as a name does.

use kfuse_ir::DType;
use kfuse_ir::op::MapOp;
use kfuse_ir::scalar::Scalar;

use super::helpers::Helpers;
use super::routine::Math;
use super::statement::bare;
use crate::kernel::Type;

impl Helpers {
    /// `from` is the type of the last operand. No operand is written twice.
    pub fn operation(&mut self, op: MapOp, from: Type, to: Type, args: &[String]) -> String {
        self.note(from.dtype);
        self.note(to.dtype);
        let (a, list, float) = (
            &args[0],
            args.iter().map(|arg| bare(arg)).collect::<Vec<_>>().join(", "),
            from.dtype.is_float(),
        );
        let infix = || format!("{a} {} {}", op.symbol().unwrap_or_default(), args[args.len() - 1]);
        match op {
            MapOp::Cast => self.cast(from, to, a),
            MapOp::Bitcast => self.bitcast(from, to, a),
            MapOp::RawBits => self.raw_bits(from, to, a),
            MapOp::Where => to.choose(a, &args[1], &args[2]),
            MapOp::Eq | MapOp::Ne | MapOp::Lt | MapOp::Le | MapOp::Gt | MapOp::Ge => {
                format!("({})", from.truth(&infix()))
            }
            MapOp::And | MapOp::Or | MapOp::Xor => format!("({})", infix()),
            MapOp::Not => to.wrap(&format!("(~{a})")),
            MapOp::Neg if float => format!("(-{a})"),
            MapOp::Abs if float => format!("fabs({a})"),
            MapOp::Floor | MapOp::Ceil | MapOp::Trunc => format!("{}({a})", op.name()),
            MapOp::Round => format!("{}({a})", self.float("round", from)),
            MapOp::Max | MapOp::Min | MapOp::Fmod if float => {
                format!("{}({list})", self.float(op.name(), from))
            }
            MapOp::Div | MapOp::Sqrt if float && !to.is_wide() => {
                let name = if op == MapOp::Div { "KF_DIVIDE" } else { "KF_SQRT" };
                self.rounded(to, &format!("{name}({}, {list})", to.spelt()))
            }
            MapOp::Add | MapOp::Sub | MapOp::Mul | MapOp::Div if float => {
                self.rounded(to, &format!("({})", infix()))
            }
            MapOp::Sqrt | MapOp::Fma => self.rounded(to, &format!("{}({list})", op.name())),
            MapOp::Math(function) => self.math(Math::Function(function), to, &list),
            MapOp::PowBy(exponent) => self.math(Math::Power(exponent), to, &list),
            // The greater of two bools has more bits set, and so is the lesser int.
            MapOp::Max if to.dtype == DType::Bool => format!("({a} | {})", args[1]),
            MapOp::Min if to.dtype == DType::Bool => format!("({a} & {})", args[1]),
            MapOp::Neg
            | MapOp::Abs
            | MapOp::Add
            | MapOp::Sub
            | MapOp::Mul
            | MapOp::Div
            | MapOp::IntDiv
            | MapOp::IntRem
            | MapOp::IntPow
            | MapOp::Fmod
            | MapOp::Max
            | MapOp::Min
            | MapOp::Shl
            | MapOp::Shr => {
                format!("{}({list})", self.integer(op, to))
            }
        }
    }

    fn math(&mut self, math: Math, of: Type, arguments: &str) -> String {
        let call = format!("{}({arguments})", self.routine(math, of));
        self.rounded(of, &call)
    }

    /// The greater or the lesser of a float and a constant that is no NaN, in one comparison.
    pub fn bounded(&mut self, greater: bool, of: Type, x: &str, bound: Scalar) -> String {
        let of = if of.is_wide() { of } else { of.with(DType::F32) };
        // The zeros compare equal, and the bound wins that tie if it is the zero that is wanted.
        let wins_ties = bound.float() == 0.0 && bound.float().is_sign_positive() == greater;
        let (word, beyond) = match (greater, wins_ties) {
            (true, false) => ("at_least", "<"),
            (true, true) => ("at_least_zero", "<="),
            (false, false) => ("at_most", ">"),
            (false, true) => ("at_most_zero", ">="),
        };
        let name = self.define("bounded", format!("{word}_{}", of.tag()), of, |_, context| {
            context.insert("beyond", beyond)
        });
        format!("{name}({}, {})", bare(x), of.splat(bound))
    }

    /// A helper whose result is exact, so that the 16-bit floats can share that of `f32`.
    fn float(&mut self, component: &str, of: Type) -> String {
        let of = if of.is_wide() { of } else { of.with(DType::F32) };
        let scalar =
            (component == "fmod").then(|| self.float("long_division", Type { lanes: 1, ..of }));
        self.define(component, format!("{component}_{}", of.tag()), of, |_, context| {
            context.insert("scalar", &scalar.unwrap_or_default());
            context.insert("digits", if of.is_wide() { &52 } else { &23 });
            context.insert("f", if of.is_wide() { "" } else { "f" });
        })
    }

    fn integer(&mut self, op: MapOp, of: Type) -> String {
        self.define("integer", format!("{}_{}", op.name(), of.tag()), of, |_, context| {
            context.insert("op", op.name());
            context.insert("unary", &matches!(op, MapOp::Neg | MapOp::Abs));
            context.insert("signed", &of.dtype.is_signed());
            context.insert("bits", &(8 * of.dtype.bytes()));
            let stays = matches!(op, MapOp::Max | MapOp::Min | MapOp::Shr);
            context.insert("wrapped", &if stays { "result".into() } else { of.wrap("result") });
        })
    }
}
