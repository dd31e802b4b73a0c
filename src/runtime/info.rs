//! Plain facts about a device. No OpenCL.

use std::fmt;

use super::{Flaw, environment};

/// The name of PoCL's platform.
pub(super) const POCL: &str = "Portable Computing Language";

/// The family that a device belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// A graphics processor.
    Gpu,
    /// Anything else, such as an FPGA or a simulator.
    Other,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            DeviceKind::Cpu => "cpu",
            DeviceKind::Gpu => "gpu",
            DeviceKind::Other => "other",
        })
    }
}

/// What an OpenCL device says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its place in [`Device::list`](crate::Device::list), which also selects it.
    pub index: usize,
    /// The device's name.
    pub name: String,
    /// The name of its platform, such as `Portable Computing Language`.
    pub platform: String,
    /// The driver's version.
    pub driver: String,
    /// Its family.
    pub kind: DeviceKind,
    /// Hardware threads on a CPU, multiprocessors on a GPU.
    pub compute_units: usize,
    /// The `f32` lanes in a native vector.
    pub vector_width: usize,
    /// Whether kernels can use `f64`.
    pub has_f64: bool,
    /// The most bytes that a kernel's arguments can take.
    pub max_argument_bytes: usize,
    /// The size of the largest buffer.
    pub max_allocation_bytes: usize,
    /// The size of global memory.
    pub memory_bytes: usize,
    /// The size of the cache in front of global memory, or 0.
    pub cache_bytes: usize,
    /// The size of a work-group's local memory.
    pub local_memory_bytes: usize,
    /// The most work-items in a group.
    pub max_group_size: usize,
    /// Whether it advertises that, and so must take the option for it.
    pub(super) has_exact_division: bool,
    /// The full version strings of platform and device, which often name the compiler and target.
    pub(super) versions: [String; 2],
}

impl DeviceInfo {
    /// What tells it and its driver from others in any process.
    pub(super) fn identity(&self) -> [&str; 5] {
        [&self.name, &self.platform, &self.driver, &self.versions[0], &self.versions[1]]
    }

    /// The words that it has these flaws.
    pub(crate) fn failure(&self, flaws: &[Flaw]) -> String {
        let phrases: Vec<_> = flaws.iter().map(|flaw| flaw.phrase()).collect();
        format!("{} fails kfuse's test of {}", self.name, phrases.join("; "))
    }

    /// A further sentence on the build options that it takes from the environment, or nothing.
    pub(crate) fn blame(&self) -> String {
        environment::blame(&self.platform)
    }

    pub(super) fn is_pocl(&self) -> bool {
        self.platform == POCL
    }

    /// The simulator needs workarounds that no real driver does.
    pub(super) fn is_oclgrind(&self) -> bool {
        self.platform.contains("Oclgrind")
    }
}

#[cfg(test)]
impl DeviceInfo {
    pub(super) fn example(index: usize, name: &str, platform: &str, kind: DeviceKind) -> Self {
        DeviceInfo {
            index,
            name: name.to_owned(),
            platform: platform.to_owned(),
            driver: "1.0".to_owned(),
            kind,
            compute_units: 2,
            vector_width: 8,
            has_f64: true,
            max_argument_bytes: 1024,
            max_allocation_bytes: 1 << 20,
            memory_bytes: 1 << 22,
            cache_bytes: 0,
            local_memory_bytes: 1 << 15,
            max_group_size: 256,
            has_exact_division: true,
            versions: Default::default(),
        }
    }
}
