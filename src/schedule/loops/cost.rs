//! Estimates a trip of a loop, in one kernel and as launches.

use kfuse_ir::Dim;
use kfuse_ir::graph::{Body, Node, NodeId};
use kfuse_ir::loops::Loop;
use kfuse_ir::op::Op;

use super::{Axes, LoopPlan};
use crate::index::Bounds;
use crate::machine::{Machine, op_cost};

/// The nanoseconds of a trip that the host makes, and of each launch in it.
const TRIP: f64 = 20_000.0;
const LAUNCH: f64 = 6_000.0;
/// A step of a product waits for the one before, which takes as long as so many additions.
const CHAINED: f64 = 3.0;
/// From this length on, several vectors of a product's row take their steps together, and wait less.
const JAMMED_ROW: f64 = 64.0;
/// The trips that a loop without a range is taken to make.
const USUAL_TRIPS: f64 = 32.0;
/// From this length on, a row is worth vectors of its own.
const LONG_ROW: f64 = 32.0;

/// The work of one task in one trip, in additions.
#[derive(Default)]
pub(super) struct Work {
    pub all: f64,
    /// The part that is on values which have no axes but the batch's.
    pub scalars: f64,
    pub in_long_rows: f64,
    /// The part that fills no vectors along its rows.
    in_short_rows: f64,
}

/// The value whose elements a node runs through, and the work for each.
fn domain(body: &Body, id: NodeId) -> Option<(NodeId, f64)> {
    let Node { op, args, dtype, .. } = &body.nodes[id];
    match op {
        Op::Map(op) => Some((id, op_cost(*op, *dtype))),
        Op::Concat(_) => Some((id, 1.0)),
        Op::Gather(..) => Some((id, 8.0)),
        Op::Matmul => Some((id, CHAINED * (dtype.bytes() / 4).max(1) as f64)),
        Op::Reduce(_) | Op::Scan(..) => Some((args[0], 2.0)),
        Op::Update(_) => Some((args[1], 1.0)),
        Op::Scatter(..) => Some((args[2], 32.0)),
        _ => None,
    }
}

/// The length of a product's shared axis, or else 1.
fn depth(body: &Body, node: &Node) -> Dim {
    let shared = || body.nodes[node.args[0]].shape.last().cloned();
    (node.op == Op::Matmul).then(shared).flatten().unwrap_or(1.into())
}

fn trips(inner: &Loop, bounds: &Bounds) -> f64 {
    inner.range.as_ref().map_or(USUAL_TRIPS, |range| bounds.typical(&range.count))
}

pub(super) fn elements(inner: &Loop, axes: &Axes, bounds: &Bounds) -> Work {
    let (body, bounds, mut work) = (Body::of(&inner.body), bounds.within(inner), Work::default());
    for (id, node) in body.nodes.iter() {
        if let Op::Loop(nested, _) = &node.op {
            let (each, trips) =
                (elements(nested, axes.inside(id), &bounds), trips(nested, &bounds));
            work.all += trips * each.all;
            work.scalars += trips * each.scalars;
            work.in_long_rows += trips * each.in_long_rows;
            work.in_short_rows += trips * each.in_short_rows;
        }
        let Some((over, each)) = domain(body, id) else { continue };
        let own = body.nodes[over].shape.iter().enumerate();
        let own = Vec::from_iter(
            own.filter(|(axis, length)| !length.is(1) && axes.get(over, *axis).is_none())
                .map(|axis| axis.1),
        );
        let row = own.last().map_or(1.0, |length| bounds.typical(length));
        let each = if node.op == Op::Matmul && row >= JAMMED_ROW { each / 2.0 } else { each };
        let all = each * bounds.elements(own.iter().copied()) * bounds.typical(&depth(body, node));
        work.all += all;
        work.scalars += if own.is_empty() && node.op != Op::Matmul { all } else { 0.0 };
        work.in_long_rows += if row >= LONG_ROW { all } else { 0.0 };
        work.in_short_rows += if row < 8.0 { all } else { 0.0 };
    }
    work
}

