//! The launch plan as JSON: all that another host needs to run the source. The fields of the types
//! here are those of the format.

use std::fmt;

use kfuse_ir::bind::Sizes;
use kfuse_ir::op::Op;
use kfuse_ir::phases::Origin;
use kfuse_ir::{Dim, Port};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::formula::Formula;
use super::phased::{PART, PlannedCase};
use super::{Phased, Place, Plan, SizedCode};
use crate::flow::Step;
use crate::runtime::{BUILD_OPTIONS, Report};

const FORMAT: &str = "kfuse-launch-plan";
const FAULT: &str = "fault";

#[derive(Serialize)]
struct Document<'a> {
    format: &'static str,
    /// It changes only when a host that ignores unknown fields would run a plan wrongly.
    version: u32,
    build_options: &'static str,
    sizes: Value,
    buffers: Vec<Buffer<'a>>,
    #[serde(flatten)]
    work: Work<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Work<'a> {
    Launches(Vec<Launch<'a>>),
    Phases(Vec<Phase<'a>>),
}

#[derive(Serialize)]
struct Phase<'a> {
    cases: Vec<Case<'a>>,
}

#[derive(Serialize)]
struct Case<'a> {
    conditions: Vec<Formula>,
    build_options: String,
    buffers: Vec<Buffer<'a>>,
    launches: Vec<Launch<'a>>,
}

#[derive(Serialize)]
struct Buffer<'a> {
    id: String,
    #[serde(flatten)]
    role: Role<'a>,
    bytes: Formula,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Role<'a> {
    Input(Tensor<'a>),
    Output(Tensor<'a>),
    Constant { hex: Hex<'a> },
    Size { name: &'a str },
    Scratch,
    Fault,
}

#[derive(Serialize)]
struct Tensor<'a> {
    name: &'a str,
    dtype: &'static str,
    shape: Vec<Formula>,
}

#[derive(Serialize)]
struct Launch<'a> {
    kernel: &'a str,
    global_size: [Formula; 1],
    local_size: [usize; 1],
    arguments: Vec<Argument>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Argument {
    Buffer(String),
    Long(Formula),
}

impl Plan {
    /// The buffers, arguments, sizes and order of the launches, as JSON. A plan that
    /// [cannot be stated](Self::check_launch_plan) gets the version 0, and an `error` that says why.
    pub fn launch_json(&self) -> String {
        if let Err(error) = self.check_launch_plan() {
            return format!(
                "{:#}",
                serde_json::json!({"format": FORMAT, "version": 0, "error": error.message()})
            );
        }
        let (version, sizes, (buffers, work)) = match &self.phased {
            None => (1, &self.codes[0].sizes, launches(&self.codes[0])),
            Some(phased) => (2, &phased.sizes, phases(phased)),
        };
        let given = sizes.graph().sizes().iter().cloned().zip(sizes.values().iter().copied());
        let (format, build_options, sizes) = (FORMAT, BUILD_OPTIONS, given.collect());
        let document = Document { format, version, build_options, sizes, buffers, work };
        serde_json::to_string_pretty(&document).expect("a plan has only text for keys")
    }
}

fn launches(code: &SizedCode) -> (Vec<Buffer<'_>>, Work<'_>) {
    let SizedCode { graph, sizes, .. } = code;
    let constants = code.arrays().enumerate().map(|(i, bytes)| constant(i, bytes));
    let buffers = ports(graph.inputs(), sizes, Place::Input, Role::Input)
        .chain(ports(graph.outputs(), sizes, Place::Output, Role::Output))
        .chain(constants)
        .chain(code.scratch())
        .chain(code.checks().then(fault));
    (buffers.collect(), Work::Launches(code.launches(&id)))
}

/// The buffers that serve all phases, and the phases.
fn phases(Phased { sizes, phases, cases }: &Phased) -> (Vec<Buffer<'_>>, Work<'_>) {
    let mut common: Vec<_> =
        ports(sizes.graph().inputs(), sizes, Place::Input, Role::Input).collect();
    // Cases share their weights.
    let mut constants = FxHashMap::default();
    let (mut all, mut found, mut kept) = (Vec::new(), 0, 0);
    for (number, (phase, cases)) in phases.iter().zip(cases).enumerate() {
        let (finds, is_last) = (phase.finds.len(), number + 1 == phases.len());
        let output = |i: usize| match i.checked_sub(finds) {
            _ if is_last => id(Place::Output(i)),
            None => format!("size{}", found + i),
            Some(i) => format!("kept{}", kept + i),
        };
        let mut own = Vec::new();
        for PlannedCase { conditions, code, part } in cases {
            let share = |bytes| {
                let next = constants.len();
                *constants.entry(std::ptr::from_ref(bytes)).or_insert_with(|| {
                    common.push(constant(next, bytes));
                    next
                })
            };
            let arrays: Vec<_> = code.arrays().map(share).collect();
            let name = |place: Place| match place {
                Place::Input(i) => match phase.inputs[i] {
                    Origin::Input(i) => id(Place::Input(i)),
                    Origin::Kept(i) => format!("kept{i}"),
                },
                Place::Output(i) => output(i),
                Place::Array(i) => id(Place::Array(arrays[i])),
                Place::Scratch(_) => id(place),
            };
            let outputs = ports(phase.graph.outputs(), &code.sizes, Place::Output, Role::Output);
            let outputs = outputs.enumerate().map(|(i, buffer)| {
                let role = match phase.finds.get(i) {
                    _ if is_last => buffer.role,
                    Some((name, _)) => Role::Size { name },
                    None => Role::Scratch,
                };
                Buffer { id: output(i), role, bytes: buffer.bytes }
            });
            own.push(Case {
                conditions: conditions.iter().map(|dim| Formula::of(dim, &code.sizes)).collect(),
                build_options: format!("{BUILD_OPTIONS} -D{PART}={part}"),
                buffers: outputs.chain(code.scratch()).collect(),
                launches: code.launches(&name),
            });
        }
        all.push(Phase { cases: own });
        (found, kept) = (found + finds, kept + phase.graph.outputs().len() - finds);
    }
    common.extend(cases.iter().flatten().any(|case| case.code.checks()).then(fault));
    (common, Work::Phases(all))
}

fn ports<'a>(
    ports: &'a [Port],
    sizes: &'a Sizes,
    place: fn(usize) -> Place,
    role: fn(Tensor<'a>) -> Role<'a>,
) -> impl Iterator<Item = Buffer<'a>> {
    ports.iter().enumerate().map(move |(i, port)| {
        let shape: Vec<_> = port.shape().iter().map(|dim| Formula::of(dim, sizes)).collect();
        let times = |bytes: Formula, length: &Formula| bytes.apply("*", length.clone());
        let bytes = shape.iter().fold(port.dtype().bytes().into(), times);
        let role = role(Tensor { name: port.name(), dtype: port.dtype().name(), shape });
        Buffer { id: id(place(i)), role, bytes }
    })
}

fn constant(number: usize, bytes: &[u8]) -> Buffer<'_> {
    let role = Role::Constant { hex: Hex(bytes) };
    Buffer { id: id(Place::Array(number)), role, bytes: bytes.len().into() }
}

