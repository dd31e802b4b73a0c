//! What plans look like: their source, their memory, their limits and their explanations.

mod common;

use common::{TARGETS, agree, device, options, run};
use kfuse::{DType, ErrorKind, Graph, Inputs, Options, Plan, Target, interpret};
use kfuse_ir::generate::{Mix, tensor};
use serde_json::Value;

fn plan(text: &str, n: usize, options: &Options) -> Plan {
    Plan::new(&Graph::parse(text).unwrap(), &[("n", n)], None, options).unwrap()
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn kernels(plan: &Plan) -> &str {
    let source = plan.source();
    &source[source.find("KF_APART void").or(source.find("kernel void")).unwrap()..]
}

const LAYER_NORM: &str = include_str!("../examples/workloads/layer_norm.kf");

#[test]
fn layer_norm_reads_as_recorded() {
    for (target, name) in [(Target::Cpu, "cpu"), (Target::Gpu, "gpu")] {
        let path = format!("{}/tests/snapshots/layer_norm_{name}.cl", env!("CARGO_MANIFEST_DIR"));
        let plan = plan(LAYER_NORM, 4096, &options(target));
        if std::env::var_os("KFUSE_BLESS").is_some() {
            std::fs::write(&path, kernels(&plan)).unwrap();
        }
        assert_eq!(
            kernels(&plan),
            std::fs::read_to_string(path).unwrap(),
            "KFUSE_BLESS=1 records it anew"
        );
    }
}

fn loads_of_x(plan: &Plan) -> Vec<&str> {
    let lines = kernels(plan)
        .lines()
        .filter(|line| !line.contains("PREFETCH") && !line.contains("_share("));
    lines.filter(|line| line.contains("in_x[") || line.contains("(in_x,")).collect()
}

#[test]
fn a_roll_that_wraps_between_whole_vectors_gathers_nothing() {
    let text = "input x: f32[n, 256]\noutput y = roll(x, 64, axis=1) + tile(x[:, :32], [1, 8])";
    let plan = plan(text, 1000, &options(Target::Cpu));
    let vectors = loads_of_x(&plan).into_iter().map(|line| line.contains("read_global_float"));
    assert_eq!(vectors.collect::<Vec<_>>(), [true; 2], "{}", kernels(&plan));
}

#[test]
fn views_leave_vector_loads_and_no_division() {
    for expression in [
        "reshape(reshape(x, [n, 2, 128]) * max(reshape(x, [n, 2, 128]), axis=2, keepdims=true), [-1])",
        "reshape(transpose(reshape(x, [n, 4, 64]), [1, 0, 2]), [-1, 64]) + 1",
        "concat([x[:, 128:], -x[:, :128]], axis=1) * x",
        "roll(x, 64, axis=1) + x",
        "tile(x[:, :32], [1, 8]) + x",
    ] {
        let plan = plan(
            &format!("input x: f32[n, 256]\noutput y = {expression}"),
            1000,
            &options(Target::Cpu),
        );
        let loads: Vec<&str> = loads_of_x(&plan);
        let plain = |line: &&str| {
            line.contains("read_global_float")
                && !line.contains(['/', '%'])
                && !line.contains("floor_")
        };
        assert!(!loads.is_empty() && loads.iter().all(plain), "{expression}\n{}", kernels(&plan));
        assert_eq!(plan.launches(), 1, "{expression}");
    }
}

#[test]
fn a_square_is_one_multiplication() {
    let plan = plan("input x: f32[n]\noutput y = x ** 2", 100, &options(Target::Cpu));
    assert_eq!(
        json(&plan.explain().to_json())["kernels"][0]["operations"][0]["functions"],
        serde_json::json!(["multiply"])
    );
}

#[test]
fn constants_fold_and_equal_values_are_one() {
    let text = "input x: f32[n]\ndead = sin(x)\noutput y = exp(x * sqrt(f32(4))) + exp(x * 2)";
    let report = json(&plan(text, 100, &options(Target::Cpu)).explain().to_json());
    assert_eq!(
        report["kernels"][0]["operations"][0]["functions"],
        serde_json::json!(["multiply", "exp", "add"])
    );
}

#[test]
fn intermediates_share_memory_by_liveness() {
    let text = format!("input x: f32[n]\n{}output y = x", "x = exp(x)\n".repeat(30));
    let launches = json(&plan(&text, 1000, &options(Target::Cpu).fuse(false)).launch_json());
    let scratch =
        launches["buffers"].as_array().unwrap().iter().filter(|buffer| buffer["role"] == "scratch");
    assert_eq!((launches["launches"].as_array().unwrap().len(), scratch.count()), (30, 2));
}

#[test]
fn a_cut_has_its_name_reason_and_price() {
    let text = "input x: f32[n, 512]\ninput w: f32[512]\ngain = erf(exp(w))\noutput y = x * gain";
    let explanation = plan(text, 100_000, &options(Target::Cpu)).explain();
    let cut = &json(&explanation.to_json())["cuts"][0];
    assert_eq!([&cut["value"], &cut["reason"]], ["gain", "recomputation"]);
    assert_eq!(cut["bytes"], 2 * 512 * 4);
    assert_eq!(explanation.least_bytes(), (2 * 100_000 + 1) * 512 * 4);
    assert_eq!(explanation.bytes() - explanation.least_bytes(), 2 * 512 * 4);
    assert!(explanation.to_string().contains("cut at gain, from kernel 0 to 1"));
    assert!(explanation.to_dot().contains("cut: recomputation, 4.0 KiB"));
}

#[test]
fn no_pass_is_repeated_for_each_row_of_another() {
    for (outer, inner) in
        ["cumsum", "softmax"].iter().flat_map(|a| ["cumsum", "softmax"].map(|b| (a, b)))
    {
        for (target, n) in TARGETS.into_iter().flat_map(|target| [(target, 200), (target, 3000)]) {
            let text =
                format!("input x: f32[n, 256]\noutput y = {outer}({inner}(x, axis=0), axis=1)");
            let report = json(&plan(&text, n, &options(target)).explain().to_json());
            let reads = report["kernels"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|kernel| kernel["reads"].as_array().unwrap());
            let most = reads
                .filter(|read| read["name"] == "x")
                .map(|read| read["passes"].as_u64().unwrap())
                .max();
            assert!(
                most.is_some_and(|most| most <= 4),
                "{text}\n{target:?}, n = {n}: {most:?} passes"
            );
        }
    }
}

#[test]
fn a_select_that_a_piece_of_its_loop_decides_is_not_emitted() {
    let text = "input x: f64[n]\ninput a: f64[130]\n\
        inside = concat([broadcast_to(bool(false), [40]), broadcast_to(bool(true), [90])])\n\
        output y = where(inside, a * 0.5, a)";
    let plan = plan(text, 1, &options(Target::Cpu));
    assert!(!kernels(&plan).contains("(-1)) ?"), "{}", kernels(&plan));
    assert!(!kernels(&plan).contains("(0)) ?"), "{}", kernels(&plan));
}

#[test]
fn a_device_without_doubles_refuses_them_by_name() {
    let mut info = device().info().clone();
    info.has_f64 = false;
    let plan = |text| Plan::new(&Graph::parse(text).unwrap(), &[], Some(&info), &Options::new());
    let error = plan("input x: f32[9]\noutput y = f32(exp(f64(x)))").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().contains("f64") && error.message().contains(&info.name));
    let narrow =
        plan("input x: f16[9]\ninput i: i64[9]\noutput y = sum(sin(x) ** x * bf16(i).astype(f16))")
            .unwrap();
    assert!(!narrow.source().contains("double") && !narrow.source().contains("fp16"));
}

