//! The calls of a trace that make loops, which `_trace/control.py` describes.

use std::collections::HashMap;

use kfuse::{Builder, DType, Value};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::dim::Length;
use crate::error::raise;

/// The last value of each part of a loop's state, by the position of that part among the values.
#[derive(Default)]
pub struct Loops<'g>(HashMap<usize, Value<'g>>);

impl<'g> Loops<'g> {
    /// The result of a call on the values at these positions, unless it is none of those.
    pub fn apply(
        &mut self,
        g: &'g Builder,
        (function, args): (&str, &[Bound<'_, PyAny>]),
        positions: &[usize],
        operands: &[Value<'g>],
    ) -> PyResult<Option<Value<'g>>> {
        let mut result = None;
        match (function, args) {
            ("for", [index, count]) => {
                g.begin_for(
                    Some(&index.extract::<PyBackedStr>()?),
                    count.extract::<Length>()?.into(),
                );
            }
            ("while", _) => g.begin_while(),
            ("if", _) => g.begin_if(),
            ("carry", _) => result = Some(g.carry(operands[1])),
            ("end", _) => {
                let next = Vec::from_iter(operands.iter().copied().skip(2).step_by(2));
                self.0.extend(positions.iter().copied().skip(1).step_by(2).zip(g.end_loop(&next)));
            }
            ("after", _) => result = Some(self.0[&positions[1]]),
            _ => return Ok(None),
        }
        let result = result.unwrap_or_else(|| g.constant(false, DType::Bool));
        g.fault().map_or(Ok(Some(result)), |error| Err(raise(error)))
    }
}
