//! The names of inputs, outputs and sizes. Any text but the empty one is a name; in a graph's text,
//! one that is not a plain word stands between backticks.

use std::borrow::Cow;

use crate::limits::MAX_NAME_BYTES;
use crate::{DType, Error, Result};

const QUOTE: char = '`';

pub(crate) fn starts(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub(crate) fn continues(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub(crate) fn check(name: &str) -> Result<()> {
    match name.len() {
        0 => Err(Error::graph("a name cannot be empty")),
        1..=MAX_NAME_BYTES => Ok(()),
        bytes => Err(Error::graph(format!(
            "a name of {bytes} bytes is beyond the limit of {MAX_NAME_BYTES}"
        ))),
    }
}

fn is_reserved(word: &str) -> bool {
    const RESERVED: &[&str] =
        &["true", "false", "True", "False", "None", "inf", "nan", "and", "or", "not", "if", "else"];
    RESERVED.contains(&word) || DType::from_name(word).is_some()
}

/// The one way to write `name` in a graph's text.
pub(crate) fn spell(name: &str) -> Cow<'_, str> {
    if name.starts_with(starts) && name.chars().all(continues) && !is_reserved(name) {
        return name.into();
    }
    let mut text = String::from(QUOTE);
    for c in name.chars() {
        match c {
            QUOTE | '\\' => text.extend(['\\', c]),
            _ if c.is_control() => text.extend(c.escape_unicode()),
            _ => text.push(c),
        }
    }
    text.push(QUOTE);
    text.into()
}

/// The name that a word or a quoted name of the text stands for.
pub(crate) fn read(spelling: &str) -> Result<Cow<'_, str>> {
    if spelling.starts_with(QUOTE) {
        Ok(unquote(spelling)?.0.into())
    } else if is_reserved(spelling) {
        Err(Error::graph(format!("`{spelling}` is a word of the language, and cannot be a name")))
    } else {
        check(spelling).map(|()| spelling.into())
    }
}

/// The quoted name that `text` begins with, and its length there.
pub(crate) fn unquote(text: &str) -> Result<(String, usize)> {
    let (mut name, mut rest) = (String::new(), &text[1..]);
    loop {
        let mut chars = rest.chars();
        let (c, after) = match chars.next() {
            None | Some('\n' | '\r') => return Err(Error::graph("this backtick is never closed")),
            Some(QUOTE) => return check(&name).map(|()| (name, text.len() - rest.len() + 1)),
            Some('\\') => escape(chars.as_str()).ok_or_else(|| {
                Error::graph(r"the escapes in a name are \\, \` and the likes of \u{a}")
            })?,
            Some(c) => (c, chars.as_str()),
        };
        name.push(c);
        rest = after;
    }
}

/// The character that is meant by what follows a backslash, and the text after that.
fn escape(text: &str) -> Option<(char, &str)> {
    if let Some(rest) = text.strip_prefix([QUOTE, '\\']) {
        return Some((text.chars().next()?, rest));
    }
    let (digits, rest) = text.strip_prefix("u{")?.split_once('}')?;
    Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest))
}
