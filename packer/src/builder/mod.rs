//! [`Packer`]: the settings of a pack, and the order in which the layers make it.

mod cargo;
mod fallback;
mod gather;
mod input;
mod manifest;
mod pattern;
mod sources;
mod summary;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufWriter, Cursor, Seek, Write};
use std::num::NonZero;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use kernpack_core::cache::{self, Cache};
use kernpack_core::coverage::{Overview, gpus};
use kernpack_core::progress::Listener;
use kernpack_core::tree::output::{self, Output};
use kernpack_core::{Context, ErrorKind, Result, machine, pack};
use kernpack_formats::gpus::Gpu;
use kernpack_formats::store::Level;

pub use input::Input;
pub use summary::Summary;

use self::gather::Gathered;
use crate::compile::{ArchList, CompileSettings};

/// Gathers inputs into one pack.
///
/// The same named images at the same level give the same bytes, whatever the order of the inputs.
///
/// ```
/// use kernpack_packer::{Input, Level, Packer};
/// # let images = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/images");
/// # let folder = tempfile::tempdir()?;
/// # let out = folder.path().join("kernels.kpk");
///
/// let summary = Packer::new()
///     .level(Level::Fast)
///     .gpus("A100, H100")?
///     .input(Input::path(images).metadata("built-by", "ci"))
///     .write(out)?;
/// println!("{summary}");
/// # Ok::<(), kernpack_packer::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Packer {
    inputs: Vec<Input>,
    level: Level,
    gpus: Option<Vec<Gpu>>,
    metadata: BTreeMap<String, String>,
    compile: CompileSettings,
    fallback: Option<PathBuf>,
    /// Holds a manifest's common flags and metadata, for the inputs that are added after its own.
    manifest_defaults: Option<Input>,
    /// The manifest, and the folders that patterns look in.
    watched: Vec<PathBuf>,
    progress: Option<Arc<Listener<'static>>>,
}

impl Packer {
    /// A packer with no inputs, at the default level.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input. Images whose modules have the same name join one module.
    pub fn input(mut self, mut input: Input) -> Self {
        if let Some(mut defaults) = self.manifest_defaults.clone() {
            defaults.metadata.extend(input.metadata);
            input.metadata = defaults.metadata;
            input.recipe.flags = defaults.recipe.flags;
            input.recipe.folder = defaults.recipe.folder;
        }
        self.inputs.push(input);
        self
    }

    /// Sets how hard to work at making the pack small.
    pub fn level(mut self, level: Level) -> Self {
        self.level = level;
        self
    }

    /// Keeps only the images that these GPUs could get, on any driver: `"8.0 9.0"`, `"A100, MI300X"`.
    pub fn gpus(mut self, list: &str) -> Result<Self> {
        self.gpus = Some(gpus::parse_served(list, machine::gpus)?);
        Ok(self)
    }

    /// Stores a value with the images of all inputs, in place of any that an input has for this key.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Compiles `.cu` inputs with nvcc, and PTX with ptxas, for these targets: `"7.5 8.0 9.0+PTX"`.
    ///
    /// `KERNPACK_ARCH` replaces this list, so that whoever builds a project has the last word.
    ///
    /// Without it, PTX is packed as it is. Sources then take the list in `KERNPACK_ARCH`,
    /// `CUDAARCHS`, `TORCH_CUDA_ARCH_LIST` or `CUDA_COMPUTE_CAP`, or else nvcc's `all-major`.
    pub fn arch(mut self, list: &str) -> Result<Self> {
        self.compile.arch = Some(ArchList::parse(list)?);
        Ok(self)
    }

    /// Sets the targets as [`arch`](Self::arch) does, but whatever `KERNPACK_ARCH` says. This is for a
    /// list that the user has given directly, as with `kernpack pack --arch`.
    pub fn override_arch(mut self, list: &str) -> Result<Self> {
        self.compile.arch_is_final = true;
        self.arch(list)
    }

    /// Sets the targets as [`arch`](Self::arch) does, unless that or a manifest has set them already.
    pub fn default_arch(mut self, list: &str) -> Result<Self> {
        self.compile.arch.get_or_insert(ArchList::parse(list)?);
        Ok(self)
    }

