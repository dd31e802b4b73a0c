//! Prints the math functions of `kfuse_ir::math` as OpenCL C 1.2, operation for operation.
//!
//! A definition needs only the macro `KF_INLINE`, `FP_CONTRACT OFF` and, for `f64`, the fp64
//! extension. It declares one name, so any set of distinct definitions can share a program.

use kfuse_ir::DType;
use kfuse_ir::math::routine::{
    Arithmetic, Comparison, Integer, Kind, Logic, Op, Routine, SlowPath, Step, Unary,
};
use kfuse_ir::math::{Exponent, Function};

/// An expression longer than this gets a variable even if it is used once.
const LONGEST_INLINED: usize = 44;

/// What has a routine: a function, or `pow` with a known exponent.
#[derive(Clone, Copy)]
pub enum Math {
    Function(Function),
    Power(Exponent),
}

/// The name of the function that [`define`] prints: `exp_f32x8`, or `exp_f32` for one lane.
pub fn name(math: Math, dtype: DType, lanes: usize) -> String {
    let scalar = match math {
        Math::Function(function) => format!("{}_{dtype}", function.name()),
        Math::Power(Exponent::Whole(n)) => format!("pow{n}_{dtype}").replace('-', "_minus"),
        Math::Power(Exponent::Half) => format!("pow_half_{dtype}"),
    };
    if lanes == 1 { scalar } else { format!("{scalar}x{lanes}") }
}

/// The definition of `math` on 1, 2, 4, 8 or 16 lanes of `F32` or `F64`. Panics on any other.
pub fn define(math: Math, dtype: DType, lanes: usize) -> String {
    assert!(matches!(lanes, 1 | 2 | 4 | 8 | 16), "OpenCL has no vector of {lanes} lanes");
    let (routine, parameters) = match math {
        Math::Function(function) => (function.routine(dtype), function.parameters()),
        Math::Power(exponent) => (exponent.routine(dtype), &["x"][..]),
    };
    let mut printer = Printer::new(&routine, parameters, dtype, lanes);
    let mut next = 0;
    for path in &routine.slow_paths {
        printer.steps(next..path.body.start);
        printer.slow_path(path);
        next = path.merges.end;
    }
    printer.steps(next..routine.steps.len());
    printer.line(format!("return {};", printer.widened(routine.result)));

    let real = printer.type_name(Kind::Real, lanes);
    let parameters: Vec<_> = parameters.iter().map(|p| format!("{real} {p}")).collect();
    let name = name(math, dtype, lanes);
    format!("KF_INLINE {real} {name}({}) {{\n{}}}\n", parameters.join(", "), printer.body)
}

/// How a step is written where it is used.
#[derive(Clone, Default)]
struct Term {
    text: String,
    form: Form,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Form {
    /// A variable or a call.
    #[default]
    Atom,
    /// A scalar, which operators widen to a vector but built-in functions do not.
    Literal,
    /// Needs parentheses beside an operator.
    Compound,
}

struct Printer<'a> {
    routine: &'a Routine,
    parameters: &'a [&'a str],
    double: bool,
    lanes: usize,
    uses: Vec<usize>,
    terms: Vec<Term>,
    variables: usize,
    depth: usize,
    body: String,
}

