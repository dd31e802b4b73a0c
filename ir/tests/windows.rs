//! Windows, convolutions and pools against direct loops in double precision.

mod common;

use common::{elements, show, table};
use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::graph::Body;
use kfuse_ir::op::{Op, View};
use kfuse_ir::{DType, Graph, Inputs, Tensor, interpret};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// One spatial axis.
#[derive(Clone, Copy, Debug)]
struct Axis {
    length: i64,
    window: i64,
    stride: i64,
    dilation: i64,
    before: i64,
    after: i64,
    extra: i64,
}

impl Axis {
    fn span(self) -> i64 {
        (self.window - 1) * self.dilation + 1
    }

    fn room(self) -> i64 {
        self.length + self.before + self.after - self.span()
    }

    /// Where element `j` of window `i` lies in the input.
    fn position(self, i: i64, j: i64) -> i64 {
        i * self.stride + j * self.dilation - self.before
    }
}

#[derive(Clone, Debug)]
struct Layer {
    axes: Vec<Axis>,
    batch: i64,
    groups: i64,
    /// The channels of a group, in and out.
    channels: [i64; 2],
    dtype: DType,
    /// Whether the batch and the spatial lengths are named sizes.
    named: bool,
    flags: [bool; 2],
    seed: u64,
}

fn for_each_layer(cases: u32, test: impl Fn(&Layer)) {
    let axis = (1..8i64, 1..6i64, 1..5i64, 1..4i64, [0..4i64, 0..4i64, 0..3i64]).prop_map(
        |(length, window, stride, dilation, [before, after, extra])| Axis {
            length,
            window,
            stride,
            dilation,
            before,
            after,
            extra,
        },
    );
    let dtype = proptest::sample::select(&[DType::F32, DType::F64, DType::F16, DType::I32][..]);
    let counts = (0..3i64, 1..4i64, [1..4i64, 1..4i64]);
    let layers =
        (proptest::collection::vec(axis, 1..4), counts, dtype, any::<(bool, [bool; 2], u64)>())
            .prop_map(|(axes, (batch, groups, channels), dtype, (named, flags, seed))| Layer {
                axes,
                batch,
                groups,
                channels,
                dtype,
                named,
                flags,
                seed,
            });
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let found = runner.run(&layers, |layer| {
        test(&layer);
        Ok(())
    });
    found.unwrap();
}

/// A tensor as the loops see it.
struct Grid {
    shape: Vec<i64>,
    values: Vec<f64>,
}

impl Grid {
    fn of(tensor: &Tensor) -> Grid {
        let values = elements(tensor).map(|x| x.cast(DType::F64).float()).collect();
        Grid { shape: tensor.shape().iter().map(|&n| n as i64).collect(), values }
    }

    fn from_fn(shape: Vec<i64>, element: impl Fn(&[i64]) -> f64) -> Grid {
        Grid { values: positions(&shape).map(|at| element(&at)).collect(), shape }
    }

    fn offset(&self, first: [i64; 2], rest: &[i64]) -> Option<usize> {
        let mut axes = first.iter().chain(rest).zip(&self.shape);
        axes.try_fold(0, |offset, (i, &n)| (0..n).contains(i).then(|| offset * n + i))
            .map(|i| i as usize)
    }

    fn get(&self, first: [i64; 2], rest: &[i64]) -> Option<f64> {
        self.offset(first, rest).map(|i| self.values[i])
    }
}

fn positions(shape: &[i64]) -> impl Iterator<Item = Vec<i64>> {
    (0..shape.iter().product()).map(move |mut i: i64| {
        let mut at = vec![0; shape.len()];
        for (at, n) in at.iter_mut().zip(shape).rev() {
            (*at, i) = (i % n, i / n);
        }
        at
    })
}

impl Layer {
    fn each<T>(&self, field: impl Fn(Axis) -> T) -> Vec<T> {
        self.axes.iter().copied().map(field).collect()
    }

    fn shape(&self, first: [i64; 2], field: impl Fn(Axis) -> i64) -> Vec<i64> {
        [&first[..], &self.each(field)].concat()
    }

    fn tensor(&self, shape: &[i64], mix: Mix, seed: u64) -> Tensor {
        let shape: Vec<usize> = shape.iter().map(|&n| n as usize).collect();
        let mix = if self.dtype.is_float() { mix } else { Mix::Between(-99, 99) };
        tensor(self.dtype, &shape, mix, self.seed ^ seed)
    }

