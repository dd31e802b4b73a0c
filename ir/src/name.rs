//! What may name an input, an output or a size.

use crate::{DType, Error, Result};

pub(crate) fn starts(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub(crate) fn continues(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub(crate) fn check(name: &str) -> Result<()> {
    const RESERVED: &[&str] =
        &["true", "false", "True", "False", "None", "inf", "nan", "and", "or", "not", "if", "else"];
    if !name.starts_with(starts) || !name.chars().all(continues) {
        let name = name.escape_debug();
        Err(Error::graph(format!(
            "`{name}` is not a name: use letters, digits and `_`, and no digit first"
        )))
    } else if RESERVED.contains(&name) || DType::from_name(name).is_some() {
        Err(Error::graph(format!("`{name}` is a word of the language, and cannot be a name")))
    } else {
        Ok(())
    }
}
