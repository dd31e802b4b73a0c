//! One use of an operator in a model, with its attributes decoded.

use std::fmt;
use std::sync::Arc;

use kfuse_ir::op::Array;

/// A tensor of the model, by number.
pub type Slot = usize;

#[derive(Clone)]
pub struct Node {
    pub operator: &'static str,
    /// Its own name, or else that of its first output, as a message shows it.
    pub name: String,
    /// `None` stands for an optional one that is left out.
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
    pub attributes: Arc<[(String, Attribute)]>,
    /// For a node in a branch, the bool that says whether the branch is taken.
    pub gate: Option<Slot>,
}

pub enum Attribute {
    Float(f32),
    Int(i64),
    Text(String),
    Tensor(Array),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} node {}", self.operator, self.name)
    }
}

/// A name from a file, as a message may show it.
pub fn quoted(name: &str) -> String {
    const LONGEST: usize = 200;
    let shown: String = name.chars().take(LONGEST).collect();
    format!("`{}{}`", shown.escape_debug(), if shown.len() < name.len() { "..." } else { "" })
}
