//! Encoding, which is libzstd's work.

use std::io::Write;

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

/// Lengthens a frame by at least `len` bytes, with blocks that hold nothing.
pub(crate) fn pad(frame: &mut Vec<u8>, len: usize) {
    const EMPTY_RAW_BLOCK: [u8; 3] = [0; 3];
    if let Some((blocks, _)) = super::blocks_of(frame) {
        let start = frame.len() - blocks.len();
        frame.splice(
            start..start,
            EMPTY_RAW_BLOCK.repeat(len.div_ceil(EMPTY_RAW_BLOCK.len())),
        );
    }
}
