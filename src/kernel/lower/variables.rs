//! Declares a kernel's variables, and names them after the user's values.

use cranelift_entity::PrimaryMap;
use kfuse_ir::{DType, Dim};
use rustc_hash::FxHashMap;

use crate::flow::{Labels, ValueId};
use crate::kernel::{Buffer, Declaration, Form, Memory, Names, Variable, identifier};
use crate::machine::{held_bytes, held_type};
use crate::region::Capacity;

/// Arrays are aligned for the widest vector.
const ALIGNMENT: usize = 128;

/// A value in memory, and how the kernel is given it.
#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub value: ValueId,
    pub written: bool,
    /// With an offset in bytes.
    pub shifted: bool,
    /// Aligned only for its elements.
    pub unaligned: bool,
    /// It may be another of the kernel's buffers.
    pub aliased: bool,
}

pub(super) struct Variables<'a> {
    pub declarations: PrimaryMap<Variable, Declaration>,
    pub names: Names,
    pub labels: Labels<'a>,
    parameters: &'a [Parameter],
    /// The local array that members exchange values of each type through.
    swaps: FxHashMap<DType, Variable>,
    /// The bytes of the arrays in scratch.
    pub scratch: Option<Dim>,
}

impl<'a> Variables<'a> {
    pub fn new(
        labels: Labels<'a>,
        parameters: &'a [Parameter],
        form_of: impl Fn(ValueId) -> Form,
    ) -> Variables<'a> {
        let (mut declarations, mut names) = (PrimaryMap::new(), Names::default());
        for &Parameter { value, written, shifted, aliased, .. } in parameters {
            let (dtype, form) = (labels.flow[value].dtype, form_of(value));
            let buffer = Buffer { dtype, written, form, shifted, aliased };
            let variable = declarations.push(Declaration::Buffer(buffer));
            names.prefixed(variable, if written { "out" } else { "in" }, labels.name(value));
        }
        Variables {
            declarations,
            names,
            labels,
            parameters,
            swaps: FxHashMap::default(),
            scratch: None,
        }
    }

    pub fn buffer(&self, value: ValueId) -> (Variable, Parameter) {
        let mut buffers = self.declarations.keys().zip(self.parameters.iter().copied());
        buffers.find(|buffer| buffer.1.value == value).expect("every buffer is a parameter")
    }

    /// A variable that is a value of the flow, or a step toward one.
    pub fn declare(&mut self, value: ValueId, suffix: &str, declaration: Declaration) -> Variable {
        let labels = self.labels;
        let step = if labels.is_named(value) { "" } else { labels.flow[value].function() };
        self.declare_named(
            &format!("{}_{step}_{suffix}", identifier(labels.name(value))),
            declaration,
        )
    }

    pub fn declare_named(&mut self, name: &str, declaration: Declaration) -> Variable {
        let variable = self.declarations.push(declaration);
        self.names.numbered(variable, name);
        variable
    }

    /// A variable that serves another, and is named after it.
    pub fn declare_for(
        &mut self,
        other: Variable,
        suffix: &str,
        declaration: Declaration,
    ) -> Variable {
        self.declare_named(&format!("{}_{suffix}", &self.names[other]), declaration)
    }

    /// An array of a work-item's own. One in scratch is given its place.
    pub fn own_array(&mut self, dtype: DType, length: &Capacity) -> Declaration {
        match length {
            &Capacity::Fixed(length) => {
                Declaration::Array { dtype, length, memory: Memory::Private, form: None }
            }
            Capacity::Scratch(length) => {
                let offset = self.scratch.take().unwrap_or_default();
                let bytes =
                    (length.clone() * held_bytes(dtype)).ceil_div(ALIGNMENT as i64) * ALIGNMENT;
                self.scratch = Some(bytes + &offset);
                Declaration::Scratch { dtype, offset }
            }
        }
    }

    /// The local array for exchanges of this type, with room for at least so many elements.
    pub fn swap(&mut self, dtype: DType, room: usize) -> Variable {
        let dtype = held_type(dtype);
        let variable = *self.swaps.entry(dtype).or_insert_with(|| {
            let variable = self.declarations.push(Declaration::Array {
                dtype,
                length: 0,
                memory: Memory::Local,
                form: None,
            });
            self.names.prefixed(variable, "swap", dtype.name());
            variable
        });
        if let Declaration::Array { length, .. } = &mut self.declarations[variable] {
            *length = room.max(*length);
        }
        variable
    }
}
