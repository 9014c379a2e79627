//! Cubins.

use goblin::elf::header::{EI_ABIVERSION, EI_CLASS, ELFCLASS64};
use goblin::elf::section_header::{SHN_UNDEF, SHT_NOBITS, SHT_NULL};
use goblin::elf::sym::{STT_FUNC, STT_OBJECT};
use goblin::elf::{Elf, SectionHeader};

use super::{Symbols, number};
use crate::arch::{Arch, Kind, Suffix};

pub(super) const MAGIC: &[u8] = b"\x7fELF";
const EM_CUDA: u16 = 190;
const STO_ENTRY: u8 = 0x10;
const ABI_7_FLAG_A: u32 = 0x800;
const EARLY_ABI_8_FLAG_A: u32 = 0x8;
/// The record of `.nv.compat` that marks an `a` target: a byte, attribute 9, set.
const COMPAT_A: [u8; 3] = [2, 9, 1];
const COMPAT_FORMAT_SIZED: u8 = 4;
/// In `.note.nv.cuinfo`, after the note's header, owner, and two other fields.
const CUINFO_TOOLKIT: usize = 28;

pub(crate) struct Cubin {
    pub(crate) arch: Arch,
    pub(crate) toolkit_major: u32,
    pub(crate) is_64: bool,
    pub(crate) symbols: Symbols,
}

fn has_bytes(section_type: u32) -> bool {
    // Global, local, shared and reserved shared memory in a relocatable cubin.
    const CUDA_NOBITS: [u32; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];
    !matches!(section_type, SHT_NULL | SHT_NOBITS) && !CUDA_NOBITS.contains(&section_type)
}

/// Where the ELF's last table or section ends.
pub(super) fn length<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> usize {
    let field = |offset: usize, width| {
        number(prefix(offset.saturating_add(width)), offset, width).unwrap_or(0)
    };
    // Both classes order their fields alike, and differ in the width of a word.
    let word = if field(EI_CLASS, 1) == ELFCLASS64.into() {
        8
    } else {
        4
    };
    let [phoff, shoff] = [1, 2].map(|n| field(24 + n * word, word));
    let [ehsize, phentsize, phnum, shentsize, shnum] =
        [0, 1, 2, 3, 4].map(|n| field(28 + 3 * word + 2 * n, 2));
    let section = |index: usize| {
        let at = shoff + index * shentsize;
        let [offset, size] = [2, 3].map(|n| field(at + 8 + n * word, word));
        (field(at + 4, 4) as u32, offset, size)
    };
    let count = if shnum == 0 && shoff != 0 {
        section(0).2
    } else {
        shnum
    };
    (0..count)
        .map(section)
        .filter(|&(section_type, ..)| has_bytes(section_type))
        .map(|(_, offset, size)| offset + size)
        .chain([phoff + phnum * phentsize, shoff + count * shentsize])
        .fold(ehsize, usize::max)
}

impl Cubin {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let elf = Elf::parse(bytes).ok()?;
        if elf.header.e_machine != EM_CUDA {
            return None;
        }
        let section = |name| {
            let mut headers = elf.section_headers.iter();
            let header = headers.find(|h| elf.shdr_strtab.get_at(h.sh_name) == Some(name))?;
            contents(bytes, header)
        };
        let flags = elf.header.e_flags;
        let (sm, is_a, toolkit) = if elf.header.e_ident[EI_ABIVERSION] <= 7 {
            let sm = flags & 0xff;
            (
                sm,
                sm == 90 && flags & ABI_7_FLAG_A != 0,
                elf.header.e_version,
            )
        } else if let Some(note) = section(".note.nv.cuinfo") {
            let is_a = section(".nv.compat").is_some_and(compat_says_a);
            (
                flags >> 8 & 0xff,
                is_a,
                number(note, CUINFO_TOOLKIT, 4)? as u32,
            )
        } else {
            // Only CUDA 12.8 and 12.9 wrote ABI 8 without that note.
            (flags >> 8 & 0xff, flags & EARLY_ABI_8_FLAG_A != 0, 128)
        };
        Some(Self {
            arch: Arch {
                kind: Kind::Cubin,
                sm,
                suffix: if is_a { Suffix::A } else { Suffix::None },
            },
            toolkit_major: toolkit / 10,
            is_64: elf.is_64,
            symbols: symbols(&elf, bytes)?,
        })
    }
}

fn contents<'a>(bytes: &'a [u8], section: &SectionHeader) -> Option<&'a [u8]> {
    has_bytes(section.sh_type).then(|| bytes.get(section.file_range()?))?
}

fn compat_says_a(mut records: &[u8]) -> bool {
    while let Some((record, rest)) = records.split_first_chunk::<4>() {
        if record.starts_with(&COMPAT_A) {
            return true;
        }
        let extra = match *record {
            [COMPAT_FORMAT_SIZED, _, low, high] => u16::from_le_bytes([low, high]).into(),
            _ => 0,
        };
        records = rest.get(extra..).unwrap_or_default();
    }
    false
}

fn symbols(elf: &Elf, bytes: &[u8]) -> Option<Symbols> {
    let mut symbols = Symbols::default();
    for symbol in elf.syms.iter().filter(|s| s.st_shndx != SHN_UNDEF as usize) {
        let name = elf.strtab.get_at(symbol.st_name)?.to_owned();
        if symbol.st_type() == STT_FUNC && symbol.st_other & STO_ENTRY != 0 {
            symbols.kernels.push(name);
        } else if symbol.st_type() == STT_OBJECT {
            let size = symbol.st_size as usize;
            let stored = (elf.section_headers.get(symbol.st_shndx))
                .and_then(|section| contents(bytes, section))
                .and_then(|data| data.get(symbol.st_value as usize..)?.get(..size));
            let value = stored.map_or_else(|| vec![0; size], <[u8]>::to_vec);
            symbols.variables.insert(name, value);
        }
    }
    Some(symbols)
}
