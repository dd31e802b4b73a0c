//! The explanation as text.

use std::fmt;

use super::words::{bytes, count, printable};
use super::{Cut, Explanation, Region, Statement, Tensor};
use crate::stage::on_all_cores;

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

fn traffic(moved: u64, unfused: u64, least: u64) -> String {
    format!("{} (unfused {}, least possible {})", bytes(moved), bytes(unfused), bytes(least))
}

/// Writes each item, given its number.
fn list<T: Sync>(
    f: &mut fmt::Formatter<'_>,
    items: &[T],
    write: fn(&mut fmt::Formatter<'_>, usize, &T) -> fmt::Result,
) -> fmt::Result {
    let parts = on_all_cores(items.len(), |own| {
        fmt::from_fn(|f| own.clone().try_for_each(|i| write(f, i, &items[i]))).to_string()
    });
    parts.iter().try_for_each(|part| f.write_str(part))
}

fn kernel(f: &mut fmt::Formatter<'_>, number: usize, region: &Region) -> fmt::Result {
    writeln!(f, "\nkernel {number}, {}: {}", region.name, region.patterns.join(", "))?;
    let read = |tensor: &Tensor| match tensor.passes {
        Some(passes @ 2..) => format!("{tensor}, {passes} times"),
        _ => tensor.to_string(),
    };
    rows(f, "reads", region.reads.iter().map(read))?;
    rows(f, "computes", &region.operations)?;
    rows(f, "writes", &region.writes)?;
    let found = |size: &String| format!("size {}, which the host waits for", printable(size));
    rows(f, "finds", region.finds.iter().map(found))?;
    rows(f, "schedule", [&region.schedule])?;
    let strided =
        |share| format!("a warp uses {:.0}% of the memory that it touches", 100.0 * share);
    rows(f, "strides", region.coalescing.filter(|&share| share < 0.5).map(strided))?;
    rows(f, "moves", [traffic(region.bytes, region.unfused_bytes, region.least_bytes)])?;
    Ok(())
}

fn cut(f: &mut fmt::Formatter<'_>, cut: &Cut) -> fmt::Result {
    let to: Vec<String> = cut.to.iter().map(usize::to_string).collect();
    writeln!(
        f,
        "\ncut at {}, from kernel {} to {}",
        printable(&cut.value),
        cut.from,
        to.join(", ")
    )?;
    rows(f, "why", [&cut.detail])?;
    rows(f, "price", [format!("{} of traffic", bytes(cut.bytes))])?;
    Ok(())
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = &self.0;
        write!(f, "{}", count(facts.kernels.len(), "kernel", "kernels"))?;
        for (i, (name, value)) in facts.sizes.as_object().into_iter().flatten().enumerate() {
            let assumed = if facts.assumed_sizes.contains(name) { " (assumed)" } else { "" };
            let name = printable(name);
            write!(f, "{} {name} = {value}{assumed}", if i == 0 { " for" } else { "," })?;
        }
        writeln!(f, ", moving {}", traffic(facts.bytes, facts.unfused_bytes, facts.least_bytes))?;
        list(f, &facts.kernels, kernel)?;
        list(f, &facts.cuts, |f, _, own| cut(f, own))?;
        for own in &facts.loops {
            let (name, before) = (printable(&own.name), count(own.after, "kernel", "kernels"));
            write!(f, "\nafter {before}, the host repeats {name} as ")?;
            let trip = Explanation(own.trip.clone()).to_string();
            writeln!(
                f,
                "{}",
                trip.trim_end().replace("\n\n", "\r").replace('\n', "\n  ").replace('\r', "\n\n  ")
            )?;
        }
        Ok(())
    }
}
