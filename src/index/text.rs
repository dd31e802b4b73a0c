//! How an index reads in the text forms of the stages.

use std::fmt;

use kfuse_ir::Dim;

use super::{Atom, Index};

/// The text, in brackets unless it is one word.
fn factor(text: impl ToString) -> String {
    let text = text.to_string();
    if text.contains([' ', '-']) { format!("({text})") } else { text }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Atom::Var(var) => write!(f, "{var}"),
            Atom::Div(x, by) => write!(f, "({} // {})", factor(x), factor(by)),
            Atom::Mod(x, by) => write!(f, "({} % {})", factor(x), factor(by)),
            Atom::Min(pair) => write!(f, "min({}, {})", pair[0], pair[1]),
            Atom::Max(pair) => write!(f, "max({}, {})", pair[0], pair[1]),
        }
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.terms.is_empty() {
            return write!(f, "{}", self.constant);
        }
        let terms = self.terms.iter().map(|(atom, scale)| (Some(atom), scale));
        let mut terms: Vec<(Option<&Atom>, &Dim)> = terms.collect();
        terms.sort_by_key(|term| term.1.is_negative());
        terms.extend((!self.constant.is(0)).then_some((None, &self.constant)));
        for (place, (atom, scale)) in terms.into_iter().enumerate() {
            let magnitude = if scale.is_negative() { -scale } else { scale.clone() };
            f.write_str(match (place, scale.is_negative()) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            match atom {
                None => write!(f, "{}", factor(magnitude))?,
                Some(atom) if magnitude.is(1) => write!(f, "{atom}")?,
                Some(atom) => write!(f, "{atom} * {}", factor(magnitude))?,
            }
        }
        Ok(())
    }
}
