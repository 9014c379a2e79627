//! Writing fatbins as `fatbinary` does.

use std::ops::Range;

use super::layout::{EntryHeader, HEADER_LEN, START, flag, kind};
use crate::bytes::until_nul;
use crate::elf::Elf;
use crate::gpus::nvidia;
use crate::store::Buffer;
use crate::target::{Sm, Suffix};
use crate::{Error, ImageInfo, ImageKind, Result};

/// The first target whose entries repeat the cubin's `.nv.compat` section.
const FIRST_MERCURY_SM: u16 = 100;

/// The header of a fatbin whose entries take `len` bytes.
fn header(len: usize) -> Vec<u8> {
    [START, (len as u64).to_le_bytes()].concat()
}

pub fn assemble(entries: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut fatbin = header(entries.iter().map(|entry| entry.as_ref().len()).sum());
    (entries.iter()).for_each(|entry| fatbin.extend_from_slice(entry.as_ref()));
    fatbin
}

/// An uncompressed fatbin of images that have kept their [headers](ImageInfo::entry_header), with
/// zeros where the images belong, and the place of each. A decoder can then spare a copy.
pub fn with_room_for(images: &[&ImageInfo]) -> Result<(Buffer, Vec<Range<usize>>)> {
    let (mut headers, mut places, mut end) = (Vec::new(), Vec::new(), HEADER_LEN);
    for info in images {
        let kept = info.entry_header.as_ref();
        let kept = kept.ok_or_else(|| Error::damaged(format!("the {info} lacks its header")))?;
        let size = info.size as usize;
        let payload_len = size + usize::from(info.kind == ImageKind::PTX);
        let (header, len) = entry_header(
            EntryHeader::parse(kept)?,
            &kept[EntryHeader::LEN..],
            payload_len,
        )?;
        places.push(end + header.len()..end + header.len() + size);
        headers.push((end, header));
        end += len;
    }
    let mut fatbin = Buffer::zeroed(end)?;
    for (start, header) in headers.into_iter().chain([(0, header(end - HEADER_LEN))]) {
        fatbin[start..][..header.len()].copy_from_slice(&header);
    }
    Ok((fatbin, places))
}

/// A fatbin without entries, followed by a mark that tells it from a constant in some program.
///
/// `kernpack slim` leaves this where it drops a whole fatbin. It is shorter than any fatbin with an entry.
pub fn emptied() -> Vec<u8> {
    // If the whole were a constant, kernpack itself would seem to hold an emptied module.
    let header = std::hint::black_box(assemble(&[[0; 0]]));
    [&header[..], b"emptied by kernpack slim"].concat()
}

/// The uncompressed entry of an image.
pub fn entry(info: &ImageInfo, image: &[u8]) -> Result<Vec<u8>> {
    let payload: &[&[u8]] = match info.kind {
        ImageKind::PTX => &[until_nul(image), &[0]],
        _ => &[image],
    };
    if let Some(whole_header) = &info.entry_header {
        let header = EntryHeader::parse(whole_header)?;
        return join(header, &whole_header[EntryHeader::LEN..], payload);
    }
    let cannot = || Error::unsupported(format!("a fatbin cannot hold a {info}"));
    // An entry must name a target, and Tile IR from a file of its own has none.
    let any_tile_gpu =
        (info.kind == ImageKind::TILE_IR).then(|| Sm::plain(nvidia::FIRST_WITH_TILE_IR));
    let sm = Sm::of(&info.target).or(any_tile_gpu).ok_or_else(cannot)?;
    let suffix_flag = match sm.suffix {
        Suffix::Plain => 0,
        Suffix::Family => flag::FAMILY,
        Suffix::Arch => flag::ARCH,
    };
    let flags = flag::LINUX | suffix_flag | if info.address_32 { 0 } else { flag::ADDRESS_64 };
    let mut header = EntryHeader {
        sm: sm.number.into(),
        flags,
        ..EntryHeader::default()
    };
    match (info.kind, info.version) {
        (ImageKind::PTX, Some(isa)) => {
            (header.kind, header.major, header.minor) = (kind::PTX, isa.major(), isa.minor());
            // cuobjdump refuses PTX without an options record, so it gets one even if that is empty.
            let options = options_record(&mut header, &[], info.jit_options.as_bytes());
            join(header, &options, payload)
        }
        (ImageKind::TILE_IR, Some(version)) => {
            (header.kind, header.major) = (kind::TILE_IR, version.major() << 8 | version.minor());
            let options = options_record(&mut header, &[], &[]);
            join(header, &options, payload)
        }
        (ImageKind::CUBIN, _) => {
            let elf = Elf::parse(image)?;
            (header.kind, header.major, header.minor) = (kind::CUBIN, 1, elf.abi_version.into());
            let mut options = Vec::new();
            if sm.number >= FIRST_MERCURY_SM {
                header.flags |= flag::MERCURY;
                if let Some(compat) = elf.section(".nv.compat") {
                    options = options_record(&mut header, &[0], compat.bytes);
                }
            }
            join(header, &options, payload)
        }
        _ => Err(cannot()),
    }
}

