//! Conditions on elements, which each call checks.

use super::Value;
use crate::DType;
use crate::fault::Fault;

impl<'g> Value<'g> {
    /// This value, in a graph whose calls fail unless all of `holds` is true.
    pub(super) fn requiring(self, holds: Value<'g>, fault: Fault) -> Value<'g> {
        let index = holds.all(..).select(0, fault.index());
        self.builder.arange(1).take(index, 0).equal(0).select(self, self.number(0.0))
    }

    /// These integers as indices that do not count from the end: what uses a negative one fails.
    pub(super) fn not_negative(self, fault: Fault) -> Value<'g> {
        match self.dtype().is_signed() {
            true => self.less(0).select(fault.index(), self.astype(DType::I64)),
            false => self,
        }
    }
}
