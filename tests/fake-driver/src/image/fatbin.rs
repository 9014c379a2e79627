//! Fatbins.

use super::{Input, number};
use crate::arch::{Arch, Kind, Suffix};

pub(super) const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();
const HEADER_SIZE: usize = 16;
const MIN_ENTRY_HEADER_SIZE: usize = 64;
const FLAGS_COMPRESSION: usize = 0xf000;
const FLAG_A: usize = 0x10_0000;
const FLAG_F: usize = 0x20_0000;

pub(crate) struct Entry {
    /// As the header has it. `None` for a kind that the driver skips, concatenated groups included.
    pub(crate) arch: Option<Arch>,
    /// `None` if compressed.
    pub(crate) payload: Option<Input>,
}

/// The length of the first fatbin: the driver looks no further.
pub(super) fn length<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> usize {
    HEADER_SIZE + number(prefix(HEADER_SIZE), 8, 8).unwrap_or(0)
}

pub(super) fn parse(fatbin: &[u8]) -> Option<Vec<Entry>> {
    let mut rest = fatbin.get(HEADER_SIZE..)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (header_size, payload_size) = (number(rest, 4, 4)?, number(rest, 8, 8)?);
        if header_size < MIN_ENTRY_HEADER_SIZE {
            return None;
        }
        let (sm, flags) = (number(rest, 28, 4)? as u32, number(rest, 40, 8)?);
        let kind = match number(rest, 0, 2)? {
            1 => Some(Kind::Ptx),
            2 => Some(Kind::Cubin),
            _ => None,
        };
        let suffix = match flags & (FLAG_A | FLAG_F) {
            0 => Suffix::None,
            FLAG_F => Suffix::F,
            _ => Suffix::A,
        };
        let payload;
        (payload, rest) = rest.get(header_size..)?.split_at_checked(payload_size)?;
        entries.push(Entry {
            arch: kind.map(|kind| Arch { kind, sm, suffix }),
            payload: (flags & FLAGS_COMPRESSION == 0).then(|| Input::from_slice(payload)),
        });
    }
    Some(entries)
}
