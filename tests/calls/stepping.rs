//! Runs of many steps, against the stepped interpreter.

use std::ops::ControlFlow::{self, Break, Continue};

use kfuse::{
    DType, ErrorKind, Graph, Inputs, Source, Steps, Target, Tensor, TensorView, interpret_steps,
};

use crate::common::{TARGETS, agree, device};
use crate::{assert_refused, counting, floats, program};

fn go_on(_: u64) -> ControlFlow<()> {
    Continue(())
}

/// `a` needs two buffers, and `b` stays in place.
const PAIR: &str = "input a: f32[n]\ninput b: f32[n]\ninput t: i32[]\n\
    output a_next = roll(a, 1) + f32(t)\noutput b_next = b + 1\noutput total = sum(a)";

fn pair_steps(count: u64) -> Steps {
    Steps::new(count).carry("a", "a_next").carry("b", "b_next").number("t", 5)
}

#[test]
fn steps_equal_the_interpreter() {
    let (graph, x) = (Graph::parse(PAIR).unwrap(), counting(&[37]));
    for target in TARGETS {
        let program = program(PAIR, target);
        for count in [1, 2, 3, 1500] {
            let steps =
                pair_steps(count).record("a_next", 2).record("total", 1).record("b_next", 700);
            let inputs = || Inputs::<TensorView>::from([("a", &x), ("b", &x)]);
            let expected = interpret_steps(&graph, inputs(), &steps, go_on).unwrap();
            let got = program.call().inputs(inputs()).run_steps(&steps, go_on).unwrap();
            assert_eq!(got.records["a_next"].shape(), [count as usize / 2, 37]);
            assert_eq!((got.done, floats(&got.outputs["b_next"])[0]), (count, count as f32));
            agree(&Ok(got.outputs), &Ok(expected.outputs)).unwrap();
            agree(&Ok(got.records), &Ok(expected.records)).unwrap();
        }
        assert_eq!(floats(&x), floats(&counting(&[37])));
    }
}

#[test]
fn the_interpreter_numbers_carries_and_records() {
    let (graph, x) = (Graph::parse(PAIR).unwrap(), counting(&[2]));
    let steps = pair_steps(3).record("total", 1).record("b_next", 2);
    let run = interpret_steps(&graph, [("a", &x), ("b", &x)], &steps, go_on).unwrap();
    assert_eq!(floats(&run.outputs["a_next"]), [19.0, 18.0]);
    assert_eq!(floats(&run.records["total"]), [1.0, 11.0, 23.0]);
    assert_eq!(floats(&run.records["b_next"]), [2.0, 3.0]);
}

#[test]
fn state_can_be_anywhere() {
    let (graph, x) = (Graph::parse(PAIR).unwrap(), counting(&[20]));
    let flipped =
        Tensor::new(&[20], &floats(&x).iter().rev().copied().collect::<Vec<_>>()).unwrap();
    for (target, count) in TARGETS.into_iter().flat_map(|target| [(target, 4), (target, 5)]) {
        let (program, steps) = (program(PAIR, target), pair_steps(count));
        let expected = interpret_steps(&graph, [("a", &x), ("b", &x)], &steps, go_on).unwrap();
        let check = |a: &Tensor, b: &Tensor| {
            assert_eq!(floats(a), floats(&expected.outputs["a_next"]));
            assert_eq!(floats(b), floats(&expected.outputs["b_next"]));
        };
        let upload = || device().upload(&x).unwrap();

        let (mut a, mut b) = (upload(), x.clone());
        let call = program.call().replace("a", "a_next", &mut a).replace("b", "b_next", &mut b);
        call.run_steps(&Steps::new(count).number("t", 5), go_on).unwrap();
        check(&a.to_host().unwrap(), &b);

        let (given, mut a) = (upload(), counting(&[20]));
        let window = Source::from(&flipped).window(19, &[20], &[-1]).unwrap();
        let call = program.call().input("a", window).input("b", &given).output("a_next", &mut a);
        let run = call.run_steps_on_device(&steps, go_on).unwrap();
        check(&a, &run.outputs["b_next"].to_host().unwrap());
        assert_eq!(floats(&given.to_host().unwrap()), floats(&x));
    }
}

