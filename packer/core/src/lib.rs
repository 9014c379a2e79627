//! The layers that `kernpack-packer` and the `kernpack` command share.
//!
//! [`tree`] walks an input as files, [`scan`] finds the GPU code in one file, and [`read`] joins the
//! two into [`library`] values. [`coverage`] says what each GPU gets from those, and [`pack`] writes
//! them as a pack.
//!
//! This crate is internal and changes without notice. The few types that `kernpack-packer`
//! re-exports say so.

#![expect(
    missing_docs,
    reason = "in an internal crate, a name that says it all needs no comment"
)]

pub mod cache;
pub mod coverage;
pub mod error;
pub mod library;
pub mod machine;
pub mod manifest;
pub mod pack;
mod place;
pub mod progress;
pub mod read;
pub mod scan;
pub mod symbol;
pub mod text;
pub mod tree;

pub use error::{Context, Error, ErrorKind, Result};
