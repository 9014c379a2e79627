//! Encoding the planned blocks on all threads, checking each, and writing them in order.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use super::images::Images;
use super::layout::PlannedBlock;
use crate::codec::code::streams;
use crate::codec::zstd;
use crate::store::Level;
use crate::store::block::{self, Check, Codec, Decoded};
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
    let (next, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let threads = rayon::current_num_threads().min(plan.len());
    thread::scope(|scope| {
        // Blocks are begun in order, which a rayon iterator would not promise.
        let (sender, receiver) = mpsc::sync_channel(threads);
        for _ in 0..threads {
            let (sender, encoder, next, stop) = (sender.clone(), &encoder, &next, &stop);
            thread::Builder::new().spawn_scoped(scope, move || {
                while !stop.load(Ordering::Relaxed) {
                    let index = next.fetch_add(1, Ordering::Relaxed);
                    if index >= plan.len() || sender.send((index, encoder.encode(index))).is_err() {
                        break;
                    }
                }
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

    fn encode(&self, index: usize) -> Result<Encoded> {
        let planned = &self.plan[index];
        let bytes = self.images.gather(&planned.segments)?;
        let mut reference = Decoded::default();
        if let Some(index) = planned.reference {
            reference.bytes = self.images.gather(&self.plan[index].segments)?;
        }
        let (codec, stored) = self.compress(planned, &bytes, &reference)?;

        let reference = Arc::new(reference);
        let decoded = block::decode(codec, &stored, bytes.len(), &|| Ok(Arc::clone(&reference)));
        if !decoded.is_ok_and(|decoded| decoded.bytes == bytes) {
            return Err(Error::damaged(format!(
                "block {index} does not decode to what was encoded, which is a fault in kernpack: \
                 please report it, and pack at level `fast` meanwhile"
            )));
        }
        Ok(Encoded {
            codec,
            check: block::check_of(&stored),
            stored,
        })
    }

    fn compress(
        &self,
        planned: &PlannedBlock,
        bytes: &[u8],
        reference: &Decoded,
    ) -> Result<(Codec, Vec<u8>)> {
        let with_zstd = |level| {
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
            (Level::Fast, _) => with_zstd(FAST)?,
            (_, None) => with_zstd(zstd::STRONG)?,
            (_, Some(isa)) => (
                Codec::CodeStreams,
                streams::encode(bytes, &reference.bytes, isa)?,
            ),
        };
        if best.0 != Codec::Zstd && best.1.len() > bytes.len() / POOR_RATIO {
            best = std::cmp::min_by_key(with_zstd(zstd::STRONG)?, best, |choice| choice.1.len());
        }
        Ok(if best.1.len() < bytes.len() {
            best
        } else {
            (Codec::Stored, bytes.to_vec())
        })
    }
}
