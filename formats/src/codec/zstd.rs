//! Single zstd frames (RFC 8878), through libzstd.
//!
//! A frame may copy from a *prefix*: bytes that it treats as if they came just before its own.

use std::io;

use zstd_safe::{CCtx, CParameter, DCtx, ErrorCode, InBuffer, OutBuffer, SafeResult};

use crate::{Error, Result};

/// The first bytes of a frame.
pub(crate) const MAGIC: [u8; 4] = zstd_safe::MAGICNUMBER.to_le_bytes();

/// The level for small packs. Higher levels gain next to nothing on GPU code.
pub(crate) const STRONG: i32 = 19;

/// How [`encode`] compresses.
#[derive(Clone, Copy)]
pub(crate) enum Method {
    /// With libzstd's defaults for this level.
    Level(i32),
    /// Nearly all by Huffman codes. This is for bytes whose short repeats are mere chance, such as the
    /// streams of a block of code: copying those costs more than it saves, and slows decoding.
    LongMatches {
        /// Whether each copy is weighed against the bytes that it replaces, which takes longer.
        weighed: bool,
    },
}

impl Method {
    fn parameters(self) -> Vec<CParameter> {
        use CParameter::{CompressionLevel, MinMatch, SearchLog};
        match self {
            // Seeds that are hardly compressed let a fuzzer change what is inside the frame.
            _ if cfg!(fuzzing) => vec![CompressionLevel(zstd_safe::min_c_level())],
            Self::Level(level) => vec![CompressionLevel(level)],
            Self::LongMatches { weighed: false } => vec![CompressionLevel(1), MinMatch(7)],
            Self::LongMatches { weighed: true } => vec![
                CompressionLevel(16),
                CParameter::Strategy(zstd_safe::Strategy::ZSTD_btopt),
                MinMatch(6),
                SearchLog(1),
            ],
        }
    }
}

/// Decodes a frame that fills `out` exactly.
pub(crate) fn decode(frame: &[u8], prefix: &[u8], out: &mut [u8]) -> Result<()> {
    let mut context = decoder_for(frame)?;
    context.ref_prefix(prefix).map_err(failed)?;
    check_len(context.decompress(out, frame), out.len())
}

/// Decodes a frame of `len` bytes that has no prefix. Memory is only touched as it is filled.
pub(crate) fn decode_to_vec(frame: &[u8], len: u64) -> Result<Vec<u8>> {
    /// At best, a block of 4 bytes stands for 128 KiB of one value.
    const MAX_RATIO: u64 = zstd_safe::BLOCKSIZE_MAX as u64 / 4;
    if len / MAX_RATIO > frame.len() as u64 {
        return Err(damaged("the frame is too short to hold that much"));
    }
    let mut context = decoder_for(frame)?;
    let mut out = super::reserve(len)?;
    check_len(context.decompress(&mut out, frame), len as usize)?;
    Ok(out)
}

/// A decoder for `frame`, if that is exactly one frame. libzstd would take several in a row.
fn decoder_for<'a>(frame: &[u8]) -> Result<DCtx<'a>> {
    if !frame.starts_with(&MAGIC) {
        return Err(damaged("the magic is wrong"));
    }
    if zstd_safe::find_frame_compressed_size(frame).map_err(refused)? != frame.len() {
        return Err(damaged("other bytes follow the frame"));
    }
    DCtx::try_create().ok_or_else(no_memory)
}

/// Checks that libzstd has decoded a frame, and that the frame held the `declared` length.
fn check_len(decoded: SafeResult, declared: usize) -> Result<()> {
    if decoded.map_err(refused)? != declared {
        return Err(damaged("the frame holds less"));
    }
    Ok(())
}

fn damaged(why: &str) -> Error {
    Error::damaged(format!(
        "it is not a zstd frame of the declared length: {why}"
    ))
}

