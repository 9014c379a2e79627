//! The driver's entry points and constants, as `cuda.h` declares them.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem;

use libloading::Library;

/// A `CUresult`.
pub(crate) type CuResult = c_uint;
/// A `CUcontext`, `CUmodule`, `CUlibrary`, `CUfunction` or `CUkernel`.
pub(crate) type Handle = *mut c_void;

/// The values of `CUresult` that the loader treats specially.
pub(crate) mod result {
    use super::CuResult;

    pub(crate) const SUCCESS: CuResult = 0;
    pub(crate) const STUB_LIBRARY: CuResult = 34;
    pub(crate) const NO_DEVICE: CuResult = 100;
    pub(crate) const INVALID_IMAGE: CuResult = 200;
    pub(crate) const NO_BINARY_FOR_GPU: CuResult = 209;
    pub(crate) const INVALID_PTX: CuResult = 218;
    pub(crate) const JIT_COMPILER_NOT_FOUND: CuResult = 221;
    pub(crate) const UNSUPPORTED_PTX_VERSION: CuResult = 222;
    pub(crate) const JIT_COMPILATION_DISABLED: CuResult = 223;
    pub(crate) const UNSUPPORTED_DEVSIDE_SYNC: CuResult = 225;
    pub(crate) const INSUFFICIENT_LOADER_VERSION: CuResult = 227;
    pub(crate) const INVALID_SOURCE: CuResult = 300;
    pub(crate) const SHARED_OBJECT_SYMBOL_NOT_FOUND: CuResult = 302;
    pub(crate) const SHARED_OBJECT_INIT_FAILED: CuResult = 303;
    pub(crate) const NOT_FOUND: CuResult = 500;
}

pub(super) const ATTRIBUTE_CAPABILITY_MAJOR: c_int = 75;
pub(super) const ATTRIBUTE_CAPABILITY_MINOR: c_int = 76;
pub(super) const JIT_ERROR_LOG_BUFFER: c_int = 5;
pub(super) const JIT_ERROR_LOG_BUFFER_SIZE: c_int = 6;

/// An entry point of any type.
type Address = unsafe extern "system" fn();

/// Finds the first of `symbols` that the library exports. The error is the preferred symbol's name.
fn look_up(library: &Library, symbols: &[&'static str]) -> Result<Address, &'static str> {
    // SAFETY: each symbol names a function, so it has the layout of `Address`. It is only called
    // after it has been cast to its real type.
    let get = |&symbol| unsafe { library.get::<Address>(symbol) }.ok();
    symbols
        .iter()
        .find_map(get)
        .map(|found| *found)
        .ok_or(symbols[0])
}

/// Declares a table of entry points, each with its symbols from the preferred one to the oldest.
macro_rules! entry_points {
    ($(#[$doc:meta])* $table:ident { $($field:ident = [$($symbol:literal),+] ($($argument:ty),*);)+ }) => {
        $(#[$doc])*
        pub(super) struct $table {
            $(pub(super) $field: unsafe extern "system" fn($($argument),*) -> CuResult,)+
        }

        impl $table {
            /// Looks all of them up, or names the first that is missing.
            ///
            /// The entry points may only be called while `library` is open.
            pub(super) fn find(library: &Library) -> Result<Self, &'static str> {
                Ok(Self {$($field: {
                    let found = look_up(library, &[$($symbol),+])?;
                    // SAFETY: both types are function pointers, and the field's signature is the one
                    // that `cuda.h` declares for each of its symbols.
                    unsafe { mem::transmute::<Address, unsafe extern "system" fn($($argument),*) -> CuResult>(found) }
                },)+})
            }
        }
    };
}

entry_points! {
    /// The calls that every driver since CUDA 7.0 has.
    Core {
        init = ["cuInit"] (c_uint);
        driver_version = ["cuDriverGetVersion"] (*mut c_int);
        error_name = ["cuGetErrorName"] (CuResult, *mut *const c_char);
        device_count = ["cuDeviceGetCount"] (*mut c_int);
        device_get = ["cuDeviceGet"] (*mut c_int, c_int);
        device_name = ["cuDeviceGetName"] (*mut c_char, c_int, c_int);
        device_attribute = ["cuDeviceGetAttribute"] (*mut c_int, c_int, c_int);
        primary_retain = ["cuDevicePrimaryCtxRetain"] (*mut Handle, c_int);
        primary_release = ["cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease"] (c_int);
        context_current = ["cuCtxGetCurrent"] (*mut Handle);
        context_device = ["cuCtxGetDevice"] (*mut c_int);
        context_push = ["cuCtxPushCurrent_v2"] (Handle);
        context_pop = ["cuCtxPopCurrent_v2"] (*mut Handle);
        module_load = ["cuModuleLoadData"] (*mut Handle, *const c_void);
        module_load_with = ["cuModuleLoadDataEx"] (*mut Handle, *const c_void, c_uint, *mut c_int, *mut *mut c_void);
        module_unload = ["cuModuleUnload"] (Handle);
        module_function = ["cuModuleGetFunction"] (*mut Handle, Handle, *const c_char);
        module_variable = ["cuModuleGetGlobal_v2"] (*mut u64, *mut usize, Handle, *const c_char);
    }
}

entry_points! {
    /// The call that tells whether a primary context exists, without making it.
    PrimaryState {
        get = ["cuDevicePrimaryCtxGetState"] (c_int, *mut c_uint, *mut c_int);
    }
}

entry_points! {
    /// The library calls of CUDA 12.0.
    Libraries {
        load = ["cuLibraryLoadData"] (*mut Handle, *const c_void, *mut c_int, *mut *mut c_void, c_uint, *mut c_int, *mut *mut c_void, c_uint);
        module = ["cuLibraryGetModule"] (*mut Handle, Handle);
        kernel = ["cuLibraryGetKernel"] (*mut Handle, Handle, *const c_char);
        unload = ["cuLibraryUnload"] (Handle);
    }
}
