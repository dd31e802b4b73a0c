//! What an expression of the language can stand for.

use std::rc::Rc;

use super::precision::Floats;
use crate::build::{Kind, Literal};
use crate::limits::MAX_RANK;
use crate::suggest::did_you_mean;
use crate::{Builder, DType, Dim, Error, Operand, Result, Subscript, Value};

/// An argument of one of the language's functions, or any other value of an expression.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Item<'g> {
    Value(Value<'g>),
    /// A tensor that is `f32` only for want of a type, and the same computed in `f64`.
    Untyped {
        single: Value<'g>,
        wide: Value<'g>,
    },
    Literal(Literal),
    /// An expression over named sizes.
    Size(Dim),
    List(Rc<List<'g>>),
    Type(DType),
    Text(Rc<str>),
    None,
}

pub struct List<'g> {
    pub items: Vec<Item<'g>>,
    /// Whether it has round brackets, or is a shape.
    pub is_tuple: bool,
    pub(super) floats: Floats,
    depth: usize,
    /// How many items it holds at all depths. Naming a list and repeating the name multiplies it.
    weight: usize,
}

#[allow(missing_docs)]
impl<'g> Item<'g> {
    pub fn list(items: Vec<Item<'g>>, is_tuple: bool) -> Result<Item<'g>> {
        let depth = |item: &Item| if let Item::List(list) = item { list.depth } else { 0 };
        let depth = 1 + items.iter().map(depth).max().unwrap_or(0);
        if depth > MAX_RANK {
            return Err(Error::graph(format!(
                "this list is beyond the limit of {MAX_RANK} levels"
            )));
        }
        let weight = items.len() + items.iter().map(Item::weight).sum::<usize>();
        Ok(Item::List(Rc::new(List { floats: Floats::of(&items), items, is_tuple, depth, weight })))
    }

    pub fn is_tensor(&self) -> bool {
        matches!(self, Item::Value(_) | Item::Untyped { .. })
    }

    /// How many other items it holds.
    pub fn weight(&self) -> usize {
        if let Item::List(list) = self { list.weight } else { 0 }
    }

    pub fn from_dim(dim: Dim) -> Item<'g> {
        dim.as_constant().map_or(Item::Size(dim), |n| Item::Literal(Literal::Int(n.into())))
    }

