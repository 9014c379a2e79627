//! Decoding every image, and loading every module.

use std::collections::hash_map::{Entry, HashMap};

use kernpack::{Device, Origin, Pack};
use kernpack_core::coverage::Verdict;
use kernpack_core::library::{Contents, Image, Location, Module, ModuleFormat};
use kernpack_core::progress::{Listener, Progress};
use kernpack_core::{Context, Error, ErrorKind, Result, error, pack};
use kernpack_formats::parallel;
use kernpack_formats::select::{self, Platform};
use kernpack_formats::store::Level;
use serde::Serialize;

use crate::devices::LocalGpu;
use crate::judge::label::ImageLabel;
use crate::judge::source::{quoted_with_source, source_of};

#[derive(Serialize)]
pub struct Verified<'a> {
    /// Whether there is no damage, and each GPU loaded all that it should.
    pub passed: bool,
    pub image_count: usize,
    pub gpus: Vec<VerifiedGpu<'a>>,
}

/// The loads on one GPU.
#[derive(Serialize)]
pub struct VerifiedGpu<'a> {
    #[serde(flatten)]
    pub gpu: LocalGpu,
    pub modules: Vec<VerifiedModule<'a>>,
}

/// The load of one module on one GPU.
#[derive(Serialize)]
pub struct VerifiedModule<'a> {
    pub module: &'a str,
    pub source: String,
    #[serde(flatten)]
    pub outcome: LoadOutcome,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum LoadOutcome {
    /// The module loaded, and each kernel of its image was found.
    Loaded {
        #[serde(flatten)]
        label: ImageLabel,
        kernel_count: usize,
        /// The image, and those that the driver refused before it.
        #[serde(skip)]
        origin: Origin,
    },
    /// Only the CUDA runtime could load the module, by linking its link input.
    NeedsLinking,
    /// The module has no image for the GPU, the driver refused it, or a kernel is missing.
    Failed { error: Error },
}

/// All damage in an input: what reading it found, and what decoding its packs finds.
///
/// `listener` hears of the bytes that are decoded.
pub fn damage(contents: &Contents, listener: &Listener<'_>) -> Vec<Error> {
    // Reading has decoded all images that are not in a pack.
    let is_in_pack = |image: &&Image| matches!(image.location, Location::Pack(..));
    let in_packs: Vec<_> = contents.images().filter(is_in_pack).collect();
    let progress = Progress::new(in_packs.iter().map(|image| image.info.size).sum(), listener);
    let errors = parallel::map(in_packs, |image| {
        let error = image.read().err();
        progress.advance(image.info.size);
        error
    });
    let problems = contents.problems.iter().cloned();
    problems.chain(errors.into_iter().flatten()).collect()
}

/// Sums up an input that has this [`damage`], and loads its modules on each of the `devices`.
///
/// Damaged code is never handed to a driver, so with damage `devices` is not called.
pub fn verify<'a>(
    contents: &'a Contents,
    damage: &[Error],
    devices: impl FnOnce() -> Result<Vec<Device>>,
) -> Result<Verified<'a>> {
    let mut gpus = Vec::new();
    if damage.is_empty() {
        gpus.extend(devices()?.iter().map(|device| load_all(contents, device)));
    }
    let has_failed =
        |module: &VerifiedModule<'_>| matches!(module.outcome, LoadOutcome::Failed { .. });
    let loaded_all =
        |gpu: &VerifiedGpu<'_>| !gpu.modules.is_empty() && !gpu.modules.iter().any(has_failed);
    Ok(Verified {
        passed: damage.is_empty() && gpus.iter().all(loaded_all),
        image_count: contents.images().count(),
        gpus,
    })
}

/// The packs of the input that are open, by the address of their bytes.
type OpenPacks = HashMap<*const u8, Pack>;

fn load_all<'a>(contents: &'a Contents, device: &Device) -> VerifiedGpu<'a> {
    let (platform, mut modules) = (Platform::from(device), Vec::new());
    for library in &contents.libraries {
        let mut packs = OpenPacks::new();
        for module in &library.modules {
            let verdict = Verdict::of(&library.modules, module, &platform);
            if verdict.counts {
                let outcome = load(&verdict, device, &mut packs);
                modules.push(VerifiedModule {
                    module: &module.name,
                    source: source_of(module),
                    outcome: outcome.unwrap_or_else(|error| LoadOutcome::Failed { error }),
                });
            }
        }
    }
    VerifiedGpu {
        gpu: device.into(),
        modules,
    }
}

fn load(verdict: &Verdict<'_>, device: &Device, packs: &mut OpenPacks) -> Result<LoadOutcome> {
    let module = verdict.module;
    let pack = match (&module.format, verdict.choice) {
        (_, Some(choice)) if choice.image.info.link_input => return Ok(LoadOutcome::NeedsLinking),
        (ModuleFormat::Pack(bytes), _) => match packs.entry(bytes.as_ptr()) {
            Entry::Occupied(open) => open.get().clone(),
            Entry::Vacant(slot) => slot.insert(Pack::from_bytes(bytes.clone())?).clone(),
        },
        // Our loader gets only the images that NVIDIA's driver would try in a fatbin.
        (_, Some(choice)) => {
            let tried = [choice.image]
                .into_iter()
                .chain(verdict.fallbacks.iter().copied());
            let tried = Module::new(module.name.clone(), tried.cloned().collect());
            Pack::from_bytes(pack::to_bytes(vec![tried], Level::None)?)?
        }
        (_, None) => return Err(no_image(verdict, &Platform::from(device))),
    };
    let loaded = pack.load(&module.name, device)?;
    let origin = loaded.origin().clone();
    let sha256 = origin.image().sha256();
    let is_loaded = |image: &&Image| image.digest().is_ok_and(|own| own.to_string() == sha256);
    let image = module.images.iter().find(is_loaded);
    let kernels = image.map(Image::kernels).transpose()?.unwrap_or_default();
    for kernel in &kernels {
        loaded.kernel(&kernel.name)?;
    }
    Ok(LoadOutcome::Loaded {
        label: ImageLabel {
            kind: origin.image().kind(),
            target: origin.image().target().clone(),
        },
        kernel_count: kernels.len(),
        origin,
    })
}

fn no_image(verdict: &Verdict<'_>, platform: &Platform) -> Error {
    let row = |(image, why): (&Image, _)| (image.info.to_string(), why);
    let reasons: Vec<_> = verdict.reasons(platform).map(row).collect();
    let name = quoted_with_source(&verdict.module.name, &source_of(verdict.module));
    let reasons = select::explain(&reasons);
    let message = format!("no image of module {name} runs on {platform}{reasons}");
    error::new(ErrorKind::NoGpuCode, message).help(verdict.remedy(platform))
}
