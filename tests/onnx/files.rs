//! Files that are cut off, damaged or inconsistent, and external data.

use std::fs;
use std::path::Path;

use kfuse::onnx::{Model, load};
use kfuse::{ErrorKind, Inputs, Result};
use prost::Message;

use crate::models::{model, read, run, show};
use crate::proto;

const SAMPLE: &str = "opset 23; input x f32 n 4 2 2; weight w arange(4.0); weight i [[1, 0]]
    s = Shape x; h = Slice s [0] [1]; t = Concat h [2,-1] axis=0; g = GroupNormalization x w w num_groups=2
    d = DepthToSpace g blocksize=2; p = Pad d [0,0,1,-1,0,0,-1,1] mode=edge; r = Reshape p t
    a,b = Split r axis=1 num_outputs=2; e = Einsum a b equation=bij,bkj->bik; c = GatherND w i batch_dims=0
    k = Attention r r r q_num_heads=2 kv_num_heads=2 is_causal=1; m = ReduceMean k [1,2]; y = Sum e m
    output y";

fn with_weight(change: impl FnOnce(&mut proto::Tensor)) -> proto::Model {
    let mut proto = model("weight w [1.0, 2]; y = Identity w");
    change(&mut proto.graph.as_mut().unwrap().initializers[0]);
    proto
}

#[test]
fn every_cut_is_an_error() {
    let bytes = model(SAMPLE).encode_to_vec();
    Model::from_bytes(&bytes).unwrap().graph().unwrap();
    assert!(Model::from_bytes(&bytes[..99]).unwrap_err().message().ends_with("it ends too soon"));
    for length in 0..bytes.len() {
        let error = Model::from_bytes(&bytes[..length]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::File);
        assert!(
            error.message().starts_with("this is cut off, damaged or no ONNX model"),
            "{error}"
        );
    }
}

