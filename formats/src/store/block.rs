//! Blocks: their codecs, and decoding one.

use std::sync::Arc;

use crate::codec::code::word::WORD_LEN;
use crate::codec::code::{modelled, streams};
use crate::codec::{Buffer, Decoded, zstd};
use crate::image::Novelty;
use crate::{Digest, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Stored,
    Zstd,
    CodeStreams,
    CodeModel,
    /// One of a later release.
    Unknown(u8),
}

impl Codec {
    /// By the number that is stored.
    const KNOWN: [Self; 4] = [Self::Stored, Self::Zstd, Self::CodeStreams, Self::CodeModel];

    /// What the tables of a block count for in an image's footprint, however short the block is.
    pub(super) fn overhead(self) -> u64 {
        match self {
            Self::Stored | Self::Unknown(_) => 0,
            Self::Zstd | Self::CodeStreams => 64 << 10,
            Self::CodeModel => 4 << 20,
        }
    }

    pub(super) fn from_number(number: u8) -> Self {
        let known = Self::KNOWN.get(usize::from(number));
        known.copied().unwrap_or(Self::Unknown(number))
    }

    #[cfg(feature = "encode")]
    pub(super) fn number(self) -> u8 {
        match self {
            Self::Unknown(number) => number,
            known => Self::KNOWN.iter().take_while(|&&it| it != known).count() as u8,
        }
    }
}

/// The start of the SHA-256 of a block as stored.
pub(super) type Check = [u8; 16];

pub(super) fn check_of(stored: &[u8]) -> Check {
    let digest = Digest::of(stored).0;
    std::array::from_fn(|index| digest[index])
}

/// Decodes a block of `len` bytes. `reference` is called as late as possible, since it may have
/// to wait for another thread; it gives an empty block where there is no reference.
pub(super) fn decode(
    codec: Codec,
    stored: &[u8],
    len: usize,
    reference: &dyn Fn() -> Result<Arc<Decoded>>,
) -> Result<Decoded> {
    let plain = |bytes| Decoded {
        bytes,
        learnt: None,
    };
    let words = len / WORD_LEN;
    let decoded = match codec {
        Codec::Stored => plain(Buffer::Heap(stored.to_vec())),
        Codec::Zstd => {
            let mut bytes = Buffer::zeroed(len)?;
            zstd::decode(stored, &reference()?.bytes, &mut bytes)?;
            plain(bytes)
        }
        Codec::CodeStreams => {
            plain(streams::Unpacked::new(stored, words)?.decode(&reference()?.bytes)?)
        }
        Codec::CodeModel => modelled::decode(stored, words, &*reference()?)?,
        Codec::Unknown(number) => return Err(Novelty::Codec(number).into()),
    };
    if decoded.bytes.len() != len {
        return Err(Error::damaged("it is not as long as declared"));
    }
    Ok(decoded)
}
