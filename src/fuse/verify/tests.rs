//! The verifiers must refuse flows and regions that are broken in each way that they look for.

use kfuse_ir::op::MapOp;

use super::*;
use crate::Target;
use crate::fuse::tests::Fused;
use crate::region::{Operation, Region};

/// What the verifiers say of a two-kernel plan after `damage`.
fn verdict(damage: impl FnOnce(&mut Fusion)) -> String {
    let text =
        "input a: f32[300, 500]\noutput y = a - sum(a, axis=0) * max(a, axis=1, keepdims=true)";
    let Fused { mut fusion, machine, .. } = Fused::new(text, Target::Cpu);
    assert!(fusion.regions.len() > 1);
    damage(&mut fusion);
    fusion
        .flow
        .verify()
        .and_then(|()| fusion.verify(&machine))
        .expect_err("the damage goes unnoticed")
}

fn last(fusion: &mut Fusion) -> &mut Region {
    fusion.regions.last_mut().unwrap()
}

#[test]
fn regions_out_of_order_or_missing_are_refused() {
    assert!(verdict(|fusion| fusion.regions.reverse()).contains("before it is stored"));
    assert!(verdict(|fusion| drop(fusion.regions.pop())).contains("never stored"));
    assert!(
        verdict(|fusion| fusion.regions.push(fusion.regions[0].clone())).contains("stored twice")
    );
}

#[test]
fn a_store_that_misses_elements_or_races_is_refused() {
    let shift = |fusion: &mut Fusion| {
        let store = &mut last(fusion).stores[0];
        store.offset = store.offset.clone() + 1;
    };
    assert!(verdict(shift).contains("each element"));
    assert!(verdict(|fusion| last(fusion).stores[0].vars.reverse()).contains("several work-items"));
    assert!(verdict(|fusion| _ = last(fusion).stores[0].vars.pop()).contains("not in"));
}

#[test]
fn a_wrong_operation_is_refused() {
    let swap = |fusion: &mut Fusion| {
        let mut insts = last(fusion).insts.values_mut();
        insts.find(|inst| inst.op == Operation::Map(MapOp::Sub)).unwrap().op =
            Operation::Map(MapOp::Add);
    };
    assert!(verdict(swap).contains("is not what"));
}

#[test]
fn a_flow_out_of_order_or_with_a_shared_output_is_refused() {
    let later = |fusion: &mut Fusion| {
        let output = fusion.flow.outputs[0].unwrap();
        fusion.flow.values[output].args[0] = output;
    };
    assert!(verdict(later).contains("before an operand"));
    let twice = |fusion: &mut Fusion| fusion.flow.outputs.push(fusion.flow.outputs[0]);
    assert!(verdict(twice).contains("output of its own"));
    let scalar = |fusion: &mut Fusion| {
        let output = fusion.flow.outputs[0].unwrap();
        fusion.flow.values[output].shape = [].into();
    };
    assert!(verdict(scalar).contains("do not suit `subtract`"));
}
