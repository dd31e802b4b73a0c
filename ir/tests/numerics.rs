//! The orders of sums and scans, stated afresh, and the accuracy of compositions in the tails.

mod common;

use common::{elements, of, show, table};
use kfuse_ir::generate::{Mix, tensor};
use kfuse_ir::{DType, Tensor};

type Combine = fn(f32, f32) -> f32;

const ORDERED: [(&str, f32, Combine); 2] =
    [("sum", -0.0, |a, b| a + b), ("prod", 1.0, |a, b| a * b)];
const LENGTHS: [usize; 12] = [1, 2, 15, 17, 63, 65, 129, 1024, 1025, 3000, 5121, 7168];

/// Elements whose sums and products all round.
fn near_one(shape: &[usize]) -> Tensor {
    of(&tensor(DType::F32, shape, Mix::Ordinary, 1), "1 + x / 50")
}

/// A balanced tree whose left side holds the largest power of two that leaves some for the right.
fn tree(x: &[f32], combine: Combine) -> f32 {
    let (left, right) = x.split_at(x.len().next_power_of_two() / 2);
    if x.len() == 1 { x[0] } else { combine(tree(left, combine), tree(right, combine)) }
}

fn total(x: &[f32], start: f32, combine: Combine) -> f32 {
    let block = |block: &[f32]| {
        let lane =
            |lane: u8| block.iter().skip(lane.into()).step_by(64).copied().fold(start, combine);
        // Folding by halves pairs the lanes as a tree does in bit-reversed order.
        tree(&(0..64u8).map(|i| lane(i.reverse_bits() >> 2)).collect::<Vec<_>>(), combine)
    };
    tree(&x.chunks(1024).map(block).collect::<Vec<_>>(), combine)
}

/// The last element of the scan of `x`, which therefore depends on nothing after it.
fn prefix(x: &[f32], start: f32, combine: Combine) -> f32 {
    let groups = |x: &[f32]| x.chunks(16).map(|group| tree(group, combine)).fold(start, combine);
    let (blocks, block) = x.split_at((x.len() - 1) / 1024 * 1024);
    let (earlier, group) = block.split_at((block.len() - 1) / 16 * 16);
    let blocks = blocks.chunks(1024).map(groups).fold(start, combine);
    combine(blocks, combine(groups(earlier), tree(group, combine)))
}

#[test]
fn sums_and_products_keep_the_defined_order() {
    for (name, start, combine) in ORDERED {
        for length in LENGTHS {
            let x = near_one(&[6, length]);
            let rows = x.as_slice::<f32>().unwrap().chunks(length);
            let expected: Vec<f32> = rows.map(|row| total(row, start, combine)).collect();
            for form in ["(x, axis=1)", "(x.T, axis=0)"] {
                let found = of(&x, &format!("{name}{form}"));
                assert_eq!(found.as_slice::<f32>().unwrap(), expected, "{name}{form} of {length}");
            }
        }
    }
}

#[test]
fn several_axes_reduce_in_row_major_order() {
    let x = near_one(&[50, 3, 70]);
    let apart = of(&x, "sum(x, axis=[2, 0])");
    let merged = of(&x, "sum(reshape(transpose(x, [1, 0, 2]), [3, -1]), axis=1)");
    assert_eq!(apart.as_bytes(), merged.as_bytes());
}

#[test]
fn scans_keep_the_defined_order() {
    for (name, start, combine) in ORDERED {
        let x = near_one(&[3100]);
        let all = x.as_slice::<f32>().unwrap();
        let expected: Vec<f32> =
            (1..=all.len()).map(|n| prefix(&all[..n], start, combine)).collect();
        for length in LENGTHS.into_iter().filter(|&length| length <= all.len()) {
            let found = of(&x, &format!("cum{name}(x[:{length}])"));
            assert_eq!(found.as_slice::<f32>().unwrap(), &expected[..length], "{name} of {length}");
        }
    }
}

