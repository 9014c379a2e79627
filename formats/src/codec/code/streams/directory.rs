//! Decompressing a block's streams, and finding where each of them starts.

use super::{
    BASE_SHIFT, ImmediateBase, MAX_BYTES_PER_WORD, MAX_DIRECTORY_LEN, OTHERS, OTHERS_REGISTERS,
    by_class, shared,
};
use crate::bytes::Cursor;
use crate::codec::code::word::{OPCODES, Registers};
use crate::codec::vector::Vector;
use crate::codec::{add_difference, zstd};
use crate::{Error, Result};

/// The streams of a block, ready to be read.
pub(super) struct Streams {
    /// All streams back to back, and one byte more, since a decoder looks at each one's next byte.
    pub(super) bytes: Vec<u8>,
    /// The offsets that the streams of immediates hold, and likewise one more.
    pub(super) immediates: Vec<u32>,
    /// Where each shared stream starts.
    pub(super) at: [u32; shared::COUNT],
    pub(super) classes: Box<[Class; 256]>,
    pub(super) class_of: [u8; OPCODES],
}

/// A class of opcodes.
#[derive(Clone, Copy)]
#[repr(align(128))]
pub(super) struct Class {
    /// Ones in the fields that are registers.
    pub(super) registers: Vector,
    /// Ones in the immediate, if its base is the prediction's.
    pub(super) from_prediction: Vector,
    /// Ones in the immediate, if its base is that of the opcode's last word.
    pub(super) from_last: Vector,
    /// Where each of its streams is read next. That of the immediates is read from
    /// [`Streams::immediates`].
    pub(super) at: [u32; by_class::COUNT],
    pub(super) opcode: u16,
    /// The immediate is the bits of the word's low half from this one up.
    pub(super) immediate_shift: u8,
}

impl Class {
    fn new(opcode: u16, registers: Registers, base: ImmediateBase) -> Self {
        let immediate_shift = registers.immediate_shift();
        let mask =
            |wanted| Vector::from_low(u64::from(base == wanted).wrapping_neg() << immediate_shift);
        Self {
            registers: registers.mask().into(),
            from_prediction: mask(ImmediateBase::Predicted),
            from_last: mask(ImmediateBase::Last),
            at: [0; by_class::COUNT],
            opcode,
            immediate_shift: immediate_shift as u8,
        }
    }
}

impl Streams {
    /// Decompresses the streams of a block of `words` words.
    pub(super) fn read(stored: &[u8], words: usize) -> Result<Self> {
        let mut stored = Cursor::new(stored, "the block");
        let len: usize = stored.varint_as()?;
        if len > words * MAX_BYTES_PER_WORD + MAX_DIRECTORY_LEN {
            return Err(Error::damaged("its streams are too long for its code"));
        }
        let others = Class::new(0, OTHERS_REGISTERS, ImmediateBase::Zero);
        let mut streams = Self {
            bytes: zstd::decode_to_vec(stored.rest(), len as u64)?,
            immediates: Vec::new(),
            at: [0; shared::COUNT],
            classes: Box::new([others; _]),
            class_of: [OTHERS; OPCODES],
        };
        streams.read_directory()?;
        streams.bytes.reserve_exact(1);
        streams.bytes.push(0);
        streams.immediates.push(0);
        Ok(streams)
    }

    fn read_directory(&mut self) -> Result<()> {
        let mut directory = Cursor::new(&self.bytes, "the directory of streams");
        let classes = &mut self.classes[..=usize::from(directory.u8()?)];
        for (index, class) in classes.iter_mut().enumerate().skip(1) {
            class.opcode = directory.u16()? % OPCODES as u16;
            self.class_of[usize::from(class.opcode)] = index as u8;
        }
        for class in &mut classes[1..] {
            let traits = directory.u8()?;
            let base = *ImmediateBase::ALL
                .get(usize::from(traits >> BASE_SHIFT))
                .ok_or_else(|| Error::damaged("an opcode has unknown traits"))?;
            *class = Class::new(class.opcode, Registers(traits & Registers::ALL), base);
        }

        let mut lens = Vec::new();
        for _ in 0..shared::COUNT + by_class::COUNT * classes.len() {
            lens.push(directory.varint_as::<u32>()?);
        }
        if lens.iter().map(|&len| u64::from(len)).sum::<u64>() != directory.rest().len() as u64 {
            return Err(Error::damaged("its streams do not fill it"));
        }
        let mut lens = lens.into_iter();
        let mut end = (self.bytes.len() - directory.rest().len()) as u32;
        let mut next_stream = || {
            let start = end;
            end += lens.next().unwrap_or(0);
            start..end
        };
        self.at = std::array::from_fn(|_| next_stream().start);
        for kind in 0..by_class::COUNT {
            for class in &mut *classes {
                let stream = next_stream();
                class.at[kind] = stream.start;
                if kind == by_class::IMMEDIATE {
                    class.at[kind] = self.immediates.len() as u32;
                    let stream = &self.bytes[stream.start as usize..stream.end as usize];
                    push_immediates(stream, &mut self.immediates);
                }
            }
        }
        Ok(())
    }
}

/// Appends the deltas of a stream as offsets. This has no branch for the end of a varint.
fn push_immediates(stream: &[u8], immediates: &mut Vec<u32>) {
    let mut count = immediates.len();
    immediates.resize(count + stream.len(), 0);
    let (mut difference, mut shift) = (0, 0u32);
    for &byte in stream {
        difference |= u32::from(byte & 0x7f).wrapping_shl(shift);
        immediates[count] = add_difference(0, difference.into()) as u32;
        let goes_on = u32::from(byte >> 7);
        count += 1 - goes_on as usize;
        difference &= goes_on.wrapping_neg();
        shift = shift.wrapping_add(7) & goes_on.wrapping_neg();
    }
    immediates.truncate(count);
}
