//! What a caller may choose about compiling, and the device facts that follow from it.

use crate::machine::{Dice, Machine};
use crate::runtime::{Cache, DeviceInfo, DeviceKind};

/// A family of schedules. Any family runs on any device, and all give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Vector loops in a few work-items.
    Cpu,
    /// Scalar code in many work-items.
    Gpu,
}

/// How to compile. No option changes a result.
#[derive(Clone, Debug)]
pub struct Options {
    target: Option<Target>,
    pub(crate) cache: Option<Cache>,
    fuse: bool,
    scramble: Option<u64>,
    pub(crate) tamper: Option<fn(&str) -> String>,
}

impl Default for Options {
    fn default() -> Self {
        Options::new()
    }
}

impl Options {
    /// Fusion on, the schedules that suit the device, and the user's cache.
    pub fn new() -> Options {
        Options { target: None, cache: Cache::user(), fuse: true, scramble: None, tamper: None }
    }

    /// Forces a family of schedules.
    pub fn target(self, target: Target) -> Options {
        Options { target: Some(target), ..self }
    }

    /// Keeps built programs in another cache, or with `None` in none.
    pub fn cache(self, cache: Option<Cache>) -> Options {
        Options { cache, ..self }
    }

    /// With `false`, every operation but a view is a kernel of its own.
    pub fn fuse(self, fuse: bool) -> Options {
        Options { fuse, ..self }
    }

    /// Makes random legal plans and schedules in place of the cheapest.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn scramble(self, seed: u64) -> Options {
        Options { scramble: Some(seed), ..self }
    }

    /// Edits the source before a [`Program`](crate::Program) builds it.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn tamper(self, edit: fn(&str) -> String) -> Options {
        Options { tamper: Some(edit), ..self }
    }

    /// The facts about a device, or without one those of a common CPU.
    pub(crate) fn machine(&self, device: Option<&DeviceInfo>) -> Machine {
        let fact = |read: fn(&DeviceInfo) -> usize, usual| device.map_or(usual, read);
        let units = fact(|device| device.compute_units.max(1), 8);
        let plain = Machine {
            lanes: 1,
            cores: units * 64,
            work_items: (units * 512).min(32_768),
            group_size: 1 << fact(|device| device.max_group_size, 32).clamp(1, 32).ilog2(),
            arguments: (fact(|device| device.max_argument_bytes, 1024) / 8).min(128),
            allocation_bytes: fact(|device| device.max_allocation_bytes, usize::MAX),
            private_bytes: 1 << 10,
            streaming_bytes: None,
            fuse: self.fuse,
            dice: Dice::new(self.scramble),
        };
        let on_cpu = device.is_none_or(|device| device.kind == DeviceKind::Cpu);
        if self.target.unwrap_or(if on_cpu { Target::Cpu } else { Target::Gpu }) == Target::Gpu {
            return plain;
        }
        let roll =
            |usual, choices: &[usize]| plain.dice.roll(choices.len()).map_or(usual, |i| choices[i]);
        let cores = roll(units, &[1, 2, 3, 16]);
        Machine {
            lanes: roll(
                1 << fact(|device| device.vector_width, 8).clamp(4, 16).ilog2(),
                &[2, 4, 8, 8, 16],
            ),
            cores,
            // A few for each core, so that one slow core holds up little.
            work_items: cores * 4,
            group_size: 1,
            arguments: roll(plain.arguments, &[16, plain.arguments]),
            // PoCL keeps these on a thread's stack, which can be as small as 2 MiB.
            private_bytes: if on_cpu { 384 << 10 } else { 8 << 10 },
            streaming_bytes: Some(roll(
                (fact(|device| device.cache_bytes, 0) * 3 / 4).clamp(16 << 20, 64 << 20),
                &[0, 1 << 30],
            )),
            ..plain
        }
    }
}
