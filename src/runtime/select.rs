//! Picks a device from a list, by a user's selector or by default. No OpenCL.

use std::collections::BTreeSet;

use kfuse_ir::{Error, ErrorKind, Result};

use super::{DeviceInfo, DeviceKind, Flaw};

const WHAT_TO_INSTALL: &str = if cfg!(windows) {
    "install your GPU's driver, or Intel's CPU runtime for OpenCL"
} else if cfg!(target_os = "macos") {
    "macOS provides one only where it has a supported GPU"
} else {
    "install your GPU's OpenCL driver, or PoCL to run on the CPU \
    (Debian and Ubuntu: `apt-get install pocl-opencl-icd ocl-icd-libopencl1`; \
    Fedora and Arch: the package `pocl`)"
};

/// What some work asks of a device.
#[derive(Default)]
pub(crate) struct Needs {
    pub f64: bool,
    /// The flaws that would make its results inexact.
    pub free_of: BTreeSet<Flaw>,
}

impl Needs {
    pub fn is_hurt_by(&self, flaw: Flaw) -> bool {
        flaw.is_fatal() || self.free_of.contains(&flaw)
    }
}

/// The GPUs, and then the others.
pub fn preferred(devices: &[DeviceInfo]) -> impl Iterator<Item = &DeviceInfo> {
    let is_gpu = |device: &&DeviceInfo| device.kind == DeviceKind::Gpu;
    devices.iter().filter(is_gpu).chain(devices.iter().filter(move |device| !is_gpu(device)))
}

/// The index of the most preferred device that meets the needs and is exact, or failing that of the
/// nearest to it. It asks for a device's `flaws` only where there is a choice.
pub fn best(
    devices: &[DeviceInfo],
    needs: &Needs,
    flaws: impl Fn(&DeviceInfo) -> Result<Vec<Flaw>>,
) -> Result<usize> {
    require_any(devices)?;
    let wants_f64 = needs.f64 && devices.iter().any(|device| device.has_f64);
    let able: Vec<_> = preferred(devices).filter(|device| device.has_f64 || !wants_f64).collect();
    if let [only] = able[..] {
        return Ok(only.index);
    }
    // Worst first. The last keeps most work on one device, which can then share its tensors.
    let faults = |device| match flaws(device) {
        Err(_) => [true; 3],
        Ok(flaws) => [
            flaws.iter().any(|flaw| flaw.is_fatal()),
            flaws.iter().any(|&flaw| needs.is_hurt_by(flaw)),
            flaws.iter().any(|&flaw| flaw != Flaw::Doubles),
        ],
    };
    let mut best = ([true; 3], able[0].index);
    for device in able {
        match faults(device) {
            [false, false, false] => return Ok(device.index),
            faults if faults < best.0 => best = (faults, device.index),
            _ => {}
        }
    }
    Ok(best.1)
}

fn require_any(devices: &[DeviceInfo]) -> Result<()> {
    if devices.is_empty() {
        let message = format!("no OpenCL device was found: {WHAT_TO_INSTALL}");
        return Err(Error::new(ErrorKind::NoDevice, message));
    }
    Ok(())
}

