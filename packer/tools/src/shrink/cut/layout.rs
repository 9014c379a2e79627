//! Deciding where everything lies in the new file, and which bytes it loses.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kernpack_core::scan::linked::{LinkedFile, Pointer};
use kernpack_core::tree::Blob;
use kernpack_formats::fatbin::HEADER_LEN;
use kernpack_formats::fatbin::stub::{RuntimeId, Stub};
use object::{LittleEndian as LE, Object, ObjectSection, elf};

use super::PACK_SECTION;
use super::dynamic::DynamicEdits;
use super::headers::{SEGMENT_HEADER_LEN, Section, Segment, overlap};

/// The most sections that are split at a pinned fatbin. Each split takes one more segment.
const MAX_SPLITS: usize = 32;
const MIN_PAGES_FOR_SPLIT: u64 = 16;

/// The pack that a file is to get, in place of the one that it has.
pub(in crate::shrink) struct NewPack {
    pub(in crate::shrink) bytes: Blob,
    pub(in crate::shrink) runtime: RuntimeId,
    /// For each stub, the pointers that lead to it and the position of its module.
    pub(in crate::shrink) stubs: Vec<(Vec<Pointer>, u64)>,
    /// The positions, among the file's fatbins, of those that the stubs replace.
    pub(in crate::shrink) moved: BTreeSet<usize>,
}

/// Every decision about the new file.
pub(in crate::shrink) struct Cut<'a> {
    pub(super) file: &'a LinkedFile<'a>,
    pub(super) pack: Option<&'a NewPack>,
    pub(super) dynamic: Option<DynamicEdits>,
    pub(super) sections: Vec<Section>,
    pub(super) segments: Vec<Segment>,
    /// The section and the new address of each fatbin that stays, by its position in the file.
    pub(super) fatbins: BTreeMap<usize, (usize, u64)>,
    pub(super) pack_section: Option<usize>,
    pub(super) regions: Vec<Region>,
    /// The ranges of the old file that the new one lacks, in order.
    pub(super) dropped: Vec<Range<u64>>,
    /// The sections that have lost their place, and are yet to get another.
    pub(super) floating: BTreeSet<usize>,
    /// The largest size of page that the file can be mapped with. Only whole pages can be dropped.
    page: u64,
}

/// A range of the file that is laid out anew: a section of fatbins, and what an earlier cut put behind it.
pub(super) struct Region {
    pub(super) offsets: Range<u64>,
    /// The address of its start.
    address: u64,
    /// Where the part in use ends.
    used_to: u64,
}

impl Region {
    fn free(&self) -> u64 {
        self.offsets.end.saturating_sub(self.used_to)
    }

    /// Gives `section` the next free bytes, whether or not there are enough.
    fn place(&mut self, section: &mut Section) {
        let next = self.address + (self.used_to - self.offsets.start);
        section.address = next.next_multiple_of(section.align());
        section.offset = self.used_to + (section.address - next);
        self.used_to = section.offset + section.len;
    }
}