/// The error for a frame that libzstd refuses.
fn refused(code: ErrorCode) -> Error {
    let why = zstd_safe::get_error_name(code);
    damaged(why).caused_by(io::Error::other(why))
}

pub(crate) fn no_memory() -> Error {
    Error::limit("no memory for zstd")
}

/// The error for a failure that is not the input's fault, which in practice is a lack of memory.
pub(crate) fn failed(code: ErrorCode) -> Error {
    let why = zstd_safe::get_error_name(code);
    Error::limit(format!("zstd failed: {why}")).caused_by(io::Error::other(why))
}

/// Encodes `bytes` as a frame that states its length, with libzstd's defaults for `level`.
pub(crate) fn compress(bytes: &[u8], level: i32) -> Result<Vec<u8>> {
    let mut context = CCtx::try_create().ok_or_else(no_memory)?;
    let level = CParameter::CompressionLevel(level);
    context.set_parameter(level).map_err(failed)?;
    let mut frame = super::reserve(zstd_safe::compress_bound(bytes.len()) as u64)?;
    context.compress2(&mut frame, bytes).map_err(failed)?;
    Ok(frame)
}

/// Encodes `runs` back to back. Each run starts a new zstd block, and so gets its own statistics.
pub(crate) fn encode(runs: &[&[u8]], prefix: &[u8], method: Method) -> Result<Vec<u8>> {
    /// A shorter run does not repay the tables of a block of its own.
    const MIN_RUN: usize = 128;
    const MIN_WINDOW_LOG: u32 = 10;
    /// How far the strong levels look back without long-distance matching.
    const USUAL_REACH: usize = 8 << 20;

    /// Room at the end of `frame` for libzstd to write to.
    fn room(frame: &mut Vec<u8>) -> OutBuffer<'_, Vec<u8>> {
        frame.reserve(32 << 10);
        OutBuffer::around_pos(frame, frame.len())
    }

    let len: usize = runs.iter().map(|run| run.len()).sum();
    let reach = prefix.len() + len;
    let mut context = CCtx::try_create().ok_or_else(no_memory)?;
    let mut encode = || {
        for parameter in method.parameters().into_iter().chain([
            CParameter::ContentSizeFlag(false),
            CParameter::WindowLog(reach.next_power_of_two().ilog2().max(MIN_WINDOW_LOG)),
            CParameter::EnableLongDistanceMatching(reach > USUAL_REACH),
        ]) {
            context.set_parameter(parameter)?;
        }
        context.ref_prefix(prefix)?;
        context.set_pledged_src_size(Some(len as u64))?;
        let (mut frame, mut unflushed) = (Vec::new(), 0);
        for run in runs {
            if unflushed >= MIN_RUN && run.len() >= MIN_RUN {
                while context.flush_stream(&mut room(&mut frame))? != 0 {}
                unflushed = 0;
            }
            let mut input = InBuffer::around(run);
            while input.pos() < run.len() {
                context.compress_stream(&mut room(&mut frame), &mut input)?;
            }
            unflushed += run.len();
        }
        while context.end_stream(&mut room(&mut frame))? != 0 {}
        Ok(frame)
    };
    encode().map_err(failed)
}

