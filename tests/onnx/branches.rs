//! `If`, of which the import takes one branch.

use kfuse::ErrorKind;

use crate::models::{model, read, run};
use crate::proto;

/// Gives the first `If` that has none these two branches.
fn with_branches(mut outer: proto::Model, branches: [proto::Model; 2]) -> proto::Model {
    let mut nodes = outer.graph.as_mut().unwrap().nodes.iter_mut();
    let node = nodes.find(|node| node.operator == "If" && node.attributes.is_empty()).unwrap();
    for (name, branch) in ["then_branch", "else_branch"].into_iter().zip(branches) {
        let graph = branch.graph.map(Box::new);
        node.attributes.push(proto::Attribute { name: name.into(), graph, ..Default::default() });
    }
    outer
}

fn branching(outer: &str, then: &str, otherwise: &str) -> proto::Model {
    with_branches(model(outer), [model(then), model(otherwise)])
}

#[test]
fn shapes_choose_a_branch_and_the_other_need_not_be_valid() {
    let squeeze = |dims: &str| {
        let outer = format!("input x f32 {dims}; s = Shape x start=1; one = Equal s 1; r = If one");
        read(&branching(&outer, "t = Squeeze x [1]", "output x")).unwrap()
    };
    assert_eq!(squeeze("n 1").graph().unwrap().outputs()[0].shape().len(), 1);
    assert_eq!(squeeze("n 3").graph().unwrap().outputs()[0].shape().len(), 2);
    let named = squeeze("n m");
    assert_eq!(run(&named, &["[[1.0], [2]]"]).unwrap(), "f32[2] 1.0 2.0");
    assert_eq!(run(&named, &["[[1.0, 2]]"]).unwrap(), "f32[1, 2] 1.0 2.0");
    assert_eq!(
        named.graph().unwrap_err().message(),
        "If node `r`: its condition depends on the sizes, so they or the inputs must be given"
    );
}

#[test]
fn branches_nest_and_have_names_of_their_own() {
    let inner = branching("t = Neg x; u = If b", "v = Add t 1.0", "v = Add t 2.0");
    let outer = model("input x f32 1; input a bool; input b bool 1; r = If a");
    let nested = read(&with_branches(outer, [inner, model("t = Add x 1.0")])).unwrap();
    let result = |a, b| run(&nested, &["[10.0]", a, b]).unwrap();
    assert_eq!(result("true", "[true]"), "f32[1] -9.0");
    assert_eq!(result("true", "[false]"), "f32[1] -8.0");
    assert_eq!(result("false", "[true]"), "f32[1] 11.0");
}

#[test]
fn a_condition_on_the_data_is_refused() {
    let outer = "input x f32 n; s = ReduceSum x; c = Less s 0.0; r = If c";
    let error = read(&branching(outer, "t = Neg x", "output x")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().starts_with("If node `r`: a condition on the elements of input `x`"));
}

#[test]
fn malformed_branches_are_named() {
    let error = |proto| read(&proto).and_then(|model| model.graph()).unwrap_err().to_string();
    let outer = "weight c true; r = If c";
    assert_eq!(error(model(outer)), "If node `r`: it needs one graph as its `then_branch`");
    assert_eq!(
        error(branching(outer, "t = Neg 1", "a,b = Split [1,2] num_outputs=2")),
        "If node `r`: its `else_branch` must have no input, and 1 outputs"
    );
    assert_eq!(
        error(branching(outer, "t = Neg 1", "u = Neg t")),
        "If node `r`: Neg node `u`: nothing defines `t`"
    );
    assert_eq!(error(branching(outer, "t = Neg r", "t = Neg 1")), "If node `r` depends on itself");
    assert_eq!(
        error(branching("r = If 1", "t = Neg 1", "t = Neg 2")),
        "If node `r`: its condition `1` (i64[]) must be a bool"
    );
}
