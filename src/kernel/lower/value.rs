//! Lowers instances to expressions, and names those that are long or used more than once.

use kfuse_ir::op::MapOp;
use rustc_hash::FxHashMap;

use super::Lowering;
use crate::kernel::{Declaration, Expr, Statement};
use crate::region::Inst;
use crate::schedule::{Item, Operation, StoreMode, Tiling, walk};

/// A value with one use is written in place while its expression has at most this many operations.
const INLINED: usize = 3;

pub(super) struct Value {
    expr: Expr,
    /// The operations in it.
    size: usize,
    /// A 16-bit float as it was in `f32`, before rounding.
    unrounded: Option<Expr>,
}

impl Lowering<'_> {
    pub(super) fn value(&self, id: Inst) -> Expr {
        self.values[&id].expr.clone()
    }

    /// A value for a store, which rounds a 16-bit float itself.
    pub(super) fn unrounded(&self, id: Inst) -> Expr {
        self.values[&id].unrounded.clone().unwrap_or_else(|| self.value(id))
    }

    /// How often each instance is used by the items; a use in an inner loop counts twice.
    pub(super) fn uses(&self, items: &[Item]) -> FxHashMap<Inst, usize> {
        let mut uses = FxHashMap::default();
        for outer in items {
            let times = if matches!(outer, Item::Loop(_)) { 2 } else { 1 };
            walk(std::slice::from_ref(outer), &mut |item| {
                let operands = match item {
                    Item::Compute(id) => &self.tree.schedule.insts[*id].args[..],
                    Item::Store { mode: StoreMode::Skipped, .. } => &[],
                    Item::Feed { inst, .. } | Item::Store { inst, .. } => {
                        std::slice::from_ref(inst)
                    }
                    Item::Begin(_) | Item::End(_) | Item::Prefetch { .. } | Item::Loop(_) => &[],
                };
                operands.iter().for_each(|&operand| *uses.entry(operand).or_default() += times);
            });
        }
        uses
    }

    pub(super) fn define(&mut self, id: Inst, expr: Expr, out: &mut Vec<Statement>) {
        let (of, unrounded) = (expr.of(), expr.before_rounding());
        let variable =
            self.variables.declare(self.tree.schedule.insts[id].value, "", Declaration::Value(of));
        self.values.insert(id, Value { expr: Expr::Value(variable, of), size: 0, unrounded });
        out.push(Statement::Let(variable, expr));
    }

    pub(super) fn inline(&mut self, id: Inst, expr: Expr, size: usize) {
        self.values.insert(id, Value { unrounded: expr.before_rounding(), expr, size });
    }

    pub(super) fn compute(&mut self, id: Inst, once: bool, out: &mut Vec<Statement>) {
        let inst = &self.tree.schedule.insts[id];
        let arg = |i: usize| self.value(inst.args[i]);
        let expr = match &inst.op {
            Operation::Constant(value) => return self.inline(id, Expr::Constant(*value), 0),
            Operation::Index(index) => Expr::Index(self.lanes(index)),
            Operation::Load(value, offset) => self.load(
                self.in_memory(*value, offset),
                Some(self.variables.labels.flow[*value].count()),
            ),
            Operation::Fetch(position) => self.load(self.in_array(inst.args[0], position), None),
            Operation::Map(op) => {
                let expr = Expr::map(*op, inst.dtype, (0..inst.args.len()).map(arg).collect());
                let size = 1 + inst.args.iter().map(|arg| self.values[arg].size).sum::<usize>();
                if once && size <= INLINED && !self.variables.labels.is_named(inst.value) {
                    return self.inline(id, expr, size);
                }
                expr
            }
            Operation::Choose(index) => Expr::map(
                MapOp::Where,
                inst.dtype,
                vec![Expr::Negative(self.lanes(index)), arg(0), arg(1)],
            ),
            // What they feed takes their operands itself.
            Operation::Factors | Operation::Extra(Tiling::Corner(..)) => return,
            Operation::Gathered => arg(0),
            &Operation::Search(sorted, side) => Expr::Search {
                sorted: self.variables.buffer(sorted).0,
                length: self.variables.labels.flow[sorted].count(),
                side,
                value: arg(0).into(),
            },
            &Operation::Check(var) => {
                let (index, varying) = (arg(0), self.scope.varying);
                self.scope.varying =
                    if index.of().lanes > 1 { varying | var } else { varying - var };
                let (length, site) = (self.space.extent(var).clone(), inst.value.as_u32() + 1);
                return out.push(Statement::Check { var, index, length, site });
            }
            Operation::Scan(_, var) => self.scan(id, arg(0), *var),
            Operation::Reduce { .. }
            | Operation::Chain { .. }
            | Operation::Fill { .. }
            | Operation::Extra(Tiling::Tile(_)) => {
                unreachable!("loops feed these")
            }
        };
        self.define(id, expr, out);
    }
}