#[test]
fn sixteen_bit_floats_compute_in_f32_and_round_once() {
    let names = "sum prod mean var std logsumexp cumsum softmax log_softmax layer_norm rms_norm \
        sigmoid silu gelu softplus rsqrt";
    for dtype in [DType::F16, DType::BF16] {
        let x = of(&near_one(&[1500]), &format!("astype(x, {dtype})"));
        for name in names.split(' ') {
            let wide = of(&x, &format!("astype({name}(astype(x, f32)), {dtype})"));
            assert_eq!(of(&x, &format!("{name}(x)")).as_bytes(), wide.as_bytes(), "{name} {dtype}");
        }
    }
}

/// The reference is the textbook formula in f64, which has the range and the digits to spare.
#[test]
fn activations_are_accurate_wherever_the_result_is_normal() {
    let points: Vec<f32> = (-11_000..4000).map(|i| i as f32 * 0.010_007).collect();
    let x = Tensor::new(&[points.len()], &points).unwrap();
    let wide = of(&x, "astype(x, f64)");
    for (name, formula, most) in [
        ("sigmoid", "1 / (1 + exp(-x))", 4.0),
        ("silu", "x / (1 + exp(-x))", 5.0),
        ("softplus", "log1p(exp(x))", 4.0),
        ("gelu", "x * erfc(-x / sqrt(f64(2))) / 2", 10.0),
    ] {
        let (found, right) = (of(&x, &format!("{name}(x)")), of(&wide, formula));
        for ((found, right), x) in elements(&found).zip(elements(&right)).zip(&points) {
            let nearest = right.float().abs() as f32;
            let ulps =
                (found.float() - right.float()).abs() / f64::from(nearest.next_up() - nearest);
            assert!(!nearest.is_normal() || ulps <= most, "{name}({x}) is off by {ulps} ULP");
        }
    }
}

#[test]
fn compositions_reach_their_limits() {
    table(
        "sigmoid([-inf, -200, 0, 200, inf, nan]) => f32[6] 0.0 0.0 0.5 1.0 1.0 nan
         silu([-inf, -200, -0.0, 200, inf, nan]) => f32[6] -0.0 -0.0 -0.0 200.0 inf nan
         gelu([-inf, -200, 0, 3e38, inf, nan]) => f32[6] -0.0 -0.0 0.0 3e38 inf nan
         softplus([-inf, 200, inf, nan]) => f32[4] 0.0 200.0 inf nan
         softmax([1000, 1000, -inf]) => f32[3] 0.5 0.5 0.0
         log_softmax([0, -1000]) => f32[2] 0.0 -1000.0
         logsumexp([[1000, 0], [-inf, -inf], [inf, 1], [nan, 1]], axis=1) => f32[4] 1000.0 -inf inf nan
         layer_norm([1e7, 1e7 + 2], eps=0) => f32[2] -1.0 1.0",
        show,
    );
}

#[test]
fn the_norm_of_a_constant_row_is_zero() {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        for value in ["0.1", "12345.678", "-7e-30", "1e30", "-3.3e38"] {
            let value = if dtype == DType::F16 && value.contains("e3") { "65504" } else { value };
            for length in [1, 3, 1000, 4099] {
                let x = of(&near_one(&[1]), &format!("full([2, {length}], {value}, {dtype})"));
                let found = of(&x, "layer_norm(x)");
                assert!(elements(&found).all(|y| y.float() == 0.0), "{length} of {value} {dtype}");
            }
        }
    }
}

#[test]
fn the_norm_of_a_nearly_constant_row_is_accurate() {
    let x = of(&near_one(&[1000]), "12345.678 + (x - 1) / 10");
    let formula = "(f64(x) - mean(f64(x))) / sqrt(var(f64(x)) + 1e-5)";
    let error = of(&x, &format!("max(abs(layer_norm(x) - {formula}))"));
    assert!(error.as_slice::<f64>().unwrap()[0] < 1e-6, "{:?}", error.as_slice::<f64>());
}

