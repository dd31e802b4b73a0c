//! Kinds of fault that fusion compilers have shipped, each with its right answer, on the
//! interpreter and on both targets.
//!
//! Each file in `tests/cases` is a graph. A comment `# = VALUE` after an input gives its elements,
//! `# TYPE[SHAPE] = VALUE` after an output gives the right result, and `# kernels: N` the most
//! launches on a CPU. Each runs twice: with inputs, and with literals in their place.

mod common;

use std::fs;
use std::path::Path;

use common::{TARGETS, agree, compare, device, element, options, run};
use kfuse::{
    Builder, Cache, DType, ErrorKind, Graph, Inputs, Outputs, Plan, Program, Target, Tensor,
    TensorView, interpret,
};
use kfuse_ir::scalar::Scalar;

/// The expression for a value of a type and shape such as `f32[2, 3]`.
fn typed(signature: &str, value: &str) -> String {
    let (dtype, shape) = signature.split_at(signature.find('[').expect("a shape"));
    format!("broadcast_to(astype({value}, {dtype}), {shape})")
}

fn tensor(signature: &str, value: &str) -> Tensor {
    let graph = Graph::parse(&format!("output y = {}", typed(signature, value))).unwrap();
    interpret(&graph, Inputs::new()).unwrap()["y"].clone()
}

type Named = Vec<(String, Tensor)>;

fn inputs(named: &Named) -> Inputs<TensorView<'_>> {
    named.iter().map(|(name, tensor)| (name, tensor)).collect()
}

/// The result of the interpreter and of each target.
fn everywhere(graph: &Graph, given: &Named) -> Vec<(String, kfuse::Result<Outputs>)> {
    let compiled = |target| (format!("{target:?}"), run(graph, &options(target), inputs(given)));
    let mut results = vec![("interpreter".to_owned(), interpret(graph, inputs(given)))];
    results.extend(TARGETS.map(compiled));
    results
}

fn matches(result: kfuse::Result<Outputs>, expected: &Named) -> Result<(), String> {
    let outputs = result.map_err(|error| error.to_string())?;
    expected.iter().try_for_each(|(name, tensor)| compare(name, &outputs[name], tensor))
}

struct Case {
    graph: Graph,
    with_literals: Graph,
    given: Named,
    expected: Named,
    kernels: Option<usize>,
}

impl Case {
    fn read(name: &str) -> Case {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
        Case::parse(&fs::read_to_string(folder.join(name)).unwrap())
    }

    fn parse(text: &str) -> Case {
        let (mut literals, mut given, mut expected) = (String::new(), Vec::new(), Vec::new());
        for line in text.lines() {
            if let Some(input) = line.strip_prefix("input ") {
                let (declaration, value) = input.split_once("  # = ").expect("an input's value");
                let (name, signature) = declaration.split_once(": ").unwrap();
                given.push((name.to_owned(), tensor(signature, value)));
                literals += &format!("{name} = {}\n", typed(signature, value));
                continue;
            } else if let Some(output) = line.strip_prefix("output ") {
                let (assignment, comment) = output.split_once("  # ").expect("an output's value");
                let (signature, value) = comment.split_once(" = ").unwrap();
                let name = assignment.split_once(" = ").unwrap().0;
                expected.push((name.to_owned(), tensor(signature, value)));
            }
            literals += &format!("{line}\n");
        }
        let kernels = text.lines().find_map(|line| line.strip_prefix("# kernels: "));
        Case {
            graph: Graph::parse(text).unwrap(),
            with_literals: Graph::parse(&literals).unwrap(),
            given,
            expected,
            kernels: kernels.map(|count| count.parse().unwrap()),
        }
    }

    fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        let forms =
            [("inputs", &self.graph, &self.given), ("literals", &self.with_literals, &vec![])];
        for (form, graph, given) in forms {
            for (place, result) in everywhere(graph, given) {
                let fault = matches(result, &self.expected).err();
                faults.extend(fault.map(|fault| format!("{place}, with {form}: {fault}")));
            }
        }
        if let Some(most) = self.kernels {
            let launches =
                Plan::new(&self.graph, &[], None, &options(Target::Cpu)).unwrap().launches();
            faults.extend((launches > most).then(|| format!("{launches} kernels, not {most}")));
        }
        faults
    }

    fn check(&self) {
        let faults = self.faults();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

#[test]
fn each_file_gives_its_stated_results() {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap();
    let names: Vec<String> = files.map(|f| f.unwrap().file_name().into_string().unwrap()).collect();
    assert!(!names.is_empty());
    let faults = names.iter().flat_map(|name| {
        Case::read(name).faults().into_iter().map(move |fault| format!("{name}: {fault}\n"))
    });
    let faults: String = faults.collect();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn two_passes_agree_on_every_run_and_schedule() {
    let case = Case::read("barrier.kf");
    for (target, seed) in TARGETS.into_iter().flat_map(|t| (0..4).map(move |seed| (t, seed))) {
        let program = Program::new(&case.graph, device(), &options(target).scramble(seed)).unwrap();
        for _ in 0..20 {
            let result = matches(program.run(inputs(&case.given)), &case.expected);
            assert_eq!(result, Ok(()), "{target:?}, scrambled with {seed}");
        }
    }
}

#[test]
fn the_maximum_of_nothing_is_an_error() {
    let error = Graph::parse("input x: f32[0]\noutput y = max(x)").unwrap_err();
    assert_eq!(error.message(), "max has no value for an empty axis");

    let graph = Graph::parse("input x: f32[n]\noutput y = max(x)").unwrap();
    for (place, result) in everywhere(&graph, &vec![("x".into(), tensor("f32[0]", "0"))]) {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{place}");
        assert_eq!(error.message(), "with n = 0, max in `y` has no value for an empty axis");
    }
}

#[test]
fn a_free_dimension_may_stand_beside_named_ones() {
    let text = "input x: f32[n, m]; output a = reshape(x, [-1, 4, m]) + 1
        output b = sum(reshape(x, [-1, 2, m // 2]), axis=1); output c = reshape(x, [n, -1, 3]).mT";
    let graph = Graph::parse(text).unwrap();
    let x = |signature: &str, rows: usize| {
        vec![("x".to_owned(), tensor(signature, &format!("arange({rows} * 6).reshape({rows}, 6)")))]
    };
    let expected = vec![
        ("a".to_owned(), tensor("f32[2, 4, 6]", "arange(1, 49).reshape(2, 4, 6)")),
        ("b".to_owned(), tensor("f32[8, 3]", "arange(48).reshape(8, 2, 3).sum(1)")),
        ("c".to_owned(), tensor("f32[8, 3, 2]", "arange(48).reshape(8, 2, 3).mT")),
    ];
    for (place, result) in everywhere(&graph, &x("f32[8, 6]", 8)) {
        assert_eq!(matches(result, &expected), Ok(()), "{place}");
    }
    for (place, result) in everywhere(&graph, &x("f32[7, 6]", 7)) {
        assert!(result.unwrap_err().message().contains("cannot make [n, m] into"), "{place}");
    }
}

/// The interpreter would store the product, which takes 17 GB.
#[test]
fn indices_pass_two_to_the_31() {
    let case = Case::parse(
        "input a: i64[65537, 1]  # = 1\n\
         input b: i64[1, 32768]  # = 1\n\
         output y = sum(a * b)  # i64[] = 2147516416",
    );
    for target in TARGETS {
        let result = run(&case.graph, &options(target), inputs(&case.given));
        assert_eq!(matches(result, &case.expected), Ok(()), "{target:?}");
    }
}

#[test]
fn more_inputs_than_a_kernel_takes_arguments() {
    let declarations: String =
        (0..600).map(|i| format!("input x{i}: f32[19]  # = {i}\n")).collect();
    let terms: Vec<String> = (0..600).map(|i| format!("x{i}")).collect();
    Case::parse(&format!("{declarations}output y = {}  # f32[19] = 179700", terms.join(" + ")))
        .check();
}

#[test]
fn a_deep_graph_runs_on_a_small_stack() {
    let deep = || {
        let builder = Builder::new();
        let y = (0..100_000).fold(builder.input("x", DType::F32, [1]), |y, _| y + 1);
        builder.output("y", y);
        let given = vec![("x".to_owned(), tensor("f32[1]", "0"))];
        for (place, result) in everywhere(&builder.finish().unwrap(), &given) {
            assert_eq!(element(&result.unwrap()["y"], 0).float(), 100_000.0, "{place}");
        }
    };
    device();
    std::thread::Builder::new().stack_size(1 << 20).spawn(deep).unwrap().join().unwrap();
}

#[test]
fn outputs_share_no_memory() {
    let case = Case::parse(
        "input x: f32[3]  # = [1, 2, 3]\n\
         output same = x  # f32[3] = [1, 2, 3]\n\
         output first = x * 1  # f32[3] = [1, 2, 3]\n\
         output second = x * 1  # f32[3] = [1, 2, 3]",
    );
    case.check();
    for (_, result) in everywhere(&case.graph, &case.given) {
        for (name, mut output) in result.unwrap() {
            assert_eq!(output.as_slice::<f32>().unwrap(), [1.0, 2.0, 3.0], "{name}");
            output.as_mut_slice::<f32>().unwrap().fill(9.0);
        }
    }
    // On the device, freeing all but one tensor and reusing their buffers must leave that one alone.
    let program = Program::new(&case.graph, device(), &options(Target::Cpu)).unwrap();
    for (kept, expected) in &case.expected {
        let x = device().upload(&case.given[0].1).unwrap();
        let outputs = program.run_on_device([("x", &x)]).unwrap();
        let (_, output) = outputs.into_iter().find(|(name, _)| name == kept).unwrap();
        drop(x);
        program.run([("x", &tensor("f32[3]", "9"))]).unwrap();
        assert_eq!(compare(kept, &output.to_host().unwrap(), expected), Ok(()));
    }
}

#[test]
fn graphs_that_differ_in_one_operand_share_no_cached_program() {
    let folder = tempfile::tempdir().unwrap();
    let options = options(Target::Cpu).cache(Some(Cache::at(folder.path())));
    for (last, right) in [("p", 7), ("q", 12), ("p", 7), ("q", 12)] {
        let case = Case::parse(&format!(
            "input p: f32[]  # = 7\ninput q: f32[]  # = 2\noutput y = p * q - {last}  # f32[] = {right}"
        ));
        let result = run(&case.graph, &options, inputs(&case.given));
        assert_eq!(matches(result, &case.expected), Ok(()), "p * q - {last}");
    }
}

#[test]
fn an_index_out_of_range_is_named() {
    let cases = [
        ("take(x, i)", "i64", "5", "take"),
        ("x[i]", "i32", "-6", "take"),
        ("take_along_axis(x, i, axis=0)", "i64", "4294967296", "take_along_axis"),
        ("sum(x[i])", "i64", "-9223372036854775808", "take"),
        ("x[i]", "u64", "18446744073709551615", "take"),
        // No result depends on the element that the index names.
        ("x[i][:7]", "i64", "5", "take"),
        ("where(i < 5, x[i], 0)", "i8", "5", "take"),
    ];
    for (expression, dtype, index, operation) in cases {
        let text = format!("input x: f32[5]\ninput i: {dtype}[19]\noutput y = {expression}");
        let indices = tensor(&format!("{dtype}[19]"), &format!("[{}{index}, 0]", "1, ".repeat(17)));
        let given = vec![("x".to_owned(), tensor("f32[5]", "1")), ("i".to_owned(), indices)];
        let message =
            format!("{operation} in `y`: index {index} is out of range for an axis of length 5");
        for (place, result) in everywhere(&Graph::parse(&text).unwrap(), &given) {
            let error = result.expect_err(expression);
            let found = (error.kind(), error.message());
            assert_eq!(found, (ErrorKind::IndexOutOfRange, &*message), "{expression}, {place}");
        }
    }
}

#[test]
fn a_program_runs_again_after_an_index_out_of_range() {
    let case = Case::parse(
        "input x: f32[3]  # = [10, 20, 30]\n\
         input i: i64[3]  # = [-3, 2, -1]\n\
         output y = x[i]  # f32[3] = [10, 30, 30]",
    );
    let program = Program::new(&case.graph, device(), &options(Target::Cpu)).unwrap();
    let error = program.run([("x", &case.given[0].1), ("i", &tensor("i64[3]", "3"))]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::IndexOutOfRange);
    assert_eq!(matches(program.run(inputs(&case.given)), &case.expected), Ok(()));
}

/// A vector takes the quick way only if all its lanes can, so each has quotients of one size.
#[test]
fn float_remainders_are_exact_for_quotients_of_every_size() {
    for (dtype, least) in [(DType::F32, -149), (DType::F64, -1074)] {
        let text = format!(
            "input x: {dtype}[n]\ninput y: {dtype}[n]\noutput r = fmod(x, y)\noutput s = x % y"
        );
        let pairs = [least + 3, least + 40, -1, 60].into_iter().flat_map(|scale: i32| {
            (-2..60).flat_map(move |power| {
                (0..32).map(move |lane| {
                    let y = (1.0 + f64::from(lane % 7) / 7.0)
                        * 2f64.powi(scale / 2)
                        * 2f64.powi(scale - scale / 2);
                    // Whole multiples, halves, and their neighbours.
                    let times = 2f64.powi(power) + f64::from(lane / 4 - 4) / 2.0;
                    (y * times * if lane % 3 == 0 { -1.0 } else { 1.0 }, y)
                })
            })
        });
        let pairs: Vec<(f64, f64)> = pairs.collect();
        let [mut x, mut y] = [(); 2].map(|()| Tensor::zeros(dtype, &[pairs.len()]).unwrap());
        for (i, &(a, b)) in pairs.iter().enumerate() {
            Scalar::from_float(dtype, a).write(&mut x, i);
            Scalar::from_float(dtype, b).write(&mut y, i);
        }
        let (graph, inputs) =
            (Graph::parse(&text).unwrap(), || Inputs::from([("x", &x), ("y", &y)]));
        for target in TARGETS {
            let got = run(&graph, &options(target), inputs());
            assert_eq!(agree(&got, &interpret(&graph, inputs())), Ok(()));
        }
    }
}
