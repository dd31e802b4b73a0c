//! Reductions and scatters over the batched axis: what each batch computes for one, what is kept
//! from batch to batch, how what was kept for neighbouring rows merges, and how that becomes the
//! bits of one whole run.

use kfuse_ir::graph::{Body, NodeId};
use kfuse_ir::op::{BLOCK, Op, Reduce, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{Builder, DType, Dim, Inputs, PadMode, Result, Tensor, Value, interpret, keepdims};

use super::pairs::Pairs;
use super::signature::invalid;
use super::stage::{Feed, SizedGraph, StageBuilder};

pub struct Fold {
    pub id: NodeId,
    reduce: Reduce,
    /// The operand's type and its batched axis.
    dtype: DType,
    axis: usize,
    /// How many elements a row adds to a result, for each position on earlier reduced axes.
    per_row: usize,
    /// The result's shape.
    shape: Vec<usize>,
    state: State,
}

enum State {
    /// A sum or product of floats, to which a row adds a power of two of elements. Each batch is
    /// a whole subtree of the pairs of blocks, so it runs the plain reduction, fused as ever.
    Subtrees(Pairs),
    /// Any other sum or product of floats. A batch gives the total of each of its blocks.
    Blocks(Pairs),
    /// A reduction in no order. Its result so far goes through each batch.
    Running([Tensor; 1]),
    /// An `argmax` or `argmin`: the best value so far and its position go through each batch.
    /// Reduced axes that come before the batched one are kept until the end.
    Best([Tensor; 2]),
    /// A scatter. Each batch goes on from the target as the last one left it, which keeps the order.
    Target([Tensor; 1]),
}

/// One tensor of a fold's state, and if it is a total that lacks a partner, its weight.
pub type Saved = (usize, Tensor);

impl Fold {
    /// Node `id`, which takes in an operand's batched `axis` from row `first` on. `target` gives
    /// the value of a scatter's target, or nothing if another fold has started from that.
    pub fn new(
        sized: SizedGraph,
        id: NodeId,
        axis: usize,
        first: usize,
        target: impl FnOnce(NodeId) -> Result<Option<Tensor>>,
    ) -> Result<Fold> {
        let (nodes, reduce) = (&sized.body().nodes, reduction(sized.body(), id, axis));
        let operand = nodes[id].args[0];
        let (dtype, reducer) = (nodes[operand].dtype, reduce.reducer);
        let (row_shape, shape) = (sized.row_shape(operand), sized.row_shape(id));
        let inner = reduce.axes.iter().filter(|&&other| other >= axis);
        let per_row = inner.clone().fold(1usize, |n, &other| n.saturating_mul(row_shape[other]));
        let state = if let Op::Scatter(..) = nodes[id].op {
            let neutral = || filled(&shape, reducer.identity(dtype));
            State::Target([target(operand)?.map_or_else(neutral, Ok)?])
        } else if reducer.is_ordered(dtype) {
            let blocks_before = first.saturating_mul(per_row) / BLOCK;
            match per_row.is_power_of_two() {
                true => State::Subtrees(Pairs::new(reducer, &shape, first)),
                false => State::Blocks(Pairs::new(reducer, &shape, blocks_before)),
            }
        } else if reducer.is_arg() {
            let mut shape = row_shape;
            inner.for_each(|&other| shape[other] = 1);
            let best = filled(&shape, reducer.identity(dtype))?;
            State::Best([best, Tensor::zeros(DType::I64, &shape)?])
        } else {
            State::Running([filled(&shape, reducer.identity(dtype))?])
        };
        Ok(Fold { id, reduce, dtype, axis, per_row, shape, state })
    }

    /// The rows of every batch but the last must be a multiple of this power of two.
    pub fn unit(&self) -> usize {
        match self.state {
            State::Subtrees(_) | State::Blocks(_) => rows_for_blocks(self.per_row.trailing_zeros()),
            State::Running(_) | State::Best(_) | State::Target(_) => 1,
        }
    }

    /// Whether the rows of each batch must also be a power of two that divides its first row.
    pub fn takes_subtrees(&self) -> bool {
        matches!(self.state, State::Subtrees(_))
    }

    /// What [`Feed::State`] stands for.
    pub fn state(&self) -> &[Tensor] {
        match &self.state {
            State::Subtrees(_) | State::Blocks(_) => &[],
            State::Running(tensors) | State::Target(tensors) => tensors,
            State::Best(tensors) => tensors,
        }
    }

    /// The operands that each batch computes.
    pub fn operands<'b>(&self, body: &'b Body) -> &'b [NodeId] {
        &body.nodes[self.id].args[usize::from(matches!(self.state, State::Target(_)))..]
    }

    /// Adds to a stage what it computes for this fold from a batch of each operand.
    pub fn take_in<'g>(
        &self,
        stage: &mut StageBuilder<'g>,
        number: usize,
        args: &[Value<'g>],
    ) -> Vec<Value<'g>> {
        let inputs = self.state().iter().enumerate().map(|(slot, tensor)| {
            let shape = tensor.shape().iter().map(|&n| n.into()).collect();
            stage.input(Feed::State { fold: number, slot }, tensor.dtype(), shape)
        });
        let old: Vec<_> = inputs.collect();
        match self.state {
            State::Subtrees(_) => vec![stage.replay(self.id, args)],
            State::Blocks(_) => vec![self.blocks(args[0])],
            State::Running(_) => self.merged(&old, &[stage.replay(self.id, args)]),
            State::Target(_) => vec![stage.replay(self.id, &[&old, args].concat())],
            State::Best(_) => {
                let axes = self.axes(|axis| axis >= self.axis);
                let (best, position) = self.best(args[0], &axes);
                let position = position + stage.first_row() * Dim::from(self.per_row);
                self.merged(&old, &[best, position])
            }
        }
    }

    /// The state after the rows of an `old` one and then those of a `new` one, in no order.
    fn merged<'g>(&self, old: &[Value<'g>], new: &[Value<'g>]) -> Vec<Value<'g>> {
        let &[best, position] = new else { return vec![self.combine(old[0], new[0])] };
        let better = if self.seeks_greatest() { best.greater(old[0]) } else { best.less(old[0]) };
        let wins = (better | best.not_equal(best)) & old[0].equal(old[0]);
        vec![wins.select(best, old[0]), wins.select(position, old[1])]
    }

    /// Takes from `outputs` what [`Fold::take_in`] made a stage compute for so many `rows`.
    pub fn update(
        &mut self,
        rows: usize,
        outputs: &mut impl Iterator<Item = Tensor>,
    ) -> Result<()> {
        let mut next = || outputs.next().expect("a stage has the outputs of its folds");
        match &mut self.state {
            State::Subtrees(pairs) => pairs.extend(&next(), rows)?,
            State::Blocks(pairs) => pairs.extend(&next(), 1)?,
            State::Running(tensors) | State::Target(tensors) => tensors.fill_with(next),
            State::Best(tensors) => tensors.fill_with(next),
        }
        Ok(())
    }

    /// Its state, for another fold of the same node to [absorb](Fold::absorb).
    pub fn save(self) -> Result<Vec<Saved>> {
        match self.state {
            State::Subtrees(pairs) | State::Blocks(pairs) => pairs.unpaired(),
            State::Running([result]) | State::Target([result]) => Ok(vec![(0, result)]),
            State::Best([best, positions]) => Ok(vec![(0, best), (0, positions)]),
        }
    }

    /// Takes in the state that the next rows left in another fold. A [chained](is_chained) fold
    /// can take only the first.
    pub fn absorb(&mut self, saved: &[Saved], is_first: bool) -> Result<()> {
        let misfit = || invalid("a partial result is not of this graph and these sizes".into());
        if let State::Subtrees(pairs) | State::Blocks(pairs) = &mut self.state {
            return saved.iter().try_for_each(|(weight, total)| {
                let fits = (total.dtype(), total.shape()) == (self.dtype, &self.shape[..]);
                if fits { pairs.extend(total, *weight) } else { Err(misfit()) }
            });
        }
        let (old, new) = (self.state().iter(), saved.iter().map(|(_, tensor)| tensor));
        let form = |tensor: &Tensor| (tensor.dtype(), tensor.shape().to_vec());
        if !old.clone().map(form).eq(new.clone().map(form)) {
            return Err(misfit());
        }
        if is_first {
            return self.update(0, &mut saved.iter().map(|(_, tensor)| tensor.clone()));
        }
        let g = Builder::new();
        let named: Vec<_> = old.chain(new).zip(["a", "b", "c", "d"]).map(|(x, n)| (n, x)).collect();
        let inputs: Vec<_> = named.iter().map(|(n, x)| g.input(n, x.dtype(), x.shape())).collect();
        let (old, new) = inputs.split_at(saved.len());
        self.merged(old, new).into_iter().zip(["e", "f"]).for_each(|(x, n)| g.output(n, x));
        let merged = interpret(&g.finish()?, named.into_iter().collect::<Inputs<_>>())?;
        self.update(0, &mut merged.into_iter().map(|(_, tensor)| tensor))
    }

    /// The result for all `rows`.
    pub fn finish(self, rows: usize) -> Result<Tensor> {
        match self.state {
            State::Subtrees(pairs) | State::Blocks(pairs) => match pairs.finish()? {
                Some(total) => Ok(total),
                None => filled(&self.shape, self.reduce.reducer.of_nothing(self.dtype)),
            },
            State::Running([result]) | State::Target([result]) => Ok(result),
            State::Best([ref best, ref positions]) => self.first_best(best, positions, rows),
        }
    }

    /// The reduced axes that pass a test.
    fn axes(&self, test: impl Fn(usize) -> bool) -> Vec<i64> {
        self.reduce.axes.iter().filter(|&&axis| test(axis)).map(|&axis| axis as i64).collect()
    }

    /// The total of each block of reduced elements, with the blocks along the first axis.
    fn blocks<'g>(&self, x: Value<'g>) -> Value<'g> {
        // The reduced axes gather where the batched one is, so that most operands stay in place.
        let kept = (0..x.rank()).filter(|axis| !self.reduce.axes.contains(axis));
        let (before, after): (Vec<_>, Vec<_>) = kept.partition(|&axis| axis < self.axis);
        let order = before.iter().chain(&self.reduce.axes).chain(&after).map(|&axis| axis as i64);
        let (dims, place) = (x.shape(), before.len() as i64);
        let around = |middle: &[Dim]| -> Vec<Dim> {
            let side = |axes: &[usize]| axes.iter().map(|&axis| dims[axis].clone()).collect();
            [side(&before), middle.to_vec(), side(&after)].concat()
        };
        let length = Dim::product(self.reduce.axes.iter().map(|&axis| &dims[axis]));
        let count = length.ceil_div(BLOCK as i64);
        let spare = &count * BLOCK as i64 - &length;
        let mut x = x.permute_dims(&order.collect::<Vec<_>>()[..]);
        if !spare.is(0) {
            let identity = self.reduce.reducer.identity(self.dtype).float();
            x = x.reshape(around(&[length])).pad(
                place,
                0,
                spare,
                PadMode::Constant(identity.into()),
            );
        }
        let x = x.reshape(around(&[count, BLOCK.into()]));
        let totals = match self.reduce.reducer {
            Reducer::Prod => x.plain_prod(place + 1),
            Reducer::Sum => x.sum(place + 1),
            Reducer::Max | Reducer::Min | Reducer::ArgMax | Reducer::ArgMin => {
                unreachable!("only sums and products have an order")
            }
        };
        totals.moveaxis(place, 0)
    }

    fn combine<'g>(&self, a: Value<'g>, b: Value<'g>) -> Value<'g> {
        match (self.reduce.reducer, self.dtype) {
            (Reducer::Sum, _) => a + b,
            (Reducer::Prod, _) => a * b,
            (Reducer::Max | Reducer::ArgMax, DType::Bool) => a | b,
            (Reducer::Min | Reducer::ArgMin, DType::Bool) => a & b,
            (Reducer::Max | Reducer::ArgMax, _) => a.maximum(b),
            (Reducer::Min | Reducer::ArgMin, _) => a.minimum(b),
        }
    }

    /// The extreme over `axes`, and its position.
    fn best<'g>(&self, x: Value<'g>, axes: &[i64]) -> (Value<'g>, Value<'g>) {
        match self.seeks_greatest() {
            true => (x.max(keepdims(axes)), x.argmax(keepdims(axes))),
            false => (x.min(keepdims(axes)), x.argmin(keepdims(axes))),
        }
    }

    fn seeks_greatest(&self) -> bool {
        match self.reduce.reducer {
            Reducer::Max | Reducer::ArgMax => true,
            Reducer::Min | Reducer::ArgMin => false,
            Reducer::Sum | Reducer::Prod => unreachable!("it seeks no element"),
        }
    }

    /// Reduces the axes before the batched one. Each position on them has had its own run of rows.
    fn first_best(&self, best: &Tensor, positions: &Tensor, rows: usize) -> Result<Tensor> {
        let g = Builder::new();
        let axes = self.axes(|axis| axis < self.axis);
        let (_, winner) = self.best(g.input("best", self.dtype, best.shape()), &axes);
        let mut runs = vec![1; best.shape().len()];
        axes.iter().for_each(|&axis| runs[axis as usize] = best.shape()[axis as usize]);
        let run = g.arange(runs.iter().product::<usize>()).reshape(runs);
        let all = g.input("positions", DType::I64, best.shape());
        let within = run.equal(winner).select(all, 0).sum(keepdims(&axes[..]));
        let position = winner * Dim::from(rows * self.per_row) + within;
        g.output("position", position.reshape(&self.shape[..]));
        let outputs = interpret(&g.finish()?, [("best", best), ("positions", positions)])?;
        Ok(outputs.into_iter().next().expect("the graph has one output").1)
    }
}

