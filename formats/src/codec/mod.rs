//! The transforms and codecs, as `docs/codec.md` specifies them.
//!
//! An image is first taken apart ([`elf`], [`ptx`]). Its machine code then goes through
//! instruction matching ([`code`]), and everything else through [`zstd`].

pub(crate) mod code;
pub(crate) mod elf;
pub(crate) mod ptx;
pub(crate) mod rope;
pub(crate) mod zstd;

use crate::{Error, Result};

/// Maps differences of small magnitude to small numbers: 0, -1, 1, -2 to 0, 1, 2, 3.
fn zigzag(difference: i64) -> u64 {
    (difference << 1 ^ difference >> 63) as u64
}

/// `value - base` modulo 2^64, as a number that is small when the two are close.
pub(crate) fn difference(value: u64, base: u64) -> u64 {
    zigzag(value.wrapping_sub(base) as i64)
}

/// The value whose [`difference`] from `base` is `difference`.
pub(crate) fn add_difference(base: u64, difference: u64) -> u64 {
    base.wrapping_add(difference >> 1 ^ (difference & 1).wrapping_neg())
}

/// An empty buffer with room for `len` bytes, or an error where `Vec` would abort.
pub(crate) fn reserve(len: u64) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    match usize::try_from(len).map(|len| buffer.try_reserve_exact(len)) {
        Ok(Ok(())) => Ok(buffer),
        _ => Err(Error::limit(format!("no memory for {len} bytes"))),
    }
}
