//! Writing the file that a [`Cut`] describes.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Range;

use kernpack_core::scan::linked::Pointer;
use kernpack_core::tree::Blob;
use kernpack_formats::fatbin::stub::Stub;
use kernpack_formats::fatbin::{self, HEADER_LEN};
use object::elf::{self, Sym64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, bytes_of};

use super::PACK_SECTION;
use super::headers::Section;
use super::layout::Cut;

/// What replaces ranges of the old file, by their starts. Without bytes, a range becomes zeros.
#[derive(Default)]
struct Overlay(BTreeMap<u64, (u64, Option<Blob>)>);

impl Overlay {
    /// Later changes cover earlier ones.
    fn set(&mut self, offsets: Range<u64>, bytes: Option<Blob>) {
        if offsets.is_empty() {
            return;
        }
        for edge in [offsets.start, offsets.end] {
            if let Some((&start, (end, old))) = self.0.range_mut(..edge).next_back()
                && *end > edge
            {
                let cut = (edge - start) as usize;
                let rest = (*end, old.as_ref().map(|old| old.slice(cut..old.len())));
                (*end, *old) = (edge, old.as_ref().map(|old| old.slice(0..cut)));
                self.0.insert(edge, rest);
            }
        }
        let covered = Vec::from_iter(self.0.range(offsets.clone()).map(|(&start, _)| start));
        covered.iter().for_each(|start| _ = self.0.remove(start));
        self.0.insert(offsets.start, (offsets.end, bytes));
    }

    fn put(&mut self, offset: u64, bytes: Blob) {
        self.set(offset..offset + bytes.len() as u64, Some(bytes));
    }

    fn put_bytes(&mut self, offset: u64, bytes: &[u8]) {
        self.put(offset, Blob::new(bytes.to_vec()));
    }

    /// The offset behind the last byte.
    fn end(&self) -> u64 {
        self.0.values().next_back().map_or(0, |&(end, _)| end)
    }

    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        self.0
            .iter()
            .try_for_each(|(start, (end, bytes))| match bytes {
                Some(bytes) => bytes.write_to(out),
                None => io::copy(&mut io::repeat(0).take(end - start), out).map(drop),
            })
    }
}

