//! Operands: tensors, and literals that take the type of the tensor beside them.

use super::{Builder, Value};
use crate::float_mode::in_default_mode;
use crate::op::{Array, Op};
use crate::scalar::Scalar;
use crate::{DType, Dim, Error, IntoShape, Result, Tensor};

/// A [`Value`], or a number, truth value or [`Dim`] that takes the type of the value beside it.
#[derive(Clone, Debug)]
pub struct Operand<'g>(pub(crate) Kind<'g>);

#[derive(Clone, Debug)]
pub(crate) enum Kind<'g> {
    Value(Value<'g>),
    Literal(Literal),
    Size(Dim),
    /// A shape, and its elements in row-major order.
    List(Vec<usize>, Vec<Literal>),
}

/// A number or a truth value that has no type of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Literal {
    Bool(bool),
    Int(i128),
    Float(f64),
}

/// What becomes of fractions that have no tensor beside them.
#[derive(Default)]
pub(super) struct Literals {
    /// Whether they make `f64`, and not `f32`.
    double: bool,
    /// Whether any has been met.
    met: bool,
}

impl Literal {
    /// The value in `dtype`, as `astype` would give it.
    fn cast(self, dtype: DType) -> Scalar {
        match self {
            Literal::Bool(value) => Scalar::from_int(dtype, value.into()),
            Literal::Int(value) => Scalar::from_int(dtype, value),
            Literal::Float(value) => Scalar::from_float(dtype, value).canonical(),
        }
    }

    /// Refuses to stand beside a tensor whose type cannot hold it.
    fn check(self, dtype: DType) -> Result<()> {
        let (text, fault, wanted) = match self {
            Literal::Bool(value) if dtype != DType::Bool => {
                return Err(Error::graph(format!(
                    "`{value}` is not a number of type {dtype}; write {}",
                    u8::from(value)
                )));
            }
            Literal::Int(value) if dtype == DType::Bool => (value.to_string(), "is not a", "i32"),
            Literal::Int(value) if dtype.is_integer() && self.cast(dtype).int() != value => (
                value.to_string(),
                "does not fit in",
                if dtype.bytes() < 8 { "i64" } else { "f64" },
            ),
            Literal::Float(value) if !dtype.is_float() => {
                (format!("{value:?}"), "is a fraction, and meets", "f32")
            }
            _ => return Ok(()),
        };
        Err(Error::graph(format!(
            "{text} {fault} {dtype}; convert the tensor first, with astype(..., {wanted})"
        )))
    }

    fn default_type(self) -> DType {
        match self {
            Literal::Bool(_) => DType::Bool,
            Literal::Int(_) => DType::I64,
            Literal::Float(_) => DType::F32,
        }
    }
}

impl<'g> Operand<'g> {
    /// A size or a whole number as a dimension.
    pub(super) fn as_dim(&self) -> Option<Dim> {
        match &self.0 {
            Kind::Size(dim) => Some(dim.clone()),
            Kind::Literal(Literal::Int(n)) => i64::try_from(*n).ok().map(Dim::from),
            _ => None,
        }
    }

    /// Its elements, if it is a number or a list of them.
    pub(super) fn numbers(&self) -> Option<Vec<f64>> {
        let numbers = self.literals().iter().map(|literal| literal.cast(DType::F64).float());
        matches!(self.0, Kind::Literal(_) | Kind::List(..)).then(|| numbers.collect())
    }

    fn literals(&self) -> &[Literal] {
        match &self.0 {
            Kind::Value(_) => &[],
            Kind::Literal(literal) => std::slice::from_ref(literal),
            Kind::Size(_) => &[Literal::Int(0)],
            Kind::List(_, literals) => literals,
        }
    }
}

impl Builder {
    /// A tensor of the given type from a number or a size; a value is converted.
    pub fn constant<'g>(&'g self, value: impl Into<Operand<'g>>, dtype: DType) -> Value<'g> {
        self.attempt(|| match value.into().0 {
            Kind::Value(value) if std::ptr::eq(value.builder, self) => Ok(value.astype(dtype)),
            Kind::Value(value) => Err(Error::graph(format!("{value} belongs to another builder"))),
            Kind::Literal(literal) => Ok(self.scalar(literal.cast(dtype))),
            Kind::Size(dim) => Ok(self.add(Op::Size(dim), &[], DType::I64, [])?.astype(dtype)),
            Kind::List(shape, literals) => {
                let mut tensor = Tensor::zeros(dtype, &shape)?;
                literals
                    .iter()
                    .enumerate()
                    .for_each(|(i, literal)| literal.cast(dtype).write(&mut tensor, i));
                Ok(self.array(tensor))
            }
        })
    }

