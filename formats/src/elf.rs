//! The tables of a GPU image's ELF file.
//!
//! The loader checks every image's extents before a driver, which takes no length, sees it. That
//! should not cost applications a general object-file parser, so the little that is needed is here.

use crate::bytes::{Cursor, slice, until_nul};
use crate::{Error, Result};

/// The first bytes of an ELF file.
pub const MAGIC: [u8; 4] = *b"\x7fELF";
/// `e_machine` of a cubin.
pub const EM_CUDA: u16 = 190;
/// `e_machine` of an AMD code object.
pub const EM_AMDGPU: u16 = 224;
/// `e_type` of a file that is not linked yet.
pub const ET_REL: u16 = 1;

pub(crate) const SHT_SYMTAB: u32 = 2;
pub(crate) const SHT_DYNSYM: u32 = 11;
const SHT_SYMTAB_SHNDX: u32 = 18;
/// Section types with a size but no bytes in the file: NULL, NOBITS, and a relocatable cubin's
/// global, local, shared and reserved shared memory.
pub(crate) const SHT_WITHOUT_BYTES: [u32; 6] =
    [0, 8, 0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];
/// Says that a section index is too large for its 16-bit field, and is kept elsewhere.
const SHN_XINDEX: u16 = 0xffff;

/// `e_machine`, if `data` starts like a little-endian ELF file.
pub fn machine(data: &[u8]) -> Option<u16> {
    if !data.starts_with(&MAGIC) || data.get(5) != Some(&1) {
        return None;
    }
    Cursor::at(data, 18, "")
        .and_then(|mut cursor| cursor.u16())
        .ok()
}

/// A little-endian ELF file whose tables, segments and sections all lie inside its bytes.
#[derive(Debug)]
pub struct Elf<'a> {
    /// The file, cut to its true length: the end of the last header, table or section.
    pub bytes: &'a [u8],
    /// ELF64 rather than ELF32.
    pub is_64: bool,
    /// `EI_ABIVERSION`.
    pub abi_version: u8,
    /// `e_type`.
    pub file_type: u16,
    /// `e_version`.
    pub version: u32,
    /// `e_flags`.
    pub flags: u32,
    /// The sections, by index.
    pub sections: Vec<Section<'a>>,
    section_names: &'a [u8],
}

/// A section header, with the section's bytes.
#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    name_offset: u32,
    /// `sh_type`.
    pub kind: u32,
    /// `sh_addr`.
    pub address: u64,
    offset: u64,
    /// `sh_size`.
    pub size: u64,
    /// `sh_link`.
    pub link: u32,
    /// `sh_info`.
    pub info: u32,
    /// The contents; empty where the section takes no room in the file.
    pub bytes: &'a [u8],
}

/// An entry of `.symtab`.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    /// The string table from the name's first byte.
    name_onwards: &'a [u8],
    /// The type: the low half of `st_info`.
    pub kind: u8,
    /// `st_other`.
    pub other: u8,
    /// The index of the section that defines it; 0 if it is undefined.
    pub section: u32,
    /// `st_value`.
    pub value: u64,
    /// `st_size`.
    pub size: u64,
}

impl<'a> Symbol<'a> {
    /// The symbol's name.
    pub fn name(&self) -> &'a [u8] {
        until_nul(self.name_onwards)
    }
}

fn word(cursor: &mut Cursor<'_>, is_64: bool) -> Result<u64> {
    if is_64 {
        cursor.u64()
    } else {
        cursor.u32().map(u64::from)
    }
}

impl<'a> Elf<'a> {
    /// Reads the file at the start of `data`, which may go on after it.
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::new(data, "the ELF header");
        let ident: [u8; 16] = cursor.array()?;
        let is_64 = match ident {
            [0x7f, b'E', b'L', b'F', class @ (1 | 2), 1, ..] => class == 2,
            _ => return Err(Error::damaged("not a little-endian ELF file")),
        };
        let (file_type, _machine, version) = (cursor.u16()?, cursor.u16()?, cursor.u32()?);
        let _entry = word(&mut cursor, is_64)?;
        let (segments_at, sections_at) = (word(&mut cursor, is_64)?, word(&mut cursor, is_64)?);
        let (flags, _header_len) = (cursor.u32()?, cursor.u16()?);
        let (segment_len, segment_count) = (cursor.u16()?, cursor.u16()?);
        let (section_len, section_count, names_index) =
            (cursor.u16()?, cursor.u16()?, cursor.u16()?);

        let mut end = (data.len() - cursor.rest().len()) as u64;
        let mut claim = |offset: u64, len: u64, what: &str| {
            let bytes = slice(data, offset, len, what)?;
            end = end.max(offset + len);
            Ok::<_, Error>(bytes)
        };
        let segments = claim(
            segments_at,
            u64::from(segment_len) * u64::from(segment_count),
            "the ELF program header table",
        )?;
        let (expected_len, offset_at, size_at) = if is_64 { (56, 8, 32) } else { (32, 4, 16) };
        if segment_count != 0 && usize::from(segment_len) != expected_len {
            return Err(Error::damaged(
                "the ELF program headers have a wrong length",
            ));
        }
        for header in segments.chunks_exact(expected_len) {
            let field = |at| word(&mut Cursor::at(header, at, "")?, is_64);
            if field(size_at)? != 0 {
                claim(field(offset_at)?, field(size_at)?, "an ELF segment")?;
            }
        }

