//! Finding fatbins, packs and offload containers among other bytes.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use kernpack_formats::fatbin::{self, Fatbin};
use kernpack_formats::{ImageInfo, bytes, image, offload, pack};
use memchr::memmem;

use super::host::{Host, HostSection};
use crate::error::{self, Context, Error, Result};
use crate::library::FatbinSite;
use crate::tree::Blob;

/// After a fatbin without entries, this many zeros show that `slim` has removed its entries. Any
/// entry is longer than this, and any padding between fatbins is shorter.
pub(super) const EMPTIED_ZEROS: usize = 128;

/// A container whose extent is known, and whose images have not been read yet.
pub(super) struct Found {
    /// Where it starts in the bytes that were searched.
    pub(super) offset: usize,
    pub(super) bytes: Blob,
    pub(super) kind: ContainerKind,
}

pub(super) enum ContainerKind {
    Fatbin(FatbinSite),
    /// A fatbin whose entries `slim` has removed. The program can still try to launch its kernels.
    EmptiedFatbin,
    Offload {
        section: Option<Arc<str>>,
    },
    Pack,
    /// No container, but this one image.
    Bare(Box<ImageInfo>),
}

/// Searches every byte of a host file, or of a file of unknown format.
pub(super) fn anywhere(file: &Blob, host: &Host) -> Vec<Result<Found>> {
    let fatbin_sections = host
        .sections
        .iter()
        .filter(|section| section.holds_fatbins());
    let reserved: Vec<_> = fatbin_sections
        .map(|section| section.range.clone())
        .collect();
    let mut found = search(file, host, &reserved);
    for HostSection { name, range, .. } in &host.sections {
        if let Some(containers) = offload::in_section(name, &file[range.clone()]) {
            found.extend(offload_containers(
                file,
                range.start,
                containers,
                Some(name),
            ));
        }
    }
    found
}

/// Splits bytes that are meant to be nothing but fatbins.
pub(super) fn fatbins(bytes: &Blob) -> Vec<Result<Found>> {
    search(bytes, &Host::default(), slice::from_ref(&(0..bytes.len())))
}

/// Splits a file that is nothing but offload containers.
pub(super) fn offload(file: &Blob) -> Vec<Result<Found>> {
    offload_containers(file, 0, offload::containers(file), None).collect()
}

/// Locates `containers`, whose offsets count from `start` in the file.
fn offload_containers(
    file: &Blob,
    start: usize,
    containers: offload::Containers<'_>,
    section: Option<&str>,
) -> impl Iterator<Item = Result<Found>> {
    let section: Option<Arc<str>> = section.map(Arc::from);
    containers.map(move |(offset, container)| {
        let offset = start + offset;
        let container = container.map_err(|error| at_offset(error.into(), offset))?;
        Ok(Found {
            offset,
            bytes: file.slice(offset..offset + container.bytes.len()),
            kind: ContainerKind::Offload {
                section: section.clone(),
            },
        })
    })
}

