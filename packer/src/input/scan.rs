//! Finding fatbins, packs and offload containers among other bytes.

use std::ops::Range;
use std::sync::Arc;

use kernpack_formats::fatbin::{self, Fatbin};
use kernpack_formats::{image, offload, pack};
use memchr::memmem;

use super::Blob;
use super::host::{Host, Section};
use crate::{Error, Result};

/// Less than any entry takes, and more than any alignment.
const ENTRY_ROOM: usize = 128;

/// A container whose extent is known.
pub(super) struct Found {
    /// Where it starts in its file.
    pub(super) offset: usize,
    pub(super) bytes: Blob,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Fatbin(Role),
    /// A fatbin whose entries were all dropped in place. Its kernels are still there to be launched.
    Emptied,
    Offload {
        section: Option<Arc<str>>,
    },
    Pack,
}

/// What its place in a host file says about a fatbin.
#[derive(Clone, Copy, Default)]
pub(crate) struct Role {
    /// It is in the section for `-rdc` code.
    pub(crate) link_input: bool,
    /// It is the result of `nvcc -dlink`.
    pub(crate) device_linked: bool,
    /// Without its entries it would still be found, as [`Kind::Emptied`].
    pub(crate) shows_emptied: bool,
}

/// Searches every byte of a host file, or of a file of unknown format.
pub(super) fn host_file(file: &Blob, host: &Host) -> Vec<Result<Found>> {
    let sections = host.sections.iter();
    let reserved = sections.filter(|section| section.holds_fatbins());
    let reserved: Vec<_> = reserved.map(|section| section.range.clone()).collect();
    let mut found = search(file, host, &reserved);
    for section in &host.sections {
        if let Some(containers) = offload::in_section(&section.name, &file[section.range.clone()]) {
            let name = Some(section.name.as_str().into());
            found.extend(offload_containers(
                file,
                section.range.start,
                containers,
                name,
            ));
        }
    }
    found
}

/// Reads a file that is nothing but fatbins.
pub(super) fn fatbins(file: &Blob) -> Vec<Result<Found>> {
    search(
        file,
        &Host::default(),
        std::slice::from_ref(&(0..file.len())),
    )
}

/// Reads a file that is nothing but offload containers.
pub(super) fn offload_file(file: &Blob) -> Vec<Result<Found>> {
    offload_containers(file, 0, offload::containers(file), None).collect()
}

fn offload_containers(
    file: &Blob,
    start: usize,
    containers: offload::Containers<'_>,
    section: Option<Arc<str>>,
) -> impl Iterator<Item = Result<Found>> {
    containers.map(move |(at, container)| {
        let offset = start + at;
        let container = container.map_err(|error| at_offset(error.into(), offset))?;
        Ok(Found {
            offset,
            bytes: file.slice(offset..offset + container.bytes.len()),
            kind: Kind::Offload {
                section: section.clone(),
            },
        })
    })
}

/// Finds fatbins and packs. The `reserved` ranges may hold nothing else but zeros.
///
/// Elsewhere a magic number without a sound header is no damage: programs that read or write
/// these formats hold it as a constant.
fn search(file: &Blob, host: &Host, reserved: &[Range<usize>]) -> Vec<Result<Found>> {
    let (mut found, mut explained) = (Vec::new(), Vec::new());
    let finders = [&fatbin::START, &pack::MAGIC].map(memmem::Finder::new);
    let mut next = finders.each_ref().map(|finder| finder.find(file));
    while let Some(offset) = next.into_iter().flatten().min() {
        let home = reserved.iter().find(|range| range.contains(&offset));
        let rest = &file[offset..home.map_or(file.len(), |home| home.end)];
        let outcome = if next[0] == Some(offset) {
            fatbin_at(rest, offset, host, home.is_some())
        } else {
            pack_at(rest)
        };
        let mut end = offset + 1;
        match outcome {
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
                explained.extend(home.map(|home| offset..home.end));
                found.push(Err(at_offset(error, offset)));
            }
        }
        if let Err(error) = image::check_count(found.len()) {
            return vec![Err(error.into())];
        }
        for (next, finder) in next.iter_mut().zip(&finders) {
            if next.is_some_and(|next| next < end) {
                *next = finder.find(&file[end..]).map(|at| end + at);
            }
        }
    }
    found.extend(reserved.iter().filter_map(|range| {
        let stray = first_stray_byte(file, range.clone(), &explained)?;
        let error = Error::damaged("a fatbin should start here, but its header is damaged");
        Some(Err(at_offset(error, stray)))
    }));
    found
}

fn fatbin_at(
    rest: &[u8],
    offset: usize,
    host: &Host,
    expected: bool,
) -> Result<Option<(usize, Kind)>> {
    let fatbin = match Fatbin::parse(rest) {
        Ok(fatbin) if expected || matches!(fatbin.entries().next(), Some((_, Ok(_)))) => fatbin,
        Err(error) if expected => return Err(error.into()),
        _ => return Ok(None),
    };
    let section = host.sections.iter().find(|it| it.range.contains(&offset));
    let link_input = section.is_some_and(Section::holds_link_input);
    // A fatbin that never had an entry is not followed by room for one.
    let room = rest.get(fatbin::HEADER_LEN..fatbin::HEADER_LEN + ENTRY_ROOM);
    let is_emptied = fatbin.bytes.len() == fatbin::HEADER_LEN && room == Some(&[0; ENTRY_ROOM]);
    let shows_emptied =
        section.is_some_and(Section::holds_fatbins) && (host.is_object || !link_input);
    let kind = if is_emptied && shows_emptied {
        Kind::Emptied
    } else {
        Kind::Fatbin(Role {
            link_input,
            device_linked: host.device_linked.contains(&offset),
            shows_emptied,
        })
    };
    Ok(Some((fatbin.bytes.len(), kind)))
}

fn pack_at(rest: &[u8]) -> Result<Option<(usize, Kind)>> {
    if !pack::Header::is_intact(rest) && !pack::Header::leads_to_index(rest) {
        return Ok(None);
    }
    let len = pack::Header::parse(rest)?.total_len;
    let pack = kernpack_formats::bytes::slice(rest, 0, len, "the pack")?;
    Ok(Some((pack.len(), Kind::Pack)))
}

/// The first byte of `range` that is neither zero nor in one of the sorted `explained` ranges.
fn first_stray_byte(file: &[u8], range: Range<usize>, explained: &[Range<usize>]) -> Option<usize> {
    let inside = explained.iter().filter(|part| range.contains(&part.start));
    let mut at = range.start;
    for part in inside.chain([&(range.end..range.end)]) {
        if let Some(stray) = (at..part.start).find(|&at| file[at] != 0) {
            return Some(stray);
        }
        at = at.max(part.end);
    }
    None
}

pub(super) fn at_offset(error: Error, offset: usize) -> Error {
    match offset {
        0 => error,
        _ => error.within(format_args!("at {offset:#x}")),
    }
}
