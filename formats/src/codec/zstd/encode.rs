//! Encoding, which is libzstd's work.

use std::io::Write;

use super::{MAGIC, MAX_FRAME_BLOCK_LEN};
use crate::Result;

/// The strongest level that pays on GPU code.
pub(crate) const STRONG: i32 = 19;

/// Encodes `runs` back to back. Each run starts a new zstd block, and so gets its own statistics.
pub(crate) fn encode(runs: &[&[u8]], prefix: &[u8], level: i32) -> Result<Vec<u8>> {
    /// A shorter run does not repay the tables of a block of its own.
    const MIN_RUN: usize = 128;
    const MIN_WINDOW_LOG: u32 = 10;

    // Seeds that are hardly compressed let a fuzzer change what is inside the frame.
    let level = if cfg!(fuzzing) {
        zstd::zstd_safe::min_c_level()
    } else {
        level
    };
    let len: usize = runs.iter().map(|run| run.len()).sum();
    let window_log = (prefix.len() + len).next_power_of_two().ilog2();
    let mut encoder = zstd::stream::Encoder::with_ref_prefix(Vec::new(), level, prefix)?;
    encoder.set_pledged_src_size(Some(len as u64))?;
    encoder.include_contentsize(false)?;
    encoder.window_log(window_log.max(MIN_WINDOW_LOG))?;
    // The strong levels look back only this far by themselves.
    encoder.long_distance_matching(prefix.len() + len > 8 << 20)?;
    let mut pending = 0;
    for run in runs {
        if pending >= MIN_RUN && run.len() >= MIN_RUN {
            encoder.flush()?;
            pending = 0;
        }
        encoder.write_all(run)?;
        pending += run.len();
    }
    Ok(encoder.finish()?)
}

/// A frame of raw blocks, which is no shorter than `bytes`.
pub(crate) fn uncompressed(bytes: &[u8]) -> Vec<u8> {
    /// No flags, and a window of one block.
    const DESCRIPTORS: [u8; 2] = [0, (MAX_FRAME_BLOCK_LEN.ilog2() as u8 - 10) << 3];
    const LAST_AND_EMPTY: [u8; 3] = [1, 0, 0];

    let mut frame = [&MAGIC[..], &DESCRIPTORS].concat();
    for block in bytes.chunks(MAX_FRAME_BLOCK_LEN) {
        frame.extend(&(block.len() << 3).to_le_bytes()[..3]);
        frame.extend(block);
    }
    frame.extend(LAST_AND_EMPTY);
    frame
}
