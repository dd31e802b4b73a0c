//! PoCL with build options from its environment, as Rust's callers meet it.

use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::scalar::Scalar;

use super::*;
use crate::{DType, Graph, Options, Program, Target, TensorView, interpret};

#[test]
fn a_device_that_flushes_is_refused_unless_allowed_and_shares_no_records() {
    let pocl = || Device::open("pocl").unwrap();
    if !is_child() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::at(dir.path());
        cache.store_record(pocl().info(), "parent's", "text").unwrap();
        let flag = ("POCL_EXTRA_BUILD_FLAGS", "-cl-denorms-are-zero".as_ref());
        expect_pass(spawn_self(&[flag, ("KFUSE_CACHE_DIR", dir.path().as_os_str())]));
        assert_eq!(cache.load_record(pocl().info(), "child's"), None);
        return assert_eq!(pocl().flaws(Some(&cache)).unwrap(), []);
    }
    let (device, cache) = (pocl(), Cache::user().unwrap());
    assert_eq!(cache.load_record(device.info(), "parent's"), None);
    cache.store_record(device.info(), "child's", "text").unwrap();
    assert_eq!(device.info().caveats(), ["denormal numbers", "f64 arithmetic"]);

    let graph = Graph::parse("input x: f32[1]; output y = x * x").unwrap();
    let error = Program::new(&graph, &device, &Options::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().contains(&device.info().failure(&[Flaw::Denormals])), "{error}");
    let program = Program::new(&graph, &device, &Options::new().allow_inexact(true)).unwrap();
    let outputs = program.run([("x", TensorView::new(&[1], &[1e-20f32]).unwrap())]).unwrap();
    assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), [0.0]);
}

/// Has every kernel's own quotients and roots come out a few places too high, or too low.
fn spoiled_by(factor: &str) -> String {
    format!("-DKF_DIVIDE(T,a,b)=((T)(a)/(T)(b)*{factor}) -DKF_SQRT(T,a)=(sqrt(a)*{factor})")
}

/// Any bits, exact quotients, ties among denormal numbers, and the root of every significand.
const DIVISIONS: &str = "input a: f32[n]; input b: f32[n]; input few: f32[n]
    output any = a / b
    output exact = f32(arange(n)) / few
    output tiny = bitcast(u32(arange(n)), f32) / few
    output alone = a[0] / b[0] + sqrt(abs(a[1]))
    output root = sqrt(a)
    output roots = sqrt(bitcast(u32(arange(16777216) + 1056964608), f32))
    output short = f16(a) / f16(few)
    output math = atan2(a[:4096], b[:4096]) + asinh(a[:4096])
    output whole = i16(arange(n) * 77) // i16(few)";

#[test]
fn a_device_that_rounds_division_wrongly_gets_the_right_bits() {
    if !is_child() {
        for factor in ["0x1.000002p0f", "0x1.fffff8p-1f"] {
            let (flags, dir) = (spoiled_by(factor), tempfile::tempdir().unwrap());
            let flags = ("POCL_EXTRA_BUILD_FLAGS", flags.as_ref());
            expect_pass(spawn_self(&[flags, ("KFUSE_CACHE_DIR", dir.path().as_os_str())]));
        }
        return;
    }
    let device = Device::open("pocl").unwrap();
    assert!(device.verdict(None).unwrap().dialect.corrects);
    assert_eq!(device.info().caveats(), [""; 0]);
    let made = |mix, seed| tensor(DType::F32, &[200_003], mix, seed);
    let (a, b, few) = (made(Mix::Wild, 1), made(Mix::Wild, 2), made(Mix::Between(-40, 40), 3));
    let (graph, inputs) = (Graph::parse(DIVISIONS).unwrap(), [("a", &a), ("b", &b), ("few", &few)]);
    let expected = interpret(&graph, inputs).unwrap();
    for target in [Target::Cpu, Target::Gpu] {
        let program = Program::new(&graph, &device, &Options::new().target(target)).unwrap();
        for (name, got) in program.run(inputs).unwrap().iter() {
            let same = |&i: &usize| {
                let [got, right] =
                    [got, &expected[name]].map(|x| Scalar::read(x.dtype(), x.as_bytes(), i));
                got.same(right)
            };
            assert_eq!((0..got.len()).find(|i| !same(i)), None, "{name} on {target:?}");
        }
    }
}
