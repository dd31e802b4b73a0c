//! Computes the new part of an update ahead, where it reads the input that is updated. The update
//! then reads each element only where it stores it, and so can be done in place.

use kfuse_ir::op::{MapOp, Op};
use rustc_hash::FxHashSet;

use super::Rewriter;
use crate::flow::{Step, ValueId};

/// A part with more than this share of the elements gains nothing by it.
const SMALL: f64 = 0.25;
/// How many values are looked at before giving up.
const SEARCH: usize = 256;

impl Rewriter<'_> {
    /// For `where(inside, placed, old)`.
    pub(super) fn compute_part_ahead(&mut self, inside: ValueId, placed: ValueId, old: ValueId) {
        let (flow, elements) =
            (&self.flow, |id: ValueId| self.bounds.elements(self.flow[id].shape.iter()));
        let earlier = |&id: &ValueId| {
            (flow[id].step == Step::Op(Op::Map(MapOp::Where))).then(|| flow[id].args[2])
        };
        let input = std::iter::successors(Some(old), earlier).take(SEARCH).last().unwrap_or(old);
        if !self.is_large_state(input) {
            return;
        }
        let is_small = |id: ValueId| elements(id) <= SMALL * elements(input);
        // A part is placed by padding it with constants, and by views and gathers of that.
        let within = |&id: &ValueId| {
            let value = &flow[id];
            if let Step::Op(Op::Concat(_)) = value.step {
                return flow.padded(id);
            }
            let places = value.is_view() || matches!(value.step, Step::Op(Op::Gather(..)));
            (places && !is_small(id)).then(|| value.args[0])
        };
        let part = std::iter::successors(Some(placed), within).last().unwrap_or(placed);
        let is_mask = |id: ValueId| flow[id].is_given() && elements(id) > 1.0;
        if is_small(part) && self.reads(part, |id| id == input) && !self.reads(inside, is_mask) {
            self.flow.laid_out.insert(part);
        }
    }

    /// For the indices and values of a scatter, as in `x[i] += v`.
    pub(super) fn compute_contributions_ahead(&mut self, target: ValueId, operands: [ValueId; 2]) {
        let input = self.flow.beneath_reshapes(target);
        let elements = |id: ValueId| self.bounds.elements(self.flow[id].shape.iter());
        if !self.is_large_state(input) || elements(operands[1]) > SMALL * elements(input) {
            return;
        }
        for operand in operands {
            if self.reads(operand, |id| id == input) {
                self.flow.laid_out.insert(operand);
            }
        }
    }

    fn is_large_state(&self, id: ValueId) -> bool {
        let is_replaced = |position| self.replaced.contains(position);
        matches!(&self.flow[id].step, Step::Op(Op::Input(position)) if is_replaced(position))
            && self.is_large(id)
    }

    /// Whether computing a value may need one that is `wanted`.
    fn reads(&self, id: ValueId, wanted: impl Fn(ValueId) -> bool) -> bool {
        let (mut stack, mut seen) = (vec![id], FxHashSet::default());
        while let Some(id) = stack.pop() {
            if wanted(id) || seen.len() == SEARCH {
                return true;
            } else if seen.insert(id) {
                stack.extend(&self.flow[id].args);
            }
        }
        false
    }
}
