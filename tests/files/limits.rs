//! The limits on graphs and tensor files in `docs/limits.md`. Each refuses, by name and under a cap,
//! a small input that would otherwise take much memory or time.

use kfuse::files::{Archive, read_safetensors};
use kfuse::{Graph, Inputs, interpret};

use super::safetensors::with_table;
use super::*;
use crate::cap::capped;

#[track_caller]
fn expect_refusal(text: &str, reason: &str) {
    let error = Graph::parse(&format!("input x: f32[n]\n{text}\noutput x")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidGraph);
    assert!(error.message().contains(reason), "{error}");
}

fn joined(count: usize, joint: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(joint)
}

#[test]
fn deep_texts_are_refused() {
    capped(|| {
        let calls = format!("y = {}x{}", "abs(1 + (".repeat(9999), "))".repeat(9999));
        for text in [calls, format!("y = {}x", "-".repeat(99_999)), "(".repeat(50_000_000)] {
            expect_refusal(&text, "may nest 100 deep");
        }
        expect_refusal(&format!("l = 1{}", "; l = [l]".repeat(99_999)), "limit of 16 levels");
    });
}

#[test]
fn a_long_text_takes_little_more_memory_than_its_own() {
    capped(|| expect_refusal(&(";".repeat(20_000_000) + "y = z"), "`z` is not defined"));
}

#[test]
fn large_shapes_are_refused() {
    capped(|| {
        expect_refusal(&format!("y = x[{}]", "None, ".repeat(16)), "17 axes, and the limit is 16");
        expect_refusal("y = zeros([2 ** 30, 2 ** 30])", "beyond the limit of 2^48 elements");
        expect_refusal("y = zeros([0, 2 ** 30, 2 ** 30])", "beyond the limit of 2^48 elements");
        expect_refusal(&"x = concat([x, x]);".repeat(99), "beyond the limit of 2^48");
        expect_refusal(&"x = repeat(x, 1000);".repeat(99), "beyond the limit of 2^48");
        expect_refusal("y = 9 ** 9 ** 9", "too large for a whole number");
    });
}

#[test]
fn large_sizes_are_refused_at_the_call() {
    let call = |text: &str, n: usize| {
        let graph = Graph::parse(&format!("size n; output y = {text}")).unwrap();
        interpret(&graph, Inputs::new().size("n", n)).unwrap_err()
    };
    capped(|| {
        for (error, reason) in [
            (call("zeros([n, n])", 1 << 25), "beyond the limit of 2^48 elements"),
            (call("n", 1 << 49), "a size is beyond the limit of 2^48"),
            (call("n * n", 1 << 32), "computes n * n, which is beyond 64 bits"),
        ] {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.message().contains(reason), "{error}");
        }
        assert_eq!(call("zeros([n])", 1 << 40).kind(), ErrorKind::OutOfMemory);
    });
}

#[test]
fn long_polynomials_are_refused() {
    capped(|| {
        let parts = "limit of 256 numbers and sizes";
        expect_refusal(&format!("size m; k = n + m + 1{}", "; k = k * k".repeat(99)), parts);
        expect_refusal(&format!("k = n{}", "; k = (k + n) // 2 + k".repeat(99)), parts);
        let sum = |terms, axis| joined(terms, " + ", |term| format!("s{axis}_{term}"));
        let input =
            |axes, terms| format!("input z: f32[{}]", joined(axes, ", ", |i| sum(terms, i)));
        expect_refusal(&format!("{}; y = mean(z)", input(3, 9)), parts);
        expect_refusal(&input(16, 9), "limit of 4096 terms");
    });
}

#[test]
fn many_sizes_and_long_names_are_refused() {
    capped(|| {
        let sizes = joined(4096, ";", |i| format!("size s{i}"));
        expect_refusal(&sizes, "4097 named sizes, and the limit is 4096");
        for name in ["a".repeat(1025), format!("`{}`", ".".repeat(1025))] {
            expect_refusal(&format!("size {name}"), "1025 bytes is beyond the limit of 1024");
        }
    });
}

#[test]
fn lists_that_multiply_are_refused() {
    capped(|| {
        let grown = |times| format!("l = [1, 1, 1, 1]{}", "; l = [l, l, l, l]".repeat(times));
        let reason = "limit of 4194304 items";
        expect_refusal(&grown(15), reason);
        for again in ["; y = asarray(l)", "; y = l[:]", "; y = l[0]"] {
            expect_refusal(&(grown(9) + &again.repeat(9999)), reason);
        }
    });
}

#[test]
fn too_many_nodes_are_refused() {
    capped(|| {
        let text = "s = u64(1)".to_owned() + &"; s = random_bits(s, s, (), u64)".repeat(99_999);
        expect_refusal(&text, "limit of 1048576 nodes");
    });
}

#[test]
fn headers_beyond_the_limits_are_refused() {
    capped(|| {
        for (shape, cause) in [
            (joined(65, ",", |_| "1".into()), "65 axes, and the limit is 64"),
            ("0,4294967296,4294967296".into(), "beyond the limit of 2^48 elements"),
        ] {
            let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}");
            let file = file_of(&with_header(&text));
            expect_error(read_npy(file.path()), file.path(), cause);
            let bytes = usize::from(!shape.starts_with('0'));
            let table =
                format!(r#"{{"x":{{"dtype":"U8","shape":[{shape}],"data_offsets":[0,{bytes}]}}}}"#);
            let file = file_of(&with_table(&table, bytes));
            expect_error(read_safetensors(file.path()), file.path(), cause);
        }
        let file = file_of(b"\x93NUMPY\x02\x00\xff\xff\xff\xff");
        expect_error(read_npy(file.path()), file.path(), "bytes long, and the limit is 10000");
        let file = file_of(&(2u64 << 30).to_le_bytes());
        file.as_file().set_len(3 << 30).unwrap();
        expect_error(read_safetensors(file.path()), file.path(), "the limit is 100000000");
    });
}

/// An archive of stored arrays, whose directory says that each is compressed from `bytes` bytes.
fn claiming(names: &[&str], stored: usize, bytes: u32) -> NamedTempFile {
    let (file, x) = (NamedTempFile::new().unwrap(), Tensor::zeros(DType::U8, &[stored]).unwrap());
    write_npz(file.path(), names.iter().map(|name| (*name, &x))).unwrap();
    let mut zip = fs::read(file.path()).unwrap();
    for at in names.len() * stored..zip.len() {
        if zip[at..].starts_with(b"PK\x01\x02") {
            zip[at + 10] = 8;
            zip[at + 24..at + 28].copy_from_slice(&bytes.to_le_bytes());
        }
    }
    file_of(&zip)
}

#[test]
fn an_archive_that_expands_hugely_is_refused() {
    capped(|| {
        let file = claiming(&["x"], 1000, 4_000_000_000);
        expect_error(read_npz(file.path()), file.path(), "more than the archive can hold");
        Archive::open(claiming(&["x"], 4_000_000, 4_000_000_000).path()).unwrap();
        let file = claiming(&["x", "y"], 4_000_000, 4_000_000_000);
        expect_error(read_npz(file.path()), file.path(), "limit of 4 GiB plus 100 times its size");
    });
}

#[test]
fn a_tensor_that_memory_cannot_hold_is_an_error() {
    capped(|| {
        let header =
            with_header("{'descr': '|u1', 'fortran_order': False, 'shape': (3000000000,)}");
        let file = file_of(&header);
        file.as_file().set_len(header.len() as u64 + 3_000_000_000).unwrap();
        assert_eq!(read_npy(file.path()).unwrap_err().kind(), ErrorKind::OutOfMemory);
    });
}
