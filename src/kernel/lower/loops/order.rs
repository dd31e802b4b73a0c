//! The order in which a trip computes its values, and which of them it never stores.

use cranelift_entity::SecondaryMap;
use kfuse_ir::graph::{Body, Node, NodeId};
use kfuse_ir::op::{Op, View};

/// The longest chain of values that are computed where they are used.
const DEEPEST: usize = 48;

/// The operands whose arrays a node changes.
fn changed(node: &Node) -> &[NodeId] {
    match &node.op {
        Op::Update(_) | Op::Scatter(..) => &node.args[..1],
        Op::Loop(inner, _) => &node.args[..inner.carried()],
        _ => &[],
    }
}

/// How often each value is an operand or a result.
pub(super) fn uses(body: &Body) -> SecondaryMap<NodeId, usize> {
    let mut uses = SecondaryMap::new();
    body.nodes
        .values()
        .flat_map(|node| &node.args)
        .chain(&body.results)
        .for_each(|&id| uses[id] += 1);
    uses
}

/// An array changes as late as it can, so that few of its readers need a copy.
pub(super) fn sequence(body: &Body) -> Vec<NodeId> {
    let (mut left, mut is_done) = (uses(body), SecondaryMap::<NodeId, bool>::new());
    let (mut waiting, mut order) = (Vec::from_iter(body.nodes.keys()), Vec::new());
    let mut next_change = None;
    while !waiting.is_empty() {
        waiting.retain(|&id| {
            let node = &body.nodes[id];
            let is_due = changed(node).is_empty() || next_change == Some(id);
            is_done[id] = is_due && node.args.iter().all(|&arg| is_done[arg]);
            if is_done[id] {
                order.push(id);
                node.args.iter().for_each(|&arg| left[arg] -= 1);
            }
            !is_done[id]
        });
        let ready = waiting
            .iter()
            .copied()
            .filter(|&id| body.nodes[id].args.iter().all(|&arg| is_done[arg]));
        next_change =
            ready.min_by_key(|&id| changed(&body.nodes[id]).iter().any(|&arg| left[arg] > 1));
    }
    order
}

/// Whether each value may be computed where it is used, as that repeats no work.
pub(super) fn inlined(body: &Body) -> SecondaryMap<NodeId, bool> {
    let (uses, mut inlined) = (uses(body), SecondaryMap::new());
    let (mut is_repeated, mut depth) =
        (SecondaryMap::<NodeId, bool>::new(), SecondaryMap::<NodeId, usize>::new());
    for (id, node) in body.nodes.iter().rev() {
        is_repeated[id] |= uses[id] > 1;
        inlined[id] = depth[id] < DEEPEST
            && match node.op {
                Op::View(_) => true,
                Op::Map(_) => !is_repeated[id],
                // One index can be checked apart, whichever elements are then used.
                Op::Gather(..) => !is_repeated[id] && body.nodes[node.args[1]].shape.is_empty(),
                _ => false,
            };
        for &arg in &node.args {
            let spreads = match node.op {
                Op::Map(_) => body.nodes[arg].shape != node.shape,
                Op::View(View::Broadcast | View::Window { .. })
                | Op::Loop(..)
                | Op::Scatter(..) => true,
                Op::Matmul => {
                    let other = if arg == node.args[0] { 1 } else { 2 };
                    !node.shape[node.shape.len() - other].is(1) || node.shape.len() > 2
                }
                _ => false,
            };
            is_repeated[arg] |= spreads || (inlined[id] && is_repeated[id]);
            depth[arg] = depth[arg].max(if inlined[id] { depth[id] + 1 } else { 0 });
        }
    }
    inlined
}