/// The index of the device that `selector` names.
pub fn named(devices: &[DeviceInfo], selector: &str) -> Result<usize> {
    require_any(devices)?;
    let first_of = |kind| devices.iter().position(|device| device.kind == kind);
    let wanted = selector.trim().to_lowercase();
    let has = |name: &str| name.to_lowercase().contains(&wanted);
    let chosen = match (wanted.as_str(), wanted.parse::<usize>()) {
        ("", _) => None,
        ("cpu", _) => first_of(DeviceKind::Cpu),
        ("gpu", _) => first_of(DeviceKind::Gpu),
        // A wrong index must not match a digit in a name, but "4090" is no index.
        (_, Ok(index)) if index < 100 => (index < devices.len()).then_some(index),
        _ => devices.iter().position(|device| {
            // PoCL is known by a name that only its version string holds.
            let is_pocl = wanted == "pocl" && has(&device.versions[0]);
            has(&device.name) || has(&device.platform) || is_pocl
        }),
    };
    chosen.ok_or_else(|| {
        let mut message = format!("no OpenCL device matches `{selector}`; the devices are:");
        for DeviceInfo { index, name, kind, platform, .. } in devices {
            message += &format!("\n  {index}: {name} ({kind}, {platform})");
        }
        Error::new(ErrorKind::Device, message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn devices() -> [DeviceInfo; 2] {
        let mut cpu =
            DeviceInfo::example(0, "avx2", "Portable Computing Language", DeviceKind::Cpu);
        cpu.versions[0] = "OpenCL 3.0 PoCL 3.1".to_owned();
        [cpu, DeviceInfo::example(1, "GeForce RTX 4090", "NVIDIA CUDA", DeviceKind::Gpu)]
    }

    #[test]
    fn the_default_is_the_first_gpu_or_else_the_first_device() {
        assert_eq!(best(&devices(), &Needs::default(), |_| Ok(vec![])), Ok(1));
        assert_eq!(best(&devices()[..1], &Needs::default(), |_| panic!("no choice")), Ok(0));
    }

    #[test]
    fn doubles_go_to_a_device_that_has_them() {
        let (mut devices, needs) = (devices(), Needs { f64: true, ..Needs::default() });
        devices[1].has_f64 = false;
        assert_eq!(best(&devices, &Needs::default(), |_| Ok(vec![])), Ok(1));
        assert_eq!(best(&devices, &needs, |_| Ok(vec![])), Ok(0));
        devices[0].has_f64 = false;
        assert_eq!(best(&devices, &needs, |_| Ok(vec![])), Ok(1));
    }

    #[test]
    fn a_device_with_flaws_is_passed_over() {
        use Flaw::{Denormals, Division, Doubles, Loops};
        let chosen = |need: Flaw, flaws: [&[Flaw]; 2]| {
            let needs = Needs { f64: false, free_of: [need].into() };
            best(&devices(), &needs, |device| Ok(flaws[device.index].to_vec())).unwrap()
        };
        assert_eq!(chosen(Denormals, [&[], &[Division]]), 0);
        assert_eq!(chosen(Denormals, [&[], &[Doubles]]), 1);
        assert_eq!(chosen(Doubles, [&[], &[Doubles]]), 0);
        assert_eq!(chosen(Denormals, [&[Division], &[Denormals]]), 0);
        assert_eq!(chosen(Denormals, [&[Denormals], &[Denormals]]), 1);
        assert_eq!(chosen(Denormals, [&[Denormals], &[Loops]]), 0);
        let broken_gpu = |device: &DeviceInfo| match device.kind {
            DeviceKind::Gpu => Err(Error::new(ErrorKind::Device, "broken")),
            _ => Ok(vec![]),
        };
        assert_eq!(best(&devices(), &Needs::default(), broken_gpu), Ok(0));
    }

    #[test]
    fn selectors_are_indices_kinds_or_parts_of_names() {
        for selector in ["0", "CPU", "portable", "pocl"] {
            assert_eq!(named(&devices(), selector), Ok(0), "{selector}");
        }
        for selector in ["1", "gpu", "geforce", "Cuda", "4090"] {
            assert_eq!(named(&devices(), selector), Ok(1), "{selector}");
        }
    }

    #[test]
    fn a_selector_that_matches_nothing_lists_the_devices() {
        for selector in ["2", "radeon", ""] {
            let error = named(&devices(), selector).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Device);
            assert!(error.message().contains("1: GeForce RTX 4090 (gpu, NVIDIA CUDA)"), "{error}");
        }
    }

    #[test]
    fn no_device_at_all_is_its_own_kind_of_error() {
        for result in [best(&[], &Needs::default(), |_| Ok(vec![])), named(&[], "gpu")] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::NoDevice);
        }
    }
}
