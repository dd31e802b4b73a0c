//! `einsum`, as diagonals, sums and matrix products. Their order decides the bits of the result.

use std::collections::BTreeMap;

use super::{Builder, Value};
use crate::equation::{Equation, Index};
use crate::shape::broadcast_dims;
use crate::{DType, Dim, Error, Result, checked_product};

/// The form that each operand takes first. It decides the order of some sums, and nothing else.
#[derive(Clone, Copy, PartialEq)]
pub enum OperandForm {
    /// Axes of length 1 stay and broadcast, and a diagonal is last, as with NumPy's `diagonal`.
    Broadcast,
    /// Axes of length 1 go, and a diagonal takes the place of its first axis.
    Squeezed,
}

impl Builder {
    /// NumPy's `einsum`, as in `g.einsum("ij,jk->ik", &[a, b])`. The operands' types promote.
    ///
    /// They are multiplied from the left, each by one [`matmul`](Value::matmul). The 16-bit floats
    /// are computed in `f32` and round once, integers wrap, and bools add as `|` does.
    pub fn einsum<'g>(&'g self, subscripts: &str, operands: &[Value<'g>]) -> Value<'g> {
        self.attempt(|| {
            let operands =
                self.promote("einsum", operands.iter().map(|&x| x.into()).collect(), false)?;
            let ranks: Vec<usize> = operands.iter().map(|x| x.rank()).collect();
            let equation = Equation::parse(subscripts, &ranks).map_err(|e| e.within("einsum"))?;
            Ok(self.contract(&equation, &operands, OperandForm::Broadcast))
        })
    }

    /// As [`Builder::einsum`], for operands of one type with the ranks that the equation has.
    #[doc(hidden)]
    pub fn contract<'g>(
        &'g self,
        equation: &Equation,
        operands: &[Value<'g>],
        form: OperandForm,
    ) -> Value<'g> {
        self.attempt(|| {
            let (Equation { inputs, output }, dtype) = (equation, operands[0].dtype());
            let uses = uses(inputs, operands).map_err(|error| error.within("einsum"))?;
            let wide = if equation.destinations().is_some() { dtype } else { dtype.computed() };
            let term = |i: usize| Term::new(operands[i].astype(wide), &inputs[i], form);
            let (mut total, mut summed_last) = (term(0)?, inputs[0].clone());
            for i in 1..operands.len() {
                let later = |index: &Index| output.contains(index) || uses[index].last > i;
                (total, summed_last) = total.times(term(i)?, &later)?;
            }
            let shape: Vec<&Dim> = output.iter().map(|index| &uses[index].length).collect();
            let total = total.keeping(&|index| output.contains(index))?;
            let mut result = total.ordered(output).reshape(shape);
            // A sum of no terms is 0, even where it is taken first and then multiplied by infinity.
            for (index, Use { length, .. }) in &uses {
                let is_early = !output.contains(index) && !summed_last.contains(index);
                if dtype.is_float() && is_early && length.bounds().0 <= 0 {
                    result = self.constant(length.clone(), DType::I64).equal(0).select(0, result);
                }
            }
            Ok(result.astype(dtype))
        })
    }
}

/// The length of an index, and the last operand that has it.
struct Use {
    length: Dim,
    last: usize,
}

fn uses(inputs: &[Vec<Index>], operands: &[Value]) -> Result<BTreeMap<Index, Use>> {
    let mut uses = BTreeMap::new();
    for (i, (indices, x)) in inputs.iter().zip(operands).enumerate() {
        let dims = x.dims();
        for (axis, (index, length)) in indices.iter().zip(&dims[..]).enumerate() {
            if (0..axis).any(|other| indices[other] == *index && dims[other] != *length) {
                return Err(Error::graph(format!("the axes {index} of {x} must have one length")));
            }
            let known = uses.entry(*index).or_insert(Use { length: 1.into(), last: i });
            let both = broadcast_dims(&known.length, length).cloned().ok_or_else(|| {
                Error::graph(format!(
                    "{index} has length {length} in {x}, and {} in an earlier operand",
                    known.length
                ))
            })?;
            (known.length, known.last) = (both, i);
        }
    }
    Ok(uses)
}

/// A value with another index for each of its axes.
struct Term<'g> {
    value: Value<'g>,
    indices: Vec<Index>,
}

