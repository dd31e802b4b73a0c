//! Picks a device from a list, by a user's selector or by default. No OpenCL.

use kfuse_ir::{Error, ErrorKind, Result};

use super::{DeviceInfo, DeviceKind};

const WHAT_TO_INSTALL: &str = if cfg!(windows) {
    "install your GPU's driver, or Intel's CPU runtime for OpenCL"
} else if cfg!(target_os = "macos") {
    "macOS provides one only where it has a supported GPU"
} else {
    "install your GPU's OpenCL driver, or PoCL to run on the CPU \
    (Debian and Ubuntu: `apt-get install pocl-opencl-icd ocl-icd-libopencl1`; \
    Fedora and Arch: the package `pocl`)"
};

/// The index of the device that `selector` names, or without one, of the first GPU or else the
/// first device.
pub fn select(devices: &[DeviceInfo], selector: Option<&str>) -> Result<usize> {
    if devices.is_empty() {
        let message = format!("no OpenCL device was found: {WHAT_TO_INSTALL}");
        return Err(Error::new(ErrorKind::NoDevice, message));
    }
    let first_of = |kind| devices.iter().position(|device| device.kind == kind);
    let Some(selector) = selector else {
        return Ok(first_of(DeviceKind::Gpu).unwrap_or(0));
    };
    let wanted = selector.trim().to_lowercase();
    let named = |name: &str| name.to_lowercase().contains(&wanted);
    let chosen = match (wanted.as_str(), wanted.parse::<usize>()) {
        ("", _) => None,
        ("cpu", _) => first_of(DeviceKind::Cpu),
        ("gpu", _) => first_of(DeviceKind::Gpu),
        // A wrong index must not match a digit in a name, but "4090" is no index.
        (_, Ok(index)) if index < 100 => (index < devices.len()).then_some(index),
        _ => devices.iter().position(|device| {
            // PoCL is known by a name that only its version string holds.
            let is_pocl = wanted == "pocl" && named(&device.versions[0]);
            named(&device.name) || named(&device.platform) || is_pocl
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
        assert_eq!(select(&devices(), None), Ok(1));
        assert_eq!(select(&devices()[..1], None), Ok(0));
    }

    #[test]
    fn selectors_are_indices_kinds_or_parts_of_names() {
        for selector in ["0", "CPU", "portable", "pocl"] {
            assert_eq!(select(&devices(), Some(selector)), Ok(0), "{selector}");
        }
        for selector in ["1", "gpu", "geforce", "Cuda", "4090"] {
            assert_eq!(select(&devices(), Some(selector)), Ok(1), "{selector}");
        }
    }

    #[test]
    fn a_selector_that_matches_nothing_lists_the_devices() {
        for selector in ["2", "radeon", ""] {
            let error = select(&devices(), Some(selector)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Device);
            assert!(error.message().contains("1: GeForce RTX 4090 (gpu, NVIDIA CUDA)"), "{error}");
        }
    }

    #[test]
    fn no_device_at_all_is_its_own_kind_of_error() {
        for selector in [None, Some("gpu")] {
            assert_eq!(select(&[], selector).unwrap_err().kind(), ErrorKind::NoDevice);
        }
    }
}
