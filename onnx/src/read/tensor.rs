//! Decodes a constant tensor, from whichever field or file holds its elements.

use kfuse_ir::op::Array;
use kfuse_ir::scalar::Scalar;
use kfuse_ir::{DType, Result, Tensor};

use super::external::Folder;
use super::malformed;
use crate::{proto, types};

pub(super) fn array(proto: &proto::Tensor, folder: &mut Folder) -> Result<Array> {
    let dtype =
        types::dtype(proto.dtype).map_err(|name| malformed(format!("its type is {name}")))?;
    let impossible = || malformed(format!("it cannot have the shape {:?}", proto.dims));
    let shape = proto.dims.iter().map(|&length| usize::try_from(length).map_err(|_| impossible()));
    let shape = shape.collect::<Result<Vec<usize>>>()?;
    let bytes = shape.iter().try_fold(dtype.bytes(), |total, &length| total.checked_mul(length));
    let bytes = bytes.ok_or_else(impossible)?;
    let check = |unit: &str, needed: usize, found: usize| match needed == found {
        true => Ok(()),
        false => {
            Err(malformed(format!("{dtype}{shape:?} needs {needed} {unit}, and it has {found}")))
        }
    };
    let from_little_endian = |fill: &mut dyn FnMut(&mut [u8]) -> Result<()>| {
        Tensor::from_bytes_with(dtype, &shape, |bytes| {
            fill(bytes)?;
            if cfg!(target_endian = "big") {
                bytes.chunks_exact_mut(dtype.bytes()).for_each(<[u8]>::reverse);
            }
            Ok(())
        })
    };
    let tensor = if proto.is_external {
        let mut source = folder.open(&proto.external, bytes as u64)?;
        from_little_endian(&mut |bytes| source.read(bytes))?
    } else if !proto.raw.is_empty() {
        check("bytes", bytes, proto.raw.len())?;
        from_little_endian(&mut |bytes| {
            bytes.copy_from_slice(&proto.raw);
            Ok(())
        })?
    } else {
        let numbers = listed(proto, dtype);
        check("elements", bytes / dtype.bytes(), numbers.len())?;
        let mut tensor = Tensor::zeros(dtype, &shape)?;
        numbers
            .enumerate()
            .for_each(|(i, bits)| Scalar::from_bits(dtype, bits).write(&mut tensor, i));
        tensor
    };
    Ok(Array::new(tensor))
}

/// The bits of each element in the list that ONNX keeps for the type.
fn listed(proto: &proto::Tensor, dtype: DType) -> Box<dyn ExactSizeIterator<Item = u64> + '_> {
    match dtype {
        DType::F32 => Box::new(proto.floats.iter().map(|x| x.to_bits().into())),
        DType::F64 => Box::new(proto.doubles.iter().map(|x| x.to_bits())),
        DType::I64 => Box::new(proto.int64s.iter().map(|&x| x as u64)),
        DType::U32 | DType::U64 => Box::new(proto.uint64s.iter().copied()),
        DType::Bool => Box::new(proto.int32s.iter().map(|&x| (x != 0).into())),
        _ => Box::new(proto.int32s.iter().map(|&x| x as u64)),
    }
}
