//! The file formats, codecs and selection rules of kernpack.
//!
//! Bytes go in and values come out: nothing here opens a file, calls a driver or prints.
//!
//! This crate is internal and changes without notice. The few types that `kernpack` re-exports
//! say so; their public methods are part of that crate's stable API, and must be documented.

#![expect(
    missing_docs,
    reason = "in an internal crate, a name that says it all needs no comment"
)]

#[cfg(feature = "containers")]
pub mod amdgpu;
pub mod bytes;
#[cfg_attr(
    not(feature = "encode"),
    allow(dead_code, reason = "each transform keeps its inverse beside it")
)]
mod codec;
pub mod cubin;
#[cfg(feature = "containers")]
mod decompress;
pub mod demangle;
pub mod digest;
pub mod elf;
pub mod error;
pub mod fatbin;
pub mod gpus;
pub mod image;
pub mod nvvm;
#[cfg(feature = "containers")]
pub mod offload;
pub mod pack;
pub mod parallel;
pub mod ptx;
pub mod select;
#[cfg(feature = "serde")]
mod serialize;
#[cfg(feature = "containers")]
pub mod spirv;
pub mod store;
pub mod target;
#[cfg(test)]
mod testing;
#[cfg(feature = "containers")]
pub mod text;
pub mod tile;
pub mod version;

pub use digest::Digest;
pub use error::{Error, ErrorKind, Result};
pub use image::{ImageInfo, ImageKind, KernelInfo};
pub use target::Target;
pub use version::Version;
