//! Running nvcc on sources and ptxas on PTX.
//!
//! [`search`] finds compilers and [`tool`] picks one for each target of an [`arch`] list. That makes
//! a [`job`], which [`schedule`] runs unless the [`cache`] has it. What comes out is an [`Input`]
//! like any other.

mod arch;
mod cache;
pub(crate) mod depfile;
pub(crate) mod flags;
mod job;
mod ptx;
mod schedule;
mod search;
mod tool;

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::thread;

pub(crate) use self::arch::Arch;
use self::cache::Cache;
use self::job::{Job, Unit};
use self::tool::{Program, Tools};
use crate::input::names;
use crate::pack::Progress;
use crate::{Input, Result};

/// How a packer compiles.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// Without it, PTX stays as it is, and sources take the environment's list or the default.
    pub(crate) arch: Option<Arch>,
    pub(crate) flags: Vec<String>,
    pub(crate) toolkits: Vec<PathBuf>,
    pub(crate) jobs: Option<NonZero<usize>>,
    pub(crate) cache: Option<PathBuf>,
    /// Hears how many runs of a compiler are done, of how many.
    pub(crate) progress: Option<Progress>,
}

/// What a manifest says about compiling one input.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    /// Replaces the packer's.
    pub(crate) arch: Option<Arch>,
    /// Come before the packer's.
    pub(crate) flags: Vec<String>,
    /// Where nvcc runs; empty for here.
    pub(crate) folder: PathBuf,
}

/// Every variable that bears on what is compiled.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    let lists = arch::VARIABLES.into_iter();
    lists.chain(search::variables()).chain(flags::VARIABLES)
}

pub(crate) fn is_source(input: &Input) -> bool {
    input.bytes.is_none() && is_named_as_source(&input.path)
}

pub(crate) fn is_named_as_source(path: &Path) -> bool {
    names::extension(&path.to_string_lossy()) == "cu"
}

/// The compiling that goes into one pack.
pub(crate) struct Compiler<'a> {
    settings: &'a Settings,
    cache: Cache,
    /// What each run printed.
    printed: Vec<String>,
    warnings: Vec<String>,
    /// The sources and headers.
    files: BTreeSet<PathBuf>,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            cache: Cache::new(settings.cache.clone()),
            printed: Vec::new(),
            warnings: Vec::new(),
            files: BTreeSet::new(),
        }
    }

    fn flags(&self, input: &Input) -> Vec<String> {
        [&input.recipe.flags[..], &self.settings.flags].concat()
    }

    /// Compiles the inputs that are sources, to one new input for each target.
    pub(crate) fn sources(&mut self, inputs: &[Input]) -> Result<Vec<Input>> {
        let sources: Vec<&Input> = inputs.iter().filter(|input| is_source(input)).collect();
        if sources.is_empty() {
            let unused = inputs.iter().find_map(|it| self.why_flags_are_unused(it));
            self.warnings.extend(unused.map(str::to_owned));
            return Ok(Vec::new());
        }
        let unit = |source: &&Input| {
            let flags = [
                search::nvcc_flags(&self.settings.toolkits),
                self.flags(source),
            ];
            Unit::new(&source.path, &source.recipe.folder, flags.concat())
        };
        let units: Vec<Unit> = sources.iter().map(unit).collect::<Result<_>>()?;
        let common = match &self.settings.arch {
            Some(arch) => arch.clone(),
            None => Arch::from_env()?.unwrap_or_default(),
        };

        let tools = Tools::find(Program::Nvcc, &self.settings.toolkits, &self.cache)?;
        let mut jobs = Vec::new();
        for (source, unit) in sources.into_iter().zip(&units) {
            // Unlike an image's, a source's name keeps any target: `gemm_sm80` is not `gemm_sm90`.
            let stem = source
                .path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy();
            let model = Input {
                module: Some(source.module.clone().unwrap_or_else(|| stem.into_owned())),
                ..source.clone()
            };
            let arch = source.recipe.arch.as_ref().unwrap_or(&common);
            for (sm, forms) in arch.targets(|| tools.targets())? {
                let job = Job::nvcc(tools.choose(sm, None)?, forms, unit);
                jobs.push((job, model.clone()));
            }
        }
        self.run(jobs)
    }

    /// For an input of a pack without sources.
    fn why_flags_are_unused(&self, input: &Input) -> Option<&'static str> {
        let flags = self.flags(input);
        if !flags.is_empty() && input.recipe.arch.is_none() && self.settings.arch.is_none() {
            Some(
                "no input is a .cu file, and PTX is compiled only for an `arch`, so the flags are not used",
            )
        } else if flags::has_any_for_nvcc(&flags) {
            Some("no input is a .cu file, so only the flags after -Xptxas are used")
        } else {
            None
        }
    }

    /// Runs each job, and gives its product the name and metadata of the input beside it.
    fn run(&mut self, jobs: Vec<(Job, Input)>) -> Result<Vec<Input>> {
        let (jobs, models): (Vec<Job>, Vec<Input>) = jobs.into_iter().unzip();
        let threads = self.settings.jobs.or(thread::available_parallelism().ok());
        let threads = threads.map_or(1, NonZero::get);
        let products = schedule::run(&jobs, threads, &self.cache, self.settings.progress.as_ref())?;
        let inputs = products.into_iter().zip(models).map(|(product, model)| {
            self.printed.push(product.record.messages);
            self.files
                .extend(product.record.read.into_iter().map(|file| file.0));
            Input {
                bytes: Some(crate::input::Blob::new(product.bytes)),
                ..model
            }
        });
        Ok(inputs.collect())
    }

    /// The warnings, and the files that compilers read.
    pub(crate) fn finish(mut self) -> (Vec<String>, BTreeSet<PathBuf>) {
        let printed = schedule::once_each(self.printed.iter().map(String::as_str));
        if !printed.is_empty() {
            self.warnings.push(format!("from the compiler:\n{printed}"));
        }
        self.warnings.extend(self.cache.warning());
        (self.warnings, self.files)
    }
}
