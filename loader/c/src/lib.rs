//! The C API of kernpack's loader. `include/kernpack.h` is generated from this crate, and states
//! the rules that every function shares.
//!
//! Safety rests on one promise of the caller's, which the `SAFETY` comments call *the contract*: a
//! pointer is NULL or valid, a string ends in a NUL, and a handle is not used after it is freed.

#![expect(unsafe_code, reason = "C passes raw pointers")]
#![expect(
    clippy::missing_safety_doc,
    reason = "the contract is the same for every function"
)]

mod boundary;

// The header follows this order, which the blank lines keep from rustfmt.
mod status;

mod pack;

mod module;

mod image;

pub use image::*;
pub use module::*;
pub use pack::*;
pub use status::*;
