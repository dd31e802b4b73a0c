//! The runtime on a real device. These fail where there is none.

use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use kfuse_ir::{DType, ErrorKind, Result, Tensor};

use super::driver::Fault;
use super::module::{key, option_sets};
use super::*;

fn device() -> Device {
    Device::open_default().unwrap()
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

fn build(expression: &str, cache: Option<&Cache>) -> Result<Module> {
    device().build(&source(expression), &["k".to_owned()], cache)
}

fn run(module: &Module, p: &[i64], q: i64) -> Vec<i64> {
    let device = device();
    let x = device.upload(&Tensor::new(&[p.len()], p).unwrap()).unwrap();
    let y = device.tensor(DType::I64, x.shape()).unwrap();
    let args = [Arg::Buffer(x.buffer()), Arg::Buffer(y.buffer()), Arg::Long(q)];
    module.launch(0, args.into_iter(), [p.len(), 1]).unwrap();
    drop(x);
    device.finish().unwrap();
    module.persist();
    y.to_host().unwrap().as_slice().unwrap().to_vec()
}

/// The expression's value at 7 and 2, and whether its binary came from the cache.
fn evaluate(expression: &str, cache: &Cache) -> (i64, bool) {
    let module = build(expression, Some(cache)).unwrap();
    (run(&module, &[7], 2)[0], module.was_cached())
}

fn key_of(expression: &str) -> cache::Key {
    key(device().info(), &option_sets(device().info()), &source(expression))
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
fn caveats_name_what_is_not_vouched_for() {
    let mut info = DeviceInfo::example(0, "device", "platform", DeviceKind::Gpu);
    assert!(info.caveats().is_empty());
    info.has_denormals = false;
    assert_eq!(info.caveats(), ["denormal numbers"]);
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
fn sizes_beyond_the_limits_are_errors() {
    let device = device();
    let error = device.allocate(device.info().max_allocation_bytes + 1).unwrap_err();
    assert!(error.message().contains("holds at most"), "{error}");
    let error = device.tensor(DType::F64, &[usize::MAX, 2]).unwrap_err();
    assert!(error.message().contains("too large"), "{error}");
    let error = device.allocate(4).unwrap().write(&[0; 5]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
}

#[test]
fn a_command_that_runs_out_of_memory_is_tried_once_more() {
    for (status, expected) in [(-4, 2), (-30, 1)] {
        let mut tries = 0;
        let result: Result<(), _> = device().with_queue(|_| {
            tries += 1;
            Err(Fault::Status("a test", status))
        });
        assert_eq!((result.is_err(), tries), (true, expected));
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
    let error = device().build(&self::source("p"), &["absent".to_owned()], None).unwrap_err();
    assert!(error.message().contains("no kernel `absent`"), "{error}");
}

#[test]
fn a_refused_launch_is_an_error() {
    let error = build("p", None).unwrap().launch(0, std::iter::empty(), [1, 1]).unwrap_err();
    assert!(error.message().contains("CL_INVALID_KERNEL_ARGS"), "{error}");
}

#[test]
fn similar_sources_have_their_own_entries() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::at(dir.path());
    for cached in [false, true] {
        assert_eq!(evaluate("p * q - p", &cache), (7, cached));
        assert_eq!(evaluate("p * q - q", &cache), (12, cached));
    }
}

#[test]
fn another_option_device_or_driver_has_another_key() {
    let info = DeviceInfo::example(0, "device", "platform", DeviceKind::Cpu);
    let options = option_sets(&info);
    let original = key(&info, &options, "source");
    assert_ne!(key(&info, &options, "other"), original);
    assert_ne!(key(&info, &["-w".to_owned()], "source"), original);
    let changes: [fn(&mut DeviceInfo); 6] = [
        |info| info.name += "2",
        |info| info.platform += "2",
        |info| info.driver += "2",
        |info| info.versions[0] += "2",
        |info| info.versions[1] += "2",
        |info| info.vector_width *= 2,
    ];
    for change in changes {
        let mut other = info.clone();
        change(&mut other);
        assert_ne!(key(&other, &options, "source"), original, "{other:?}");
    }
}

#[test]
fn a_binary_is_stored_once_and_only_after_a_run() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::at(dir.path());
    let module = build("p * q - p", Some(&cache)).unwrap();
    assert_eq!(cache.usage().unwrap().entries, 0);
    for expected in [1, 0] {
        run(&module, &[7], 2);
        assert_eq!(cache.clear().unwrap().entries, expected);
    }
}

#[test]
fn a_damaged_or_refused_entry_is_rebuilt_and_replaced() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, key) = (Cache::at(dir.path()), key_of("p * q - p"));
    evaluate("p * q - p", &cache);
    let mut entry = fs::read(cache.path(&key)).unwrap();
    let middle = entry.len() / 2;
    entry[middle] ^= 1;
    let expect_repair = || {
        assert_eq!(evaluate("p * q - p", &cache), (7, false));
        assert_eq!(evaluate("p * q - p", &cache), (7, true));
    };
    for damaged in [&entry[..0], &entry[..middle], &entry] {
        fs::write(cache.path(&key), damaged).unwrap();
        expect_repair();
    }
    cache.store(&key, &b"intact, but no driver's binary".repeat(10)).unwrap();
    expect_repair();
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(evaluate("p * q - p", &Cache::at(file.path().join("cache"))), (7, false));
}

/// Whether this process was started by [`spawn_self`].
fn is_child() -> bool {
    env::var_os("KFUSE_TEST_CHILD").is_some()
}

/// Runs the current test again in a process of its own.
fn spawn_self(variables: &[(&str, &std::ffi::OsStr)]) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).stdout(Stdio::piped());
    command.env("KFUSE_TEST_CHILD", "1").envs(variables.iter().copied()).spawn().unwrap()
}

fn expect_pass(child: Child) {
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains("ok. 1 passed"), "{output}");
}

#[test]
fn eight_processes_share_a_cold_cache_while_one_is_killed() {
    if is_child() {
        return assert_eq!(evaluate("p * q - p", &Cache::user().unwrap()).0, 7);
    }
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::at(dir.path().join("cold"));
    let [first, mut killed, rest @ ..] =
        [(); 8].map(|()| spawn_self(&[("KFUSE_CACHE_DIR", cache.dir().as_os_str())]));
    expect_pass(first);
    killed.kill().unwrap();
    killed.wait().unwrap();
    rest.into_iter().for_each(expect_pass);
    assert_eq!(evaluate("p * q - p", &cache), (7, true));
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

#[cfg(target_os = "linux")]
#[test]
fn huge_pages_are_unmapped_with_their_buffer() {
    if !is_child() {
        return expect_pass(spawn_self(&[]));
    }
    let mapped_pages = || -> usize {
        let sizes = fs::read_to_string("/proc/self/statm").unwrap();
        sizes.split(' ').next().unwrap().parse().unwrap()
    };
    let device = device();
    let before = mapped_pages();
    for _ in 0..100 {
        let (buffer, _) = host_memory::create_buffer(device.queue(), 32 << 20).unwrap();
        device.queue().write(&buffer, 0, &[1; 64]).unwrap();
    }
    // A leak would be 3.2 GiB. Intel's runtime destroys buffers later, on a thread of its own.
    let is_freed = |_| {
        thread::sleep(std::time::Duration::from_millis(10));
        mapped_pages() < before + (2 << 30) / 4096
    };
    assert!((0..3000).any(is_freed));
}
