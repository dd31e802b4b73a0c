//! The scalar operations that regions and schedules are made of.

use std::convert::Infallible;

use cranelift_entity::{SecondaryMap, entity_impl};
use kfuse_ir::op::{MapOp, Reducer, Side};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};

use crate::flow::{Labels, ValueId};
use crate::index::{Index, Var};

/// The number of an [`Instance`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Inst(u32);
entity_impl!(Inst, "%");

/// One value of the flow at one index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instance<X = Infallible> {
    pub op: Operation<X>,
    /// The operands that the operation names, and then the `Check`s whose variables it uses.
    pub args: Vec<Inst>,
    pub dtype: DType,
    /// The value that it is an element of, or a step toward.
    pub value: ValueId,
}

/// `X` holds the operations that only one stage has. A finished region has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation<X = Infallible> {
    Constant(Scalar),
    /// An index as an `i64`.
    Index(Index),
    Load(ValueId, Index),
    Map(MapOp),
    /// The first operand where the index is negative, and the second elsewhere.
    Choose(Index),
    /// Sets the variable to the operand as a position within its extent, reporting one outside.
    Check(Var),
    /// The first operand, a gathered element. The second is its `Check`, which must run even where
    /// the element does not depend on the position.
    Gathered,
    /// Where the operand would go among the elements of a sorted value in memory.
    Search(ValueId, Side),
    /// Reduces the operand over `vars`, in which it is element `position` of at most `count`.
    Reduce {
        reducer: Reducer,
        pairs: bool,
        vars: Vec<Var>,
        position: Index,
        count: Dim,
    },
    /// Adds up the operand, a `Factors`, in a matrix product's order of the `position` in `vars`.
    Chain {
        vars: Vec<Var>,
        position: Index,
    },
    /// The product of two operands, not yet rounded, for a matrix product to add up.
    Factors,
    /// The operand's running result. The variable's loop must run whole, and in order.
    Scan(Reducer, Var),
    /// An array that holds the operand at `position`, or with `combine` accumulates it there.
    Fill {
        vars: Vec<Var>,
        position: Index,
        length: Capacity,
        combine: Option<Reducer>,
    },
    /// An element of the operand, which is an array.
    Fetch(Index),
    Extra(X),
}

/// How many elements an array has room for, and so where it lies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Capacity {
    /// In the kernel's own memory.
    Fixed(usize),
    /// In a buffer that comes with the launch, of which each work-item has a part.
    Scratch(Dim),
}

impl Capacity {
    pub fn fixed(&self) -> Option<usize> {
        if let Capacity::Fixed(length) = self { Some(*length) } else { None }
    }

    pub fn dim(&self) -> Dim {
        match self {
            Capacity::Fixed(length) => (*length).into(),
            Capacity::Scratch(length) => length.clone(),
        }
    }

    pub fn times(&self, count: usize) -> Capacity {
        match self {
            Capacity::Fixed(length) => Capacity::Fixed(length * count),
            Capacity::Scratch(length) => Capacity::Scratch(length.clone() * count),
        }
    }
}

impl std::fmt::Display for Capacity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Capacity::Fixed(length) => write!(f, "{length}"),
            Capacity::Scratch(length) => write!(f, "{length} in scratch"),
        }
    }
}

/// What is asked of the operations that only one stage has.
pub(crate) trait Extra {
    fn index(&self) -> Option<&Index> {
        None
    }

    fn index_mut(&mut self) -> Option<&mut Index> {
        None
    }

    fn loops(&self) -> &[Var] {
        &[]
    }

    /// The value that it reads from memory.
    fn source(&self) -> Option<ValueId> {
        None
    }

    /// Its part of a line in a text form.
    fn text(&self, labels: Labels, args: &str) -> String;
}

impl Extra for Infallible {
    fn text(&self, _: Labels, _: &str) -> String {
        match *self {}
    }
}

impl<X: Extra> Operation<X> {
    pub fn index(&self) -> Option<&Index> {
        use Operation::*;
        match self {
            Index(index) | Load(_, index) | Choose(index) | Fetch(index) => Some(index),
            Reduce { position, .. } | Chain { position, .. } | Fill { position, .. } => {
                Some(position)
            }
            Constant(_) | Map(_) | Check(_) | Gathered | Search(..) | Factors | Scan(..) => None,
            Extra(extra) => extra.index(),
        }
    }

