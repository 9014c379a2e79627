//! Which image of each module a platform gets, and why not the others.

use kernpack_core::coverage::Verdict;
use kernpack_core::library::{Contents, Library, Module};
use kernpack_formats::gpus::Gpu;
use kernpack_formats::select::Platform;
use serde::Serialize;

use super::label::{ImageIdentity, driver_of};
use super::source::source_of;

#[derive(Serialize)]
pub struct SelectedPlatform<'a> {
    gpu: Gpu,
    driver: Option<String>,
    /// The platform in words.
    pub text: String,
    pub modules: Vec<SelectedModule<'a>>,
}

/// What a platform gets from one module.
#[derive(Serialize)]
pub struct SelectedModule<'a> {
    pub library: &'a str,
    pub module: &'a str,
    pub source: String,
    /// Whether it has code that the platform could need.
    pub counts: bool,
    /// The image that is tried first.
    pub chosen: Option<ChosenImage>,
    /// Every other image.
    pub passed_over: Vec<PassedOverImage>,
    /// What would give the platform an image, if none is chosen.
    #[serde(skip)]
    pub remedy: Option<String>,
    /// Why the platform does not need this module, if it does not count.
    #[serde(skip)]
    pub why_not_needed: Option<&'static str>,
}

#[derive(Serialize)]
pub struct ChosenImage {
    #[serde(flatten)]
    pub image: ImageIdentity,
    /// The driver has to compile it.
    pub jit: bool,
    /// It is a cubin that may not run on this Tegra.
    pub uncertain: bool,
    /// The driver links it from link input.
    pub from_link_input: bool,
}

#[derive(Serialize)]
pub struct PassedOverImage {
    #[serde(flatten)]
    pub image: ImageIdentity,
    /// Why not, in words.
    pub reason: String,
}

impl SelectedPlatform<'_> {
    /// Whether every module that counts has an image, and at least one module does.
    pub fn is_served(&self) -> bool {
        let is_missing = |module: &SelectedModule<'_>| module.counts && module.chosen.is_none();
        !self.modules.iter().any(is_missing)
            && self.modules.iter().any(|module| module.chosen.is_some())
    }
}

/// Selects from every module of an input.
pub fn select<'a>(contents: &'a Contents, platform: &Platform) -> SelectedPlatform<'a> {
    let modules = contents.modules_by_library();
    SelectedPlatform {
        gpu: platform.gpu(),
        driver: driver_of(platform),
        text: platform.to_string(),
        modules: modules
            .map(|(library, module)| select_from(library, module, platform))
            .collect(),
    }
}

fn select_from<'a>(
    library: &'a Library,
    module: &'a Module,
    platform: &Platform,
) -> SelectedModule<'a> {
    let verdict = Verdict::of(&library.modules, module, platform);
    let passed_over = verdict
        .reasons(platform)
        .map(|(image, reason)| PassedOverImage {
            image: image.into(),
            reason,
        });
    SelectedModule {
        library: &library.name,
        module: &module.name,
        source: source_of(module),
        counts: verdict.counts,
        chosen: verdict.choice.map(|choice| ChosenImage {
            image: choice.image.into(),
            jit: choice.jit,
            uncertain: choice.uncertain,
            from_link_input: choice.from_link_input,
        }),
        passed_over: passed_over.collect(),
        remedy: verdict.choice.is_none().then(|| verdict.remedy(platform)),
        why_not_needed: (!verdict.counts).then(|| why_not_needed(module)),
    }
}

fn why_not_needed(module: &Module) -> &'static str {
    if module.is_link_input() {
        "link input"
    } else if module.images.iter().all(|image| image.info.empty) {
        "no kernels or variables"
    } else {
        "IR, or code for another vendor"
    }
}
