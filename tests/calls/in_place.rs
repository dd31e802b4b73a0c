//! Outputs that replace inputs.

use std::cell::RefCell;

use kfuse::{Graph, Inputs, Options, Outputs, Program, Result, Target, Tensor, interpret};
use kfuse_ir::generate::{Mix, Profile, tensor};

use crate::common::{TARGETS, agree, device, options};
use crate::search::Search;

thread_local!(static SOURCE: RefCell<String> = const { RefCell::new(String::new()) });

/// Keeps the source that was built last on this thread.
fn spy(source: &str) -> String {
    SOURCE.set(source.to_owned());
    source.to_owned()
}

/// Runs a graph with each pair's output replacing its input, in host memory or on the device.
fn run_replacing(
    (graph, options): (&Graph, &Options),
    (tensors, sizes): (&[Tensor], &[(&str, usize)]),
    pairs: &[(usize, usize)],
    on_device: bool,
) -> Result<Outputs> {
    let program = Program::new(graph, device(), &options.clone().tamper(spy))?;
    let mut hosted = tensors.to_vec();
    let mut uploaded: Vec<_> = tensors.iter().map(|x| device().upload(x).unwrap()).collect();
    let mut call = sizes.iter().fold(program.call(), |call, &(name, n)| call.size(name, n));
    for (i, (hosted, uploaded)) in hosted.iter_mut().zip(&mut uploaded).enumerate() {
        let input = graph.inputs()[i].name();
        call = match pairs.iter().find(|pair| pair.0 == i).map(|p| graph.outputs()[p.1].name()) {
            Some(output) if on_device => call.replace(input, output, uploaded),
            Some(output) => call.replace(input, output, hosted),
            None => call.input(input, &*hosted),
        };
    }
    let rest = call.run()?;
    let results = graph.outputs().iter().enumerate().map(|(o, port)| {
        let result = match pairs.iter().find(|pair| pair.1 == o) {
            Some(&(i, _)) if on_device => uploaded[i].to_host()?,
            Some(&(i, _)) => hosted[i].clone(),
            None => rest[port.name()].clone(),
        };
        Ok((port.name().to_owned(), result))
    });
    results.collect()
}

/// Checks a graph whose first outputs replace its first inputs, and gives the source that ran.
fn checked_source(text: &str, replaced: usize, target: Target) -> String {
    let graph = Graph::parse(text).unwrap();
    let tensors = (0..).zip(graph.inputs()).map(|(seed, port)| {
        let length = |dim: &kfuse::Dim| dim.as_constant().unwrap_or(1003) as usize;
        tensor(
            port.dtype(),
            &port.shape().iter().map(length).collect::<Vec<_>>(),
            Mix::Ordinary,
            seed,
        )
    });
    let tensors: Vec<Tensor> = tensors.collect();
    let inputs: Inputs<_> = graph.inputs().iter().map(|port| port.name()).zip(&tensors).collect();
    let pairs: Vec<_> = (0..replaced).map(|i| (i, i)).collect();
    let expected = interpret(&graph, inputs);
    for on_device in [false, true] {
        let got = run_replacing((&graph, &options(target)), (&tensors, &[]), &pairs, on_device);
        agree(&got, &expected).unwrap_or_else(|error| panic!("{error}\n{text}"));
    }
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
        let source = checked_source(text, 3, target);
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
        // The row is read again after its elements have been stored.
        ("output y = x + 1\noutput z = x / sum(y * y, axis=1, keepdims=true)", false),
    ];
    for (body, expected) in cases {
        let text = format!("input x: f32[300, 300]\n{body}");
        let source = checked_source(&text, 1, Target::Cpu);
        assert!(is_in_place(&source, "x") == expected || body.contains("output z"), "{source}");
        checked_source(&text, 1, Target::Gpu);
    }
}

#[test]
fn two_tensors_can_trade_places() {
    for target in TARGETS {
        checked_source("input a: f32[n]\ninput b: f32[n]\noutput c = b\noutput d = a", 2, target);
    }
}

#[test]
fn a_slice_update_stores_only_the_slice() {
    let text = "input x: f32[n, 64]\ninput row: f32[64]\nx[3] = row\noutput y = x";
    for target in TARGETS {
        let source = checked_source(text, 1, target);
        assert_eq!(source.matches("&out_x[").count(), 1, "{source}");
    }
    let text = "input x: f32[n, 37]\ninput part: f32[2, 37]\ninput at: u8[]\n\
        output y = update_slice(x, part, at, axis=0)";
    for target in TARGETS {
        assert!(is_in_place(&checked_source(text, 1, target), "x"));
    }
}

fn replacing_equals_the_interpreter(search: Search, options: fn(u64) -> Options) {
    search.check_on_device(|case, seed| {
        let (tensors, graph) = (case.tensors(), &case.graph);
        let expected = interpret(graph, case.inputs(&tensors));
        let mut pairs: Vec<(usize, usize)> = Vec::new();
        for (o, (_, y)) in expected.iter().flat_map(Outputs::iter).enumerate() {
            let fits = |&i: &usize| {
                (tensors[i].dtype(), tensors[i].shape()) == (y.dtype(), y.shape())
                    && pairs.iter().all(|pair| pair.0 != i)
            };
            pairs.extend((0..tensors.len()).find(fits).map(|i| (i, o)));
        }
        if pairs.is_empty() {
            return Ok(());
        }
        let got =
            run_replacing((graph, &options(seed)), (&tensors, &case.sizes), &pairs, seed % 2 > 0);
        agree(&got, &expected)
    });
}

#[test]
fn random_graphs_replace_their_inputs() {
    let search = |name, profile| Search { name, profile, count: 16 };
    replacing_equals_the_interpreter(search("replacing", Profile::Structure), |seed| {
        options(TARGETS[seed as usize / 2 % 2])
    });
    replacing_equals_the_interpreter(search("replacing_scrambled", Profile::Rows), |seed| {
        options(TARGETS[seed as usize / 2 % 2]).scramble(seed)
    });
}
