//! Matches a call's arguments to a function's parameters, by position and then by name.

use super::item::Item;
use crate::suggest::did_you_mean;
use crate::{Axes, Builder, Error, Result, Value};

pub(super) struct Arguments<'a, 'g> {
    pub builder: &'g Builder,
    pub function: &'a str,
    positional: std::vec::IntoIter<Item<'g>>,
    named: Vec<(&'a str, Item<'g>)>,
    /// The spellings of the parameters so far.
    asked: Vec<&'static str>,
}

impl<'a, 'g> Arguments<'a, 'g> {
    pub fn new(
        builder: &'g Builder,
        function: &'a str,
        positional: Vec<Item<'g>>,
        named: Vec<(&'a str, Item<'g>)>,
    ) -> Self {
        Arguments {
            builder,
            function,
            positional: positional.into_iter(),
            named,
            asked: Vec::new(),
        }
    }

    /// A parameter that can only be given by name. `keys` holds its spellings, with spaces between.
    pub fn keyword<T>(
        &mut self,
        keys: &'static str,
        read: impl FnOnce(&Item<'g>) -> Result<T>,
    ) -> Result<Option<T>> {
        let place =
            self.named.iter().position(|(key, _)| keys.split(' ').any(|known| known == *key));
        let item = place.map(|place| self.named.remove(place).1);
        self.read(keys, item, read)
    }

    /// The next parameter. `None` counts as leaving it out.
    pub fn optional<T>(
        &mut self,
        keys: &'static str,
        read: impl FnOnce(&Item<'g>) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.positional.next() {
            Some(item) => self.read(keys, Some(item), read),
            None => self.keyword(keys, read),
        }
    }

    pub fn required<T>(
        &mut self,
        keys: &'static str,
        read: impl FnOnce(&Item<'g>) -> Result<T>,
    ) -> Result<T> {
        let found = self.optional(keys, read)?;
        found.ok_or_else(|| {
            Error::graph(format!("{} needs its argument `{}`", self.function, first(keys)))
        })
    }

    /// All the arguments that are left of those by position.
    pub fn rest<T>(&mut self, key: &str, read: impl Fn(&Item<'g>) -> Result<T>) -> Result<Vec<T>> {
        let items: Result<_> = self.positional.by_ref().map(|item| read(&item)).collect();
        items.map_err(|error| self.blame(key, error))
    }

    fn blame(&self, key: &str, error: Error) -> Error {
        error.within(&format!("{}, argument `{key}`", self.function))
    }

    fn read<T>(
        &mut self,
        keys: &'static str,
        item: Option<Item<'g>>,
        read: impl FnOnce(&Item<'g>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.asked.push(keys);
        let result =
            item.filter(|item| !matches!(item, Item::None)).map(|item| read(&item)).transpose();
        result.map_err(|error| self.blame(first(keys), error))
    }

    /// Reads an item as a tensor.
    pub fn as_tensor(&self) -> impl Fn(&Item<'g>) -> Result<Value<'g>> + use<'g> {
        let builder = self.builder;
        move |item| builder.to_tensor(item.operand()?)
    }

    pub fn tensor(&mut self, keys: &'static str) -> Result<Value<'g>> {
        self.required(keys, self.as_tensor())
    }

    /// A tensor for a function of floats, so that whole numbers alone make `f32`.
    pub fn floats(&mut self) -> Result<Value<'g>> {
        let operand = self.required("x", Item::operand)?;
        Ok(self.builder.promote(self.function, vec![operand], true)?[0])
    }

    pub fn axis_list(&mut self) -> Result<Option<Vec<i64>>> {
        self.optional("axis axes", |item| item.each(Item::int))
    }

    /// The `axis` and `keepdims` of a reduction.
    pub fn reduced(&mut self) -> Result<Axes> {
        Ok(Axes::of(self.axis_list()?, self.keyword("keepdims", Item::flag)?.unwrap_or(false)))
    }

    /// The `axis` of a function that works along the last unless told otherwise.
    pub fn last_axis(&mut self) -> Result<Axes> {
        self.refuse_no_axis()?;
        Ok(Axes::of(self.axis_list()?.or(Some(vec![-1])), false))
    }

    /// The one `axis` of a function, which is `usual` if it is left out.
    pub fn axis_or(&mut self, usual: i64) -> Result<i64> {
        self.refuse_no_axis()?;
        Ok(self.optional("axis", Item::int)?.unwrap_or(usual))
    }

    /// In NumPy `axis=None` means all axes, so it cannot stand for a default of one.
    fn refuse_no_axis(&self) -> Result<()> {
        let named = self.named.iter().find(|(key, _)| matches!(*key, "axis" | "axes"));
        match self.positional.as_slice().first().or(named.map(|(_, item)| item)) {
            Some(Item::None) => Err(Error::graph(format!(
                "{} takes no `axis=None`; name the axis, or use ravel first",
                self.function
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses the arguments that no parameter took.
    pub fn finish(self) -> Result<()> {
        match (self.positional.len(), self.named.first()) {
            (0, None) => Ok(()),
            (0, Some((key, _))) => {
                let known = self.asked.iter().flat_map(|keys| keys.split(' '));
                let fault = match known.clone().any(|known| known == *key) {
                    true => format!("is given its argument `{key}` twice"),
                    false => format!("has no argument `{key}`{}", did_you_mean(key, known)),
                };
                Err(Error::graph(format!("{} {fault}", self.function)))
            }
            (extra, _) => Err(Error::graph(format!(
                "{} was given {extra} more arguments than it takes by position",
                self.function
            ))),
        }
    }
}

fn first(keys: &str) -> &str {
    keys.split(' ').next().unwrap_or(keys)
}
