//! Rebuilding words from streams.

use super::{
    BASE_SHIFT, Base, JUMP_SIZE_BITS, LONG_RUN, MAX_BYTES_PER_WORD, MAX_DIRECTORY_LEN, OTHERS,
    OTHERS_REGISTERS, by_class, shared, token,
};
use crate::bytes::Cursor;
use crate::codec::code::step::{Model, Step, symbol};
use crate::codec::code::track::{Track, Tracks};
use crate::codec::code::word::{
    History, OPCODES, OPERANDS, RARE_FIELDS, Registers, WORD_LEN, Word, Wrong, byte,
};
use crate::codec::{Buffer, add_difference, zstd};
use crate::{Error, Result};

/// For each opcode, the index of the block's last word with it.
type Last = [u32; OPCODES];

#[derive(Clone, Copy, Default)]
struct Class {
    opcode: u16,
    registers: Registers,
    base: Base,
    /// Where each of its streams is read next.
    at: [u32; by_class::COUNT],
}

/// A block with its streams decompressed, which is all that can be done without its reference.
pub(crate) struct Unpacked {
    bytes: Bytes,
    /// Where each shared stream is read next.
    at: [u32; shared::COUNT],
    classes: [Class; 256],
    class_of: [u8; OPCODES],
    /// Those of each opcode's class.
    registers: [Registers; OPCODES],
    /// Bits of the jump bits stream that are read but not used yet, and their number.
    spare_bits: (u64, u32),
    out: Buffer,
}

/// All streams back to back. Past their end they read as zeros, so that reading cannot fail.
struct Bytes(Vec<u8>);

impl Bytes {
    #[inline(always)]
    fn next(&self, at: &mut u32) -> u8 {
        self.peek(at, true)
    }

    /// The next byte, which is read again next time unless it is `taken`.
    #[inline(always)]
    fn peek(&self, at: &mut u32, taken: bool) -> u8 {
        let byte = self.0.get(*at as usize).copied().unwrap_or(0);
        *at = at.wrapping_add(taken.into());
        byte
    }

    #[inline(always)]
    fn varint(&self, at: &mut u32) -> u32 {
        let mut value = 0;
        for shift in (0..u32::BITS).step_by(7) {
            let byte = self.next(at);
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        value
    }
}

impl Unpacked {
    /// Decompresses the streams of a block of `words` words.
    pub(crate) fn new(stored: &[u8], words: usize) -> Result<Self> {
        let mut stored = Cursor::new(stored, "the block");
        let len: usize = stored.varint_as()?;
        if len > words * MAX_BYTES_PER_WORD + MAX_DIRECTORY_LEN {
            return Err(Error::damaged("its streams are too long for its code"));
        }
        let streams = zstd::decode_to_vec(stored.rest(), len as u64)?;
        let mut block = Self {
            bytes: Bytes(streams),
            at: [0; shared::COUNT],
            classes: [Class::default(); 256],
            class_of: [OTHERS; OPCODES],
            registers: [OTHERS_REGISTERS; OPCODES],
            spare_bits: (0, 0),
            out: Buffer::zeroed(words * WORD_LEN)?,
        };
        block.read_directory()?;
        Ok(block)
    }

