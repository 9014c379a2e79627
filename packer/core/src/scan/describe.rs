//! Listing the images of one container.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use kernpack_formats::fatbin::{Entry, Fatbin, Member};
use kernpack_formats::pack::Reader;
use kernpack_formats::store::Contention;
use kernpack_formats::{Digest, ImageInfo, ImageKind, parallel};

use super::locate::{ContainerKind, Found, at_offset};
use crate::error::{self, Context, Error, Result};
use crate::library::{
    EMPTIED_KEY, FatbinSite, Image, Location, Module, ModuleFormat, compare_tile_ir, kernel_names,
    kernel_set, offload_container, source_files,
};
use crate::text::some_of;
use crate::tree::{Blob, Place, shelve};

/// When the SHA-256 of each image is computed. The digests are the same either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hashing {
    /// During the scan, which has decoded the image anyway. Later reads are checked against it.
    Eager,
    /// Only if [`Image::digest`] is called. This is faster for reports, which need no digests.
    Lazy,
}

/// An image, with what its symbols name.
type Described = (Image, Names);

struct Names {
    /// Sorted, and [stable](crate::symbol::stable).
    kernels: Vec<String>,
    source_files: BTreeSet<String>,
}

/// The modules of a container in the file at `place`, and the errors of its damaged parts.
pub(super) fn container(
    found: &Found,
    place: &Place,
    hashing: Hashing,
) -> (Vec<Module>, Vec<Error>) {
    let describer = Describer { place, hashing };
    let described = match &found.kind {
        &ContainerKind::Fatbin(site) => Ok(describer.fatbin(&found.bytes, site)),
        ContainerKind::EmptiedFatbin => {
            let format = ModuleFormat::Fatbin(found.bytes.clone(), FatbinSite::default());
            Ok((vec![Module::unnamed(format, Vec::new())], Vec::new()))
        }
        ContainerKind::Offload { section } => {
            (describer.offload(&found.bytes, section)).map(|modules| (modules, Vec::new()))
        }
        ContainerKind::Pack => pack(&found.bytes, place),
        ContainerKind::Bare(info) => {
            let location = Location::Bare(found.bytes.clone());
            let described =
                describer.image(ImageInfo::clone(info), &found.bytes, info.size, location);
            described.map(|image| (module(ModuleFormat::Bare, vec![image]), Vec::new()))
        }
    };
    let (modules, errors) = described.unwrap_or_else(|error| (Vec::new(), vec![error]));
    let errors = errors
        .into_iter()
        .map(|error| at_offset(error, found.offset));
    (modules, errors.collect())
}

/// The module of a file that is one image, which `bytes` start with.
pub(super) fn loose_image(
    info: ImageInfo,
    bytes: &Blob,
    place: &Place,
    hashing: Hashing,
) -> Result<Vec<Module>> {
    let bytes = bytes.slice(0..info.size as usize);
    let (stored_size, location) = (info.size, Location::WholeFile(shelve(bytes.clone())));
    let described = Describer { place, hashing }.image(info, &bytes, stored_size, location)?;
    Ok(module(ModuleFormat::LooseImages, vec![described]))
}

/// A pack's modules, and an error if the blocks of some images are damaged. Nothing is decoded.
pub(super) fn pack(bytes: &Blob, place: &Place) -> Result<(Vec<Module>, Vec<Error>)> {
    let pack = Arc::new(Reader::new(Box::new(bytes.clone()))?.with_contention(Contention::Wait));
    let (catalog, stored_sizes) = (pack.catalog(), pack.store().stored_sizes());
    let image = |position: usize| Image {
        info: catalog.images[position].info.clone(),
        place: place.clone(),
        location: Location::Pack(pack.clone(), position),
        stored_size: stored_sizes[position],
        is_repaired: false,
        known_digest: Some(catalog.images[position].sha256),
        kernel_set: None,
    };
    let is_real = |image: &Image| !image.info.metadata.contains_key(EMPTIED_KEY);
    let modules = catalog.modules.iter().map(|entry| Module {
        name: entry.name.clone(),
        name_suffix: (catalog.modules.len() > 1).then(|| entry.name.clone()),
        ..Module::unnamed(
            ModuleFormat::Pack(bytes.clone()),
            entry.images.clone().map(image).filter(is_real).collect(),
        )
    });

    let damaged = pack.store().damaged_images(pack.payload());
    let name = |&position: &usize| {
        let module = catalog
            .modules
            .partition_point(|module| module.images.end <= position);
        format!(
            "the {} of `{}`",
            catalog.images[position].info, catalog.modules[module].name
        )
    };
    let error = (!damaged.is_empty()).then(|| {
        let names = some_of(damaged.iter().map(name));
        error::damaged(format!(
            "the pack is damaged: hashes do not match for {names}"
        ))
    });
    Ok((modules.collect(), Vec::from_iter(error)))
}

