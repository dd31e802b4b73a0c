//! The runtime on a real device. These fail where there is none.

mod cache;
#[cfg(target_os = "linux")]
mod child;
mod memory;
#[cfg(target_os = "linux")]
mod variables;

use std::thread;

#[cfg(target_os = "linux")]
use child::{expect_pass, is_child, spawn_self};
use kfuse_ir::{DType, ErrorKind, Result, Tensor};

use super::*;

fn device() -> Device {
    Device::open_default().unwrap()
}

/// The default device, as if it had said something else about itself. It has a pool of its own.
fn device_with(change: impl FnOnce(&mut DeviceInfo)) -> Device {
    let mut info = device().info().clone();
    change(&mut info);
    Device::new(info, device().queue().sibling(0).unwrap())
}

/// A kernel that stores `expression` of `p = x[i]` and the argument `q`.
fn source(expression: &str) -> String {
    format!(
        "__kernel void k(__global const long *x, __global long *y, long q) {{
            long p = x[get_global_id(0)];
            y[get_global_id(0)] = {expression};
        }}"
    )
}

fn find_or_build(
    device: &Device,
    source: &str,
    names: &[String],
    cache: Option<&Cache>,
) -> Result<Module> {
    let compiler = device.compiler(cache)?;
    compiler.find(source, names).map_or_else(|| compiler.build(source, names), Ok)
}

fn build(expression: &str, cache: Option<&Cache>) -> Result<Module> {
    find_or_build(&device(), &source(expression), &["k".to_owned()], cache)
}

fn run(module: &Module, p: &[i64], q: i64) -> Vec<i64> {
    let device = device();
    let x = device.upload(&Tensor::new(&[p.len()], p).unwrap()).unwrap();
    let y = device.tensor(DType::I64, x.shape()).unwrap();
    let args = [Arg::Buffer(x.buffer()), Arg::Buffer(y.buffer()), Arg::Long(q)];
    module.launch(0, args.into_iter(), [p.len(), 1]).unwrap();
    drop(x);
    device.finish().unwrap();
    y.to_host().unwrap().as_slice().unwrap().to_vec()
}

#[test]
fn a_device_is_opened_once() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Device, DeviceTensor, Module, Cache)>();
    let index = device().info().index;
    assert!(device().same(&Device::open(&index.to_string()).unwrap()));
    assert_eq!(&Device::list().unwrap()[index], device().info());
}

#[test]
fn sub_groups_serve_on_the_drivers_that_have_them() {
    let (device, vendors) = (device(), ["Intel", "AMD"]);
    let has_them = vendors.iter().any(|vendor| device.info().platform.contains(vendor));
    assert_eq!(device.verdict(None).unwrap().dialect.shuffles, has_them);
}

#[test]
fn tensors_of_every_type_and_size_come_back() {
    for &dtype in DType::ALL {
        for shape in [&[][..], &[0], &[3, 0], &[5, 7], &[(1 << 20) + 1]] {
            let tensor = Tensor::from_bytes_with(dtype, shape, |bytes| {
                bytes.iter_mut().enumerate().for_each(|(i, byte)| *byte = (i % 251) as u8);
                Ok(())
            });
            let tensor = tensor.unwrap();
            let back = device().upload(&tensor).unwrap().to_host().unwrap();
            assert_eq!((back.dtype(), back.shape()), (dtype, shape));
            assert!(back.as_bytes() == tensor.as_bytes(), "{tensor:?}");
        }
    }
}

#[test]
fn buffers_are_aligned() {
    let (device, module) = (device(), build("(ulong)x % 64", None).unwrap());
    let y = device.tensor(DType::I64, &[]).unwrap();
    let buffers = [8, 1000, 70_000, 3 << 20, 3 << 20].map(|bytes| device.allocate(bytes).unwrap());
    for x in &buffers {
        let args = [Arg::Buffer(x), Arg::Buffer(y.buffer()), Arg::Long(0)];
        module.launch(0, args.into_iter(), [1, 1]).unwrap();
        assert_eq!(y.to_host().unwrap().as_slice::<i64>().unwrap(), [0], "{x:?}");
    }
}

#[test]
fn threads_share_a_module_at_varying_sizes() {
    let module = &build("p * q - p", None).unwrap();
    thread::scope(|scope| {
        for q in 0..16 {
            scope.spawn(move || {
                for n in 0..30 {
                    let p: Vec<i64> = (0..n * (q + 1)).collect();
                    let expected: Vec<i64> = p.iter().map(|p| p * q - p).collect();
                    assert_eq!(run(module, &p, q), expected);
                }
            });
        }
    });
}

#[test]
fn a_failed_build_shows_its_log_and_source() {
    let error = build("p + nowhere", None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
    let (log, source) = error.message().split_once("\nsource:\n").unwrap();
    assert!(log.contains("nowhere") && source.contains("p + nowhere"), "{error}");
    let error =
        find_or_build(&device(), &self::source("p"), &["absent".to_owned()], None).unwrap_err();
    assert!(error.message().contains("no kernel `absent`"), "{error}");
}

#[test]
fn a_refused_launch_is_an_error() {
    let error = build("p", None).unwrap().launch(0, std::iter::empty(), [1, 1]).unwrap_err();
    assert!(error.message().contains("CL_INVALID_KERNEL_ARGS"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_platform_the_error_says_what_to_install() {
    if !is_child() {
        let empty = tempfile::tempdir().unwrap();
        let vendors = ("OCL_ICD_VENDORS", empty.path().as_os_str());
        return expect_pass(spawn_self(&[vendors, ("OCL_ICD_FILENAMES", "".as_ref())]));
    }
    assert_eq!(Device::list().unwrap(), []);
    let error = Device::open_default().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    assert!(error.message().contains("pocl-opencl-icd"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_is_refused_rather_than_left_hanging() {
    if !is_child() {
        return expect_pass(spawn_self(&[]));
    }
    let tensor = device().tensor(DType::F32, &[4]).unwrap();
    let mut status = -1;
    // SAFETY: no other test runs in this process, so no lock that the child takes is held, and the
    // child leaves by `_exit`.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            let errors = [tensor.to_host().err(), Device::open_default().err()];
            let refused = errors.iter().flatten().filter(|e| e.message().contains("forked"));
            libc::_exit(i32::from(refused.count() != 2));
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
}
