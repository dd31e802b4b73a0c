//! The plain facts about a device that planning goes by, and the questions that fusion asks of it.

mod cost;
mod dice;
mod irregular;

use kfuse_ir::op::{LANES, Reducer};
use kfuse_ir::{DType, Dim};

pub(crate) use cost::op_cost;
pub(crate) use dice::Dice;

use crate::knobs::Knobs;

/// The bytes in a line of the cache.
pub(crate) const LINE: usize = 64;
/// The lines in a set of a CPU's first cache, and how far apart rows must be to crowd into a few sets.
pub(crate) const WAYS: usize = 8;
pub(crate) const CROWDED_BYTES: usize = 2048;
/// The simple operations that two cores do in the time of a launch.
pub(crate) const LAUNCH: f64 = 500_000.0;
/// The bytes that a GPU's cache moves at once.
pub(crate) const SECTOR: usize = 32;
/// A CPU loads lanes up to this far apart as whole vectors, and shuffles them together.
pub(crate) const SHUFFLED_STRIDE: i64 = 8;

/// Rows of a matrix up to this many elements apart are as good as packed.
pub(crate) const NEAR_ROWS: i64 = 128;

/// Whether rows at this distance are as good as packed.
pub(crate) fn is_near(stride: &Dim) -> bool {
    stride.as_constant().is_some_and(|stride| stride.abs() <= NEAR_ROWS)
}

/// The rows in a band: whole groups for every shape of registers. More would only leave the cache sooner.
pub(crate) const BAND_ROWS: usize = 24;
/// On a GPU, a matrix with more rows and more columns than this is worth computing again.
pub(crate) const HUGE_SIDE: i64 = 8192;
/// The most columns of a product that one work-item of a GPU sums side by side.
pub(crate) const JAMMED_COLUMNS: i64 = 128;

/// What fusing and scheduling know of a device.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub family: Family,
    /// Elements in a vector of the CPU schedule.
    pub lanes: usize,
    /// How many work-items make progress at once.
    pub cores: usize,
    /// The most work-items in a launch.
    pub work_items: usize,
    /// The most work-items in a work-group, a power of two.
    pub work_group: usize,
    /// The room for a work-group's arrays.
    pub local_bytes: usize,
    /// The room for one task's arrays.
    pub private_bytes: usize,
    /// The most arguments of a kernel, at 8 bytes each.
    pub arguments: usize,
    pub allocation_bytes: usize,
    /// A kernel that moves at least this much stores past the cache.
    pub streaming_bytes: Option<usize>,
    /// Off, each operation is a kernel of its own.
    pub fuse: bool,
    pub knobs: Knobs,
    pub dice: Dice,
}

/// Chooses the list of scheduling passes. Fusion and the passes never look at it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Cpu,
    Gpu,
}

/// The part of a matrix product that one work-item holds in registers: some vectors of some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Registers {
    pub rows: usize,
    pub vectors: usize,
    pub lanes: usize,
}

impl Registers {
    /// The columns that it spans.
    pub fn width(self) -> usize {
        self.lanes * self.vectors
    }
}

impl Machine {
    /// Whether one work-item sees a whole row, and so can keep it and read it in any order.
    pub fn holds_whole_rows(&self) -> bool {
        match self.family {
            Family::Cpu => true,
            Family::Gpu => false,
        }
    }

    /// Whether a register holds a whole line of the cache, as with AVX-512.
    pub fn has_line_registers(&self) -> bool {
        4 * self.lanes >= LINE
    }

    /// Whether a work-item runs many tasks, so that it computes once what they have in common.
    pub fn hoists_out_of_tasks(&self) -> bool {
        match self.family {
            Family::Cpu => true,
            Family::Gpu => false,
        }
    }

    /// Whether the host can tell a running kernel to stop, through memory that they share.
    pub fn stops_kernels(&self) -> bool {
        match self.family {
            Family::Cpu => true,
            Family::Gpu => false,
        }
    }

    /// How many work-items compute at the same moment.
    pub fn busy_work_items(&self) -> usize {
        match self.family {
            Family::Cpu => self.cores,
            Family::Gpu => 128 * self.cores,
        }
    }

    /// The nanoseconds that one work-item takes for an addition, of numbers or of vectors.
    pub fn addition_time(&self) -> f64 {
        match self.family {
            Family::Cpu => 0.5,
            Family::Gpu => 2.0,
        }
    }

    /// What one more launch costs, in simple operations on one element with all cores and lanes busy.
    pub fn launch_cost(&self) -> f64 {
        match self.family {
            Family::Cpu => LAUNCH,
            // A launch takes as long on a large card, which could do far more meanwhile.
            Family::Gpu => LAUNCH * (self.cores as f64 / 2.0).max(1.0),
        }
    }

    /// Whether so many long rows, each reduced by one task, would leave most of the device idle.
    pub fn idles_on(&self, rows: f64) -> bool {
        match self.family {
            Family::Cpu => rows <= 16.0 && 2.0 * rows <= self.cores as f64,
            Family::Gpu => rows <= 16.0 || rows <= 4.0 * self.cores as f64,
        }
    }

    /// Whether so many scans of this length are worth splitting, which takes two more launches.
    pub fn shares_scans(&self, length: f64, rows: f64) -> bool {
        match self.family {
            // In all, the cores then take up to four times as long as one does alone.
            Family::Cpu => length >= (1 << 20) as f64 && 8.0 * rows <= self.cores as f64,
            Family::Gpu => length >= (1 << 14) as f64 && self.idles_on(rows),
        }
    }

    /// Whether one task has so small a part of the device that more launches are worth sharing it.
    pub fn has_slow_tasks(&self) -> bool {
        match self.family {
            Family::Cpu => false,
            Family::Gpu => true,
        }
    }

