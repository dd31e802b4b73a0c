//! Sees that each pass over the data meets the same rows, however they are cut into batches.

use crc32fast::Hasher;
use kfuse_ir::{Error, Result};

use super::roles::Roles;
use super::rows::{Rows, runs};
use super::signature::invalid;

/// For each input, a checksum of each run through its rows. Empty for one that has not been met.
pub struct Checksums<'a> {
    roles: &'a Roles,
    /// From the first pass that met the input.
    first: Vec<Vec<u32>>,
    current: Vec<Vec<u32>>,
}

impl<'a> Checksums<'a> {
    pub fn new(roles: &'a Roles) -> Checksums<'a> {
        let none = vec![Vec::new(); roles.graph.inputs().len()];
        Checksums { roles, first: none.clone(), current: none }
    }

    /// Takes in the next rows, which `work` reads. It looks at an input before its first use and
    /// after the later ones, so that a change during a use is seen too.
    pub fn around<T>(&mut self, rows: &Rows, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.roles.passes == 1 {
            return work();
        }
        self.add(rows, true);
        work().inspect(|_| self.add(rows, false))
    }

    fn add(&mut self, rows: &Rows, are_new: bool) {
        for ((slot, sums), first) in rows.tensors.iter().zip(&mut self.current).zip(&self.first) {
            let Some((held, axis)) = slot else { continue };
            let view = held.view();
            let bytes = view.as_bytes();
            if first.is_empty() == are_new && !bytes.is_empty() {
                sums.resize(runs(&view, *axis), 0);
                for (run, sum) in bytes.chunks_exact(bytes.len() / sums.len()).zip(sums) {
                    let mut hasher = Hasher::new_with_initial(*sum);
                    hasher.update(run);
                    *sum = hasher.finalize();
                }
            }
        }
    }

    /// Fails if the pass with this number has met other rows than an earlier one.
    pub fn end_pass(&mut self, number: usize) -> Result<()> {
        let inputs = self.roles.graph.inputs().iter().zip(&mut self.first);
        for ((port, first), current) in inputs.zip(self.current.iter_mut().map(std::mem::take)) {
            if first.is_empty() {
                *first = current;
            } else if !current.is_empty() && current != *first {
                return Err(changed(self.roles, number, &format!("`{}` differs", port.name())));
            }
        }
        Ok(())
    }
}

/// The error for data that is not the same in the pass with this number.
pub fn changed(roles: &Roles, number: usize, how: &str) -> Error {
    invalid(format!(
        "the data changed between passes: in pass {} of {}, {how}; each pass needs the same rows \
         in the same order, so turn off shuffling and augmentation, and leave the inputs alone \
         until the run ends",
        number + 1,
        roles.passes
    ))
}
