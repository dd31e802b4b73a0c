//! The explanation as a Graphviz drawing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::words::bytes;
use super::{Explanation, Role};

/// Users' names stay text inside a quoted label.
fn quoted(text: &str) -> String {
    text.chars()
        .filter(|c| !c.is_control())
        .collect::<String>()
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}

impl Explanation {
    /// The explanation in Graphviz's language: a box for each kernel, and the tensors between them.
    pub fn to_dot(&self) -> String {
        let mut lines = vec![
            "node [fontname=\"Helvetica\", fontsize=11, shape=box, style=\"rounded,filled\", fillcolor=white];".to_owned(),
            "edge [color=gray40];".to_owned(),
        ];
        let cuts: FxHashMap<_, _> = self.0.cuts.iter().map(|cut| (cut.id, cut)).collect();
        let mut drawn = FxHashSet::default();
        for (number, region) in self.0.kernels.iter().enumerate() {
            let statements: String = region
                .operations
                .iter()
                .map(|statement| quoted(&statement.to_string()) + "\\l")
                .collect();
            let title = format!("kernel {number}: {}", region.patterns.join(", "));
            lines.push(format!("k{number} [style=filled, fillcolor=\"#dcebfa\", label=\"{title}\\n\\n{statements}\"];"));
            for tensor in
                region.reads.iter().chain(&region.writes).filter(|tensor| drawn.insert(tensor.id))
            {
                let (note, colour) = match cuts.get(&tensor.id) {
                    Some(cut) => (
                        format!("\\ncut: {}, {}", cut.reason.replace('_', " "), bytes(cut.bytes)),
                        "#fde9d0",
                    ),
                    None => (
                        String::new(),
                        if tensor.role == Role::Output { "#dff3dc" } else { "white" },
                    ),
                };
                lines.push(format!(
                    "{} [fillcolor=\"{colour}\", label=\"{}{note}\"];",
                    tensor.id,
                    quoted(&tensor.to_string())
                ));
            }
            lines.extend(region.reads.iter().map(|tensor| format!("{} -> k{number};", tensor.id)));
            lines.extend(region.writes.iter().map(|tensor| format!("k{number} -> {};", tensor.id)));
        }
        format!("digraph kfuse {{\n    {}\n}}\n", lines.join("\n    "))
    }
}
