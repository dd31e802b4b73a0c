//! Parses `for`, `while` and `if`. The names that a block assigns, and that had a value before it,
//! are its state. Its other names end with it.

use super::item::Item;
use super::lex::Token;
use super::parse::Parser;
use crate::slice::count;
use crate::{Dim, Error, Result, Value, name};

/// Whether a statement that begins with these two tokens opens a block. `for` and `while` can also
/// be the names of values.
pub(super) fn opens_block(first: Token, second: Token) -> bool {
    match (first, second) {
        (Token::Name("for"), Token::Name(_)) | (Token::Name("if"), _) => true,
        (Token::Name("while"), Token::Symbol(symbol)) => ["(", "-", "+", "~"].contains(&symbol),
        (Token::Name("while"), second) => matches!(second, Token::Name(_) | Token::Number(_)),
        _ => false,
    }
}

fn closes_block(first: Token, second: Token) -> bool {
    matches!((first, second), (Token::Name("end"), Token::End(_)) | (Token::Name("else"), _))
}

impl<'a, 'g> Parser<'a, 'g> {
    pub(super) fn block(&mut self) -> Result<()> {
        let (offset, [own, otherwise]) = (self.here(), self.assigned_ahead());
        let mut state = own.clone();
        state.retain(|name| self.scope.contains_key(name));
        match self.advance() {
            Token::Name("for") => self.for_block(&state, offset)?,
            Token::Name("while") => self.while_block(state, offset)?,
            _ => self.if_block(state, [own, otherwise], offset)?,
        }
        if self.peek(0) != Token::Name("end") {
            return self.unexpected("`end`");
        }
        self.advance();
        Ok(())
    }

    /// The names that the block which begins here assigns, before its `else` and after.
    fn assigned_ahead(&self) -> [Vec<&'a str>; 2] {
        let mut lexer = self.lexer.clone();
        let later = std::iter::repeat_with(|| lexer.next().0);
        let mut tokens = [self.peek(0), self.peek(1)].into_iter().chain(later);
        let (mut names, mut side, mut depth) = ([Vec::new(), Vec::new()], 0, 0);
        let mut seen = rustc_hash::FxHashSet::default();
        loop {
            let mut line = Vec::new();
            for token in tokens.by_ref() {
                line.push(token);
                match token {
                    Token::End(_) => break,
                    Token::Finish => return names,
                    _ => {}
                }
            }
            match line[..] {
                [first, second, ..] if opens_block(first, second) => depth += 1,
                [Token::Name("else"), ..] => side |= usize::from(depth == 1),
                [Token::Name("end"), Token::End(_)] if depth == 1 => return names,
                [Token::Name("end"), Token::End(_)] => depth -= 1,
                _ => {
                    for pair in line.chunks(2) {
                        let [Token::Name(name), Token::Symbol(after)] = *pair else { break };
                        names[side].extend(seen.insert((side, name)).then_some(name));
                        if after != "," {
                            break;
                        }
                    }
                }
            }
        }
    }

