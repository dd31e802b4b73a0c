//! Batches of rows in host memory: cutting them, joining them, and regrouping them into multiples
//! of a unit. Rows are copied only where they are not in one piece already.

use std::ops::Range;

use kfuse_ir::{Result, Tensor, TensorView};

use super::pages;

/// A tensor in host memory.
pub enum Held<'a> {
    Lent(TensorView<'a>),
    Owned(Tensor),
}

impl Held<'_> {
    pub fn view(&self) -> TensorView<'_> {
        match self {
            Held::Lent(view) => view.clone(),
            Held::Owned(tensor) => tensor.view(),
        }
    }
}

/// The same rows of several inputs.
pub struct Rows<'a> {
    pub count: usize,
    /// In the order of the graph's inputs, each with its batched axis. Those not needed are absent.
    pub tensors: Vec<Option<(Held<'a>, usize)>>,
}

impl Rows<'_> {
    /// Some of the rows.
    pub fn cut(&self, range: Range<usize>) -> Result<Rows<'_>> {
        let tensors = self.tensors.iter().enumerate().map(|(position, slot)| {
            let Some((held, axis)) = slot else { return Ok(None) };
            let (view, axis) = (held.view(), *axis);
            let held = match runs(&view, axis) {
                _ if range.len() == self.count => Held::Lent(view),
                1 => {
                    let mut shape = view.shape().to_vec();
                    shape[axis] = shape[axis] / self.count * range.len();
                    let bytes = stretch(view.as_bytes(), self.count, &range);
                    Held::Lent(TensorView::from_checked_bytes(view.dtype(), &shape, bytes)?)
                }
                _ => Held::Owned(join(&[(self, range.clone())], position)?),
            };
            Ok(Some((held, axis)))
        });
        Ok(Rows { count: range.len(), tensors: tensors.collect::<Result<_>>()? })
    }

    /// The same rows of the inputs that `wanted` has by position.
    pub fn only(&self, wanted: &[bool]) -> Rows<'_> {
        let tensors = self.tensors.iter().zip(wanted).map(|(slot, &wanted)| {
            slot.as_ref().filter(|_| wanted).map(|(held, axis)| (Held::Lent(held.view()), *axis))
        });
        Rows { count: self.count, tensors: tensors.collect() }
    }

    /// A copy of some rows of each part, end to end. There is a part, and each has rows.
    fn join(parts: &[(&Rows, Range<usize>)]) -> Result<Rows<'static>> {
        let tensors = parts[0].0.tensors.iter().enumerate().map(|(position, slot)| {
            let Some((_, axis)) = slot else { return Ok(None) };
            Ok(Some((Held::Owned(join(parts, position)?), *axis)))
        });
        let count = parts.iter().map(|(_, range)| range.len()).sum();
        Ok(Rows { count, tensors: tensors.collect::<Result<_>>()? })
    }

    /// Sees to it that rows in a mapped file are in memory by the time that they are needed.
    pub fn load(&self) {
        for (held, _) in self.tensors.iter().flatten() {
            if let Held::Lent(view) = held {
                pages::load(view.as_bytes());
            }
        }
    }

    /// The input with this position, and its batched axis.
    pub fn tensor(&self, position: usize) -> (TensorView<'_>, usize) {
        let (held, axis) =
            self.tensors[position].as_ref().expect("a batch has what its pass reads");
        (held.view(), *axis)
    }
}

/// How many times a tensor goes through its rows.
pub fn runs(view: &TensorView, axis: usize) -> usize {
    view.shape()[..axis].iter().product()
}

/// The bytes of some rows, in a run of `count`.
fn stretch<'a>(run: &'a [u8], count: usize, rows: &Range<usize>) -> &'a [u8] {
    let row = run.len() / count;
    &run[rows.start * row..rows.end * row]
}

fn join(parts: &[(&Rows, Range<usize>)], position: usize) -> Result<Tensor> {
    let views: Vec<_> = parts.iter().map(|(rows, _)| rows.tensor(position).0).collect();
    let (first, axis) = parts[0].0.tensor(position);
    let mut shape = first.shape().to_vec();
    let count: usize = parts.iter().map(|(_, range)| range.len()).sum();
    shape[axis] = shape[axis] / parts[0].0.count * count;
    let runs = if shape.contains(&0) { 0 } else { runs(&first, axis) };
    Tensor::from_bytes_with(first.dtype(), &shape, |mut rest| {
        for run in 0..runs {
            for (view, (rows, range)) in views.iter().zip(parts) {
                let run = stretch(view.as_bytes(), runs, &(run..run + 1));
                let bytes = stretch(run, rows.count, range);
                let (head, tail) = rest.split_at_mut(bytes.len());
                head.copy_from_slice(bytes);
                rest = tail;
            }
        }
        Ok(())
    })
}

/// Holds back the rows that do not fill a unit, until more come.
pub struct Regrouper {
    unit: usize,
    waiting: Vec<Rows<'static>>,
    count: usize,
}

impl Regrouper {
    pub fn new(unit: usize) -> Regrouper {
        Regrouper { unit, waiting: Vec::new(), count: 0 }
    }

    /// All the whole units that there are with `rows`, if any.
    pub fn push<'a>(&mut self, rows: &'a Rows) -> Result<Option<Rows<'a>>> {
        let taken = ((self.count + rows.count) / self.unit * self.unit).saturating_sub(self.count);
        let ready = match (taken, self.count) {
            (0, _) => None,
            (_, 0) => Some(rows.cut(0..taken)?),
            _ => Some(self.take(Some((rows, 0..taken)))?),
        };
        if taken < rows.count {
            self.waiting.push(Rows::join(&[(rows, taken..rows.count)])?);
            self.count += rows.count - taken;
        }
        Ok(ready)
    }

    /// The rows that are left, if any.
    pub fn rest(&mut self) -> Result<Option<Rows<'static>>> {
        (self.count > 0).then(|| self.take(None)).transpose()
    }

    fn take(&mut self, last: Option<(&Rows, Range<usize>)>) -> Result<Rows<'static>> {
        let waiting = std::mem::take(&mut self.waiting);
        self.count = 0;
        let parts = waiting.iter().map(|rows| (rows, 0..rows.count)).chain(last);
        Rows::join(&parts.collect::<Vec<_>>())
    }
}
