//! Opening a pack, and selecting and loading its modules.

use std::path::PathBuf;

use kernpack::{Device, Platform, Rejection};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyList};

use crate::arguments::{Buffer, DeviceNumber, JitPolicy, Version, is_resource};
use crate::error::{RefusedError, exception, file_exception};
use crate::image::Image;
use crate::module::Module;

/// An open pack. Opening reads only its index; images are decoded when they are asked for.
#[pyclass(frozen, module = "kernpack")]
pub(crate) struct Pack(kernpack::Pack);

#[pymethods]
impl Pack {
    /// Opens a pack's file, or a resource from `importlib.resources`. If `digest` is given, it must
    /// be the file's `sha256sum`.
    #[staticmethod]
    #[pyo3(signature = (path, *, digest = None))]
    fn open(py: Python<'_>, path: &Bound<'_, PyAny>, digest: Option<&str>) -> PyResult<Self> {
        if is_resource(path)? {
            let Buffer(data) = path.call_method0("read_bytes")?.extract()?;
            let pack = py.detach(|| match digest {
                Some(digest) => kernpack::Pack::from_bytes_pinned(data, digest),
                None => kernpack::Pack::from_bytes(data),
            });
            return pack.map(Self).map_err(exception);
        }
        let path: PathBuf = path.extract()?;
        let pack = py.detach(|| match digest {
            Some(digest) => kernpack::Pack::open_pinned(&path, digest),
            None => kernpack::Pack::open(&path),
        });
        pack.map(Self).map_err(|error| file_exception(error, path))
    }

    /// Opens a pack in any buffer. All but `bytes` are copied.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: Buffer) -> PyResult<Self> {
        let pack = py.detach(|| kernpack::Pack::from_bytes(data.0));
        pack.map(Self).map_err(exception)
    }

    fn __contains__(&self, module: &Bound<'_, PyAny>) -> bool {
        let name = module.extract::<String>();
        name.is_ok_and(|name| self.0.modules().any(|own| own == name))
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.0.modules())?.try_iter()
    }

    /// The names of the modules, sorted.
    #[getter]
    fn modules(&self) -> Vec<&str> {
        self.0.modules().collect()
    }

    /// The pack's SHA-256 in hex. This reads all of it.
    fn digest(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.digest())
    }

    /// All images of a module.
    fn images(&self, module: &str) -> PyResult<Vec<Image>> {
        let images = self.0.images(module).map_err(exception)?;
        Ok(images.into_iter().map(Image).collect())
    }

    /// The best image of a module for a GPU, without loading it.
    ///
    /// `gpu` is a name such as "A100" or "gfx942", or a compute capability such as `(8, 6)`. `driver`
    /// is a version such as `580` or "12.4". This machine need not have that GPU. Without `gpu`, the
    /// image is for this machine's GPU `device`, or else for the GPU of the current context.
    #[pyo3(signature = (module, gpu = None, *, driver = None, device = None, jit = None))]
    fn select(
        &self,
        py: Python<'_>,
        module: &str,
        gpu: Option<Version>,
        driver: Option<Version>,
        device: Option<DeviceNumber>,
        jit: Option<JitPolicy>,
    ) -> PyResult<Image> {
        py.detach(|| {
            let platform = platform(gpu, driver, device, jit)?;
            let selection = self.0.select(module, &platform).map_err(exception)?;
            selection.best().cloned().map(Image).map_err(exception)
        })
    }

    /// Calls `load(image, data)` for each image that `select` would consider, best first, and returns
    /// its first result. If it raises `RefusedError`, the next image is tried.
    ///
    /// `data` is the decoded image, with a NUL after PTX.
    #[pyo3(signature = (module, load, gpu = None, *, driver = None, device = None, jit = None))]
    fn load_with(
        &self,
        module: &str,
        load: Bound<'_, PyAny>,
        gpu: Option<Version>,
        driver: Option<Version>,
        device: Option<DeviceNumber>,
        jit: Option<JitPolicy>,
    ) -> PyResult<Py<PyAny>> {
        let (py, load) = (load.py(), load.unbind());
        // Any other exception ends the load as a result does, so that it reaches the caller unchanged.
        let attempt = |image: &kernpack::Image, bytes: &[u8]| {
            Python::attach(|py| {
                match load.call1(py, (Image(image.clone()), PyBytes::new(py, bytes))) {
                    Err(error) if error.is_instance_of::<RefusedError>(py) => {
                        Err(Rejection::refused(error.value(py)))
                    }
                    outcome => Ok(outcome),
                }
            })
        };
        py.detach(|| {
            let platform = platform(gpu, driver, device, jit)?;
            let (outcome, _) = self
                .0
                .load_with(module, &platform, attempt)
                .map_err(exception)?;
            outcome
        })
    }

    /// Loads a module: the best cubin, else PTX compiled by the driver. Where the driver refuses an
    /// image, the next is tried.
    ///
    /// The module is loaded into the current context, or into the primary context of GPU number
    /// `device`. PyTorch and CuPy use that primary context too, and it then stays alive until the
    /// process ends. The thread's current context is left as it was.
    ///
    /// `jit` is "allow", "force" or "disable". Each load makes a new copy of the module's variables.
    #[pyo3(signature = (module, device = None, *, jit = None))]
    fn load(
        &self,
        py: Python<'_>,
        module: &str,
        device: Option<DeviceNumber>,
        jit: Option<JitPolicy>,
    ) -> PyResult<Module> {
        py.detach(|| {
            let uses_current_context = device.is_none();
            let mut device = open_device(device)?;
            if let Some(JitPolicy(jit)) = jit {
                device = device.with_jit(jit);
            }
            let loaded = self.0.load_as_library(module, &device).map_err(exception)?;
            if !uses_current_context {
                device.keep_context();
            }
            let context = device.raw_context().map_err(exception)?;
            Ok(Module::new(loaded, context.addr()))
        })
    }

    fn __repr__(&self) -> String {
        format!("<kernpack.Pack of {} modules>", self.0.modules().len())
    }
}

/// The platform that the arguments of `select` describe.
fn platform(
    gpu: Option<Version>,
    driver: Option<Version>,
    device: Option<DeviceNumber>,
    jit: Option<JitPolicy>,
) -> PyResult<Platform> {
    let platform = match (gpu, driver, device) {
        (Some(gpu), driver, None) => {
            let driver = driver.as_ref().map(|driver| driver.0.as_str());
            Platform::named(&gpu.0, driver).map_err(exception)?
        }
        (None, None, device) => open_device(device)?.platform().clone(),
        (Some(_), _, Some(_)) => {
            return Err(PyValueError::new_err("give `gpu` or `device`, not both"));
        }
        (None, Some(_), _) => return Err(PyValueError::new_err("`driver` needs a GPU's name")),
    };
    Ok(match jit {
        Some(JitPolicy(jit)) => platform.with_jit(jit),
        None => platform,
    })
}

/// The GPU with this number, or else the GPU of the current context.
fn open_device(number: Option<DeviceNumber>) -> PyResult<Device> {
    match number {
        Some(DeviceNumber(Some(ordinal))) => Device::open(ordinal),
        _ => Device::current(),
    }
    .map_err(exception)
}
