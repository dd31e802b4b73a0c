//! Inputs that share host memory. A test build asserts that no two buffers over it overlap.

use std::ops::ControlFlow::Continue;

use kfuse::{Program, Source, Steps, Target};

use crate::{counting, floats, program};

const DIFFERENCE: &str = "input a: f32[n]\ninput b: f32[n]\noutput y = a - 2 * b";

/// Checks a call on two windows of 0, 1, 2, ..., each given by its first element and its stride.
fn check(program: &Program, x: &Source, [a, b]: [(usize, isize); 2]) {
    let window = |(first, stride)| x.window(first, &[300], &[stride]).unwrap();
    let got = program.call().input("a", window(a)).input("b", window(b)).run().unwrap();
    let at = |(first, stride): (usize, isize), i: isize| (first as isize + stride * i) as f32;
    assert!(floats(&got["y"]).iter().copied().eq((0..300).map(|i| at(a, i) - 2.0 * at(b, i))));
}

#[test]
fn inputs_may_be_views_of_one_array() {
    let (program, x) = (program(DIFFERENCE, Target::Cpu), counting(&[1000]));
    for windows in [[(0, 1), (300, 1)], [(0, 1), (0, 1)]] {
        check(&program, &Source::from(&x), windows);
    }
    assert_eq!(program.builds(), 1);
    for windows in [[(1, 1), (0, 1)], [(0, 1), (299, 1)], [(900, -3), (32, 1)]] {
        check(&program, &Source::from(&x), windows);
    }
}

#[test]
fn views_may_differ_in_their_types() {
    let text = "input a: u8[7]\ninput b: u32[2]\noutput y = sum(a) + sum(b)";
    let (program, words) = (program(text, Target::Cpu), [0x0101_0101u32, 0x0202_0202, 5]);
    let bytes: &[u8] = &bytemuck::cast_slice(&words)[1..8];
    let call = program.call().input("a", Source::new(&[7], bytes).unwrap());
    let got = call.input("b", Source::new(&[2], &words[1..]).unwrap()).run().unwrap();
    assert_eq!(got["y"].as_slice::<u64>().unwrap(), [11 + 0x0202_0202 + 5]);
}

#[test]
fn calls_at_one_time_may_read_one_array() {
    let (program, x) = (&program(DIFFERENCE, Target::Cpu), &counting(&[1000]));
    let read = |first| check(program, &Source::from(x), [(first, 1), (first + 300, 1)]);
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || (0..50).for_each(|_| read(32 * thread)));
        }
    });
    // The run cannot end before its callback does.
    let part = Source::from(x).window(0, &[300], &[1]).unwrap();
    let call = program.call().input("a", part.clone()).input("b", part);
    let run = call.run_steps(&Steps::new(2), |_| {
        read(32);
        Continue(())
    });
    assert_eq!(floats(&run.unwrap().outputs["y"])[299], -299.0);
}
