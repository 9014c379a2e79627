//! Packs and their images.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kernpack::{Device, ErrorKind, Platform};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::exception;
use crate::module::Module;

/// An open pack. Opening reads only its index; images are decoded when they are asked for.
#[pyclass(frozen, module = "kernpack")]
pub(crate) struct Pack(kernpack::Pack);

/// One compiled form of a module, for one target.
#[pyclass(frozen, eq, hash, module = "kernpack")]
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Image(pub(crate) kernpack::Image);

#[pymethods]
impl Pack {
    /// Opens a pack's file; with `digest`, only if that is the file's `sha256sum`.
    #[staticmethod]
    #[pyo3(signature = (path, *, digest = None))]
    fn open(py: Python<'_>, path: PathBuf, digest: Option<&str>) -> PyResult<Self> {
        let pack = py.detach(|| match digest {
            Some(digest) => kernpack::Pack::open_pinned(&path, digest),
            None => kernpack::Pack::open(&path),
        });
        if pack.as_ref().is_err_and(|e| e.kind() == ErrorKind::Io) {
            // Python's own `open` raises the subclass that people catch, with errno and file name.
            let file = py
                .import("io")?
                .call_method1("open", (path.as_os_str(), "rb"))?;
            file.call_method0("close")?;
        }
        pack.map(Self).map_err(exception)
    }

    /// Opens a pack in memory.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: PyBackedBytes) -> PyResult<Self> {
        let pack = py.detach(|| kernpack::Pack::from_bytes(data));
        pack.map(Self).map_err(exception)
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
    /// `gpu` is a name such as "8.6", "A100" or "gfx942", which needs no GPU here and may go with a
    /// `driver` such as "12.4" or "550". Without it, the GPU is number `device` of this machine, or
    /// that of the current context.
    #[pyo3(signature = (module, gpu = None, *, driver = None, device = None))]
    fn select(
        &self,
        py: Python<'_>,
        module: &str,
        gpu: Option<&str>,
        driver: Option<&str>,
        device: Option<i64>,
    ) -> PyResult<Image> {
        py.detach(|| {
            let platform = match (gpu, driver, device) {
                (Some(name), _, None) => Platform::named(name, driver),
                (Some(_), _, _) => {
                    return Err(PyValueError::new_err("give `gpu` or `device`, not both"));
                }
                (None, None, _) => Ok(open_device(device)?.platform().clone()),
                (None, _, _) => return Err(PyValueError::new_err("`driver` needs a GPU's name")),
            };
            let best = || Ok(Image(self.0.select(module, &platform?)?.best()?.clone()));
            best().map_err(exception)
        })
    }

    /// Loads a module: the best cubin, else PTX compiled by the driver. Where the driver refuses an
    /// image, the next is tried.
    ///
    /// It goes into the current context, or into the primary context of GPU number `device`, which
    /// is the one that PyTorch and CuPy use, and which then stays until the process ends. The
    /// thread's current context is left as it was.
    #[pyo3(signature = (module, device = None))]
    fn load(&self, py: Python<'_>, module: &str, device: Option<i64>) -> PyResult<Module> {
        py.detach(|| {
            let (is_numbered, device) = (device.is_some(), open_device(device)?);
            let loaded = self.0.load(module, &device).map_err(exception)?;
            if is_numbered {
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

fn open_device(number: Option<i64>) -> PyResult<Device> {
    let device = match number.map(|number| usize::try_from(number).map_err(|_| number)) {
        None => Device::current(),
        Some(Ok(ordinal)) => Device::open(ordinal),
        Some(Err(number)) => {
            return Err(PyValueError::new_err(format!(
                "{number} is not a GPU's number"
            )));
        }
    };
    device.map_err(exception)
}

#[pymethods]
impl Image {
    /// The form of the code: "cubin", "ptx", "hsaco", "spirv" and so on.
    #[getter]
    fn kind(&self) -> String {
        self.0.kind().to_string()
    }

    /// What it was compiled for: "sm_90a", "gfx942".
    #[getter]
    fn target(&self) -> String {
        self.0.target().to_string()
    }

    /// The length of its bytes.
    #[getter]
    fn size(&self) -> u64 {
        self.0.size()
    }

    /// The SHA-256 of its bytes, in hex.
    #[getter]
    fn sha256(&self) -> String {
        self.0.sha256()
    }

    /// The keys and values that it was packed with.
    #[getter]
    fn metadata(&self) -> BTreeMap<&str, &str> {
        self.0.all_metadata().collect()
    }

    /// Decodes the image, exactly as it was packed.
    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.to_bytes()).map_err(exception)
    }

    fn __repr__(&self) -> String {
        format!("<kernpack.Image {}>", self.0)
    }
}
