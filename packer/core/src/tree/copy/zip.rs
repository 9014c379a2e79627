//! Copying a zip file byte for byte, except for the members that change.
//!
//! The `zip` crate's writer would make every header anew, and lose flags and extra fields. The offsets
//! here are those of PKWARE's APPNOTE, section 4.3.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use flate2::write::DeflateEncoder;
use kernpack_formats::parallel;
use zip::CompressionMethod;

use super::changes::Edit;
use super::companions::{ADDITION_MODE, Addition};
use super::compress::BEST_DEFLATE;
use super::splice::Splice;
use crate::error::{self, ErrorKind, Result};
use crate::tree::archive::zip::{self as read, Zip, zip_error};
use crate::tree::blob::Blob;
use crate::tree::listing::split_name;

/// The flag that says that a member's CRC and sizes follow its data, in a descriptor.
const HAS_DESCRIPTOR: u64 = 1 << 3;
const DESCRIPTOR: &[u8] = b"PK\x07\x08";
const ZIP64_END: &[u8] = b"PK\x06\x06";
const ZIP64_LOCATOR: &[u8] = b"PK\x06\x07";
/// The id of the extra field that has the values too large for a header's own fields.
const ZIP64_EXTRA: u64 = 1;

/// Where a kind of header has its fields.
struct HeaderLayout {
    /// The CRC, which is followed by the compressed size and the size.
    crc: usize,
    /// The length of the name, which is followed by that of the extra fields.
    name_len: usize,
    name: usize,
    member_offset: Option<usize>,
}

const LOCAL: HeaderLayout = HeaderLayout {
    crc: 14,
    name_len: 26,
    name: 30,
    member_offset: None,
};
const CENTRAL: HeaderLayout = HeaderLayout {
    crc: 16,
    name_len: 28,
    name: 46,
    member_offset: Some(42),
};

/// What the headers say about a member.
#[derive(Clone, Copy)]
struct Facts {
    crc: u64,
    compressed_size: u64,
    size: u64,
    offset: u64,
}

struct Member {
    facts: Facts,
    data_start: usize,
    central_header: Range<usize>,
    is_stored: bool,
}

pub(super) fn write(old: &Blob, splice: &Splice) -> Result<Blob> {
    let mut zip = read::open(old)?;
    let members: Vec<_> = (0..zip.len())
        .map(|position| member(&mut zip, position, old))
        .collect::<Result<_>>()?;
    let replaced = splice
        .edits
        .iter()
        .filter_map(|(&position, edit)| match edit {
            Edit::Replace(new) => Some((position, new)),
            Edit::Remove => None,
        });
    let compressed = parallel::try_map(replaced, |(position, new)| {
        compress(new, &members[position]).map(|new| (position, new))
    });
    let copier = Copier {
        old,
        members,
        compressed: BTreeMap::from_iter(compressed?),
        splice,
        base: zip.offset(),
    };
    Ok(Blob::spool(|out| {
        copier.copy(zip.central_directory_start() as usize, out)
    })?)
}

fn member(zip: &mut Zip, position: usize, old: &[u8]) -> Result<Member> {
    let member = zip.by_index_raw(position).map_err(zip_error)?;
    let [local, central] =
        [member.header_start(), member.central_header_start()].map(|offset| offset as usize);
    let variable_len = |start: usize, lengths: usize| {
        (0..lengths)
            .map(|n| get(old, start + 2 * n, 2) as usize)
            .sum::<usize>()
    };
    Ok(Member {
        facts: Facts {
            crc: member.crc32().into(),
            compressed_size: member.compressed_size(),
            size: member.size(),
            offset: local as u64,
        },
        data_start: local + LOCAL.name + variable_len(local + LOCAL.name_len, 2),
        // A central header also has a comment.
        central_header: central
            ..central + CENTRAL.name + variable_len(central + CENTRAL.name_len, 3),
        is_stored: member.compression() == CompressionMethod::Stored,
    })
}

/// The data of a member that holds `new`, and the facts about that.
fn compress(new: &Blob, member: &Member) -> io::Result<(Blob, Facts)> {
    let mut checked = flate2::CrcWriter::new(io::sink());
    new.write_to(&mut checked)?;
    let data = match member.is_stored {
        true => new.clone(),
        false => Blob::spool(|out| {
            let mut encoder = DeflateEncoder::new(out, BEST_DEFLATE);
            new.write_to(&mut encoder)?;
            encoder.finish().map(drop)
        })?,
    };
    let facts = Facts {
        crc: checked.crc().sum().into(),
        compressed_size: data.len() as u64,
        size: new.len() as u64,
        ..member.facts
    };
    Ok((data, facts))
}

