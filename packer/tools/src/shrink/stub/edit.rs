//! Editing a copy of an ELF file, record by record.

use object::{Pod, bytes_of};

/// A copy of a file in which everything keeps its offset, so that a static library's index stays right.
///
/// The part to change is given as a reference into the original, which is how `object` returns it.
pub(super) struct EditedCopy<'a> {
    original: &'a [u8],
    pub(super) bytes: Vec<u8>,
}

impl<'a> EditedCopy<'a> {
    pub(super) fn of(original: &'a [u8]) -> Self {
        Self {
            original,
            bytes: original.to_vec(),
        }
    }

    /// Writes `bytes` where `part` of the original starts. Panics if that is no part of the original.
    pub(super) fn overwrite(&mut self, part: &[u8], bytes: &[u8]) {
        let offset = part.as_ptr().addr() - self.original.as_ptr().addr();
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Changes a header, symbol or relocation of the original.
    pub(super) fn edit<T: Pod>(&mut self, record: &T, change: impl FnOnce(&mut T)) {
        let mut changed = *record;
        change(&mut changed);
        self.overwrite(bytes_of(record), bytes_of(&changed));
    }
}
