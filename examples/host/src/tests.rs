//! The example, and what kfuse does with a host's handles, right and wrong.

#[path = "../../../tests/common/allocator.rs"]
mod allocator;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use kfuse::{DeviceTensor, ErrorKind, Event, Target, TensorView, interpret};
use opencl3::command_queue::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::event::{self, CL_COMPLETE, create_user_event, set_user_event_status};
use opencl3::memory::{Buffer, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY};
use opencl3::types::CL_BLOCKING;

use super::*;
use crate::engine::{buffer, context};

const TARGETS: [Target; 2] = [Target::Cpu, Target::Gpu];

/// PoCL 3.1 can abort when threads launch one kernel on several queues.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn options(target: Target) -> Options {
    Options::new().cache(None).target(target)
}

/// Does `work` before the user event that it is given has happened. If `work` waits for that, the
/// event happens after two minutes and the test fails.
fn without_waiting<T>(context: *mut c_void, work: impl FnOnce(&event::Event) -> T) -> T {
    let gate = event::Event::new(create_user_event(context).unwrap());
    let (done, heard) = mpsc::channel();
    std::thread::scope(|scope| {
        let gate = &gate;
        let opener = scope.spawn(move || {
            let in_time = heard.recv_timeout(Duration::from_secs(120)).is_ok();
            set_user_event_status(gate.get(), CL_COMPLETE).unwrap();
            in_time
        });
        let result = work(gate);
        let _ = { done }.send(());
        assert!(opener.join().unwrap(), "it waited");
        result
    })
}

#[test]
fn kfuse_runs_between_the_hosts_kernels_with_no_copy_and_no_wait() -> Result<()> {
    let _turn = take_turn();
    let score = |i: usize| ((i / COLUMNS + 3 * (i % COLUMNS)) % 7) as f32;
    let scores: Vec<f32> = (0..ROWS * COLUMNS).map(score).collect();
    let scores = TensorView::new(&[ROWS, COLUMNS], &scores)?;
    let weights = interpret(&Graph::parse(SOFTMAX)?, [("x", scores)])?;
    let weights = weights["y"].as_slice::<f32>()?;
    let expected: Vec<f32> = (0..ROWS).map(|row| weights[row * COLUMNS + row % COLUMNS]).collect();
    for target in TARGETS {
        let engine = Engine::new()?;
        let softmax = compile(&engine, &options(target))?;
        let (enqueued, asked) = without_waiting(engine.queue.context()?, |gate| {
            // SAFETY: the event is alive.
            unsafe { engine.queue.enqueue_barrier_with_wait_list(&[gate.get()]) }.unwrap();
            allocator::watch(|| enqueue_frame(&engine, &softmax))
        });
        enqueued?;
        assert!(asked.largest < size_of_val(weights), "{asked:?}");
        assert_eq!(engine.wait_for_picks()?, expected);
    }
    Ok(())
}

/// A context with a queue that is lent to kfuse, and a buffer that holds 0, 1, 2, ...
struct Host {
    context: Context,
    queue: CommandQueue,
    device: Device,
    numbers: Buffer<f32>,
}

const NUMBERS: usize = 2048;

impl Host {
    fn new() -> Result<Host> {
        let context = context()?;
        let queue = CommandQueue::create_default(&context, 0)?;
        let mut numbers = buffer(&context, CL_MEM_READ_WRITE, NUMBERS)?;
        let values: Vec<f32> = (0..NUMBERS).map(|i| i as f32).collect();
        // SAFETY: the write blocks, and the queue is alive.
        let device = unsafe {
            queue.enqueue_write_buffer(&mut numbers, CL_BLOCKING, 0, &values, &[])?;
            Device::from_raw(queue.get())?
        };
        Ok(Host { context, queue, device, numbers })
    }

    fn compile(&self, text: &str, target: Target) -> kfuse::Result<Program> {
        Program::new(&Graph::parse(text)?, &self.device, &options(target))
    }

    fn lend(
        &self,
        buffer: &Buffer<f32>,
        offset: usize,
        length: usize,
    ) -> kfuse::Result<DeviceTensor> {
        // SAFETY: the buffer is alive, and the tests order its uses.
        unsafe { self.device.tensor_from_raw(buffer.get(), offset, DType::F32, &[length]) }
    }

    fn at(&self, first: usize, length: usize) -> kfuse::Result<DeviceTensor> {
        self.lend(&self.numbers, 4 * first, length)
    }
}

fn floats(tensor: &DeviceTensor) -> Vec<f32> {
    tensor.to_host().unwrap().as_slice().unwrap().to_vec()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: kfuse::Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.message().contains(words), "{error}");
}

#[test]
fn tensors_start_at_any_element_and_share_a_build() -> Result<()> {
    let _turn = take_turn();
    for target in TARGETS {
        let host = Host::new()?;
        let program = host.compile("input x: f32[64]\noutput y = -x", target)?;
        let builds = program.builds();
        for (from, to) in [(0, 512), (16, 640), (1, 768), (32, 899), (3, 1025)] {
            program
                .call()
                .input("x", &host.at(from, 64)?)
                .output("y", &mut host.at(to, 64)?)
                .run()?;
            let inside = (from..from + 64).map(|i| -(i as f32));
            let expected = [to as f32 - 1.0].into_iter().chain(inside).chain([to as f32 + 64.0]);
            assert_eq!(floats(&host.at(to - 1, 66)?), expected.collect::<Vec<_>>());
        }
        assert!(program.builds() <= builds + 2, "one with offsets, and one for poor alignment");
    }
    Ok(())
}

