//! How many work-items a launch has.

use kfuse_ir::Dim;
use kfuse_ir::bind::Sizes;
use kfuse_ir::op::Op;

use super::formula::Formula;
use crate::flow::{Flow, Routine, Step};
use crate::machine::op_cost;
use crate::region::Region;
use crate::schedule::{Distribution, LoopTree, loop_effort};

/// Below this many bytes for each, more work-items cost more than they gain.
const SHARE_BYTES: i64 = 16 << 10;
/// Scattering or sorting an element takes about as long as copying so many.
const IRREGULAR_BYTES: i64 = 16;

#[derive(Clone, PartialEq)]
pub(crate) enum Grid {
    /// Work-items alone in their groups: at most so many, and fewer where the effort is small.
    Shares(Dim),
    Groups {
        count: Dim,
        size: usize,
        /// The tasks in each group.
        tasks: usize,
    },
}

impl Grid {
    pub fn of(tree: &LoopTree) -> Grid {
        match &tree.distribution {
            Distribution::Ranges(share) => Grid::Shares(share.points.ceil_div(share.grain as i64)),
            Distribution::WorkGroups(plan) => Grid::Groups {
                count: Dim::product(&plan.grid(&tree.schedule))
                    .ceil_div(plan.tasks_per_work_group() as i64),
                size: plan.work_group,
                tasks: plan.tasks_per_work_group(),
            },
        }
    }

    /// `groups` has the work-items in a work-group and in a task, unless each takes a range of tasks.
    pub fn of_tasks(tasks: Dim, groups: Option<[usize; 2]>) -> Grid {
        match groups {
            None => Grid::Shares(tasks),
            Some([size, members]) => Grid::Groups {
                count: tasks.ceil_div((size / members) as i64),
                size,
                tasks: size / members,
            },
        }
    }

    /// The global size, with at most `most` shares.
    pub fn work_items(&self, effort: &Dim, sizes: &Sizes, most: usize) -> usize {
        match self {
            Grid::Shares(shares) => {
                sizes.eval(shares).min(sizes.eval(effort) / SHARE_BYTES).clamp(1, most as i64)
                    as usize
            }
            Grid::Groups { count, size, .. } => sizes.eval(count) as usize * size,
        }
    }

    /// The same, for all values of the sizes that vary.
    pub(super) fn formula(&self, effort: &Dim, sizes: &Sizes, most: usize) -> Formula {
        match self {
            Grid::Shares(shares) => Formula::of(shares, sizes)
                .apply("min", Formula::of(effort, sizes).apply("//", Formula::Number(SHARE_BYTES)))
                .apply("min", most.into())
                .apply("max", 1.into()),
            Grid::Groups { count, size, .. } => {
                Formula::of(count, sizes).apply("*", (*size).into())
            }
        }
    }
}

/// A measure of the region's work, in bytes of plain copying.
pub(super) fn effort(flow: &Flow, region: &Region) -> Dim {
    let each = region.members.iter().map(|&id| &flow[id]).map(|value| match value.step {
        Step::Op(Op::Map(op)) => value.count() * op_cost(op, value.dtype) as i64,
        Step::Scatter { .. } => flow[value.args[2]].count() * IRREGULAR_BYTES,
        Step::Op(Op::Search(_)) => value.count() * (8 * IRREGULAR_BYTES),
        Step::Routine(Routine::Count { .. }) => flow[value.args[0]].bytes(),
        Step::Routine(Routine::Loop(ref call)) => loop_effort(&call.inner, &[]),
        Step::Routine(_) => flow[value.args[0]].count() * IRREGULAR_BYTES,
        Step::Product { axis, .. } => value.count() * &flow[value.args[0]].shape[axis],
        Step::Op(Op::Reduce(_) | Op::Scan(..) | Op::Matmul)
        | Step::Blocks { .. }
        | Step::Running { .. }
        | Step::Pairs { .. } => flow[value.args[0]].bytes(),
        Step::Op(Op::Input(_) | Op::Constant(_) | Op::Array(_) | Op::Size(_) | Op::Arange)
        | Step::Op(
            Op::View(_)
            | Op::Concat(_)
            | Op::Gather(..)
            | Op::Scatter(..)
            | Op::Sort(_)
            | Op::Segments(..)
            | Op::Nonzero
            | Op::Update(_)
            | Op::Loop(..)
            | Op::Result(_),
        ) => value.bytes(),
    });
    each.fold(Dim::default(), |sum, effort| sum + effort)
}
