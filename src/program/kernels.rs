//! The built kernels of one graph. Its variants have many in common, and each is built once.

use std::sync::Arc;

use kfuse_ir::Result;
use rustc_hash::FxHashMap;

use super::progress;
use crate::Options;
use crate::emit::Source;
use crate::runtime::{Device, Key, Module};

/// A module, and the number of a kernel in it.
pub(super) type BuiltKernel = (Arc<Module>, usize);

/// The key of a module in the cache, and the identity and the name of each of its kernels.
type Contents = (String, Vec<(String, String)>);

pub(super) struct Kernels {
    device: Device,
    options: Options,
    by_identity: FxHashMap<String, BuiltKernel>,
    /// The name of the cache's record of the graph's modules. Which kernels share a module depends
    /// on the order of calls, so a process with another order finds them there.
    record: String,
    /// The modules that are loaded and in the cache.
    contents: Vec<Contents>,
}

impl Kernels {
    pub fn new(device: &Device, options: &Options, record: String) -> Kernels {
        let (by_identity, contents) = Default::default();
        Kernels { device: device.clone(), options: options.clone(), by_identity, record, contents }
    }

    /// How many distinct kernels it has.
    pub fn count(&self) -> usize {
        self.by_identity.len()
    }

    /// Each kernel of the source. Those that are new are built together.
    pub fn get(&mut self, source: &Source) -> Result<Vec<BuiltKernel>> {
        let identities = self.identities(source)?;
        let recorded = self.recorded();
        for contents in &recorded {
            let is_wanted = |own| identities.contains(own) && !self.by_identity.contains_key(own);
            if contents.1.iter().any(|kernel| is_wanted(&kernel.0)) {
                self.load(contents);
            }
        }
        let is_new = |&number: &usize| !self.by_identity.contains_key(&identities[number]);
        let new: Vec<usize> = (0..identities.len()).filter(is_new).collect();
        if !new.is_empty() {
            let names: Vec<_> = new.iter().map(|&n| source.kernels[n].name.clone()).collect();
            let mut text = source.text(new.iter().copied())?;
            if let Some(edit) = self.options.tamper {
                text = edit(&text);
            }
            let build = || self.device.build(&text, &names, self.options.cache.as_ref());
            let module = progress::reporting(&self.options, names.len(), build)?;
            self.adopt(module, new.iter().map(|&n| identities[n].clone()).zip(names).collect());
        }
        // A source that is built whole is found in the cache by itself.
        if new.len() < identities.len() && self.contents.iter().any(|own| !recorded.contains(own)) {
            self.record(recorded);
        }
        Ok(identities.iter().map(|identity| self.by_identity[identity].clone()).collect())
    }

    fn identities(&self, source: &Source) -> Result<Vec<String>> {
        let mut hashes = source.identities()?;
        // A kernel that a test edits is no longer what its identity says.
        if let Some(edit) = self.options.tamper {
            for (number, hash) in hashes.iter_mut().enumerate() {
                let text = source.text([number])?;
                let edited = Some(edit(&text)).filter(|edited| *edited != text);
                *hash = edited.map_or(*hash, |edited| blake3::hash(edited.as_bytes()));
            }
        }
        Ok(hashes.iter().map(ToString::to_string).collect())
    }

    fn load(&mut self, (key, kernels): &Contents) {
        let names: Vec<_> = kernels.iter().map(|kernel| kernel.1.clone()).collect();
        let entry = Key::parse(key).zip(self.options.cache.as_ref());
        if let Some(module) = entry.and_then(|(key, cache)| self.device.load(key, &names, cache)) {
            self.adopt(module, kernels.clone());
        }
    }

    fn adopt(&mut self, module: Module, kernels: Vec<(String, String)>) {
        let (key, module) = (module.key, Arc::new(module));
        for (number, (identity, _)) in kernels.iter().enumerate() {
            self.by_identity.entry(identity.clone()).or_insert((module.clone(), number));
        }
        self.contents.extend(key.map(|key| (key.text(), kernels)));
    }

    fn recorded(&self) -> Vec<Contents> {
        let text = self
            .options
            .cache
            .as_ref()
            .and_then(|cache| cache.load_record(self.device.info(), &self.record));
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    fn record(&self, mut all: Vec<Contents>) {
        all.retain(|earlier| !self.contents.contains(earlier));
        all.extend(self.contents.iter().cloned());
        if let Some((cache, text)) =
            self.options.cache.as_ref().zip(serde_json::to_string(&all).ok())
        {
            // Without it, a later process only builds more.
            let _ = cache.store_record(self.device.info(), &self.record, &text);
        }
    }
}