/// A matrix product is a sum along the batched axis, and a scatter reduces as it combines.
fn reduction(body: &Body, id: NodeId, axis: usize) -> Reduce {
    let reducer = match &body.nodes[id].op {
        Op::Reduce(reduce) => return reduce.clone(),
        Op::Scatter(combine, _) => combine.reducer().unwrap_or(Reducer::Sum),
        _ => Reducer::Sum,
    };
    Reduce { reducer, axes: vec![axis], keepdims: false, needs_elements: false }
}

/// Whether a fold's rows can be taken in only once all earlier ones have been.
pub fn is_chained(body: &Body, id: NodeId) -> bool {
    let node = &body.nodes[id];
    let Op::Scatter(combine, _) = node.op else { return false };
    combine.reducer().is_none_or(|reducer| reducer.is_ordered(node.dtype))
}

/// A multiple of what [`Fold::unit`] will be, whatever the found sizes turn out to be.
pub fn unit_ahead(sized: SizedGraph, id: NodeId, axis: usize) -> usize {
    let (body, node) = (sized.body(), &sized.body().nodes[id]);
    let Op::Reduce(reduce) = &node.op else { return 1 };
    let (operand, row_shape) = (&body.nodes[node.args[0]], sized.row_shape(node.args[0]));
    let is_known = |&&other: &&usize| body.size_sources([&operand.shape[other]]).is_empty();
    let inner = reduce.axes.iter().filter(|&&other| other >= axis).filter(is_known);
    let twos = inner.map(|&other| row_shape[other].trailing_zeros()).sum();
    if reduce.reducer.is_ordered(operand.dtype) { rows_for_blocks(twos) } else { 1 }
}

/// The fewest rows that fill whole blocks, if 2 divides the elements of a row so many times.
fn rows_for_blocks(twos: u32) -> usize {
    BLOCK >> twos.min(BLOCK.ilog2())
}

fn filled(shape: &[usize], value: Scalar) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(value.dtype(), shape)?;
    (0..tensor.len()).for_each(|index| value.write(&mut tensor, index));
    Ok(tensor)
}
