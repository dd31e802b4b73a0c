//! Calls that do not wait. `examples/host` tests them with a host's own queue and buffers.

use kfuse::{Cache, Destination, ErrorKind, Graph, Options, Program, Target, Tensor};

use crate::common::{device, options};
use crate::{counting, floats, program};

#[test]
fn enqueued_calls_chain_and_outlive_their_tensors() {
    let program = program("input x: f32[n]\noutput y = roll(x, 1) + 1", Target::Cpu);
    let mut x = device().upload(&counting(&[5])).unwrap();
    let mut last = program.call().replace("x", "y", &mut x).enqueue(&[]).unwrap().event;
    for _ in 0..99 {
        let enqueued = program.call().input("x", &x).enqueue(&[&last]).unwrap();
        (x, last) = (enqueued.outputs.into_iter().next().unwrap().1, enqueued.event);
    }
    drop(program);
    assert_eq!(floats(&x.to_host().unwrap()), [100.0, 101.0, 102.0, 103.0, 104.0]);
}

#[test]
fn a_bad_index_surfaces_once_at_the_next_wait() {
    let program = program("input x: f32[4]\ninput i: i64[]\noutput y = x[i]", Target::Cpu);
    let x = device().upload(&counting(&[4])).unwrap();
    let [good, bad] = [2i64, 7].map(|i| device().upload(&Tensor::new(&[], &[i]).unwrap()).unwrap());
    let call = |i| program.call().input("x", &x).input("i", i);
    let waits: [&dyn Fn() -> kfuse::Result<()>; 3] =
        [&|| device().wait(), &|| x.to_host().map(drop), &|| {
            let mut y = [0.0f32];
            let result = call(&good).output("y", Destination::new(&[], &mut y)?).run();
            assert_eq!(y, [if result.is_ok() { 2.0 } else { 0.0 }]);
            result.map(drop)
        }];
    for wait in waits {
        call(&bad).enqueue(&[]).unwrap();
        call(&good).enqueue(&[]).unwrap();
        // Another thread's results are sound, so it is not told.
        std::thread::scope(|scope| _ = scope.spawn(|| call(&good).run().unwrap()));
        let error = wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::IndexOutOfRange);
        assert_eq!(error.message(), "take in `y`: index 7 is out of range for an axis of length 4");
        wait().unwrap();
    }
}

#[test]
fn a_program_that_is_only_enqueued_is_cached() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, graph) = (Cache::at(dir.path()), Graph::parse("output y = arange(3)").unwrap());
    let options: Options = options(Target::Cpu).cache(Some(cache.clone()));
    let program = Program::new(&graph, device(), &options).unwrap();
    let outputs = program.call().enqueue(&[]).unwrap().outputs;
    assert_eq!(outputs["y"].to_host().unwrap().as_slice::<i64>().unwrap(), [0, 1, 2]);
    drop(program);
    assert_eq!(cache.usage().unwrap().entries, 1);
}

#[test]
fn submitted_calls_chain_take_host_tensors_and_report_their_own_bad_index() {
    let double = program("input x: f32[4]\noutput y = 2 * x", Target::Gpu);
    let pick = program("input x: f32[4]\ninput i: i64[]\noutput y = x[i]", Target::Gpu);
    let first = double.call().input("x", &counting(&[4])).submit().unwrap();
    let second = double.call().input("x", &first["y"]).submit().unwrap();
    drop(first);
    let [good, bad] = [3i64, 4].map(|i| device().upload(&Tensor::new(&[], &[i]).unwrap()).unwrap());
    let submit = |i| pick.call().input("x", &second["y"]).input("i", i).submit();
    assert_eq!(submit(&bad).unwrap_err().kind(), ErrorKind::IndexOutOfRange);
    assert_eq!(floats(&submit(&good).unwrap()["y"].to_host().unwrap()), [12.0]);
}