#[test]
fn a_launch_keeps_within_the_limits_of_a_group() {
    let limits = options(Target::Gpu).limits(128, 256, 1024, usize::MAX);
    let plan = plan(LAYER_NORM, 4096, &limits);
    assert_eq!(json(&plan.launch_json())["launches"][0]["local_size"][0], 32);
    assert!(plan.source().contains("local float swap_f32[64]"));
}

/// `make test-drivers` has a product that crashes Intel's runtime without the hint.
#[test]
fn a_lone_work_item_asks_not_to_be_widened() {
    let source = plan(LAYER_NORM, 4096, &options(Target::Cpu)).source().to_owned();
    assert!(source.contains("intel_vec_len_hint(1)") && source.contains("KF_ALONE\nkernel void"));
}

#[test]
fn gpu_indices_have_32_bits_only_where_they_fit() {
    let index = |n| kernels(&plan(LAYER_NORM, n, &options(Target::Gpu))).contains("const int task");
    assert_eq!([index(100_000), index(3_000_000)], [true, false]);
}

#[test]
fn names_that_mean_something_to_a_driver_stay_text() {
    let text = "input kernel: f32[t, M_PI]\ninput 名: f32[M_PI]\nfloat8 = kernel * 名\n__global = exp(float8)\n\
        count = sum(__global, axis=1)\nin_kernel = count + t\noutput CL_VERSION_1 = in_kernel\noutput é = float8";
    let graph = Graph::parse(text).unwrap();
    let (a, b) = (
        tensor(DType::F32, &[3, 11], Mix::Ordinary, 1),
        tensor(DType::F32, &[11], Mix::Ordinary, 2),
    );
    let inputs = || Inputs::from([("kernel", &a), ("名", &b)]);
    for target in TARGETS {
        assert!(Plan::new(&graph, &[], None, &options(target)).unwrap().source().is_ascii());
        agree(&run(&graph, &options(target), inputs()), &interpret(&graph, inputs())).unwrap();
    }
}

