//! Opens the OpenCL loader at run time, so that a program starts on a machine without one.
//!
//! `ocl` expects the linker to supply the `cl*` functions. They are defined here, and each
//! forwards to the function of the same name in the loader, or in the fallback driver for an object
//! of that driver. A function that the runtime starts to use shows up as a link error until it is
//! added to the list.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::{LazyLock, OnceLock};

use libloading::Library;

use super::driver::NO_PLATFORM;
use super::fallback;

const LIBRARY_NAMES: &[&str] = if cfg!(windows) {
    &["OpenCL.dll"]
} else if cfg!(target_os = "macos") {
    &["/System/Library/Frameworks/OpenCL.framework/OpenCL"]
} else {
    &["libOpenCL.so.1", "libOpenCL.so"]
};

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: this runs the loader's initialisers, just as linking it would. It is never unloaded.
    LIBRARY_NAMES.iter().find_map(|&name| unsafe { Library::new(name) }.ok())
});

/// Any handle, pointer or callback: they are all passed alike.
type Ptr = *mut c_void;

/// A function either returns its status, or returns a handle and stores its status.
macro_rules! missing {
    () => {
        NO_PLATFORM
    };
    ($status:ident) => {{
        // SAFETY: OpenCL's contract is that the status pointer is null or writable.
        if let Some(status) = unsafe { $status.as_mut() } {
            *status = NO_PLATFORM;
        }
        ptr::null_mut()
    }};
}

/// The object whose driver a call is for: the one that is stated, or else the first argument.
macro_rules! object {
    ($first:ident $($rest:ident)*) => {
        $first
    };
    ($($arg:ident)*, $stated:expr) => {
        $stated
    };
}

macro_rules! forward {
    ($(
        $name:ident($($arg:ident: $type:ty),* $(; $status:ident)?) -> $result:ty $(, for $object:expr)?;
    )*) => {$(
        // SAFETY: `build.rs` keeps the real library out of the link, so the name is not taken.
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($arg: $type,)* $($status: *mut i32)?) -> $result {
            type Real = unsafe extern "system" fn($($arg: $type,)* $($status: *mut i32)?) -> $result;
            static SYSTEM: OnceLock<Option<Real>> = OnceLock::new();
            static FALLBACK: OnceLock<Option<Real>> = OnceLock::new();
            let find = |library: Option<&Library>| {
                // SAFETY: the signature is the one in the OpenCL 1.2 headers.
                unsafe { library?.get(stringify!($name)) }.ok().map(|symbol| *symbol)
            };
            // SAFETY: OpenCL's contract is that the objects are alive, and their lists readable.
            let real = match unsafe { fallback::owner_of(|| object!($($arg)* $(, $object)?)) } {
                Some(library) => FALLBACK.get_or_init(|| find(Some(library))),
                None => SYSTEM.get_or_init(|| find(LIBRARY.as_ref())),
            };
            match *real {
                // SAFETY: the caller upholds the contract of the function that it named.
                Some(real) => unsafe { real($($arg,)* $($status)?) },
                None => missing!($($status)?),
            }
        }
    )*};
}

