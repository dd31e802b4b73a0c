//! Proves where an output can be written over an input. What it cannot prove, it refuses.
//!
//! No later launch may read the input. The launch that writes the output may read each element only
//! in the work-item that overwrites it, and before it does.

use kfuse_ir::op::{MapOp, Op};
use rustc_hash::FxHashMap;

use crate::fuse::{Flow, Inst, Nest, Operation, Step, ValueId};
use crate::index::Index;
use crate::schedule::{Item, Loop, Schedule};

/// The outputs that may yet take an input's place, and those that do.
pub(super) struct InPlace {
    wishes: FxHashMap<ValueId, Wish>,
    /// Pairs of an input's and an output's position.
    pub granted: Vec<(usize, usize)>,
}

struct Wish {
    ports: (usize, usize),
    input: ValueId,
    /// The first launch that may overwrite the input: the last that reads it.
    from: usize,
}

impl InPlace {
    pub fn new(flow: &Flow, regions: &[Nest], replaced: &[(usize, usize)]) -> InPlace {
        let mut wishes = FxHashMap::default();
        if !replaced.is_empty() {
            let inputs = flow.values.iter().filter_map(|(id, value)| match value.step {
                Step::Op(Op::Input(position)) => Some((position, id)),
                _ => None,
            });
            let inputs: FxHashMap<usize, ValueId> = inputs.collect();
            let reads = regions.iter().enumerate().flat_map(|(number, nest)| {
                nest.loaded().into_iter().map(move |value| (value, number))
            });
            let last_read: FxHashMap<ValueId, usize> = reads.collect();
            wishes.extend(replaced.iter().filter_map(|&ports| {
                let (input, output) = (*inputs.get(&ports.0)?, flow.outputs[ports.1]?);
                let from = last_read.get(&input).copied().unwrap_or(0);
                (flow[input].dtype == flow[output].dtype)
                    .then_some((output, Wish { ports, input, from }))
            }));
        }
        InPlace { wishes, granted: Vec::new() }
    }

    /// The ports of the outputs that launch `number` can write in place, and the two values of
    /// each. Drops from the schedule the stores that would then change nothing.
    pub fn decide(
        &self,
        number: usize,
        schedule: &mut Schedule,
        writes: &[ValueId],
    ) -> Vec<((usize, usize), [ValueId; 2])> {
        let mut granted = Vec::new();
        for (&output, wish) in writes.iter().filter_map(|value| self.wishes.get_key_value(value)) {
            if number >= wish.from && is_safe(schedule, wish.input, output) {
                ease(&mut schedule.body, &schedule.nest, wish.input, output);
                granted.push((wish.ports, [wish.input, output]));
            }
        }
        granted
    }
}

/// A load or a store, with the loops around it.
struct Touch<'a> {
    offset: &'a Index,
    loops: Vec<&'a Loop>,
    /// Its place in the order of the source text.
    rank: usize,
}

fn is_safe(schedule: &Schedule, input: ValueId, output: ValueId) -> bool {
    let nest = &schedule.nest;
    let (mut loads, mut stores, mut rank) = (Vec::new(), Vec::new(), 0);
    let (mut rests, mut loops) = (vec![schedule.body.iter()], Vec::new());
    while let Some(rest) = rests.last_mut() {
        rank += 1;
        match rest.next() {
            None => _ = (rests.pop(), loops.pop()),
            Some(Item::Loop(inner)) => {
                rests.push(inner.body.iter());
                loops.push(inner);
            }
            Some(Item::Compute(id)) => match &nest.insts[*id].op {
                // A product reads whole rows and columns.
                Operation::Corner(value, _) if *value == input => return false,
                Operation::Load(value, offset) if *value == input => {
                    loads.push(Touch { offset, loops: loops.clone(), rank })
                }
                _ => {}
            },
            Some(Item::Store { value, offset, .. }) if *value == output => {
                stores.push(Touch { offset, loops: loops.clone(), rank })
            }
            Some(_) => {}
        }
    }
    loads.is_empty()
        || (!stores.is_empty()
            && stores.iter().all(|store| {
                has_one_visitor(schedule, store) && loads.iter().all(|load| precedes(load, store))
            }))
}

/// Whether each point of the store's loops is visited by one work-item only, and once in a pass.
fn has_one_visitor(schedule: &Schedule, store: &Touch) -> bool {
    schedule.crew().is_none_or(|crew| {
        // Outside a sweep every member loads, and only one stores.
        let swept = |inner: &&Loop| crew.sweeps.iter().any(|sweep| sweep.vars[0] == inner.var);
        // Spare members of a scan, and spare teams at a barrier, repeat the last one's loads.
        let has_spares = crew.scans || (crew.barriers && crew.group > crew.team);
        !has_spares && (crew.team == 1 || store.loops.iter().any(swept))
    })
}

/// Whether no element is loaded after it is stored. A store meets each element at one point of its
/// loops, so a load at the same offset in the same loops meets it at that point too.
fn precedes(load: &Touch, store: &Touch) -> bool {
    let pairs = || load.loops.iter().zip(&store.loops);
    // Two pieces of a loop have no point in common.
    let apart = |(a, b): (&&Loop, &&Loop)| {
        let is_natural = |dim: kfuse_ir::Dim| dim.as_constant().is_some_and(|n| n >= 0);
        is_natural(&a.range.0 - &b.range.1) || is_natural(&b.range.0 - &a.range.1)
    };
    load.offset == store.offset
        && load.loops.len() == store.loops.len()
        && pairs().all(|(a, b)| a.var == b.var)
        && (load.rank < store.rank || pairs().any(apart))
}

/// Drops the stores of elements that are already there. The others go through the cache, where the
/// load has just put their lines.
fn ease(items: &mut Vec<Item>, nest: &Nest, input: ValueId, output: ValueId) {
    let is_read = nest.loaded().contains(&input);
    let mut bodies = vec![items];
    while let Some(items) = bodies.pop() {
        items.retain_mut(|item| match item {
            Item::Store { value, inst, offset, stream } if *value == output => {
                *stream &= !is_read;
                nest.insts[origin(nest, *inst)].op != Operation::Load(input, offset.clone())
            }
            _ => true,
        });
        bodies.extend(items.iter_mut().filter_map(|item| match item {
            Item::Loop(inner) => Some(&mut inner.body),
            _ => None,
        }));
    }
}

/// The instance that this one passes on, through choices whose condition is a constant.
fn origin(nest: &Nest, mut id: Inst) -> Inst {
    while let (Operation::Map(MapOp::Where), [condition, yes, no]) =
        (&nest.insts[id].op, &nest.insts[id].args[..])
        && let Operation::Constant(truth) = nest.insts[*condition].op
    {
        id = if truth.bits() != 0 { *yes } else { *no };
    }
    id
}
