//! Taking C's arguments, and keeping panics out of C.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use crate::status::{Failure, Status};

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// Runs the body of a call, and turns its error or panic into a status.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => Status::KernpackOk,
        Ok(Err(failure)) => failure.report(),
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str);
            let cause = cause.or_else(|| panic.downcast_ref::<&str>().copied());
            Failure {
                status: Status::KernpackInternalError,
                message: format!("a bug in kernpack: {}", cause.unwrap_or("unknown cause")),
                driver_code: None,
            }
            .report()
        }
    }
}

/// Runs the body of a call that makes a handle, and stores that or NULL in `out`.
pub(crate) unsafe fn create<T>(out: *mut *mut T, body: impl FnOnce() -> Result<T>) -> Status {
    guard(|| {
        // SAFETY: the contract.
        let out = unsafe { output(out, "out") }?.write(std::ptr::null_mut());
        *out = Box::into_raw(Box::new(body()?));
        Ok(())
    })
}

/// Frees a handle that [`create`] made.
pub(crate) unsafe fn free<T>(handle: *mut T) {
    guard(|| {
        // SAFETY: the contract.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    });
}

pub(crate) fn null(name: &str) -> Failure {
    Failure::invalid(format!("the argument `{name}` is NULL"))
}

pub(crate) unsafe fn handle<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the contract.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

pub(crate) unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the contract.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null(name))
}

pub(crate) unsafe fn optional_text<'a>(
    pointer: *const c_char,
    name: &str,
) -> Result<Option<&'a str>> {
    // SAFETY: the contract.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose()
        .map_err(|_| Failure::invalid(format!("the argument `{name}` is not UTF-8")))
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the contract.
    unsafe { optional_text(pointer, name) }?.ok_or_else(|| null(name))
}

/// A path, which on Unix is any bytes.
pub(crate) unsafe fn file_path<'a>(pointer: *const c_char) -> Result<&'a Path> {
    #[cfg(unix)]
    if !pointer.is_null() {
        use std::os::unix::ffi::OsStrExt;
        // SAFETY: the contract.
        let bytes = unsafe { CStr::from_ptr(pointer) }.to_bytes();
        return Ok(std::ffi::OsStr::from_bytes(bytes).as_ref());
    }
    // SAFETY: the contract.
    unsafe { text(pointer, "path") }.map(Path::new)
}

/// Text for C, with any NUL spelt out.
pub(crate) fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_a_message() {
        let status = guard(|| panic!("index out of range"));
        assert!(matches!(status, Status::KernpackInternalError));
        // SAFETY: the message is a C string, and no other call fails meanwhile.
        let message = unsafe { CStr::from_ptr(crate::kernpack_last_error()) };
        assert_eq!(message, c"a bug in kernpack: index out of range");
    }
}
