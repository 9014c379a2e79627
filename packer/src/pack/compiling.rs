//! The packer's settings for compiling, and what a pack is made from.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZero;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use crate::compile::Arch;
use crate::manifest::Manifest;
use crate::{Packer, Result, output};

impl Packer {
    /// A packer with the inputs and settings of a `kernpack.toml`. Inputs that are added to it get
    /// the manifest's common flags and metadata too.
    ///
    /// ```
    /// # let images = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/images");
    /// # let folder = tempfile::tempdir()?;
    /// # let manifest = folder.path().join("kernpack.toml");
    /// std::fs::write(&manifest, format!("inputs = '{images}/saxpy.*'\ngpus = 'A100'"))?;
    /// let (_, summary) = kernpack_packer::Packer::from_manifest(manifest)?.to_bytes()?;
    /// assert!(summary.modules().eq(["saxpy"]));
    /// # Ok::<(), kernpack_packer::Error>(())
    /// ```
    pub fn from_manifest(path: impl AsRef<Path>) -> Result<Self> {
        Manifest::read(path.as_ref())?.packer(|input| input)
    }

    /// Compiles `.cu` inputs with nvcc, and PTX with ptxas, for these targets: `"7.5 8.0 9.0+PTX"`.
    ///
    /// Without it, PTX is packed as it is. Sources then take the list in `KERNPACK_ARCH`,
    /// `CUDAARCHS`, `TORCH_CUDA_ARCH_LIST` or `CUDA_COMPUTE_CAP`, or else nvcc's `all-major`.
    pub fn arch(mut self, list: &str) -> Result<Self> {
        self.compile.arch = Some(Arch::parse(list)?);
        Ok(self)
    }

    /// As [`arch`](Self::arch), unless there is a list already, as a manifest's.
    #[doc(hidden)]
    pub fn default_arch(mut self, list: &str) -> Result<Self> {
        self.compile.arch.get_or_insert(Arch::parse(list)?);
        Ok(self)
    }

    /// Adds arguments for nvcc, one in each string. PTX inputs get those after `-Xptxas`.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.compile.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Compiles each target with the first of these CUDA toolkits that builds it, and searches for no
    /// other. Each is given by its folder. With none, the usual places are searched.
    pub fn toolkits(mut self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.compile.toolkits = folders.into_iter().map(Into::into).collect();
        self
    }

    /// Limits how many compilers run at once.
    #[doc(hidden)]
    pub fn jobs(mut self, jobs: Option<NonZero<usize>>) -> Self {
        self.compile.jobs = jobs;
        self
    }

    /// Calls `progress` with the runs of compilers done and their total, from any thread.
    #[doc(hidden)]
    pub fn compile_progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.compile.progress = Some(Arc::new(progress));
        self
    }

    /// The manifest and the inputs, with all that is in folders.
    pub(crate) fn dependencies(&self, output: Option<&Path>) -> BTreeSet<PathBuf> {
        let files = self.inputs.iter().filter(|input| input.bytes.is_none());
        let entries = files.flat_map(|input| WalkDir::new(&input.path).into_iter().flatten());
        let paths = entries.map(|entry| entry.into_path());
        let paths = paths.chain(self.watched.iter().cloned());

        // Writing the pack changes the folders that it is in, so they would never be up to date.
        let output = output.and_then(|path| {
            let folder = fs::canonicalize(output::folder_of(path)).ok()?;
            Some(folder.join(path.file_name()?))
        });
        let holds_output = |path: &PathBuf| {
            let pair = output.as_ref().zip(fs::canonicalize(path).ok());
            pair.is_some_and(|(output, path)| output.starts_with(path))
        };
        let paths = paths.filter(|path| !holds_output(path));
        paths.flat_map(path::absolute).collect()
    }
}
