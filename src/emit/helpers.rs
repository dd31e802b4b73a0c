//! The helper functions of a program, each defined once and before its users.

use kfuse_ir::{DType, Result};
use rustc_hash::FxHashSet;
use tera::Context;

use super::{routine, templates, types};
use crate::kernel::Type;

pub(super) struct Helpers {
    defined: FxHashSet<String>,
    definitions: Vec<Result<String>>,
    doubles: bool,
    /// The type of indices.
    pub index: DType,
}

impl Helpers {
    pub fn new(index: DType) -> Helpers {
        Helpers { defined: FxHashSet::default(), definitions: Vec::new(), doubles: false, index }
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
        if self.defined.insert(name.clone()) {
            self.note(of.dtype);
            let mut context = Context::new();
            context.insert("name", &name);
            context.insert("lanes", &of.lanes);
            context.insert("N", &of.width());
            context.insert("T", &of.spelt());
            context.insert("S", types::held(of.dtype));
            context.insert("X", types::held(self.index));
            context.insert("I", &of.signed().spelt());
            context.insert("U", &of.unsigned().spelt());
            more(self, &mut context);
            self.definitions.push(templates::render(component, &context));
        }
        name
    }

    /// The helper that a component makes for a type, when that is all it needs.
    pub fn plain(&mut self, component: &str, of: Type) -> String {
        self.define(component, format!("{component}_{}", of.tag()), of, |_, _| {})
    }

    pub fn routine(&mut self, math: routine::Math, of: Type) -> String {
        let dtype = if of.is_wide() { DType::F64 } else { DType::F32 };
        let name = routine::name(math, dtype, of.lanes);
        if self.defined.insert(name.clone()) {
            self.definitions.push(Ok(routine::define(math, dtype, of.lanes).trim_end().to_owned()));
        }
        name
    }

    /// The definitions, and whether anything used f64.
    pub fn finish(self) -> Result<(Vec<String>, bool)> {
        Ok((self.definitions.into_iter().collect::<Result<_>>()?, self.doubles))
    }
}
