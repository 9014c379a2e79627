//! NVIDIA's fatbin: a header, then one entry per image.

mod layout;
#[cfg(feature = "containers")]
mod read;
pub mod stub;
mod write;

pub use layout::{Compression, EntryHeader, HEADER_LEN, START, WRAPPER_MAGIC};
#[cfg(feature = "containers")]
pub use read::{Entry, Fatbin, Member, declared_len};
#[cfg(feature = "containers")]
pub use write::recompress;
pub use write::{assemble, emptied, entry, with_room_for};
