//! Tensor files: NumPy's own, damaged ones, and how an output replaces an old one.
#![cfg(feature = "files")]

#[cfg(target_os = "linux")]
#[path = "files/cap.rs"]
mod cap;
#[path = "files/large.rs"]
mod large;
#[cfg(target_os = "linux")]
#[path = "files/limits.rs"]
mod limits;
#[path = "files/safetensors.rs"]
mod safetensors;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kfuse::files::{read_npy, read_npz, write_atomically, write_npy, write_npz};
use kfuse::{DType, ErrorKind, Result, Tensor};
use tempfile::{NamedTempFile, tempdir};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/numpy").join(name)
}

/// 0, 1, 2, ... in row-major order.
fn count(shape: &[usize]) -> Tensor {
    Tensor::new(shape, &(0..shape.iter().product::<usize>() as i32).collect::<Vec<_>>()).unwrap()
}

fn parts(tensor: &Tensor) -> (DType, &[usize], &[u8]) {
    (tensor.dtype(), tensor.shape(), tensor.as_bytes())
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn with_header(text: &str) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

#[track_caller]
fn expect_error<T: std::fmt::Debug>(result: Result<T>, path: &Path, cause: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::File);
    let message = error.message();
    assert!(message.contains(path.to_str().unwrap()) && message.contains(cause), "{message}");
    assert!(!message.contains('\n'), "{message}");
}

#[test]
fn every_type_is_read() {
    let tensors = read_npz(fixture("types.npz")).unwrap();
    assert_eq!(tensors.len(), DType::ALL.len());
    for (name, tensor) in &tensors {
        assert_eq!((tensor.dtype().numpy_name(), tensor.shape()), (name.as_str(), &[2, 3][..]));
        let five: u64 = match tensor.dtype() {
            DType::Bool => 1,
            DType::F16 => 0x4500,
            DType::BF16 => 0x40a0,
            DType::F32 => 5f32.to_bits().into(),
            DType::F64 => 5f64.to_bits(),
            _ => 5,
        };
        let size = tensor.dtype().bytes();
        assert_eq!(tensor.as_bytes()[5 * size..], five.to_le_bytes()[..size], "{name}");
    }
    let rearranged = read_npz(fixture("big_fortran_types.npz")).unwrap();
    assert_eq!(rearranged.len(), 12);
    for ((_, tensor), (_, plain)) in rearranged.iter().zip(&tensors) {
        assert_eq!(parts(tensor), parts(plain));
    }
}

#[test]
fn every_layout_and_version_is_read() {
    let shapes = [&[][..], &[3, 0], &[33, 35], &[2, 3, 1, 4, 5], &[2, 3], &[2, 3, 4]];
    let tensors = read_npz(fixture("layouts.npz")).unwrap();
    assert_eq!(tensors.len(), shapes.len());
    for ((name, tensor), shape) in tensors.iter().zip(shapes) {
        assert_eq!(parts(tensor), parts(&count(shape)), "{name}");
    }
    for version in 1..=3 {
        let tensor = read_npy(fixture(&format!("version_{version}.npy"))).unwrap();
        assert_eq!(parts(&tensor), parts(&count(&[2, 3])));
    }
}

#[test]
fn headers_of_other_writers_are_read() {
    for text in [
        "{'descr': '<i4', 'fortran_order': False, 'shape': (2L, 3L), }   \n",
        r#"{"shape":(2,3),"fortran_order":False,"descr":"<i4"}"#,
    ] {
        let file = file_of(&[&with_header(text), count(&[2, 3]).as_bytes()].concat());
        assert_eq!(parts(&read_npy(file.path()).unwrap()), parts(&count(&[2, 3])));
    }
}

#[test]
fn a_written_file_is_numpys_byte_for_byte() {
    let file = NamedTempFile::new().unwrap();
    write_npy(file.path(), count(&[2, 3]).view()).unwrap();
    assert_eq!(fs::read(file.path()).unwrap(), fs::read(fixture("version_1.npy")).unwrap());
}

