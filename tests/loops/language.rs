//! What loops and branches mean, in text and from the builder, and their errors.

use kfuse::{Builder, DType, Graph, TensorView, interpret};

/// The output `y` for `x = [1, 2, 3, 4]`.
fn y_of(graph: &Graph) -> Vec<f32> {
    let outputs =
        interpret(graph, [("x", TensorView::new(&[4], &[1.0_f32, 2.0, 3.0, 4.0]).unwrap())]);
    outputs.unwrap()["y"].as_slice().unwrap().to_vec()
}

fn parse(lines: &str) -> kfuse::Result<Graph> {
    Graph::parse(&format!("input x: f32[n]\ny = x\n{}\noutput y", lines.replace(" / ", "\n")))
}

#[test]
fn blocks_mean_what_they_do_in_python() {
    let cases = [
        ("for i in range(1, n): / y[i] += y[i - 1] / end", [1, 3, 6, 10]),
        ("for i in range(n - 2, -1, -1): / y[i] += y[i + 1] / end", [10, 9, 7, 4]),
        ("for i in range(0, n, 3): / y[i] = i / end", [0, 2, 3, 3]),
        ("for i in range(3, 1): / y = y * 0 / end", [1, 2, 3, 4]),
        ("for i in range(n): / for j in range(i): / y[i] += x[j] / end / end", [1, 3, 6, 10]),
        ("while sum(y) < 50: / y *= 2 / end", [8, 16, 24, 32]),
        ("while y < 10: / y *= 2 / end", [16, 16, 12, 16]),
        ("if x[0] > 0: / y = -x / else: / y += x[i64(x[0]) + 9] / end", [-1, -2, -3, -4]),
        ("if x[0] > 5: / y = -x / end", [1, 2, 3, 4]),
        ("for i in range(9): / if i < n: / y[i] += x[n - 1 - i] / end / end", [5, 5, 5, 5]),
        // The words of blocks are not reserved.
        ("for = x; while = for + 1; end = while * 2; y = end", [4, 6, 8, 10]),
    ];
    for (lines, expected) in cases {
        assert_eq!(y_of(&parse(lines).unwrap()), expected.map(|y| y as f32), "{lines}");
    }
}

#[test]
fn a_mistake_in_a_block_is_named() {
    let deep = format!("{}y += 1{}", "while y[0] < 0: / ".repeat(100), " / end".repeat(100));
    let cases = [
        ("for i in range(3): / y += 1", "output cannot be in a block"),
        ("for i in range(3): y += 1 / end", "the end of the line"),
        ("for i in x: / y += 1 / end", "`range`"),
        ("for i in range(): / y += 1 / end", "range takes a stop"),
        ("for i in range(0, 3, 0): / y += 1 / end", "step"),
        ("for i in range(3): / z = y / end", "does nothing"),
        ("for i in range(3): / y = y[1:] / end", "f32[n - 1]"),
        ("for i in range(3): / y = y > 0 / end", "bool[n]"),
        ("for i in range(3): / z = y; y += 1 / end / y = z", "`z`"),
        ("for i in range(3): / y += 1 / end / y += i", "`i`"),
        ("while y: / y += 1 / end", "bool"),
        ("if y > 0: / y += 1 / end", "scalar"),
        ("while y[:2] > 0: / y += 1 / end", "f32[n]"),
        (&deep, "16"),
    ];
    for (lines, cause) in cases {
        let error = parse(lines).expect_err(lines).to_string();
        assert!(error.contains(cause), "{lines}: {error}");
    }
}

#[test]
fn the_builder_has_each_kind() {
    let g = Builder::new();
    let x = g.input("x", DType::F32, ["n"]);
    let [doubled] = g.fori_loop(1, 3, |i, [s]| [s * 2 + i], [x]);
    let [grown] = g.while_loop(|[s]| s.sum(0).less(100), |[s]| [s * 2], [doubled]);
    let zero = g.constant(0, DType::F32);
    let ([total], [sums]) = g.scan(|[s], [row]| ([s + row], [s]), [zero], [grown]);
    let [y] = g.cond(total.greater(0), || [sums + total], || [x]);
    g.output("y", y);
    assert_eq!(y_of(&g.finish().unwrap()), [112.0, 128.0, 152.0, 184.0]);
}

#[test]
fn a_scan_of_no_rows_gives_its_first_state() {
    let g = Builder::new();
    let x = g.input("x", DType::F32, ["n"]);
    let rows = g.full([0], 1, DType::F32);
    let ([y], [stack]) = g.scan(|[s], [row]| ([s + row], [s]), [x], [rows]);
    g.output("y", y + stack.sum(0));
    assert_eq!(y_of(&g.finish().unwrap()), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn a_value_of_a_body_is_of_no_use_after_it() {
    let (g, mut kept) = (Builder::new(), None);
    let x = g.input("x", DType::F32, ["n"]);
    g.fori_loop(0, 3, |_, [s]| [*kept.insert(s + 1)], [x]);
    g.output("y", kept.unwrap());
    assert!(g.finish().unwrap_err().to_string().contains("make it a part of the state"));
}
