//! Opens the files that `--input` names. Large tensors are mapped, and not read.
#![allow(unsafe_code)]

use std::collections::HashSet;

use kfuse::Result;
use kfuse::files::{Archive, MappedTensor, map_npy};
use kfuse_ir::did_you_mean;

use crate::console::{names, notice};
use crate::values::InputFile;

/// How many of an archive's ignored names may be misspellings. A checkpoint has thousands.
const HINTED: usize = 64;

/// Each file's tensors. Those of an archive that are not `wanted` are left out, with a notice.
pub fn open(files: &[InputFile], wanted: &HashSet<&str>) -> Result<Vec<(String, MappedTensor)>> {
    let (mut named, mut ignored) = (Vec::new(), Vec::new());
    for file in files {
        match file {
            // SAFETY: the command changes a file only once it has done with its inputs, and its
            // manual asks that nothing else change an input during a run.
            InputFile::Array(name, path) => named.push((name.clone(), unsafe { map_npy(path) }?)),
            InputFile::Archive(path) => {
                let mut archive = Archive::open(path)?;
                let (taken, extra): (Vec<_>, Vec<_>) =
                    archive.names().iter().cloned().partition(|name| wanted.contains(&**name));
                for name in taken {
                    // SAFETY: as above.
                    let tensor = unsafe { archive.map(&name) }?;
                    named.push((name, tensor));
                }
                ignored.extend((!extra.is_empty()).then_some((path.display(), extra)));
            }
        }
    }
    let given: HashSet<_> = named.iter().map(|(name, _)| name.as_str()).collect();
    for (path, extra) in ignored {
        let hints = extra.iter().map(|name| did_you_mean(name, wanted.difference(&given).copied()));
        let hint = hints.take(HINTED).find(|hint| !hint.is_empty()).unwrap_or_default();
        let extra = names(extra.iter().map(String::as_str));
        notice(format!("ignoring {extra} in {path}, which the graph does not take{hint}"));
    }
    Ok(named)
}

/// The tensor where kernels can read it in place. NumPy puts the arrays of an `.npz` at any
/// offset, and a call would copy such a one while its mapping still counted as memory.
pub fn aligned(tensor: MappedTensor) -> Result<MappedTensor> {
    let width = tensor.dtype().bytes();
    match width == 1 || tensor.view().as_bytes().as_ptr().addr().is_multiple_of(width) {
        true => Ok(tensor),
        false => tensor.into_tensor().map(MappedTensor::from),
    }
}
