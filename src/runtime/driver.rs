//! What every call into an OpenCL driver needs: permission to make it, a readable error when it
//! fails, and a handle that is released without panicking.
//!
//! `ocl::core`'s wrappers panic on a vendor's own status codes, and its handles panic when a
//! release fails; both follow a fault on a GPU. So the wrappers only set things up, and whatever
//! can meet such a fault goes through `ocl::core::ffi`.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use kfuse_ir::float_mode::DefaultMode;
use kfuse_ir::{Error, ErrorKind};
use num_traits::FromPrimitive;
use ocl::core::{self, Status, ffi};

/// `CL_PLATFORM_NOT_FOUND_KHR`.
pub const NO_PLATFORM: i32 = -1001;

/// Why a call into the driver did not succeed.
#[derive(Debug)]
pub enum Fault {
    /// The named function returned this status.
    Status(&'static str, i32),
    /// Memory is short by kfuse's own count, as these words say.
    NoRoom(String),
    /// The driver cannot write its files, as these words say.
    Disk(String),
    /// Anything else, in words.
    Other(String),
}

impl Fault {
    /// Whether freeing memory and trying again might help.
    pub fn is_out_of_memory(&self) -> bool {
        use ffi::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES};
        matches!(
            self,
            Fault::Status(
                _,
                CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_OUT_OF_RESOURCES
            )
        )
    }

    /// The error of having failed to do `action`.
    pub fn during(self, action: impl std::fmt::Display) -> Error {
        // Drivers give `CL_OUT_OF_RESOURCES` for a kernel's crash too.
        let kind = match self {
            Fault::Status(
                _,
                ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE | ffi::CL_OUT_OF_HOST_MEMORY,
            )
            | Fault::NoRoom(_) => ErrorKind::OutOfMemory,
            Fault::Disk(_) => ErrorKind::File,
            _ => ErrorKind::Device,
        };
        let cause = match self {
            Fault::Status(call, code) => match Status::from_i32(code) {
                Some(status) => format!("{call} returned {status:?}"),
                None => format!("{call} returned status {code}"),
            },
            Fault::NoRoom(cause) | Fault::Disk(cause) | Fault::Other(cause) => cause,
        };
        Error::new(kind, format!("cannot {action}: {cause}"))
    }
}

impl From<core::Error> for Fault {
    fn from(error: core::Error) -> Fault {
        // An error with a status would print as a banner of many lines.
        match error.api_status() {
            Some(status) => Fault::Status("the driver", status as i32),
            None => Fault::Other(error.to_string()),
        }
    }
}

/// Turns the status that `call` returned into a result.
pub fn check(call: &'static str, status: i32) -> Result<(), Fault> {
    if status == ffi::CL_SUCCESS { Ok(()) } else { Err(Fault::Status(call, status)) }
}

/// Locks `mutex`. Nothing that the runtime guards is left half-changed by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

static ONE_AT_A_TIME: AtomicBool = AtomicBool::new(false);

/// From now on, lets one thread at a time into the drivers. For a driver that is not thread-safe.
pub fn serialize_calls() {
    ONE_AT_A_TIME.store(true, Ordering::SeqCst);
}

/// Permission to call the driver. Not reentrant: end it before dropping a [`Handle`].
pub struct Permit {
    _guard: Option<MutexGuard<'static, ()>>,
    /// A driver may run a kernel on the thread that calls it.
    _mode: DefaultMode,
}

/// Takes a lock where the driver needs one, unless the process is a child of `fork`.
pub fn enter() -> Result<Permit, Fault> {
    static DRIVER: Mutex<()> = Mutex::new(());
    refuse_if_forked()?;
    let _guard = ONE_AT_A_TIME.load(Ordering::SeqCst).then(|| lock(&DRIVER));
    Ok(Permit { _guard, _mode: DefaultMode::enter() })
}

/// A child of `fork` has none of the driver's threads, and would wait for them for ever.
pub fn refuse_if_forked() -> Result<(), Fault> {
    let cause = "this process was forked from one that had already used OpenCL; \
        start it with exec (in Python, the `spawn` start method), or fork earlier";
    if is_forked() { Err(Fault::Other(cause.to_owned())) } else { Ok(()) }
}

/// Whether the process was forked from one that had asked this. Asking takes no system call.
pub fn is_forked() -> bool {
    static FORKED: AtomicBool = AtomicBool::new(false);
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKED.store(true, Ordering::Relaxed);
        }
        static REGISTERED: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only stores to an atomic, which is allowed after a fork.
        REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
    FORKED.load(Ordering::Relaxed)
}

