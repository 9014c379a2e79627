//! Blocks: their codecs, and decoding one.

use std::sync::Arc;

use crate::codec::code::word::WORD_LEN;
use crate::codec::code::{modelled, streams};
use crate::codec::{Buffer, Decoded, zstd};
use crate::image::UnknownFeature;
use crate::{Digest, Error, Result};

/// How a block is compressed, by the number that a pack stores. Later releases may add numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Codec(pub(super) u8);

impl Codec {
    pub(super) const STORED: Self = Self(0);
    pub(super) const ZSTD: Self = Self(1);
    pub(super) const CODE_STREAMS: Self = Self(2);
    pub(super) const CODE_MODEL: Self = Self(3);

    pub(super) fn is_known(self) -> bool {
        self.0 <= Self::CODE_MODEL.0
    }

    /// The memory that decoding a block takes for the codec's tables, however short the block is.
    pub(super) fn overhead(self) -> u64 {
        match self {
            Self::ZSTD | Self::CODE_STREAMS => 64 << 10,
            Self::CODE_MODEL => 4 << 20,
            _ => 0,
        }
    }
}

/// The start of the SHA-256 of a block as stored.
pub(super) type Check = [u8; 16];

pub(super) fn check_of(stored: &[u8]) -> Check {
    let digest = Digest::of(stored).0;
    std::array::from_fn(|index| digest[index])
}

/// A block's reference. Where there is none, it is an empty block.
pub(super) struct Reference<'a> {
    pub(super) len: usize,
    /// This is called as late as possible, since it may have to wait for another thread.
    pub(super) get: &'a dyn Fn() -> Result<Arc<Decoded>>,
}

/// Decodes at least the first `wanted` bytes of a block of `len` bytes.
pub(super) fn decode(
    codec: Codec,
    stored: &[u8],
    len: usize,
    wanted: usize,
    reference: &Reference<'_>,
) -> Result<Decoded> {
    match codec {
        Codec::STORED if stored.len() == len => Ok(Buffer::Heap(stored.to_vec()).into()),
        Codec::ZSTD => {
            let mut bytes = Buffer::zeroed(len)?;
            zstd::decode(stored, &(reference.get)()?.bytes, &mut bytes)?;
            Ok(bytes.into())
        }
        Codec::CODE_STREAMS if len.is_multiple_of(WORD_LEN) => {
            let mut unpacked = streams::Unpacked::new(stored, len / WORD_LEN, reference.len)?;
            let mut bytes = unpacked.room_for(wanted)?;
            unpacked.decode(&(reference.get)()?.bytes, &mut bytes, 0)?;
            Ok(Decoded {
                rest: (bytes.len() < len).then(|| Box::new(unpacked)).into(),
                ..bytes.into()
            })
        }
        Codec::CODE_MODEL if len.is_multiple_of(WORD_LEN) => {
            modelled::decode(stored, len / WORD_LEN, &*(reference.get)()?)
        }
        known if known.is_known() => Err(Error::damaged("it is not as long as declared")),
        Codec(number) => Err(UnknownFeature::Codec(number).into()),
    }
}

/// Decodes a whole block of `len` bytes, going on from its `start`. There is no result if another
/// thread is doing that.
pub(super) fn resume(
    start: &Decoded,
    len: usize,
    reference: &Reference<'_>,
) -> Option<Result<Decoded>> {
    let mut unpacked = start.rest.try_lock().ok()?.take()?;
    Some(unpacked.room_for(len).and_then(|mut bytes| {
        bytes[..start.bytes.len()].copy_from_slice(&start.bytes);
        unpacked.decode(&(reference.get)()?.bytes, &mut bytes, start.bytes.len())?;
        Ok(bytes.into())
    }))
}
