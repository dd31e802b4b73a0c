//! The verifier must refuse kernels that are broken in each way that it looks for.

use kfuse_ir::DType;

use super::*;
use crate::Target;
use crate::fuse::tests::Fused;
use crate::kernel::{Names, Parameter, lower};
use crate::schedule::passes;
use crate::stage::Listing;

/// A work-group kernel with a barrier, whose statements are not nested in a condition.
fn lowered(name: &str, length: usize) -> (Kernel, Names) {
    let text = format!("input {name}: f32[256, {length}]; output y = sum({name}, axis=1)");
    let fused = Fused::new(&text, Target::Gpu);
    let cx = fused.context();
    let tree = passes(cx.machine.family).run(&cx, fused.labels(), &mut Listing::default()).unwrap();
    let values = [(cx.region.loaded()[0], false), (cx.region.stores[0].value, true)];
    let parameters = values.map(|(value, written)| Parameter {
        value,
        written,
        shifted: false,
        unaligned: false,
        aliased: false,
    });
    lower(&tree, fused.labels(), &parameters, DType::I32)
}

fn verdict(damage: impl FnOnce(&mut Kernel)) -> String {
    let (mut kernel, _) = lowered("x", 512);
    kernel.verify().unwrap();
    damage(&mut kernel);
    kernel.verify().expect_err("the damage goes unnoticed")
}

#[test]
fn what_is_out_of_scope_is_refused() {
    let without =
        |test: fn(&Statement) -> bool| verdict(|kernel| kernel.body.retain(|other| !test(other)));
    assert!(without(|statement| matches!(statement, Statement::Begin(_))).contains("out of scope"));
    assert!(
        without(|statement| matches!(statement, Statement::Define(..))).contains("out of scope")
    );
}

#[test]
fn a_lost_store_and_a_wrong_type_are_refused() {
    assert!(verdict(|kernel| drop(kernel.body.pop())).contains("never written"));
    let widen = |kernel: &mut Kernel| {
        let Some(Declaration::Buffer(buffer)) = kernel.variables.values_mut().next() else {
            panic!()
        };
        buffer.dtype = DType::F64;
    };
    assert!(verdict(widen).contains("does not suit"));
}

#[test]
fn a_barrier_under_a_condition_is_refused() {
    let guard = |kernel: &mut Kernel| {
        kernel.body =
            vec![Statement::When(vec![(0.into(), 1.into())], std::mem::take(&mut kernel.body))]
    };
    assert!(verdict(guard).contains("miss a barrier"));
}

#[test]
fn kernels_are_equal_whatever_their_names() {
    let [(x, x_names), (other, other_names), (longer, _)] =
        [lowered("x", 512), lowered("other", 512), lowered("x", 516)];
    assert!(x == other && x != longer);
    assert_ne!(x.text(&x_names), other.text(&other_names));
}
