//! Parses expressions, with Python's precedence.

use super::item::{Item, type_names};
use super::lex::{Token, too_deep};
use super::parse::Parser;
use super::precision::{Floats, evaluate};
use super::{arithmetic, calls};
use crate::build::Literal;
use crate::limits::MAX_NESTING;
use crate::op::MapOp;
use crate::suggest::did_you_mean;
use crate::{DType, Error, Result, Subscript, position};

const CONSTANTS: [&str; 7] = ["true", "false", "inf", "nan", "pi", "None", "newaxis"];

const COMPARISON: usize = 0;
const LEVELS: &[&[&str]] = &[
    &["<", "<=", ">", ">=", "==", "!="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "@", "/", "//", "%"],
];

impl<'a, 'g> Parser<'a, 'g> {
    pub fn expression(&mut self) -> Result<Item<'g>> {
        self.operators(COMPARISON)
    }

    /// An expression whose operators are all at `least` or a tighter level.
    fn operators(&mut self, least: usize) -> Result<Item<'g>> {
        let (mut left, mut compared) = (self.unary()?, false);
        while let Token::Symbol(symbol) = self.peek(0)
            && let Some(level) = LEVELS.iter().position(|symbols| symbols.contains(&symbol))
            && level >= least
        {
            let offset = self.here();
            if level == COMPARISON && std::mem::replace(&mut compared, true) {
                return self
                    .fail(offset, "comparisons do not chain; write (a < b) & (b < c)".into());
            }
            self.advance();
            let right = self.operators(level + 1)?;
            left = self.binary(symbol, offset, &left, &right)?;
        }
        Ok(left)
    }

    pub fn binary(
        &self,
        symbol: &str,
        offset: usize,
        left: &Item<'g>,
        right: &Item<'g>,
    ) -> Result<Item<'g>> {
        let result = arithmetic::apply(symbol, left, right).transpose().unwrap_or_else(|| {
            // Python would join, repeat or compare whole lists.
            let has = |test: fn(&Item) -> bool| test(left) || test(right);
            if has(|item| matches!(item, Item::List(_)))
                && !has(|item| item.is_tensor())
                && (matches!(symbol, "+" | "*") || LEVELS[COMPARISON].contains(&symbol))
            {
                return Err(Error::graph(format!(
                    "`{symbol}` on a list is ambiguous; write asarray([...]) for a tensor"
                )));
            }
            let op =
                MapOp::all().filter(|op| *op != MapOp::Neg).find(|op| op.symbol() == Some(symbol));
            let other = if symbol == "@" { "matmul" } else { "pow" };
            self.apply(op.map_or(other, MapOp::name), vec![left.clone(), right.clone()])
        });
        self.at(offset, result)
    }

    fn apply(&self, function: &str, operands: Vec<Item<'g>>) -> Result<Item<'g>> {
        calls::call(self.builder, function, &operands, &[])
    }

    fn unary(&mut self) -> Result<Item<'g>> {
        let offset = self.here();
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return self.at(offset, Err(too_deep()));
        }
        let item = match self.peek(0) {
            Token::Symbol(symbol @ ("-" | "+" | "~")) => {
                self.advance();
                let result = match (symbol, self.unary()?) {
                    ("-", Item::Literal(Literal::Float(x))) => {
                        Ok(Item::Literal(Literal::Float(-x)))
                    }
                    ("-", Item::Literal(Literal::Int(n))) => {
                        Ok(Item::Literal(Literal::Int(n.saturating_neg())))
                    }
                    ("-", Item::Size(dim)) => Ok(Item::Size(-&dim)),
                    ("~", Item::Literal(Literal::Int(n))) => Ok(Item::Literal(Literal::Int(!n))),
                    ("+", item @ (Item::Literal(_) | Item::Size(_))) => Ok(item),
                    ("-", item) => self.apply("negative", vec![item]),
                    ("+", item) => self.apply("positive", vec![item]),
                    (_, item) => self.apply("bitwise_invert", vec![item]),
                };
                self.at(offset, result)?
            }
            _ => {
                let base = self.postfix()?;
                let offset = self.here();
                match self.eat("**") {
                    true => self
                        .unary()
                        .and_then(|exponent| self.binary("**", offset, &base, &exponent))?,
                    false => base,
                }
            }
        };
        self.nesting -= 1;
        Ok(item)
    }

    fn postfix(&mut self) -> Result<Item<'g>> {
        let mut item = self.atom()?;
        loop {
            let offset = self.here();
            if self.eat("[") {
                let subscripts = self.separated("]", Self::subscript)?;
                item = self.subscripted(item, subscripts, offset)?;
            } else if self.eat(".") {
                let Token::Name(member) = self.peek(0) else { return self.unexpected("a name") };
                self.advance();
                item = match self.eat("(") {
                    true => self.call(member, offset + 1, Some(item))?,
                    false => {
                        let read = |double| calls::attribute(&item.in_precision(double)?, member);
                        self.at(offset + 1, evaluate(self.builder, Floats::of([&item]), read))?
                    }
                };
            } else {
                return Ok(item);
            }
        }
    }

    /// `item[subscripts]`, whose bracket is at `offset`.
    pub fn subscripted(
        &mut self,
        item: Item<'g>,
        subscripts: Vec<Subscript<'g>>,
        offset: usize,
    ) -> Result<Item<'g>> {
        let result = match (&item, &subscripts[..]) {
            (Item::List(list), [Subscript::Index(index)]) if let Some(i) = index.as_constant() => {
                match position(i, list.items.len()) {
                    Some(place) => self.copied(list.items[place].clone()),
                    None => Err(Error::graph(format!(
                        "index {i} is out of range for a list of {}",
                        list.items.len()
                    ))),
                }
            }
            _ => self.copied(item).and_then(|item| {
                evaluate(self.builder, Floats::of([&item]), |double| {
                    let whole = self.builder.to_tensor(item.in_precision(double)?.operand()?)?;
                    Ok(Item::Value(whole.at(subscripts.clone())))
                })
            }),
        };
        self.at(offset, result)
    }

    pub fn subscript(&mut self) -> Result<Subscript<'g>> {
        let offset = self.here();
        if self.eat("...") {
            return Ok(Subscript::Ellipsis);
        }
        if matches!(self.peek(0), Token::Symbol("," | "]")) {
            return self.fail(offset, "expected a subscript".into());
        }
        let mut parts = vec![self.bound()?];
        while parts.len() < 3 && self.eat(":") {
            parts.push(self.bound()?);
        }
        self.at(offset, Item::subscript(self.builder, &parts))
    }

    fn bound(&mut self) -> Result<Item<'g>> {
        match self.peek(0) {
            Token::Symbol(":" | "," | "]") => Ok(Item::None),
            _ => self.expression(),
        }
    }

    fn atom(&mut self) -> Result<Item<'g>> {
        let (offset, token) = (self.here(), self.peek(0));
        if matches!(token, Token::End(_) | Token::Finish | Token::Name("not"))
            || matches!(token, Token::Symbol(symbol) if symbol != "(" && symbol != "[")
        {
            return self.unexpected("a value");
        }
        match self.advance() {
            Token::Number(literal) => Ok(Item::Literal(literal)),
            Token::Text(text) => Ok(Item::Text(text.into())),
            Token::Name(function) if self.eat("(") => self.call(function, offset, None),
            Token::Name(name) => self.lookup(name, offset),
            bracket => {
                let close = if bracket == Token::Symbol("(") { ")" } else { "]" };
                let mut comma = false;
                let mut items = self.separated(close, |parser| {
                    let item = parser.expression();
                    comma |= parser.peek(0) == Token::Symbol(",");
                    item
                })?;
                if close == ")" && !comma && items.len() == 1 {
                    Ok(items.remove(0))
                } else {
                    self.at(offset, Item::list(items, close == ")"))
                }
            }
        }
    }

    pub fn lookup(&mut self, name: &'a str, offset: usize) -> Result<Item<'g>> {
        Ok(match name {
            // A subscript counts what it uses of a list.
            _ if let Some(item) = self.scope.get(name).cloned() => match self.peek(0) {
                Token::Symbol("[") => item,
                _ => self.copied(item).or_else(|error| self.at(offset, Err(error)))?,
            },
            _ if self.declaring => self.declare_size(name, offset)?,
            _ if let Some(dtype) = DType::from_name(name) => Item::Type(dtype),
            "true" | "True" => Item::Literal(Literal::Bool(true)),
            "false" | "False" => Item::Literal(Literal::Bool(false)),
            "inf" => Item::Literal(Literal::Float(f64::INFINITY)),
            "nan" => Item::Literal(Literal::Float(f64::NAN)),
            "pi" => Item::Literal(Literal::Float(std::f64::consts::PI)),
            "None" | "newaxis" => Item::None,
            "np" | "numpy" | "xp" => {
                return self.fail(offset, format!("write functions without `{name}.`"));
            }
            _ => {
                // Any short name is near some type's.
                let built_in = type_names().chain(CONSTANTS).filter(|_| name.len() > 2);
                let hint = did_you_mean(name, self.scope.keys().copied().chain(built_in));
                return self.fail(offset, format!("`{name}` is not defined{hint}"));
            }
        })
    }

    /// A call, after its opening bracket. A method's receiver is its first argument.
    fn call(
        &mut self,
        function: &str,
        offset: usize,
        receiver: Option<Item<'g>>,
    ) -> Result<Item<'g>> {
        let method = receiver.is_some();
        let (mut positional, mut named) = (Vec::from_iter(receiver), Vec::new());
        self.separated(")", |parser| {
            if let (Token::Name(key), Token::Symbol("=")) = (parser.peek(0), parser.peek(1)) {
                parser.advance();
                parser.advance();
                named.push((key, parser.expression()?));
            } else if named.is_empty() {
                positional.push(parser.expression()?);
            } else {
                return parser.unexpected("a named argument, as those before it are");
            }
            Ok(())
        })?;
        // NumPy's methods take a shape spread over several arguments.
        if method && matches!(function, "reshape" | "transpose") && positional.len() > 2 {
            let spread = self.at(offset, Item::list(positional.split_off(1), true))?;
            positional.push(spread);
        }
        self.at(offset, calls::call(self.builder, function, &positional, &named))
    }
}
