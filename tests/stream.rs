//! Batches never change the answer: streams against one whole run of the interpreter.

mod common;
#[path = "stream/data.rs"]
mod data;
#[path = "common/search.rs"]
#[allow(dead_code, reason = "each test binary uses a part")]
mod search;

use std::cell::Cell;

use common::{TARGETS, device, options};
use data::Data;
use kfuse::stream::split::{Partial, Stretch};
use kfuse::stream::{Part, Stream};
use kfuse::{DType, Error, ErrorKind, Graph, Inputs, Outputs, Result, Target, Tensor, TensorView};
use kfuse_ir::generate::{Case, Mix, Profile};
use search::Search;

/// Rows for whole arrays, and lengths of batches, that cut `rows` into a few uneven parts.
fn cuts(rows: usize, seed: u64) -> (usize, [usize; 4]) {
    let part = |shift: u64| rows / (2 + (seed >> shift) as usize % 7) + 1;
    (part(0), [part(3), 1, 0, part(6)])
}

/// The case's graph of independent rows, followed by reductions over them and by their use.
fn with_reductions(case: &Case, seed: u64) -> Data {
    const REDUCERS: [&str; 10] =
        ["sum", "sum", "prod", "max", "min", "argmax", "argmin", "any", "all", "sum"];
    let mut text = case.graph.to_string();
    for (i, port) in case.graph.outputs().iter().enumerate() {
        let dice = seed.wrapping_add(i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
        let (y, reducer) = (port.name(), REDUCERS[(dice >> 8) as usize % REDUCERS.len()]);
        let axes = (0..port.shape().len()).filter(|&axis| axis == 0 || dice >> axis & 1 == 1);
        let axes = format!("axis={:?}", axes.collect::<Vec<_>>());
        text += &format!("\noutput r{i} = {reducer}({y}, {axes})");
        if port.dtype().is_float() && dice >> 16 & 1 == 1 {
            text += &format!("\noutput c{i} = ({y} - mean({y}, {axes}, keepdims=true)) / n");
            text += &format!("\noutput v{i} = var({y}, {axes})");
        }
    }
    Data { graph: Graph::parse(&text).unwrap(), ..Data::of(case, "n") }
}

/// How many random graphs stream along one of their sizes, and how many are refused.
fn streamed_and_refused(profiles: &[Profile]) -> (usize, usize) {
    let (streamed, refused) = (Cell::new(0), Cell::new(0));
    for &profile in profiles {
        Search { name: "stream_any", profile, count: 200 }.check(|case, seed| {
            case.sizes.iter().try_for_each(|&(size, rows)| {
                let (step, lengths) = cuts(rows, seed);
                match Stream::interpreted(&case.graph, size) {
                    Ok(stream) => {
                        streamed.update(|n| n + 1);
                        Data::of(case, size).check(&stream, step, &lengths)
                    }
                    Err(error) if error.kind() == ErrorKind::Unsupported => {
                        refused.update(|n| n + 1);
                        Ok(())
                    }
                    Err(error) => Err(error.to_string()),
                }
            })
        });
    }
    (streamed.get(), refused.get())
}

#[test]
fn any_graph_is_refused_or_gives_the_bits_of_a_whole_run() {
    let (streamed, refused) = streamed_and_refused(&[Profile::Structure, Profile::Reductions]);
    // Both outcomes must be met often, or the search shows nothing.
    assert!(streamed > refused / 3 && refused > 0, "{streamed} {refused}");
}

#[test]
fn scatters_and_sorts_are_refused_or_give_the_bits_of_a_whole_run() {
    let (streamed, refused) = streamed_and_refused(&[Profile::Irregular]);
    assert!(streamed > 0 && refused > 0, "{streamed} {refused}");
}

fn rows_and_reductions(
    case: &Case,
    seed: u64,
    stream: impl Fn(&Graph) -> Result<Stream>,
) -> Result<(), String> {
    let data = with_reductions(case, seed);
    let (step, lengths) = cuts(data.rows(), seed);
    data.check(&stream(&data.graph).map_err(|error| error.to_string())?, step, &lengths)
}

#[test]
fn independent_rows_and_their_reductions_are_never_refused() {
    Search { name: "stream_rows", profile: Profile::Rows, count: 40 }
        .check(|case, seed| rows_and_reductions(case, seed, |g| Stream::interpreted(g, "n")));
}

#[test]
fn random_rows_stream_on_a_device() {
    let search = Search { name: "stream_device", profile: Profile::Rows, count: 2 };
    search.check_on_device(|case, seed| {
        let options = options(TARGETS[seed as usize % 2]);
        rows_and_reductions(case, seed, |graph| Stream::new(graph, "n", device(), &options))
    });
}

#[test]
fn what_users_expect_is_streamed() {
    for (text, passes) in [
        ("output a = sum(x)\noutput b = sum(x, axis=0)\noutput c = prod(1 + x / 99, axis=0)", 1),
        ("output a = sum(x.T, axis=1)\noutput b = x.T * 2\noutput c = max(x.T)", 1),
        ("output a = argmax(x)\noutput b = argmin(x.T)\noutput c = argmax(x > 1, axis=0)", 1),
        ("output y = sqrt(mean(x * x, axis=0)) @ w\noutput c = sum(x > 0)", 1),
        ("output y = x @ w\noutput s = sum(astype(x, f64))\noutput h = sum(astype(x, f16))", 1),
        ("output y = reshape(arange(n * d), [n, d]) + n\noutput z = roll(x, n, axis=1)", 1),
        ("output y = reshape(x, [-1])\noutput z = cumsum(x, axis=1)\noutput k = w * 2", 1),
        ("output y = w[astype(x > 0, i32)]\noutput s = sum(x[:, :0])", 1),
        ("i = i8(x * 40)\noutput g = i.T @ i\noutput t = (x > 0).T @ (x < 0)", 1),
        ("i = u32(abs(x))\noutput g = stack([i.T, i.T + 1]) @ i[:, 0]", 1),
        ("output c = n * 1", 1),
        ("x[:, 0] = 7\noutput y = x + random_normal(1, 2, [n, d])", 1),
        (
            "output a = sort(x)\noutput b = argsort(x.T, axis=0)[:1]\noutput c = cumulative_max(x, axis=1)",
            1,
        ),
        ("output y = searchsorted(sort(w[:, 0]), x)", 1),
        ("output y = scatter_along_axis(x, argsort(x) // 2, x, combine=\"add\")", 1),
        ("output h = scatter(zeros([9], i64), i32(x * 3) % 9, 1, combine=\"add\")", 1),
        ("output s = scatter(w.T, i32(x[:, 0] > 0), x, combine=\"add\") / n", 1),
        ("output s = scatter(w, i32(x[:, 0] > 0), x.T, axis=1)\noutput y = x * 2", 1),
        ("output s = scatter_along_axis(w.T * n, i32(x > 0), x, axis=0, combine=\"max\")", 1),
        ("output s = scatter(w[0], i32(x > 0), 1 + x / 99, combine=\"multiply\")", 1),
        ("k = w[w > 0]\noutput y = sum(x[:, :1] * k, axis=1)", 1),
        (
            "s = scatter(w[0], i32(x > 0), x, combine=\"add\")\noutput t = scatter(s, i32(x > 1), x, combine=\"add\")",
            2,
        ),
        ("i = i32(x > 0)\noutput y = x - scatter(w[0], i, x, combine=\"min\")[i]", 2),
        (
            "i = u8(x * 9)\nsize k = i64(max(i)) + 1\noutput h = scatter(zeros([k]), i, x, combine=\"add\")",
            2,
        ),
        ("output v = var(x, axis=0)\noutput y = x * 2", 2),
        ("output y = softmax(x, axis=0)", 3),
    ] {
        let text = format!("input x: f32[n, d]\ninput w: f32[d, 2]\n{text}");
        for (n, d, mix) in [(2500, 3, Mix::Ordinary), (700, 24, Mix::Ties), (9, 2, Mix::Wild)] {
            let data = Data::new(&text, &[("n", n), ("d", d)], mix);
            let stream = Stream::interpreted(&data.graph, "n").unwrap();
            assert_eq!(stream.passes(), passes, "{text}");
            let lengths = [n / 5, 1, 0, n / 2];
            data.check(&stream, n / 4, &lengths).unwrap_or_else(|why| panic!("{text}\n{why}"));
        }
    }
}

#[test]
fn a_model_with_statistics_streams_on_a_device() {
    let text = "input x: f32[n, 24]\ninput w: f32[24, 5]\ninput b: f32[5]
        h = tanh(x @ w + b)
        output y = h - mean(h, axis=0)
        output loss = mean(h * h)
        output best = argmax(h, axis=0)";
    let data = Data::new(text, &[("n", 5000)], Mix::Ordinary);
    let stream = Stream::new(&data.graph, "n", device(), &options(Target::Cpu)).unwrap();
    data.check(&stream, 2048, &[700, 1500, 3]).unwrap();
}

#[test]
fn group_sums_stream_on_a_device() {
    let text = r#"input x: f32[n, 3]; input key: i32[n]; input start: f32[7, 3]
        output sums = scatter(start, key % 7, exp(x), combine="add")
        output counts = scatter(zeros([40], i64), i32(x * 5) + 20, 1, combine="add")"#;
    let data = Data::new(text, &[("n", 5000)], Mix::Ordinary);
    let stream = Stream::new(&data.graph, "n", device(), &options(Target::Cpu)).unwrap();
    data.check(&stream, 2048, &[700, 1500, 3]).unwrap();
}

#[test]
fn batches_overlap_their_copies_with_a_gpus_schedules() {
    let text = r#"input x: f32[n, 4]; input key: i32[n]
        output y = x * 2 + f32(arange(n))[:, None]
        output x2 = x
        output best = argmax(x, axis=0)
        output sums = scatter(zeros([7, 4]), key % 7, x, combine="add")"#;
    let data = Data::new(text, &[("n", 3000)], Mix::Ordinary);
    // Batches of more than 480 rows are too large to share the device, and go alone.
    let small = options(Target::Gpu).allocation_bytes(50_000);
    let stream = Stream::new(&data.graph, "n", device(), &small).unwrap();
    data.check(&stream, 300, &[400, 300, 0, 300, 500]).unwrap();

    // A part comes once the two batches after it are on their way and a third is fetched.
    let graph = "input i: i32[n]; output y = arange(3)[i]".parse().unwrap();
    let stream = Stream::new(&graph, "n", device(), &options(Target::Gpu)).unwrap();
    let (fetched, mut lags) = (Cell::new(0), Vec::new());
    let batch = |i: i32| Ok(vec![("i", Tensor::new(&[1], &[i / 2])?)]);
    let batches = (0..).map(batch).inspect(|_| fetched.update(|n| n + 1));
    let result = stream.run_batches(Inputs::new(), batches, |part| {
        assert_eq!(part.outputs["y"].as_slice::<i64>()?, [part.rows.start as i64 / 2]);
        lags.push(fetched.get() - part.rows.end);
        Ok(())
    });
    fails(result, "index 3 is out of range");
    assert_eq!(lags, [3; 5]);
}

#[test]
fn convolutions_stream_over_their_batch() {
    let text = "input x: f32[n, 4, 6, d]; input a: f32[6, 2, 3, 3]; input b: f32[6, 1, 2, 2]
        h = max_pool(relu(conv(x, a, padding=1, groups=2)), 2, ceil_mode=true)
        output y = conv_transpose(conv(h, b, padding=1, groups=6), b, stride=2, groups=3)
        output z = mean(avg_pool(h, 3, padding=1, count_include_pad=false), axis=0)";
    let data = Data::new(text, &[("n", 11), ("d", 5)], Mix::Ordinary);
    let stream = Stream::new(&data.graph, "n", device(), &options(Target::Cpu)).unwrap();
    data.check(&stream, 4, &[3, 1, 0, 5]).unwrap();

    let windows = "input x: f32[n]; output y = sliding_window_view(x, 3)".parse().unwrap();
    let error = Stream::interpreted(&windows, "n").err().unwrap();
    assert!(error.message().ends_with("moves or drops rows along that axis"), "{error}");
}

#[test]
fn sums_keep_their_order_for_every_count_of_blocks() {
    for n in (0..=18).map(|blocks| blocks * 1024).chain([1, 1023, 1025, 7000]) {
        let data = Data::new("input x: f32[n]\noutput s = sum(x)", &[("n", n)], Mix::Ordinary);
        data.check(&Stream::interpreted(&data.graph, "n").unwrap(), 3072, &[1000, 6500]).unwrap();
    }
    // Blocks that straddle rows, and rows of several blocks.
    for (n, d) in (0..=18).flat_map(|n| [(341 * n, 3), (n, 2048), (n, 3072)]) {
        let column = if d == 3 { "output t = sum(x[:, 0])" } else { "" };
        let text = format!("input x: f32[n, d]\noutput s = sum(x)\n{column}");
        let data = Data::new(&text, &[("n", n), ("d", d)], Mix::Ordinary);
        let stream = Stream::interpreted(&data.graph, "n").unwrap();
        data.check(&stream, n / 3 + 1, &[1, n / 2, 0]).unwrap();
    }
    let mut zeros = Data::new("input x: f32[n]\noutput s = sum(x)", &[("n", 1500)], Mix::Ordinary);
    zeros.tensors[0].as_mut_slice().unwrap().fill(-0f32);
    zeros.check(&Stream::interpreted(&zeros.graph, "n").unwrap(), 1, &[7]).unwrap();
}

#[test]
fn a_refusal_names_the_operation() {
    for (value, cause) in [
        ("cumsum(x, axis=0)", "cumulative_sum in `y` runs along that axis"),
        ("x[1:] - x[:-1]", "slice in `y` moves or drops rows"),
        ("roll(x, 1, axis=0)", "roll in `y` moves"),
        ("concat([x, x])", "concat in `y` moves"),
        ("x[argmax(x, axis=1)]", "take in `y` may take from any row"),
        ("scatter(x, argmax(x, axis=1), x)", "scatter in `y` may write to any row"),
        ("sort(x, axis=0)[-1]", "sort in `y` orders the rows"),
        ("cumulative_max(x, axis=0)", "cumulative_max in `y` runs along that axis"),
        ("searchsorted(x[:, 0], 1)", "searchsorted in `y` searches all the rows"),
        ("x[x > 0]", "flatnonzero in `y` moves or drops rows"),
        ("flatnonzero([1, 0], size=n)", "flatnonzero in `y` moves or drops rows"),
        ("x[:, max(x, axis=0) > 0]", "take in `y` is an output whose length the data gives"),
        ("x.T @ x", "matmul in `y` adds along that axis"),
        ("x @ x.T", "matmul in `y` has shape [n, n]"),
        ("sum(x.T)", "sum in `y` goes through all the rows for each position on axis 0"),
        ("reshape(x, [4, n])", "reshape in `y` mixes the rows"),
        ("arange(n + 1)", "arange in `y` has an axis of length n + 1"),
    ] {
        let graph = Graph::parse(&format!("input x: f32[n, 4]\noutput y = {value}")).unwrap();
        let error = Stream::interpreted(&graph, "n").unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.message().contains(cause),
            "{error}"
        );
    }
    let graph = Graph::parse("input x: f32[n]\noutput x").unwrap();
    let error = Stream::interpreted(&graph, "m").unwrap_err();
    assert!(error.message().ends_with("no size `m` to run in batches along; it has `n`"));
}

