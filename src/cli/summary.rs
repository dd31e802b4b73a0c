//! Describes a tensor in a line or two: its type, shape and first elements, and where there are
//! more, statistics of them all.

use std::fmt;

use kfuse::{DType, Tensor};
use kfuse_ir::scalar::Scalar;

use crate::console::printable;

/// How many elements are shown.
const SHOWN: usize = 8;

pub struct Summary {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    first: [Option<Scalar>; SHOWN],
    /// How many elements it has seen, and how many of them were not NaN.
    all: usize,
    numbers: usize,
    min: Scalar,
    max: Scalar,
    sum: f64,
}

impl Summary {
    /// Of a tensor whose elements are yet to come.
    pub fn new(name: &str, dtype: DType, shape: Vec<usize>) -> Summary {
        let (name, min, max) = (printable(name), Scalar::highest(dtype), Scalar::lowest(dtype));
        Summary { name, dtype, shape, first: [None; SHOWN], all: 0, numbers: 0, min, max, sum: 0.0 }
    }

    pub fn of(name: &str, tensor: &Tensor) -> Summary {
        let mut summary = Summary::new(name, tensor.dtype(), tensor.shape().to_vec());
        summary.append(0, tensor);
        summary
    }

    /// Takes in the tensor's next piece along `axis`.
    pub fn append(&mut self, axis: usize, piece: &Tensor) {
        if piece.is_empty() {
            return;
        }
        let element = |index| Scalar::read(self.dtype, piece.as_bytes(), index);
        // The tensor goes along the axis once for each position on the axes before it.
        let runs: usize = self.shape[..axis].iter().product();
        let whole: usize = self.shape[axis..].iter().product();
        let (done, length) = (self.all / runs, piece.len() / runs);
        for (index, slot) in self.first.iter_mut().enumerate().take(runs * whole) {
            if let Some(at) = (index % whole).checked_sub(done).filter(|&at| at < length) {
                *slot = Some(element(index / whole * length + at));
            }
        }
        let less = |a: Scalar, b: Scalar| match self.dtype.is_float() {
            true => a.float() < b.float(),
            false => a.int() < b.int(),
        };
        for element in (0..piece.len()).map(element).filter(|element| !element.is_nan()) {
            self.min = if less(element, self.min) { element } else { self.min };
            self.max = if less(self.max, element) { element } else { self.max };
            self.numbers += 1;
            self.sum += element.float();
        }
        self.all += piece.len();
    }

    fn statistics(&self) -> String {
        let Summary { dtype, all, numbers, min, max, sum, .. } = *self;
        let mean = if dtype == DType::F64 { dtype } else { DType::F32 };
        let mean = Scalar::from_float(mean, sum / numbers as f64);
        match all - numbers {
            _ if dtype == DType::Bool => format!("{sum} of {all} true"),
            0 => format!("min {min}, max {max}, mean {mean}"),
            _ if numbers == 0 => "all NaN".to_owned(),
            nans => format!("min {min}, max {max}, mean {mean}, leaving out {nans} NaN"),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first: Vec<_> = self.first.iter().flatten().map(Scalar::to_string).collect();
        let first = first.join(", ");
        write!(f, "{}: {}{:?} = ", self.name, self.dtype, self.shape)?;
        if self.shape.is_empty() {
            write!(f, "{first}")
        } else if self.all <= SHOWN {
            write!(f, "[{first}]")
        } else {
            write!(f, "[{first}, ...]\n    {}", self.statistics())
        }
    }
}
