//! Section headers, symbols and relocations as columns: one number for each field of each record.

use crate::codec::add_difference;

/// A field of a record.
#[derive(Clone, Copy)]
pub(super) struct RecordField {
    at: usize,
    width: usize,
    pub(super) rule: Rule,
}

/// Which number is stored for a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    /// Its value.
    Plain,
    /// Its difference from the record before.
    Delta,
    /// The step from the last name to this one in the string table, counted in strings.
    Name,
    /// Its difference from the aligned end of the last section that takes room.
    SectionOffset,
    /// 0 if the symbol reaches to the end of its section, else its size plus 1.
    SymbolSize,
}

const fn field(at: usize, width: usize, rule: Rule) -> RecordField {
    RecordField { at, width, rule }
}

impl RecordField {
    #[inline(always)]
    pub(super) fn get(self, record: &[u8]) -> u64 {
        let (window, shift) = self.window();
        let bits = u64::from_le_bytes(*record[window..].first_chunk().unwrap_or(&[0; 8]));
        bits >> shift & self.mask()
    }

    #[inline(always)]
    pub(super) fn set(self, record: &mut [u8], value: u64) {
        let (window, shift) = self.window();
        if let Some(bytes) = record[window..].first_chunk_mut() {
            let others = u64::from_le_bytes(*bytes) & !(self.mask() << shift);
            *bytes = (others | (value & self.mask()) << shift).to_le_bytes();
        }
    }

    /// The offset of the eight aligned bytes that hold the field, and its lowest bit in them. Going by
    /// those is much quicker than copying `width` bytes.
    #[inline(always)]
    fn window(self) -> (usize, usize) {
        (self.at / 8 * 8, self.at % 8 * 8)
    }

    #[inline(always)]
    fn mask(self) -> u64 {
        u64::MAX >> (64 - 8 * self.width)
    }
}

/// A kind of record. Its fields cover it, and each may depend on those listed before it.
pub(super) struct RecordLayout {
    pub(super) len: usize,
    pub(super) first_column: usize,
    pub(super) fields: &'static [RecordField],
}

/// The fields of a section header.
pub(super) mod section {
    use super::{RecordField, RecordLayout, Rule, field};

    pub(in super::super) const NAME: RecordField = field(0, 4, Rule::Name);
    pub(in super::super) const TYPE: RecordField = field(4, 4, Rule::Delta);
    pub(in super::super) const FLAGS: RecordField = field(8, 8, Rule::Delta);
    pub(in super::super) const OFFSET: RecordField = field(24, 8, Rule::SectionOffset);
    pub(in super::super) const SIZE: RecordField = field(32, 8, Rule::Plain);
    pub(in super::super) const LINK: RecordField = field(40, 4, Rule::Delta);
    pub(in super::super) const ALIGN: RecordField = field(48, 8, Rule::Delta);
    const ADDRESS: RecordField = field(16, 8, Rule::Plain);
    const INFO: RecordField = field(44, 3, Rule::Delta);
    /// The top byte of `sh_info`, where older cubins have a kernel's register count.
    const REGISTERS: RecordField = field(47, 1, Rule::Plain);
    const ENTRY_SIZE: RecordField = field(56, 8, Rule::Delta);

    /// The name is last: it can be resolved only once the string table is in place.
    pub(in super::super) const LAYOUT: RecordLayout = RecordLayout {
        len: 64,
        first_column: super::super::column::SECTIONS,
        fields: &[
            TYPE, FLAGS, ADDRESS, LINK, INFO, REGISTERS, ALIGN, ENTRY_SIZE, SIZE, OFFSET, NAME,
        ],
    };
}

const SYMBOL_SECTION: RecordField = field(6, 2, Rule::Delta);
const SYMBOL_VALUE: RecordField = field(8, 8, Rule::Plain);

pub(super) const SYMBOL: RecordLayout = RecordLayout {
    len: 24,
    first_column: super::column::SYMBOLS,
    fields: &[
        field(0, 4, Rule::Name),
        field(4, 2, Rule::Plain),
        SYMBOL_SECTION,
        SYMBOL_VALUE,
        field(16, 8, Rule::SymbolSize),
    ],
};

pub(super) const RELOCATION_WITH_ADDEND: RecordLayout = RecordLayout {
    len: 24,
    first_column: super::column::RELOCATIONS,
    fields: &[
        field(0, 8, Rule::Delta),
        field(8, 4, Rule::Plain),
        field(12, 4, Rule::Delta),
        field(16, 8, Rule::Plain),
    ],
};

pub(super) const RELOCATION: RecordLayout = RecordLayout {
    len: 16,
    fields: RELOCATION_WITH_ADDEND.fields.split_at(3).0,
    ..RELOCATION_WITH_ADDEND
};

/// The section headers of a file.
pub(super) type SectionHeaders = [[u8; section::LAYOUT.len]];

/// Where `header`'s section would start if it followed a section that ends at `end`.
pub(super) fn expected_offset(header: &[u8], end: u64) -> u64 {
    end.checked_next_multiple_of(section::ALIGN.get(header))
        .unwrap_or(end)
}

/// The size that `symbol` would have if it reached to the end of its section.
pub(super) fn expected_size(symbol: &[u8], headers: &SectionHeaders) -> u64 {
    let header = headers.get(SYMBOL_SECTION.get(symbol) as usize);
    let start = SYMBOL_VALUE.get(symbol);
    header.map_or(0, |header| section::SIZE.get(header).wrapping_sub(start))
}

/// Turns offsets in a string table into small numbers and back. Records mostly name the strings in
/// order, so a number counts strings from the one that was named last.
pub(super) struct NameCoder<'a> {
    starts: &'a [u32],
    last: u64,
}

/// Where the strings of a table start: at 0, and after each NUL.
pub(super) fn string_starts(table: &[u8]) -> Vec<u32> {
    let after_nuls = memchr::memchr_iter(0, table).map(|at| (at + 1) as u32);
    std::iter::once(0).chain(after_nuls).collect()
}

impl<'a> NameCoder<'a> {
    pub(super) fn new(starts: &'a [u32]) -> Self {
        Self { starts, last: 0 }
    }

    /// The offset that a number stands for. An odd number is an offset inside a string.
    pub(super) fn offset(&mut self, number: u64) -> Option<u64> {
        if number & 1 != 0 {
            return Some(number >> 1);
        }
        self.last = add_difference(self.last, number >> 1);
        self.starts
            .get(usize::try_from(self.last).ok()?)
            .map(|&start| start.into())
    }

    /// The number for an offset: the inverse of [`offset`](Self::offset).
    pub(super) fn number(&mut self, offset: u64) -> u64 {
        match self.starts.binary_search(&(offset as u32)) {
            Ok(index) => {
                let last = std::mem::replace(&mut self.last, index as u64);
                crate::codec::difference(index as u64, last) << 1
            }
            Err(_) => offset << 1 | 1,
        }
    }
}
