//! Rebuilding words from streams. Most of a load's time is spent here.
//!
//! The time goes to branches that the CPU cannot predict, so a word's fields are corrected without
//! any: each field's next value is read, and a mask chooses the wrong ones.

use std::ops::Range;

use super::directory::{Class, Streams};
use super::{JUMP_SIZE_BITS, LONG_RUN, OTHERS, by_class, shared, token};
use crate::codec::Buffer;
use crate::codec::code::step::{Model, Step, symbol};
use crate::codec::code::track::{Renamings, Tracks};
use crate::codec::code::word::{
    History, OPCODES, OPERANDS, RARE_FIELDS, WORD_LEN, Word, WrongFields, byte,
};
use crate::codec::vector::{Vector, on_best_instructions};
use crate::{Error, Result};

/// A block whose streams are decompressed, and of whose words some may be decoded.
pub(crate) struct Unpacked {
    streams: Streams,
    words: usize,
    /// For each opcode, the block's last word with it. Until there is one, the word is all zeros.
    last: Vec<Vector>,
    renamings: Renamings,
    place: Place,
}

/// The part of a decoder's state that is best kept in registers.
#[derive(Clone, Copy)]
struct Place {
    /// Where each shared stream is read next.
    at: [u32; shared::COUNT],
    /// Bits of the jump bits stream that are read but not used yet, and their number.
    spare_bits: (u64, u32),
    tracks: Tracks,
}

/// An [`Unpacked`] at work.
struct Decoder<'a> {
    bytes: &'a [u8],
    immediates: &'a [u32],
    classes: &'a mut [Class; 256],
    class_of: &'a [u8; OPCODES],
    last: &'a mut [Vector; OPCODES],
    renamings: &'a mut Renamings,
    place: Place,
}

impl Unpacked {
    /// Decompresses the streams of a block of `words` words, which needs no reference.
    pub(crate) fn new(stored: &[u8], words: usize, reference_len: usize) -> Result<Self> {
        let streams = Streams::read(stored, words)?;
        Ok(Self {
            place: Place {
                at: streams.at,
                spare_bits: (0, 0),
                tracks: Tracks::new((reference_len / WORD_LEN) as u32),
            },
            streams,
            words,
            last: vec![Vector::ZERO; OPCODES],
            renamings: Renamings::NEW,
        })
    }

    /// The memory that this holds, in bytes.
    pub(crate) fn weight(&self) -> usize {
        let Streams {
            bytes,
            immediates,
            classes,
            ..
        } = &self.streams;
        let tables = size_of_val(&**classes) + size_of_val(&self.last[..]);
        bytes.len() + size_of_val(&immediates[..]) + tables
    }

    /// Room for the first `wanted` bytes of the block, and for the rest of a run that they end in.
    pub(crate) fn room_for(&self, wanted: usize) -> Result<Buffer> {
        let words = wanted.div_ceil(WORD_LEN) + usize::from(LONG_RUN);
        Buffer::zeroed(words.min(self.words) * WORD_LEN)
    }

    /// Goes on after the `done` bytes that are in `out`, which is from [`room_for`](Self::room_for)
    /// and is cut to what is then decoded.
    pub(crate) fn decode(&mut self, reference: &[u8], out: &mut Buffer, done: usize) -> Result<()> {
        let words = out.as_chunks_mut().0;
        let wanted = match words.len() == self.words {
            true => self.words,
            false => words.len() - usize::from(LONG_RUN),
        };
        let done = on_best_instructions(
            #[inline(always)]
            || {
                let mut decoder = Decoder {
                    bytes: &self.streams.bytes,
                    immediates: &self.streams.immediates,
                    classes: &mut self.streams.classes,
                    class_of: &self.streams.class_of,
                    last: self.last.first_chunk_mut()?,
                    renamings: &mut self.renamings,
                    place: self.place,
                };
                let done = decoder.fill(reference.as_chunks().0, words, done / WORD_LEN..wanted);
                self.place = decoder.place;
                done
            },
        );
        let done =
            done.ok_or_else(|| Error::damaged("an instruction has no model, or is cut off"))?;
        out.truncate(done * WORD_LEN);
        Ok(())
    }
}