#[test]
fn an_output_with_an_inputs_bytes_replaces_it() -> Result<()> {
    let _turn = take_turn();
    let cases = [("x + 1", [5.0, 7.0, 8.0, 9.0, 9.0]), ("flip(x)", [5.0, 8.0, 7.0, 6.0, 9.0])];
    for (target, (body, expected)) in TARGETS.into_iter().flat_map(|t| cases.map(|case| (t, case)))
    {
        let host = Host::new()?;
        let program = host.compile(&format!("input x: f32[3]\noutput y = {body}"), target)?;
        program.call().input("x", &host.at(6, 3)?).output("y", &mut host.at(6, 3)?).enqueue(&[])?;
        assert_eq!(floats(&host.at(5, 5)?), expected);
    }
    Ok(())
}

#[test]
fn events_order_a_call_with_another_queue() -> Result<()> {
    let _turn = take_turn();
    let mut host = Host::new()?;
    let program =
        host.compile("input x: f32[4]\ninput i: f32[1]\noutput y = x[i32(i)]", Target::Cpu)?;
    let other = CommandQueue::create_default(&host.context, 0)?;
    let (x, i, mut y) = (host.at(20, 4)?, host.at(0, 1)?, host.at(30, 1)?);
    for (index, is_bad) in [(2.0, false), (4.0, true)] {
        let (index, mut result) = ([index], [0.0]);
        // SAFETY: both arrays outlive the `finish` below, and the events are alive.
        without_waiting(host.context.get(), |gate| unsafe {
            let written =
                other.enqueue_write_buffer(&mut host.numbers, 0, 0, &index, &[gate.get()])?;
            let call = program.call().input("x", &x).input("i", &i).output("y", &mut y);
            let done = call.enqueue(&[&Event::from_raw(written.get())?])?.event;
            other.enqueue_read_buffer(&host.numbers, 0, 4 * 30, &mut result, &[done.as_raw()])?;
            Result::Ok(())
        })?;
        other.finish()?;
        match host.device.wait() {
            Ok(()) => assert_eq!((is_bad, result), (false, [22.0])),
            Err(error) => assert_eq!((is_bad, error.kind()), (true, ErrorKind::IndexOutOfRange)),
        }
    }
    Ok(())
}

#[test]
fn handles_are_kept_for_as_long_as_kfuse_needs_them() -> Result<()> {
    let _turn = take_turn();
    let host = Host::new()?;
    let (program, x) =
        (host.compile("input x: f32[2]\noutput y = -x", Target::Cpu)?, host.at(7, 2)?);
    assert_eq!(host.numbers.reference_count()?, 2);
    drop(host);
    assert_eq!(floats(&program.run_on_device([("x", &x)])?["y"]), [-7.0, -8.0]);
    Ok(())
}

#[test]
fn wrong_handles_are_refused_before_anything_is_launched() -> Result<()> {
    let _turn = take_turn();
    let (host, stranger) = (Host::new()?, Host::new()?);
    assert_refused(host.lend(&stranger.numbers, 0, 4), "buffer is of another context");
    assert_refused(
        host.at(2046, 3),
        "too small: it has 8192 bytes, and f32[3] needs 12 from offset 8184",
    );
    assert_refused(host.lend(&host.numbers, usize::MAX - 3, 1), "too small");
    assert_refused(host.lend(&host.numbers, 2, 1), "not aligned for f32 at offset 2");

    let program = host.compile("input x: f32[64]\noutput y = -x", Target::Cpu)?;
    let run = |x: kfuse::Result<DeviceTensor>, y: kfuse::Result<DeviceTensor>, after: &[&Event]| {
        program.call().input("x", &x?).output("y", &mut y?).enqueue(after)
    };
    let flagged = |flags| host.lend(&buffer(&host.context, flags, 64).unwrap(), 0, 64);
    assert_refused(run(stranger.at(0, 64), host.at(64, 64), &[]), "input `x` is on another device");
    assert_refused(run(host.at(0, 64), host.at(64, 63), &[]), "its destination is f32[63]");
    assert_refused(run(host.at(0, 64), host.at(63, 64), &[]), "input `x` and output `y` overlap");
    assert_refused(run(flagged(CL_MEM_WRITE_ONLY), host.at(0, 64), &[]), "may not read");
    assert_refused(run(host.at(0, 64), flagged(CL_MEM_READ_ONLY), &[]), "may not write");

    let unordered =
        CommandQueue::create_default(&host.context, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)?;
    // SAFETY: every handle is alive or null.
    unsafe {
        let part = host.numbers.create_sub_buffer(CL_MEM_READ_WRITE, 1024, 64)?;
        assert_refused(run(host.at(1000, 64), host.lend(&part, 0, 64), &[]), "overlap");
        let foreign = Event::from_raw(stranger.queue.enqueue_marker_with_wait_list(&[])?.get())?;
        let refusal = run(host.at(0, 64), host.at(64, 64), &[&foreign]);
        assert_refused(refusal, "event 0 is of another context");
        assert_refused(Device::from_raw(unordered.get()), "out of order");
        assert_refused(Device::from_raw(null_mut()), "queue is null");
        assert_refused(Event::from_raw(null_mut()), "event is null");
        assert_refused(
            host.device.tensor_from_raw(null_mut(), 0, DType::U8, &[]),
            "buffer is null",
        );
    }
    assert_eq!(floats(&host.at(0, NUMBERS)?), floats(&stranger.at(0, NUMBERS)?));
    Ok(())
}
