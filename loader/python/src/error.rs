//! The errors of the loader and the packer as exceptions.

use std::error::Error as _;
use std::io;
use std::path::PathBuf;

use kernpack::ErrorKind;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(kernpack._errors, CompileError);
import_exception!(kernpack._errors, Error);
import_exception!(kernpack._errors, NoGpuError);
import_exception!(kernpack._errors, NoImageError);
import_exception!(kernpack._errors, NoJitLibraryError);
import_exception!(kernpack._errors, NotFoundError);
import_exception!(kernpack._errors, PackError);
import_exception!(kernpack._errors, RefusedError);

/// The exception for an error of the loader.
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
        // The message has the code too, so little is lost if it cannot be set.
        _ = Python::attach(|py| exception.value(py).setattr("driver_code", code));
    }
    exception
}

/// The exception for an error of the packer.
pub(crate) fn packer_exception(error: kernpack_packer::Error) -> PyErr {
    use kernpack_packer::ErrorKind;
    let message = error.to_string();
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>());
    match (error.kind(), cause) {
        (ErrorKind::Compile | ErrorKind::NoCompiler, _) => CompileError::new_err(message),
        (ErrorKind::InvalidArgument, _) => PyValueError::new_err(message),
        // The kind chooses the subclass of `OSError`.
        (ErrorKind::Io, Some(cause)) => io::Error::new(cause.kind(), message).into(),
        (ErrorKind::Io, None) => PyOSError::new_err(message),
        _ => PackError::new_err(message),
    }
}

/// The exception for an error from opening the pack at `path`. If the system refused, this is what
/// Python's `open` would raise, such as `FileNotFoundError` with its `errno` and `filename`.
pub(crate) fn file_exception(error: kernpack::Error, path: PathBuf) -> PyErr {
    let Some(cause) = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>())
    else {
        return exception(error);
    };
    match cause.raw_os_error() {
        Some(code) => {
            let text = cause
                .to_string()
                .replace(&format!(" (os error {code})"), "");
            // `OSError` picks its subclass by the first argument, or on Windows by the last.
            PyOSError::new_err((code, text, path.into_os_string(), code))
        }
        // The path holds a NUL.
        None if cause.kind() == io::ErrorKind::InvalidInput => {
            PyValueError::new_err(error.to_string())
        }
        None => exception(error),
    }
}
