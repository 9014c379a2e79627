//! The transforms and codecs, as `docs/codec.md` specifies them.
//!
//! An image is first taken apart ([`elf`], [`ptx`]). Its machine code then goes through
//! instruction matching ([`code`]), and everything else through [`zstd`].

mod buffer;
pub(crate) mod code;
pub(crate) mod elf;
pub(crate) mod mix;
pub(crate) mod ptx;
pub(crate) mod rope;
#[cfg(test)]
mod tests;
mod vector;
pub(crate) mod zstd;

pub use buffer::Buffer;

use std::sync::Mutex;

use crate::{Error, Result};

/// What a block decodes to.
#[derive(Default)]
pub(crate) struct Decoded {
    pub(crate) bytes: Buffer,
    /// Set by the [modelled](code::modelled) codec.
    pub(crate) learnt: Option<Learnt>,
    /// Set if `bytes` are only the start of the block, until a thread takes it to decode the rest.
    pub(crate) rest: Mutex<Option<Box<code::streams::Unpacked>>>,
}

impl From<Buffer> for Decoded {
    fn from(bytes: Buffer) -> Self {
        Self {
            bytes,
            ..Self::default()
        }
    }
}

/// The state of the modelled codec at the end of a block. A block with that block as its reference
/// starts from this state.
#[derive(Clone, Default)]
pub(crate) struct Learnt {
    weights: mix::Weights,
    /// One for each word.
    records: Vec<code::modelled::WordRecord>,
}

impl Decoded {
    /// The memory that the block holds, in bytes.
    pub(crate) fn weight(&self) -> usize {
        let of_model = |learnt: &Learnt| mix::Weights::LEN + size_of_val(&learnt.records[..]);
        let rest = self.rest.try_lock().ok();
        let of_rest = rest.and_then(|rest| Some(rest.as_ref()?.weight()));
        self.bytes.weight() + self.learnt.as_ref().map_or(0, of_model) + of_rest.unwrap_or(0)
    }
}

/// `value - base` modulo 2^64, as a number that is small when the two are close: the differences
/// 0, -1, 1, -2 become 0, 1, 2, 3.
pub(crate) fn difference(value: u64, base: u64) -> u64 {
    let signed = value.wrapping_sub(base) as i64;
    (signed << 1 ^ signed >> 63) as u64
}

/// The value whose [`difference`] from `base` is `difference`.
pub(crate) fn add_difference(base: u64, difference: u64) -> u64 {
    base.wrapping_add(difference >> 1 ^ (difference & 1).wrapping_neg())
}

/// An empty buffer with room for `len` bytes, or an error where `Vec` would abort.
pub(crate) fn reserve(len: u64) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    buffer
        .try_reserve_exact(usize::try_from(len).unwrap_or(usize::MAX))
        .map_err(|error| Error::limit(format!("no memory for {len} bytes")).caused_by(error))?;
    Ok(buffer)
}
