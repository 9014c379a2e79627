//! How much of an input's own size each of its files and images takes.
//!
//! These are the bytes that a user downloads. In a folder or an uncompressed file they are the stored
//! bytes. A zip file states them for each member. Anything finer is estimated by deflating samples.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;

use flate2::write::DeflateEncoder;
use kernpack_formats::parallel;

use crate::error::Result;
use crate::library::{Contents, Image, Library, LibraryFormat, Location, ModuleFormat};
use crate::place::Step;
use crate::tree::folder::NameRules;
use crate::tree::{self, Archive, Blob, File, Leaf};

/// The length of one sample, which is twice the distance over which deflate finds repeats.
const WINDOW: usize = 64 << 10;
/// How many samples are taken of one file, or of a library's images of one target.
const WINDOWS: usize = 16;
/// How many are taken of host code, whose sections differ far more from each other than images do.
const HOST_WINDOWS: usize = 128;

/// The download bytes of an input's parts.
pub struct Download {
    /// In the order of the input's libraries.
    pub libraries: Vec<LibraryDownload>,
    /// The files that belong to none of those libraries, largest first.
    pub other_files: Vec<FileSize>,
    /// Whether the input is compressed, so that the bytes of its images are estimates.
    pub is_estimate: bool,
}

pub struct LibraryDownload {
    /// With its host code.
    pub total: u64,
    /// In the order of [`Library::images`].
    pub images: Vec<u64>,
}

pub struct FileSize {
    pub name: String,
    /// Its length once it is unpacked.
    pub size: u64,
    pub download_size: u64,
}

impl Download {
    /// The download bytes of each image, library by library.
    pub fn images(&self) -> impl Iterator<Item = u64> {
        (self.libraries.iter()).flat_map(|library| library.images.iter().copied())
    }

    /// The download bytes that one more file would take.
    pub fn cost_of(&self, file: &[u8]) -> f64 {
        match self.is_estimate {
            true => Estimate::of_host_code(&[file]).deflated,
            false => file.len() as f64,
        }
    }
}

/// Measures an input that has been read. Unless it is a zip file, it is walked a second time.
pub fn measure(contents: &Contents) -> Result<Download> {
    let files = file_sizes(contents.place.input_path(), contents.size)?;
    let mut files: HashMap<_, _> = files
        .into_iter()
        .map(|file| (file.name.clone(), file))
        .collect();
    let libraries = parallel::map(&contents.libraries, |library| of_library(library, &files));
    let mut is_estimate = false;
    for library in &contents.libraries {
        let loose = library
            .images()
            .filter(|image| matches!(image.location, Location::WholeFile(_)));
        for name in loose
            .map(|image| image.place.relative())
            .chain([library.name.clone()])
        {
            is_estimate |= files
                .remove(&name)
                .is_some_and(|file| file.download_size < file.size);
        }
    }
    let mut other_files = Vec::from_iter(files.into_values());
    other_files.sort_by(|a, b| (b.download_size, &a.name).cmp(&(a.download_size, &b.name)));
    Ok(Download {
        libraries,
        other_files,
        is_estimate,
    })
}

fn of_library(library: &Library, files: &HashMap<String, FileSize>) -> LibraryDownload {
    let download_of = |name: &str, size| files.get(name).map_or(size, |file| file.download_size);
    if let LibraryFormat::LooseImages = library.format {
        let of_image = |image: &Image| download_of(&image.place.relative(), image.stored_size);
        let images = Vec::from_iter(library.images().map(of_image));
        return LibraryDownload {
            total: images.iter().sum(),
            images,
        };
    }
    let total = download_of(&library.name, library.size);
    let mut images = Vec::from_iter(library.images().map(|image| image.stored_size as f64));
    if total < library.size {
        images = deflated_images(library);
        let deflated: f64 = images.iter().sum();
        let stored = library.stored_size() as f64;
        let part = match &library.format {
            LibraryFormat::Host(file) => {
                let code = Estimate { stored, deflated };
                code.share_of(
                    total as f64,
                    &Estimate::of_host_code(&outside_images(library, file)),
                )
            }
            _ => deflated,
        };
        let scale = part.min(total as f64) / deflated.max(1.0);
        images.iter_mut().for_each(|bytes| *bytes *= scale);
    }
    LibraryDownload {
        total,
        images: images.iter().map(|&bytes| bytes as u64).collect(),
    }
}

/// The length to which some bytes would deflate, going by samples.
struct Estimate {
    stored: f64,
    deflated: f64,
}

impl Estimate {
    fn of_host_code(parts: &[&[u8]]) -> Self {
        let stored = parts.iter().map(|part| part.len() as f64).sum::<f64>();
        Self {
            stored,
            deflated: stored * deflate_ratio(parts, HOST_WINDOWS),
        }
    }

    /// How many bytes these take of a file that also has the `rest`, and is known to take `total`.
    ///
    /// The two estimates seldom add up to the total. The less certain one takes most of the difference.
    fn share_of(&self, total: f64, rest: &Self) -> f64 {
        let difference = total - self.deflated - rest.deflated;
        let weight = self.variance() / (self.variance() + rest.variance()).max(1.0);
        (self.deflated + difference * weight).clamp(0.0, self.stored)
    }

    /// Grows with the length, and is zero for bytes that do not shrink, such as a zstd frame.
    fn variance(&self) -> f64 {
        (self.deflated * (1.0 - self.deflated / self.stored.max(1.0))).powi(2)
    }
}

