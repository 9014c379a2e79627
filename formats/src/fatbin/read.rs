//! Walking a fatbin's entries and getting their images.

use std::borrow::Cow;
use std::ops::Range;

use super::layout::{Compression, EntryHeader, HEADER_LEN, START, flag, kind};
use crate::bytes::{Cursor, slice, until_nul};
use crate::image::check_size;
use crate::target::{Sm, Suffix};
use crate::{
    Error, ImageInfo, ImageKind, Result, Target, Version, cubin, decompress, ptx, target, tile,
};

/// A fatbin whose extent has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Fatbin<'a> {
    /// The header and the entries.
    pub bytes: &'a [u8],
}

impl<'a> Fatbin<'a> {
    /// Reads the fatbin at the start of `data`, which may go on after it.
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::new(data, "the fatbin's header");
        if cursor.array()? != START {
            return Err(Error::damaged(
                "the fatbin's header has an unknown magic or version",
            ));
        }
        let len = cursor.u64()?.saturating_add(HEADER_LEN as u64);
        Ok(Self {
            bytes: slice(data, 0, len, "the fatbin")?,
        })
    }

    /// Each entry with its offset in the fatbin. A damaged header ends the walk with its error.
    pub fn entries(self) -> impl Iterator<Item = (usize, Result<Entry<'a>>)> {
        let mut next = HEADER_LEN;
        std::iter::from_fn(move || {
            let offset = next;
            let entry = Entry::parse(self.bytes.get(offset..).filter(|rest| !rest.is_empty())?);
            next = entry
                .as_ref()
                .map_or(self.bytes.len(), |entry| offset + entry.bytes.len());
            Some((offset, entry))
        })
    }
}

/// The length that the fatbin at the start of `data` claims, if it is there up to its first entry's
/// header. Unlike [`Fatbin::parse`], this recognises a fatbin that is cut off.
pub fn declared_len(data: &[u8]) -> Option<usize> {
    let mut cursor = Cursor::new(data.strip_prefix(&START)?, "");
    let len = cursor.u64().ok()?.saturating_add(HEADER_LEN as u64);
    EntryHeader::parse(cursor.rest()).ok()?;
    Some(usize::try_from(len).unwrap_or(usize::MAX))
}

/// An entry whose extent has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The fixed part of the header.
    pub header: EntryHeader,
    /// The whole header and the padded payload.
    pub bytes: &'a [u8],
}

/// An image of an entry. Only a concatenated entry has more than one.
#[derive(Clone, Debug)]
pub struct Member {
    pub info: ImageInfo,
    /// Where it is in the entry's [payload](Entry::payload).
    pub range: Range<usize>,
}

impl<'a> Entry<'a> {
    /// Reads the entry at the start of `data`.
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let header = EntryHeader::parse(data)?;
        if (header.payload_offset as usize) < EntryHeader::LEN {
            return Err(Error::damaged(format!(
                "the entry's header claims {} bytes, too few",
                header.payload_offset
            )));
        }
        let len = header
            .payload_len
            .saturating_add(header.payload_offset.into());
        Ok(Self {
            header,
            bytes: slice(data, 0, len, "the entry")?,
        })
    }

    /// The fixed part of the header, and the name and options that follow it.
    pub(super) fn whole_header(&self) -> &'a [u8] {
        &self.bytes[..self.header.payload_offset as usize]
    }

    /// The decompressed payload; or the stored one, if it is obfuscated.
    pub fn payload(&self) -> Result<Cow<'a, [u8]>> {
        let (compression, size) = (self.header.compression()?, self.header.decompressed_len);
        let mut stored = &self.bytes[self.whole_header().len()..];
        if compression != Compression::None && self.header.compressed_len != 0 {
            stored = slice(
                stored,
                0,
                self.header.compressed_len.into(),
                "the compressed payload",
            )?;
        }
        if self.header.is_obfuscated() {
            return Ok(stored.into());
        }
        check_size(size)?;
        Ok(match compression {
            Compression::None => stored.into(),
            Compression::Zlib => decompress::zlib(stored, size, "the zlib payload")?.0.into(),
            Compression::Zstd => decompress::zstd(stored, size, "the zstd payload")?.into(),
            Compression::Lz4 => decompress::lz4(stored, size, "the LZ4 payload")?.into(),
        })
    }

    /// The images in this entry's `payload`.
    pub fn members(&self, payload: &[u8]) -> Result<Vec<Member>> {
        if self.header.is_concatenated() && !self.header.is_obfuscated() {
            return self.concatenated_members(payload);
        }
        Ok(vec![member(self.header, self.whole_header(), payload, 0)?])
    }

    /// The value of [`ImageInfo::entry_header`] with which [`entry`](super::entry) makes this entry
    /// again, with all its flags and names, but uncompressed.
    pub fn header_to_keep(&self) -> Vec<u8> {
        header_to_keep(self.header, self.whole_header())
    }

    fn concatenated_members(&self, stream: &[u8]) -> Result<Vec<Member>> {
        let what = "the table of concatenated entries";
        let mut cursor = Cursor::at(self.whole_header(), self.header.options_record.into(), what)?;
        let (count, len_with_counts) = (cursor.u32()?, cursor.u32()?);
        let mut table = Cursor::new(cursor.take(len_with_counts.saturating_sub(8).into())?, what);

        let (mut members, mut claimed) = (Vec::new(), 0);
        for _ in 0..count {
            let header = EntryHeader::parse(table.rest())?;
            let whole_header = table.take(inner_header_len(&header, table.rest())?)?;
            let payload = slice(
                stream,
                header.payload_offset.into(),
                header.payload_len,
                "a concatenated image",
            )?;
            claimed += payload.len();
            if header.is_concatenated()
                || header.compression()? != Compression::None
                || claimed > stream.len()
            {
                return Err(Error::damaged("concatenated images are nested or overlap"));
            }
            members.push(member(
                header,
                whole_header,
                payload,
                header.payload_offset as usize,
            )?);
        }
        Ok(members)
    }
}

