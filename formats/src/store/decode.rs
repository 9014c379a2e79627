//! Getting an image: its blocks are decoded side by side, or found in the cache, and then joined.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::block;
use super::cache::{Cache, Contention};
use super::table::{Extent, Recipe, Table};
use crate::bytes::slice;
use crate::codec::elf::part;
use crate::codec::rope::Rope;
use crate::codec::{Decoded, reserve};
use crate::image::{ImageEntry, UnknownFeature};
use crate::{Error, Result};

/// The most bytes of decoded blocks that a [`Store`] keeps for later images.
pub const CACHE_LIMIT: usize = 128 << 20;

/// A shorter block decodes in less time than it takes to start a thread.
const MIN_LEN_FOR_THREAD: usize = 128 << 10;

/// A larger image is allocated only after its code has been decoded, since its size may be a lie.
const MAX_SIZE_ON_TRUST: u64 = 32 << 20;

const MAX_THREADS: usize = 16;

/// Gives the bytes at an offset among a pack's blocks, from memory or from a file.
pub type ReadBlock<'a> = dyn Fn(u64, u64) -> Result<Cow<'a, [u8]>> + Sync + 'a;

/// The blocks of an open pack. Any number of threads may use it at once.
pub struct Store {
    pub(super) table: Table,
    sizes: Vec<u64>,
    /// For each block, whether more than one image may need it.
    shared: Vec<bool>,
    pub(super) cache: Cache<Decoded>,
    threads: AtomicUsize,
    /// The bytes of all blocks decoded so far, for tests. One that was decoded twice counts twice.
    pub(super) decoded_len: AtomicU64,
}

/// A queue of the blocks that an image needs, references included. Any thread may take the next.
struct Jobs {
    /// Each block's index and result, in ascending order, so a reference comes before its users.
    blocks: Vec<(usize, OnceLock<Result<Arc<Decoded>>>)>,
    next: AtomicUsize,
}

impl Store {
    /// Reads the block table of a pack with these images and `payload_len` bytes of blocks.
    pub(crate) fn parse(table: &[u8], images: &[ImageEntry], payload_len: u64) -> Result<Self> {
        let table = Table::parse(table, images.len(), payload_len)?;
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
        Ok(Self {
            sizes: images.iter().map(|image| image.info.size).collect(),
            shared,
            cache: Cache::new(table.blocks.len(), CACHE_LIMIT, Contention::Repeat),
            table,
            threads: AtomicUsize::new(0),
            decoded_len: AtomicU64::new(0),
        })
    }

    /// Decodes an image. The hash of each block is checked first.
    pub fn image(&self, payload: &[u8], image: usize) -> Result<Vec<u8>> {
        let read = |offset, len| slice(payload, offset, len, "a block").map(Cow::Borrowed);
        self.image_from(&read, image)
    }

