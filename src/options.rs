//! What a caller may choose about compiling, and the device facts that follow from it.

use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use crate::knobs::{Knob, Knobs};
use crate::machine::{Dice, Family, Machine};
use crate::runtime::{Cache, DeviceInfo, DeviceKind};

/// A family of schedules. Any family runs on any device, and all give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Vector loops in a few work-items.
    Cpu,
    /// Work-groups whose members read neighbouring addresses.
    Gpu,
}

/// How far a slow build has come. It prints as a short sentence.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BuildProgress {
    /// How many kernels are being built.
    pub kernels: usize,
    /// The time since it began.
    pub elapsed: Duration,
    /// Whether it has ended, with or without success.
    pub finished: bool,
}

impl fmt::Display for BuildProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernels, seconds) = (self.kernels, self.elapsed.as_secs_f64());
        let noun = if kernels == 1 { "kernel" } else { "kernels" };
        let verb = if self.finished { "took" } else { "has taken" };
        write!(f, "building {kernels} {noun} {verb} {seconds:.1} s")
    }
}

#[derive(Clone)]
pub(crate) struct Observer(pub Arc<dyn Fn(BuildProgress) + Send + Sync + RefUnwindSafe>);

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}

/// How to compile. No option changes a result on an exact device.
#[derive(Clone, Debug)]
#[must_use = "each method gives new options"]
pub struct Options {
    target: Option<Target>,
    pub(crate) cache: Option<Cache>,
    pub(crate) fuse: bool,
    pub(crate) allow_inexact: bool,
    pub(crate) tune: Option<Duration>,
    pub(crate) background_builds: bool,
    /// Whether a provisional plan is taken although it spares little.
    pub(crate) always_provisional: bool,
    pub(crate) on_slow_build: Option<Observer>,
    /// How long a build goes unreported.
    pub(crate) slow_build: Duration,
    /// Settings that take the place of any that tuning found.
    pub(crate) knobs: Option<Knobs>,
    #[cfg(feature = "testing")]
    scramble: Option<u64>,
    pub(crate) tamper: Option<fn(&str) -> String>,
    limits: [usize; 3],
    pub(crate) built_group: usize,
    cores: Option<usize>,
    allocation_bytes: Option<usize>,
}

/// `KFUSE_SLOW_BUILD` has it in seconds.
fn slow_build() -> Duration {
    let seconds = env::var("KFUSE_SLOW_BUILD").ok().and_then(|text| text.parse().ok());
    seconds.and_then(|s| Duration::try_from_secs_f64(s).ok()).unwrap_or(Duration::from_secs(2))
}

impl Default for Options {
    fn default() -> Self {
        Options::new()
    }
}

impl Options {
    /// Fusion on, the schedules that suit the device, and the user's cache.
    pub fn new() -> Options {
        Options {
            target: None,
            cache: Cache::user(),
            fuse: true,
            allow_inexact: env::var_os("KFUSE_ALLOW_INEXACT").is_some_and(|value| value == "1"),
            tune: None,
            background_builds: env::var_os("KFUSE_BACKGROUND_BUILDS")
                .is_none_or(|value| value != "0"),
            always_provisional: false,
            on_slow_build: None,
            slow_build: slow_build(),
            knobs: None,
            #[cfg(feature = "testing")]
            scramble: None,
            tamper: None,
            limits: [usize::MAX; 3],
            built_group: usize::MAX,
            cores: None,
            allocation_bytes: None,
        }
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

    /// With `true`, a graph runs although it depends on one of the device's
    /// [caveats](DeviceInfo::caveats), and its results may differ from the interpreter's. The
    /// default is whether `KFUSE_ALLOW_INEXACT` is `1`. A device that cuts loops short never runs.
    pub fn allow_inexact(self, allow_inexact: bool) -> Options {
        Options { allow_inexact, ..self }
    }

    /// Has the first call in each class of sizes [tune](crate::Program::tune) on its inputs for
    /// about this long, unless the cache has a winner. That call waits, even if it is enqueued.
    pub fn tune(self, budget: Duration) -> Options {
        Options { tune: Some(budget), ..self }
    }

    /// With `false`, the first call in a class of sizes waits for all of its kernels. Otherwise it may
    /// run a provisional plan, while a thread builds the final one. The default is `true` unless
    /// `KFUSE_BACKGROUND_BUILDS` is `0`.
    pub fn background_builds(self, background_builds: bool) -> Options {
        Options { background_builds, ..self }
    }

    /// Once a build has taken two seconds, calls `observer` from another thread four times a second,
    /// and at the end. It must not use the program. Without one, the end is logged through the `log`
    /// crate. `KFUSE_SLOW_BUILD` sets another number of seconds.
    pub fn on_slow_build(
        self,
        observer: impl Fn(BuildProgress) + Send + Sync + RefUnwindSafe + 'static,
    ) -> Options {
        Options { on_slow_build: Some(Observer(Arc::new(observer))), ..self }
    }

    pub(crate) fn untuned(self) -> Options {
        Options { tune: None, ..self }
    }

    pub(crate) fn pinned(self, knobs: Knobs) -> Options {
        Options { knobs: Some(knobs), ..self }
    }

    /// Makes random legal plans and schedules in place of the cheapest.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn scramble(self, seed: u64) -> Options {
        Options { scramble: Some(seed), ..self }
    }

