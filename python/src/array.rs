//! NumPy's arrays as the library's tensors, and back, with no copy. All of the crate's `unsafe`.
//!
//! As with NumPy's own functions, a thread that changes an array while a call uses it gets
//! unspecified elements.

use std::ffi::c_int;
use std::ops::Range;
use std::ptr;

use kfuse::{DType, Destination, Inputs, Outputs, Source, Tensor, TensorView};
use kfuse_ir::bind::Typed;
use numpy::npyffi::{self, NPY_ARRAY_ALIGNED, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::invalid;

/// An array whose memory stays where it is while this lives, and can be used without the GIL.
pub struct Array {
    _owner: Py<PyUntypedArray>,
    dtype: DType,
    first: *mut u8,
    shape: Vec<usize>,
    /// In elements.
    strides: Vec<isize>,
    dense: bool,
    writable: bool,
}

// SAFETY: the pointer is to memory that `_owner` keeps alive, and that belongs to no one thread.
unsafe impl Send for Array {}
// SAFETY: as above, and no method changes an `Array`.
unsafe impl Sync for Array {}

/// NumPy's dtype for each of the library's types.
fn dtypes(py: Python<'_>) -> PyResult<&[(DType, Py<PyArrayDescr>)]> {
    static DTYPES: PyOnceLock<Vec<(DType, Py<PyArrayDescr>)>> = PyOnceLock::new();
    let all = DTYPES.get_or_try_init(py, || {
        // It tells NumPy about `bfloat16`.
        py.import("ml_dtypes")?;
        let find =
            |&dtype: &DType| Ok((dtype, PyArrayDescr::new(py, dtype.numpy_name())?.unbind()));
        DType::ALL.iter().map(find).collect::<PyResult<_>>()
    })?;
    Ok(all)
}

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Array> {
        let (py, array) = (object.py(), object.cast::<PyUntypedArray>()?);
        let (given, known) = (array.dtype(), dtypes(py)?);
        let found = (known.iter().find(|(_, descr)| given.is(descr)))
            .or_else(|| known.iter().find(|(_, descr)| given.is_equiv_to(descr.bind(py))));
        // SAFETY: the object is an array, and the GIL is held.
        let (first, flags) = unsafe {
            let raw = &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr());
            (raw.data.cast(), raw.flags)
        };
        // Where a type's alignment is less than its size, an aligned step may be part of an element.
        let mut steps = array.shape().iter().zip(array.strides()).filter(|axis| *axis.0 > 1);
        let is_aligned = flags & NPY_ARRAY_ALIGNED != 0
            && (array.is_empty()
                || steps.all(|axis| axis.1.unsigned_abs().is_multiple_of(given.itemsize())));
        let Some(&(dtype, _)) = found.filter(|_| is_aligned) else {
            return Err(PyTypeError::new_err(format!("cannot use this array of {given} in place")));
        };
        Ok(Array {
            dtype,
            first,
            shape: array.shape().to_vec(),
            strides: array.strides().iter().map(|step| step / dtype.bytes() as isize).collect(),
            dense: array.is_c_contiguous(),
            writable: flags & NPY_ARRAY_WRITEABLE != 0,
            _owner: array.to_owned().unbind(),
        })
    }
}

impl Typed for Array {
    fn signature(&self) -> (DType, &[usize]) {
        (self.dtype, &self.shape)
    }
}

impl Array {
    pub fn source(&self) -> kfuse::Result<Source<'_>> {
        // SAFETY: NumPy vouches for the aligned elements at these strides, and `self` holds them.
        unsafe { Source::from_raw(self.dtype, self.first, &self.shape, &self.strides) }
    }

    pub fn destination(&self) -> kfuse::Result<Destination<'_>> {
        if !(self.dense && self.writable) {
            return Err(invalid("an array to write into must be writable and C-contiguous"));
        }
        // SAFETY: as for `source`, and the elements are dense and may be written.
        unsafe { Destination::from_raw(self.dtype, self.first, &self.shape) }
    }

    pub fn view(&self) -> kfuse::Result<TensorView<'_>> {
        let bytes = match self.extent().len() {
            0 => &[],
            // SAFETY: a dense array's elements are these bytes, and `self` holds them.
            length if self.dense => unsafe { std::slice::from_raw_parts(self.first, length) },
            _ => return Err(invalid("the array must be C-contiguous")),
        };
        TensorView::from_bytes(self.dtype, &self.shape, bytes)
    }

    /// The addresses from its lowest byte to its highest.
    fn extent(&self) -> Range<usize> {
        if self.shape.contains(&0) {
            return 0..0;
        }
        let (first, bytes) = (self.first.addr(), self.dtype.bytes());
        let reaches = (self.shape.iter().zip(&self.strides))
            .map(|(&length, stride)| (length as isize - 1) * stride * bytes as isize);
        let (down, up) = reaches.fold((0, 0), |(down, up), by| (down + by.min(0), up + by.max(0)));
        first.wrapping_add_signed(down)..first.wrapping_add_signed(up) + bytes
    }
}

/// Each pair of positions in `left` and in `right` whose arrays may share memory.
#[pyfunction]
pub fn overlaps(left: Vec<Array>, right: Vec<Array>) -> Vec<(usize, usize)> {
    let right: Vec<_> = right.iter().map(Array::extent).collect();
    let pairs = left.iter().map(Array::extent).enumerate().flat_map(|(i, a)| {
        let meets = move |(_, b): &(usize, &Range<usize>)| a.start < b.end && b.start < a.end;
        right.iter().enumerate().filter(meets).map(move |(j, _)| (i, j))
    });
    pairs.collect()
}

/// The inputs of a call that takes only dense arrays.
pub fn views<'a>(
    arrays: &'a [(String, Array)],
    sizes: &[(String, usize)],
) -> kfuse::Result<Inputs<TensorView<'a>>> {
    let views = arrays.iter().map(|(name, array)| Ok((name, array.view()?)));
    Ok(sized(views.collect::<kfuse::Result<_>>()?, sizes))
}

pub fn sized<T>(inputs: Inputs<T>, sizes: &[(String, usize)]) -> Inputs<T> {
    sizes.iter().fold(inputs, |all, (name, value)| all.size(name, *value))
}

/// Holds a result's memory, which goes back to the device's pool when its last array is gone.
#[pyclass(frozen, module = "kfuse._core")]
struct Memory {
    _tensor: Tensor,
}

pub fn to_numpy(py: Python<'_>, mut tensor: Tensor) -> PyResult<Py<PyAny>> {
    let descr = dtypes(py)?.iter().find(|(dtype, _)| *dtype == tensor.dtype());
    let descr = descr.expect("every type has a dtype").1.bind(py).clone();
    let mut shape: Vec<_> = tensor.shape().iter().map(|&n| n as npyffi::npy_intp).collect();
    let first = tensor.as_mut_ptr();
    let owner = Py::new(py, Memory { _tensor: tensor })?;
    // SAFETY: the elements are dense and aligned, and do not move with the tensor, which the array
    // holds as its base. Both calls take over the reference that they are given.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_mut_ptr(),
            ptr::null_mut(),
            first.cast(),
            NPY_ARRAY_WRITEABLE,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array.unbind()),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// Results by name, as Python gets them.
pub type Results = Vec<(String, Py<PyAny>)>;

pub fn results(py: Python<'_>, outputs: Outputs) -> PyResult<Results> {
    outputs.into_iter().map(|(name, tensor)| Ok((name, to_numpy(py, tensor)?))).collect()
}
