//! Choosing the libraries of an input that `slim` changes, and gathering the changes.

use std::slice;

use kernpack_core::cache::Cache;
use kernpack_core::coverage::gpus;
use kernpack_core::library::{Contents, Library, LibraryFormat};
use kernpack_core::progress::{Listener, Progress};
use kernpack_core::scan;
use kernpack_core::text::printable;
use kernpack_core::tree::copy::{self, Changes};
use kernpack_core::tree::{Blob, Place};
use kernpack_core::{Context, ErrorKind, Result, error};
use kernpack_formats::gpus::DriverVersion;
use kernpack_formats::parallel;

use super::library::{Job, Outcome};
use super::packing;
use super::summary::Slimmed;
use crate::judge::keep;
use crate::judge::only::{self, LibraryGlobs};
use crate::shrink::linked::PackOptions;
use crate::shrink::prune::{PruneOptions, PrunePlan};
use crate::shrink::runtime::Runtimes;

/// What to drop, and from which libraries.
#[derive(Debug, Default)]
pub struct SlimOptions {
    pub prune: PruneOptions,
    /// Move the fatbins of shared libraries and programs into packs inside those files.
    pub pack: bool,
    pub runtimes: Runtimes,
    /// Where packing keeps its results for later runs, if anywhere.
    pub cache: Option<Cache>,
    /// Globs for the libraries to change. Without any, all are.
    pub only: Vec<String>,
    /// Globs for the libraries to leave alone.
    pub exclude: Vec<String>,
}

/// The changes to the files of an input, and a summary that does not know its new size yet.
pub(super) fn prune(
    contents: &Contents,
    options: &SlimOptions,
    listener: &Listener<'_>,
) -> Result<(Changes, Slimmed)> {
    if let Some(driver) = options
        .prune
        .driver
        .filter(|&driver| options.prune.recompress && driver < DriverVersion::FIRST_WITH_ZSTD)
    {
        return Err(error::invalid(format!(
            "--recompress writes zstd, which {} cannot read",
            driver.phrase()
        )));
    }
    refuse_leaving_nothing(contents, &options.prune)?;
    let chooser = Chooser {
        contents,
        only: (!options.only.is_empty())
            .then(|| LibraryGlobs::new(&options.only))
            .transpose()?,
        exclude: LibraryGlobs::new(&options.exclude)?,
    };
    let outcomes = slim_each(&chooser, options, listener)?;

    let (mut changes, mut slimmed) = (
        Changes::new(Blob::new(scan::REMOVED_IMAGE)),
        Slimmed {
            old_size: contents.size,
            ..Slimmed::default()
        },
    );
    slimmed.warnings.extend(
        contents
            .problems
            .iter()
            .map(|problem| format!("left as it is: {problem}")),
    );
    for glob in options.only.iter().chain(&options.exclude) {
        let globs = LibraryGlobs::new(slice::from_ref(glob))?;
        let mut names = contents
            .libraries
            .iter()
            .flat_map(|library| only::names_of(contents, library))
            .chain(contents.images().map(|image| image.place.relative()));
        // That is no error, since the next input of a loop may have such a library.
        if !contents.libraries.is_empty() && !names.any(|name| globs.matches(&name)) {
            slimmed
                .warnings
                .push(format!("no library matches {glob:?}"));
        }
    }
    for (library, outcome) in contents.libraries.iter().zip(outcomes) {
        let Outcome {
            summary,
            edits,
            runtime,
            ..
        } = outcome;
        if !edits.is_empty()
            && matches!(&library.format, LibraryFormat::Host(old) if scan::is_signed(old))
        {
            let name = printable(&library.name);
            slimmed.warnings.push(format!(
                "{name}: this breaks the file's signature; sign it again"
            ));
        }
        for (place, edit) in edits {
            for name in chooser.names_to_change(library, &place).unwrap_or_default() {
                runtime
                    .iter()
                    .for_each(|runtime| changes.add_companion(name.clone(), runtime.clone()));
                changes.insert(name, edit.clone());
            }
        }
        slimmed.has_zstd_entries |= summary.new.as_ref().is_some_and(|new| new.has_zstd_entries);
        slimmed.libraries.push(summary);
    }
    Ok((changes, slimmed))
}

/// Tells which files must stay as they are.
struct Chooser<'a> {
    contents: &'a Contents,
    only: Option<LibraryGlobs>,
    exclude: LibraryGlobs,
}

