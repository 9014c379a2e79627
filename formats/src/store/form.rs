//! Forms: how an image is made from its parts.

use std::ops::Range;

use crate::codec::elf::{self, part};
use crate::codec::rope::Rope;
use crate::codec::{ptx, reserve};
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

    /// Makes an image of `size` bytes. `zeros`, unless it is empty, is that many zero bytes.
    pub(super) fn join(
        self,
        mut parts: [Rope<'_>; part::COUNT],
        size: u64,
        zeros: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let whole = &mut parts[part::REST];
        match self {
            Self::Plain if whole.len() == size => Ok(whole.take_all()?.into_owned()),
            Self::Plain => Err(Error::damaged("the image is not as long as declared")),
            Self::Ptx => ptx::expand(&whole.take_all()?, size),
            Self::Elf if zeros.is_empty() => elf::join(&mut parts, size, || zeroed(size)),
            Self::Elf => elf::join(&mut parts, size, || Ok(zeros)),
        }
    }
}

/// `len` zero bytes, whose pages are already mapped.
pub(super) fn zeroed(len: u64) -> Result<Vec<u8>> {
    let mut bytes = reserve(len)?;
    bytes.resize(len as usize, 0);
    Ok(bytes)
}
