//! Named tensors in the safetensors format: the length of a JSON table, the table, and then the
//! elements of each tensor, little-endian and with no gaps.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use kfuse_ir::{DType, Tensor};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::header::{ALIGNMENT, Header, check_shape};
use super::layout::{Entry, Piece};
use super::mapped::Mapping;
use super::{malformed, npy};

/// The format's own limit.
const MAX_TABLE_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;

pub struct Table {
    /// Where the elements start.
    start: u64,
    tensors: Vec<TensorInfo>,
}

impl Table {
    /// The table, and the names of its tensors in the order of their elements.
    pub fn open(mut file: &File) -> io::Result<(Table, Vec<String>)> {
        let file_bytes = file.metadata()?.len();
        let mut length = [0; LENGTH_BYTES as usize];
        let not_complete =
            |why: &str| malformed(format!("it is not a complete safetensors file ({why})"));
        file.read_exact(&mut length).map_err(|_| not_complete("it has no header"))?;
        let length = u64::from_le_bytes(length);
        if length > file_bytes.saturating_sub(LENGTH_BYTES) {
            return Err(not_complete(&format!("its header claims to be {length} bytes long")));
        }
        check_table(length)?;
        let mut text = vec![0; length as usize];
        file.read_exact(&mut text)?;
        let table: Metadata = serde_json::from_slice(&text)
            .map_err(|cause| malformed(format!("bad safetensors header: {cause}")))?;
        let start = LENGTH_BYTES + length;
        let (needed, present) = (table.data_len() as u64, file_bytes - start);
        if needed != present {
            return Err(not_complete(&format!(
                "its tensors take {needed} bytes, and {present} follow the header"
            )));
        }
        let mut named: Vec<_> = table.tensors().into_iter().collect();
        named.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        let (names, tensors) = named.into_iter().map(|(name, info)| (name, info.clone())).unzip();
        Ok((Table { start, tensors }, names))
    }

    pub fn read(&self, position: usize, mut file: &File) -> io::Result<Tensor> {
        let (offset, header) = self.find(position)?;
        file.seek(SeekFrom::Start(offset))?;
        npy::decode(&header, &mut file, header.data_bytes())
    }

    /// The tensor in place, if it can be used so.
    ///
    /// # Safety
    /// `file`, which has this table, must not change while the result lives.
    pub unsafe fn map(&self, position: usize, file: &File) -> io::Result<Option<Mapping>> {
        let (offset, header) = self.find(position)?;
        // SAFETY: the caller vouches for the file.
        Ok(unsafe { Mapping::new(file, offset, &header) })
    }

    fn find(&self, position: usize) -> io::Result<(u64, Header)> {
        let TensorInfo { dtype, shape, data_offsets } = &self.tensors[position];
        let &dtype = DType::ALL.iter().find(|&&ours| code(ours) == *dtype).ok_or_else(|| {
            malformed(format!("it holds elements of type {dtype}, which is not supported"))
        })?;
        check_shape(shape)?;
        let swapped = cfg!(target_endian = "big");
        let header =
            Header { dtype, shape: shape.clone(), fortran_order: false, swapped, bytes: 0 };
        Ok((self.start + data_offsets.0 as u64, header))
    }
}

/// The widest elements go first, so that every tensor is aligned.
pub fn layout(entries: &[Entry]) -> io::Result<Vec<Piece>> {
    if cfg!(target_endian = "big") {
        return Err(malformed("safetensors can be written only on a little-endian machine"));
    } else if entries.iter().any(|entry| entry.name == "__metadata__") {
        return Err(malformed("safetensors keeps the name `__metadata__` for itself"));
    }
    let mut order: Vec<usize> = (0..entries.len()).collect();
    order.sort_by_key(|&position| Reverse(entries[position].dtype.bytes()));
    let mut end = 0;
    let tensors = order.iter().map(|&position| {
        let Entry { name, dtype, shape, bytes, .. } = entries[position];
        let data_offsets = (end, end + bytes as usize);
        end = data_offsets.1;
        (name.to_owned(), TensorInfo { dtype: code(dtype), shape: shape.to_vec(), data_offsets })
    });
    let table = Metadata::new(None, tensors.collect()).map_err(io::Error::other)?;
    let mut text = serde_json::to_vec(&table)?;
    let before = LENGTH_BYTES as usize;
    text.resize((before + text.len()).next_multiple_of(ALIGNMENT) - before, b' ');
    check_table(text.len() as u64)?;
    let head = [&(text.len() as u64).to_le_bytes()[..], &text].concat();
    Ok([Piece::Bytes(head)].into_iter().chain(order.into_iter().map(Piece::Elements)).collect())
}

fn check_table(bytes: u64) -> io::Result<()> {
    match bytes <= MAX_TABLE_BYTES {
        true => Ok(()),
        false => Err(malformed(format!(
            "its header is {bytes} bytes long, and the limit is {MAX_TABLE_BYTES}"
        ))),
    }
}

fn code(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        _ => unreachable!("every element type has a code"),
    }
}
