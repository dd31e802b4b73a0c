//! Computes one element of a value of a loop's body, or one vector of them.

use kfuse_ir::graph::{Node, NodeId};
use kfuse_ir::math::{Exponent, Function};
use kfuse_ir::op::{Gather, MapOp, Op, Reduce, Reducer};
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Dim};

use super::Lowering;
use super::trip::Frame;
use crate::index::Index;
use crate::kernel::lower::accumulator::Reduction;
use crate::kernel::{Accumulator, Count, Declaration, Expr, Site, Statement, Type, Variable};

/// From this length on, a reduction takes a row in vectors.
const LONG_ROW: f64 = 8.0;

impl Lowering<'_> {
    /// The element at a position, to which the value broadcasts.
    pub(super) fn element(&mut self, frame: &Frame, id: NodeId, at: &[Index]) -> Expr {
        let shape = &frame.body.nodes[id].shape;
        let own = shape.iter().zip(&at[at.len() - shape.len()..]);
        let at = Vec::from_iter(
            own.map(|(length, i)| if length.is(1) { Index::default() } else { i.clone() }),
        );
        match &frame.storage[id] {
            Some(storage) => self.read(storage, &at),
            None => self.compute(frame, id, &at),
        }
    }

    /// The same from its operands, whether or not it is stored.
    pub(super) fn compute(&mut self, frame: &Frame, id: NodeId, at: &[Index]) -> Expr {
        let Node { op, args, dtype, shape } = &frame.body.nodes[id];
        let from = || &frame.body.nodes[args[0]].shape;
        let value = match op {
            Op::Constant(value) => return Expr::Constant(*value),
            Op::Size(dim) => return Expr::Index(self.across(dim.into())),
            Op::Arange => return Expr::Index(self.across(at[0].clone())),
            Op::View(view) => {
                let at = self.space.viewed(view, at, shape, from());
                return self.element(frame, args[0], &at);
            }
            Op::Gather(gather, axis) => {
                let (chooser, after) = match gather {
                    Gather::Take => at[*axis..].split_at(frame.body.nodes[args[1]].shape.len()),
                    Gather::Along => (at, &at[axis + 1..]),
                };
                let index = self.element(frame, args[1], chooser);
                let index = self.checked(frame, id, index, &from()[*axis]);
                return self.element(frame, args[0], &[&at[..*axis], &[index], after].concat());
            }
            Op::Map(op) => {
                let mut operands =
                    Vec::from_iter(args.iter().map(|&arg| self.element(frame, arg, at)));
                match operands[..] {
                    [_, Expr::Constant(y)]
                        if *op == MapOp::Math(Function::Pow)
                            && let Some(exponent) = Exponent::of(y.float()) =>
                    {
                        operands.pop();
                        Expr::map(MapOp::PowBy(exponent), *dtype, operands)
                    }
                    _ => Expr::map(*op, *dtype, operands),
                }
            }
            Op::Reduce(reduce) => self.reduce(frame, id, reduce, at),
            Op::Matmul => self.multiply(frame, id, &[at.to_vec()]).remove(0),
            Op::Input(_) | Op::Array(_) | Op::Concat(_) | Op::Scan(..) | Op::Scatter(..) => {
                unreachable!("it is stored")
            }
            Op::Update(_) | Op::Loop(..) | Op::Result(_) => unreachable!("it is stored"),
            Op::Sort(_) | Op::Search(_) | Op::Segments(..) | Op::Nonzero => {
                unreachable!("the host runs such a loop")
            }
        };
        self.define(&frame.name(id), value)
    }

    /// The position that an index of the node `id` means on an axis, or 0 after a fault.
    pub(super) fn checked(
        &mut self,
        frame: &Frame,
        id: NodeId,
        index: Expr,
        length: &Dim,
    ) -> Index {
        let is_signed = index.of().dtype.is_signed();
        let site = Site { name: frame.body.describe(id), length: length.clone(), is_signed };
        let place = self.sites.iter().position(|known| *known == site).unwrap_or(self.sites.len());
        self.sites.extend((place == self.sites.len()).then_some(site));
        let var = self.var(length);
        if index.of().lanes > 1 {
            self.varying = self.varying | var;
        }
        let (length, site) = (length.clone(), Site::FIRST + place as u32);
        self.out.push(Statement::Check { var, index, length, site });
        var.into()
    }

    /// Whether a reduction is better off with vectors along its rows than across them.
    pub(super) fn folds_long_rows(&self, frame: &Frame, id: NodeId) -> bool {
        let Node { op: Op::Reduce(reduce), args, .. } = &frame.body.nodes[id] else { return false };
        let lengths = frame.lengths(args[0]);
        let last = lengths.iter().rposition(|length| !length.is(1));
        last.is_some_and(|axis| {
            reduce.axes.contains(&axis) && self.space.bounds.typical(&lengths[axis]) >= LONG_ROW
        })
    }

    /// Declares an accumulator that is empty.
    pub(super) fn begin(&mut self, name: &str, accumulator: Accumulator) -> Variable {
        let declaration = Declaration::Accumulator(accumulator, Vec::new());
        let variable = self.variables.declare_named(&format!("{name}_state"), declaration);
        self.out.push(Statement::Begin(variable));
        variable
    }

    /// The lanes of a value at this position.
    pub(super) fn lanes_at(&self, at: &[Index]) -> usize {
        let varying = self.varying | self.lane;
        if at.iter().all(|i| (i.vars() & varying).is_empty()) { 1 } else { self.lanes }
    }

    pub(super) fn reduction(&self, reducer: Reducer, dtype: DType, count: &Dim) -> Reduction {
        let most = self.space.bounds.most(count).max(1) as usize;
        Reduction { reducer, dtype, most, is_exact: count.as_constant().is_some() }
    }

    fn reduce(&mut self, frame: &Frame, id: NodeId, reduce: &Reduce, at: &[Index]) -> Expr {
        let (node, reducer) = (&frame.body.nodes[id], reduce.reducer);
        let Node { dtype, shape, .. } = &frame.body.nodes[node.args[0]];
        let lengths = Vec::from_iter(reduce.axes.iter().map(|&axis| shape[axis].clone()));
        let (count, mut from) = (Dim::product(&lengths), at.to_vec());
        for &axis in reduce.axes.iter().filter(|_| !reduce.keepdims) {
            from.insert(axis, Index::default());
        }
        let step = if self.folds_long_rows(frame, id) { self.lanes_along(*dtype) } else { 1 };
        let is_misaligned = step > 1 && lengths.iter().filter(|length| !length.is(1)).count() > 1;
        let algorithm = self.reduction(reducer, *dtype, &count).alone(step, 1, is_misaligned);
        let of = Type { dtype: *dtype, lanes: step.max(self.lanes_at(at)) };
        let accumulator = Accumulator { reducer, algorithm, of, along: step > 1 };
        let into = self.begin(&frame.name(id), accumulator);
        let axes = Vec::from_iter(reduce.axes.iter().copied().zip(lengths.iter().cloned()));
        self.nest(from, &axes, (step, true), &mut |this, from| {
            let element = this.element(frame, node.args[0], from).spread(of.lanes);
            let own = Vec::from_iter(reduce.axes.iter().map(|&axis| from[axis].clone()));
            let position =
                this.space.substitute(&Index::offset(&own, &lengths), this.lane, &0.into());
            let count = if step > 1 && this.partial { Count::Partial } else { Count::All };
            this.out.push(Statement::Feed { into, element, position, count });
        });
        let nothing = if reducer.is_arg() {
            Scalar::from_int(node.dtype, 0)
        } else {
            reducer.of_nothing(node.dtype)
        };
        self.unless_empty(Expr::Finish(into, accumulator.result()), &count, nothing)
    }

    /// `nothing` in the trips where `count` is 0.
    pub(super) fn unless_empty(&mut self, total: Expr, count: &Dim, nothing: Scalar) -> Expr {
        if self.space.bounds.least(count) > 0 {
            return total;
        }
        let is_empty = Expr::Negative(self.across(Index::from(count) - 1));
        Expr::map(MapOp::Where, nothing.dtype(), vec![is_empty, Expr::Constant(nothing), total])
    }
}
