//! The pack container, as `docs/format.md` specifies it: a header, blocks, and an index.
//!
//! This module knows what the images are. How their bytes are kept is [`store`](crate::store)'s job.

mod header;
mod index;
mod read;
#[cfg(feature = "encode")]
mod write;

pub use header::{FORMAT_VERSION, Header, MAGIC};
pub use index::{Catalog, ModuleEntry};
pub use read::{Bytes, Reader, read_index};
#[cfg(feature = "encode")]
pub use write::write;

pub use crate::image::ImageEntry;