    pub fn map_index(&mut self, change: impl FnOnce(&Index) -> Index) {
        use Operation::*;
        let index = match self {
            Index(index) | Load(_, index) | Choose(index) | Fetch(index) => Some(index),
            Reduce { position, .. } | Chain { position, .. } | Fill { position, .. } => {
                Some(position)
            }
            Constant(_) | Map(_) | Check(_) | Gathered | Search(..) | Factors | Scan(..) => None,
            Extra(extra) => extra.index_mut(),
        };
        if let Some(index) = index {
            *index = change(index);
        }
    }

    /// The loops that feed it, outermost first.
    pub fn loops(&self) -> &[Var] {
        use Operation::*;
        match self {
            Reduce { vars, .. } | Chain { vars, .. } | Fill { vars, .. } => vars,
            Constant(_) | Index(_) | Load(..) | Map(_) | Choose(_) | Check(_) => &[],
            Gathered | Search(..) | Factors | Scan(..) | Fetch(_) => &[],
            Extra(extra) => extra.loops(),
        }
    }

    /// The variables that it names outside its index.
    pub fn vars_mut(&mut self) -> &mut [Var] {
        use Operation::*;
        match self {
            Reduce { vars, .. } | Chain { vars, .. } | Fill { vars, .. } => vars,
            Check(var) | Scan(_, var) => std::slice::from_mut(var),
            Constant(_) | Index(_) | Load(..) | Map(_) | Choose(_) => &mut [],
            Gathered | Search(..) | Factors | Fetch(_) | Extra(_) => &mut [],
        }
    }

    /// Whether its loops leave one element, and not an array.
    pub fn is_reduction(&self) -> bool {
        use Operation::*;
        match self {
            Reduce { .. } | Chain { .. } => true,
            Constant(_) | Index(_) | Load(..) | Map(_) | Choose(_) | Check(_) | Gathered
            | Search(..) => false,
            Factors | Scan(..) | Fill { .. } | Fetch(_) | Extra(_) => false,
        }
    }

    /// The value that it reads from memory.
    pub fn source(&self) -> Option<ValueId> {
        use Operation::*;
        match self {
            Load(value, _) | Search(value, _) => Some(*value),
            Constant(_) | Index(_) | Map(_) | Choose(_) | Check(_) | Gathered | Factors => None,
            Reduce { .. } | Chain { .. } | Scan(..) | Fill { .. } | Fetch(_) => None,
            Extra(extra) => extra.source(),
        }
    }

    /// The same operation for another stage, or else this stage's own.
    pub fn restage<Y>(self) -> Result<Operation<Y>, X> {
        use Operation::*;
        Ok(match self {
            Constant(value) => Constant(value),
            Index(index) => Index(index),
            Load(value, offset) => Load(value, offset),
            Map(op) => Map(op),
            Choose(index) => Choose(index),
            Check(var) => Check(var),
            Gathered => Gathered,
            Search(value, side) => Search(value, side),
            Reduce { reducer, pairs, vars, position, count } => {
                Reduce { reducer, pairs, vars, position, count }
            }
            Chain { vars, position } => Chain { vars, position },
            Factors => Factors,
            Scan(reducer, var) => Scan(reducer, var),
            Fill { vars, position, length, combine } => Fill { vars, position, length, combine },
            Fetch(position) => Fetch(position),
            Extra(extra) => return Err(extra),
        })
    }
}

/// Visits what the roots need, operands first. `add` takes an instance and the new numbers of its
/// operands, and gives its own new number.
pub(crate) fn renumber(
    roots: impl DoubleEndedIterator<Item = Inst>,
    operands: impl Fn(Inst) -> Vec<Inst>,
    mut add: impl FnMut(Inst, Vec<Inst>) -> Inst,
) -> SecondaryMap<Inst, Option<Inst>> {
    let mut moved = SecondaryMap::<Inst, Option<Inst>>::new();
    let mut stack: Vec<(Inst, bool)> = roots.rev().map(|root| (root, false)).collect();
    while let Some((id, ready)) = stack.pop() {
        if moved[id].is_some() {
            continue;
        } else if ready {
            let args = operands(id).into_iter().filter_map(|arg| moved[arg]).collect();
            moved[id] = Some(add(id, args));
        } else {
            stack.push((id, true));
            stack.extend(operands(id).into_iter().rev().map(|arg| (arg, false)));
        }
    }
    moved
}
