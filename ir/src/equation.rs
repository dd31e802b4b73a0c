//! Reads the subscripts of `einsum`, such as `ij,jk->ik`, as NumPy does.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use crate::{Error, Result};

/// What an equation calls an axis. They sort as in an output that is not written out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    /// An axis of `...`, counted back from its end.
    Ellipsis(Reverse<usize>),
    /// A letter.
    Letter(char),
}

/// An index for each axis of the operands and of the result.
#[derive(Clone, Debug)]
pub struct Equation {
    /// An index that one of them repeats takes a diagonal.
    pub inputs: Vec<Vec<Index>>,
    /// Some of the inputs' indices, each once. The others are summed over.
    pub output: Vec<Index>,
}

/// The subscripts of one operand, or of the result.
struct Term {
    letters: Vec<Index>,
    /// How many of them come before its `...`, if it has one.
    ellipsis: Option<usize>,
}

impl Equation {
    /// For operands with so many axes.
    pub fn parse(subscripts: &str, ranks: &[usize]) -> Result<Equation> {
        let (left, right) = subscripts.split_once("->").unzip();
        let terms = left.unwrap_or(subscripts).split(',');
        let count = terms.clone().count();
        if count != ranks.len() {
            let operands = if count == 1 { "operand" } else { "operands" };
            return invalid(format!(
                "the subscripts are for {count} {operands}, not {}",
                ranks.len()
            ));
        }
        let mut inputs = Vec::new();
        for (number, (text, &rank)) in (1..).zip(terms.zip(ranks)) {
            let term = Term::parse(text)?;
            let letters = term.letters.len();
            if letters > rank || (letters < rank && term.ellipsis.is_none()) {
                let axes = if rank == 1 { "axis" } else { "axes" };
                return invalid(format!(
                    "operand {number} has {rank} {axes}, and its subscripts name {letters}"
                ));
            }
            inputs.push(term.indices(rank - letters));
        }

        let mut uses = BTreeMap::new();
        inputs.iter().flatten().for_each(|&index| *uses.entry(index).or_insert(0) += 1);
        let is_letter = |index: &Index| matches!(index, Index::Letter(_));
        let Some(term) = right.map(Term::parse).transpose()? else {
            let kept = uses.iter().filter(|(index, uses)| !is_letter(index) || **uses == 1);
            return Ok(Equation { inputs, output: kept.map(|(&index, _)| index).collect() });
        };
        let unnamed = uses.keys().filter(|index| !is_letter(index)).count();
        if unnamed > 0 && term.ellipsis.is_none() {
            return invalid("the output needs `...`, as those axes are never summed over".into());
        }
        let output = term.indices(unnamed);
        for (place, index) in output.iter().enumerate() {
            if !uses.contains_key(index) {
                return invalid(format!("the output has {index}, and no operand does"));
            } else if output[..place].contains(index) {
                return invalid(format!("the output has {index} twice"));
            }
        }
        Ok(Equation { inputs, output })
    }

    /// If it only rearranges one operand: for each of that one's axes, the axis of the result.
    pub fn destinations(&self) -> Option<Vec<usize>> {
        let [input] = &self.inputs[..] else { return None };
        input.iter().map(|index| self.output.iter().position(|other| other == index)).collect()
    }
}

impl Term {
    fn parse(text: &str) -> Result<Term> {
        let letters = |text: &str| -> Result<Vec<Index>> {
            let index = |c: char| match c {
                '.' => {
                    invalid("dots go in threes, and only once in an operand or the output".into())
                }
                _ if c.is_ascii_alphabetic() => Ok(Index::Letter(c)),
                _ => invalid(format!("a subscript is an ASCII letter, not `{}`", c.escape_debug())),
            };
            text.chars().filter(|&c| c != ' ').map(index).collect()
        };
        let Some((before, after)) = text.split_once("...") else {
            return Ok(Term { letters: letters(text)?, ellipsis: None });
        };
        let before = letters(before)?;
        Ok(Term { ellipsis: Some(before.len()), letters: [before, letters(after)?].concat() })
    }

    /// With `...` standing for so many axes.
    fn indices(mut self, unnamed: usize) -> Vec<Index> {
        if let Some(place) = self.ellipsis {
            let axes = (0..unnamed).rev().map(|axis| Index::Ellipsis(Reverse(axis)));
            self.letters.splice(place..place, axes);
        }
        self.letters
    }
}

fn invalid<T>(message: String) -> Result<T> {
    Err(Error::graph(message))
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Index::Ellipsis(_) => f.write_str("`...`"),
            Index::Letter(letter) => write!(f, "`{letter}`"),
        }
    }
}
