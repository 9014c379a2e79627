//! The blocks of an open pack: decoding them, and keeping those that several images share.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::block;
use super::cache::{Cache, Contention};
use super::table::Table;
use crate::bytes::slice;
use crate::codec::Decoded;
use crate::{Error, Result};

/// The most bytes of decoded blocks that a [`Store`](super::Store) keeps for later images.
pub const CACHE_LIMIT: usize = 128 << 20;

/// Gives the bytes at an offset among a pack's blocks, from memory or from a file.
pub type ReadBlock<'a> = dyn Fn(u64, u64) -> Result<Cow<'a, [u8]>> + Sync + 'a;

/// Reads blocks from a payload that is in memory.
pub fn in_memory<'a>(payload: &'a [u8]) -> impl Fn(u64, u64) -> Result<Cow<'a, [u8]>> + Sync {
    |offset, len| slice(payload, offset, len, "a block").map(Cow::Borrowed)
}

pub(super) struct Shelf {
    pub(super) table: Table,
    /// For each block, whether more than one image may need it.
    shared: Vec<bool>,
    pub(super) cache: Cache<Decoded>,
    /// The bytes of all blocks decoded so far, for tests. One that was decoded twice counts twice.
    pub(super) decoded_len: AtomicU64,
}

impl Shelf {
    pub(super) fn new(table: Table) -> Self {
        let mut shared = vec![false; table.blocks.len()];
        let mut first_user = vec![None; table.blocks.len()];
        for (image, recipe) in table.recipes.iter().enumerate() {
            for extent in &recipe.extents {
                shared[extent.block] |= *first_user[extent.block].get_or_insert(image) != image;
            }
        }
        for reference in table.blocks.iter().filter_map(|block| block.reference) {
            shared[reference] = true;
        }
        Self {
            shared,
            cache: Cache::new(table.blocks.len(), CACHE_LIMIT, Contention::Repeat),
            table,
            decoded_len: AtomicU64::new(0),
        }
    }

    /// A block of which at least `len` bytes are decoded, if the cache has it.
    pub(super) fn cached(&self, block: usize, len: usize) -> Option<Arc<Decoded>> {
        let cached = self.cache.peek(block);
        cached
            .filter(|decoded| decoded.bytes.len() >= len)
            .inspect(|decoded| self.keep(block, decoded))
    }

    /// Decodes at least the first `len` bytes of a block. `reference` gets a whole block by its index.
    ///
    /// Many programs load only one of the modules in a block, so the first to need a block decodes no
    /// more than that. The second decodes all the rest.
    pub(super) fn block(
        &self,
        read: &ReadBlock<'_>,
        index: usize,
        len: usize,
        reference: &dyn Fn(usize) -> Result<Arc<Decoded>>,
    ) -> Result<Arc<Decoded>> {
        let block = &self.table.blocks[index];
        let reference = block::Reference {
            len: block
                .reference
                .map_or(0, |index| self.table.blocks[index].len),
            get: &|| {
                block
                    .reference
                    .map_or_else(|| Ok(Arc::default()), reference)
            },
        };
        let decode = |start: Option<&Decoded>| {
            let resumed = start.and_then(|start| {
                Some((
                    block::resume(start, block.len, &reference)?,
                    start.bytes.len(),
                ))
            });
            let (decoded, reused) = match resumed {
                Some(resumed) => resumed,
                None => {
                    let stored = self.stored(read, index)?;
                    (
                        block::decode(block.codec, &stored, block.len, len, &reference),
                        0,
                    )
                }
            };
            let decoded = decoded.map_err(|error| error.within(format_args!("block {index}")))?;
            let fresh = decoded.bytes.len() - reused;
            self.decoded_len.fetch_add(fresh as u64, Ordering::Relaxed);
            Ok(decoded)
        };
        let decoded = self
            .cache
            .get(index, |cached| cached.bytes.len() >= len, decode)?;
        self.keep(index, &decoded);
        Ok(decoded)
    }

    /// A block as it is stored, if its hash is right.
    fn stored<'a>(&self, read: &ReadBlock<'a>, index: usize) -> Result<Cow<'a, [u8]>> {
        let block = &self.table.blocks[index];
        let stored = read(block.stored.start, block.stored.end - block.stored.start)?;
        // A fuzzer could not get past the hash.
        if !cfg!(fuzzing) && block::check_of(&stored) != block.check {
            return Err(Error::damaged(format!(
                "block {index} is damaged: its hash does not match"
            )));
        }
        Ok(stored)
    }

    /// Caches a block if another image may need it.
    fn keep(&self, block: usize, decoded: &Arc<Decoded>) {
        if self.shared[block] {
            self.cache.keep(decoded, decoded.weight());
        }
    }
}
