//! A small typed loop language, one step from source text. Every decision has been made: each
//! value has its lanes, each access its instruction and each reduction its algorithm.
//!
//! A kernel holds no names, so the twins among a model's layers compare equal.

#![warn(clippy::wildcard_enum_match_arm)]

mod accumulator;
mod coalescing;
mod expr;
mod lower;
mod names;
mod statement;
mod text;
mod uses;
mod verify;
mod writer;

use std::collections::BTreeSet;

use cranelift_entity::{PrimaryMap, entity_impl};
use kfuse_ir::{DType, Dim};

pub(crate) use accumulator::{Accumulator, Algorithm, LaneOrder, Members};
pub(crate) use expr::{Access, Expr, Lanes, Pattern, Type};
pub(crate) use lower::{Parameter, lower, lower_loop, lower_routine};
pub(crate) use names::{Names, identifier, size_name};
pub(crate) use statement::{
    Ahead, Block, Call, Count, FoldChains, GroupMultiply, Multiply, Overlap, Repeat, Rows,
    Statement, Transpose, Transposition, Vectors,
};
pub(crate) use writer::Writer;

use crate::index::{Atom, Index, Var};
use crate::machine::held_bytes;

/// The room on the stack of a driver that runs a whole work-group on one thread.
const STACK_BYTES: usize = 512 << 10;

/// A buffer, an array, an accumulator or a value. The integers that indices use are [`Var`]s.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Variable(u32);
entity_impl!(Variable, "$");

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    /// The buffers come first, in the order of the parameters.
    pub variables: PrimaryMap<Variable, Declaration>,
    /// Whether it checks indices, and so takes the fault buffer.
    pub checks: bool,
    /// The bytes of scratch that each work-item needs. It takes that buffer after the others.
    pub scratch: Option<Dim>,
    pub mapping: Mapping,
    /// The type of indices.
    pub index: DType,
    /// In an index, the lane's number within its vector.
    pub lane: Var,
    /// The divisions and remainders that may meet a negative number, which C rounds the wrong way.
    pub floored: BTreeSet<Atom>,
    /// The sizes that count the trips of its loops.
    pub indices: Vec<String>,
    pub body: Vec<Statement>,
}

/// What checks an index in the body of a loop, and so is no value of the flow.
#[derive(PartialEq)]
pub(crate) struct Site {
    /// As errors call it.
    pub name: String,
    pub length: Dim,
    pub is_signed: bool,
}

impl Site {
    /// The number that the first reports itself by. Those of the flow's values are lower.
    pub const FIRST: u32 = 1 << 30;
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Declaration {
    Buffer(Buffer),
    Array {
        dtype: DType,
        length: usize,
        memory: Memory,
        /// Present if its elements are as a buffer of this form has them, and not as registers do.
        form: Option<Form>,
    },
    /// An array that begins so many bytes into the work-item's scratch.
    Scratch {
        dtype: DType,
        offset: Dim,
    },
    /// With the local arrays that its members exchange values through.
    Accumulator(Accumulator, Vec<Variable>),
    /// An accumulator for each of the `count` vectors of a strip, of which `present` is meant. If
    /// `padded`, they lie a vector apart, so that large ones do not share their sets in the cache.
    Accumulators {
        accumulator: Accumulator,
        count: usize,
        present: Index,
        padded: bool,
    },
    Writer(Writer),
    Value(Type),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Buffer {
    pub dtype: DType,
    pub written: bool,
    pub form: Form,
    /// Whether an offset in bytes comes with it, among the last parameters.
    pub shifted: bool,
    /// Whether it may be another of the kernel's buffers.
    pub aliased: bool,
}

/// What a buffer's elements become in a register. Only 16-bit floats have other forms than the first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Number,
    /// The same, and a NaN keeps its pattern.
    Verbatim,
    /// Their bits, in the upper half. The kernel only moves them.
    Bits,
}

impl Form {
    /// Its name, unless it is the usual one.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Form::Number => None,
            Form::Verbatim => Some("verbatim"),
            Form::Bits => Some("bits"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Memory {
    Global,
    Local,
    Private,
}

/// How a work-item finds its work.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Mapping {
    /// It takes `first..last` of the `points`, from a multiple of `grain`. Streamed stores pass the
    /// cache when `streams` is at least 0.
    Ranges { first: Var, last: Var, points: Dim, grain: usize, streams: Option<Dim> },
    WorkGroups {
        work_group: usize,
        thread_group: usize,
        /// Whether neighbouring work-items have neighbouring tasks.
        interleaved: bool,
        counters: Counters,
    },
}

/// The variables of a work-group kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Counters {
    /// The thread group's task. The last work-group may reach beyond the last task.
    pub task: Var,
    /// The work-item's place in its thread group.
    pub member: Var,
    pub round: Var,
    pub step: Var,
    /// A position within a cooperative loop.
    pub at: Var,
}

impl Memory {
    /// Its address space.
    pub fn name(self) -> &'static str {
        match self {
            Memory::Global => "global",
            Memory::Local => "local",
            Memory::Private => "private",
        }
    }
}

