//! Prints a graph so that it parses back equal: one primitive operation per call.

use std::fmt::{self, Write};

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::float_mode::in_default_mode;
use crate::graph::{Body, Graph, Node, NodeId};
use crate::name::spell;
use crate::op::{MapOp, Op, Reducer, Sort, View};
use crate::scalar::Scalar;
use crate::{Dim, Tensor};

/// An unnamed value with one use is written in place, while it is shorter than this.
const INLINE_WIDTH: usize = 48;

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        in_default_mode(|| self.print(f))
    }
}

impl Graph {
    fn print(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = Body::of(self);
        let mut printer = Printer {
            body,
            text: SecondaryMap::new(),
            taken: FxHashSet::default(),
            copies: FxHashMap::default(),
        };
        printer.taken.extend(self.sizes().iter().chain(body.found.keys()).cloned());
        printer
            .taken
            .extend(self.inputs().iter().chain(self.outputs()).map(|port| port.name.clone()));
        declarations(self, f)?;
        let found = body.found_in_order();

        let mut uses = SecondaryMap::<NodeId, usize>::new();
        body.nodes.values().flat_map(|node| &node.args).for_each(|&arg| uses[arg] += 1);
        found.iter().for_each(|&(id, _)| uses[id] += 1);
        let mut found = found.into_iter().peekable();
        let outputs: FxHashSet<_> = self.outputs().iter().map(|port| spell(&port.name)).collect();
        let mut pending = self.outputs().iter().zip(&body.results).peekable();
        body.results.iter().for_each(|&id| uses[id] += 2);
        for (id, node) in body.nodes.iter() {
            let label =
                body.labels[id].as_ref().filter(|label| label.exact && !label.name.is_empty());
            let (expression, operator) = printer.expression(node);
            let is_input = matches!(node.op, Op::Input(_));
            printer.text[id] = if is_input && !outputs.contains(expression.as_str()) {
                expression
            } else if !is_input
                && let Some((port, _)) = pending.next_if(|(_, result)| **result == id)
            {
                writeln!(f, "output {} = {expression}", spell(&port.name))?;
                spell(&port.name).into()
            } else if matches!(node.op, Op::Constant(_))
                || (label.is_none() && uses[id] == 1 && expression.len() < INLINE_WIDTH)
            {
                if operator { format!("({expression})") } else { expression }
            } else {
                let name = printer.fresh(label.map_or("t", |label| &label.name));
                writeln!(f, "{name} = {expression}")?;
                name
            };
            while let Some((_, size)) = found.next_if(|&(source, _)| source == id) {
                writeln!(f, "size {} = {}", spell(size), printer.text[id])?;
            }
            while id.as_u32() as usize + 1 >= self.inputs().len()
                && let Some((port, &result)) = pending.next_if(|(_, result)| **result <= id)
            {
                writeln!(f, "output {} = {}", spell(&port.name), printer.text[result])?;
            }
        }
        for (slice, length) in &body.measured {
            let (name, range) = (printer.fresh("checked"), subscript(slice, length));
            writeln!(f, "{name} = arange({length})[{range}].size")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn declarations(graph: &Graph, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut implied = FxHashSet::default();
    for dim in graph.inputs().iter().flat_map(|port| port.shape()) {
        dim.for_each_size(&mut |size| _ = implied.insert(size.to_owned()));
    }
    for size in graph.sizes().iter().filter(|size| !implied.contains(*size)) {
        writeln!(f, "size {}", spell(size))?;
    }
    for port in graph.inputs() {
        write!(f, "input {}: {}{:?}", spell(&port.name), port.dtype, port.shape)?;
        if let Some((low, high)) = port.range {
            write!(f, "  # in {low}..{high}")?;
        }
        f.write_char('\n')?;
    }
    Ok(())
}

struct Printer<'a> {
    body: &'a Body,
    /// How to write each value as an operand.
    text: SecondaryMap<NodeId, String>,
    taken: FxHashSet<String>,
    copies: FxHashMap<String, usize>,
}

impl Printer<'_> {
    fn fresh(&mut self, base: &str) -> String {
        let mut name = base.to_owned();
        while !self.taken.insert(name.clone()) {
            let copies = self.copies.entry(base.to_owned()).or_default();
            *copies += 1;
            name = format!("{base}_{copies}");
        }
        spell(&name).into()
    }

    /// The text of a node, and whether it needs brackets as an operand.
    fn expression(&self, node: &Node) -> (String, bool) {
        let args: Vec<&str> = node.args.iter().map(|&arg| self.text[arg].as_str()).collect();
        let (name, dtype, shape, list) = (node.op.name(), node.dtype, &node.shape, args.join(", "));
        let plain = |reducer| match reducer == Reducer::Prod && dtype.is_float() {
            true => ", rescale=false",
            false => "",
        };
        let text = match &node.op {
            Op::Input(position) => spell(&self.body.inputs[*position].name).into(),
            Op::Constant(value) => format!("{dtype}({value})"),
            Op::Array(array) => format!("asarray({}, {dtype})", nested(&array.0)),
            Op::Size(dim) => format!("i64({dim})"),
            Op::Arange => format!("arange({})", shape[0]),
            Op::Map(MapOp::Cast | MapOp::Bitcast | MapOp::RawBits) => {
                format!("{name}({list}, {dtype})")
            }
            Op::Map(op) => return self.elementwise(*op, node),
            Op::View(View::Reshape | View::Broadcast) => format!("{name}({list}, {shape:?})"),
            Op::View(View::Transpose(axes)) => format!("{name}({list}, {axes:?})"),
            Op::View(View::Slice { axis, .. }) => {
                let range = subscript(node, &self.body.nodes[node.args[0]].shape[*axis]);
                format!("{list}[{}{range}]", ":, ".repeat(*axis))
            }
            Op::View(View::Pad { axis, before, after, fill }) => {
                let mut widths = vec![[Dim::default(), Dim::default()]; shape.len()];
                widths[*axis] = [before.clone(), after.clone()];
                format!("pad({list}, {widths:?}, \"{}\")", fill.name())
            }
            Op::View(View::Roll { axis, shift }) => format!("roll({list}, {shift}, axis={axis})"),
            Op::View(View::Window { axis, step, dilation }) => {
                let given =
                    [("step", step), ("dilation", dilation)].into_iter().filter(|(_, n)| **n != 1);
                let given: String = given.map(|(key, n)| format!(", {key}={n}")).collect();
                format!("{name}({list}, {}, axis={axis}{given})", shape[shape.len() - 1])
            }
            Op::View(View::Strided { start, strides }) => {
                format!("{name}({list}, {start}, {shape:?}, {strides:?})")
            }
            Op::Matmul => format!("{name}({list})"),
            Op::Scatter(combine, axis) => {
                format!("scatter_along_axis({list}, axis={axis}, combine=\"{}\")", combine.name())
            }
            Op::Sort(Sort { axis, descending, .. }) => {
                format!(
                    "{name}({list}, axis={axis}{})",
                    if *descending { ", descending=true" } else { "" }
                )
            }
            Op::Search(side) => format!("{name}({list}, side=\"{}\")", side.name()),
            Op::Segments(combine, axis) => {
                format!("{name}({list}, axis={axis}, combine=\"{}\", clip=true)", combine.name())
            }
            Op::Nonzero => format!("{name}({list}, size={})", shape[0]),
            Op::Concat(axis) => format!("concat([{list}], axis={axis})"),
            Op::Gather(_, axis) => format!("{name}({list}, axis={axis})"),
            Op::Scan(reducer, axis) => format!("{name}({list}, axis={axis}{})", plain(*reducer)),
            Op::Reduce(reduce) => {
                let keepdims = if reduce.keepdims { ", keepdims=true" } else { "" };
                let initial = match !reduce.needs_elements
                    && matches!(reduce.reducer, Reducer::Max | Reducer::Min)
                {
                    true => format!(", initial={}", reduce.reducer.identity(dtype)),
                    false => String::new(),
                };
                let plain = plain(reduce.reducer);
                format!("{name}({list}, axis={:?}{keepdims}{initial}{plain})", reduce.axes)
            }
        };
        (text, false)
    }

    fn elementwise(&self, op: MapOp, node: &Node) -> (String, bool) {
        let literal = |id: NodeId| {
            if let Op::Constant(value) = self.body.nodes[id].op { Some(value) } else { None }
        };
        // A constant goes bare where a tensor beside it gives it its type.
        let promoted = usize::from(op == MapOp::Where);
        let typed = node.args[promoted..].iter().any(|&arg| literal(arg).is_none());
        let args = node.args.iter().enumerate().map(|(i, &arg)| match literal(arg) {
            Some(value) if typed && i >= promoted => value.to_string(),
            _ => self.text[arg].clone(),
        });
        match (op.symbol(), &args.collect::<Vec<_>>()[..]) {
            (Some(symbol), [x]) => (format!("{symbol}{x}"), true),
            (Some(symbol), [x, y]) => (format!("{x} {symbol} {y}"), true),
            (_, args) => (format!("{}({})", op.name(), args.join(", ")), false),
        }
    }
}

/// What stands between the brackets for a slice of an axis with this length.
fn subscript(slice: &Node, length: &Dim) -> String {
    let Op::View(View::Slice { axis, start, stop, step, from_end }) = &slice.op else {
        unreachable!("the node is a slice")
    };
    // An index is never clipped.
    if *step == 1 && *from_end == [false; 2] && slice.shape[*axis].is(1) {
        return format!("{start}, None");
    }
    let (first, last) =
        if *step > 0 { (0.into(), length.clone()) } else { (length - 1, (-1).into()) };
    let bound = |at: &Dim, from_end: bool, usual: Dim| match from_end {
        true => (at - length).to_string(),
        false if *at == usual => String::new(),
        false => at.to_string(),
    };
    let range = format!("{}:{}", bound(start, from_end[0], first), bound(stop, from_end[1], last));
    if *step == 1 { range } else { format!("{range}:{step}") }
}

/// The elements of a tensor that has some, as nested lists.
fn nested(tensor: &Tensor) -> String {
    let elements =
        (0..tensor.len()).map(|i| Scalar::read(tensor.dtype(), tensor.as_bytes(), i).to_string());
    let rows =
        tensor.shape().iter().rev().fold(elements.collect(), |items: Vec<String>, &length| {
            items.chunks(length).map(|row| format!("[{}]", row.join(", "))).collect()
        });
    rows.concat()
}
