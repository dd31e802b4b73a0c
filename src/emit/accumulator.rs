//! Defines the type and the functions of each algorithm for reductions and scans.

use kfuse_ir::DType;
use kfuse_ir::op::{BLOCK, LANES, Reducer, SCAN_GROUP};
use kfuse_ir::scalar::Scalar;
use tera::{Context, context};

use super::helpers::Helpers;
use super::types::{held, literal, stored};
use crate::kernel::{Accumulator, Algorithm, LaneOrder, Members, Memory, Type};

/// The swizzle that puts lane `source(i)` in each lane `i`.
fn swizzle(lanes: usize, source: impl Fn(usize) -> usize) -> String {
    (0..lanes).fold(".s".to_owned(), |text, lane| format!("{text}{:x}", source(lane)))
}

/// The powers of two from `first` up to, and not including, `end`.
fn doublings(first: usize, end: usize) -> Vec<usize> {
    std::iter::successors(Some(first), |n| Some(2 * n)).take_while(|&n| n < end).collect()
}

/// The swizzles that bring together the first `folded` lanes, neighbours first.
fn halves(folded: usize) -> Vec<String> {
    doublings(1, folded).into_iter().map(|half| swizzle(folded, |lane| lane ^ half)).collect()
}

/// The lanes' numbers, and the swizzles that fold the first `folded` of them by halves.
fn describe_lanes(lanes: usize, folded: usize, context: &mut Context) {
    context.insert("halves", &halves(folded).into_iter().rev().collect::<Vec<_>>());
    context
        .insert("numbers", &(0..lanes).map(|lane| lane.to_string()).collect::<Vec<_>>().join(", "));
}

/// The pairs that fold into lane `first` all those of `count` that are a multiple of `apart` from
/// it. They come depth first, so that few totals wait at a time.
fn fold_by_halves(count: usize, first: usize, apart: usize, pairs: &mut Vec<[usize; 2]>) {
    if first + apart < count {
        fold_by_halves(count, first, 2 * apart, pairs);
        fold_by_halves(count, first + apart, 2 * apart, pairs);
        pairs.push([first, first + apart]);
    }
}

/// The bits of both infinities, in a register of this type's width.
fn infinities(of: Type) -> Context {
    let float = if of.is_wide() { DType::F64 } else { DType::F32 };
    let [high, low] = [Scalar::highest(float), Scalar::lowest(float)]
        .map(|end| literal(Scalar::from_bits(of.unsigned().dtype, end.bits())));
    context! { infinity => &high, minus_infinity => &low }
}

/// A stack's part in a name.
pub(super) fn with_depth(depth: u32) -> String {
    if depth == 0 { String::new() } else { format!("_depth{depth}") }
}

impl Helpers {
    /// How `a` and `b` combine, and the identity, under names that end in `suffix`.
    fn describe_reducer(
        &mut self,
        reducer: Reducer,
        of: Type,
        suffix: &str,
        context: &mut Context,
    ) {
        let combine = self.operation(reducer.combine(), of, of, &["a".into(), "b".into()]);
        context.insert(format!("combine{suffix}"), super::statement::bare(&combine));
        context.insert(format!("identity{suffix}"), &of.splat(reducer.identity(of.dtype)));
    }

