//! What an expression of the language can stand for, and Python's arithmetic on plain numbers.

use std::rc::Rc;

use crate::build::{Kind, Literal, MAX_RANK};
use crate::{DType, Dim, Error, Operand, Result, Value};

#[derive(Clone)]
pub(super) enum Item<'g> {
    Value(Value<'g>),
    Literal(Literal),
    /// An expression over named sizes.
    Size(Dim),
    List(Rc<List<'g>>),
    Type(DType),
    Text(Rc<str>),
    None,
}

pub(super) struct List<'g> {
    pub items: Vec<Item<'g>>,
    depth: usize,
    /// How many items it holds at all depths. Naming a list and repeating the name multiplies it.
    weight: usize,
}

impl<'g> Item<'g> {
    pub fn list(items: Vec<Item<'g>>) -> Result<Item<'g>> {
        let inner = items
            .iter()
            .filter_map(|item| if let Item::List(list) = item { Some(list) } else { None });
        let (depth, weight) =
            inner.fold((1, items.len()), |(d, w), list| (d.max(list.depth + 1), w + list.weight));
        if depth > MAX_RANK || weight > 1 << 24 {
            return Err(Error::graph(format!("a list may be {MAX_RANK} deep and hold 2^24 items")));
        }
        Ok(Item::List(Rc::new(List { items, depth, weight })))
    }

    pub fn from_dim(dim: Dim) -> Item<'g> {
        dim.as_constant().map_or(Item::Size(dim), |n| Item::Literal(Literal::Int(n.into())))
    }

    pub fn from_shape(shape: Vec<Dim>) -> Result<Item<'g>> {
        Item::list(shape.into_iter().map(Item::from_dim).collect())
    }

    pub fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let found = match self {
            Item::Value(value) => format!("the tensor {value}"),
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
            Item::Value(value) => Kind::Value(*value),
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

    pub fn int(&self) -> Result<i64> {
        match self {
            Item::Literal(Literal::Int(n)) => {
                Ok((*n).clamp(-i128::from(i64::MAX), i64::MAX.into()) as i64)
            }
            _ => self.unexpected("a whole number"),
        }
    }

    pub fn float(&self) -> Result<f64> {
        match self {
            Item::Literal(Literal::Int(n)) => Ok(*n as f64),
            Item::Literal(Literal::Float(x)) => Ok(*x),
            _ => self.unexpected("a number"),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self {
            Item::Literal(Literal::Bool(flag)) => Ok(*flag),
            _ => self.unexpected("true or false"),
        }
    }

    pub fn dim(&self) -> Result<Dim> {
        match self {
            Item::Size(dim) => Ok(dim.clone()),
            _ => self.int().map(Dim::from).or_else(|_| self.unexpected("a whole number or a size")),
        }
    }

    pub fn dtype(&self) -> Result<DType> {
        match self {
            Item::Type(dtype) => Ok(*dtype),
            Item::Text(text) if let Some(dtype) = DType::from_name(text) => Ok(dtype),
            _ => self.unexpected("a type such as f32"),
        }
    }

    /// Reads each item of a list, or a lone item as a list of one.
    pub fn each<T>(&self, read: impl Fn(&Item<'g>) -> Result<T>) -> Result<Vec<T>> {
        match self {
            Item::List(list) => list.items.iter().map(read).collect(),
            _ => Ok(vec![read(self)?]),
        }
    }

    /// An operator on numbers and sizes. Its result still takes the type of a tensor beside it.
    pub fn arithmetic(&self, symbol: &str, other: &Item) -> Option<Result<Item<'g>>> {
        if let (Item::Literal(Literal::Int(a)), Item::Literal(Literal::Int(b))) = (self, other) {
            let whole = whole_arithmetic(symbol, *a, *b);
            if let Some(result) = whole {
                let overflow =
                    || Error::graph(format!("{a} {symbol} {b} is too large for a whole number"));
                return Some(result.map(|n| Item::Literal(Literal::Int(n))).ok_or_else(overflow));
            }
        }
        if let (Ok(a), Ok(b)) = (self.float(), other.float()) {
            let result = match symbol {
                "+" => a + b,
                "-" => a - b,
                "*" => a * b,
                "/" => a / b,
                "**" => crate::math::Function::Pow.eval_f64(&[a, b]),
                _ => return None,
            };
            return Some(Ok(Item::Literal(Literal::Float(result))));
        }
        let (a, b) =
            (self.dim().ok().filter(Dim::is_tame)?, other.dim().ok().filter(Dim::is_tame)?);
        let result = match (symbol, b.as_constant()) {
            ("+", _) => a + b,
            ("-", _) => a - b,
            ("*", _) => a * b,
            ("//", Some(by @ 1..)) => a.floor_div(by),
            ("//", None) => a.exact_div(&b)?,
            ("%", Some(by @ 1..)) => &a - &(a.floor_div(by) * by),
            ("**", Some(2)) => &a * &a,
            _ => return None,
        };
        result.is_tame().then(|| Ok(Item::from_dim(result)))
    }
}

/// `None` where the result is no whole number, and `Some(None)` where it overflows.
fn whole_arithmetic(symbol: &str, a: i128, b: i128) -> Option<Option<i128>> {
    let quotient = || {
        if b == 0 {
            Some(0)
        } else {
            a.checked_mul(b.signum())?.checked_div_euclid(b.checked_abs()?)
        }
    };
    let power = |base: i128| base.checked_pow(b.try_into().ok()?);
    Some(match symbol {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => quotient(),
        "%" if b == 0 => Some(0),
        "%" => quotient().and_then(|q| a.checked_sub(q.checked_mul(b)?)),
        "**" if b >= 0 => power(a),
        "<<" if b >= 0 => power(2).and_then(|scale| a.checked_mul(scale)),
        ">>" if b >= 0 => Some(a >> b.min(127)),
        "&" => Some(a & b),
        "|" => Some(a | b),
        "^" => Some(a ^ b),
        _ => return None,
    })
}
