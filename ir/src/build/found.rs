//! Found sizes: named sizes whose value the data gives in each call.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::scope::STATE;
use super::{Builder, State, Value};
use crate::graph::Body;
use crate::limits::MAX_SIZES;
use crate::op::Op;
use crate::{DType, Dim, Error, Result};

impl<'g> Value<'g> {
    /// This integer scalar as a size, which each call finds from its data.
    ///
    /// Equal values give the same size. A call in which it is negative fails.
    pub fn as_size(self) -> Dim {
        let mut size = Dim::default();
        self.attempt(|| {
            let value = self.as_length()?;
            let is_named = value.builder.0.borrow().next_size.is_some();
            size = match value.known_length().filter(|_| !is_named) {
                Some(dim) if dim.is_negative() => {
                    return Err(Error::graph(format!("a size cannot be {dim}")));
                }
                Some(dim) => dim,
                None => value.builder.0.borrow_mut().size_of(value)?.as_str().into(),
            };
            Ok(value)
        });
        size
    }

    /// As [`as_size`](Value::as_size), always under this name. For front ends.
    #[doc(hidden)]
    pub fn as_size_named(self, name: &str) -> Dim {
        self.attempt(|| {
            let value = self.as_length()?;
            value.builder.0.borrow_mut().define(name, value).map(|()| value)
        });
        name.into()
    }

    /// The size that it already is, if the builder made up the name of that.
    pub(crate) fn unnamed_size(self) -> Option<Dim> {
        let state = self.builder.0.borrow();
        let name = state.size_names.get(&self.id).filter(|name| state.made_up.contains(*name))?;
        Some(name.as_str().into())
    }

    /// With the length of `shape` on each axis where only a call can tell whether they agree.
    pub(super) fn fitted_to(self, shape: &[Dim]) -> Value<'g> {
        let mut own = self.shape();
        for (dim, wanted) in own.iter_mut().rev().zip(shape.iter().rev()) {
            if !dim.is(1) && self.builder.is_found(&(&*dim - wanted)) {
                *dim = wanted.clone();
            }
        }
        self.reshape(own)
    }

    fn as_length(self) -> Result<Value<'g>> {
        match self.rank() == 0 && !self.dtype().is_float() && self.dtype() != DType::Bool {
            true => Ok(self.astype(DType::I64)),
            false => Err(Error::graph(format!("a size must be an integer scalar, not {self}"))),
        }
    }

    fn known_length(self) -> Option<Dim> {
        let literal = self.read(|node| match &node.op {
            Op::Constant(value) => Some(Dim::from(value.int() as i64)),
            Op::Size(dim) => Some(dim.clone()),
            _ => None,
        });
        literal.or_else(|| self.as_dims()?.pop())
    }
}

impl Builder {
    /// Gives this name to the next size that is found, until it is called with `None`. For front
    /// ends, which vouch that sizes with one name are equal.
    #[doc(hidden)]
    pub fn name_next_size(&self, name: Option<&str>) {
        self.0.borrow_mut().next_size = name.map(str::to_owned);
    }

    /// Whether a dimension depends on a found size.
    pub(super) fn is_found(&self, dim: &Dim) -> bool {
        !self.0.borrow().body.size_sources([dim]).is_empty()
    }
}

impl State {
    fn size_of(&mut self, value: Value) -> Result<String> {
        if let Some(name) = self.next_size.take() {
            if !self.body.found.contains_key(&name) {
                self.define(&name, value)?;
            }
            self.size_names.entry(value.id).or_insert_with(|| name.clone());
            return Ok(name);
        }
        if let Some(name) = self.size_names.get(&value.id) {
            return Ok(name.clone());
        }
        let mut given: FxHashSet<String> = self.body.sizes.iter().cloned().collect();
        for dim in self.body.inputs.iter().flat_map(|port| port.shape()) {
            dim.for_each_size(&mut |name| _ = given.insert(name.to_owned()));
        }
        let name = self.unused_name(self.made_up.len() + 1, |name| given.contains(name));
        self.define(&name, value)?;
        self.made_up.insert(name.clone());
        Ok(name)
    }

    fn unused_name(&self, first: usize, is_taken: impl Fn(&String) -> bool) -> String {
        let is_free = |name: &String| {
            !is_taken(name) && !self.is_tensor(name) && !self.body.found.contains_key(name)
        };
        (first..)
            .map(|number| format!("found{number}"))
            .find(is_free)
            .expect("names do not run out")
    }

    pub(super) fn is_tensor(&self, name: &str) -> bool {
        [false, true].iter().any(|&output| self.declared.contains(&(name.to_owned(), output)))
    }

    fn define(&mut self, name: &str, value: Value) -> Result<()> {
        if self.body.found.len() >= MAX_SIZES {
            return Err(Error::graph(format!(
                "the graph is beyond the limit of {MAX_SIZES} named sizes"
            )));
        } else if self.body.found.insert(name.to_owned(), value.id).is_some() {
            return Err(Error::graph(format!("size `{name}` is declared twice")));
        }
        self.size_names.entry(value.id).or_insert_with(|| name.to_owned());
        Ok(())
    }

    /// The body, in which a made-up name has made way for a tensor that took it later.
    pub(super) fn body_without_clashes(&self) -> Result<Cow<'_, Body>> {
        self.check_order()?;
        let mut renamed = FxHashMap::<&str, String>::default();
        let clashes = |name: &&String| self.made_up.contains(*name) && self.is_tensor(name);
        for name in self.body.found.keys().filter(clashes) {
            let longer = (1..).map(|count| format!("{name}{}", "_".repeat(count)));
            let mut free = longer.filter(|new| !self.is_tensor(new) && !self.is_size(new));
            renamed.insert(name, free.next().expect("names do not run out"));
        }
        if renamed.is_empty() {
            return Ok(Cow::Borrowed(&self.body));
        }
        let new = |name: &str| renamed.get(name).map_or(name, String::as_str).to_owned();
        let change = |dim: &Dim| dim.substitute(&|name| new(name).as_str().into());
        let mut body = self.body.clone();
        body.map_dims(&change);
        body.found = body.found.iter().map(|(name, &id)| (new(name), id)).collect();
        Ok(Cow::Owned(body))
    }

    fn is_size(&self, name: &String) -> bool {
        let mut is_used = self.body.sizes.contains(name) || self.body.found.contains_key(name);
        for dim in self.body.nodes.values().flat_map(|node| node.dims()) {
            dim.for_each_size(&mut |size| is_used |= size == name);
        }
        is_used
    }

    /// Fails if a name is both that of a found size and that of a size which a call gives.
    fn check_order(&self) -> Result<()> {
        let body = &self.body;
        let mut clash = body.sizes.iter().find(|name| body.found.contains_key(*name)).cloned();
        for (id, node) in body.nodes.iter().filter(|_| !body.found.is_empty()) {
            let is_given = matches!(node.op, Op::Input(position) if position < STATE);
            let is_early = |&source| source >= id || is_given;
            for dim in node.dims() {
                dim.for_each_size(&mut |name| {
                    if body.found.get(name).is_some_and(is_early) {
                        clash.get_or_insert_with(|| name.to_owned());
                    }
                });
            }
        }
        clash.map_or(Ok(()), |name| {
            Err(Error::graph(format!(
                "size `{name}` is found from the data, so a call or an input's shape cannot give it"
            )))
        })
    }
}