forward! {
    clGetPlatformIDs(capacity: u32, platforms: Ptr, count: Ptr) -> i32, for ptr::null_mut();
    clGetPlatformInfo(platform: Ptr, name: u32, capacity: usize, value: Ptr, size: Ptr) -> i32;
    clGetDeviceIDs(platform: Ptr, kinds: u64, capacity: u32, devices: Ptr, count: Ptr) -> i32;
    clGetDeviceInfo(device: Ptr, name: u32, capacity: usize, value: Ptr, size: Ptr) -> i32;

    clCreateContext(properties: Ptr, count: u32, devices: Ptr, notify: Ptr, data: Ptr; status) -> Ptr,
        for devices.cast::<Ptr>().as_ref().filter(|_| count > 0).map_or(ptr::null_mut(), |&first| first);
    clGetContextInfo(context: Ptr, name: u32, capacity: usize, value: Ptr, size: Ptr) -> i32;
    clRetainContext(context: Ptr) -> i32;
    clReleaseContext(context: Ptr) -> i32;
    clCreateCommandQueue(context: Ptr, device: Ptr, properties: u64; status) -> Ptr;
    clGetCommandQueueInfo(queue: Ptr, name: u32, capacity: usize, value: Ptr, size: Ptr) -> i32;
    clRetainCommandQueue(queue: Ptr) -> i32;
    clReleaseCommandQueue(queue: Ptr) -> i32;
    clFlush(queue: Ptr) -> i32;
    clFinish(queue: Ptr) -> i32;

    clEnqueueBarrierWithWaitList(queue: Ptr, waits: u32, wait_list: Ptr, event: Ptr) -> i32;
    clEnqueueMarkerWithWaitList(queue: Ptr, waits: u32, wait_list: Ptr, event: Ptr) -> i32;
    clGetEventInfo(event: Ptr, name: u32, capacity: usize, value: Ptr, size: Ptr) -> i32;
    clGetEventProfilingInfo(event: Ptr, name: u32, capacity: usize, value: Ptr, size: Ptr) -> i32;
    clSetEventCallback(event: Ptr, status: i32, notify: Ptr, data: Ptr) -> i32;
    clCreateUserEvent(context: Ptr; status) -> Ptr;
    clSetUserEventStatus(event: Ptr, status: i32) -> i32;
    clRetainEvent(event: Ptr) -> i32;
    clReleaseEvent(event: Ptr) -> i32;

    clCreateBuffer(context: Ptr, flags: u64, size: usize, host: Ptr; status) -> Ptr;
    clSetMemObjectDestructorCallback(buffer: Ptr, notify: Ptr, data: Ptr) -> i32;
    clGetMemObjectInfo(buffer: Ptr, name: u32, capacity: usize, value: Ptr, size: Ptr) -> i32;
    clRetainMemObject(buffer: Ptr) -> i32;
    clReleaseMemObject(buffer: Ptr) -> i32;
    clEnqueueCopyBuffer(queue: Ptr, from: Ptr, to: Ptr, from_offset: usize, to_offset: usize,
        size: usize, waits: u32, wait_list: Ptr, event: Ptr) -> i32;
    clEnqueueFillBuffer(queue: Ptr, buffer: Ptr, pattern: Ptr, pattern_size: usize, offset: usize,
        size: usize, waits: u32, wait_list: Ptr, event: Ptr) -> i32;
    clEnqueueReadBuffer(queue: Ptr, buffer: Ptr, blocking: u32, offset: usize, size: usize,
        host: Ptr, waits: u32, wait_list: Ptr, event: Ptr) -> i32;
    clEnqueueWriteBuffer(queue: Ptr, buffer: Ptr, blocking: u32, offset: usize, size: usize,
        host: Ptr, waits: u32, wait_list: Ptr, event: Ptr) -> i32;

    clCreateProgramWithSource(context: Ptr, count: u32, strings: Ptr, lengths: Ptr; status) -> Ptr;
    clCreateProgramWithBinary(context: Ptr, count: u32, devices: Ptr, lengths: Ptr, binaries: Ptr,
        statuses: Ptr; status) -> Ptr;
    clBuildProgram(program: Ptr, count: u32, devices: Ptr, options: *const c_char, notify: Ptr,
        data: Ptr) -> i32;
    clGetProgramInfo(program: Ptr, name: u32, capacity: usize, value: Ptr, size: Ptr) -> i32;
    clGetProgramBuildInfo(program: Ptr, device: Ptr, name: u32, capacity: usize, value: Ptr,
        size: Ptr) -> i32;
    clReleaseProgram(program: Ptr) -> i32;

    clCreateKernel(program: Ptr, name: *const c_char; status) -> Ptr;
    clSetKernelArg(kernel: Ptr, index: u32, size: usize, value: Ptr) -> i32;
    clEnqueueNDRangeKernel(queue: Ptr, kernel: Ptr, dimensions: u32, offset: Ptr, global: Ptr,
        local: Ptr, waits: u32, wait_list: Ptr, event: Ptr) -> i32;
    clGetKernelWorkGroupInfo(kernel: Ptr, device: Ptr, name: u32, capacity: usize, value: Ptr,
        size: Ptr) -> i32;
    clReleaseKernel(kernel: Ptr) -> i32;
}

/// Microsoft's linker resolves even the references of code that it then discards.
#[cfg(windows)]
mod unused {
    macro_rules! refuse {
        ($($name:ident)*) => {$(
            // SAFETY: as for the forwarded functions.
            #[unsafe(no_mangle)]
            extern "system" fn $name() -> ! {
                panic!("kfuse's `loader` feature does not forward {}", stringify!($name))
            }
        )*};
    }

    refuse! {
        clCompileProgram clCreateContextFromType clCreateFromGLBuffer clCreateFromGLRenderbuffer
        clCreateFromGLTexture clCreateFromGLTexture2D clCreateFromGLTexture3D clCreateImage
        clCreateKernelsInProgram clCreateSampler clCreateSubBuffer
        clEnqueueAcquireGLObjects clEnqueueCopyBufferRect clEnqueueCopyBufferToImage
        clEnqueueCopyImage clEnqueueCopyImageToBuffer clEnqueueFillImage clEnqueueMapBuffer
        clEnqueueMapImage clEnqueueMigrateMemObjects clEnqueueReadBufferRect clEnqueueReadImage
        clEnqueueReleaseGLObjects clEnqueueTask clEnqueueUnmapMemObject clEnqueueWriteBufferRect
        clEnqueueWriteImage clGetExtensionFunctionAddressForPlatform clGetImageInfo
        clGetKernelArgInfo clGetKernelInfo clGetSamplerInfo clGetSupportedImageFormats clLinkProgram
        clReleaseDevice clReleaseSampler clRetainDevice clRetainKernel clRetainProgram
        clRetainSampler clWaitForEvents
    }
}
