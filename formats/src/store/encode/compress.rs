//! Encoding one block with the codec of its level, and checking that it decodes.

use std::sync::{Arc, mpsc};

use super::images::Images;
use super::layout::PlannedBlock;
use super::memo::Record;
use crate::bytes::Cursor;
use crate::codec::code::search::Effort;
use crate::codec::code::{modelled, streams};
use crate::codec::elf::part;
use crate::codec::{Buffer, Decoded, Learnt, zstd};
use crate::store::Level;
use crate::store::block::{self, Codec};
use crate::{Error, Result};

/// Plain zstd is tried as well if the codec for machine code compresses by less than this ratio.
const POOR_RATIO: usize = 5;

/// A block as it is stored.
pub(super) struct Stored {
    pub(super) codec: Codec,
    pub(super) bytes: Box<[u8]>,
}

impl Record for Stored {
    fn put(&self, out: &mut Vec<u8>) {
        self.codec.0.put(out);
        self.bytes.put(out);
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        Record::take(input).map(|(codec, bytes)| Self {
            codec: Codec(codec),
            bytes,
        })
    }
}

/// A block to encode. At [`Level::Max`], a block of code starts from what the mixer has learnt
/// from its reference, so it has to wait for that block's task.
pub(super) struct Task {
    from_reference: Option<mpsc::Receiver<Arc<Option<Learnt>>>>,
    /// A channel to each block whose reference this is.
    to_dependents: Vec<mpsc::Sender<Arc<Option<Learnt>>>>,
}

/// The tasks of a group whose first block has the index `first`.
pub(super) fn tasks(group: &[PlannedBlock], first: usize, level: Level) -> Vec<Task> {
    let mut tasks: Vec<Task> = Vec::new();
    for block in group {
        let is_modelled = level == Level::Max && block.isa.is_some();
        let from_reference = block.reference.filter(|_| is_modelled).map(|reference| {
            let (sender, receiver) = mpsc::channel();
            tasks[reference - first].to_dependents.push(sender);
            receiver
        });
        tasks.push(Task {
            from_reference,
            to_dependents: Vec::new(),
        });
    }
    tasks
}

impl Task {
    /// Encodes the block at `index` in the plan, and checks that it decodes.
    pub(super) fn encode(
        &self,
        plan: &[PlannedBlock],
        index: usize,
        images: &Images<'_>,
    ) -> Result<Stored> {
        let planned = &plan[index];
        let bytes = images.gather(&planned.segments)?;
        let mut reference = Decoded::default();
        if let Some(index) = planned.reference {
            reference.bytes = Buffer::Heap(images.gather(&plan[index].segments)?);
        }
        let (codec, stored) = self.compress(planned, &bytes, &mut reference, images)?;

        let reference = Arc::new(reference);
        let reference = block::Reference {
            len: reference.bytes.len(),
            get: &|| Ok(Arc::clone(&reference)),
        };
        let decoded = block::decode(codec, &stored, bytes.len(), bytes.len(), &reference);
        let Some(decoded) = decoded.ok().filter(|decoded| *decoded.bytes == *bytes) else {
            return Err(Error::damaged(format!(
                "block {index} does not decode to what was encoded, which is a fault in kernpack: \
                 please report it, and pack at another level meanwhile"
            )));
        };
        let learnt = Arc::new(decoded.learnt);
        for dependent in &self.to_dependents {
            // A dependent is gone only if packing has failed.
            _ = dependent.send(Arc::clone(&learnt));
        }
        Ok(Stored {
            codec,
            bytes: stored.into(),
        })
    }

    /// Compresses the block's `bytes` with the codec of `level`, or a plainer one that does better.
    fn compress(
        &self,
        planned: &PlannedBlock,
        bytes: &[u8],
        reference: &mut Decoded,
        images: &Images<'_>,
    ) -> Result<(Codec, Vec<u8>)> {
        let level = images.memo.level;
        let (effort, zstd_level) = match level {
            Level::None => return Ok((Codec::STORED, bytes.to_vec())),
            Level::Fast => (Effort::FAST, 3),
            Level::Default => (Effort::DEFAULT, default_zstd_level(planned, images)),
            Level::Max => (Effort::MAX, zstd::STRONG),
        };
        let method = zstd::Method::Level(zstd_level);
        let (mut runs, mut rest) = (Vec::new(), bytes);
        for segments in planned.segments.chunk_by(|a, b| a.part == b.part) {
            let len: usize = segments.iter().map(|segment| segment.range.len()).sum();
            runs.extend(rest.split_off(..len));
        }
        let (mut codec, mut stored) = match planned.isa {
            None => (Codec::ZSTD, zstd::encode(&runs, &reference.bytes, method)?),
            Some(isa) if level == Level::Max => {
                let steps = modelled::Parse::search(bytes, &reference.bytes, isa, effort);
                reference.learnt = self.wait_for_reference()?;
                (Codec::CODE_MODEL, steps.encode(bytes, reference))
            }
            Some(isa) => (
                Codec::CODE_STREAMS,
                streams::encode(bytes, &reference.bytes, isa, effort)?,
            ),
        };
        if codec != Codec::ZSTD && stored.len() > bytes.len() / POOR_RATIO {
            let frame = zstd::encode(&runs, &reference.bytes, method)?;
            if frame.len() <= stored.len() {
                (codec, stored) = (Codec::ZSTD, frame);
            }
        }
        if stored.len() >= bytes.len() {
            (codec, stored) = (Codec::STORED, bytes.to_vec());
        }
        Ok((codec, stored))
    }

    /// Waits until the reference is encoded, and returns what the mixer has learnt from it.
    fn wait_for_reference(&self) -> Result<Option<Learnt>> {
        match self.from_reference.as_ref().map(mpsc::Receiver::recv) {
            None => Ok(None),
            Some(Ok(learnt)) => Ok(Arc::unwrap_or_clone(learnt)),
            Some(Err(_)) => Err(Error::damaged("a block's reference was not encoded")),
        }
    }
}

/// From level 13 on, zstd takes up to ten times as long for a tenth less. That is worth it only for
/// images that are mostly not NVIDIA's machine code: PTX, AMD's code, and cubins with debug information.
fn default_zstd_level(planned: &PlannedBlock, images: &Images<'_>) -> i32 {
    let lens = planned
        .segments
        .iter()
        .map(|segment| &images.surveys[segment.image].lens);
    let code: usize = lens.clone().map(|lens| lens[part::CODE]).sum();
    if 3 * code >= lens.flatten().sum() {
        12
    } else {
        zstd::STRONG
    }
}
