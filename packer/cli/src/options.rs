//! Arguments that several commands take.

use std::path::Path;

use clap::ValueEnum;
use kernpack_core::coverage::gpus::{self, Native};
use kernpack_core::library::Contents;
use kernpack_core::manifest::{self, Manifest};
use kernpack_core::scan::Hashing;
use kernpack_core::{Result, error, machine};
use kernpack_formats::gpus::Gpu;
use kernpack_formats::store::Level;
use kernpack_tools::judge::only::{Filter, LeftOut};

use crate::terminal::Terminal;

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum LevelName {
    /// Images as they are
    None,
    /// Quick to pack, for edit-and-run builds
    Fast,
    /// For releases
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

/// The GPUs of a flag that may be repeated; `None` if it was not given.
pub(crate) fn gpu_list(
    lists: &[String],
    parse: fn(&str, Native) -> Result<Vec<Gpu>>,
    out: &mut Terminal,
) -> Result<Option<Vec<Gpu>>> {
    if lists.is_empty() {
        return Ok(None);
    }
    let gpus = parse(&lists.join(","), machine::gpus)?;
    out.warnings(gpus::warn_of_unknown(&gpus));
    Ok(Some(gpus))
}

/// The manifest in the current folder, for a command line that does not name `missing`.
pub(crate) fn manifest_here(missing: &str) -> Result<Manifest> {
    let name = manifest::FILE_NAME;
    if !Path::new(name).exists() {
        return Err(error::invalid(format!(
            "name {missing}, or run this beside a {name}"
        )));
    }
    Manifest::read(name.as_ref())
}

/// Reads an input as far as it can be read. The parts that cannot make the command fail at its end.
pub(crate) fn read(path: &Path, hashing: Hashing, out: &mut Terminal) -> Result<Contents> {
    let contents = kernpack_core::read::path(path, hashing)?;
    out.warnings(&contents.warnings);
    out.problems.extend(contents.problems.iter().cloned());
    Ok(contents)
}

/// The flags that choose libraries and modules.
#[derive(clap::Args)]
pub(crate) struct Globs {
    /// Take only the libraries whose path or name matches, or else the modules whose source file does
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave out the libraries whose path or name matches, or else the modules whose source file does
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl From<Globs> for Filter {
    fn from(Globs { only, exclude }: Globs) -> Self {
        Self { only, exclude }
    }
}

/// Applies a filter to what [`read`] has returned. A problem outside it is then only a warning.
pub(crate) fn choose(
    contents: &mut Contents,
    filter: &Filter,
    out: &mut Terminal,
) -> Result<LeftOut> {
    let left_out = filter.apply(contents)?;
    out.warnings(&left_out.warnings);
    out.problems.clone_from(&contents.problems);
    Ok(left_out)
}