/// The nanoseconds of a trip in one kernel.
fn in_kernel(inner: &Loop, bounds: &Bounds, machine: &Machine) -> f64 {
    let plan = LoopPlan::new(inner, bounds, machine);
    let (work, tasks) = (elements(inner, &plan.axes, bounds), bounds.elements(plan.batch.iter()));
    let rounds = ((tasks / plan.lanes as f64).ceil() / machine.busy_work_items() as f64).ceil();
    let in_vectors = if plan.vector_bytes > 0 { work.all - work.in_short_rows } else { 0.0 };
    rounds * machine.addition_time() * (work.all - in_vectors + in_vectors / machine.lanes as f64)
}

/// The nanoseconds of a trip that the host makes.
fn as_launches(inner: &Loop, bounds: &Bounds, machine: &Machine) -> f64 {
    let (body, bounds) = (Body::of(&inner.body), bounds.within(inner));
    let width =
        machine.busy_work_items() * if machine.needs_long_runs() { machine.lanes } else { 1 };
    let each = body.nodes.iter().map(|(id, node)| {
        if let Op::Loop(nested, _) = &node.op {
            let trip =
                in_kernel(nested, &bounds, machine).min(as_launches(nested, &bounds, machine));
            return LAUNCH + trip * trips(nested, &bounds);
        }
        let Some((over, each)) = domain(body, id) else { return 0.0 };
        // Tiles keep many chains of a product going at once.
        let each = if node.op == Op::Matmul { each / (2.0 * CHAINED) } else { each };
        let all = each
            * bounds.elements(body.nodes[over].shape.iter())
            * bounds.typical(&depth(body, node));
        let launches =
            if matches!(node.op, Op::Map(_) | Op::Concat(_) | Op::Gather(..)) { 0.0 } else { 0.5 };
        launches * LAUNCH + all * machine.addition_time() / width as f64
    });
    TRIP + LAUNCH + each.sum::<f64>()
}

pub(super) fn suits_a_kernel(inner: &Loop, bounds: &Bounds, machine: &Machine) -> bool {
    in_kernel(inner, bounds, machine) <= as_launches(inner, bounds, machine)
}

/// A dimension that is never less, and never negative. `counts` has an index and its greatest
/// count for each loop around it, and it has none of those indices.
pub(crate) fn most(dim: &Dim, counts: &[(String, Dim)]) -> Dim {
    let size = |name: &str| {
        counts.iter().rfind(|own| own.0 == name).map_or(name.into(), |own| own.1.clone())
    };
    dim.fold(&|number| Dim::from(number.max(0)), &size, &|a: Dim, symbol, b: Dim| match symbol {
        "+" => a + b,
        "*" => a * b,
        _ => a.floor_div(b.as_constant().expect("a divisor is a number")),
    })
}

/// A measure of all its work, in bytes of plain copying.
pub(crate) fn effort(inner: &Loop, counts: &[(String, Dim)]) -> Dim {
    /// So much that every core takes part, and that the caller expects a long wait.
    const ENDLESS: i64 = 1 << 36;
    let Some(range) = &inner.range else { return ENDLESS.into() };
    let (body, trips) = (Body::of(&inner.body), most(&range.count, counts));
    let counts = [counts, &[(range.index.clone(), trips.clone())]].concat();
    let each = body.nodes.iter().map(|(id, node)| match (&node.op, domain(body, id)) {
        (Op::Loop(nested, _), _) => effort(nested, &counts),
        (_, None) => Dim::default(),
        (_, Some((over, each))) => {
            let lengths = body.nodes[over].shape.iter().cloned().chain([depth(body, node)]);
            lengths.fold(Dim::from(4 * each as i64), |all, length| all * most(&length, &counts))
        }
    });
    Some(each.fold(Dim::default(), |sum, effort| sum + effort) * trips)
        .filter(Dim::is_tame)
        .unwrap_or(ENDLESS.into())
}
