//! One call: buffers from the pool, the launches in order, and one wait.

use kfuse_ir::bind::{Sizes, out_of_range};
use kfuse_ir::graph::Body;
use kfuse_ir::{Outputs, Result};

use super::{Program, Variant, guard};
use crate::fuse::ValueId;
use crate::plan::{Code, Place};
use crate::runtime::{Arg, Buffer, DeviceTensor};

/// A kernel reports a bad index as an `int` for its gather, counted from 1, and then a `long`.
const FAULT_BYTES: usize = 16;

impl Program {
    pub(super) fn call(
        &self,
        variant: &Variant,
        inputs: &[&DeviceTensor],
        sizes: &Sizes,
    ) -> Result<Outputs<DeviceTensor>> {
        let (code, device) = (&variant.code, &self.device);
        let outputs = self.graph.outputs().iter().map(|port| {
            let shape = sizes.shape(port.shape());
            let buffer =
                guard::allocate(device, shape.iter().product::<usize>() * port.dtype().bytes())?;
            Ok(DeviceTensor::new(port.dtype(), shape, buffer))
        });
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let fault = code
            .launches
            .iter()
            .any(|launch| launch.checks)
            .then(|| device.allocate(FAULT_BYTES))
            .transpose()?;
        fault.iter().try_for_each(|fault| device.write(fault, &[0; FAULT_BYTES]))?;

        if let Some(module) = &variant.module {
            let mut scratch: Vec<Option<Buffer>> =
                code.slots.scratch.iter().map(|_| None).collect();
            for (number, launch) in code.launches.iter().enumerate() {
                let places =
                    launch.reads.iter().chain(&launch.writes).map(|&value| code.slots.place(value));
                let slots = places.clone().filter_map(|place| {
                    if let Place::Scratch(slot) = place { Some(slot) } else { None }
                });
                for slot in slots.clone() {
                    if scratch[slot].is_none() {
                        scratch[slot] =
                            Some(guard::allocate(device, code.slots.scratch[slot].size(sizes))?);
                    }
                }
                let buffers = places.map(|place| match place {
                    Place::Input(i) => inputs[i].buffer(),
                    Place::Output(i) => outputs[i].buffer(),
                    Place::Array(i) => variant.arrays[i].buffer(),
                    Place::Scratch(i) => scratch[i].as_ref().expect("allocated above"),
                });
                let buffers =
                    buffers.chain(fault.as_ref().filter(|_| launch.checks)).map(Arg::Buffer);
                let args: Vec<Arg> =
                    buffers.chain(sizes.values().iter().map(|&size| Arg::Long(size))).collect();
                module.launch(
                    launch.kernel,
                    &args,
                    code.work_items(launch, sizes),
                    launch.group_size(),
                )?;
                for slot in slots.filter(|&slot| code.slots.scratch[slot].last == number) {
                    scratch[slot].take().map_or(Ok(()), |buffer| {
                        guard::check(device, &buffer, code.slots.scratch[slot].size(sizes))
                    })?;
                }
            }
            match &fault {
                Some(fault) => self.report(fault, code, sizes)?,
                None => device.finish()?,
            }
            module.persist();
        }
        for output in &outputs {
            guard::check(
                device,
                output.buffer(),
                output.shape().iter().product::<usize>() * output.dtype().bytes(),
            )?;
        }
        Ok(self.graph.outputs().iter().map(|port| port.name().to_owned()).zip(outputs).collect())
    }

    /// Waits for the launches, and fails if one of them met a bad index.
    fn report(&self, fault: &Buffer, code: &Code, sizes: &Sizes) -> Result<()> {
        let mut bytes = [0; FAULT_BYTES];
        self.device.read(fault, &mut bytes)?;
        let (site, index): (u32, u64) =
            (bytemuck::pod_read_unaligned(&bytes[..4]), bytemuck::pod_read_unaligned(&bytes[8..]));
        let Some(gather) = site.checked_sub(1).map(ValueId::from_u32) else { return Ok(()) };
        let (flow, value) = (&code.flow, &code.flow[gather]);
        let index = if flow[value.args[1]].dtype.is_signed() {
            i128::from(index as i64)
        } else {
            index.into()
        };
        let length = sizes.eval(flow.gathered_length(gather));
        Err(out_of_range(&Body::of(&self.graph).describe(flow.origins[gather].0), index, length))
    }
}
