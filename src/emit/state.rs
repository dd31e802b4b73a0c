//! Defines the type and the functions of each kind of reduction and scan.

use kfuse_ir::DType;
use kfuse_ir::op::{BLOCK, LANES, Reducer, SCAN_GROUP};
use kfuse_ir::scalar::Scalar;
use tera::Context;

use super::helpers::Helpers;
use super::types::literal;
use crate::kernel::{Form, Memory, StateKind, Type};

/// The swizzle that puts lane `source(i)` in each lane `i`.
fn swizzle(lanes: usize, source: impl Fn(usize) -> usize) -> String {
    (0..lanes).fold(".s".to_owned(), |text, lane| format!("{text}{:x}", source(lane)))
}

/// The powers of two from `first` up to, and not including, `end`.
pub(super) fn doublings(first: usize, end: usize) -> Vec<usize> {
    std::iter::successors(Some(first), |n| Some(2 * n)).take_while(|&n| n < end).collect()
}

/// The lanes' numbers, and the swizzles that fold the first `folded` of them by halves.
pub(super) fn describe_lanes(lanes: usize, folded: usize, context: &mut Context) {
    let halves =
        doublings(1, folded).into_iter().rev().map(|half| swizzle(folded, |lane| lane ^ half));
    context.insert("halves", &halves.collect::<Vec<_>>());
    context
        .insert("numbers", &(0..lanes).map(|lane| lane.to_string()).collect::<Vec<_>>().join(", "));
}

impl Helpers {
    /// How `a` and `b` combine, and the identity, under names that end in `suffix`.
    pub fn describe_reducer(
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

    /// The name of the state's type. Its functions add `_begin`, `_feed` and `_finish` to it.
    pub fn state(&mut self, kind: StateKind) -> String {
        let StateKind { reducer, form, of, along, most } = kind;
        let (ordered, step) = (reducer.is_ordered(of.dtype), if along { of.lanes } else { 1 });
        let block = if form == Form::Pairs { 1 } else { BLOCK };
        // Lanes that stay empty change nothing, so a short row needs fewer.
        let slots = if ordered && form == Form::Reduce {
            (most.min(LANES).next_power_of_two() / step).max(1)
        } else {
            1
        };
        let depth = if ordered && most > block { most.div_ceil(block).ilog2() + 1 } else { 0 };
        let long_rows = most > i32::MAX as usize;
        let (component, detail) = match form {
            Form::Team(_) | Form::TeamScan => return self.team_state(kind),
            Form::Staged => return self.staged_state(kind),
            Form::Chain => return self.chain_state(of, depth),
            Form::Scan => ("scan", "_scan".to_owned()),
            Form::Pairs => ("fold", format!("_pairs{depth}")),
            Form::Reduce if reducer.is_arg() => {
                ("position", if long_rows { "_long" } else { "" }.to_owned())
            }
            Form::Reduce if ordered => {
                ("fold", format!("_slots{slots}_depth{depth}").replace("_depth0", ""))
            }
            Form::Reduce if of.dtype.is_float() => ("extreme", String::new()),
            Form::Reduce => ("fold", String::new()),
        };
        let name =
            format!("{}_{}{}{detail}", reducer.name(), of.tag(), if along { "_along" } else { "" });
        self.define(component, name, of, |helpers, context| {
            helpers.describe_reducer(reducer, of, "", context);
            describe_lanes(of.lanes, step, context);
            context.insert("along", &along);
            context.insert("step", &step);
            context.insert("slots", &slots);
            context.insert("block", &block);
            context.insert("depth", &depth);
            context.insert("greatest", &matches!(reducer, Reducer::Max | Reducer::ArgMax));
            context.insert("P", &if long_rows { of.with(DType::I64) } else { of.signed() }.spelt());
            let float = if of.is_wide() { DType::F64 } else { DType::F32 };
            context.insert(
                "infinity",
                &literal(Scalar::from_bits(of.unsigned().dtype, Scalar::highest(float).bits())),
            );
            context.insert(
                "minus_infinity",
                &literal(Scalar::from_bits(of.unsigned().dtype, Scalar::lowest(float).bits())),
            );
            scan_levels(context, step);
        })
    }

    fn staged_state(&mut self, kind: StateKind) -> String {
        let (of, room) = (kind.of, kind.most.min(BLOCK).next_power_of_two());
        let inner = self.state(StateKind { form: Form::Reduce, ..kind });
        self.define("staged", format!("{inner}_staged{room}"), of, |helpers, context| {
            for component in ["read", "write"] {
                context.insert(component, &helpers.mover(component, of, Memory::Private, false));
            }
            context.insert("inner", &inner);
            context.insert("identity", &of.splat(kind.reducer.identity(of.dtype)));
            context.insert("block", &BLOCK);
            context.insert("room", &room);
        })
    }
}

/// A scan's tree has some levels within a vector of `step` elements, and the rest between vectors.
fn scan_levels(context: &mut Context, step: usize) {
    let within = doublings(1, step).into_iter().map(|half| {
        let upper = (0..step)
            .map(|lane| if lane & half == 0 { "0" } else { "-1" })
            .collect::<Vec<_>>()
            .join(", ");
        [upper, swizzle(step, |lane| lane / (2 * half) * 2 * half + half - 1)]
    });
    context.insert("within", &within.collect::<Vec<_>>());
    context.insert("between", &doublings(step, SCAN_GROUP));
    context.insert("group", &SCAN_GROUP);
    context.insert("last", &if step > 1 { swizzle(step, |_| step - 1) } else { String::new() });
}
