//! Finds a device's flaws by running one kernel with known answers, as what a driver advertises
//! errs both ways. A verdict holds for a device, its driver and that driver's variables, and is
//! remembered in the process and in the cache.

mod trial;

use std::sync::Mutex;

use kfuse_ir::{DType, Error, ErrorKind, Result};

use super::cache::Key;
use super::compile::{self, Failure};
use super::driver::{self, lock};
use super::{Arg, Cache, Device, DeviceInfo, Flaw, discover};

/// Locked while a probe runs, so that threads do not repeat it.
static VERDICTS: Mutex<Vec<(Key, Vec<Flaw>)>> = Mutex::new(Vec::new());

impl DeviceInfo {
    /// The parts of exact arithmetic that the device gets wrong, each a phrase that completes
    /// "fails kfuse's test of ...". Graphs that depend on one are refused on it: see
    /// [`Options::allow_inexact`](crate::Options::allow_inexact).
    ///
    /// The test is one small program, which runs unless the [user's cache](Cache::user) has its
    /// verdict. Where it cannot run, the one caveat is "building and running a kernel".
    pub fn caveats(&self) -> Vec<&'static str> {
        // A part of a device, which a host may lend, is not listed, but the whole is.
        let open = || {
            let is_same = |other: &DeviceInfo| other.identity() == self.identity();
            let index = discover::devices()?.iter().position(|found| is_same(&found.info));
            Device::open_index(index.ok_or_else(|| Error::new(ErrorKind::Device, "not listed"))?)
        };
        match verdict(self, Cache::user().as_ref(), open) {
            Ok(flaws) => flaws.into_iter().map(Flaw::phrase).collect(),
            Err(_) => vec!["building and running a kernel"],
        }
    }

    /// Its flaws, for a listed device, which is opened only if it has to be tried.
    pub(crate) fn flaws(&self, cache: Option<&Cache>) -> Result<Vec<Flaw>> {
        verdict(self, cache, || Device::open_index(self.index))
    }
}

impl Device {
    pub(crate) fn flaws(&self, cache: Option<&Cache>) -> Result<Vec<Flaw>> {
        verdict(self.info(), cache, || Ok(self.clone()))
    }
}

fn verdict(
    info: &DeviceInfo,
    cache: Option<&Cache>,
    open: impl FnOnce() -> Result<Device>,
) -> Result<Vec<Flaw>> {
    driver::refuse_if_forked().map_err(|fault| fault.during(format_args!("use {}", info.name)))?;
    let options = compile::options(info, true);
    let key = Key::for_device(info, &[trial::VERSION, &options, &info.has_f64.to_string()]);
    let mut verdicts = lock(&VERDICTS);
    if let Some((_, flaws)) = verdicts.iter().find(|(known, _)| *known == key) {
        return Ok(flaws.clone());
    }
    let stored = cache.and_then(|cache| serde_json::from_slice(&cache.load(&key.verdict())?).ok());
    let flaws = match stored {
        Some(flaws) => flaws,
        None => {
            let flaws = run(&open()?)?;
            if let Some((cache, text)) = cache.zip(serde_json::to_vec(&flaws).ok()) {
                // A full or read-only disk costs the next process time, and nothing else.
                let _ = cache.store(&key.verdict(), &text);
            }
            flaws
        }
    };
    verdicts.push((key, flaws.clone()));
    Ok(flaws)
}

fn run(device: &Device) -> Result<Vec<Flaw>> {
    let info = device.info();
    let action = format!("test {}", info.name);
    // On a queue of its own, as a host's may be waiting for the host.
    let queue = device.queue().sibling(0).map_err(|fault| fault.during(&action))?;
    let device = Device::new(info.clone(), queue);

    let (source, names) = (trial::source(info.has_f64), [trial::KERNEL.to_owned()]);
    let build = |exact_division| {
        device.compile(&source, &compile::options(info, exact_division), &names, None)
    };
    let (module, refusal) = match build(true) {
        // Some drivers honour the option without advertising it; the others refuse it.
        Err(Failure::Rejected(_)) if !info.has_exact_division => {
            (build(false), Some(Flaw::DivisionOption))
        }
        module => (module, None),
    };
    let module = module.map_err(|failure| match failure {
        Failure::Driver(fault) => fault.during(&action),
        Failure::Rejected(log) => {
            let blame = info.blame();
            let message = format!(
                "cannot {action}: it does not build a plain kernel{blame}\n\nbuild log:\n{log}"
            );
            Error::new(ErrorKind::Device, message)
        }
    })?;

    let operands = device.upload(&trial::operands()?)?;
    let results = device.tensor(DType::U64, &[trial::RESULTS])?;
    results.buffer().fill(0)?;
    let args = [Arg::Buffer(operands.buffer()), Arg::Buffer(results.buffer())];
    module.launch(0, args.into_iter().chain([Arg::Long(trial::ROUNDS)]), [trial::ITEMS, 1])?;
    let mut flaws = trial::judge(results.to_host()?.as_slice()?, info.has_f64);
    flaws.extend(refusal);
    Ok(flaws)
}