    fn read_directory(&mut self) -> Result<()> {
        let mut directory = Cursor::new(&self.bytes.0, "the directory of streams");
        let classes = &mut self.classes[..=usize::from(directory.u8()?)];
        classes[usize::from(OTHERS)].registers = OTHERS_REGISTERS;
        for (index, class) in classes.iter_mut().enumerate().skip(1) {
            class.opcode = directory.u16()? % OPCODES as u16;
            self.class_of[usize::from(class.opcode)] = index as u8;
        }
        for class in &mut classes[1..] {
            let traits = directory.u8()?;
            class.registers = Registers(traits & Registers::ALL);
            self.registers[usize::from(class.opcode)] = class.registers;
            class.base = *Base::ALL
                .get(usize::from(traits >> BASE_SHIFT))
                .ok_or_else(|| Error::damaged("an opcode has unknown traits"))?;
        }

        let mut lens = Vec::new();
        for _ in 0..shared::COUNT + by_class::COUNT * classes.len() {
            lens.push(directory.varint_as::<u32>()?);
        }
        if lens.iter().map(|&len| u64::from(len)).sum::<u64>() != directory.rest().len() as u64 {
            return Err(Error::damaged("its streams do not fill it"));
        }
        let mut start = (self.bytes.0.len() - directory.rest().len()) as u32;
        for (stream, len) in lens.into_iter().enumerate() {
            match stream.checked_sub(shared::COUNT) {
                None => self.at[stream] = start,
                Some(n) => classes[n % classes.len()].at[n / classes.len()] = start,
            }
            start += len;
        }
        Ok(())
    }

    /// Rebuilds the block's words.
    pub(crate) fn decode(mut self, reference: &[u8]) -> Result<Buffer> {
        let mut out = std::mem::take(&mut self.out);
        self.fill(reference.as_chunks().0, out.as_chunks_mut().0)
            .ok_or_else(|| Error::damaged("an instruction has no model"))?;
        Ok(out)
    }

    fn fill(&mut self, reference: &[[u8; WORD_LEN]], out: &mut [[u8; WORD_LEN]]) -> Option<()> {
        let mut tracks = Tracks::new(reference.len() as u32);
        let mut last = [u32::MAX; OPCODES];
        let mut done = 0;
        loop {
            let run = self.run_len(out.len() - done)?;
            if run != 0 {
                self.copy_run(
                    &mut tracks.current,
                    reference,
                    &mut out[..done + run],
                    done,
                    &mut last,
                )?;
                done += run;
            }
            let (own, rest) = out.split_at_mut(done);
            let Some(place) = rest.first_mut() else {
                return Some(());
            };
            let word = self.stepped_word(&mut tracks, History { reference, own }, &last)?;
            *place = word.to_bytes();
            last[word.opcode()] = done as u32;
            done += 1;
        }
    }

    /// Fills `out` from `start` on with the predictions along `track`.
    #[inline(never)]
    fn copy_run(
        &self,
        track: &mut Track,
        reference: &[[u8; WORD_LEN]],
        out: &mut [[u8; WORD_LEN]],
        start: usize,
        last: &mut Last,
    ) -> Option<()> {
        let mut cursor = track.cursor;
        for done in start..out.len() {
            let (own, rest) = out.split_at_mut(done);
            let model = History { reference, own }.bytes(cursor.position)?;
            cursor = cursor.next();
            let opcode = Word::from_bytes(*model).opcode();
            rest[0] = track
                .renaming
                .apply_to_bytes(model, self.registers[opcode])
                .to_bytes();
            last[opcode] = done as u32;
        }
        track.cursor = cursor;
        Some(())
    }

    /// How many words in a row are exactly what the next model predicts.
    #[inline(always)]
    fn run_len(&mut self, at_most: usize) -> Option<usize> {
        let mut len = 0;
        loop {
            let byte = self.bytes.next(&mut self.at[shared::RUNS]);
            len += usize::from(byte);
            if len > at_most {
                return None;
            } else if byte != LONG_RUN {
                return Some(len);
            }
        }
    }

