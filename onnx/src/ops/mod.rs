//! The operators. Each is one row: its name, its first opset, its inputs and attributes, and its
//! definition from kfuse's operations. A definition gives every later opset its own meaning.

mod activation;
mod attention;
mod branch;
mod create;
mod einsum;
mod elementwise;
mod gather;
mod linear;
mod loss;
mod norm;
mod power;
mod reduce;
mod resize;
mod scatter;
mod select;
mod shape;
mod slice;
mod window;

use std::sync::LazyLock;

use kfuse_ir::Value;
use rustc_hash::FxHashMap;

pub use self::branch::{BRANCHES, GATE};
pub use self::reduce::LOG_OF_SUM_OF_EXP;
pub use self::select::finds_lengths;
use crate::call::Call;
use crate::shapes::broadcast;
use crate::stop::{Step, Stop};

pub const LATEST_OPSET: i64 = 29;

/// As many inputs as the node has.
const ANY: usize = usize::MAX;

pub struct Operator {
    pub name: &'static str,
    /// The opset that brought the meaning that it has in opset 9, or else its first.
    pub since: i64,
    /// The most inputs that it takes.
    pub inputs: usize,
    /// Those of all opsets. A node with any other is refused.
    pub attributes: &'static [&'static str],
    /// Those of the first inputs; the rest are data.
    roles: &'static [Role],
    define: Define,
}

/// What an operator does with an input.
#[derive(Clone, Copy)]
pub enum Role {
    /// Computes with its elements.
    Data,
    /// Takes a shape, an axis or a mode from its elements.
    Deciding,
    /// Looks only at its shape or type.
    Pattern,
}

enum Define {
    Unary(for<'g> fn(Value<'g>) -> Value<'g>),
    Binary(for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>),
    One(for<'g> fn(&Call<'_, 'g>) -> Step<Value<'g>>),
    Many(for<'g> fn(&Call<'_, 'g>) -> Step<Vec<Value<'g>>>),
}

pub fn all() -> impl Iterator<Item = &'static Operator> {
    let families = [
        activation::OPERATORS,
        attention::OPERATORS,
        branch::OPERATORS,
        create::OPERATORS,
        einsum::OPERATORS,
        elementwise::OPERATORS,
        gather::OPERATORS,
        linear::OPERATORS,
        loss::OPERATORS,
        norm::OPERATORS,
        power::OPERATORS,
        reduce::OPERATORS,
        resize::OPERATORS,
        scatter::OPERATORS,
        select::OPERATORS,
        shape::OPERATORS,
        slice::OPERATORS,
        window::OPERATORS,
    ];
    families.into_iter().flatten()
}

pub fn find(name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Operator>> =
        LazyLock::new(|| all().map(|operator| (operator.name, operator)).collect());
    BY_NAME.get(name).copied()
}

const fn operator(name: &'static str, since: i64, inputs: usize, define: Define) -> Operator {
    Operator { name, since, inputs, attributes: &[], roles: &[], define }
}

/// An elementwise function of one input.
const fn unary(name: &'static str, since: i64, f: for<'g> fn(Value<'g>) -> Value<'g>) -> Operator {
    operator(name, since, 1, Define::Unary(f))
}

/// An elementwise function of two inputs of one type, which broadcast.
const fn binary(
    name: &'static str,
    since: i64,
    f: for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>,
) -> Operator {
    operator(name, since, 2, Define::Binary(f))
}

/// An operator with one output.
const fn one(
    name: &'static str,
    since: i64,
    inputs: usize,
    f: for<'g> fn(&Call<'_, 'g>) -> Step<Value<'g>>,
) -> Operator {
    operator(name, since, inputs, Define::One(f))
}

/// An operator with several outputs. Those that a node does not use drop out of the graph.
const fn many(
    name: &'static str,
    since: i64,
    inputs: usize,
    f: for<'g> fn(&Call<'_, 'g>) -> Step<Vec<Value<'g>>>,
) -> Operator {
    operator(name, since, inputs, Define::Many(f))
}

impl Operator {
    const fn with(self, attributes: &'static [&'static str]) -> Operator {
        Operator { attributes, ..self }
    }

    const fn roles(self, roles: &'static [Role]) -> Operator {
        Operator { roles, ..self }
    }

    pub fn role(&self, position: usize) -> Role {
        self.roles.get(position).copied().unwrap_or(Role::Data)
    }

    pub fn apply<'g>(&self, c: &Call<'_, 'g>) -> Step<Vec<Value<'g>>> {
        let results = match self.define {
            Define::Unary(f) => c.input(0).map(|x| vec![f(x)]),
            Define::Binary(f) => pair(c).map(|(x, y)| vec![f(x, y)]),
            Define::One(f) => f(c).map(|y| vec![y]),
            Define::Many(f) => f(c),
        };
        // The builder's fault came first, and may have caused the definition's.
        c.g.fault().map_or(results, |fault| Err(Stop::Fault(fault)))
    }
}

/// The first two inputs, which have one type and broadcast.
fn pair<'g>(c: &Call<'_, 'g>) -> Step<(Value<'g>, Value<'g>)> {
    let (x, y) = (c.input(0)?, c.alike(1)?);
    broadcast(&x.shape(), &y.shape())?;
    Ok((x, y))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_exactly_these_operators() {
        let (_, section) =
            include_str!("../../../docs/onnx.md").split_once("## Operators").unwrap();
        let rows = section.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
        let cells = rows.map_while(|row| row.split('|').nth(2));
        let mut listed: Vec<&str> = cells.flat_map(|cell| cell.split(',')).map(str::trim).collect();
        let mut defined: Vec<&str> = super::all().map(|operator| operator.name).collect();
        listed.sort_unstable();
        defined.sort_unstable();
        assert_eq!(listed, defined);
    }
}
