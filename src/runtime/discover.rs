//! Asks the drivers which devices there are, once per process.
//!
//! A platform or device that fails to answer is left out, so that one broken driver does not hide
//! the others. Its fault is reported only if nothing else is left.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use kfuse_ir::Result;
use ocl::core::{self, DeviceId, PlatformId, PlatformInfo, ffi};

use super::driver::{self, Fault, NO_PLATFORM, check};
use super::info::POCL;
use super::{DeviceInfo, DeviceKind, disk, environment, isolate};

/// A device that could be opened.
pub struct Found {
    pub platform: PlatformId,
    pub id: DeviceId,
    pub info: DeviceInfo,
}

/// Every usable device, in the drivers' order. The fallback driver's come last.
pub fn devices() -> Result<&'static [Found]> {
    // Besides saving time, this keeps threads from racing through a driver's initialisation.
    static FOUND: OnceLock<Result<Vec<Found>>> = OnceLock::new();
    let found = FOUND.get_or_init(|| {
        environment::observe();
        disk::locate();
        isolate::in_place(search).map_err(|fault| fault.during("list OpenCL devices"))
    });
    found.as_deref().map_err(Clone::clone)
}

/// The facts of a device that a host has opened. One that is not listed, such as a part of a
/// device, gets the index after the last.
pub fn info_of(id: DeviceId) -> Result<DeviceInfo, Fault> {
    let listed = devices().unwrap_or_default();
    if let Some(found) = listed.iter().find(|found| found.id.as_raw() == id.as_raw()) {
        return Ok(found.info.clone());
    }
    let (query, name) = (ffi::clGetDeviceInfo, ffi::CL_DEVICE_PLATFORM);
    // SAFETY: the device is alive, and this query gives its platform's handle.
    let platform = unsafe {
        let platform: usize = driver::ask("clGetDeviceInfo", query, id.as_raw(), name)?;
        PlatformId::from_raw(platform as *mut c_void)
    };
    let _permit = driver::enter()?;
    describe(listed.len(), platform, id)?
        .ok_or_else(|| Fault::Other("its device cannot build and run kernels".to_owned()))
}

fn search() -> Result<Vec<Found>, Fault> {
    let permit = driver::enter()?;
    // `ocl`'s own listing sleeps for ten seconds where there is no platform.
    // SAFETY: `handles` passes room for `capacity` handles, and a place for the count.
    let platforms = handles("clGetPlatformIDs", |capacity, list, count| unsafe {
        ffi::clGetPlatformIDs(capacity, list, count)
    });
    drop(permit);
    let mut search = Search::default();
    search.add(platforms)?;
    #[cfg(feature = "loader")]
    if !search.found.iter().any(|found| found.info.kind == DeviceKind::Cpu) {
        search.add(super::fallback::platform().map(Vec::from_iter))?;
    }
    match search.fault {
        Some(fault) if search.found.is_empty() => Err(fault),
        _ => Ok(search.found),
    }
}

#[derive(Default)]
struct Search {
    found: Vec<Found>,
    /// The latest.
    fault: Option<Fault>,
}

impl Search {
    /// Adds the devices of the platforms that a driver has listed.
    fn add(&mut self, platforms: Result<Vec<*mut c_void>, Fault>) -> Result<(), Fault> {
        for platform in platforms.map_err(|cause| self.fault = Some(cause)).unwrap_or_default() {
            // SAFETY: it comes from the driver, and stays valid for the life of the process.
            let platform = unsafe { PlatformId::from_raw(platform) };
            // This is where PoCL starts its threads and installs its handlers.
            let devices = isolate::on_own_thread(|| devices_of(platform)).flatten();
            let _permit = driver::enter()?;
            for id in devices.map_err(|cause| self.fault = Some(cause)).unwrap_or_default() {
                match describe(self.found.len(), platform, id) {
                    Ok(Some(info)) => self.found.push(Found { platform, id, info }),
                    Ok(None) => {}
                    Err(cause) => self.fault = Some(cause),
                }
            }
        }
        Ok(())
    }
}

