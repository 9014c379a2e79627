//! The fatbins and stubs of a linked ELF file, and all that points at them.
//!
//! nvcc's code reaches a fatbin only through its wrapper. Such a fatbin can move, or become a stub, as
//! long as the wrapper follows. Any other fatbin is **pinned**: the program may read it by itself.

mod code;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use kernpack_formats::fatbin::stub::Stub;
use kernpack_formats::fatbin::{self, WRAPPER_MAGIC};
use object::elf::{self, SectionHeader64};
use object::read::elf::{ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SectionIndex};

use super::host::{DEVICE_LINKED_WRAPPER, FATBIN_SECTIONS, LINK_INPUT_SECTIONS, WRAPPER_SECTIONS};
use super::locate::{self, EMPTIED_ZEROS};
use super::sections::{HostElf, TILE_WRAPPER_SECTION};
use crate::tree::Blob;

/// A linked file of x86-64 or 64-bit Arm.
pub struct LinkedFile<'a> {
    pub bytes: &'a Blob,
    pub elf: HostElf<'a>,
    /// The fatbins of its `.nv_fatbin` and `__nv_relfatbin` sections, in the order of their addresses.
    pub fatbins: Vec<LinkedFatbin>,
    /// The stubs that its wrappers point at, in the order of their addresses.
    pub stubs: Vec<LinkedStub>,
}

pub struct LinkedFatbin {
    pub section: SectionIndex,
    pub address: u64,
    /// Where it is in the file, with the zeros that mark a fatbin as emptied.
    pub range: Range<usize>,
    pub pointers: Vec<Pointer>,
    pub is_pinned: bool,
    /// It is link input, or the result of a device link.
    pub is_rdc: bool,
}

pub struct LinkedStub {
    pub stub: Stub,
    /// The address of its pack.
    pub pack: u64,
    pub pointers: Vec<Pointer>,
}

/// A wrapper's pointer to its fatbin.
#[derive(Clone, Copy)]
pub struct Pointer {
    /// The pointer's own address.
    pub address: u64,
    /// Its offset in the file.
    pub word: usize,
    /// The offset of its relocation's addend, which counts instead of the word where there is one.
    pub addend: Option<usize>,
    pub is_device_linked: bool,
    /// The wrapper registers tile kernels, whose fatbin is always pinned.
    pub is_tile: bool,
}

type PointersByTarget = BTreeMap<u64, Vec<Pointer>>;

impl<'a> LinkedFile<'a> {
    /// Reads a shared library or program. There is none in any other file, or in a damaged one.
    pub fn parse(bytes: &'a Blob) -> Option<Self> {
        let elf = HostElf::parse(&**bytes).ok()?;
        let header = elf.elf_header();
        let is_in_file = |(start, len): (u64, u64)| {
            len == 0
                || start
                    .checked_add(len)
                    .is_some_and(|end| end <= bytes.len() as u64)
        };
        let mut sections = elf.elf_section_table().iter();
        let is_sound = |section: &SectionHeader64<LE>| {
            section.file_range(LE).is_none_or(is_in_file)
                && section
                    .sh_addr(LE)
                    .checked_add(section.sh_size(LE))
                    .is_some_and(|end| end < 1 << 56)
        };
        let mut segments = elf.elf_program_headers().iter();
        if ![elf::ET_DYN, elf::ET_EXEC].contains(&header.e_type.get(LE))
            || ![elf::EM_X86_64, elf::EM_AARCH64].contains(&header.e_machine.get(LE))
            || !sections.all(is_sound)
            || !segments.all(|segment| {
                is_in_file(segment.file_range(LE))
                    && (segment.p_vaddr(LE) | segment.p_memsz(LE)) < 1 << 56
            })
        {
            return None;
        }
        let mut file = Self {
            bytes,
            elf,
            fatbins: Vec::new(),
            stubs: Vec::new(),
        };
        let (mut pointers_by_target, other_targets) = file.pointers()?;
        file.fatbins = file.locate_fatbins(&mut pointers_by_target)?;
        let mut pinned = other_targets;
        for (target, pointers) in pointers_by_target {
            let bytes = file
                .offset_of(target)
                .map_or(&[][..], |offset| &file.bytes[offset..]);
            match Stub::parse(bytes.iter().copied()) {
                Some(stub) => file.stubs.push(LinkedStub {
                    stub,
                    pack: target.wrapping_add_signed(stub.distance_to_pack),
                    pointers,
                }),
                None => _ = pinned.insert(target),
            }
        }
        pinned.extend(code::references(&file.elf, &file.fatbins));
        file.pin(&pinned);
        Some(file)
    }

    /// Where in the file the byte at this address is.
    pub fn offset_of(&self, address: u64) -> Option<usize> {
        let mut loads = loads(&self.elf);
        loads.find_map(|(start, offset, len)| {
            let inside = address.checked_sub(start).filter(|&inside| inside < len)?;
            Some((offset + inside) as usize)
        })
    }

