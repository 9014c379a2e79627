//! Loading a module through NVIDIA's driver, and finding its kernels and variables.

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;

use crate::driver::{CubinForm, Function, LoadedCode};
use crate::symbols::SymbolKind;
use crate::{Device, Origin, Pack, Rejection, Result, Symbol, Symbols};

/// A module that is loaded on one device. It is unloaded when its last clone, [`Kernel`] and
/// [`Variable`] are dropped.
///
/// Each load makes a new copy of the module's variables, with their initial values. Clones share one
/// copy, so load a module once and clone it wherever its kernels must see the same variables.
#[derive(Clone, Debug)]
pub struct Module(Arc<LoadedModule>);

#[derive(Debug)]
struct LoadedModule {
    code: LoadedCode,
    origin: Origin,
    symbols: Symbols,
}

/// A kernel of a loaded [`Module`], which it keeps loaded.
#[derive(Clone, Debug)]
pub struct Kernel {
    function: Function,
    symbol: CString,
    module: Module,
}

/// A `__device__`, `__constant__` or `__managed__` variable of a loaded [`Module`], which it keeps
/// loaded.
#[derive(Clone, Debug)]
pub struct Variable {
    address: u64,
    size: usize,
    _module: Module,
}

impl Pack {
    /// Loads a module on a device: the best cubin, else PTX compiled by the driver. Where the
    /// driver refuses an image, the next is tried.
    ///
    /// The calling thread's current context is left as it was.
    ///
    /// # Errors
    /// [`ErrorKind::NoImage`](crate::ErrorKind::NoImage) lists every image with the reason that it
    /// did not load.
    pub fn load(&self, module: &str, device: &Device) -> Result<Module> {
        self.load_as(module, device, CubinForm::Module)
    }

    /// Loads a module as [`load`](Self::load) does, but so that its kernels have a `CUkernel` too.
    ///
    /// This is for launchers that take no `CUfunction`. The driver takes up to twice as long to load a cubin so.
    pub fn load_as_library(&self, module: &str, device: &Device) -> Result<Module> {
        self.load_as(module, device, CubinForm::Library)
    }

    fn load_as(&self, module: &str, device: &Device, form: CubinForm) -> Result<Module> {
        if !device.has_context() {
            // Most images can be decoded in the time that the driver takes to make the context.
            self.prefetch(module, device.platform())?;
        }
        let context = device.context()?;
        let ((code, symbols), origin) = self.try_candidates(
            module,
            device.platform(),
            |image, loadable| match LoadedCode::load(context, loadable, form) {
                Ok(code) => Ok((code, image.symbols_in(loadable.bytes()))),
                Err(error) => Err(match error.driver_code() {
                    Some(code) => Rejection::from_cuda(code, error),
                    None => Rejection::refused(error),
                }),
            },
        )?;
        Ok(Module(Arc::new(LoadedModule {
            code,
            origin,
            symbols,
        })))
    }
}

impl Module {
    /// The kernel with this name in the source, such as `ops::scale<float, 0>`, or with this symbol.
    /// [`Symbols`] lists the forms that a name may have.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`](crate::ErrorKind::NotFound) lists the candidates if no kernel has the
    /// name, or several have it.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let ask_driver = |symbol: &CStr| self.0.code.function(symbol);
        let (function, symbol) = self.find(SymbolKind::Kernel, name, ask_driver)?;
        Ok(Kernel {
            function,
            symbol,
            module: self.clone(),
        })
    }

    /// The variable with this name in the source, such as `ops::table`, or with this symbol.
    ///
    /// # Errors
    /// As for [`kernel`](Self::kernel).
    pub fn variable(&self, name: &str) -> Result<Variable> {
        let ask_driver = |symbol: &CStr| self.0.code.variable(symbol);
        let ((address, size), _) = self.find(SymbolKind::Variable, name, ask_driver)?;
        Ok(Variable {
            address,
            size,
            _module: self.clone(),
        })
    }

    /// What the driver has for a name, and the symbol that the name stands for.
    fn find<T>(
        &self,
        kind: SymbolKind,
        name: &str,
        ask_driver: impl Fn(&CStr) -> Result<Option<T>>,
    ) -> Result<(T, CString)> {
        let by_symbol = |symbol: &str| match CString::new(symbol) {
            Ok(symbol) => Ok(ask_driver(&symbol)?.map(|found| (found, symbol))),
            Err(_) => Ok(None),
        };
        // The driver is asked first, so that a program which passes symbols demangles nothing.
        if let Some(found) = by_symbol(name)? {
            return Ok(found);
        }
        let symbols = &self.0.symbols;
        let symbol = symbols.find(kind, name)?;
        by_symbol(symbol.symbol())?.ok_or_else(|| symbols.unknown_to_driver(symbol))
    }

    /// The kernels of the image that was loaded.
    pub fn kernels(&self) -> &[Symbol] {
        self.0.symbols.kernels()
    }

    /// The variables of the image that was loaded.
    pub fn variables(&self) -> &[Symbol] {
        self.0.symbols.variables()
    }

    /// Which image was loaded.
    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// The `CUmodule`. Do not unload it.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.code.as_raw()
    }
}

impl Kernel {
    /// The `CUfunction`, for `cuLaunchKernel` in the [device's context](Device::raw_context).
    pub fn as_raw(&self) -> *mut c_void {
        self.function.0
    }

    /// The `CUkernel`, if [`Pack::load_as_library`] loaded the module with driver 525 or later.
    pub fn as_library_kernel(&self) -> Result<Option<*mut c_void>> {
        self.module.0.code.library_kernel(&self.symbol)
    }
}

impl Variable {
    /// The `CUdeviceptr`, for calls such as `cuMemcpyHtoD` in the [device's context](Device::raw_context).
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The variable's size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}
