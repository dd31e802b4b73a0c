//! A faulty graph or call gets one message that says where and why, and never a panic.

mod common;

use common::table;
use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::{Builder, DType, ELEMENTWISE, ErrorKind, Graph, Inputs, Tensor, interpret};

const INPUTS: &str = "input x: f32[n, 3]; input w: f32[4]; input i: i32[3]; input b: bool[3]\n";

fn refusal(line: &str) -> String {
    let error = Graph::parse(&format!("{INPUTS}{line}")).expect_err(line);
    assert_eq!(error.kind(), ErrorKind::InvalidGraph);
    error.to_string()
}

#[test]
fn faults_of_syntax_are_located() {
    table(
        "y = (x + 1 => line 2, column 5: this `(` is never closed
         y = x + => line 2, column 8: expected a value, found the end of the line
         é = x $ 1 => line 2, column 7: unexpected character `$` (U+0024)
         y = 1.2.3 => line 2, column 5: `1.2.3` is not a number that kfuse can read
         y = b and b => line 2, column 7: expected the end of the line, found `and`; on tensors, write `&`, `|` and `~`
         y = 0 < x < 1 => line 2, column 11: comparisons do not chain; write (a < b) & (b < c)
         y = np.exp(x) => line 2, column 5: write functions without `np.`
         y = nothing => line 2, column 5: `nothing` is not defined
         y = sum(x, 0, axis=0) => line 2, column 5: sum is given its argument `axis` twice
         y = 1 +; z = 'a => line 2, column 14: this quote is never closed
         input x: f32[] => line 2, column 7: input `x` is declared twice
         n = 3 => line 2, column 1: `n` is already the name of a size
         y = x => the graph has no output",
        refusal,
    );
}

#[test]
fn a_misspelt_word_gets_a_suggestion() {
    table(
        "y = sofmax(x) => there is no function `sofmax`; did you mean `softmax`?
         y = x.Sum() => there is no function `Sum`; did you mean `sum`?
         y = flaot32(i) => there is no function `flaot32`; did you mean `float32`?
         ouput y = x => `ouput` does not begin a statement; did you mean `output`?
         INPUT z: f32[] => `INPUT` does not begin a statement; did you mean `input`?
         sizes m => `sizes` does not begin a statement; did you mean `size`?
         input z: flot32[] => `flot32` is not a type; did you mean `float32`?
         input z: double[] => `double` is not a type; the types are bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64
         y = astype(x, Float64) => `Float64` is not defined; did you mean `float64`?
         y = astype(x, 'unit8') => astype, argument `dtype`: `unit8` is not a type; did you mean `uint8`?
         y = sum(x, axsi=0) => sum has no argument `axsi`; did you mean `axis`?
         y = mean(x, keepdim=true) => mean has no argument `keepdim`; did you mean `keepdims`?
         y = mean(x, keepdims=TRUE) => `TRUE` is not defined; did you mean `true`?
         weight = x; y = wieght => `wieght` is not defined; did you mean `weight`?",
        |line| refusal(line).split_once(": ").unwrap().1.to_owned(),
    );
}

#[test]
fn what_python_would_read_otherwise_is_refused() {
    table(
        "y = x[(0, 1)] => line 2, column 7: a tuple as a subscript is ambiguous; write x[a, b] or x[[a, b]]
         y = concat([x, x], axis=None) => line 2, column 5: concat takes no `axis=None`; name the axis, or use ravel first
         y = softmax(x, None) => line 2, column 5: softmax takes no `axis=None`; name the axis, or use ravel first
         y = [1, 2] * n => line 2, column 12: `*` on a list is ambiguous; write asarray([...]) for a tensor
         y = w.shape == [4] => line 2, column 13: `==` on a list is ambiguous; write asarray([...]) for a tensor",
        refusal,
    );
}

