//! How a pack keeps the bytes of its images, as "Block table" in `docs/format.md` specifies it.
//!
//! An image is taken apart into **parts**, such as code and strings, in the way that its **form**
//! names. The parts lie in **blocks**, which are compressed one by one. An **extent** is a range of
//! a decoded block, and an image's **recipe** lists the extents of each part. To decode a block, one
//! earlier block may be needed: its **reference**.

mod block;
mod cache;
mod decode;
#[cfg(feature = "encode")]
mod encode;
mod form;
mod load;
mod shelf;
mod table;
#[cfg(test)]
pub(crate) mod tests;

pub use cache::Contention;
pub use decode::Store;
#[cfg(feature = "encode")]
pub(crate) use encode::encode;
pub use shelf::{CACHE_LIMIT, ReadBlock, in_memory};

pub use crate::codec::Buffer;
use crate::{Digest, Result};

/// How hard the packer works to make a pack small.
// Re-exported by `kernpack-packer`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Level {
    /// Images are stored as they are.
    None,
    /// Packs several times as fast as the default, for edit-and-run builds.
    Fast,
    /// For releases.
    #[default]
    Default,
    /// The smallest packs, which are slower to load.
    Max,
}

/// Reads `none`, `fast`, `default` or `max`, in either case.
impl std::str::FromStr for Level {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "none" => Ok(Self::None),
            "fast" => Ok(Self::Fast),
            "default" => Ok(Self::Default),
            "max" => Ok(Self::Max),
            _ => Err(format!(
                "unknown level {name:?}: the levels are none, fast, default and max"
            )),
        }
    }
}

/// Where the encoder gets the images of a catalog, by their position in it.
pub trait Source: Sync {
    /// The bytes of an image. Each call may have to decompress it again.
    fn read(&self, image: usize) -> Result<std::borrow::Cow<'_, [u8]>>;

    /// Small modules share a block with their neighbours, in the order of their first images' ranks.
    /// Modules of equal rank keep the catalog's order.
    fn rank(&self, _image: usize) -> usize {
        0
    }

    /// Where results are kept for later runs, if anywhere.
    fn memory(&self) -> Option<&dyn Memory> {
        None
    }

    /// Called when `bytes` more bytes of images are done. The calls add up to the images' sizes.
    fn progress(&self, bytes: u64);
}

/// Keeps the encoder's results between runs. It may forget any of them, but must not change one.
pub trait Memory: Sync {
    fn recall(&self, key: &Digest) -> Option<Vec<u8>>;
    fn remember(&self, key: &Digest, value: &[u8]);
}