struct Copier<'a> {
    old: &'a Blob,
    members: Vec<Member>,
    compressed: BTreeMap<usize, (Blob, Facts)>,
    splice: &'a Splice,
    /// Where the offsets in the headers count from, which is after any script that was put in front.
    base: u64,
}

impl Copier<'_> {
    fn copy(&self, directory_start: usize, out: &mut dyn Write) -> io::Result<()> {
        let mut by_offset: Vec<usize> = (0..self.members.len()).collect();
        by_offset.sort_by_key(|&position| self.members[position].facts.offset);
        let mut starts = by_offset
            .iter()
            .map(|&position| self.members[position].facts.offset as usize)
            .chain([directory_start]);
        let mut offset = starts.next().unwrap_or(0) as u64;
        self.part(0..offset as usize)?.write_to(out)?;

        let mut central_headers = BTreeMap::new();
        for (&position, end) in by_offset.iter().zip(starts) {
            let member = &self.members[position];
            let data_end = member.data_start + member.facts.compressed_size as usize;
            let (data, facts) = match self.splice.edits.get(&position) {
                Some(Edit::Remove) => continue,
                Some(Edit::Replace(_)) => self.compressed[&position].clone(),
                None => (self.part(member.data_start..data_end)?, member.facts),
            };
            let facts = Facts { offset, ..facts };
            let header = self.header(
                member.facts.offset as usize..member.data_start,
                &LOCAL,
                member.facts,
                facts,
            )?;
            let mut after_data = self.part(data_end..end)?.to_vec();
            if get(&header, 6, 2) & HAS_DESCRIPTOR != 0 {
                update_descriptor(&mut after_data, member.facts, facts)?;
            }
            out.write_all(&header)?;
            data.write_to(out)?;
            out.write_all(&after_data)?;
            offset += (header.len() + data.len() + after_data.len()) as u64;
            central_headers.insert(
                (position, None),
                self.header(member.central_header.clone(), &CENTRAL, member.facts, facts)?,
            );
            for (path, addition) in self.splice.additions_beside(position) {
                let (whole, central) = self.new_member(addition, offset - self.base)?;
                out.write_all(&whole)?;
                offset += whole.len() as u64;
                central_headers.insert((position, Some(path)), central);
            }
        }

        let directory_end = self
            .members
            .last()
            .map_or(directory_start, |last| last.central_header.end);
        let directory_len = central_headers
            .values()
            .map(|header| header.len() as u64)
            .sum();
        let mut end = self.part(directory_end..self.old.len())?.to_vec();
        update_end(
            &mut end,
            central_headers.len() as u64,
            offset - self.base,
            directory_len,
        )?;
        central_headers
            .values()
            .try_for_each(|header| out.write_all(header))?;
        out.write_all(&end)
    }

    /// A new member at this offset, with the folder and the time of its neighbour, and its central header.
    fn new_member(&self, addition: &Addition, offset: u64) -> io::Result<(Vec<u8>, Vec<u8>)> {
        const IS_UTF8: u64 = 1 << 11;
        const MADE_ON_UNIX: u64 = 3 << 8;
        const REGULAR_FILE: u32 = 0o100_000;
        let neighbour = &self.members[addition.beside];
        let old = self.part(neighbour.central_header.clone())?;
        let old_name = &old[CENTRAL.name..][..get(&old, CENTRAL.name_len, 2) as usize];
        let name = [split_name(old_name).0, addition.name.as_bytes()].concat();
        let (data, facts) = compress(&addition.bytes, neighbour)?;
        let is_far = offset >= u32::MAX.into();
        let version = if is_far { 45 } else { 20 };
        let extra = if is_far {
            fields(&[(2, ZIP64_EXTRA), (2, 8), (8, offset)])
        } else {
            Vec::new()
        };
        // These fields are the same in both headers.
        let shared = fields(&[
            (2, version),
            (2, get(&old, 8, 2) & IS_UTF8),
            (2, if neighbour.is_stored { 0 } else { 8 }),
            (4, get(&old, 12, 4)),
            (4, facts.crc),
            (4, facts.compressed_size),
            (4, facts.size),
            (2, name.len() as u64),
        ]);
        let whole = [b"PK\x03\x04", &*shared, &[0, 0], &name, &data].concat();
        let made_by = fields(&[(2, MADE_ON_UNIX | version)]);
        let rest = fields(&[
            (2, extra.len() as u64),
            // The comment's length, the disk's number and the internal attributes.
            (6, 0),
            (4, u64::from(REGULAR_FILE | ADDITION_MODE) << 16),
            (4, offset.min(u32::MAX.into())),
        ]);
        Ok((
            whole,
            [b"PK\x01\x02", &*made_by, &shared, &rest, &name, &extra].concat(),
        ))
    }

    fn part(&self, range: Range<usize>) -> io::Result<Blob> {
        self.old
            .get(range.clone())
            .map(|_| self.old.slice(range))
            .ok_or_else(|| refusal("its parts are out of order"))
    }

    /// A copy of the header at `range`, with the `new` facts wherever it states the `old` ones.
    fn header(
        &self,
        range: Range<usize>,
        layout: &HeaderLayout,
        old: Facts,
        new: Facts,
    ) -> io::Result<Vec<u8>> {
        let mut header = self.splice.with_new_digests(&self.part(range)?);
        update(&mut header, layout.crc, 4, old.crc, new.crc)?;
        let mut extra = layout.name + get(&header, layout.name_len, 2) as usize;
        while extra < header.len() && get(&header, extra, 2) != ZIP64_EXTRA {
            extra += 4 + get(&header, extra + 2, 2) as usize;
        }
        // A field of all ones stands for the next value in the Zip64 extra field.
        let mut wide_field = extra + 4;
        let sizes = [
            (layout.crc + 8, old.size, new.size),
            (layout.crc + 4, old.compressed_size, new.compressed_size),
        ];
        for (field, old, new) in sizes.into_iter().chain(
            layout
                .member_offset
                .map(|field| (field, old.offset - self.base, new.offset - self.base)),
        ) {
            if get(&header, field, 4) == u64::from(u32::MAX) {
                update(&mut header, wide_field, 8, old, new)?;
                wide_field += 8;
            } else {
                update(&mut header, field, 4, old, new)?;
            }
        }
        Ok(header)
    }
}

