//! `CUresult`.

use std::ffi::CStr;

pub(crate) type Result<T = ()> = std::result::Result<T, Status>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Status(pub(crate) u32);

macro_rules! statuses {
    ($($code:literal $name:ident $text:literal)*) => {
        #[allow(dead_code, reason = "some codes come only from the settings")]
        impl Status {
            $(pub(crate) const $name: Self = Self($code);)*
        }

        /// Each failure's code, name and description.
        const ERRORS: &[(u32, &str, &CStr)] =
            &[$(($code, concat!("CUDA_ERROR_", stringify!($name), "\0"), $text)),*];
    };
}

statuses! {
    1 INVALID_VALUE c"invalid argument"
    2 OUT_OF_MEMORY c"out of memory"
    3 NOT_INITIALIZED c"initialization error"
    34 STUB_LIBRARY c"CUDA driver is a stub library"
    46 DEVICE_UNAVAILABLE c"CUDA-capable device(s) is/are busy or unavailable"
    100 NO_DEVICE c"no CUDA-capable device is detected"
    101 INVALID_DEVICE c"invalid device ordinal"
    200 INVALID_IMAGE c"device kernel image is invalid"
    201 INVALID_CONTEXT c"invalid device context"
    209 NO_BINARY_FOR_GPU c"no kernel image is available for execution on the device"
    218 INVALID_PTX c"a PTX JIT compilation failed"
    221 JIT_COMPILER_NOT_FOUND c"PTX JIT compiler library not found"
    222 UNSUPPORTED_PTX_VERSION c"the provided PTX was compiled with an unsupported toolchain."
    223 JIT_COMPILATION_DISABLED c"PTX JIT compilation was disabled"
    400 INVALID_HANDLE c"invalid resource handle"
    500 NOT_FOUND c"named symbol not found"
    700 ILLEGAL_ADDRESS c"an illegal memory access was encountered"
    709 CONTEXT_IS_DESTROYED c"context is destroyed"
    800 NOT_PERMITTED c"operation not permitted"
    801 NOT_SUPPORTED c"operation not supported"
    803 SYSTEM_DRIVER_MISMATCH c"system has unsupported display driver / cuda driver combination"
    999 UNKNOWN c"unknown error"
}

impl Status {
    pub(crate) const SUCCESS: Self = Self(0);

    pub(crate) fn of<T>(result: &Result<T>) -> Self {
        result.as_ref().err().copied().unwrap_or(Self::SUCCESS)
    }

    /// The name and the description.
    pub(crate) fn words(self) -> Option<(&'static CStr, &'static CStr)> {
        if self == Self::SUCCESS {
            return Some((c"CUDA_SUCCESS", c"no error"));
        }
        let (_, name, text) = ERRORS.iter().find(|row| row.0 == self.0)?;
        Some((CStr::from_bytes_with_nul(name.as_bytes()).ok()?, text))
    }
}

/// A failed load, with the JIT's error log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) status: Status,
    pub(crate) log: String,
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let log = String::new();
        Self { status, log }
    }
}
