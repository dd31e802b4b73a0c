//! Splits text into tokens. As in Python, a line goes on inside brackets and after a backslash.

use crate::build::Literal;
use crate::limits::MAX_NESTING;
use crate::{Error, Result, name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A word, or a name with its backticks, so that the name `inf` is not the number.
    Name(&'a str),
    Number(Literal),
    Text(&'a str),
    Symbol(&'static str),
    /// The end of a statement, with the comment that trails it.
    End(&'a str),
    Finish,
}

const SYMBOLS: &[&str] = &[
    "...", "**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+=", "-=",
    "*=", "/=", "%=", "&=", "|=", "^=", "@=", "+", "-", "*", "/", "%", "&", "|", "^", "~", "<",
    ">", "=", "(", ")", "[", "]", ",", ":", ".", "@",
];

pub(super) fn too_deep() -> Error {
    Error::graph(format!("an expression may nest {MAX_NESTING} deep; name a part of it"))
}

/// Gives one token at a time, as all of them at once would take many times the text's memory.
#[derive(Clone, Default)]
pub(super) struct Lexer<'a> {
    text: &'a str,
    at: usize,
    /// The offsets of the brackets that are open.
    open: Vec<usize>,
    comment: &'a str,
    /// Whether the text is over, or has a fault.
    outcome: Option<Result<()>>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Lexer { text, ..Lexer::default() }
    }

    /// The next token with its byte offset. From a fault on, and after the last `End`, it is `Finish`.
    pub fn next(&mut self) -> (Token<'a>, usize) {
        while self.outcome.is_none() {
            let start = self.at;
            match self.step() {
                Ok(Some(token)) => return (token, start),
                Ok(None) => {}
                Err(error) => self.outcome = Some(Err(error.at(self.text, self.at))),
            }
        }
        (Token::Finish, self.text.len())
    }

    /// The first fault in all of the text. It explains what the parser made of the tokens before it.
    pub fn finish(mut self) -> Result<()> {
        while self.next().0 != Token::Finish {}
        self.outcome.unwrap_or(Ok(()))
    }

    /// Passes a token or a gap. At a fault, `at` is its place.
    fn step(&mut self) -> Result<Option<Token<'a>>> {
        let rest = &self.text[self.at..];
        let Some(c) = rest.chars().next() else {
            if let Some(bracket) = self.open.pop() {
                self.at = bracket;
                let bracket = &self.text[bracket..=bracket];
                return Err(Error::graph(format!("this `{bracket}` is never closed")));
            }
            self.outcome = Some(Ok(()));
            return Ok(Some(Token::End(self.comment)));
        };
        let (token, length) = match c {
            '\n' | '\r' | ';' if self.open.is_empty() => {
                (Some(Token::End(std::mem::take(&mut self.comment))), 1)
            }
            // Joining files leaves their byte-order marks in the middle.
            _ if c.is_whitespace() || c == '\u{feff}' => (None, c.len_utf8()),
            '#' => {
                let line = until(rest, |c| c == '\n' || c == '\r');
                self.comment = if self.open.is_empty() { line } else { "" };
                (None, line.len())
            }
            '\\' if let Some(length) = continuation(rest) => (None, length),
            _ => word_or_symbol(rest, c).map(|(token, length)| (Some(token), length))?,
        };
        match c {
            '(' | '[' if self.open.len() > MAX_NESTING => return Err(too_deep()),
            '(' | '[' => self.open.push(self.at),
            ')' | ']' => _ = self.open.pop(),
            _ => {}
        }
        self.at += length;
        Ok(token)
    }
}

fn until(text: &str, stop: impl Fn(char) -> bool) -> &str {
    &text[..text.find(stop).unwrap_or(text.len())]
}

/// The length of the backslash that `text` begins with and of the end of its line, if only blanks
/// are between.
fn continuation(text: &str) -> Option<usize> {
    let end = text[1..].trim_start_matches([' ', '\t']);
    let next = end.strip_prefix("\r\n").or(end.strip_prefix(['\n', '\r']))?;
    Some(text.len() - next.len())
}

/// The token that `text` begins with, and its length. `first` is its first character.
fn word_or_symbol(text: &str, first: char) -> Result<(Token<'_>, usize)> {
    let fail = |message: String| Err(Error::graph(message));
    match first {
        '`' => quoted_name(text).map(|(spelling, length)| (Token::Name(spelling), length)),
        '"' | '\'' => match until(&text[1..], |c| [first, '\n', '\r'].contains(&c)) {
            inside if text[1 + inside.len()..].starts_with(first) => {
                Ok((Token::Text(inside), inside.len() + 2))
            }
            _ => fail("this quote is never closed".into()),
        },
        _ if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) => {
            let word = number_text(text);
            match number(word) {
                Some(literal) => Ok((Token::Number(literal), word.len())),
                None => fail(format!("`{word}` is not a number that kfuse can read")),
            }
        }
        _ if name::starts(first) => {
            let word = until(text, |c| !name::continues(c));
            Ok((Token::Name(word), word.len()))
        }
        _ => match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => {
                let (shown, code) = (first.escape_debug(), first as u32);
                // Every other byte of ASCII is 0 in UTF-16.
                let hint = if first == '\0' { "; save the graph as UTF-8" } else { "" };
                fail(format!("unexpected character `{shown}` (U+{code:04X}){hint}"))
            }
        },
    }
}

/// The one spelling of the quoted name that `text` begins with, and its length there.
fn quoted_name(text: &str) -> Result<(&str, usize)> {
    let (name, length) = name::unquote(text)?;
    let (spelling, forms) = (name::spell(&name), [&text[..length], &text[1..length - 1]]);
    match forms.into_iter().find(|form| *form == spelling) {
        Some(form) => Ok((form, length)),
        None => Err(Error::graph(format!("write this name as {spelling}"))),
    }
}

fn number_text(text: &str) -> &str {
    let ends = |&(i, c): &(usize, char)| {
        let exponent_sign =
            matches!(c, '+' | '-') && text[..i].ends_with(['e', 'E']) && !text.starts_with("0x");
        !(name::continues(c) || c == '.' || exponent_sign)
    };
    &text[..text.char_indices().find(ends).map_or(text.len(), |(i, _)| i)]
}

fn number(word: &str) -> Option<Literal> {
    let digits = word.replace('_', "");
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2)];
    if let Some((digits, radix)) =
        radixes.iter().find_map(|(prefix, r)| Some((digits.strip_prefix(prefix)?, *r)))
    {
        i128::from_str_radix(digits, radix).ok().map(Literal::Int)
    } else if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        digits.parse().ok().map(Literal::Int)
    } else {
        digits.parse().ok().map(Literal::Float)
    }
}

impl std::fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Token::Name(text) if text.starts_with('`') => f.write_str(text),
            Token::Name(text) | Token::Symbol(text) => write!(f, "`{text}`"),
            Token::Number(_) => f.write_str("a number"),
            Token::Text(_) => f.write_str("a string"),
            Token::End(_) | Token::Finish => f.write_str("the end of the line"),
        }
    }
}