fn update_descriptor(descriptor: &mut [u8], old: Facts, new: Facts) -> io::Result<()> {
    let crc = if descriptor.starts_with(DESCRIPTOR) {
        DESCRIPTOR.len()
    } else {
        0
    };
    let width = if descriptor.len() >= crc + 4 + 2 * 8 {
        8
    } else {
        4
    };
    update(descriptor, crc, 4, old.crc, new.crc)?;
    update(
        descriptor,
        crc + 4,
        width,
        old.compressed_size,
        new.compressed_size,
    )?;
    update(descriptor, crc + 4 + width, width, old.size, new.size)
}

/// Makes the records at the end of a zip file describe a new central directory.
fn update_end(mut end: &mut [u8], count: u64, start: u64, len: u64) -> io::Result<()> {
    let is_zip64 = end.starts_with(ZIP64_END);
    if is_zip64 {
        for (field, value) in [(24, count), (32, count), (40, len), (48, start)] {
            set(end, field, 8, value)?;
        }
        let record_len = (get(end, 4, 8) as usize).saturating_add(12);
        end = end
            .get_mut(record_len..)
            .filter(|rest| rest.starts_with(ZIP64_LOCATOR))
            .ok_or_else(|| refusal("it lacks a Zip64 locator"))?;
        set(end, 8, 8, start + len)?;
        end = end.get_mut(20..).unwrap_or_default();
    }
    for (field, width, value) in [(8, 2, count), (10, 2, count), (12, 4, len), (16, 4, start)] {
        let all_ones = (1 << (8 * width)) - 1;
        match is_zip64 {
            true if get(end, field, width) == all_ones => {}
            true => set(end, field, width, value.min(all_ones))?,
            false => set(end, field, width, value)?,
        }
    }
    Ok(())
}

/// Little-endian numbers, each given with its width.
fn fields(values: &[(usize, u64)]) -> Vec<u8> {
    let bytes = values
        .iter()
        .flat_map(|&(width, value)| value.to_le_bytes().into_iter().take(width));
    bytes.collect()
}

/// The little-endian number of `width` bytes at `offset`, or zero if that is out of bounds.
fn get(bytes: &[u8], offset: usize, width: usize) -> u64 {
    let field = bytes.get(offset..offset + width).unwrap_or_default();
    field
        .iter()
        .rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn set(bytes: &mut [u8], offset: usize, width: usize, value: u64) -> io::Result<()> {
    let field = bytes
        .get_mut(offset..offset + width)
        .ok_or_else(|| refusal("a header is too short"))?;
    field.copy_from_slice(&value.to_le_bytes()[..width]);
    match get(field, 0, width) == value {
        true => Ok(()),
        false => Err(refusal(
            "it would grow past 4 GiB, and its headers have no room for that",
        )),
    }
}

/// Sets a field if it has the `old` value. Where a descriptor follows the data, a header has zeros.
fn update(bytes: &mut [u8], offset: usize, width: usize, old: u64, new: u64) -> io::Result<()> {
    match old != new && get(bytes, offset, width) == old {
        true => set(bytes, offset, width, new),
        false => Ok(()),
    }
}

fn refusal(why: &str) -> io::Error {
    io::Error::other(error::new(
        ErrorKind::Unsupported,
        format!("the zip file cannot be rewritten: {why}"),
    ))
}
