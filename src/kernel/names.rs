//! Turns users' names into identifiers that are recognisable, unique, and mean nothing to a driver.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Variable;

/// Lower-case ASCII that begins with a letter. With a prefix or a number of ours it can be no
/// keyword, macro or built-in function.
pub(crate) fn identifier(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let text: String =
        words.collect::<Vec<_>>().join("_").to_ascii_lowercase().chars().take(32).collect();
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic()) && !text.starts_with("cl_");
    if plain { text } else { format!("v{text}") }
}

/// The parameter for a graph's named size with this number. No variable can have its name: those
/// end in `_` and a number, or begin with a prefix that this never does.
pub(crate) fn size_name(size: &str, number: usize) -> String {
    let name = identifier(size);
    match name.split('_').next() {
        Some("in" | "out") => format!("v{name}_size{number}"),
        _ if name == size => format!("{name}_size"),
        _ => format!("{name}_size{number}"),
    }
}

/// What a kernel's variables are called. That changes nothing that it does.
#[derive(Default)]
pub(crate) struct Names {
    names: SecondaryMap<Variable, String>,
    taken: FxHashSet<String>,
    counts: FxHashMap<String, usize>,
}

impl Names {
    /// Calls a variable by a name and a number.
    pub(super) fn numbered(&mut self, variable: Variable, name: &str) {
        let base = identifier(name);
        self.names[variable] = loop {
            let count = self.counts.entry(base.clone()).or_default();
            *count += 1;
            let name = format!("{base}_{count}");
            if self.taken.insert(name.clone()) {
                break name;
            }
        };
    }

    /// Calls it by a prefix of ours and a name, with a number only if that is taken.
    pub(super) fn prefixed(&mut self, variable: Variable, prefix: &str, name: &str) {
        let name = format!("{prefix}_{}", identifier(name));
        match self.taken.insert(name.clone()) {
            true => self.names[variable] = name,
            false => self.numbered(variable, &name),
        }
    }
}

impl std::ops::Index<Variable> for Names {
    type Output = str;
    fn index(&self, variable: Variable) -> &str {
        &self.names[variable]
    }
}
