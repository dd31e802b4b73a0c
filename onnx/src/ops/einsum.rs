//! Einsum.

use std::collections::BTreeMap;

use kfuse_ir::equation::{Equation, Index};
use kfuse_ir::{Dim, OperandForm, Value};

use super::{ANY, Operator, one};
use crate::call::Call;
use crate::shapes::{broadcast, equate};
use crate::stop::Step;

pub const OPERATORS: &[Operator] = &[one("Einsum", 12, ANY, einsum).with(&["equation"])];

fn einsum<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let operands = c.variadic()?;
    let ranks: Vec<usize> = operands.iter().map(|x| x.rank()).collect();
    let subscripts = c.text("equation")?.unwrap_or_default().replace(' ', "");
    let equation = Equation::parse(&subscripts, &ranks)?;
    // Named dimensions that meet become one.
    let mut lengths: BTreeMap<Index, Dim> = BTreeMap::new();
    for (indices, x) in equation.inputs.iter().zip(&operands) {
        let shape = x.shape();
        for (axis, index) in indices.iter().enumerate() {
            let known = lengths.entry(*index).or_insert(1.into());
            *known = broadcast(std::slice::from_ref(known), &shape[axis..=axis])?.remove(0);
            for other in (0..axis).filter(|&other| indices[other] == *index) {
                equate(&shape[other], &shape[axis], || format!("{x} has no such diagonal"))?;
            }
        }
    }
    Ok(c.g.contract(&equation, &operands, OperandForm::Squeezed))
}