/// Describes the images in one file.
struct Describer<'a> {
    place: &'a Place,
    hashing: Hashing,
}

impl Describer<'_> {
    fn fatbin(&self, bytes: &Blob, site: FatbinSite) -> (Vec<Module>, Vec<Error>) {
        let describe = |offset: usize, entry: Entry<'_>| {
            let payload = entry.payload()?;
            let stored = bytes.slice(offset..offset + entry.bytes.len());
            self.images(entry.members(&payload)?, &payload, stored.len(), |range| {
                let (header, entry) = (entry.header, stored.clone());
                Location::FatbinEntry {
                    header,
                    entry,
                    range,
                }
            })
        };
        let entries: Vec<_> = (1..).zip(Fatbin { bytes }.entries()).collect();
        let results = parallel::map(entries, |(number, (offset, entry))| {
            let described = entry
                .map_err(Error::from)
                .and_then(|entry| describe(offset, entry));
            described.within(format_args!("entry {number}"))
        });

        let (mut described, mut errors) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(images) => described.extend(images),
                Err(error) => errors.push(error),
            }
        }
        // PTX has no flag for -rdc. Treat it as link input when it is in the section for that, or
        // when a cubin in the same fatbin is relocatable.
        let is_link_input =
            site.in_link_input_section || described.iter().any(|(image, _)| image.info.link_input);
        for (image, _) in &mut described {
            image.info.link_input |= is_link_input && image.info.kind == ImageKind::PTX;
        }
        (
            module(ModuleFormat::Fatbin(bytes.clone(), site), described),
            errors,
        )
    }

    fn offload(&self, bytes: &Blob, section: &Option<Arc<str>>) -> Result<Vec<Module>> {
        let container = offload_container(bytes, section.as_deref())?;
        let payload = container.payload()?;
        let locate = |range| Location::Offload {
            container: bytes.clone(),
            section: section.clone(),
            range,
        };
        let described = self.images(container.members(&payload)?, &payload, bytes.len(), locate)?;
        Ok(module(ModuleFormat::Offload, described))
    }

    /// The images in one payload, which share its `stored_size` in proportion to their own sizes.
    fn images(
        &self,
        members: Vec<Member>,
        payload: &[u8],
        stored_size: usize,
        locate: impl Fn(Range<usize>) -> Location,
    ) -> Result<Vec<Described>> {
        let total: u128 = members
            .iter()
            .map(|member| u128::from(member.info.size))
            .sum();
        let describe = |Member { info, range }| {
            let share = (stored_size as u128 * u128::from(info.size) / total.max(1)) as u64;
            self.image(info, &payload[range.clone()], share, locate(range))
        };
        members.into_iter().map(describe).collect()
    }

    fn image(
        &self,
        info: ImageInfo,
        bytes: &[u8],
        stored_size: u64,
        location: Location,
    ) -> Result<Described> {
        let names = kernel_names(info.kind, bytes)?;
        let source_files = source_files(info.kind, bytes);
        let image = Image {
            info,
            place: self.place.clone(),
            location,
            stored_size,
            is_repaired: false,
            known_digest: (self.hashing == Hashing::Eager).then(|| Digest::of(bytes)),
            kernel_set: names.as_deref().map(kernel_set),
        };
        let kernels = names.unwrap_or_default();
        Ok((
            image,
            Names {
                kernels,
                source_files,
            },
        ))
    }
}

/// The one module of these images, or no module if there are no images.
fn module(format: ModuleFormat, described: Vec<Described>) -> Vec<Module> {
    let (mut images, names): (Vec<_>, Vec<_>) = described.into_iter().unzip();
    if images.is_empty() {
        return Vec::new();
    }
    compare_tile_ir(&mut images);
    let (mut kernels, mut source_files) = (BTreeSet::new(), BTreeSet::new());
    for names in names {
        kernels.extend(names.kernels);
        source_files.extend(names.source_files);
    }
    vec![Module {
        kernel_names: Vec::from_iter(kernels),
        source_files: Vec::from_iter(source_files),
        ..Module::unnamed(format, images)
    }]
}
