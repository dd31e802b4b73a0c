//! Finds what each node of a graph is to a batched size, and in which pass over the rows it can be
//! computed. Refuses a graph in which one row needs another, other than through a reduction or
//! a scatter.

use cranelift_entity::SecondaryMap;
use kfuse_ir::graph::{Body, Node, NodeId};
use kfuse_ir::loops::Loop;
use kfuse_ir::op::{Op, Sort, View};
use kfuse_ir::{Dim, Error, ErrorKind, Graph, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// The same in every batch.
    #[default]
    Whole,
    /// This axis is a multiple of the size, and each batch computes its own stretch of it. A loop
    /// that has rows counts as having them on axis 0.
    Rows(usize),
    /// A reduction, a scatter or an integer matrix product that takes in rows along this axis of an
    /// operand. Whole once its pass has ended.
    Fold(usize),
}

#[derive(Clone, Copy, Default)]
struct Facts {
    role: Role,
    /// How many passes must have ended before it can be computed.
    after: usize,
    /// Whether it needs the number of all the rows.
    counts: bool,
}

pub struct Roles {
    pub graph: Graph,
    /// The name of the batched size.
    pub size: String,
    pub passes: usize,
    /// The pass that computes every batched output.
    pub output_pass: usize,
    /// Whether the first pass already needs the number of all the rows.
    pub needs_total: bool,
    facts: SecondaryMap<NodeId, Facts>,
}

impl Roles {
    pub fn new(graph: &Graph, size: &str) -> Result<Roles> {
        check_size(graph, size)?;
        let body = Body::of(graph);
        let mut facts = SecondaryMap::<NodeId, Facts>::new();
        for (id, node) in body.nodes.iter() {
            let sources = body.size_sources(node.shape.iter().chain(node.op.dims()));
            let args = node.args.iter().chain(&sources).map(|&arg| facts[arg]);
            let role = role(body, node, &|arg| facts[arg].role.axis(), size)
                .map_err(|why| refusal(body, id, size, &why))?;
            let after = args.clone().map(|arg| arg.after).max().unwrap_or(0);
            facts[id] = Facts {
                role,
                after: after + usize::from(matches!(role, Role::Fold(_))),
                counts: args.clone().any(|arg| arg.counts)
                    || (!matches!(node.op, Op::Loop(..))
                        && node.op.dims().any(|dim| dim.has_size(size))),
            };
        }
        let outputs = body.results.iter().map(|&id| facts[id]).filter(|f| f.role.axis().is_some());
        let output_pass = outputs.clone().map(|output| output.after).max().unwrap_or(0);
        let is_found = |&&id: &&NodeId| !body.size_sources(&*body.nodes[id].shape).is_empty();
        // Rows are written to their place as they come, which needs the shapes of all outputs.
        if let Some(&id) =
            body.results.iter().find(is_found).filter(|_| outputs.clone().count() > 0)
        {
            let why = "is an output whose length the data gives, and then no output may be batched";
            return Err(refusal(body, id, size, why));
        }
        let first_folds =
            facts.values().filter(|f| matches!(f.role, Role::Fold(_)) && f.after == 1);
        let first_sizes = body.found.values().map(|&id| &facts[id]).filter(|f| f.after == 0);
        Ok(Roles {
            graph: graph.clone(),
            size: size.to_owned(),
            passes: facts.values().map(|f| f.after).fold(output_pass + 1, usize::max),
            output_pass,
            needs_total: first_folds.chain(first_sizes).any(|first| first.counts)
                || (output_pass == 0 && outputs.clone().any(|output| output.counts)),
            facts,
        })
    }

    pub fn of(&self, id: NodeId) -> Role {
        self.facts[id].role
    }

    /// The batched axis of the input with this position. A graph's first nodes are its inputs.
    pub fn input_axis(&self, position: usize) -> Option<usize> {
        self.of(NodeId::from_u32(position as u32)).axis()
    }

