//! Decoding one image on several threads.
//!
//! The work has three stages. First the blocks are decoded side by side, or found in the cache.
//! Once those without code are there, one thread joins all of the image but its code. Then the
//! threads fill in the code, stretch by stretch.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use super::cache::lock;
use super::shelf::{ReadBlock, Shelf};
use super::table::{Extent, Recipe};
use crate::codec::Decoded;
use crate::codec::elf::{Stretch, part};
use crate::codec::rope::Rope;
use crate::{Error, Result};

/// A larger image gets memory only as it is filled, since its size may be a lie.
const MAX_SIZE_ON_TRUST: usize = 256 << 20;

struct Load<'a, 'p> {
    shelf: &'a Shelf,
    read: &'a ReadBlock<'p>,
    recipe: &'a Recipe,
    code: Jobs<'a>,
    data: Jobs<'a>,
}

/// A queue of the blocks that some extents need, references included. Any thread may take the next.
struct Jobs<'a> {
    extents: &'a [Extent],
    /// In ascending order of their blocks, so a reference comes before its users.
    jobs: Vec<Job>,
    next: AtomicUsize,
}

struct Job {
    block: usize,
    /// How many bytes from the block's start are needed.
    len: usize,
    result: OnceLock<Result<Arc<Decoded>>>,
}

/// Decodes the image of `recipe` into `out`, which holds zeros and has the image's size.
///
/// `threads` says how many threads may work. Finding that out takes time, so a small image does not ask.
pub(super) fn decode(
    shelf: &Shelf,
    read: &ReadBlock<'_>,
    recipe: &Recipe,
    threads: &dyn Fn() -> usize,
    out: &mut [u8],
) -> Result<()> {
    let code_extents = recipe
        .extents
        .partition_point(|extent| extent.part == part::CODE);
    let (code, data) = recipe.extents.split_at(code_extents);
    let load = Load {
        shelf,
        read,
        recipe,
        code: Jobs::new(shelf, code),
        data: Jobs::new(shelf, data),
    };
    let size = out.len();
    let workers = match load.code.long_ones() {
        0 => load.data.long_ones(),
        long_ones => long_ones + load.data.long_ones().max(1) + size / Stretch::LEN,
    };
    let helpers = if workers > 1 {
        workers.min(threads()) - 1
    } else {
        0
    };

    let (out, stretches, words) = (Mutex::new(out), OnceLock::new(), OnceLock::new());
    let join = || load.join(std::mem::take(&mut *lock(&out))).map(Mutex::new);
    let finish = || {
        let stretches = stretches.get_or_init(join).as_ref().map_err(Error::clone)?;
        load.work(&load.code);
        while let Some(mut stretch) = { lock(stretches).pop() } {
            if words.get().is_none() && helpers != 0 && size <= MAX_SIZE_ON_TRUST {
                stretch.touch();
            }
            let words = words.get_or_init(|| load.rope(&load.code, part::CODE));
            stretch.fill(words.as_ref().map_err(Error::clone)?)?;
        }
        Ok(())
    };
    // Code takes longest, so this thread starts on it at once. The first helper does the other parts.
    let work = |is_first_helper: bool| {
        if !is_first_helper {
            load.work(&load.code);
        }
        load.work(&load.data);
        finish()
    };
    thread::scope(|scope| {
        // If the system refuses a thread, the other threads do its work.
        let spawn = |helper| {
            thread::Builder::new()
                .spawn_scoped(scope, move || work(helper == 0))
                .ok()
        };
        let threads: Vec<_> = (0..helpers).filter_map(spawn).collect();
        // A scope waits only until each closure returns. Joining also waits until the thread has
        // exited, so that none runs this library's code after a `dlclose`.
        threads.into_iter().fold(work(false), |result, thread| {
            let of_thread = thread.join();
            result.and(of_thread.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}

impl<'a> Jobs<'a> {
    /// The jobs for the blocks of `extents`. A cached block is a job that is already done.
    fn new(shelf: &Shelf, extents: &'a [Extent]) -> Self {
        let mut lens = BTreeMap::new();
        for extent in extents {
            let len = lens.entry(extent.block).or_insert(0);
            *len = extent.range.end.max(*len);
        }
        let mut jobs = Vec::new();
        while let Some((block, len)) = lens.pop_last() {
            let cached = shelf.cached(block, len);
            if let (None, Some(reference)) = (&cached, shelf.table.blocks[block].reference) {
                lens.insert(reference, shelf.table.blocks[reference].len);
            }
            let result = cached.map(Ok).map_or_else(OnceLock::new, OnceLock::from);
            jobs.push(Job { block, len, result });
        }
        jobs.reverse();
        Self {
            extents,
            jobs,
            next: AtomicUsize::new(0),
        }
    }

    /// How many of the jobs are worth a thread.
    fn long_ones(&self) -> usize {
        /// A shorter block decodes in less time than it takes to start a thread.
        const MIN_LEN: usize = 128 << 10;
        let is_long = |job: &&Job| job.result.get().is_none() && job.len >= MIN_LEN;
        self.jobs.iter().filter(is_long).count()
    }
}

impl Load<'_, '_> {
    /// Makes the image from all parts but its code, and returns the stretches that lack code.
    fn join<'o>(&self, out: &'o mut [u8]) -> Result<Vec<Stretch<'o>>> {
        let mut parts: [Rope<'_>; part::COUNT] = Default::default();
        for (part, rope) in parts.iter_mut().enumerate() {
            *rope = self.rope(&self.data, part)?;
        }
        self.recipe.form.join(parts, out)
    }

    /// Does jobs until all are taken, or one has failed.
    fn work(&self, queue: &Jobs<'_>) {
        while let Some(job) = queue.jobs.get(queue.next.fetch_add(1, Ordering::Relaxed)) {
            if self.result(queue, job.block).is_err() {
                queue.next.store(queue.jobs.len(), Ordering::Relaxed);
            }
        }
    }

    /// The bytes of the extents that belong to `part`.
    fn rope<'j>(&self, queue: &'j Jobs<'_>, part: usize) -> Result<Rope<'j>> {
        let extents = queue.extents.iter().filter(|extent| extent.part == part);
        extents
            .map(|extent| Ok(&self.result(queue, extent.block)?.bytes[extent.range.clone()]))
            .collect()
    }

    /// The result of a block's job. This does the job, or waits for the thread that is doing it.
    fn result<'j>(&self, queue: &'j Jobs<'_>, block: usize) -> Result<&'j Arc<Decoded>> {
        let job = &queue.jobs[queue.jobs.partition_point(|job| job.block < block)];
        let reference = |reference| self.result(queue, reference).cloned();
        let decode = || self.shelf.block(self.read, block, job.len, &reference);
        job.result
            .get_or_init(decode)
            .as_ref()
            .map_err(Error::clone)
    }
}
