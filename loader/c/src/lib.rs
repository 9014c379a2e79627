//! The C API of kernpack's loader. `include/kernpack.h` is generated from this crate, and states
//! the rules that every function shares.
//!
//! A handle or output arrives as an `Option` of a reference or `Box`. That has the layout of a C
//! pointer, with `None` for NULL, so only strings and buffers need `unsafe` code.

#![expect(unsafe_code, reason = "C passes raw pointers")]
#![expect(
    clippy::missing_safety_doc,
    reason = "the header's first lines state what every function requires"
)]

mod boundary;

// The header follows this order, which the blank lines keep from rustfmt.
mod status;

mod pack;

mod jit;

mod module;

mod image;

pub use image::*;
pub use jit::*;
pub use module::*;
pub use pack::*;
pub use status::*;

use std::ffi::CString;

/// Converts text for C. A NUL inside the text becomes the two characters `\0`.
fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}
