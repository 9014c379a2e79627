//! Making the images of a fatbin ready for a pack from which the runtime can make that fatbin again.

use std::collections::{BTreeSet, HashSet};

use kernpack_core::library::{Image, Location, Module};
use kernpack_core::scan::linkage::LINK_INPUTS_KEY;
use kernpack_formats::fatbin::Entry;
use kernpack_formats::select::Selectable;
use kernpack_formats::{Digest, ImageKind, parallel};

/// The images with their digests and the headers of their entries, or why they must stay in a fatbin.
pub(super) fn images(images: &[Image]) -> Result<Vec<Image>, String> {
    let mut seen = BTreeSet::new();
    for image in images {
        let info = &image.info;
        if image.is_concatenated() {
            return Err("it holds concatenated images".to_owned());
        } else if ![ImageKind::CUBIN, ImageKind::PTX].contains(&info.kind) {
            return Err(format!("it holds {info}"));
        } else if !seen.insert((info.kind, &info.target)) {
            return Err(format!("it holds more than one {info}"));
        }
    }
    parallel::try_map(images, with_entry)
}

fn with_entry(image: &Image) -> Result<Image, String> {
    let mut image = image.clone();
    let Location::FatbinEntry {
        entry: stored,
        range,
        ..
    } = &image.location
    else {
        return Ok(image);
    };
    let entry = Entry::parse(stored).map_err(|error| error.to_string())?;
    let payload = entry.payload().map_err(|error| error.to_string())?;
    let (bytes, rest) = payload
        .split_at_checked(range.end)
        .ok_or("the file changed while it was being read")?;
    // The driver reads PTX only up to its NUL.
    if image.info.kind != ImageKind::PTX && rest.iter().any(|&byte| byte != 0) {
        return Err(format!("unknown bytes follow its {}", image.info));
    }
    image.known_digest = Some(Digest::of(bytes));
    image.info.entry_header = Some(entry.header_to_keep());
    stored.release();
    Ok(image)
}

/// Notes in a device-linked module which modules of its pack are its link input.
pub(super) fn name_link_inputs<'a>(module: &mut Module, names: impl IntoIterator<Item = &'a str>) {
    let names = Vec::from_iter(BTreeSet::from_iter(names)).join(" ");
    for image in &mut module.images {
        match names.is_empty() {
            true => image.info.metadata.remove(LINK_INPUTS_KEY),
            false => image
                .info
                .metadata
                .insert(LINK_INPUTS_KEY.to_owned(), names.clone()),
        };
    }
}

/// A module's name that is not `taken` yet: `wanted`, without spaces, and numbered if need be.
pub(super) fn free_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    let wanted = wanted.replace(|c: char| c.is_whitespace() || c.is_control(), "_");
    let (mut name, mut number) = (wanted.clone(), 1);
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{wanted}.{number}");
    }
    name
}