type Batch = Vec<(&'static str, Tensor)>;

fn zeros(name: &'static str, shape: &[usize]) -> Batch {
    vec![(name, Tensor::zeros(DType::F32, shape).unwrap())]
}

fn stream(outputs: &str) -> Stream {
    let graph = Graph::parse(&format!("input x: f32[n, d]\n{outputs}")).unwrap();
    Stream::interpreted(&graph, "n").unwrap()
}

#[track_caller]
fn fails(result: Result<Outputs>, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.message().contains(cause), "{error}");
}

#[test]
fn bad_batches_are_errors() {
    let run = |outputs, shared: Inputs<TensorView>, batches: Vec<Batch>| {
        stream(outputs).run_batches(shared, batches.into_iter().map(Ok), |_| Ok(()))
    };
    let (sum, x, none) = ("output s = sum(x)", || zeros("x", &[3, 2]), Inputs::new);
    let w = Tensor::zeros(DType::F32, &[2]).unwrap();
    let weighted = "input w: f32[d]\noutput y = x * w";
    fails(run(sum, none(), vec![x(), zeros("x", &[3, 5])]), "has shape [3, 5], not [n, d]");
    fails(run(sum, none(), vec![x(), zeros("z", &[3, 2])]), "no input `z`");
    fails(run(sum, none(), vec![x(), vec![]]), "a batch lacks input `x`");
    fails(run(sum, none(), vec![]), "no input's shape gives size `d`");
    fails(run(sum, none().size("n", 4), vec![x()]), "add up to n = 3, not 4");
    fails(run(sum, none().size("k", 4), vec![x()]), "no size `k`");
    fails(run(sum, none().tensor("x", &w), vec![x()]), "batches give it");
    fails(run(weighted, none(), vec![x()]), "missing input `w`");
    let both = [x(), zeros("w", &[2])].concat();
    fails(run(weighted, none().tensor("w", &w), vec![both]), "`w` lacks size `n`");
    fails(run("output m = max(x)", none().size("d", 2), vec![]), "no value for an empty axis");
    fails(run("output v = var(x)", none(), vec![x()]), "2 passes over batches that come only once");
    let twice = "i = i32(x); output s = scatter(scatter(zeros([2]), i, x), i, -x)";
    fails(run(twice, none(), vec![x()]), "2 passes over batches that come only once");
    let outside = "output s = scatter(zeros([2]), i32(x) + 2, x)";
    fails(run(outside, none(), vec![x()]), "scatter in `s`: index 2 is out of range");
    let negative = "size k = i64(max(x)) - 1; output s = zeros([k])";
    fails(run(negative, none(), vec![x()]), "the data makes size `k` -1");
    fails(run("output y = x / n", none(), vec![x()]), "cannot be counted first");
    run("output y = x / n", none().size("n", 3), vec![x()]).unwrap();

    let mut count = 0;
    let growing = || {
        count += 1;
        Ok(vec![x(); count].into_iter().map(Ok))
    };
    fails(stream("output v = var(x)").run_passes(none(), growing, |_| Ok(())), "n = 6, not 3");
    fails(stream(sum).run([("x", &x()[0].1)], 0, |_| Ok(())), "at least one row");
}

