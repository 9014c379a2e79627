//! All that the page of `kernpack report` shows.

use kernpack_core::Error;
use kernpack_core::coverage::{Coverage, Reach};
use kernpack_core::library::{Contents, Library};
use kernpack_core::read::download::Download;
use kernpack_formats::gpus::Gpu;
use kernpack_formats::parallel;

use super::breakdown::{Breakdown, Tally};
use super::check::{CheckedLibrary, Subject};
use super::list;
use super::lowest_driver::LowestDriver;
use super::only::Filter;
use super::savings::{Saving, savings};
use super::sizes::{self, SizeNode};
use super::source::Sources;

pub struct Report<'a> {
    pub size: u64,
    /// The download bytes of the GPU code.
    pub download_size: u64,
    /// What to cut.
    pub savings: Vec<Saving>,
    pub breakdown: Breakdown,
    /// The coverage, for each vendor that the input has code for.
    pub matrices: Vec<Matrix<'a>>,
    /// What takes the space.
    pub sizes: SizeNode,
}

/// One vendor's GPUs against the libraries that have code for that vendor.
pub struct Matrix<'a> {
    pub vendor: &'static str,
    /// The GPU of each column.
    pub gpus: Vec<Gpu>,
    /// Each library with those GPUs. Only NVIDIA's matrix has lowest drivers.
    pub rows: Vec<CheckedLibrary<'a>>,
}

/// Works out an input's coverage, its sizes and what to cut. What cannot be decoded goes to `problems`.
///
/// `filter` has chosen its libraries. It is `None` if it has chosen among modules, which `slim` cannot.
pub fn report<'a>(
    contents: &'a Contents,
    download: &Download,
    filter: Option<&Filter>,
    problems: &mut Vec<Error>,
) -> Report<'a> {
    let surveys = parallel::map(&contents.libraries, |library| {
        Coverage::survey(&library.modules, None)
    });
    let matrices =
        ["NVIDIA", "AMD", "OpenCL"].map(|vendor| matrix(vendor, &contents.libraries, &surveys));

    let (mut tally, mut nodes) = (Tally::default(), Vec::new());
    for (library, download) in contents.libraries.iter().zip(&download.libraries) {
        let (images, sources) = (
            list::kernels(library, problems),
            Sources::new(&library.modules),
        );
        tally.add_modules(&library.modules, &sources);
        for ((module, image, kernels), &bytes) in images.iter().zip(&download.images) {
            tally.add_image(sources.of(module), image, bytes, kernels);
        }
        nodes.push(sizes::library_node(library, images));
    }
    // The libraries that a filter has left out are among the other files, and do have GPU code.
    let is_whole = filter.is_some_and(Filter::is_empty);
    let other_files = if is_whole {
        &download.other_files[..]
    } else {
        &[]
    };
    Report {
        size: contents.size,
        download_size: download.images().sum(),
        savings: filter.map_or(Vec::new(), |filter| {
            savings(contents, download, &surveys, filter)
        }),
        breakdown: tally.finish(download, other_files, contents.size),
        matrices: matrices.into_iter().flatten().collect(),
        sizes: sizes::input_node(contents, nodes),
    }
}

fn matrix<'a>(
    vendor: &'static str,
    libraries: &'a [Library],
    surveys: &[Vec<Coverage<'a>>],
) -> Option<Matrix<'a>> {
    let is_vendors = |row: &&Coverage<'_>| vendor_of(&row.gpu) == vendor;
    let all_rows = surveys.iter().flatten();
    let gpus = columns(all_rows.filter(is_vendors));
    let mut surveys = Vec::from_iter(libraries.iter().zip(surveys));
    surveys.retain(|(_, survey)| survey.iter().any(|row| is_vendors(&row)));
    let rows = parallel::map(surveys, |(library, survey)| {
        let subject = Subject::new(library);
        let cells = gpus.iter().map(|gpu| {
            let coverage = Coverage::of(&library.modules, gpu, None);
            subject.row(&coverage, &coverage)
        });
        let lowest_driver = LowestDriver::of_survey(survey).filter(|_| vendor == "NVIDIA");
        subject.table(cells.collect(), lowest_driver)
    });
    (!rows.is_empty()).then_some(Matrix { vendor, gpus, rows })
}

/// The GPUs of these rows in order, from the last one that is older than all the code.
fn columns<'a>(rows: impl Iterator<Item = &'a Coverage<'a>> + Clone) -> Vec<Gpu> {
    let mut gpus: Vec<Gpu> = rows.clone().map(|row| row.gpu.clone()).collect();
    // Shorter names go first, so that `gfx90a` comes before `gfx1030`.
    gpus.sort_by_cached_key(|gpu| match gpu {
        Gpu::Amd(gfx) => (gfx.processor.len(), gpu.clone()),
        _ => (0, gpu.clone()),
    });
    gpus.dedup();
    let is_covered = |gpu: &Gpu| {
        rows.clone()
            .any(|row| row.gpu == *gpu && row.reach() != Reach::None)
    };
    let first_covered = gpus.iter().position(is_covered).unwrap_or(0);
    gpus.split_off(first_covered.saturating_sub(1))
}

fn vendor_of(gpu: &Gpu) -> &'static str {
    match gpu {
        Gpu::Nvidia(_) => "NVIDIA",
        Gpu::Amd(_) => "AMD",
        Gpu::OpenCl(_) => "OpenCL",
    }
}