    /// The word that a token stands for.
    #[inline(always)]
    fn stepped_word(
        &mut self,
        tracks: &mut Tracks,
        history: History<'_>,
        last: &Last,
    ) -> Option<Word> {
        let last_of = |opcode: usize| {
            let word = history.own.get(last[opcode] as usize);
            word.map_or(Word([opcode as u64, 0]), |&word| Word::from_bytes(word))
        };
        let here = (history.reference.len() + history.own.len()) as u32;
        let token = self.bytes.next(&mut self.at[shared::TOKENS]);
        let mut literal = false;
        let model = if token % token::EXACT == symbol::NEXT {
            let cursor = tracks.current.cursor;
            tracks.current.cursor = cursor.next();
            history.get(cursor.position)?
        } else {
            let symbol = token % token::SWITCH;
            let model = Model::from_symbol(symbol, tracks.origin(here), || self.jump_distance())?;
            let position = tracks.take(
                Step {
                    switch: token & token::SWITCH != 0,
                    model,
                },
                here,
            );
            literal = matches!(model, Model::Literal { .. });
            if literal {
                last_of(self.opcode())
            } else {
                history.get(position)?
            }
        };

        let class = usize::from(self.class_of[model.opcode()]);
        let registers = if literal {
            Registers(0)
        } else {
            self.registers[model.opcode()]
        };
        let mut word = tracks.current.renaming.apply(model, registers);
        if token & token::EXACT == 0 {
            let wrong = self.correct(&mut word, class, last_of(model.opcode()));
            tracks
                .current
                .renaming
                .learn(model, word, Registers(wrong & registers.0));
        }
        Some(word)
    }

    /// Replaces the wrong fields of `word`, and returns which of the common ones those were.
    /// `last` is the block's last word with the same opcode.
    #[inline(always)]
    fn correct(&mut self, word: &mut Word, class: usize, last: Word) -> u8 {
        let (bytes, class) = (&self.bytes, &mut self.classes[class]);
        let wrong = bytes.next(&mut class.at[by_class::WRONG]);
        // Every field's next value is read, and the wrong ones take it: a branch for each would
        // be mispredicted.
        let mut values = Word::default();
        for (i, field) in OPERANDS.into_iter().enumerate() {
            let step = bytes.peek(&mut self.at[shared::OPERANDS + i], wrong >> i & 1 != 0);
            values.set(field, last.get(field).wrapping_add(step));
        }
        values.set(
            byte::STALL,
            bytes.peek(&mut class.at[by_class::STALL], wrong & Wrong::STALL != 0),
        );
        values.set(
            byte::WAIT,
            bytes.peek(&mut class.at[by_class::WAIT], wrong & Wrong::WAIT != 0),
        );
        *word = word.blend(values, Wrong::common_mask(wrong));

        if wrong & Wrong::IMMEDIATE != 0 {
            let bases = [
                0,
                word.immediate(class.registers),
                last.immediate(class.registers),
            ];
            let base = bases[class.base as usize];
            let difference = bytes.varint(&mut class.at[by_class::IMMEDIATE]);
            let value = add_difference(base as u64, difference.into());
            word.set_immediate(class.registers, value as i32);
        }
        if wrong & Wrong::RARE != 0 {
            let rare = bytes.next(&mut class.at[by_class::WRONG_RARE]);
            let mut values = Word::default();
            for (i, field) in RARE_FIELDS.into_iter().enumerate() {
                values.set(
                    field,
                    bytes.peek(&mut class.at[by_class::RARE + i], rare >> i & 1 != 0),
                );
            }
            *word = word.blend(values, Wrong::rare_mask(rare));
        }
        wrong
    }

    fn opcode(&mut self) -> usize {
        let mut next = || self.bytes.next(&mut self.at[shared::OPCODES]);
        let opcode = match next() {
            OTHERS => u16::from_le_bytes([next(), next()]),
            class => self.classes[usize::from(class)].opcode,
        };
        usize::from(opcode) % OPCODES
    }

    fn jump_distance(&mut self) -> u32 {
        let size = u32::from(self.bytes.next(&mut self.at[shared::JUMP_SIZES]));
        let count = (size >> JUMP_SIZE_BITS).saturating_sub(1).min(u32::BITS);
        let top = size - (count << JUMP_SIZE_BITS);
        let (mut bits, mut spare) = self.spare_bits;
        while spare < count {
            bits |= u64::from(self.bytes.next(&mut self.at[shared::JUMP_BITS])) << spare;
            spare += u8::BITS;
        }
        self.spare_bits = (bits >> count, spare - count);
        (u64::from(top) << count | bits & !(u64::MAX << count)) as u32
    }
}
