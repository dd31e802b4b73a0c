//! The header of a `.npy` file: versions 1 to 3 in, version 1 out.

use std::io::{self, Read};

use kfuse_ir::{DType, MAX_ELEMENTS};
use npyz::{Endianness, NpyHeader, Order};

use super::malformed;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limits.
const MAX_TEXT_BYTES: usize = 10_000;
const MAX_RANK: usize = 64;
/// The elements start at a multiple of this.
pub const ALIGNMENT: usize = 64;

/// What a header says about the elements that follow it.
pub struct Header {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
    /// Whether the byte order is not this machine's.
    pub swapped: bool,
    /// The size of the header itself.
    pub bytes: u64,
}

impl Header {
    pub fn read(reader: &mut impl Read) -> io::Result<Header> {
        Header::read_with_bytes(reader).map(|(header, _)| header)
    }

    /// The header, and its bytes as they are in the file.
    pub fn read_with_bytes(reader: &mut impl Read) -> io::Result<(Header, Vec<u8>)> {
        let (mut raw, text_start) = read_raw(reader)?;
        let original = raw.clone();
        drop_long_marks(&mut raw[text_start..]);
        check_text(&String::from_utf8_lossy(&raw[text_start..]))?;
        let header = NpyHeader::from_reader(&raw[..]).map_err(|cause| {
            // The parser draws the place of a syntax error over several lines.
            let cause = cause.to_string();
            malformed(format!(
                "bad header: {}",
                cause.split([':', '\n']).next().unwrap_or_default()
            ))
        })?;
        let npyz::DType::Plain(element) = header.dtype() else {
            return Err(malformed(STRUCTURED));
        };
        let name = element.to_string();
        let dtype = DType::ALL.iter().find(|&&dtype| type_code(dtype) == name[1..]);
        let &dtype = dtype.ok_or_else(|| unsupported(&name))?;
        let shape: Vec<usize> = header.shape().iter().map(|&n| n as usize).collect();
        check_shape(&shape)?;
        let header = Header {
            dtype,
            shape,
            fortran_order: header.order() == Order::Fortran,
            swapped: ![Endianness::Irrelevant, Endianness::of_machine()]
                .contains(&element.endianness()),
            bytes: raw.len() as u64,
        };
        Ok((header, original))
    }

    /// The size of the elements. [`check_shape`] keeps it from overflowing.
    pub fn data_bytes(&self) -> u64 {
        (self.shape.iter().product::<usize>() * self.dtype.bytes()) as u64
    }
}

/// The header of a row-major tensor in this machine's byte order, spelled as NumPy does it.
/// `npyz` spells a shape differently, and a file would not equal `numpy.save`'s byte for byte.
pub fn encode(dtype: DType, shape: &[usize]) -> Vec<u8> {
    let order = if dtype.bytes() == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
    let (order, code) = (order.to_str(), type_code(dtype));
    let comma = if shape.len() == 1 { "," } else { "" };
    let shape = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}{comma}), }}"
    );
    let before = MAGIC.len() + 4;
    let width = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before - 1;
    let text = format!("{text:width$}\n");
    [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}

/// NumPy's code for the type, without the byte order.
fn type_code(dtype: DType) -> String {
    let letter = match dtype {
        DType::Bool => 'b',
        DType::BF16 => 'V',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    format!("{letter}{}", dtype.bytes())
}

/// The header's bytes, and where its text starts. `npyz` would allocate whatever length is claimed.
fn read_raw(reader: &mut impl Read) -> io::Result<(Vec<u8>, usize)> {
    let mut raw = Vec::new();
    reader.take(8).read_to_end(&mut raw)?;
    let length_bytes = match raw.strip_prefix(MAGIC) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => {
            return Err(malformed(format!("format version {major}.{minor} is not supported")));
        }
        None if raw.starts_with(b"PK") => {
            return Err(malformed("it is a .npz archive, not a .npy file"));
        }
        _ => return Err(malformed("it is not a .npy file")),
    };
    let mut read_more = |count: usize| {
        let start = raw.len();
        match reader.take(count as u64).read_to_end(&mut raw)? == count {
            true => Ok(raw[start..].to_vec()),
            false => Err(malformed("it is cut short in its header")),
        }
    };
    let length = read_more(length_bytes)?.iter().rev().fold(0, |n, &byte| n << 8 | byte as usize);
    if length > MAX_TEXT_BYTES {
        return Err(malformed(format!(
            "its header claims to be {length} bytes long, and the limit is {MAX_TEXT_BYTES}"
        )));
    }
    read_more(length)?;
    Ok((raw, MAGIC.len() + 2 + length_bytes))
}

/// Python 2 wrote a shape as `(2L, 3L)`.
fn drop_long_marks(text: &mut [u8]) {
    for at in 1..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
}

/// `npyz` takes exponential time over nested brackets, and overflows on a huge shape.
fn check_text(text: &str) -> io::Result<()> {
    // A plain array has the braces of the dictionary and the parentheses of the shape.
    if text.matches(['{', '(', '[']).count() > 2 {
        return Err(malformed(if text.contains('[') { STRUCTURED } else { "bad header" }));
    }
    let shape = text.split_once(['(', '[']).and_then(|(_, rest)| rest.split([')', ']']).next());
    let lengths = shape.unwrap_or_default().split(',').map(str::trim).filter(|n| !n.is_empty());
    let lengths = lengths.map(|length| {
        let impossible = |_| malformed(format!("its shape has the impossible length {length:?}"));
        length.parse().map_err(impossible)
    });
    check_shape(&lengths.collect::<io::Result<Vec<usize>>>()?)
}

/// The limits on a tensor in any format. An axis of length 0 excuses none of the others.
pub fn check_shape(shape: &[usize]) -> io::Result<()> {
    let most = shape.iter().try_fold(1, |count: usize, &n| count.checked_mul(n.max(1)));
    let bytes = most.filter(|&n| n as u64 <= MAX_ELEMENTS as u64).and_then(|n| n.checked_mul(8));
    if shape.len() > MAX_RANK {
        Err(malformed(format!("it has {} axes, and the limit is {MAX_RANK}", shape.len())))
    } else if bytes.is_none() {
        let limit = MAX_ELEMENTS.ilog2();
        Err(malformed(format!("its shape {shape:?} is beyond the limit of 2^{limit} elements")))
    } else {
        Ok(())
    }
}

const STRUCTURED: &str = "it holds a structured array; save each field as an array of its own";

fn unsupported(name: &str) -> io::Error {
    let what = match name.chars().nth(1) {
        Some('O') => "Python objects",
        Some('c') => "complex numbers",
        Some('S' | 'U' | 'a') => "strings",
        Some('M' | 'm') => "dates or durations",
        _ => "elements of an unknown type",
    };
    malformed(format!("it holds {what} (`{name}`); only bools, integers and floats are supported"))
}
