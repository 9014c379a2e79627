//! Blocks: their codecs, and decoding one.

use std::sync::Arc;

use crate::codec::code::streams;
use crate::codec::code::word::WORD_LEN;
use crate::codec::zstd;
use crate::{Digest, Error, Result};

/// The number is the one stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Stored,
    Zstd,
    CodeStreams,
}

impl Codec {
    pub(super) fn from_number(number: u8) -> Result<Self> {
        let known = [Self::Stored, Self::Zstd, Self::CodeStreams]
            .get(usize::from(number))
            .copied();
        known.ok_or_else(|| {
            Error::unsupported(format!(
                "a block has codec {number}, which needs a newer release of kernpack"
            ))
        })
    }
}

/// The start of the SHA-256 of a block as stored.
pub(super) type Check = [u8; 16];

pub(super) fn check_of(stored: &[u8]) -> Check {
    let digest = Digest::of(stored).0;
    std::array::from_fn(|index| digest[index])
}

/// What a block decodes to.
#[derive(Default)]
pub(super) struct Decoded {
    pub(super) bytes: Vec<u8>,
}

impl Decoded {
    /// The memory that it holds.
    pub(super) fn weight(&self) -> usize {
        self.bytes.len()
    }
}

/// Decodes a block of `len` bytes. `reference` is called as late as possible, since it may have
/// to wait for another thread; it gives an empty block where there is no reference.
pub(super) fn decode(
    codec: Codec,
    stored: &[u8],
    len: usize,
    reference: &dyn Fn() -> Result<Arc<Decoded>>,
) -> Result<Decoded> {
    let bytes = match codec {
        Codec::Stored => stored.to_vec(),
        Codec::Zstd => zstd::decode(stored, &reference()?.bytes, len)?,
        Codec::CodeStreams => {
            streams::Unpacked::new(stored, len / WORD_LEN)?.decode(&reference()?.bytes)?
        }
    };
    if bytes.len() != len {
        return Err(Error::damaged("it is not as long as declared"));
    }
    Ok(Decoded { bytes })
}
