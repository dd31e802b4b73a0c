//! Commands on ONNX models.

use super::*;

fn with_models() -> Folder {
    let folder = Folder::new();
    for name in ["dense.onnx", "reshape.onnx", "defaults.onnx", "determinant.onnx"] {
        let fixture = format!("{}/tests/fixtures/onnx/{name}", env!("CARGO_MANIFEST_DIR"));
        fs::copy(fixture, folder.path(name)).unwrap();
    }
    let x = Tensor::new(&[3, 2], &[1f32, 2., -3., 1., 0., 0.5]).unwrap();
    write_npy(folder.path("x.npy"), &x).unwrap();
    folder
}

#[test]
fn every_command_takes_a_model() {
    let folder = with_models();
    let job = "dense.onnx --input input.1=x.npy";
    for flags in ["", "--batch batch=2 --interpret"] {
        let out = folder.stdout(&format!("run {job} {flags}"));
        assert_eq!(out, "dense/out: f32[3, 2] = [5.0, 0.0, 0.0, 1.0, 1.0, 0.0]\n");
    }
    assert_has(&folder.stdout("emit dense.onnx"), "kernel void");
    assert!(folder.json("explain dense.onnx --json")["kernels"].is_array());
    assert_has(&folder.stdout("check dense.onnx --size batch=5"), "f32[5, 2] equals");
    assert_eq!(folder.json(&format!("bench {job} --only-fused --json"))["sizes"]["batch"], 3);
    assert_eq!(folder.json(&format!("profile {job} --json"))["macs"], 12);
    assert_has(&folder.run("run dense.onnx --random --interpret", 0).1, "using batch = ");
}

#[test]
fn an_input_that_decides_a_shape_comes_from_the_data() {
    let folder = with_models();
    folder.archive("x.npz", &[("x", &[1f32, 2., 3., 4., 5., 6.])]);
    folder.archive("shape.npz", &[("shape", &[-1i64, 3])]);
    let said = folder.run("run reshape.onnx --input x.npz --input shape.npz --interpret", 0);
    assert_eq!(said, ("y: f32[2, 3] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]\n".into(), String::new()));
    let made_up = "run reshape.onnx --input shape.npz --size n=9 --random --interpret";
    assert_has(&folder.stdout(made_up), "y: f32[3, 3]");
    folder.fails("check reshape.onnx", "reshape.onnx: input `shape` decides a shape");
}

#[test]
fn a_given_input_overrides_its_initializer() {
    let folder = with_models();
    folder.archive("x.npz", &[("x", &[1f32, 2.])]);
    folder.archive("shape.npz", &[("shape", &[1i64, 2])]);
    write_npy(folder.path("k.npy"), &Tensor::new(&[], &[10f32]).unwrap()).unwrap();
    for (flags, y) in [
        ("", "f32[2, 1] = [2.0, 4.0]"),
        ("--input k=k.npy --batch n=1", "f32[2, 1] = [10.0, 20.0]"),
        ("--input shape.npz", "f32[1, 2] = [2.0, 4.0]"),
    ] {
        let said = folder.run(&format!("run defaults.onnx --input x.npz --interpret {flags}"), 0);
        assert_eq!(said, (format!("y: {y}\n"), String::new()));
    }
}

#[test]
fn a_bad_model_or_input_is_named() {
    let folder = with_models();
    folder.write("cut.onnx", &fs::read(folder.path("dense.onnx")).unwrap()[..60]);
    folder.fails("explain cut.onnx", "cut.onnx");
    folder.fails("explain determinant.onnx", "unsupported");
    folder.fails("run dense.onnx", "missing input `input.1`");
    folder.fails("run dense.onnx --input input.2=x.npy", "did you mean `input.1`?");
    folder.fails("emit dense.onnx --size n=2", "the model has no size `n`; it has `batch`");
}
