//! Lowers instances to expressions, and names those that are long or used more than once.

use kfuse_ir::op::MapOp;
use rustc_hash::FxHashMap;

use super::lower::Lowering;
use super::{Expr, Form, Statement};
use crate::fuse::{Inst, Operation};
use crate::schedule::{Item, walk};

/// A value with one use is written in place while its expression has at most this many operations.
const INLINED: usize = 3;

impl Lowering<'_> {
    pub fn value(&self, id: Inst) -> Expr {
        self.values[&id].0.clone()
    }

    /// A value for a store, which rounds a 16-bit float itself.
    pub fn unrounded(&self, id: Inst) -> Expr {
        self.wide_values.get(&id).cloned().unwrap_or_else(|| self.value(id))
    }

    /// How often each instance is used by the items; a use in an inner loop counts twice.
    pub fn uses(&self, items: &[Item]) -> FxHashMap<Inst, usize> {
        let mut uses = FxHashMap::default();
        for outer in items {
            let times = if matches!(outer, Item::Loop(_)) { 2 } else { 1 };
            walk(std::slice::from_ref(outer), &mut |item| {
                let operands = match item {
                    Item::Compute(id) => &self.schedule.nest.insts[*id].args[..],
                    Item::Feed { inst, .. } | Item::Store { inst, .. } => {
                        std::slice::from_ref(inst)
                    }
                    _ => &[],
                };
                operands.iter().for_each(|&operand| *uses.entry(operand).or_default() += times);
            });
        }
        uses
    }

    pub fn define(&mut self, id: Inst, expr: Expr, out: &mut Vec<Statement>) {
        let name = self.name(id, "");
        self.values.insert(id, (Expr::Name(name.clone(), expr.of()), 0));
        out.push(Statement::Let(name, expr));
    }

    pub fn compute(&mut self, id: Inst, once: bool, out: &mut Vec<Statement>) {
        let inst = &self.schedule.nest.insts[id];
        let arg = |i: usize| self.value(inst.args[i]);
        let expr = match &inst.op {
            Operation::Constant(value) => {
                return drop(self.values.insert(id, (Expr::Constant(*value), 0)));
            }
            Operation::Index(index) => Expr::Index(self.lanes(index)),
            Operation::Load(value, offset) => Expr::Load(self.in_memory(*value, offset)),
            Operation::Fetch(position) => Expr::Load(self.in_array(inst.args[0], position)),
            Operation::Map(op) => {
                Expr::map(*op, inst.dtype, (0..inst.args.len()).map(arg).collect())
            }
            Operation::Choose(index) => Expr::map(
                MapOp::Where,
                inst.dtype,
                vec![Expr::Negative(self.lanes(index)), arg(0), arg(1)],
            ),
            // A tile finds its blocks itself.
            Operation::Corner(..) => return,
            Operation::Factors if !self.values.contains_key(&inst.args[0]) => return,
            Operation::Factors => {
                let product = Expr::map(MapOp::Mul, inst.dtype, vec![arg(0), arg(1)]);
                return drop(self.values.insert(id, (product, 0)));
            }
            Operation::First => arg(0),
            Operation::Check(var) => {
                let index = arg(0);
                // A second one would not compile, or would hide the first from its users.
                debug_assert!(!self.gathered.contains(*var), "an index is declared twice");
                self.gathered = self.gathered | *var;
                self.varying =
                    if index.of().lanes > 1 { self.varying | *var } else { self.varying - *var };
                self.checks = true;
                return out.push(Statement::Check { var: *var, index, site: inst.value });
            }
            Operation::Scan(_, var) => {
                let state = self.states[&id].clone();
                let element = arg(0).spread(state.kind.of.lanes);
                let step = self
                    .counters
                    .filter(|_| state.kind.form == Form::TeamScan)
                    .map(|counters| counters.step);
                Expr::Scan(state, Box::new(element), step.unwrap_or(*var).into())
            }
            Operation::Reduce { .. }
            | Operation::Chain { .. }
            | Operation::Tile { .. }
            | Operation::Fill { .. } => {
                unreachable!("passes feed these")
            }
        };
        if let Some(wide) = expr.before_rounding() {
            self.wide_values.insert(id, wide);
        }
        let size = 1 + inst
            .args
            .iter()
            .filter_map(|arg| self.values.get(arg))
            .map(|value| value.1)
            .sum::<usize>();
        if once
            && size <= INLINED
            && matches!(inst.op, Operation::Map(_))
            && !self.flow.is_named(inst.value, self.graph)
        {
            self.values.insert(id, (expr, size));
        } else {
            self.define(id, expr, out);
        }
    }
}