fn fault<'a>() -> Buffer<'a> {
    Buffer { id: FAULT.into(), role: Role::Fault, bytes: size_of::<Report>().into() }
}

impl SizedCode {
    fn arrays(&self) -> impl Iterator<Item = &[u8]> {
        self.code.slots.arrays.iter().filter_map(|&value| {
            let Step::Op(Op::Array(array)) = &self.code.flow[value].step else { return None };
            Some(array.0.as_bytes())
        })
    }

    fn scratch<'a>(&self) -> impl Iterator<Item = Buffer<'a>> {
        self.code.slots.scratch.iter().enumerate().map(|(i, slot)| Buffer {
            id: id(Place::Scratch(i)),
            role: Role::Scratch,
            bytes: slot.formula(&self.sizes),
        })
    }

    fn checks(&self) -> bool {
        self.code.launches.iter().any(|launch| launch.checks)
    }

    /// `id` names the buffer in each place.
    fn launches(&self, id: &dyn Fn(Place) -> String) -> Vec<Launch<'_>> {
        let SizedCode { graph, sizes, code } = self;
        let each = code.launches.iter().enumerate().map(|(number, launch)| {
            let ids = code.slots.of(number, launch).map(id);
            let buffers = ids.chain(launch.checks.then(|| FAULT.into())).map(Argument::Buffer);
            let size = |name: &String| Argument::Long(Formula::of(&Dim::from(&**name), sizes));
            Launch {
                kernel: &code.source.kernels[launch.kernel].name,
                global_size: [launch.grid.formula(&launch.effort, sizes, code.work_items)],
                local_size: [launch.group_size()],
                arguments: buffers.chain(graph.sizes().iter().map(size)).collect(),
            }
        });
        each.collect()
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
