//! Making a pack.

use std::num::NonZero;
use std::path::PathBuf;

use kernpack_packer::{Input, Level, Summary};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyMapping, PyString};

use crate::arguments::{Buffer, List};
use crate::error::packer_exception;

/// Gathers sources and compiled code into one pack, as `kernpack pack` does.
///
/// `manifest` is a `kernpack.toml` to start from. `arch` lists the targets to compile for, such as
/// "8.0 9.0+PTX". `flags` and `include` are for nvcc. `metadata` is stored with every image, with
/// each value as its `str`. `gpus` keeps only the images that those GPUs could get.
#[pyclass(module = "kernpack")]
pub(crate) struct Packer(kernpack_packer::Packer);

#[pymethods]
impl Packer {
    #[new]
    #[pyo3(signature = (
        manifest = None, *, arch = None, flags = None, include = None, metadata = None, level = None,
        gpus = None, toolkits = None, jobs = None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by name")]
    fn new(
        manifest: Option<PathBuf>,
        arch: Option<List>,
        flags: Option<Vec<String>>,
        include: Option<Vec<PathBuf>>,
        metadata: Option<Bound<'_, PyMapping>>,
        level: Option<&str>,
        gpus: Option<List>,
        toolkits: Option<Vec<PathBuf>>,
        jobs: Option<NonZero<usize>>,
    ) -> PyResult<Self> {
        let from_manifest = manifest
            .map(kernpack_packer::Packer::from_manifest)
            .transpose();
        let mut packer = from_manifest.map_err(packer_exception)?.unwrap_or_default();
        if let Some(List(arch)) = arch {
            packer = packer.arch(&arch).map_err(packer_exception)?;
        }
        if let Some(List(gpus)) = gpus {
            packer = packer.gpus(&gpus).map_err(packer_exception)?;
        }
        if let Some(level) = level {
            packer = packer.level(parse_level(level)?);
        }
        if let Some(jobs) = jobs {
            packer = packer.jobs(jobs);
        }
        for folder in include.unwrap_or_default() {
            packer = packer.include(folder);
        }
        for (key, value) in pairs(metadata)? {
            packer = packer.metadata(key, value);
        }
        let packer = packer.flags(flags.unwrap_or_default());
        Ok(Self(packer.toolkits(toolkits.unwrap_or_default())))
    }

    /// Adds a file or folder by its path, or compiled code in any buffer. Returns the packer.
    ///
    /// A file's module is named after it unless `module` is given. A buffer needs `module`. Inputs
    /// with one module name join. `arch` is a range such as ">=8.0", or a list that replaces the
    /// packer's. `flags` and `metadata` add to the packer's.
    #[pyo3(signature = (input, module = None, *, arch = None, flags = None, metadata = None))]
    fn add<'py>(
        this: Bound<'py, Self>,
        input: &Bound<'py, PyAny>,
        module: Option<&str>,
        arch: Option<List>,
        flags: Option<Vec<String>>,
        metadata: Option<Bound<'py, PyMapping>>,
    ) -> PyResult<Bound<'py, Self>> {
        let mut input = if input.is_instance_of::<PyString>() || input.hasattr("__fspath__")? {
            Input::path(input.extract::<PathBuf>()?)
        } else {
            let Buffer(bytes) = input.extract()?;
            let unnamed = || PyValueError::new_err("code in a buffer needs a `module` name");
            Input::bytes(
                &format!("<buffer of {}>", module.ok_or_else(unnamed)?),
                bytes,
            )
        };
        if let Some(module) = module {
            input = input.module(module);
        }
        Self::push(this, input, arch, flags, metadata)
    }

    /// Adds the text of a CUDA source, as `add` does a `.cu` file. Returns the packer.
    #[pyo3(signature = (text, module, *, arch = None, flags = None, metadata = None))]
    fn add_source<'py>(
        this: Bound<'py, Self>,
        text: String,
        module: &str,
        arch: Option<List>,
        flags: Option<Vec<String>>,
        metadata: Option<Bound<'py, PyMapping>>,
    ) -> PyResult<Bound<'py, Self>> {
        // The compiler's messages show this name, and not every character is safe in it.
        let stem = module.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        let input = Input::bytes(&format!("{stem}.cu"), text).module(module);
        Self::push(this, input, arch, flags, metadata)
    }

    /// Compiles the sources and writes the pack. Returns a few lines on its size and on what each GPU
    /// gets. After a failure, a file that was at `path` is as it was.
    fn write(&self, py: Python<'_>, path: PathBuf) -> PyResult<String> {
        let summary = py.detach(|| self.0.write(path)).map_err(packer_exception)?;
        warn(py, &summary)?;
        Ok(summary.to_string())
    }

    /// Compiles the sources and returns the pack, for `Pack.from_bytes`.
    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let (bytes, summary) = py.detach(|| self.0.to_bytes()).map_err(packer_exception)?;
        warn(py, &summary)?;
        Ok(bytes)
    }
}

impl Packer {
    /// Adds an input with the settings that are for it alone.
    fn push<'py>(
        this: Bound<'py, Self>,
        mut input: Input,
        arch: Option<List>,
        flags: Option<Vec<String>>,
        metadata: Option<Bound<'py, PyMapping>>,
    ) -> PyResult<Bound<'py, Self>> {
        if let Some(List(arch)) = arch {
            input = input.arch(&arch).map_err(packer_exception)?;
        }
        for (key, value) in pairs(metadata)? {
            input = input.metadata(key, value);
        }
        let input = input.flags(flags.unwrap_or_default());
        let mut packer = this.try_borrow_mut()?;
        packer.0 = std::mem::take(&mut packer.0).input(input);
        Ok(this)
    }
}

fn pairs(metadata: Option<Bound<'_, PyMapping>>) -> PyResult<Vec<(String, String)>> {
    let items = metadata.map(|metadata| metadata.items()).transpose()?;
    let pair = |item: Bound<'_, PyAny>| {
        let (key, value): (String, Bound<'_, PyAny>) = item.extract()?;
        Ok((key, value.str()?.extract()?))
    };
    items.into_iter().flatten().map(pair).collect()
}

fn parse_level(name: &str) -> PyResult<Level> {
    name.parse().map_err(PyValueError::new_err)
}

/// Passes the packer's warnings on to Python's `warnings`.
fn warn(py: Python<'_>, summary: &Summary) -> PyResult<()> {
    let warnings = py.import("warnings")?;
    (summary.warnings()).try_for_each(|warning| warnings.call_method1("warn", (warning,)).map(drop))
}
