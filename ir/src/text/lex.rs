//! Splits text into tokens. As in Python, a line goes on inside brackets and after a backslash.

use crate::build::Literal;
use crate::{Error, Location, Result, name};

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

/// An error at a byte offset of the text.
pub(super) fn located(text: &str, offset: usize, error: Error) -> Error {
    let before = text[..offset].replace("\r\n", "\n");
    let lines: Vec<&str> = before.split(['\n', '\r']).collect();
    error.at(Location { line: lines.len(), column: lines[lines.len() - 1].chars().count() + 1 })
}

/// The tokens with their byte offsets. The last two are `End` and `Finish`.
pub(super) fn lex(text: &str) -> Result<Vec<(Token<'_>, usize)>> {
    let (mut tokens, mut open, mut comment, mut at) = (Vec::new(), Vec::new(), "", 0);
    let fail = |offset, message: String| Err(located(text, offset, Error::graph(message)));
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        let until = |stop: &dyn Fn(char) -> bool| &rest[..rest.find(stop).unwrap_or(rest.len())];
        let (token, length) = match c {
            '\n' | '\r' | ';' if open.is_empty() => {
                (Some(Token::End(std::mem::take(&mut comment))), 1)
            }
            _ if c.is_whitespace() => (None, c.len_utf8()),
            '#' => {
                let line = until(&|c| c == '\n' || c == '\r');
                comment = if open.is_empty() { line } else { "" };
                (None, line.len())
            }
            '\\' if rest[1..].starts_with("\r\n") => (None, 3),
            '\\' if rest[1..].starts_with(['\n', '\r']) => (None, 2),
            '`' => match quoted_name(rest) {
                Ok((spelling, length)) => (Some(Token::Name(spelling)), length),
                Err(error) => return Err(located(text, at, error)),
            },
            '"' | '\'' => {
                match rest[1..].find([c, '\n']).filter(|&end| rest[1 + end..].starts_with(c)) {
                    Some(end) => (Some(Token::Text(&rest[1..=end])), end + 2),
                    None => return fail(at, "this quote is never closed".into()),
                }
            }
            _ if rest
                .strip_prefix('.')
                .unwrap_or(rest)
                .starts_with(|c: char| c.is_ascii_digit()) =>
            {
                let word = number_text(rest);
                match number(word) {
                    Some(literal) => (Some(Token::Number(literal)), word.len()),
                    None => {
                        return fail(at, format!("`{word}` is not a number that kfuse can read"));
                    }
                }
            }
            _ if name::starts(c) => {
                let word = until(&|c| !name::continues(c));
                (Some(Token::Name(word)), word.len())
            }
            _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                Some(symbol) => (Some(Token::Symbol(symbol)), symbol.len()),
                None => {
                    return fail(
                        at,
                        format!("unexpected character `{}` (U+{:04X})", c.escape_debug(), c as u32),
                    );
                }
            },
        };
        match c {
            '(' | '[' => open.push((c, at)),
            ')' | ']' => _ = open.pop(),
            _ => {}
        }
        tokens.extend(token.map(|token| (token, at)));
        at += length;
    }
    if let Some((bracket, offset)) = open.pop() {
        return fail(offset, format!("this `{bracket}` is never closed"));
    }
    tokens.extend([(Token::End(comment), at), (Token::Finish, at)]);
    Ok(tokens)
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
