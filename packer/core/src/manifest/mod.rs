//! The file `kernpack.toml`, which says what goes into a pack and what its release must pass.
//!
//! Reading a manifest checks only its keys. Each user parses the values that it needs, so that
//! `check` works where the sources are missing.

mod value;

pub use value::Value;

use std::path::{Path, PathBuf};

use crate::error::{self, Result};

/// The manifest that commands look for in the current folder.
pub const FILE_NAME: &str = "kernpack.toml";

#[rustfmt::skip]
const TOP_KEYS: &[&str] = &["output", "inputs", "arch", "flags", "level", "gpus", "meta", "module", "check"];
const MODULE_KEYS: &[&str] = &["name", "inputs", "arch", "flags", "meta"];
#[rustfmt::skip]
const CHECK_KEYS: &[&str] = &["gpus", "driver", "native", "allow-partial", "max-size", "only", "exclude", "baseline"];

pub fn is_manifest(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// A manifest whose keys are all known.
pub struct Manifest {
    pub path: PathBuf,
    pub top: Value,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        let top = Value::read(path)?;
        top.check_keys(TOP_KEYS)?;
        if let Some(modules) = top.get("module") {
            let message = "expected `[[module]]`, with two pairs of brackets";
            let modules = modules
                .as_array()
                .ok_or_else(|| modules.blame(error::invalid(message)));
            for module in modules? {
                module.check_keys(MODULE_KEYS)?;
            }
        }
        if let Some(check) = top.get("check") {
            check.check_keys(CHECK_KEYS)?;
        }
        let path = path.to_owned();
        Ok(Self { path, top })
    }

    /// The folder that the manifest's paths start from. It is empty for the current one.
    pub fn folder(&self) -> &Path {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        // The paths that a pattern matches have no leading `./`, and named paths should look alike.
        folder.strip_prefix(".").unwrap_or(folder)
    }

    /// The pack that it describes.
    pub fn output(&self) -> Result<PathBuf> {
        let name = self.top.parse("output", |name| match name {
            "" => Err(error::invalid("the output has no name")),
            _ => Ok(with_slashes(name)),
        })?;
        Ok(self.folder().join(name.as_deref().unwrap_or("kernels.kpk")))
    }
}

/// A path with `/` for each `\`, so that a manifest that was written on Windows works elsewhere.
pub fn with_slashes(path: &str) -> String {
    path.replace('\\', "/")
}
