//! Divides the work of a routine into tasks, and chooses what each does.

use kfuse_ir::op::Combine;
use kfuse_ir::{DType, Dim};

use crate::flow::{Flow, Routine, ValueId};
use crate::index::Bounds;
use crate::machine::Machine;

/// The keys that one work-item of a GPU sorts or merges at a time.
const PIECE: usize = 8;
/// A run up to this long is left to one work-item of a GPU.
const SHORT_RUN: i64 = 64;
/// The results that a task of a CPU merges, after its search for where they begin.
const LONG_PIECE: usize = 1 << 15;
/// The columns of a segment whose totals a task of a CPU holds.
const COLUMNS: i64 = 64;

pub(crate) struct RoutinePlan {
    pub method: Method,
    pub tasks: Dim,
    /// The work-items in a work-group and in the thread group of a task, unless each takes a range of tasks.
    pub groups: Option<[usize; 2]>,
    /// The elements of scratch that a task needs, which have the result's type.
    pub scratch: Option<Dim>,
    /// What the method takes after its buffers and the task.
    pub numbers: Vec<Dim>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    /// Sorts blocks in registers, and merges them as vectors.
    Sort(Blocks),
    /// The members of a thread group each sort pieces, and then merge pieces, level by level.
    GroupSort {
        members: usize,
        piece: usize,
    },
    /// Without blocks, it takes one key at a time.
    Merge {
        blocks: Option<Blocks>,
        piece: usize,
    },
    Zeros,
    /// Sorts a sample, and then only the keys between two of those.
    Select(Blocks),
    Count {
        block: usize,
    },
    Positions {
        block: usize,
    },
    /// A task takes up to so many columns of one segment.
    Segments {
        combine: Combine,
        columns: usize,
    },
    /// With the type of the contributions.
    Scatter(Combine, DType),
}

/// The keys that a network takes: a number of vectors, which is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Blocks {
    pub lanes: usize,
    /// The vectors for the shortest run and for the longest.
    pub fewest: usize,
    pub most: usize,
    /// Whether a run may have several blocks.
    pub merges: bool,
}

impl Blocks {
    /// For runs with between so many keys.
    fn new(machine: &Machine, dtype: DType, [least, most]: [i64; 2]) -> Blocks {
        let (lanes, room) = machine.sorting_registers(dtype);
        let room = machine.dice.pick(room, &[2, 2, 4]);
        let vectors =
            |keys: i64| (keys.max(1) as usize).div_ceil(lanes).clamp(2, room).next_power_of_two();
        Blocks {
            lanes,
            fewest: vectors(least),
            most: vectors(most),
            merges: most > (lanes * room) as i64,
        }
    }

    pub fn keys(self) -> usize {
        self.lanes * self.most
    }
}

impl RoutinePlan {
    pub fn new(
        flow: &Flow,
        id: ValueId,
        routine: &Routine,
        bounds: &Bounds,
        machine: &Machine,
    ) -> RoutinePlan {
        let (value, by_vectors) = (&flow[id], machine.holds_whole_rows());
        let rows = || Dim::product(&value.shape[..value.shape.len() - 1]);
        let any_blocks = || Blocks::new(machine, value.dtype, [i64::MAX; 2]);
        let (mut members, mut scratch) = (1, None);
        let (method, tasks, numbers) = match routine {
            Routine::Sort { row, run, runs } => {
                let (least, most) = (bounds.least(run), bounds.most(run));
                let method = if by_vectors {
                    let blocks = Blocks::new(machine, value.dtype, [least, most]);
                    scratch = Some(
                        if blocks.merges { run.clone() } else { 0.into() } + blocks.keys() as i64,
                    );
                    Method::Sort(blocks)
                } else {
                    if machine.dice.choose(most > SHORT_RUN, 4) {
                        members = (most as usize)
                            .div_ceil(PIECE)
                            .next_power_of_two()
                            .min(machine.work_group);
                    }
                    scratch = Some(run.clone());
                    Method::GroupSort { members, piece: PIECE }
                };
                (method, rows() * *runs, vec![row.clone(), run.clone(), (*runs).into()])
            }
            Routine::Merge { row, run, runs } => {
                let blocks = by_vectors.then(any_blocks);
                let piece = if by_vectors {
                    machine.dice.pick(LONG_PIECE, &[7, 100, LONG_PIECE])
                } else {
                    PIECE
                };
                let (pairs, pieces) = (Dim::from(runs / 2), (run * 2).ceil_div(piece as i64));
                scratch = blocks.map(|blocks| blocks.keys().into());
                let tasks = rows() * &pairs * &pieces;
                (
                    Method::Merge { blocks, piece },
                    tasks,
                    vec![row.clone(), run.clone(), pairs, pieces],
                )
            }
            Routine::Loop(_) | Routine::Result => unreachable!("a loop has a plan of its own"),
            Routine::Zeros { row } => (Method::Zeros, rows(), vec![row.clone()]),
            Routine::Select { row, first } => {
                let (blocks, count) = (any_blocks(), value.shape[value.shape.len() - 1].clone());
                scratch = Some(row * 3 + 2 * blocks.keys() as i64);
                (Method::Select(blocks), rows(), vec![row.clone(), first.clone(), count])
            }
            &Routine::Count { block } => {
                (Method::Count { block }, value.count(), vec![flow[value.args[0]].count()])
            }
            &Routine::Positions { block } => {
                let blocks = flow[value.args[1]].count();
                (
                    Method::Positions { block },
                    blocks,
                    vec![flow[value.args[0]].count(), value.count()],
                )
            }
            Routine::Segments { combine, matrices, length, width } => {
                let columns = if by_vectors { bounds.most(width).min(COLUMNS) } else { 1 };
                let count = flow[value.args[1]].count();
                let tasks = matrices * &count * width.ceil_div(columns);
                let method = Method::Segments { combine: *combine, columns: columns as usize };
                (method, tasks, vec![length.clone(), width.clone(), count])
            }
            Routine::Scatter { combine, width } => {
                let numbers = vec![width.clone(), flow[value.args[2]].count()];
                (Method::Scatter(*combine, flow[value.args[1]].dtype), value.count(), numbers)
            }
        };
        let work_group = if members > 1 { members } else { machine.work_group.div_ceil(2) };
        RoutinePlan {
            method,
            tasks,
            groups: (!by_vectors).then_some([work_group, members]),
            scratch,
            numbers,
        }
    }

    /// The schedule in words.
    pub fn describe(&self) -> Vec<String> {
        let tasks = match self.groups {
            None => format!("work-items share [{}]", self.tasks),
            Some([_, 1]) => format!("a work-item for each of [{}]", self.tasks),
            Some([_, members]) => {
                format!("a thread group of {members} for each of [{}]", self.tasks)
            }
        };
        let method = match self.method {
            Method::Sort(blocks) => format!(
                "networks of up to {} keys{}",
                blocks.keys(),
                if blocks.merges { ", merged as vectors" } else { "" }
            ),
            Method::GroupSort { piece, .. } => {
                format!("networks of {piece} keys, merged in pieces")
            }
            Method::Merge { piece, .. } => format!("pieces of {piece} keys"),
            Method::Zeros => "a row is read only if it has both zeros".to_owned(),
            Method::Select(_) => "only the keys between two of a sample are sorted".to_owned(),
            Method::Count { block } | Method::Positions { block } => format!("blocks of {block}"),
            Method::Segments { columns, .. } => {
                format!("{columns} of a segment's columns at a time")
            }
            Method::Scatter(..) => "each element takes its own contributions".to_owned(),
        };
        vec![tasks, method]
    }
}
