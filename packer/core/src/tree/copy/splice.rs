//! The edits to the entries of one folder or archive.

use std::collections::BTreeMap;

use memchr::memmem;

use super::changes::{Companion, Edit};
use super::companions::Addition;

/// What the writer of a folder or an archive has to do.
#[derive(Default)]
pub(super) struct Splice {
    /// By the entry's position.
    pub(super) edits: BTreeMap<usize, Edit>,
    /// What the new bytes of an entry need beside them, until `additions` has been worked out.
    pub(super) companions: BTreeMap<usize, Companion>,
    /// The new files, by their paths.
    pub(super) additions: BTreeMap<Vec<u8>, Addition>,
    /// The new digest for each old one, in hex. The blobs of an image are named after theirs.
    pub(super) digests: BTreeMap<String, String>,
}

impl Splice {
    /// The new files that follow the entry at this position, with their paths.
    pub(super) fn additions_beside(
        &self,
        position: usize,
    ) -> impl Iterator<Item = (&Vec<u8>, &Addition)> {
        self.additions
            .iter()
            .filter(move |(_, addition)| addition.beside == position)
    }

    /// A name, a header or a text, with each old digest in it replaced. Its length stays the same.
    pub(super) fn with_new_digests(&self, bytes: &[u8]) -> Vec<u8> {
        let mut changed = bytes.to_vec();
        for (old, new) in &self.digests {
            for offset in memmem::find_iter(bytes, old) {
                changed[offset..][..new.len()].copy_from_slice(new.as_bytes());
            }
        }
        changed
    }
}
