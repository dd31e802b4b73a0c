//! What tuning, profiles and the command's `bench` share: how calls are sampled, and the copy that
//! speeds are compared with.

use std::time::{Duration, Instant};

use kfuse_ir::{DType, Error, ErrorKind, Graph, Result};

use crate::runtime::{Device, DeviceTensor};

/// The least that a measurement takes.
#[derive(Clone, Copy)]
pub struct Sampling {
    /// The rounds that are not counted. The first one builds.
    pub warm_up: usize,
    /// The rounds that are.
    pub rounds: usize,
    /// How long those last.
    pub time: Duration,
}

impl Sampling {
    /// Repeats `round`, which times the same few things each time. Gives the median of each, and
    /// the number of rounds.
    pub fn medians<T: IntoIterator<Item = Duration>>(
        self,
        mut round: impl FnMut() -> Result<T>,
    ) -> Result<(Vec<Duration>, usize)> {
        (0..self.warm_up).try_for_each(|_| round().map(drop))?;
        let (mut samples, mut rounds, start) = (Vec::<Vec<_>>::new(), 0, Instant::now());
        while rounds < self.rounds || start.elapsed() < self.time {
            for (thing, time) in round()?.into_iter().enumerate() {
                samples.resize_with(samples.len().max(thing + 1), Vec::new);
                samples[thing].push(time);
            }
            rounds += 1;
        }
        Ok((samples.into_iter().map(median).collect(), rounds))
    }
}

/// It is never 0, as a coarse clock must not make a speed infinite.
fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    ((times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2).max(Duration::from_nanos(1))
}

/// The graph that copies its input `x`.
pub fn copy_graph() -> Graph {
    Graph::parse("input x: f32[n]\noutput y = x").expect("the graph is valid")
}

/// The input with which that graph reads half of `bytes` and writes the other half, as far as a
/// buffer holds them.
pub fn copy_input(device: &Device, bytes: u64) -> Result<DeviceTensor> {
    let half = (bytes / 2).min(device.info().max_allocation_bytes as u64) as usize;
    device.zeros(DType::F32, &[(half / DType::F32.bytes()).max(1)])
}

/// Whether the device may only have lacked the room for a variant of a graph. An unfused one has
/// far more intermediates, and a tuned one may need more registers.
pub fn lacks_room(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thing_gets_the_median_of_the_rounds_after_the_warm_up() {
        let mut rounds = [[99, 99], [8, 0], [2, 0], [70, 0], [4, 0]].into_iter();
        let sampling = Sampling { warm_up: 1, rounds: 4, time: Duration::ZERO };
        let found = sampling.medians(|| Ok(rounds.next().unwrap().map(Duration::from_nanos)));
        assert_eq!(found, Ok(([6, 1].map(Duration::from_nanos).to_vec(), 4)));
    }
}
