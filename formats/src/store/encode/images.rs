//! The images, taken apart. Each is measured once, and taken apart again when a block needs it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::memo::{Memo, Record};
use super::survey::{Survey, take_apart, usual_form};
use crate::codec::elf::Split;
use crate::image::ImageEntry;
use crate::store::cache::{Cache, Contention};
use crate::store::{Level, Source};
use crate::{Digest, Error, ErrorKind, Result, parallel};

/// The cache of images in parts holds this many times the largest image, plus [`MIN_BUDGET`].
const BUDGET_IN_IMAGES: usize = 4;
const MIN_BUDGET: usize = 64 << 20;

/// Bytes of a part of an image.
#[derive(Clone)]
pub(super) struct Segment {
    pub(super) image: usize,
    pub(super) part: usize,
    pub(super) range: Range<usize>,
}

pub(super) struct Images<'a> {
    pub(super) entries: &'a [ImageEntry],
    pub(super) source: &'a dyn Source,
    pub(super) memo: Memo<'a>,
    /// For each image, the first with the same bytes.
    pub(super) originals: Vec<usize>,
    /// One for each image. A duplicate's survey is empty.
    pub(super) surveys: Vec<Survey>,
    cache: Cache<Split>,
}

impl<'a> Images<'a> {
    pub(super) fn survey(
        entries: &'a [ImageEntry],
        modules: &[Range<usize>],
        source: &'a dyn Source,
        level: Level,
    ) -> Result<Self> {
        let mut first = HashMap::new();
        let originals = entries.iter().enumerate().map(|(image, entry)| {
            let content = (entry.sha256, entry.info.size);
            *first.entry(content).or_insert(image)
        });
        let sizes = entries.iter().map(|entry| entry.info.size);
        let largest = sizes.max().unwrap_or(0);
        let largest = usize::try_from(largest)
            .map_err(|_| Error::limit("an image is too large for this machine"))?;
        let budget = largest.saturating_mul(BUDGET_IN_IMAGES);
        let mut images = Self {
            entries,
            source,
            memo: Memo {
                memory: source.memory().filter(|_| level != Level::None),
                level,
            },
            originals: originals.collect(),
            surveys: Vec::new(),
            cache: Cache::new(
                entries.len(),
                budget.saturating_add(MIN_BUDGET),
                Contention::Wait,
            ),
        };
        images.surveys = images.survey_all(modules, largest as u64 + MIN_BUDGET as u64)?;
        Ok(images)
    }

    /// Surveys the images in batches of about `batch_size` bytes, so that the threads do not all hold
    /// a large one at once.
    fn survey_all(&self, modules: &[Range<usize>], batch_size: u64) -> Result<Vec<Survey>> {
        let mut surveys = vec![Survey::plain(0); self.entries.len()];
        // The images that are left to survey, module by module, each module with its place in the cache.
        let mut unknown = Vec::new();
        for module in modules {
            let images = Vec::from_iter(
                module
                    .clone()
                    .filter(|&image| self.originals[image] == image),
            );
            let key = |&image: &usize| {
                let entry = &self.entries[image];
                (entry.sha256, usual_form(entry.info.kind).0)
            };
            let slot = self
                .memo
                .slot("survey", || Vec::from_iter(images.iter().map(key)));
            match slot.get::<Vec<Survey>>() {
                Some(known) => {
                    (images.iter().zip(known)).for_each(|(&image, known)| surveys[image] = known)
                }
                None => unknown.push((images, slot)),
            }
        }
        let mut queue = unknown.iter().flat_map(|(images, _)| images).peekable();
        while queue.peek().is_some() {
            let (mut batch, mut size) = (Vec::new(), 0);
            while let Some(&image) = queue.next_if(|_| size <= batch_size) {
                batch.push(image);
                size += self.entries[image].info.size;
            }
            let surveyed = parallel::try_map(&batch, |&image| self.survey_one(image))?;
            (batch.into_iter().zip(surveyed)).for_each(|(image, survey)| surveys[image] = survey);
        }
        for (images, slot) in &unknown {
            slot.set(&Vec::from_iter(
                images.iter().map(|&image| surveys[image].clone()),
            ));
        }
        Ok(surveys)
    }

    /// Surveys an image, and keeps its parts for as long as there is room.
    fn survey_one(&self, image: usize) -> Result<Survey> {
        let info = &self.entries[image].info;
        let measured = match self.memo.level {
            Level::None => None,
            _ => Survey::measure(usual_form(info.kind), &self.read(image)?),
        };
        let Some((survey, split)) = measured else {
            return Ok(Survey::plain(info.size as usize));
        };
        self.keep(&self.cache.get(image, |_| true, |_| Ok(split))?);
        Ok(survey)
    }

    fn keep(&self, split: &Arc<Split>) {
        self.cache
            .keep(split, split.parts.iter().map(Vec::capacity).sum());
    }

    /// What tells the bytes of `segments` from all others, without reading them.
    pub(super) fn identify(&self, segments: &[Segment]) -> impl Record + use<> {
        let identify = |Segment { image, part, range }: &Segment| {
            let (digest, form) = (self.entries[*image].sha256, self.surveys[*image].form);
            ((digest, form.0), (*part, range.clone()))
        };
        Vec::from_iter(segments.iter().map(identify))
    }

    /// Reads an image and checks its digest, since the source may have changed since the last read.
    fn read(&self, image: usize) -> Result<Cow<'a, [u8]>> {
        let ImageEntry { info, sha256 } = &self.entries[image];
        let bytes = self.source.read(image)?;
        if bytes.len() as u64 != info.size || Digest::of(&bytes) != *sha256 {
            return Err(Error::new(
                ErrorKind::Io,
                format!("the {info} changed while it was being packed"),
            ));
        }
        Ok(bytes)
    }

    /// An image in parts, from the cache if possible.
    pub(super) fn parts(&self, image: usize) -> Result<Arc<Split>> {
        let split = self.cache.get(
            image,
            |_| true,
            |_| {
                let split = take_apart(self.surveys[image].form, self.read(image)?);
                split.ok_or_else(|| Error::damaged("an image no longer comes apart"))
            },
        )?;
        self.keep(&split);
        Ok(split)
    }

    /// The bytes of `segments`, back to back.
    pub(super) fn gather(&self, segments: &[Segment]) -> Result<Vec<u8>> {
        let mut bytes =
            Vec::with_capacity(segments.iter().map(|segment| segment.range.len()).sum());
        for segments in segments.chunk_by(|a, b| a.image == b.image) {
            let split = self.parts(segments[0].image)?;
            for segment in segments {
                bytes.extend(&split.parts[segment.part][segment.range.clone()]);
            }
        }
        Ok(bytes)
    }
}
