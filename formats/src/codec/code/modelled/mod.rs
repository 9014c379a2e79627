//! Steps and corrections as a series of questions, such as "is this field wrong?", whose answers a
//! [`Mixer`] codes. This is smaller than [streams](super::streams), and slower.
//!
//! One function both encodes and decodes. It is handed the true step and word, which a decoder
//! leaves blank, and goes on with what the mixer returns.

mod fields;
mod recent;
mod steps;

use self::recent::Recent;
use super::step::{Model, Step};
use super::track::{Renamings, Tracks};
use super::word::{History, OPCODES, Registers, WORD_LEN, Word};
use crate::codec::mix::{Mixer, RangeCoder, RangeDecoder, contexts};
use crate::codec::{Buffer, Decoded, Learnt};
use crate::{Error, Result};

/// The numbers that keep the contexts of different questions apart.
mod question {
    pub(super) const PLAIN: u32 = 0;
    pub(super) const NEXT: u32 = 1;
    pub(super) const SWITCH: u32 = 2;
    pub(super) const RESUME: u32 = 3;
    pub(super) const ASIDE: u32 = 4;
    pub(super) const BEFORE: u32 = 5;
    pub(super) const STOP: u32 = 6;
    pub(super) const ONCE: u32 = 7;
    pub(super) const JUMP: u32 = 8;
    pub(super) const REPLACE: u32 = 9;
    pub(super) const INTO_REFERENCE: u32 = 10;
    pub(super) const DISTANCE_LEN: u32 = 11;
    pub(super) const DISTANCE: u32 = 12;
    pub(super) const OPCODE_LOW: u32 = 13;
    pub(super) const OPCODE_HIGH: u32 = 14;
    pub(super) const REGISTERS: u32 = 15;
    pub(super) const EXACT: u32 = 16;
    pub(super) const RARE: u32 = 17;
    pub(super) const IMMEDIATE: u32 = 18;
    /// Whether a byte is wrong. The byte's place in the word is added to this and the next two.
    pub(super) const WRONG: u32 = 32;
    /// The value of a wrong byte.
    pub(super) const VALUE: u32 = 48;
    /// The weights of the guesses at a wrong byte.
    pub(super) const VOTES: u32 = 64;
}

/// How a word was coded: which fields were wrong in the low byte, and the kind of step in the high.
/// A word that needed a correction tends to need one again whenever it serves as a model.
pub(crate) type WordRecord = u16;

/// Encodes or decodes a block, word by word.
struct WordCoder<'a, C> {
    mixer: Mixer<C>,
    reference: &'a [[u8; WORD_LEN]],
    own: Vec<[u8; WORD_LEN]>,
    /// For each word of the reference, then of the block.
    records: Vec<WordRecord>,
    tracks: Tracks,
    renamings: Renamings,
    recent: Recent,
    /// The registers of each opcode that has occurred.
    registers: Vec<Option<Registers>>,
}

/// What the encoder knows of a word, and the decoder does not.
#[derive(Clone, Copy)]
struct Truth {
    step: Step,
    word: Word,
    registers: Registers,
}

/// Decodes a block of `words` words.
pub(crate) fn decode(stored: &[u8], words: usize, reference: &Decoded) -> Result<Decoded> {
    let blank = Truth {
        step: Step::NEXT,
        word: Word::default(),
        registers: Registers::default(),
    };
    let mut block = WordCoder::new(RangeDecoder::new(stored), reference);
    block.own.reserve_exact(words);
    for _ in 0..words {
        block
            .code(blank)
            .ok_or_else(|| Error::damaged("an instruction has no model"))?;
        if block.mixer.coder.is_exhausted() {
            return Err(Error::damaged("it ends before its code does"));
        }
    }
    Ok(block.finish().1)
}

/// The steps of a block. Choosing them takes long, and needs only the bytes of the reference.
#[cfg(feature = "encode")]
pub(crate) struct Parse {
    steps: Vec<Step>,
    registers: Vec<Registers>,
}

#[cfg(feature = "encode")]
impl Parse {
    pub(crate) fn search(
        code: &[u8],
        reference: &[u8],
        isa: super::Isa,
        effort: super::search::Effort,
    ) -> Self {
        use super::search::{self, OpcodeSurvey};
        let (words, start) = search::words(reference, code);
        let registers = OpcodeSurvey::new(&words[start..], isa).registers;
        Self {
            steps: search::steps(&words, start, &registers, effort),
            registers,
        }
    }

    pub(crate) fn encode(&self, code: &[u8], reference: &Decoded) -> Vec<u8> {
        let mut block = WordCoder::new(crate::codec::mix::RangeEncoder::new(), reference);
        for (&step, &word) in self.steps.iter().zip(code.as_chunks().0) {
            let word = Word::from_bytes(word);
            block.code(Truth {
                step,
                word,
                registers: self.registers[word.opcode()],
            });
        }
        block.finish().0.finish()
    }
}

