//! Calls beyond `Program::run`: destinations, windows, state in place, not waiting, and steps.

mod allocation;
mod bad_index;
mod builds;
#[path = "../common/mod.rs"]
mod common;
mod enqueue;
mod found;
mod in_place;
mod overlap;
mod provisional;
#[path = "../common/search.rs"]
#[allow(dead_code, reason = "a part is used here")]
mod search;
mod stepping;
mod tensors;
mod threads;

use kfuse::{ErrorKind, Graph, Program, Result, Target, Tensor};

fn program(text: &str, target: Target) -> Program {
    Program::new(&Graph::parse(text).unwrap(), common::device(), &common::options(target)).unwrap()
}

/// 0, 1, 2, ... in `f32`.
fn counting(shape: &[usize]) -> Tensor {
    let elements: Vec<f32> = (0..shape.iter().product::<usize>()).map(|i| i as f32).collect();
    Tensor::new(shape, &elements).unwrap()
}

/// A number below `sides`, from a seed that it moves on.
fn roll(seed: &mut u64, sides: usize) -> usize {
    *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    (*seed >> 33) as usize % sides
}

fn floats(tensor: &Tensor) -> &[f32] {
    tensor.as_slice().unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    assert!(error.message().contains(words), "{error}");
}
