//! Parses statements, building the graph as it goes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::opens_block;
use super::item::{Item, dtype_named};
use super::lex::{Lexer, Token};
use super::precision::{Floats, evaluate};
use crate::float_mode::in_default_mode;
use crate::limits::MAX_COPIED_ITEMS;
use crate::suggest::did_you_mean;
use crate::{Builder, Error, Graph, Result, name};

pub(super) struct Parser<'a, 'g> {
    text: &'a str,
    pub lexer: Lexer<'a>,
    /// The next two tokens, with their byte offsets.
    pub ahead: [(Token<'a>, usize); 2],
    pub builder: &'g Builder,
    pub scope: FxHashMap<&'a str, Item<'g>>,
    pub sizes: FxHashSet<&'a str>,
    /// Inside an input's brackets, a new name declares a size.
    pub declaring: bool,
    pub nesting: usize,
    /// How many more items the uses of named lists may come to.
    copies_left: usize,
}

impl Graph {
    /// Reads a graph in the `.kf` language. An error says at which line and column.
    pub fn parse(text: &str) -> Result<Graph> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let (builder, mut lexer) = (Builder::new(), Lexer::new(text));
        let mut parser = Parser {
            text,
            ahead: [lexer.next(), lexer.next()],
            lexer,
            builder: &builder,
            scope: FxHashMap::default(),
            sizes: FxHashSet::default(),
            declaring: false,
            nesting: 0,
            copies_left: MAX_COPIED_ITEMS + text.len(),
        };
        let parsed = in_default_mode(|| parser.statements());
        parser.lexer.finish().and(parsed).and_then(|()| builder.finish())
    }
}

impl std::str::FromStr for Graph {
    type Err = Error;
    fn from_str(text: &str) -> Result<Graph> {
        Graph::parse(text)
    }
}

impl<'a, 'g> Parser<'a, 'g> {
    pub fn peek(&self, ahead: usize) -> Token<'a> {
        self.ahead[ahead].0
    }

    /// The byte offset of the next token.
    pub fn here(&self) -> usize {
        self.ahead[0].1
    }

