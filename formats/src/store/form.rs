//! Forms: how an image is made from its parts.

use std::ops::Range;

use crate::codec::elf::{self, Frame, part};
use crate::codec::ptx;
use crate::codec::rope::Rope;
use crate::{Error, Result};

/// The number is the one stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    Ptx,
    Elf,
}

impl Form {
    pub(super) fn from_number(number: u8) -> Result<Self> {
        let known = [Self::Plain, Self::Ptx, Self::Elf]
            .get(usize::from(number))
            .copied();
        known.ok_or_else(|| {
            Error::unsupported(format!(
                "an image has form {number}, which needs a newer release of kernpack"
            ))
        })
    }

    /// The parts that an image of this form has.
    pub(super) fn parts(self) -> Range<usize> {
        match self {
            Self::Plain | Self::Ptx => part::REST..part::REST + 1,
            Self::Elf => 0..part::COUNT,
        }
    }

    /// Makes an image of `size` bytes from all parts but its code, which will be `code_len` bytes.
    pub(super) fn join(
        self,
        mut parts: [Rope<'_>; part::COUNT],
        code_len: u64,
        size: u64,
    ) -> Result<Frame> {
        let whole = &mut parts[part::REST];
        match self {
            Self::Plain if whole.len() == size => Ok(Frame::whole(whole.take_all()?.into_owned())),
            Self::Plain => Err(Error::damaged("the image is not as long as declared")),
            Self::Ptx => ptx::expand(&whole.take_all()?, size).map(Frame::whole),
            Self::Elf => elf::join(&mut parts, code_len, size),
        }
    }
}
