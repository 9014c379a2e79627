//! Getting an image: its blocks are decoded side by side, or found in the cache, and then joined.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::block::{self, Decoded};
use super::cache::Cache;
use super::form::{self, Form};
use super::table::{Recipe, Table};
use crate::bytes::slice;
use crate::codec::rope::Rope;
use crate::{Error, ImageInfo, Result};

/// The most bytes of decoded blocks that a [`Store`] keeps for later images.
pub const CACHE_LIMIT: usize = 128 << 20;

/// A block that decodes to less is done sooner than a thread starts.
const MIN_LEN_FOR_THREAD: usize = 128 << 10;

const MAX_THREADS: usize = 16;

/// The most bytes that an image's blocks may add up to. One that is used over and over counts as
/// the length of its extents.
fn max_footprint(image_size: u64) -> u64 {
    4 * image_size + (128 << 20)
}

/// The blocks of an open pack. Any number of threads may use it at once.
pub struct Store {
    table: Table,
    sizes: Vec<u64>,
    /// For each block, whether more than one image may need it.
    shared: Vec<bool>,
    cache: Cache<Decoded>,
    threads: AtomicUsize,
    decoded_len: AtomicU64,
}

/// A block that an image needs, and what came of decoding it.
struct Job {
    block: usize,
    result: OnceLock<Result<Arc<Decoded>>>,
}

impl Store {
    /// Reads the block table of a pack with these images and `payload_len` bytes of blocks.
    pub fn parse(table: &[u8], images: &[ImageInfo], payload_len: u64) -> Result<Self> {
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
            sizes: images.iter().map(|image| image.size).collect(),
            shared,
            cache: Cache::new(table.blocks.len(), CACHE_LIMIT),
            table,
            threads: AtomicUsize::new(0),
            decoded_len: AtomicU64::new(0),
        })
    }

    /// Decodes an image. The hash of each block is checked first.
    pub fn image(&self, payload: &[u8], image: usize) -> Result<Vec<u8>> {
        let recipe = self
            .table
            .recipes
            .get(image)
            .ok_or_else(|| Error::usage("no such image"))?;
        let size = self.sizes[image];
        let jobs = self.jobs(recipe, size)?;
        let mut zeros = Vec::new();
        self.run(payload, &jobs, &mut || {
            // Mapping fresh pages takes as long as filling them, and need not wait for the blocks.
            if recipe.form == Form::Elf && size <= CACHE_LIMIT as u64 {
                zeros = form::zeroed(size).unwrap_or_default();
            }
        });

        let mut blocks = BTreeMap::new();
        for job in jobs {
            let result = job.result.into_inner();
            blocks.insert(
                job.block,
                result.unwrap_or_else(|| self.block(payload, job.block))?,
            );
        }
        let parts = std::array::from_fn(|part| {
            let extents = recipe.extents.iter().filter(|extent| extent.part == part);
            Rope::new(
                extents
                    .map(|extent| &blocks[&extent.block].bytes[extent.range.clone()])
                    .collect(),
            )
        });
        recipe.form.join(parts, size, zeros)
    }

    /// The images that need a block whose hash is wrong. Nothing is decoded.
    pub fn damaged_images(&self, payload: &[u8]) -> Vec<usize> {
        let mut damaged: Vec<bool> = Vec::new();
        for block in &self.table.blocks {
            let stored = payload.get(block.stored.start as usize..block.stored.end as usize);
            let is_intact = stored.is_some_and(|stored| block::check_of(stored) == block.check);
            damaged.push(!is_intact || block.reference.is_some_and(|it| damaged[it]));
        }
        let recipes = self.table.recipes.iter().enumerate();
        let hit = recipes.filter(|(_, recipe)| recipe.extents.iter().any(|it| damaged[it.block]));
        hit.map(|(image, _)| image).collect()
    }

    /// The blocks of an image and the references that they lack, references first.
    fn jobs(&self, recipe: &Recipe, size: u64) -> Result<Vec<Job>> {
        let mut own = BTreeMap::new();
        for extent in &recipe.extents {
            *own.entry(extent.block).or_insert(0) += extent.range.len() as u64;
        }
        let footprint = own
            .iter()
            .map(|(&block, &used)| used.max(self.table.blocks[block].len as u64));
        if footprint.sum::<u64>() > max_footprint(size) {
            return Err(Error::damaged(
                "the image's blocks are too long for its size",
            ));
        }

        let mut jobs = BTreeMap::new();
        for mut next in own.into_keys().map(Some) {
            while let Some(block) = next.filter(|block| !jobs.contains_key(block)) {
                let result = OnceLock::new();
                next = self.table.blocks[block].reference;
                if let Some(decoded) = self.cache.peek(block) {
                    self.keep(block, &decoded);
                    result.get_or_init(|| Ok(decoded));
                    next = None;
                }
                jobs.insert(block, Job { block, result });
            }
        }
        Ok(jobs.into_values().collect())
    }

    /// Does the jobs. If there are threads to spare, the calling one first does `meanwhile`.
    fn run(&self, payload: &[u8], jobs: &[Job], meanwhile: &mut dyn FnMut()) {
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
                if job
                    .result
                    .get_or_init(|| self.block(payload, job.block))
                    .is_err()
                {
                    next.store(jobs.len(), Ordering::Relaxed);
                }
            }
        };
        let is_long = |job: &&Job| {
            job.result.get().is_none() && self.table.blocks[job.block].len >= MIN_LEN_FOR_THREAD
        };
        let long_jobs = jobs.iter().filter(is_long).count();
        if long_jobs < 2 {
            return work();
        }
        thread::scope(|scope| {
            let spawn = |_: &usize| thread::Builder::new().spawn_scoped(scope, work).is_ok();
            if (0..long_jobs.min(self.threads() - 1))
                .take_while(spawn)
                .count()
                == long_jobs
            {
                meanwhile();
            }
            work();
        });
    }

    fn block(&self, payload: &[u8], index: usize) -> Result<Arc<Decoded>> {
        let decoded = self.cache.get(index, || {
            let block = &self.table.blocks[index];
            let stored = slice(
                payload,
                block.stored.start,
                block.stored.end - block.stored.start,
                "a block",
            )?;
            if block::check_of(stored) != block.check {
                return Err(Error::damaged(format!(
                    "block {index} is damaged: its hash does not match"
                )));
            }
            self.decoded_len
                .fetch_add(block.len as u64, Ordering::Relaxed);
            let reference = || {
                block
                    .reference
                    .map_or_else(|| Ok(Arc::default()), |r| self.block(payload, r))
            };
            block::decode(block.codec, stored, block.len, &reference)
                .map_err(|error| error.within(format_args!("block {index}")))
        })?;
        self.keep(index, &decoded);
        Ok(decoded)
    }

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
        // For each block, the stored bytes and the length of the extents that are left.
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

    /// The bytes of all blocks decoded so far. One that was decoded twice counts twice.
    pub fn decoded_len(&self) -> u64 {
        self.decoded_len.load(Ordering::Relaxed)
    }

    /// The bytes that are kept for later images: at most [`CACHE_LIMIT`].
    pub fn cached_len(&self) -> usize {
        self.cache.weight()
    }

    /// Frees the decoded blocks that are kept for later images.
    pub fn release(&self) {
        self.cache.clear();
    }
}