impl Cut<'_> {
    /// The new file.
    pub(in crate::shrink) fn write(&self) -> io::Result<Blob> {
        let (old, old_sections) = (self.file.bytes, Section::all(&self.file.elf));
        let mut new = Overlay::default();
        new.put(0, old.clone());

        // All old places are cleared before any new one is filled, since they may overlap.
        let is_moved = |(old, new): &(&Section, &Section)| old.offset != new.offset;
        let moved = Vec::from_iter(old_sections.iter().zip(&self.sections).filter(is_moved));
        let regions = self.regions.iter().map(|region| region.offsets.clone());
        let tables = old_sections
            .iter()
            .zip(&self.sections)
            .filter(|(old, _)| old.is_movable_table());
        for offsets in regions.chain(moved.iter().map(|(old, _)| old.offsets())) {
            new.set(offsets, None);
        }
        for (from, to) in tables.chain(
            moved
                .iter()
                .copied()
                .filter(|(old, new)| old.len == new.len),
        ) {
            new.put(
                to.offset,
                old.slice(from.offset as usize..from.offsets().end as usize),
            );
        }
        self.write_fatbins(&mut new);
        self.write_pack(&mut new);
        self.write_dynamic(&old_sections, &mut new);
        self.write_headers(&mut new);
        for range in &self.dropped {
            new.set(range.clone(), None);
            new.0.remove(&range.start);
        }
        let written = Blob::spool(|out| new.write_to(out));
        old.release();
        written
    }

    /// Where the file name of the runtime is in the new file, if the file loads it.
    pub(in crate::shrink) fn runtime_name_offset(&self) -> Option<usize> {
        let dynamic = self.dynamic.as_ref()?;
        let strings = self.new_offset(self.sections[dynamic.strings_section.0].offset);
        Some(strings as usize + dynamic.runtime_name?)
    }

    fn new_offset(&self, offset: u64) -> u64 {
        let before = self
            .dropped
            .iter()
            .map(|range| offset.clamp(range.start, range.end) - range.start);
        offset - before.sum::<u64>()
    }

    fn write_fatbins(&self, new: &mut Overlay) {
        for region in &self.regions {
            let is_left_empty = |section: &Section| {
                section.offset == region.offsets.start && section.len == HEADER_LEN as u64
            };
            if self.sections.iter().any(is_left_empty) {
                new.put_bytes(region.offsets.start, &fatbin::assemble(&[[0; 0]]));
            }
        }
        for (&position, &(section, address)) in &self.fatbins {
            let (fatbin, section) = (&self.file.fatbins[position], &self.sections[section]);
            let bytes = self.file.bytes.slice(fatbin.range.clone());
            new.put(section.offset + (address - section.address), bytes);
            self.point(&fatbin.pointers, address, new);
        }
        self.write_symbols(new);
    }

    /// Makes the symbols that name fatbins follow them. Only debuggers and size tools read these.
    fn write_symbols(&self, new: &mut Overlay) {
        let (table, fatbins) = (self.file.elf.elf_symbol_table(), &self.file.fatbins);
        for symbol in table
            .iter()
            .filter(|symbol| symbol.st_type() != elf::STT_SECTION)
        {
            let found =
                fatbins.binary_search_by_key(&symbol.st_value.get(LE), |fatbin| fatbin.address);
            let is_its_section = |&position: &usize| {
                usize::from(symbol.st_shndx.get(LE).0) == fatbins[position].section.0
            };
            let Some(position) = found.ok().filter(is_its_section) else {
                continue;
            };
            let (own_section, len) = (
                fatbins[position].section.0,
                fatbins[position].range.len() as u64,
            );
            let (section, address, len) = match self.fatbins.get(&position) {
                Some(&(section, address)) => (section, address, len),
                None => (own_section, self.sections[own_section].address, 0),
            };
            let mut changed = *symbol;
            changed.st_shndx.set(LE, elf::SymbolSection(section as u16));
            changed.st_value.set(LE, address);
            changed.st_size.set(LE, symbol.st_size.get(LE).min(len));
            let offset = std::ptr::from_ref(symbol).addr() - self.file.bytes.as_ptr().addr();
            new.put_bytes(offset as u64, bytes_of(&changed));
        }
    }

    fn write_pack(&self, new: &mut Overlay) {
        let Some((pack, index)) = self.pack.zip(self.pack_section) else {
            return;
        };
        let (section, stubs_len) = (&self.sections[index], (pack.stubs.len() * Stub::LEN) as u64);
        for ((pointers, module), inside) in pack.stubs.iter().zip((0..).step_by(Stub::LEN)) {
            let stub = Stub {
                runtime: pack.runtime,
                module: *module,
                distance_to_pack: (stubs_len - inside) as i64,
            };
            new.put_bytes(section.offset + inside, &stub.to_bytes());
            self.point(pointers, section.address + inside, new);
        }
        new.put(section.offset + stubs_len, pack.bytes.clone());
    }

    fn point(&self, pointers: &[Pointer], target: u64, new: &mut Overlay) {
        for offset in pointers
            .iter()
            .flat_map(|pointer| pointer.addend.into_iter().chain([pointer.word]))
        {
            new.put_bytes(offset as u64, &target.to_le_bytes());
        }
    }

    fn write_dynamic(&self, old_sections: &[Section], new: &mut Overlay) {
        let Some(dynamic) = &self.dynamic else {
            return;
        };
        let new_address = |address| {
            let mut pairs = old_sections.iter().zip(&self.sections);
            let table = pairs.find(|(old, _)| old.address == address && old.is_movable_table());
            table.map_or(address, |(_, table)| table.address)
        };
        new.put_bytes(
            self.sections[dynamic.section.0].offset,
            &dynamic.to_bytes(new_address),
        );
        new.put_bytes(
            self.sections[dynamic.strings_section.0].offset,
            &dynamic.strings,
        );
        let Some((symbol, name)) = dynamic.renamed else {
            return;
        };
        for section in &self.sections {
            let (entry_len, value) = match section.kind() {
                elf::SHT_DYNSYM => (size_of::<Sym64<LE>>(), &name.to_le_bytes()[..]),
                // The runtime's exports have no version, which the number 1 stands for.
                elf::SHT_GNU_VERSYM => (size_of::<u16>(), &[1, 0][..]),
                _ => continue,
            };
            new.put_bytes(section.offset + (symbol * entry_len) as u64, value);
        }
    }

    /// Writes the file's header and its two tables. A table of sections that grows goes to the end.
    fn write_headers(&self, new: &mut Overlay) {
        let (old, mut header) = (&self.file.elf, *self.file.elf.elf_header());
        let (mut sections, old_count) = (self.sections.clone(), old.elf_section_table().len());
        let mut table = header.e_shoff.get(LE);
        if sections.len() > old_count {
            let old_table =
                table..table + (old_count * size_of::<elf::SectionHeader64<LE>>()) as u64;
            let file_len = new.end();
            let mut end = if old_table.end == file_len {
                old_table.start
            } else {
                file_len
            };
            new.set(old_table, None);
            if let Some(pack) = self.pack_section.filter(|&index| index >= old_count) {
                let index = header.shstrndx(LE, old.data()).unwrap_or_default() as usize;
                let names = sections[index]
                    .header
                    .data(LE, old.data())
                    .unwrap_or_default();
                sections[pack].header.sh_name.set(LE, names.len() as u32);
                let names = [names, PACK_SECTION.as_bytes(), b"\0"].concat();
                new.put_bytes(end, &names);
                (sections[index].offset, sections[index].len) = (end, names.len() as u64);
                end += names.len() as u64;
            }
            table = end.next_multiple_of(8);
            new.set(end..table, None);
        }
        let section_headers = sections
            .iter()
            .map(|section| section.to_header(self.new_offset(section.offset)));
        new.put_bytes(
            table,
            object::bytes_of_slice(&Vec::from_iter(section_headers)),
        );
        let segment_headers = self
            .segments
            .iter()
            .map(|segment| segment.to_header(self.new_offset(segment.offset)));
        let segment_table = header.e_phoff.get(LE);
        new.put_bytes(
            segment_table,
            object::bytes_of_slice(&Vec::from_iter(segment_headers)),
        );

        header.e_phoff.set(LE, self.new_offset(segment_table));
        header.e_phnum.set(LE, self.segments.len() as u16);
        header.e_shoff.set(LE, self.new_offset(table));
        header.e_shnum.set(LE, sections.len() as u16);
        new.put_bytes(0, bytes_of(&header));
    }
}
