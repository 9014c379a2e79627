//! One zstd frame (RFC 8878), which may copy from a prefix as if that came just before it.
//!
//! libzstd encodes. The decoder is our own: libzstd's would add 150 KB to every application, most
//! of it for variants of the same loops, and this one has no `unsafe` and needs no C compiler.

mod bits;
#[cfg(feature = "encode")]
mod encode;
mod fse;
mod literals;
mod sequences;
#[cfg(test)]
mod tests;

#[cfg(feature = "encode")]
pub(crate) use encode::{STRONG, encode, pad};

use self::bits::number;
use self::literals::Literals;
use self::sequences::{Output, Sequences};
use crate::{Error, Result};

/// The first bytes of a frame.
pub(crate) const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The most bytes that one of a frame's blocks decodes to.
const MAX_FRAME_BLOCK_LEN: usize = 128 << 10;

/// One of a frame's blocks.
enum Block<'a> {
    Raw(&'a [u8]),
    Repeated(u8, usize),
    Compressed(&'a [u8]),
}

/// Decodes a frame that fills `out` exactly.
pub(crate) fn decode(frame: &[u8], prefix: &[u8], out: &mut [u8]) -> Result<()> {
    let mut out = Output {
        prefix,
        bytes: out,
        len: 0,
    };
    let (mut literals, mut sequences) = (Literals::new(), Sequences::new());
    let decoded = each_block(frame, &mut |block| {
        match block {
            Block::Raw(bytes) => out.claim(bytes.len())?.copy_from_slice(bytes),
            Block::Repeated(byte, len) => out.claim(len)?.fill(byte),
            Block::Compressed(mut bytes) => {
                let literals = literals.read(&mut bytes)?;
                sequences.run(bytes, literals, &mut out)?;
            }
        }
        Some(())
    });
    decoded
        .filter(|()| out.len == out.bytes.len())
        .ok_or_else(damaged)
}

/// Decodes a frame of `len` bytes, which get memory only if the frame has the blocks for them.
pub(crate) fn decode_to_vec(frame: &[u8], len: u64) -> Result<Vec<u8>> {
    let mut room = 0;
    let walked = each_block(frame, &mut |_| {
        room += MAX_FRAME_BLOCK_LEN as u64;
        Some(())
    });
    walked.filter(|()| len <= room).ok_or_else(damaged)?;
    let mut out = super::zeroed(len)?;
    decode(frame, &[], &mut out)?;
    Ok(out)
}

fn damaged() -> Error {
    Error::damaged("it is not a zstd frame of the declared length")
}

/// What follows a frame's header, and whether that ends in a checksum.
fn blocks_of(mut frame: &[u8]) -> Option<(&[u8], bool)> {
    const DICTIONARY_OR_RESERVED: u8 = 0b1011;
    const CHECKSUM: u8 = 1 << 2;
    const SINGLE_SEGMENT: u8 = 1 << 5;

    frame = frame.strip_prefix(&MAGIC)?;
    let flags = *frame
        .split_off_first()
        .filter(|&flags| flags & DICTIONARY_OR_RESERVED == 0)?;
    // The window and the content's size are skipped: the caller has the whole buffer.
    let size_len = [0, 2, 4, 8][usize::from(flags >> 6)];
    frame.split_off(
        ..if flags & SINGLE_SEGMENT != 0 {
            size_len.max(1)
        } else {
            size_len + 1
        },
    )?;
    Some((frame, flags & CHECKSUM != 0))
}

fn each_block(frame: &[u8], visit: &mut dyn FnMut(Block<'_>) -> Option<()>) -> Option<()> {
    let (mut frame, has_checksum) = blocks_of(frame)?;
    loop {
        let header = number(&mut frame, 3)?;
        let len = Some(header as usize >> 3).filter(|&len| len <= MAX_FRAME_BLOCK_LEN)?;
        visit(match header >> 1 & 3 {
            0 => Block::Raw(frame.split_off(..len)?),
            1 => Block::Repeated(*frame.split_off_first()?, len),
            2 => Block::Compressed(frame.split_off(..len)?),
            _ => return None,
        })?;
        if header & 1 != 0 {
            // A pack has hashes of its own.
            return (frame.len() == if has_checksum { 4 } else { 0 }).then_some(());
        }
    }
}
