//! NumPy's advanced indexing: subscripts that hold several tensors, to read and to write.
//!
//! The axes that tensors index are moved together and merged into one, so that a single gather or
//! scatter does the work.

use super::elementwise::{Takes, broadcast};
use super::{Operand, Subscript, Value};
use crate::op::Combine;
use crate::{DType, Dim, Error, Result, checked_product};

/// The elements that some subscripts choose: `merged.take(indices, axis)`.
struct Choice<'g> {
    /// The subscripts, with whole axes in the place of tensors and numbers.
    basic: Vec<Subscript<'g>>,
    /// The axes of what those choose, in the order that brings the indexed ones together.
    order: Vec<i64>,
    /// The shape in that order.
    unmerged: Vec<Dim>,
    merged: Value<'g>,
    indices: Value<'g>,
    axis: i64,
    /// The mask that gave the indices, if one alone did.
    mask: Option<Value<'g>>,
}

impl<'g> Value<'g> {
    /// A copy in which `self.at(subscripts)` has taken in `values`, as after NumPy's
    /// `np.add.at(x, (i, j), values)`. Tensors among the subscripts broadcast together, and each is
    /// checked against its own axis. The order is that of [`scatter`](Value::scatter).
    pub fn scatter_at(
        self,
        subscripts: impl IntoIterator<Item = impl Into<Subscript<'g>>>,
        values: impl Into<Operand<'g>>,
        combine: Combine,
    ) -> Value<'g> {
        self.attempt(|| {
            let mut subscripts: Vec<Subscript> = subscripts.into_iter().map(Into::into).collect();
            if !subscripts.iter().any(is_advanced) {
                // Slices alone choose each element once, as does one index into a new axis.
                subscripts.insert(0, Subscript::Index(0.into()));
                return Ok(self.expand_dims(0).scatter_at(subscripts, values, combine).squeeze(0));
            }
            let Choice { basic, order, unmerged, merged, indices, axis, mask } =
                self.choice(subscripts)?;
            let mut back = vec![0; order.len()];
            order.iter().zip(0..).for_each(|(&from, to)| back[from as usize] = to);
            let values = merged.contributions(values.into(), combine)?;
            let changed = mask
                .filter(|_| combine == Combine::Set)
                .and_then(|mask| merged.selected_under(mask, indices, values, axis as usize))
                .unwrap_or_else(|| merged.scatter(indices, values, axis, combine));
            let part = changed.reshape(unmerged).permute_dims(&back[..]);
            let is_whole = |subscript: &Subscript| {
                matches!(
                    subscript,
                    Subscript::NewAxis | Subscript::Slice { start: None, stop: None, step: 1 }
                )
            };
            Ok(match basic.iter().all(is_whole) {
                true => part.reshape(self.shape()),
                false => self.update(basic, part),
            })
        })
    }

    pub(super) fn gathered(self, subscripts: Vec<Subscript<'g>>) -> Result<Value<'g>> {
        let Choice { merged, indices, axis, .. } = self.choice(subscripts)?;
        Ok(merged.take(indices, axis))
    }

    /// The `i64` positions that `indices` mean on an axis of this length. A call fails if one is outside.
    pub(super) fn positions(self, indices: Value<'g>, length: &Dim) -> Value<'g> {
        self.builder.arange(length).take(indices, 0)
    }

    /// How many of its axes `...` stands for among the subscripts.
    pub(super) fn skipped_by(self, subscripts: &[Subscript]) -> Result<usize> {
        let named: usize = subscripts.iter().map(Subscript::axes).sum();
        if subscripts.iter().filter(|s| matches!(s, Subscript::Ellipsis)).count() > 1 {
            return Err(Error::graph("a subscript can hold only one `...`"));
        }
        let too_many = || Error::graph(format!("{named} subscripts are too many for {self}"));
        self.rank().checked_sub(named).ok_or_else(too_many)
    }

    /// One of the subscripts is a tensor or a number.
    fn choice(self, subscripts: Vec<Subscript<'g>>) -> Result<Choice<'g>> {
        let (skipped, whole) = (self.skipped_by(&subscripts)?, Subscript::from(..));
        // NumPy puts the tensors' axes first if anything parts two of them.
        let runs = subscripts.split(|subscript| !is_advanced(subscript));
        let are_adjacent = runs.filter(|run| !run.is_empty()).count() == 1;
        let mask = match subscripts.iter().filter(|s| is_advanced(s)).collect::<Vec<_>>()[..] {
            [&Subscript::Take(mask)] if mask.dtype() == DType::Bool => Some(mask),
            _ => None,
        };
        let (mut basic, mut axes, mut entries, mut own) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for subscript in subscripts {
            let count = subscript.axes();
            let indices = match subscript {
                Subscript::Ellipsis => {
                    basic.resize(basic.len() + skipped, whole.clone());
                    own += skipped;
                    continue;
                }
                Subscript::NewAxis | Subscript::Slice { .. } => {
                    basic.push(subscript);
                    own += count;
                    continue;
                }
                Subscript::Index(index) => {
                    self.builder.to_tensor(self.place_of(own, index)?.into())?
                }
                Subscript::Take(mask) if mask.dtype() == DType::Bool => {
                    entries.push((mask.flatnonzero(), self.covered_by(mask, own)?));
                    // A scalar mask chooses along a new axis.
                    let each = if count == 0 { Subscript::NewAxis } else { whole.clone() };
                    for _ in 0..count.max(1) {
                        axes.push(basic.len() as i64);
                        basic.push(each.clone());
                    }
                    own += count;
                    continue;
                }
                Subscript::Take(indices) => self.builder.to_tensor(indices.into())?,
            };
            Takes::Integers.check("a subscript", indices)?;
            axes.push(basic.len() as i64);
            basic.push(whole.clone());
            entries.push((indices, self.dims()[own].clone()));
            own += count;
        }
        broadcast("subscripts", &entries.iter().map(|entry| entry.0).collect::<Vec<_>>())?;
        let view = self.at(basic.clone());
        self.builder.take_error().map_or(Ok(()), Err)?;

        let first = if are_adjacent { axes[0] as usize } else { 0 };
        let mut order: Vec<_> =
            (0..view.rank() as i64).filter(|axis| !axes.contains(axis)).collect();
        order.splice(first..first, axes.iter().copied());
        let moved = view.permute_dims(&order[..]);
        self.builder.take_error().map_or(Ok(()), Err)?;
        let (mut shape, indexed) = (moved.shape(), first..first + axes.len());
        shape.splice(indexed.clone(), [checked_product(&moved.dims()[indexed])?]);
        let indices = match &entries[..] {
            [(only, _)] => *only,
            _ => entries[1..]
                .iter()
                .fold(self.positions(entries[0].0, &entries[0].1), |flat, (indices, length)| {
                    flat * length.clone() + self.positions(*indices, length)
                }),
        };
        let (unmerged, merged) = (moved.shape(), moved.reshape(shape));
        Ok(Choice { basic, order, unmerged, merged, indices, axis: first as i64, mask })
    }
}

pub(super) fn is_advanced(subscript: &Subscript) -> bool {
    matches!(subscript, Subscript::Index(_) | Subscript::Take(_))
}
