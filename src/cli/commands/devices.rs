//! `devices`: lists the OpenCL devices. Having none is a failure, which says what to install.

use kfuse::{Device, DeviceInfo, Result};
use serde::Serialize;

use crate::console::{bytes, count, notice, print, print_json};

#[derive(Serialize)]
struct Listing<'a> {
    devices: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    index: usize,
    name: &'a str,
    kind: String,
    default: bool,
    platform: &'a str,
    driver: &'a str,
    compute_units: usize,
    vector_width: usize,
    memory_bytes: usize,
    has_f64: bool,
    caveats: Vec<&'static str>,
}

/// Prints each device, and marks the one that the other commands would use.
pub fn devices(json: bool) -> Result<()> {
    let found = Device::list()?;
    let default = match Device::open_default() {
        Ok(device) => Some(device.info().index),
        Err(error) if found.is_empty() => return Err(error),
        // Who has set `KFUSE_DEVICE` wrongly needs the list most.
        Err(error) => {
            notice(format!("there is no default device: {error}"));
            None
        }
    };
    let devices: Vec<_> = found.iter().map(|info| Entry::new(info, default)).collect();
    match json {
        true => print_json(&Listing { devices }),
        false => devices.iter().try_for_each(|entry| print(&entry.text())),
    }
}

impl Entry<'_> {
    fn new(info: &DeviceInfo, default: Option<usize>) -> Entry<'_> {
        Entry {
            index: info.index,
            name: &info.name,
            kind: info.kind.to_string(),
            default: default == Some(info.index),
            platform: &info.platform,
            driver: &info.driver,
            compute_units: info.compute_units,
            vector_width: info.vector_width,
            memory_bytes: info.memory_bytes,
            has_f64: info.has_f64,
            caveats: info.caveats(),
        }
    }

    fn text(&self) -> String {
        let Entry { index, name, kind, platform, driver, vector_width, .. } = self;
        let mark = if self.default { ", default" } else { "" };
        let units = count(self.compute_units, "compute unit", "compute units");
        let memory = bytes(self.memory_bytes as u64);
        let doubles = if self.has_f64 { "f64" } else { "no f64" };
        let mut lines = vec![
            format!("{index}: {name} ({kind}{mark})"),
            format!("{platform}, driver {driver}"),
            format!("{units}, vector width {vector_width}, {memory}, {doubles}"),
        ];
        lines.extend(self.caveats.iter().map(|caveat| format!("fails kfuse's test of {caveat}")));
        lines.join("\n    ")
    }
}
