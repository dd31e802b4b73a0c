//! What expressions of the language mean, with their results written out.

mod common;

use common::{show, table};
use kfuse_ir::{Builder, DType, Dim, Graph, Inputs, Tensor, interpret, keepdims};

#[test]
fn operators_and_statements_are_pythons() {
    table(
        "-i32(2) ** 2 => i32[] -4
         i32(2) ** 3 ** 2 => i32[] 512
         i32(7) - 2 - 1 => i32[] 4
         i32(1) + 2 * 3 << 1 => i32[] 14
         i32(6) & 3 | 8 ^ 1 => i32[] 11
         i32(1) | 2 == 3 => bool[] true
         ~i32(5) * 2 => i32[] -12
         -7 // 2 => i64[] -4
         -7 % 2 => i64[] 1
         7 / 2 => f32[] 3.5
         cumulative_sum([2, 3], include_initial=true) => i64[3] 0 2 5
         f64(1) * (0.7 % 0.5) => f64[] 0.19999999999999996
         f16(1) * (-7.5 // 2) => f16[] -4.0
         0.1 + 0.2 == 0.3 => bool[] false
         2 ** 70 + 1 > 2 ** 70 => bool[] true
         nan != nan => bool[] true
         2 ** -1 => f32[] 0.5
         atan2(x=1.0, y=0.0) => f32[] 0.0
         0x10 + 0b11 + 1_000 => i64[] 1019
         a = i32(1); a = a + 1; a *= 5; a => i32[] 10
         arange(6).reshape(2, 3).T.sum(axis=1) => i64[3] 3 5 7
         concatenate((arange(1), arange(2)), axis=0).astype(float32) => f32[3] 0.0 0.0 1.0",
        show,
    );
}

#[test]
fn a_text_means_the_same_however_it_was_saved() {
    let clean = "input x: f32[n]  # in 1..2\noutput y = (x +  # more\n  1) \\\n  * 2\n";
    let graph = Graph::parse("input x: f32[n] # in 1..2\noutput y = (x + 1) * 2").unwrap();
    assert_eq!(graph.inputs()[0].range(), Some((1.0, 2.0)));
    for saved in [
        clean.to_owned(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \t\n"),
        clean.replace(' ', "\t"),
        clean.replace(' ', "\u{a0}"),
        clean.replace("more", "größer 大きい 📈 \u{2028} 'x` ("),
        clean.trim_end().to_owned(),
        format!("\u{feff}{clean}"),
        format!("\u{feff}# Two files, joined.\n\n\u{feff}{clean}"),
    ] {
        assert_eq!(Graph::parse(&saved).as_ref(), Ok(&graph), "{saved:?}");
    }
}

#[test]
fn types_promote_as_in_the_array_api() {
    table(
        "i8(1) + i32(1) => i32[] 2
         u8(255) + i8(1) => i16[] 256
         u32(1) + i32(-2) => i64[] -1
         f16(1) + f32(1) => f32[] 2.0
         bf16(1) + f64(1) => f64[] 2.0
         i8(127) + 1 => i8[] -128
         f16(2048) + 1 => f16[] 2048.0
         f64(1) * 0.1 => f64[] 0.1
         [1, 2.5] => f32[2] 1.0 2.5
         sqrt(4) => f32[] 2.0
         sum(asarray([127, 127], i8)) => i64[] 254
         sum(asarray([255, 255], u8)) => u64[] 510
         sum([true, true, false]) => i64[] 2
         cumsum(asarray([2048, 1, 1], f16)) => f16[3] 2048.0 2048.0 2050.0
         f32(1) / n => f32[] 0.2",
        show,
    );
}

#[test]
fn elementwise_corners() {
    table(
        "asarray([7, -7, 7, 0]) // [2, 2, 0, 0] => i64[4] 3 -4 0 0
         fmod([7, -7], [-2, 2]) => i64[2] 1 -1
         asarray([5.5, -5.5, 4, -4, 1]) % [2, 2, -2, 2, -inf] => f32[5] 1.5 0.5 -0.0 0.0 -inf
         f64(1) // 0.1 => f64[] 9.0
         asarray([1.0, -0.0, -1]) // [0, 3, inf] => f32[3] inf -0.0 -1.0
         pow([2, -1, 0, 3], [-1, -3, 0, 4]) => i64[4] 0 -1 1 81
         i8(-64) >> [1, 8, -1] => i8[3] -32 -1 -1
         u8(3) << [7, 8] => u8[2] 128 0
         abs(i8(-128)) => i8[] -128
         maximum([-0.0, 0.0], [0.0, -0.0]) => f32[2] 0.0 0.0
         minimum([-0.0, 0.0], [0.0, -0.0]) => f32[2] -0.0 -0.0
         sign([-0.0, nan, -3]) => f32[3] 0.0 nan -1.0
         round([-0.5, 1.5, 2.5]) => f32[3] -0.0 2.0 2.0
         nextafter([0, 1, inf, -0.0], [-1, 2, 0, 0.0]) => f32[4] -1e-45 1.0000001 3.4028235e38 0.0
         copysign(1, [-0.0, -nan]) => f32[2] -1.0 1.0
         bitcast(bitcast(u32(0xffc00001), f32), u32) => u32[] 4290772993
         bitcast(bitcast(u32(0xffc00001), f32) + 0, u32) => u32[] 2143289344
         signbit(bitcast(u32(0xffc00001), f32)) => bool[] false
         fma(f32(1 + 2 ** -12), 1 + 2 ** -12, -1) * 2 ** 24 => f32[] 8193.0
         fma(f16(3), 683, 2 ** -24) => f16[] 2050.0
         astype(f32([-1.9, 300, nan]), u8) => u8[3] 0 255 0
         astype(i32([257, -1]), u8) => u8[2] 1 255
         astype(f32([nan, -0.0]), bool) => bool[2] true false
         astype(f64(2049 + 2 ** -30), f16) => f16[] 2050.0
         astype(i64(2 ** 30 + 2 ** 22 + 1), bf16) == 2 ** 30 + 2 ** 23 => bool[] true",
        show,
    );
}

#[test]
fn views_are_numpys() {
    table(
        r#"arange(6)[-2:] => i64[2] 4 5
         arange(6)[4:-9:-2] => i64[3] 4 2 0
         arange(6)[4:2] => i64[0]
         arange(n)[1::2] => i64[2] 1 3
         arange(n)[::-2] => i64[3] 4 2 0
         arange(n)[n // 2:-1] => i64[2] 2 3
         x = reshape(arange(6), [2, -1]); x[None, ..., -1] => i64[1, 2] 2 5
         x = reshape(arange(6), [2, 3]); x[:, [[2], [-3]]] => i64[2, 2, 1] 2 0 5 3
         take_along_axis([[1, 2], [3, 4]], [[1], [0]], axis=1) => i64[2, 1] 2 3
         take([[1, 2], [3, 4]], [3, 0]) => i64[2] 4 1
         pad(arange(3), (1, 2), constant_values=9) => i64[6] 9 0 1 2 9 9
         pad(arange(3), 2, "edge") => i64[7] 0 0 0 1 2 2 2
         pad(arange(3), (5, 3), "reflect") => i64[11] 1 0 1 2 1 0 1 2 1 0 1
         pad(arange(3), (4, 1), "wrap") => i64[8] 2 0 1 2 0 1 2 0
         pad([7], 2, "reflect") => i64[5] 7 7 7 7 7
         roll(arange(n), -7) => i64[5] 2 3 4 0 1
         roll(arange(4), (1, 2), axis=0) => i64[4] 1 2 3 0
         roll([[1, 2], [3, 4]], 1) => i64[2, 2] 4 1 2 3
         flip([[1, 2], [3, 4]], axis=0) => i64[2, 2] 3 4 1 2
         tile([1, 2], [2, 2]) => i64[2, 4] 1 2 1 2 1 2 1 2
         repeat([1, 2], 2) => i64[4] 1 1 2 2
         stack([arange(2), -arange(2)], axis=-1) => i64[2, 2] 0 0 1 -1
         tril([[1, 2, 3], [4, 5, 6]]) => i64[2, 3] 1 0 0 4 5 0
         triu([[1, 2, 3], [4, 5, 6]], 1) => i64[2, 3] 0 2 3 0 0 6
         arange(7, 0, -3) => i64[3] 7 4 1
         arange(0, 1, 0.25) => f32[4] 0.0 0.25 0.5 0.75"#,
        show,
    );
}

#[test]
fn a_slice_with_named_sizes_is_the_fixed_slice_or_an_error() {
    let bounds = ["", "0", "2", "-1", "-3", "m", "-m", "m - 2", "-m - 1", "n - 1", "-(n // 2)"];
    let uses = ["y = x[S]", "y = zeros_like(x[S])", "x[S] = -1; y = x"];
    let slices = bounds.iter().flat_map(|start| bounds.map(|stop| format!("{start}:{stop}")));
    let slices = slices.flat_map(|range| [1, 2, -1, -3].map(|step| format!("{range}:{step}")));
    let run = |graph: &Graph, inputs| {
        interpret(graph, inputs).map(|outputs| outputs["y"].as_slice::<i64>().unwrap().to_vec())
    };
    let mut answers = 0;
    for text in slices.flat_map(|slice| uses.map(|text| text.replace('S', &slice))) {
        let text = format!("x = arange(n); {text}; output y");
        let Ok(named) = Graph::parse(&format!("size n; size m; {text}")) else { continue };
        assert_eq!(Graph::parse(&named.to_string()).as_ref(), Ok(&named), "{text}");
        for (n, m) in [0, 1, 2, 5].into_iter().flat_map(|n| [0, 1, 3].map(|m| (n, m))) {
            let Ok(found) = run(&named, Inputs::new().size("n", n).size("m", m)) else { continue };
            let fixed = Graph::parse(&format!("n = {n}; m = {m}; {text}")).unwrap();
            assert_eq!(found, run(&fixed, Inputs::new()).unwrap(), "n = {n}, m = {m}: {text}");
            answers += 1;
        }
    }
    assert!(answers > 9000, "only {answers} calls had an answer");
}

#[test]
fn a_slice_that_cannot_be_numpys_says_why() {
    let call = |text: &str| {
        let graph = Graph::parse(&format!("size n; x = arange(n); output y = {text}")).unwrap();
        let outputs = interpret(&graph, Inputs::new().size("n", 1));
        outputs.map_or_else(|error| error.to_string(), |outputs| format!("{:?}", outputs["y"]))
    };
    table(
        "x[:-(n // 2)] => with n = 1, slice in `y` has a bound that comes to 0, which counts from the other end
         x[:n - n // 2] => i64[1]
         x[:-2:-1] => i64[1]
         x[:8].size => with n = 1, a slice whose shape is used reads index 7 of an axis of length 1
         x[:1].size => i64[]",
        call,
    );
}

#[test]
fn reductions_over_any_axes() {
    table(
        "sum(reshape(arange(8), [2, 2, 2]), axis=(0, -1), keepdims=True) => i64[1, 2, 1] 10 18
         sum(arange(2), axis=()) => i64[2] 0 1
         sum([-0.0]) => f32[] -0.0
         sum(zeros([0])) => f32[] 0.0
         mean(zeros([0])) => f32[] nan
         any(zeros([0])) | ~all(zeros([0])) => bool[] false
         logsumexp(zeros([0])) => f32[] -inf
         max([-0.0, 0.0, -0.0]) => f32[] 0.0
         argmax([-0.0, 0.0]) => i64[] 0
         argmin([[3, 1], [1, 0]]) => i64[] 3
         argmax([false, true, true]) => i64[] 1
         max([1, 2], initial=7) => i64[] 7
         var([1, 2, 3, 6], ddof=2) => f32[] 7.0
         std([1, 5]) => f32[] 2.0
         cumprod([[1, 2], [3, 4]], axis=0) => i64[2, 2] 1 2 3 8
         layer_norm([1, 5], asarray([2.0, 3]), 1, eps=0) => f32[2] -1.0 4.0
         rms_norm([-2, 2], eps=0) => f32[2] -1.0 1.0",
        show,
    );
}

#[test]
fn the_builder_and_the_parser_make_the_same_graph() {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, ("n", 8));
    let e = (x - x.max(keepdims(-1))).exp();
    builder.output("y", 2.0 * e.slice(0, 1..) / Dim::from("n"));
    let text = "input x: f32[n, 8]\noutput y = 2 * exp(x - max(x, -1, keepdims=true))[1:] / n";
    assert_eq!(builder.finish().unwrap(), Graph::parse(text).unwrap());
}

#[test]
fn awkward_names_print_and_parse_back() {
    for text in [
        "input x: f32[2]; y = x + 1; output x = y * y; output z = y - 1",
        "input x: f32[2]; old = x; output x = x + 1; output y = old",
        "input x: f32[2]; output x",
        "input input: f32[size]; exp = exp(input); t = exp * exp; output output = t + exp",
        "input pi: f32[t]; output y = (pi + 1) * (pi + 1)",
        "input größe: i32[2 * n + 1]  # in -3..4\noutput y = größe[n]",
    ] {
        let graph = Graph::parse(text).unwrap();
        assert_eq!(Graph::parse(&graph.to_string()), Ok(graph));
    }
}

#[test]
fn sizes_are_solved_from_shapes() {
    let graph = "input a: f32[n * m]; input b: f32[2 * n + 1]; output y = 10 * n + m";
    let [a, b] = [12, 7].map(|length| Tensor::zeros(DType::F32, &[length]).unwrap());
    let outputs = interpret(&graph.parse().unwrap(), [("a", &a), ("b", &b)]).unwrap();
    assert_eq!(outputs["y"].as_slice::<i64>().unwrap(), [34]);
}

#[test]
fn a_deep_graph_needs_little_stack() {
    let deep = || {
        let text = format!("y = f32(0)\n{}output y", "y = y + 1\n".repeat(100_000));
        let graph = Graph::parse(&text).unwrap();
        assert!(Graph::parse(&graph.to_string()).unwrap() == graph);
        let outputs = interpret(&graph, Inputs::new()).unwrap();
        assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), [100_000.0]);
        assert_eq!(show(&format!("i32(0){}", " + 1".repeat(100_000))), "i32[] 100000");
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(deep).unwrap().join().unwrap();
}

#[test]
fn matrix_products_follow_numpy() {
    table(
        "arange(6).reshape(2, 3) @ arange(6).reshape(3, 2) => i64[2, 2] 10 13 28 40
         arange(3) @ arange(3) => i64[] 5
         arange(2) @ arange(4).reshape(2, 2) => i64[2] 2 3
         matmul(arange(4).reshape(2, 2), [1, 2]) => i64[2] 2 8
         arange(4).reshape(2, 1, 1, 2) @ arange(4).reshape(2, 2, 1) => i64[2, 2, 1, 1] 1 3 3 13
         a = arange(4).reshape(2, 2); a @= a; 2 * a @ [1, 0] => i64[2] 4 12
         [[true, false], [false, false]] @ [[true, true], [true, false]] => bool[2, 2] true true false false
         ones(256, bool) @ ones(256, bool) => bool[] true
         ones([1, 0], bool) @ ones(0, bool) => bool[1] false
         i8([100, 100]) @ i8([1, 1]) => i8[] -56
         ones(4096, f16) @ ones(4096, f16) => f16[] 4096.0
         f32([-0.0, 0.0]) @ f32([1, -1]) => f32[] -0.0
         zeros([2, 0]) @ zeros([0, 1]) => f32[2, 1] 0.0 0.0",
        show,
    );
}

#[test]
fn any_text_is_a_name_and_prints_so_that_it_parses_back() {
    for name in ["input.1", "onnx::Add_0", "n + 1", "inf", "f32", "0", "a`b\\", "#\n\0\"", "../x"] {
        let g = Builder::new();
        let (size, step, output) = (format!("{name} "), format!("{name}!"), format!("{name}?"));
        let x = g.input(name, DType::F32, [Dim::from(size.as_str()) + 1]);
        let rest = x.slice(0, 1..).minimum(f64::INFINITY).named(&step);
        g.output(&output, rest + rest);
        g.output(name, x);
        let graph = g.finish().unwrap();
        assert_eq!(Graph::parse(&graph.to_string()).as_ref(), Ok(&graph));
        let x = Tensor::new(&[2], &[1f32, 4.0]).unwrap();
        let out = interpret(&graph, Inputs::new().tensor(name, &x).size(&size, 1)).unwrap();
        assert_eq!(out[&output].as_slice::<f32>().unwrap(), [8.0]);
    }
    table(
        r"`x` = 2; x => i64[] 2
          `inf` = 2.0; `inf` / inf => f32[] 0.0",
        show,
    );
    table(
        r"`a = 1 => this backtick is never closed
          `` = 1 => a name cannot be empty
          `\n` = 1 => the escapes in a name are \\, \` and the likes of \u{a}
          `\u{61}` = 1 => write this name as a
          inf = 1 => `inf` is a word of the language, and cannot be a name",
        |text| Graph::parse(text).unwrap_err().message().to_owned(),
    );
}

#[test]
fn a_part_can_be_replaced() {
    table(
        "x = arange(n); x[1:-1] = 9; x => i64[5] 0 9 9 9 4
         x = arange(n); x[-1] = 9; x[0] += 7; x => i64[5] 7 1 2 3 9
         x = arange(n); y = x; y[:] = 0; x => i64[5] 0 1 2 3 4
         x = arange(n); x[1:] = x[:-1]; x => i64[5] 0 0 1 2 3
         x = arange(n); x[::2] = -x[::2]; x => i64[5] 0 1 -2 3 -4
         x = arange(n); x[5::3] = 9; x[5:] = 9; x[2:2] = 9; x => i64[5] 0 1 2 3 4
         x = arange(6); x[4::-3] = [7, 8]; x => i64[6] 0 8 2 3 7 5
         x = zeros((2, 3), i8); x[..., 1] = [1, 2]; x[None, 0, 2:] = 3; x => i8[2, 3] 0 1 3 0 2 0
         x = zeros((3, 3), u8); x[1:, :2] = [1, 2]; x => u8[3, 3] 0 0 0 1 2 0 1 2 0
         x = arange(2) > 5; x[1] = true; x => bool[2] false true
         x = -zeros(2); x[1] = nan; x => f32[2] -0.0 nan
         x = zeros((3, 2), i8); x[i32(-2)] = [1, 2]; x => i8[3, 2] 0 0 1 2 0 0
         x = zeros((2, 3), i8); x[i32(1), u8(2)] = 5; x[1:, i8(0)] = 6; x => i8[2, 3] 0 0 0 6 0 5
         update_slice(arange(n), [8, 9], n - 3) => i64[5] 0 1 8 9 4
         update_slice(arange(n), [8, 9], -2) => i64[5] 0 1 2 8 9
         update_slice(arange(n), [8, 9], i32(1)) => i64[5] 0 8 9 3 4
         update_slice(arange(n), [8, 9], i32(-2)) => i64[5] 0 1 2 8 9
         update_slice(zeros((2, 3), i64), [[1, 2]], u8(1), axis=1) => i64[2, 3] 0 1 2 0 1 2",
        show,
    );
}

#[test]
fn an_update_changes_exactly_what_the_same_slice_reads() {
    let ends = ["", "0", "1", "3", "-1", "-4"];
    for (start, stop) in ends.iter().flat_map(|start| ends.map(|stop| (start, stop))) {
        for (step, length) in [1, 2, 3, 7, -1, -2, -3].into_iter().zip(["5", "n"].iter().cycle()) {
            let (x, slice) = (format!("x = arange({length})"), format!("{start}:{stop}:{step}"));
            let Ok(read) = Graph::parse(&format!("size n; {x}; output y = x[{slice}]"))
                .and_then(|graph| interpret(&graph, Inputs::new().size("n", 5)))
            else {
                continue;
            };
            let mut expected = [-1; 5];
            let read = read["y"].as_slice::<i64>().unwrap();
            read.iter().for_each(|&i| expected[i as usize] = i);
            let got = show(&format!("{x}; y = full_like(x, -1); y[{slice}] = x[{slice}]; y"));
            let [a, b, c, d, e] = expected;
            assert_eq!(got, format!("i64[5] {a} {b} {c} {d} {e}"), "{slice} of {length}");
        }
    }
}

#[test]
fn a_bad_update_or_draw_is_an_error() {
    let fail = |text: &str| {
        let graph = Graph::parse(&format!("size n; x = arange(4); {text}; output x"));
        let run = graph.and_then(|graph| interpret(&graph, Inputs::new().size("n", 5)));
        run.unwrap_err().message().to_owned()
    };
    table(
        "x[4] = 0 => index 4 is out of range for axis 0 of `x` (i64[4])
         x[0, 0] = 0 => 2 subscripts are too many for `x` (i64[4])
         x[n] = 0 => with n = 5, slice in `x` reads index 5 of an axis of length 4
         x[i32(4)] = 0 => take in `x`: index 4 is out of range for an axis of length 4
         x[:2] = [1, 2, 3] => i64[3] does not broadcast to [2]
         x = i8(x); x[0] = i16(1) => `x` (i8[4]) cannot hold i16; convert the new part, with astype(..., i8)
         x = 1; x[0] = 1 => expected a tensor to update, found 1
         other[0] = 1 => `other` is not defined
         x = update_slice(x, [1, 2], 3) => update_slice: i64[2] does not fit in `x` (i64[4]) from 3 on axis 0
         x = update_slice(x, [1, 2], i8(3)) => take in `x`: index 4 is out of range for an axis of length 4
         x = update_slice(x, [[1]], 0) => update_slice: `x` (i64[4]) and i64[1, 1] must have one rank
         x = random_bits(0, 0, 2, f32) => random_bits makes integers, not f32
         x = random_normal(0, 0, 2, i8) => random_normal makes floats, not i8
         x = random_uniform(0, 0.5, 2) => the counter of random_uniform takes integers, not f32[]; convert it with astype(..., i32)",
        fail,
    );
}

#[test]
fn random_numbers_depend_on_seed_counter_and_position_only() {
    // Philox's published answer for zeros begins 6627e8d5 e169c58d.
    table(
        "random_bits(0, 0, 1) == 0x6627e8d5 => bool[1] true
         random_bits(0, 0, (), u64) == 0xe169c58d6627e8d5 => bool[] true
         random_bits(0, 0, (), u8) => u8[] 213
         random_uniform(0, 0, ()) == 0x6627e8 / 2 ** 24 => bool[] true
         all(random_bits(7, 3, (n, 2)).ravel() == random_bits(7, 3, 20)[:2 * n]) => bool[] true
         all(random_bits(7, arange(n)[:, None], 2)[3] == random_bits(u8(7), 3, 2)) => bool[] true
         all(random_bits(-1, i8(-1), 2) == random_bits(2 ** 64 - 1, 2 ** 64 - 1, 2)) => bool[] true
         any(random_bits(2 ** 32, 0, 9) == random_bits(0, 2 ** 32, 9)) => bool[] false
         random_normal(0, 0, (0, n), f16) => f16[0, 5]",
        show,
    );
}

#[test]
fn random_numbers_have_their_distributions() {
    let count = 20_000;
    // Each statistic is a mean, with the variance of one of its terms.
    let near = |statistic: String, expected: f64, variance: f64| {
        let graph = Graph::parse(&format!("output y = mean(f64({statistic}))")).unwrap();
        let mean = interpret(&graph, Inputs::new()).unwrap()["y"].as_slice::<f64>().unwrap()[0];
        let bound = 4.0 * (variance / f64::from(count)).sqrt();
        assert!((mean - expected).abs() <= bound, "{statistic} has mean {mean}");
    };
    for dtype in ["f16", "f32", "f64"] {
        let [u, z] = ["uniform", "normal"].map(|f| format!("random_{f}(1, 2, {count}, {dtype})"));
        near(format!("({u} >= 0) & ({u} < 1)"), 1.0, 0.0);
        near(format!("{u} < 0.25"), 0.25, 0.25 * 0.75);
        near(z.clone(), 0.0, 1.0);
        near(format!("{z} * {z}"), 1.0, 2.0);
        near(format!("{z} > 2"), 0.02275, 0.02275);
        near(format!("{z} * roll({z}, 1)"), 0.0, 1.0);
    }
}
