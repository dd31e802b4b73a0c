//! Reads the inputs that a model declares, and names each dimension that is not a number.

use kfuse_ir::limits::{MAX_NAME_BYTES, MAX_RANK, MAX_SIZES};
use kfuse_ir::{Dim, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::invalid;
use crate::node::quoted;
use crate::program::Input;
use crate::{proto, types};

/// The inputs, which get the first slots. `defaults` has the type of each initializer.
pub(super) fn inputs(
    ports: &[&proto::Port],
    outputs: &[proto::Port],
    defaults: &FxHashMap<&str, i32>,
) -> Result<Vec<Input>> {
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
    let (mut inputs, mut sizes, mut named) = (Vec::new(), 0, FxHashMap::default());
    for (slot, port) in ports.iter().enumerate() {
        check_limits(port)?;
        let (kind, default) = (port.tensor(), defaults.get(&*port.name).copied());
        let mut numbers = kind.map(|kind| kind.dtype).into_iter().chain(default);
        let dtype = numbers
            .find_map(|number| types::dtype(number).ok())
            .ok_or_else(|| invalid(format!("input {} has no type", quoted(&port.name))))?;
        let mut size = |name: String| {
            sizes += usize::from(default.is_none());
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
        let shape = kind
            .and_then(|kind| kind.shape.as_ref())
            .map(|shape| shape.dims.iter().enumerate().map(dim).collect());
        if sizes > MAX_SIZES {
            return Err(invalid(format!("its named sizes are beyond the limit of {MAX_SIZES}")));
        }
        inputs.push(Input { name: port.name.clone(), slot, dtype, shape, decides_shapes: false });
    }
    Ok(inputs)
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
