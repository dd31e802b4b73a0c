//! `bitcast`. A NaN that was only moved keeps its pattern. One that was computed has a pattern that
//! differs between devices, and is read as the positive quiet NaN.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::elementwise::Takes;
use super::{State, Value};
use crate::graph::{Node, NodeId};
use crate::op::{MapOp, Op};
use crate::{DType, Error, Result};

/// What `bitcast` knows of the values of a graph that is being built.
#[derive(Default)]
pub(super) struct NanPatterns {
    /// The floats in which some element may be a NaN whose pattern is known.
    kept: FxHashSet<NodeId>,
    /// The integers with the bits of those, as far as they have been asked for.
    bits: FxHashMap<NodeId, NodeId>,
}

/// The operands whose elements a node only moves.
fn moved(node: &Node) -> &[NodeId] {
    match node.op {
        Op::View(_) | Op::Concat(_) => &node.args,
        Op::Gather(..) => &node.args[..1],
        Op::Map(MapOp::Where) => &node.args[1..],
        Op::Input(_)
        | Op::Constant(_)
        | Op::Array(_)
        | Op::Size(_)
        | Op::Arange
        | Op::Map(_)
        | Op::Reduce(_)
        | Op::Scan(..)
        | Op::Matmul
        | Op::Scatter(..)
        | Op::Sort(_)
        | Op::Search(_)
        | Op::Segments(..)
        | Op::Nonzero
        | Op::Update(_)
        | Op::Loop(..)
        | Op::Result(_) => &[],
    }
}

impl NanPatterns {
    /// For the values of a loop's body, once that has ended.
    pub fn forget(&mut self, values: &FxHashSet<NodeId>) {
        self.bits.retain(|_, bits| !values.contains(bits));
    }
}

impl State {
    /// Takes in a new node.
    pub(super) fn note_patterns(&mut self, id: NodeId) {
        let (node, kept) = (&self.body.nodes[id], &mut self.patterns.kept);
        let source = matches!(node.op, Op::Input(_) | Op::Array(_) | Op::Map(MapOp::Bitcast));
        if node.dtype.is_float() && (source || moved(node).iter().any(|arg| kept.contains(arg))) {
            kept.insert(id);
        }
    }
}

impl<'g> Value<'g> {
    /// Reads each element's bits as another type of the same width.
    ///
    /// A NaN from an input, an array or a `bitcast` keeps its pattern through views, joins, gathers
    /// and [`select`](Value::select). Any other is read as the positive quiet one.
    pub fn bitcast(self, dtype: DType) -> Value<'g> {
        self.attempt(|| {
            Takes::Numbers.check("bitcast", self)?;
            if dtype == DType::Bool || dtype.bytes() != self.dtype().bytes() {
                return Err(Error::graph(format!(
                    "bitcast needs a number type as wide as {self}, not {dtype}; astype converts values"
                )));
            }
            let from = if self.keeps_patterns() { self.moved_bits()? } else { self };
            match from.dtype() == dtype && dtype.is_integer() {
                true => Ok(from),
                false => from.reinterpreted(MapOp::Bitcast, dtype),
            }
        })
    }

    /// The bits of a float as a signed integer, with every NaN the positive quiet one.
    pub(super) fn as_integer(self) -> Value<'g> {
        let computed = if self.keeps_patterns() { self * 1 } else { self };
        computed.bitcast(self.integer_type(true))
    }

    fn keeps_patterns(self) -> bool {
        self.builder.0.borrow().patterns.kept.contains(&self.id)
    }

    fn integer_type(self, signed: bool) -> DType {
        DType::integer(signed, self.dtype().bytes()).expect("one of each width")
    }

    fn reinterpreted(self, op: MapOp, dtype: DType) -> Result<Value<'g>> {
        self.builder.add(Op::Map(op), &[self], dtype, self.dims())
    }

    /// The bits as an unsigned integer. They are taken where the elements come from, and then moved
    /// as the floats were.
    fn moved_bits(self) -> Result<Value<'g>> {
        let value = |id| Value { id, ..self };
        let known = |id| self.builder.0.borrow().patterns.bits.get(&id).copied();
        let (mut wanted, mut stack) = (BTreeSet::new(), vec![self.id]);
        while let Some(id) = stack.pop() {
            if known(id).is_none() && wanted.insert(id) && value(id).keeps_patterns() {
                value(id).read(|node| stack.extend(moved(node)));
            }
        }
        let bits_of = |id| value(known(id).expect("operands come before their users"));
        let dtype = self.integer_type(false);
        for id in wanted {
            let (float, node) = (value(id), value(id).read(Node::clone));
            let bits = if !float.keeps_patterns() {
                float.reinterpreted(MapOp::Bitcast, dtype)?
            } else if node.op == Op::Map(MapOp::Bitcast) {
                value(node.args[0]).bitcast(dtype)
            } else if moved(&node).is_empty() {
                float.reinterpreted(MapOp::RawBits, dtype)?
            } else {
                // The other operands are conditions and indices.
                let arg =
                    |&arg| if value(arg).dtype().is_float() { bits_of(arg) } else { value(arg) };
                let args: Vec<_> = node.args.iter().map(arg).collect();
                self.builder.add(node.op.clone(), &args, dtype, node.shape.clone())?
            };
            self.builder.0.borrow_mut().patterns.bits.insert(id, bits.id);
        }
        Ok(bits_of(self.id))
    }
}
