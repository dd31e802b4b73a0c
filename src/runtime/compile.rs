//! Has a driver turn source or a binary into a program, and a program into a binary.

use std::ffi::CString;
use std::ptr;

use ocl::core::{self, Program, ProgramBuildInfo, ProgramInfo, ProgramInfoResult, ffi};

use super::dialect::Dialect;
use super::driver::{self, Fault, Handle, check};
use super::queue::Queue;
use super::{Device, DeviceInfo, disk, environment, isolate};

#[derive(Clone, Copy)]
pub enum Code<'a> {
    Source(&'a str),
    Binary(&'a [u8]),
}

pub enum Failure {
    /// The code or the options are at fault, and this is the build log.
    Rejected(String),
    Driver(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Failure {
        Failure::Driver(fault)
    }
}

pub fn options(device: &DeviceInfo, dialect: Dialect) -> String {
    // Without `-w`, PoCL prints a count of its warnings.
    let mut options = "-w -cl-std=CL1.2".to_owned();
    if device.is_oclgrind() {
        // It runs optimised vector code wrongly.
        options += " -cl-opt-disable";
    }
    options += &dialect.options();
    options += &super::claims::options(device);
    let variables = environment::fingerprint(&device.platform);
    if !variables.is_empty() {
        // A driver's own cache knows its builds by their options, and not always by its variables.
        options += &format!(" -DKF_ENVIRONMENT_{}", blake3::hash(variables.as_bytes()));
    }
    options
}

pub fn program(device: &Device, code: Code, options: &str) -> Result<Handle<Program>, Failure> {
    let is_pocl = device.info().is_pocl();
    let require_room = || match code {
        Code::Source(source) if is_pocl => disk::require_for_pocl(disk::to_compile(source.len())),
        Code::Binary(binary) if is_pocl => disk::require_to_load(binary),
        _ => Ok(()),
    };
    require_room()?;
    let work = || build(device.queue(), code, options);
    let program = match code {
        Code::Source(_) => isolate::on_own_thread(work)?,
        Code::Binary(_) => isolate::in_place(work),
    };
    program.or_else(|failure| {
        // The disk may have filled meanwhile, and other drivers fail without saying why.
        require_room()?;
        match (&failure, code) {
            (Failure::Rejected(log), Code::Source(source)) if !is_pocl && !blames_source(log) => {
                disk::require_temporary(disk::to_compile(source.len()))?
            }
            _ => {}
        }
        Err(failure)
    })
}

/// Whether a log names a line and a column.
fn blames_source(log: &str) -> bool {
    log.match_indices(": error").any(|(at, _)| log[..at].ends_with(|c: char| c.is_ascii_digit()))
}

fn build(queue: &Queue, code: Code, options: &str) -> Result<Handle<Program>, Failure> {
    let c_string = |text| CString::new(text).map_err(|error| Failure::Rejected(error.to_string()));
    let options = c_string(options)?;
    let program = {
        let _permit = driver::enter()?;
        let (context, device) = (&*queue.context, queue.device);
        let program = match code {
            Code::Source(source) => core::create_program_with_source(context, &[c_string(source)?]),
            Code::Binary(binary) => core::create_program_with_binary(context, &[device], &[binary]),
        };
        Handle::new(program.map_err(Fault::from)?)
    };
    let _permit = driver::enter()?;
    // `ocl`'s wrapper reports success for a failed build with an empty log.
    // SAFETY: the options are a C string, and with no callback the call returns when it is done.
    let status = unsafe {
        let device = queue.device.as_raw();
        ffi::clBuildProgram(program.as_ptr(), 1, &device, options.as_ptr(), None, ptr::null_mut())
    };
    if matches!(status, ffi::CL_BUILD_PROGRAM_FAILURE | ffi::CL_INVALID_BUILD_OPTIONS) {
        let log = core::get_program_build_info(&program, queue.device, ProgramBuildInfo::BuildLog);
        return Err(Failure::Rejected(log.map(|log| log.to_string()).unwrap_or_default()));
    }
    check("clBuildProgram", status)?;
    Ok(program)
}

/// The program's binary. PoCL puts off most of its compiling until this.
pub fn binary(program: &Handle<Program>) -> Option<Vec<u8>> {
    let ask = || {
        let _permit = driver::enter().ok()?;
        match core::get_program_info(program, ProgramInfo::Binaries) {
            Ok(ProgramInfoResult::Binaries(all)) => all.into_iter().find(|one| !one.is_empty()),
            _ => None,
        }
    };
    isolate::on_own_thread(ask).ok()?
}
