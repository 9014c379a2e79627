//! The result of `check`.

use kernpack_core::coverage::{Reach, gpus};
use kernpack_core::library::Contents;
use kernpack_core::text::{count, size, some_of};
use kernpack_formats::ImageKind;
use kernpack_formats::gpus::{Gpu, jetpack, nvidia};
use kernpack_tools::judge::check::{Check, CheckedGpu, CheckedLibrary, Miss, Outcome};
use kernpack_tools::judge::requirements::Requirements;
use kernpack_tools::judge::source::some_sources;

use crate::page::Page;

/// A terminal shows its last lines, so there the outcome comes last. In Markdown it comes first.
pub(crate) fn write(
    checked: &Check<'_>,
    contents: &Contents,
    required: &Requirements,
    page: &mut Page,
) {
    let verdict = match checked.passed {
        _ if !contents.problems.is_empty() => {
            Some("check failed: the input could not be read whole")
        }
        _ if !required.demand_something() => None,
        true => Some("check passed"),
        false => Some("check failed"),
    };
    if page.is_markdown {
        page.verdict(format_args!(
            "{}: {}",
            contents.place.file_name(),
            verdict.unwrap_or("coverage")
        ));
        outcome(checked, required, page);
        page.gap();
    }
    for own in &checked.libraries {
        library(own, required, page);
    }
    if !page.is_markdown {
        outcome(checked, required, page);
        verdict
            .into_iter()
            .for_each(|verdict| page.verdict(verdict));
    }
}

fn outcome(checked: &Check<'_>, required: &Requirements, page: &mut Page) {
    if required.drivers.len() > 1 {
        matrix(checked, required, page);
    }
    for miss in &checked.misses {
        page.line(format_args!("miss: {}", miss.message));
    }
    let is_for_baseline =
        |miss: &Miss<'_>| miss.is_of_code() && (miss.specialised || required.baseline.is_some());
    if required.gpus.is_some() && checked.misses.iter().any(is_for_baseline) {
        page.line("help: if some code is meant only for other GPUs, record that with --update-baseline FILE");
    }
    if let unneeded @ 1.. = checked.unneeded_in_baseline {
        let gaps = count(unneeded, "gap");
        page.line(format_args!(
            "note: the baseline has {gaps} that the input has not; --update-baseline drops them"
        ));
    }
}

fn matrix(checked: &Check<'_>, required: &Requirements, page: &mut Page) {
    let drivers = Vec::from_iter(required.drivers.iter().map(ToString::to_string));
    let headings = ["GPU", "such as"]
        .into_iter()
        .chain(drivers.iter().map(String::as_str));
    let rows = checked.matrix.chunks(drivers.len()).map(|cells| {
        let outcomes = cells.iter().map(|cell| match cell.outcome {
            Outcome::Passed => "passes",
            Outcome::Failed => "FAILS",
            Outcome::Unsupported => "not supported",
        });
        let gpu = &cells[0].gpu;
        let words = [gpu.products()]
            .into_iter()
            .chain(outcomes)
            .map(String::from);
        Vec::from_iter([gpu.to_string()].into_iter().chain(words))
    });
    page.heading("GPUs by drivers");
    page.table(&Vec::from_iter(headings), rows);
    page.gap();
}

