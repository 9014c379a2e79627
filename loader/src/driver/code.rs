//! Code that the driver has loaded.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr;
use std::sync::Arc;

use super::sys::{self, Handle};
use super::{Context, Driver, result, text_of};
use crate::{Rejection, Result};

const LOG_LEN: usize = 16 << 10;

/// A `CUmodule`, with the `CUlibrary` that owns it if there is one.
#[derive(Debug)]
pub(crate) struct LoadedCode {
    module: Handle,
    library: Handle,
    context: Arc<Context>,
    /// The driver is not documented to be done with these when the load returns.
    jit: Option<Box<JitOptions>>,
}

/// A `CUfunction`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Function(pub(crate) Handle);

// SAFETY: the driver lets any thread use any module, and nothing here touches `jit` after loading.
unsafe impl Send for LoadedCode {}
// SAFETY: as above.
unsafe impl Sync for LoadedCode {}
// SAFETY: the driver lets any thread use any function.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

/// The options that make the JIT compiler write its errors into `log`.
#[derive(Debug)]
struct JitOptions {
    keys: [c_int; 2],
    values: [*mut c_void; 2],
    log: Vec<u8>,
}

impl JitOptions {
    fn new() -> Box<Self> {
        let mut log = vec![0; LOG_LEN];
        let values = [
            log.as_mut_ptr().cast(),
            ptr::without_provenance_mut(LOG_LEN),
        ];
        Box::new(Self {
            keys: [sys::JIT_ERROR_LOG_BUFFER, sys::JIT_ERROR_LOG_BUFFER_SIZE],
            values,
            log,
        })
    }
}

impl LoadedCode {
    /// Loads a cubin, whose extents must have been checked: the driver takes no length.
    pub(crate) fn from_cubin(context: &Arc<Context>, cubin: &[u8]) -> Result<Self, Rejection> {
        Self::load(context, |code, driver| {
            // SAFETY: the ELF lies inside `cubin`, and the driver copies what it keeps.
            unsafe { (driver.core.module_load)(&mut code.module, cubin.as_ptr().cast()) }
        })
    }

    /// Compiles and loads PTX that ends in a NUL, bare or in a fatbin.
    pub(crate) fn from_ptx(context: &Arc<Context>, ptx: &[u8]) -> Result<Self, Rejection> {
        Self::load(context, |code, driver| {
            let jit = code.jit.insert(JitOptions::new());
            let (keys, values, count) = (
                jit.keys.as_mut_ptr(),
                jit.values.as_mut_ptr(),
                jit.keys.len() as c_uint,
            );
            let ptx = ptx.as_ptr().cast();
            // SAFETY: the text is terminated, the driver copies what it keeps, and the options live
            // as long as `code`.
            unsafe {
                // The module call compiles under a lock that stalls other threads' launches.
                let Some(libraries) = &driver.libraries else {
                    return (driver.core.module_load_with)(
                        &mut code.module,
                        ptx,
                        count,
                        keys,
                        values,
                    );
                };
                match (libraries.load)(
                    &mut code.library,
                    ptx,
                    keys,
                    values,
                    count,
                    ptr::null_mut(),
                    ptr::null_mut(),
                    0,
                ) {
                    // Loading succeeds even for bad PTX; asking for the module brings the verdict.
                    result::SUCCESS => (libraries.module)(&mut code.module, code.library),
                    failure => {
                        code.library = ptr::null_mut();
                        failure
                    }
                }
            }
        })
    }

    fn load(
        context: &Arc<Context>,
        call: impl FnOnce(&mut Self, &Driver) -> sys::Code,
    ) -> Result<Self, Rejection> {
        let mut code = Self {
            module: ptr::null_mut(),
            library: ptr::null_mut(),
            context: Arc::clone(context),
            jit: None,
        };
        let status = context
            .enter(|| call(&mut code, context.driver))
            .map_err(Rejection::fatal)?;
        if status == result::SUCCESS {
            return Ok(code);
        }
        code.module = ptr::null_mut();
        let log = code
            .jit
            .as_ref()
            .map(|jit| text_of(&jit.log))
            .unwrap_or_default();
        Err(Rejection::from_cuda(
            status,
            format!("{}\n{log}", context.driver.describe(status)).trim_end(),
        ))
    }

    pub(crate) fn as_raw(&self) -> Handle {
        self.module
    }

    /// The kernel of this name, if there is one.
    pub(crate) fn function(&self, name: &CStr) -> Result<Option<Function>> {
        let (driver, mut function) = (self.context.driver, ptr::null_mut());
        // SAFETY: the module is loaded, and the name is a C string.
        match self.context.enter(|| unsafe {
            (driver.core.module_function)(&mut function, self.module, name.as_ptr())
        })? {
            result::NOT_FOUND => Ok(None),
            status => driver
                .check("cuModuleGetFunction", status)
                .map(|()| Some(Function(function))),
        }
    }
}

impl Drop for LoadedCode {
    fn drop(&mut self) {
        let driver = self.context.driver;
        // Unloading fails only where the context or the driver is gone, and the code with it.
        match &driver.libraries {
            Some(libraries) if !self.library.is_null() => {
                // SAFETY: the library is loaded and owns the module; no kernel is left to use either.
                _ = unsafe { (libraries.unload)(self.library) }
            }
            _ if !self.module.is_null() => {
                // SAFETY: the module is loaded, and no kernel is left to use it.
                let unload = || unsafe { (driver.core.module_unload)(self.module) };
                _ = self.context.enter(unload);
            }
            _ => {}
        }
    }
}
