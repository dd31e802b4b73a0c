//! Einsum, as matrix products of its operands from the left.

use std::collections::BTreeMap;

use kfuse_ir::{Dim, Value, checked_product};

use super::{ANY, Operator, one};
use crate::call::Call;
use crate::node::quoted;
use crate::shapes::{along, broadcast, equate, wide};
use crate::stop::{Step, invalid};

pub const OPERATORS: &[Operator] = &[one("Einsum", 12, ANY, einsum).with(&["equation"])];

/// In the order of an output that is not spelled out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis of `...`, counted back from its end.
    Ellipsis(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A value with a label for each axis.
struct Term<'g> {
    value: Value<'g>,
    labels: Vec<Label>,
}

fn einsum<'g>(c: &Call<'_, 'g>) -> Step<Value<'g>> {
    let inputs = c.variadic()?;
    let equation = c.text("equation")?.unwrap_or_default().replace(' ', "");
    let Some((lists, output)) = parse(&equation, &inputs) else {
        return invalid(format!("the equation {} does not fit its inputs", quoted(&equation)));
    };
    // The length of each label, and the last operand that has it.
    let mut axes: BTreeMap<Label, (Dim, usize)> = BTreeMap::new();
    let mut terms = Vec::new();
    for (position, (&input, labels)) in inputs.iter().zip(lists).enumerate() {
        let shape = input.shape();
        for (&label, length) in labels.iter().zip(&shape) {
            let known = axes.get(&label).map_or(1.into(), |(known, _)| known.clone());
            axes.insert(
                label,
                (broadcast(&[known], std::slice::from_ref(length))?.remove(0), position),
            );
        }
        terms.push(Term::new(c, wide(input), labels, shape)?);
    }
    let length = |label: &Label| axes[label].0.clone();
    let mut terms = terms.into_iter().enumerate();
    let (_, mut total) = terms.next().expect("there is an input");
    for (position, next) in terms {
        let later = |label: &Label| output.contains(label) || axes[label].1 > position;
        total = total.times(next, &later, &length)?;
    }
    let total = total.keeping(&|label| output.contains(label));
    let present: Vec<Label> = output.iter().copied().filter(|l| total.labels.contains(l)).collect();
    let shape: Vec<Dim> = output.iter().map(length).collect();
    Ok(total.ordered(&present).reshape(shape).astype(inputs[0].dtype()))
}

/// The labels of each input and of the output.
fn parse(equation: &str, inputs: &[Value]) -> Option<(Vec<Vec<Label>>, Vec<Label>)> {
    let (left, right) = equation.split_once("->").map_or((equation, None), |(l, r)| (l, Some(r)));
    let spelled = |term: &str, hidden: usize| -> Option<Vec<Label>> {
        let letter = |c: char| c.is_ascii_alphabetic().then_some(Label::Letter(c));
        let (before, after, hidden) =
            term.split_once("...").map_or((term, "", 0), |(before, after)| (before, after, hidden));
        let dots = (0..hidden).rev().map(|axis| Some(Label::Ellipsis(std::cmp::Reverse(axis))));
        before.chars().map(letter).chain(dots).chain(after.chars().map(letter)).collect()
    };
    let lists = left.split(',').zip(inputs).map(|(term, input)| {
        let hidden = input.rank().checked_sub(spelled(term, 0)?.len())?;
        spelled(term, hidden).filter(|labels| labels.len() == input.rank())
    });
    let lists: Vec<Vec<Label>> = lists.collect::<Option<_>>()?;
    let mut counts = BTreeMap::new();
    lists.iter().flatten().for_each(|&label| *counts.entry(label).or_insert(0) += 1);
    let is_hidden = |label: &Label| matches!(label, Label::Ellipsis(_));
    let output = match right {
        Some(term) => spelled(term, counts.keys().filter(|label| is_hidden(label)).count())?,
        None => {
            counts.keys().copied().filter(|label| is_hidden(label) || counts[label] == 1).collect()
        }
    };
    let once_each = output.iter().all(|label| counts.remove(label).is_some());
    // The axes of `...` are never summed over.
    let keeps_hidden = !counts.keys().any(is_hidden);
    (once_each && keeps_hidden && left.split(',').count() == inputs.len())
        .then_some((lists, output))
}

impl<'g> Term<'g> {
    /// Takes the diagonal where a label repeats, and drops the axes of length 1, which broadcast.
    fn new(
        c: &Call<'_, 'g>,
        mut value: Value<'g>,
        mut labels: Vec<Label>,
        mut shape: Vec<Dim>,
    ) -> Step<Self> {
        for axis in (0..labels.len()).rev() {
            if let Some(first) = labels[..axis].iter().position(|&label| label == labels[axis]) {
                equate(&shape[first], &shape[axis], || format!("{value} has no such diagonal"))?;
                let steps = along(c.g.arange(&shape[first]), first, labels.len());
                let steps = (0..first).fold(steps, |steps, _| steps.expand_dims(0));
                value = value.take_along_axis(steps, axis as i64);
            } else if !shape[axis].is(1) {
                continue;
            }
            value = value.squeeze(axis as i64);
            labels.remove(axis);
            shape.remove(axis);
        }
        Ok(Term { value, labels })
    }

    /// Sums over the labels that are not kept.
    fn keeping(self, keep: &dyn Fn(&Label) -> bool) -> Term<'g> {
        let gone = (0..).zip(&self.labels).filter(|(_, label)| !keep(label)).map(|(axis, _)| axis);
        let value = match &gone.collect::<Vec<i64>>()[..] {
            [] => self.value,
            axes => self.value.sum(axes).astype(self.value.dtype()),
        };
        Term { value, labels: self.labels.into_iter().filter(keep).collect() }
    }

    fn ordered(&self, labels: &[Label]) -> Value<'g> {
        let axis = |label| self.labels.iter().position(|own| own == label).map(|axis| axis as i64);
        self.value.permute_dims(&labels.iter().filter_map(axis).collect::<Vec<_>>()[..])
    }

    /// The product, summed over the labels that nothing `later` needs.
    fn times(
        self,
        other: Term<'g>,
        later: &dyn Fn(&Label) -> bool,
        length: &dyn Fn(&Label) -> Dim,
    ) -> Step<Term<'g>> {
        let x = self.keeping(&|label| later(label) || other.labels.contains(label));
        let y = other.keeping(&|label| later(label) || x.labels.contains(label));
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            x.labels.iter().partition(|label| y.labels.contains(label));
        let (batch, depth): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|label| later(label));
        let columns: Vec<Label> =
            y.labels.iter().copied().filter(|l| !shared.contains(l)).collect();
        let lengths = |labels: &[Label]| labels.iter().map(length).collect::<Vec<Dim>>();
        let matrices = |term: &Term<'g>, first: &[Label], second: &[Label]| -> Step<Value<'g>> {
            let sides = [checked_product(&lengths(first))?, checked_product(&lengths(second))?];
            let ordered = term.ordered(&[&batch, first, second].concat());
            Ok(ordered.reshape([&lengths(&batch)[..], &sides].concat()))
        };
        let (left, right) = (matrices(&x, &rows, &depth)?, matrices(&y, &depth, &columns)?);
        let result = if depth.is_empty() { left * right } else { left.matmul(right) };
        let labels = [batch, rows, columns].concat();
        Ok(Term { value: result.reshape(lengths(&labels)), labels })
    }
}
