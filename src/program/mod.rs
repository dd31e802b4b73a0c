//! A graph compiled for a device: a built program for each class of sizes that it has met.

mod call;
mod guard;

use std::sync::{Arc, Mutex, PoisonError};

use kfuse_ir::bind::{Sizes, Typed, bind};
use kfuse_ir::op::Op;
use kfuse_ir::{DType, Error, ErrorKind, Graph, Inputs, Outputs, Result, TensorView};
use rustc_hash::FxHashMap;

use crate::Options;
use crate::fuse::Step;
use crate::plan::{Class, Classes, Code};
use crate::runtime::{Device, DeviceTensor, Module};

/// A graph, fused and compiled for one device. Threads may share it.
///
/// Named sizes are arguments of its kernels. The driver builds once for each class of sizes
/// (up to 15, up to 255, up to 8192, and larger), at the first call in that class.
pub struct Program {
    graph: Graph,
    device: Device,
    options: Options,
    classes: Classes,
    variants: Mutex<FxHashMap<Class, Arc<Variant>>>,
}

struct Variant {
    code: Code,
    /// Absent where there is nothing to launch.
    module: Option<Arc<Module>>,
    arrays: Vec<DeviceTensor>,
}

/// Compiles a graph for the default device, with the default options.
pub fn compile(graph: &Graph) -> Result<Program> {
    Program::new(graph, &Device::open_default()?, &Options::new())
}

impl Typed for DeviceTensor {
    fn signature(&self) -> (DType, &[usize]) {
        (self.dtype(), self.shape())
    }
}

impl Program {
    /// Compiles a graph for a device. One without named sizes is built at once.
    pub fn new(graph: &Graph, device: &Device, options: &Options) -> Result<Program> {
        let (classes, variants) =
            (Classes::new(graph, options.family(Some(device.info()))), Mutex::default());
        let program = Program {
            graph: graph.clone(),
            device: device.clone(),
            options: options.clone(),
            classes,
            variants,
        };
        if graph.sizes().is_empty() {
            program.variant(&Sizes::new(graph, Vec::new())?)?;
        }
        Ok(program)
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs it on tensors in host memory, and waits for the results.
    pub fn run<'a>(&self, inputs: impl Into<Inputs<TensorView<'a>>>) -> Result<Outputs> {
        let (inputs, sizes) = bind(&self.graph, inputs.into())?;
        let variant = self.variant(&sizes)?;
        let uploaded = inputs
            .into_iter()
            .map(|input| self.device.upload(input))
            .collect::<Result<Vec<_>>>()?;
        let outputs = self.call(&variant, &uploaded.iter().collect::<Vec<_>>(), &sizes)?;
        drop(uploaded);
        outputs.into_iter().map(|(name, tensor)| Ok((name, tensor.to_host()?))).collect()
    }

    /// Runs it on tensors that are on its device, and waits until the results are there too.
    pub fn run_on_device<'a>(
        &self,
        inputs: impl Into<Inputs<&'a DeviceTensor>>,
    ) -> Result<Outputs<DeviceTensor>> {
        let (inputs, sizes) = bind(&self.graph, inputs.into())?;
        if let Some((port, _)) = self
            .graph
            .inputs()
            .iter()
            .zip(&inputs)
            .find(|(_, input)| !input.device().same(&self.device))
        {
            let message = format!("input `{}` is on another device than the program", port.name());
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.call(&*self.variant(&sizes)?, &inputs, &sizes)
    }

    /// How many distinct programs it has had the driver build or load.
    pub fn builds(&self) -> usize {
        let variants = self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        let modules =
            variants.values().filter_map(|variant| variant.module.as_ref().map(Arc::as_ptr));
        modules.collect::<std::collections::HashSet<_>>().len()
    }

    fn variant(&self, sizes: &Sizes) -> Result<Arc<Variant>> {
        let class = self.classes.of(sizes);
        let mut variants = self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(variant) = variants.get(&class) {
            return Ok(variant.clone());
        }
        let mut machine = self.options.machine(Some(self.device.info()));
        let (code, module) = loop {
            let mut code = Code::new(&self.graph, &self.classes, &class, machine.clone())?;
            code.check_device(self.device.info())?;
            if let Some(edit) = self.options.tamper {
                code.source = edit(&code.source);
            }
            let module = match variants.values().find(|variant| variant.code.source == code.source)
            {
                _ if code.launches.is_empty() => break (code, None),
                Some(twin) => break (code, twin.module.clone()),
                None => self.device.build(
                    &code.source,
                    &code.kernel_names,
                    self.options.cache.as_ref(),
                )?,
            };
            // Only a built kernel knows its registers, and so the largest group that it can have.
            let mut too_large = None;
            for launch in code.launches.iter().filter(|launch| launch.group_size() > 1) {
                let limit = module.group_limit(launch.kernel)?.clamp(1, self.options.built_group);
                too_large = too_large.or((launch.group_size() > limit).then_some(limit));
            }
            match too_large.zip(machine.group.as_mut()) {
                Some((limit, group)) => group.size = 1 << limit.ilog2(),
                None => break (code, Some(Arc::new(module))),
            }
        };
        let arrays = code.slots.arrays.iter().filter_map(|&value| match &code.flow[value].step {
            Step::Op(Op::Array(array)) => Some(self.device.upload(&*array.0)),
            _ => None,
        });
        let variant = Arc::new(Variant { arrays: arrays.collect::<Result<_>>()?, code, module });
        variants.insert(class, variant.clone());
        Ok(variant)
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").field("device", &self.device).finish_non_exhaustive()
    }
}
