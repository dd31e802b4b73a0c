//! Follows tensors from the nodes that make them to the nodes that read them.

use kfuse_ir::{DType, Result};
use rustc_hash::FxHashMap;

use super::invalid;
use crate::node::{Node, Slot, quoted};
use crate::ops::{Operator, Role};

type Use = (&'static Operator, Node);

/// Numbers the tensors in the order of their definition.
#[derive(Default)]
pub(super) struct Slots(FxHashMap<String, Slot>);

impl Slots {
    pub fn define(&mut self, name: &str) -> Result<Slot> {
        let slot = self.0.len();
        match self.0.insert(name.to_owned(), slot) {
            _ if name.is_empty() => Err(invalid("an input or an initializer has no name".into())),
            Some(_) => Err(invalid(format!("{} is defined twice", quoted(name)))),
            None => Ok(slot),
        }
    }

    pub fn find(&self, name: &str) -> Result<Slot> {
        self.0
            .get(name)
            .copied()
            .ok_or_else(|| invalid(format!("nothing defines {}", quoted(name))))
    }

    pub fn into_names(self) -> Vec<String> {
        let mut names = vec![String::new(); self.0.len()];
        self.0.into_iter().for_each(|(name, slot)| names[slot] = name);
        names
    }
}

/// For each slot, the node that makes it.
pub(super) fn makers(nodes: &[Use], slots: usize) -> Vec<Option<usize>> {
    let mut makers = vec![None; slots];
    for (at, (_, node)) in nodes.iter().enumerate() {
        node.outputs.iter().flatten().for_each(|&slot| makers[slot] = Some(at));
    }
    makers
}

/// The nodes that the outputs need, each after those that it reads, and which slots are read.
/// A file need not list its nodes in that order.
pub(super) fn order(
    nodes: Vec<Use>,
    makers: &[Option<usize>],
    outputs: &[(Slot, Option<DType>)],
) -> Result<(Vec<Use>, Vec<bool>)> {
    let (mut needed, mut begun) = (vec![false; makers.len()], vec![false; nodes.len()]);
    let (mut waiting, mut ordered): (Vec<_>, _) =
        (nodes.into_iter().map(Some).collect(), Vec::new());
    let mut stack: Vec<(Slot, bool)> =
        outputs.iter().rev().map(|&(slot, _)| (slot, false)).collect();
    while let Some((slot, ready)) = stack.pop() {
        needed[slot] = true;
        let Some(at) = makers[slot] else { continue };
        match &waiting[at] {
            None => {}
            Some(_) if ready => ordered.extend(waiting[at].take()),
            Some((_, node)) if begun[at] => {
                return Err(invalid(format!("{node} depends on itself")));
            }
            Some((_, node)) => {
                begun[at] = true;
                stack.push((slot, true));
                stack.extend(node.inputs.iter().rev().flatten().map(|&input| (input, false)));
            }
        }
    }
    Ok((ordered, needed))
}

/// For each slot, whether a shape or an axis depends on its elements.
pub(super) fn deciding(nodes: &[Use], slots: usize) -> Vec<bool> {
    let mut deciding = vec![false; slots];
    for (operator, node) in nodes.iter().rev() {
        let wanted = node.outputs.iter().flatten().any(|&slot| deciding[slot]);
        for (position, slot) in node.inputs.iter().enumerate() {
            if let &Some(slot) = slot {
                deciding[slot] |= match operator.role(position) {
                    Role::Data => wanted,
                    Role::Deciding => true,
                    Role::Pattern => false,
                };
            }
        }
    }
    deciding
}
