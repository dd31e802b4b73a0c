//! Outputs that replace inputs.

use std::cell::RefCell;
use std::collections::BTreeSet;

use kfuse::{
    Destination, Dim, Graph, Inputs, Options, Outputs, Plan, Program, Target, Tensor, interpret,
};
use kfuse_ir::generate::{Mix, tensor};

use crate::common::{TARGETS, agree, device, options};
use crate::roll;

thread_local!(static SOURCE: RefCell<String> = const { RefCell::new(String::new()) });

/// Keeps the source that was built last on this thread.
fn spy(source: &str) -> String {
    SOURCE.set(source.to_owned());
    source.to_owned()
}

/// Checks a graph whose first outputs replace its first inputs, with that state in host memory and
/// on the device. Gives the source that ran.
fn checked_source(text: &str, replaced: usize, options: Options) -> String {
    let graph = Graph::parse(text).unwrap();
    let given = (0..).zip(graph.inputs()).map(|(seed, port)| {
        let length = |dim: &Dim| dim.as_constant().unwrap_or(67) as usize;
        let shape: Vec<usize> = port.shape().iter().map(length).collect();
        let mix = if port.dtype().is_float() { Mix::Ordinary } else { Mix::Between(1, 9) };
        (port.name(), tensor(port.dtype(), &shape, mix, seed))
    });
    let given: Vec<(&str, Tensor)> = given.collect();
    let expected = interpret(&graph, Inputs::from_iter(given.iter().map(|(name, x)| (name, x))));
    let program = Program::new(&graph, device(), &options.tamper(spy)).unwrap();
    let run = |state: Vec<Destination>| {
        let pairs = given.iter().zip(graph.outputs()).zip(state);
        let call = pairs.fold(program.call(), |call, ((input, output), state)| {
            call.replace(input.0, output.name(), state)
        });
        given[replaced..].iter().fold(call, |call, (name, x)| call.input(name, x)).run().unwrap()
    };
    let check = |rest: Outputs, state: Vec<Tensor>| {
        let names = graph.outputs().iter().map(|port| port.name().to_owned());
        let got = names.zip(state).chain(rest).collect();
        agree(&Ok(got), &expected).unwrap_or_else(|error| panic!("{error}\n{text}"));
    };

    let mut state: Vec<Tensor> = given[..replaced].iter().map(|(_, x)| x.clone()).collect();
    let mut uploaded: Vec<_> = state.iter().map(|x| device().upload(x).unwrap()).collect();
    check(run(state.iter_mut().map(Into::into).collect()), state);
    let rest = run(uploaded.iter_mut().map(Into::into).collect());
    check(rest, uploaded.iter().map(|x| x.to_host().unwrap()).collect());
    SOURCE.take()
}

/// Only a buffer that is read and written in one launch is not `restrict`.
fn is_in_place(source: &str, input: &str) -> bool {
    source.contains(&format!(" *in_{input},"))
}

#[test]
fn adam_works_in_place() {
    let text = "input m: f32[n]\ninput v: f32[n]\ninput p: f32[n]\ninput g: f32[n]\n\
        output m_next = 0.9 * m + 0.1 * g\noutput v_next = 0.999 * v + 0.001 * g * g\n\
        output p_next = p - 0.01 * m_next / (sqrt(abs(v_next)) + 1e-8)";
    for target in TARGETS {
        let source = checked_source(text, 3, options(target));
        assert_eq!(
            ["m", "v", "p", "g"].map(|x| is_in_place(&source, x)),
            [true, true, true, false]
        );
    }
}

#[test]
fn only_what_is_read_before_it_is_written_works_in_place() {
    let cases = [
        ("output y = softmax(x)", true),
        ("output y = cumsum(x, axis=1)", true),
        ("output y = roll(x, 1, axis=1)", false),
        ("output y = x - x[0]", false),
        ("output y = x.T", false),
        // A later launch reads it.
        ("output y = x + 1\noutput z = x / sum(y)", false),
    ];
    for (body, expected) in cases {
        let text = format!("input x: f32[300, 300]\n{body}");
        let source = checked_source(&text, 1, options(Target::Cpu));
        assert_eq!(is_in_place(&source, "x"), expected, "{source}");
        checked_source(&text, 1, options(Target::Gpu));
    }
}

#[test]
fn two_tensors_can_trade_places() {
    for target in TARGETS {
        checked_source(
            "input a: f32[n]\ninput b: f32[n]\noutput c = b\noutput d = a",
            2,
            options(target),
        );
    }
}

