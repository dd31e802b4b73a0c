//! Describes a tensor in a line or two.

use kfuse::{DType, Tensor};
use kfuse_ir::scalar::Scalar;

/// How many elements are shown.
const SHOWN: usize = 8;

/// Its type, shape and first elements, and where there are more, statistics of them all.
pub fn summary(name: &str, tensor: &Tensor) -> String {
    let element = |index| Scalar::read(tensor.dtype(), tensor.as_bytes(), index);
    let elements = (0..tensor.len()).map(element);
    let first: Vec<_> = elements.clone().take(SHOWN).map(|value| value.to_string()).collect();
    let (head, first) = (format!("{name}: {tensor:?}"), first.join(", "));
    if tensor.shape().is_empty() {
        format!("{head} = {first}")
    } else if tensor.len() <= SHOWN {
        format!("{head} = [{first}]")
    } else {
        format!("{head} = [{first}, ...]\n    {}", statistics(tensor.dtype(), elements))
    }
}

fn statistics(dtype: DType, elements: impl ExactSizeIterator<Item = Scalar>) -> String {
    let less = |a: Scalar, b: Scalar| match dtype.is_float() {
        true => a.float() < b.float(),
        false => a.int() < b.int(),
    };
    let (mut min, mut max) = (Scalar::highest(dtype), Scalar::lowest(dtype));
    let (all, mut numbers, mut sum) = (elements.len(), 0, 0.0);
    for element in elements.filter(|element| !element.is_nan()) {
        min = if less(element, min) { element } else { min };
        max = if less(max, element) { element } else { max };
        numbers += 1;
        sum += element.float();
    }
    let mean = if dtype == DType::F64 { dtype } else { DType::F32 };
    let mean = Scalar::from_float(mean, sum / numbers as f64);
    match all - numbers {
        _ if dtype == DType::Bool => format!("{sum} of {all} true"),
        0 => format!("min {min}, max {max}, mean {mean}"),
        _ if numbers == 0 => "all NaN".to_owned(),
        nans => format!("min {min}, max {max}, mean {mean}, leaving out {nans} NaN"),
    }
}
