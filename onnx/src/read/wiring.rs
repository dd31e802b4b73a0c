//! Follows tensors from the nodes that make them to the nodes that read them.

use kfuse_ir::{DType, Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::invalid;
use crate::node::{Node, Slot, quoted};
use crate::ops::{GATE, Operator, Role};
use crate::program::Input;

pub(super) type Use = (&'static Operator, Node);

/// Numbers the tensors in the order of their definition.
#[derive(Default)]
pub(super) struct Slots {
    names: Vec<String>,
    /// Those of the graph at hand, and of each graph around it.
    scope: FxHashMap<String, Slot>,
    outer: Vec<FxHashMap<String, Slot>>,
}

impl Slots {
    pub fn define(&mut self, name: &str) -> Result<Slot> {
        let slot = self.unnamed(name);
        match self.scope.insert(name.to_owned(), slot) {
            _ if name.is_empty() => Err(invalid("an input or an initializer has no name".into())),
            Some(_) => Err(invalid(format!("{} is defined twice", quoted(name)))),
            None => Ok(slot),
        }
    }

    /// A slot that no name in the model refers to.
    pub fn unnamed(&mut self, label: &str) -> Slot {
        self.names.push(label.to_owned());
        self.names.len() - 1
    }

    pub fn find(&self, name: &str) -> Result<Slot> {
        let mut scopes = [&self.scope].into_iter().chain(self.outer.iter().rev());
        let slot = scopes.find_map(|scope| scope.get(name).copied());
        slot.ok_or_else(|| invalid(format!("nothing defines {}", quoted(name))))
    }

    /// Begins a subgraph, whose names end with it.
    pub fn enter(&mut self) {
        self.outer.push(std::mem::take(&mut self.scope));
    }

    pub fn leave(&mut self) {
        self.scope = self.outer.pop().expect("a subgraph was entered");
    }

    pub fn into_names(self) -> Vec<String> {
        self.names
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
                let read = node.inputs.iter().rev().chain([&node.gate]).flatten();
                stack.extend(read.map(|&input| (input, false)));
            }
        }
    }
    Ok((ordered, needed))
}

/// For each slot, whether a shape, an axis or a branch of these nodes depends on its elements.
pub(super) fn deciding<'a>(
    nodes: impl DoubleEndedIterator<Item = &'a Use>,
    slots: usize,
) -> Vec<bool> {
    let mut deciding = vec![false; slots];
    for (operator, node) in nodes.rev() {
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

/// Refuses an `If` that the data decides. An input of one element counts as a switch, for each
/// setting of which there is a graph, and so does one that decides a shape anyway.
pub(super) fn check_conditions(nodes: &[Use], inputs: &[Input], slots: usize) -> Result<()> {
    let mut sources: Vec<Option<&Input>> = vec![None; slots];
    let is_gate = |operator: &Operator| std::ptr::eq(operator, &GATE);
    let shaping = deciding(nodes.iter().filter(|(operator, _)| !is_gate(operator)), slots);
    for input in inputs.iter().filter(|input| !shaping[input.slot]) {
        let is_switch = input.shape.as_ref().is_some_and(|shape| shape.iter().all(|dim| dim.is(1)));
        sources[input.slot] = (!is_switch).then_some(input);
    }
    for &(operator, ref node) in nodes {
        let is_gate = is_gate(operator);
        let mut read = node.inputs.iter().enumerate().filter_map(|(position, slot)| {
            sources[(*slot)?].filter(|_| is_gate || matches!(operator.role(position), Role::Data))
        });
        let source = read.next();
        if let Some(input) = source.filter(|_| is_gate) {
            let message = format!(
                "{node}: a condition on the elements of input {} is unsupported; shapes, constants \
                 and inputs of one element may decide it",
                quoted(&input.name)
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        node.outputs.iter().flatten().for_each(|&slot| sources[slot] = source);
    }
    Ok(())
}
