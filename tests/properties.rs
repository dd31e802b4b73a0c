//! Fusion never changes the answer: random graphs on a real device against the interpreter.
//!
//! `KFUSE_CASES` multiplies the number of cases, and `KFUSE_SEED` draws others. A failure is
//! shrunk for up to `KFUSE_SHRINK` seconds, printed, and saved in `target/tmp/failures` as a `.kf`
//! file with its `.npz` inputs.

mod common;
#[path = "common/search.rs"]
mod search;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use common::{TARGETS, agree, compare, device, options, run, small_gpu};
use kfuse::{DType, Dim, Graph, Inputs, Options, Plan, Program, Target, Tensor, interpret};
use kfuse_ir::generate::{Case, Profile, vocabulary};
use kfuse_ir::graph::Body;
use kfuse_ir::op::{MapOp, Op};
use search::Search;

fn equals_the_interpreter(case: &Case, options: &Options) -> Result<(), String> {
    let tensors = case.tensors();
    let expected = interpret(&case.graph, case.inputs(&tensors));
    agree(&run(&case.graph, options, case.inputs(&tensors)), &expected)
}

macro_rules! on_device {
    ($($name:ident: $count:literal of $profile:ident, $options:expr;)*) => {
        const ON_DEVICE: &[Search] =
            &[$(Search { name: stringify!($name), profile: Profile::$profile, count: $count }),*];
        $(
            #[test]
            fn $name() {
                let search = ON_DEVICE.iter().find(|search| search.name == stringify!($name));
                search.unwrap().check_on_device(|case, seed| equals_the_interpreter(case, &$options(seed)));
            }
        )*
    };
}

on_device! {
    structure_as_chosen: 30 of Structure, |_| options(Target::Cpu);
    structure_scrambled: 30 of Structure, |seed| options(Target::Cpu).scramble(seed);
    structure_for_a_gpu: 12 of Structure, |_| options(Target::Gpu);
    structure_scrambled_for_a_gpu: 12 of Structure, |seed| options(Target::Gpu).scramble(seed);
    structure_for_a_small_gpu: 10 of Structure, small_gpu;
    reductions_for_a_gpu: 16 of Reductions, |_| options(Target::Gpu);
    reductions_for_a_small_gpu: 12 of Reductions, small_gpu;
    reductions_as_chosen: 24 of Reductions, |_| options(Target::Cpu);
    reductions_scrambled: 24 of Reductions, |seed| options(Target::Cpu).scramble(seed);
    reductions_scrambled_for_a_gpu: 12 of Reductions, |seed| options(Target::Gpu).scramble(seed);
    products_as_chosen: 24 of Products, |_| options(Target::Cpu);
    products_scrambled: 24 of Products, |seed| options(Target::Cpu).scramble(seed);
    products_for_a_gpu: 10 of Products, |_| options(Target::Gpu);
    products_scrambled_for_a_gpu: 8 of Products, |seed| options(Target::Gpu).scramble(seed);
    products_for_a_small_gpu: 6 of Products, small_gpu;
    irregular_as_chosen: 24 of Irregular, |_| options(Target::Cpu);
    irregular_scrambled: 16 of Irregular, |seed| options(Target::Cpu).scramble(seed);
    irregular_for_a_gpu: 10 of Irregular, |_| options(Target::Gpu);
    irregular_scrambled_for_a_gpu: 6 of Irregular, |seed| options(Target::Gpu).scramble(seed);
    irregular_for_a_small_gpu: 6 of Irregular, small_gpu;
    loops_as_chosen: 30 of Loops, |_| options(Target::Cpu);
    loops_scrambled: 24 of Loops, |seed| options(Target::Cpu).scramble(seed);
    loops_for_a_gpu: 12 of Loops, |_| options(Target::Gpu);
    loops_scrambled_for_a_gpu: 10 of Loops, |seed| options(Target::Gpu).scramble(seed);
    loops_for_a_small_gpu: 4 of Loops, small_gpu;
    vocabulary_as_chosen: 20 of Vocabulary, |_| options(Target::Cpu);
    vocabulary_scrambled: 12 of Vocabulary, |seed| options(Target::Cpu).scramble(seed);
    vocabulary_for_a_gpu: 8 of Vocabulary, |_| options(Target::Gpu);
}