#[test]
fn the_steps_of_a_split_run_must_fit_together() {
    let text = r#"input x: f32[n]; output y = x - sum(x)
        output s = scatter(zeros([1]), i32(x), x, combine="add")"#;
    let stream = Stream::interpreted(&text.parse().unwrap(), "n").unwrap();
    let [sums, chain] = stream.groups()[..] else { panic!("{:?}", stream.groups()) };
    assert_eq!([sums, chain].map(|group| stream.unit(group, &[])), [1024, 1]);
    let x = Tensor::zeros(DType::F32, &[1024]).unwrap();
    let rows = |first: usize| Stretch {
        rows: first..first + 1024,
        inputs: vec![("x", x.view())],
        batch_rows: 1024,
    };
    let split = |ended: &[Partial]| stream.split(Inputs::new().size("n", 3072), ended);
    let fold = |group, earlier: &[Partial], next| split(&[])?.fold(group, earlier, next);
    let head = [fold(sums, &[], Some(rows(0))).unwrap()];
    let mut wide = head.clone();
    wide[0].states[0][0].1 = x.clone();
    for (result, cause) in [
        (fold(sums, &[], Some(rows(5))).map(drop), "multiple of 1024"),
        (fold(sums, &head, Some(rows(2048))).map(drop), "no stretch"),
        (fold(sums, &[], Some(rows(3072))).map(drop), "no stretch"),
        (fold(sums, &[], None).map(drop), "no stretch"),
        (fold(sums, &[], Some(Stretch { rows: 0..7, ..rows(0) })).map(drop), "has shape [1024]"),
        (fold(sums, &wide, None).map(drop), "not of this graph"),
        (fold(chain, &head, None).map(drop), "other folds"),
        (fold(chain, &[], Some(rows(1024))).map(drop), "all earlier rows"),
        (split(&head).map(drop), "all the rows of each group"),
        (split(&[]).unwrap().map(rows(0), |_| Ok(())), "has not ended"),
        (split(&[]).unwrap().finish().map(drop), "has not ended"),
    ] {
        let error = result.expect_err(cause);
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.message().contains(cause),
            "{error}"
        );
    }
}

