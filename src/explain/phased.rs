//! Joins the explanations of a plan's phases into one.

use cranelift_entity::EntityRef;
use kfuse_ir::phases::Origin;
use rustc_hash::FxHashMap;

use super::{Facts, Region, Role, Subject, Tensor, cuts, total};
use crate::flow::ValueId;
use crate::fuse;
use crate::plan::{Phased, SizedCode};

/// Kernels are numbered through all phases, and what passes between two is an intermediate.
pub(super) fn explain(Phased { sizes, phases, .. }: &Phased, codes: &[SizedCode]) -> Facts {
    let (mut kernels, mut planned, mut unfused_bytes) = (Vec::new(), Vec::new(), 0);
    // Values are numbered through all phases too, and a port keeps the number that it first had.
    let (mut first, mut ports, mut kept) = (0, FxHashMap::<Origin, ValueId>::default(), Vec::new());
    let mut kept_so_far = 0;
    for (number, (phase, code)) in phases.iter().zip(codes).enumerate() {
        let (subject, is_last) = (Subject::new(code), number + 1 == phases.len());
        let moved = |id: ValueId| ValueId::new(first + id.index());
        let mut regions: Vec<_> = code.code.launches.iter().map(|l| subject.region(l)).collect();
        let outputs = code.code.flow.outputs.iter().skip(phase.finds.len());
        for (value, id) in (kept_so_far..).zip(outputs).filter(|_| !is_last) {
            ports.extend(id.map(|id| (Origin::Kept(value), moved(id))));
            kept.extend(id.map(moved));
            kept_so_far = value + 1;
        }
        for Region { reads, writes, finds, least_bytes, .. } in &mut regions {
            for tensor in reads.iter_mut().chain(writes.iter_mut()) {
                let origin = subject.input(tensor.id).map(|input| phase.inputs[input]);
                let id = moved(tensor.id);
                tensor.id = origin.map_or(id, |origin| *ports.entry(origin).or_insert(id));
                if matches!(origin, Some(Origin::Kept(_)))
                    || (tensor.role == Role::Output && !is_last)
                {
                    tensor.role = Role::Intermediate;
                }
            }
            let is_written = |size: &&String| writes.iter().any(|tensor| tensor.name == **size);
            *finds = phase.finds.iter().map(|found| &found.0).filter(is_written).cloned().collect();
            let needed =
                reads.iter().filter(|x| x.role.is_given()).chain(writes.iter().filter(is_output));
            *least_bytes = total(needed.map(|tensor| tensor.bytes));
        }
        let cut = |cut: &fuse::Cut| fuse::Cut { value: moved(cut.value), ..*cut };
        planned.extend(code.code.cuts.iter().map(cut));
        unfused_bytes = subject.all_unfused_bytes().saturating_add(unfused_bytes);
        kernels.extend(regions);
        first += code.code.flow.values.len();
    }
    let written = kernels.iter().flat_map(|region| &region.writes).filter(is_output);
    Facts {
        sizes: sizes.named().map(|(name, value)| (name.to_owned(), value)).collect(),
        assumed_sizes: Vec::new(),
        loops: Vec::new(),
        cuts: cuts::of(&planned, &kept, &kernels),
        bytes: total(kernels.iter().map(|region| region.bytes)),
        unfused_bytes,
        least_bytes: total(written.map(|x| x.bytes).chain([super::traffic::given_bytes(&kernels)])),
        kernels,
    }
}

fn is_output(tensor: &&Tensor) -> bool {
    tensor.role == Role::Output
}