/// Finds fatbins and packs by their magic numbers.
///
/// The `reserved` ranges are for fatbins, so any other byte there that is not zero is damage.
/// Elsewhere a magic number without a sound header is no damage: programs that read or write these
/// formats hold the number as a constant.
fn search(file: &Blob, host: &Host, reserved: &[Range<usize>]) -> Vec<Result<Found>> {
    let (mut found, mut explained) = (Vec::new(), Vec::new());
    let emptied = fatbin::emptied();
    let finders = [&fatbin::START, &pack::MAGIC].map(memmem::Finder::new);
    let mut next_matches = finders.each_ref().map(|finder| finder.find(file));
    while let Some(offset) = next_matches.into_iter().flatten().min() {
        let reserved_range = reserved.iter().find(|range| range.contains(&offset));
        let rest = &file[offset..reserved_range.map_or(file.len(), |range| range.end)];
        let container = match (next_matches[0] == Some(offset), reserved_range) {
            (false, _) => pack_at(rest),
            (true, _) if rest.starts_with(&emptied) => {
                Ok(Some((emptied.len(), ContainerKind::EmptiedFatbin)))
            }
            (true, None) if !starts_with_sound_entry(rest) => Ok(None),
            (true, _) => fatbin_at(rest, offset, host).map(Some),
        };
        let mut end = offset + 1;
        match container {
            Ok(Some((len, kind))) => {
                end = offset + len;
                explained.push(offset..end);
                let bytes = file.slice(offset..end);
                found.push(Ok(Found {
                    offset,
                    bytes,
                    kind,
                }));
            }
            Ok(None) => {}
            Err(error) => {
                explained.extend(reserved_range.map(|range| offset..range.end));
                found.push(Err(at_offset(error, offset)));
            }
        }
        if let Err(error) = image::check_count(found.len()) {
            return vec![Err(error.into())];
        }
        for (next_match, finder) in next_matches.iter_mut().zip(&finders) {
            if next_match.is_some_and(|start| start < end) {
                *next_match = finder.find(&file[end..]).map(|start| end + start);
            }
        }
    }
    found.extend(reserved.iter().filter_map(|range| {
        let stray = first_stray_byte(file, range.clone(), &explained)?;
        let error = error::damaged("a fatbin should start here, but its header is damaged");
        Some(Err(at_offset(error, stray)))
    }));
    found
}

fn starts_with_sound_entry(bytes: &[u8]) -> bool {
    Fatbin::parse(bytes).is_ok_and(|fatbin| matches!(fatbin.entries().next(), Some((_, Ok(_)))))
}

/// The length and kind of the fatbin that `rest` starts with, at `offset` in its host file.
fn fatbin_at(rest: &[u8], offset: usize, host: &Host) -> Result<(usize, ContainerKind)> {
    let len = Fatbin::parse(rest)?.bytes.len();
    let section = host
        .sections
        .iter()
        .find(|section| section.range.contains(&offset));
    let in_link_input_section = section.is_some_and(HostSection::holds_link_input);
    // In a linked file, link input is only a fallback, so no report misses it when it is gone.
    let visible_if_emptied = section.is_some_and(HostSection::holds_fatbins)
        && (host.is_object || !in_link_input_section);
    let is_emptied = len == fatbin::HEADER_LEN && rest[len..].starts_with(&[0; EMPTIED_ZEROS]);
    if is_emptied && visible_if_emptied {
        return Ok((len, ContainerKind::EmptiedFatbin));
    }
    let site = FatbinSite {
        in_link_input_section,
        device_linked: host.device_linked.contains(&offset),
        visible_if_emptied,
    };
    Ok((len, ContainerKind::Fatbin(site)))
}

/// The length of the pack that `rest` starts with, unless it only starts with the magic number.
fn pack_at(rest: &[u8]) -> Result<Option<(usize, ContainerKind)>> {
    if !pack::Header::is_intact(rest) && !pack::Header::leads_to_index(rest) {
        return Ok(None);
    }
    let len = pack::Header::parse(rest)?.total_len;
    Ok(Some((
        bytes::slice(rest, 0, len, "the pack")?.len(),
        ContainerKind::Pack,
    )))
}

/// The first byte of `range` that is neither zero nor in one of the sorted `explained` ranges.
fn first_stray_byte(file: &[u8], range: Range<usize>, explained: &[Range<usize>]) -> Option<usize> {
    let inside = explained.iter().filter(|part| range.contains(&part.start));
    let mut gap_start = range.start;
    for part in inside.chain([&(range.end..range.end)]) {
        if let Some(stray) = (gap_start..part.start).find(|&offset| file[offset] != 0) {
            return Some(stray);
        }
        gap_start = gap_start.max(part.end);
    }
    None
}

/// Says where in its file an error was met, unless that is the start.
pub(super) fn at_offset(error: Error, offset: usize) -> Error {
    match offset {
        0 => error,
        _ => error.within(format_args!("at {offset:#x}")),
    }
}
