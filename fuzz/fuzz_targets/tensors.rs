//! Any bytes are refused with an error about the file, or are tensors that map as they read, and
//! that come back the same from each format.
#![no_main]

use std::fs;
use std::path::Path;

use kfuse::files::{Archive, Format, map_npy, read_npy};
use kfuse::{ErrorKind, Result, Tensor, TensorView};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kfuse_fuzz::in_scratch(|folder| {
        let (path, copy) = (folder.join("given"), folder.join("copy"));
        fs::write(&path, bytes).unwrap();
        // SAFETY: nothing else knows of the file.
        let mapped = unsafe { map_npy(&path) }.and_then(|mapped| mapped.into_tensor());
        check(read_npy(&path), mapped, &copy);
        let Some(mut archive) = accepted(Archive::open(&path)) else { return };
        for name in archive.names().to_vec() {
            // SAFETY: as above.
            let mapped = unsafe { archive.map(&name) }.and_then(|mapped| mapped.into_tensor());
            check(archive.read(&name), mapped, &copy);
        }
    })
});

fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::File, "{error}")).ok()
}

fn check(read: Result<Tensor>, mapped: Result<Tensor>, copy: &Path) {
    let (read, mapped) = (accepted(read), accepted(mapped));
    assert_eq!(read.is_some(), mapped.is_some());
    let (Some(read), Some(mapped)) = (read, mapped) else { return };
    assert_same(read.view(), mapped.view());
    for format in [Format::Npy, Format::Npz, Format::Safetensors] {
        format.write(copy, [("x", read.view())]).unwrap();
        let again = match format {
            Format::Npy => read_npy(copy),
            _ => Archive::open(copy).and_then(|mut archive| archive.read("x")),
        };
        assert_same(read.view(), again.unwrap().view());
    }
}

fn assert_same(a: TensorView, b: TensorView) {
    assert_eq!((a.dtype(), a.shape(), a.as_bytes()), (b.dtype(), b.shape(), b.as_bytes()));
}
