//! Says why kernels are apart, and what that costs.

use rustc_hash::FxHashMap;

use super::{Cut, Region, Role, Tensor, total};
use crate::flow::ValueId;
use crate::fuse::{self, Reason};

/// A kernel's position, and a tensor as that kernel uses it.
type Use<'a> = (usize, &'a Tensor);

const SHARED_INPUT: &str =
    "these kernels read it again, as they need other loops or an earlier kernel's results";

const FOUND_SIZE: &str =
    "it goes toward a size, which the host must know before its user can start";

/// The planner's cuts, the values that are `kept` for a later phase, and then the inputs that several
/// kernels read.
pub(super) fn of(planned: &[fuse::Cut], kept: &[ValueId], kernels: &[Region]) -> Vec<Cut> {
    let uses = |tensors: fn(&Region) -> &[Tensor]| {
        let each = kernels.iter().enumerate();
        each.flat_map(move |(index, region)| tensors(region).iter().map(move |x| (index, x)))
    };
    let writers: FxHashMap<_, Use> = uses(|r| &r.writes).map(|write| (write.1.id, write)).collect();
    let mut readers = FxHashMap::<ValueId, Vec<Use>>::default();
    uses(|r| &r.reads).for_each(|read| readers.entry(read.1.id).or_default().push(read));
    let planned = planned.iter().filter(|cut| !kept.contains(&cut.value));
    let reasons = planned.map(|cut| (cut.value, describe(cut.reason)));
    let reasons = reasons.chain(kept.iter().map(|&id| (id, ("found_size", FOUND_SIZE.to_owned()))));
    let stored =
        reasons.filter_map(|(id, reason)| Some(cut(*writers.get(&id)?, readers.get(&id)?, reason)));
    // Kernels that share an input have nothing stored between them, and still cost a read each.
    let given = uses(|r| &r.reads).filter(|read| read.1.role.is_given());
    let shared = given.filter_map(|read| match &readers[&read.1.id][..] {
        [first, later @ ..] if first.0 == read.0 && !later.is_empty() => {
            Some(cut(read, later, ("shared_input", SHARED_INPUT.to_owned())))
        }
        _ => None,
    });
    stored.chain(shared).collect()
}

fn cut((from, tensor): Use, reads: &[Use], (reason, detail): (&'static str, String)) -> Cut {
    let written = if tensor.role == Role::Intermediate { tensor.bytes } else { 0 };
    Cut {
        id: tensor.id,
        value: tensor.name.clone(),
        from,
        to: reads.iter().map(|read| read.0).collect(),
        reason,
        detail,
        bytes: total(reads.iter().map(|read| read.1.bytes).chain([written])),
    }
}

/// The reason's name in JSON, and its words.
fn describe(reason: Reason) -> (&'static str, String) {
    let (name, words) = match reason {
        Reason::Recomputation(times) => {
            let times = if times < 100.0 {
                format!("about {times:.0} times")
            } else {
                "many times".to_owned()
            };
            return (
                "recomputation",
                format!(
                    "fused, each element would be computed {times}, which costs more than storing it"
                ),
            );
        }
        Reason::Parallelism => {
            ("parallelism", "fused, the kernel would have work for too few cores")
        }
        Reason::LoopOrder => {
            ("loop_order", "its reduction needs another order of loops than its user has")
        }
        Reason::Layout => (
            "layout",
            "its user would read the operands against their order in memory, or while it overwrites them, or needs them whole",
        ),
        Reason::Packing => {
            ("packing", "a matrix product reads it many times, and gains by this order in memory")
        }
        Reason::Partial => (
            "split_reduction",
            "the reduction is shared among cores, and a later kernel folds their results",
        ),
        Reason::Output => {
            ("output", "it is an output, and this user cannot be in the kernel that writes it")
        }
        Reason::Product => {
            ("product", "a matrix product runs in tiles, which its user's loops do not suit")
        }
        Reason::Irregular => (
            "irregular",
            "a scatter, a sort and the positions of a mask each have a kernel, and are whole only at its end",
        ),
        Reason::KernelSize => {
            ("kernel_size", "the kernel is as long as a driver builds in good time")
        }
        Reason::Arguments => ("arguments", "the kernel has as many buffers as the device allows"),
        Reason::PrivateMemory => {
            ("private_memory", "the scan is read out of order, and its row cannot be kept")
        }
        Reason::Indexing => ("indexing", "the index arithmetic would grow too large"),
        Reason::Asked => ("unfused", "fusion is turned off"),
    };
    (name, words.to_owned())
}
