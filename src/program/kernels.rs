//! The built kernels of one graph. Its variants have many in common, and each is built once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use kfuse_ir::Result;
use rustc_hash::FxHashMap;

use super::progress;
use crate::Options;
use crate::plan::Code;
use crate::runtime::{Background, Compiler, Device, Key, Module, lock};

/// A module, and the number of a kernel in it.
pub(super) type BuiltKernel = (Arc<Module>, usize);

/// The key of a module in the cache, and the identity and the name of each of its kernels.
type Contents = (String, Vec<(String, String)>);

pub(super) struct Kernels {
    device: Device,
    options: Options,
    /// The name of the cache's record of the graph's modules. Which kernels share a module depends
    /// on the order of calls, so a process with another order finds them there.
    record: String,
    /// Never locked while the driver builds.
    known: Mutex<Known>,
    awaited: AtomicUsize,
}

#[derive(Default)]
struct Known {
    by_identity: FxHashMap<String, BuiltKernel>,
    /// The modules that are loaded and in the cache, and may not be in the record.
    unrecorded: Vec<Contents>,
}

/// Code, and what each of its kernels is known by.
#[derive(Clone)]
pub(super) struct Wanted {
    pub code: Arc<Code>,
    identities: Arc<[String]>,
}

impl Kernels {
    pub fn new(device: &Device, options: &Options, record: String) -> Kernels {
        let (known, awaited) = Default::default();
        Kernels { device: device.clone(), options: options.clone(), record, known, awaited }
    }

    /// How many modules it has built or loaded, but for those of the background.
    pub fn awaited(&self) -> usize {
        self.awaited.load(Ordering::Relaxed)
    }

    pub fn identify(&self, code: Code) -> Result<Wanted> {
        let mut hashes = code.source.identities()?;
        // A kernel that a test edits is no longer what its identity says.
        if let Some(edit) = self.options.tamper {
            for (number, hash) in hashes.iter_mut().enumerate() {
                let text = code.source.text([number])?;
                let edited = Some(edit(&text)).filter(|edited| *edited != text);
                *hash = edited.map_or(*hash, |edited| blake3::hash(edited.as_bytes()));
            }
        }
        let identities = hashes.iter().map(ToString::to_string).collect();
        Ok(Wanted { code: code.into(), identities })
    }

    /// Loads those kernels that the cache has, and counts the others.
    pub fn load(&self, wanted: &Wanted) -> Result<usize> {
        let is_lacking = |identity: &String| {
            wanted.identities.contains(identity)
                && !lock(&self.known).by_identity.contains_key(identity)
        };
        let is_incomplete = |_: &_| !self.lacking(wanted).is_empty();
        if self.options.cache.as_ref().is_some_and(is_incomplete) {
            let compiler = self.compiler()?;
            for (key, kernels) in self.recorded() {
                let key = Key::parse(&key).filter(|_| kernels.iter().any(|k| is_lacking(&k.0)));
                let names: Vec<_> = kernels.iter().map(|kernel| kernel.1.clone()).collect();
                if let Some(module) = key.and_then(|key| compiler.load(key, &names)) {
                    self.adopt(module, kernels);
                    self.awaited.fetch_add(1, Ordering::Relaxed);
                }
            }
            let find = |text: &str, names: &[String]| Ok(compiler.find(text, names));
            self.add(wanted, &self.lacking(wanted), true, find)?;
        }
        Ok(self.lacking(wanted).len())
    }

    /// Each of the kernels. Those that are not [loaded](Self::load) are built together.
    pub fn build(&self, wanted: &Wanted) -> Result<Vec<BuiltKernel>> {
        self.build_awaited(wanted, &self.lacking(wanted))?;
        let mut known = lock(&self.known);
        let kernels: Vec<_> =
            wanted.identities.iter().map(|identity| known.by_identity[identity].clone()).collect();
        // A module that was made from this very source is found in the cache by that.
        let is_own = |(number, (module, place)): (usize, &BuiltKernel)| {
            Arc::ptr_eq(module, &kernels[0].0) && *place == number
        };
        let names = wanted.code.source.kernels.iter().map(|kernel| &*kernel.name);
        let is_whole = |first: &BuiltKernel| first.0.names().eq(names);
        if !(kernels.iter().enumerate().all(is_own) && kernels.first().is_none_or(is_whole)) {
            self.record(&mut known);
        }
        Ok(kernels)
    }

