//! Loading a module as one of cudarc's.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaModule, CudaStream, CudaViewMut, DriverError};
use cudarc::nvrtc::Ptx;

use crate::{Device, Error, ErrorKind, Origin, Pack, Rejection, Result, Symbols};

/// One of cudarc's modules, whose kernels and variables are found by their names in the source.
#[derive(Debug)]
pub struct CudarcModule {
    module: Arc<CudaModule>,
    origin: Origin,
    symbols: Symbols,
}

impl Pack {
    /// Loads a module into one of cudarc's contexts, trying its images as [`load`](Self::load) does.
    /// This needs the feature `cudarc`.
    ///
    /// ```no_run
    /// # let pack = kernpack::Pack::open("kernels.kpk")?;
    /// let context = cudarc::driver::CudaContext::new(0)?;
    /// let scale = pack.load_cudarc("ops", &context)?.kernel("ops::scale<float, 0>")?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_cudarc(&self, module: &str, context: &Arc<CudaContext>) -> Result<CudarcModule> {
        let device = Device::open(context.ordinal())?;
        let ((module, symbols), origin) =
            self.try_candidates(module, device.platform(), |image, loadable| {
                let bytes = loadable.with_jit_options().map_err(Rejection::refused)?;
                match context.load_module(Ptx::from_binary(bytes.into_owned())) {
                    Ok(module) => Ok((module, image.symbols_in(loadable.bytes()))),
                    Err(error) => Err(Rejection::from_cuda(error.0 as u32, error)),
                }
            })?;
        Ok(CudarcModule {
            module,
            origin,
            symbols,
        })
    }
}

impl CudarcModule {
    /// The kernel with this name, in any of the forms that [`Symbols`] lists.
    pub fn kernel(&self, name: &str) -> Result<CudaFunction> {
        let symbol = self.symbols.kernel(name)?.symbol();
        (self.module.load_function(symbol)).map_err(|error| driver_error(name, error))
    }

    /// The bytes of the variable with this name, for copies on `stream`.
    pub fn variable<'a>(
        &'a self,
        name: &str,
        stream: &'a Arc<CudaStream>,
    ) -> Result<CudaViewMut<'a, u8>> {
        let symbol = self.symbols.variable(name)?.symbol();
        (self.module.get_global(symbol, stream)).map_err(|error| driver_error(name, error))
    }

    /// The kernels and variables of the image that was loaded.
    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    /// Which image was loaded.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// cudarc's own module, which knows kernels and variables only by their symbols.
    pub fn as_cudarc(&self) -> &Arc<CudaModule> {
        &self.module
    }
}

fn driver_error(name: &str, error: DriverError) -> Error {
    Error::new(
        ErrorKind::Driver,
        format!("looking up `{name}` failed: {error}"),
    )
    .with_driver_code(Some(error.0 as u32))
    .caused_by(error)
}
