//! Files that are read in place, and written piece by piece.

use kfuse::files::{Archive, Format, MappedTensor, Writer, map_npy};

use super::*;

const FORMATS: [Format; 3] = [Format::Npy, Format::Npz, Format::Safetensors];

fn map(path: &Path, format: Format) -> Result<MappedTensor> {
    // SAFETY: each test has its own files, and changes none while it is mapped.
    unsafe {
        match format {
            Format::Npy => map_npy(path),
            _ => Archive::open(path)?.map("x"),
        }
    }
}

#[test]
fn large_tensors_are_mapped_and_aligned_in_every_format() {
    let (x, file) = (count(&[3, 1000, 700]), NamedTempFile::new().unwrap());
    let byte = Tensor::new(&[1], &[7u8]).unwrap();
    for format in FORMATS {
        let all = [("odd", byte.view()), ("x", x.view())];
        format
            .write(file.path(), all.into_iter().skip(usize::from(format == Format::Npy)))
            .unwrap();
        let mapped = map(file.path(), format).unwrap();
        assert!(mapped.is_mapped() && mapped.view().as_bytes().as_ptr().addr().is_multiple_of(64));
        for (axis, positions) in [(0, 1..2), (1, 5..999), (2, 0..9999), (2, 700..700), (3, 0..1)] {
            mapped.release(axis, positions);
            assert!(mapped.view().as_bytes() == x.as_bytes(), "{format:?}");
        }
        assert!(parts(&mapped.into_tensor().unwrap()) == parts(&x));
    }
}

#[test]
fn what_cannot_be_used_in_place_is_converted() {
    let npy = |descr: &str, order: &str, elements: &[u8]| {
        let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': (2, 40000)}}");
        file_of(&[&with_header(&text), elements].concat())
    };
    for (file, first) in [
        (npy(">i2", "False", &[0, 1].repeat(80_000)), &[1, 0, 1, 0]),
        (npy("|u1", "True", &[1, 2].repeat(40_000)), &[1, 1, 1, 1]),
        (npy("|b1", "False", &[0, 2].repeat(40_000)), &[0, 1, 0, 1]),
    ] {
        let tensor = map(file.path(), Format::Npy).unwrap();
        assert!(!tensor.is_mapped() && tensor.view().as_bytes().starts_with(first));
    }
}

#[test]
fn damage_is_found_before_a_tensor_is_mapped() {
    let (x, file) = (count(&[100_000]), NamedTempFile::new().unwrap());
    for format in FORMATS {
        format.write(file.path(), [("x", x.view())]).unwrap();
        let mut bytes = fs::read(file.path()).unwrap();
        let short = file_of(&bytes[..bytes.len() - 1]);
        expect_error(map(short.path(), format), short.path(), "");
        if format == Format::Npz {
            bytes[200_000] ^= 1;
            let damaged = file_of(&bytes);
            expect_error(map(damaged.path(), format), damaged.path(), "checksum is wrong");
        }
    }
}

/// The positions `range` on an axis of `count(&[2, 5, 3])`.
fn piece(axis: usize, range: std::ops::Range<i32>) -> Tensor {
    let mut shape = [2, 5, 3];
    let (length, step) = (shape[axis] as i32, [15, 3, 1][axis]);
    shape[axis] = range.len();
    let elements: Vec<i32> = (0..30).filter(|i| range.contains(&(i / step % length))).collect();
    Tensor::new(&shape, &elements).unwrap()
}

#[test]
fn pieces_make_the_same_file_as_whole_tensors() {
    let dir = tempdir().unwrap();
    let (whole, pieces) = (dir.path().join("whole"), dir.path().join("pieces"));
    let (x, s, e) = (count(&[2, 5, 3]), Tensor::new(&[], &[0.5f64]).unwrap(), count(&[0, 4]));
    for (format, axis) in FORMATS.into_iter().flat_map(|f| (0..3).map(move |axis| (f, axis))) {
        let all = [("x", &x), ("s", &s), ("e", &e)];
        let all = &all[..if format == Format::Npy { 1 } else { 3 }];
        format.write(&whole, all.iter().map(|(name, t)| (*name, t.view()))).unwrap();
        let ports = all.iter().map(|(name, t)| (*name, t.dtype(), t.shape().to_vec()));
        let mut writer = Writer::create(&pieces, format, ports).unwrap();
        writer.append("x", axis, &piece(axis, 0..1)).unwrap();
        all[1..].iter().for_each(|(name, tensor)| writer.append(name, 0, *tensor).unwrap());
        writer.append("x", axis, &piece(axis, 1..1)).unwrap();
        writer.append("x", axis, &piece(axis, 1..x.shape()[axis] as i32)).unwrap();
        writer.finish().unwrap();
        assert_eq!(fs::read(&pieces).unwrap(), fs::read(&whole).unwrap(), "{format:?} {axis}");
    }
}

#[test]
fn wrong_or_missing_pieces_leave_no_file() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out.npz");
    let mut writer =
        Writer::create(&path, Format::Npz, [("x", DType::I32, vec![2, 5, 3])]).unwrap();
    writer.append("x", 1, &piece(1, 0..2)).unwrap();
    for (axis, wrong) in
        [(1, piece(1, 0..4)), (0, piece(0, 0..1)), (1, count(&[2])), (3, piece(1, 0..1))]
    {
        expect_error(writer.append("x", axis, &wrong), &path, "does not continue array `x`");
    }
    expect_error(writer.append("y", 0, &count(&[1])), &path, "no array `y`");
    expect_error(writer.finish(), &path, "array `x` is not complete");
    let huge = Writer::create(&path, Format::Npz, [("x", DType::I32, vec![usize::MAX, 2])]);
    expect_error(huge, &path, "impossible shape");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn an_archive_beyond_the_limits_of_plain_zip_is_read_back() {
    let (x, file) = (count(&[2]), NamedTempFile::new().unwrap());
    let names: Vec<_> = (0..66_000).map(|i| format!("x{i}")).collect();
    write_npz(file.path(), names.iter().map(|name| (name.as_str(), x.view()))).unwrap();
    let mut archive = Archive::open(file.path()).unwrap();
    assert!(archive.names() == names && parts(&archive.read("x65999").unwrap()) == parts(&x));
}