    /// Fails unless batches that come once will do.
    pub fn check_single_pass(&self, total_is_known: bool) -> Result<()> {
        let (size, body) = (&self.size, Body::of(&self.graph));
        let waits = |id: NodeId| match self.of(id) {
            Role::Whole => false,
            Role::Rows(_) => self.facts[id].after > 0,
            Role::Fold(_) => self.facts[id].after > 1,
        };
        let message = if let Some(id) = body.nodes.keys().find(|&id| waits(id)) {
            format!(
                "the graph needs {} passes over batches that come only once: {} needs a reduction \
                 over all of `{size}`; give whole arrays, or batches that can be read again",
                self.passes,
                body.describe(id)
            )
        } else if self.needs_total && !total_is_known {
            format!(
                "the rows use `{size}` as a value, and batches that come only once cannot be \
                 counted first; give the size"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// The found sizes that are known once so many passes have ended, and not before. Each comes
    /// with the node of its value, after those that it needs.
    pub fn found_after(&self, passes: usize) -> Vec<(NodeId, &str)> {
        let found = Body::of(&self.graph).found.iter().map(|(name, &id)| (id, name.as_str()));
        let mut found: Vec<_> = found.filter(|&(id, _)| self.facts[id].after == passes).collect();
        found.sort();
        found
    }

    /// The folds that take in the rows during `pass`.
    pub fn folds(&self, pass: usize) -> impl Iterator<Item = (NodeId, usize)> {
        self.facts.iter().filter_map(move |(id, facts)| match facts.role {
            Role::Fold(axis) if facts.after == pass + 1 => Some((id, axis)),
            _ => None,
        })
    }
}

impl Role {
    /// The batched axis of a node that has one.
    pub fn axis(self) -> Option<usize> {
        if let Role::Rows(axis) = self { Some(axis) } else { None }
    }
}

fn refusal(body: &Body, id: NodeId, size: &str, why: &str) -> Error {
    let node = body.describe(id);
    let message = format!("the graph cannot run in batches along `{size}`: {node} {why}");
    Error::new(ErrorKind::Unsupported, message)
}

fn check_size(graph: &Graph, size: &str) -> Result<()> {
    let known = match graph.sizes() {
        sizes if sizes.iter().any(|name| name == size) => return Ok(()),
        [] => "it has no named size at all".to_owned(),
        sizes => format!("it has `{}`", sizes.join("`, `")),
    };
    let message = format!("the graph has no size `{size}` to run in batches along; {known}");
    Err(Error::new(ErrorKind::InvalidInput, message))
}

/// The node's role, or the end of a sentence that says why it can have none.
fn role(
    body: &Body,
    node: &Node,
    axis_of: &dyn Fn(NodeId) -> Option<usize>,
    size: &str,
) -> Result<Role, String> {
    let batched = |arg: usize| axis_of(node.args[arg]);
    let from = |arg: usize| &body.nodes[node.args[arg]].shape[..];
    let along = |axis: usize| batched(0) == Some(axis) || node.shape[axis].has_size(size);
    match &node.op {
        Op::View(
            View::Slice { axis, .. }
            | View::Pad { axis, .. }
            | View::Roll { axis, .. }
            | View::Window { axis, .. },
        )
        | Op::Concat(axis)
            if along(*axis) =>
        {
            return Err("moves or drops rows along that axis".into());
        }
        Op::Scan(_, axis) if along(*axis) => return Err("runs along that axis".into()),
        Op::Gather(_, axis) if batched(0) == Some(*axis) => {
            return Err("may take from any row of that axis".into());
        }
        Op::Scatter(_, axis) if along(*axis) => {
            return Err("may write to any row of that axis".into());
        }
        Op::Scatter(_, axis) if batched(2) == Some(*axis) => return Ok(Role::Fold(*axis)),
        Op::Sort(Sort { axis, .. }) if along(*axis) => {
            return Err("orders the rows of that axis".into());
        }
        Op::Search(_) if batched(0).is_some() => {
            return Err("searches all the rows of that axis".into());
        }
        Op::Segments(_, axis) if batched(0) == Some(*axis) || batched(1).is_some() => {
            return Err("combines rows along that axis".into());
        }
        Op::Nonzero if batched(0).is_some() || along(0) => {
            return Err("moves or drops rows along that axis".into());
        }
        Op::Loop(inner, sizes) if sizes.contains(&size.into()) => {
            return check_loop(inner, size).map(|()| Role::Rows(0));
        }
        Op::Result(_) if batched(0).is_some() && batched_axis(&node.shape, size)?.is_none() => {
            return Err("has no rows, and comes from a loop that has".into());
        }
        Op::Update(places)
            if (0..places.len()).any(|axis| {
                along(axis) && (from(1)[axis] != node.shape[axis] || places[axis].step != 1)
            }) =>
        {
            return Err("moves or drops rows along that axis".into());
        }
        Op::Matmul if (0..2).any(|arg| batched(arg) == Some(from(arg).len() - 1 - arg)) => {
            return match node.dtype.is_float() {
                true => Err("adds along that axis; a sum of products can be batched".into()),
                // A sum of integers has no order to keep.
                false => Ok(Role::Fold(from(0).len() - 1)),
            };
        }
        Op::Reduce(reduce) => {
            if let Some(axis) = batched(0).filter(|axis| reduce.axes.contains(axis)) {
                let mut outer = reduce.axes.iter().filter(|&&other| other < axis);
                return match outer.find(|&&other| !from(0)[other].is(1)) {
                    Some(outer) if reduce.reducer.is_ordered(node.dtype) => Err(format!(
                        "goes through all the rows for each position on axis {outer} in turn; \
                         reduce that axis in a step of its own, or move the batched axis before it"
                    )),
                    _ => Ok(Role::Fold(axis)),
                };
            }
        }
        Op::View(View::Reshape) => {
            let to = batched_axis(&node.shape, size)?;
            let kept = match (batched(0), to) {
                (Some(a), Some(b)) => {
                    Dim::product(&from(0)[..a]) == Dim::product(&node.shape[..b])
                        || Dim::product(&from(0)[a..]) == Dim::product(&node.shape[b..])
                }
                (a, b) => a == b,
            };
            if !kept {
                return Err(format!("mixes the rows in making {:?} {:?}", from(0), node.shape));
            }
        }
        Op::Input(_)
        | Op::Constant(_)
        | Op::Array(_)
        | Op::Size(_)
        | Op::Arange
        | Op::Map(_)
        | Op::View(
            View::Broadcast
            | View::Transpose(_)
            | View::Slice { .. }
            | View::Pad { .. }
            | View::Roll { .. }
            | View::Window { .. }
            | View::Strided { .. },
        )
        | Op::Concat(_)
        | Op::Gather(..)
        | Op::Scan(..)
        | Op::Matmul
        | Op::Scatter(..)
        | Op::Sort(_)
        | Op::Search(_)
        | Op::Segments(..)
        | Op::Nonzero
        | Op::Update(_)
        | Op::Loop(..)
        | Op::Result(_) => {}
    }
    Ok(batched_axis(&node.shape, size)?.map_or(Role::Whole, Role::Rows))
}

/// Refuses a loop unless it treats each row on its own, whatever its number.
fn check_loop(inner: &Loop, size: &str) -> Result<(), String> {
    if inner.range.as_ref().is_some_and(|range| range.count.has_size(size)) {
        return Err("makes its trips along that axis".into());
    }
    let body = Body::of(&inner.body);
    let axis_of = |id: NodeId| match &body.nodes[id].op {
        Op::Loop(_, sizes) => sizes.contains(&size.into()).then_some(0),
        _ => batched_axis(&body.nodes[id].shape, size).ok().flatten(),
    };
    body.nodes.iter().try_for_each(|(id, node)| {
        let counts = match node.op {
            Op::Loop(..) => false,
            Op::Arange => axis_of(id).is_some(),
            _ => node.op.dims().any(|dim| dim.has_size(size)),
        };
        let why = match role(body, node, &axis_of, size) {
            Ok(Role::Fold(_)) => "combines the rows of that axis".into(),
            Ok(_) if counts => "counts the rows of that axis".into(),
            Ok(_) => return Ok(()),
            Err(why) => why,
        };
        Err(format!("has {}, which {why}", body.describe(id)))
    })
}

/// The one axis that depends on `size`, which must be a multiple of it.
fn batched_axis(shape: &[Dim], size: &str) -> Result<Option<usize>, String> {
    let is_multiple = |dim: &Dim| dim.exact_div(&size.into()).is_some_and(|k| !k.has_size(size));
    let mut axes = (0..shape.len()).filter(|&axis| shape[axis].has_size(size));
    match (axes.next(), axes.next()) {
        (Some(_), Some(_)) => Err(format!("has shape {shape:?}, which pairs each row with all")),
        (Some(axis), None) if !is_multiple(&shape[axis]) => {
            Err(format!("has an axis of length {}, which is no multiple of it", shape[axis]))
        }
        (axis, _) => Ok(axis),
    }
}
