//! The ONNX importer, on small models that the tests make. `make test-onnx` runs ONNX's own suite.

mod branches;
#[cfg(target_os = "linux")]
#[path = "../files/cap.rs"]
mod cap;
#[path = "../common/mod.rs"]
mod common;
mod defaults;
mod files;
mod irregular;
#[cfg(target_os = "linux")]
mod limits;
mod models;
mod operators;
#[allow(dead_code, reason = "the tests write only some fields")]
#[path = "../../onnx/src/proto.rs"]
mod proto;
mod sizes;
mod windows;
