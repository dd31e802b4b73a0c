//! Prints kernels as OpenCL C 1.2. The templates own each skeleton, and nothing is decided here.

#![warn(clippy::wildcard_enum_match_arm)]

mod accumulator;
mod convert;
mod helpers;
mod index;
mod irregular;
mod memory;
mod network;
mod operation;
mod product;
mod routine;
mod shuffle;
mod source;
mod statement;
mod templates;
mod types;
mod writer;

use kfuse_ir::{DType, Result};
use tera::context;

use helpers::Helpers;
use source::KernelSource;
pub(crate) use source::Source;
use types::{held, stored};

use crate::kernel::{Declaration, Kernel, Mapping, Memory, Names, identifier, size_name};

/// The source of one program, as its kernels are added.
pub(crate) struct Emitter {
    helpers: Helpers,
    /// Each named size of the graph, and its parameter.
    sizes: Vec<(String, String)>,
    kernels: Vec<KernelSource>,
}

/// What prints one kernel.
struct Printer<'a> {
    kernel: &'a Kernel,
    names: &'a Names,
    helpers: &'a mut Helpers,
    sizes: &'a [(String, String)],
    /// Whether the statements are those of a partial vector, where `count` is defined.
    partial: bool,
}

impl Emitter {
    /// `index` is the type of indices.
    pub fn new(sizes: &[String], index: DType) -> Emitter {
        let parameter = |(number, size): (usize, &String)| (size.clone(), size_name(size, number));
        let sizes = sizes.iter().enumerate().map(parameter).collect();
        Emitter { helpers: Helpers::new(index), sizes, kernels: Vec::new() }
    }

    /// Adds a kernel that computes `what`, and returns its number.
    pub fn add(&mut self, kernel: &Kernel, names: &Names, what: &str) -> Result<usize> {
        let name = format!("k{}_{}", self.kernels.len(), identifier(what));
        let (helpers, sizes) = (&mut self.helpers, &self.sizes);
        let text = Printer { kernel, names, helpers, sizes, partial: false }.kernel(&name)?;
        let helpers = std::mem::take(&mut self.helpers.needed);
        self.kernels.push(KernelSource { name, text, helpers });
        Ok(self.kernels.len() - 1)
    }

    pub fn finish(self) -> Result<Source> {
        let (helpers, doubles) = self.helpers.finish()?;
        Ok(Source { helpers, kernels: self.kernels, doubles })
    }
}

impl Printer<'_> {
    fn kernel(&mut self, name: &str) -> Result<String> {
        let (kernel, names, mut code) = (self.kernel, self.names, self.body()?);
        let shifted = kernel.buffers().filter(|(_, buffer)| buffer.shifted);
        let shifted: Vec<&str> = shifted.map(|(variable, _)| &names[variable]).collect();
        if !shifted.is_empty() {
            code = templates::render("shifted", &context! { buffers => &shifted, code => &code })?;
        }
        let mut parameters = Vec::new();
        for (variable, buffer) in kernel.buffers() {
            self.helpers.note(buffer.dtype);
            let constant = if buffer.written { "" } else { "const " };
            let restrict = if buffer.aliased { "" } else { "restrict " };
            parameters.push(format!(
                "global {constant}{} *{restrict}{}",
                stored(buffer.dtype),
                &names[variable]
            ));
        }
        parameters
            .extend(kernel.scratch.as_ref().map(|_| "global uchar *restrict scratch".to_owned()));
        parameters.extend(kernel.checks.then(|| "global long *fault".to_owned()));
        let wide = if kernel.index == DType::I64 { "" } else { "_wide" };
        parameters.extend(self.sizes.iter().map(|(_, name)| format!("const long {name}{wide}")));
        parameters.extend((0..shifted.len()).map(|i| format!("const ulong offset{i}")));
        let mut context = context! { name => name, parameters => &parameters, code => &code };
        match kernel.mapping {
            Mapping::Ranges { .. } => {
                let names = parameters.iter().filter_map(|text| text.rsplit([' ', '*']).next());
                context.insert("arguments", &names.collect::<Vec<_>>());
                templates::render("kernel_of_shares", &context)
            }
            Mapping::WorkGroups { work_group, .. } => {
                context.insert("group", &work_group);
                context.insert("barriers", &(kernel.bytes_in(Memory::Local) > 0));
                templates::render("kernel", &context)
            }
        }
    }

    /// The name, the type of elements and the place of each, in the scratch of the share or task `owner`.
    fn arrays_in_scratch(&mut self, owner: &str) -> Vec<(String, &'static str, String)> {
        let kernel = self.kernel;
        let arrays = kernel.variables.iter().filter_map(|(variable, declaration)| {
            let Declaration::Scratch { dtype, offset } = declaration else { return None };
            let (bytes, offset) = (self.dim(kernel.scratch.as_ref()?), self.dim(offset));
            let place = format!("{owner} * ({bytes}) + ({offset})");
            Some((self.names[variable].to_owned(), held(*dtype), place))
        });
        arrays.collect()
    }

    /// The kernel's statements, after those that find the work-item's work.
    fn body(&mut self) -> Result<String> {
        let kernel = self.kernel;
        let mut context =
            context! { code => &self.block(&kernel.body, 0)?, X => held(kernel.index) };
        match &kernel.mapping {
            Mapping::Ranges { points, grain, streams, .. } => {
                context.insert(
                    "large",
                    &streams.as_ref().map(|excess| self.dim(excess)).unwrap_or_default(),
                );
                context.insert("arrays", &self.arrays_in_scratch("share"));
                context.insert("points", &self.dim(points));
                context.insert("grain", grain);
                templates::render("share", &context)
            }
            Mapping::WorkGroups { work_group, thread_group, interleaved, .. } => {
                let mut locals = Vec::new();
                for (variable, declaration) in kernel.variables.iter() {
                    if let Declaration::Array { dtype, length, memory: Memory::Local, .. } =
                        *declaration
                    {
                        locals.push((&self.names[variable], (held(dtype), length)));
                    }
                }
                let narrowed =
                    self.sizes.iter().filter(|_| kernel.index != DType::I64).map(|size| &size.1);
                context.insert("arrays", &self.arrays_in_scratch("(long)task"));
                context.insert("locals", &locals);
                context.insert("sizes", &narrowed.collect::<Vec<_>>());
                context.insert("group", work_group);
                context.insert("members", thread_group);
                context.insert("interleaved", interleaved);
                templates::render("work_groups", &context)
            }
        }
    }
}
