//! Loading through NVIDIA's driver, and what that gives.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use kernpack_formats::fatbin;

use crate::driver::{Function, LoadedCode};
use crate::{Device, Error, ErrorKind, ImageKind, Origin, Pack, Rejection, Result};

/// A module that is loaded on one device. It is unloaded with its last clone and kernel.
#[derive(Clone, Debug)]
pub struct Module(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    code: LoadedCode,
    origin: Origin,
    name: String,
}

/// A kernel of a loaded [`Module`], which it keeps loaded.
#[derive(Clone, Debug)]
pub struct Kernel {
    function: Function,
    _module: Module,
}

impl Pack {
    /// Loads a module on a device: the best cubin, else PTX compiled by the driver. Where the
    /// driver refuses an image, the next is tried.
    ///
    /// The calling thread's current context is left as it was.
    ///
    /// # Errors
    /// [`ErrorKind::NoImage`] lists every image with the reason that it did not load.
    pub fn load(&self, module: &str, device: &Device) -> Result<Module> {
        if !device.has_context() {
            // Making the context takes long enough to decode most images beside it.
            self.prefetch(module, device.platform())?;
        }
        let context = device.context()?;
        let (code, origin) = self.load_with(module, device.platform(), |image, bytes| {
            match image.kind() {
                ImageKind::PTX if image.jit_options().is_empty() => {
                    LoadedCode::from_ptx(context, bytes)
                }
                // Many `ptxas` options have no `CUjit_option`, but the driver reads them all from a fatbin.
                ImageKind::PTX => {
                    let entry = fatbin::entry(image.info(), bytes).map_err(Rejection::refused)?;
                    LoadedCode::from_ptx(context, &fatbin::assemble(&[entry]))
                }
                _ => LoadedCode::from_cubin(context, bytes),
            }
        })?;
        Ok(Module(Arc::new(Shared {
            code,
            origin,
            name: module.to_owned(),
        })))
    }
}

impl Module {
    /// The kernel with this symbol name, which is mangled unless the kernel is `extern "C"`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let function = match CString::new(name) {
            Ok(symbol) => self.0.code.function(&symbol)?,
            Err(_) => None,
        };
        let function = function.ok_or_else(|| {
            let message = format!(
                "the {} of module `{}` has no kernel `{name}`\nhelp: C++ names are mangled unless declared `extern \"C\"`; \
                 `kernpack list --kernels --json` shows each kernel's symbol",
                self.0.origin.image(),
                self.0.name,
            );
            Error::new(ErrorKind::NotFound, message)
        })?;
        Ok(Kernel {
            function,
            _module: self.clone(),
        })
    }

    /// Which image was loaded.
    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// The `CUmodule`, as for `cuModuleGetGlobal`. Do not unload it.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.code.as_raw()
    }
}

impl Kernel {
    /// The `CUfunction`, for `cuLaunchKernel` in the [device's context](Device::raw_context).
    pub fn as_raw(&self) -> *mut c_void {
        self.function.0
    }
}
