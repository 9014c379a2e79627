//! Forms: how an image is made from its parts.

use std::ops::Range;

use crate::codec::elf::{self, Stretch, part};
use crate::codec::ptx;
use crate::codec::rope::Rope;
use crate::image::UnknownFeature;
use crate::{Error, Result};

/// An image is at most this many times as long as its parts.
const MAX_GROWTH: u64 = 64;

/// How an image is taken apart, by the number that a pack stores. Later releases may add numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Form(pub(super) u8);

impl Form {
    pub(super) const PLAIN: Self = Self(0);
    pub(super) const PTX: Self = Self(1);
    pub(super) const ELF: Self = Self(2);

    pub(super) fn is_known(self) -> bool {
        self.0 <= Self::ELF.0
    }

    /// The parts that an image of this form has.
    pub(super) fn parts(self) -> Range<usize> {
        match self {
            Self::PLAIN | Self::PTX => part::REST..part::REST + 1,
            _ => 0..part::COUNT,
        }
    }

    /// Refuses a `size` that parts of `parts_len` bytes cannot give.
    pub(super) fn check_size(self, size: u64, parts_len: u64) -> Result<()> {
        let fits = match self {
            Self::PLAIN => size == parts_len,
            _ => size / MAX_GROWTH <= parts_len,
        };
        fits.then_some(())
            .ok_or_else(|| Error::damaged("the image is not as long as declared"))
    }

    /// Makes an image from all parts but its code, and returns the stretches that lack code.
    /// `out` holds zeros, and its length has passed [`Self::check_size`].
    pub(super) fn join<'a>(
        self,
        mut parts: [Rope<'_>; part::COUNT],
        out: &'a mut [u8],
    ) -> Result<Vec<Stretch<'a>>> {
        let whole = &mut parts[part::REST];
        match self {
            Self::PLAIN => whole.read(out).map(|()| Vec::new()),
            Self::PTX => ptx::expand(&whole.whole()?, out).map(|()| Vec::new()),
            Self::ELF => elf::join(&mut parts, out),
            Self(number) => Err(UnknownFeature::Form(number).into()),
        }
    }
}
