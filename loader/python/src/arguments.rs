//! The forms in which Python programs hold GPUs, versions and bytes.

use kernpack::Jit;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyBytes, PyMemoryView, PyString, PyTuple};

/// A GPU or a driver's version as text, given as a string, a whole number or a tuple of numbers.
///
/// A float is refused, since 12.10 and 12.1 would be the same.
pub(crate) struct Version(pub(crate) String);

/// A list of GPUs or targets as text, given as one [`Version`] or as an iterable of them.
pub(crate) struct List(pub(crate) String);

/// A GPU of this machine. It has no number if it is `torch.device("cuda")`, which is the current one.
pub(crate) struct DeviceNumber(pub(crate) Option<usize>);

pub(crate) struct JitPolicy(pub(crate) Jit);

/// The bytes of any buffer. All but `bytes` are copied, since they could change.
pub(crate) struct Buffer(pub(crate) PyBackedBytes);

fn wrong_type(expected: &str, found: &Bound<'_, PyAny>) -> PyErr {
    PyTypeError::new_err(format!("expected {expected}, not {found:?}"))
}

impl FromPyObject<'_, '_> for Version {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let text = if value.is_instance_of::<PyString>() {
            Some(value.extract()?)
        } else if value.is_instance_of::<PyTuple>() {
            let numbers = value.extract::<Vec<u32>>().ok();
            numbers.map(|numbers| Vec::from_iter(numbers.iter().map(u32::to_string)).join("."))
        } else {
            value.extract::<u32>().ok().map(|number| number.to_string())
        };
        (text.map(Self))
            .ok_or_else(|| wrong_type("a str, an int or a tuple such as (8, 6)", &value))
    }
}

impl FromPyObject<'_, '_> for List {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        // `(8, 6)` is one GPU, and `(80, 90)` is two.
        let is_capability = value
            .extract::<(u32, u32)>()
            .is_ok_and(|(_, minor)| minor < 10);
        let is_one = is_capability || value.is_instance_of::<PyString>();
        let Some(items) = value.try_iter().ok().filter(|_| !is_one) else {
            return Ok(Self(value.extract::<Version>()?.0));
        };
        let texts = items.map(|item| Ok(item?.extract::<Version>()?.0));
        Ok(Self(texts.collect::<PyResult<Vec<_>>>()?.join(",")))
    }
}

impl FromPyObject<'_, '_> for DeviceNumber {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let not_a_gpu = || PyValueError::new_err(format!("{:?} is not a GPU's number", &*value));
        let is_torchs_gpu = match value.getattr_opt("type")? {
            Some(kind) if kind.ne("cuda")? => return Err(not_a_gpu()),
            kind => kind.is_some(),
        };
        // PyTorch, cuda.core and CuPy each have a name of their own for the number.
        let number = match (
            is_torchs_gpu,
            value.getattr_opt("device_id")?,
            value.getattr_opt("id")?,
        ) {
            (true, ..) => value.getattr("index")?,
            (_, Some(number), _) | (_, _, Some(number)) => number,
            _ => value.to_owned(),
        };
        if number.is_instance_of::<PyBool>() {
            return Err(not_a_gpu());
        }
        let number = number.extract::<Option<i64>>()?.map(usize::try_from);
        Ok(Self(number.transpose().map_err(|_| not_a_gpu())?))
    }
}

impl FromPyObject<'_, '_> for JitPolicy {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match value.extract::<String>()?.as_str() {
            "allow" => Ok(Self(Jit::Allow)),
            "force" => Ok(Self(Jit::Force)),
            "disable" => Ok(Self(Jit::Disable)),
            other => Err(PyValueError::new_err(format!(
                "`jit` is \"allow\", \"force\" or \"disable\", not {other:?}"
            ))),
        }
    }
}

impl FromPyObject<'_, '_> for Buffer {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        // The stable ABI of Python 3.9 has no buffer protocol, so `memoryview` does the reading.
        let bytes = match value.is_instance_of::<PyBytes>() {
            true => value.to_owned(),
            false => PyMemoryView::from(&value)?.call_method0("tobytes")?,
        };
        Ok(Self(bytes.extract()?))
    }
}

/// Whether a value can be read but has no path, as a resource of a zipped package.
pub(crate) fn is_resource(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(value.hasattr("read_bytes")? && !value.hasattr("__fspath__")?)
}
