//! Estimating what `slim --pack` would save, in a small part of the time that packing takes.

use std::collections::{BTreeMap, HashSet};

use kernpack_core::library::{Contents, Image, Library, LibraryFormat, Module, ModuleFormat};
use kernpack_core::read::download::Download;
use kernpack_core::scan::linked::LinkedFile;
use kernpack_formats::parallel;

/// How many images are compressed as samples.
const SAMPLES: u64 = 48;
/// The level at which zstd compresses them.
const ZSTD_LEVEL: i32 = 5;
/// The size of a library's pack, as a share of what its images take when zstd compresses each alone. The
/// figure is fitted to the wheels of `tests/downloads/releases.rs`.
const PACK_TO_ZSTD: f64 = 0.3;

/// An image that would move into a pack.
struct Moving<'a> {
    image: &'a Image,
    /// Its download bytes.
    bytes: u64,
    /// The folder of its library.
    folder: &'a str,
}

/// The download bytes that packing would save on the images that stay.
///
/// `kept` has an item for each image of the input.
pub(super) fn saving(contents: &Contents, download: &Download, kept: &[bool]) -> u64 {
    let (mut moving, mut kept) = (Vec::new(), kept.iter());
    for (library, download) in contents.libraries.iter().zip(&download.libraries) {
        let folder = library
            .name
            .rsplit_once('/')
            .map_or("", |(folder, _)| folder);
        let mut bytes = download.images.iter();
        for (module, moves) in library.modules.iter().zip(moving_modules(library)) {
            for ((image, &bytes), &stays) in module.images.iter().zip(&mut bytes).zip(&mut kept) {
                moving.extend((moves && stays).then_some(Moving {
                    image,
                    bytes,
                    folder,
                }));
            }
        }
    }
    let Some(packed_share) = packed_share(&moving) else {
        return 0;
    };

    // Each folder gets a copy of the runtime, and is left alone if it would save less than that takes.
    let mut bytes_by_folder: BTreeMap<&str, u64> = BTreeMap::new();
    for own in &moving {
        *bytes_by_folder.entry(own.folder).or_default() += own.bytes;
    }
    let runtime = download.cost_of(kernpack_cudart::BUNDLE);
    let saved = |&bytes: &u64| (bytes as f64 * (1.0 - packed_share) - runtime).max(0.0) as u64;
    bytes_by_folder.values().map(saved).sum()
}

/// The share of their download bytes that these images would take in a pack, unless there are none.
fn packed_share(images: &[Moving<'_>]) -> Option<f64> {
    let total: u64 = images.iter().map(|own| own.bytes).sum();
    // The samples lie at even steps through the download bytes, so a large image counts for several.
    let (step, mut end) = (total.div_ceil(SAMPLES).max(1), 0);
    let samples = images.iter().filter_map(|&Moving { image, bytes, .. }| {
        let start = end;
        end += bytes;
        let hits = (end + step / 2) / step - (start + step / 2) / step;
        (hits > 0).then_some((image, bytes, hits as f64))
    });
    let measured = parallel::map(Vec::from_iter(samples), |(image, bytes, hits)| {
        Some((hits * zstd_size(image)? as f64 / bytes as f64, hits))
    });
    let measured = measured.into_iter().flatten();
    let (ratios, hits) = measured.fold((0.0, 0.0), |sums, (ratio, hits)| {
        (sums.0 + ratio, sums.1 + hits)
    });
    (hits > 0.0).then(|| PACK_TO_ZSTD * ratios / hits)
}

/// The length of an image under zstd, unless the image is damaged.
fn zstd_size(image: &Image) -> Option<usize> {
    let compressed = zstd::bulk::compress(&image.read().ok()?, ZSTD_LEVEL);
    Some(compressed.ok()?.len())
}

/// For each module of a library, whether its fatbin would move into a pack. That takes a linked file in
/// which only the CUDA runtime reads the fatbin.
fn moving_modules(library: &Library) -> Vec<bool> {
    let LibraryFormat::Host(bytes) = &library.format else {
        return vec![false; library.modules.len()];
    };
    let fatbins = LinkedFile::parse(bytes).map_or(Vec::new(), |file| file.fatbins);
    let free = fatbins.iter().filter(|fatbin| !fatbin.is_pinned);
    let offsets: HashSet<usize> = free.map(|fatbin| fatbin.range.start).collect();
    let moves = |module: &Module| match &module.format {
        ModuleFormat::Fatbin(fatbin, _) if fatbin.is_part_of(bytes) => {
            offsets.contains(&fatbin.range_in(bytes).start)
        }
        _ => false,
    };
    library.modules.iter().map(moves).collect()
}
