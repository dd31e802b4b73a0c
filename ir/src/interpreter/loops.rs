//! The meaning of loops, and of the updates in their bodies.

use super::{advance, element, run};
use crate::bind::{Sizes, out_of_range};
use crate::graph::Body;
use crate::loops::Loop;
use crate::op::Place;
use crate::{Result, Tensor, TensorView};

/// The state after the last trip. The body only reads the `others`.
pub(super) fn repeat(
    inner: &Loop,
    mut state: Vec<Tensor>,
    others: &[TensorView],
    sizes: &Sizes,
) -> Result<Vec<Tensor>> {
    for trip in 0..inner.trips(sizes) {
        if inner.is_conditional && state[0].as_bytes().iter().all(|&truth| truth == 0) {
            break;
        }
        state = run(Body::of(&inner.body), state, others, &inner.sizes(sizes, trip))?;
    }
    Ok(state)
}

/// `args` are the part, and the starts that are computed. `name` is the update's, for an error.
pub(super) fn update(
    target: &mut Tensor,
    places: &[Place],
    args: &[TensorView],
    sizes: &Sizes,
    name: impl Fn() -> String,
) -> Result<()> {
    let (part, mut computed, shape) = (&args[0], args[1..].iter(), target.shape().to_vec());
    let mut starts = Vec::new();
    for ((place, &length), &count) in places.iter().zip(&shape).zip(part.shape()) {
        let length = length as i128;
        let checked = |index: i128| match (-length..length).contains(&index) {
            true => Ok(index.rem_euclid(length)),
            false => Err(out_of_range(&name(), index, length as i64)),
        };
        starts.push(match place.is_computed.then(|| computed.next()).flatten() {
            Some(start) => {
                let first = checked(element(start, &[]).int())?;
                checked(first + count as i128 - 1).map(|_| first as i64)?
            }
            None => sizes.eval(&place.start),
        });
    }
    let (mut at, width) = (vec![0; shape.len()], part.dtype().bytes());
    for bytes in part.as_bytes().chunks_exact(width) {
        let position = |axis: usize| (starts[axis] + at[axis] as i64 * places[axis].step) as usize;
        let offset = (0..shape.len()).fold(0, |offset, axis| offset * shape[axis] + position(axis));
        target.bytes_mut()[offset * width..][..width].copy_from_slice(bytes);
        advance(&mut at, part.shape());
    }
    Ok(())
}