fn devices_of(platform: PlatformId) -> Result<Vec<DeviceId>, Fault> {
    let _permit = driver::enter()?;
    #[cfg(target_os = "linux")]
    let earlier = super::affinity::namesakes();
    // SAFETY: `handles` passes room for `capacity` handles, and its driver has listed the platform.
    let ids = handles("clGetDeviceIDs", |capacity, list, count| unsafe {
        ffi::clGetDeviceIDs(platform.as_ptr(), ffi::CL_DEVICE_TYPE_ALL, capacity, list, count)
    })?;
    let name = core::get_platform_info(platform, PlatformInfo::Name);
    if name.is_ok_and(|name| tidy(&name.to_string()) == POCL) {
        #[cfg(target_os = "linux")]
        super::affinity::pin_new_threads(&earlier);
        if ids.is_empty() {
            // It has no devices where it cannot make its cache.
            disk::require_for_pocl(disk::to_compile(0))?;
        }
    }
    // SAFETY: they come from the driver, and stay valid for the life of the process.
    Ok(ids.into_iter().map(|id| unsafe { DeviceId::from_raw(id) }).collect())
}

/// Calls a listing function twice: for the count, then for the handles.
fn handles(
    name: &'static str,
    list: impl Fn(u32, *mut *mut c_void, *mut u32) -> i32,
) -> Result<Vec<*mut c_void>, Fault> {
    let mut count = 0;
    match list(0, ptr::null_mut(), &mut count) {
        NO_PLATFORM | ffi::CL_DEVICE_NOT_FOUND => return Ok(Vec::new()),
        status => check(name, status)?,
    }
    let mut handles = vec![ptr::null_mut(); count as usize];
    if count > 0 {
        check(name, list(count, handles.as_mut_ptr(), ptr::null_mut()))?;
    }
    handles.retain(|handle| !handle.is_null());
    Ok(handles)
}

/// The device's facts, or `None` if it cannot build and run kernels.
fn describe(index: usize, platform: PlatformId, id: DeviceId) -> Result<Option<DeviceInfo>, Fault> {
    let number = |name| -> Result<u64, Fault> {
        let bytes = core::get_device_info_raw(id, name)?;
        let narrow = |_| bytes[..].try_into().map(|bytes| u32::from_ne_bytes(bytes).into());
        (bytes[..].try_into().map(u64::from_ne_bytes).or_else(narrow))
            .map_err(|_| Fault::Other(format!("device property {name:#x} is not a number")))
    };
    let size = |name| number(name).map(|n| usize::try_from(n).unwrap_or(usize::MAX));
    let text = |name| -> Result<String, Fault> {
        Ok(tidy(&String::from_utf8_lossy(&core::get_device_info_raw(id, name)?)))
    };
    let platform_text = |name| -> Result<String, Fault> {
        Ok(tidy(&core::get_platform_info(platform, name)?.to_string()))
    };

    if number(ffi::CL_DEVICE_AVAILABLE)? == 0 || number(ffi::CL_DEVICE_COMPILER_AVAILABLE)? == 0 {
        return Ok(None);
    }
    let floats = number(ffi::CL_DEVICE_SINGLE_FP_CONFIG)?;
    // Oclgrind claims to be every kind at once.
    let kind = match number(ffi::CL_DEVICE_TYPE)? & !ffi::CL_DEVICE_TYPE_DEFAULT {
        ffi::CL_DEVICE_TYPE_CPU => DeviceKind::Cpu,
        ffi::CL_DEVICE_TYPE_GPU => DeviceKind::Gpu,
        _ => DeviceKind::Other,
    };
    Ok(Some(DeviceInfo {
        index,
        name: text(ffi::CL_DEVICE_NAME)?,
        platform: platform_text(PlatformInfo::Name)?,
        driver: text(ffi::CL_DRIVER_VERSION)?,
        kind,
        compute_units: size(ffi::CL_DEVICE_MAX_COMPUTE_UNITS)?.max(1),
        vector_width: size(ffi::CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)?.max(1),
        has_f64: number(ffi::CL_DEVICE_DOUBLE_FP_CONFIG).is_ok_and(|config| config != 0),
        max_argument_bytes: size(ffi::CL_DEVICE_MAX_PARAMETER_SIZE)?,
        max_allocation_bytes: size(ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
        memory_bytes: size(ffi::CL_DEVICE_GLOBAL_MEM_SIZE)?,
        cache_bytes: size(ffi::CL_DEVICE_GLOBAL_MEM_CACHE_SIZE).unwrap_or(0),
        local_memory_bytes: size(ffi::CL_DEVICE_LOCAL_MEM_SIZE)?,
        max_group_size: size(ffi::CL_DEVICE_MAX_WORK_GROUP_SIZE)?.max(1),
        has_exact_division: floats & ffi::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
        versions: [platform_text(PlatformInfo::Version)?, text(ffi::CL_DEVICE_VERSION)?],
    }))
}

/// Drivers pad their strings with spaces and NULs.
fn tidy(text: &str) -> String {
    text.trim_matches(|c: char| c == '\0' || c.is_whitespace()).to_owned()
}
