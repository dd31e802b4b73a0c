//! Imports ONNX models as graphs.