#[test]
fn a_slice_update_stores_only_the_slice() {
    let text = "input x: f32[n, 64]\ninput row: f32[64]\nx[3] = row\noutput y = x";
    for target in TARGETS {
        let source = checked_source(text, 1, options(target));
        // Of the loop's three pieces, only the one that loads the row stores.
        let [stores, rows, all] =
            ["&out_x[", "&in_row[", "&in_x["].map(|x| source.matches(x).count());
        assert!(stores == rows && 3 * stores == all && stores > 0, "{source}");
    }
    let text = "input x: f32[n, 37]\ninput part: f32[2, 37]\ninput at: u8[]\n\
        output y = update_slice(x, part, at, axis=0)";
    for target in TARGETS {
        assert!(is_in_place(&checked_source(text, 1, options(target)), "x"));
    }
}

#[test]
fn a_small_update_of_a_large_tensor_works_in_place_whatever_it_reads() {
    let updates = [
        "x[0, 0] += 1",
        "x[3] = x[7]",
        "x[0] = 0; x[:, 0] = x[:, 1]; x[:, -1] = x[:, -2]",
        "x[::64, 1::100] *= x[5, 5]",
        "x[at] = x[at] * 2",
        "x[:, at] += x[0, 0]",
        "x[[1, 7, 7]] += 1",
    ];
    for update in updates {
        let text = format!("input x: f32[400, 403]\ninput at: i32[]\n{update}\noutput y = x");
        for target in TARGETS {
            let graph = Graph::parse(&text).unwrap();
            let loops = Plan::stage("in-place", &graph, &[], None, &options(target)).unwrap();
            assert!(loops.contains("takes the place of x"), "{update}: {loops}");
            checked_source(&text, 1, options(target));
        }
    }
}

#[test]
fn an_update_at_a_tensor_stores_only_where_it_changes_something() {
    let text =
        "input x: f32[400, 403]\ninput row: f32[403]\ninput at: i32[]\nx[at] = row\noutput y = x";
    let graph = Graph::parse(text).unwrap();
    for target in TARGETS {
        let loops = Plan::stage("in-place", &graph, &[], None, &options(target)).unwrap();
        assert!(loops.contains("update x") && !loops.contains("store x"), "{loops}");
        checked_source(text, 1, options(target));
    }
}

/// Statements that make a square `C` from squares `A` and `B`.
const STATEMENTS: [&str; 19] = [
    "C = A + B",
    "C = A * 0.5 - B",
    "C = A * B",
    "C = maximum(A, B)",
    "C = A - max(B, axis=1, keepdims=true)",
    "C = A + sum(B, axis=1, keepdims=true)",
    "C = A + sum(B, axis=0)",
    "C = A - mean(B)",
    "C = softmax(A)",
    "C = cumsum(A, axis=1)",
    "C = cumsum(A, axis=0)",
    "C = A + roll(B, 1, axis=1)",
    "C = A + B.T",
    "C = A + B[0]",
    "C = A + B @ A",
    "C = A; C[2:4] = B[2:4]",
    "C = A; C[:, 1:-1] += B[:, 2:]",
    "C = A; C[1:, 3] = 0",
    "C = A; C[1::3, 2] = B[0, 0] + A[1, 1]",
];

/// Three statements on the inputs `t0` and `t1`, of which the last two make the outputs.
fn random_graph(mut seed: u64) -> String {
    let side = ["n", "n", "64", "133"][roll(&mut seed, 4)];
    let mut text = format!("input t0: f32[{side}, {side}]\ninput t1: f32[{side}, {side}]\n");
    for made in 2..5 {
        let mut statement = STATEMENTS[roll(&mut seed, STATEMENTS.len())].to_owned();
        for (letter, value) in
            [("A", roll(&mut seed, made)), ("B", roll(&mut seed, made)), ("C", made)]
        {
            statement = statement.replace(letter, &format!("t{value}"));
        }
        text += &(statement + "\n");
    }
    text + "output y = t3\noutput z = t4"
}

/// `KFUSE_CASES` multiplies the number of graphs.
#[test]
fn random_graphs_replace_their_inputs() {
    let scale = std::env::var("KFUSE_CASES").map_or(1.0, |scale| scale.parse().unwrap());
    let mut met = BTreeSet::new();
    for seed in 0..(16.0 * scale) as u64 {
        let options = options(TARGETS[seed as usize % 2]);
        let options = if seed % 4 < 2 { options } else { options.scramble(seed) };
        let source = checked_source(&random_graph(seed), 2, options);
        met.extend(["t0", "t1"].map(|input| is_in_place(&source, input)));
    }
    assert_eq!(met.len(), 2, "some work in place, and some do not");
}
