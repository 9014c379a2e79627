//! Running nvcc on sources and ptxas on PTX. This layer knows nothing of packs.
//!
//! [`search`] finds the installed compilers, and [`compiler`] picks one for each target of an
//! [`arch`] list. That makes a [`job`], which [`schedule`] runs unless the [`Cache`] has its result.
//! [`cuda`] plans the jobs for sources, and [`ptx`] those for PTX.

mod arch;
mod compiler;
mod cuda;
pub(crate) mod depfile;
mod diagnostics;
mod environment;
pub(crate) mod flags;
mod headers;
mod job;
mod link;
mod ptx;
mod schedule;
mod search;
mod source;

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use kernpack_core::Result;
use kernpack_core::progress::Listener;

pub(crate) use self::arch::{ARCH_VARIABLE, ArchList, InputArch};
use self::compiler::Compilers;
pub(crate) use self::cuda::{Compiled, Part, SourceRequest};
pub(crate) use self::environment::Environment;
use self::search::CompilerKind;
use kernpack_core::cache::{self, Cache};

/// How all inputs of a pack are compiled.
#[derive(Clone, Default)]
pub(crate) struct CompileSettings {
    /// Without it, PTX stays as it is, and sources take the environment's list or the default.
    pub(crate) arch: Option<ArchList>,
    /// The list holds even if the environment has one that is meant to replace a project's.
    pub(crate) arch_is_final: bool,
    pub(crate) flags: Vec<String>,
    /// Flags that come before all others, and that nobody expects to apply to PTX.
    pub(crate) source_flags: Vec<String>,
    pub(crate) toolkits: Vec<PathBuf>,
    pub(crate) jobs: Option<NonZero<usize>>,
    pub(crate) cache: Option<PathBuf>,
    /// Hears how many runs of a compiler are done, of how many.
    pub(crate) progress: Option<Arc<Listener<'static>>>,
}

/// How one input is compiled.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    pub(crate) arch: Option<InputArch>,
    /// A manifest's flags, which come before those in the settings.
    pub(crate) flags: Vec<String>,
    /// These come after the flags in the settings.
    pub(crate) own_flags: Vec<String>,
    /// The folder in which nvcc runs. It is empty for the current one.
    pub(crate) folder: PathBuf,
}

impl Recipe {
    /// The input's targets, given the `common` ones if there are any.
    fn arch_within(&self, common: Option<&ArchList>) -> Option<ArchList> {
        match &self.arch {
            Some(own) => own.within(common),
            None => common.cloned(),
        }
    }
}

/// Every environment variable that bears on what is compiled.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    arch::VARIABLES
        .into_iter()
        .chain(search::variables())
        .chain(flags::VARIABLES)
}

/// The compiling that goes into one pack.
pub(crate) struct Compilation<'a> {
    settings: &'a CompileSettings,
    environment: &'a Environment,
    /// The common targets, if the settings have any.
    arch: Option<ArchList>,
    cache: Cache,
    /// What each run of a compiler printed.
    printed: Vec<String>,
    warnings: Vec<String>,
    /// The sources, headers and files of flags that the compilers have read.
    files_read: BTreeSet<PathBuf>,
    /// The folders of `-I`, in which a new header may hide another.
    include_folders: BTreeSet<PathBuf>,
}

/// What a finished [`Compilation`] leaves besides code.
pub(crate) struct Byproducts {
    pub(crate) warnings: Vec<String>,
    pub(crate) files_read: BTreeSet<PathBuf>,
    pub(crate) include_folders: BTreeSet<PathBuf>,
}

impl<'a> Compilation<'a> {
    pub(crate) fn new(settings: &'a CompileSettings, environment: &'a Environment) -> Result<Self> {
        let replacement = match settings.arch.is_some() && !settings.arch_is_final {
            true => ArchList::from_variables(&[ARCH_VARIABLE], environment)?,
            false => None,
        };
        Ok(Self {
            arch: replacement.or_else(|| settings.arch.clone()),
            settings,
            environment,
            cache: Cache::new(
                environment
                    .path(cache::VARIABLE)
                    .or_else(|| settings.cache.clone()),
            ),
            printed: Vec::new(),
            warnings: Vec::new(),
            files_read: BTreeSet::new(),
            include_folders: BTreeSet::new(),
        })
    }

    /// For a pack without sources: a warning if an input has flags that nothing will use.
    pub(crate) fn why_flags_are_unused(&self, recipe: &Recipe) -> Option<String> {
        let flags = self.flags(recipe);
        let why = if !flags.is_empty() && recipe.arch_within(self.arch.as_ref()).is_none() {
            "and PTX is compiled only for an `arch`, so the flags are not used"
        } else if flags::has_any_for_nvcc(&flags) {
            "so only the flags after -Xptxas are used"
        } else {
            return None;
        };
        Some(format!("no input is a .cu file, {why}"))
    }

    pub(crate) fn finish(mut self) -> Byproducts {
        let printed = diagnostics::once_each(self.printed.iter().map(String::as_str));
        if !printed.is_empty() {
            self.warnings.push(format!("from the compiler:\n{printed}"));
        }
        self.warnings.extend(self.cache.warning());
        Byproducts {
            warnings: self.warnings,
            files_read: self.files_read,
            include_folders: self.include_folders,
        }
    }

    fn flags(&self, recipe: &Recipe) -> Vec<String> {
        [&recipe.flags[..], &self.settings.flags, &recipe.own_flags].concat()
    }

    fn compilers(&self, kind: CompilerKind) -> Result<Compilers<'_>> {
        let paths = search::find(kind, &self.settings.toolkits, self.environment)?;
        Compilers::new(kind, paths, &self.cache)
    }
}
