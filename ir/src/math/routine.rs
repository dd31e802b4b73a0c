//! A function as a straight-line program, for a back end to print. Knows no target language.

use std::ops::Range;

pub use super::machine::{Arithmetic, Comparison, Integer, Logic, Unary};

/// What a step yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A float of the routine's type.
    Real,
    /// An unsigned integer of the same width.
    Word,
    /// A truth value.
    Mask,
}

/// What a step does with its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// The function's argument at this position.
    Argument(usize),
    /// A float constant, exact in the routine's type.
    Real(f64),
    /// A word constant.
    Word(u64),
    /// An operation on one float.
    Unary(Unary),
    /// An operation on two floats.
    Arithmetic(Arithmetic),
    /// `a * b + c`, rounded once.
    Fma,
    /// An operation on two words.
    Integer(Integer),
    /// The same bits as a word if they are a float, and as a float if they are a word.
    Bitcast,
    /// A comparison of two floats or two words.
    Compare(Comparison),
    /// An operation on two truth values.
    Logic(Logic),
    /// The opposite of a truth value.
    Not,
    /// The second operand where the first holds, and the third elsewhere.
    Select,
}

/// One operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// What it does.
    pub op: Op,
    /// What it yields.
    pub kind: Kind,
    /// The positions of earlier steps.
    pub operands: Vec<usize>,
}

/// Steps that may be skipped when a mask holds in no lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlowPath {
    /// The step that says which lanes need the path.
    pub mask: usize,
    /// The steps of the path. Only these and the merges use them.
    pub body: Range<usize>,
    /// The steps right after the body. Each selects by the mask, and its third operand precedes
    /// the body.
    pub merges: Range<usize>,
}

/// A function of one float type. Running every step in order gives its value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routine {
    /// The steps, the arguments first.
    pub steps: Vec<Step>,
    /// The slow paths, in order. They do not nest.
    pub slow_paths: Vec<SlowPath>,
    /// The step that yields the function's value.
    pub result: usize,
}

impl Routine {
    /// How often each step is used on the way to the result: 0 for one that can be left out.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.steps.len()];
        uses[self.result] = 1;
        for (index, step) in self.steps.iter().enumerate().rev() {
            if uses[index] > 0 {
                step.operands.iter().for_each(|&operand| uses[operand] += 1);
            }
        }
        uses
    }

    /// The number of operations when the first `taken` of the slow paths run. Negation is not
    /// counted, as it merges into the operation that uses it.
    pub(super) fn cost(&self, taken: usize) -> u32 {
        let (uses, skipped) = (self.uses(), &self.slow_paths[taken..]);
        let slow = |i| skipped.iter().any(|p| (p.body.start..p.merges.end).contains(&i));
        let free = |step: &Step| {
            step.operands.is_empty() || matches!(step.op, Op::Bitcast | Op::Unary(Unary::Neg))
        };
        let steps = self.steps.iter().enumerate();
        steps.filter(|&(i, step)| uses[i] > 0 && !slow(i) && !free(step)).count() as u32
    }
}
