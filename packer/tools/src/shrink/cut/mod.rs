//! Rewriting a linked ELF file without the bytes that its GPU code no longer needs.
//!
//! Code and data keep their addresses, so unwind tables and debug files stay right. The fatbins that
//! stay move to the start of their section. A pack and any table that needs a new place follow them.
//! The segment is then split in two around the rest of the section, and the file loses that part:
//!
//! ```text
//! before   | .rodata | .nv_fatbin                                  | .eh_frame |
//! after    | .rodata | .nv_fatbin | .kernpack | tables |           | .eh_frame |
//!          \------------- one segment -----------------/           \- another -/
//! ```
//!
//! The table of segments stays where it is, because old kernels and old patchelf mishandle one that has
//! moved. The sections behind it make room for its new entries.

mod dynamic;
mod front;
mod headers;
mod layout;
mod write;

pub(super) use dynamic::DynamicEdits;
pub(super) use layout::{Cut, NewPack};

/// The section of a file's stubs and pack.
pub(crate) const PACK_SECTION: &str = ".kernpack";
