//! Element types, and how two of them promote.

use std::fmt;

use half::{bf16, f16};

/// A Rust type that a tensor can hold. No other crate can implement it.
pub trait Element: Copy + sealed::Sealed {
    /// The element type that this Rust type stands for.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed: bytemuck::NoUninit + bytemuck::CheckedBitPattern {}
}

macro_rules! dtypes {
    ($($variant:ident $rust:ident $numpy:literal $doc:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = $doc] $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The name in a graph file, such as `f32`.
            pub fn name(self) -> &'static str {
                match self {
                    $(DType::$variant => stringify!($rust),)*
                }
            }

            /// The name in NumPy, such as `float32`.
            pub fn numpy_name(self) -> &'static str {
                match self {
                    $(DType::$variant => $numpy,)*
                }
            }

            /// Bytes per element.
            pub fn bytes(self) -> usize {
                match self {
                    $(DType::$variant => size_of::<$rust>(),)*
                }
            }
        }

        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

dtypes! {
    Bool bool "bool" "A truth value, stored as a byte that is 0 or 1.",
    I8 i8 "int8" "8-bit signed integer.",
    I16 i16 "int16" "16-bit signed integer.",
    I32 i32 "int32" "32-bit signed integer.",
    I64 i64 "int64" "64-bit signed integer.",
    U8 u8 "uint8" "8-bit unsigned integer.",
    U16 u16 "uint16" "16-bit unsigned integer.",
    U32 u32 "uint32" "32-bit unsigned integer.",
    U64 u64 "uint64" "64-bit unsigned integer.",
    F16 f16 "float16" "IEEE 754 half precision.",
    BF16 bf16 "bfloat16" "The upper half of an `f32`.",
    F32 f32 "float32" "IEEE 754 single precision.",
    F64 f64 "float64" "IEEE 754 double precision.",
}

impl DType {
    /// The type with this name, in the spelling of graph files or of NumPy.
    pub fn from_name(name: &str) -> Option<DType> {
        let mut all = DType::ALL.iter().copied();
        all.find(|t| t.name() == name || t.numpy_name() == name)
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Whether this is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }

    /// Whether this is an unsigned integer type. `bool` is not one.
    pub fn is_unsigned(self) -> bool {
        matches!(self, DType::U8 | DType::U16 | DType::U32 | DType::U64)
    }

    /// Whether this is an integer type. `bool` is not one.
    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// The type that both convert to, where the array API standard names one.
    pub fn promote(self, other: DType) -> Option<DType> {
        let (narrow, wide) = match self.bytes() <= other.bytes() {
            true => (self, other),
            false => (other, self),
        };
        if self == other {
            Some(self)
        } else if self.is_float() && other.is_float() {
            (narrow.bytes() < wide.bytes()).then_some(wide)
        } else if !self.is_integer() || !other.is_integer() {
            None
        } else if self.is_signed() == other.is_signed() {
            Some(wide)
        } else {
            let holds = |t: DType| t.bytes() * if t.is_signed() { 1 } else { 2 };
            DType::integer(true, holds(self).max(holds(other)))
        }
    }

    pub(crate) fn integer(signed: bool, bytes: usize) -> Option<DType> {
        let mut all = DType::ALL.iter().copied();
        all.find(|t| t.is_integer() && t.is_signed() == signed && t.bytes() == bytes)
    }

    /// The type that arithmetic is carried out in: `f32` for the 16-bit floats.
    #[doc(hidden)]
    pub fn computed(self) -> DType {
        match self {
            DType::F16 | DType::BF16 => DType::F32,
            other => other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
