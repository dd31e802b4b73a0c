//! Computes a matrix product in a loop's body. Each step of an element waits for the one before, so
//! a long row takes several vectors through the shared axis together.

use kfuse_ir::graph::{Node, NodeId};
use kfuse_ir::op::{BLOCK, Op, Reducer};
use kfuse_ir::scalar::Scalar;

use super::Lowering;
use super::memory::{Array, Storage};
use super::trip::Frame;
use crate::index::Index;
use crate::kernel::{Accumulator, Algorithm, Expr, Statement, Type, Vectors};

const LANES: usize = 16;
/// The vectors of a group.
const JAMMED: usize = 4;

impl Lowering<'_> {
    /// The elements at these positions.
    pub(super) fn multiply(
        &mut self,
        frame: &Frame,
        id: NodeId,
        positions: &[Vec<Index>],
    ) -> Vec<Expr> {
        let Node { args, dtype, .. } = &frame.body.nodes[id];
        let depth = frame.body.nodes[args[0]].shape.last().expect("it is a matrix");
        let algorithm =
            Algorithm::Chain { depth: self.reduction(Reducer::Sum, *dtype, depth).depth(BLOCK) };
        let of = Type { dtype: *dtype, lanes: self.lanes_at(&positions[0]) };
        let chain = Accumulator { reducer: Reducer::Sum, algorithm, of, along: false };
        let chains = Vec::from_iter(positions.iter().map(|_| self.begin(&frame.name(id), chain)));
        self.nest(vec![Index::default()], &[(0, depth.clone())], (1, false), &mut |this, step| {
            for (at, &into) in positions.iter().zip(&chains) {
                let factors = [0, 1].map(|side| {
                    let mut from = at.clone();
                    from[at.len() - 1 - side] = step[0].clone();
                    this.element(frame, args[side], &from).spread(of.lanes)
                });
                let (factors, position) = (factors.into(), step[0].clone());
                this.out.push(Statement::FeedFactors { into, factors, position });
            }
        });
        let zero = Scalar::from_int(*dtype, 0);
        chains
            .into_iter()
            .map(|own| self.unless_empty(Expr::Finish(own, of), depth, zero))
            .collect()
    }

    /// The axis of a product along which groups of vectors suit it: its last, or with a vector on the
    /// right the one before, if the matrix lies that way.
    pub(super) fn long_side(&self, frame: &Frame, id: NodeId) -> Option<usize> {
        let Node { op: Op::Matmul, dtype, args, shape } = &frame.body.nodes[id] else {
            return None;
        };
        let (last, lengths) = (shape.len() - 1, frame.lengths(id));
        let by_columns = matches!(&frame.storage[args[0]], Some(Storage::Array(left)) if left.runs_along(last - 1));
        let axis = last - usize::from(shape[last].is(1) && by_columns);
        let is_long = self.space.bounds.most(&lengths[axis]) >= (JAMMED * LANES) as i64;
        (is_long && self.lanes_along(*dtype) > 1).then_some(axis)
    }

    pub(super) fn store_product(&mut self, frame: &Frame, id: NodeId, axis: usize, array: &Array) {
        let (mut rows, width) = (frame.body.nodes[id].shape.to_vec(), (JAMMED * LANES) as i64);
        let columns = std::mem::replace(&mut rows[axis], 1.into());
        let groups = columns.floor_div(width);
        self.for_each(frame, id, &rows, 1, &mut |this, row| {
            let vectors = |this: &mut Self, start: Index, count: usize| {
                let first = |vector| start.clone() + (vector * LANES) as i64 + this.lane;
                let at = |vector| [&row[..axis], &[first(vector)], &row[axis + 1..]].concat();
                let positions = Vec::from_iter((0..count).map(at));
                this.block(|this| {
                    for (at, element) in positions.iter().zip(this.multiply(frame, id, &positions))
                    {
                        this.write(array, at, element);
                    }
                })
            };
            let (group, var) = (this.var(&groups), this.var(&columns));
            this.lanes = LANES;
            let body = vectors(this, Index::from(group) * width, JAMMED);
            let (start, end) = (Index::default(), Index::from(&groups));
            this.out.push(Statement::Loop { var: group, start, end, unrolled: false, body });
            if !Index::from(&columns).is_multiple(JAMMED * LANES) {
                let whole = vectors(this, var.into(), 1);
                this.partial = true;
                let has_tail = !Index::from(&columns).is_multiple(LANES);
                let tail = if has_tail { vectors(this, var.into(), 1) } else { Vec::new() };
                let (start, end) = ((&groups * width).into(), Index::from(&columns));
                let (lanes, unrolled, grouped, overlap) = (LANES, false, 1, None);
                let rest =
                    Vectors { var, start, end, lanes, unrolled, grouped, whole, tail, overlap };
                this.out.push(Statement::Vectors(rest));
            }
            (this.lanes, this.partial) = (1, false);
        });
    }
}
