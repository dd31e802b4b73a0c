//! The launch plan as JSON: all that another host needs to run the source. The fields of the types
//! here are those of the format.

use std::fmt;

use kfuse_ir::Port;
use kfuse_ir::op::Op;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Place, Plan};
use crate::flow::Step;
use crate::runtime::{BUILD_OPTIONS, Report};

/// It changes only when a host that ignores unknown fields would run a plan wrongly.
const VERSION: u32 = 1;
const FAULT: &str = "fault";

#[derive(Serialize)]
struct Document<'a> {
    format: &'static str,
    version: u32,
    build_options: &'static str,
    sizes: Value,
    buffers: Vec<Buffer<'a>>,
    launches: Vec<Launch<'a>>,
}

#[derive(Serialize)]
struct Buffer<'a> {
    id: String,
    #[serde(flatten)]
    role: Role<'a>,
    bytes: usize,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Role<'a> {
    Input(Tensor<'a>),
    Output(Tensor<'a>),
    Constant { hex: Hex<'a> },
    Scratch,
    Fault,
}

#[derive(Serialize)]
struct Tensor<'a> {
    name: &'a str,
    dtype: &'static str,
    shape: Vec<usize>,
}

#[derive(Serialize)]
struct Launch<'a> {
    kernel: &'a str,
    global_size: [usize; 1],
    local_size: [usize; 1],
    arguments: Vec<Argument>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Argument {
    Buffer(String),
    Long(i64),
}

impl Plan {
    /// The buffers, arguments, sizes and order of the launches, as JSON.
    pub fn launch_json(&self) -> String {
        let document = Document {
            format: "kfuse-launch-plan",
            version: VERSION,
            build_options: BUILD_OPTIONS,
            sizes: self.sizes_json(),
            buffers: self.buffers(),
            launches: self.code.launches.iter().enumerate().map(|each| self.launch(each)).collect(),
        };
        serde_json::to_string_pretty(&document).expect("a plan has only text for keys")
    }

    pub(crate) fn sizes_json(&self) -> Value {
        self.graph.sizes().iter().cloned().zip(self.sizes.values().iter().copied()).collect()
    }

    fn buffers(&self) -> Vec<Buffer<'_>> {
        let (code, graph) = (&self.code, &self.graph);
        let mut buffers: Vec<_> = (self.ports(graph.inputs(), Place::Input, Role::Input))
            .chain(self.ports(graph.outputs(), Place::Output, Role::Output))
            .collect();
        for (i, &value) in code.slots.arrays.iter().enumerate() {
            if let Step::Op(Op::Array(array)) = &code.flow[value].step {
                let bytes = array.0.as_bytes();
                let role = Role::Constant { hex: Hex(bytes) };
                buffers.push(Buffer { id: id(Place::Array(i)), role, bytes: bytes.len() });
            }
        }
        for (i, slot) in code.slots.scratch.iter().enumerate() {
            let bytes = slot.size(&self.sizes);
            buffers.push(Buffer { id: id(Place::Scratch(i)), role: Role::Scratch, bytes });
        }
        if code.launches.iter().any(|launch| launch.checks) {
            buffers.push(Buffer {
                id: FAULT.into(),
                role: Role::Fault,
                bytes: size_of::<Report>(),
            });
        }
        buffers
    }

    fn ports<'a>(
        &'a self,
        ports: &'a [Port],
        place: fn(usize) -> Place,
        role: fn(Tensor<'a>) -> Role<'a>,
    ) -> impl Iterator<Item = Buffer<'a>> {
        ports.iter().enumerate().map(move |(i, port)| {
            let shape = self.sizes.shape(port.shape());
            let bytes = shape.iter().product::<usize>() * port.dtype().bytes();
            let role = role(Tensor { name: port.name(), dtype: port.dtype().name(), shape });
            Buffer { id: id(place(i)), role, bytes }
        })
    }

    fn launch(&self, (number, launch): (usize, &super::Launch)) -> Launch<'_> {
        let ids = self.code.slots.of(number, launch).map(id);
        let buffers = ids.chain(launch.checks.then(|| FAULT.into())).map(Argument::Buffer);
        Launch {
            kernel: &self.code.source.kernels[launch.kernel].name,
            global_size: [self.code.work_items(launch, &self.sizes)],
            local_size: [launch.group_size()],
            arguments: buffers
                .chain(self.sizes.values().iter().map(|&n| Argument::Long(n)))
                .collect(),
        }
    }
}

fn id(place: Place) -> String {
    match place {
        Place::Input(i) => format!("input{i}"),
        Place::Output(i) => format!("output{i}"),
        Place::Array(i) => format!("constant{i}"),
        Place::Scratch(i) => format!("scratch{i}"),
    }
}

/// A model's weights are many, so their digits go into the document piece by piece.
struct Hex<'a>(&'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut room = [[0; 2]; 4096];
        self.0.chunks(room.len()).try_for_each(|piece| {
            for (digits, byte) in room.iter_mut().zip(piece) {
                *digits = [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]);
            }
            f.write_str(
                str::from_utf8(room[..piece.len()].as_flattened()).expect("digits are text"),
            )
        })
    }
}

impl Serialize for Hex<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
