//! Checks the memory of a call's tensors: whose it is, what kernels may do with it, and which
//! tensors share it.

use std::ops::Range;

use kfuse_ir::Result;

use super::invalid;
use super::job::Parts;
use crate::runtime::ByteRange;

/// An input or an output, by its position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Role {
    written: bool,
    port: usize,
}

/// The bytes of one tensor. An input sorts just before an output with the same ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Extent {
    space: usize,
    start: usize,
    end: usize,
    role: Role,
}

impl<'a> Parts<'a> {
    fn regions(&self) -> impl Iterator<Item = (Role, ByteRange<'a>)> {
        let read = self.sources.iter().map(|source| Some(source.byte_range()));
        let written = self.destinations.iter().map(|place| Some(place.as_ref()?.byte_range()));
        let role = |written| {
            move |(port, byte_range): (_, Option<_>)| Some((Role { written, port }, byte_range?))
        };
        read.enumerate().filter_map(role(false)).chain(written.enumerate().filter_map(role(true)))
    }

    fn name(&self, Role { written, port }: Role) -> String {
        match written {
            true => format!("output `{}`", self.program.graph.outputs()[port].name()),
            false => format!("input `{}`", self.program.graph.inputs()[port].name()),
        }
    }

    /// Fails unless kernels on the program's device may read each source and write each destination.
    pub fn check_access(&self) -> Result<()> {
        for (role, byte_range) in self.regions() {
            let allowed = byte_range.provenance();
            let problem = if byte_range.device().is_some_and(|own| !own.same(&self.program.device))
            {
                "is on another device than the program"
            } else if !allowed.readable {
                // Later launches may read an output too.
                "is in a buffer that kernels may not read (CL_MEM_WRITE_ONLY)"
            } else if role.written && !allowed.writable {
                "is in a buffer that kernels may not write (CL_MEM_READ_ONLY)"
            } else {
                continue;
            };
            return Err(invalid(format!("{} {problem}", self.name(role))));
        }
        Ok(())
    }

    fn first_on_host(&self) -> Option<Role> {
        self.regions().find(|(_, byte_range)| byte_range.device().is_none()).map(|(role, _)| role)
    }

    pub fn is_on_device(&self) -> bool {
        self.first_on_host().is_none()
    }

    /// Fails if a tensor is in host memory.
    pub fn check_on_device(&self) -> Result<()> {
        let Some(role) = self.first_on_host() else { return Ok(()) };
        Err(invalid(format!(
            "{} is in host memory, which a call that does not wait cannot borrow; upload it first",
            self.name(role)
        )))
    }

    /// Notes as replaced each dense input that has exactly the bytes of an output. Refuses every
    /// other sharing of bytes that a kernel writes.
    pub fn find_replaced(&mut self) -> Result<()> {
        self.lists.replaced.clear();
        if self.destinations.iter().all(Option::is_none) {
            return Ok(());
        }
        let mut extents = std::mem::take(&mut self.lists.extents);
        extents.clear();
        extents.extend(self.regions().filter_map(|(role, byte_range)| {
            let (space, Range { start, end }) = byte_range.extent();
            (start < end).then_some(Extent { space, start, end, role })
        }));
        extents.sort_unstable();
        extents.dedup_by(|output, input| {
            let replaces = (output.role.written && !input.role.written)
                && *output == (Extent { role: output.role, ..*input })
                && self.sources[input.role.port].strides().is_none();
            if replaces {
                self.lists.replaced.push((input.role.port, output.role.port));
                *input = *output;
            }
            replaces
        });
        // Of the extents so far, the one that reaches furthest, and the written one that does.
        let (mut any, mut written): (Option<Extent>, Option<Extent>) = (None, None);
        for &next in &extents {
            let passes =
                |at| move |earlier: &Extent| earlier.space == next.space && earlier.end > at;
            let conflict = if next.role.written { any } else { written };
            if let Some(earlier) = conflict.filter(passes(next.start)) {
                return Err(invalid(format!(
                    "{} and {} overlap in memory; an output may share bytes only with one dense \
                     input, and then must have exactly the same ones",
                    self.name(earlier.role),
                    self.name(next.role)
                )));
            }
            any = any.filter(passes(next.end)).or(Some(next));
            written = if next.role.written { Some(next) } else { written };
        }
        self.lists.extents = extents;
        Ok(())
    }
}
