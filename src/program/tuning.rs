//! Finds the fastest schedule by measurement. It turns one knob at a time, and keeps each turn that
//! beats the best so far in calls that alternate between the two.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use kfuse_ir::bind::Sizes;
use kfuse_ir::{ErrorKind, Inputs, Result};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Program;
use super::prepare::Request;
use crate::knobs::Knobs;
use crate::runtime::{Source, lock};
use crate::{Plan, Target};

/// A turn must save this share of the time, which is more than noise tends to.
const GAIN: f64 = 0.03;
const LEAST_CALLS: usize = 5;
const LEAST_TIME: Duration = Duration::from_millis(100);

/// One schedule that [`Program::tune`] has measured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// How it differs from the default, in words that may change between versions.
    pub settings: String,
    /// The median time of a call.
    pub time: Duration,
    /// Whether it is the best so far.
    pub is_best: bool,
    /// How many of the `total` variants have been looked at. Those that change nothing are skipped.
    pub done: usize,
    /// How many variants there are.
    pub total: usize,
}

/// What [`Program::tune`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The median time of a call with the default schedule.
    pub before: Duration,
    /// The same with the winner, measured beside it.
    pub after: Duration,
    /// How the winner differs from the default, in words that may change between versions.
    pub settings: String,
    /// How many variants were measured.
    pub tried: usize,
    /// Whether the time was enough for all variants.
    pub complete: bool,
    /// Whether the winner was stored in the cache, for other programs and processes.
    pub saved: bool,
}

/// A schedule in the contest, built.
struct Contestant {
    knobs: Knobs,
    program: Program,
}

impl Program {
    /// Times variants of the schedule on these inputs, and uses the fastest from then on for all
    /// sizes of their class. The cache remembers it for this graph and device. No result changes.
    ///
    /// It starts no new variant after `budget`, and calls `progress` after each one.
    pub fn tune<'a, T: Into<Source<'a>> + Clone>(
        &self,
        inputs: &Inputs<T>,
        budget: Duration,
        mut progress: impl FnMut(&Trial),
    ) -> Result<Tuning> {
        let start = Instant::now();
        let options = lock(&self.variants).options().clone();
        let enter = |knobs: Knobs| {
            let options = options.clone().pinned(knobs).cache(None);
            Ok(Contestant { knobs, program: Program::new(&self.graph, &self.device, &options)? })
        };
        let call = |program: &Program| {
            let (call, start) = (program.call().inputs(inputs.clone()), Instant::now());
            call.run_on_device().map(|_| start.elapsed())
        };
        let default = enter(Knobs::default())?;
        // A call with windows has further sizes.
        let Plan { graph, sizes, .. } = default.program.plan_of(inputs)?;
        let named = graph.sizes().iter().zip(sizes.values());
        let own = named.filter(|(name, _)| self.graph.sizes().contains(name));
        let sizes = Sizes::new(&self.graph, own.map(|(_, &value)| value).collect())?;
        let mut seen = FxHashSet::from_iter([self.fingerprint(&sizes, &options, default.knobs)?]);
        let turns: Vec<_> =
            Knobs::turns(options.family(Some(self.device.info())) == Target::Gpu).collect();
        let (mut best, mut tried, mut complete) = (None::<Contestant>, 0, true);
        for (done, &turn) in (1..).zip(&turns) {
            if start.elapsed() >= budget {
                complete = false;
                break;
            }
            let holder = best.as_ref().unwrap_or(&default);
            let knobs = holder.knobs.with(turn);
            if !seen.insert(self.fingerprint(&sizes, &options, knobs)?) {
                continue;
            }
            let challenge = enter(knobs).and_then(|rival: Contestant| {
                let mut times = race([&holder.program, &rival.program], call)?;
                // Among many variants, one wins once by luck.
                if wins(times) {
                    times = race([&holder.program, &rival.program], call)?;
                }
                Ok((rival, times))
            });
            let (rival, times) = match challenge {
                // The device has no room for this variant.
                Err(error) if error.kind() == ErrorKind::Device => continue,
                other => other?,
            };
            let (settings, total) = (knobs.to_string(), turns.len());
            progress(&Trial { settings, time: times[1], is_best: wins(times), done, total });
            best = if wins(times) { Some(rival) } else { best };
            tried += 1;
        }
        let winner = best.as_ref().unwrap_or(&default);
        let [before, after] = race([&default.program, &winner.program], call)?;
        let (knobs, after) = match best.is_some() && after < before {
            true => (winner.knobs, after),
            false => (default.knobs, before),
        };
        let saved = lock(&self.variants).adopt(&sizes, knobs);
        lock(&self.prepared).clear();
        Ok(Tuning { before, after, settings: knobs.to_string(), tried, complete, saved })
    }

    /// Tunes on a call's inputs, if the options ask for it and this class has no winner yet.
    pub(super) fn tune_first(&self, request: &Request, sizes: &Sizes) -> Result<()> {
        let mut variants = lock(&self.variants);
        let budget = variants.options().tune;
        let Some(budget) = budget.filter(|_| variants.tuned(sizes).is_none()) else {
            return Ok(());
        };
        drop(variants);
        let names = self.graph.inputs().iter().map(|port| port.name());
        let inputs: Inputs<Source> = names.zip(request.sources.iter().cloned()).collect();
        let named = self.graph.sizes().iter().zip(sizes.values());
        let inputs = named.fold(inputs, |inputs, (name, &value)| inputs.size(name, value as usize));
        match self.tune(&inputs, budget, |_| {}) {
            // The call itself reports that, in its own time.
            Err(error) if error.kind() == ErrorKind::IndexOutOfRange => Ok(()),
            other => other.map(drop),
        }
    }

    /// Equal for settings that make the same kernels and launches.
    fn fingerprint(&self, sizes: &Sizes, options: &crate::Options, knobs: Knobs) -> Result<u64> {
        let options = options.clone().pinned(knobs);
        let Plan { code, .. } =
            Plan::of(&self.graph, sizes.clone(), Some(self.device.info()), &options)?;
        let grids: Vec<usize> =
            code.launches.iter().map(|launch| code.work_items(launch, sizes)).collect();
        Ok(FxBuildHasher.hash_one((&code.source, grids)))
    }
}

fn wins([holder, rival]: [Duration; 2]) -> bool {
    rival < holder.mul_f64(1.0 - GAIN)
}

/// The median time of each program, from calls in turn, so that both meet the same noise.
fn race(
    programs: [&Program; 2],
    call: impl Fn(&Program) -> Result<Duration>,
) -> Result<[Duration; 2]> {
    // The first call builds.
    programs.iter().try_for_each(|program| call(program).map(drop))?;
    let (mut times, start) = ([Vec::new(), Vec::new()], Instant::now());
    while times[0].len() < LEAST_CALLS || start.elapsed() < LEAST_TIME {
        for (times, program) in times.iter_mut().zip(programs) {
            times.push(call(program)?);
        }
    }
    Ok(times.map(super::profile::median))
}
