//! Turns users' names into identifiers that are recognisable, unique, and mean nothing to a driver.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

/// Lower-case ASCII that begins with a letter. With a prefix or a number of ours it can be no
/// keyword, macro or built-in function.
pub(crate) fn identifier(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let text: String =
        words.collect::<Vec<_>>().join("_").to_ascii_lowercase().chars().take(32).collect();
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic()) && !text.starts_with("cl_");
    if plain { text } else { format!("v{text}") }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[derive(Default)]
pub(crate) struct Names {
    taken: FxHashSet<String>,
    counts: FxHashMap<String, usize>,
}

impl Names {
    /// The text with each of these names replaced by its rank among them.
    pub fn anonymous(&self, text: &str) -> String {
        let (mut ranks, mut result) = (FxHashMap::default(), String::with_capacity(text.len()));
        for piece in text.split_inclusive(|c| !is_in_word(c)) {
            let (word, rest) = piece.split_at(piece.trim_end_matches(|c| !is_in_word(c)).len());
            if self.taken.contains(word) {
                let next = ranks.len();
                _ = write!(result, "@{}{rest}", ranks.entry(word).or_insert(next));
            } else {
                result += piece;
            }
        }
        result
    }

    /// The name with a number.
    pub fn numbered(&mut self, name: &str) -> String {
        let base = identifier(name);
        loop {
            let count = self.counts.entry(base.clone()).or_default();
            *count += 1;
            let name = format!("{base}_{count}");
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }

    /// The name after a prefix, with a number only if that is taken.
    pub fn prefixed(&mut self, prefix: &str, name: &str) -> String {
        let name = format!("{prefix}_{}", identifier(name));
        if self.taken.insert(name.clone()) { name } else { self.numbered(&name) }
    }
}
