//! What the tests of generated code share: one device, and the exact comparison.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::sync::LazyLock;

use kfuse::{
    Device, ErrorKind, Graph, Inputs, Options, Outputs, Port, Program, Target, Tensor, TensorView,
    interpret,
};
use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::scalar::Scalar;

pub const TARGETS: [Target; 2] = [Target::Cpu, Target::Gpu];

/// The default device. A test that needs one fails without it.
pub fn device() -> &'static Device {
    static DEVICE: LazyLock<kfuse::Result<Device>> = LazyLock::new(Device::open_default);
    DEVICE.as_ref().unwrap_or_else(|error| panic!("this test needs an OpenCL device: {error}"))
}

/// Options that leave the user's cache alone.
pub fn options(target: Target) -> Options {
    Options::new().cache(None).target(target)
}

/// Work-group schedules under one of several made-up limits, down to the least that OpenCL allows.
pub fn small_gpu(seed: u64) -> Options {
    let limits = [
        (1, 1024, 256, 1),
        (16, 1024, 256, 16),
        (256, 512, 1024, 256),
        (256, 32768, 1024, 24),
        (64, 4096, 256, 64),
    ];
    let (group, local, arguments, built_group) = limits[seed as usize % limits.len()];
    options(Target::Gpu).limits(group, local, arguments, built_group)
}

pub fn run(graph: &Graph, options: &Options, inputs: Inputs<TensorView>) -> kfuse::Result<Outputs> {
    Program::new(graph, device(), options)?.run(inputs)
}

pub fn element(tensor: &Tensor, index: usize) -> Scalar {
    Scalar::read(tensor.dtype(), tensor.as_bytes(), index)
}

/// The places where two tensors of one type and shape differ. Any NaN equals any NaN.
pub fn differences(got: &Tensor, expected: &Tensor) -> Vec<usize> {
    (0..expected.len()).filter(|&i| !element(got, i).same(element(expected, i))).collect()
}

pub fn compare(name: &str, got: &Tensor, expected: &Tensor) -> Result<(), String> {
    if (got.dtype(), got.shape()) != (expected.dtype(), expected.shape()) {
        return Err(format!("`{name}` is {got:?}, not {expected:?}"));
    }
    match differences(got, expected)[..] {
        [] => Ok(()),
        ref all @ [first, ..] => Err(format!(
            "`{name}` ({expected:?}) differs in {} places; element {first} is {}, not {}",
            all.len(),
            element(got, first),
            element(expected, first)
        )),
    }
}

/// Two calls agree if they give the same bits, or if both meet an index out of range.
pub fn agree(
    got: &kfuse::Result<Outputs>,
    expected: &kfuse::Result<Outputs>,
) -> Result<(), String> {
    match (got, expected) {
        (Ok(got), Ok(expected)) if got.iter().map(|o| o.0).eq(expected.iter().map(|o| o.0)) => {
            expected.iter().try_for_each(|(name, tensor)| compare(name, &got[name], tensor))
        }
        (Err(a), Err(b)) if [a.kind(), b.kind()] == [ErrorKind::IndexOutOfRange; 2] => Ok(()),
        _ => Err(format!("got {got:?}\nexpected {expected:?}")),
    }
}

pub fn shape(port: &Port, n: usize) -> Vec<usize> {
    port.shape().iter().map(|dim| dim.eval(&|_| n as i64) as usize).collect()
}

/// Fails unless the device equals the interpreter on made-up inputs, with `n` for every size.
pub fn check(graph: &Graph, n: usize, options: &Options) {
    let tensors = graph.inputs().iter().zip(0..).map(|(port, seed)| {
        (port.name(), tensor(port.dtype(), &shape(port, n), Mix::Ordinary, seed))
    });
    let tensors: Vec<_> = tensors.collect();
    let inputs = || tensors.iter().map(|(name, t)| (name, t)).collect::<Inputs<_>>();
    let found = agree(&run(graph, options, inputs()), &interpret(graph, inputs()));
    assert_eq!(found, Ok(()), "n = {n}, {options:?}\n{graph}");
}
