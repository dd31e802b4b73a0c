//! Reads the inputs that a model declares, and names each dimension that is not a number.

use kfuse_ir::limits::{MAX_NAME_BYTES, MAX_RANK, MAX_SIZES};
use kfuse_ir::{Dim, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::invalid;
use crate::node::quoted;
use crate::program::Input;
use crate::{proto, types};

/// The inputs, and the names of their sizes.
pub(super) fn inputs(
    ports: &[&proto::Port],
    outputs: &[proto::Port],
) -> Result<(Vec<Input>, Vec<String>)> {
    // In a graph, a size cannot share its name with an input or an output.
    let tensors: FxHashSet<&str> = ports.iter().copied().chain(outputs).map(|p| &*p.name).collect();
    let shapes = ports.iter().filter_map(|port| port.tensor()?.shape.as_ref());
    let mut taken: FxHashSet<String> =
        shapes.flat_map(|shape| &shape.dims).map(|dim| dim.name.clone()).collect();
    let mut fresh = |mut name: String| {
        while tensors.contains(&*name) || !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    let (mut inputs, mut sizes, mut named) = (Vec::new(), Vec::new(), FxHashMap::default());
    for port in ports {
        check_limits(port)?;
        let declared = port.tensor().and_then(|kind| Some((types::dtype(kind.dtype).ok()?, kind)));
        let (dtype, kind) =
            declared.ok_or_else(|| invalid(format!("input {} has no type", quoted(&port.name))))?;
        let mut size = |name: String| {
            sizes.push(name.clone());
            Dim::from(name.as_str())
        };
        let dim = |(axis, dim): (usize, &proto::Dim)| match (dim.length, dim.name.as_str()) {
            (Some(length @ 0..), _) => length.into(),
            // Each of these stands for a length of its own.
            (_, "" | "?") => size(fresh(format!("{}_{axis}", port.name))),
            (_, name) => Dim::clone(named.entry(name.to_owned()).or_insert_with(|| {
                size(if tensors.contains(name) {
                    fresh(format!("{name}_size"))
                } else {
                    name.into()
                })
            })),
        };
        let shape =
            kind.shape.as_ref().map(|shape| shape.dims.iter().enumerate().map(dim).collect());
        if sizes.len() > MAX_SIZES {
            return Err(invalid(format!("its named sizes are beyond the limit of {MAX_SIZES}")));
        }
        inputs.push(Input { name: port.name.clone(), dtype, shape, decides_shapes: false });
    }
    Ok((inputs, sizes))
}

/// The builder checks these too, but only after each axis has been given a name.
fn check_limits(port: &proto::Port) -> Result<()> {
    let dims = port.tensor().and_then(|kind| kind.shape.as_ref()).map_or(&[][..], |s| &s.dims);
    let mut names = dims.iter().map(|dim| &dim.name).chain([&port.name]);
    let excess = if dims.len() > MAX_RANK {
        format!("{} axes, and the limit is {MAX_RANK}", dims.len())
    } else if let Some(name) = names.find(|name| name.len() > MAX_NAME_BYTES) {
        format!("a name of {} bytes, and the limit is {MAX_NAME_BYTES}", name.len())
    } else {
        return Ok(());
    };
    Err(invalid(format!("input {} has {excess}", quoted(&port.name))))
}
