//! Prints index expressions.

use std::cell::RefCell;

use kfuse_ir::{DType, Dim};

use super::Printer;
use super::types::held;
use crate::index::{Atom, Index, Var, VarSet};
use crate::kernel::{Lanes, Mapping, Type};

impl Printer<'_> {
    pub(super) fn var(&self, var: Var) -> String {
        let named = match self.kernel.mapping {
            Mapping::Ranges { first, last, .. } => &[(first, "first"), (last, "last")][..],
            Mapping::WorkGroups { counters: c, .. } => &[
                (c.task, "task"),
                (c.member, "member"),
                (c.round, "round_number"),
                (c.step, "step_number"),
                (c.at, "at"),
            ],
        };
        named
            .iter()
            .find(|name| name.0 == var)
            .map_or_else(|| var.to_string(), |name| name.1.into())
    }

    /// The number of real lanes in a vector of `lanes`.
    pub(super) fn count(&self, lanes: usize) -> String {
        if self.partial { "count".into() } else { lanes.to_string() }
    }

    pub(super) fn dim(&mut self, dim: &Dim) -> String {
        let indices = &self.kernel.indices;
        let trip =
            |name: &str| format!("trip{}", indices.iter().take_while(|own| *own != name).count());
        let size = |name: &str| {
            self.sizes
                .iter()
                .find(|size| size.0 == name)
                .map_or_else(|| trip(name), |size| size.1.clone())
        };
        let (index, helpers) = (self.kernel.index, RefCell::new(&mut *self.helpers));
        let helper = |dtype| helpers.borrow_mut().plain("floor_div", Type { dtype, lanes: 1 });
        dim.spell(&size, &|inner, by| {
            if index == DType::I32 && by > 1 << 29 {
                // The divisors of nested divisions multiply, and can outgrow 32 bits though no length does.
                format!("(int){}(0L + {inner}, {by})", helper(DType::I64))
            } else {
                format!("{}({inner}, {by})", helper(index))
            }
        })
    }

    pub(super) fn index(&mut self, index: &Index) -> String {
        self.sum(index, VarSet::default(), 1)
    }

    /// The index as a scalar or a vector of its type, which binds as tightly as a name.
    pub(super) fn lanes(&mut self, lanes: &Lanes) -> String {
        self.typed(&lanes.index, lanes.varying, lanes.lanes)
    }

    fn typed(&mut self, index: &Index, varying: VarSet, lanes: usize) -> String {
        let text = self.sum(index, varying, lanes);
        let suffix = if self.kernel.index == DType::I64 { "L" } else { "" };
        match index.as_dim().and_then(Dim::as_constant) {
            _ if lanes > 1 && (index.vars() & varying).is_empty() => {
                format!("({}{lanes})({text})", held(self.kernel.index))
            }
            Some(0..) => format!("{text}{suffix}"),
            Some(_) => format!("({text}{suffix})"),
            None if index.as_var().is_some() => text,
            None => format!("({text})"),
        }
    }

    fn sum(&mut self, index: &Index, varying: VarSet, lanes: usize) -> String {
        let mut text = String::new();
        let mut terms: Vec<(Option<&Atom>, &Dim)> =
            index.terms().iter().map(|(atom, scale)| (Some(atom), scale)).collect();
        terms.sort_by_key(|term| term.1.is_negative());
        terms.extend(
            (!index.constant().is(0) || terms.is_empty()).then_some((None, index.constant())),
        );
        for (atom, scale) in terms {
            let magnitude = if scale.is_negative() { -scale } else { scale.clone() };
            text += match (text.is_empty(), scale.is_negative()) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &match atom {
                None if text.is_empty() => self.dim(&magnitude),
                None => self.factor(&magnitude),
                Some(atom) if magnitude.is(1) => self.atom(atom, varying, lanes),
                Some(atom) => {
                    format!("{} * {}", self.atom(atom, varying, lanes), self.factor(&magnitude))
                }
            };
        }
        text
    }

    fn factor(&mut self, dim: &Dim) -> String {
        let text = self.dim(dim);
        if text.contains([' ', '-']) { format!("({text})") } else { text }
    }

    fn atom(&mut self, atom: &Atom, varying: VarSet, lanes: usize) -> String {
        let varies = atom.operands().iter().any(|operand| !(operand.vars() & varying).is_empty());
        let of = Type { dtype: self.kernel.index, lanes: if varies { lanes } else { 1 } };
        let operands: Vec<String> =
            atom.operands().iter().map(|operand| self.typed(operand, varying, of.lanes)).collect();
        match atom {
            Atom::Var(var) if *var == self.kernel.lane => {
                format!(
                    "{}({})",
                    self.helpers.plain("lane_numbers", Type { lanes, ..of }),
                    self.count(lanes)
                )
            }
            Atom::Var(var) => self.var(*var),
            Atom::Min(_) => format!("min({})", operands.join(", ")),
            Atom::Max(_) => format!("max({})", operands.join(", ")),
            Atom::Div(_, by) | Atom::Mod(_, by) => {
                let (symbol, helper) = if matches!(atom, Atom::Div(..)) {
                    ('/', "floor_div")
                } else {
                    ('%', "floor_mod")
                };
                match !self.kernel.floored.contains(atom) {
                    true => format!("({} {symbol} {})", operands[0], self.factor(by)),
                    false => format!(
                        "{}({}, {})",
                        self.helpers.plain(helper, of),
                        operands[0],
                        self.dim(by)
                    ),
                }
            }
        }
    }
}