    /// Adds arguments for nvcc, one in each string. PTX inputs get those after `-Xptxas`.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.compile.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Adds a folder in which sources look for headers. It is relative to the current folder.
    pub fn include(self, folder: impl AsRef<Path>) -> Self {
        // nvcc runs in the manifest's folder, if there is a manifest.
        let absolute = self
            .manifest_defaults
            .as_ref()
            .map(|_| path::absolute(&folder));
        let folder = absolute
            .and_then(Result::ok)
            .unwrap_or_else(|| folder.as_ref().to_owned());
        self.source_flags([format!("-I{}", folder.display())])
    }

    /// Adds arguments that nvcc gets before those of [`flags`](Self::flags). They are for `.cu` inputs
    /// only, and give no warning if there are none, so a build system can always pass its settings on.
    pub fn source_flags(mut self, flags: impl IntoIterator<Item = String>) -> Self {
        self.compile.source_flags.extend(flags);
        self
    }

    /// Compiles each target with the first of these CUDA toolkits that builds it, and searches for no
    /// other. Each is given by its folder. With none, the usual places are searched.
    pub fn toolkits(mut self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.compile.toolkits = folders.into_iter().map(Into::into).collect();
        self
    }

    /// Runs this many compilers at once.
    ///
    /// Without it, compilers share the job slots of the Cargo or Make that runs this program. Outside
    /// of those, one runs on each core.
    pub fn jobs(mut self, jobs: NonZero<usize>) -> Self {
        self.compile.jobs = Some(jobs);
        self
    }

    /// Calls `progress` with the bytes of images that are packed and their total, from any thread.
    pub fn progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(progress));
        self
    }

    /// Calls `progress` with the number of compiler runs that are done and their total.
    pub fn compile_progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.compile.progress = Some(Arc::new(progress));
        self
    }

    /// Writes the pack. After a failure, a file that was at `path` is as it was.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<Summary> {
        let path = path.as_ref();
        // Fail now if the file cannot be written. The draft is not kept for the real write, since on
        // Windows it has a name, and reading an input folder would come across it.
        drop(Output::create(path, pack::OUTPUT_KIND)?);
        let gathered = self.with_patterns_expanded()?.gather(Some(path))?;

        let output = Output::create(path, pack::OUTPUT_KIND)?;
        let mut writer = BufWriter::new(&output.draft);
        // This closes the inputs too. Windows would not replace a file that is still mapped.
        let summary = self
            .encode(gathered, &mut writer)
            .map_err(|error| match error.kind() {
                ErrorKind::Io => error.within(format_args!("cannot write {}", path.display())),
                _ => error,
            })?;
        writer.flush().map_err(output::cannot_write(path))?;
        drop(writer);
        output.finish()?;
        Ok(summary)
    }

    /// Makes the pack in memory.
    pub fn to_bytes(&self) -> Result<(Vec<u8>, Summary)> {
        let mut bytes = Cursor::new(Vec::new());
        let summary = self.encode(self.with_patterns_expanded()?.gather(None)?, &mut bytes)?;
        Ok((bytes.into_inner(), summary))
    }

    fn encode(&self, gathered: Gathered, out: &mut (impl Write + Seek + Send)) -> Result<Summary> {
        let merged = pack::Merged::new(gathered.modules, self.gpus.as_deref())?;
        let listener = self.progress.as_deref().unwrap_or(&|_, _| {});
        let cache = Cache::new(cache::named_folder().or_else(|| self.compile.cache.clone()));
        let modules = merged.modules();
        let images = modules.iter().flat_map(|module| &module.images);
        Ok(Summary {
            size: pack::write(&merged, self.level, Some(&cache), listener, out)?,
            images_size: images.clone().map(|image| image.info.size).sum(),
            image_count: images.count(),
            modules: modules.iter().map(|module| module.name.clone()).collect(),
            gpus: Overview::of(modules),
            warnings: [&gathered.warnings[..], &merged.warnings].concat(),
            dependencies: gathered.dependencies,
        })
    }
}

impl fmt::Debug for Packer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Packer").field("inputs", &self.inputs))
            .field("level", &self.level)
            .finish_non_exhaustive()
    }
}