impl<'a> Cut<'a> {
    /// Lays out a file with this pack and this dynamic section, or says why that cannot be done.
    pub(in crate::shrink) fn plan(
        file: &'a LinkedFile<'a>,
        pack: Option<&'a NewPack>,
        dynamic: Option<DynamicEdits>,
    ) -> Result<Self, &'static str> {
        let segments = Segment::all(&file.elf);
        let header = file.elf.elf_header();
        // Old linkers align to 2 MiB, although x86-64 always maps files in small pages.
        let largest_page = if header.e_machine.get(LE) == elf::EM_X86_64 {
            4 << 10
        } else {
            64 << 10
        };
        let loads = segments.iter().filter(|segment| segment.is_load());
        let aligned_to = loads
            .map(|segment| segment.header.p_align.get(LE))
            .max()
            .unwrap_or(0);
        let page = aligned_to.clamp(4 << 10, largest_page);
        if !page.is_power_of_two() || !(1..0xfe00).contains(&header.e_shnum.get(LE)) {
            return Err("its ELF headers have unusual values");
        }
        let mut cut = Self {
            file,
            pack,
            dynamic,
            sections: Section::all(&file.elf),
            segments,
            fatbins: BTreeMap::new(),
            pack_section: None,
            regions: Vec::new(),
            dropped: Vec::new(),
            floating: BTreeSet::new(),
            page,
        };
        let compacted = cut.compact_fatbins();
        cut.find_regions(&compacted)?;
        let moves_dynamic = (cut.dynamic.as_ref())
            .is_some_and(|dynamic| dynamic.len() > cut.sections[dynamic.section.0].len);
        let cuts = cut
            .regions
            .iter()
            .filter(|region| region.free() >= cut.page)
            .count();
        cut.make_room_at_front(cuts as u64 + u64::from(moves_dynamic))?;
        let dynamic_segment = cut.place_floating_sections(moves_dynamic)?;
        cut.split_segments(dynamic_segment);
        Ok(cut)
    }

    /// How many bytes the file loses, less the few that its headers gain.
    pub(in crate::shrink) fn saving(&self) -> u64 {
        self.dropped
            .iter()
            .map(|range| range.end - range.start)
            .sum()
    }

    /// Moves the fatbins of each section together, and returns each such section with its old end.
    ///
    /// A section with much free space before a pinned fatbin is split there, since only the end of a
    /// section can be cut.
    fn compact_fatbins(&mut self) -> BTreeMap<usize, u64> {
        let mut old_ends = BTreeMap::new();
        let mut splits = 0;
        let numbered = Vec::from_iter(self.file.fatbins.iter().enumerate());
        for fatbins in numbered.chunk_by(|(_, a), (_, b)| a.section == b.section) {
            let mut index = fatbins[0].1.section.0;
            let old_end = self.sections[index].offsets().end;
            self.sections[index].len = 0;
            for &(position, fatbin) in fatbins {
                if self.pack.is_some_and(|pack| pack.moved.contains(&position)) {
                    continue;
                }
                let section = &self.sections[index];
                let next = section
                    .end()
                    .next_multiple_of(section.align())
                    .min(fatbin.address);
                if fatbin.is_pinned
                    && fatbin.address - next >= MIN_PAGES_FOR_SPLIT * self.page
                    && splits < MAX_SPLITS
                {
                    let (address, offset) = (fatbin.address, fatbin.range.start as u64);
                    let mut rest = Section {
                        address,
                        offset,
                        ..section.clone()
                    };
                    rest.header
                        .sh_addralign
                        .set(LE, section.align().min(1 << address.trailing_zeros()));
                    old_ends.insert(index, offset);
                    (index, splits) = (self.sections.len(), splits + 1);
                    self.sections.push(rest);
                }
                let address = if fatbin.is_pinned {
                    fatbin.address
                } else {
                    next
                };
                let section = &mut self.sections[index];
                section.len = address + fatbin.range.len() as u64 - section.address;
                self.fatbins.insert(position, (index, address));
            }
            old_ends.insert(index, old_end);
        }
        // Tools drop or misplace an empty section, so such a section gets an empty fatbin.
        for &index in old_ends.keys() {
            self.sections[index].len = self.sections[index].len.max(HEADER_LEN as u64);
        }
        old_ends
    }

    fn find_regions(&mut self, old_ends: &BTreeMap<usize, u64>) -> Result<(), &'static str> {
        let old_pack = self
            .file
            .elf
            .section_by_name(PACK_SECTION)
            .map(|section| section.index().0);
        if self.pack.is_some() && old_pack.is_none() {
            let &model = old_ends
                .keys()
                .next()
                .ok_or("it has no section of fatbins")?;
            self.sections.push(Section {
                len: 0,
                ..self.sections[model].clone()
            });
        }
        self.pack_section = self
            .pack
            .map(|_| old_pack.unwrap_or(self.sections.len() - 1));
        self.floating.extend(self.pack_section);
        for (&section, &old_end) in old_ends {
            self.add_region(section, self.sections[section].offsets().end, old_end)?;
        }
        let Some((pack, index)) = self.pack.zip(self.pack_section) else {
            return Ok(());
        };
        // `link` leaves the pack in a section that need not follow any fatbins.
        let offsets = self.sections[index].offsets();
        if !offsets.is_empty()
            && !self
                .regions
                .iter()
                .any(|region| overlap(&region.offsets, &offsets))
        {
            self.add_region(index, offsets.start, offsets.end)?;
        }
        self.sections[index].header.sh_addralign.set(LE, 8);
        self.sections[index].len = (pack.stubs.len() * Stub::LEN + pack.bytes.len()) as u64;
        Ok(())
    }

    /// Adds the region of a section that ended at `old_end`, with all that is free to move behind it.
    fn add_region(&mut self, index: usize, used_to: u64, old_end: u64) -> Result<(), &'static str> {
        let (start, address) = (self.sections[index].offset, self.sections[index].address);
        let segment = load_around(&self.segments, start)
            .map(|position| &self.segments[position])
            .filter(|segment| old_end <= segment.offsets().end)
            .ok_or("its GPU code lies outside its segments")?;
        let mut end = old_end;
        for (next, section) in self.sections_in(old_end..segment.offsets().end) {
            if !section.is_movable_table() && Some(next) != self.pack_section {
                break;
            }
            self.floating.insert(next);
            end = section.offsets().end;
        }
        let offsets = start..end;
        let is_shared =
            |segment: &Segment| !segment.is_load() && overlap(&segment.offsets(), &offsets);
        let is_foreign =
            |(other, _): &(usize, Section)| *other != index && !self.floating.contains(other);
        if self.segments.iter().any(is_shared)
            || self.sections_in(offsets.clone()).iter().any(is_foreign)
        {
            return Err("its GPU code shares its place with other parts of the file");
        }
        self.regions.push(Region {
            offsets,
            address,
            used_to,
        });
        Ok(())
    }

    /// The sections that have bytes in a range of the file, in order.
    pub(super) fn sections_in(&self, offsets: Range<u64>) -> Vec<(usize, Section)> {
        let mut found = Vec::from_iter(self.sections.iter().cloned().enumerate());
        found.retain(|(_, section)| overlap(&section.offsets(), &offsets));
        found.sort_by_key(|(_, section)| section.offset);
        found
    }

    /// Puts the pack and the tables into the emptiest region. Returns a segment for the dynamic section
    /// if that moves too, since it must be writable.
    fn place_floating_sections(
        &mut self,
        moves_dynamic: bool,
    ) -> Result<Option<Segment>, &'static str> {
        let region = self.regions.iter_mut().max_by_key(|region| region.free());
        let region = region.ok_or("it has no section of fatbins")?;
        let tables = self
            .floating
            .iter()
            .copied()
            .filter(|&index| Some(index) != self.pack_section);
        for index in self.pack_section.into_iter().chain(tables) {
            region.place(&mut self.sections[index]);
        }
        let (mut needed_to, mut dynamic_segment) = (region.used_to, None);
        if let Some(dynamic) = self.dynamic.as_ref().filter(|_| moves_dynamic) {
            let section = &mut self.sections[dynamic.section.0];
            section.len = dynamic.len();
            region.place(section);
            // Its bytes follow on in the file, but in memory it has pages of its own.
            section.address += self.page;
            needed_to = region.used_to + 2 * self.page;
            let mut segment = self.segments[0].clone();
            segment.header.p_type.set(LE, elf::PT_LOAD);
            segment.header.p_flags.set(LE, elf::PF_R | elf::PF_W);
            segment.header.p_align.set(LE, self.page);
            (segment.address, segment.offset) = (section.address, section.offset);
            segment.set_len(section.len);
            dynamic_segment = Some(segment);
        }
        match needed_to <= region.offsets.end {
            true => Ok(dynamic_segment),
            false => Err("its pack would be larger than the GPU code that it replaces"),
        }
    }

    /// Ends a segment in each region that has bytes to lose, and starts another behind that region.
    fn split_segments(&mut self, mut dynamic_segment: Option<Segment>) {
        self.regions.sort_by_key(|region| region.offsets.start);
        for region in &self.regions {
            let own_segment =
                dynamic_segment.take_if(|segment| region.offsets.contains(&segment.offset));
            let dropped = region.free() / self.page * self.page;
            let around = load_around(&self.segments, region.offsets.start);
            let Some(index) = around.filter(|_| dropped > 0 || own_segment.is_some()) else {
                continue;
            };
            let (first, mut rest) = (self.segments[index].clone(), self.segments[index].clone());
            let first_end = own_segment
                .as_ref()
                .map_or(region.used_to, |segment| segment.offset);
            self.segments[index].set_len(first_end - first.offset);
            let skipped = region.offsets.end - first.offset;
            (rest.address, rest.offset) = (first.address + skipped, first.offset + skipped);
            rest.file_len -= skipped;
            rest.memory_len = rest.memory_len.saturating_sub(skipped);
            let new = own_segment
                .into_iter()
                .chain((rest.memory_len > 0).then_some(rest));
            self.segments.splice(index + 1..index + 1, new);
            self.dropped.push(region.used_to..region.used_to + dropped);
        }

        // Behind a cut, offsets and addresses agree only within a page. The segments before it still
        // make the dynamic loader align the whole file as it did.
        let first_cut = self.dropped.first().map_or(u64::MAX, |range| range.start);
        for segment in self
            .segments
            .iter_mut()
            .filter(|segment| segment.is_load() && segment.offset >= first_cut)
        {
            segment
                .header
                .p_align
                .set(LE, segment.header.p_align.get(LE).min(self.page));
        }

        // The segments that only describe a part of the file follow that part.
        let (old_sections, count) = (Section::all(&self.file.elf), self.segments.len() as u64);
        for segment in self
            .segments
            .iter_mut()
            .filter(|segment| !segment.is_load())
        {
            let mut pairs = old_sections.iter().zip(&self.sections);
            let first =
                pairs.find(|(old, _)| old.offset == segment.offset && !old.offsets().is_empty());
            match (segment.kind(), first) {
                (elf::PT_PHDR, _) => segment.set_len(count * SEGMENT_HEADER_LEN),
                (
                    elf::PT_NOTE | elf::PT_GNU_PROPERTY | elf::PT_INTERP | elf::PT_DYNAMIC,
                    Some((old, new)),
                ) => {
                    (segment.address, segment.offset) = (new.address, new.offset);
                    if new.len != old.len {
                        segment.set_len(new.len);
                    }
                }
                _ => {}
            }
        }
    }
}

/// The position of the first loaded segment that has the byte at this offset.
fn load_around(segments: &[Segment], offset: u64) -> Option<usize> {
    let is_around = |segment: &Segment| segment.is_load() && segment.offsets().contains(&offset);
    segments.iter().position(is_around)
}
