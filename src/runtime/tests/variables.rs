//! PoCL with build options from its environment, as Rust's callers meet it.

use super::*;
use crate::{Graph, Options, Program, TensorView};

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