#[test]
fn a_matrix_product_is_chains_of_fma_folded_in_pairs() {
    let chain =
        |(a, b): (&[f32], &[f32])| a.iter().zip(b).fold(-0f32, |t, (a, b)| a.mul_add(*b, t));
    let dot = |a: &[f32], b: &[f32]| {
        tree(&a.chunks(1024).zip(b.chunks(1024)).map(chain).collect::<Vec<_>>(), |a, b| a + b)
    };
    for length in LENGTHS {
        let x = near_one(&[2, 3, length]);
        let rows: Vec<&[f32]> = x.as_slice().unwrap().chunks(length).collect();
        let expected: Vec<f32> = (0..18).map(|i| dot(rows[i / 3], rows[3 + i % 3])).collect();
        let found = of(&x, "x @ x[1].T");
        assert_eq!((found.shape(), found.as_slice().unwrap()), (&[2, 3, 3][..], &expected[..]));
    }
}

#[test]
fn plain_numbers_have_the_precision_of_the_tensor_that_they_meet() {
    table(
        "f64(1) * sqrt(2) => f64[] 1.4142135623730951
         s = sqrt(2); f64(s) - f64(f32(s)) => f64[] 2.4203234305630872e-8
         f64(1) * (1 / n) => f64[] 0.2
         f64(1) * (0.1 * n * n ** 0.5) => f64[] 1.118033988749895
         f64(1) * -exp(log(0.5) / 2) ** 2 => f64[] -0.5000000000000001
         f64(1) * where(arange(2) < 1, 0.1, 0.2) => f64[2] 0.1 0.2
         f64(1) * asarray([[0.1, 0.2]]).T[1] => f64[1] 0.2
         f64(1) * arange(0, 0.15, 0.1) => f64[2] 0.0 0.1
         f64(1) * (ones(1) / 3) => f64[1] 0.3333333333333333
         f64(1) * full(1, 0.1) => f64[1] 0.1
         w = zeros(2); w[0] = 1 / n; f64(1) * w => f64[2] 0.2 0.0
         u = zeros(2, f64); u[0] = sqrt(2); u[1] += 1 / n; u => f64[2] 1.4142135623730951 0.2
         stack([f64(1), 1 / n]) => f64[2] 1.0 0.2
         full(1, 1 / n, dtype=\"float64\") => f64[1] 0.2
         sum([0.1, 0.1], dtype=f64) => f64[] 0.2
         matmul([0.1], ones(1, f64)) => f64[] 0.1
         layer_norm(f64([1, 3]), weight=0.1, eps=0) => f64[2] -0.1 0.1
         f64(0.2) == 1 / n => bool[] true",
        show,
    );
}

#[test]
fn plain_numbers_keep_their_type_and_a_stated_type_keeps_its_precision() {
    table(
        "sqrt(2) => f32[] 1.4142135
         1 / n => f32[] 0.2
         f16(1) * sqrt(2) => f32[] 1.4142135
         full_like(sqrt(2), f64(1)) => f32[] 1.0
         bitcast(sqrt(4), u32) => u32[] 1073741824
         f64(1) * sqrt(f32(2)) => f64[] 1.4142135381698608
         f64(1) * (f32(1) * sqrt(2)) => f64[] 1.4142135381698608
         f64(1) * full(1, 0.1, f32) => f64[1] 0.10000000149011612",
        show,
    );
}

#[test]
fn a_product_whose_parts_leave_the_range_is_accurate() {
    let x = of(&near_one(&[2000]), "x * where(arange(2000) % 2 == 0, 100, 0.01)");
    let factors = x.as_slice::<f32>().unwrap().iter().map(|&x| f64::from(x));
    assert!(of(&x, "prod(x, rescale=false)").as_slice::<f32>().unwrap()[0].is_nan());
    let ratio =
        f64::from(of(&x, "prod(x)").as_slice::<f32>().unwrap()[0]) / factors.product::<f64>();
    assert!((ratio - 1.0).abs() < 1e-4, "{ratio}");
}
