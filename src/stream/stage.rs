//! Cuts a graph into stages: one that each batch of a pass runs, and one for the outputs that are
//! not batched. In a stage, every size but the batched one is a number.

use cranelift_entity::SecondaryMap;
use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::Op;
use kfuse_ir::{Builder, DType, Dim, Error, ErrorKind, Graph, Result, Value};

use super::fold::Fold;
use super::roles::{Role, Roles};

/// A stage's size for the rows of a batch, counted in its units.
pub const UNITS: &str = "units";
/// A stage's size for the rows of all batches.
pub const TOTAL: &str = "total";

/// What an input of a stage is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    /// A batch of the graph's input with this position.
    Rows(usize),
    /// An input that is not batched, or the result of a fold from an earlier pass.
    Whole(NodeId),
    /// One tensor of the running state of one of the pass's folds.
    State { fold: usize, slot: usize },
    /// The number of the batch's first row.
    FirstRow,
}

pub struct Stage {
    /// Its outputs are those of the graph that it computes, and then those of each fold.
    pub graph: Graph,
    pub feeds: Vec<Feed>,
    /// The rows of a batch must be a multiple of this.
    pub unit: usize,
}

/// A graph with values for its other sizes, and for the found sizes that are known so far.
#[derive(Clone, Copy)]
pub struct SizedGraph<'a> {
    pub roles: &'a Roles,
    pub sizes: &'a [(String, usize)],
}

impl SizedGraph<'_> {
    pub fn body(&self) -> &Body {
        Body::of(&self.roles.graph)
    }

    /// `dim` with `rows` for the batched size, and numbers for the others.
    pub fn dim(&self, dim: &Dim, rows: &Dim) -> Dim {
        dim.substitute(&|name| match self.sizes.iter().find(|size| size.0 == name) {
            Some((_, value)) => (*value).into(),
            None => rows.clone(),
        })
    }

    /// The shape that a node has for one row.
    pub fn row_shape(&self, id: NodeId) -> Vec<usize> {
        let length = |dim| self.dim(dim, &1.into()).eval(&|_| 0).max(0) as usize;
        self.body().nodes[id].shape.iter().map(length).collect()
    }

    /// The stage that computes `results` and takes a batch into `folds`, unless both are empty.
    pub fn stage(&self, results: &[NodeId], folds: &[Fold], unit: usize) -> Result<Option<Stage>> {
        if results.is_empty() && folds.is_empty() {
            return Ok(None);
        }
        let builder = Builder::new();
        let rows = Dim::from(UNITS) * unit;
        let mut stage = StageBuilder { sized: *self, builder: &builder, rows, feeds: Vec::new() };
        let operands = |fold: &Fold| fold.operands(self.body()).iter().copied();
        let values = stage.copy(results.iter().copied().chain(folds.iter().flat_map(operands)));
        let value = |id: NodeId| values[id].expect("each root was copied");
        let mut outputs: Vec<_> = results.iter().map(|&id| value(id)).collect();
        for (number, fold) in folds.iter().enumerate() {
            let args: Vec<_> = operands(fold).map(value).collect();
            let taken = fold.take_in(&mut stage, number, &args);
            outputs.extend(taken.into_iter().map(|v| v.labelled_as(self.body(), fold.id)));
        }
        for (number, value) in outputs.into_iter().enumerate() {
            builder.output(&format!("output{number}"), value);
        }
        // The graph is valid for some sizes, so a fault here is that of the given ones.
        let graph =
            builder.finish().map_err(|e| Error::new(ErrorKind::InvalidInput, e.message()))?;
        Ok(Some(Stage { graph, feeds: stage.feeds, unit }))
    }
}

/// A stage that is being built.
pub struct StageBuilder<'g> {
    pub sized: SizedGraph<'g>,
    pub builder: &'g Builder,
    rows: Dim,
    feeds: Vec<Feed>,
}

impl<'g> StageBuilder<'g> {
    /// Declares an input.
    pub fn input(&mut self, feed: Feed, dtype: DType, shape: Vec<Dim>) -> Value<'g> {
        self.feeds.push(feed);
        self.builder.input(&format!("input{}", self.feeds.len() - 1), dtype, shape)
    }

    /// The number of the batch's first row.
    pub fn first_row(&mut self) -> Value<'g> {
        self.input(Feed::FirstRow, DType::I64, Vec::new())
    }

    /// Copies the node's operation, on other operands.
    pub fn replay(&self, id: NodeId, args: &[Value<'g>]) -> Value<'g> {
        // A loop has the size only as the length of its rows' axes.
        let is_loop = matches!(self.sized.body().nodes[id].op, Op::Loop(..));
        let size = if is_loop { self.rows.clone() } else { TOTAL.into() };
        let parameter = |dim: &Dim| self.sized.dim(dim, &size);
        self.builder.replay(self.sized.body(), id, args, self.shape(id), &parameter)
    }

    fn shape(&self, id: NodeId) -> Vec<Dim> {
        let dims = self.sized.body().nodes[id].shape.iter();
        dims.map(|dim| self.sized.dim(dim, &self.rows)).collect()
    }

    /// Copies `roots` and what they need, back to the inputs and to finished folds.
    fn copy(
        &mut self,
        roots: impl Iterator<Item = NodeId>,
    ) -> SecondaryMap<NodeId, Option<Value<'g>>> {
        let roles = self.sized.roles;
        let nodes = &Body::of(&roles.graph).nodes;
        let mut needed = SecondaryMap::<NodeId, bool>::new();
        roots.for_each(|id| needed[id] = true);
        for (id, node) in nodes.iter().rev() {
            if needed[id] && !matches!(roles.of(id), Role::Fold(_)) {
                node.args.iter().for_each(|&arg| needed[arg] = true);
            }
        }
        let mut values = SecondaryMap::<NodeId, Option<Value>>::new();
        for (id, node) in nodes.iter().filter(|(id, _)| needed[*id]) {
            let role = roles.of(id);
            values[id] = Some(if let Op::Input(position) = node.op {
                let feed = if role == Role::Whole { Feed::Whole(id) } else { Feed::Rows(position) };
                self.input(feed, node.dtype, self.shape(id))
            } else if let Role::Fold(_) = role {
                self.input(Feed::Whole(id), node.dtype, self.shape(id))
            } else if node.op == Op::Arange && role != Role::Whole {
                // Its elements are positions among all the rows.
                let start = self.first_row() * Dim::from(self.sized.row_shape(id)[0]);
                self.replay(id, &[]) + start
            } else {
                let args: Vec<_> = node.args.iter().filter_map(|&arg| values[arg]).collect();
                self.replay(id, &args)
            });
        }
        values
    }
}