/// Returns the byte at `at`, and moves on by `count`, which is 0 or 1.
#[inline(always)]
fn take(bytes: &[u8], at: &mut u32, count: u8) -> Option<u8> {
    let byte = *bytes.get(*at as usize)?;
    *at += u32::from(count);
    Some(byte)
}

impl Decoder<'_> {
    /// Fills the `wanted` words of `out` with runs and stepped words by turns. It stops only before a
    /// run, so it may go on a little further. Returns how many words `out` then has.
    #[inline(always)]
    fn fill(
        &mut self,
        reference: &[[u8; WORD_LEN]],
        out: &mut [[u8; WORD_LEN]],
        wanted: Range<usize>,
    ) -> Option<usize> {
        let mut done = wanted.start;
        while done < wanted.end {
            let run = self.next(shared::RUNS)?;
            if run != 0 {
                self.copy_run(reference, out.get_mut(..done + usize::from(run))?, done)?;
                done += usize::from(run);
                if run == LONG_RUN {
                    continue;
                }
            }
            let (own, rest) = out.split_at_mut(done);
            if let Some(place) = rest.first_mut() {
                *place = self.stepped_word(History { reference, own })?.bytes();
                done += 1;
            }
        }
        Some(done)
    }

    #[inline(always)]
    fn next(&mut self, stream: usize) -> Option<u8> {
        take(self.bytes, &mut self.place.at[stream], 1)
    }

    /// Fills `out` from `done` on with the predictions along the current track.
    #[inline(always)]
    fn copy_run(
        &mut self,
        reference: &[[u8; WORD_LEN]],
        out: &mut [[u8; WORD_LEN]],
        mut done: usize,
    ) -> Option<()> {
        /// A cursor knows at least this many unused words ahead, and the one after them.
        const AT_A_TIME: usize = 31;
        let renaming = self.renamings.current(&self.place.tracks);
        while done < out.len() {
            let cursor = self.place.tracks.cursor;
            let (mut ahead, end) = (cursor.unused_ahead(), out.len().min(done + AT_A_TIME));
            while done < end {
                let (own, rest) = out.split_at_mut(done);
                let position = cursor.position.wrapping_add(ahead.trailing_zeros());
                let model = History { reference, own }.bytes(position)?;
                let opcode = Word::opcode_of(model);
                let class = &self.classes[usize::from(self.class_of[opcode])];
                let word = renaming.apply(model, class.registers);
                (rest[0], self.last[opcode]) = (word.bytes(), word);
                ahead &= ahead.wrapping_sub(1);
                done += 1;
            }
            self.place.tracks.cursor = cursor.ahead(ahead.trailing_zeros());
        }
        Some(())
    }

    /// Reads a token with all that belongs to it, and returns the word that it stands for.
    #[inline(always)]
    fn stepped_word(&mut self, history: History<'_>) -> Option<Vector> {
        let token = self.next(shared::TOKENS)?;
        let literal;
        let (model, renamed) = if token % token::EXACT == symbol::NEXT {
            let cursor = self.place.tracks.cursor;
            self.place.tracks.cursor = cursor.next();
            (history.bytes(cursor.position)?, Vector::ONES)
        } else {
            let here = (history.reference.len() + history.own.len()) as u32;
            let (symbol, origin) = (token % token::SWITCH, self.place.tracks.origin(here));
            let model = Model::from_symbol(
                symbol,
                origin,
                #[inline(always)]
                || self.jump_distance(),
            )?;
            let switch = token & token::SWITCH != 0;
            let position = self
                .place
                .tracks
                .take(Step { switch, model }, here, self.renamings);
            if let Model::Literal { .. } = model {
                let opcode = self.opcode()?;
                literal = self.last[opcode].or(Word::of_opcode(opcode).into()).bytes();
                (&literal, Vector::ZERO)
            } else {
                (history.bytes(position)?, Vector::ONES)
            }
        };

        let opcode = Word::opcode_of(model);
        let class = &mut self.classes[usize::from(self.class_of[opcode])];
        let registers = class.registers.and(renamed);
        let renaming = self.renamings.current_mut(&self.place.tracks);
        let mut word = renaming.apply(model, registers);
        if token & token::EXACT == 0 {
            let (bytes, last) = (self.bytes, self.last[opcode]);
            let wrong = take(bytes, &mut class.at[by_class::WRONG], 1)?;
            let count = |flag: u8| u8::from(wrong & flag != 0);
            let mut values = Vector::ZERO;
            for (index, field) in OPERANDS.into_iter().enumerate() {
                let at = &mut self.place.at[shared::OPERANDS + index];
                values = values.with(field, take(bytes, at, count(1 << index))?);
            }
            let stall = take(
                bytes,
                &mut class.at[by_class::STALL],
                count(WrongFields::STALL),
            )?;
            let wait = take(
                bytes,
                &mut class.at[by_class::WAIT],
                count(WrongFields::WAIT),
            )?;
            values = values
                .add_bytes(last)
                .with(byte::STALL, stall)
                .with(byte::WAIT, wait);
            let mask = WrongFields::common_mask(wrong).into();
            word = word.blend(values, mask);
            renaming.learn(Vector::new(*model), values, registers.and(mask));

            let at = &mut class.at[by_class::IMMEDIATE];
            let offset = u64::from(*self.immediates.get(*at as usize)?) << class.immediate_shift;
            *at += u32::from(count(WrongFields::IMMEDIATE));
            let base = word
                .and(class.from_prediction)
                .or(last.and(class.from_last));
            let is_wrong = u64::from(count(WrongFields::IMMEDIATE)).wrapping_neg();
            let mask = Vector::from_low(is_wrong << class.immediate_shift);
            word = word.blend(base.add_halves(Vector::from_low(offset)), mask);

            if wrong & WrongFields::RARE != 0 {
                let rare = take(bytes, &mut class.at[by_class::WRONG_RARE], 1)?;
                let mut values = Vector::ZERO;
                for (index, field) in RARE_FIELDS.into_iter().enumerate() {
                    let at = &mut class.at[by_class::RARE + index];
                    values = values.with(field, take(bytes, at, rare >> index & 1)?);
                }
                word = word.blend(values, WrongFields::rare_mask(rare).into());
            }
        }
        self.last[opcode] = word;
        Some(word)
    }

    #[inline(always)]
    fn opcode(&mut self) -> Option<usize> {
        let opcode = match self.next(shared::OPCODES)? {
            OTHERS => {
                u16::from_le_bytes([self.next(shared::OPCODES)?, self.next(shared::OPCODES)?])
            }
            class => self.classes[usize::from(class)].opcode,
        };
        Some(usize::from(opcode) % OPCODES)
    }

    #[inline(always)]
    fn jump_distance(&mut self) -> u32 {
        let size = u32::from(self.next(shared::JUMP_SIZES).unwrap_or(0));
        let count = (size >> JUMP_SIZE_BITS).saturating_sub(1).min(u32::BITS);
        let top = size - (count << JUMP_SIZE_BITS);
        let (mut bits, mut spare) = self.place.spare_bits;
        while spare < count {
            bits |= u64::from(self.next(shared::JUMP_BITS).unwrap_or(0)) << spare;
            spare += u8::BITS;
        }
        self.place.spare_bits = (bits >> count, spare - count);
        (u64::from(top) << count | bits & !(u64::MAX << count)) as u32
    }
}
