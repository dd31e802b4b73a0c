//! The ONNX importer, on small models that the tests make. `make test-onnx` runs ONNX's own suite.

#[path = "../common/mod.rs"]
mod common;
mod files;
mod models;
mod operators;
#[allow(dead_code, reason = "the tests write only some fields")]
#[path = "../../onnx/src/proto.rs"]
mod proto;
mod sizes;
