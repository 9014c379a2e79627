//! A requirement that is not met, and the words for it.

use kernpack_core::coverage::Verdict;
use kernpack_core::text::printable;
use kernpack_formats::gpus::{DriverVersion, Gpu};
use kernpack_formats::select::{Platform, Reason};
use kernpack_formats::target::{Sm, Suffix};
use serde::Serialize;

use super::lack::{Lack, Lacking, Standard};
use super::rows::Subject;
use crate::judge::label::driver_word;
use crate::judge::source::some_sources;

/// A requirement that is not met.
#[derive(Serialize)]
pub struct Miss<'a> {
    pub cause: MissCause,
    /// The library, unless the miss is the whole input's.
    pub library: Option<&'a str>,
    /// The GPU, unless the miss is about none in particular.
    pub gpu: Option<Gpu>,
    /// The driver, if another would not have this miss.
    pub driver: Option<String>,
    /// The modules that fall short, and are not excused.
    pub modules: Vec<&'a str>,
    /// The source of each of them.
    pub sources: Vec<String>,
    /// Whether all of them look meant for other GPUs.
    pub specialised: bool,
    /// What is wrong, and what would help.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MissCause {
    /// No module has an image for the GPU.
    NoCode,
    /// Some modules have none.
    Partial,
    /// Modules have only plain code, and `a` or `f` code is required.
    PlainCode,
    /// Modules need JIT, and machine code is required.
    Jit,
    /// Another driver would load the modules.
    Driver,
    /// The driver is too old for a shared library of CUDA.
    CudaLibrary,
    /// The host file is for another processor than the GPU's machine has.
    Processor,
    /// The driver refuses PTX as it is saved.
    RefusedPtx,
    Size,
}

impl<'a> Miss<'a> {
    pub(super) fn of_input(cause: MissCause, message: String) -> Self {
        Self {
            cause,
            library: None,
            gpu: None,
            driver: None,
            modules: Vec::new(),
            sources: Vec::new(),
            specialised: false,
            message,
        }
    }

    pub(super) fn of_library(subject: &Subject<'a>, cause: MissCause, message: &str) -> Self {
        let name = &subject.library.name;
        Self {
            library: Some(name),
            ..Self::of_input(cause, format!("{}: {message}", printable(name)))
        }
    }

    #[must_use]
    pub(super) fn on(self, gpu: Option<&Gpu>, driver: Option<DriverVersion>) -> Self {
        Self {
            gpu: gpu.cloned(),
            driver: driver.map(driver_word),
            ..self
        }
    }

    /// Whether a baseline can excuse it.
    pub fn is_of_code(&self) -> bool {
        use MissCause::{Jit, NoCode, Partial, PlainCode};
        self.library.is_some() && matches!(self.cause, NoCode | Partial | PlainCode | Jit)
    }
}

/// Some modules of a library that fall short on one platform, all in the same way.
pub(super) struct Shortfall<'a, 'b> {
    pub(super) lacking: &'b [Lacking<'a, 'b>],
    /// How many modules of the library count.
    pub(super) total: usize,
    pub(super) platform: &'b Platform,
    pub(super) standard: Standard,
    /// Whether a baseline could have excused them, and has not.
    pub(super) has_baseline: bool,
}

/// Why the modules of a [`Shortfall`] fall short.
pub(super) enum Blame {
    /// They would do under the GPU's newest driver.
    Driver,
    /// They were not built for the GPU.
    Build,
    /// They look meant only for the GPUs of these targets.
    Specialised(String),
}

impl<'a> Shortfall<'a, '_> {
    pub(super) fn miss(&self, subject: &Subject<'a>, blame: &Blame) -> Option<Miss<'a>> {
        let (first, platform, total) = (self.lacking.first()?, self.platform, self.total);
        let modules = self.lacking.iter().map(|own| own.verdict.module);
        let sources = Vec::from_iter(modules.clone().map(|module| subject.sources.of(module)));
        let is_whole = self.lacking.len() == total;
        let what = match (first.lack, self.specific_target()) {
            (Lack::Plain, Some(target)) => format!("{target} code"),
            (Lack::Jit, _) => "native code".to_owned(),
            _ => "code".to_owned(),
        };
        let why = match blame {
            Blame::Specialised(targets) if is_whole => {
                format!("the library looks specialised for {targets}")
            }
            Blame::Specialised(targets) if sources.len() == 1 => {
                format!("it looks specialised for {targets}")
            }
            Blame::Specialised(targets) => format!("they look specialised for {targets}"),
            Blame::Driver | Blame::Build => self.why(first.verdict, first.lack),
        };
        let message = if is_whole {
            format!("no {what} for {platform}: {why}")
        } else {
            let flag = match blame {
                _ if self.has_baseline => ", beyond what the baseline expects",
                Blame::Specialised(_) => ", which is a miss without --allow-partial",
                _ => "",
            };
            let (count, names) = (sources.len(), some_sources(&sources));
            format!(
                "partial coverage of {platform}{flag}: no {what} in {count} of {total} modules ({names}); {why}"
            )
        };
        let cause = match (blame, first.lack) {
            (Blame::Driver, _) => MissCause::Driver,
            (_, Lack::Plain) => MissCause::PlainCode,
            (_, Lack::Jit) => MissCause::Jit,
            (_, Lack::Missing) if is_whole => MissCause::NoCode,
            (_, Lack::Missing) => MissCause::Partial,
        };
        let driver = platform.cuda().filter(|_| cause == MissCause::Driver);
        let miss = Miss {
            modules: modules.map(|module| module.name.as_str()).collect(),
            sources,
            specialised: matches!(blame, Blame::Specialised(_)),
            ..Miss::of_library(subject, cause, &message)
        };
        Some(miss.on(Some(&platform.gpu()), driver.map(|cuda| cuda.driver)))
    }

    /// The `a` or `f` target that is required, if one is.
    fn specific_target(&self) -> Option<Sm> {
        let (suffix, gpu) = (self.standard.suffix, self.platform.cuda()?.gpu);
        (suffix != Suffix::Plain).then(|| Sm {
            suffix,
            ..Sm::plain(gpu)
        })
    }

    /// Why a module's verdict does not count as coverage, or else what would help.
    fn why(&self, verdict: &Verdict<'_>, lack: Lack) -> String {
        let fits_another_driver = verdict.passed_over.iter().filter(|(_, reason)| {
            reason.needed_driver().is_some() || matches!(reason, Reason::GpuTooOld(_))
        });
        let nearest = fits_another_driver.min_by_key(|(_, reason)| reason.needed_driver());
        match (
            verdict.choice.map(|choice| &choice.image.info),
            lack,
            nearest,
        ) {
            (Some(image), Lack::Plain, _) => {
                format!("the {image} lacks the features of that target")
            }
            (Some(image), Lack::Jit, _) => {
                format!("the {image} needs JIT, which --native does not count")
            }
            (_, _, Some((image, reason))) => {
                format!("the {} {}", image.info, self.platform.text_of(reason))
            }
            (Some(image), ..) => format!("the {image} is not certain to run on a Tegra"),
            (None, ..) if verdict.module.is_emptied() => {
                "`kernpack slim` has dropped the code".to_owned()
            }
            (None, ..) => match self.specific_target() {
                Some(target) => format!("rebuild with `--arch {target}`"),
                None => verdict.remedy(self.platform),
            },
        }
    }
}
