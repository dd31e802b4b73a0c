//! Prints the moves that rearrange lanes: transpositions, and loads of near lanes.

use super::Printer;
use super::helpers::Helpers;
use super::types::stored;
use crate::kernel::{Memory, Rows, Transpose, Transposition, Type};

fn listed(lanes: usize, lane: impl Fn(usize) -> String) -> String {
    (0..lanes).map(lane).collect::<Vec<_>>().join(", ")
}

/// Lanes of two vectors, numbered through both: as numbers, and as components.
pub(super) fn picked(
    lanes: usize,
    names: [&str; 2],
    source: impl Fn(usize) -> usize,
) -> [String; 2] {
    let component = |i| format!("{}.s{:x}", names[source(i) / lanes], source(i) % lanes);
    [listed(lanes, |i| source(i).to_string()), listed(lanes, component)]
}

/// The lanes that interleave, in each `run`, the halves of `a` and `b` that begin at `first`.
fn interleaving(lanes: usize, run: usize, first: usize) -> [String; 2] {
    picked(lanes, ["a", "b"], |i| i % 2 * lanes + i / run * run + first + i % run / 2)
}

/// Builds a vector `a` from several, each in turn called `b`. `source` gives a lane's vector and
/// its lane there.
fn blends(
    lanes: usize,
    vectors: usize,
    source: impl Fn(usize) -> (usize, usize),
) -> Vec<[String; 2]> {
    let blend = |vector| {
        picked(lanes, ["a", "b"], |i| match source(i) {
            (from, lane) if from == vector => lanes + lane,
            _ => i,
        })
    };
    (0..vectors).map(blend).collect()
}

impl Helpers {
    /// Loads lanes that are `stride` apart, and reads nothing before the lowest or past the highest.
    pub fn shuffled(&mut self, of: Type, memory: Memory, element: &str, stride: i64) -> String {
        let (lanes, step) = (of.lanes, stride.unsigned_abs() as usize);
        let way = if stride < 0 { "back" } else { "every" };
        let name = format!("read_{way}{step}_{}_{element}{lanes}", memory.name());
        self.define("shuffled", name, of, |helpers, context| {
            let reach = (lanes - 1) * step;
            let start = |vector: usize| (vector * lanes).min(reach + 1 - lanes);
            let source = |i: usize| {
                let at = if stride < 0 { reach - i * step } else { i * step };
                (at / lanes, at - start(at / lanes))
            };
            let lowest = if stride < 0 { -(reach as i64) } else { 0 };
            let blends = blends(lanes, reach / lanes + 1, source).into_iter().enumerate();
            let steps = blends.map(|(vector, blend)| (lowest + start(vector) as i64, blend));
            context.insert("steps", &steps.collect::<Vec<_>>());
            context.insert("read", &helpers.mover("read", of, memory, element, false));
            context.insert("space", memory.name());
            context.insert("E", element);
        })
    }
}

impl Printer<'_> {
    pub(super) fn transpose(&mut self, rows: &Transpose) -> String {
        let (component, side) = match rows.method {
            Transposition::Blocks(side) if rows.written => ("transpose_out", side),
            Transposition::Blocks(side) => ("transpose_in", side),
            Transposition::Interleaved(length) => ("interleave", length),
        };
        let (of, lanes) = (rows.of, rows.of.lanes);
        let anywhere = matches!(rows.rows, Rows::Anywhere { .. });
        let details = [anywhere.then_some("rows_anywhere"), rows.writer.map(|_| "buffered")];
        let details: String = details.iter().flatten().map(|word| format!("_{word}")).collect();
        let name = format!("{component}{side}{details}_{}{lanes}", stored(of.dtype));
        let memory = if rows.writer.is_some() { Memory::Private } else { Memory::Global };
        let name = self.helpers.define(component, name, of, |helpers, context| {
            let mover = if rows.written { "write" } else { "read" };
            context.insert("E", stored(of.dtype));
            context.insert("side", &side);
            context.insert("space", memory.name());
            if let Transposition::Interleaved(_) = rows.method {
                let source =
                    |vector: usize, i| ((vector * lanes + i) % side, (vector * lanes + i) / side);
                let vectors = (0..side).map(|vector| blends(lanes, side, |i| source(vector, i)));
                context.insert("vectors", &vectors.collect::<Vec<_>>());
                return context
                    .insert("mover", &helpers.mover(mover, of, memory, stored(of.dtype), false));
            }
            let piece = Type { lanes: side, ..of };
            let lanes_of = |piece: usize| (0..side).map(move |i| format!("{:x}", piece * side + i));
            let pieces = (0..lanes / side).map(|piece| lanes_of(piece).collect::<String>());
            context.insert("anywhere", &anywhere);
            context.insert("pieces", &pieces.collect::<Vec<_>>());
            context.insert("mover", &helpers.mover(mover, piece, memory, stored(of.dtype), false));
            context.insert("low", &interleaving(lanes, side, 0));
            context.insert("high", &interleaving(lanes, side, side / 2));
            context.insert("lines", &(lanes * side * of.dtype.bytes()).div_ceil(64));
        });
        let place = match &rows.rows {
            Rows::Even { first, stride, ahead } if let Some(writer) = rows.writer => {
                let count = self.dim(&(stride.clone() * lanes));
                let place = self.place(writer, rows.buffer, first, &count);
                format!("{place}, {}, {}", self.dim(stride), self.dim(ahead))
            }
            Rows::Even { first, stride, ahead } => {
                let first = self.element(rows.buffer, first);
                format!("&{first}, {}, {}", self.dim(stride), self.dim(ahead))
            }
            Rows::Anywhere { starts, ahead } => {
                format!(
                    "{}, {}, {}",
                    &self.names[rows.buffer],
                    self.lanes(starts),
                    self.lanes(ahead)
                )
            }
        };
        let array = self.element(rows.array, &rows.position);
        format!("{name}(&{array}, {place}, {});", self.index(&rows.length))
    }
}
