//! A CUDA source, with all that nvcc compiles it under.

use std::fs;
use std::path::{self, Path, PathBuf};

use kernpack_core::tree::Blob;
use kernpack_core::{Context, Result, error};
use kernpack_formats::Digest;

use super::compiler::stamp;
use super::environment::Environment;
use super::flags::{self, EffectiveFlags};
use kernpack_core::cache::CacheKey;

/// A `.cu` file or its text, with what all its targets are compiled under.
#[derive(Clone)]
pub(super) struct CudaSource {
    /// The absolute folder that the path and the flags are relative to.
    pub(super) folder: PathBuf,
    pub(super) path: PathBuf,
    /// The source, if it is in memory. The path then only names it.
    pub(super) text: Option<Blob>,
    /// The flags to give nvcc.
    pub(super) flags: Vec<String>,
    pub(super) effective: EffectiveFlags,
    /// The folders in which the flags and the environment have nvcc look for headers.
    pub(super) search_folders: Vec<PathBuf>,
    /// Changes with the variables that nvcc reads, and with the host compiler, whose macros and
    /// headers the device code sees.
    surroundings: CacheKey,
}

impl CudaSource {
    /// Checks a source and its flags. `path` is relative to the current folder, and the flags to `folder`.
    pub(super) fn new(
        path: &Path,
        text: Option<&Blob>,
        folder: &Path,
        mut flags: Vec<String>,
        environment: &Environment,
    ) -> Result<Self> {
        let folder = PathBuf::from_iter(path::absolute(Path::new(".").join(folder))?.components());
        let absolute = path::absolute(path)?;
        let path = if text.is_some() {
            // The text is compiled in another folder, so `#include "…"` needs help to look in this one.
            flags.push("-I.".to_owned());
            let name = PathBuf::from(path.file_name().unwrap_or_default());
            flags::check_source(&name).within(path.display())?;
            name
        } else {
            flags::check_source(&fs::canonicalize(path).within(path.display())?)
                .and_then(|()| flags::check_source(&absolute))
                .within(path.display())?;
            // A relative path keeps the folder out of `__FILE__`, and so out of every `assert`.
            absolute
                .strip_prefix(&folder)
                .unwrap_or(&absolute)
                .to_owned()
        };

        let mut effective = EffectiveFlags::of(&flags, &folder, environment)?;
        if let Some(host) = effective.cmakes_host_compiler(environment) {
            flags.extend(["-ccbin".to_owned(), host]);
            effective = EffectiveFlags::of(&flags, &folder, environment)
                .within(flags::CMAKE_HOST_VARIABLE)?;
        }
        if effective.is_relocatable() && effective.has_tile_kernels_apart() {
            let message =
                "tile kernels cannot be device-linked; move them to a source without `-rdc=true`";
            return Err(error::invalid(message).within(path.display()));
        }
        let host = effective.host_compiler(&folder, environment);
        let variables = flags::VARIABLES.map(|name| environment.get(name));
        Ok(Self {
            surroundings: CacheKey::of((&host, host.as_deref().map(stamp), variables)),
            search_folders: effective.search_folders(&folder, environment),
            text: text.cloned(),
            effective,
            folder,
            path,
            flags,
        })
    }

    /// The source's length in bytes.
    pub(super) fn len(&self) -> u64 {
        match &self.text {
            Some(text) => text.len() as u64,
            None => fs::metadata(self.folder.join(&self.path)).map_or(0, |file| file.len()),
        }
    }

    /// Stands for the source and its surroundings, except for the contents of files.
    pub(super) fn key(&self) -> CacheKey {
        let text = self.text.as_deref().map(Digest::of);
        CacheKey::of((&self.folder, &self.path, text, self.surroundings))
    }

    /// The flags that make the symbols of anonymous namespaces the same in every build.
    ///
    /// nvcc makes those symbols unique with a hash of the source's absolute path, and at times with
    /// its own process id. These flags put a number in place of each.
    pub(super) fn flags_for_stable_symbols(&self) -> Vec<String> {
        let name = match self.path.is_relative() {
            true => self.path.as_os_str(),
            false => self.path.file_name().unwrap_or_default(),
        };
        let [a, b, c, d, ..] = Digest::of(name.to_string_lossy().replace('\\', "/").as_bytes()).0;
        let seed = u32::from_le_bytes([a, b, c, d]) >> 1;
        let mut flags = vec![format!("-Xcicc=--orig_src_path_name,{seed}")];
        flags.extend((!self.effective.has_seed()).then(|| format!("-frandom-seed={seed}")));
        flags
    }

    /// The file that nvcc is to read. A source in memory is written to `scratch` for that.
    pub(super) fn file_for_nvcc(&self, scratch: &Path) -> Result<PathBuf> {
        let Some(text) = &self.text else {
            return Ok(self.path.clone());
        };
        // The directive keeps the temporary folder out of messages and out of `__FILE__`.
        let directive = format!("#line 1 {:?}\n", self.path);
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let path = scratch.join(&self.path);
        fs::write(&path, [directive.as_bytes(), text].concat())?;
        Ok(path)
    }
}
