//! How kfuse's types are spelt in OpenCL.
//!
//! In a register every value has 32 or 64 bits. A narrower integer is held extended, a 16-bit
//! float as the `float` of the same value, and a bool as an `int` with all bits set or none. So
//! scalars and vectors behave alike, and no device needs an extension for the narrow types.

use kfuse_ir::DType;
use kfuse_ir::scalar::Scalar;

use crate::kernel::Type;

/// The element type of a buffer.
pub(super) fn stored(dtype: DType) -> &'static str {
    match (dtype.bytes(), dtype.is_signed()) {
        (1, false) => "uchar",
        (1, true) => "char",
        (2, false) => "ushort",
        (2, true) => "short",
        _ => held(dtype),
    }
}

/// The element type of a register or a private array.
pub(super) fn held(dtype: DType) -> &'static str {
    match (dtype.is_float(), dtype.is_unsigned(), dtype.bytes() == 8) {
        (true, _, false) => "float",
        (true, _, true) => "double",
        (false, false, false) => "int",
        (false, false, true) => "long",
        (false, true, false) => "uint",
        (false, true, true) => "ulong",
    }
}

impl Type {
    /// The suffix of vector types and of functions such as `vload8`.
    pub(super) fn width(self) -> String {
        if self.lanes == 1 { String::new() } else { self.lanes.to_string() }
    }

    pub(super) fn spelt(self) -> String {
        format!("{}{}", held(self.dtype), self.width())
    }

    pub(super) fn with(self, dtype: DType) -> Type {
        Type { dtype, ..self }
    }

    pub(super) fn is_wide(self) -> bool {
        self.dtype.bytes() == 8
    }

    /// The signed integers that fill the same register.
    pub(super) fn signed(self) -> Type {
        self.with(if self.is_wide() { DType::I64 } else { DType::I32 })
    }

    pub(super) fn unsigned(self) -> Type {
        self.with(if self.is_wide() { DType::U64 } else { DType::U32 })
    }

    /// A constant in every lane.
    pub(super) fn splat(self, value: Scalar) -> String {
        if self.lanes == 1 {
            literal(value)
        } else {
            format!("({})({})", self.spelt(), super::statement::bare(&literal(value)))
        }
    }

    /// The result of comparing two values of this type, as a bool.
    pub(super) fn truth(self, comparison: &str) -> String {
        match (self.lanes, self.is_wide()) {
            (1, _) => format!("-({comparison})"),
            (lanes, true) => format!("convert_int{lanes}({comparison})"),
            (_, false) => format!("({comparison})"),
        }
    }

    /// Chooses between two values of this type by a bool.
    pub(super) fn choose(self, condition: &str, yes: &str, no: &str) -> String {
        match self.lanes > 1 && self.is_wide() {
            true => format!("(convert_long{}({condition}) ? {yes} : {no})", self.lanes),
            false => format!("({condition} ? {yes} : {no})"),
        }
    }

    /// Cuts a register's integer down to this type's range.
    pub(super) fn wrap(self, integer: &str) -> String {
        let (spare, width) = (32usize.saturating_sub(8 * self.dtype.bytes()), self.width());
        if matches!(self.dtype, DType::I8 | DType::I16) {
            format!("(as_int{width}(as_uint{width}({integer}) << {spare}) >> {spare})")
        } else if matches!(self.dtype, DType::U8 | DType::U16) {
            format!("({integer} & {:#x}u)", u32::MAX >> spare)
        } else {
            integer.to_owned()
        }
    }
}

pub(super) fn literal(value: Scalar) -> String {
    let dtype = value.dtype();
    let suffix = match held(dtype) {
        "float" => "f",
        "long" => "L",
        "uint" => "u",
        "ulong" => "UL",
        _ => "",
    };
    let text = match value.float() {
        _ if dtype == DType::Bool => (-value.int()).to_string(),
        // The magnitude of the least integer is no literal of its type.
        _ if dtype.is_signed() && value == Scalar::lowest(dtype) => {
            format!("{}{suffix} - 1", value.int() + 1)
        }
        _ if dtype.is_integer() => format!("{}{suffix}", value.int()),
        x if !x.is_finite() => {
            let word = if x.is_nan() {
                "NAN"
            } else if x > 0.0 {
                "INFINITY"
            } else {
                "-INFINITY"
            };
            if dtype == DType::F64 { format!("(double){word}") } else { word.to_owned() }
        }
        x if dtype == DType::F64 => format!("{x:?}"),
        x => format!("{:?}f", x as f32),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}