#[test]
fn the_device_meets_every_operation_and_type() {
    let (mut words, mut maps, mut types) = (BTreeSet::new(), HashSet::new(), BTreeSet::new());
    for case in ON_DEVICE.iter().flat_map(|search| search.default_cases()) {
        // A call that fails compares no elements.
        if interpret(&case.graph, case.inputs(&case.tensors())).is_ok() {
            for node in Body::of(&case.graph).nodes.values() {
                if let Op::Map(op) = node.op {
                    maps.insert(op);
                    types.insert(node.dtype);
                }
            }
            words.extend(case.drawn);
        }
    }
    let words = vocabulary().filter(|word| !words.contains(word));
    let maps = MapOp::all().filter(|op| !maps.contains(op)).map(MapOp::name);
    let types = DType::ALL.iter().filter(|dtype| !types.contains(dtype)).map(|dtype| dtype.name());
    let missing: Vec<&str> = words.chain(maps).chain(types).collect();
    assert!(missing.is_empty(), "never drawn: {missing:?}");
}

fn rows(tensor: &Tensor, range: Range<usize>) -> Tensor {
    let (mut shape, bytes) = (tensor.shape().to_vec(), tensor.as_bytes());
    let row = bytes.len() / std::mem::replace(&mut shape[0], range.len());
    let copy = |target: &mut [u8]| {
        target.copy_from_slice(&bytes[range.start * row..range.end * row]);
        Ok(())
    };
    Tensor::from_bytes_with(tensor.dtype(), &shape, copy).unwrap()
}

#[test]
fn a_row_has_the_same_bits_in_any_batch() {
    Search { name: "rows", profile: Profile::Rows, count: 10 }.check_on_device(|case, _| {
        let program = Program::new(&case.graph, device(), &options(Target::Cpu));
        let program = program.map_err(|error| error.to_string())?;
        let (tensors, batch) = (case.tensors(), Dim::from("n"));
        let whole = program.run(case.inputs(&tensors)).map_err(|error| error.to_string())?;
        let n = tensors[0].shape()[0];
        for range in [0..1, n / 2..n / 2 + 1, n - 1..n, 2..9, 1..17, n - n.min(256)..n] {
            let ports = case.graph.inputs().iter().zip(&tensors);
            let parts = ports.map(|(port, tensor)| match port.shape().first() == Some(&batch) {
                true => (port.name(), rows(tensor, range.clone())),
                false => (port.name(), tensor.clone()),
            });
            let parts: Vec<_> = parts.collect();
            let inputs: Inputs<_> = parts.iter().map(|(name, tensor)| (name, tensor)).collect();
            let others = case.sizes.iter().filter(|size| size.0 != "n");
            let inputs = others.fold(inputs, |inputs, (name, value)| inputs.size(name, *value));
            for (name, part) in program.run(inputs).map_err(|error| error.to_string())? {
                compare(&name, &part, &rows(&whole[&name], range.clone()))
                    .map_err(|fault| format!("rows {range:?} of {n}: {fault}"))?;
            }
        }
        Ok(())
    });
}

/// Each profile, for a property that needs no device.
fn off_device(name: &'static str, count: usize) -> [Search; Profile::ALL.len()] {
    Profile::ALL.map(|profile| Search { name, profile, count })
}

#[test]
fn plans_pass_the_independent_checker() {
    for search in off_device("plans", 250) {
        search.check(|case, seed| {
            let plain = TARGETS.map(options);
            let scrambled = TARGETS.map(|target| options(target).scramble(seed));
            let unfused = options(Target::Cpu).fuse(false);
            for (i, options) in plain.iter().chain(&scrambled).chain([&unfused]).enumerate() {
                let variant = ["CPU", "GPU", "scrambled CPU", "scrambled GPU", "unfused"][i];
                Plan::new(&case.graph, &case.sizes, None, options)
                    .map_err(|error| format!("the {variant} plan: {error}"))?;
            }
            Ok(())
        });
    }
}

#[test]
fn printing_then_parsing_is_the_identity() {
    for search in off_device("printing", 250) {
        search.check(|case, _| match Graph::parse(&case.graph.to_string()) {
            Ok(parsed) if parsed == case.graph => Ok(()),
            other => Err(format!("it parses as {other:?}")),
        });
    }
}
