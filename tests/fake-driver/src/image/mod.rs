//! What an application hands to a load call.

mod cubin;
mod fatbin;
mod ptx;

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::arch::Arch;
pub(crate) use cubin::Cubin;
pub(crate) use fatbin::Entry;
pub(crate) use ptx::Ptx;

/// What a loaded image offers by name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Symbols {
    pub(crate) kernels: Vec<String>,
    /// Each variable's first value.
    pub(crate) variables: BTreeMap<String, Vec<u8>>,
}

pub(crate) enum Image {
    Cubin(Cubin),
    Ptx(Ptx),
    Fatbin(Vec<Entry>),
    /// Starts like a cubin or fatbin, and does not parse.
    Damaged,
    Unknown,
}

/// A parsed image, with the hash of its bytes.
pub(crate) struct Input {
    pub(crate) image: Image,
    sha256: String,
}

impl Input {
    /// Parses an image of unknown length, as the driver must. `prefix(n)` gives its first `n`
    /// bytes, and is asked only for bytes that the earlier ones promise.
    pub(crate) fn read<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Self {
        let starts_with = |magic: &[u8]| (1..=magic.len()).all(|n| prefix(n) == &magic[..n]);
        let (bytes, image);
        if starts_with(cubin::MAGIC) {
            bytes = prefix(cubin::length(&prefix));
            image = Cubin::parse(bytes).map_or(Image::Damaged, Image::Cubin);
        } else if starts_with(fatbin::MAGIC) {
            bytes = prefix(fatbin::length(&prefix));
            image = fatbin::parse(bytes).map_or(Image::Damaged, Image::Fatbin);
        } else {
            let mut length = 0;
            while prefix(length + 1)
                .get(length)
                .is_some_and(|&byte| byte != 0)
            {
                length += 1;
            }
            bytes = prefix(length);
            image = Ptx::parse(bytes).map_or(Image::Unknown, Image::Ptx);
        }
        let digest = Sha256::digest(bytes);
        let sha256 = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        Self { image, sha256 }
    }

    pub(crate) fn from_slice(bytes: &[u8]) -> Self {
        Self::read(|n| &bytes[..n.min(bytes.len())])
    }

    pub(crate) fn arch(&self) -> Option<Arch> {
        match &self.image {
            Image::Cubin(cubin) => Some(cubin.arch),
            Image::Ptx(ptx) => ptx.arch,
            _ => None,
        }
    }

    /// The log's fields for this image.
    pub(crate) fn label(&self) -> String {
        let kind = match self.image {
            Image::Cubin(_) => "cubin",
            Image::Ptx(_) => "ptx",
            Image::Fatbin(_) => "fatbin",
            _ => "unknown",
        };
        let target = self.arch().map_or("-".to_owned(), |arch| arch.to_string());
        format!("kind={kind} target={target} sha256={}", self.sha256)
    }
}

/// The little-endian number of `width` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, width: usize) -> Option<usize> {
    let field = bytes.get(offset..)?.get(..width)?;
    Some(field.iter().rfold(0, |n, &byte| n << 8 | usize::from(byte)))
}
