//! Getting the planned blocks encoded on all threads, or from the cache, and writing them in order.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;

use super::compress::{self, Stored};
use super::images::Images;
use super::layout::PlannedBlock;
use super::memo::Slot;
use crate::store::block::{self, Codec};
use crate::store::cache::lock;
use crate::store::table::Block;
use crate::{Result, parallel};

/// A block of the plan, on its way to the pack.
enum Job {
    Encode(compress::Task),
    Cached(Stored),
}

/// Writes the blocks to `out`, and returns their entries for the table.
pub(super) fn blocks(
    plan: &[PlannedBlock],
    images: &Images<'_>,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Block>> {
    let writer = Mutex::new(BlockWriter {
        plan,
        out,
        written: Vec::new(),
        waiting: BTreeMap::new(),
        group: Vec::new(),
        len_left: plan.iter().map(|block| block.len as u64).sum(),
        size_left: images.entries.iter().map(|entry| entry.info.size).sum(),
    });
    let groups = plan.chunk_by(|a, b| a.family.group == b.family.group);
    let mut end = 0;
    let jobs = groups.flat_map(|group| {
        end += group.len();
        jobs_of_group(group, end - group.len(), images)
    });
    // Blocks are begun in order, so none waits for a reference that no thread has taken up.
    parallel::try_map(jobs.enumerate(), |(index, (job, ending))| {
        let stored = match job {
            Job::Encode(task) => task.encode(plan, index, images)?,
            Job::Cached(stored) => stored,
        };
        let mut writer = lock(&writer);
        images.source.progress(writer.progress(plan[index].len));
        writer.write(index, stored, ending)
    })?;
    Ok(std::mem::take(&mut lock(&writer).written))
}

/// What the writer does after a block.
enum Ending<'a> {
    /// Nothing, since the block came from the cache or there is no cache.
    Dropped,
    /// It holds on to the block, since more of its group will follow.
    Held,
    /// It puts the block's group into the cache.
    Remembered(Slot<'a>),
}

/// The jobs of a group whose first block has the index `first`. The cache holds whole groups.
fn jobs_of_group<'a>(
    group: &[PlannedBlock],
    first: usize,
    images: &Images<'a>,
) -> Vec<(Job, Ending<'a>)> {
    let reference = |block: &PlannedBlock| block.reference.map(|reference| reference - first);
    let identify = |block: &PlannedBlock| (images.identify(&block.segments), reference(block));
    let slot = images
        .memo
        .slot("blocks", || Vec::from_iter(group.iter().map(identify)));
    if let Some(cached) = slot
        .get::<Vec<Stored>>()
        .filter(|cached| cached.len() == group.len())
    {
        return Vec::from_iter(
            cached
                .into_iter()
                .map(|stored| (Job::Cached(stored), Ending::Dropped)),
        );
    }
    let tasks = compress::tasks(group, first, images.memo.level).into_iter();
    let ending = || images.memo.memory.map_or(Ending::Dropped, |_| Ending::Held);
    let mut jobs = Vec::from_iter(tasks.map(|task| (Job::Encode(task), ending())));
    jobs[group.len() - 1].1 = Ending::Remembered(slot);
    jobs
}

/// Takes encoded blocks in any order, and writes them in the order of the plan.
struct BlockWriter<'a> {
    plan: &'a [PlannedBlock],
    out: &'a mut (dyn Write + Send),
    written: Vec<Block>,
    /// The blocks that were done before an earlier one, by index.
    waiting: BTreeMap<usize, (Stored, Ending<'a>)>,
    /// The written blocks of a group that is not complete yet.
    group: Vec<Stored>,
    /// The length of the blocks that are not encoded yet.
    len_left: u64,
    /// The part of the images' size that has not been reported as progress yet.
    size_left: u64,
}

impl<'a> BlockWriter<'a> {
    fn write(&mut self, index: usize, stored: Stored, ending: Ending<'a>) -> Result<()> {
        self.waiting.insert(index, (stored, ending));
        while let Some((stored, ending)) = self.waiting.remove(&self.written.len()) {
            self.out.write_all(&stored.bytes)?;
            let planned = &self.plan[self.written.len()];
            let start = self.written.last().map_or(0, |last| last.stored.end);
            self.written.push(Block {
                codec: stored.codec,
                reference: planned.reference.filter(|_| stored.codec != Codec::STORED),
                len: planned.len,
                stored: start..start + stored.bytes.len() as u64,
                check: block::check_of(&stored.bytes),
            });
            match ending {
                Ending::Dropped => {}
                Ending::Held => self.group.push(stored),
                Ending::Remembered(slot) => {
                    self.group.push(stored);
                    slot.set(&std::mem::take(&mut self.group));
                }
            }
        }
        Ok(())
    }

    /// How many bytes of images a block of `len` bytes stands for. The results add up exactly.
    fn progress(&mut self, len: usize) -> u64 {
        let size = (u128::from(self.size_left) * len as u128 / u128::from(self.len_left)) as u64;
        self.size_left -= size;
        self.len_left -= len as u64;
        size
    }
}
