//! The tensors that a call reads: dense or strided, on the host or on a device.

use std::fmt;

use kfuse_ir::bind::Typed;
use kfuse_ir::{DType, Element, Error, ErrorKind, Result, Tensor, TensorView, byte_count};

use super::DeviceTensor;
use super::byte_range::{Axes, Base, ByteRange};

/// A borrowed tensor for a [`Call`](crate::Call) to read.
///
/// A [`TensorView`], a `&`[`Tensor`] and a `&`[`DeviceTensor`] convert to it.
#[derive(Clone)]
pub struct Source<'a> {
    dtype: DType,
    shape: Axes<usize>,
    /// In elements. Absent where they are dense and row-major.
    strides: Option<Axes<isize>>,
    /// From the element with the lowest address to the one with the highest.
    byte_range: ByteRange<'a>,
}

impl<'a> Source<'a> {
    /// Borrows `elements` as a dense tensor of the given shape.
    pub fn new<T: Element>(shape: &[usize], elements: &'a [T]) -> Result<Source<'a>> {
        kfuse_ir::check_length(T::DTYPE, shape, elements.len())?;
        Ok(Source::of_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements)))
    }

    /// The tensor in host memory whose element `[i, j, ...]` lies
    /// `i * strides[0] + j * strides[1] + ...` elements from `first`. It may be read-only.
    ///
    /// # Safety
    /// The elements must lie in one allocation that stays readable for `'a`. Nothing but the call
    /// may write them in that time.
    pub unsafe fn from_raw(
        dtype: DType,
        first: *const u8,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Source<'a>> {
        let (before, span) = reach(dtype, shape, strides)?;
        // SAFETY: the allocation holds the lowest and the highest element, and so all between.
        let byte_range = unsafe { ByteRange::on_host(first.cast_mut().wrapping_sub(before), span) };
        Ok(Source::strided(dtype, shape, strides, byte_range))
    }

    /// The tensor whose element `[i, j, ...]` is element
    /// `first + i * strides[0] + j * strides[1] + ...` of this one, counted in row-major order.
    /// Strides may be negative or 0. Kernels read it where it is.
    ///
    /// Fails if an element lies outside, or if this is a strided window itself.
    pub fn window(&self, first: usize, shape: &[usize], strides: &[isize]) -> Result<Source<'a>> {
        if self.strides.is_some() {
            return Err(invalid("a window must be taken from a dense tensor".to_owned()));
        }
        let (before, span) = reach(self.dtype, shape, strides)?;
        let start = first.checked_mul(self.dtype.bytes()).and_then(|at| at.checked_sub(before));
        let byte_range = match span {
            0 => self.byte_range.part(0, 0),
            _ => start.and_then(|start| self.byte_range.part(start, span)),
        };
        let byte_range = byte_range.ok_or_else(|| {
            invalid(format!(
                "a window of shape {shape:?} with strides {strides:?} from element {first} \
                 reaches outside {self:?}"
            ))
        })?;
        Ok(Source::strided(self.dtype, shape, strides, byte_range))
    }

    fn of_bytes(dtype: DType, shape: &[usize], bytes: &'a [u8]) -> Source<'a> {
        // SAFETY: the bytes are borrowed for `'a`, and a source is only read.
        let byte_range = unsafe { ByteRange::on_host(bytes.as_ptr().cast_mut(), bytes.len()) };
        Source::dense(dtype, shape, byte_range)
    }

    pub(super) fn dense(dtype: DType, shape: &[usize], byte_range: ByteRange<'a>) -> Source<'a> {
        Source { dtype, shape: shape.into(), strides: None, byte_range }
    }

    fn strided(
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        byte_range: ByteRange<'a>,
    ) -> Self {
        // No step is ever taken along an axis of one element.
        let strides = shape.iter().zip(strides).map(|(&n, &stride)| if n > 1 { stride } else { 0 });
        let mut steps = shape.iter().zip(strides.clone()).rev().filter(|axis| *axis.0 > 1);
        let is_dense = byte_range.bytes == 0
            || (steps.try_fold(1, |dense, (&n, stride)| {
                (usize::try_from(stride) == Ok(dense)).then(|| dense * n)
            }))
            .is_some();
        Source {
            dtype,
            shape: shape.into(),
            strides: (!is_dense).then(|| strides.collect()),
            byte_range,
        }
    }

    pub(crate) fn strides(&self) -> Option<&[isize]> {
        self.strides.as_deref()
    }

    pub(crate) fn byte_range(&self) -> ByteRange<'a> {
        self.byte_range
    }

    /// Its elements, if they are dense and in host memory.
    pub(crate) fn on_host(&self) -> Option<TensorView<'_>> {
        let (Base::Host(start), None, bytes @ 1..) =
            (self.byte_range.base, &self.strides, self.byte_range.bytes)
        else {
            return None;
        };
        // SAFETY: a dense tensor's elements are these bytes, which are valid for `'a`.
        let bytes = unsafe { std::slice::from_raw_parts(start.0, bytes) };
        TensorView::from_bytes(self.dtype, &self.shape, bytes).ok()
    }

    /// Whether it is in host memory, and most of its range is gaps between its elements.
    pub(super) fn is_sparse_on_host(&self) -> bool {
        let dense = byte_count(self.dtype, &self.shape).unwrap_or(usize::MAX);
        self.byte_range.device().is_none() && self.byte_range.bytes / 2 > dense
    }

    /// A dense copy, if it is strided and in host memory.
    pub(super) fn packed(&self) -> Option<Result<Tensor>> {
        let (Base::Host(lowest), Some(strides)) = (self.byte_range.base, &self.strides) else {
            return None;
        };
        let (shape, size) = (&self.shape, self.dtype.bytes());
        let (outer, run) = match strides.last() {
            Some(1) => (shape.len() - 1, shape[shape.len() - 1] * size),
            _ => (shape.len(), size),
        };
        Some(Tensor::from_bytes_with(self.dtype, shape, |bytes| {
            let mut from = lowest.0.wrapping_add(reach(self.dtype, shape, strides)?.0);
            let mut at = vec![0; outer];
            for to in bytes.chunks_exact_mut(run) {
                // SAFETY: `from` is the first of a run of elements, which are valid for `'a`.
                unsafe { from.copy_to_nonoverlapping(to.as_mut_ptr(), run) };
                for axis in (0..outer).rev() {
                    at[axis] = (at[axis] + 1) % shape[axis];
                    let steps = if at[axis] > 0 { 1 } else { 1 - shape[axis] as isize };
                    from = from.wrapping_offset(steps * strides[axis] * size as isize);
                    if at[axis] > 0 {
                        break;
                    }
                }
            }
            Ok(())
        }))
    }
}

