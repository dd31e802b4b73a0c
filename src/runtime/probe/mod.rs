//! Finds a device's flaws by running one kernel with known answers, as what a driver advertises
//! errs both ways. A verdict holds for a device, its driver and that driver's variables, and is
//! remembered in the process and in the cache.

mod shuffles;
mod trial;

use std::sync::Mutex;

use kfuse_ir::{DType, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::cache::Key;
use super::compile::{self, Failure};
use super::dialect::Dialect;
use super::driver::{self, lock};
use super::{Arg, Cache, Device, DeviceInfo, Flaw, Module, discover};

/// Locked while a probe runs, so that threads do not repeat it.
static VERDICTS: Mutex<Vec<(Key, Verdict)>> = Mutex::new(Vec::new());

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub dialect: Dialect,
    /// Those that are left in that dialect.
    flaws: Vec<Flaw>,
}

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
            Ok(Verdict { flaws, .. }) => flaws.into_iter().map(Flaw::phrase).collect(),
            Err(_) => vec!["building and running a kernel"],
        }
    }

    /// Its flaws, for a listed device, which is opened only if it has to be tried.
    pub(crate) fn flaws(&self, cache: Option<&Cache>) -> Result<Vec<Flaw>> {
        Ok(verdict(self, cache, || Device::open_index(self.index))?.flaws)
    }
}

impl Device {
    pub(crate) fn flaws(&self, cache: Option<&Cache>) -> Result<Vec<Flaw>> {
        Ok(self.verdict(cache)?.flaws)
    }

    pub(super) fn verdict(&self, cache: Option<&Cache>) -> Result<Verdict> {
        verdict(self.info(), cache, || Ok(self.clone()))
    }
}

fn verdict(
    info: &DeviceInfo,
    cache: Option<&Cache>,
    open: impl FnOnce() -> Result<Device>,
) -> Result<Verdict> {
    driver::refuse_if_forked().map_err(|fault| fault.during(format_args!("use {}", info.name)))?;
    let options =
        [Dialect::default(), Dialect::ALL].map(|own| compile::options(info, own)).join(" ");
    let key = Key::for_device(info, &[trial::VERSION, &options, &info.has_f64.to_string()]);
    let mut verdicts = lock(&VERDICTS);
    if let Some((_, verdict)) = verdicts.iter().find(|(known, _)| *known == key) {
        return Ok(verdict.clone());
    }
    let stored = cache.and_then(|cache| serde_json::from_slice(&cache.load(&key.verdict())?).ok());
    let verdict = match stored {
        Some(verdict) => verdict,
        None => {
            let verdict = run(&open()?)?;
            if let Some((cache, text)) = cache.zip(serde_json::to_vec(&verdict).ok()) {
                // A full or read-only disk costs the next process time, and nothing else.
                let _ = cache.store(&key.verdict(), &text);
            }
            verdict
        }
    };
    verdicts.push((key, verdict.clone()));
    Ok(verdict)
}

fn run(device: &Device) -> Result<Verdict> {
    let info = device.info();
    let action = format!("test {}", info.name);
    // On a queue of its own, as a host's may be waiting for the host.
    let queue = device.queue().sibling(0).map_err(|fault| fault.during(&action))?;
    let device = Device::new(info.clone(), queue);

    let mut verdict = arithmetic(&device, &action)?;
    verdict.dialect.shuffles = shuffles::work(&device, verdict.dialect);
    Ok(verdict)
}

/// With the device's own division, unless the correction leaves fewer flaws.
fn arithmetic(device: &Device, action: &str) -> Result<Verdict> {
    let info = device.info();
    let (source, names) = (trial::source(info.has_f64), [trial::KERNEL.to_owned()]);
    let build = |corrects| {
        let dialect = Dialect { corrects, ..Dialect::default() };
        let options = compile::options(info, dialect);
        (dialect, device.compile(&dialect.program(&source), &options, &names, None))
    };
    let judge = |(dialect, module): (Dialect, Result<Module, Failure>)| {
        let module = module.map_err(|failure| unbuilt(info, action, failure))?;
        Result::Ok(Verdict { dialect, flaws: flaws(device, &module)? })
    };
    let own = match build(false) {
        // Some drivers honour the option without advertising it; the others refuse it.
        (_, Err(Failure::Rejected(_))) if !info.has_exact_division => return judge(build(true)),
        built => judge(built)?,
    };
    // A division that is wrong only near the ends of the range looks like flushing.
    if !own.flaws.iter().any(|flaw| matches!(flaw, Flaw::Division | Flaw::Denormals)) {
        return Ok(own);
    }
    Ok(judge(build(true)).ok().filter(|other| other.flaws.len() < own.flaws.len()).unwrap_or(own))
}

fn unbuilt(info: &DeviceInfo, action: &str, failure: Failure) -> Error {
    match failure {
        Failure::Driver(fault) => fault.during(action),
        Failure::Rejected(log) => {
            let blame = info.blame();
            let message = format!(
                "cannot {action}: it does not build a plain kernel{blame}\n\nbuild log:\n{log}"
            );
            Error::new(ErrorKind::Device, message)
        }
    }
}

fn flaws(device: &Device, module: &Module) -> Result<Vec<Flaw>> {
    let operands = device.upload(&trial::operands()?)?;
    let results = device.tensor(DType::U64, &[trial::RESULTS])?;
    results.buffer().fill(0)?;
    let args = [Arg::Buffer(operands.buffer()), Arg::Buffer(results.buffer())];
    module.launch(0, args.into_iter().chain([Arg::Long(trial::ROUNDS)]), [trial::ITEMS, 1])?;
    Ok(trial::judge(results.to_host()?.as_slice()?, device.info().has_f64))
}
