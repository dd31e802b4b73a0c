//! Properties of the language over random graphs. Needs no device.

use std::collections::BTreeSet;

use kfuse_ir::bind::Sizes;
use kfuse_ir::generate::{Case, Mix, Profile, Recipe, recipes, tensor, vocabulary};
use kfuse_ir::{DType, ErrorKind, Graph, interpret};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

fn cases(count: usize) -> impl Iterator<Item = Case> {
    let mut runner = TestRunner::deterministic();
    let profiles = Profile::ALL.into_iter().cycle().take(count);
    profiles.map(move |profile| recipes(profile).new_tree(&mut runner).unwrap().current().case())
}

fn assert_valid(case: &Case) {
    let given: Vec<_> = case.sizes.iter().map(|&(name, n)| (name.to_owned(), n)).collect();
    if let Err(error) = Sizes::solve(&case.graph, &given, &[], None) {
        panic!("{error}\n{}", case.graph);
    }
}

#[test]
fn cases_are_valid_and_draw_exactly_the_vocabulary() {
    let mut drawn = BTreeSet::new();
    for case in cases(8000) {
        assert_valid(&case);
        drawn.extend(case.drawn);
    }
    assert_eq!(drawn, vocabulary().collect());
}

#[test]
fn any_bytes_make_a_valid_case() {
    for seed in 0..4000 {
        let mix = [Mix::Wild, Mix::Between(0, 255), Mix::Between(254, 255)][seed % 3];
        let bytes = tensor(DType::U8, &[seed % 500], mix, seed as u64);
        assert_valid(&Recipe::from_bytes(bytes.as_bytes()).case());
    }
}

#[test]
fn printing_then_parsing_is_the_identity() {
    for Case { graph, .. } in cases(4000) {
        let parsed = Graph::parse(&graph.to_string());
        assert!(parsed.as_ref() == Ok(&graph), "{graph}\nparses as\n{parsed:?}");
    }
}

#[test]
fn results_have_the_inferred_types_and_shapes() {
    let mut out_of_range = 0;
    for case in cases(400) {
        let given: Vec<_> = case.sizes.iter().map(|&(name, n)| (name.to_owned(), n)).collect();
        let sizes = Sizes::solve(&case.graph, &given, &[], None).unwrap();
        match interpret(&case.graph, case.inputs(&case.tensors())) {
            Ok(outputs) => case.graph.outputs().iter().for_each(|port| {
                let output = &outputs[port.name()];
                assert_eq!(output.dtype(), port.dtype());
                assert_eq!(output.shape().len(), port.shape().len());
                for (&length, dim) in output.shape().iter().zip(port.shape()) {
                    // Only the data gives a found size.
                    assert!(sizes.try_eval(dim).is_none_or(|known| known == length as i64));
                }
            }),
            Err(error) if error.kind() == ErrorKind::IndexOutOfRange => out_of_range += 1,
            Err(error) => panic!("{error}\n{}", case.graph),
        }
    }
    assert!((1..40).contains(&out_of_range), "{out_of_range} cases have an index out of range");
}
