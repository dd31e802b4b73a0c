//! Finds the launch from which an input is no longer needed, so that an output may take its place.
//! The `in-place` pass then decides whether that launch can write it there.

use kfuse_ir::op::Op;
use rustc_hash::FxHashMap;

use crate::flow::{Flow, Step, ValueId};
use crate::region::Region;

/// By output, the inputs whose place the caller would have it take.
pub(super) struct Candidates(FxHashMap<ValueId, Candidate>);

struct Candidate {
    ports: (usize, usize),
    input: ValueId,
    /// The first launch that may overwrite the input: the last that reads it.
    from: usize,
}

impl Candidates {
    /// `replaced` has pairs of an input's and an output's position.
    pub fn new(flow: &Flow, regions: &[Region], replaced: &[(usize, usize)]) -> Candidates {
        if replaced.is_empty() {
            return Candidates(FxHashMap::default());
        }
        let inputs = flow.values.iter().filter_map(|(id, value)| {
            if let Step::Op(Op::Input(position)) = value.step { Some((position, id)) } else { None }
        });
        let inputs: FxHashMap<usize, ValueId> = inputs.collect();
        let reads = regions.iter().enumerate().flat_map(|(number, region)| {
            region.loaded().into_iter().map(move |value| (value, number))
        });
        let last_read: FxHashMap<ValueId, usize> = reads.collect();
        let candidates = replaced.iter().filter_map(|&ports| {
            let (input, output) = (*inputs.get(&ports.0)?, flow.outputs[ports.1]?);
            // A scatter works on its first operand, which is what is written over the input.
            let is_scatter = matches!(flow[output].step, Step::Scatter { .. });
            let output = if is_scatter { flow[output].args[0] } else { output };
            let from = last_read.get(&input).copied().unwrap_or(0);
            (flow[input].dtype == flow[output].dtype)
                .then_some((output, Candidate { ports, input, from }))
        });
        Candidates(candidates.collect())
    }

    /// The inputs that launch `number` may overwrite, each with the output that would do so.
    pub fn open_to(&self, number: usize, region: &Region) -> Vec<(ValueId, ValueId)> {
        let candidates = region.stored().filter_map(|output| Some((self.0.get(&output)?, output)));
        candidates
            .filter(|(candidate, _)| number >= candidate.from)
            .map(|(candidate, output)| (candidate.input, output))
            .collect()
    }

    /// The positions of an output and of the input that it replaces, the input's first.
    pub fn ports(&self, output: ValueId) -> (usize, usize) {
        self.0[&output].ports
    }
}
