//! One zstd frame, which may copy from a prefix as if that came just before it.

use zstd::zstd_safe::{self, DCtx};

use crate::{Error, Result};

/// Decodes a frame that fills `out` exactly.
pub(crate) fn decode(frame: &[u8], prefix: &[u8], out: &mut [u8]) -> Result<()> {
    let damaged = |code| {
        let cause = zstd_safe::get_error_name(code);
        Error::damaged(format!("zstd cannot decode it: {cause}"))
    };
    let mut context = DCtx::try_create().ok_or_else(|| Error::limit("no memory for zstd"))?;
    context.ref_prefix(prefix).map_err(damaged)?;
    if context.decompress(out, frame).map_err(damaged)? != out.len() {
        return Err(Error::damaged("it is not as long as declared"));
    }
    Ok(())
}

/// The strongest level that pays on GPU code.
#[cfg(feature = "encode")]
pub(crate) const STRONG: i32 = 19;

/// Encodes `runs` back to back. Each run starts a new zstd block, and so gets its own statistics.
#[cfg(feature = "encode")]
pub(crate) fn encode(runs: &[&[u8]], prefix: &[u8], level: i32) -> Result<Vec<u8>> {
    use std::io::Write;

    /// A shorter run does not repay the tables of a block of its own.
    const MIN_RUN: usize = 128;
    const MIN_WINDOW_LOG: u32 = 10;

    // Seeds that are hardly compressed let a fuzzer change what is inside the frame.
    let level = if cfg!(fuzzing) {
        zstd_safe::min_c_level()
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