    /// The name of the accumulator's type. Its functions add `_begin`, `_feed` and `_finish` to it.
    pub fn accumulator(&mut self, accumulator: Accumulator) -> String {
        let Accumulator { reducer, of, algorithm, .. } = accumulator;
        let fold = |slots: usize, block: usize, depth: u32| context! { slots => &slots, block => &block, depth => &depth };
        match algorithm {
            Algorithm::Ordered { slots, depth } => self.alone(
                "fold",
                &format!("_slots{slots}{}", with_depth(depth)),
                accumulator,
                fold(slots, BLOCK, depth),
            ),
            Algorithm::Short { count } => {
                let mut steps = Vec::new();
                fold_by_halves(count, 0, 1, &mut steps);
                self.alone(
                    "short",
                    &format!("_of{count}"),
                    accumulator,
                    context! { count => &count, steps => &steps },
                )
            }
            Algorithm::Pairs { depth } => {
                let mut context = fold(1, accumulator.step(), depth);
                context.insert("halves", &halves(accumulator.step()));
                self.alone("fold", &format!("_pairs{depth}"), accumulator, context)
            }
            Algorithm::AnyOrder { chains, narrow } => {
                let mut context = context! { chains => &chains, V => &of.spelt() };
                if narrow {
                    let pick = if reducer == Reducer::Max { "max(a, b)" } else { "min(a, b)" };
                    context.insert("V", &format!("{}{}", stored(of.dtype), of.width()));
                    context.insert("combine", pick);
                }
                self.alone("any_order", &format!("_chains{chains}"), accumulator, context)
            }
            Algorithm::Staged { slots, depth, room } => {
                let inner =
                    Accumulator { algorithm: Algorithm::Ordered { slots, depth }, ..accumulator };
                self.staged(inner, room)
            }
            Algorithm::Extreme => self.alone("extreme", "", accumulator, infinities(of)),
            Algorithm::Position { wide } => {
                let (detail, at) =
                    if wide { ("_long", of.with(DType::I64)) } else { ("", of.signed()) };
                let key = if of.dtype.is_float() { of.signed() } else { of };
                let mut context = context! { P => &at.spelt(), K => &key.spelt() };
                context.extend(infinities(of));
                self.alone("position", detail, accumulator, context)
            }
            Algorithm::Scan => {
                self.alone("scan", "_scan", accumulator, scan_levels(accumulator.step()))
            }
            Algorithm::Running => self.alone("running", "_running", accumulator, Context::new()),
            Algorithm::Chain { depth } if accumulator.along => self.chain_of_vectors(of, depth),
            Algorithm::Chain { depth } => self.chain_state(of, depth),
            Algorithm::GroupFold { members, block, lanes, depth } => {
                let mut own = context! { depth => &depth };
                let falling = doublings(1, block).into_iter().rev().collect();
                let (kind, inner, mut outer) = match lanes {
                    LaneOrder::Adjacent => ("block", falling, Vec::new()),
                    LaneOrder::Striped => ("striped", Vec::new(), falling),
                    LaneOrder::Pairs => {
                        own.insert("halves", &halves(of.lanes));
                        ("pairs", Vec::new(), Vec::new())
                    }
                };
                outer.extend(doublings(block, members.count));
                let detail = format!("_{kind}{block}{}", with_depth(depth));
                self.together("group_fold", &detail, accumulator, members, [inner, outer], own)
            }
            Algorithm::GroupStaged { members, steps } => {
                self.group_staged(accumulator, members, steps)
            }
            Algorithm::GroupPosition { members, spacing } => self.together(
                "group_position",
                &format!("_apart{spacing}"),
                accumulator,
                members,
                [Vec::new(), doublings(1, members.count)],
                context! { spacing => &spacing },
            ),
            Algorithm::GroupScan { members } => {
                let own = context! { steps => &(BLOCK / LANES), stride => &members.stride };
                self.together("group_scan", "_scan", accumulator, members, Default::default(), own)
            }
        }
    }

    /// An accumulator of one work-item. `own` has what only its component takes.
    fn alone(
        &mut self,
        component: &str,
        detail: &str,
        accumulator: Accumulator,
        own: Context,
    ) -> String {
        let Accumulator { reducer, of, along, .. } = accumulator;
        let name =
            format!("{}_{}{}{detail}", reducer.name(), of.tag(), if along { "_along" } else { "" });
        self.define(component, name, of, |helpers, context| {
            helpers.describe_reducer(reducer, of, "", context);
            describe_lanes(of.lanes, accumulator.step(), context);
            context.insert("along", &along);
            context.insert("step", &accumulator.step());
            context.insert("greatest", &matches!(reducer, Reducer::Max | Reducer::ArgMax));
            context.extend(own);
        })
    }