    /// Builds one of the kernels if the driver's compiler has not run yet. What that sets up at its
    /// first run is destroyed early in an exit, so it must not run first in the background.
    pub fn start_compiler(&self, wanted: &Wanted) -> Result<()> {
        let lacking = self.lacking(wanted);
        if !Compiler::has_started() && !lacking.is_empty() {
            self.build_awaited(wanted, &lacking[..1])?;
            self.record(&mut lock(&self.known));
        }
        Ok(())
    }

    fn build_awaited(&self, wanted: &Wanted, numbers: &[usize]) -> Result<()> {
        self.add(wanted, numbers, true, |text, names| {
            let build = || Background::give_way_to(|| self.compiler()?.build(text, names));
            progress::reporting(&self.options, names.len(), build).map(Some)
        })
    }

    /// Builds one more of the kernels, unreported. Returns whether any is left.
    pub fn build_one(&self, wanted: &Wanted) -> Result<bool> {
        let lacking = self.lacking(wanted);
        let build = |text: &str, names: &[String]| self.compiler()?.build(text, names).map(Some);
        self.add(wanted, &lacking[..lacking.len().min(1)], false, build)?;
        self.record(&mut lock(&self.known));
        Ok(lacking.len() > 1)
    }

    fn compiler(&self) -> Result<Compiler<'_>> {
        self.device.compiler(self.options.cache.as_ref())
    }

    fn lacking(&self, Wanted { identities, .. }: &Wanted) -> Vec<usize> {
        let known = lock(&self.known);
        (0..identities.len()).filter(|&n| !known.by_identity.contains_key(&identities[n])).collect()
    }

    /// Takes in what `make` gives for the source and the names of the kernels with these numbers.
    fn add(
        &self,
        Wanted { code, identities }: &Wanted,
        numbers: &[usize],
        is_awaited: bool,
        make: impl FnOnce(&str, &[String]) -> Result<Option<Module>>,
    ) -> Result<()> {
        if numbers.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = numbers.iter().map(|&n| code.source.kernels[n].name.clone()).collect();
        let text = code.source.text(numbers.iter().copied())?;
        let text = self.options.tamper.map(|edit| edit(&text)).unwrap_or(text);
        let Some(module) = make(&text, &names)? else { return Ok(()) };
        let kernels: Vec<_> = numbers.iter().map(|&n| identities[n].clone()).zip(names).collect();
        let contents = module.key.map(|key| (key.text(), kernels.clone()));
        self.adopt(module, kernels);
        lock(&self.known).unrecorded.extend(contents);
        self.awaited.fetch_add(is_awaited.into(), Ordering::Relaxed);
        Ok(())
    }

    fn adopt(&self, module: Module, kernels: Vec<(String, String)>) {
        let (module, mut known) = (Arc::new(module), lock(&self.known));
        for (number, (identity, _)) in kernels.into_iter().enumerate() {
            known.by_identity.entry(identity).or_insert((module.clone(), number));
        }
    }

    fn recorded(&self) -> Vec<Contents> {
        let cache = self.options.cache.as_ref();
        let text = cache.and_then(|cache| cache.load_record(self.device.info(), &self.record));
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    /// Adds the modules to the record. Without that, a later process only builds more.
    fn record(&self, known: &mut Known) {
        let Some(cache) = self.options.cache.as_ref().filter(|_| !known.unrecorded.is_empty())
        else {
            return;
        };
        let mut all = self.recorded();
        known.unrecorded.retain(|own| !all.contains(own));
        if !known.unrecorded.is_empty() {
            all.append(&mut known.unrecorded);
            if let Ok(text) = serde_json::to_string(&all) {
                _ = cache.store_record(self.device.info(), &self.record, &text);
            }
        }
    }
}
