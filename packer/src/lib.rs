//! Packs GPU code for every architecture into one small file, for the `kernpack` crate to load.
//!
//! This is the library behind the `kernpack` command, for build scripts and other tools. Start at
//! [`Packer`].

mod build;
mod compile;
mod error;
mod pack;
mod prune;

pub use error::{Error, ErrorKind, Result};
pub use kernpack_formats::store::Level;
pub use pack::{Input, Packer, Summary};

// The typed results that the `kernpack` command prints. They may change in any release, which is
// why the command pins this crate's version. Scripts have its `--json`.
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod coverage;
#[doc(hidden)]
pub mod diff;
#[doc(hidden)]
pub mod export;
#[doc(hidden)]
pub mod extract;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod kernels;
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod manifest;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod sizes;
#[doc(hidden)]
pub mod slim;
#[doc(hidden)]
pub mod symbol;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod verify;