    pub fn advance(&mut self) -> Token<'a> {
        let [(token, _), next] = self.ahead;
        self.ahead = [next, self.lexer.next()];
        token
    }

    pub fn eat(&mut self, symbol: &'static str) -> bool {
        let found = self.peek(0) == Token::Symbol(symbol);
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, symbol: &'static str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { self.unexpected(&format!("`{symbol}`")) }
    }

    pub fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let hint = match self.peek(0) {
            Token::Name("and" | "or" | "not") => "; on tensors, write `&`, `|` and `~`",
            Token::Name("if") => "; write where(condition, a, b)",
            _ => "",
        };
        self.fail(self.here(), format!("expected {wanted}, found {}{hint}", self.peek(0)))
    }

    pub fn fail<T>(&self, offset: usize, message: String) -> Result<T> {
        self.at(offset, Err(Error::graph(message)))
    }

    /// Places the builder's fault, or else the result's, at `offset`.
    pub fn at<T>(&self, offset: usize, result: Result<T>) -> Result<T> {
        let result = self.builder.take_error().map_or(result, Err);
        result.map_err(|error| error.at(self.text, offset))
    }

    /// Counts a use of `item`. A list may hold another many times, so a few lines can name a huge one.
    pub fn copied(&mut self, item: Item<'g>) -> Result<Item<'g>> {
        self.copies_left = self.copies_left.checked_sub(item.weight()).ok_or_else(|| {
            Error::graph(format!(
                "the uses of named lists are beyond the limit of {MAX_COPIED_ITEMS} items; \
                 name a tensor instead, with asarray"
            ))
        })?;
        Ok(item)
    }

    fn statements(&mut self) -> Result<()> {
        while self.peek(0) != Token::Finish {
            self.statement()?;
        }
        Ok(())
    }

    pub fn statement(&mut self) -> Result<()> {
        match (self.peek(0), self.peek(1)) {
            (Token::End(_), _) => {}
            (first, second) if opens_block(first, second) => self.block()?,
            (Token::Name(keyword @ ("input" | "output" | "size")), Token::Name(_)) => {
                self.advance();
                match keyword {
                    "input" => self.input()?,
                    "output" => self.output()?,
                    _ => self.size()?,
                }
            }
            (Token::Name(word), Token::Name(_))
                if let hint = did_you_mean(word, ["input", "output", "size"].into_iter())
                    && !hint.is_empty() =>
            {
                return self
                    .fail(self.here(), format!("`{word}` does not begin a statement{hint}"));
            }
            (Token::Name(_), Token::Symbol(",")) => _ = self.unpacking()?,
            (Token::Name(_), _) => _ = self.assignment()?,
            _ => return self.unexpected("`input`, `output` or an assignment"),
        }
        match self.peek(0) {
            Token::End(_) => _ = self.advance(),
            _ => return self.unexpected("the end of the line"),
        }
        Ok(())
    }

    /// A name that is about to be given a meaning.
    pub fn target(&mut self) -> Result<(&'a str, usize)> {
        let offset = self.here();
        let Token::Name(target) = self.peek(0) else { return self.unexpected("a name") };
        self.advance();
        self.at(offset, name::read(target))?;
        match self.sizes.contains(target) {
            true => self.fail(offset, format!("`{target}` is already the name of a size")),
            false => Ok((target, offset)),
        }
    }

    /// `size k`, which a call gives, or `size k = ...`.
    fn size(&mut self) -> Result<()> {
        let (size, offset) = self.target()?;
        if !self.eat("=") {
            return self.declare_size(size, offset).map(drop);
        }
        let (start, name) = (self.here(), name::read(size)?);
        let dim = match self.expression()? {
            Item::Value(value) => {
                Ok(value.unnamed_size().unwrap_or_else(|| value.as_size_named(&name)))
            }
            item => item.as_dim().map_or_else(|| item.unexpected("an integer scalar"), Ok),
        };
        let dim = self.at(start, dim)?;
        self.name_size(size, offset, Item::from_dim(dim))
    }

    pub fn declare_size(&mut self, size: &'a str, offset: usize) -> Result<Item<'g>> {
        let name = self.at(offset, name::read(size))?;
        let item = Item::Size(name.as_ref().into());
        self.name_size(size, offset, item.clone())?;
        self.builder.declare_size(&name);
        Ok(item)
    }

    pub fn name_size(&mut self, size: &'a str, offset: usize, item: Item<'g>) -> Result<()> {
        if self.scope.insert(size, item).is_some() {
            return self
                .fail(offset, format!("`{size}` already has a meaning, and cannot name a size"));
        }
        self.sizes.insert(size);
        Ok(())
    }

    fn input(&mut self) -> Result<()> {
        let (input, offset) = self.target()?;
        self.expect(":")?;
        let Token::Name(word) = self.peek(0) else { return self.unexpected("a type such as f32") };
        let dtype = self.at(self.here(), dtype_named(word))?;
        self.advance();
        self.expect("[")?;
        self.declaring = true;
        let shape = self.separated("]", |parser| {
            let (offset, item) = (parser.here(), parser.expression()?);
            parser.at(offset, item.dim())
        })?;
        self.declaring = false;
        if self.sizes.contains(input) {
            return self.fail(offset, format!("`{input}` names both a size and a tensor"));
        }
        let range = if let Token::End(comment) = self.peek(0) { range(comment) } else { None };
        if let Some((low, high)) =
            range.filter(|(low, high)| !(low <= high && (high - low).is_finite()))
        {
            return self.fail(
                offset,
                format!("the range {low}..{high} of `{input}` must be finite, and must not fall"),
            );
        }
        let value = self.builder.ranged_input(&name::read(input)?, dtype, shape, range);
        self.scope.insert(input, Item::Value(value));
        self.at(offset, Ok(()))
    }

    fn output(&mut self) -> Result<()> {
        let offset = self.here();
        let outputs = match (self.peek(0), self.peek(1)) {
            (Token::Name(output), Token::End(_)) => vec![(output, self.expression()?)],
            (_, Token::Symbol(",")) => self.unpacking()?,
            _ => vec![self.assignment()?],
        };
        outputs.into_iter().try_for_each(|(output, item)| {
            let output = self.at(offset, name::read(output))?;
            self.at(offset, item.operand().map(|operand| self.builder.output(&output, operand)))
        })
    }

    /// `a, b = ...`, which names each item of a list.
    fn unpacking(&mut self) -> Result<Vec<(&'a str, Item<'g>)>> {
        let mut targets = vec![self.target()?.0];
        while self.eat(",") {
            targets.push(self.target()?.0);
        }
        self.expect("=")?;
        let (offset, item) = (self.here(), self.expression()?);
        let count = targets.len();
        let Item::List(list) = &item else {
            return self.at(offset, item.unexpected(&format!("{count} values")));
        };
        if list.items.len() != count {
            return self
                .fail(offset, format!("expected {count} values, found {}", list.items.len()));
        }
        targets
            .into_iter()
            .zip(&list.items)
            .map(|(target, item)| self.assign(target, item.clone()))
            .collect()
    }

    fn assignment(&mut self) -> Result<(&'a str, Item<'g>)> {
        let (target, offset) = self.target()?;
        let bracket = self.here();
        let subscripts = self.eat("[").then(|| self.separated("]", Self::subscript)).transpose()?;
        let operator = self.here();
        let symbol = match self.peek(0) {
            Token::Symbol(symbol) if !["<=", ">=", "==", "!="].contains(&symbol) => {
                symbol.strip_suffix('=')
            }
            _ => None,
        };
        let Some(symbol) = symbol else { return self.unexpected("`=`") };
        self.advance();
        let mut item = self.expression()?;
        if !symbol.is_empty() {
            let mut left = self.lookup(target, offset)?;
            if let Some(subscripts) = &subscripts {
                left = self.subscripted(left, subscripts.clone(), bracket)?;
            }
            item = self.binary(symbol, operator, &left, &item)?;
        }
        if let Some(subscripts) = subscripts {
            let whole = self.lookup(target, offset)?;
            let updated = evaluate(self.builder, Floats::of([&whole, &item]), |double| {
                let Item::Value(whole) = whole.in_precision(double)? else {
                    return whole.unexpected("a tensor to update");
                };
                let part = item.in_precision(double)?.operand()?;
                Ok(Item::Value(whole.update(subscripts.clone(), part)))
            });
            item = self.at(bracket, updated)?;
        }
        self.assign(target, item)
    }

    pub fn assign(&mut self, target: &'a str, item: Item<'g>) -> Result<(&'a str, Item<'g>)> {
        let values = match item {
            Item::Value(value) => &[value][..],
            Item::Untyped { single, wide } => &[single, wide],
            _ => &[],
        };
        for value in values {
            value.named(&name::read(target)?);
        }
        self.scope.insert(target, item.clone());
        Ok((target, item))
    }

    /// Items with commas between them, up to and including `close`.
    pub fn separated<T>(
        &mut self,
        close: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && self.peek(0) != Token::Symbol(close) {
                return self.unexpected(&format!("`,` or `{close}`"));
            }
        }
        Ok(items)
    }
}

/// The bounds in a comment of the form `# in LOW..HIGH`.
fn range(comment: &str) -> Option<(f64, f64)> {
    let (low, high) =
        comment.strip_prefix('#')?.trim_start().strip_prefix("in")?.split_once("..")?;
    let high = high.split_whitespace().next()?.trim_end_matches([',', ';', ':']);
    Some((low.trim().parse().ok()?, high.parse().ok()?))
}
