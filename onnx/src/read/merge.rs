//! Makes one node of `Log(ReduceSum(Exp(x)))`, which is how a model spells out a log-softmax. The sum
//! is then 1 and a little, and rounding it would lose all of a small result.

use crate::node::Node;
use crate::ops::{LOG_OF_SUM_OF_EXP, Operator};

/// Leaves the sum and the exponential for whatever else reads them.
pub(super) fn logs_of_sums(nodes: &mut [(&'static Operator, Node)], makers: &[Option<usize>]) {
    for at in 0..nodes.len() {
        let source = |node: &Node, operator: &str| {
            let maker = &nodes[makers[(*node.inputs.first()?)?]?].1;
            (maker.operator == operator && maker.outputs.len() == 1).then_some(maker)
        };
        let log = &nodes[at].1;
        if log.operator == "Log"
            && let Some(sum) = source(log, "ReduceSum")
            && let Some(exp) = source(sum, "Exp")
        {
            let mut merged = Node { outputs: log.outputs.clone(), gate: log.gate, ..sum.clone() };
            merged.inputs[0] = exp.inputs.first().copied().flatten();
            nodes[at] = (&LOG_OF_SUM_OF_EXP, merged);
        }
    }
}