#[test]
fn shapes_that_clash_are_named() {
    table(
        "y = x + w => line 2, column 7: add: the shapes of `x` (f32[n, 3]) and `w` (f32[4]) do not broadcast
         y = x + x.T => line 2, column 7: add: the shapes of `x` (f32[n, 3]) and f32[3, n] do not broadcast
         y = sum(x, axis=2) => line 2, column 5: sum: `x` (f32[n, 3]) has no axis 2
         y = sum(x, axis=[1, -1]) => line 2, column 5: sum: axis 1 is named twice
         y = reshape(x, [n, 4]) => line 2, column 5: reshape cannot make `x` (f32[n, 3]) into [n, 4]
         y = concat([x, w]) => line 2, column 5: concat: `x` (f32[n, 3]) and `w` (f32[4]) must agree on every axis but 0
         y = w[4] => line 2, column 6: index 4 is out of range for axis 0 of `w` (f32[4])
         y = w[::0] => line 2, column 6: a slice's step cannot be 0
         y = w[0, 0] => line 2, column 6: 2 subscripts are too many for `w` (f32[4])",
        refusal,
    );
}

#[test]
fn types_that_clash_get_the_cast_that_mends_them() {
    table(
        "y = x * i => line 2, column 7: multiply: `x` (f32[n, 3]) and `i` (i32[3]) have no common type; convert one, as in astype(i, f32)
         y = i * 0.5 => line 2, column 7: multiply: 0.5 is a fraction, and meets i32; convert the tensor first, with astype(..., f32)
         y = i + 2 ** 31 => line 2, column 7: add: 2147483648 does not fit in i32; convert the tensor first, with astype(..., i64)
         y = i / 2 => line 2, column 7: divide takes floats, not `i` (i32[3]); convert it with astype(i, f32)
         y = mean(i) => line 2, column 5: mean takes floats, not `i` (i32[3]); convert it with astype(i, f32)
         y = b + b => line 2, column 7: add takes numbers, not `b` (bool[3]); convert it with astype(b, i32)
         y = where(i, 1, 0) => line 2, column 5: the condition of where takes bools, not `i` (i32[3]); convert it with astype(i, bool)
         y = x[w] => line 2, column 6: the index of take takes integers, not `w` (f32[4]); convert it with astype(w, i32)",
        refusal,
    );
}

#[test]
fn every_refusal_of_a_type_names_a_cast_that_works() {
    for (function, dtype) in ELEMENTWISE.iter().flat_map(|f| DType::ALL.iter().map(move |t| (f, t)))
    {
        let call = |operand: &str| {
            let (name, operands) = (function.names[0], vec![operand; function.arity].join(", "));
            Graph::parse(&format!("input v: {dtype}[2]\noutput y = {name}({operands})"))
        };
        assert_eq!(
            call("v").is_ok(),
            function.takes.allows(*dtype),
            "{:?} {dtype}",
            function.names
        );
        if let Err(error) = call("v") {
            let mend = error.message().split_once("convert it with ").expect("a cast").1;
            assert_eq!(call(mend).err(), None);
        }
    }
}

#[test]
fn calls_that_do_not_fit_the_graph() {
    let graph = Graph::parse("input a: f32[n]; input b: f32[n]; output y = (a + b)[2:]").unwrap();
    let refusal = |call: &str| {
        let tensors = call.split(", ").map(|input| {
            let [name, dtype, length] = input.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            (
                name,
                Tensor::zeros(DType::from_name(dtype).unwrap(), &[length.parse().unwrap()])
                    .unwrap(),
            )
        });
        let tensors: Vec<_> = tensors.collect();
        let error = interpret(&graph, tensors.iter().map(|(n, t)| (n, t)).collect::<Inputs<_>>());
        assert_eq!(error.as_ref().unwrap_err().kind(), ErrorKind::InvalidInput);
        error.unwrap_err().to_string()
    };
    table(
        r#"a f32 3 => missing input `b` (f32[n])
         a f32 3, a f32 3 => input `a` is given twice
         a f32 3, other f32 3 => the graph has no input `other`
         a f32 3, b f32 1 => input `b` has shape [1], not [n] with n = 3
         a f32 3, b f64 3 => input `b` holds f64, but the graph declares f32; convert it first (in NumPy, `b.astype("float32")`)
         a f32 1, b f32 1 => with n = 1, slice in `y` has an axis of negative length, n - 2"#,
        refusal,
    );
}

