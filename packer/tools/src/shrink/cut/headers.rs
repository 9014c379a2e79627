//! The section and segment headers of an ELF file, in a form that is easy to change.

use std::ops::Range;

use kernpack_core::scan::sections::HostElf;
use object::LittleEndian as LE;
use object::elf::{self, ProgramHeader64, SectionHeader64};

pub(super) const SEGMENT_HEADER_LEN: u64 = size_of::<ProgramHeader64<LE>>() as u64;

/// The addresses and offsets in here are those of the old file, or of free space in it. Offsets are
/// corrected for the bytes that are cut only when the new file is written.
#[derive(Clone)]
pub(super) struct Section {
    pub(super) header: SectionHeader64<LE>,
    pub(super) address: u64,
    pub(super) offset: u64,
    pub(super) len: u64,
}

#[derive(Clone)]
pub(super) struct Segment {
    pub(super) header: ProgramHeader64<LE>,
    pub(super) address: u64,
    pub(super) offset: u64,
    pub(super) file_len: u64,
    pub(super) memory_len: u64,
}

impl Section {
    pub(super) fn all(file: &HostElf<'_>) -> Vec<Self> {
        let read = |&header: &SectionHeader64<LE>| Self {
            header,
            address: header.sh_addr.get(LE),
            offset: header.sh_offset.get(LE),
            len: header.sh_size.get(LE),
        };
        file.elf_section_table().iter().map(read).collect()
    }

    pub(super) fn kind(&self) -> elf::SectionType {
        self.header.sh_type.get(LE)
    }

    pub(super) fn align(&self) -> u64 {
        self.header.sh_addralign.get(LE).clamp(1, 1 << 32)
    }

    pub(super) fn end(&self) -> u64 {
        self.address + self.len
    }

    /// Its bytes in the file.
    pub(super) fn offsets(&self) -> Range<u64> {
        let len = if self.kind() == elf::SHT_NOBITS {
            0
        } else {
            self.len
        };
        self.offset..self.offset.saturating_add(len)
    }

    /// Whether it is a table that is found only through the dynamic section, and so can move.
    pub(super) fn is_movable_table(&self) -> bool {
        let kinds = [
            elf::SHT_DYNSYM,
            elf::SHT_STRTAB,
            elf::SHT_HASH,
            elf::SHT_GNU_HASH,
            elf::SHT_GNU_VERSYM,
            elf::SHT_GNU_VERNEED,
            elf::SHT_GNU_VERDEF,
        ];
        self.header.sh_flags.get(LE).contains(elf::SHF_ALLOC) && kinds.contains(&self.kind())
    }

    pub(super) fn to_header(&self, offset: u64) -> SectionHeader64<LE> {
        let mut header = self.header;
        header.sh_addr.set(LE, self.address);
        header.sh_offset.set(LE, offset);
        header.sh_size.set(LE, self.len);
        header
    }
}

impl Segment {
    pub(super) fn all(file: &HostElf<'_>) -> Vec<Self> {
        let read = |&header: &ProgramHeader64<LE>| Self {
            header,
            address: header.p_vaddr.get(LE),
            offset: header.p_offset.get(LE),
            file_len: header.p_filesz.get(LE),
            memory_len: header.p_memsz.get(LE),
        };
        file.elf_program_headers().iter().map(read).collect()
    }

    pub(super) fn kind(&self) -> elf::ProgramType {
        self.header.p_type.get(LE)
    }

    pub(super) fn is_load(&self) -> bool {
        self.kind() == elf::PT_LOAD
    }

    /// Its bytes in the file.
    pub(super) fn offsets(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.file_len)
    }

    pub(super) fn set_len(&mut self, len: u64) {
        (self.file_len, self.memory_len) = (len, len);
    }

    pub(super) fn to_header(&self, offset: u64) -> ProgramHeader64<LE> {
        let mut header = self.header;
        let moved_by = self.address.wrapping_sub(header.p_vaddr.get(LE));
        header
            .p_paddr
            .set(LE, header.p_paddr.get(LE).wrapping_add(moved_by));
        header.p_vaddr.set(LE, self.address);
        header.p_offset.set(LE, offset);
        header.p_filesz.set(LE, self.file_len);
        header.p_memsz.set(LE, self.memory_len);
        header
    }
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
