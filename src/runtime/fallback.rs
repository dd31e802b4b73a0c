//! A driver for the CPU that is opened by its path, where the system's drivers offer no CPU.
//!
//! It needs no ICD loader and no variables, so nothing else in the process learns of it. Each
//! object of an installable driver begins with a pointer to that driver's table of functions, which
//! tells this driver's objects from those of the system's.

use std::error::Error;
use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::Library;

use super::driver::{self, Fault, check};

struct Files {
    driver: PathBuf,
    dependencies: Vec<PathBuf>,
}

struct Opened {
    library: &'static Library,
    /// The address of its table.
    table: usize,
}

static FILES: OnceLock<Files> = OnceLock::new();
static OPENED: OnceLock<Opened> = OnceLock::new();

/// Names an installable driver that exports OpenCL's functions, and the libraries to open before
/// it. Only the first call counts, and only if the devices have not been listed yet.
pub fn set_fallback_driver(driver: PathBuf, dependencies: Vec<PathBuf>) {
    _ = FILES.set(Files { driver, dependencies });
}

/// Opens the driver, if one is named, and gives its platform.
pub(super) fn platform() -> Result<Option<*mut c_void>, Fault> {
    let Some(files) = FILES.get() else { return Ok(None) };
    let _permit = driver::enter()?;
    // If the driver cannot find one of these by itself either, its error names it.
    files.dependencies.iter().for_each(|path| _ = open(path));
    let unusable = |error: libloading::Error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        Fault::Other(format!("the driver {} cannot be used: {cause}", files.driver.display()))
    };
    let library = open(&files.driver).map_err(unusable)?;
    type List = unsafe extern "system" fn(u32, *mut *mut c_void, *mut u32) -> i32;
    // SAFETY: the signature is the one in OpenCL's headers.
    let list = unsafe { library.get::<List>("clGetPlatformIDs") }.map_err(unusable)?;
    let mut platform = null_mut();
    // SAFETY: there is room for one handle, and the count may be left out.
    check("clGetPlatformIDs", unsafe { list(1, &mut platform, null_mut()) })?;
    // SAFETY: the driver has just given the handle.
    let Some(table) = (unsafe { table_of(platform) }) else { return Ok(None) };
    _ = OPENED.set(Opened { library, table });
    Ok(Some(platform))
}

/// This driver's library, if the object is one of its own.
///
/// # Safety
/// `object` is asked for only if the driver is open. It must give a live object, or null.
pub(super) unsafe fn owner_of(object: impl FnOnce() -> *mut c_void) -> Option<&'static Library> {
    let opened = OPENED.get()?;
    // SAFETY: the caller vouches for the object.
    (unsafe { table_of(object()) } == Some(opened.table)).then_some(opened.library)
}

/// # Safety
/// `object` must be a live object of an installable driver, or null.
unsafe fn table_of(object: *mut c_void) -> Option<usize> {
    // SAFETY: `cl_khr_icd` has each object begin with that pointer.
    unsafe { object.cast::<usize>().as_ref() }.copied()
}

fn open(path: &PathBuf) -> Result<&'static Library, libloading::Error> {
    // SAFETY: this runs the library's initialisers, as an ICD loader would. It is never unloaded.
    unsafe { Library::new(path) }.map(|library| &*Box::leak(Box::new(library)))
}
