//! Finding the fatbins whose address a program's own code takes.
//!
//! A linked file has no relocations for its code, so this looks for the instructions that compilers
//! use to make an address. It does not disassemble, so bytes may match by chance. That only pins a
//! fatbin needlessly.

use kernpack_formats::fatbin::HEADER_LEN;
use object::elf;
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, Object, ObjectSection};

use crate::scan::host::{FATBIN_SECTIONS, LINK_INPUT_SECTIONS, WRAPPER_SECTIONS};
use crate::scan::sections::HostElf;

/// How many instructions may lie between an `adrp` and the `add` that completes its address.
const ADRP_WINDOW: usize = 256;

/// The fatbins, out of those that start at the sorted addresses `starts`, that the file refers to.
pub(super) fn references(elf: &HostElf<'_>, starts: &[u64]) -> Vec<u64> {
    let (Some(&first), Some(&last)) = (starts.first(), starts.last()) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    // A compiler may fold an offset into the address, as far as the first entry.
    let mut note = |target: u64| {
        if (first..=last + HEADER_LEN as u64).contains(&target) {
            let start = starts[starts.partition_point(|&start| start <= target) - 1];
            found.extend((target - start <= HEADER_LEN as u64).then_some(start));
        }
    };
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
        match (flags.contains(elf::SHF_EXECINSTR), header.e_machine.get(LE)) {
            (true, elf::EM_X86_64) => x86_64(bytes, address, offset_table, &mut note),
            (true, _) => aarch64(bytes, address, &mut note),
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
            values.for_each(|&value| note(u32::from_le_bytes(value).into()));
        }
    }
    found
}

fn x86_64(code: &[u8], address: u64, offset_table: u64, note: &mut impl FnMut(u64)) {
    for (offset, window) in (0..).zip(code.windows(10)) {
        match *window {
            // `lea REGISTER, [rip + DISPLACEMENT]`, and `mov` from such an address
            [0x48 | 0x4c, 0x8d | 0x8b, operands, a, b, c, d, ..] if operands & 0xc7 == 0x05 => {
                let displacement = i32::from_le_bytes([a, b, c, d]);
                note((address + offset + 7).wrapping_add_signed(displacement.into()));
            }
            // `movabs REGISTER, DISTANCE`, with which the large code model counts from the offset table
            [0x48 | 0x49, 0xb8..=0xbf, a, b, c, d, e, f, g, h] => {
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
        } else if word & 0xffc0_0000 == 0x9100_0000
            && let Some((page, _)) = pages[source].filter(|&(_, set)| position - set <= ADRP_WINDOW)
        {
            // `add DESTINATION, SOURCE, OFFSET`
            note(page.wrapping_add((word >> 10 & 0xfff).into()));
        }
    }
}
