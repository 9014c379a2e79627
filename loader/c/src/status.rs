//! Status codes and their messages.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_uint};

use kernpack::ErrorKind;

use crate::c_string;

/// The outcome of a call. Later releases may add codes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum Status {
    /// Success.
    KernpackOk = 0,
    /// No NVIDIA driver library was found.
    KernpackNoDriver = 1,
    /// The library that was found is the toolkit's stub, which is only for linking.
    KernpackStubDriver = 2,
    /// The driver cannot start, sees no GPU, or does not see the one asked for.
    KernpackNoGpu = 3,
    /// Only PTX fits, and the driver's JIT compiler library is missing.
    KernpackNoJitLibrary = 4,
    /// No image of the module fits, or the driver refused every image that fits.
    KernpackNoImage = 5,
    /// The pack is cut off or changed, or is not a pack.
    KernpackDamaged = 6,
    /// The pack needs a newer release of this library, or is past a limit.
    KernpackUnsupported = 7,
    /// The pack's digest is not the pinned one.
    KernpackWrongDigest = 8,
    /// No module, kernel or variable has that name, or several have it.
    KernpackNotFound = 9,
    /// An argument is NULL or makes no sense.
    KernpackInvalidArgument = 10,
    /// The pack's file could not be read.
    KernpackIoError = 11,
    /// The driver failed for another reason, such as lack of memory.
    KernpackDriverError = 12,
    /// A bug in this library.
    KernpackInternalError = 13,
}

/// Why a call failed: its status, and what the `kernpack_last_` functions will tell.
pub(crate) struct Failure {
    pub(crate) status: Status,
    pub(crate) message: String,
    pub(crate) driver_code: Option<u32>,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static LAST_DRIVER_CODE: Cell<u32> = const { Cell::new(0) };
}

impl Failure {
    pub(crate) fn invalid(message: String) -> Self {
        Self {
            status: Status::KernpackInvalidArgument,
            message,
            driver_code: None,
        }
    }

    /// Makes this the thread's last failure, and returns its status.
    pub(crate) fn report(self) -> Status {
        // A thread that is exiting has no storage left, and gets only the status.
        _ = LAST_ERROR.try_with(|last| last.replace(c_string(&self.message)));
        LAST_DRIVER_CODE.set(self.driver_code.unwrap_or(0));
        self.status
    }
}

impl From<kernpack::Error> for Failure {
    fn from(error: kernpack::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::NoDriver => Status::KernpackNoDriver,
            ErrorKind::StubDriver => Status::KernpackStubDriver,
            ErrorKind::NoGpu => Status::KernpackNoGpu,
            ErrorKind::NoJitLibrary => Status::KernpackNoJitLibrary,
            ErrorKind::NoImage => Status::KernpackNoImage,
            ErrorKind::Damaged => Status::KernpackDamaged,
            ErrorKind::Unsupported => Status::KernpackUnsupported,
            ErrorKind::WrongDigest => Status::KernpackWrongDigest,
            ErrorKind::NotFound => Status::KernpackNotFound,
            ErrorKind::InvalidArgument => Status::KernpackInvalidArgument,
            ErrorKind::Io => Status::KernpackIoError,
            ErrorKind::Driver => Status::KernpackDriverError,
            _ => Status::KernpackInternalError,
        };
        Self {
            status,
            message: error.to_string(),
            driver_code: error.driver_code(),
        }
    }
}

/// The message of this thread's last failed call, never NULL. It stays valid until another call
/// fails on this thread.
///
/// It may span several lines, which say what was found, what was needed, and what to do.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_last_error() -> *const c_char {
    LAST_ERROR
        .try_with(|last| last.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}

/// The CUresult behind this thread's last failed call, or 0 if the driver gave none.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_last_driver_code() -> c_uint {
    LAST_DRIVER_CODE.get()
}

/// The release of this library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
