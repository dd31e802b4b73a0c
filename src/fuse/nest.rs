//! A region: scalar operations at index expressions over loop variables. It says what a kernel
//! computes and how its loops may nest. Vectors, storage and sharing out are the schedule's.

use cranelift_entity::{PrimaryMap, entity_impl};
use kfuse_ir::op::{MapOp, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};
use rustc_hash::FxHashMap;

use super::ValueId;
use crate::index::{Index, Space, Var, VarSet};
use crate::machine::Registers;

/// An instance: one value of the flow at one index. In a [`Nest`], operands come first.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Inst(u32);
entity_impl!(Inst, "inst");

/// After the operands that it names, an operation lists the `Check`s whose variables its index uses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Constant(Scalar),
    /// An index as an `i64`.
    Index(Index),
    Load(ValueId, Index),
    Map(MapOp),
    /// The first operand where the index is negative, and the second elsewhere.
    Choose(Index),
    /// Sets the variable to the operand as a position within its extent, reporting one outside.
    Check(Var),
    /// The first operand, once the second has been evaluated.
    First,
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
    /// The product of two operands, not yet rounded. Only a `Chain` or a `Tile` takes it.
    Factors,
    /// A private array with a tile of a product, which takes in the operand, a `Factors` of blocks,
    /// at each `position` of `vars`. A block is a `Fill` or a `Corner`.
    Tile {
        vars: Vec<Var>,
        position: Index,
        tile: Box<Tile>,
    },
    /// A block of an operand that is read where it lies, from this offset on.
    Corner(ValueId, Index),
    /// The operand's running result. The variable's loop must run whole, and in order.
    Scan(Reducer, Var),
    /// A private array that holds the operand at `position`, or with `combine` accumulates it there.
    Fill {
        vars: Vec<Var>,
        position: Index,
        length: usize,
        combine: Option<Reducer>,
    },
    /// An element of the operand, which is a `Fill` or a `Tile`.
    Fetch(Index),
}

/// The geometry of a tile of a matrix product, and of one block of each operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tile {
    /// Its real lengths, which are less at the edges.
    pub rows: Index,
    pub columns: Index,
    pub depth: Index,
    /// The rows and the columns of its array.
    pub height: usize,
    pub pitch: usize,
    /// The distance between rows on the left and between panels of columns on the right, each
    /// followed by that between steps of the shared axis.
    pub left_strides: [Dim; 2],
    pub right_strides: [Dim; 2],
    pub registers: Registers,
    /// Present where the shared axis may be longer than one chain of `fma`.
    pub chains: Option<Chains>,
}

/// How the blocks of a tile make up chains, whose totals fold as adjacent pairs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Chains {
    /// The blocks in a chain, and in the whole shared axis.
    pub blocks_each: usize,
    pub blocks: Dim,
    /// The most totals that wait for their pair, each a whole tile.
    pub levels: usize,
}

impl Operation {
    pub fn index(&self) -> Option<&Index> {
        match self {
            Operation::Index(index)
            | Operation::Load(_, index)
            | Operation::Corner(_, index)
            | Operation::Choose(index)
            | Operation::Fetch(index) => Some(index),
            Operation::Reduce { position, .. }
            | Operation::Chain { position, .. }
            | Operation::Tile { position, .. }
            | Operation::Fill { position, .. } => Some(position),
            Operation::Constant(_)
            | Operation::Map(_)
            | Operation::Check(_)
            | Operation::First
            | Operation::Factors
            | Operation::Scan(..) => None,
        }
    }

    pub fn map_index(&mut self, change: impl FnOnce(&Index) -> Index) {
        match self {
            Operation::Index(index)
            | Operation::Load(_, index)
            | Operation::Corner(_, index)
            | Operation::Choose(index)
            | Operation::Fetch(index) => *index = change(index),
            Operation::Reduce { position, .. }
            | Operation::Chain { position, .. }
            | Operation::Tile { position, .. }
            | Operation::Fill { position, .. } => *position = change(position),
            Operation::Constant(_)
            | Operation::Map(_)
            | Operation::Check(_)
            | Operation::First
            | Operation::Factors
            | Operation::Scan(..) => {}
        }
    }

