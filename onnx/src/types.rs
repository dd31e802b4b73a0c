//! ONNX's numbers for element types.

use kfuse_ir::DType;

/// By number, from 0. Those that kfuse lacks have their name.
const TYPES: &[Result<DType, &str>] = &[
    Err("undefined"),
    Ok(DType::F32),
    Ok(DType::U8),
    Ok(DType::I8),
    Ok(DType::U16),
    Ok(DType::I16),
    Ok(DType::I32),
    Ok(DType::I64),
    Err("string"),
    Ok(DType::Bool),
    Ok(DType::F16),
    Ok(DType::F64),
    Ok(DType::U32),
    Ok(DType::U64),
    Err("complex64"),
    Err("complex128"),
    Ok(DType::BF16),
    Err("float8e4m3fn"),
    Err("float8e4m3fnuz"),
    Err("float8e5m2"),
    Err("float8e5m2fnuz"),
    Err("uint4"),
    Err("int4"),
    Err("float4e2m1"),
    Err("float8e8m0"),
    Err("uint2"),
    Err("int2"),
    Err("float6e2m3"),
    Err("float6e3m2"),
];

/// The type with this number, or the name of one that kfuse lacks.
pub fn dtype(number: impl Into<i64>) -> Result<DType, String> {
    let number = number.into();
    match usize::try_from(number).ok().and_then(|at| TYPES.get(at)) {
        Some(found) => found.map_err(str::to_owned),
        None => Err(format!("number {number}")),
    }
}