#[test]
fn a_changed_byte_gives_a_graph_or_an_error() {
    let (bytes, mut outcomes) = (model(SAMPLE).encode_to_vec(), [0, 0]);
    for (at, change) in (0..bytes.len()).flat_map(|at| [1, 2, 0x40, 0x80, 0xff].map(|c| (at, c))) {
        let mut changed = bytes.clone();
        changed[at] ^= change;
        let graph = Model::from_bytes(&changed).and_then(|model| model.graph());
        assert!(graph.as_ref().err().is_none_or(|error| error.kind() != ErrorKind::Internal));
        outcomes[usize::from(graph.is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn a_tensor_must_have_the_elements_that_it_claims() {
    let fault =
        |change: fn(&mut proto::Tensor)| read(&with_weight(change)).unwrap_err().to_string();
    assert_eq!(
        fault(|w| w.dims = vec![1 << 40]),
        "initializer `w`: f32[1099511627776] needs 4398046511104 bytes, and it has 8"
    );
    assert_eq!(fault(|w| w.raw.clear()), "initializer `w`: f32[2] needs 2 elements, and it has 0");
    assert_eq!(fault(|w| w.dims = vec![-2]), "initializer `w`: it cannot have the shape [-2]");
    assert!(fault(|w| w.dims = vec![1 << 62; 2]).contains("it cannot have the shape"));
    assert_eq!(fault(|w| w.dtype = 0), "initializer `w`: its type is undefined");
}

#[test]
fn elements_may_be_listed_by_type() {
    let listed = |dtype, fill: fn(&mut proto::Tensor)| {
        let proto = with_weight(|w| {
            (w.dtype, w.raw) = (dtype, Default::default());
            fill(w);
        });
        run(&read(&proto).unwrap(), &[]).unwrap()
    };
    assert_eq!(listed(1, |w| w.floats = vec![0.5, -1.0]), "f32[2] 0.5 -1.0");
    assert_eq!(listed(3, |w| w.int32s = vec![-128, 5]), "i8[2] -128 5");
    assert_eq!(listed(7, |w| w.int64s = vec![-1, 1 << 40]), "i64[2] -1 1099511627776");
    assert_eq!(listed(9, |w| w.int32s = vec![0, 2]), "bool[2] false true");
    assert_eq!(listed(10, |w| w.int32s = vec![0x3c00, 0xc000]), "f16[2] 1.0 -2.0");
    assert_eq!(listed(11, |w| w.doubles = vec![0.1, 2.0]), "f64[2] 0.1 2.0");
    assert_eq!(listed(12, |w| w.uint64s = vec![4_000_000_000, 1]), "u32[2] 4000000000 1");
}

#[test]
fn an_output_must_have_its_declared_type() {
    let mut proto = model("input y i64; x = Neg 1.0");
    let graph = proto.graph.as_mut().unwrap();
    graph.outputs[0].kind = graph.inputs.remove(0).kind;
    let error = read(&proto).unwrap().graph().unwrap_err();
    assert_eq!(error.message(), "output `x` is declared as i64, and is f32");
}

#[test]
fn a_file_that_is_no_model_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    assert!(
        load(&path).unwrap_err().message().starts_with(&format!("cannot read {}", path.display()))
    );
    fs::write(&path, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n").unwrap();
    let advice = "this is a Git LFS pointer, not the model; run `git lfs pull`";
    assert_eq!(load(&path).unwrap_err().message(), format!("{}: {advice}", path.display()));
}

fn external(entries: &[(&str, &str)]) -> proto::Model {
    with_weight(|w| {
        let entry =
            |&(key, value): &(&str, &str)| proto::Entry { key: key.into(), value: value.into() };
        (w.raw, w.is_external) = (Default::default(), true);
        w.external = entries.iter().map(entry).collect();
    })
}

/// The weight of a model that is saved at `path`, or why there is none.
fn weight_at(path: &Path, entries: &[(&str, &str)]) -> String {
    fs::write(path, external(entries).encode_to_vec()).unwrap();
    let shown: Result<_> = load(path).and_then(|graph| kfuse::interpret(&graph, Inputs::new()));
    shown.map_or_else(|e| e.message().rsplit(": ").next().unwrap().to_owned(), |y| show(&y))
}

const DATA: &[u8] = b"\0\0\x80\x3f\0\0\0\x40\0\0\x40\x40";
const OUTSIDE: &str = "it is outside the model's folder";

#[test]
fn external_data_is_read_from_the_models_folder_only() {
    let root = tempfile::tempdir().unwrap();
    let (model, other) = (root.path().join("m/model.onnx"), root.path().join("other.bin"));
    fs::create_dir_all(root.path().join("m/my data")).unwrap();
    fs::write(root.path().join("m/my data/w.bin"), DATA).unwrap();
    fs::write(&other, DATA).unwrap();
    let inside = |more: (&str, &str)| weight_at(&model, &[("location", "my data/w.bin"), more]);
    assert_eq!(inside(("length", "8")), "f32[2] 1.0 2.0");
    assert_eq!(inside(("offset", "4")), "f32[2] 2.0 3.0");
    assert_eq!(inside(("offset", "8")), "it has 12 bytes, and the tensor ends at 16");
    assert_eq!(inside(("offset", "-1")), "its external offset, `-1`, is no number");
    assert_eq!(inside(("length", "12")), "it needs 8 bytes, and its external data has 12");
    let at = |location: &str| weight_at(&model, &[("location", location)]);
    assert_eq!(at("my data"), "it is not a file");
    assert_eq!(at("../other.bin"), OUTSIDE);
    assert_eq!(at(other.to_str().unwrap()), OUTSIDE);
    let error = read(&external(&[("location", "my data/w.bin")])).unwrap_err();
    assert!(error.message().ends_with("open the model by its path"), "{error}");
}

#[cfg(unix)]
#[test]
fn a_link_leads_only_to_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    let link = |name: &str, target: &str| std::os::unix::fs::symlink(target, path(name)).unwrap();
    for folder in ["m", "blobs"] {
        fs::create_dir(path(folder)).unwrap();
        fs::write(path(folder).join("w.bin"), DATA).unwrap();
    }
    link("m/near", "w.bin");
    link("m/far", "../blobs/w.bin");
    link("m/door", "../blobs");
    let at = |model: &str, location: &str| weight_at(&path(model), &[("location", location)]);
    assert_eq!(at("m/model.onnx", "near"), "f32[2] 1.0 2.0");
    assert_eq!(at("m/model.onnx", "far"), OUTSIDE);
    assert_eq!(at("m/model.onnx", "door/w.bin"), OUTSIDE);
    // As in Hugging Face's cache, where the model is such a link too.
    link("m/cached.onnx", "../blobs/model");
    assert_eq!(at("m/cached.onnx", "far"), "f32[2] 1.0 2.0");
}
