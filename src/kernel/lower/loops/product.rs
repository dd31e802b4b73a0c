//! Computes a matrix product in a loop's body. Each step of an element waits for the one before, so
//! a long row takes several vectors through the shared axis together.

use kfuse_ir::graph::{Node, NodeId};
use kfuse_ir::op::{BLOCK, Op, Reducer};
use kfuse_ir::scalar::Scalar;

use super::Lowering;
use super::memory::Array;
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

    pub(super) fn has_long_product_rows(&self, frame: &Frame, id: NodeId) -> bool {
        let Node { op, dtype, .. } = &frame.body.nodes[id];
        let is_long = |columns| self.space.bounds.most(columns) >= (JAMMED * LANES) as i64;
        *op == Op::Matmul
            && self.lanes_along(*dtype) > 1
            && frame.lengths(id).last().is_some_and(is_long)
    }

    pub(super) fn store_product(&mut self, frame: &Frame, id: NodeId, array: &Array) {
        let (mut rows, width) = (frame.body.nodes[id].shape.to_vec(), (JAMMED * LANES) as i64);
        let columns = std::mem::replace(rows.last_mut().expect("it is a matrix"), 1.into());
        let groups = columns.floor_div(width);
        self.for_each(frame, id, &rows, 1, &mut |this, row| {
            let vectors = |this: &mut Self, start: Index, count: usize| {
                let first = |vector| start.clone() + (vector * LANES) as i64 + this.lane;
                let at = |vector| [&row[..row.len() - 1], &[first(vector)]].concat();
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