impl Declaration {
    /// The type of its elements, and where they are.
    pub fn storage(&self) -> (DType, Memory) {
        match *self {
            Declaration::Buffer(buffer) => (buffer.dtype, Memory::Global),
            Declaration::Array { dtype, memory, .. } => (dtype, memory),
            Declaration::Scratch { dtype, .. } => (dtype, Memory::Global),
            Declaration::Writer(Writer { dtype, .. }) => (dtype, Memory::Private),
            Declaration::Accumulator(Accumulator { of, .. }, _)
            | Declaration::Accumulators { accumulator: Accumulator { of, .. }, .. }
            | Declaration::Value(of) => (of.dtype, Memory::Private),
        }
    }

    /// The form of its elements, if they are as memory has them.
    pub fn form(&self) -> Option<Form> {
        if let Declaration::Array { form, .. } = self {
            return *form;
        }
        self.as_buffer().map(|buffer| buffer.form)
    }

    pub fn as_buffer(&self) -> Option<Buffer> {
        if let Declaration::Buffer(buffer) = self { Some(*buffer) } else { None }
    }

    pub fn as_accumulator(&self) -> Option<(Accumulator, &[Variable])> {
        match self {
            Declaration::Accumulator(accumulator, swaps) => Some((*accumulator, swaps)),
            Declaration::Accumulators { accumulator, .. } => Some((*accumulator, &[])),
            Declaration::Buffer(_)
            | Declaration::Array { .. }
            | Declaration::Scratch { .. }
            | Declaration::Writer(_)
            | Declaration::Value(_) => None,
        }
    }
}

impl Kernel {
    pub fn buffers(&self) -> impl Iterator<Item = (Variable, Buffer)> {
        self.variables.iter().map_while(|(id, declaration)| Some((id, declaration.as_buffer()?)))
    }

    /// The bytes of its arrays and accumulators in one kind of memory.
    pub fn bytes_in(&self, memory: Memory) -> usize {
        let there = self.variables.values().filter(|declaration| declaration.storage().1 == memory);
        let bytes = there.map(|declaration| match declaration {
            Declaration::Array { dtype, length, form: Some(_), .. } => length * dtype.bytes(),
            Declaration::Array { dtype, length, .. } => length * held_bytes(*dtype),
            Declaration::Accumulator(accumulator, _) => accumulator.bytes(),
            Declaration::Accumulators { accumulator, count, .. } => count * accumulator.bytes(),
            Declaration::Writer(writer) => writer.length() * writer.dtype.bytes(),
            Declaration::Buffer(_) | Declaration::Scratch { .. } | Declaration::Value(_) => 0,
        });
        bytes.sum()
    }

    /// Whether one of its work-groups fits in that much local memory, and on a stack.
    pub fn fits(&self, local_bytes: usize) -> bool {
        let Mapping::WorkGroups { work_group, .. } = self.mapping else { return true };
        self.bytes_in(Memory::Local) <= local_bytes
            && self.bytes_in(Memory::Private) * work_group <= STACK_BYTES
    }
}
