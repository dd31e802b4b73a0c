//! Takes the measurements of a [`Profile`].

use std::time::{Duration, Instant};

use kfuse_ir::{DType, ErrorKind, Graph, Inputs, Result};
use rustc_hash::FxHashMap;

use super::Program;
use crate::Plan;
use crate::explain::{Profile, Timed};
use crate::runtime::{Source, lock};

const LEAST_CALLS: usize = 3;
const LEAST_TIME: Duration = Duration::from_millis(200);
/// A larger copy is no slower for each byte.
const LARGEST_COPY: u64 = 256 << 20;

impl Program {
    /// Counts and times each kernel, and each operation as a kernel of its own, on these inputs.
    /// Times are medians by the device's clock.
    pub fn profile<'a, T: Into<Source<'a>> + Clone>(&self, inputs: &Inputs<T>) -> Result<Profile> {
        let fused = self.timed(inputs)?;
        let options = lock(&self.variants).options().clone();
        let unfused =
            Program::new(&self.graph, &self.device, &options.clone().fuse(false).untuned());
        let unfused = match unfused.and_then(|program| program.timed(inputs)) {
            // Its intermediates can outgrow a device that the fused graph fits.
            Err(error) if error.kind() == ErrorKind::Device => None,
            other => Some(other?),
        };
        let copy = Graph::parse("input x: f32[n]\noutput y = x")?;
        let copy = Program::new(&copy, &self.device, &options.untuned())?;
        let mut known = FxHashMap::default();
        Profile::new(&self.device.info().name, &fused, unfused.as_ref(), |bytes| {
            let bytes = bytes.clamp(8, LARGEST_COPY).next_power_of_two();
            if let Some(&rate) = known.get(&bytes) {
                return Ok(rate);
            }
            let x = self.device.zeros(DType::F32, &[bytes as usize / 8])?;
            let time = copy.timed(&Inputs::<&_>::from([("x", &x)]))?.times[0];
            Ok(*known.entry(bytes).or_insert(bytes as f64 / time.as_nanos().max(1) as f64))
        })
    }

    /// The plan that a call with these inputs runs, which it builds.
    pub(super) fn plan_of<'a, T: Into<Source<'a>> + Clone>(
        &self,
        inputs: &Inputs<T>,
    ) -> Result<Plan> {
        self.call().inputs(inputs.clone()).plan()
    }

    fn timed<'a, T: Into<Source<'a>> + Clone>(&self, inputs: &Inputs<T>) -> Result<Timed> {
        let call = || self.call().inputs(inputs.clone()).time_launches();
        // The first call builds.
        let mut samples = vec![Vec::new(); call()?.len()];
        let (mut calls, start) = (0, Instant::now());
        while calls < LEAST_CALLS || start.elapsed() < LEAST_TIME {
            samples.iter_mut().zip(call()?).for_each(|(samples, time)| samples.push(time));
            calls += 1;
        }
        Ok(Timed { plan: self.plan_of(inputs)?, times: samples.into_iter().map(median).collect() })
    }
}

pub(super) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}