    fn input(&self, mix: Mix) -> Tensor {
        let first = [self.batch, self.groups * self.channels[0]];
        self.tensor(&self.shape(first, |axis| axis.length), mix, 0)
    }

    fn weights(&self, first: [i64; 2]) -> Tensor {
        self.tensor(&self.shape(first, |axis| axis.window), Mix::Ordinary, 1)
    }

    /// The position of each element of the window at `at`, in the input and in the window.
    fn window(&self, at: &[i64]) -> Vec<(Vec<i64>, Vec<i64>)> {
        let place =
            |tap: &[i64]| (0..at.len()).map(|i| self.axes[i].position(at[i], tap[i])).collect();
        positions(&self.each(|axis| axis.window)).map(|tap| (place(&tap), tap)).collect()
    }

    /// Runs a call that lacks the options which all four functions take.
    fn run(&self, call: &str, x: &Tensor, w: Option<&Tensor>) -> kfuse_ir::Result<Grid> {
        let dims = x.shape().iter().enumerate().map(|(axis, n)| match self.named && axis != 1 {
            true => format!("n{axis}"),
            false => n.to_string(),
        });
        let graph = Graph::parse(&format!(
            "input x: {}[{}]; {}\noutput y = {call}, stride={:?}, padding={:?}, dilation={:?})",
            self.dtype,
            dims.collect::<Vec<_>>().join(", "),
            w.map_or(String::new(), |w| format!("input w: {w:?}")),
            self.each(|axis| axis.stride),
            self.each(|axis| [axis.before, axis.after]),
            self.each(|axis| axis.dilation),
        ))?;
        assert_eq!(Graph::parse(&graph.to_string()).as_ref(), Ok(&graph));
        let inputs: Inputs<_> = [("x", x)].into_iter().chain(w.map(|w| ("w", w))).collect();
        let y = &interpret(&graph, inputs)?["y"];
        assert_eq!(y.dtype(), self.dtype);
        Ok(Grid::of(y))
    }

    /// The error allowed in a sum is relative to `scale`, which is about the sum of its magnitudes.
    fn assert_close(&self, got: &Grid, wanted: &Grid, scale: f64) {
        assert_eq!(got.shape, wanted.shape);
        for (&got, &wanted) in got.values.iter().zip(&wanted.values) {
            let allowed = match self.dtype {
                DType::F64 => 1e-15 * scale,
                DType::F32 => 3e-7 * scale,
                DType::F16 => 3e-7 * scale + wanted.abs() / 2048.0 + 3e-8,
                _ => 0.0,
            };
            let same = got == wanted || (got.is_nan() && wanted.is_nan());
            assert!(same || (got - wanted).abs() <= allowed, "{got} is not {wanted}");
        }
    }

    fn terms(&self) -> f64 {
        (self.channels[0] * self.each(|axis| axis.window).iter().product::<i64>()) as f64
    }

    /// The number of windows of a pool, as PyTorch documents it.
    fn pooled(&self, axis: Axis) -> i64 {
        let rounding = if self.flags[0] { axis.stride - 1 } else { 0 };
        let (floor, count) =
            (axis.room().div_euclid(axis.stride), (axis.room() + rounding).div_euclid(axis.stride));
        1 + if count * axis.stride >= axis.length + axis.before { floor } else { count }
    }

    fn check_pool(&self, call: &str, x: &Tensor, element: impl Fn(&Grid, &[i64]) -> f64) {
        let (window, ceil) = (self.each(|axis| axis.window), self.flags[0]);
        let got =
            self.run(&call.replace("...", &format!("x, {window:?}, ceil_mode={ceil}")), x, None);
        let (x, fits) = (Grid::of(x), self.axes.iter().all(|&axis| self.pooled(axis) > 0));
        if !fits {
            return self.assert_no_fit(got);
        }
        let shape = self.shape([x.shape[0], x.shape[1]], |axis| self.pooled(axis));
        let scale = if call.starts_with("max") { 0.0 } else { 4.0 };
        self.assert_close(&got.unwrap(), &Grid::from_fn(shape, |at| element(&x, at)), scale);
    }

    fn assert_no_fit(&self, got: kfuse_ir::Result<Grid>) {
        let error = got.err().expect("a window does not fit");
        assert!(error.message().contains("does not fit axis"), "{error}");
    }
}

