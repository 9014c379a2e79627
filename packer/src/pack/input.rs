//! One input of a pack.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::compile::{self, Recipe};
use crate::input::{self, Blob, Contents, Module};
use crate::text::{printable, some_of};
use crate::{Error, Result, output};

/// Something with GPU code in it: an image, a fatbin, a pack, a host file, an archive or a folder.
///
/// Its type is told from its bytes. Its modules are named after their files without the target, so
/// that `saxpy.sm_80.cubin` and `saxpy.compute_75.ptx` are both `saxpy`. A `.cu` file is compiled
/// first; see [`Packer::arch`](crate::Packer::arch).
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
    pub(crate) path: PathBuf,
    /// The file's bytes, if it is in memory.
    pub(crate) bytes: Option<Blob>,
    pub(crate) module: Option<String>,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) recipe: Recipe,
}

impl Input {
    /// A file or folder, which is read when the pack is made.
    pub fn path(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            bytes: None,
            module: None,
            metadata: BTreeMap::new(),
            recipe: Recipe::default(),
        }
    }

    /// A file in memory. `name` does what a file's name does.
    pub fn bytes(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            bytes: Some(Blob::new(bytes)),
            ..Self::path(name)
        }
    }

    /// Names the module. Where a file holds several, they become `NAME/…`.
    pub fn module(mut self, name: impl Into<String>) -> Self {
        self.module = Some(name.into());
        self
    }

    /// Stores a value with each image, which the loader's `Image::metadata` gives back.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The named modules, and the warnings. `output` is where the pack is going.
    pub(super) fn read(&self, output: Option<&Path>) -> Result<(Vec<Module>, Vec<String>)> {
        if let Some(name) = self
            .module
            .as_ref()
            .filter(|it| it.is_empty() || printable(it) != **it)
        {
            return Err(Error::invalid(format!(
                "{name:?} cannot name a module: it is empty or has control characters"
            )));
        }
        if self.metadata.contains_key("") {
            return Err(Error::invalid("a metadata key is empty"));
        }
        let contents = match &self.bytes {
            Some(bytes) => input::read_blob(&self.path.to_string_lossy(), bytes.clone()),
            None => input::read_without(&self.path, output),
        };
        let left_out = self.sources_left_out(contents.as_ref().ok());
        let contents = contents.map_err(|error| match &left_out {
            Some(help) => Error::new(error.kind(), format!("{error}\nhelp: {help}")),
            None => error,
        });
        let contents = contents?.whole()?;
        // Adding to a pack in place is fine, since all that it held goes into the new one.
        if let Some(output) = output
            .filter(|_| self.bytes.is_none() && contents.as_pack().is_none() && !self.path.is_dir())
        {
            output::refuse_overwriting(&self.path, output)?;
        }

        let (mut modules, mut warnings) = (Vec::new(), contents.warnings);
        warnings.extend(left_out);
        for library in contents.libraries {
            if has_ptx_only_in_link_input(&library.modules) {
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
                module.set_stem(name);
            }
            for image in &mut module.images {
                image.info.metadata.extend(self.metadata.clone());
            }
        }
        Ok((modules, warnings))
    }

    /// Names the sources in a folder for which it has no images.
    fn sources_left_out(&self, contents: Option<&Contents>) -> Option<String> {
        let modules = contents.into_iter().flat_map(Contents::modules);
        let parts: HashSet<&str> = modules.flat_map(|it| it.name.split('/')).collect();
        let files = self.bytes.is_none().then(|| WalkDir::new(&self.path))?;
        let files = files.min_depth(1).sort_by_file_name().into_iter().flatten();
        let sources: Vec<String> = files
            .map(DirEntry::into_path)
            .filter(|path| compile::is_named_as_source(path))
            .filter(|path| {
                !parts.contains(&*path.file_stem().unwrap_or_default().to_string_lossy())
            })
            .map(|path| path.display().to_string())
            .collect();
        (!sources.is_empty()).then(|| {
            format!(
                "sources in a folder are not compiled; to pack {}, name them",
                some_of(sources)
            )
        })
    }
}

/// Refuses to replace a file in an input folder, unless it is a pack of nothing but what is now
/// being packed again. Such a file is not read, as it is taken for the output of an earlier run.
pub(super) fn refuse_losing(output: &Path, inputs: &[Input], modules: &[Module]) -> Result<()> {
    let mut folders = inputs
        .iter()
        .filter(|it| it.bytes.is_none() && it.path.is_dir());
    let is_in_folder = folders.any(|it| output::is_inside(&it.path, output));
    let Some(old) = is_in_folder.then(|| output::code_in(output)).flatten() else {
        return Ok(());
    };
    if old.as_pack().is_none() {
        return Err(output::replaces_input(output));
    }
    let places = |module: &Module| {
        let images = module.images.iter();
        images
            .map(|it| format!("the {} of `{}`", it.info, module.name))
            .collect::<Vec<_>>()
    };
    let kept: HashSet<_> = modules.iter().flat_map(places).collect();
    let lost: Vec<_> = old
        .modules()
        .flat_map(places)
        .filter(|it| !kept.contains(it))
        .collect();
    if lost.is_empty() {
        return Ok(());
    }
    let message = format!(
        "it is in an input folder, and no other input has {}\nhelp: name it as an input to keep \
         that, or delete it",
        some_of(lost)
    );
    Err(Error::invalid(message).within(output.display()))
}

fn has_ptx_only_in_link_input(modules: &[Module]) -> bool {
    let images = modules.iter().flat_map(|module| &module.images);
    let ptx = images.filter(|image| image.info.kind == kernpack::ImageKind::PTX);
    ptx.map(|image| image.info.link_input).min() == Some(true)
}
