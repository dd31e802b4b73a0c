//! Prints a graph so that it parses back equal: one primitive operation per call.

use std::fmt::{self, Write};

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::float_mode::in_default_mode;
use crate::graph::{Body, Graph, Node, NodeId};
use crate::loops::{Loop, Range};
use crate::name::spell;
use crate::op::{MapOp, Op, Place, Reducer, Sort, View};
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
            states: FxHashMap::default(),
            indent: String::new(),
        };
        printer.taken.extend(self.sizes().iter().cloned());
        printer.reserve_sizes(body);
        printer
            .taken
            .extend(self.inputs().iter().chain(self.outputs()).map(|port| port.name.clone()));
        declarations(self, f)?;
        let (uses, mut found) = (uses(body), body.found_in_order().into_iter().peekable());
        let outputs: FxHashSet<_> = self.outputs().iter().map(|port| spell(&port.name)).collect();
        let mut pending = self.outputs().iter().zip(&body.results).peekable();
        for (id, node) in body.nodes.iter() {
            let is_input = matches!(node.op, Op::Input(_));
            if is_input
                && let (name, _) = printer.expression(node)
                && !outputs.contains(name.as_str())
            {
                printer.text[id] = name;
            } else if !is_input
                && let Some((port, _)) = pending.next_if(|(_, result)| **result == id)
            {
                writeln!(f, "output {} = {}", spell(&port.name), printer.expression(node).0)?;
                printer.text[id] = spell(&port.name).into();
            } else {
                printer.define(id, uses[id], f)?;
            }
            while let Some((_, size)) = found.next_if(|&(source, _)| source == id) {
                writeln!(f, "size {} = {}", spell(size), printer.text[id])?;
            }
            while id.as_u32() as usize + 1 >= self.inputs().len()
                && let Some((port, &result)) = pending.next_if(|(_, result)| **result <= id)
            {
                writeln!(f, "output {} = {}", spell(&port.name), printer.text[result])?;
            }
        }
        printer.measured(f)
    }
}

/// How often each value is used, where a result counts twice.
fn uses(body: &Body) -> SecondaryMap<NodeId, usize> {
    let mut uses = SecondaryMap::new();
    let args = body.nodes.values().flat_map(|node| &node.args);
    args.chain(body.found.values()).for_each(|&arg| uses[arg] += 1);
    body.results.iter().for_each(|&id| uses[id] += 2);
    // A body may use an operand any number of times.
    body.loops().flat_map(|(id, _)| &body.nodes[id].args).for_each(|&arg| uses[arg] += 1);
    uses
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
    /// The names of each loop's state.
    states: FxHashMap<NodeId, Vec<String>>,
    indent: String,
}

impl Printer<'_> {
    /// Keeps values from taking the names of found sizes and of indices.
    fn reserve_sizes(&mut self, body: &Body) {
        self.taken.extend(body.found.keys().cloned());
        for (_, inner) in body.loops() {
            self.taken.extend(inner.range.iter().map(|range| range.index.clone()));
            self.reserve_sizes(Body::of(&inner.body));
        }
    }

    /// Gives a value its text, and a statement unless that is short and used once.
    fn define(&mut self, id: NodeId, uses: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = &self.body.nodes[id];
        if let Op::Loop(inner, _) = &node.op {
            return self.block(id, inner, f);
        }
        let label =
            self.body.labels[id].as_ref().filter(|label| label.exact && !label.name.is_empty());
        let (expression, operator) = self.expression(node);
        self.text[id] = if matches!(node.op, Op::Constant(_) | Op::Result(_))
            || (label.is_none() && uses == 1 && expression.len() < INLINE_WIDTH)
        {
            if operator { format!("({expression})") } else { expression }
        } else {
            let name = self.fresh(label.map_or("t", |label| &label.name));
            writeln!(f, "{}{name} = {expression}", self.indent)?;
            name
        };
        Ok(())
    }

    fn block(&mut self, id: NodeId, inner: &Loop, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (body, indent) = (Body::of(&inner.body), self.indent.clone());
        let operands = self.body.nodes[id].args.iter().map(|&arg| self.text[arg].clone());
        let (mut names, own) =
            (Vec::from_iter(operands), usize::from(inner.is_branch())..inner.carried());
        for (name, input) in names.iter_mut().zip(body.nodes.keys()).take(own.end).skip(own.start) {
            let label =
                body.labels[input].as_ref().filter(|label| label.exact && !label.name.is_empty());
            let first =
                std::mem::replace(name, self.fresh(label.map_or("state", |label| &label.name)));
            writeln!(f, "{indent}{name} = {first}")?;
        }
        match &inner.range {
            _ if inner.is_branch() => writeln!(f, "{indent}if {}:", names[0])?,
            Some(Range { index, count }) => {
                writeln!(f, "{indent}for {} in range({count}):", spell(index))?
            }
            None => writeln!(f, "{indent}while {}:", names[0])?,
        }
        let (taken, copies) = (std::mem::take(&mut self.taken), std::mem::take(&mut self.copies));
        let (text, states) = Default::default();
        let mut printer =
            Printer { body, text, taken, copies, states, indent: format!("{indent}    ") };
        let (uses, mut found) = (uses(body), body.found_in_order().into_iter().peekable());
        for (id, node) in body.nodes.iter() {
            match node.op {
                Op::Input(position) => printer.text[id] = names[position].clone(),
                _ => printer.define(id, uses[id] - usize::from(body.results.contains(&id)), f)?,
            }
            while let Some((_, size)) = found.next_if(|&(source, _)| source == id) {
                writeln!(f, "{indent}    size {} = {}", spell(size), printer.text[id])?;
            }
        }
        printer.measured(f)?;
        let next =
            Vec::from_iter(body.results[own.clone()].iter().map(|&id| printer.text[id].as_str()));
        writeln!(
            f,
            "{indent}    {} = {}\n{indent}end",
            names[own].join(", "),
            match next[..] {
                [only] => only.to_owned(),
                _ => format!("({})", next.join(", ")),
            }
        )?;
        (self.taken, self.copies) = (printer.taken, printer.copies);
        self.states.insert(id, names);
        Ok(())
    }

    fn measured(&mut self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (slice, length) in &self.body.measured {
            let (name, range) = (self.fresh("checked"), subscript(slice, length));
            writeln!(f, "{}{name} = arange({length})[{range}].size", self.indent)?;
        }
        Ok(())
    }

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
            Op::Update(places) => {
                let mut computed = args[2..].iter();
                let start =
                    |place: &Place| match place.is_computed.then(|| computed.next()).flatten() {
                        Some(&start) => start.to_owned(),
                        None => place.start.to_string(),
                    };
                let starts = Vec::from_iter(places.iter().map(start)).join(", ");
                let steps = Vec::from_iter(places.iter().map(|place| place.step));
                let steps =
                    steps.iter().any(|&step| step != 1).then(|| format!(", step={steps:?}"));
                format!("{name}({}, {}, [{starts}]{})", args[0], args[1], steps.unwrap_or_default())
            }
            Op::Loop(..) => unreachable!("it is a block"),
            Op::Result(part) => self.states[&node.args[0]][*part].clone(),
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
