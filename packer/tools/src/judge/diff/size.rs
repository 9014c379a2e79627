//! Why one release is a larger or a smaller download than the other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kernpack_core::library::Contents;
use kernpack_core::read::download::Download;
use serde::Serialize;

use super::Release;
use crate::judge::label::ImageLabel;

/// The change in download bytes, explained in two ways.
#[derive(Serialize)]
pub struct SizeExplanation {
    /// Whether an input is compressed, so that the parts are estimated from samples.
    pub is_estimate: bool,
    /// These add up to the whole change. The largest comes first.
    pub causes: Vec<CauseOfSize>,
    /// The sources whose code has changed in size, without the effects of targets and compression.
    pub sources: Vec<SourceChange>,
}

#[derive(Serialize)]
pub struct CauseOfSize {
    pub cause: SizeCause,
    /// The target that came or went, or the old and the new compression.
    pub detail: Option<String>,
    pub change: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SizeCause {
    TargetAdded,
    TargetRemoved,
    SourcesAdded,
    SourcesRemoved,
    /// The sources in both releases have more or less code, at its old rate of compression.
    Code,
    /// The same amount of code takes more or fewer bytes.
    Compression,
    /// The rest of the libraries.
    HostCode,
    /// The files without GPU code.
    OtherFiles,
}

#[derive(Serialize)]
pub struct SourceChange {
    pub source: String,
    /// [`SourcesAdded`](SizeCause::SourcesAdded), [`SourcesRemoved`](SizeCause::SourcesRemoved) or
    /// [`Code`](SizeCause::Code).
    pub cause: SizeCause,
    pub change: i64,
}

/// The bytes of all images of one source and one target.
#[derive(Clone, Copy, Default)]
struct Bytes {
    raw: i64,
    download: i64,
}

/// A release's GPU code.
#[derive(Default)]
struct Tally<'a> {
    parts: BTreeMap<(&'a str, ImageLabel), Bytes>,
    sources: BTreeSet<&'a str>,
    labels: BTreeSet<ImageLabel>,
    raw_by_compression: BTreeMap<&'static str, u64>,
}

impl<'a> Tally<'a> {
    fn of(release: &'a Release<'_>) -> Self {
        let mut tally = Self::default();
        let mut downloads = release.download.images();
        for (module, source) in release.contents.modules().zip(&release.sources) {
            for (image, download) in module.images.iter().zip(&mut downloads) {
                let label = ImageLabel::from(&image.info);
                let bytes = tally.parts.entry((source, label.clone())).or_default();
                bytes.raw += image.info.size as i64;
                bytes.download += download as i64;
                tally.sources.insert(source);
                tally.labels.insert(label);
                *tally
                    .raw_by_compression
                    .entry(image.compression())
                    .or_default() += image.info.size;
            }
        }
        tally
    }

    /// How most of the code is stored.
    fn compression(&self) -> &'static str {
        let most = self.raw_by_compression.iter().max_by_key(|&(_, raw)| raw);
        most.map_or("none", |(name, _)| name)
    }
}

pub(super) fn explain(old_release: &Release<'_>, new_release: &Release<'_>) -> SizeExplanation {
    let [old, new] = [old_release, new_release].map(Tally::of);
    let (was, is) = (old.compression(), new.compression());
    let compression = (was != is).then(|| format!("{was} to {is}"));
    let mut causes: BTreeMap<(SizeCause, Option<String>), i64> = BTreeMap::new();
    let mut sources: BTreeMap<(&str, SizeCause), i64> = BTreeMap::new();
    for part @ (source, label) in BTreeSet::from_iter(old.parts.keys().chain(new.parts.keys())) {
        let [before, after] =
            [&old, &new].map(|side| side.parts.get(part).copied().unwrap_or_default());
        let mut change = after.download - before.download;
        let cause = if !old.labels.contains(label) {
            SizeCause::TargetAdded
        } else if !new.labels.contains(label) {
            SizeCause::TargetRemoved
        } else if !old.sources.contains(source) {
            SizeCause::SourcesAdded
        } else if !new.sources.contains(source) {
            SizeCause::SourcesRemoved
        } else {
            SizeCause::Code
        };
        if before.raw > 0 {
            let at_old_rate = (i128::from(after.raw) * i128::from(before.download)
                / i128::from(before.raw)) as i64;
            *causes
                .entry((SizeCause::Compression, compression.clone()))
                .or_default() += after.download - at_old_rate;
            change = at_old_rate - before.download;
        }
        let is_target = matches!(cause, SizeCause::TargetAdded | SizeCause::TargetRemoved);
        *causes
            .entry((cause, is_target.then(|| label.to_string())))
            .or_default() += change;
        if !is_target {
            *sources.entry((source, cause)).or_default() += change;
        }
    }
    let [before, after] =
        [old_release, new_release].map(|side| outside_gpu_code(side.contents, &side.download));
    causes.insert((SizeCause::HostCode, None), after[0] - before[0]);
    causes.insert((SizeCause::OtherFiles, None), after[1] - before[1]);

    let causes = causes
        .into_iter()
        .map(|((cause, detail), change)| CauseOfSize {
            cause,
            detail,
            change,
        });
    let mut causes = Vec::from_iter(causes.filter(|own| own.change != 0));
    causes.sort_by_key(|own| Reverse(own.change.abs()));
    let sources = sources
        .into_iter()
        .map(|((source, cause), change)| SourceChange {
            source: source.to_owned(),
            cause,
            change,
        });
    let mut sources = Vec::from_iter(sources.filter(|own| own.change != 0));
    sources.sort_by_key(|own| Reverse(own.change.abs()));
    SizeExplanation {
        is_estimate: old_release.download.is_estimate || new_release.download.is_estimate,
        causes,
        sources,
    }
}

/// The download bytes of the libraries' host code, and of everything but the libraries.
fn outside_gpu_code(contents: &Contents, download: &Download) -> [i64; 2] {
    let libraries: u64 = download.libraries.iter().map(|library| library.total).sum();
    let images: u64 = download.images().sum();
    [
        libraries as i64 - images as i64,
        contents.size as i64 - libraries as i64,
    ]
}