    /// Gives a provisional plan to every class that lacks a kernel, once another is built.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn always_provisional(self) -> Options {
        Options { background_builds: true, always_provisional: true, ..self }
    }

    /// Fixes the settings that tuning changes, as in `stream=2 lanes=8`.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn knobs(self, settings: &str) -> Options {
        self.pinned(Knobs::parse(settings).expect("known settings"))
    }

    /// Edits the source before a [`Program`](crate::Program) builds it.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn tamper(self, edit: fn(&str) -> String) -> Options {
        Options { tamper: Some(edit), ..self }
    }

    /// Pretends that the device has these limits on a work-group's size and local bytes and on a
    /// kernel's argument bytes, and that each built kernel allows a group of only `built_group`.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn limits(
        self,
        group: usize,
        local: usize,
        arguments: usize,
        built_group: usize,
    ) -> Options {
        Options { limits: [group, local, arguments], built_group, ..self }
    }

    /// Plans as if no buffer could have more bytes.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn allocation_bytes(self, bytes: usize) -> Options {
        Options { allocation_bytes: Some(bytes), ..self }
    }

    /// Pretends that the device has so many compute units.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn cores(self, cores: usize) -> Options {
        Options { cores: Some(cores), ..self }
    }

    pub(crate) fn family(&self, device: Option<&DeviceInfo>) -> Target {
        let on_cpu = device.is_none_or(|device| device.kind == DeviceKind::Cpu);
        self.target.unwrap_or(if on_cpu { Target::Cpu } else { Target::Gpu })
    }

    /// The facts about a device, or without one those of a common one.
    pub(crate) fn machine(&self, device: Option<&DeviceInfo>) -> Machine {
        let fact = |read: fn(&DeviceInfo) -> usize, usual| device.map_or(usual, read);
        #[cfg(feature = "testing")]
        let dice = Dice::seeded(self.scramble);
        #[cfg(not(feature = "testing"))]
        let dice = Dice::default();
        let target = self.family(device);
        let changes = Knobs::alternatives(target == Target::Gpu).filter(|_| dice.choose(false, 12));
        let knobs = changes.fold(self.knobs.unwrap_or_default(), Knobs::with);
        let [most_group, most_local, most_arguments] = self.limits;
        let usual_cores = if target == Target::Gpu { 128 } else { 8 };
        let cores = self.cores.unwrap_or(fact(|device| device.compute_units.max(1), usual_cores));
        let cores = dice.pick(cores, &[1, 2, 3, 16]);
        let arguments =
            fact(|device| device.max_argument_bytes, 1024).min(most_arguments).min(1024) / 8;
        // Two are for claiming shares.
        let arguments = arguments.saturating_sub(if target == Target::Cpu { 2 } else { 0 });
        let on_cpu = device.is_none_or(|device| device.kind == DeviceKind::Cpu);
        let lanes = match knobs.get(Knob::Lanes) {
            0 => 1 << fact(|device| device.vector_width, 8).clamp(4, 16).ilog2(),
            lanes => lanes,
        };
        let beyond_cache = (fact(|device| device.cache_bytes, 0) * 3 / 4).clamp(16 << 20, 64 << 20);
        let cpu = Machine {
            family: Family::Cpu,
            lanes: dice.pick(lanes, &[2, 4, 8, 8, 16]),
            cores,
            work_items: cores * knobs.get(Knob::Shares),
            work_group: 1,
            local_bytes: 0,
            // PoCL keeps these on a thread's stack, which can be as small as 2 MiB.
            private_bytes: if on_cpu { 384 << 10 } else { 8 << 10 },
            arguments: arguments.min(dice.pick(arguments, &[16, arguments])),
            allocation_bytes: self
                .allocation_bytes
                .unwrap_or(fact(|device| device.max_allocation_bytes, usize::MAX)),
            streaming_bytes: [None, Some(dice.pick(beyond_cache, &[0, 1 << 30])), Some(0)]
                [knobs.get(Knob::Stream)],
            knobs,
            fuse: self.fuse,
            dice,
        };
        match target {
            Target::Cpu => cpu,
            Target::Gpu => {
                let wanted = knobs.get(Knob::Group);
                let size = fact(|device| device.max_group_size, 256)
                    .min(most_group)
                    .min(cpu.dice.pick(wanted, &[4, 32, 64, wanted, wanted]));
                let local_bytes = fact(|device| device.local_memory_bytes, 32 << 10);
                Machine {
                    family: Family::Gpu,
                    work_items: 1 << 16,
                    work_group: 1 << size.max(1).ilog2(),
                    local_bytes: local_bytes.min(most_local).min(32 << 10),
                    // The accumulators of a whole thread group, which it holds in registers.
                    private_bytes: 48 << 10,
                    streaming_bytes: None,
                    ..cpu
                }
            }
        }
    }
}
