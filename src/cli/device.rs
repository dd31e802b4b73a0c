//! Opens the device that the flags and the environment ask for.

use std::env;

use kfuse::{Device, DeviceInfo, ErrorKind, Result};

use crate::console::notice;

/// The device that `selector` names, or the default one. Says what it does not vouch for.
pub fn open(selector: Option<&str>) -> Result<Device> {
    let device = selector.map_or_else(Device::open_default, Device::open)?;
    let (name, caveats) = (&device.info().name, device.info().caveats());
    if !caveats.is_empty() {
        let caveats = caveats.join("; ");
        notice(format!("{name} does not vouch for {caveats}, so results may not be exact"));
    }
    Ok(device)
}

/// As [`open`], but `None` where there is no device at all and none was asked for.
pub fn open_if_any(selector: Option<&str>) -> Result<Option<Device>> {
    match open(selector) {
        Err(error) if error.kind() == ErrorKind::NoDevice && !is_asked_for(selector) => Ok(None),
        result => result.map(Some),
    }
}

/// As [`open_if_any`], but a broken driver is no failure either, since a plan needs none.
pub fn info_to_plan_for(selector: Option<&str>) -> Result<Option<DeviceInfo>> {
    match open_if_any(selector) {
        Err(error) if !is_asked_for(selector) => {
            notice(format!("planning for a generic CPU: {error}"));
            Ok(None)
        }
        result => Ok(result?.map(|device| device.info().clone())),
    }
}

/// Whether a flag or the environment names a device.
pub fn is_asked_for(selector: Option<&str>) -> bool {
    selector.is_some() || env::var_os("KFUSE_DEVICE").is_some_and(|value| !value.is_empty())
}
