//! Compares results with the interpreter's, bit for bit. Any NaN equals any NaN.

use kfuse::Tensor;
use kfuse_ir::scalar::Scalar;

/// How two results differ, if they do.
pub fn difference(got: &Tensor, wanted: &Tensor) -> Option<String> {
    if (got.dtype(), got.shape()) != (wanted.dtype(), wanted.shape()) {
        return Some(format!("differs: the kernels gave {got:?}"));
    }
    let element = |tensor: &Tensor, index| Scalar::read(tensor.dtype(), tensor.as_bytes(), index);
    let mut differing = (0..got.len()).filter(|&i| !element(got, i).same(element(wanted, i)));
    let first = differing.next()?;
    let show = |tensor| {
        let (value, digits) = (element(tensor, first), 2 * got.dtype().bytes());
        format!("{value} (0x{:0digits$x})", value.bits())
    };
    Some(format!(
        "differs in {} of {} elements, first at {:?}\n    kernels     {}\n    interpreter {}",
        1 + differing.count(),
        got.len(),
        position(first, got.shape()),
        show(got),
        show(wanted),
    ))
}

/// The subscripts of the element with this row-major index.
fn position(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut position = vec![0; shape.len()];
    for (subscript, length) in position.iter_mut().zip(shape).rev() {
        (*subscript, index) = (index % length, index / length);
    }
    position
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matrix(elements: [f32; 6]) -> Tensor {
        Tensor::new(&[2, 3], &elements).unwrap()
    }

    #[test]
    fn a_difference_has_its_count_position_values_and_bits() {
        let got = matrix([1.0, 2.0, 3.0, -0.0, 5.0, f32::NAN]);
        let wanted = matrix([1.0, 2.0, 3.0, 0.0, 5.0, 6.0]);
        let expected = "differs in 2 of 6 elements, first at [1, 0]
    kernels     -0.0 (0x80000000)
    interpreter 0.0 (0x00000000)";
        assert_eq!(difference(&got, &wanted).as_deref(), Some(expected));
    }

    #[test]
    fn any_nan_equals_any_nan() {
        let other = f32::from_bits(0xffc0_0001);
        assert_eq!(difference(&matrix([other; 6]), &matrix([f32::NAN; 6])), None);
    }

    #[test]
    fn another_shape_is_a_difference() {
        let flat = Tensor::new(&[6], &[0f32; 6]).unwrap();
        assert_eq!(
            difference(&flat, &matrix([0.0; 6])).unwrap(),
            "differs: the kernels gave f32[6]"
        );
    }
}
