//! Records the operations of a function as a [`Routine`].

use std::cell::RefCell;

use super::machine::{Arithmetic, Comparison, Integer, Logic, Machine, Unary};
use super::routine::{Kind, Op, Routine, SlowPath, Step};

thread_local! {
    /// Kept here because operators and literals have no way to receive it.
    static RECORDING: RefCell<Routine> = RefCell::default();
}

/// The routine of a function that computes on a [`Tracer`].
pub fn trace(arity: usize, function: impl FnOnce(&[usize]) -> usize) -> Routine {
    let arguments: Vec<_> = (0..arity).map(|i| record(Op::Argument(i), Kind::Real, &[])).collect();
    let result = function(&arguments);
    Routine { result, ..RECORDING.take() }
}

fn record(op: Op, kind: Kind, operands: &[usize]) -> usize {
    RECORDING.with_borrow_mut(|routine| {
        routine.steps.push(Step { op, kind, operands: operands.to_vec() });
        routine.steps.len() - 1
    })
}

fn next_position() -> usize {
    RECORDING.with_borrow(|routine| routine.steps.len())
}

/// A machine whose values are the positions of the steps that yield them.
#[derive(Clone, Copy)]
pub struct Tracer<const WIDTH: u64>;

impl<const WIDTH: u64> Machine for Tracer<WIDTH> {
    const WIDTH: u64 = WIDTH;

    type Real = usize;
    type Word = usize;
    type Mask = usize;

    fn real(value: f64) -> usize {
        record(Op::Real(Self::pick(f64::from(value as f32), value)), Kind::Real, &[])
    }

    fn word(value: u64) -> usize {
        record(Op::Word(value & (u64::MAX >> (64 - WIDTH))), Kind::Word, &[])
    }

    fn unary(op: Unary, a: usize) -> usize {
        record(Op::Unary(op), Kind::Real, &[a])
    }

    fn arithmetic(op: Arithmetic, a: usize, b: usize) -> usize {
        record(Op::Arithmetic(op), Kind::Real, &[a, b])
    }

    fn fma(a: usize, b: usize, c: usize) -> usize {
        record(Op::Fma, Kind::Real, &[a, b, c])
    }

    fn integer(op: Integer, a: usize, b: usize) -> usize {
        record(Op::Integer(op), Kind::Word, &[a, b])
    }

    fn to_bits(a: usize) -> usize {
        record(Op::Bitcast, Kind::Word, &[a])
    }

    fn from_bits(a: usize) -> usize {
        record(Op::Bitcast, Kind::Real, &[a])
    }

    fn compare(op: Comparison, a: usize, b: usize) -> usize {
        record(Op::Compare(op), Kind::Mask, &[a, b])
    }

    fn compare_words(op: Comparison, a: usize, b: usize) -> usize {
        record(Op::Compare(op), Kind::Mask, &[a, b])
    }

    fn logic(op: Logic, a: usize, b: usize) -> usize {
        record(Op::Logic(op), Kind::Mask, &[a, b])
    }

    fn not(a: usize) -> usize {
        record(Op::Not, Kind::Mask, &[a])
    }

    fn select(mask: usize, yes: usize, no: usize) -> usize {
        record(Op::Select, Kind::Real, &[mask, yes, no])
    }

    fn select_words(mask: usize, yes: usize, no: usize) -> usize {
        record(Op::Select, Kind::Word, &[mask, yes, no])
    }

    fn rarely<const N: usize>(
        mask: usize,
        yes: impl FnOnce() -> [usize; N],
        no: [usize; N],
    ) -> [usize; N] {
        let start = next_position();
        let yes = yes();
        let end = next_position();
        let path = SlowPath { mask, body: start..end, merges: end..end + N };
        RECORDING.with_borrow_mut(|routine| routine.slow_paths.push(path));
        std::array::from_fn(|i| Self::select(mask, yes[i], no[i]))
    }
}