#[test]
fn a_size_never_takes_the_name_of_a_buffer() {
    let text = "input size_wide: f32[in, out]; input a_size: f32[in_a]; output size = sum(size_wide) + a_size";
    let graph = Graph::parse(text).unwrap();
    let [a, b] = [&[3, 5][..], &[2]].map(|shape| tensor(DType::F32, shape, Mix::Ordinary, 1));
    let inputs = || Inputs::from([("size_wide", &a), ("a_size", &b)]);
    for target in TARGETS {
        agree(&run(&graph, &options(target), inputs()), &interpret(&graph, inputs())).unwrap();
    }
}

#[test]
fn layers_that_differ_in_names_share_their_kernels() {
    let layer = |i| format!("input w{i}: f32[64, 64]; h{i} = tanh(x @ w{i}); x = softmax(h{i})\n");
    let text = format!(
        "input x: f32[n, 64]; x = softmax(x)\n{}output y = x",
        (0..5).map(layer).collect::<String>()
    );
    let plan = plan(&text, 200, &options(Target::Cpu));
    assert_eq!((plan.launches(), plan.source().matches("kernel void").count()), (11, 2));
}

#[test]
fn a_transposition_after_column_reductions_is_a_kernel_of_its_own() {
    for result in ["softmax(x, axis=0).T", "layer_norm((x @ x).T)", "softmax(x + (x @ x).T)"] {
        let text = format!("input x: f32[n, n]; output y = {result}");
        let report = plan(&text, 2048, &Options::new().target(Target::Cpu)).explain().to_string();
        let last = report.rsplit("  schedule  ").next().unwrap().lines().next().unwrap();
        assert!(last.contains("tiles"), "{report}");
    }
}

#[test]
fn an_explanation_says_how_a_gpus_accesses_coalesce() {
    let explained = |text: &str, target| {
        let graph = Graph::parse(&format!("input x: f32[65536, 64]; output y = {text}")).unwrap();
        Plan::new(&graph, &[], None, &Options::new().target(target)).unwrap().explain()
    };
    let share = |text, target| {
        let report: Value = serde_json::from_str(&explained(text, target).to_json()).unwrap();
        report["kernels"][0]["coalescing"].as_f64()
    };
    assert_eq!(share("x + 1", Target::Gpu), Some(1.0));
    assert_eq!(share("x.T + 1", Target::Gpu), Some(1.0));
    // Of a warp's 32 elements, each that it reads has a sector to itself, and those that it writes fill 4.
    assert_eq!(share("x[:, 0] + 1", Target::Gpu), Some((4.0 + 4.0) / (32.0 + 4.0)));
    assert!(explained("x[:, 0] + 1", Target::Gpu).to_string().contains("uses 22% of the memory"));
    assert_eq!(share("x + 1", Target::Cpu), None);
}

#[test]
fn a_gpu_uses_its_sectors_down_columns_and_along_chains() {
    let inputs = "input x: f32[65536, 1024]; input z: f32[1024, 65536]";
    for result in [
        "sum(x, axis=0)",
        "argmax(x, axis=0)",
        "cumsum(x[:4096], axis=0)",
        "softmax(x) + z.T",
        "x[:, None] @ x[:, :, None]",
        "reshape(x, [-1]) @ reshape(z, [-1])",
    ] {
        let graph = Graph::parse(&format!("{inputs}; output y = {result}")).unwrap();
        let plan = Plan::new(&graph, &[], None, &options(Target::Gpu)).unwrap();
        let report: Value = serde_json::from_str(&plan.explain().to_json()).unwrap();
        for kernel in report["kernels"].as_array().unwrap() {
            assert!(kernel["coalescing"].as_f64().unwrap() > 0.9, "{result}: {kernel}");
        }
    }
}
