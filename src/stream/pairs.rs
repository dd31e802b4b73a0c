//! Folds the totals of blocks as adjacent pairs, as the language's order for sums and products
//! says, while they arrive. It holds one partial result for each bit of their count, or two if it
//! starts after the first block.

use std::ops::{Add, Mul};

use kfuse_ir::float_mode::in_default_mode;
use kfuse_ir::op::Reducer;
use kfuse_ir::{DType, Element, Result, Tensor};

pub struct Pairs {
    reducer: Reducer,
    shape: Vec<usize>,
    /// The weight of all that lies before the next total, whether or not it was taken in here.
    end: usize,
    // Only the stack of the totals' type is used.
    singles: Stack<f32>,
    doubles: Stack<f64>,
}

/// Totals that still lack a partner, each with its weight. The earliest is at the bottom.
type Stack<T> = Vec<(usize, Vec<T>)>;

impl Pairs {
    /// For totals of this shape, which come after others of the weight `before`.
    pub fn new(reducer: Reducer, shape: &[usize], before: usize) -> Pairs {
        let (singles, doubles) = Default::default();
        Pairs { reducer, shape: shape.to_vec(), end: before, singles, doubles }
    }

    /// Takes in the next totals, which lie end to end. Each is that of a whole subtree, or of the
    /// last blocks of all, and `weight` is in proportion to the elements in it.
    pub fn extend(&mut self, totals: &Tensor, weight: usize) -> Result<()> {
        let (reducer, width) = (self.reducer, self.shape.iter().product::<usize>().max(1));
        let end = &mut self.end;
        match totals.dtype() {
            DType::F32 => {
                push(&mut self.singles, end, reducer, totals.as_slice()?.chunks(width), weight)
            }
            _ => push(&mut self.doubles, end, reducer, totals.as_slice()?.chunks(width), weight),
        }
        Ok(())
    }

    /// The totals that still lack a partner, in order, each with its weight.
    pub fn unpaired(&self) -> Result<Vec<(usize, Tensor)>> {
        let singles = self.singles.iter().map(|(n, all)| Ok((*n, Tensor::new(&self.shape, all)?)));
        let doubles = self.doubles.iter().map(|(n, all)| Ok((*n, Tensor::new(&self.shape, all)?)));
        singles.chain(doubles).collect()
    }

    /// The total of everything, if there was anything. It must have started at the first block.
    pub fn finish(self) -> Result<Option<Tensor>> {
        let singles = total(self.singles, self.reducer).map(|all| Tensor::new(&self.shape, &all));
        let doubles = total(self.doubles, self.reducer).map(|all| Tensor::new(&self.shape, &all));
        singles.or(doubles).transpose()
    }
}

trait Float: Element + Add<Output = Self> + Mul<Output = Self> {}
impl Float for f32 {}
impl Float for f64 {}

fn push<'a, T: Float>(
    stack: &mut Stack<T>,
    end: &mut usize,
    reducer: Reducer,
    totals: impl Iterator<Item = &'a [T]>,
    weight: usize,
) {
    for total in totals {
        stack.push((weight, total.to_vec()));
        *end += weight;
        // Of two neighbours, the earlier may be the partner of one that lies before the stack.
        while matches!(&stack[..], [.., (a, _), (b, _)] if a == b && end.is_multiple_of(a + b)) {
            merge_top(stack, reducer);
        }
    }
}

/// An odd one moves up unchanged until it meets a partner, so the lightest totals meet first.
fn total<T: Float>(mut stack: Stack<T>, reducer: Reducer) -> Option<Vec<T>> {
    (1..stack.len()).for_each(|_| merge_top(&mut stack, reducer));
    stack.pop().map(|(_, total)| total)
}

fn merge_top<T: Float>(stack: &mut Stack<T>, reducer: Reducer) {
    let [.., earlier, later] = &mut stack[..] else { return };
    let pairs = earlier.1.iter_mut().zip(&later.1);
    in_default_mode(|| match reducer {
        Reducer::Prod => pairs.for_each(|(a, &b)| *a = *a * b),
        Reducer::Sum => pairs.for_each(|(a, &b)| *a = *a + b),
        Reducer::Max | Reducer::Min | Reducer::ArgMax | Reducer::ArgMin => {
            unreachable!("only sums and products have an order")
        }
    });
    earlier.0 += later.0;
    stack.pop();
}