/// The estimated deflated length of each image. Images of one target and compression share their samples.
fn deflated_images(library: &Library) -> Vec<f64> {
    let class = |image: &Image| {
        (
            image.info.kind,
            image.info.target.clone(),
            image.compression(),
        )
    };
    let mut parts: BTreeMap<_, Vec<&[u8]>> = BTreeMap::new();
    for (image, bytes) in stored_bytes(library) {
        parts.entry(class(image)).or_default().push(bytes);
    }
    let ratios = BTreeMap::from_iter(parallel::map(parts, |(class, parts)| {
        (class, deflate_ratio(&parts, WINDOWS))
    }));
    let deflated =
        |image: &Image| image.stored_size as f64 * ratios.get(&class(image)).unwrap_or(&1.0);
    library.images().map(deflated).collect()
}

/// Each image with the bytes that hold it. The images of a pack or an offload container share theirs.
fn stored_bytes(library: &Library) -> impl Iterator<Item = (&Image, &Blob)> {
    library.modules.iter().flat_map(|module| {
        module
            .images
            .iter()
            .filter_map(move |image| match (&image.location, &module.format) {
                (Location::WholeFile(bytes) | Location::Bare(bytes), _)
                | (Location::FatbinEntry { entry: bytes, .. }, _)
                | (
                    Location::Offload {
                        container: bytes, ..
                    },
                    _,
                )
                | (_, ModuleFormat::Pack(bytes)) => Some((image, bytes)),
                _ => None,
            })
    })
}

/// The parts of a library's host file that hold no image.
fn outside_images<'a>(library: &Library, file: &'a Blob) -> Vec<&'a [u8]> {
    let inside = stored_bytes(library).filter(|(_, bytes)| bytes.is_part_of(file));
    let mut ranges = Vec::from_iter(inside.map(|(_, bytes)| bytes.range_in(file)));
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut parts, mut end) = (Vec::new(), 0);
    for range in ranges {
        parts.push(&file[end..range.start.max(end)]);
        end = end.max(range.end);
    }
    parts.push(&file[end..]);
    parts
}

/// Every file of an input, with its part of the input's `size`. A pipe cannot be read again, and has none.
fn file_sizes(path: &Path, size: u64) -> Result<Vec<FileSize>> {
    // A file inside an archive starts with its deflated size, which is scaled to the archive's below.
    let visit = |leaf| {
        let (Leaf::File(file) | Leaf::StaticLibrary { file, .. }) = leaf else {
            return None;
        };
        let is_on_disk = matches!(file.place.steps(), [] | [Step::Folder(_)]);
        let size = file.bytes.len() as u64;
        let ratio = if is_on_disk {
            1.0
        } else {
            deflate_ratio(&[&file.bytes], WINDOWS)
        };
        let (name, download_size) = (file.place.relative(), (size as f64 * ratio) as u64);
        Some((
            FileSize {
                name,
                size,
                download_size,
            },
            is_on_disk,
        ))
    };
    let found = if path.is_dir() {
        tree::walk_folder(path, &NameRules::default(), &visit)?.0
    } else if path.is_file() {
        let file = File::open(path)?;
        if let Some(members) = zip_members(&file) {
            return Ok(members);
        }
        tree::walk_file(file, &visit)?
    } else {
        Vec::new()
    };

    let (on_disk, mut inside): (Vec<_>, Vec<_>) = found
        .into_iter()
        .flatten()
        .partition(|(_, is_on_disk)| *is_on_disk);
    let room = size.saturating_sub(on_disk.iter().map(|(file, _)| file.size).sum());
    let unpacked: u64 = inside.iter().map(|(file, _)| file.size).sum();
    let deflated: u64 = inside.iter().map(|(file, _)| file.download_size).sum();
    for (file, _) in &mut inside {
        let share = (file.download_size as f64 * room as f64 / deflated as f64) as u64;
        file.download_size = if unpacked <= room {
            file.size
        } else {
            share.min(file.size)
        };
    }
    Ok(on_disk
        .into_iter()
        .chain(inside)
        .map(|(file, _)| file)
        .collect())
}

/// The members of a zip file, unless it is a conda package, whose members are archives themselves.
fn zip_members(file: &File) -> Option<Vec<FileSize>> {
    if Archive::identify(&file.bytes) != Some(Archive::Zip) {
        return None;
    }
    let zip = zip::ZipArchive::new(file.bytes.reader()).ok()?;
    let members = (0..zip.len()).map(|position| {
        let member = zip.by_index_data(position).ok()?;
        let name = member.name().ok()?.into_owned();
        let is_layer = name.starts_with("pkg-") && name.ends_with(".tar.zst");
        (!is_layer).then(|| FileSize {
            name,
            size: member.size(),
            download_size: member.compressed_size(),
        })
    });
    members.collect()
}

/// The share of their length to which deflate would shrink these parts, if they were joined.
fn deflate_ratio(parts: &[&[u8]], windows: usize) -> f64 {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    let stride = len.div_ceil(windows).max(WINDOW);
    let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::default());
    let (mut start, mut sampled) = (0, 0);
    for part in parts {
        // The samples start at the multiples of `stride`, counted from the start of the first part.
        let end = start + part.len();
        for window in (start / stride * stride..end).step_by(stride) {
            let (from, to) = (window.max(start), (window + WINDOW).min(end));
            if from < to {
                sampled += to - from;
                _ = encoder.write_all(&part[from - start..to - start]);
            }
        }
        start = end;
    }
    match encoder.finish() {
        Ok(deflated) if sampled > 0 => (deflated.len() as f64 / sampled as f64).min(1.0),
        _ => 1.0,
    }
}