    /// A constant tensor with the given elements.
    pub fn array(&self, tensor: Tensor) -> Value<'_> {
        self.shared_array(Array::new(tensor))
    }

    /// As [`Builder::array`], for elements that other graphs may hold too.
    #[doc(hidden)]
    pub fn shared_array(&self, array: Array) -> Value<'_> {
        let (dtype, shape) = (array.0.dtype(), array.0.shape().into_shape());
        if shape.is_empty() {
            self.scalar(Scalar::read(dtype, array.0.as_bytes(), 0))
        } else if array.0.is_empty() {
            self.full(shape, 0, dtype)
        } else {
            self.attempt(|| self.add(Op::Array(array), &[], dtype, shape))
        }
    }

    /// The type of floats for which none is given.
    pub(crate) fn default_float(&self) -> DType {
        let literals = &mut self.0.borrow_mut().literals;
        literals.met = true;
        if literals.double { DType::F64 } else { DType::F32 }
    }

    /// Runs `build`, with `f64` as the default float if `double`. Also says whether that mattered.
    pub(crate) fn with_default_float<T>(
        &self,
        double: bool,
        build: impl FnOnce() -> T,
    ) -> (T, bool) {
        self.0.borrow_mut().literals = Literals { double, met: false };
        let result = build();
        (result, std::mem::take(&mut self.0.borrow_mut().literals).met)
    }

    /// The operand as a tensor, with nothing beside it.
    pub(crate) fn to_tensor<'g>(&'g self, operand: Operand<'g>) -> Result<Value<'g>> {
        Ok(self.promote("asarray", vec![operand], false)?[0])
    }

    /// The operands as tensors of one type. With `fractions`, whole numbers alone make `f32`.
    pub(crate) fn promote<'g>(
        &'g self,
        function: &str,
        operands: Vec<Operand<'g>>,
        fractions: bool,
    ) -> Result<Vec<Value<'g>>> {
        let mut values = operands.iter().filter_map(|operand| match operand.0 {
            Kind::Value(value) => Some(value),
            _ => None,
        });
        let literals = operands.iter().flat_map(Operand::literals);
        let dtype = match values.next() {
            Some(first) => values.try_fold(first.dtype(), |dtype, next| {
                dtype.promote(next.dtype()).ok_or_else(|| clash(function, first, next))
            })?,
            None => match literals.clone().map(|literal| literal.default_type()).max() {
                Some(DType::I64) if fractions => self.default_float(),
                Some(DType::F32) | None => self.default_float(),
                Some(found) => found,
            },
        };
        for literal in literals {
            literal.check(dtype).map_err(|error| error.within(function))?;
        }
        Ok(operands.into_iter().map(|operand| self.constant(operand, dtype)).collect())
    }
}

fn clash(function: &str, a: Value, b: Value) -> Error {
    let rank = |value: &Value| {
        (value.dtype().is_float(), value.dtype().is_integer(), value.dtype().is_signed())
    };
    let (lesser, greater) = if rank(&a) < rank(&b) { (a, b) } else { (b, a) };
    let (name, target) = (lesser.name().unwrap_or("...".into()), greater.dtype());
    Error::graph(format!(
        "{function}: {a} and {b} have no common type; convert one, as in astype({name}, {target})"
    ))
}

impl<'g> From<Value<'g>> for Operand<'g> {
    fn from(value: Value<'g>) -> Self {
        Operand(Kind::Value(value))
    }
}

impl From<Dim> for Operand<'_> {
    fn from(dim: Dim) -> Self {
        dim.as_constant().map_or(Operand(Kind::Size(dim)), Operand::from)
    }
}

macro_rules! literals {
    ($($variant:ident: $($rust:ty),*;)*) => {$($(
        impl From<$rust> for Operand<'_> {
            fn from(value: $rust) -> Self {
                Operand(Kind::Literal(Literal::$variant(value.into())))
            }
        }
    )*)*};
}

literals! {
    Bool: bool;
    Int: i8, i16, i32, i64, u8, u16, u32, u64;
    Float: f64;
}

impl From<f32> for Operand<'_> {
    fn from(value: f32) -> Self {
        in_default_mode(|| f64::from(value)).into()
    }
}
