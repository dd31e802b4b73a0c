//! Conversions: between types, and between a register's form of a value and memory's.

use kfuse_ir::DType;
use kfuse_ir::scalar::Scalar;

use super::helpers::Helpers;
use super::types::{held, literal, stored};
use crate::kernel::Type;

fn is_half(of: Type) -> bool {
    matches!(of.dtype, DType::F16 | DType::BF16)
}

/// A plain conversion between two registers' types.
fn convert(from: Type, to: Type, x: &str) -> String {
    if held(from.dtype) == held(to.dtype) {
        x.to_owned()
    } else {
        format!("convert_{}({x})", to.spelt())
    }
}

impl Helpers {
    /// From memory's form to a register's.
    #[expect(clippy::wildcard_enum_match_arm, reason = "the other types go by their size")]
    pub fn unpack(&mut self, of: Type, raw: &str) -> String {
        match of.dtype {
            DType::Bool => {
                format!("({})", of.truth(&format!("convert_{}({raw}) != 0", of.spelt())))
            }
            DType::F16 => format!("{}({raw})", self.plain("unpack_half", of)),
            DType::BF16 => format!("as_float{0}(convert_uint{0}({raw}) << 16)", of.width()),
            narrow if narrow.bytes() < 4 => format!("convert_{}({raw})", of.spelt()),
            _ => raw.to_owned(),
        }
    }

    /// From a register's form to memory's. This is also how a float is rounded to 16 bits.
    #[expect(clippy::wildcard_enum_match_arm, reason = "the other types go by their size")]
    pub fn pack(&mut self, of: Type, x: &str) -> String {
        match of.dtype {
            DType::Bool => format!("convert_uchar{}({x} & 1)", of.width()),
            DType::F16 => format!("{}({x})", self.plain("pack_half", of)),
            DType::BF16 => format!("{}({x})", self.plain("pack_bfloat", of)),
            narrow if narrow.bytes() < 4 => {
                format!("convert_{}{}({x})", stored(narrow), of.width())
            }
            _ => x.to_owned(),
        }
    }

    /// As [`unpack`](Helpers::unpack), for a value whose NaNs must keep their patterns.
    pub fn unpack_verbatim(&mut self, of: Type, raw: &str) -> String {
        if of.dtype != DType::F16 {
            return self.unpack(of, raw);
        }
        let name = format!("unpack_verbatim_{}", of.tag());
        let name = self.define("unpack_verbatim", name, of, |helpers, context| {
            context.insert("number", &helpers.unpack(of, "bits"));
        });
        format!("{name}({raw})")
    }

    /// As [`pack`](Helpers::pack), for a value whose NaNs must keep their patterns.
    pub fn pack_verbatim(&mut self, of: Type, x: &str) -> String {
        if !is_half(of) {
            return self.pack(of, x);
        }
        let name = format!("pack_verbatim_{}", of.tag());
        let name = self.define("pack_verbatim", name, of, |helpers, context| {
            let digits = if of.dtype == DType::F16 { 10 } else { 7 };
            context.insert("number", &helpers.pack(of, "x"));
            context.insert("dropped", &(23 - digits));
            context.insert("fraction", &format!("{:#x}u", (1 << digits) - 1));
            context.insert("infinity", &format!("{:#x}u", Scalar::highest(of.dtype).bits()));
        });
        format!("{name}({x})")
    }

    /// Rounds a register's float to the given type.
    pub fn rounded(&mut self, to: Type, x: &str) -> String {
        if !is_half(to) {
            return x.to_owned();
        }
        let packed = self.pack(to, x);
        self.unpack(to, &packed)
    }

    pub fn cast(&mut self, from: Type, to: Type, x: &str) -> String {
        let number = |of: Type, n| of.splat(Scalar::from_int(of.dtype, n));
        if to.dtype == DType::Bool {
            format!("({})", from.truth(&format!("{x} != {}", number(from, 0))))
        } else if from.dtype == DType::Bool {
            to.choose(x, &number(to, 1), &number(to, 0))
        } else if to.dtype.is_integer() && from.dtype.is_float() {
            format!("{}({x})", self.saturate(from, to))
        } else if to.dtype.is_integer() {
            to.wrap(&convert(from, to, x))
        } else if is_half(to) && from.dtype.bytes() >= 4 && from.dtype != DType::F32 {
            let odd = self.define(
                "round_to_odd",
                format!("round_to_odd_{}", from.tag()),
                from,
                |_, context| {
                    context.insert("saturate", if from.dtype.is_integer() { "_sat" } else { "" });
                },
            );
            self.rounded(to, &format!("{odd}({x})"))
        } else {
            self.rounded(to, &convert(from, to, x))
        }
    }

    fn saturate(&mut self, from: Type, to: Type) -> String {
        let from = if from.is_wide() { from } else { from.with(DType::F32) };
        self.define("saturate", format!("{}_to_{}", from.dtype, to.tag()), from, |_, context| {
            context.insert("R", &to.spelt());
            context.insert("narrow", &(to.dtype.bytes() < 4));
            context.insert("low", &literal(Scalar::lowest(to.dtype).cast(from.dtype)));
            context.insert("high", &literal(Scalar::highest(to.dtype).cast(from.dtype)));
        })
    }

    pub fn bitcast(&mut self, from: Type, to: Type, x: &str) -> String {
        let bits = match from.dtype.is_float() {
            false => format!("as_{}({x})", from.unsigned().spelt()),
            true => {
                let helper = self.define(
                    "float_bits",
                    format!("bits_{}", from.tag()),
                    from,
                    |helpers, context| {
                        let nan = Scalar::from_float(from.dtype, f64::NAN).canonical().bits();
                        let raw = match is_half(from) {
                            true => {
                                format!("convert_uint{}({})", from.width(), helpers.pack(from, "x"))
                            }
                            false => format!("as_{}(x)", from.unsigned().spelt()),
                        };
                        context.insert(
                            "nan",
                            &format!("{nan:#x}{}", if from.is_wide() { "UL" } else { "u" }),
                        );
                        context.insert("raw", &raw);
                    },
                );
                format!("{helper}({x})")
            }
        };
        self.with_bits(to, &bits)
    }

    /// The bits of a float, whatever NaN it may be.
    pub fn raw_bits(&mut self, from: Type, to: Type, x: &str) -> String {
        let bits = match is_half(from) {
            true => format!("convert_uint{}({})", from.width(), self.pack_verbatim(from, x)),
            false => x.to_owned(),
        };
        self.with_bits(to, &bits)
    }

    fn with_bits(&mut self, to: Type, bits: &str) -> String {
        match is_half(to) {
            true => {
                self.unpack_verbatim(to, &format!("convert_ushort{}({bits} & 0xffffu)", to.width()))
            }
            false => to.wrap(&format!("as_{}({bits})", to.spelt())),
        }
    }
}
