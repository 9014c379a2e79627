//! The loader's own zstd decoder, beside libzstd. It is private, so its files are compiled in here.

#![no_main]
#![allow(dead_code, unexpected_cfgs, reason = "the encoder's half is left out")]

#[path = "../../../formats/src/codec/zstd/mod.rs"]
mod ours;

use kernpack_formats::{Error, Result};

const PREFIX: &[u8] = include_bytes!("../../../fixtures/images/saxpy.compute_75.ptx");

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    let mut theirs = Vec::with_capacity(1 << 20);
    let mut context = zstd::zstd_safe::DCtx::create();
    context.ref_prefix(PREFIX).unwrap();
    let is_sound = context.decompress(&mut theirs, frame).is_ok();

    // Where libzstd fails, ours only has to end without a panic.
    let mut out = vec![0; if is_sound { theirs.len() } else { 1 << 16 }];
    if ours::decode(frame, PREFIX, &mut out).is_ok() && is_sound {
        assert!(out == theirs);
    }
    _ = ours::decode_to_vec(frame, 1 << 40);
});

/// What the decoder takes from the module around it. Nothing but its blocks limits `len` here.
fn zeroed(len: u64) -> Result<Vec<u8>> {
    Ok(vec![0; len as usize])
}