impl<'a, C: RangeCoder> WordCoder<'a, C> {
    fn new(coder: C, reference: &'a Decoded) -> Self {
        let Learnt {
            weights,
            mut records,
        } = reference.learnt.clone().unwrap_or_default();
        let reference = reference.bytes.as_chunks().0;
        records.resize(reference.len(), 0);
        Self {
            mixer: Mixer { coder, weights },
            reference,
            own: Vec::new(),
            records,
            tracks: Tracks::new(reference.len() as u32),
            renamings: Renamings::NEW,
            recent: Recent::new(),
            registers: vec![None; OPCODES],
        }
    }

    fn finish(mut self) -> (C, Decoded) {
        let learnt = Learnt {
            weights: self.mixer.weights,
            records: self.records.split_off(self.reference.len()),
        };
        let decoded = Decoded {
            learnt: Some(learnt),
            ..Buffer::Heap(self.own.into_flattened()).into()
        };
        (self.mixer.coder, decoded)
    }

    /// The position of the word being coded.
    #[inline]
    fn here(&self) -> u32 {
        self.records.len() as u32
    }

    /// The word at `position` and its record, or zeros if there is none.
    #[inline(always)]
    fn at(&self, position: u32) -> (Word, WordRecord) {
        let (reference, own) = (self.reference, &self.own[..]);
        let word = History { reference, own }.get(position);
        let record = self.records.get(position as usize).copied();
        (word.unwrap_or_default(), record.unwrap_or(0))
    }

    /// The prediction that `model` gives on the current track.
    #[inline(always)]
    fn predict(&self, model: Word, registers: Registers) -> Word {
        let renaming = self.renamings.current(&self.tracks);
        renaming
            .apply(&model.to_bytes(), registers.mask().into())
            .into()
    }

    /// Codes one word, and appends it.
    #[inline]
    fn code(&mut self, truth: Truth) -> Option<()> {
        let cursor = self.tracks.cursor;
        let (next, record) = self.at(cursor.position);
        if let Some(registers) =
            self.registers[next.opcode()].filter(|_| cursor.position < self.here())
        {
            let predicted = self.predict(next, registers);
            let is_plain = truth.step == Step::NEXT && truth.word == predicted;
            if self.is_plain(next, record, predicted, is_plain) {
                self.tracks.cursor = cursor.next();
                self.push(predicted, registers, 0);
                return Some(());
            }
        }

        let step = self.step(truth.step)?;
        let position = self.tracks.take(step, self.here(), &mut self.renamings);
        let literal = matches!(step.model, Model::Literal { .. });
        let (model, record) = if literal {
            let opcode = self.opcode(truth.word.opcode(), next);
            (self.recent.last(opcode), WordRecord::MAX)
        } else {
            (position < self.here()).then(|| self.at(position))?
        };
        let registers = self.registers_of(model.opcode(), truth.registers);
        let renamed = if literal { Registers(0) } else { registers };
        let predicted = self.predict(model, renamed);

        let kind = steps::kind(step);
        let prediction = fields::Prediction {
            model,
            predicted,
            registers,
            record,
            kind,
        };
        let (mixer, recent) = (&mut self.mixer, &mut self.recent);
        let (word, wrong) = fields::code(mixer, recent, &prediction, truth.word);
        let renaming = self.renamings.current_mut(&self.tracks);
        let wrong_registers = Registers(wrong & renamed.0).mask();
        renaming.learn(model.into(), word.into(), wrong_registers.into());
        self.push(word, registers, WordRecord::from_le_bytes([wrong, kind]));
        Some(())
    }

    /// Codes whether the word is *plain*: exactly what the model at the cursor predicts.
    #[inline(always)]
    fn is_plain(&mut self, model: Word, record: WordRecord, predicted: Word, truth: bool) -> bool {
        let (recent, opcode) = (&self.recent, model.opcode());
        let [low, high] = model.0;
        let contexts = contexts![question::PLAIN;
            [recent.plain & 0xff, record != 0],
            [opcode, recent.plain_run(), recent.of_opcode(opcode).record != 0],
            [opcode, record],
            [low, low >> 32, high],
            [recent.word(1).opcode(), opcode, recent.record],
            [opcode, recent.readiness(predicted), (predicted.0[0] ^ low) as u32 != 0],
        ];
        self.mixer.flag(contexts, truth)
    }

    /// An opcode's registers, which are coded when it first occurs.
    fn registers_of(&mut self, opcode: usize, truth: Registers) -> Registers {
        *self.registers[opcode].get_or_insert_with(|| {
            let mut set = 0;
            for bit in 0..4 {
                let contexts =
                    contexts![question::REGISTERS; [bit, set], [bit, opcode >> 9], [bit, opcode]];
                set |= u8::from(self.mixer.flag(contexts, truth.0 >> bit & 1 != 0)) << bit;
            }
            Registers(set)
        })
    }

    #[inline(always)]
    fn push(&mut self, word: Word, registers: Registers, record: WordRecord) {
        self.own.push(word.to_bytes());
        self.records.push(record);
        self.recent.note(word, registers, record);
    }
}