        if sections_at == 0 || section_len != if is_64 { 64 } else { 40 } {
            return Err(Error::damaged(
                "the ELF header describes no valid section table",
            ));
        }
        // Section 0 holds the numbers that do not fit the header's 16 bits.
        let what = "the ELF section table";
        let first = Section::parse(claim(sections_at, section_len.into(), what)?, is_64)?;
        let count = if section_count == 0 {
            first.size
        } else {
            section_count.into()
        };
        let names_index = if names_index == SHN_XINDEX {
            first.link
        } else {
            names_index.into()
        };

        let table = claim(sections_at, count.saturating_mul(section_len.into()), what)?;
        let mut sections = Vec::with_capacity(table.len() / usize::from(section_len));
        for header in table.chunks_exact(section_len.into()) {
            let mut section = Section::parse(header, is_64)?;
            if section.size != 0 && !SHT_WITHOUT_BYTES.contains(&section.kind) {
                section.bytes = claim(section.offset, section.size, "an ELF section")?;
            }
            sections.push(section);
        }
        let names = sections.get(names_index as usize);
        let section_names = names
            .ok_or_else(|| Error::damaged("the ELF section names are missing"))?
            .bytes;
        let bytes = &data[..end as usize];
        let starts = sections
            .iter()
            .filter_map(|it| section_names.get(it.name_offset as usize..));
        check_names(starts, bytes.len())?;
        Ok(Self {
            bytes,
            is_64,
            abi_version: ident[8],
            file_type,
            version,
            flags,
            sections,
            section_names,
        })
    }

    /// The name of one of this file's sections.
    pub fn section_name(&self, section: &Section<'_>) -> &'a [u8] {
        until_nul(self.names_from(section))
    }

    fn names_from(&self, section: &Section<'_>) -> &'a [u8] {
        self.section_names
            .get(section.name_offset as usize..)
            .unwrap_or_default()
    }

    /// The first section with exactly this name.
    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| {
            self.names_from(section)
                .strip_prefix(name.as_bytes())
                .is_some_and(|rest| rest.first() == Some(&0))
        })
    }

    /// The entries of `.symtab` by index, or in a stripped AMD code object those of `.dynsym`.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>> {
        let of_kind = |kind| self.sections.iter().find(|section| section.kind == kind);
        let Some(table) = of_kind(SHT_SYMTAB).or_else(|| of_kind(SHT_DYNSYM)) else {
            return Ok(Vec::new());
        };
        let names = self.sections.get(table.link as usize);
        let names = names
            .ok_or_else(|| Error::damaged("the ELF symbol names are missing"))?
            .bytes;
        let large_indices = of_kind(SHT_SYMTAB_SHNDX).map_or(&[][..], |section| section.bytes);

        let entries = table
            .bytes
            .chunks_exact(if self.is_64 { 24 } else { 16 })
            .zip(0u64..);
        let symbols = entries.map(|(entry, index)| {
            let mut cursor = Cursor::new(entry, "an ELF symbol");
            let name_onwards = names.get(cursor.u32()? as usize..);
            let early = if self.is_64 {
                None
            } else {
                Some((cursor.u32()?.into(), cursor.u32()?.into()))
            };
            let (info, other) = (cursor.u8()?, cursor.u8()?);
            let section = match cursor.u16()? {
                SHN_XINDEX => Cursor::at(
                    large_indices,
                    index * 4,
                    "the table of large section indices",
                )?
                .u32()?,
                small => small.into(),
            };
            let (value, size) = match early {
                Some(both) => both,
                None => (cursor.u64()?, cursor.u64()?),
            };
            let name_onwards = name_onwards
                .ok_or_else(|| Error::damaged("an ELF symbol's name is out of bounds"))?;
            Ok(Symbol {
                name_onwards,
                kind: info & 0xf,
                other,
                section,
                value,
                size,
            })
        });
        let symbols: Vec<Symbol<'a>> = symbols.collect::<Result<_>>()?;
        check_names(symbols.iter().map(|it| it.name_onwards), self.bytes.len())?;
        Ok(symbols)
    }
}

/// Refuses names that share their bytes so much that going through them would never end.
fn check_names<'a>(mut starts: impl Iterator<Item = &'a [u8]>, file_len: usize) -> Result<()> {
    let take = |left: usize, start| left.checked_sub(until_nul(start).len());
    let left = starts.try_fold(file_len.saturating_mul(4), take);
    left.map(drop)
        .ok_or_else(|| Error::damaged("the ELF names add up to far more than the file"))
}

impl Section<'_> {
    fn parse(header: &[u8], is_64: bool) -> Result<Self> {
        let mut cursor = Cursor::new(header, "an ELF section header");
        let (name_offset, kind, _flags) = (cursor.u32()?, cursor.u32()?, word(&mut cursor, is_64)?);
        let (address, offset, size) = (
            word(&mut cursor, is_64)?,
            word(&mut cursor, is_64)?,
            word(&mut cursor, is_64)?,
        );
        Ok(Self {
            name_offset,
            kind,
            address,
            offset,
            size,
            link: cursor.u32()?,
            info: cursor.u32()?,
            bytes: &[],
        })
    }
}
