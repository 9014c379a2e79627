//! The release gate: which GPUs and drivers an input runs on, and whether that is enough.

mod baseline;
mod gate;
mod lack;
mod miss;
mod rows;
mod specialised;

use std::collections::BTreeSet;

use kernpack_core::coverage::Verdict;
use kernpack_core::library::Contents;
use kernpack_core::text;
use kernpack_formats::gpus::Gpu;
use kernpack_formats::parallel;
use kernpack_formats::select::Platform;
use serde::Serialize;

pub use baseline::Baseline;
pub use miss::{Miss, MissCause};
pub(super) use rows::Subject;
pub use rows::{CheckedGpu, CheckedLibrary};

use self::gate::Gate;
use super::label::driver_word;
use super::requirements::Requirements;

#[derive(Serialize)]
pub struct Check<'a> {
    /// Whether all of the input was read, and there is no miss.
    pub passed: bool,
    pub size: u64,
    pub misses: Vec<Miss<'a>>,
    /// The outcome for each GPU that was judged, under each of the required drivers.
    pub matrix: Vec<MatrixCell>,
    /// How many pairs of a source and a GPU the baseline excuses without need.
    pub unneeded_in_baseline: usize,
    pub libraries: Vec<CheckedLibrary<'a>>,
    /// The baseline, brought up to date for the libraries and GPUs that were judged.
    #[serde(skip)]
    pub updated_baseline: Baseline,
}

#[derive(Serialize)]
pub struct MatrixCell {
    pub gpu: Gpu,
    /// The driver, unless none is required.
    pub driver: Option<String>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    /// The driver does not support the GPU, and another of the required drivers does.
    Unsupported,
}

/// Holds an input to the requirements. Each library is judged alone, since a wheel may ship alternatives.
pub fn check<'a>(
    contents: &'a Contents,
    required: &Requirements,
    baseline: &Baseline,
) -> Check<'a> {
    let listed = required.gpus.iter().flatten().map(|own| &own.gpu);
    let served_gpus =
        &BTreeSet::from_iter(listed.clone().filter(|gpu| serves(contents, gpu)).cloned());
    let names = baseline.names(&contents.libraries);
    let judged = parallel::map(contents.libraries.iter().zip(&names), |(library, name)| {
        let gate = Gate {
            subject: Subject::new(library),
            required,
            baseline,
            name_in_baseline: name,
            served_gpus,
        };
        gate.judge()
    });

    let (mut libraries, mut misses) = (Vec::new(), Vec::new());
    let (mut found, mut own_gpus) = (Baseline::default(), BTreeSet::new());
    for (judged, name) in judged.into_iter().zip(&names) {
        libraries.push(judged.table);
        misses.extend(judged.findings.misses);
        own_gpus.extend(judged.findings.gpus);
        for (gpu, expected) in judged.findings.to_record {
            found.insert(name, &gpu, expected);
        }
    }
    // A baseline can excuse each library on a GPU, but not all of them.
    for gpu in listed.clone().filter(|gpu| !served_gpus.contains(gpu)) {
        if !misses.iter().any(|miss| miss.gpu.as_ref() == Some(gpu)) {
            let message = format!("no library has code that {gpu} could load");
            misses.push(Miss::of_input(MissCause::NoCode, message).on(Some(gpu), None));
        }
    }
    let has_no_rows = libraries.iter().all(|library| library.gpus.is_empty());
    if required.gpus.is_none() && required.demand_coverage() && has_no_rows {
        let message = "no library has code that a GPU could load".to_owned();
        misses.push(Miss::of_input(MissCause::NoCode, message));
    }
    if let Some(max) = required.max_size.filter(|&max| contents.size > max) {
        let [size, excess, max] = [contents.size, contents.size - max, max].map(text::size);
        let message = format!("the size is {size}, which is {excess} over {max}");
        misses.push(Miss::of_input(MissCause::Size, message));
    }

    let gpus = match required.gpus {
        Some(_) => Vec::from_iter(listed),
        None => Vec::from_iter(&own_gpus),
    };
    let updated_baseline = baseline.updated(&found, required.filter.is_empty());
    Check {
        passed: misses.is_empty() && contents.problems.is_empty(),
        size: contents.size,
        matrix: matrix(&gpus, required, &misses),
        unneeded_in_baseline: baseline.count_beyond(&updated_baseline),
        misses,
        libraries,
        updated_baseline,
    }
}

/// Whether a GPU gets code from any module of an input.
fn serves(contents: &Contents, gpu: &Gpu) -> bool {
    let platform = Platform::named(gpu, None);
    contents.modules_by_library().any(|(library, module)| {
        let verdict = Verdict::of(&library.modules, module, &platform);
        verdict.counts && verdict.served().is_some()
    })
}

fn matrix(gpus: &[&Gpu], required: &Requirements, misses: &[Miss<'_>]) -> Vec<MatrixCell> {
    let mut drivers = Vec::from_iter(required.drivers.iter().copied().map(Some));
    drivers.extend(drivers.is_empty().then_some(None));
    let mut cells = Vec::new();
    for &gpu in gpus {
        for &driver in &drivers {
            let word = driver.map(driver_word);
            let hits = |miss: &Miss<'_>| {
                // A miss without a GPU is about NVIDIA's driver, unless it is about the size.
                let is_nvidias = matches!(gpu, Gpu::Nvidia(_)) && miss.cause != MissCause::Size;
                miss.gpu.as_ref().map_or(is_nvidias, |own| own == gpu)
                    && (miss.driver.is_none() || miss.driver == word)
            };
            let outcome = match driver {
                Some(driver) if !gate::applies(required, gpu, driver) => Outcome::Unsupported,
                _ if misses.iter().any(hits) => Outcome::Failed,
                _ => Outcome::Passed,
            };
            cells.push(MatrixCell {
                gpu: gpu.clone(),
                driver: word,
                outcome,
            });
        }
    }
    cells
}