/// The record that follows the fixed header. Its length field does not count `lead`.
fn options_record(header: &mut EntryHeader, lead: &[u8], value: &[u8]) -> Vec<u8> {
    header.options_record = EntryHeader::LEN as u32;
    let extent = [header.options_record + 8, value.len() as u32].map(u32::to_le_bytes);
    let mut record = [extent.as_flattened(), lead, value, &[0]].concat();
    record.resize(record.len().next_multiple_of(8), 0);
    record
}

/// An entry's whole header, with its lengths set to match, and the length of the entry once padded.
fn entry_header(
    mut header: EntryHeader,
    strings: &[u8],
    payload_len: usize,
) -> Result<(Vec<u8>, usize)> {
    let (header_len, payload_len) = (
        EntryHeader::LEN + strings.len(),
        payload_len.next_multiple_of(8),
    );
    header.payload_offset =
        u32::try_from(header_len).map_err(|_| Error::limit("an entry's options are too long"))?;
    header.payload_len = payload_len as u64;
    Ok((
        [&header.to_bytes()[..], strings].concat(),
        header_len + payload_len,
    ))
}

/// The entry that has these parts.
fn join(header: EntryHeader, strings: &[u8], payload: &[&[u8]]) -> Result<Vec<u8>> {
    let payload_len = payload.iter().map(|part| part.len()).sum();
    let (mut entry, len) = entry_header(header, strings, payload_len)?;
    let reserved = entry.try_reserve_exact(len - entry.len());
    reserved.map_err(|_| Error::limit("there is not enough memory for a fatbin"))?;
    payload
        .iter()
        .for_each(|part| entry.extend_from_slice(part));
    entry.resize(len, 0);
    Ok(entry)
}

/// The entry as `fatbinary --compress-mode=size` would store it, if that makes it shorter.
#[cfg(feature = "containers")]
pub fn recompress(entry: &super::Entry<'_>) -> Result<Option<Vec<u8>>> {
    /// The level that gives the same bytes as NVIDIA's size mode.
    const ZSTD_LEVEL: i32 = 19;
    let mut header = entry.header;
    if header.is_obfuscated() || ![kind::PTX, kind::CUBIN].contains(&header.kind) {
        return Ok(None);
    }
    let payload = entry.payload()?;
    let frame = crate::codec::zstd::compress(&payload, ZSTD_LEVEL)?;
    let Ok(compressed_len) = u32::try_from(frame.len()) else {
        return Ok(None);
    };
    header.flags = header.flags & !flag::COMPRESSION | flag::ZSTD;
    (header.compressed_len, header.decompressed_len) = (compressed_len, payload.len() as u64);
    let rewritten = join(header, &entry.whole_header()[EntryHeader::LEN..], &[&frame])?;
    Ok(Some(rewritten).filter(|rewritten| rewritten.len() < entry.bytes.len()))
}
