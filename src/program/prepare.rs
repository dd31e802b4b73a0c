//! All that follows from the shapes and the layout of a call's tensors. A program remembers it, so
//! a repeated call solves and evaluates nothing.

use std::sync::{Arc, OnceLock};

use kfuse_ir::bind::{Sizes, Typed, out_of_range};
use kfuse_ir::graph::Body;
use kfuse_ir::strided::StridePatterns;
use kfuse_ir::{Error, ErrorKind, Graph, Result};

use super::call::{Gate, Wait};
use super::precheck::PrecheckPlan;
use super::variants::{Demand, Variant};
use super::{Program, invalid};
use crate::kernel::Site;
use crate::plan::{Code, Layout};
use crate::runtime::{
    ALIGNMENT, Destination, FaultDecoder, Report, STOP, Source, Staging, interrupted, lock,
};

/// A program that has met more distinct calls than this starts afresh. It keeps its builds.
const REMEMBERED: usize = 256;
/// A core takes about 20 ms over this much effort, and up to a second with an awkward kernel.
const LONG_EFFORT: f64 = 5e8;

pub(super) struct Prepared {
    pub variant: Arc<Variant>,
    /// Those that the kernels take.
    pub sizes: Sizes,
    /// The shape of each output.
    pub shapes: Vec<Vec<usize>>,
    /// The work-items of each launch, and the size of its groups.
    pub grids: Vec<[usize; 2]>,
    /// The bytes of each slot for intermediates.
    pub scratch: Vec<usize>,
    /// For each input, the output that is written over it.
    pub overwritten_by: Vec<Option<usize>>,
    /// For each output, the input that it replaces.
    pub replaces: Vec<Option<usize>>,
    /// Present if a launch checks indices.
    pub decoder: Option<FaultDecoder>,
    pub precheck: OnceLock<PrecheckPlan>,
    pub wait: Wait,
}

/// The tensors of a call, in the order of the graph's ports.
pub(super) struct Request<'r, 'a> {
    pub sources: &'r [Source<'a>],
    pub destinations: &'r [Option<Destination<'a>>],
    /// Positions among the graph's sizes, and values.
    pub sizes: &'r [(usize, usize)],
    /// In order, the inputs that an output replaces, each with that output.
    pub replaced: &'r [(usize, usize)],
    pub staging: &'r Staging<'a>,
    pub gate: Gate<'a>,
}

impl Request<'_, '_> {
    /// The strides that kernels read an input with. One that is replaced is copied densely first.
    fn strides(&self, input: usize) -> Option<&[isize]> {
        let strides = self.staging.strides(&self.sources[input]);
        strides.filter(|_| self.replaced.binary_search_by_key(&input, |pair| pair.0).is_err())
    }

    /// Whether a tensor starts further into its buffer, and whether one is poorly aligned there.
    fn placement(&self) -> (bool, bool) {
        let written = self.destinations.iter().flatten().map(Destination::byte_range);
        let regions = self.sources.iter().map(Source::byte_range).chain(written);
        let shifted = self.sources.iter().any(|source| self.staging.shifts(source));
        regions.filter(|byte_range| byte_range.device().is_some()).fold(
            (shifted, false),
            |so_far, byte_range| {
                let aligned = byte_range.provenance().start.is_multiple_of(ALIGNMENT);
                (so_far.0 || byte_range.offset() > 0, so_far.1 || !aligned)
            },
        )
    }

    /// Numbers that are equal for two calls only if they are prepared alike.
    fn write_key(&self, key: &mut Vec<i64>) {
        let (shifted, unaligned) = self.placement();
        key.clear();
        key.extend([shifted, unaligned].map(i64::from));
        for pairs in [self.sizes, self.replaced] {
            key.push(pairs.len() as i64);
            key.extend(pairs.iter().flat_map(|&(a, b)| [a as i64, b as i64]));
        }
        for (input, source) in self.sources.iter().enumerate() {
            let (shape, strides) = (source.signature().1, self.strides(input));
            key.extend([shape.len() as i64, strides.is_some().into()]);
            key.extend(shape.iter().map(|&length| length as i64));
            key.extend(strides.into_iter().flatten().map(|&stride| stride as i64));
        }
    }

    fn check_destinations(&self, graph: &Graph, shapes: &[Vec<usize>]) -> Result<()> {
        for ((port, shape), destination) in
            graph.outputs().iter().zip(shapes).zip(self.destinations)
        {
            let Some(given) = destination.as_ref().map(Destination::source) else { continue };
            if given.signature() != (port.dtype(), &shape[..]) {
                let (name, dtype) = (port.name(), port.dtype());
                return Err(invalid(format!(
                    "output `{name}` is {dtype}{shape:?}, but its destination is {given:?}"
                )));
            }
        }
        Ok(())
    }
}