impl<'g> Term<'g> {
    /// Fails if the builder has, as `value` then lacks those axes.
    fn checked(value: Value<'g>, indices: Vec<Index>) -> Result<Term<'g>> {
        value.builder.fault().map_or(Ok(Term { value, indices }), Err)
    }

    /// An operand, of which it takes the diagonal where an index repeats.
    fn new(value: Value<'g>, indices: &[Index], form: OperandForm) -> Result<Term<'g>> {
        let axes = indices.iter().copied().zip(value.shape());
        let (indices, shape): (Vec<Index>, Vec<Dim>) =
            axes.filter(|(_, length)| form == OperandForm::Broadcast || !length.is(1)).unzip();
        let mut term = Term::checked(value.reshape(shape), indices)?;
        while let Some((first, last)) = term.repeat() {
            let (x, mut indices) = (term.value, term.indices);
            let mut along = vec![Dim::from(1); x.rank()];
            along[first] = x.dims()[first].clone();
            let steps = x.builder.arange(&along[first]).reshape(along);
            let mut diagonal = x.take_along_axis(steps, last as i64).squeeze(last as i64);
            indices.remove(last);
            if form == OperandForm::Broadcast {
                indices[first..].rotate_left(1);
                diagonal = diagonal.moveaxis(first as i64, -1);
            }
            term = Term::checked(diagonal, indices)?;
        }
        Ok(term)
    }

    /// The first and the last axis of the first index that repeats.
    fn repeat(&self) -> Option<(usize, usize)> {
        self.indices.iter().enumerate().find_map(|(first, index)| {
            let last = self.indices.iter().rposition(|other| other == index)?;
            (first < last).then_some((first, last))
        })
    }

    fn axis(&self, index: &Index) -> Option<usize> {
        self.indices.iter().position(|own| own == index)
    }

    fn length(&self, index: &Index) -> Option<Dim> {
        Some(self.value.dims()[self.axis(index)?].clone())
    }

    /// Sums over the indices that are not kept.
    fn keeping(self, keep: &dyn Fn(&Index) -> bool) -> Result<Term<'g>> {
        let summed = (0..).zip(&self.indices).filter(|(_, index)| !keep(index));
        let value = match &summed.map(|(axis, _)| axis).collect::<Vec<i64>>()[..] {
            [] => self.value,
            axes => self.value.sum(axes).astype(self.value.dtype()),
        };
        Term::checked(value, self.indices.into_iter().filter(keep).collect())
    }

    fn ordered(&self, indices: &[Index]) -> Value<'g> {
        let axes = indices.iter().filter_map(|index| Some(self.axis(index)? as i64));
        self.value.permute_dims(&axes.collect::<Vec<_>>()[..])
    }

    /// The product, summed over the indices that nothing `later` needs, and those of them that
    /// were summed over after multiplying.
    fn times(
        self,
        other: Term<'g>,
        later: &dyn Fn(&Index) -> bool,
    ) -> Result<(Term<'g>, Vec<Index>)> {
        let x = self.keeping(&|index| later(index) || other.indices.contains(index))?;
        let y = other.keeping(&|index| later(index) || x.indices.contains(index))?;
        let (shared, rows): (Vec<Index>, Vec<Index>) =
            x.indices.iter().partition(|index| y.indices.contains(index));
        let (batch, depth): (Vec<Index>, Vec<Index>) =
            shared.iter().partition(|index| later(index));
        let columns: Vec<Index> =
            y.indices.iter().copied().filter(|index| !shared.contains(index)).collect();
        let lengths = |indices: &[Index]| -> Vec<Dim> {
            let length = |index| x.length(index).filter(|dim| !dim.is(1)).or(y.length(index));
            indices.iter().map(|index| length(index).unwrap_or(1.into())).collect()
        };
        let matrices = |term: &Term<'g>, first: &[Index], second: &[Index]| -> Result<Value<'g>> {
            let sides = [checked_product(&lengths(first))?, checked_product(&lengths(second))?];
            let order = [&batch, first, second].concat();
            let full = term.ordered(&order).broadcast_to(lengths(&order));
            Ok(full.reshape([&lengths(&batch)[..], &sides].concat()))
        };
        let (left, right) = (matrices(&x, &rows, &depth)?, matrices(&y, &depth, &columns)?);
        let product = match left.dtype() {
            _ if !depth.is_empty() => left.matmul(right),
            DType::Bool => left & right,
            _ => left * right,
        };
        let indices = [batch, rows, columns].concat();
        Ok((Term::checked(product.reshape(lengths(&indices)), indices)?, depth))
    }
}
