//! Turns users' names into identifiers that are recognisable, unique, and mean nothing to a driver.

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

#[derive(Default)]
pub(super) struct Names {
    taken: FxHashSet<String>,
    counts: FxHashMap<String, usize>,
}

impl Names {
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