    fn staged(&mut self, inner: Accumulator, room: usize) -> String {
        let (of, identity) = (inner.of, inner.reducer.identity(inner.of.dtype));
        let inner = self.accumulator(inner);
        self.define("staged", format!("{inner}_staged{room}"), of, |helpers, context| {
            for component in ["read", "write"] {
                context.insert(
                    component,
                    &helpers.mover(component, of, Memory::Private, held(of.dtype), false),
                );
            }
            context.insert("inner", &inner);
            context.insert("identity", &of.splat(identity));
            context.insert("block", &BLOCK);
            context.insert("room", &room);
        })
    }

    fn group_staged(&mut self, accumulator: Accumulator, count: usize, steps: usize) -> String {
        let Accumulator { reducer, of, .. } = accumulator;
        let (members, lanes) = (Members { count, stride: 1 }, LaneOrder::Adjacent);
        let algorithm = Algorithm::GroupFold { members, block: LANES, lanes, depth: 0 };
        let one = Type { lanes: 1, ..of };
        let inner = self.accumulator(Accumulator { reducer, algorithm, of: one, along: false });
        let name = format!("{inner}_staged{steps}x{}", of.lanes);
        self.define("group_staged", name, of, |_, context| {
            describe_lanes(of.lanes, of.lanes, context);
            context.insert("inner", &inner);
            context.insert("identity", &of.splat(reducer.identity(of.dtype)));
            context.extend(context! { members => &count, steps => &steps });
            context.extend(context! { block => &BLOCK, width => &LANES });
        })
    }

    /// An accumulator of a thread group. Its members exchange vectors with those whose numbers differ
    /// by the first `masks`, and then single values by the second.
    fn together(
        &mut self,
        component: &str,
        detail: &str,
        Accumulator { reducer, of, .. }: Accumulator,
        Members { count, stride }: Members,
        masks: [Vec<usize>; 2],
        own: Context,
    ) -> String {
        let [inner, outer] = masks.map(|masks| Vec::from_iter(masks.iter().map(|m| m * stride)));
        let every = if stride > 1 { format!("_every{stride}") } else { String::new() };
        let name = format!("{}_{}_group{count}{every}{detail}", reducer.name(), of.tag());
        self.define(component, name, of, |helpers, context| {
            let one = Type { lanes: 1, ..of };
            for (suffix, of, masks) in [("", of, &inner), ("_one", one, &outer)] {
                helpers.describe_reducer(reducer, of, suffix, context);
                let exchange = if masks.is_empty() { String::new() } else { helpers.exchange(of) };
                context.insert(format!("exchange{suffix}"), &exchange);
            }
            if reducer.is_arg() {
                context.insert("exchange_at", &helpers.exchange(one.with(helpers.index)));
            }
            context.insert("inner", &inner);
            context.insert("outer", &outer);
            describe_lanes(of.lanes, of.lanes, context);
            context.insert("greatest", &(reducer == Reducer::ArgMax));
            context.extend(own);
        })
    }

    fn exchange(&mut self, of: Type) -> String {
        self.define("exchange", format!("exchange_{}", of.tag()), of, |_, context| {
            context.insert("words", &(of.lanes * if of.is_wide() { 2 } else { 1 }))
        })
    }
}

/// A scan's tree has some levels within a vector of `step` elements, and the rest between vectors.
fn scan_levels(step: usize) -> Context {
    let within = doublings(1, step).into_iter().map(|half| {
        let upper = (0..step)
            .map(|lane| if lane & half == 0 { "0" } else { "-1" })
            .collect::<Vec<_>>()
            .join(", ");
        [upper, swizzle(step, |lane| lane / (2 * half) * 2 * half + half - 1)]
    });
    let last = if step > 1 { swizzle(step, |_| step - 1) } else { String::new() };
    context! {
        within => &within.collect::<Vec<_>>(),
        between => &doublings(step, SCAN_GROUP),
        group => &SCAN_GROUP,
        block => &BLOCK,
        last => &last
    }
}