impl Program {
    /// `check` may refuse the shapes of the outputs, before anything is built. `key` only saves
    /// allocating.
    pub(super) fn prepare(
        &self,
        request: &Request,
        key: &mut Vec<i64>,
        check: impl Fn(&[Vec<usize>]) -> Result<()>,
    ) -> Result<Arc<Prepared>> {
        let graph = &self.graph;
        let check = |shapes: &[Vec<usize>]| {
            check(shapes).and_then(|()| request.check_destinations(graph, shapes))
        };
        request.write_key(key);
        let takes_provisional = !request.gate.needs_final;
        let known = lock(&self.prepared).get(&key[..]).cloned();
        if let Some(known) = known.as_ref().filter(|x| x.variant.serves_again(takes_provisional)) {
            return check(&known.shapes).map(|()| known.clone());
        }

        let given: Vec<_> =
            request.sizes.iter().map(|&(size, n)| (graph.sizes()[size].clone(), n)).collect();
        let shapes: Vec<_> = request.sources.iter().map(|x| Some(x.signature().1)).collect();
        let sizes = Sizes::solve(graph, &given, &shapes, None)?;
        let shapes: Vec<_> = graph.outputs().iter().map(|port| sizes.shape(port.shape())).collect();
        check(&shapes)?;
        self.tune_first(request, &sizes)?;

        let strided = request.sources.iter().enumerate().filter_map(|(input, source)| {
            Some((input, source.signature().1, request.strides(input)?))
        });
        let (shifted, unaligned) = request.placement();
        let layout = Layout { shifted, unaligned, replaced: request.replaced.to_vec() };
        let (patterns, strides) = StridePatterns::new(graph, strided);
        let demand = Demand { patterns, strides, layout, pinned: self.pinned, takes_provisional };
        let may_build = || request.gate.pass(Wait::Build);
        let (variant, sizes) = lock(&self.variants).get(&sizes, demand, may_build)?;
        let cores = self.device.info().compute_units;
        let prepared = Arc::new(Prepared::new(variant, sizes, shapes, cores));

        let mut all = lock(&self.prepared);
        if all.len() >= REMEMBERED {
            all.clear();
        }
        all.insert(key[..].into(), prepared.clone());
        Ok(prepared)
    }
}

impl Prepared {
    fn new(variant: Arc<Variant>, sizes: Sizes, shapes: Vec<Vec<usize>>, cores: usize) -> Prepared {
        let Variant { graph, code, .. } = &*variant;
        let mut overwritten_by = vec![None; graph.inputs().len()];
        code.in_place.iter().for_each(|&(input, output)| overwritten_by[input] = Some(output));
        let mut replaces = vec![None; shapes.len()];
        code.layout.replaced.iter().for_each(|&(input, output)| replaces[output] = Some(input));
        let decoder = code.launches.iter().any(|launch| launch.checks).then(|| -> FaultDecoder {
            let (graph, code, sizes) = (graph.clone(), code.clone(), sizes.clone());
            Arc::new(move |report| bad_index(report, &graph, &code, &sizes))
        });
        Prepared {
            wait: if code.effort(&sizes) > LONG_EFFORT * cores as f64 {
                Wait::LongKernels
            } else {
                Wait::BriefKernels
            },
            grids: (code.launches.iter())
                .map(|launch| [code.work_items(launch, &sizes), launch.group_size()])
                .collect(),
            scratch: code.slots.scratch.iter().map(|slot| slot.size(&sizes)).collect(),
            variant,
            sizes,
            shapes,
            overwritten_by,
            replaces,
            decoder,
            precheck: OnceLock::new(),
        }
    }
}

/// A kernel reports a bad index as an `int` for its gather or scatter, counted from 1, and then a `long`.
fn bad_index(report: &Report, graph: &Graph, code: &Code, sizes: &Sizes) -> Error {
    let site: u32 = bytemuck::pod_read_unaligned(&report[..4]);
    let index: u64 = bytemuck::pod_read_unaligned(&report[8..]);
    if site == STOP {
        return interrupted();
    }
    let (flow, id) = (&code.flow, code.flow.values.keys().nth((site as usize).wrapping_sub(1)));
    let in_flow = id.and_then(|id| {
        let (length, name) =
            (flow.indexed_length(id)?.clone(), Body::of(graph).describe(flow.origins[id].0));
        Some(Site { name, length, is_signed: flow[flow[id].args[1]].dtype.is_signed() })
    });
    let Some(site) = in_flow.as_ref().or(code.sites.get(site.wrapping_sub(Site::FIRST) as usize))
    else {
        // A driver that has failed may drop the command that clears the report.
        return Error::new(ErrorKind::Device, "the device wrote a report that no kernel makes");
    };
    let index = if site.is_signed { i128::from(index as i64) } else { index.into() };
    out_of_range(&site.name, index, sizes.eval(&site.length))
}
