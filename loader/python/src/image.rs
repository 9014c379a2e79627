//! One image of a pack.

use std::collections::BTreeMap;

use pyo3::prelude::*;

use crate::error::exception;

/// One compiled form of a module, for one target.
#[pyclass(frozen, eq, hash, module = "kernpack")]
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Image(pub(crate) kernpack::Image);

#[pymethods]
impl Image {
    /// The form of the code: "cubin", "ptx", "hsaco", "spirv" and so on.
    #[getter]
    fn kind(&self) -> String {
        self.0.kind().to_string()
    }

    /// What the image was compiled for, such as "sm_90a" or "gfx942".
    #[getter]
    fn target(&self) -> String {
        self.0.target().to_string()
    }

    /// The length of the image in bytes.
    #[getter]
    fn size(&self) -> u64 {
        self.0.size()
    }

    /// The SHA-256 of the image, in hex.
    #[getter]
    fn sha256(&self) -> String {
        self.0.sha256()
    }

    /// The keys and values that the image was packed with.
    #[getter]
    fn metadata(&self) -> BTreeMap<&str, &str> {
        self.0.all_metadata().collect()
    }

    /// Decodes the image, exactly as it was packed.
    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.to_bytes()).map_err(exception)
    }

    /// The symbol of the kernel or variable with this name in the source. Other libraries need that.
    fn symbol(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        let find = || -> kernpack::Result<String> {
            let symbols = self.0.symbols()?;
            let found =
                (symbols.kernel(name)).or_else(|error| symbols.variable(name).or(Err(error)))?;
            Ok(found.symbol().to_owned())
        };
        py.detach(find).map_err(exception)
    }

    fn __repr__(&self) -> String {
        format!("<kernpack.Image {}>", self.0)
    }
}
