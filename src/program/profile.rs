//! Takes the measurements of a [`Profile`].

use std::time::Duration;

use kfuse_ir::{Inputs, Result};
use rustc_hash::FxHashMap;

use super::Program;
use super::timing::{Sampling, copy_graph, copy_input, lacks_room};
use crate::explain::{Profile, Timed};
use crate::runtime::Source;

const SAMPLING: Sampling = Sampling { warm_up: 1, rounds: 3, time: Duration::from_millis(200) };
/// A larger copy is no slower for each byte.
const LARGEST_COPY: u64 = 256 << 20;

impl Program {
    /// Counts and times each kernel, and each operation as a kernel of its own, on these inputs.
    /// Times are medians by the device's clock.
    pub fn profile<'a, T: Into<Source<'a>> + Clone>(&self, inputs: &Inputs<T>) -> Result<Profile> {
        let Some(phased) = self.split_for(inputs)? else { return self.profile_phase(inputs) };
        let (each, _) = phased.each(self, inputs, |phase, inputs| phase.profile_phase(inputs))?;
        Ok(each.into_iter().reduce(Profile::followed_by).expect("there are phases"))
    }

    fn profile_phase<'a, T: Into<Source<'a>> + Clone>(
        &self,
        inputs: &Inputs<T>,
    ) -> Result<Profile> {
        let fused = self.timed(inputs)?;
        let options = self.options.clone().untuned();
        let unfused = Program::phase(&self.graph, &self.device, &options.clone().fuse(false));
        let unfused = match unfused.timed(inputs) {
            Err(error) if lacks_room(&error) => None,
            other => Some(other?),
        };
        let copy = Program::new(&copy_graph(), &self.device, &options)?;
        let mut known = FxHashMap::default();
        Profile::new(&self.device.info().name, &fused, unfused.as_ref(), |bytes| {
            let bytes = bytes.min(LARGEST_COPY).next_power_of_two();
            if let Some(&rate) = known.get(&bytes) {
                return Ok(rate);
            }
            let x = copy_input(&self.device, bytes)?;
            let time = copy.timed(&Inputs::<&_>::from([("x", &x)]))?.times[0];
            let moved = 2 * x.shape()[0] * x.dtype().bytes();
            Ok(*known.entry(bytes).or_insert(moved as f64 / time.as_nanos() as f64))
        })
    }

    fn timed<'a, T: Into<Source<'a>> + Clone>(&self, inputs: &Inputs<T>) -> Result<Timed> {
        let call = || self.call().inputs(inputs.clone());
        let (times, _) = SAMPLING.medians(|| call().time_launches())?;
        Ok(Timed { plan: call().code()?, times })
    }
}
