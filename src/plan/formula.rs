//! The numbers of a launch plan, some of which follow from sizes that only the data gives.

use kfuse_ir::Dim;
use kfuse_ir::bind::Sizes;
use kfuse_ir::graph::Body;
use serde::Serialize;

/// In JSON it is a number, the name of a found size, or a list of an operator and two operands.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(super) enum Formula {
    Number(i64),
    Size(String),
    Operation(&'static str, Box<Formula>, Box<Formula>),
}

impl Formula {
    /// A dimension, with a number for each size that does not vary.
    pub fn of(dim: &Dim, sizes: &Sizes) -> Formula {
        let varies = |name: &str| Body::of(sizes.graph()).varying.contains_key(name);
        let settle = |name: &str| match sizes.known(name).filter(|_| !varies(name)) {
            Some(value) => value.into(),
            None => name.into(),
        };
        let size = |name: &str| Formula::Size(name.to_owned());
        dim.substitute(&settle).fold(&Formula::Number, &size, &Formula::apply)
    }

    /// The operators are `+`, `*`, `//`, `min` and `max`.
    pub fn apply(self, operator: &'static str, other: Formula) -> Formula {
        use Formula::Number;
        match (operator, self, other) {
            ("+", Number(a), Number(b)) => Number(a.saturating_add(b)),
            ("*", Number(a), Number(b)) => Number(a.saturating_mul(b)),
            ("//", Number(a), Number(b)) => Number(a.div_euclid(b)),
            ("min", Number(a), Number(b)) => Number(a.min(b)),
            ("max", Number(a), Number(b)) => Number(a.max(b)),
            ("+", Number(0), x) | ("+", x, Number(0)) => x,
            ("*", Number(1), x) | ("*", x, Number(1)) => x,
            (_, a, b) => Formula::Operation(operator, a.into(), b.into()),
        }
    }
}

impl From<usize> for Formula {
    fn from(number: usize) -> Formula {
        Formula::Number(i64::try_from(number).unwrap_or(i64::MAX))
    }
}