#[test]
fn written_archives_are_read_back() {
    let mut tensors = read_npz(fixture("types.npz")).unwrap();
    tensors.extend(read_npz(fixture("layouts.npz")).unwrap());
    tensors.push(("größe/0.npy".to_owned(), count(&[7])));
    let dir = tempdir().unwrap();
    let path = dir.path().join("with spaces.npz");
    for tensors in [&tensors[..], &[]] {
        write_npz(&path, tensors.iter().map(|(name, t)| (name.as_str(), t.view()))).unwrap();
        let back = read_npz(&path).unwrap();
        assert!(
            back.iter().map(|(n, t)| (n, parts(t))).eq(tensors.iter().map(|(n, t)| (n, parts(t))))
        );
    }
}

#[test]
fn unsupported_and_mistaken_files_say_what_they_are() {
    for (name, cause) in [
        ("objects.npy", "Python objects"),
        ("complex.npy", "complex numbers"),
        ("strings.npy", "strings (`<U1`)"),
        ("structured.npy", "structured array"),
        ("types.npz", "it is a .npz archive"),
        ("generate.py", "not a .npy file"),
        ("absent.npy", "os error 2"),
    ] {
        expect_error(read_npy(fixture(name)), &fixture(name), cause);
    }
    let path = fixture("version_1.npy");
    expect_error(read_npz(&path), &path, "not a complete .npz archive");
}

