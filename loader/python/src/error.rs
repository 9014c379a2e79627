//! The loader's errors as exceptions.

use kernpack::ErrorKind;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(kernpack._errors, Error);
import_exception!(kernpack._errors, NoGpuError);
import_exception!(kernpack._errors, NoImageError);
import_exception!(kernpack._errors, NoJitLibraryError);
import_exception!(kernpack._errors, NotFoundError);
import_exception!(kernpack._errors, PackError);

pub(crate) fn exception(error: kernpack::Error) -> PyErr {
    let message = error.to_string();
    let exception = match error.kind() {
        _ if error.is_no_gpu() => NoGpuError::new_err(message),
        ErrorKind::NoImage => NoImageError::new_err(message),
        ErrorKind::NoJitLibrary => NoJitLibraryError::new_err(message),
        ErrorKind::NotFound => NotFoundError::new_err(message),
        ErrorKind::Damaged | ErrorKind::Unsupported | ErrorKind::WrongDigest => {
            PackError::new_err(message)
        }
        ErrorKind::InvalidArgument => PyValueError::new_err(message),
        ErrorKind::Io => PyOSError::new_err(message),
        _ => Error::new_err(message),
    };
    if let Some(code) = error.driver_code() {
        // The message has the code too, so a failure here loses little.
        _ = Python::attach(|py| exception.value(py).setattr("driver_code", code));
    }
    exception
}
