//! Finds the fastest schedule by measurement. It changes one knob at a time, and keeps each change that
//! beats the best so far in calls that alternate between the two.

use std::hash::BuildHasher;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kfuse_ir::bind::Sizes;
use kfuse_ir::{ErrorKind, Inputs, Result};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Program;
use super::prepare::Request;
use super::timing::{Sampling, lacks_room};
use super::variants::Variants;
use crate::Target;
use crate::knobs::Knobs;
use crate::plan::SizedCode;
use crate::runtime::{Source, lock};

/// A change must save this share of the time, which is more than noise tends to.
const GAIN: f64 = 0.03;
const SAMPLING: Sampling = Sampling { warm_up: 1, rounds: 5, time: Duration::from_millis(100) };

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
    /// Whether all variants were looked at.
    pub complete: bool,
    /// Whether the winner was stored in the cache, for other programs and processes.
    pub saved: bool,
}

impl Tuning {
    /// With what was found for the next phase.
    fn followed_by(self, next: Tuning) -> Tuning {
        Tuning {
            before: self.before + next.before,
            after: self.after + next.after,
            settings: format!("{}, then {}", self.settings, next.settings),
            tried: self.tried + next.tried,
            complete: self.complete && next.complete,
            saved: self.saved && next.saved,
        }
    }
}

impl Program {
    /// Times variants of the schedule on these inputs, and uses the fastest from then on for all
    /// sizes of their class. The cache remembers it for this graph and device. No result changes.
    ///
    /// It starts no new variant after `budget`. `progress` hears of each one, and may end the
    /// search there.
    pub fn tune<'a, T: Into<Source<'a>> + Clone>(
        &self,
        inputs: &Inputs<T>,
        budget: Duration,
        mut progress: impl FnMut(&Trial) -> ControlFlow<()>,
    ) -> Result<Tuning> {
        let Some(phased) = self.split_for(inputs)? else {
            return self.tune_phase(inputs, budget, progress);
        };
        let (start, mut left, mut is_stopped) =
            (Instant::now(), phased.programs.len() as u32, false);
        let (each, _) = phased.each(self, inputs, |phase, inputs| {
            let share = if is_stopped {
                Duration::ZERO
            } else {
                budget.saturating_sub(start.elapsed()) / left
            };
            left -= 1;
            phase.tune_phase(inputs, share, |trial| {
                let flow = progress(trial);
                is_stopped |= flow.is_break();
                flow
            })
        })?;
        Ok(each.into_iter().reduce(Tuning::followed_by).expect("there are phases"))
    }

    fn tune_phase<'a, T: Into<Source<'a>> + Clone>(
        &self,
        inputs: &Inputs<T>,
        budget: Duration,
        mut progress: impl FnMut(&Trial) -> ControlFlow<()>,
    ) -> Result<Tuning> {
        let (start, Program { graph, device, .. }) = (Instant::now(), self);
        // The losers' binaries are of no use to the cache, nor to this program.
        let options = self.options.clone().untuned().cache(None).background_builds(false);
        let variants = Arc::new(Mutex::new(Variants::new(graph, device, &options)));
        let enter = |knobs| Program {
            pinned: Some(knobs),
            ..Program::unbuilt(graph, device, &options, variants.clone())
        };
        let plan = |knobs| enter(knobs).call().inputs(inputs.clone()).code();
        // Calls that alternate meet the same noise.
        let race = |pair: [Knobs; 2]| -> Result<[Duration; 2]> {
            let time = |program: &Program| {
                let (call, start) = (program.call().inputs(inputs.clone()), Instant::now());
                call.run_on_device().map(|_| start.elapsed())
            };
            let [first, second] = pair.map(enter);
            let (times, _) = SAMPLING.medians(|| Ok([time(&first)?, time(&second)?]))?;
            Ok([times[0], times[1]])
        };
        let default = Knobs::default();
        let usual = plan(default)?;
        let mut seen = FxHashSet::from_iter([fingerprint(&usual)?]);
        let mut challenge = |holder, rival| -> Result<_> {
            if !seen.insert(fingerprint(&plan(rival)?)?) {
                return Ok(None);
            }
            let times = race([holder, rival])?;
            // Among many variants, one wins once by luck.
            Ok(Some(if wins(times) { race([holder, rival])? } else { times }))
        };
        let changes: Vec<_> =
            Knobs::alternatives(options.family(Some(device.info())) == Target::Gpu).collect();
        let (mut best, mut tried, mut done, total) = (default, 0, 0, changes.len());
        while done < total && start.elapsed() < budget {
            let rival = best.with(changes[done]);
            done += 1;
            let times = match challenge(best, rival) {
                Ok(Some(times)) => times,
                Err(error) if !lacks_room(&error) => return Err(error),
                _ => continue,
            };
            let (settings, is_best) = (rival.to_string(), wins(times));
            (best, tried) = (if is_best { rival } else { best }, tried + 1);
            if progress(&Trial { settings, time: times[1], is_best, done, total }).is_break() {
                break;
            }
        }
        let [before, after] = race([default, best])?;
        let (best, after) =
            if best != default && after < before { (best, after) } else { (default, before) };
        // A call with windows has further sizes.
        let named = usual.graph.sizes().iter().zip(usual.sizes.values());
        let own = named.filter(|(name, _)| graph.sizes().contains(name));
        let sizes = Sizes::new(graph, own.map(|(_, &value)| value).collect())?;
        let saved = lock(&self.variants).adopt(&sizes, best);
        lock(&self.prepared).clear();
        let (settings, complete) = (best.to_string(), done == total);
        Ok(Tuning { before, after, settings, tried, complete, saved })
    }

    /// Tunes on a call's inputs, if the options ask for it and this class has no winner yet.
    pub(super) fn tune_first(&self, request: &Request, sizes: &Sizes) -> Result<()> {
        let is_new = |_: &_| lock(&self.variants).tuned(sizes).is_none();
        let Some(budget) = self.options.tune.filter(is_new) else { return Ok(()) };
        // An earlier call's bad index must not pass for one of these inputs, below.
        self.device.report_own()?;
        let names = self.graph.inputs().iter().map(|port| port.name());
        let inputs: Inputs<Source> = names.zip(request.sources.iter().cloned()).collect();
        let named = self.graph.sizes().iter().zip(sizes.values());
        let inputs = named.fold(inputs, |inputs, (name, &value)| inputs.size(name, value as usize));
        match self.tune_phase(&inputs, budget, |_| ControlFlow::Continue(())) {
            // The call itself reports that, in its own time.
            Err(error) if error.kind() == ErrorKind::IndexOutOfRange => Ok(()),
            other => other.map(drop),
        }
    }
}

/// Equal for plans with the same kernels and launches.
fn fingerprint(SizedCode { code, sizes, .. }: &SizedCode) -> Result<u64> {
    let grids: Vec<_> = code.launches.iter().map(|launch| code.work_items(launch, sizes)).collect();
    Ok(FxBuildHasher.hash_one((code.text()?, grids)))
}

fn wins([holder, rival]: [Duration; 2]) -> bool {
    rival < holder.mul_f64(1.0 - GAIN)
}
