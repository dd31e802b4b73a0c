//! Opens the device that the flags and the environment ask for.

use std::env;

use kfuse::{Device, DeviceInfo, ErrorKind, Graph, Result};

use crate::args::Job;
use crate::console::notice;
use crate::inputs::Given;
use crate::source::Source;

/// Reads a job that cannot do without a device, and opens the one for its graph.
pub fn read_and_open(job: &Job) -> Result<(Given<'_>, Device)> {
    let (source, selector) = (Source::read(&job.graph)?, job.device.as_deref());
    // A missing device is reported before the inputs are read, which can take long.
    if is_asked_for(selector) || Device::list()?.is_empty() {
        selector.map_or_else(Device::open_default, Device::open)?;
    }
    let given = Given::read(job, source)?;
    let device = open(selector, &given.graph)?;
    Ok((given, device))
}

/// The device that `selector` names, or the default one for the graph. Says what it gets wrong.
pub fn open(selector: Option<&str>, graph: &Graph) -> Result<Device> {
    let device = open_quietly(selector, graph)?;
    device.notices(selector).into_iter().for_each(notice);
    Ok(device)
}

fn open_quietly(selector: Option<&str>, graph: &Graph) -> Result<Device> {
    selector.map_or_else(|| Device::open_for(graph), Device::open)
}

/// As [`open`], but `None` where there is no device at all and none was asked for.
pub fn open_if_any(selector: Option<&str>, graph: &Graph) -> Result<Option<Device>> {
    match open(selector, graph) {
        Err(error) if error.kind() == ErrorKind::NoDevice && !is_asked_for(selector) => Ok(None),
        result => result.map(Some),
    }
}

/// As [`open_if_any`], but a broken driver is no failure either, since a plan needs none.
pub fn info_to_plan_for(selector: Option<&str>, graph: &Graph) -> Result<Option<DeviceInfo>> {
    match open_quietly(selector, graph) {
        Err(error) if !is_asked_for(selector) => {
            if error.kind() != ErrorKind::NoDevice {
                notice(format!("planning for a generic CPU: {error}"));
            }
            Ok(None)
        }
        result => Ok(Some(result?.info().clone())),
    }
}

/// Whether a flag or the environment names a device.
pub fn is_asked_for(selector: Option<&str>) -> bool {
    selector.is_some() || env::var_os("KFUSE_DEVICE").is_some_and(|value| !value.is_empty())
}