#[test]
fn progress_can_stop_a_run() {
    let (program, x) = (program(PAIR, Target::Cpu), counting(&[4]));
    let (steps, mut heard) = (pair_steps(100_000).record("b_next", 3), Vec::new());
    let run = program.call().input("a", &x).input("b", &x).run_steps(&steps, |done| {
        heard.push(done);
        if done < 10 { Continue(()) } else { Break(()) }
    });
    let run = run.unwrap();
    assert!(heard.is_sorted() && heard.last() == Some(&run.done) && run.done < 20, "{heard:?}");
    assert_eq!(floats(&run.outputs["b_next"])[0], run.done as f32);
    let firsts: Vec<f32> = floats(&run.records["b_next"]).iter().step_by(4).copied().collect();
    assert_eq!(firsts, (1..=run.done / 3).map(|k| 3.0 * k as f32).collect::<Vec<_>>());
}

#[test]
fn a_bad_index_says_when_it_was_met() {
    let text = "input x: f32[4]\ninput t: u8[]\noutput y = x[t]";
    let (steps, x) = (Steps::new(9).number("t", 3), counting(&[4]));
    let expected = interpret_steps(&Graph::parse(text).unwrap(), [("x", &x)], &steps, go_on);
    let cause = "take in `y`: index 4 is out of range for an axis of length 4";
    assert_eq!(expected.unwrap_err().message(), format!("in step 4, {cause}"));
    let error =
        program(text, Target::Cpu).call().input("x", &x).run_steps(&steps, go_on).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::IndexOutOfRange);
    let messages = [format!("in step 4, {cause}"), format!("in one of steps 4 to 5, {cause}")];
    assert!(messages.contains(&error.to_string()), "{error}");
}

#[test]
fn steps_that_do_not_fit_are_refused_before_anything_is_built() {
    let text = "input u: f32[n]\ninput w: f32[n]\ninput t: f32[]\n\
        output inner = u[1:]\noutput v = u + w\noutput s = u < t\noutput r = t";
    let (graph, program) = (Graph::parse(text).unwrap(), program(text, Target::Cpu));
    let (x, t) = (counting(&[5]), Tensor::zeros(DType::F32, &[]).unwrap());
    let two = || Steps::new(2);
    let cases = [
        (two().carry("u", "inner"), "cannot carry `inner` into `u`: it has shape [4], not [5]"),
        (two().carry("u", "s"), "it holds bool, not f32"),
        (two().carry("u", "v").carry("w", "v"), "carried into another input"),
        (two().carry("u", "v").carry("u", "inner"), "another output is carried into `u`"),
        (two().carry("t", "r").number("t", 0), "that is the step's number"),
        (two().carry("v", "v"), "no input `v`"),
        (two().number("u", 0), "must be a scalar"),
        (two().number("t", 0), "`t` is given twice"),
        (two().record("v", 0), "every 0 steps"),
        (two().record("v", 1).record("v", 2), "recorded twice"),
        (two().record("u", 1), "no output `u`"),
        (Steps::new(0), "at least one step"),
    ];
    let inputs = || Inputs::<TensorView>::from([("u", &x), ("w", &x), ("t", &t)]);
    for (steps, words) in cases {
        assert_refused(interpret_steps(&graph, inputs(), &steps, go_on), words);
        assert_refused(program.call().inputs(inputs()).run_steps(&steps, go_on), words);
    }
    assert_eq!(program.builds(), 0);
    let endless = Steps::new(u64::MAX).record("v", 1);
    assert_refused(program.call().inputs(inputs()).run_steps(&endless, go_on), "cannot record `v`");
}
