//! The explanation as text.

use std::fmt;

use super::{Explanation, Statement, Tensor};

/// A count of bytes as people write it.
pub(super) fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (bytes.max(1).ilog2() as usize / 10).min(units.len() - 1);
    format!(
        "{:.*} {}",
        usize::from(power > 0),
        bytes as f64 / (1u64 << (10 * power)) as f64,
        units[power]
    )
}

/// A name in which nothing can command a terminal.
pub(super) fn printable(name: &str) -> String {
    name.chars()
        .flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] })
        .collect()
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{:?}", printable(&self.name), self.dtype, self.shape)
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        write!(
            f,
            "{} = {}",
            printable(&self.name),
            self.functions[..self.functions.len().min(SHOWN)].join(", ")
        )?;
        match self.functions.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

fn rows<T: fmt::Display>(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: impl IntoIterator<Item = T>,
) -> fmt::Result {
    items
        .into_iter()
        .enumerate()
        .try_for_each(|(i, item)| writeln!(f, "  {:10}{item}", if i == 0 { title } else { "" }))
}

fn traffic(bytes: u64, unfused: u64, least: u64) -> String {
    format!("{} (unfused {}, least possible {})", size(bytes), size(unfused), size(least))
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.kernels.len();
        write!(f, "{count} kernel{}", if count == 1 { "" } else { "s" })?;
        for (i, (name, value)) in self.sizes.as_object().into_iter().flatten().enumerate() {
            let assumed = if self.assumed_sizes.contains(name) { " (assumed)" } else { "" };
            let name = printable(name);
            write!(f, "{} {name} = {value}{assumed}", if i == 0 { " for" } else { "," })?;
        }
        writeln!(f, ", moving {}", traffic(self.bytes, self.unfused_bytes, self.least_bytes))?;
        for (number, region) in self.kernels.iter().enumerate() {
            writeln!(f, "\nkernel {number}, {}: {}", region.name, region.patterns.join(", "))?;
            let read = |tensor: &Tensor| match tensor.passes {
                Some(passes @ 2..) => format!("{tensor}, {passes} times"),
                _ => tensor.to_string(),
            };
            rows(f, "reads", region.reads.iter().map(read))?;
            rows(f, "computes", &region.operations)?;
            rows(f, "writes", &region.writes)?;
            rows(f, "schedule", [&region.schedule])?;
            rows(f, "moves", [traffic(region.bytes, region.unfused_bytes, region.least_bytes)])?;
        }
        for cut in &self.cuts {
            let to: Vec<String> = cut.to.iter().map(usize::to_string).collect();
            writeln!(
                f,
                "\ncut at {}, from kernel {} to {}",
                printable(&cut.value),
                cut.from,
                to.join(", ")
            )?;
            rows(f, "why", [&cut.detail])?;
            rows(f, "price", [format!("{} of traffic", size(cut.bytes))])?;
        }
        Ok(())
    }
}
