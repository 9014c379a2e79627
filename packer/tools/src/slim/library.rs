//! Slimming one library, and reading the result back.

use std::sync::atomic::{AtomicU64, Ordering};

use kernpack_core::library::{Library, LibraryFormat};
use kernpack_core::progress::Progress;
use kernpack_core::scan::Hashing;
use kernpack_core::tree::copy::{Companion, Edit};
use kernpack_core::tree::{Blob, File, Place};
use kernpack_core::{Context, Result, read};

use super::summary::{LibraryState, SlimmedLibrary};
use crate::shrink::linked::{self, PackOptions, Shrunk};
use crate::shrink::prune::PrunePlan;

/// What is to be done with one library.
pub(super) struct Job<'a> {
    pub(super) library: &'a Library,
    pub(super) plan: PrunePlan<'a>,
    /// Why it must stay as it is, if it must.
    pub(super) why_fixed: Option<&'static str>,
    /// Why its fatbins are not to be packed, although that was asked for.
    pub(super) why_not_packed: Option<String>,
}

/// What has become of one library.
pub(super) struct Outcome {
    pub(super) summary: SlimmedLibrary,
    pub(super) edits: Vec<(Place, Edit)>,
    /// The runtime that must lie beside the library's new file.
    pub(super) runtime: Option<Companion>,
    /// By how many bytes packing has made it smaller, if it had no pack before.
    pub(super) gain: Option<u64>,
    /// Whether a runtime lay beside it already.
    pub(super) had_runtime: bool,
}

impl Job<'_> {
    /// The amount by which [`run`](Self::run) advances its progress: the stored bytes to prune, and
    /// the bytes of the images that may have to be packed.
    pub(super) fn work(&self, options: &PackOptions<'_>) -> u64 {
        match self.why_fixed {
            Some(_) => 0,
            None => self.library.stored_size() + self.packing_work(options),
        }
    }

    fn packing_work(&self, options: &PackOptions<'_>) -> u64 {
        let kept = self
            .plan
            .kept_modules()
            .into_iter()
            .zip(&self.library.modules);
        let packed = kept.filter(|(_, old)| match old.is_fatbin() {
            true => options.moves_fatbins,
            false => old.is_packed(),
        });
        let is_host = matches!(self.library.format, LibraryFormat::Host(_));
        let images = packed
            .filter(|_| is_host)
            .flat_map(|(module, _)| module.images);
        images.map(|image| image.info.size).sum()
    }

    pub(super) fn run(
        &self,
        options: &PackOptions<'_>,
        progress: &Progress<'_>,
    ) -> Result<Outcome> {
        let library = self.library;
        let (mut edits, mut shrunk) = (Vec::new(), Shrunk::default());
        if self.why_fixed.is_none() {
            edits = self.plan.apply(progress)?;
            shrunk = self
                .shrink(&edits, options, progress)
                .within(&library.name)?;
        }
        if let Some(bytes) = shrunk.bytes {
            edits = vec![(library.place.clone(), Edit::Replace(bytes))];
        }

        let old = LibraryState::of(&library.modules, &library.format);
        let new = match edits.as_slice() {
            [] => old.clone(),
            [(place, Edit::Replace(bytes))]
                if !matches!(library.format, LibraryFormat::LooseImages) =>
            {
                read_back(place, bytes, &library.format)?
            }
            _ => LibraryState::of(&self.plan.kept_modules(), &library.format),
        };
        let mut fixed_pack = (shrunk.why_pack_is_fixed)
            .map(|why| format!("its pack cannot be changed, since {why}"));
        let unchanged = edits.is_empty().then(|| {
            let why = self.why_fixed.map(str::to_owned).or(fixed_pack.take());
            why.unwrap_or_else(|| self.plan.why_unchanged().to_owned())
        });
        if let LibraryFormat::Host(bytes)
        | LibraryFormat::Containers(bytes)
        | LibraryFormat::Pack(bytes) = &library.format
        {
            bytes.release();
        }
        let has_fatbins = library.modules.iter().any(|module| module.is_fatbin());
        let not_packed = self.why_not_packed.clone().or(shrunk.why_not_packed);
        Ok(Outcome {
            summary: SlimmedLibrary {
                library: library.name.clone(),
                old,
                new: Some(new).filter(|new| new.image_count > 0),
                unchanged,
                not_packed: fixed_pack
                    .or(not_packed.filter(|_| has_fatbins && self.why_fixed.is_none())),
            },
            edits,
            runtime: shrunk.runtime,
            gain: shrunk.gain,
            had_runtime: shrunk.had_runtime,
        })
    }

    /// Cuts and packs a host file, after pruning has made these `edits` to it.
    fn shrink(
        &self,
        edits: &[(Place, Edit)],
        options: &PackOptions<'_>,
        progress: &Progress<'_>,
    ) -> Result<Shrunk> {
        let pruned = match (edits, &self.library.format) {
            (
                [(_, Edit::Replace(pruned))],
                LibraryFormat::Host(_) | LibraryFormat::Containers(_),
            ) => pruned,
            (_, LibraryFormat::Host(bytes) | LibraryFormat::Containers(bytes)) => bytes,
            _ => return Ok(Shrunk::default()),
        };
        let (total, counted) = (self.packing_work(options), AtomicU64::new(0));
        let count = |done: u64, _| {
            let before = counted.fetch_max(done.min(total), Ordering::Relaxed);
            progress.advance(done.min(total).saturating_sub(before));
        };
        let options = PackOptions {
            moves_fatbins: options.moves_fatbins && self.why_not_packed.is_none(),
            ..*options
        };
        let shrunk = linked::shrink(
            self.library,
            pruned,
            &self.plan.kept_modules(),
            &options,
            &count,
        );
        count(total, total);
        shrunk
    }
}

/// The state of a library's new file. Nothing is written unless all of that file can be read.
fn read_back(place: &Place, bytes: &Blob, format: &LibraryFormat) -> Result<LibraryState> {
    let file = File {
        place: place.clone(),
        bytes: bytes.clone(),
    };
    let contents = read::any_file(file, Hashing::Lazy)?.whole();
    let contents =
        contents.reword(|why| format!("the slimmed library cannot be read back: {why}"))?;
    let state = LibraryState::of(
        contents
            .libraries
            .first()
            .map_or(&[], |library| &library.modules),
        format,
    );
    bytes.release();
    Ok(state)
}
