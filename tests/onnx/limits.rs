//! The limits on models in `docs/limits.md`. Each refuses, by name and under a cap, a small model
//! that would otherwise take much memory or time.

use kfuse::onnx::Model;

use crate::cap::capped;
use crate::models::{model, open, read};
use crate::proto;

#[track_caller]
fn expect_refusal(proto: &proto::Model, reason: &str) {
    let error = read(proto).and_then(|model| model.graph()).unwrap_err();
    assert!(error.message().contains(reason), "{error}");
}

/// The lines for each step in turn, given its number and the next.
fn steps(count: usize, lines: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|i| lines(i, i + 1) + ";").collect()
}

#[test]
fn a_long_file_is_refused() {
    capped(|| {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(3 << 30).unwrap();
        assert!(Model::open(file.path()).unwrap_err().message().contains("may be 2 GiB long"));
    });
}

#[test]
fn millions_of_empty_messages_are_refused() {
    capped(|| {
        // Tensors of two bytes each, in the field that holds the graph.
        let (tensors, mut bytes) = ([0x2a, 0].repeat(5_000_000), vec![0x3a]);
        prost::encode_length_delimiter(tensors.len(), &mut bytes).unwrap();
        let error = Model::from_bytes(&[bytes, tensors].concat()).unwrap_err();
        assert!(error.message().ends_with("beyond the limit of 4194304"), "{error}");
    });
}

#[test]
fn deep_subgraphs_are_refused() {
    let nested = |depth| {
        (0..depth).fold(model("y = Loop c"), |inner, _| {
            let mut outer = model("y = Loop c");
            let branch =
                proto::Attribute { graph: inner.graph.map(Box::new), ..Default::default() };
            outer.graph.as_mut().unwrap().nodes[0].attributes.push(branch);
            outer
        })
    };
    capped(|| {
        expect_refusal(&nested(30), "unsupported operator: Loop");
        expect_refusal(&nested(31), "nested beyond the limit of 30");
    });
}

#[test]
fn inputs_beyond_the_limits_are_refused() {
    capped(|| {
        let input = |name: &str, axes| format!("input {name} f32{};", " ?".repeat(axes));
        let refuse =
            |inputs: String, reason| expect_refusal(&model(&(inputs + "y = Neg 1")), reason);
        refuse(input(&"x".repeat(99_999), 99_999), "99999 axes, and the limit is 16");
        refuse(input(&"x".repeat(1025), 1), "a name of 1025 bytes, and the limit is 1024");
        refuse(steps(999, |i, _| input(&format!("x{i}"), 16)), "beyond the limit of 4096");
    });
}

#[test]
fn constants_that_double_are_left_to_the_call() {
    capped(|| {
        let doubled = steps(40, |i, next| format!("w{next} = Concat w{i} w{i} axis=0"));
        let graph = open(&format!("weight w0 [1.0, 2]; {doubled}")).graph().unwrap();
        assert_eq!(graph.outputs()[0].shape(), [(2i64 << 40).into()]);
    });
}

#[test]
fn the_arithmetic_of_shapes_is_bounded() {
    capped(|| {
        let inputs = steps(60, |i, _| format!("input x{i} f32 n{i}; s{i} = Size x{i}"));
        let sizes: String = (0..60).map(|i| format!(" s{i}")).collect();
        let scaled = steps(999, |i, next| format!("p{next} = Neg p{i}"));
        let text =
            format!("{inputs} weight w arange(1, 1000); t = Sum{sizes}; p0 = Mul t w; {scaled}");
        expect_refusal(&model(&text), "limit of 4194304 numbers and sizes");
    });
}

#[test]
fn the_merging_of_sizes_is_bounded() {
    capped(|| {
        let sums = steps(300, |i, next| format!("input x{i} f32 ?; y{next} = Add y{i} x{i}"));
        expect_refusal(&model(&format!("input y0 f32 ?; {sums}")), "limit of 256 merged sizes");
        // One size becomes the 16th power of another, and that a sum of 60 more.
        let parts = steps(60, |i, _| format!("input p{i} f32 ?"));
        let joined: String = (0..60).map(|i| format!(" p{i}")).collect();
        let text = format!(
            "{parts} input row f32 m; input cube f32{}; input flat f32 k
             r = Reshape cube [-1]; a = Add r flat; all = Concat{joined} axis=0; b = Add all row
             output a; output b",
            " m".repeat(16)
        );
        expect_refusal(&model(&text), "256 numbers and sizes");
    });
}

#[test]
fn nodes_that_share_a_long_attribute_do_not_copy_it() {
    capped(|| {
        let logs = steps(9999, |i, _| format!("y{i} = Log s"));
        let mut proto =
            model(&format!("input x f32 2; e = Exp x; s = ReduceSum e axes=[0]; {logs}"));
        proto.graph.as_mut().unwrap().nodes[1].attributes[0].ints = vec![0; 99_999];
        expect_refusal(&proto, "axis 0 is named twice");
    });
}