/// How many bytes of a strided tensor lie before its first element, and how many it spans.
fn reach(dtype: DType, shape: &[usize], strides: &[isize]) -> Result<(usize, usize)> {
    if shape.len() != strides.len() {
        return Err(invalid(format!("shape {shape:?} and strides {strides:?} differ in length")));
    } else if byte_count(dtype, shape)? == 0 {
        return Ok((0, 0));
    }
    let mut axes = shape.iter().zip(strides);
    let sums = axes.try_fold((0usize, dtype.bytes()), |(before, span), (&n, &stride)| {
        let bytes = (n - 1).checked_mul(stride.unsigned_abs())?.checked_mul(dtype.bytes())?;
        let span = span.checked_add(bytes).filter(|&span| isize::try_from(span).is_ok())?;
        Some((if stride < 0 { before + bytes } else { before }, span))
    });
    sums.ok_or_else(|| invalid(format!("strides {strides:?} reach too far to address")))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

impl<'a> From<TensorView<'a>> for Source<'a> {
    fn from(view: TensorView<'a>) -> Self {
        Source::of_bytes(view.dtype(), view.shape(), view.as_bytes())
    }
}

impl<'a> From<&'a Tensor> for Source<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Source::of_bytes(tensor.dtype(), tensor.shape(), tensor.as_bytes())
    }
}

impl<'a> From<&'a DeviceTensor> for Source<'a> {
    fn from(tensor: &'a DeviceTensor) -> Self {
        Source::dense(tensor.dtype(), tensor.shape(), tensor.byte_range())
    }
}

impl Typed for Source<'_> {
    fn signature(&self) -> (DType, &[usize]) {
        (self.dtype, &self.shape)
    }
}

impl fmt::Debug for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