    fn for_block(&mut self, state: &[&'a str], offset: usize) -> Result<()> {
        let (index, place) = self.target()?;
        for word in ["in", "range"] {
            if self.peek(0) != Token::Name(word) {
                return self.unexpected(&format!("`{word}`"));
            }
            self.advance();
        }
        self.expect("(")?;
        let bounds = self.separated(")", |parser| {
            let (offset, item) = (parser.here(), parser.expression()?);
            parser.at(offset, item.dim())
        })?;
        let (start, stop, step) = match &bounds[..] {
            [stop] => (Dim::default(), stop, Some(1)),
            [start, stop] => (start.clone(), stop, Some(1)),
            [start, stop, step] => (start.clone(), stop, step.as_constant()),
            _ => {
                return self
                    .fail(offset, "range takes a stop, or a start, a stop and a step".into());
            }
        };
        let Some(step) = step.filter(|step| (1..1 << 31).contains(&step.abs())) else {
            return self
                .fail(offset, "a range's step must be a number other than 0, below 2^31".into());
        };
        let first = self.tensors(state, offset)?;
        let trip = self.builder.begin_for(Some(&name::read(index)?), count(&start, stop, step));
        let outer = (self.scope.clone(), self.sizes.clone());
        self.name_size(index, place, Item::from_dim(trip * step + start))?;
        self.carry(state, first)?;
        self.body(offset)?;
        let next = self.tensors(state, offset)?;
        (self.scope, self.sizes) = outer;
        self.end(state, &next, offset)
    }

    fn while_block(&mut self, mut state: Vec<&'a str>, offset: usize) -> Result<()> {
        // A condition that is a part of the state needs no second place in it.
        let is_condition =
            |&name: &&str| [self.peek(0), self.peek(1)] == [Token::Name(name), Token::Symbol(":")];
        let own = state.iter().position(is_condition);
        state[..own.map_or(0, |place| place + 1)].rotate_right(usize::from(own.is_some()));
        let condition = (self.lexer.clone(), self.ahead);
        let (begins, first) = (self.condition()?, self.tensors(&state, offset)?);
        let outer = (self.scope.clone(), self.sizes.clone());
        self.builder.begin_while();
        own.is_none().then(|| self.builder.carry(begins));
        self.carry(&state, first)?;
        self.body(offset)?;
        let mut next = self.tensors(&state, offset)?;
        if own.is_none() {
            let after = (self.lexer.clone(), self.ahead);
            (self.lexer, self.ahead) = condition;
            next.insert(0, self.condition()?);
            (self.lexer, self.ahead) = after;
        }
        (self.scope, self.sizes) = outer;
        self.end(&state, &next, offset)
    }

    /// `assigned` has the names that each side assigns. One that both do needs no earlier value.
    fn if_block(
        &mut self,
        state: Vec<&'a str>,
        [own, mut assigned]: [Vec<&'a str>; 2],
        offset: usize,
    ) -> Result<()> {
        let is_new = |name: &&str| !self.scope.contains_key(name) && assigned.contains(name);
        let new = Vec::from_iter(own.into_iter().filter(is_new));
        assigned.retain(|name| self.scope.contains_key(name));
        let condition = self.condition()?;
        self.side(condition, &state, &new, offset)?;
        if self.peek(0) == Token::Name("else") {
            self.advance();
            self.side(!condition, &[assigned, new].concat(), &[], offset)?;
        }
        Ok(())
    }

    fn side(
        &mut self,
        condition: Value<'g>,
        state: &[&'a str],
        new: &[&'a str],
        offset: usize,
    ) -> Result<()> {
        let (first, outer) =
            (self.tensors(state, offset)?, (self.scope.clone(), self.sizes.clone()));
        self.builder.begin_if();
        let mut next = vec![self.builder.carry(condition)];
        self.carry(state, first)?;
        self.body(offset)?;
        next.extend(self.tensors(state, offset)?);
        for result in self.tensors(new, offset)? {
            self.builder.carry(self.builder.zeros(result, result.shape()));
            next.push(result);
        }
        (self.scope, self.sizes) = outer;
        self.end(&[state, new].concat(), &next, offset)
    }

    fn condition(&mut self) -> Result<Value<'g>> {
        let (offset, item) = (self.here(), self.expression()?);
        self.at(offset, item.operand().and_then(|operand| self.builder.to_tensor(operand)))
    }

    /// What the names now stand for.
    fn tensors(&self, names: &[&'a str], offset: usize) -> Result<Vec<Value<'g>>> {
        let tensor = |name: &&str| {
            let item = self.scope.get(name).filter(|item| !matches!(item, Item::List(_)));
            let operand = item.and_then(|item| item.operand().ok()).ok_or_else(|| {
                Error::graph(format!(
                    "`{name}` changes in this block, so it must be a tensor or a number"
                ))
            })?;
            self.builder.to_tensor(operand)
        };
        self.at(offset, names.iter().map(tensor).collect())
    }

    fn carry(&mut self, state: &[&'a str], first: Vec<Value<'g>>) -> Result<()> {
        let mut each = state.iter().zip(first);
        each.try_for_each(|(name, first)| {
            self.assign(name, Item::Value(self.builder.carry(first))).map(drop)
        })
    }

    /// From the colon up to `end` or `else`.
    fn body(&mut self, offset: usize) -> Result<()> {
        self.at(offset, Ok(()))?;
        self.expect(":")?;
        if !matches!(self.peek(0), Token::End(_)) {
            return self.unexpected("the end of the line");
        }
        while !closes_block(self.peek(0), self.peek(1)) {
            match (self.peek(0), self.peek(1)) {
                (Token::Finish, _) => return self.fail(offset, "this block has no `end`".into()),
                (Token::Name(word @ ("input" | "output")), Token::Name(_)) => {
                    return self.fail(self.here(), format!("an {word} cannot be in a block"));
                }
                _ => self.statement()?,
            }
        }
        Ok(())
    }

    /// `next` may begin with a condition, which has no name.
    fn end(&mut self, state: &[&'a str], next: &[Value<'g>], offset: usize) -> Result<()> {
        if state.is_empty() {
            let message =
                "this block changes no name that has a value before it, so it does nothing";
            return self.fail(offset, message.into());
        }
        let last = self.builder.end_loop(next);
        self.at(offset, Ok(()))?;
        let mut each = state.iter().zip(&last[next.len() - state.len()..]);
        each.try_for_each(|(name, &value)| self.assign(name, Item::Value(value)).map(drop))
    }
}
