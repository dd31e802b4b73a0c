//! Einsum.

use std::collections::BTreeMap;

use kfuse_ir::equation::{Equation, Index};
use kfuse_ir::{Dim, Value};

use super::{ANY, Operator, one};
use crate::call::Call;
use crate::shapes::{broadcast, equate};
use crate::stop::Step;

pub const OPERATORS: &[Operator] = &[one("Einsum", 12, ANY, einsum).with(&["equation"])];

fn einsum<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let operands = c.variadic()?;
    let ranks: Vec<usize> = operands.iter().map(|x| x.rank()).collect();
    let subscripts = c.text("equation")?.unwrap_or_default().replace(' ', "");
    let Equation { inputs, mut output } = Equation::parse(&subscripts, &ranks)?;
    let mut lengths: BTreeMap<Index, Dim> = BTreeMap::new();
    for (indices, x) in inputs.iter().zip(&operands) {
        let shape = x.shape();
        for (axis, index) in indices.iter().enumerate() {
            let known = lengths.entry(*index).or_insert(1.into());
            *known = broadcast(std::slice::from_ref(known), &shape[axis..=axis])?.remove(0);
            for other in (0..axis).filter(|&other| indices[other] == *index) {
                equate(&shape[other], &shape[axis], || format!("{x} has no such diagonal"))?;
            }
        }
    }
    let shape: Vec<Dim> = output.iter().map(|index| lengths[index].clone()).collect();
    output.retain(|index| !lengths[index].is(1));
    let (operands, inputs): (Vec<_>, _) =
        operands.iter().zip(inputs).map(|(&x, indices)| simplified(c, x, indices)).unzip();
    Ok(c.g.contract(&Equation { inputs, output }, &operands).reshape(shape))
}

/// An operand without its axes of length 1, and with each diagonal in the place of its first axis.
/// The order of a model's sums follows from this form.
fn simplified<'g>(c: &Call<'_, 'g>, x: Value<'g>, indices: Vec<Index>) -> (Value<'g>, Vec<Index>) {
    let axes = indices.into_iter().zip(x.shape());
    let (indices, shape): (Vec<Index>, Vec<Dim>) = axes.filter(|(_, dim)| !dim.is(1)).unzip();
    let is_first = |&axis: &usize| !indices[..axis].contains(&indices[axis]);
    let distinct: Vec<Index> = (0..indices.len()).filter(is_first).map(|i| indices[i]).collect();
    let diagonals = Equation { inputs: vec![indices], output: distinct.clone() };
    (c.g.contract(&diagonals, &[x.reshape(shape)]), distinct)
}
