//! Getting the images of an open pack.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::cache::Contention;
use super::shelf::{CACHE_LIMIT, ReadBlock, Shelf, in_memory};
use super::table::{Recipe, Table};
use super::{block, load};
use crate::codec::{Buffer, reserve};
use crate::image::{ImageEntry, UnknownFeature};
use crate::{Error, Result};

const MAX_THREADS: usize = 16;

/// The blocks of an open pack. Any number of threads may use it at once.
pub struct Store {
    pub(super) shelf: Shelf,
    sizes: Vec<u64>,
    threads: AtomicUsize,
}

impl Store {
    /// Reads the block table of a pack with these images and `payload_len` bytes of blocks.
    pub(crate) fn parse(table: &[u8], images: &[ImageEntry], payload_len: u64) -> Result<Self> {
        let table = Table::parse(table, images.len(), payload_len)?;
        Ok(Self {
            sizes: images.iter().map(|image| image.info.size).collect(),
            threads: AtomicUsize::new(0),
            shelf: Shelf::new(table),
        })
    }

    /// Decodes an image. The hash of each block is checked first.
    pub fn image(&self, payload: &[u8], image: usize) -> Result<Vec<u8>> {
        self.vec_from(&in_memory(payload), image)
    }

    /// Decodes an image from blocks that need not be in memory, straight into a `Vec`.
    pub fn vec_from(&self, read: &ReadBlock<'_>, image: usize) -> Result<Vec<u8>> {
        self.image_in(Buffer::on_heap, read, image).map(Vec::from)
    }

    /// Decodes an image from blocks that need not be in memory, into the memory that is quickest to fill.
    pub fn image_from(&self, read: &ReadBlock<'_>, image: usize) -> Result<Buffer> {
        self.image_in(Buffer::zeroed, read, image)
    }

    fn image_in(
        &self,
        allocate: fn(usize) -> Result<Buffer>,
        read: &ReadBlock<'_>,
        image: usize,
    ) -> Result<Buffer> {
        let recipe = self.checked(image)?;
        let mut bytes = allocate(self.sizes[image].try_into().unwrap_or(usize::MAX))?;
        load::decode(&self.shelf, read, recipe, &|| self.threads(), &mut bytes)?;
        Ok(bytes)
    }

    /// Decodes an image into `out`, which must hold zeros and have the image's size.
    pub fn decode_into(&self, read: &ReadBlock<'_>, image: usize, out: &mut [u8]) -> Result<()> {
        let recipe = self.checked(image)?;
        assert_eq!(out.len() as u64, self.sizes[image], "the room for an image");
        load::decode(&self.shelf, read, recipe, &|| self.threads(), out)
    }

    /// An image's recipe, unless it passes a limit or the memory that there is.
    fn checked(&self, image: usize) -> Result<&Recipe> {
        let recipe = self.shelf.table.recipes.get(image);
        let recipe = recipe.ok_or_else(|| Error::usage("no such image"))?;
        let footprint = self.shelf.table.check(recipe, self.sizes[image])?;
        if footprint > CACHE_LIMIT as u64 {
            // Fail now if there is not enough memory, and not after much of it has been filled.
            drop(black_box(reserve(footprint)?));
        }
        Ok(recipe)
    }

    /// For each image, the feature of a later release that keeps it from being decoded, if any.
    pub(crate) fn unknown_features(&self) -> impl Iterator<Item = Option<UnknownFeature>> {
        // Following every extent would slow opening, so it is skipped if all codecs are known.
        let mut blocks = self.shelf.table.blocks.iter();
        let has_new_codec = blocks.any(|block| !block.codec.is_known());
        self.shelf.table.recipes.iter().map(move |recipe| {
            let may_be_new = has_new_codec || !recipe.form.is_known();
            may_be_new
                .then(|| self.shelf.table.unknown_feature(recipe))
                .flatten()
        })
    }

    /// The images that need a block whose hash is wrong. Nothing is decoded.
    pub fn damaged_images(&self, payload: &[u8]) -> Vec<usize> {
        let mut damaged: Vec<bool> = Vec::new();
        for block in &self.shelf.table.blocks {
            let stored = payload.get(block.stored.start as usize..block.stored.end as usize);
            let is_intact = stored.is_some_and(|stored| block::check_of(stored) == block.check);
            damaged.push(!is_intact || block.reference.is_some_and(|reference| damaged[reference]));
        }
        let recipes = self.shelf.table.recipes.iter().enumerate();
        recipes
            .filter(|(_, recipe)| recipe.extents.iter().any(|extent| damaged[extent.block]))
            .map(|(image, _)| image)
            .collect()
    }

    fn threads(&self) -> usize {
        if self.threads.load(Ordering::Relaxed) == 0 {
            self.set_threads(thread::available_parallelism().map_or(1, usize::from));
        }
        self.threads.load(Ordering::Relaxed)
    }

    /// Sets how many threads decode one image, the caller's included. At first, one for each core.
    pub fn set_threads(&self, threads: usize) {
        self.threads
            .store(threads.clamp(1, MAX_THREADS), Ordering::Relaxed);
    }

    /// Each image's share of the blocks' stored bytes, for reports on what takes the space.
    ///
    /// A block is shared out by the lengths of the extents in it, so the shares add up to all blocks.
    pub fn stored_sizes(&self) -> Vec<u64> {
        let extents = || {
            self.shelf
                .table
                .recipes
                .iter()
                .flat_map(|recipe| &recipe.extents)
        };
        // For each block, the stored bytes that are not shared out yet, and the total length of the
        // extents that have not had their share.
        let mut left: Vec<(u64, u64)> = self
            .shelf
            .table
            .blocks
            .iter()
            .map(|block| (block.stored.end - block.stored.start, 0))
            .collect();
        for extent in extents() {
            left[extent.block].1 += extent.range.len() as u64;
        }
        let mut size_of = |recipe: &Recipe| {
            let shares = recipe.extents.iter().map(|extent| {
                let ((stored, used), len) = (&mut left[extent.block], extent.range.len() as u64);
                let share = (u128::from(*stored) * u128::from(len) / u128::from(*used)) as u64;
                (*stored, *used) = (*stored - share, *used - len);
                share
            });
            shares.sum()
        };
        self.shelf.table.recipes.iter().map(&mut size_of).collect()
    }

    /// Sets what a thread does that needs a block which another thread is decoding for another image.
    pub(crate) fn set_contention(&mut self, contention: Contention) {
        self.shelf.cache.contention = contention;
    }

    /// How much memory the decoded blocks take that are kept for later images.
    pub fn cached_len(&self) -> usize {
        self.shelf.cache.weight()
    }

    /// Frees the decoded blocks that are kept for later images.
    pub fn release(&self) {
        self.shelf.cache.clear();
    }
}
