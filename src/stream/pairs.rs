//! Folds the totals of blocks as adjacent pairs, as the language's order for sums and products
//! says, while they arrive. It holds one partial result for each bit of their count.

use std::ops::{Add, Mul};

use kfuse_ir::op::Reducer;
use kfuse_ir::{DType, Element, Result, Tensor};

pub struct Pairs {
    reducer: Reducer,
    count: u64,
    // Only the stack of the blocks' type is used. The total of the most blocks is at the bottom.
    singles: Vec<Vec<f32>>,
    doubles: Vec<Vec<f64>>,
}

impl Pairs {
    pub fn new(reducer: Reducer) -> Pairs {
        Pairs { reducer, count: 0, singles: Vec::new(), doubles: Vec::new() }
    }

    /// Takes in the next blocks, which lie along the first axis.
    pub fn extend(&mut self, blocks: &Tensor) -> Result<()> {
        match blocks.dtype() {
            DType::F32 => push(&mut self.singles, &mut self.count, self.reducer, blocks),
            _ => push(&mut self.doubles, &mut self.count, self.reducer, blocks),
        }
    }

    /// The total of all blocks, if there were any.
    pub fn finish(self, shape: &[usize]) -> Result<Option<Tensor>> {
        let singles = total(self.singles, self.reducer).map(|all| Tensor::new(shape, &all));
        let doubles = total(self.doubles, self.reducer).map(|all| Tensor::new(shape, &all));
        singles.or(doubles).transpose()
    }
}

trait Float: Element + Add<Output = Self> + Mul<Output = Self> {}
impl Float for f32 {}
impl Float for f64 {}

fn push<T: Float>(
    stack: &mut Vec<Vec<T>>,
    count: &mut u64,
    reducer: Reducer,
    blocks: &Tensor,
) -> Result<()> {
    let width = blocks.shape()[1..].iter().product::<usize>().max(1);
    for block in blocks.as_slice::<T>()?.chunks(width) {
        *count += 1;
        match stack.last_mut().filter(|_| count.is_multiple_of(2)) {
            Some(partner) => combine(partner, block, reducer),
            None => stack.push(block.to_vec()),
        }
        (1..count.trailing_zeros()).for_each(|_| merge_top(stack, reducer));
    }
    Ok(())
}

/// An odd one moves up unchanged until it meets a partner, so the smallest totals meet first.
fn total<T: Float>(mut stack: Vec<Vec<T>>, reducer: Reducer) -> Option<Vec<T>> {
    (1..stack.len()).for_each(|_| merge_top(&mut stack, reducer));
    stack.pop()
}

fn merge_top<T: Float>(stack: &mut Vec<Vec<T>>, reducer: Reducer) {
    if let [.., earlier, later] = &mut stack[..] {
        combine(earlier, later, reducer);
        stack.pop();
    }
}

fn combine<T: Float>(earlier: &mut [T], later: &[T], reducer: Reducer) {
    let pairs = earlier.iter_mut().zip(later);
    match reducer {
        Reducer::Prod => pairs.for_each(|(a, &b)| *a = *a * b),
        _ => pairs.for_each(|(a, &b)| *a = *a + b),
    }
}
