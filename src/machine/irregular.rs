//! The questions that scatters, sorts and masks ask of a device.

use kfuse_ir::DType;

use super::{Family, LINE, Machine};

/// So many work-items fill a GPU.
const GPU_TASKS: f64 = 16384.0;

impl Machine {
    /// Among how many copies of its target a scatter shares out contributions that may come in any
    /// order. It has so many `rows` and `columns`, each with `length` contributions to its `bins`.
    pub fn scatter_parts(&self, rows: f64, columns: f64, length: f64, bins: f64) -> usize {
        let wanted = match self.family {
            Family::Cpu if rows >= self.cores as f64 => 1.0,
            Family::Cpu => self.cores as f64,
            Family::Gpu => (GPU_TASKS / rows / columns).min(length / 64.0),
        };
        // Filling and folding the copies must cost less than the contributions do.
        wanted.min(length / bins / 4.0) as usize
    }

    /// Whether so few tasks in so many parts, with `length` contributions for all parts together, are
    /// slower than storing those and sorting them.
    pub fn idles_on_scatter(&self, tasks: f64, parts: f64, length: f64) -> bool {
        let most = if parts > 1.0 { 4096.0 } else { 256.0 };
        match self.family {
            Family::Cpu => false,
            Family::Gpu => tasks * parts < GPU_TASKS / 16.0 && length / parts > most,
        }
    }

    /// The fewest columns of a scatter that a core should have to itself: lines come in pairs.
    pub fn scattered_columns(&self, dtype: DType) -> usize {
        2 * LINE / dtype.bytes()
    }

    /// Into how many runs each of so many rows is cut, to be sorted side by side. It is a power of two.
    pub fn sorted_runs(&self, rows: f64, length: f64) -> usize {
        let runs = match self.family {
            Family::Cpu => (self.cores as f64 / rows).min(length / 16384.0),
            Family::Gpu => (length / 2048.0).min(4096.0),
        };
        (runs.ceil() as usize).next_power_of_two()
    }

    /// The lanes of a vector of keys, and how many vectors a sorting network holds.
    pub fn sorting_registers(&self, dtype: DType) -> (usize, usize) {
        // It needs as many again for its shuffles. AVX2 has 16 registers, and AVX-512 and NEON 32.
        (self.registers(dtype, 1).lanes, if self.lanes == 8 { 8 } else { 16 })
    }

    /// How many elements of a mask one task takes.
    pub fn mask_block(&self) -> usize {
        match self.family {
            Family::Cpu => 4096,
            Family::Gpu => 32,
        }
    }
}
