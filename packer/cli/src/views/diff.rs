//! The result of `diff`.

use kernpack_core::coverage::gpus;
use kernpack_core::text::{count, size};
use kernpack_tools::judge::diff::{
    CauseOfSize, CoverageChange, Diff, KernelChange, LibraryDiff, Promise, SizeCause, SizeChange,
    SizeExplanation,
};
use kernpack_tools::judge::source::some_sources;

use crate::page::Page;

/// How many kernels of each kind of change, and how many sources, are named. JSON has all.
const ROWS: usize = 10;
/// How many characters of a kernel's name are shown.
const NAME_LEN: usize = 160;

/// A terminal shows its last lines, so there the verdict and the sizes come last. In Markdown they come first.
pub(crate) fn write(diff: &Diff<'_>, promise: &Promise, page: &mut Page) {
    let changed = Vec::from_iter(
        diff.libraries
            .iter()
            .filter(|library| library.has_changes()),
    );
    let verdict = match diff.loss {
        _ if changed.is_empty() => "no change in GPUs, drivers, targets or kernels",
        true => "coverage was lost",
        false if promise.gpus.is_some() => "no coverage was lost on these GPUs",
        false => "no coverage was lost",
    };
    let verdict = format!(
        "{verdict}; size {} -> {}",
        size(diff.old_size),
        size(diff.new_size)
    );
    if page.is_markdown {
        page.verdict(&verdict);
        sizes(&diff.size_change, page);
    }
    changed.into_iter().for_each(|own| library(own, page));
    if !page.is_markdown {
        sizes(&diff.size_change, page);
        page.verdict(&verdict);
    }
}

fn library(diff: &LibraryDiff<'_>, page: &mut Page) {
    page.heading(match (diff.old, diff.new) {
        (Some(old), Some(new)) if old != new => format!("{old} -> {new}"),
        (Some(old), None) => format!("{old} (removed)"),
        (None, Some(new)) => format!("{new} (added)"),
        (_, new) => String::from_iter(new),
    });
    coverage(diff, page);
    for (verb, sources) in [
        ("added", &diff.sources_added),
        ("removed", &diff.sources_removed),
    ] {
        if !sources.is_empty() {
            page.item(format_args!(
                "{} {verb}: {}",
                count(sources.len(), "module"),
                some_sources(sources)
            ));
        }
    }
    let cell = |bytes| {
        if bytes == 0 {
            "-".to_owned()
        } else {
            size(bytes)
        }
    };
    let resized = diff
        .targets
        .iter()
        .filter(|target| target.old_size != target.new_size);
    let rows = resized.map(|target| {
        let (old, new) = (target.old_size, target.new_size);
        vec![
            target.label.to_string(),
            cell(old),
            cell(new),
            signed(new as i64 - old as i64),
        ]
    });
    page.table(&["target", ">old", ">new", ">change"], rows);
    if diff.old.is_some() && diff.new.is_some() {
        kernels(&diff.kernels, page);
    }
    page.gap();
}

fn coverage(diff: &LibraryDiff<'_>, page: &mut Page) {
    for change in &diff.gpu_changes {
        let what = match change.change {
            CoverageChange::Lost if change.loss => "lost",
            CoverageChange::Lost => "dropped, outside --gpus",
            CoverageChange::FellBackToGeneric if change.loss => "lost its `a` or `f` code",
            CoverageChange::FellBackToGeneric => "dropped its `a` or `f` code, outside --gpus",
            CoverageChange::NewWithoutImage => "new code does not run on",
            CoverageChange::FellBackToJit => "fell back to JIT",
            CoverageChange::NowNative => "no longer JIT",
            CoverageChange::Gained => "gained",
        };
        let (gpus, names) = (gpus::ranges(&change.gpus), some_sources(&change.sources));
        let modules = count(change.modules.len(), "module");
        page.item(format_args!("{what}: {gpus}, in {modules} ({names})"));
    }
    if let (Some(old), Some(new)) = (diff.lowest_driver.old, diff.lowest_driver.new)
        && old.driver != new.driver
    {
        page.item(format_args!("lowest driver: {} -> {new}", old.driver));
    }
    for change in &diff.driver_changes {
        let verb = if change.rose { "rose" } else { "fell" };
        let accepted = if change.rose && !change.loss {
            ", which is accepted"
        } else {
            ""
        };
        let (gpus, old, new) = (gpus::ranges(&change.gpus), change.old.driver, change.new);
        page.item(format_args!(
            "lowest driver {verb} on {gpus}: {old} -> {new}{accepted}"
        ));
    }
}

fn kernels(kernels: &[KernelChange], page: &mut Page) {
    for (change, verb) in [
        (SizeChange::Added, "added"),
        (SizeChange::Removed, "removed"),
        (SizeChange::Grown, "grown"),
        (SizeChange::Shrunk, "shrunk"),
    ] {
        let kernels = Vec::from_iter(kernels.iter().filter(|kernel| kernel.change == change));
        let rows = kernels.iter().take(ROWS).map(|kernel| {
            let change = kernel.new_size.unwrap_or(0) as i64 - kernel.old_size.unwrap_or(0) as i64;
            let name = match kernel.name.char_indices().nth(NAME_LEN) {
                Some((end, _)) => format!("{}…", &kernel.name[..end]),
                None => kernel.name.clone(),
            };
            vec![signed(change), kernel.label.to_string(), name]
        });
        let mut heading = format!("{} {verb}", count(kernels.len(), "kernel"));
        heading.extend((kernels.len() > ROWS).then_some(", the largest changes"));
        page.table(&[">change", "target", &heading], rows);
    }
}

fn sizes(explanation: &SizeExplanation, page: &mut Page) {
    if explanation.causes.is_empty() {
        return;
    }
    page.heading(match explanation.is_estimate {
        true => "why the download size changed (estimated)",
        false => "why the size changed",
    });
    let causes = explanation.causes.iter();
    page.table(
        &[">change", "cause"],
        causes.map(|own| vec![signed(own.change), cause_in_words(own)]),
    );
    let sources = explanation.sources.iter().take(ROWS).map(|own| {
        let note = match own.cause {
            SizeCause::SourcesAdded => " (added)",
            SizeCause::SourcesRemoved => " (removed)",
            _ => "",
        };
        vec![signed(own.change), format!("{}{note}", own.source)]
    });
    page.table(&[">change", "source"], sources);
    page.gap();
}

fn cause_in_words(own: &CauseOfSize) -> String {
    let words = match own.cause {
        SizeCause::TargetAdded => "target added",
        SizeCause::TargetRemoved => "target removed",
        SizeCause::SourcesAdded => "sources added",
        SizeCause::SourcesRemoved => "sources removed",
        SizeCause::Code => "the code of the sources in both releases",
        SizeCause::Compression => "compression",
        SizeCause::HostCode => "the rest of the libraries",
        SizeCause::OtherFiles => "files without GPU code",
    };
    own.detail
        .as_ref()
        .map_or(words.to_owned(), |detail| format!("{words}: {detail}"))
}

/// A change in size: `+1.2 kB`.
fn signed(change: i64) -> String {
    format!(
        "{}{}",
        if change < 0 { '-' } else { '+' },
        size(change.unsigned_abs())
    )
}
