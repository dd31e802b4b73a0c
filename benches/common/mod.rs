//! The example workloads, with inputs on the device.

use kfuse::{Device, DeviceTensor, Graph, Inputs, Port, Program, Result, Tensor};
use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::scalar::Scalar;

/// Inputs repeat after this many elements, a prime, so that making them takes no time.
const PERIOD: usize = 65_537;

pub struct Workload {
    pub name: String,
    pub graph: Graph,
    /// Its inputs are this many times smaller than the others'.
    shrink: usize,
}

pub fn workloads() -> Vec<Workload> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/workloads");
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.expect("a listing").path();
        let text = std::fs::read_to_string(&path).expect("a readable workload");
        let shrink =
            text.split("# shrink: ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
        Workload {
            name: path.file_stem().expect("a name").to_string_lossy().into(),
            graph: Graph::parse(&text).expect("a valid workload"),
            shrink: shrink.unwrap_or(1),
        }
    };
    let mut all: Vec<Workload> =
        std::fs::read_dir(folder).expect("the workloads").map(read).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

fn shape(port: &Port, n: usize) -> Vec<usize> {
    port.shape().iter().map(|dim| dim.eval(&|_| n as i64) as usize).collect()
}

/// The bytes of these tensors at a size.
pub fn bytes(ports: &[Port], n: usize) -> usize {
    ports.iter().map(|port| shape(port, n).iter().product::<usize>() * port.dtype().bytes()).sum()
}

impl Workload {
    /// The `n` at which its inputs take about that many bytes.
    pub fn size_for(&self, input_bytes: usize) -> usize {
        let step = bytes(self.graph.inputs(), 5) - bytes(self.graph.inputs(), 4);
        (input_bytes / step / self.shrink).max(4)
    }
}

/// A graph's inputs on the device, each within its range.
pub struct Data(Vec<(String, DeviceTensor)>);

impl Data {
    pub fn new(graph: &Graph, n: usize, device: &Device) -> Result<Data> {
        let make = |(port, seed): (&Port, u64)| {
            let usual = if port.dtype().is_float() { (-2.0, 2.0) } else { (0.0, 2.0) };
            let (low, high) = port.range().unwrap_or(usual);
            let steps = tensor(kfuse::DType::U16, &[PERIOD], Mix::Between(0, 65_535), seed);
            let mut period = Tensor::zeros(port.dtype(), &[PERIOD])?;
            for (i, &step) in steps.as_slice::<u16>()?.iter().enumerate() {
                let value = low + (high - low) * f64::from(step) / 65_536.0;
                let value = if port.dtype().is_float() { value } else { value.floor() };
                Scalar::from_float(port.dtype(), value).write(&mut period, i);
            }
            let whole = Tensor::from_bytes_with(port.dtype(), &shape(port, n), |bytes| {
                for part in bytes.chunks_mut(period.as_bytes().len()) {
                    part.copy_from_slice(&period.as_bytes()[..part.len()]);
                }
                Ok(())
            })?;
            Ok((port.name().to_owned(), device.upload(&whole)?))
        };
        graph.inputs().iter().zip(0..).map(make).collect::<Result<_>>().map(Data)
    }

    /// One call, until the device has finished.
    pub fn run(&self, program: &Program) -> Result<()> {
        let inputs: Inputs<_> = self.0.iter().map(|(name, tensor)| (name, tensor)).collect();
        program.run_on_device(inputs).map(drop)
    }
}
