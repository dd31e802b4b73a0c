//! Running out of memory, and giving it back.

use std::sync::Arc;

use kfuse_ir::Graph;

use super::*;
use crate::runtime::driver::Fault;
use crate::{Options, Program};

fn program(text: &str, device: &Device) -> Program {
    Program::new(&Graph::parse(text).unwrap(), device, &Options::new().cache(None)).unwrap()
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
fn a_full_device_is_an_error_until_there_is_room_again() {
    let device = device_with(|info| info.memory_bytes = 1 << 20);
    let program = program("size n\noutput y = arange(n)", &device);
    let call = || program.call().size("n", 50_000).run_on_device();
    let mut held = vec![call().unwrap(), call().unwrap()];
    let error = call().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(error.message().contains("of 1048576 bytes in use"), "{error}");
    held.pop();
    assert_eq!(call().unwrap()["y"].to_host().unwrap().as_slice::<i64>().unwrap()[49_999], 49_999);
}

#[cfg(target_os = "linux")]
fn mapped_pages() -> usize {
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
    sizes.split(' ').next().unwrap().parse().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_host_is_an_error_for_kernels_and_for_the_interpreter() {
    if !is_child() {
        return expect_pass(spawn_self(&[]));
    }
    let text = "size n\noutput y = arange(n)";
    let (graph, program) = (Graph::parse(text).unwrap(), program(text, &device()));
    let compiled = |n| program.call().size("n", n).run();
    let interpreted = |n| crate::interpret(&graph, crate::Inputs::new().size("n", n));
    compiled(50_000).unwrap();
    // The output takes 256 MiB.
    let results =
        child::with_limit(libc::RLIMIT_AS as _, mapped_pages() * 4096 + (128 << 20), || {
            [1 << 25, 50_000]
                .map(|n| [compiled(n), interpreted(n)].map(|r| r.map(drop).map_err(|e| e.kind())))
        });
    assert_eq!(results, [[Err(ErrorKind::OutOfMemory); 2], [Ok(()); 2]]);
}

#[cfg(target_os = "linux")]
#[test]
fn huge_pages_are_unmapped_with_their_buffer() {
    if !is_child() {
        return expect_pass(spawn_self(&[]));
    }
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

/// The driver's buffers and events are on the C library's heap, as Rust's allocations are.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_hundred_thousand_calls_leak_nothing() {
    /// The smallest block of 32 bytes, lost in one call of twenty, comes to five times this.
    const SLACK: i32 = 32 << 10;
    if !is_child() {
        // Freed blocks that wait in a thread's cache would count as in use.
        let tunables = "glibc.malloc.tcache_count=0".as_ref();
        return expect_pass(spawn_self(&[("GLIBC_TUNABLES", tunables)]));
    }
    let device = device();
    let program = program("input x: f32[4]\ninput i: i32[]\noutput y = x[i]", &device);
    let x = Tensor::new(&[4], &[0f32, 1., 2., 3.]).unwrap();
    let [good, bad] = [2, 7].map(|i| Tensor::new(&[], &[i]).unwrap());
    let (there, index) = (device.upload(&x).unwrap(), device.upload(&good).unwrap());
    let on_device = || program.call().input("x", &there).input("i", &index);
    let on_host = |i| program.call().input("x", &x).input("i", i).run();
    // Waits take most of the time, so few of the calls have one.
    let twenty_calls = || {
        let mut last = on_device().enqueue(&[]).unwrap();
        (0..16).for_each(|_| last = on_device().enqueue(&[&last.event]).unwrap());
        assert_eq!(on_host(&good).unwrap()["y"].as_slice::<f32>().unwrap(), [2.0]);
        assert_eq!(on_host(&bad).unwrap_err().kind(), ErrorKind::IndexOutOfRange);
        on_device().run_on_device().unwrap();
    };
    let in_use = || {
        // SAFETY: it only reads the allocator's counts.
        let heap = unsafe { libc::mallinfo() };
        heap.uordblks + heap.hblkhd
    };
    (0..50).for_each(|_| twenty_calls());
    let before = in_use();
    (0..5000).for_each(|_| twenty_calls());
    // A driver may free on a thread of its own.
    let is_freed = |_| {
        thread::sleep(std::time::Duration::from_millis(10));
        in_use() < before + SLACK
    };
    assert!((0..500).any(is_freed), "{} bytes more are in use", in_use() - before);

    let before = in_use();
    (0..1000).for_each(|_| std::mem::forget(device.mark().unwrap()));
    assert!(in_use() > before + SLACK, "the count does not see the driver's events");
}

#[cfg(target_os = "linux")]
#[test]
fn idle_memory_follows_use_and_can_be_released() {
    const MIB: usize = 1 << 20;
    if !is_child() {
        return expect_pass(spawn_self(&[]));
    }
    let resident = || {
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
        sizes.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
    };
    let (device, text) = (device(), "size n\noutput y = arange(n)");
    let program = program(text, &device);
    let call = |bytes: usize| program.call().size("n", bytes / 8).run().unwrap();
    call(MIB);
    device.empty_cache().unwrap();
    let before = resident();
    // A driver may free on a thread of its own.
    let falls_to = |bytes| {
        (0..500).any(|_| {
            thread::sleep(std::time::Duration::from_millis(10));
            resident() < before + bytes
        })
    };
    (4..48).for_each(|size| _ = call(size * MIB));
    assert!(falls_to(96 * MIB));
    (0..1100).for_each(|_| _ = call(MIB / 8));
    assert!(falls_to(24 * MIB));
    drop([1, 1, 1, 1, 48, 48].map(|size| call(size * MIB)));
    assert!(resident() > before + 48 * MIB);
    device.empty_cache().unwrap();
    assert!(falls_to(24 * MIB));
}

#[test]
fn programs_share_the_buffer_of_a_constant() {
    let (device, tensor) = (device(), Arc::new(Tensor::new(&[2], &[1, 2]).unwrap()));
    let [first, second] = [(); 2].map(|()| device.constant(&tensor).unwrap());
    assert!(Arc::ptr_eq(&first, &second));
    assert!(!Arc::ptr_eq(&first, &device.constant(&Tensor::clone(&tensor).into()).unwrap()));
}