#[test]
fn convolutions_equal_direct_loops() {
    for_each_layer(600, |layer| {
        let (groups, [inner, outer]) = (layer.groups, layer.channels);
        let (x, w) = (layer.input(Mix::Ordinary), layer.weights([groups * outer, inner]));
        let got = layer.run(&format!("conv(x, w, groups={groups}"), &x, Some(&w));
        if layer.axes.iter().any(|axis| axis.room() < 0) {
            return layer.assert_no_fit(got);
        }
        let (x, w) = (Grid::of(&x), Grid::of(&w));
        let shape =
            layer.shape([layer.batch, groups * outer], |axis| axis.room() / axis.stride + 1);
        let wanted = Grid::from_fn(shape, |at| {
            let mut total = 0.0;
            for (place, tap) in layer.window(&at[2..]) {
                for c in 0..inner {
                    let element = x.get([at[0], at[1] / outer * inner + c], &place);
                    total += element.unwrap_or(0.0) * w.get([at[1], c], &tap).unwrap();
                }
            }
            total
        });
        layer.assert_close(&got.unwrap(), &wanted, 8.0 * layer.terms());
    });
}

#[test]
fn transposed_convolutions_equal_direct_loops() {
    for_each_layer(300, |layer| {
        let (groups, [inner, outer]) = (layer.groups, layer.channels);
        let (x, w) = (layer.input(Mix::Ordinary), layer.weights([groups * inner, outer]));
        let extra = layer.each(|axis| axis.extra);
        let call = format!("conv_transpose(x, w, groups={groups}, output_padding={extra:?}");
        let got = layer.run(&call, &x, Some(&w));
        let shape = layer.shape([layer.batch, groups * outer], |axis| {
            (axis.length - 1) * axis.stride + axis.span() + axis.extra - axis.before - axis.after
        });
        if shape[2..].iter().any(|&length| length < 1) {
            // Only a call can tell that a named length comes to 0, and its result is then empty.
            return assert!(got.ok().is_none_or(|got| layer.named && got.shape == shape));
        }
        let (x, w, mut wanted) = (Grid::of(&x), Grid::of(&w), Grid::from_fn(shape, |_| 0.0));
        for (at, element) in positions(&x.shape).zip(&x.values) {
            for (place, tap) in layer.window(&at[2..]) {
                for m in 0..outer {
                    if let Some(i) = wanted.offset([at[0], at[1] / inner * outer + m], &place) {
                        wanted.values[i] += element * w.get([at[1], m], &tap).unwrap();
                    }
                }
            }
        }
        layer.assert_close(&got.unwrap(), &wanted, 8.0 * layer.terms());
    });
}

#[test]
fn max_pools_equal_direct_loops_on_special_values() {
    for_each_layer(600, |layer| {
        let lowest = if layer.dtype.is_float() { f64::NEG_INFINITY } else { i32::MIN.into() };
        layer.check_pool("max_pool(...", &layer.input(Mix::Sprinkled), |x, at| {
            let window = layer.window(&at[2..]);
            let elements = window.iter().filter_map(|(place, _)| x.get([at[0], at[1]], place));
            elements.fold(lowest, |top, x| if x > top || x.is_nan() { x } else { top })
        });
    });
}

#[test]
fn average_pools_equal_direct_loops() {
    for_each_layer(600, |layer| {
        let dtype = if layer.dtype.is_float() { layer.dtype } else { DType::F32 };
        let (layer, with_padding) = (Layer { dtype, ..layer.clone() }, layer.flags[1]);
        let call = format!("avg_pool(..., count_include_pad={with_padding}");
        layer.check_pool(&call, &layer.input(Mix::Ordinary), |x, at| {
            let (mut total, mut count) = (0.0, 0.0);
            for (place, _) in layer.window(&at[2..]) {
                let element = x.get([at[0], at[1]], &place);
                let padded = place.iter().zip(&layer.axes).all(|(i, a)| *i < a.length + a.after);
                total += element.unwrap_or(0.0);
                count += f64::from(if with_padding { padded } else { element.is_some() });
            }
            total / count
        });
    });
}

