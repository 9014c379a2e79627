//! One input of a pack.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use kernpack_core::library::{Contents, Library, Module};
use kernpack_core::scan::Hashing;
use kernpack_core::text::{printable, some_of};
use kernpack_core::tree::{self, Blob, File, folder};
use kernpack_core::{Context, Result, error, read};
use kernpack_formats::ImageKind;

use crate::compile::{InputArch, Recipe};

/// Something with GPU code in it: an image, a fatbin, a pack, a host file, a wheel or a folder.
///
/// Its type is told from its bytes. Its modules are named after their files without the target, so
/// that `saxpy.sm_80.cubin` and `saxpy.compute_75.ptx` are both `saxpy`. A `.cu` file is compiled
/// first; see [`Packer::arch`](crate::Packer::arch). A zip file needs the feature `archives`.
///
/// ```
/// use kernpack_packer::{Input, Packer};
///
/// let ptx = ".version 7.0\n.target sm_80\n.address_size 64\n.entry idle() { ret; }\n";
/// let input = Input::bytes("k.ptx", ptx).module("idle").metadata("warps", "4");
/// let (bytes, summary) = Packer::new().input(input).to_bytes()?;
/// assert_eq!(summary.image_count(), 1);
///
/// let images = kernpack::Pack::from_bytes(bytes)?.images("idle")?;
/// assert_eq!(images[0].metadata("warps"), Some("4"));
/// # Ok::<(), kernpack_packer::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Input {
    pub(super) path: PathBuf,
    /// The file's bytes, if it is in memory.
    pub(super) bytes: Option<Blob>,
    /// The path is a pattern, which stands for the files that it matches.
    pub(super) is_pattern: bool,
    pub(super) module: Option<String>,
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) recipe: Recipe,
}

impl Input {
    /// A file or folder, which is read when the pack is made.
    pub fn path(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            bytes: None,
            is_pattern: false,
            module: None,
            metadata: BTreeMap::new(),
            recipe: Recipe::default(),
        }
    }

    /// The files that match a pattern with `*`, `?` and `**`, such as `src/**/*.cu`.
    ///
    /// A file that another input names, or that an earlier pattern matches, is left to that input and
    /// its settings. It is an error if no file matches.
    pub fn glob(pattern: &str) -> Self {
        Self {
            is_pattern: true,
            ..Self::path(pattern)
        }
    }

    /// A file in memory. `name` does what a file's name does, so one that ends in `.cu` is compiled.
    pub fn bytes(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            bytes: Some(Blob::new(bytes)),
            ..Self::path(name)
        }
    }

    /// Names the module. Where a file holds several, they become `NAME/…`.
    ///
    /// Sources that have one module name and the flag `-rdc=true` are linked into that module.
    pub fn module(mut self, name: impl Into<String>) -> Self {
        self.module = Some(name.into());
        self
    }

    /// Stores a value with each image, which the loader's `Image::metadata` gives back.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Sets the targets of this input alone.
    ///
    /// A range such as `">=8.0"`, `"<9.0"` or `">=8.0 <9.0"` takes those of the
    /// [common targets](crate::Packer::arch) that lie in it. A list such as `"9.0a"` replaces them.
    pub fn arch(mut self, range_or_list: &str) -> Result<Self> {
        self.recipe.arch = Some(InputArch::parse(range_or_list)?);
        Ok(self)
    }

    /// Adds arguments for nvcc for this input alone. They follow the [common ones](crate::Packer::flags).
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.recipe
            .own_flags
            .extend(flags.into_iter().map(Into::into));
        self
    }

    pub(super) fn is_source(&self) -> bool {
        is_named_as_source(&self.path)
    }

    pub(super) fn is_folder(&self) -> bool {
        self.bytes.is_none() && self.path.is_dir()
    }

    /// The input's modules with their names and metadata, and warnings about it.
    ///
    /// `output` is the file that the pack will replace, if any.
    pub(super) fn read(&self, output: Option<&Path>) -> Result<(Vec<Module>, Vec<String>)> {
        self.check_names()?;
        let contents = self.read_contents(output);
        let sources_left_out = self.sources_left_out(contents.as_ref().ok());
        let contents = match &sources_left_out {
            Some(help) => contents.help(help)?.whole()?,
            None => contents?.whole()?,
        };

        let (mut modules, mut warnings) = (Vec::new(), contents.warnings);
        warnings.extend(sources_left_out);
        for library in contents.libraries {
            if has_ptx_only_in_link_input(&library) {
                warnings.push(format!(
                    "{}: its only PTX is link input (-rdc), which the loader cannot use, so GPUs \
                     without a cubin get nothing",
                    printable(&library.name)
                ));
            }
            modules.extend(library.modules);
        }
        for module in &mut modules {
            if let Some(name) = &self.module {
                module.rename(name);
            }
            for image in &mut module.images {
                image.info.metadata.extend(self.metadata.clone());
            }
        }
        Ok((modules, warnings))
    }

    pub(super) fn check_names(&self) -> Result<()> {
        match &self.module {
            Some(name) if name.is_empty() || printable(name) != *name => Err(error::invalid(
                format!("{name:?} cannot name a module: it is empty or has control characters"),
            )),
            _ if self.metadata.contains_key("") => Err(error::invalid("a metadata key is empty")),
            _ => Ok(()),
        }
    }

    fn read_contents(&self, output: Option<&Path>) -> Result<Contents> {
        if let Some(bytes) = &self.bytes {
            return read::file(File::new(&self.path, bytes.clone()), Hashing::Eager);
        }
        if self.is_folder() {
            return read::folder(&self.path, output, Hashing::Eager);
        }
        let contents = read::path(&self.path, Hashing::Eager)?.whole()?;
        // Adding to a pack in place is fine, since all that it held goes into the new one.
        if let Some(output) = output.filter(|_| contents.as_pack().is_none()) {
            read::refuse_overwriting(&self.path, output)?;
        }
        Ok(contents)
    }

    /// A note on the `.cu` files in an input folder that no module is named after, if there are any.
    fn sources_left_out(&self, contents: Option<&Contents>) -> Option<String> {
        let modules = contents.into_iter().flat_map(Contents::modules);
        let name_parts: HashSet<&str> = modules.flat_map(|module| module.name.split('/')).collect();
        let has_module = |source: &Path| {
            name_parts.contains(&*source.file_stem().unwrap_or_default().to_string_lossy())
        };
        let sources: Vec<PathBuf> = (self.is_folder().then(|| folder::paths_below(&self.path))?)
            .filter(|path| is_named_as_source(path) && !has_module(path))
            .collect();
        let names = some_of(sources.iter().map(|path| path.display()));
        (!sources.is_empty())
            .then(|| format!("sources in a folder are not compiled; to pack {names}, name them"))
    }
}

fn is_named_as_source(path: &Path) -> bool {
    tree::extension(&path.to_string_lossy()) == "cu"
}

fn has_ptx_only_in_link_input(library: &Library) -> bool {
    let mut ptx = library
        .images()
        .filter(|image| image.info.kind == ImageKind::PTX)
        .peekable();
    ptx.peek().is_some() && ptx.all(|image| image.info.link_input)
}