    /// The variables that it loops over, outermost first.
    pub fn bound(&self) -> &[Var] {
        match self {
            Operation::Reduce { vars, .. }
            | Operation::Chain { vars, .. }
            | Operation::Tile { vars, .. }
            | Operation::Fill { vars, .. } => vars,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instance {
    pub op: Operation,
    pub args: Vec<Inst>,
    pub dtype: DType,
    /// The value that it is an element of, or a step toward.
    pub value: ValueId,
}

/// Writes every element of a value once, in loops over `vars`, outermost first.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    pub value: ValueId,
    pub vars: Vec<Var>,
    pub offset: Index,
    pub inst: Inst,
}

/// Stores a [`Step::Blocks`](super::Step::Blocks) of `operand`.
#[derive(Clone, Debug)]
pub(crate) struct Partial {
    pub value: ValueId,
    pub reducer: Reducer,
    pub operand: Inst,
}

/// How the partial reductions of a region divide its domain. The loops nest in this order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocking {
    pub kept: Vec<Var>,
    pub reduced: Vec<Var>,
    pub columns: Vec<Var>,
    pub classes: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Nest {
    pub space: Space,
    pub insts: PrimaryMap<Inst, Instance>,
    pub stores: Vec<Store>,
    pub partials: Vec<Partial>,
    pub blocking: Option<Blocking>,
    /// The outermost loops of every store. Work-items may share out any prefix of them.
    pub parallel: Vec<Var>,
    /// The variables of scans.
    pub scanned: VarSet,
    /// The values that are computed here, in the flow's order.
    pub members: Vec<ValueId>,
    /// The bytes of the private arrays that it cannot do without.
    pub private_bytes: usize,
    /// Loops that cover only a part of their variable's extent: the start and the end.
    pub windows: FxHashMap<Var, (Index, Index)>,
    /// The loops whose windows are the sides of a tile, and the length of a whole one.
    pub sides: FxHashMap<Var, usize>,
    /// The loop over the blocks of a run, and the loops that it divides.
    pub block: Option<(Var, Vec<Var>)>,
    /// The loops in which a task takes its rows of a block of columns, or the blocks of a product.
    pub turns: VarSet,
    /// Loops that only divide others, and for how many points each stands when traffic is counted.
    pub spans: FxHashMap<Var, Dim>,
}

impl Nest {
    pub fn new(space: Space) -> Nest {
        Nest {
            space,
            insts: PrimaryMap::new(),
            stores: Vec::new(),
            partials: Vec::new(),
            blocking: None,
            parallel: Vec::new(),
            scanned: VarSet::default(),
            members: Vec::new(),
            private_bytes: 0,
            windows: FxHashMap::default(),
            sides: FxHashMap::default(),
            block: None,
            turns: VarSet::default(),
            spans: FxHashMap::default(),
        }
    }

    /// A new loop, over the tiles that cover `var`.
    pub fn tile_loop(&mut self, var: Var, side: usize) -> Var {
        let tile = self.space.var(self.space.extent(var).ceil_div(side as i64));
        self.spans.insert(tile, 1.into());
        tile
    }

    pub fn is_tiled(&self) -> bool {
        !self.sides.is_empty()
    }

    /// The values that it writes to memory.
    pub fn stored(&self) -> impl Iterator<Item = ValueId> {
        self.stores
            .iter()
            .map(|store| store.value)
            .chain(self.partials.iter().map(|partial| partial.value))
    }

    /// The values that it reads from memory, each once.
    pub fn loaded(&self) -> Vec<ValueId> {
        let loads = self.insts.values().filter_map(|inst| {
            if let Operation::Load(value, _) | Operation::Corner(value, _) = inst.op {
                Some(value)
            } else {
                None
            }
        });
        let mut values: Vec<ValueId> = loads.collect();
        values.sort_unstable();
        values.dedup();
        values
    }

    /// Puts `value` for `var` in every index.
    pub fn substitute(&mut self, var: Var, value: &Index) {
        let space = &self.space;
        self.insts
            .values_mut()
            .for_each(|inst| inst.op.map_index(|index| space.substitute(index, var, value)));
        self.stores
            .iter_mut()
            .for_each(|store| store.offset = space.substitute(&store.offset, var, value));
    }

    /// Every list of loops: those of stores, reductions and arrays, and the region's own.
    pub fn loop_lists(&mut self) -> impl Iterator<Item = &mut Vec<Var>> {
        let bound = self.insts.values_mut().filter_map(|inst| match &mut inst.op {
            Operation::Reduce { vars, .. }
            | Operation::Chain { vars, .. }
            | Operation::Tile { vars, .. }
            | Operation::Fill { vars, .. } => Some(vars),
            _ => None,
        });
        let blocking =
            self.blocking.iter_mut().flat_map(|b| [&mut b.kept, &mut b.reduced, &mut b.columns]);
        bound
            .chain(self.stores.iter_mut().map(|store| &mut store.vars))
            .chain(blocking)
            .chain([&mut self.parallel])
    }
}
