//! Reading a host ELF file, and editing a copy of it field by field.

use kernpack_formats::fatbin::{Fatbin, START};
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, SymbolTable};
use object::{LittleEndian, Pod, bytes_of};

use crate::{Error, Result};

/// The section of finished GPU code.
pub(super) const FATBINS: &str = ".nv_fatbin";
/// The section of `-rdc` code as it was before the device link.
pub(super) const LINK_INPUTS: &str = "__nv_relfatbin";

pub(super) const LE: LittleEndian = LittleEndian;
pub(super) type Header = FileHeader64<LittleEndian>;
pub(super) type Section = SectionHeader64<LittleEndian>;
pub(super) type Symbol = Sym64<LittleEndian>;

pub(super) fn damaged(error: object::Error) -> Error {
    Error::damaged(error.to_string())
}

/// A 64-bit little-endian ELF file, as on every host that CUDA 12 and 13 support.
pub(super) struct Elf<'a> {
    pub(super) data: &'a [u8],
    pub(super) header: &'a Header,
    pub(super) sections: SectionTable<'a, Header>,
    /// An object's symbols, or a linked file's dynamic ones.
    pub(super) symbols: SymbolTable<'a, Header>,
}

impl<'a> Elf<'a> {
    /// `None` for anything else, which is then the linker's to judge.
    pub(super) fn parse(data: &'a [u8]) -> Option<Self> {
        let header = Header::parse(data)
            .ok()
            .filter(|header| header.is_little_endian())?;
        let sections = header.sections(LE, data).ok()?;
        let table = match header.e_type(LE) {
            elf::ET_REL => elf::SHT_SYMTAB,
            _ => elf::SHT_DYNSYM,
        };
        let symbols = sections.symbols(LE, data, table).ok()?;
        Some(Self {
            data,
            header,
            sections,
            symbols,
        })
    }

    pub(super) fn is_object(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL
    }

    pub(super) fn section_name(&self, section: &Section) -> &'a str {
        text(self.sections.section_name(LE, section))
    }

    pub(super) fn symbol_name(&self, symbol: &Symbol) -> &'a str {
        text(self.symbols.symbol_name(LE, symbol))
    }

    /// The symbols that other files can see or must define.
    pub(super) fn globals(&self) -> impl Iterator<Item = (&'a str, &'a Symbol)> {
        let globals = self
            .symbols
            .iter()
            .filter(|symbol| symbol.st_bind() != elf::STB_LOCAL);
        globals.map(|symbol| (self.symbol_name(symbol), symbol))
    }

    pub(super) fn imports(&self) -> impl Iterator<Item = &'a str> {
        self.globals()
            .filter(|(_, symbol)| is_import(symbol))
            .map(|(name, _)| name)
    }

    pub(super) fn exports(&self) -> impl Iterator<Item = &'a str> {
        self.globals()
            .filter(|(_, symbol)| !is_import(symbol))
            .map(|(name, _)| name)
    }

    /// The fatbins of a section, with their offsets in it, and whether it holds nothing else.
    pub(super) fn fatbins(&self, section: &Section) -> Result<(Vec<(u64, Fatbin<'a>)>, bool)> {
        let data = section.data(LE, self.data).map_err(damaged)?;
        let (mut fatbins, mut end, mut only_fatbins) = (Vec::new(), 0, true);
        loop {
            let gap = memchr::memmem::find(&data[end..], &START).unwrap_or(data.len() - end);
            only_fatbins &= data[end..][..gap].iter().all(|&byte| byte == 0);
            let start = end + gap;
            if start == data.len() {
                return Ok((fatbins, only_fatbins));
            }
            let fatbin = Fatbin::parse(&data[start..])?;
            fatbins.push((start as u64, fatbin));
            end = start + fatbin.bytes.len();
        }
    }
}

pub(super) fn is_import(symbol: &Symbol) -> bool {
    symbol.st_shndx.get(LE) == elf::SHN_UNDEF
}

fn text(name: object::Result<&[u8]>) -> &str {
    name.ok()
        .and_then(|name| str::from_utf8(name).ok())
        .unwrap_or_default()
}

/// A copy of a file in which everything keeps its offset, so that an archive's index stays right.
pub(super) struct Copy<'a> {
    original: &'a [u8],
    pub(super) bytes: Vec<u8>,
}

impl<'a> Copy<'a> {
    pub(super) fn of(original: &'a [u8]) -> Self {
        Self {
            original,
            bytes: original.to_vec(),
        }
    }

    /// Writes `bytes` where `part` of the original starts.
    pub(super) fn overwrite(&mut self, part: &[u8], bytes: &[u8]) {
        let offset = part.as_ptr().addr() - self.original.as_ptr().addr();
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Changes a header, symbol or relocation, given by a reference into the original.
    pub(super) fn edit<T: Pod>(&mut self, record: &T, change: impl FnOnce(&mut T)) {
        let mut changed = *record;
        change(&mut changed);
        self.overwrite(bytes_of(record), bytes_of(&changed));
    }
}
