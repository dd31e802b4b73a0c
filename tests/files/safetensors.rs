//! safetensors files: the reference library's own, and damaged ones.

use kfuse::files::{Archive, read_safetensors, write_safetensors};

use super::*;

pub fn with_table(table: &str, bytes: usize) -> Vec<u8> {
    [&(table.len() as u64).to_le_bytes(), table.as_bytes(), &vec![0; bytes]].concat()
}

#[test]
fn every_type_is_read_and_written() {
    let mut expected = read_npz(fixture("types.npz")).unwrap();
    let same = |mut got: Vec<(String, Tensor)>, expected: &mut Vec<(String, Tensor)>| {
        [&mut got, expected].iter_mut().for_each(|all| all.sort_by(|a, b| a.0.cmp(&b.0)));
        let described = |all: &[(String, Tensor)]| {
            all.iter().map(|(name, t)| format!("{name} {:?}", parts(t))).collect::<Vec<_>>()
        };
        assert_eq!(described(&got), described(expected));
    };
    same(read_safetensors(fixture("types.safetensors")).unwrap(), &mut expected);
    expected.extend(read_npz(fixture("layouts.npz")).unwrap());
    expected.push(("../\"größe\"\n".to_owned(), count(&[7])));
    let file = NamedTempFile::new().unwrap();
    write_safetensors(file.path(), expected.iter().map(|(n, t)| (n.as_str(), t.view()))).unwrap();
    // With no extension, the contents tell the format.
    assert_eq!(Archive::open(file.path()).unwrap().names().len(), expected.len());
    same(read_safetensors(file.path()).unwrap(), &mut expected);
}

#[test]
fn lying_tables_are_refused() {
    let one = |dtype: &str, shape: &str, end: u64, bytes| {
        let info = format!(r#""dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]"#);
        with_table(&format!(r#"{{"x":{{{info}}}}}"#), bytes)
    };
    for (bytes, cause) in [
        (one("F32", "[2]", 8, 7), "take 8 bytes, and 7 follow"),
        (one("F32", "[2]", 8, 9), "take 8 bytes, and 9 follow"),
        (one("F32", "[3]", 8, 8), "bad safetensors header"),
        (one("F32", "[1000000000000]", 4_000_000_000_000, 8), "and 8 follow"),
        (one("F32", "[4294967296,4294967296]", 0, 0), "overflow"),
        (one("F32", "[-1]", 4, 4), "bad safetensors header"),
        (one("F8_E4M3", "[2]", 2, 2), "array `x`: it holds elements of type F8_E4M3"),
        (with_table(&"[".repeat(9999), 0), "bad safetensors header"),
        (vec![0xff; 16], "claims to be"),
    ] {
        let file = file_of(&bytes);
        expect_error(read_safetensors(file.path()), file.path(), cause);
    }
    let intact = fs::read(fixture("types.safetensors")).unwrap();
    for length in 0..intact.len() {
        let file = file_of(&intact[..length]);
        expect_error(read_safetensors(file.path()), file.path(), "not a complete");
    }
}

#[test]
fn an_unsupported_tensor_matters_only_if_it_is_read() {
    let table = r#"{"x":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},
        "y":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[2,3]}}"#;
    let file = file_of(&with_table(table, 3));
    let mut archive = Archive::open(file.path()).unwrap();
    assert_eq!(archive.read("x").unwrap().as_slice::<u8>().unwrap(), [0, 0]);
    expect_error(archive.read("z"), file.path(), "array `z`: there is none");
}
