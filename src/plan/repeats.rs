//! Remembers the first region of each form, so that the later ones need not be compiled.

use std::collections::hash_map::Entry;

use kfuse_ir::Dim;
use rustc_hash::FxHashMap;

use super::form::Form;
use super::{Grid, Launch, Summary};
use crate::flow::{Flow, ValueId};
use crate::region::Region;

/// For each form, the first launch that has it, and that launch's values.
#[derive(Default)]
pub(super) struct Repeats(FxHashMap<Form, (usize, Vec<ValueId>)>);

impl Repeats {
    /// The kernel, the grid, the scratch and the summary of the region that follows `launches`, if
    /// one of them has its form.
    pub fn find(
        &mut self,
        (form, values): (Form, Vec<ValueId>),
        (flow, region): (&Flow, &Region),
        launches: &[Launch],
    ) -> Option<(usize, Grid, Option<Dim>, Summary)> {
        match self.0.entry(form) {
            Entry::Vacant(new) => {
                new.insert((launches.len(), values));
                None
            }
            Entry::Occupied(known) => {
                let (first, theirs) = (&launches[known.get().0], &known.get().1);
                let own = |value| values[theirs.binary_search(&value).expect("it is loaded")];
                Some((
                    first.kernel,
                    first.grid.clone(),
                    first.scratch.clone(),
                    first.summary.like(flow, region, own),
                ))
            }
        }
    }
}
