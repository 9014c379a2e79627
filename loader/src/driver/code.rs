//! Code that the driver has loaded.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr;
use std::sync::Arc;

use super::sys::{self, CuResult, Handle, result};
use super::{Context, text_of};
use crate::loadable::Loadable;
use crate::{Error, ErrorKind, ImageKind, Result};

/// The room for the JIT compiler's error messages.
const LOG_LEN: usize = 16 << 10;

/// A `CUmodule`, with the `CUlibrary` that owns it if there is one.
#[derive(Debug)]
pub(crate) struct LoadedCode {
    /// Null only while loading, and after a load has failed.
    module: Handle,
    /// Null unless `cuLibraryLoadData` has loaded the code.
    library: Handle,
    context: Arc<Context>,
    /// Kept until the code is unloaded, since NVIDIA does not say when the driver is done with them.
    jit_options: Option<Box<JitOptions>>,
}

/// What a cubin is loaded as. Code that the driver compiles is a library wherever it can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CubinForm {
    /// A module, which takes about half as long to load.
    Module,
    /// A library, whose kernels also have a `CUkernel`. Drivers before 525 load a module instead.
    Library,
}

/// A `CUfunction`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Function(pub(crate) Handle);

// SAFETY: module and library handles are not tied to a thread, and the pointers in `jit_options`
// lead to a buffer that this value owns.
unsafe impl Send for LoadedCode {}
// SAFETY: `&self` only allows driver calls, which are thread-safe, and never changes `jit_options`.
unsafe impl Sync for LoadedCode {}
// SAFETY: a function handle is not tied to a thread, and this crate never dereferences it.
unsafe impl Send for Function {}
// SAFETY: `&self` only allows copying the handle.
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
    /// Loads a cubin, or compiles and loads PTX or Tile IR. The driver's errors have a driver code.
    pub(crate) fn load(
        context: &Arc<Context>,
        image: &Loadable<'_>,
        form: CubinForm,
    ) -> Result<Self> {
        let mut code = Self {
            module: ptr::null_mut(),
            library: ptr::null_mut(),
            context: Arc::clone(context),
            jit_options: None,
        };
        let status = match image.info().kind {
            ImageKind::CUBIN if form == CubinForm::Module => {
                let cubin = image.bytes().as_ptr().cast();
                let load = context.driver.core.module_load;
                // SAFETY: `Loadable` has checked that the whole ELF file lies inside its bytes, and
                // the driver copies what it keeps. `code.module` is writable.
                context.enter(|| unsafe { load(&mut code.module, cubin) })?
            }
            ImageKind::PTX => {
                let ptx = image.with_jit_options()?;
                // SAFETY: `ptx` is the text, which `Loadable` has ended with a NUL, or a fatbin that
                // was just built around that text.
                context.enter(|| unsafe { code.load_with_log(&ptx) })?
            }
            ImageKind::CUBIN | ImageKind::TILE_IR => {
                // SAFETY: `Loadable` has checked that the bytes hold a whole ELF file, or Tile IR up to
                // its end marker.
                context.enter(|| unsafe { code.load_with_log(image.bytes()) })?
            }
            kind => {
                let message = format!("NVIDIA's driver does not load {kind} images");
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
        };
        if status == result::SUCCESS {
            return Ok(code);
        }
        // A failed call may have written anything there, and `drop` must not unload it.
        code.module = ptr::null_mut();
        let log = code.jit_options.as_ref().map(|jit| text_of(&jit.log));
        let cause = context.driver.describe(status);
        let message = format!("{cause}\n{}", log.unwrap_or_default());
        Err(Error::new(ErrorKind::Driver, message.trim_end()).with_driver_code(Some(status)))
    }

    /// Loads an image into the current context with a log for the compiler, and sets the handles.
    ///
    /// # Safety
    /// `image` must be PTX text that ends in a NUL, a whole cubin or Tile IR, or a well-formed fatbin.
    unsafe fn load_with_log(&mut self, image: &[u8]) -> CuResult {
        let driver = self.context.driver;
        let image = image.as_ptr().cast();
        let options = self.jit_options.insert(JitOptions::new());
        let count = options.keys.len() as c_uint;
        let (keys, values) = (options.keys.as_mut_ptr(), options.values.as_mut_ptr());
        // SAFETY: the caller promises that the driver can find the end of `image`, and the driver
        // copies what it keeps of it. Both option arrays have `count` elements, and live with the log
        // as long as `self`. The library is only used once it has loaded.
        unsafe {
            // The library calls are preferred, because the module call compiles under a lock that
            // stalls the launches of other threads.
            let Some(libraries) = &driver.libraries else {
                return (driver.core.module_load_with)(
                    &mut self.module,
                    image,
                    count,
                    keys,
                    values,
                );
            };
            let mut library = ptr::null_mut();
            let status = (libraries.load)(
                &mut library,
                image,
                keys,
                values,
                count,
                ptr::null_mut(),
                ptr::null_mut(),
                0,
            );
            if status != result::SUCCESS {
                return status;
            }
            self.library = library;
            // A library loads even from bad PTX. Asking for its module reports the compiler's error.
            (libraries.module)(&mut self.module, library)
        }
    }

    pub(crate) fn as_raw(&self) -> Handle {
        self.module
    }

    /// The kernel of this name, if there is one.
    pub(crate) fn function(&self, name: &CStr) -> Result<Option<Function>> {
        let driver = self.context.driver;
        let mut function = ptr::null_mut();
        // SAFETY: the module stays loaded as long as `self`, `name` ends in a NUL, and `function`
        // is writable.
        let status = self.context.enter(|| unsafe {
            (driver.core.module_function)(&mut function, self.module, name.as_ptr())
        })?;
        if status == result::NOT_FOUND {
            return Ok(None);
        }
        driver.check("cuModuleGetFunction", status)?;
        Ok(Some(Function(function)))
    }

    /// The `CUkernel` of the kernel with this name, or `None` if the code is not a library.
    pub(crate) fn library_kernel(&self, name: &CStr) -> Result<Option<Handle>> {
        let driver = self.context.driver;
        let Some(libraries) = driver
            .libraries
            .as_ref()
            .filter(|_| !self.library.is_null())
        else {
            return Ok(None);
        };
        let mut kernel = ptr::null_mut();
        // SAFETY: the library is not null and stays loaded as long as `self`, `name` ends in a NUL,
        // and `kernel` is writable.
        let status = unsafe { (libraries.kernel)(&mut kernel, self.library, name.as_ptr()) };
        driver.check("cuLibraryGetKernel", status)?;
        Ok(Some(kernel))
    }

    /// The address and size of the variable of this name, if there is one.
    pub(crate) fn variable(&self, name: &CStr) -> Result<Option<(u64, usize)>> {
        let driver = self.context.driver;
        let (mut address, mut size) = (0, 0);
        // SAFETY: the module stays loaded as long as `self`, `name` ends in a NUL, and `address` and
        // `size` are writable.
        let status = self.context.enter(|| unsafe {
            (driver.core.module_variable)(&mut address, &mut size, self.module, name.as_ptr())
        })?;
        if status == result::NOT_FOUND {
            return Ok(None);
        }
        driver.check("cuModuleGetGlobal", status)?;
        Ok(Some((address, size)))
    }
}

impl Drop for LoadedCode {
    fn drop(&mut self) {
        let driver = self.context.driver;
        // Errors are ignored: unloading fails only if the context or the driver is gone, and then
        // the code is gone too.
        match &driver.libraries {
            Some(libraries) if !self.library.is_null() => {
                // SAFETY: the handle is not null, so the library is loaded, and only this call
                // unloads it. Every `Kernel` keeps this value alive, so none is left.
                _ = unsafe { (libraries.unload)(self.library) }
            }
            _ if !self.module.is_null() => {
                // SAFETY: the handle is not null, so the module is loaded, and no library owns it.
                // Every `Kernel` keeps this value alive, so none is left.
                let unload = || unsafe { (driver.core.module_unload)(self.module) };
                _ = self.context.enter(unload);
            }
            _ => {}
        }
    }
}
