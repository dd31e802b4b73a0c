//! A call that fails for a bad index leaves its destinations as they were.

use std::ops::ControlFlow::Continue;

use kfuse::{Destination, ErrorKind, Graph, Result, Steps, Target, Tensor, interpret};

use crate::common::{TARGETS, device};
use crate::{counting, floats, program};

fn index(i: i64) -> Tensor {
    Tensor::new(&[], &[i]).unwrap()
}

/// What a call leaves in destinations that start as `before`, on the host and then on the device.
fn left_by<const N: usize>(
    before: &Tensor,
    call: impl Fn([Destination; N]) -> Result<()>,
) -> [(Result<(), ErrorKind>, [Tensor; N]); 2] {
    let mut here = [(); N].map(|()| before.clone());
    let mut there = [(); N].map(|()| device().upload(before).unwrap());
    let on_host = call(here.each_mut().map(Into::into)).map_err(|error| error.kind());
    let on_device = call(there.each_mut().map(Into::into)).map_err(|error| error.kind());
    [(on_host, here), (on_device, there.map(|x| x.to_host().unwrap()))]
}

#[track_caller]
fn assert_undone<const N: usize>(before: &Tensor, call: impl Fn([Destination; N]) -> Result<()>) {
    for (result, after) in left_by(before, call) {
        assert_eq!(result, Err(ErrorKind::IndexOutOfRange));
        assert!(after.iter().all(|after| floats(after) == floats(before)));
    }
}

/// `a` is updated in place before the index is met, `b` cannot stay in place, and `y` is new.
const THREE: &str = "input a: f32[6]\ninput b: f32[6]\ninput i: i64[]\noutput a_next = a + 1\n\
    output b_next = flip(b)\noutput y = b - b[argmin(a_next) + i]";

#[test]
fn state_and_destinations_outlast_a_call() {
    let (x, graph) = (counting(&[6]), Graph::parse(THREE).unwrap());
    for target in TARGETS {
        let program = program(THREE, target);
        let call = |i: &Tensor, [a, b, y]: [Destination; 3]| {
            let call = program.call().replace("a", "a_next", a).replace("b", "b_next", b);
            call.input("i", i).output("y", y).run().map(drop)
        };
        assert_undone(&x, |places| call(&index(6), places));
        let expected = interpret(&graph, [("a", &x), ("b", &x), ("i", &index(2))]).unwrap();
        for (result, after) in left_by(&x, |places| call(&index(2), places)) {
            assert_eq!(result, Ok(()));
            assert!(after.iter().map(floats).eq(expected.iter().map(|(_, y)| floats(y))));
        }
    }
}

#[test]
fn state_and_destinations_outlast_steps() {
    let program = program(THREE, Target::Cpu);
    assert_undone(&counting(&[6]), |[a, b, y]| {
        let call = program.call().replace("a", "a_next", a).replace("b", "b_next", b);
        call.output("y", y).run_steps(&Steps::new(9).number("i", 0), |_| Continue(())).map(drop)
    });
}

#[test]
fn a_large_cache_has_its_position_checked_first() {
    let text = "input cache: f32[n, 64]\ninput key: f32[64]\ninput at: i64[]\n\
        cache[at] = key\noutput next = cache";
    let (program, key) = (program(text, Target::Cpu), counting(&[64]));
    let call = |at, [cache]: [Destination; 1]| {
        let at = index(at);
        let call = program.call().replace("cache", "next", cache).input("key", &key);
        call.input("at", &at).run().map(drop)
    };
    // The smaller is backed up, and only the larger is worth a program for its index.
    for (rows, builds) in [(300, 1), (8000, 2)] {
        let before = counting(&[rows, 64]);
        assert_undone(&before, |cache| call(rows as i64, cache));
        for (result, [after]) in left_by(&before, |cache| call(-1, cache)) {
            let (kept, last) = floats(&after).split_at((rows - 1) * 64);
            assert!(result.is_ok() && floats(&before).starts_with(kept) && last == floats(&key));
        }
        assert_eq!(program.builds(), builds);
    }
}