#[test]
fn small_cases_have_the_known_results() {
    let lines = "
        sliding_window_view(arange(n), 3) => i64[3, 3] 0 1 2 1 2 3 2 3 4
        sliding_window_view(arange(7), n, step=2) => i64[2, 5] 0 1 2 3 4 2 3 4 5 6
        sliding_window_view(arange(n), 2, dilation=3) => i64[2, 2] 0 3 1 4
        sliding_window_view(arange(2), 0) => i64[3, 0]
        sliding_window_view(arange(4), [2, 2], axis=[-1, -1]) => i64[2, 2, 2] 0 1 1 2 1 2 2 3
        sliding_window_view(arange(6).reshape(2, 3), [2, 2]) => i64[1, 2, 2, 2] 0 1 3 4 1 2 4 5
        sliding_window_view(arange(6).reshape(3, 2), 2, 0) => i64[2, 2, 2] 0 2 1 3 2 4 3 5
        conv([[1, 2, 3, 4]], [[[10, 1]]]) => i64[1, 3] 12 23 34
        conv(arange(6)[None], ones([1, 1, n], i64), padding=[[n - 4, 0]]) => i64[1, 3] 6 10 15
        conv_transpose([[1, 2]], [[[1, 10, 100]]], stride=2) => i64[1, 5] 1 10 102 20 200
        max_pool([[1, nan, -inf, -inf, 2]], 2, ceil_mode=true) => f32[1, 3] nan -inf 2.0
        max_pool([[true, false, false]], 2, stride=1) => bool[1, 2] true false
        max_pool(arange(16).reshape(1, 4, 4), [2, 2]) => i64[1, 2, 2] 5 7 13 15
        avg_pool([[1, 2, 3, 4, 5, 6]], n, stride=1) => f32[1, 2] 3.0 4.0
        conv = 2; max_pool = 3; conv * max_pool => i64[] 6";
    table(lines, show);
}

#[test]
fn a_sum_takes_the_channels_of_each_position_in_turn() {
    // Channel by channel, every 1 would be lost beside 2^24.
    let call = "conv([[1.0, 16777216], [1, 1]], ones([1, 2, 2]))";
    assert_eq!(show(call), show("f32([[16777220]])"));
}

#[test]
fn products_multiply_no_inserted_zeros_and_single_taps_take_no_window() {
    let parse =
        |call| Graph::parse(&format!("input x: f32[1, 4, 8, 8]; output y = {call}")).unwrap();
    let graph = parse("conv(x, ones([6, 4, 1, 1]), stride=2)");
    let mut nodes = Body::of(&graph).nodes.values();
    assert!(!nodes.any(|node| matches!(node.op, Op::View(View::Window { .. }))));

    let graph = parse("conv_transpose(x, ones([4, 6, 3, 3]), stride=3)");
    let nodes = &Body::of(&graph).nodes;
    let products: Vec<_> = nodes.values().filter(|node| node.op == Op::Matmul).collect();
    let [product] = products[..] else { panic!("{graph}") };
    let shapes = [0, 1].map(|arg| format!("{:?}", nodes[product.args[arg]].shape));
    assert_eq!(shapes, ["[1, 8, 8, 4]", "[4, 54]"]);
}

