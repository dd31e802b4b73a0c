//! The helper functions of a program, each defined once and before its users.

use std::collections::BTreeSet;

use kfuse_ir::{DType, Result};
use rustc_hash::FxHashMap;
use tera::Context;

use super::{routine, templates, types};
use crate::kernel::Type;

pub(super) struct Helpers {
    /// For each name, the numbers of its definition and of all that this needs.
    defined: FxHashMap<String, BTreeSet<usize>>,
    /// Those that have been asked for since this was last taken.
    pub needed: BTreeSet<usize>,
    definitions: Vec<Result<String>>,
    doubles: bool,
    /// The type of indices.
    pub index: DType,
}

impl Helpers {
    pub fn new(index: DType) -> Helpers {
        let (defined, needed, definitions, doubles) = Default::default();
        Helpers { defined, needed, definitions, doubles, index }
    }

    pub fn note(&mut self, dtype: DType) {
        self.doubles |= dtype == DType::F64;
    }

    /// Defines `name` from a template's component unless it is defined already, and returns it.
    /// The component gets the spellings of `of` and whatever `more` adds.
    pub fn define(
        &mut self,
        component: &str,
        name: String,
        of: Type,
        more: impl FnOnce(&mut Helpers, &mut Context),
    ) -> String {
        self.note(of.dtype);
        self.need(name, |helpers, name| {
            let mut context = Context::new();
            context.insert("name", name);
            context.insert("lanes", &of.lanes);
            context.insert("N", &of.width());
            context.insert("T", &of.spelt());
            context.insert("S", types::held(of.dtype));
            context.insert("X", types::held(helpers.index));
            context.insert("I", &of.signed().spelt());
            context.insert("U", &of.unsigned().spelt());
            more(helpers, &mut context);
            templates::render(component, &context)
        })
    }

    fn need(
        &mut self,
        name: String,
        text: impl FnOnce(&mut Self, &str) -> Result<String>,
    ) -> String {
        if !self.defined.contains_key(&name) {
            let outer = std::mem::take(&mut self.needed);
            let text = text(self, &name);
            self.needed.insert(self.definitions.len());
            self.definitions.push(text);
            self.defined.insert(name.clone(), std::mem::replace(&mut self.needed, outer));
        }
        self.needed.extend(&self.defined[&name]);
        name
    }

    /// The helper that a component makes for a type, when that is all it needs.
    pub fn plain(&mut self, component: &str, of: Type) -> String {
        self.define(component, format!("{component}_{}", of.tag()), of, |_, _| {})
    }

    pub fn routine(&mut self, math: routine::Math, of: Type) -> String {
        let dtype = if of.is_wide() { DType::F64 } else { DType::F32 };
        let name = routine::name(math, dtype, of.lanes);
        self.need(name, |_, _| Ok(routine::define(math, dtype, of.lanes).trim_end().to_owned()))
    }

    /// The definitions, and whether anything used f64.
    pub fn finish(self) -> Result<(Vec<String>, bool)> {
        Ok((self.definitions.into_iter().collect::<Result<_>>()?, self.doubles))
    }
}