impl<'a> Printer<'a> {
    fn new(routine: &'a Routine, parameters: &'a [&'a str], dtype: DType, lanes: usize) -> Self {
        Printer {
            routine,
            parameters,
            double: dtype == DType::F64,
            lanes,
            uses: routine.uses(),
            terms: vec![Term::default(); routine.steps.len()],
            variables: 0,
            depth: 1,
            body: String::new(),
        }
    }

    fn line(&mut self, text: String) {
        self.body += &format!("{}{text}\n", "    ".repeat(self.depth));
    }

    fn type_name(&self, kind: Kind, lanes: usize) -> String {
        let scalar = match (kind, self.double) {
            (Kind::Real, false) => "float",
            (Kind::Real, true) => "double",
            (Kind::Word, false) => "uint",
            (Kind::Word, true) => "ulong",
            // Scalars of any width compare to an int.
            (Kind::Mask, true) if lanes > 1 => "long",
            (Kind::Mask, _) => "int",
        };
        if lanes == 1 { scalar.to_owned() } else { format!("{scalar}{lanes}") }
    }

    fn declare(&mut self, kind: Kind, lanes: usize, value: &str) -> Term {
        let name = format!("v{}", self.variables);
        self.variables += 1;
        self.line(format!("{} {name} = {value};", self.type_name(kind, lanes)));
        Term { text: name, form: Form::Atom }
    }

    fn steps(&mut self, range: std::ops::Range<usize>) {
        for index in range {
            if self.uses[index] == 0 {
                continue;
            }
            let step = &self.routine.steps[index];
            let term = self.term(step);
            let inline = self.uses[index] == 1 && term.text.len() <= LONGEST_INLINED;
            self.terms[index] =
                if inline || step.operands.is_empty() || index == self.routine.result {
                    term
                } else {
                    self.declare(step.kind, self.lanes, &term.text)
                };
        }
    }

    fn slow_path(&mut self, path: &SlowPath) {
        let steps = &self.routine.steps;
        for merge in path.merges.clone() {
            let fast = self.widened(steps[merge].operands[2]);
            self.terms[merge] = self.declare(steps[merge].kind, self.lanes, &fast);
        }
        let any = self.any(path.mask);
        self.line(format!("if ({any}) {{"));
        self.depth += 1;
        self.steps(path.body.clone());
        for merge in path.merges.clone() {
            let (mask, slow) = (self.operand(path.mask), self.widened(steps[merge].operands[1]));
            let variable = &self.terms[merge].text;
            self.line(format!("{variable} = {mask} ? {slow} : {variable};"));
        }
        self.depth -= 1;
        self.line("}".to_owned());
    }

    /// Whether the mask holds in any lane. Folds by halves, which is fast whatever the driver's `any` is.
    fn any(&mut self, mask: usize) -> String {
        let mut lanes = self.lanes;
        let mut folded = self.operand(mask);
        while lanes > 2 {
            lanes /= 2;
            folded = self.declare(Kind::Mask, lanes, &format!("{folded}.lo | {folded}.hi")).text;
        }
        if lanes == 1 { folded } else { format!("{folded}.lo | {folded}.hi") }
    }

    /// A step as the operand of an operator.
    fn operand(&self, index: usize) -> String {
        let Term { text, form } = &self.terms[index];
        if *form == Form::Compound { format!("({text})") } else { text.clone() }
    }

    /// A step with its full vector type, as built-in functions need it.
    fn widened(&self, index: usize) -> String {
        let Term { text, form } = &self.terms[index];
        if *form == Form::Literal && self.lanes > 1 {
            format!("({})({text})", self.type_name(self.routine.steps[index].kind, self.lanes))
        } else {
            text.clone()
        }
    }

    fn term(&self, step: &Step) -> Term {
        let term = |form, text| Term { text, form };
        let call = |name: &str| {
            let arguments: Vec<_> = step.operands.iter().map(|&i| self.widened(i)).collect();
            term(Form::Atom, format!("{name}({})", arguments.join(", ")))
        };
        // An operation on literals alone would yield a scalar, whose truth is 1 and not -1.
        let operand = |position: usize| {
            let values = &step.operands[usize::from(step.op == Op::Select)..];
            let index = step.operands[position];
            let shifted =
                position == 0 && matches!(step.op, Op::Integer(Integer::Shl | Integer::Shr));
            let literal = |&i: &usize| self.terms[i].form == Form::Literal;
            if literal(&index) && (shifted || values.iter().all(literal)) {
                self.widened(index)
            } else {
                self.operand(index)
            }
        };
        let prefix = |symbol| term(Form::Compound, format!("{symbol}{}", operand(0)));
        let infix =
            |symbol| term(Form::Compound, format!("{} {symbol} {}", operand(0), operand(1)));
        let correctable = |name: &str| {
            let operands = Vec::from_iter((0..step.operands.len()).map(operand)).join(", ");
            term(
                Form::Atom,
                format!("{name}({}, {operands})", self.type_name(step.kind, self.lanes)),
            )
        };
        match step.op {
            Op::Unary(Unary::Sqrt) if !self.double => correctable("KF_SQRT"),
            Op::Arithmetic(Arithmetic::Div) if !self.double => correctable("KF_DIVIDE"),
            Op::Argument(i) => term(Form::Atom, self.parameters[i].to_owned()),
            Op::Real(value) => term(Form::Literal, real_literal(value, self.double)),
            Op::Word(value) => term(Form::Literal, word_literal(value, self.double)),
            Op::Unary(Unary::Neg) => prefix("-"),
            Op::Unary(Unary::Abs) => call("fabs"),
            Op::Unary(Unary::Sqrt) => call("sqrt"),
            Op::Arithmetic(Arithmetic::Add) | Op::Integer(Integer::Add) => infix("+"),
            Op::Arithmetic(Arithmetic::Sub) | Op::Integer(Integer::Sub) => infix("-"),
            Op::Arithmetic(Arithmetic::Mul) | Op::Integer(Integer::Mul) => infix("*"),
            Op::Arithmetic(Arithmetic::Div) => infix("/"),
            Op::Fma => call("fma"),
            Op::Integer(Integer::MulHigh) => call("mul_hi"),
            Op::Integer(Integer::And) | Op::Logic(Logic::And) => infix("&"),
            Op::Integer(Integer::Or) | Op::Logic(Logic::Or) => infix("|"),
            Op::Integer(Integer::Xor) => infix("^"),
            Op::Integer(Integer::Shl) => infix("<<"),
            Op::Integer(Integer::Shr) => infix(">>"),
            Op::Bitcast => call(&format!("as_{}", self.type_name(step.kind, self.lanes))),
            Op::Compare(Comparison::Less) => infix("<"),
            Op::Compare(Comparison::Equal) => infix("=="),
            Op::Not => prefix("!"),
            Op::Select => {
                term(Form::Compound, format!("{} ? {} : {}", operand(0), operand(1), operand(2)))
            }
        }
    }
}

fn word_literal(value: u64, double: bool) -> String {
    let suffix = if double { "ul" } else { "u" };
    if value < 256 { format!("{value}{suffix}") } else { format!("{value:#x}{suffix}") }
}

/// An exact literal: decimal for short binary fractions, and otherwise hexadecimal, since C lets a
/// compiler round a decimal either way.
fn real_literal(value: f64, double: bool) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    let (cast, suffix) = if double { ("(double)", "") } else { ("", "f") };
    if value.is_nan() {
        format!("{cast}NAN")
    } else if value.is_infinite() {
        format!("{sign}{cast}INFINITY")
    } else if value.abs() < 1e8 && (value * 16.0).fract() == 0.0 {
        format!("{value:?}{suffix}")
    } else {
        assert!(value.is_normal(), "no routine has a denormal constant");
        let bits = value.abs().to_bits();
        let digits = format!("1.{:013x}", bits & ((1 << 52) - 1));
        let digits = digits.trim_end_matches('0').trim_end_matches('.');
        format!("{sign}0x{digits}p{}{suffix}", (bits >> 52) as i64 - 1023)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_are_exact() {
        assert_eq!(real_literal(-0.75, false), "-0.75f");
        assert_eq!(real_literal(-0.0, true), "-0.0");
        assert_eq!(real_literal(f64::from(0.1f32), false), "0x1.99999ap-4f");
        assert_eq!(real_literal(0.1, true), "0x1.999999999999ap-4");
        assert_eq!(real_literal(f64::MIN_POSITIVE, true), "0x1p-1022");
        assert_eq!(real_literal(f64::NEG_INFINITY, false), "-INFINITY");
    }

    #[test]
    fn a_definition_opens_with_its_name() {
        let text = define(Math::Function(Function::Atan2), DType::F64, 4);
        assert!(text.starts_with("KF_INLINE double4 atan2_f64x4(double4 y, double4 x) {\n"));
        assert_eq!(name(Math::Function(Function::Exp), DType::F32, 1), "exp_f32");
    }

    #[test]
    fn single_precision_needs_no_wider_type() {
        for &function in Function::ALL {
            for lanes in [1, 2, 4, 8, 16] {
                let text = define(Math::Function(function), DType::F32, lanes);
                assert!(!text.contains("double") && !text.contains("long"), "{text}");
            }
        }
    }

    #[test]
    fn only_pow_and_huge_angles_branch() {
        for &function in Function::ALL.iter().filter(|&&function| function != Function::Pow) {
            let periodic = matches!(function, Function::Sin | Function::Cos | Function::Tan);
            for dtype in [DType::F32, DType::F64] {
                let text = define(Math::Function(function), dtype, 8);
                assert_eq!(text.matches("if (").count(), usize::from(periodic), "{text}");
            }
        }
    }
}
