//! Values that several commands take.

use std::path::Path;

use clap::ValueEnum;
use kernpack_formats::gpus::{DriverVersion, Gpu};
use kernpack_packer::coverage::gpus;
use kernpack_packer::input::{self, Contents, Purpose};
use kernpack_packer::manifest::{self, Manifest};
use kernpack_packer::{Error, Level, Result};

use crate::terminal::Terminal;

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum LevelName {
    /// Images as they are
    None,
    /// Plain zstd, for edit-and-run builds
    Fast,
    /// The machine-code codec, for releases
    #[default]
    Default,
    /// The smallest, and slower to load
    Max,
}

impl From<LevelName> for Level {
    fn from(name: LevelName) -> Self {
        match name {
            LevelName::None => Self::None,
            LevelName::Fast => Self::Fast,
            LevelName::Default => Self::Default,
            LevelName::Max => Self::Max,
        }
    }
}

pub(crate) fn driver(text: &str) -> Result<DriverVersion> {
    Ok(DriverVersion::parse(text)?)
}

/// The GPUs of a flag that may be repeated; `None` if it was not given.
pub(crate) fn gpu_list(
    lists: &[String],
    parse: fn(&str) -> Result<Vec<Gpu>>,
    out: &mut Terminal,
) -> Result<Option<Vec<Gpu>>> {
    if lists.is_empty() {
        return Ok(None);
    }
    let gpus = parse(&lists.join(","))?;
    out.warnings(gpus::unknown(&gpus));
    Ok(Some(gpus))
}

/// The manifest in the current folder, for a command line that does not name `missing`.
pub(crate) fn manifest_here(missing: &str) -> Result<Manifest> {
    let name = manifest::FILE_NAME;
    if !Path::new(name).exists() {
        return Err(Error::usage(format!(
            "name {missing}, or run this beside a {name}"
        )));
    }
    Manifest::read(name.as_ref())
}

/// Reads an input as far as it can be read. What cannot makes the command fail at its end.
pub(crate) fn read(path: &Path, purpose: Purpose, out: &mut Terminal) -> Result<Contents> {
    let contents = input::read(path, purpose)?;
    out.warnings(&contents.warnings);
    out.problems(contents.problems.iter().cloned());
    Ok(contents)
}
