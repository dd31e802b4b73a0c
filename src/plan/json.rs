//! The launch plan as JSON: all that another host needs to run the source.

use kfuse_ir::op::Op;
use serde_json::{Value, json};

use super::{Place, Plan};
use crate::fuse::Step;

const FORMAT_VERSION: u32 = 1;

impl Plan {
    /// The buffers, arguments, sizes and order of the launches, as JSON.
    pub fn launch_json(&self) -> String {
        let (code, sizes) = (&self.code, &self.sizes);
        let ports = |ports: &[kfuse_ir::Port], role: &str| -> Vec<Value> {
            let port = |(i, port): (usize, &kfuse_ir::Port)| {
                let shape = sizes.shape(port.shape());
                let bytes = shape.iter().product::<usize>() * port.dtype().bytes();
                json!({"id": format!("{role}{i}"), "role": role, "name": port.name(), "dtype": port.dtype().name(), "shape": shape, "bytes": bytes})
            };
            ports.iter().enumerate().map(port).collect()
        };
        let mut buffers =
            [ports(self.graph.inputs(), "input"), ports(self.graph.outputs(), "output")].concat();
        for (i, &value) in code.slots.arrays.iter().enumerate() {
            if let Step::Op(Op::Array(array)) = &code.flow[value].step {
                let hex: String =
                    array.0.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
                buffers.push(json!({"id": format!("constant{i}"), "role": "constant", "bytes": hex.len() / 2, "hex": hex}));
            }
        }
        let scratch = code.slots.scratch.iter().enumerate();
        buffers.extend(scratch.map(|(i, slot)| json!({"id": format!("scratch{i}"), "role": "scratch", "bytes": slot.size(sizes)})));
        if code.launches.iter().any(|launch| launch.checks) {
            buffers.push(json!({"id": "fault", "role": "fault", "bytes": 16}));
        }

        let launches = code.launches.iter().map(|launch| {
            let ids = launch.reads.iter().chain(&launch.writes).map(|&value| {
                match code.slots.place(value) {
                    Place::Input(i) => format!("input{i}"),
                    Place::Output(i) => format!("output{i}"),
                    Place::Array(i) => format!("constant{i}"),
                    Place::Scratch(i) => format!("scratch{i}"),
                }
            });
            let buffers = ids
                .chain(launch.checks.then(|| "fault".to_owned()))
                .map(|id| json!({"buffer": id}));
            let arguments: Vec<Value> =
                buffers.chain(sizes.values().iter().map(|size| json!({"long": size}))).collect();
            json!({
                "kernel": code.kernel_names[launch.kernel],
                "global_size": [code.work_items(launch, sizes)],
                "local_size": [launch.group_size()],
                "arguments": arguments,
            })
        });
        let plan = json!({
            "format": "kfuse-launch-plan",
            "version": FORMAT_VERSION,
            "build_options": "-cl-fp32-correctly-rounded-divide-sqrt",
            "sizes": self.sizes_json(),
            "buffers": buffers,
            "launches": launches.collect::<Vec<_>>(),
        });
        format!("{plan:#}")
    }

    pub(crate) fn sizes_json(&self) -> Value {
        self.graph.sizes().iter().cloned().zip(self.sizes.values().iter().copied()).collect()
    }
}
