//! Making room at the front of a file, for more segments and for longer dynamic strings.
//!
//! Linkers put the table of segments first, and behind it a run of notes and of tables for the dynamic
//! loader. That run is packed anew, and its smallest tables leave it until the rest fits.

use object::{LittleEndian as LE, elf};

use super::headers::{SEGMENT_HEADER_LEN, Section};
use super::layout::Cut;

const NO_ROOM: &str = "its table of segments has no room to grow";

impl Cut<'_> {
    /// Makes room for `count` more segments, and gives the dynamic strings their new length.
    pub(super) fn make_room_at_front(&mut self, count: u64) -> Result<(), &'static str> {
        let table = self.file.elf.elf_header().e_phoff.get(LE);
        let old_end = table + self.segments.len() as u64 * SEGMENT_HEADER_LEN;
        let start = old_end + count * SEGMENT_HEADER_LEN;
        let (mut run, limit) = self.run_behind(old_end);
        let has_room = start <= run.first().map_or(limit, |(_, first)| first.offset);

        let mut has_grown = false;
        if let Some(dynamic) = &self.dynamic {
            let (strings, len) = (dynamic.strings_section.0, dynamic.strings.len() as u64);
            let is_longer = len > self.sections[strings].len;
            self.sections[strings].len = len;
            match run.iter_mut().find(|(index, _)| *index == strings) {
                Some((_, section)) => (section.len, has_grown) = (len, is_longer),
                None if is_longer && !self.grow_at_end(strings) => {
                    _ = self.floating.insert(strings)
                }
                None => {}
            }
        }
        if (count == 0 || has_room) && !has_grown {
            return Ok(());
        }

        loop {
            let (packed, end) = packed_from(start, &run);
            if end <= limit {
                packed
                    .into_iter()
                    .for_each(|(index, section)| self.sections[index] = section);
                return Ok(());
            }
            // Notes stay, since debuggers look for the build's id in the first page of a core's file.
            let tables = (0..run.len()).filter(|&position| run[position].1.is_movable_table());
            let cost = |&position: &usize| (run[position].1.len < end - limit, run[position].1.len);
            let (index, _) = run.remove(tables.min_by_key(cost).ok_or(NO_ROOM)?);
            self.floating.insert(index);
        }
    }

    /// Lengthens the last segment for a section that has grown at the very end of the file, if this one
    /// has. patchelf puts the dynamic strings there, and they can take megabytes.
    fn grow_at_end(&mut self, index: usize) -> bool {
        let (section, file_len) = (&self.sections[index], self.file.bytes.len() as u64);
        let old_end = section.offset + section.header.sh_size.get(LE);
        let loads = self.segments.iter_mut().filter(|segment| segment.is_load());
        let last = loads.max_by_key(|load| load.address).filter(|last| {
            old_end <= last.offsets().end
                && last.offsets().end == file_len
                && last.memory_len == last.file_len
        });
        // Only padding may follow the section.
        let grows = last.filter(|last| last.offset <= section.offset && file_len - old_end < 8);
        let grows = grows.filter(|_| !self.floating.contains(&index));
        grows
            .map(|last| last.set_len(section.offsets().end.max(file_len) - last.offset))
            .is_some()
    }

    /// The sections from this offset on that may shift, and the offset that they may reach.
    fn run_behind(&self, offset: u64) -> (Vec<(usize, Section)>, u64) {
        let mut loads = self.segments.iter().filter(|segment| segment.is_load());
        let around = loads.find(|load| (load.offset..=load.offsets().end).contains(&offset));
        let regions = self
            .regions
            .iter()
            .map(|region| region.offsets.start)
            .filter(|&start| start >= offset);
        let end = regions.fold(around.map_or(offset, |load| load.offsets().end), u64::min);

        let is_interpreter = |section: &Section| {
            let mut segments = self.segments.iter();
            segments
                .any(|segment| segment.kind() == elf::PT_INTERP && segment.offset == section.offset)
        };
        let may_shift = |section: &Section| {
            section.kind() == elf::SHT_NOTE
                || is_interpreter(section)
                || (section.is_movable_table() && self.dynamic.is_some())
        };
        let mut run = self.sections_in(offset..end);
        let fixed = run.iter().position(|(_, section)| !may_shift(section));
        let limit = fixed.map_or(end, |fixed| run[fixed].1.offset);
        run.truncate(fixed.unwrap_or(run.len()));
        (run, limit)
    }
}

/// The sections back to back from `start` on, and where they then end.
fn packed_from(start: u64, run: &[(usize, Section)]) -> (Vec<(usize, Section)>, u64) {
    let (mut packed, mut end) = (run.to_vec(), start);
    for (_, section) in &mut packed {
        // Shifting by whole words keeps together the notes that share a segment.
        let offset =
            end + section.offset.wrapping_sub(end) % section.align().max(8).next_power_of_two();
        section.address = section
            .address
            .wrapping_add(offset)
            .wrapping_sub(section.offset);
        section.offset = offset;
        end = offset + section.len;
    }
    (packed, end)
}
