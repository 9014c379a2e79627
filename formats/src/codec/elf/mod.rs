//! A 64-bit little-endian ELF file as six parts, each of which compresses well on its own.
//!
//! Tables become columns of small numbers, and machine code becomes words. The decoder follows the
//! [`Treatment`] that is stored for each section, and knows no section by its name or type.

mod code;
mod info;
mod join;
mod records;
#[cfg(feature = "encode")]
mod split;

pub(crate) use code::Stretch;
pub(crate) use join::join;
#[cfg(feature = "encode")]
pub(crate) use split::{Piece, Split, split};

/// The parts, in the order in which they are stored.
pub(crate) mod part {
    pub(crate) const CODE: usize = 0;
    pub(crate) const CONSTANTS: usize = 1;
    pub(crate) const STRINGS: usize = 2;
    pub(crate) const TABLES: usize = 3;
    pub(crate) const MERCURY: usize = 4;
    pub(crate) const REST: usize = 5;
    pub(crate) const COUNT: usize = 6;
}

/// The columns of the part [`part::TABLES`].
mod column {
    /// The instruction set, where the section headers are, and the bytes outside all sections.
    pub(super) const OUTLINE: usize = 0;
    pub(super) const TREATMENTS: usize = 1;
    /// The first of eleven columns, one for each field of a section header.
    pub(super) const SECTIONS: usize = 2;
    /// The first of five columns, one for each field of a symbol.
    pub(super) const SYMBOLS: usize = 13;
    /// The first of four columns, one for each field of a relocation.
    pub(super) const RELOCATIONS: usize = 18;
    pub(super) const INFO_RECORDS: usize = 22;
    pub(super) const INFO_SYMBOLS: usize = 23;
    pub(super) const INFO_VALUES: usize = 24;
    pub(super) const INFO_OFFSETS: usize = 25;
    pub(super) const COUNT: usize = 26;
}

/// How a section's bytes are stored. A pack stores it as its position in this list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Treatment {
    /// The section takes no room in the file, or overlaps one that is stored.
    Absent,
    Zeros,
    Rest,
    Code,
    Constants,
    Strings,
    Mercury,
    Symbols,
    Relocations,
    RelocationsWithAddends,
    Info,
}

impl Treatment {
    const ALL: [Self; 11] = [
        Self::Absent,
        Self::Zeros,
        Self::Rest,
        Self::Code,
        Self::Constants,
        Self::Strings,
        Self::Mercury,
        Self::Symbols,
        Self::Relocations,
        Self::RelocationsWithAddends,
        Self::Info,
    ];

    /// The part that holds a section with this treatment unchanged, if any does.
    fn verbatim_part(self) -> Option<usize> {
        match self {
            Self::Rest => Some(part::REST),
            Self::Constants => Some(part::CONSTANTS),
            Self::Strings => Some(part::STRINGS),
            Self::Mercury => Some(part::MERCURY),
            _ => None,
        }
    }
}
