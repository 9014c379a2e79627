//! Writing modules as a pack. This layer does not know where their images came from.

mod merge;

pub use merge::Merged;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{Cursor, Seek, Write};

use kernpack_formats as formats;
use kernpack_formats::pack::{Catalog, ImageEntry};
use kernpack_formats::store::{Level, Memory, Source};

use crate::cache::Cache;
use crate::error::{ErrorKind, Result};
use crate::library::{Image, Module};
use crate::progress::{Listener, Progress};
use crate::tree::output::OutputKind;

/// Fewer bytes of images are packed in a moment, and are not worth files in the cache.
const MIN_SIZE_TO_CACHE: u64 = 1 << 20;

/// An output that is a pack. A damaged pack may be replaced too.
pub const OUTPUT_KIND: OutputKind<'static> = OutputKind {
    name: "a pack",
    matches: &|old| old.starts_with(&formats::pack::MAGIC[..4]),
};

pub fn to_bytes(modules: Vec<Module>, level: Level) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    write(
        &Merged::new(modules, None)?,
        level,
        None,
        &|_, _| {},
        &mut bytes,
    )?;
    Ok(bytes.into_inner())
}

/// As [`to_bytes`], for modules whose order says which are alike, as that of a library's fatbins does.
///
/// The pack's bytes then depend on that order. `listener` hears of the bytes of images that are done.
pub fn to_bytes_in_order(
    modules: Vec<Module>,
    level: Level,
    cache: Option<&Cache>,
    listener: &Listener<'_>,
) -> Result<Vec<u8>> {
    let ranks: HashMap<_, _> = modules
        .iter()
        .map(|module| module.name.clone())
        .zip(0..)
        .collect();
    let mut bytes = Cursor::new(Vec::new());
    write_ranked(
        &Merged::new(modules, None)?,
        &ranks,
        level,
        cache,
        listener,
        &mut bytes,
    )?;
    Ok(bytes.into_inner())
}

/// Writes a pack, and returns its length. `listener` hears of the bytes of images that are done.
pub fn write(
    merged: &Merged,
    level: Level,
    cache: Option<&Cache>,
    listener: &Listener<'_>,
    out: &mut (impl Write + Seek + Send),
) -> Result<u64> {
    write_ranked(merged, &HashMap::new(), level, cache, listener, out)
}

/// `ranks` has the [rank](Source::rank) of each module that has one, by its name.
fn write_ranked(
    merged: &Merged,
    ranks: &HashMap<String, usize>,
    level: Level,
    cache: Option<&Cache>,
    listener: &Listener<'_>,
    out: &mut (impl Write + Seek + Send),
) -> Result<u64> {
    let (mut catalog, mut images) = (Catalog::default(), Vec::new());
    let placeholder = [Image::placeholder()];
    for module in merged.modules() {
        let own = if module.is_emptied() {
            &placeholder[..]
        } else {
            &module.images
        };
        let entry = |image: &Image| {
            Ok(ImageEntry {
                info: image.info.clone(),
                sha256: image.digest()?,
            })
        };
        catalog.push(
            &module.name,
            own.iter().map(entry).collect::<Result<Vec<_>>>()?,
        )?;
        let rank = ranks.get(&module.name).copied().unwrap_or_default();
        images.extend(own.iter().map(|image| (image, rank)));
    }
    let total = images.iter().map(|(image, _)| image.info.size).sum();
    let source = ImageSource {
        images,
        cache: cache.filter(|_| total >= MIN_SIZE_TO_CACHE),
        progress: Progress::new(total, listener),
    };
    Ok(formats::pack::write(&catalog, &source, level, out)?)
}

/// Gives the encoder the bytes of each image when it asks for them.
struct ImageSource<'a> {
    /// Each image with its rank.
    images: Vec<(&'a Image, usize)>,
    cache: Option<&'a Cache>,
    progress: Progress<'a>,
}

impl Source for ImageSource<'_> {
    fn read(&self, image: usize) -> formats::Result<Cow<'_, [u8]>> {
        self.images[image].0.read().map_err(|error| {
            let kind = match error.kind() {
                ErrorKind::Unsupported => formats::ErrorKind::Unsupported,
                ErrorKind::Limit => formats::ErrorKind::Limit,
                _ => formats::ErrorKind::Damaged,
            };
            formats::Error::new(kind, error.to_string()).caused_by(error)
        })
    }

    fn rank(&self, image: usize) -> usize {
        self.images[image].1
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(self.cache?)
    }

    fn progress(&self, bytes: u64) {
        self.progress.advance(bytes);
    }
}