/// The offset and length of an entry's options; both are 0 if it has none.
fn options_extent(header: &EntryHeader, whole_header: &[u8]) -> Result<(u64, u64)> {
    if header.options_record == 0 {
        return Ok((0, 0));
    }
    let mut record = Cursor::at(
        whole_header,
        header.options_record.into(),
        "the entry's options",
    )?;
    Ok((record.u32()?.into(), record.u32()?.into()))
}

/// The length of a header inside a concatenated entry. No field holds that length, so the header is
/// taken to end with its last string.
fn inner_header_len(header: &EntryHeader, table: &[u8]) -> Result<u64> {
    let (options_offset, options_len) = options_extent(header, table)?;
    let ends = [
        u64::from(header.name_offset) + u64::from(header.name_len) + 1,
        u64::from(header.options_record) + 8,
        options_offset + options_len + 1,
    ];
    Ok(ends
        .into_iter()
        .fold(EntryHeader::LEN as u64, u64::max)
        .next_multiple_of(8))
}

/// Describes the image in `payload`, which starts at `offset` in the payload of the whole entry.
fn member(
    header: EntryHeader,
    whole_header: &[u8],
    payload: &[u8],
    offset: usize,
) -> Result<Member> {
    let mut info = match header.kind {
        _ if header.is_obfuscated() => describe_by_header(header, whole_header, payload),
        kind::CUBIN => cubin::describe(payload)?,
        kind::PTX | kind::RELOCATABLE_PTX => {
            let mut info = ptx::describe(until_nul(payload))?;
            let (offset, len) = options_extent(&header, whole_header)?;
            let options = until_nul(slice(whole_header, offset, len, "the entry's options")?);
            info.jit_options = String::from_utf8_lossy(options).trim().to_owned();
            info.link_input = header.kind == kind::RELOCATABLE_PTX
                || info
                    .jit_options
                    .split(' ')
                    .any(|option| option == "--compile-only");
            info
        }
        // The bytecode names no target, so that comes from the header.
        kind::TILE_IR => {
            let (entry, bytecode) = (
                describe_by_header(header, whole_header, payload),
                tile::describe(payload)?,
            );
            ImageInfo {
                target: entry.target,
                entry_header: entry.entry_header,
                ..bytecode
            }
        }
        _ => describe_by_header(header, whole_header, payload),
    };
    // A cubin for an `f` target may record only the plain target. The entry records the suffix.
    if let (Some(inner), Some(outer)) = (Sm::of(&info.target), header.target())
        && info.kind == ImageKind::CUBIN
        && inner
            == (Sm {
                suffix: Suffix::Plain,
                ..outer
            })
    {
        info.target = outer.into();
    }
    Ok(Member {
        range: offset..offset + info.size as usize,
        info,
    })
}

/// Describes an image that kernpack cannot parse, such as LTO-IR, from its entry's header alone.
fn describe_by_header(header: EntryHeader, whole_header: &[u8], payload: &[u8]) -> ImageInfo {
    let kind = match header.kind {
        kind::LTO_IR => ImageKind::LTO_IR,
        _ => ImageKind::OTHER,
    };
    let mut info = ImageInfo::new(
        kind,
        header.target().map_or_else(target::any, Target::from),
        payload.len() as u64,
    );
    info.version = Some(Version::new(header.major, header.minor));
    info.entry_header = Some(header_to_keep(header, whole_header));
    info
}

/// An entry's whole header, without what it says of how the image was stored.
fn header_to_keep(mut header: EntryHeader, whole_header: &[u8]) -> Vec<u8> {
    header.payload_offset = whole_header.len() as u32;
    // An obfuscated image is kept as it is stored, so its lengths and its compression still hold.
    if !header.is_obfuscated() {
        header = EntryHeader {
            payload_len: 0,
            compressed_len: 0,
            decompressed_len: 0,
            flags: header.flags & !flag::COMPRESSION,
            ..header
        };
    }
    [&header.to_bytes(), &whole_header[EntryHeader::LEN..]].concat()
}
