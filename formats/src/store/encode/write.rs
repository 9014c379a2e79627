//! Encoding the planned blocks on all threads, checking each, and writing them in order.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use super::images::Images;
use super::layout::PlannedBlock;
use crate::codec::code::{modelled, streams};
use crate::codec::{Buffer, Decoded, Learnt, zstd};
use crate::store::Level;
use crate::store::block::{self, Check, Codec};
use crate::store::cache::lock;
use crate::store::table::Block;
use crate::{Error, Result};

/// The zstd level of [`Level::Fast`].
const FAST: i32 = 5;

/// Plain zstd is tried as well where a codec leaves more than one part in this many.
const POOR_RATIO: usize = 5;

struct Encoded {
    codec: Codec,
    stored: Vec<u8>,
    check: Check,
}

/// A block to encode. Its model starts from what its reference's has learnt.
struct Task {
    index: usize,
    inheritance: Option<mpsc::Receiver<Arc<Option<Learnt>>>>,
    heirs: Vec<mpsc::Sender<Arc<Option<Learnt>>>>,
}

fn tasks(plan: &[PlannedBlock], level: Level) -> Vec<Task> {
    let mut tasks: Vec<Task> = Vec::new();
    for (index, block) in plan.iter().enumerate() {
        let inheritance = block
            .reference
            .filter(|_| level == Level::Max && block.isa.is_some())
            .map(|reference| {
                let (sender, receiver) = mpsc::channel();
                tasks[reference].heirs.push(sender);
                receiver
            });
        tasks.push(Task {
            index,
            inheritance,
            heirs: Vec::new(),
        });
    }
    tasks
}

struct Encoder<'a> {
    plan: &'a [PlannedBlock],
    images: &'a Images<'a>,
    level: Level,
}

/// Writes the blocks to `out`, and returns their entries for the table.
pub(super) fn blocks(
    plan: &[PlannedBlock],
    images: &Images<'_>,
    level: Level,
    out: &mut dyn Write,
) -> Result<Vec<Block>> {
    let encoder = Encoder {
        plan,
        images,
        level,
    };
    let (tasks, stop) = (
        Mutex::new(tasks(plan, level).into_iter()),
        AtomicBool::new(false),
    );
    let next = || {
        lock(&tasks)
            .next()
            .filter(|_| !stop.load(Ordering::Relaxed))
    };
    let threads = rayon::current_num_threads().min(plan.len());
    thread::scope(|scope| {
        // Blocks are begun in order, so none waits for a reference that no thread has taken up.
        let (sender, receiver) = mpsc::sync_channel(threads);
        for _ in 0..threads {
            let (sender, encoder) = (sender.clone(), &encoder);
            thread::Builder::new().spawn_scoped(scope, move || {
                // A task outlives its result, so that its own error arrives before its heirs'.
                while let Some(task) = next()
                    && sender.send((task.index, encoder.encode(&task))).is_ok()
                {}
            })?;
        }
        drop(sender);
        let written = encoder.write(receiver, out);
        stop.store(true, Ordering::Relaxed);
        written
    })
}

impl Encoder<'_> {
    fn write(
        &self,
        encoded: mpsc::Receiver<(usize, Result<Encoded>)>,
        out: &mut dyn Write,
    ) -> Result<Vec<Block>> {
        let mut len_left: u64 = self.plan.iter().map(|block| block.len as u64).sum();
        let mut size_left = self.images.total_size();
        let (mut blocks, mut waiting, mut end) = (Vec::new(), BTreeMap::new(), 0);
        for (index, block) in encoded {
            waiting.insert(index, block?);
            let len = self.plan[index].len as u64;
            let size = (u128::from(size_left) * u128::from(len) / u128::from(len_left)) as u64;
            (size_left, len_left) = (size_left - size, len_left - len);
            self.images.source.progress(size);

            while let Some(Encoded {
                codec,
                stored,
                check,
            }) = waiting.remove(&blocks.len())
            {
                out.write_all(&stored)?;
                let planned = &self.plan[blocks.len()];
                let start = end;
                end += stored.len() as u64;
                let reference = planned.reference.filter(|_| codec != Codec::Stored);
                blocks.push(Block {
                    codec,
                    reference,
                    len: planned.len,
                    stored: start..end,
                    check,
                });
            }
        }
        Ok(blocks)
    }

    fn encode(&self, task: &Task) -> Result<Encoded> {
        let (index, planned) = (task.index, &self.plan[task.index]);
        let bytes = self.images.gather(&planned.segments)?;
        let mut reference = Decoded::default();
        if let Some(index) = planned.reference {
            reference.bytes = Buffer::Heap(self.images.gather(&self.plan[index].segments)?);
        }
        let (codec, stored) = self.compress(task, &bytes, &mut reference)?;

        let reference = Arc::new(reference);
        let decoded = block::decode(codec, &stored, bytes.len(), &|| Ok(Arc::clone(&reference)));
        let decoded = decoded.ok().filter(|decoded| *decoded.bytes == *bytes).ok_or_else(|| {
            Error::damaged(format!(
                "block {index} does not decode to what was encoded, which is a fault in kernpack: \
                 please report it, and pack at level `fast` meanwhile"
            ))
        })?;
        let learnt = Arc::new(decoded.learnt);
        for heir in &task.heirs {
            // An heir is gone only if packing has failed.
            _ = heir.send(Arc::clone(&learnt));
        }
        Ok(Encoded {
            codec,
            check: block::check_of(&stored),
            stored,
        })
    }

    fn compress(
        &self,
        task: &Task,
        bytes: &[u8],
        reference: &mut Decoded,
    ) -> Result<(Codec, Vec<u8>)> {
        let planned = &self.plan[task.index];
        let with_zstd = |level, reference: &Decoded| {
            let mut rest = bytes;
            let parts = planned.segments.chunk_by(|a, b| a.part == b.part);
            let lens =
                parts.map(|segments| segments.iter().map(|segment| segment.range.len()).sum());
            let runs: Vec<&[u8]> = lens
                .filter_map(|len: usize| rest.split_off(..len))
                .collect();
            zstd::encode(&runs, &reference.bytes, level).map(|stored| (Codec::Zstd, stored))
        };
        let mut best = match (self.level, planned.isa) {
            (Level::None, _) => return Ok((Codec::Stored, bytes.to_vec())),
            (Level::Fast, _) => with_zstd(FAST, reference)?,
            (_, None) => with_zstd(zstd::STRONG, reference)?,
            (Level::Default, Some(isa)) => (
                Codec::CodeStreams,
                streams::encode(bytes, &reference.bytes, isa)?,
            ),
            (Level::Max, Some(isa)) => {
                let parse = modelled::Parse::of(bytes, &reference.bytes, isa);
                reference.learnt = task.inherit()?;
                (Codec::CodeModel, parse.encode(bytes, reference))
            }
        };
        if best.0 != Codec::Zstd && best.1.len() > bytes.len() / POOR_RATIO {
            best = std::cmp::min_by_key(with_zstd(zstd::STRONG, reference)?, best, |choice| {
                choice.1.len()
            });
        }
        Ok(if best.1.len() < bytes.len() {
            best
        } else {
            (Codec::Stored, bytes.to_vec())
        })
    }
}

impl Task {
    /// Waits until the reference is encoded.
    fn inherit(&self) -> Result<Option<Learnt>> {
        let Some(inheritance) = &self.inheritance else {
            return Ok(None);
        };
        let learnt = inheritance
            .recv()
            .map_err(|_| Error::damaged("a block's reference was not encoded"))?;
        Ok(Arc::unwrap_or_clone(learnt))
    }
}