    /// Decodes an image from blocks that need not be in memory. `payload` takes an offset and a length.
    pub fn image_from(&self, payload: &ReadBlock<'_>, image: usize) -> Result<Vec<u8>> {
        let recipe = self
            .table
            .recipes
            .get(image)
            .ok_or_else(|| Error::usage("no such image"))?;
        let size = self.sizes[image];
        let footprint = self.table.check(recipe, size)?;
        if footprint > CACHE_LIMIT as u64 {
            // Fail now if there is not enough memory, and not after much of it has been filled.
            drop(black_box(reserve(footprint)?));
        }
        let (code, data) = recipe.extents.split_at(
            recipe
                .extents
                .partition_point(|extent| extent.part == part::CODE),
        );
        let (code_jobs, data_jobs) = (self.jobs(code), self.jobs(data));

        // Helpers start on the code, while this thread puts the rest of the image together.
        let helpers = self.long_jobs(&code_jobs) + self.long_jobs(&data_jobs).saturating_sub(1);
        let help = || {
            self.work(payload, &code_jobs);
            self.work(payload, &data_jobs);
        };
        let join = || {
            if size > MAX_SIZE_ON_TRUST {
                self.rope(payload, &code_jobs, code, part::CODE)?;
            }
            let mut parts: [Rope<'_>; part::COUNT] = Default::default();
            for (part, rope) in parts.iter_mut().enumerate() {
                *rope = self.rope(payload, &data_jobs, data, part)?;
            }
            let frame = recipe.form.join(parts, size)?;
            frame.finish(self.rope(payload, &code_jobs, code, part::CODE)?)
        };
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for _ in (0..helpers).take_while(|&helper| helper + 1 < self.threads()) {
                // If the system refuses a thread, the other threads do its work.
                threads.extend(thread::Builder::new().spawn_scoped(scope, help).ok());
            }
            let image = join();
            // A scope waits only until each closure returns. Joining also waits until the thread has
            // exited, so that none runs this library's code after a `dlclose`.
            threads.into_iter().for_each(|thread| _ = thread.join());
            image
        })
    }

    /// For each image, the feature of a later release that keeps it from being decoded, if any.
    pub(crate) fn unknown_features(&self) -> impl Iterator<Item = Option<UnknownFeature>> {
        // Following every extent would slow opening, so it is skipped if all codecs are known.
        let mut blocks = self.table.blocks.iter();
        let has_new_codec = blocks.any(|block| !block.codec.is_known());
        self.table.recipes.iter().map(move |recipe| {
            let may_be_new = has_new_codec || !recipe.form.is_known();
            may_be_new
                .then(|| self.table.unknown_feature(recipe))
                .flatten()
        })
    }

    /// The images that need a block whose hash is wrong. Nothing is decoded.
    pub fn damaged_images(&self, payload: &[u8]) -> Vec<usize> {
        let mut damaged: Vec<bool> = Vec::new();
        for block in &self.table.blocks {
            let stored = payload.get(block.stored.start as usize..block.stored.end as usize);
            let is_intact = stored.is_some_and(|stored| block::check_of(stored) == block.check);
            damaged.push(!is_intact || block.reference.is_some_and(|reference| damaged[reference]));
        }
        let recipes = self.table.recipes.iter().enumerate();
        recipes
            .filter(|(_, recipe)| recipe.extents.iter().any(|extent| damaged[extent.block]))
            .map(|(image, _)| image)
            .collect()
    }

    /// The jobs for the blocks of `extents`. A cached block is a job that is already done.
    fn jobs(&self, extents: &[Extent]) -> Jobs {
        let mut needed = BTreeMap::new();
        for mut next in extents.iter().map(|extent| Some(extent.block)) {
            while let Some(block) = next.filter(|block| !needed.contains_key(block)) {
                // A cached block's reference gets no job.
                let cached = self
                    .cache
                    .peek(block)
                    .inspect(|decoded| self.keep(block, decoded));
                next = self.table.blocks[block]
                    .reference
                    .filter(|_| cached.is_none());
                needed.insert(
                    block,
                    cached.map(Ok).map_or_else(OnceLock::new, OnceLock::from),
                );
            }
        }
        Jobs {
            blocks: needed.into_iter().collect(),
            next: AtomicUsize::new(0),
        }
    }

    /// How many of the jobs are worth a thread.
    fn long_jobs(&self, jobs: &Jobs) -> usize {
        let left = jobs
            .blocks
            .iter()
            .filter(|(_, result)| result.get().is_none());
        left.filter(|&&(block, _)| self.table.blocks[block].len >= MIN_LEN_FOR_THREAD)
            .count()
    }

    /// Does jobs until all are taken, or one has failed.
    fn work(&self, payload: &ReadBlock<'_>, jobs: &Jobs) {
        while let Some(&(block, _)) = jobs.blocks.get(jobs.next.fetch_add(1, Ordering::Relaxed)) {
            if self.finish(payload, jobs, block).is_err() {
                jobs.next.store(jobs.blocks.len(), Ordering::Relaxed);
            }
        }
    }

    /// Helps with the jobs of `extents`, and returns the bytes of those that belong to `part`.
    fn rope<'a>(
        &self,
        payload: &ReadBlock<'_>,
        jobs: &'a Jobs,
        extents: &[Extent],
        part: usize,
    ) -> Result<Rope<'a>> {
        self.work(payload, jobs);
        let pieces = extents
            .iter()
            .filter(|extent| extent.part == part)
            .map(|extent| {
                Ok(&self.finish(payload, jobs, extent.block)?.bytes[extent.range.clone()])
            });
        pieces.collect::<Result<_>>().map(Rope::new)
    }

    /// The result of a block's job. This does the job, or waits for the helper that is doing it.
    fn finish<'a>(
        &self,
        payload: &ReadBlock<'_>,
        jobs: &'a Jobs,
        block: usize,
    ) -> Result<&'a Arc<Decoded>> {
        let (_, result) = &jobs.blocks[jobs.blocks.partition_point(|job| job.0 < block)];
        let result = result.get_or_init(|| self.block(payload, jobs, block));
        result.as_ref().map_err(Error::clone)
    }

    /// A decoded block, from the cache if possible.
    fn block(&self, payload: &ReadBlock<'_>, jobs: &Jobs, index: usize) -> Result<Arc<Decoded>> {
        let decoded = self.cache.get(index, || {
            let block = &self.table.blocks[index];
            let stored = &*payload(block.stored.start, block.stored.end - block.stored.start)?;
            // A fuzzer could not get past the hash.
            if !cfg!(fuzzing) && block::check_of(stored) != block.check {
                return Err(Error::damaged(format!(
                    "block {index} is damaged: its hash does not match"
                )));
            }
            self.decoded_len
                .fetch_add(block.len as u64, Ordering::Relaxed);
            let reference = || {
                block.reference.map_or_else(
                    || Ok(Arc::default()),
                    |reference| self.finish(payload, jobs, reference).cloned(),
                )
            };
            block::decode(block.codec, stored, block.len, &reference)
                .map_err(|error| error.within(format_args!("block {index}")))
        })?;
        self.keep(index, &decoded);
        Ok(decoded)
    }

    /// Caches a block if another image may need it.
    fn keep(&self, block: usize, decoded: &Arc<Decoded>) {
        if self.shared[block] {
            self.cache.keep(decoded, decoded.weight());
        }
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
        let extents = || self.table.recipes.iter().flat_map(|recipe| &recipe.extents);
        // For each block, the stored bytes that are not shared out yet, and the total length of the
        // extents that have not had their share.
        let mut left: Vec<(u64, u64)> = self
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
        self.table.recipes.iter().map(&mut size_of).collect()
    }

    /// Sets what a thread does that needs a block which another thread is decoding for another image.
    pub(crate) fn set_contention(&mut self, contention: Contention) {
        self.cache.contention = contention;
    }

    /// How much memory the decoded blocks take that are kept for later images.
    pub fn cached_len(&self) -> usize {
        self.cache.weight()
    }

    /// Frees the decoded blocks that are kept for later images.
    pub fn release(&self) {
        self.cache.clear();
    }
}