#[test]
fn the_builder_reports_its_first_fault() {
    let (builder, other) = (Builder::new(), Builder::new());
    let x = builder.input("x", DType::F32, [2, 3]);
    builder.output("y", (x + other.input("z", DType::F32, [3])).swapaxes(0, 5).slice(1, 2..));
    assert_eq!(builder.finish().unwrap_err().message(), "`z` (f32[3]) belongs to another builder");
}

/// Calls with the wrong arguments reach much further than random characters do.
#[test]
fn nonsense_is_refused_or_makes_a_graph_that_prints_and_runs() {
    const FUNCTIONS: &str = "where astype bitcast clip sum max argmin any mean var logsumexp cumsum \
        softmax layer_norm rms_norm reshape ravel transpose matrix_transpose swapaxes moveaxis \
        broadcast_to expand_dims squeeze flip roll pad tile repeat concat stack take take_along_axis matmul einsum \
        tril asarray arange full zeros full_like pow fma nextafter floor_divide left_shift i8 bool";
    const ATOMS: &str = "x x x w i b n -n n-9 n//2 x.T x.shape x.size x[:0] i[0] 0 0 1 1 -1 2 3 -4 0.5 \
        inf nan 2**48 2**63 -2**63 2**126 1e300 true None f16 u64 [] [[]] [0] [1,0] [n,-1] [x,x] \
        [[1,2],[0,3]] [2**48,0] 'wrap' 'é' 'ii' '...,...' 'ij,j->'";
    const JOINTS: &str =
        ", , , , , , , , , , + * // % ** << - < ,axis= ,dtype= ,initial= ,keepdims=";
    const DAMAGE: &str = "( ) [ ] : . \\ \n \r # ' = ... \u{0} é 1e ;";
    let [functions, atoms, joints, damage] =
        [FUNCTIONS, ATOMS, JOINTS, DAMAGE].map(|words| words.split(' ').collect::<Vec<_>>());
    let choices = tensor(DType::U32, &[60_000, 24], Mix::Between(0, 1 << 30), 0);
    let tensors =
        [(DType::F32, &[2, 3][..]), (DType::F32, &[4]), (DType::I32, &[3]), (DType::Bool, &[3])];
    let [x, w, i, b] = tensors.map(|(dtype, shape)| tensor(dtype, shape, Mix::Ties, 0));
    let mut accepted = 0;
    for choices in choices.as_slice::<u32>().unwrap().chunks(24) {
        let mut choices = choices.iter().map(|&choice| choice as usize);
        let mut pick = |words: &[&str]| words[choices.next().unwrap() % words.len()].to_owned();
        let mut text = pick(&atoms);
        for _ in 0..pick(&["1", "1", "2"]).parse().unwrap() {
            let rest: String = (0..pick(&["0", "1", "1", "2", "3"]).parse().unwrap())
                .map(|_| pick(&joints) + &pick(&atoms))
                .collect();
            text = match pick(&["call", "call", "call", "call", "index", "slice", "damage"])
                .as_str()
            {
                "call" => format!("{}({text}{rest})", pick(&functions)),
                "index" => format!("x[{text}{rest}]"),
                "slice" => format!("x[{text}{}]", rest.replace(',', ":")),
                _ => format!("{text}{}{rest}", pick(&damage)),
            };
        }
        let outcome = std::panic::catch_unwind(|| {
            let Ok(graph) = Graph::parse(&format!("{INPUTS}output y = {text}")) else { return 0 };
            assert_eq!(Graph::parse(&graph.to_string()).as_ref(), Ok(&graph));
            let result = interpret(&graph, [("x", &x), ("w", &w), ("i", &i), ("b", &b)]);
            let kinds =
                [ErrorKind::InvalidInput, ErrorKind::IndexOutOfRange, ErrorKind::OutOfMemory];
            assert!(result.err().is_none_or(|error| kinds.contains(&error.kind())));
            1
        });
        accepted += outcome.unwrap_or_else(|_| panic!("{text}"));
    }
    assert!(accepted > 2000, "only {accepted} were graphs");
}
