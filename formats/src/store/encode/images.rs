//! The images, taken apart. Each is measured once, and taken apart again when a block needs it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::codec::code::Isa;
use crate::codec::elf::{self, Piece, Split, part};
use crate::codec::ptx;
use crate::codec::rope::Rope;
use crate::image::ImageEntry;
use crate::store::cache::{Cache, Contention};
use crate::store::form::Form;
use crate::store::{Level, Source};
use crate::{Digest, Error, ErrorKind, ImageKind, Result, parallel};

/// The cache of images in parts holds this many times the largest image, plus [`MIN_BUDGET`].
const BUDGET_IN_IMAGES: usize = 4;
const MIN_BUDGET: usize = 64 << 20;

/// An image with less code than this is never cut into pieces, so its functions are not listed.
const MIN_CODE_TO_LIST: usize = 512 << 10;

/// What the layout needs to know of an image.
pub(super) struct Survey {
    pub(super) form: Form,
    pub(super) isa: Isa,
    pub(super) lens: [usize; part::COUNT],
    pub(super) functions: Vec<Piece>,
    pub(super) constants: Vec<(Digest, Range<usize>)>,
}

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
    /// For each image, the first with the same bytes.
    pub(super) originals: Vec<usize>,
    /// One for each image. A duplicate's survey is empty.
    pub(super) surveys: Vec<Survey>,
    cache: Cache<Split>,
}

impl<'a> Images<'a> {
    pub(super) fn survey(
        entries: &'a [ImageEntry],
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
            originals: originals.collect(),
            surveys: Vec::new(),
            cache: Cache::new(
                entries.len(),
                budget.saturating_add(MIN_BUDGET),
                Contention::Wait,
            ),
        };
        let survey = |image: usize| match level {
            _ if images.originals[image] != image => Ok(Survey::plain(0)),
            Level::None | Level::Fast => Ok(Survey::plain(entries[image].info.size as usize)),
            Level::Default | Level::Max => {
                let bytes = images.read(image);
                bytes.map(|bytes| Survey::measure(entries[image].info.kind, &bytes))
            }
        };
        // Work in batches, so that the threads do not all hold a large image at once.
        let (mut surveys, mut batch_size) = (Vec::new(), 0);
        for (index, entry) in entries.iter().enumerate() {
            batch_size += entry.info.size;
            if batch_size > largest as u64 + MIN_BUDGET as u64 || index + 1 == entries.len() {
                surveys.extend(parallel::try_map(surveys.len()..=index, survey)?);
                batch_size = 0;
            }
        }
        images.surveys = surveys;
        Ok(images)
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
        let split = self.cache.get(image, || {
            let split = take_apart(self.surveys[image].form, self.read(image)?);
            split.ok_or_else(|| Error::damaged("an image no longer comes apart"))
        })?;
        self.cache
            .keep(&split, split.parts.iter().map(Vec::capacity).sum());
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

fn take_apart(form: Form, image: Cow<'_, [u8]>) -> Option<Split> {
    let mut split = Split::default();
    split.parts[part::REST] = match form {
        Form::PLAIN => image.into_owned(),
        Form::PTX => ptx::shrink(&image),
        Form::ELF => return elf::split(&image),
        _ => return None,
    };
    Some(split)
}

impl Survey {
    fn plain(size: usize) -> Self {
        let mut lens = [0; part::COUNT];
        lens[part::REST] = size;
        Self {
            form: Form::PLAIN,
            isa: Isa::default(),
            lens,
            functions: Vec::new(),
            constants: Vec::new(),
        }
    }

    /// Takes the image apart and measures the parts. If joining the parts does not give the same
    /// bytes, the image is stored plain.
    fn measure(kind: ImageKind, image: &[u8]) -> Self {
        /// Words are up to twice as long as the code they stand for. An image whose parts grow more
        /// stays plain, which keeps it well within the decoder's limit on memory.
        const MAX_PARTS_PER_BYTE: usize = 3;
        let form = if kind == ImageKind::PTX {
            Form::PTX
        } else {
            Form::ELF
        };
        let joins = |split: &Split| {
            let mut parts = split.parts.each_ref().map(|part| Rope::new(vec![part]));
            let code = std::mem::take(&mut parts[part::CODE]);
            let (size, len) = (
                image.len() as u64,
                split.parts.iter().map(Vec::len).sum::<usize>(),
            );
            let joined = (form.check_size(size, len as u64))
                .and_then(|()| form.join(parts, size))
                .and_then(|frame| frame.finish(code));
            len / MAX_PARTS_PER_BYTE <= image.len() && joined.is_ok_and(|joined| joined == image)
        };
        let Some(split) = take_apart(form, image.into()).filter(joins) else {
            return Self::plain(image.len());
        };
        let lens = split.parts.each_ref().map(Vec::len);
        let digest = |piece: Piece| {
            (
                Digest::of(&split.parts[part::CONSTANTS][piece.range.clone()]),
                piece.range,
            )
        };
        Self {
            form,
            isa: split.isa,
            lens,
            functions: if lens[part::CODE] > MIN_CODE_TO_LIST {
                split.functions
            } else {
                Vec::new()
            },
            constants: split.constants.into_iter().map(digest).collect(),
        }
    }
}
