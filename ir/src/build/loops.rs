//! Loops and branches, with the arguments of JAX's functions of the same names.

use std::array::from_fn;

use super::{Builder, Subscript, Value};
use crate::{Dim, Error};

impl Builder {
    /// The state after `body(i, state)` for each `i` from `lower` up to, and not including, `upper`.
    ///
    /// `i` is a size, so it can be an index, a bound of a slice or an operand. The state keeps its
    /// types and shapes. The body may use any earlier value, and its own are of no use after it.
    ///
    /// ```
    /// # use kfuse_ir::{Builder, DType};
    /// let g = Builder::new();
    /// let a = g.input("a", DType::F32, ["n"]);
    /// let [root] = g.fori_loop(0, 20, |_, [x]| [(x + a / x) * 0.5], [a]);
    /// g.output("root", root);
    /// assert!(g.finish().is_ok());
    /// ```
    pub fn fori_loop<'g, const N: usize>(
        &'g self,
        lower: impl Into<Dim>,
        upper: impl Into<Dim>,
        body: impl FnOnce(Dim, [Value<'g>; N]) -> [Value<'g>; N],
        init: [Value<'g>; N],
    ) -> [Value<'g>; N] {
        let lower = lower.into();
        let index = self.begin_for(None, upper.into() - &lower);
        let last = self.end_loop(&body(index + lower, init.map(|first| self.carry(first))));
        from_fn(|k| last[k])
    }

    /// The state after `body` has run for as long as `condition` was true of it.
    ///
    /// A condition with axes ends each element or row on its own. The shape of each part of the state
    /// must then begin with those axes.
    pub fn while_loop<'g, const N: usize>(
        &'g self,
        condition: impl Fn([Value<'g>; N]) -> Value<'g>,
        body: impl FnOnce([Value<'g>; N]) -> [Value<'g>; N],
        init: [Value<'g>; N],
    ) -> [Value<'g>; N] {
        let begins = condition(init);
        self.begin_while();
        self.carry(begins);
        let next = body(init.map(|first| self.carry(first)));
        let last = self.end_loop(&[&[condition(next)], &next[..]].concat());
        from_fn(|k| last[k + 1])
    }

    /// Takes the state through `step` with each row of `xs`, which have one length. Gives the last
    /// state, and the steps' other results stacked along a new first axis.
    pub fn scan<'g, const N: usize, const X: usize, const Y: usize>(
        &'g self,
        step: impl FnOnce([Value<'g>; N], [Value<'g>; X]) -> ([Value<'g>; N], [Value<'g>; Y]),
        init: [Value<'g>; N],
        xs: [Value<'g>; X],
    ) -> ([Value<'g>; N], [Value<'g>; Y]) {
        let length = |x: &Value| x.dims().first().cloned();
        let count = xs
            .first()
            .and_then(length)
            .filter(|n| xs.iter().all(|x| length(x).as_ref() == Some(n)));
        self.attempt(|| match count {
            Some(_) => Ok(self.placeholder()),
            None => {
                Err(Error::graph(format!("scan needs tensors with one first axis, not {xs:?}")))
            }
        });
        let count = count.unwrap_or_default();
        let row = [Subscript::Index(self.begin_for(None, count.clone()))];
        let (state, ys) = step(init.map(|first| self.carry(first)), xs.map(|x| x.at(row.clone())));
        let stacks = ys.map(|y| {
            let shape = [std::slice::from_ref(&count), &y.dims()].concat();
            self.carry(self.zeros(y, shape)).update(row.clone(), y)
        });
        let last = self.end_loop(&[&state[..], &stacks].concat());
        (from_fn(|k| last[k]), from_fn(|k| last[N + k]))
    }

    /// What `if_true` gives if the `bool` scalar is true, and else what `if_false` does. Only that one
    /// runs. Their results must agree in types and shapes.
    pub fn cond<'g, const N: usize>(
        &'g self,
        predicate: Value<'g>,
        if_true: impl FnOnce() -> [Value<'g>; N],
        if_false: impl FnOnce() -> [Value<'g>; N],
    ) -> [Value<'g>; N] {
        let opposite = !predicate;
        self.begin_if();
        let (taken, results) = (self.carry(predicate), if_true());
        results.iter().for_each(|&result| _ = self.carry(self.zeros(result, result.shape())));
        let so_far = self.end_loop(&[&[taken], &results[..]].concat());

        self.begin_if();
        let taken = self.carry(opposite);
        so_far[1..].iter().for_each(|&result| _ = self.carry(result));
        let last = self.end_loop(&[&[taken], &if_false()[..]].concat());
        from_fn(|k| last[k + 1])
    }

    /// The first value of a result that only a body gives.
    pub(crate) fn zeros<'g>(&'g self, like: Value<'g>, shape: Vec<Dim>) -> Value<'g> {
        self.full(shape, 0, like.dtype())
    }
}
