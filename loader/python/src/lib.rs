//! The Python module `kernpack._native`.
//!
//! The doc comments of this crate are its docstrings, and `_native.pyi` has its types. Every call
//! that reads a file, decodes or calls the driver lets other Python threads run meanwhile.

mod arguments;
mod error;
mod image;
mod module;
mod pack;
mod packer;

#[pyo3::pymodule(gil_used = false)]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::image::Image;
    #[pymodule_export]
    use crate::module::{Kernel, Module, Variable};
    #[pymodule_export]
    use crate::pack::Pack;
    #[pymodule_export]
    use crate::packer::Packer;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }

    /// Runs the `kernpack` command, and returns its exit status.
    #[pyfunction]
    fn run(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| kernpack_cli::run(args))
    }
}