#[test]
fn data_may_be_cut_anew_in_each_pass_but_may_not_change() {
    let text = "input x: i32[2, n]\ninput t: i32[n]\noutput y = t - max(x)";
    let stream = Stream::interpreted(&Graph::parse(text).unwrap(), "n").unwrap();
    // Each row is a column of `x` and an element of `t`.
    let run = |second: &[&[[i32; 3]]]| {
        let first: &[[i32; 3]] = &[[1, 2, 3], [4, 5, 6], [7, 8, 9]];
        let mut passes = [std::slice::from_ref(&first), second].into_iter();
        let batch = |rows: &&[[i32; 3]]| {
            let [a, b, t] = [0, 1, 2].map(|i| rows.iter().map(|row| row[i]).collect::<Vec<_>>());
            let x = Tensor::new(&[2, rows.len()], &[a, b].concat())?;
            Ok(vec![("x", x), ("t", Tensor::new(&[rows.len()], &t)?)])
        };
        let again = || Ok(passes.next().unwrap().iter().map(batch));
        stream.run_passes(Inputs::new(), again, |_| Ok(())).map(drop)
    };
    run(&[&[[1, 2, 3]], &[], &[[4, 5, 6], [7, 8, 9]]]).unwrap();
    let changes: [(&[[i32; 3]], &str); 4] = [
        (&[[4, 5, 6], [1, 2, 3], [7, 8, 9]], "`x` differs"),
        (&[[1, 2, 3], [4, 5, 6], [7, 0, 9]], "`x` differs"),
        (&[[1, 2, 0], [4, 5, 6], [7, 8, 9]], "`t` differs"),
        (&[], "n = 0, not 3"),
    ];
    for (rows, how) in changes {
        let error = run(&[rows]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.message().contains(&format!("in pass 2 of 2, {how}")), "{error}");
    }
}

#[test]
fn a_failure_stops_an_endless_stream() {
    let stop = || Error::new(ErrorKind::File, "stop");
    let fetched = Cell::new(0);
    let endless = || {
        std::iter::repeat_with(|| Ok(zeros("x", &[1, 2]))).inspect(|_| fetched.update(|n| n + 1))
    };
    let sink = |part: Part| if part.rows.start == 5 { Err(stop()) } else { Ok(()) };
    fails(stream("output x").run_batches(Inputs::new(), endless(), sink), "stop");
    assert_eq!(fetched.get(), 7, "one batch is fetched ahead");
    let broken = endless().take(3).chain([Err(stop())]).chain(endless());
    fails(stream("output x").run_batches(Inputs::new(), broken, |_| Ok(())), "stop");
    let gather = stream("output y = take_along_axis(x, arange(n)[:, None], axis=1)");
    let result = gather.run_batches(Inputs::new(), endless(), |_| Ok(()));
    fails(result, "take_along_axis in `y`: index 2 is out of range");
}
