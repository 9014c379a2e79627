//! Joining the modules of all inputs into those of one pack.

use std::collections::BTreeMap;

use kernpack_formats::gpus::Gpu;
use kernpack_formats::{ImageInfo, ImageKind};

use crate::coverage::{gpus, keep};
use crate::error::{self, Context, ErrorKind, Result};
use crate::library::{Image, Module, compare_tile_ir};
use crate::text::{count, printable, some_of};

/// The modules of a pack: sorted by name, each with its images sorted and without duplicates.
pub struct Merged {
    modules: Vec<Module>,
    /// What was left out, or looks unintended.
    pub warnings: Vec<String>,
}

impl Merged {
    /// Joins the modules that have one name. With `gpus`, keeps only the images that those could get.
    ///
    /// # Errors
    /// Where a module would have two different images for one target, or no image would be left.
    pub fn new(modules: Vec<Module>, gpus: Option<&[Gpu]>) -> Result<Self> {
        let mut images_by_name: BTreeMap<String, Vec<Image>> = BTreeMap::new();
        for module in modules {
            images_by_name
                .entry(module.name)
                .or_default()
                .extend(module.images);
        }
        let platforms = gpus.map(keep::platforms);
        let (mut modules, mut emptied, mut uneven) = (Vec::new(), Vec::new(), Vec::new());
        for (name, images) in images_by_name {
            let mut images = without_duplicates(&name, images)?;
            let had_images = !images.is_empty();
            compare_tile_ir(&mut images);
            if let Some(platforms) = &platforms {
                keep::retain(&mut images, platforms);
            }
            if had_images && images.is_empty() {
                emptied.push(format!("`{name}`"));
                continue;
            }
            uneven.extend(differing_kernels(&images).map(|(a, b)| format!("`{name}` ({a}, {b})")));
            modules.push(Module::new(name, images));
        }

        let gpus = gpus.unwrap_or_default();
        let named = gpus::ranges(gpus);
        if platforms.is_some() && modules.iter().all(Module::is_emptied) {
            let message = format!("no image runs on {named}, so the pack would be empty");
            return Err(error::new(ErrorKind::NoGpuCode, message));
        }
        let mut warnings: Vec<_> = gpus::warn_of_unknown(gpus).collect();
        if !emptied.is_empty() {
            let (how_many, names) = (count(emptied.len(), "module"), some_of(emptied));
            warnings.push(format!(
                "left out {how_many} with no image for {named}: {names}"
            ));
        }
        if !uneven.is_empty() {
            let (how_many, names) = (count(uneven.len(), "module"), some_of(uneven));
            warnings.push(format!(
                "the kernels differ between targets in {how_many}: {names}"
            ));
        }
        Ok(Self { modules, warnings })
    }

    pub fn modules(&self) -> &[Module] {
        &self.modules
    }
}

/// All that selection looks at. Two images of a module may not agree in all of it.
fn selection_key(info: &ImageInfo) -> impl Ord + use<> {
    let flags = (info.link_input, info.address_32, info.shader);
    (info.kind, info.target.clone(), info.version, flags)
}

/// Sorts a module's images, and joins the copies of one image. Their metadata adds up.
fn without_duplicates(module: &str, mut images: Vec<Image>) -> Result<Vec<Image>> {
    images
        .sort_by(|a, b| (selection_key(&a.info), &a.info).cmp(&(selection_key(&b.info), &b.info)));
    let mut kept: Vec<Image> = Vec::new();
    for image in images {
        match kept.last_mut() {
            Some(first) if selection_key(&first.info) == selection_key(&image.info) => {
                refuse_conflict(module, first, &image)?;
                first.info.metadata.extend(image.info.metadata);
            }
            _ => kept.push(image),
        }
    }
    Ok(kept)
}

/// Fails unless two images that selection cannot tell apart are copies of one image.
fn refuse_conflict(module: &str, first: &Image, second: &Image) -> Result<()> {
    let conflicting_key = (second.info.metadata.iter()).find(|&(key, value)| {
        first
            .info
            .metadata
            .get(key)
            .is_some_and(|other| other != value)
    });
    let difference = match conflicting_key {
        _ if first.digest()? != second.digest()? => "bytes".to_owned(),
        _ if first.info.jit_options != second.info.jit_options => "JIT options".to_owned(),
        Some((key, _)) => format!("metadata `{key}`"),
        None => return Ok(()),
    };
    let message = format!(
        "module `{module}` would have its {} twice, with different {difference}: from {} and from {}",
        second.info, first.place, second.place,
    );
    let help = "leave one out, or give it a module of its own: NAME=PATH, or a manifest's `[[module]]`; \
         to link sources into one module, add the flag `-rdc=true`";
    Err(error::new(ErrorKind::Conflict, printable(&message)).help(help))
}

/// Two images for one vendor that do not have the same kernels, which is usually a stale file.
fn differing_kernels(images: &[Image]) -> Option<(&ImageInfo, &ImageInfo)> {
    let kinds_by_vendor = [
        &[ImageKind::CUBIN, ImageKind::PTX, ImageKind::TILE_IR][..],
        &[ImageKind::HSACO],
    ];
    kinds_by_vendor.iter().find_map(|kinds| {
        let mut comparable = images.iter().filter(|image| {
            kinds.contains(&image.info.kind) && image.kernel_set.is_some() && !image.info.link_input
        });
        let first = comparable.next()?;
        let other = comparable.find(|other| other.kernel_set != first.kernel_set)?;
        Some((&first.info, &other.info))
    })
}
