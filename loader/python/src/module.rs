//! Loaded modules and their kernels and variables.

use std::ops::Deref;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{Error, exception};
use crate::image::Image;

/// A module that is loaded on one GPU. It is unloaded once it, its kernels and its variables are gone.
#[pyclass(frozen, module = "kernpack")]
pub(crate) struct Module {
    inner: Detached<kernpack::Module>,
    /// The CUcontext that the module is loaded in.
    #[pyo3(get)]
    context: usize,
}

/// A kernel, which keeps its module loaded.
#[pyclass(frozen, module = "kernpack")]
pub(crate) struct Kernel(Detached<kernpack::Kernel>);

/// A `__device__` or `__constant__` variable, which keeps its module loaded.
#[pyclass(frozen, module = "kernpack")]
pub(crate) struct Variable(Detached<kernpack::Variable>);

/// A value that is dropped while other Python threads run, since unloading may wait for the GPU.
struct Detached<T: Send>(Option<T>);

impl<T: Send> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes the value")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        Python::try_attach(|py| py.detach(|| drop(value)));
    }
}

impl Module {
    pub(crate) fn new(module: kernpack::Module, context: usize) -> Self {
        let inner = Detached(Some(module));
        Self { inner, context }
    }
}

#[pymethods]
impl Module {
    /// The image that was loaded, with its metadata.
    #[getter]
    fn image(&self) -> Image {
        Image(self.inner.origin().image().clone())
    }

    /// Describes the loaded image for a log: "sm_90 cubin", or "compute_80 PTX, compiled in 1.7 s".
    /// Each image that the driver refused follows on a line of its own.
    #[getter]
    fn origin(&self) -> String {
        self.inner.origin().to_string()
    }

    /// The CUmodule, valid while this object lives.
    #[getter]
    fn handle(&self) -> usize {
        self.inner.as_raw().addr()
    }

    /// The names of the kernels.
    #[getter]
    fn kernels(&self) -> Vec<&str> {
        self.inner
            .kernels()
            .iter()
            .map(kernpack::Symbol::name)
            .collect()
    }

    /// The names of the variables.
    #[getter]
    fn variables(&self) -> Vec<&str> {
        self.inner
            .variables()
            .iter()
            .map(kernpack::Symbol::name)
            .collect()
    }

    /// The variable with this name, which has the same forms as a kernel's.
    fn variable(&self, py: Python<'_>, name: &str) -> PyResult<Variable> {
        let variable = py.detach(|| self.inner.variable(name));
        Ok(Variable(Detached(Some(variable.map_err(exception)?))))
    }

    /// The kernel with this name in the source, such as "ops::scale<float, 0>", or with this symbol.
    /// Namespaces and template arguments may be left out, as long as only one kernel fits.
    fn kernel(&self, py: Python<'_>, name: &str) -> PyResult<Kernel> {
        let kernel = py.detach(|| self.inner.kernel(name));
        Ok(Kernel(Detached(Some(kernel.map_err(exception)?))))
    }

    fn __repr__(&self) -> String {
        format!("<kernpack.Module {}>", self.inner.origin().image())
    }
}

#[pymethods]
impl Kernel {
    /// The CUfunction for `cuLaunchKernel`, valid while this object lives.
    #[getter]
    fn handle(&self) -> usize {
        self.0.as_raw().addr()
    }

    /// This kernel as CuPy's, which is called as `kernel(grid, block, args)` and keeps the module loaded.
    fn to_cupy<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        interop(this.py())?.call_method1("cupy_kernel", (this,))
    }

    /// This kernel as cuda.core's, for its `launch`. The result keeps the module loaded.
    fn to_cuda_core<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let handle = this.get().0.as_library_kernel().map_err(exception)?;
        let handle = handle.ok_or_else(|| Error::new_err("cuda.core needs driver 525 or later"))?;
        interop(this.py())?.call_method1("cuda_core_kernel", (this, handle.addr()))
    }
}

#[pymethods]
impl Variable {
    /// The CUdeviceptr, valid while this object lives.
    #[getter]
    fn address(&self) -> u64 {
        self.0.address()
    }

    /// The size in bytes.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// The variable's bytes, which CuPy and PyTorch take with `asarray` and `as_tensor`, without a copy.
    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (interface, is_read_only) = (PyDict::new(py), false);
        interface.set_item("version", 3)?;
        interface.set_item("shape", (self.0.size(),))?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("data", (self.0.address(), is_read_only))?;
        Ok(interface)
    }
}

fn interop(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("kernpack._interop")
}