/// Lengthens a frame from [`compress`] by at least `len` bytes, with blocks that hold nothing.
pub(crate) fn pad(frame: &mut Vec<u8>, len: usize) {
    const EMPTY_RAW_BLOCK: [u8; 3] = [0; 3];
    const SINGLE_SEGMENT: u8 = 1 << 5;

    // The header is the magic, a byte of flags, perhaps the window's size, and the content's size.
    let flags = frame[MAGIC.len()];
    let content_size_len = [0, 2, 4, 8][usize::from(flags >> 6)];
    let sizes_len = match flags & SINGLE_SEGMENT {
        0 => 1 + content_size_len,
        _ => content_size_len.max(1),
    };
    let header_len = MAGIC.len() + 1 + sizes_len;
    let padding = EMPTY_RAW_BLOCK.repeat(len.div_ceil(EMPTY_RAW_BLOCK.len()));
    frame.splice(header_len..header_len, padding);
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    const CUBIN: &[u8] = include_bytes!("../../../fixtures/images/tiles.sm_120.cubin");

    /// Our own checks give errors without a source.
    #[track_caller]
    fn assert_refused_by_libzstd<T>(result: Result<T>) {
        let error = result.err().expect("the frame was accepted");
        assert!(error.source().is_some(), "{error}");
    }

    #[test]
    fn frames_with_any_level_and_optional_field_are_decoded() {
        for (level, has_fields) in [(-5, true), (1, false), (9, true), (22, false)] {
            let mut encoder = ::zstd::bulk::Compressor::new(level).unwrap();
            encoder.include_checksum(has_fields).unwrap();
            encoder.include_contentsize(has_fields).unwrap();
            let frame = encoder.compress(CUBIN).unwrap();
            let mut out = vec![0; CUBIN.len()];
            decode(&frame, &[], &mut out).unwrap();
            assert!(out == CUBIN, "level {level}");
            assert!(decode_to_vec(&frame, CUBIN.len() as u64).unwrap() == CUBIN);
        }
    }

    #[test]
    fn a_prefix_is_raw_content_even_if_it_starts_like_a_dictionary() {
        let prefix = [&zstd_safe::MAGIC_DICTIONARY.to_le_bytes(), CUBIN].concat();
        let frame = encode(&[CUBIN, CUBIN], &prefix, Method::Level(STRONG)).unwrap();
        assert!(frame.len() < 100, "the prefix was not used");
        let mut out = vec![0; 2 * CUBIN.len()];
        decode(&frame, &prefix, &mut out).unwrap();
        assert!(out == CUBIN.repeat(2));
        assert_refused_by_libzstd(decode(&frame, &[], &mut out));
    }

    #[test]
    fn the_declared_length_must_be_the_true_one() {
        let frame = encode(&[b"four"], &[], Method::Level(1)).unwrap();
        assert_eq!(decode_to_vec(&frame, 4).unwrap(), b"four");
        assert_refused_by_libzstd(decode(&frame, &[], &mut [0; 3]));
        assert_refused_by_libzstd(decode_to_vec(&frame, 3));
        let too_short = Some(damaged("the frame holds less"));
        assert_eq!(decode(&frame, &[], &mut [0; 5]).err(), too_short);
        assert_eq!(decode_to_vec(&frame, 5).err(), too_short);
        // This is refused as damage, and not for want of memory.
        let impossible = damaged("the frame is too short to hold that much");
        assert_eq!(decode_to_vec(&frame, u64::MAX), Err(impossible));
    }

    #[test]
    fn nothing_may_be_missing_from_a_frame_or_follow_it() {
        let [frame, empty] = [&b"four"[..], b""].map(|bytes| compress(bytes, 1).unwrap());
        assert_eq!(decode_to_vec(&frame, 4).unwrap(), b"four");
        assert_refused_by_libzstd(decode_to_vec(&frame[..frame.len() - 1], 4));
        let two_frames = [frame, empty].concat();
        assert_eq!(::zstd::decode_all(&two_frames[..]).unwrap(), b"four");
        let followed = damaged("other bytes follow the frame");
        assert_eq!(decode_to_vec(&two_frames, 4), Err(followed));
    }

    #[test]
    fn padding_keeps_the_content_behind_every_length_of_header() {
        for len in [0, 255, 256, 70_000, 4 << 20] {
            let content = vec![7; len];
            let mut frame = compress(&content, 1).unwrap();
            let unpadded_len = frame.len();
            pad(&mut frame, 100);
            assert!(frame.len() >= unpadded_len + 100);
            assert!(decode_to_vec(&frame, len as u64).unwrap() == content);
        }
    }
}