#[test]
fn errors_name_the_shapes() {
    let lines = "
        sliding_window_view(x, 9, axis=2) => sliding_window_view: a window of 9 does not fit axis 2 of `x` (f32[1, 4, 8, 8])
        sliding_window_view(x, -1, axis=2) => sliding_window_view: a window cannot have length -1
        sliding_window_view(x, 2) => sliding_window_view: the window [2] needs a length for each of the axes [0, 1, 2, 3] of `x` (f32[1, 4, 8, 8])
        sliding_window_view(x, 2, axis=2, step=0) => sliding_window_view: the step must be from 1 to 2^31, and is 0
        sliding_window_view(x, 2, axis=2, step=[1, 2]) => sliding_window_view takes one `step`, or one for each axis of the window [2]
        sliding_window_view(x, 2, axis=2, dilation=2 ** 62) => sliding_window_view: the dilation must be from 1 to 2^31, and is 4611686018427387904
        sliding_window_view(arange(n), 6) => with n = 5, sliding_window_view in `y` has a window that spans 6, which does not fit axis 0 of [5]
        sliding_window_view(arange(n), n + 1) => sliding_window_view: a window of n + 1 does not fit axis 0 of i64[n]
        conv(x, w, dilation=6, padding=1) => conv of `x` (f32[1, 4, 8, 8]) by `w` (f32[6, 4, 3, 3]): a window of 3 with dilation 6 does not fit axis 2, padded by 1 and 1
        conv(x, w[:, :3]) => conv of `x` (f32[1, 4, 8, 8]) by f32[6, 3, 3, 3]: the input has 4 channels, and the weights take 3
        conv(x, w, groups=2) => conv of `x` (f32[1, 4, 8, 8]) by `w` (f32[6, 4, 3, 3]): the input has 4 channels, and the weights take 8 in 2 groups
        conv(x, w[:, :1], groups=4) => conv of `x` (f32[1, 4, 8, 8]) by f32[6, 1, 3, 3]: 6 output channels do not divide into 4 groups
        conv(x, w, groups=0) => conv of `x` (f32[1, 4, 8, 8]) by `w` (f32[6, 4, 3, 3]): there cannot be 0 groups
        conv(x, w[0, 0]) => conv of `x` (f32[1, 4, 8, 8]) by f32[3, 3]: the weights need two axes of channels and then the window's, and the input as many axes, or one fewer without a batch
        conv(x, w[..., :0]) => conv of `x` (f32[1, 4, 8, 8]) by f32[6, 4, 3, 0]: the window [3, 0] has no elements
        conv(x, w, stride=[1, 2, 3]) => conv of `x` (f32[1, 4, 8, 8]) by `w` (f32[6, 4, 3, 3]): `stride` has 3 entries, and needs one or one for each spatial axis (2)
        conv(x, w, padding=-1) => conv of `x` (f32[1, 4, 8, 8]) by `w` (f32[6, 4, 3, 3]): the padding cannot be negative, and is -1
        conv(x, w, padding=2 ** 62) => conv of `x` (f32[1, 4, 8, 8]) by `w` (f32[6, 4, 3, 3]): the window or its padding is beyond the limit of 2^48
        conv(x, w, padding=[[1, 2, 3]]) => conv, argument `padding`: expected a width or a pair of widths, found a list
        conv(ones([4, n - 3, 8]), w) => with n = 5, sliding_window_view in `y` has a window that spans 3, which does not fit axis 1 of [1, 2, 8, 4]
        conv_transpose(x, w) => conv_transpose of `x` (f32[1, 4, 8, 8]) by `w` (f32[6, 4, 3, 3]): the input has 4 channels, and the weights take 6
        conv_transpose(x, w[:4], groups=3) => conv_transpose of `x` (f32[1, 4, 8, 8]) by f32[4, 4, 3, 3]: 4 input channels do not divide into 3 groups
        conv_transpose(x, w[:4], padding=5) => conv_transpose of `x` (f32[1, 4, 8, 8]) by f32[4, 4, 3, 3]: a padding of 5 and 5 leaves the result a length of 0
        conv_transpose(x, w[:4], padding=n) => conv_transpose of `x` (f32[1, 4, 8, 8]) by f32[4, 4, 3, 3]: the window and the padding must be numbers
        conv_transpose(x, w[:4], output_padding=-1) => conv_transpose of `x` (f32[1, 4, 8, 8]) by f32[4, 4, 3, 3]: `output_padding` cannot be -1
        conv_transpose(x, w[:4], output_padding=2 ** 63) => conv_transpose of `x` (f32[1, 4, 8, 8]) by f32[4, 4, 3, 3]: a length of the result is beyond the limit of 2^48
        conv_transpose(x, ones([4, 1, 99, 99]), stride=101, dilation=2) => conv_transpose of `x` (f32[1, 4, 8, 8]) by f32[4, 1, 99, 99]: the strides and dilations are beyond the limit of 4096 phases
        max_pool(x, 9) => max_pool of `x` (f32[1, 4, 8, 8]) by a window [9]: a window of 9 does not fit axis 2
        max_pool(x, [2, 2, 2, 2]) => max_pool of `x` (f32[1, 4, 8, 8]) by a window [2, 2, 2, 2]: the input needs a batch, which is optional, channels, and the window's axes
        max_pool(x, n) => max_pool of `x` (f32[1, 4, 8, 8]) by a window [n]: a window of named size needs a stride
        max_pool(x, n, stride=2, ceil_mode=true) => max_pool of `x` (f32[1, 4, 8, 8]) by a window [n]: with `ceil_mode`, the window and the padding must be numbers
        avg_pool(i32(x), 2) => avg_pool takes floats, not i32[1, 4, 8, 8]; convert it with astype(..., f32)";
    table(lines, |call| {
        let text =
            format!("size n; x = ones([1, 4, 8, 8]); w = ones([6, 4, 3, 3]); output y = {call}");
        let outputs =
            Graph::parse(&text).and_then(|graph| interpret(&graph, Inputs::new().size("n", 5)));
        outputs.expect_err(call).message().to_owned()
    });
}
