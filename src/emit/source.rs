//! The source of a program, from which any of its kernels can be built apart.

use std::collections::BTreeSet;

use kfuse_ir::Result;
use tera::context;

use super::templates;

pub(crate) struct Source {
    pub(super) helpers: Vec<String>,
    pub kernels: Vec<KernelSource>,
    /// Whether the device needs f64.
    pub doubles: bool,
}

pub(crate) struct KernelSource {
    pub name: String,
    pub(super) text: String,
    /// The numbers of the helpers that it needs.
    pub(super) helpers: BTreeSet<usize>,
}

impl Source {
    /// A program of the kernels with these numbers.
    pub fn text(&self, kernels: impl IntoIterator<Item = usize>) -> Result<String> {
        let kernels: Vec<_> = kernels.into_iter().map(|number| &self.kernels[number]).collect();
        let needed: BTreeSet<_> = kernels.iter().flat_map(|kernel| &kernel.helpers).collect();
        let helpers: Vec<_> = needed.into_iter().map(|&number| &self.helpers[number]).collect();
        let texts: Vec<_> = kernels.iter().map(|kernel| &kernel.text).collect();
        let context = context! { doubles => &self.doubles, helpers => &helpers, kernels => &texts };
        Ok(templates::render("program", &context)? + "\n")
    }

    /// For each kernel, a hash of all that it is built from but its name.
    pub fn identities(&self) -> Result<Vec<blake3::Hash>> {
        let prelude = self.text([])?;
        let identity = |kernel: &KernelSource| {
            // Their order follows that of the other kernels.
            let helpers: BTreeSet<&str> =
                kernel.helpers.iter().map(|&n| &*self.helpers[n]).collect();
            let text = (kernel.text.replace(&format!(" {}(", kernel.name), " ("))
                .replace(&format!(" {}_share(", kernel.name), " _share(");
            let mut hasher = blake3::Hasher::new();
            helpers
                .into_iter()
                .chain([&*prelude, &text])
                .for_each(|part| _ = hasher.update(part.as_bytes()));
            hasher.finalize()
        };
        Ok(self.kernels.iter().map(identity).collect())
    }
}
