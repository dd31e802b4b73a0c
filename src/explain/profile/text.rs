//! A profile as two tables.

use std::fmt;

use super::{Cost, Kernel, Operation, Profile};
use crate::explain::words::{bytes, printable};

/// The rows that each table shows.
const SHOWN: usize = 40;

/// A large count as people write it.
fn count(number: u64) -> String {
    match (number.max(1).ilog10() / 3).min(4) {
        0 => number.to_string(),
        power => format!(
            "{:.1} {}",
            number as f64 / 1e3f64.powi(power as i32),
            ["k", "M", "G", "T"][power as usize - 1]
        ),
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.time_ms.map_or("-".to_owned(), |time| format!("{time:.3}"));
        write!(
            f,
            "{time:>10}{:>9}{:>9}{:>11}",
            count(self.macs),
            count(self.flops),
            bytes(self.bytes)
        )
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = &self.0;
        let columns = format!("{:>10}{:>9}{:>9}{:>11}", "ms", "MACs", "FLOPs", "bytes");
        let rest = |f: &mut fmt::Formatter<'_>, rows: usize| match rows.saturating_sub(SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "{:>10}  and {more} more, which the JSON lists", ""),
        };
        write!(f, "{}", facts.device)?;
        for (name, value) in facts.sizes.as_object().into_iter().flatten() {
            write!(f, ", {} = {value}", printable(name))?;
        }
        writeln!(f, "\n\n{columns}{:>8}{:>9}  kernel", "GB/s", "of copy")?;
        for Kernel { index, writes, cost, gb_per_s, bandwidth_share, .. } in
            facts.kernels.iter().take(SHOWN)
        {
            let (share, writes) = (100.0 * bandwidth_share, writes.join(", "));
            writeln!(f, "{cost}{gb_per_s:8.1}{share:8.0}%  {index}: {}", printable(&writes))?;
        }
        rest(f, facts.kernels.len())?;
        writeln!(f, "{}{:17}  total\n\n{columns}  operation, unfused", facts.total, "")?;
        for Operation { name, function, shape, cost, .. } in facts.operations.iter().take(SHOWN) {
            writeln!(f, "{cost}  {function} {shape:?} in {}", printable(name))?;
        }
        rest(f, facts.operations.len())
    }
}
