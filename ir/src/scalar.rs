//! One element of any type, and the conversions between types.

use std::fmt;

use half::{bf16, f16};

use crate::{DType, Tensor};

/// One element: its type and its bits, zero-extended.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: DType,
    bits: u64,
}

impl Scalar {
    /// The element with the low bits of `bits`.
    #[inline]
    pub fn from_bits(dtype: DType, bits: u64) -> Scalar {
        let mask = if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - 8 * dtype.bytes()) };
        Scalar { dtype, bits: bits & mask }
    }

    /// Integers wrap, and floats round to nearest, once.
    pub fn from_int(dtype: DType, value: i128) -> Scalar {
        match dtype {
            DType::Bool => Scalar::from(value != 0),
            DType::F64 => Scalar::from_float(dtype, value as f64),
            DType::F32 => Scalar::from_f32(dtype, value as f32),
            DType::F16 | DType::BF16 => {
                let near = value as f32;
                let magnitude = near.abs() as u128;
                Scalar::from_f32(dtype, round_to_odd(near, magnitude.cmp(&value.unsigned_abs())))
            }
            _ => Scalar::from_bits(dtype, value as u64),
        }
    }

    /// Floats round to nearest, once. Integers truncate and saturate, NaN giving 0.
    #[inline]
    pub fn from_float(dtype: DType, value: f64) -> Scalar {
        match dtype {
            DType::Bool => Scalar::from(value != 0.0),
            DType::F64 => Scalar { dtype, bits: value.to_bits() },
            DType::F32 => Scalar::from_f32(dtype, value as f32),
            DType::F16 | DType::BF16 => {
                let near = value as f32;
                let side = f64::from(near).abs().partial_cmp(&value.abs());
                Scalar::from_f32(dtype, side.map_or(near, |side| round_to_odd(near, side)))
            }
            _ => {
                let (low, high) = (Scalar::lowest(dtype).int(), Scalar::highest(dtype).int());
                Scalar::from_bits(dtype, (value as i128).clamp(low, high) as u64)
            }
        }
    }

    /// Rounds to a float type of at most 32 bits.
    #[inline]
    pub(crate) fn from_f32(dtype: DType, value: f32) -> Scalar {
        let bits = match dtype {
            DType::F16 => f16::from_f32(value).to_bits().into(),
            DType::BF16 => bf16::from_f32(value).to_bits().into(),
            _ => value.to_bits().into(),
        };
        Scalar { dtype, bits }
    }

    /// The least value of a type: -inf for floats.
    pub fn lowest(dtype: DType) -> Scalar {
        match dtype.is_float() {
            true => Scalar::from_float(dtype, f64::NEG_INFINITY),
            false => Scalar::from_bits(dtype, !Scalar::highest(dtype).bits),
        }
    }

    /// The greatest value of a type: inf for floats.
    pub fn highest(dtype: DType) -> Scalar {
        match dtype.is_float() {
            true => Scalar::from_float(dtype, f64::INFINITY),
            false => {
                let unused = 64 - 8 * dtype.bytes() + usize::from(dtype.is_signed());
                Scalar::from_bits(dtype, u64::MAX >> unused)
            }
        }
    }

    /// Element `index` of the bytes of a tensor.
    #[inline]
    pub fn read(dtype: DType, bytes: &[u8], index: usize) -> Scalar {
        fn at<T: bytemuck::Pod + Into<u64>>(bytes: &[u8], index: usize) -> u64 {
            bytemuck::pod_read_unaligned::<T>(&bytes[index * size_of::<T>()..][..size_of::<T>()])
                .into()
        }
        let bits = match dtype.bytes() {
            1 => at::<u8>(bytes, index),
            2 => at::<u16>(bytes, index),
            4 => at::<u32>(bytes, index),
            _ => at::<u64>(bytes, index),
        };
        Scalar { dtype, bits }
    }

    /// Overwrites element `index` of a tensor of this type.
    #[inline]
    pub fn write(self, tensor: &mut Tensor, index: usize) {
        debug_assert_eq!(self.dtype, tensor.dtype());
        let bytes = &mut tensor.bytes_mut()[index * self.dtype.bytes()..];
        match self.dtype.bytes() {
            1 => bytes[0] = self.bits as u8,
            2 => bytes[..2].copy_from_slice(&(self.bits as u16).to_ne_bytes()),
            4 => bytes[..4].copy_from_slice(&(self.bits as u32).to_ne_bytes()),
            _ => bytes[..8].copy_from_slice(&self.bits.to_ne_bytes()),
        }
    }

    /// Its type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Its bits, zero-extended.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or a bool.
    #[inline]
    pub fn int(self) -> i128 {
        let unused = 64 - 8 * self.dtype.bytes();
        match self.dtype.is_signed() {
            true => ((self.bits << unused) as i64 >> unused).into(),
            false => self.bits.into(),
        }
    }

    /// The value: exact for floats, and the nearest for large integers.
    #[inline]
    pub fn float(self) -> f64 {
        match self.dtype {
            DType::F16 => f16::from_bits(self.bits as u16).to_f64(),
            DType::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F64 => f64::from_bits(self.bits),
            _ => self.int() as f64,
        }
    }

    /// Whether it is a NaN.
    pub fn is_nan(self) -> bool {
        self.dtype.is_float() && self.float().is_nan()
    }

    /// Whether the two count as one result: equal bits, or both NaN.
    pub fn same(self, other: Scalar) -> bool {
        self == other || (self.dtype == other.dtype && self.is_nan() && other.is_nan())
    }

    /// The positive quiet NaN for any NaN, and otherwise itself.
    pub fn canonical(self) -> Scalar {
        if !self.is_nan() {
            return self;
        }
        let infinity = Scalar::highest(self.dtype).bits;
        Scalar { bits: infinity | infinity >> 1, ..self }
    }

    /// Converts to another type.
    pub fn cast(self, dtype: DType) -> Scalar {
        match self.dtype.is_float() {
            true => Scalar::from_float(dtype, self.float()),
            false => Scalar::from_int(dtype, self.int()),
        }
    }
}

/// Of the two floats around a value, the odd one; `side` compares the magnitude of the nearer with
/// the value's. Rounding that again to a 16-bit type equals rounding the value once.
fn round_to_odd(near: f32, side: std::cmp::Ordering) -> f32 {
    match side {
        std::cmp::Ordering::Equal => near,
        std::cmp::Ordering::Less => f32::from_bits(near.to_bits() | 1),
        std::cmp::Ordering::Greater => f32::from_bits((near.to_bits() - 1) | 1),
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Scalar {
        Scalar { dtype: DType::Bool, bits: value.into() }
    }
}

/// The shortest literal that reads back as this value.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dtype == DType::Bool {
            return write!(f, "{}", self.bits != 0);
        } else if !self.dtype.is_float() {
            return write!(f, "{}", self.int());
        } else if self.is_nan() {
            return f.write_str("nan");
        }
        let value = self.float();
        let rounded = (0..10).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
        let mut fitting = rounded.filter(|&short| Scalar::from_float(self.dtype, short) == *self);
        write!(f, "{:?}", fitting.next().unwrap_or(value))
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}_{}", self.dtype)
    }
}
