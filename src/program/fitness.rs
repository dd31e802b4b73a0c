//! What a graph needs of a device: which device it goes to, and which must refuse it.

use kfuse_ir::graph::Body;
use kfuse_ir::op::{MapOp, Op};
use kfuse_ir::{DType, Error, ErrorKind, Graph, Result};

use crate::Options;
use crate::runtime::{Device, Flaw, Needs};

impl Device {
    /// Opens the device for a graph: the one that `KFUSE_DEVICE` selects, or else as
    /// [`Device::open_default`] does among those that have `f64` if the graph does, and that get
    /// its kinds of arithmetic right.
    pub fn open_for(graph: &Graph) -> Result<Device> {
        Device::open_meeting(&needs(graph))
    }

    /// As [`Device::open_for`], for a tensor of this type.
    #[doc(hidden)]
    pub fn open_to_hold(dtype: DType) -> Result<Device> {
        let mut needs = Needs::default();
        add_arithmetic(&mut needs, dtype, &[]);
        Device::open_meeting(&Needs { f64: dtype == DType::F64, ..needs })
    }
}

/// Fails if the device has a flaw that could change the graph's results.
pub(super) fn check(graph: &Graph, device: &Device, options: &Options) -> Result<()> {
    let mut flaws = device.flaws(options.cache.as_ref())?;
    flaws.retain(|flaw| flaw.is_fatal() || !options.allow_inexact);
    if !flaws.is_empty() {
        let needs = needs(graph);
        flaws.retain(|&flaw| needs.is_hurt_by(flaw));
    }
    if flaws.is_empty() {
        return Ok(());
    }
    let (failure, blame) = (device.info().failure(&flaws), device.info().blame());
    let last_resort = match flaws.iter().any(|flaw| flaw.is_fatal()) {
        true => "",
        false => ", or accept inexact results with KFUSE_ALLOW_INEXACT=1",
    };
    let message = format!(
        "{failure}, on which the graph's results depend{blame}. Use another device or the \
        interpreter{last_resort}"
    );
    Err(Error::new(ErrorKind::Unsupported, message))
}

fn needs(graph: &Graph) -> Needs {
    let mut needs = Needs::default();
    add_needs(&mut needs, Body::of(graph));
    needs
}

fn add_needs(needs: &mut Needs, body: &Body) {
    body.loops().for_each(|(_, inner)| add_needs(needs, Body::of(&inner.body)));
    for node in body.nodes.values() {
        needs.f64 |= node.dtype == DType::F64;
        let special: &[Flaw] = match node.op {
            // These only move elements.
            Op::Input(_) | Op::Array(_) | Op::View(_) | Op::Concat(_) | Op::Gather(..) => continue,
            Op::Update(_) | Op::Loop(..) | Op::Result(_) => continue,
            Op::Constant(_) | Op::Size(_) | Op::Arange | Op::Reduce(_) | Op::Scan(..) => &[],
            Op::Scatter(..) | Op::Sort(_) | Op::Search(_) | Op::Nonzero => &[],
            Op::Segments(combine, _) => {
                let wide = combine.accumulator(node.dtype);
                needs.f64 |= wide == DType::F64;
                add_arithmetic(needs, wide, &[]);
                &[]
            }
            Op::Map(op) => special_needs(op),
            Op::Matmul => &[Flaw::Fma],
        };
        let operands = node.args.iter().map(|&arg| body.nodes[arg].dtype);
        operands.chain([node.dtype]).for_each(|dtype| add_arithmetic(needs, dtype, special));
    }
}

/// The flaws that hurt an operation in `f32`, beyond those that hurt all arithmetic.
fn special_needs(op: MapOp) -> &'static [Flaw] {
    use MapOp::*;
    match op {
        Cast => &[Flaw::Conversions],
        Div | Sqrt => &[Flaw::Division],
        Fma => &[Flaw::Fma],
        Math(_) | PowBy(_) | Fmod => &[Flaw::Division, Flaw::Fma, Flaw::Conversions],
        Bitcast | RawBits | Neg | Not | Abs | Floor | Ceil | Trunc | Round | Add | Sub | Mul
        | IntDiv | IntRem | IntPow | Max | Min | And | Or | Xor | Shl | Shr | Eq | Ne | Lt | Le
        | Gt | Ge | Where => &[],
    }
}

/// Adds what computing in a type needs, in an operation that has `special` needs in `f32`.
fn add_arithmetic(needs: &mut Needs, dtype: DType, special: &[Flaw]) {
    match dtype {
        DType::F64 => needs.free_of.extend([Flaw::Doubles]),
        DType::F32 | DType::F16 | DType::BF16 => {
            needs.free_of.extend([Flaw::Arithmetic, Flaw::Denormals].iter().chain(special));
            needs.free_of.extend((dtype == DType::F16).then_some(Flaw::Conversions));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graph_needs_only_the_arithmetic_that_it_does() {
        use Flaw::*;
        let of = |dtype: &str, text: &str| {
            let graph = Graph::parse(&format!("input x: {dtype}[4, 4]; output y = {text}"));
            let Needs { f64, free_of } = needs(&graph.unwrap());
            (f64, Vec::from_iter(free_of))
        };
        assert_eq!(of("i32", "sum(x * x // 3)"), (false, vec![]));
        assert_eq!(of("f64", "x[::-1]"), (true, vec![]));
        assert_eq!(of("f64", "exp(x) / 3"), (true, vec![Doubles]));
        assert_eq!(of("f32", "x + 1"), (false, vec![Arithmetic, Denormals]));
        assert_eq!(of("f32", "x @ x"), (false, vec![Arithmetic, Denormals, Fma]));
        assert_eq!(of("f32", "x / 3").1, [Arithmetic, Denormals, Division]);
        assert_eq!(of("f32", "f64(x)"), (true, vec![Arithmetic, Denormals, Conversions, Doubles]));
    }
}