    pub fn from_shape(shape: Vec<Dim>) -> Result<Item<'g>> {
        Item::list(shape.into_iter().map(Item::from_dim).collect(), true)
    }

    pub fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let found = match self {
            Item::Value(value) | Item::Untyped { single: value, .. } => {
                format!("the tensor {value}")
            }
            Item::Literal(Literal::Bool(value)) => value.to_string(),
            Item::Literal(Literal::Int(value)) => value.to_string(),
            Item::Literal(Literal::Float(value)) => format!("{value:?}"),
            Item::Size(dim) => format!("the size {dim}"),
            Item::List(_) => "a list".into(),
            Item::Type(dtype) => format!("the type {dtype}"),
            Item::Text(text) => format!("{text:?}"),
            Item::None => "None".into(),
        };
        Err(Error::graph(format!("expected {wanted}, found {found}")))
    }

    pub fn operand(&self) -> Result<Operand<'g>> {
        Ok(Operand(match self {
            Item::Value(value) | Item::Untyped { single: value, .. } => Kind::Value(*value),
            Item::Literal(literal) => Kind::Literal(*literal),
            Item::Size(dim) => Kind::Size(dim.clone()),
            Item::List(_) => self.array()?,
            _ => return self.unexpected("a tensor or a number"),
        }))
    }

    fn array(&self) -> Result<Kind<'g>> {
        let (mut shape, mut level) = (Vec::new(), vec![self]);
        while let Some(Item::List(first)) = level.first() {
            shape.push(first.items.len());
            let rows = level.iter().map(|item| match item {
                Item::List(list) if list.items.len() == first.items.len() => Ok(&list.items),
                _ => Err(Error::graph("the rows of an array literal must have one length")),
            });
            level = rows.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        }
        let literals = level.iter().map(|item| match item {
            Item::Literal(literal) => Ok(*literal),
            _ => item.unexpected("a number in an array literal (stack joins tensors)"),
        });
        Ok(Kind::List(shape, literals.collect::<Result<_>>()?))
    }

    fn as_int(&self) -> Option<i64> {
        let Item::Literal(Literal::Int(n)) = self else { return None };
        Some((*n).clamp(-i128::from(i64::MAX), i64::MAX.into()) as i64)
    }

    pub fn int(&self) -> Result<i64> {
        self.as_int().map_or_else(|| self.unexpected("a whole number"), Ok)
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Item::Literal(Literal::Int(n)) => Some(*n as f64),
            Item::Literal(Literal::Float(x)) => Some(*x),
            _ => None,
        }
    }

    pub fn float(&self) -> Result<f64> {
        self.as_float().map_or_else(|| self.unexpected("a number"), Ok)
    }

    pub fn flag(&self) -> Result<bool> {
        match self {
            Item::Literal(Literal::Bool(flag)) => Ok(*flag),
            _ => self.unexpected("true or false"),
        }
    }

    pub fn text(&self) -> Result<Rc<str>> {
        match self {
            Item::Text(text) => Ok(text.clone()),
            _ => self.unexpected("a string"),
        }
    }

    pub fn as_dim(&self) -> Option<Dim> {
        if let Item::Size(dim) = self { Some(dim.clone()) } else { self.as_int().map(Dim::from) }
    }

    pub fn dim(&self) -> Result<Dim> {
        self.as_dim().map_or_else(|| self.unexpected("a whole number or a size"), Ok)
    }

    pub fn dtype(&self) -> Result<DType> {
        match self {
            Item::Type(dtype) => Ok(*dtype),
            Item::Text(text) => dtype_named(text),
            _ => self.unexpected("a type such as f32"),
        }
    }

    /// The subscript that has colons between these parts.
    pub fn subscript(builder: &'g Builder, parts: &[Item<'g>]) -> Result<Subscript<'g>> {
        let given = |i: usize| parts.get(i).filter(|item| !matches!(item, Item::None));
        let dim = |i: usize| given(i).map(Item::dim).transpose();
        match parts {
            [Item::None] => Ok(Subscript::NewAxis),
            // NumPy reads a lone tuple as several subscripts, and a list as positions on one axis.
            [Item::List(list)] if list.is_tuple => {
                Err(Error::graph("a tuple as a subscript is ambiguous; write x[a, b] or x[[a, b]]"))
            }
            [item] if item.is_tensor() || matches!(item, Item::List(_)) => {
                Ok(Subscript::Take(builder.to_tensor(item.operand()?)?))
            }
            [item] => Ok(Subscript::Index(item.dim()?)),
            _ => Ok(Subscript::slice(dim(0)?, dim(1)?, given(2).map_or(Ok(1), Item::int)?)),
        }
    }

    /// Reads each item of a list, or a lone item as a list of one.
    pub fn each<T>(&self, read: impl Fn(&Item<'g>) -> Result<T>) -> Result<Vec<T>> {
        match self {
            Item::List(list) => list.items.iter().map(read).collect(),
            _ => Ok(vec![read(self)?]),
        }
    }
}

/// Both spellings of every type.
pub(super) fn type_names<'a>() -> impl Iterator<Item = &'a str> {
    DType::ALL.iter().flat_map(|dtype| [dtype.name(), dtype.numpy_name()])
}

pub(super) fn dtype_named(word: &str) -> Result<DType> {
    DType::from_name(word).ok_or_else(|| {
        let mut hint = did_you_mean(word, type_names());
        if hint.is_empty() {
            let all: Vec<_> = DType::ALL.iter().map(|dtype| dtype.name()).collect();
            hint = format!("; the types are {}", all.join(", "));
        }
        Error::graph(format!("`{}` is not a type{hint}", word.escape_debug()))
    })
}