    /// Whether the device is through its data so soon that folding the totals takes much of a call.
    pub fn outruns_its_folds(&self) -> bool {
        self.has_slow_tasks() && self.cores >= 16
    }

    /// Whether a work-item's accumulators lie in memory, where it can choose one as it runs.
    pub fn indexes_accumulators(&self) -> bool {
        match self.family {
            Family::Cpu => true,
            Family::Gpu => false,
        }
    }

    /// Whether only a loop of some length runs well, as its iterations are a vector's lanes.
    pub fn needs_long_runs(&self) -> bool {
        match self.family {
            Family::Cpu => true,
            Family::Gpu => false,
        }
    }

    /// Whether strips of columns, each with all its rows, keep the device busy and fit its cache.
    pub fn suits_strips(&self, rows: f64, row_bytes: f64, matrices: f64) -> bool {
        match self.family {
            Family::Cpu => {
                rows <= 512.0
                    && row_bytes >= 512.0
                    && matrices * row_bytes >= 2048.0 * self.work_items as f64
            }
            Family::Gpu => false,
        }
    }

    /// Up to how many columns are too few for a vector, so that each is reduced as a row is.
    pub fn few_columns(&self, reducer: Reducer, dtype: DType) -> i64 {
        match self.family {
            // Positions are not sought a class of rows at a time, so this is their one way to all cores.
            Family::Cpu if reducer.is_arg() => 512 * self.cores as i64,
            Family::Cpu => {
                SHUFFLED_STRIDE.min(self.lanes as i64 / 2).min(24 / dtype.bytes() as i64)
            }
            Family::Gpu if reducer.is_arg() => i64::MAX,
            Family::Gpu => 0,
        }
    }

    /// What rows of accumulators are padded to a multiple of, so that a partial vector fits whole.
    pub fn accumulator_grain(&self) -> usize {
        match self.family {
            Family::Cpu => 16,
            Family::Gpu => 1,
        }
    }

    /// Among how many tasks a reduction down columns shares out the lanes of each block. `divides`
    /// says that its rows are wide, and that it has 64 lanes to hold or few blocks to share. `ample`
    /// says that it is long, and that no reduction along the rows needs the registers.
    pub fn lane_classes(&self, divides: bool, ample: bool) -> usize {
        match self.family {
            // Few lanes for each task keep the accumulators of wide rows in the cache.
            Family::Cpu if divides => 8,
            Family::Cpu => 1,
            // A GPU has few registers and many cores, but each class is one more total to store.
            Family::Gpu if ample => LANES / 4,
            Family::Gpu => LANES,
        }
    }

    /// Whether a batch of products with results of these sides has too few tiles for the device.
    pub fn idles_on_product(&self, batch: f64, rows: f64, columns: f64) -> bool {
        let (height, width, vector) = match self.family {
            Family::Cpu => (24.0, 64.0, self.lanes as f64),
            Family::Gpu => (64.0, 64.0, self.work_group as f64),
        };
        let tasks = match rows.min(columns) > 1.0 {
            true => batch * (rows / height).ceil() * (columns / width).ceil(),
            false => batch * rows * columns / vector,
        };
        tasks < 2.0 * self.cores as f64
    }

    /// The width of a panel of a right operand with up to so many columns, if a product can read it
    /// where it lies.
    pub fn panel_width(&self, dtype: DType, columns: i64) -> Option<usize> {
        match self.family {
            Family::Cpu => (dtype.bytes() >= 4).then(|| self.registers(dtype, columns).width()),
            // Both operands pass through local memory.
            Family::Gpu => None,
        }
    }

    /// Up to how many columns a product is better off reading windows where they lie than from panels.
    pub fn few_product_columns(&self) -> i64 {
        match self.family {
            Family::Cpu => 2 * self.lanes as i64,
            Family::Gpu => 0,
        }
    }

    /// For a product with up to so many columns.
    pub fn registers(&self, dtype: DType, columns: i64) -> Registers {
        match self.family {
            Family::Cpu => {
                let lanes = (self.lanes * 4 / held_bytes(dtype)).max(2);
                // AVX2 has 16 registers. AVX-512 and NEON have 32.
                let most = if self.lanes == 8 { 2 } else { 4 };
                let needed = (columns as usize).div_ceil(lanes);
                let mut vectors = needed.min(most).next_power_of_two();
                // Half as wide is nearly as fast, and may leave far fewer columns spare.
                if vectors == 4 && 9 * needed.next_multiple_of(4) > 10 * needed.next_multiple_of(2)
                {
                    vectors = 2;
                }
                Registers { rows: if vectors == most { 6 } else { 8 }, vectors, lanes }
            }
            Family::Gpu => Registers { rows: 4, vectors: 1, lanes: 4 },
        }
    }

    /// For a vector times a matrix that is read where it lies. The registers of other rows are free
    /// for more columns, which gives more chains to overlap and longer runs of memory.
    pub fn registers_of_one_row(&self, dtype: DType) -> Option<Registers> {
        let lanes = self.registers(dtype, 1).lanes;
        let vectors = (4 * LINE / (lanes * held_bytes(dtype))).min(8);
        self.panel_width(dtype, 1).map(|_| Registers { rows: 1, vectors, lanes })
    }
}

/// The type that holds an element in a register, or in a private or local array.
pub(crate) fn held_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::Bool | DType::I8 | DType::I16 => DType::I32,
        DType::U8 | DType::U16 => DType::U32,
        wide => wide,
    }
}

pub(crate) fn held_bytes(dtype: DType) -> usize {
    held_type(dtype).bytes()
}
