//! What calls ask of the allocator.

#[path = "../common/allocator.rs"]
mod allocator;

use kfuse::{DType, Destination, Source, Target, Tensor};

use crate::common::{TARGETS, device};
use crate::{counting, floats, program};

/// The allocations of a repeated call. Other tests can take a block from the pool between two
/// calls, so the least of many tries counts.
fn allocations(mut call: impl FnMut()) -> usize {
    (0..30).map(|_| allocator::watch(|| (call(), call())).1.count).min().unwrap()
}

#[test]
fn a_repeated_call_allocates_nothing() {
    // It has an intermediate, a gather, a size to be given, and state that cannot stay in place.
    let text = "input x: f32[n, 3]\ninput i: i32[2]\ninput s: f32[n]\nsize k\n\
        output y = (x - sum(x, axis=0))[i] + k\noutput t = flip(s)";
    for target in TARGETS {
        let program = program(text, target);
        let (x, i) = (counting(&[300, 4]), Tensor::new(&[2], &[1, -1]).unwrap());
        let (mut y, mut s) = ([0.0f32; 6], counting(&[300]));
        let on_host = allocations(|| {
            let window = Source::from(&x).window(0, &[300, 3], &[4, 1]).unwrap();
            let call = program.call().input("x", window).input("i", &i).size("k", 2);
            let call = call.output("y", Destination::new(&[2, 3], &mut y).unwrap());
            call.replace("s", "t", &mut s).run().unwrap();
        });
        assert_eq!((on_host, y[0]), (0, 4.0 - 179_400.0 + 2.0));

        let upload = |tensor: &Tensor| device().upload(tensor).unwrap();
        let (x, i, mut s) = (upload(&counting(&[300, 3])), upload(&i), upload(&s));
        let mut y = device().zeros(DType::F32, &[2, 3]).unwrap();
        for waits in [true, false] {
            let on_device = allocations(|| {
                let call = program.call().input("x", &x).input("i", &i).size("k", 2);
                let call = call.output("y", &mut y).replace("s", "t", &mut s);
                if waits { drop(call.run().unwrap()) } else { drop(call.enqueue(&[]).unwrap()) }
            });
            assert_eq!(on_device, 0);
        }
        assert_eq!(floats(&y.to_host().unwrap())[0], 3.0 - 134_550.0 + 2.0);
        assert_eq!(floats(&s.to_host().unwrap()), floats(&counting(&[300])));
    }
}

#[test]
fn the_count_sees_allocations() {
    let (program, x) = (program("input x: f32[2]\noutput y = -x", Target::Cpu), counting(&[2]));
    assert!(allocations(|| drop(program.run([("x", &x)]).unwrap())) > 0);
}