/// Fails if a host's handle is null.
pub fn require_handle(handle: *mut c_void, what: &str) -> Result<(), Error> {
    match handle.is_null() {
        true => Err(Error::new(ErrorKind::InvalidInput, format!("the host's {what} is null"))),
        false => Ok(()),
    }
}

/// One of OpenCL's `clGet...Info` functions.
type Query = unsafe extern "system" fn(*mut c_void, u32, usize, *mut c_void, *mut usize) -> i32;

/// The property `name` of an object, through the function `query`, which is named `call`.
///
/// # Safety
/// `object` must be alive and of the kind that `query` takes.
pub unsafe fn ask<T: bytemuck::Pod>(
    call: &'static str,
    query: Query,
    object: *mut c_void,
    name: u32,
) -> Result<T, Fault> {
    let (_permit, mut value) = (enter()?, T::zeroed());
    // SAFETY: the driver writes at most the bytes of `value`, and any bytes are a `T`.
    let status =
        unsafe { query(object, name, size_of::<T>(), (&raw mut value).cast(), null_mut()) };
    check(call, status).map(|()| value)
}

/// A reference-counted OpenCL object.
pub trait Object {
    /// Gives up the reference, ignoring failure.
    ///
    /// # Safety
    /// The object must not be used or dropped afterwards.
    unsafe fn release(&self);
}

/// An object that others may have made.
pub trait Shareable: Object + Sized {
    /// Takes a reference.
    ///
    /// # Safety
    /// `raw` must be a live object of this kind.
    unsafe fn retain(raw: *mut c_void) -> Result<Self, Fault>;
}

macro_rules! objects {
    ($($type:ident $release:ident $($retain:ident)?,)*) => {$(
        impl Object for core::$type {
            unsafe fn release(&self) {
                // SAFETY: `self` owns a reference, which the caller promises is given up once.
                unsafe { ffi::$release(self.as_ptr()) };
            }
        }

        $(impl Shareable for core::$type {
            unsafe fn retain(raw: *mut c_void) -> Result<Self, Fault> {
                // SAFETY: the object is alive, and after success there is a reference to own.
                unsafe {
                    check(stringify!($retain), ffi::$retain(raw))?;
                    Ok(core::$type::from_raw_create_ptr(raw))
                }
            }
        })?
    )*};
}

objects! {
    CommandQueue clReleaseCommandQueue clRetainCommandQueue,
    Context clReleaseContext clRetainContext,
    Event clReleaseEvent clRetainEvent,
    Kernel clReleaseKernel,
    Mem clReleaseMemObject clRetainMemObject,
    Program clReleaseProgram,
}

/// `ocl`'s event alone among its objects has no `as_ptr`.
pub trait EventPointer {
    fn as_ptr(&self) -> *mut c_void;
}

impl EventPointer for core::Event {
    fn as_ptr(&self) -> *mut c_void {
        // SAFETY: this only reads the handle.
        unsafe { *self.as_ptr_ref() }
    }
}

/// Owns an OpenCL object, and releases it with a [`Permit`].
pub struct Handle<T: Object>(ManuallyDrop<T>);

impl<T: Object> Handle<T> {
    pub fn new(object: T) -> Handle<T> {
        Handle(ManuallyDrop::new(object))
    }
}

impl<T: Shareable> Handle<T> {
    /// # Safety
    /// `raw` must be a live object of this kind.
    pub unsafe fn retain(raw: *mut c_void) -> Result<Handle<T>, Fault> {
        let _permit = enter()?;
        // SAFETY: the caller vouches for it.
        unsafe { T::retain(raw) }.map(Handle::new)
    }
}

impl<T: Object> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Object> Drop for Handle<T> {
    fn drop(&mut self) {
        if let Ok(_permit) = enter() {
            // SAFETY: this is the last use, and `ManuallyDrop` keeps `T` from releasing it again.
            unsafe { self.0.release() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_are_named_where_they_are_standard() {
        let message = |status| check("clFinish", status).unwrap_err().during("wait").to_string();
        assert_eq!(message(-5), "cannot wait: clFinish returned CL_OUT_OF_RESOURCES");
        assert_eq!(message(-7777), "cannot wait: clFinish returned status -7777");
    }
}
