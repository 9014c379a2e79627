//! Finding the fatbins whose address a program's own code takes.
//!
//! A linked file has no relocations for its code, so this looks for the instructions that compilers
//! use to make an address. It does not disassemble, so bytes may match by chance. That only pins a
//! fatbin needlessly.

use std::collections::HashMap;

use kernpack_formats::fatbin::HEADER_LEN;
use object::elf;
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, Object, ObjectSection};

use super::LinkedFatbin;
use crate::scan::host::{FATBIN_SECTIONS, LINK_INPUT_SECTIONS, WRAPPER_SECTIONS};
use crate::scan::sections::HostElf;

/// How many instructions may lie between an `adrp` and the instruction that completes its address.
const ADRP_WINDOW: usize = 256;
/// How far into a fatbin an instruction's address counts. A compiler folds only a constant offset into
/// an address, and a constant leads no further than to the headers of the first image.
const INSTRUCTION_REACH: u64 = 4096;
/// The same for a plain number, which is far more often an address by chance.
const NUMBER_REACH: u64 = HEADER_LEN as u64;

/// The addresses of the fatbins that the file's own code refers to. `fatbins` are sorted by address.
pub(super) fn references(elf: &HostElf<'_>, fatbins: &[LinkedFatbin]) -> Vec<u64> {
    let (Some(first), Some(last)) = (fatbins.first(), fatbins.last()) else {
        return Vec::new();
    };
    // Code can also take a fatbin's address out of its wrapper. nvcc's own does that for `-rdc` code.
    let not_rdc = fatbins.iter().filter(|fatbin| !fatbin.is_rdc);
    let by_pointer: HashMap<u64, u64> = not_rdc
        .flat_map(|fatbin| {
            (fatbin.pointers.iter()).map(|pointer| (pointer.address, fatbin.address))
        })
        .collect();
    let reached = |target: u64, reach: u64| {
        if !(first.address..=last.address + reach).contains(&target) {
            return None;
        }
        let after = fatbins.partition_point(|fatbin| fatbin.address <= target);
        Some(fatbins[after - 1].address).filter(|start| target - start <= reach)
    };
    let mut found = Vec::new();
    let header = elf.elf_header();
    let has_fixed_address = header.e_type.get(LE) == elf::ET_EXEC;
    let offset_table = [".got.plt", ".got"]
        .into_iter()
        .find_map(|name| elf.section_by_name(name));
    let offset_table = offset_table.map_or(0, |section| section.address());
    let not_own = [
        FATBIN_SECTIONS[0],
        LINK_INPUT_SECTIONS[0],
        WRAPPER_SECTIONS[0],
    ];

    for section in elf.sections() {
        let flags = section.elf_section_header().sh_flags(LE);
        let (bytes, address) = (section.data().unwrap_or_default(), section.address());
        if section.elf_section_header().sh_type(LE) != elf::SHT_PROGBITS
            || !flags.contains(elf::SHF_ALLOC)
            || section.name().is_ok_and(|name| not_own.contains(&name))
        {
            continue;
        }
        let mut note_instruction = |target: u64| {
            found.extend(reached(target, INSTRUCTION_REACH));
            found.extend(by_pointer.get(&target));
        };
        match (flags.contains(elf::SHF_EXECINSTR), header.e_machine.get(LE)) {
            (true, elf::EM_X86_64) => x86_64(bytes, address, offset_table, &mut note_instruction),
            (true, _) => aarch64(bytes, address, &mut note_instruction),
            (false, _) => {}
        }
        // Such a program has plain addresses in its code and data, without relocations.
        if has_fixed_address {
            let step = if flags.contains(elf::SHF_EXECINSTR) {
                1
            } else {
                4
            };
            let values = bytes
                .windows(4)
                .step_by(step)
                .filter_map(<[u8]>::first_chunk);
            found.extend(
                values.filter_map(|&value| reached(u32::from_le_bytes(value).into(), NUMBER_REACH)),
            );
        }
    }
    found
}

fn x86_64(code: &[u8], address: u64, offset_table: u64, note: &mut impl FnMut(u64)) {
    for offset in 0..code.len() {
        match code[offset..] {
            // `lea REGISTER, [rip + DISPLACEMENT]`, and `mov` from such an address
            [0x48 | 0x4c, 0x8d | 0x8b, operands, a, b, c, d, ..] if operands & 0xc7 == 0x05 => {
                let displacement = i32::from_le_bytes([a, b, c, d]);
                note((address + offset as u64 + 7).wrapping_add_signed(displacement.into()));
            }
            // `movabs REGISTER, DISTANCE`, with which the large code model counts from the offset table
            [0x48 | 0x49, 0xb8..=0xbf, a, b, c, d, e, f, g, h, ..] => {
                note(offset_table.wrapping_add(u64::from_le_bytes([a, b, c, d, e, f, g, h])));
            }
            _ => {}
        }
    }
}

fn aarch64(code: &[u8], address: u64, note: &mut impl FnMut(u64)) {
    // For each register, the page that an `adrp` last put there, and that instruction's position.
    let mut pages = [None; 32];
    for (position, &word) in code.as_chunks().0.iter().enumerate() {
        let (word, own_address) = (u32::from_le_bytes(word), address + 4 * position as u64);
        let (destination, source) = (word as usize & 31, (word >> 5) as usize & 31);
        // `adr` and `adrp` have a signed number of 21 bits, in two fields.
        let distance = i64::from(((word >> 5 << 2 | word >> 29 & 3) << 11) as i32 >> 11);
        if word & 0x9f00_0000 == 0x1000_0000 {
            note(own_address.wrapping_add_signed(distance));
        } else if word & 0x9f00_0000 == 0x9000_0000 {
            let page = (own_address & !0xfff).wrapping_add_signed(distance << 12);
            pages[destination] = Some((page, position));
        } else if let Some((page, _)) =
            pages[source].filter(|&(_, set)| position - set <= ADRP_WINDOW)
        {
            let offset = u64::from(word >> 10 & 0xfff);
            match word & 0xffc0_0000 {
                // `add DESTINATION, SOURCE, OFFSET`
                0x9100_0000 => note(page.wrapping_add(offset)),
                // `ldr DESTINATION, [SOURCE, OFFSET]`, which counts in words of 8 bytes
                0xf940_0000 => note(page.wrapping_add(8 * offset)),
                _ => {}
            }
        }
    }
}