    /// The pointers of the wrappers, by what they point at; and what all other data points at.
    fn pointers(&self) -> Option<(PointersByTarget, BTreeSet<u64>)> {
        let mut wrappers = self.wrappers()?;
        let spans = Vec::from_iter(
            self.fatbin_sections()
                .map(|section| section.address()..section.address() + section.size()),
        );
        let mut others = BTreeSet::new();
        let mut note = |target: u64| {
            if spans.iter().any(|span| span.contains(&target)) {
                others.insert(target);
            }
        };
        let defined = self
            .elf
            .dynamic_symbols()
            .filter(|symbol| !symbol.is_undefined());
        defined.for_each(|symbol| note(symbol.address()));

        let is_loaded = |table: &&SectionHeader64<LE>| table.sh_flags(LE).contains(elf::SHF_ALLOC);
        for table in self.elf.elf_section_table().iter().filter(is_loaded) {
            let relocations = table.rela(LE, self.elf.data()).ok()?;
            for relocation in relocations.map_or(&[][..], |(relocations, _)| relocations) {
                let addend = relocation.r_addend.get(LE) as u64;
                let is_relative = relocation.r_sym(LE, false) == 0;
                match (is_relative, wrappers.get_mut(&relocation.r_offset.get(LE))) {
                    (true, Some((pointer, target))) => {
                        let field = std::ptr::from_ref(&relocation.r_addend).addr();
                        pointer.addend = Some(field - self.bytes.as_ptr().addr());
                        *target = addend;
                    }
                    (true, None) => note(addend),
                    // It points at an exported symbol, which pins its fatbin.
                    (false, _) => _ = wrappers.remove(&relocation.r_offset.get(LE)),
                }
            }
            for address in table.relr(LE, self.elf.data()).ok()?.into_iter().flatten() {
                if !wrappers.contains_key(&address) {
                    note(word_at(self.bytes, self.offset_of(address)?)?);
                }
            }
        }
        let mut by_target: PointersByTarget = BTreeMap::new();
        for (pointer, target) in wrappers.into_values() {
            by_target.entry(target).or_default().push(pointer);
        }
        Some((by_target, others))
    }

    /// Each wrapper's pointer, with the value that it has in the file, by the pointer's address.
    fn wrappers(&self) -> Option<HashMap<u64, (Pointer, u64)>> {
        let mut wrappers = HashMap::new();
        // `kernpack link` drops the dot from the name of a section whose wrappers point at stubs.
        let names = [
            WRAPPER_SECTIONS[0],
            &WRAPPER_SECTIONS[0][1..],
            TILE_WRAPPER_SECTION,
        ];
        for section in self.elf.sections() {
            if !section.name().is_ok_and(|name| names.contains(&name)) {
                continue;
            }
            let (start, len) = section.file_range()?;
            for inside in (0..len.saturating_sub(15)).step_by(size_of::<u64>()) {
                let head = word_at(self.bytes, (start + inside) as usize)?;
                if head as u32 == WRAPPER_MAGIC {
                    let pointer = Pointer {
                        address: section.address() + inside + 8,
                        word: (start + inside + 8) as usize,
                        addend: None,
                        is_device_linked: (head >> 32) as u32 == DEVICE_LINKED_WRAPPER,
                        is_tile: section.name() == Ok(TILE_WRAPPER_SECTION),
                    };
                    wrappers.insert(
                        pointer.address,
                        (pointer, word_at(self.bytes, pointer.word)?),
                    );
                }
            }
        }
        Some(wrappers)
    }

    fn fatbin_sections(&self) -> impl Iterator<Item = object::read::elf::ElfSection64<'a, '_, LE>> {
        let names = [FATBIN_SECTIONS[0], LINK_INPUT_SECTIONS[0]];
        self.elf.sections().filter(move |section| {
            let offset = section.file_range().map(|(offset, _)| offset as usize);
            section.name().is_ok_and(|name| names.contains(&name))
                && offset.is_some()
                && self.offset_of(section.address()) == offset
        })
    }

    /// Lists the fatbins, and takes the pointers to them out of `pointers`.
    fn locate_fatbins(&self, pointers: &mut PointersByTarget) -> Option<Vec<LinkedFatbin>> {
        let mut fatbins = Vec::new();
        for section in self.fatbin_sections() {
            let (start, len) = section.file_range()?;
            let bytes = self.bytes.slice(start as usize..(start + len) as usize);
            for found in locate::fatbins(&bytes) {
                let found = found.ok()?;
                let end = found.offset + found.bytes.len();
                let is_emptied = found.bytes.len() == fatbin::HEADER_LEN
                    && bytes[end..].starts_with(&[0; EMPTIED_ZEROS]);
                let end = end + if is_emptied { EMPTIED_ZEROS } else { 0 };
                let address = section.address() + found.offset as u64;
                let pointers = pointers.remove(&address).unwrap_or_default();
                fatbins.push(LinkedFatbin {
                    section: section.index(),
                    address,
                    range: start as usize + found.offset..start as usize + end,
                    is_pinned: pointers.is_empty()
                        || pointers.iter().any(|pointer| pointer.is_tile),
                    is_rdc: section.name() == Ok(LINK_INPUT_SECTIONS[0])
                        || pointers.iter().any(|pointer| pointer.is_device_linked),
                    pointers,
                });
            }
            bytes.release();
        }
        fatbins.sort_by_key(|fatbin| fatbin.address);
        Some(fatbins)
    }

    /// Pins each fatbin that has one of these addresses in it.
    fn pin(&mut self, targets: &BTreeSet<u64>) {
        // A linker defines `__start___nv_relfatbin` on demand, with which a program can walk that section.
        let walked = self.elf.section_by_name(LINK_INPUT_SECTIONS[0]);
        let walked = walked.filter(|section| targets.contains(&section.address()));
        let walked = walked.map(|section| section.index());
        for fatbin in &mut self.fatbins {
            let addresses = fatbin.address..fatbin.address + fatbin.range.len() as u64;
            fatbin.is_pinned |=
                targets.range(addresses).next().is_some() || walked == Some(fatbin.section);
        }
    }
}

/// The address, the offset and the length in the file of each loaded segment.
pub fn loads<'a>(elf: &HostElf<'a>) -> impl Iterator<Item = (u64, u64, u64)> + use<'a> {
    let segments = elf.elf_program_headers().iter();
    segments
        .filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
        .map(|segment| {
            (
                segment.p_vaddr(LE),
                segment.p_offset(LE),
                segment.p_filesz(LE),
            )
        })
}

fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