fn library(library: &CheckedLibrary<'_>, required: &Requirements, page: &mut Page) {
    let modules = count(library.module_count, "module");
    let mut heading = format!("{} ({}, {modules})", library.library, size(library.size));
    if library.gpus.is_empty() {
        let gpus = required.gpus.as_ref().map_or("a GPU", |_| "these GPUs");
        page.heading(format_args!(
            "{heading}: not judged, as it has no code that {gpus} could load"
        ));
        return page.gap();
    }
    // Of several drivers, the table is for the newest. The matrix has the others.
    let per_driver = library.gpus.len() / required.drivers.len().max(1);
    let rows = &library.gpus[library.gpus.len() - per_driver..];
    if let [_, .., newest] = required.drivers[..] {
        heading += &format!(", with {}", newest.phrase());
    }
    let mut headings = vec!["GPU", "such as", "gets", "from", "coverage"];
    if rows.iter().any(|row| row.driver.is_some()) {
        headings.push("lowest driver");
    }
    // Neighbouring NVIDIA GPUs that get nothing with any driver share one row, unless the user asked about them.
    let may_share = |row: &CheckedGpu<'_>| {
        required.gpus.is_none()
            && row.driver.is_some()
            && row.coverage == Reach::None
            && row.lowest_driver.is_none()
    };
    let runs = rows.chunk_by(|a, b| may_share(a) && may_share(b));
    page.heading(heading);
    page.table(
        &headings,
        runs.map(|run| cells(run)[..headings.len()].to_vec()),
    );

    // The missing modules are named once for all GPUs that miss the same ones.
    let partial = rows.iter().filter(|row| row.coverage == Reach::Partial);
    for (missing, gpus) in gpus::group(partial.map(|row| (&row.missing_sources, row.gpu.clone()))) {
        page.item(format_args!(
            "missing on {}: {}",
            gpus::ranges(&gpus),
            some_sources(missing)
        ));
    }
    let beside_arm = rows.iter().filter(|row| {
        row.coverage != Reach::None
            && matches!(row.gpu, Gpu::Nvidia(gpu) if nvidia::is_integrated(gpu))
    });
    let beside_arm = Vec::from_iter(beside_arm.map(|row| row.gpu.clone()));
    if let Some(processor) = library.non_arm_processor.filter(|_| !beside_arm.is_empty()) {
        page.item(format_args!(
            "{} can use the code only from a build for Arm; this file is for {processor}",
            gpus::ranges(&beside_arm)
        ));
    }
    if let (Some(lowest), Some(gpu)) = (library.lowest_driver, &library.lowest_driver_gpu) {
        let mut in_rows = rows.iter().filter_map(|row| row.lowest_driver);
        let why = match (
            in_rows.all(|own| own.driver == lowest.driver),
            &required.gpus,
        ) {
            (true, _) => String::new(),
            (false, Some(_)) => format!("; {gpu} needs it, and it serves the others too"),
            (false, None) => {
                format!("; it is the oldest for the best coverage, which {gpu} then has")
            }
        };
        let text = required
            .gpus
            .as_ref()
            .map_or_else(|| lowest.to_string(), |_| lowest.text_for(gpu));
        page.item(format_args!("lowest driver: {text}{why}"));
    }
    page.gap();
}

/// The table's row for a run of GPUs that get the same.
fn cells(run: &[CheckedGpu<'_>]) -> Vec<String> {
    let row = &run[0];
    let gpus = gpus::ranges(&Vec::from_iter(run.iter().map(|row| row.gpu.clone())));
    let products = String::from_iter((run.len() == 1).then(|| row.gpu.products()));
    let images = some_of(row.images.iter().map(|label| match label.kind {
        ImageKind::CUBIN | ImageKind::HSACO => label.target.to_string(),
        _ => label.to_string(),
    }));
    let served = row.native_modules + row.jit_modules;
    let coverage = match row.coverage {
        Reach::None => "none".to_owned(),
        Reach::Partial => format!("partial, {served} of {}", row.total_modules()),
        Reach::Full => "full".to_owned(),
    };
    let mut driver = String::from_iter(row.lowest_driver.map(|lowest| lowest.text_for(&row.gpu)));
    driver.extend(row.jit_before.map(|first| match row.gpu {
        Gpu::Nvidia(gpu) if jetpack::is_jetson(gpu) => {
            format!("; JIT before {}", first.phrase_for(gpu))
        }
        _ => format!("; JIT before {first}"),
    }));
    let gets = row.gets.to_string();
    vec![gpus, products, gets, images, coverage, driver]
}
