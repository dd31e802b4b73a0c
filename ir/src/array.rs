//! The elements of a constant tensor in a graph. They are shared, and read once: a model's weights
//! pass through many hash tables on their way to a device.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use half::{bf16, f16};
use rustc_hash::FxBuildHasher;

use crate::scalar::Scalar;
use crate::{DType, Element, Tensor};

/// The elements of an array literal, compared by their bits. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Array(pub Arc<Tensor>, u64);

impl Array {
    /// Takes the elements, making every NaN the one that the text form spells.
    pub fn new(mut tensor: Tensor) -> Array {
        match tensor.dtype() {
            DType::F16 => replace_nans(&mut tensor, f16::is_nan),
            DType::BF16 => replace_nans(&mut tensor, bf16::is_nan),
            DType::F32 => replace_nans(&mut tensor, f32::is_nan),
            DType::F64 => replace_nans(&mut tensor, f64::is_nan),
            _ => {}
        }
        let digest = FxBuildHasher.hash_one(tensor.as_bytes());
        Array(Arc::new(tensor), digest)
    }
}

fn replace_nans<T: Element>(tensor: &mut Tensor, is_nan: impl Fn(T) -> bool) {
    let elements = tensor.as_slice::<T>().expect("the tensor's own type");
    // With no early exit, this pass runs in vectors.
    if elements.iter().fold(false, |found, &x| found | is_nan(x)) {
        for i in 0..tensor.len() {
            Scalar::read(T::DTYPE, tensor.as_bytes(), i).canonical().write(tensor, i);
        }
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Array) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.1 == other.1 && self.0.as_bytes() == other.0.as_bytes())
    }
}

impl Eq for Array {}

impl Hash for Array {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.1.hash(state);
    }
}
