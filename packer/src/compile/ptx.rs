//! Compiling the PTX in inputs ahead of time.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use kernpack_core::library::{Image, Location, Module};
use kernpack_core::text::{printable, some_of};
use kernpack_core::{Context, Error, Result, error};
use kernpack_formats::bytes::until_nul;
use kernpack_formats::select::{self, Platform, Rules};
use kernpack_formats::target::{Sm, Suffix};
use kernpack_formats::{ImageInfo, ImageKind, Version};

use super::arch::Targets;
use super::compiler::{Compiler, Compilers};
use super::job::Job;
use super::search::CompilerKind;
use super::{Compilation, Recipe, flags};

/// The PTX that a cubin was compiled from, with the name of its module.
type PtxOrigin<'m> = (&'m str, &'m Image);

/// What is to be compiled for some modules.
#[derive(Default)]
struct PtxJobs<'m> {
    jobs: Vec<(PtxOrigin<'m>, Job)>,
    /// The modules and targets that were asked for, and that no PTX can be compiled for.
    unserved: Vec<String>,
}

impl Compilation<'_> {
    /// Makes the cubins that modules are asked to have, and lack, from their PTX.
    pub(crate) fn compile_ptx<'m>(
        &mut self,
        modules: &[(&'m Module, &'m Recipe)],
    ) -> Result<Vec<(PtxOrigin<'m>, Vec<u8>)>> {
        let mut images_by_module: BTreeMap<&str, Vec<(&Image, &Recipe)>> = BTreeMap::new();
        for &(module, recipe) in modules {
            for image in &module.images {
                if is_loadable_cuda(&image.info) {
                    let images = images_by_module.entry(&module.name).or_default();
                    images.push((image, recipe));
                }
            }
        }
        let mut planned = PtxJobs::default();
        {
            // No compiler has to be installed unless something is to be compiled.
            let compilers = LazyCell::new(|| self.compilers(CompilerKind::Ptxas));
            let compilers = || compilers.as_ref().map_err(Error::clone);
            for (name, images) in images_by_module {
                self.plan_module(name, &images, compilers, &mut planned)?;
            }
        }
        if !planned.unserved.is_empty() {
            self.warnings.push(format!(
                "there is no source or PTX from which to compile {}; `--arch` compiles, and `--gpus` prunes",
                some_of(planned.unserved)
            ));
        }
        self.run(planned.jobs)
    }

    /// Plans a job for each target that the module `name` has no cubin for.
    fn plan_module<'m, 'c>(
        &self,
        name: &'m str,
        images: &[(&'m Image, &Recipe)],
        compilers: impl Fn() -> Result<&'c Compilers<'c>>,
        planned: &mut PtxJobs<'m>,
    ) -> Result<()> {
        let mut lists = Vec::from_iter(
            images
                .iter()
                .filter_map(|(_, recipe)| recipe.arch_within(self.arch.as_ref())),
        );
        lists.dedup();
        let mut targets = Targets::new();
        for list in lists {
            for (sm, wanted) in
                list.targets(|| compilers()?.targets(), self.environment.native_gpus)?
            {
                targets.entry(sm).or_default().add(wanted);
            }
        }
        // In a pack with sources, the list is meant for those. Cubin files beside them may lack targets.
        let has_sources = !self.files_read.is_empty();
        let may_lack_targets = has_sources && images.iter().all(|(image, _)| is_loose(image));
        let mut report_unserved = |target: String| {
            (planned.unserved)
                .extend((!may_lack_targets).then(|| format!("`{}` for {target}", printable(name))));
        };

        // The module's images, and after them the cubins that are planned.
        let mut infos: Vec<ImageInfo> =
            images.iter().map(|(image, _)| image.info.clone()).collect();
        for (sm, wanted) in targets {
            let fitting = fitting(&infos, sm);
            let is_ptx = |position: &&usize| infos[**position].kind == ImageKind::PTX;
            let fitting_ptx = Vec::from_iter(fitting.iter().filter(is_ptx).map(|&ptx| images[ptx]));
            if wanted.ptx && fitting_ptx.is_empty() {
                report_unserved(sm.virtual_name());
            }
            if !wanted.cubin || infos.iter().any(|info| is_cubin_for(info, sm)) {
                continue;
            }
            if fitting.is_empty() {
                refuse_loose_ptx(name, sm, images)?;
                report_unserved(sm.to_string());
            }
            let mut attempts = fitting_ptx.into_iter().map(|(ptx, recipe)| -> Result<_> {
                let compiler = compilers()?.choose(target_of(&ptx.info, sm), ptx.info.version)?;
                Ok((ptx, recipe, compiler))
            });
            if let Some(best) = attempts.next() {
                // If the best PTX is too new for the compilers here, other PTX may not be.
                let (ptx, recipe, (compiler, target)) =
                    best.or_else(|error| attempts.flatten().next().ok_or(error))?;
                infos.push(ImageInfo::new(ImageKind::CUBIN, target.into(), 0));
                let job = self.ptxas_job((compiler, target), ptx, recipe)?;
                planned.jobs.push(((name, ptx), job));
            }
        }
        Ok(())
    }

    /// A job with the options that the PTX was stored with, and then the user's `-Xptxas` flags.
    fn ptxas_job(&self, compiler: (Compiler, Sm), ptx: &Image, recipe: &Recipe) -> Result<Job> {
        let given = flags::for_ptxas(&self.flags(recipe), &recipe.folder);
        let stored = ptx.info.jit_options.split_whitespace();
        let options = stored.chain(given.iter().map(String::as_str));
        let text = until_nul(&ptx.read()?).to_vec();
        Ok(Job::ptxas(compiler, &ptx.place.to_string(), text, options))
    }
}

fn is_loadable_cuda(info: &ImageInfo) -> bool {
    [ImageKind::CUBIN, ImageKind::PTX].contains(&info.kind) && !info.link_input && !info.empty
}

fn is_loose(image: &Image) -> bool {
    matches!(image.location, Location::WholeFile(_))
}

fn is_cubin_for(info: &ImageInfo, sm: Sm) -> bool {
    let own = Sm::of(&info.target).filter(|_| info.kind == ImageKind::CUBIN);
    own.is_some_and(|own| {
        own.capability() == sm.capability()
            && (sm.suffix == Suffix::Plain || own.suffix == sm.suffix)
    })
}

/// The positions of the images that a GPU of this target could load, best first.
fn fitting(images: &[ImageInfo], sm: Sm) -> Vec<usize> {
    let any_driver = Version::new(u16::MAX, 0);
    let platform = Platform::detected(sm.capability(), any_driver);
    let candidates = select::select(images, &platform, Rules::default()).candidates;
    candidates.iter().map(|candidate| candidate.image).collect()
}

/// The target to compile `ptx` for. PTX for `sm_90a` gives `sm_90a` code even if `sm_90` was asked for.
fn target_of(ptx: &ImageInfo, asked: Sm) -> Sm {
    let own = Sm::of(&ptx.target).map_or(Suffix::Plain, |sm| sm.suffix);
    Sm {
        suffix: asked.suffix.max(own),
        ..asked
    }
}

/// Fails if the module has a PTX file, which cannot be compiled for `sm`.
///
/// A library may well have modules for some GPUs only, but a PTX file was given in order to be compiled.
fn refuse_loose_ptx(module: &str, sm: Sm, images: &[(&Image, &Recipe)]) -> Result<()> {
    let is_loose_ptx = |image: &&Image| image.info.kind == ImageKind::PTX && is_loose(image);
    let Some(ptx) = images.iter().map(|&(image, _)| image).find(is_loose_ptx) else {
        return Ok(());
    };
    let message = format!(
        "module `{}` cannot be compiled for {sm}, which its {} does not run on\n\
         help: make the PTX for that target or a lower one, or give the module its own `arch`",
        printable(module),
        ptx.info
    );
    Err(error::invalid(message).within(&ptx.place))
}
