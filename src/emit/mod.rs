//! Prints kernels as OpenCL C 1.2. The templates own each skeleton; every decision is made here
//! or before.

mod convert;
mod helpers;
mod index;
mod memory;
mod operation;
mod product;
mod routine;
mod state;
mod statement;
mod team;
mod templates;
mod types;

use kfuse_ir::{DType, Result};
use rustc_hash::FxHashMap;
use tera::context;

use helpers::Helpers;

use crate::fuse::ValueId;
use crate::kernel::{Kernel, identifier};
use crate::schedule::Sharing;

/// The source of one program, as its kernels are added.
pub(crate) struct Emitter {
    helpers: Helpers,
    /// Each named size of the graph, and its parameter.
    sizes: Vec<(String, String)>,
    kernels: Vec<String>,
    names: Vec<String>,
    /// Layers and unrolled loops repeat a few kernels under other names, and each is built once.
    known: FxHashMap<(String, usize), usize>,
}

/// How a kernel takes a buffer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Passing {
    /// With an offset in bytes, as a last argument.
    pub shifted: bool,
    /// Aligned only for its elements.
    pub unaligned: bool,
    /// It may be another of the kernel's buffers.
    pub aliased: bool,
}

/// What prints the statements of one kernel.
struct Printer<'a> {
    kernel: &'a Kernel,
    helpers: &'a mut Helpers,
    sizes: &'a [(String, String)],
    /// The names of the buffers that are aligned only for their elements.
    unaligned: Vec<&'a str>,
    /// Whether the statements are those of a partial vector, where `count` is defined.
    partial: bool,
}

impl Emitter {
    /// `index` is the type of indices.
    pub fn new(sizes: &[String], index: DType) -> Emitter {
        let parameter = |(number, size): (usize, &String)| match identifier(size) {
            name if name == *size => (size.clone(), format!("{name}_size")),
            name => (size.clone(), format!("{name}_size{number}")),
        };
        let sizes = sizes.iter().enumerate().map(parameter).collect();
        Emitter {
            helpers: Helpers::new(index),
            sizes,
            kernels: Vec::new(),
            names: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    /// Adds a kernel that computes `what`, and returns its number among the program's kernels.
    pub fn add(
        &mut self,
        kernel: &Kernel,
        what: &str,
        passing: impl Fn(ValueId) -> Passing,
    ) -> Result<usize> {
        let those = |test: fn(Passing) -> bool| -> Vec<&str> {
            let chosen = kernel.buffers.iter().filter(|buffer| test(passing(buffer.value)));
            chosen.map(|buffer| buffer.name.as_str()).collect()
        };
        let (shifted, unaligned) = (those(|how| how.shifted), those(|how| how.unaligned));
        let (helpers, sizes) = (&mut self.helpers, &self.sizes);
        let mut body = Printer { kernel, helpers, sizes, unaligned, partial: false }.body()?;
        if !shifted.is_empty() {
            body = templates::render("shifted", &context! { buffers => &shifted, code => &body })?;
        }
        let mut parameters: Vec<String> = (kernel.buffers.iter())
            .map(|buffer| {
                let constant = if buffer.written { "" } else { "const " };
                let restrict = if passing(buffer.value).aliased { "" } else { "restrict " };
                format!(
                    "global {constant}{} *{restrict}{}",
                    types::stored(buffer.dtype),
                    buffer.name
                )
            })
            .collect();
        parameters.extend(kernel.checks.then(|| "global long *fault".to_owned()));
        let wide = if kernel.index == DType::I64 { "" } else { "_wide" };
        parameters.extend(self.sizes.iter().map(|(_, name)| format!("const long {name}{wide}")));
        parameters.extend((0..shifted.len()).map(|i| format!("const ulong offset{i}")));
        kernel.buffers.iter().for_each(|buffer| self.helpers.note(buffer.dtype));
        let group = if let Sharing::Teams(crew) = &kernel.sharing { crew.group } else { 0 };
        let key = (kernel.names.anonymous(&(parameters.join(",") + ";" + &body)), group);
        if let Some(&number) = self.known.get(&key) {
            return Ok(number);
        }
        let (number, name) =
            (self.names.len(), format!("k{}_{}", self.names.len(), identifier(what)));
        let barriers = !(kernel.locals.is_empty() && kernel.swaps.is_empty());
        self.kernels.push(templates::render(
            "kernel",
            &context! { name => &name, parameters => &parameters, code => &body, group => &group, barriers => &barriers },
        )?);
        self.names.push(name);
        self.known.insert(key, number);
        Ok(number)
    }

    /// The source, the kernels' names, and whether the device needs f64.
    pub fn finish(self) -> Result<(String, Vec<String>, bool)> {
        let (helpers, doubles) = self.helpers.finish()?;
        let source = templates::render(
            "program",
            &context! { doubles => &doubles, helpers => &helpers, kernels => &self.kernels },
        )?;
        Ok((source + "\n", self.names, doubles))
    }
}