#[test]
fn lying_headers_are_refused() {
    let shaped = |shape: &str| {
        with_header(&format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"))
    };
    for (bytes, cause) in [
        (shaped("(1000000, 1000000)"), "cut short"),
        ([shaped("(1,)"), vec![0; 5]].concat(), "left over"),
        (shaped("(4294967296, 4294967296)"), "beyond the limit"),
        (shaped("(-1,)"), "impossible length"),
        (shaped(&"(".repeat(5000)), "bad header"),
        (with_header("{'descr': '<f4'"), "bad header"),
        (with_header("{'descr': '<f4'}"), "missing key"),
        (b"\x93NUMPY\x04\x00".to_vec(), "version 4.0"),
    ] {
        let file = file_of(&bytes);
        expect_error(read_npy(file.path()), file.path(), cause);
    }
}

#[test]
fn every_truncation_is_an_error() {
    let npy = fs::read(fixture("version_2.npy")).unwrap();
    for length in 0..npy.len() {
        let file = file_of(&npy[..length]);
        expect_error(read_npy(file.path()), file.path(), "");
    }
    let npz = fs::read(fixture("big_fortran_types.npz")).unwrap();
    for length in 0..npz.len() {
        let file = file_of(&npz[..length]);
        expect_error(read_npz(file.path()), file.path(), "");
    }
}

#[test]
fn a_damaged_archive_never_gives_other_elements() {
    let (file, original) = (NamedTempFile::new().unwrap(), count(&[2, 3]));
    write_npz(file.path(), [("x", original.view())]).unwrap();
    let intact = fs::read(file.path()).unwrap();
    for bit in 0..8 * intact.len() {
        let mut damaged = intact.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let file = file_of(&damaged);
        match read_npz(file.path()) {
            Ok(tensors) => assert!(tensors.iter().all(|(_, t)| parts(t) == parts(&original))),
            Err(error) => assert_eq!(error.kind(), ErrorKind::File),
        }
    }
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let dir = tempdir().unwrap();
    let (path, x) = (dir.path().join("out.npz"), count(&[2]));
    fs::write(&path, "old").unwrap();
    let result = write_atomically(&path, |file| {
        file.write_all(b"half")?;
        Err(io::Error::other("interrupted"))
    });
    expect_error(result, &path, "interrupted");
    expect_error(write_npz(&path, [("x", x.view()), ("x", x.view())]), &path, "named `x`");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    for path in [dir.path(), &dir.path().join("absent/out.npy")] {
        expect_error(write_npy(path, &x), path, "os error");
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown, symlink};
    use std::{process, thread};

    use super::*;

    #[test]
    fn permissions_are_ordinary_and_then_kept() {
        let dir = tempdir().unwrap();
        let (ordinary, path) = (dir.path().join("ordinary"), dir.path().join("out.npy"));
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        fs::write(&ordinary, "").unwrap();
        write_npy(&path, &count(&[2])).unwrap();
        assert_eq!(mode(&path), mode(&ordinary));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        write_npy(&path, &count(&[2])).unwrap();
        assert_eq!(mode(&path), 0o640);
    }

    #[test]
    fn links_are_followed_whether_or_not_their_target_exists() {
        let dir = tempdir().unwrap();
        let link = dir.path().join("link.npy");
        symlink("real.npy", &link).unwrap();
        for length in [2, 3] {
            write_npy(&link, &count(&[length])).unwrap();
            assert!(link.is_symlink());
            assert_eq!(read_npy(dir.path().join("real.npy")).unwrap().shape(), [length]);
        }
    }

    #[test]
    fn hard_links_get_the_new_contents_and_only_whole_ones() {
        let dir = tempdir().unwrap();
        let (path, other) = (dir.path().join("out.npy"), dir.path().join("other.npy"));
        write_npy(&path, &count(&[500])).unwrap();
        fs::hard_link(&path, &other).unwrap();
        for length in [900, 2] {
            write_npy(&path, &count(&[length])).unwrap();
            write_npy(dir.path().join("plain.npy"), &count(&[length])).unwrap();
            assert_eq!(fs::read(&other).unwrap(), fs::read(dir.path().join("plain.npy")).unwrap());
        }
        let failed = write_atomically(&path, |file| {
            file.write_all(b"half")?;
            Err(std::io::Error::other("stop"))
        });
        assert!(failed.is_err() && read_npy(&other).unwrap().shape() == [2]);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);
    }

    /// The superuser may give files away and write any, so each kind of user checks its own half.
    #[test]
    fn a_file_is_written_as_a_plain_open_would() {
        let dir = tempdir().unwrap();
        let path = dir.path().join("out.npy");
        let set_mode = |path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode));
        let owner = || fs::metadata(&path).map(|facts| (facts.uid(), facts.gid())).unwrap();
        fs::write(&path, "old").unwrap();
        _ = chown(&path, Some(1234), Some(5678));
        let before = owner();
        set_mode(&*path, 0o444).unwrap();
        let may_write = fs::File::options().write(true).open(&path).is_ok();
        assert_eq!(write_npy(&path, &count(&[2])).is_ok(), may_write);

        set_mode(&*path, 0o644).and(set_mode(dir.path(), 0o555)).unwrap();
        let written = write_npy(&path, &count(&[3]));
        set_mode(dir.path(), 0o755).unwrap();
        assert!(written.is_ok() && read_npy(&path).unwrap().shape() == [3]);
        assert_eq!(owner(), before);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn extended_attributes_are_kept() {
        use rustix::fs::{XattrFlags, getxattr, setxattr};
        let (old, mut value) = (file_of(b"old"), [0; 4]);
        // Where the file system has none, there is none afterwards either.
        let set = setxattr(old.path(), "user.note", b"kept", XattrFlags::empty());
        write_npy(old.path(), &count(&[2])).unwrap();
        _ = getxattr(old.path(), "user.note", &mut value);
        assert_eq!(&value == b"kept", set.is_ok());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_descriptor_stands_for_its_open_file() {
        use std::os::fd::AsRawFd;
        let named = file_of(b"old");
        for file in [named.as_file(), &tempfile::tempfile().unwrap()] {
            let path = format!("/dev/fd/{}", file.as_raw_fd());
            write_npy(&path, &count(&[3])).unwrap();
            assert_eq!(read_npy(&path).unwrap().shape(), [3]);
        }
    }

    #[test]
    fn pipes_are_used_and_not_replaced() {
        let dir = tempdir().unwrap();
        let (pipe, x) = (dir.path().join("pipe"), count(&[300, 300]));
        assert!(process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        thread::scope(|scope| {
            scope.spawn(|| write_npy(&pipe, &x).unwrap());
            assert!(parts(&read_npy(&pipe).unwrap()) == parts(&x));
        });
        thread::scope(|scope| {
            scope.spawn(|| write_npz(&pipe, [("x", x.view())]).unwrap());
            let copy = file_of(&fs::read(&pipe).unwrap());
            assert!(parts(&read_npz(copy.path()).unwrap()[0].1) == parts(&x));
        });
        thread::scope(|scope| {
            scope.spawn(|| drop(fs::File::open(&pipe)));
            expect_error(write_npz(&pipe, [("x", x.view())]), &pipe, "Broken pipe");
        });
        assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
    }
}
