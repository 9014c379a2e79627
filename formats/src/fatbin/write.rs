//! Writing fatbins as `fatbinary` does.

use super::layout::{EntryHeader, HEADER_LEN, START, flag, kind};
use crate::bytes::until_nul;
use crate::elf::Elf;
use crate::gpus::nvidia;
use crate::target::{Sm, Suffix};
use crate::{Error, ImageInfo, ImageKind, Result};

/// The first target whose entries repeat the cubin's `.nv.compat` section.
const FIRST_MERCURY_SM: u16 = 100;

/// A fatbin that is being put together from uncompressed entries.
pub struct Builder(Vec<u8>);

impl Default for Builder {
    fn default() -> Self {
        Self([START, [0; 8]].concat())
    }
}

impl Builder {
    pub fn add(&mut self, info: &ImageInfo, image: &[u8]) -> Result<()> {
        append_entry(&mut self.0, info, image)
    }

    pub fn finish(mut self) -> Vec<u8> {
        let len = (self.0.len() - HEADER_LEN) as u64;
        self.0[START.len()..HEADER_LEN].copy_from_slice(&len.to_le_bytes());
        self.0
    }
}

pub fn assemble(entries: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut fatbin = Builder::default();
    (entries.iter()).for_each(|entry| fatbin.0.extend_from_slice(entry.as_ref()));
    fatbin.finish()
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
    let mut entry = Vec::new();
    append_entry(&mut entry, info, image).map(|()| entry)
}

fn append_entry(out: &mut Vec<u8>, info: &ImageInfo, image: &[u8]) -> Result<()> {
    let payload: &[&[u8]] = match info.kind {
        ImageKind::PTX => &[until_nul(image), &[0]],
        _ => &[image],
    };
    if let Some(whole_header) = &info.entry_header {
        let header = EntryHeader::parse(whole_header)?;
        return join(out, header, &whole_header[EntryHeader::LEN..], payload);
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
            join(out, header, &options, payload)
        }
        (ImageKind::TILE_IR, Some(version)) => {
            (header.kind, header.major) = (kind::TILE_IR, version.major() << 8 | version.minor());
            let options = options_record(&mut header, &[], &[]);
            join(out, header, &options, payload)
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
            join(out, header, &options, payload)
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

/// Appends the parts of an entry to `out`, with the header's lengths set to match.
fn join(
    out: &mut Vec<u8>,
    mut header: EntryHeader,
    strings: &[u8],
    payload: &[&[u8]],
) -> Result<()> {
    let header_len = EntryHeader::LEN + strings.len();
    let payload_len = payload
        .iter()
        .map(|part| part.len())
        .sum::<usize>()
        .next_multiple_of(8);
    header.payload_offset =
        u32::try_from(header_len).map_err(|_| Error::limit("an entry's options are too long"))?;
    header.payload_len = payload_len as u64;
    let end = out.len() + header_len + payload_len;
    let reserved = out.try_reserve_exact(header_len + payload_len);
    reserved.map_err(|_| Error::limit("there is not enough memory for a fatbin"))?;
    out.extend(header.to_bytes());
    out.extend_from_slice(strings);
    payload.iter().for_each(|part| out.extend_from_slice(part));
    out.resize(end, 0);
    Ok(())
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
    let (mut rewritten, strings) = (Vec::new(), &entry.whole_header()[EntryHeader::LEN..]);
    join(&mut rewritten, header, strings, &[&frame])?;
    Ok(Some(rewritten).filter(|rewritten| rewritten.len() < entry.bytes.len()))
}