impl Chooser<'_> {
    /// Why the file at `place` stays as it is under all its names, if it must.
    fn why_fixed(&self, library: &Library, place: &Place) -> Option<&'static str> {
        let mut spoiled = self.contents.problems.iter().filter_map(error::spoiled_by);
        match self.names_to_change(library, place) {
            Err(why) => Some(why),
            Ok(_) if spoiled.any(|spoiled| place.starts_with(spoiled)) => {
                Some("it could not be read whole")
            }
            Ok(_) => copy::why_read_only(place),
        }
    }

    /// The names under which the file at `place` is to change, or why there are none.
    ///
    /// A hard link in a folder is chosen by itself. Any other link shares the fate of its file.
    fn names_to_change(
        &self,
        library: &Library,
        place: &Place,
    ) -> Result<Vec<Place>, &'static str> {
        let mut groups = vec![vec![place.clone()]];
        for second in self.contents.second_names_of(place) {
            match second.is_separable {
                true => groups.push(vec![second.name]),
                false => groups[0].push(second.name),
            }
        }
        // Loose images are also known by the name of their library.
        let library_name = Some(&library.name).filter(|_| library.place != *place);
        let matches = |globs: &LibraryGlobs, group: &[Place]| {
            library_name.is_some_and(|name| globs.matches(name))
                || group.iter().any(|name| globs.matches(&name.relative()))
        };
        groups.retain(|group| self.only.as_ref().is_none_or(|only| matches(only, group)));
        let why_none = if groups.is_empty() {
            "it is outside --only"
        } else {
            "it matches --exclude"
        };
        groups.retain(|group| !matches(&self.exclude, group));
        let names = Vec::from_iter(groups.into_iter().map(|mut group| group.swap_remove(0)));
        Some(names)
            .filter(|names| !names.is_empty())
            .ok_or(why_none)
    }
}

/// What becomes of each library of the input.
fn slim_each(
    chooser: &Chooser<'_>,
    options: &SlimOptions,
    listener: &Listener<'_>,
) -> Result<Vec<Outcome>> {
    let pack_options = PackOptions {
        moves_fatbins: options.pack,
        level: options.prune.level,
        cache: options.cache.as_ref(),
        runtimes: &options.runtimes,
    };
    let mut jobs = parallel::map(&chooser.contents.libraries, |library| {
        job(library, options, chooser)
    });
    let progress = Progress::new(
        jobs.iter().map(|job| job.work(&pack_options)).sum(),
        listener,
    );
    let mut outcomes = parallel::try_map(&jobs, |job| job.run(&pack_options, &progress))?;
    for (position, why) in packing::not_worth_a_runtime(&outcomes) {
        jobs[position].why_not_packed = Some(why);
        outcomes[position] = jobs[position].run(&pack_options, &Progress::new(0, &|_, _| {}))?;
    }
    Ok(outcomes)
}

fn job<'a>(library: &'a Library, options: &'a SlimOptions, chooser: &Chooser<'_>) -> Job<'a> {
    let is_loose = matches!(library.format, LibraryFormat::LooseImages);
    let why_fixed = match is_loose {
        // Each loose image is a file of its own. The library is fixed if all of those are.
        true => {
            let reasons = library
                .images()
                .map(|image| chooser.why_fixed(library, &image.place));
            reasons.reduce(|first, next| next.and(first)).flatten()
        }
        false => chooser.why_fixed(library, &library.place),
    };
    let is_fixed = |place: &Place| is_loose && chooser.why_fixed(library, place).is_some();
    let why_not_packed = packing::why_no_runtime_fits(library).filter(|_| options.pack);
    Job {
        library,
        plan: PrunePlan::new(library, &options.prune, is_fixed),
        why_fixed,
        why_not_packed: why_not_packed.map(str::to_owned),
    }
}

/// GPUs, or a driver, that none of the input's code runs on are taken for a mistake.
fn refuse_leaving_nothing(contents: &Contents, options: &PruneOptions) -> Result<()> {
    let serves_any =
        |library: &Library| keep::has_any_for(library, options.gpus.as_deref(), options.driver);
    let gpus = options
        .gpus
        .as_ref()
        .map(|gpus| format!(" on {}", gpus::ranges(gpus)));
    let driver = options
        .driver
        .map(|driver| format!(" with {}", driver.phrase()));
    let platforms = String::from_iter(gpus.into_iter().chain(driver));
    if platforms.is_empty()
        || contents.libraries.is_empty()
        || contents.libraries.iter().any(serves_any)
    {
        return Ok(());
    }
    let message = format!("no image runs{platforms}, so nothing would be left");
    Err(error::new(ErrorKind::NoGpuCode, message).within(&contents.place))
}
