//! What an operator's definition sees of its node: its inputs and attributes.
//!
//! After a fault the builder hands out scalars, so a definition reads the shapes of its inputs only,
//! and never indexes the shape of a value that it has made.

use std::cell::RefCell;

use kfuse_ir::op::Array;
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{Builder, DType, Dim, Value, checked_product};

use crate::node::{Attribute, Node, quoted};
use crate::shapes::{fixed, same_type, scalar};
use crate::stop::{Step, Stop, invalid, unsupported};
use crate::types;

pub struct Call<'a, 'g> {
    pub g: &'g Builder,
    pub node: &'a Node,
    pub opset: i64,
    pub inputs: Vec<Option<Value<'g>>>,
    /// Values whose shape is ONNX's only in calls for which the value is valid.
    pub guards: RefCell<Vec<Value<'g>>>,
}

impl<'a, 'g> Call<'a, 'g> {
    pub fn optional(&self, position: usize) -> Option<Value<'g>> {
        *self.inputs.get(position)?
    }

    pub fn input(&self, position: usize) -> Step<Value<'g>> {
        self.optional(position)
            .map_or_else(|| invalid(format!("input {} is missing", position + 1)), Ok)
    }

    /// An optional input that has the type of the first.
    pub fn optional_alike(&self, position: usize) -> Step<Option<Value<'g>>> {
        self.optional(position).map(|_| self.alike(position)).transpose()
    }

    /// An input that has the type of the first. ONNX promotes nothing.
    pub fn alike(&self, position: usize) -> Step<Value<'g>> {
        same_type(self.input(0)?, self.input(position)?)
    }

    /// One or more inputs of one type.
    pub fn variadic(&self) -> Step<Vec<Value<'g>>> {
        (0..self.inputs.len().max(1)).map(|position| self.alike(position)).collect()
    }

    /// The elements of an input that decides a shape.
    pub fn dims(&self, position: usize) -> Step<Vec<Dim>> {
        let input = self.input(position)?;
        match input.as_dims() {
            _ if !input.dtype().is_integer() => invalid(format!("{input} must hold integers")),
            None if checked_product(&input.shape())?
                .as_constant()
                .is_some_and(|count| count > 64) =>
            {
                invalid(format!("{input} is too long for a shape or a list of axes"))
            }
            dims => dims.ok_or(Stop::NeedsSizes),
        }
    }

    /// The only element of an input that decides something.
    pub fn number(&self, position: usize) -> Step<Scalar> {
        scalar(self.input(position)?)?.as_number().ok_or(Stop::NeedsSizes)
    }

    /// A list that was an attribute in early opsets, and is an optional input in later ones.
    pub fn list(&self, attribute: &str, position: usize) -> Step<Option<Vec<Dim>>> {
        match self.ints(attribute)? {
            Some(ints) => Ok(Some(ints.iter().map(|&n| n.into()).collect())),
            None => self.optional(position).map(|_| self.dims(position)).transpose(),
        }
    }

    /// As [`Call::list`], for a list of numbers.
    pub fn numbers(&self, attribute: &str, position: usize) -> Step<Option<Vec<i64>>> {
        self.list(attribute, position)?.map(|dims| dims.iter().map(fixed).collect()).transpose()
    }

    pub fn attribute(&self, name: &str) -> Option<&'a Attribute> {
        self.node.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    fn typed<T>(
        &self,
        name: &str,
        kind: &str,
        read: impl FnOnce(&'a Attribute) -> Option<T>,
    ) -> Step<Option<T>> {
        match self.attribute(name).map(read) {
            Some(None) => invalid(format!("attribute `{name}` must be {kind}")),
            found => Ok(found.flatten()),
        }
    }

    pub fn optional_int(&self, name: &str) -> Step<Option<i64>> {
        self.typed(name, "an integer", |a| if let Attribute::Int(n) = a { Some(*n) } else { None })
    }

    pub fn int(&self, name: &str, default: i64) -> Step<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub fn required_int(&self, name: &str) -> Step<i64> {
        self.optional_int(name)?
            .map_or_else(|| invalid(format!("attribute `{name}` is missing")), Ok)
    }

    /// A required attribute that counts something.
    pub fn count(&self, name: &str) -> Step<i64> {
        match self.required_int(name)? {
            count @ 1..=kfuse_ir::MAX_ELEMENTS => Ok(count),
            other => invalid(format!("attribute `{name}` cannot be {other}")),
        }
    }

    pub fn flag(&self, name: &str, default: bool) -> Step<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    pub fn float(&self, name: &str, default: f32) -> Step<f64> {
        let read = |a: &Attribute| if let Attribute::Float(x) = a { Some(*x) } else { None };
        Ok(self.typed(name, "a float", read)?.unwrap_or(default).into())
    }

    pub fn ints(&self, name: &str) -> Step<Option<&'a [i64]>> {
        let read =
            |a: &'a Attribute| if let Attribute::Ints(all) = a { Some(&all[..]) } else { None };
        self.typed(name, "a list of integers", read)
    }

    pub fn text(&self, name: &str) -> Step<Option<&'a str>> {
        self.typed(
            name,
            "text",
            |a| if let Attribute::Text(text) = a { Some(&**text) } else { None },
        )
    }

    pub fn tensor(&self, name: &str) -> Step<Option<&'a Array>> {
        self.typed(name, "a tensor", |a| if let Attribute::Tensor(t) = a { Some(t) } else { None })
    }

    /// An attribute that is one of some words, by default the first.
    pub fn choice(&self, name: &str, words: &[&'a str]) -> Step<&'a str> {
        match self.text(name)?.unwrap_or(words[0]) {
            word if words.contains(&word) => Ok(word),
            word => invalid(format!(
                "attribute `{name}` is {}, not {}",
                quoted(word),
                words.join(" or ")
            )),
        }
    }

    /// An attribute that names a type.
    pub fn dtype(&self, name: &str, default: Option<DType>) -> Step<DType> {
        match (self.optional_int(name)?, default) {
            (None, Some(default)) => Ok(default),
            _ => {
                types::dtype(self.required_int(name)?).or_else(|t| unsupported(format!("type {t}")))
            }
        }
    }
}
