//! The questions that correct a prediction: for each field whether it is wrong, and if so its value.

use super::recent::{REPLACED_BITS, Recent, SOURCES};
use super::{Record, question};
use crate::codec::code::word::{RARE_FIELDS, Registers, Word, Wrong, byte};
use crate::codec::mix::{Coder, GUESSES, Mixer, contexts, hash};

/// What is known of a word once its step is.
pub(super) struct Guide {
    pub(super) model: Word,
    pub(super) predicted: Word,
    pub(super) registers: Registers,
    /// The model's.
    pub(super) record: Record,
    /// The step's [kind](super::steps::kind).
    pub(super) kind: u8,
}

struct Fields<'a, C> {
    mixer: &'a mut Mixer<C>,
    recent: &'a mut Recent,
    guide: &'a Guide,
    opcode: usize,
    truth: Word,
    /// The prediction, with the corrections so far.
    word: Word,
    /// [`Wrong::common`] so far.
    wrong: u8,
}

/// Codes a word, and returns it with its [`Wrong::common`].
pub(super) fn code<C: Coder>(
    mixer: &mut Mixer<C>,
    recent: &mut Recent,
    guide: &Guide,
    truth: Word,
) -> (Word, u8) {
    let (word, opcode) = (guide.predicted, guide.model.opcode());
    let mut fields = Fields {
        mixer,
        recent,
        guide,
        opcode,
        truth,
        word,
        wrong: 0,
    };
    fields.code();
    (fields.word, fields.wrong)
}

impl<C: Coder> Fields<'_, C> {
    fn code(&mut self) {
        let Guide {
            predicted,
            registers,
            kind,
            ..
        } = *self.guide;
        let truth = Wrong::between(predicted, self.truth, registers);
        if kind != 0
            && self.ask(
                question::EXACT,
                0,
                [self.recent.readiness(predicted), 0],
                truth.common == 0,
            )
        {
            return;
        }
        let modifiers = (predicted.0[1] >> 8) as u32;
        if self.ask(
            question::RARE,
            Wrong::RARE,
            [modifiers, predicted.get(byte::BARRIERS).into()],
            truth.rare != 0,
        ) {
            self.wrong |= Wrong::RARE;
            self.rare_fields();
        }
        for (index, field) in SOURCES.into_iter().enumerate() {
            if field != byte::B || registers.0 & Registers::B != 0 {
                self.operand(field, Registers::A << index);
            }
        }
        let immediate = predicted.immediate(registers);
        let repeats = self.recent.last(self.opcode).immediate(registers) == immediate;
        if self.ask(
            question::IMMEDIATE,
            Wrong::IMMEDIATE,
            [immediate as u32, repeats.into()],
            truth.common & Wrong::IMMEDIATE != 0,
        ) {
            self.wrong |= Wrong::IMMEDIATE;
            self.immediate();
        }
        self.operand(byte::DESTINATION, Registers::DESTINATION);
        self.wait();
        self.stall();
    }

    /// Codes whether the fields of `flag` are wrong. The hints are contexts for this question alone.
    #[inline(never)]
    fn ask(&mut self, question: u32, flag: u8, hints: [u32; 2], truth: bool) -> bool {
        let (recent, guide, opcode, wrong) = (&*self.recent, self.guide, self.opcode, self.wrong);
        let was_wrong = |record: Record| record as u8 & flag != 0;
        let contexts = contexts![question;
            [wrong, guide.kind, was_wrong(recent.record), recent.plain & 3],
            [opcode, wrong, guide.kind == 0],
            [opcode, was_wrong(guide.record), was_wrong(recent.of_opcode(opcode).record), guide.kind],
            [opcode, hints[0]],
            [hints[1], wrong != 0, guide.kind == 0],
        ];
        self.mixer.flag(contexts, truth)
    }

    /// Codes whether a byte is wrong.
    #[inline(always)]
    fn is_wrong(&mut self, field: usize, flag: u8, hints: [u32; 2]) -> bool {
        let wrong = self.ask(
            question::WRONG + field as u32,
            flag,
            hints,
            self.truth.get(field) != self.word.get(field),
        );
        self.wrong |= flag * u8::from(wrong);
        wrong
    }

    /// Codes a byte that is wrong.
    #[inline(always)]
    fn correct(&mut self, field: usize, hints: [u32; 2], voter: u32, guesses: [u8; GUESSES]) {
        let (opcode, predicted, question) = (self.opcode, self.word.get(field), field as u32);
        let contexts = contexts![question::VALUE + question; [opcode], [opcode, predicted], [opcode, hints[0]], [hints[1]]];
        let voters = contexts![question::VOTES + question; [voter], [opcode]];
        let value = self
            .mixer
            .byte(contexts, voters, guesses, self.truth.get(field));
        self.recent.corrected[field] = [self.guide.model.get(field), value];
        self.word.set(field, value);
    }

    /// Guesses for a field that is no register: its prediction, and what it was of late.
    #[inline(always)]
    fn usual_guesses(&self, field: usize) -> [u8; GUESSES] {
        let like = self.recent.of_opcode(self.opcode);
        let mut guesses = [0; GUESSES];
        guesses[..4].copy_from_slice(&[
            self.word.get(field),
            like.last.get(field),
            like.before.get(field),
            self.recent.corrected[field][1],
        ]);
        for back in 1..=4 {
            guesses[3 + back] = self.recent.word(back).get(field);
        }
        guesses
    }

    fn rare_fields(&mut self) {
        let mut changed = 0;
        for field in RARE_FIELDS {
            let (predicted, last) = (
                self.word.get(field),
                self.recent.last(self.opcode).get(field),
            );
            let previous = self.recent.word(1);
            let setting = match field {
                byte::BARRIERS => self.recent.pending.into(),
                byte::GUARD => previous.get(field).into(),
                _ => (self.word.0[1] >> 8) as u32,
            };
            let was_corrected = self.recent.corrected[field][0] == predicted;
            let hints = [
                hash(changed, [predicted.into()]),
                hash(
                    changed,
                    [
                        self.opcode as u32,
                        (predicted == last).into(),
                        was_corrected.into(),
                    ],
                ),
            ];
            let wrong = self.is_wrong(field, Wrong::RARE, hints);
            if wrong {
                let hints = [
                    setting,
                    hash(
                        previous.opcode() as u32,
                        [(previous.0[1] >> 16) as u8 as u32, last.into()],
                    ),
                ];
                self.correct(
                    field,
                    hints,
                    was_corrected.into(),
                    self.usual_guesses(field),
                );
            }
            changed = changed << 1 | u32::from(wrong);
        }
    }

    #[inline(never)]
    fn operand(&mut self, field: usize, flag: u8) {
        let (recent, word) = (&*self.recent, self.word);
        let (predicted, model, previous) =
            (word.get(field), self.guide.model.get(field), recent.word(1));
        let register = recent.registers[usize::from(predicted)];
        let is_zero = u32::from(predicted == u8::MAX);
        // Whether the prediction keeps the model's pattern of equal operands.
        let pattern = |word: Word| {
            u32::from(word.get(field) == word.get(byte::A))
                | u32::from(word.get(field) == word.get(byte::C)) << 1
        };
        let hints = [
            hash(
                register.writer.into(),
                [(register.read > register.written).into(), is_zero],
            ),
            hash(
                recent.state(predicted),
                [
                    recent.age(register.read),
                    (predicted == model).into(),
                    is_zero,
                    pattern(word),
                    pattern(self.guide.model),
                ],
            ),
        ];
        if !self.is_wrong(field, flag, hints) {
            return;
        }

        let recent = &*self.recent;
        let like = recent.of_opcode(self.opcode);
        let (last, before) = (like.last.get(field), like.before.get(field));
        let [from, to] = recent.corrected[field];
        let written = |back| recent.word(back).get(byte::DESTINATION);
        let (shifted, stepped) = (
            model.wrapping_add(to).wrapping_sub(from),
            last.wrapping_add(last).wrapping_sub(before),
        );
        let guesses = if field == byte::DESTINATION {
            let (second, third) = (recent.word(2), recent.word(3));
            [
                predicted,
                model,
                shifted,
                stepped,
                last,
                before,
                word.get(byte::A),
                word.get(byte::B),
                word.get(byte::C),
                previous.get(byte::A),
                previous.get(byte::B),
                second.get(byte::A),
                third.get(byte::A),
                written(1),
                written(1).wrapping_add(1),
                written(2),
            ]
        } else {
            [
                predicted,
                model,
                shifted,
                stepped,
                last,
                before,
                word.get(byte::A),
                previous.get(field),
                written(1),
                written(2),
                written(3),
                written(4),
                written(5),
                written(6),
                written(7),
                written(8),
            ]
        };
        let neighbour = if field == byte::A {
            written(1)
        } else {
            word.get(byte::A)
        };
        self.correct(
            field,
            [last.into(), neighbour.into()],
            self.wrong.into(),
            guesses,
        );
    }

    /// Codes the bytes of a wrong immediate, from the top.
    fn immediate(&mut self) {
        /// The guesses whose agreement with the prediction decides what the votes count.
        const VOTERS: u32 = 0b10_1110;
        let (recent, registers, opcode) = (&*self.recent, self.guide.registers, self.opcode);
        let like = recent.of_opcode(opcode);
        let of = |word: Word| word.immediate(registers);
        let (predicted, last, before) = (of(self.word), of(like.last), of(like.before));
        let slot = (hash(0, [predicted as u32]) >> (u32::BITS - REPLACED_BITS)) as usize;
        let mut values = [
            predicted,
            recent.replaced[slot],
            predicted.wrapping_add(like.shift),
            predicted.wrapping_add(recent.shifts[0]),
            predicted.wrapping_add(recent.shifts[1]),
            last,
            before,
            last.wrapping_add(last).wrapping_sub(before),
            of(recent.word(1)),
            of(recent.word(2)),
            of(recent.word(3)),
            of(recent.word(4)),
        ];
        let lowest = if registers.0 & Registers::B != 0 {
            byte::IMMEDIATE
        } else {
            byte::B
        };
        let mut above = 0;
        for field in (lowest..byte::C).rev() {
            let (shift, own) = (8 * (field - lowest), self.word.get(field));
            let (mut guesses, mut agree) = ([0; GUESSES], 0);
            for (index, value) in values.iter().enumerate() {
                guesses[index] = (value >> shift) as u8;
                agree |= u32::from(guesses[index] == own) << index;
            }
            let is_intact = of(self.word) == predicted;
            let hints = [
                hash(predicted as u32, [above]),
                hash(agree & 0xff, [is_intact.into(), opcode as u32]),
            ];
            if self.is_wrong(field, Wrong::IMMEDIATE, hints) {
                self.correct(
                    field,
                    [hash(last as u32, [above]), hash(predicted as u32, [above])],
                    agree & VOTERS,
                    guesses,
                );
            }
            let value = self.word.get(field);
            above = hash(above, [value.into()]);
            // A guess that has missed says nothing of the bytes below.
            for (guess, &byte) in values.iter_mut().zip(&guesses).skip(1) {
                *guess = if byte == value { *guess } else { predicted };
            }
        }
        self.recent.replaced[slot] = of(self.word);
        self.recent
            .note_shift(opcode, of(self.word).wrapping_sub(predicted));
    }

    fn wait(&mut self) {
        let (predicted, pending) = (self.word.get(byte::WAIT), self.recent.pending);
        let awaited = self.recent.awaited(self.word, self.guide.registers);
        let fit = u32::from(predicted == awaited)
            | u32::from(predicted & !pending != 0) << 1
            | u32::from(awaited == 0) << 2
            | u32::from(pending == 0) << 3
            | u32::from(predicted == 0) << 4;
        if self.is_wrong(
            byte::WAIT,
            Wrong::WAIT,
            [fit, hash(predicted.into(), [awaited.into()])],
        ) {
            let mut guesses = self.usual_guesses(byte::WAIT);
            guesses[8..11].copy_from_slice(&[awaited, pending, predicted & pending]);
            self.correct(
                byte::WAIT,
                [pending.into(), hash(awaited.into(), [pending.into()])],
                fit,
                guesses,
            );
        }
    }

    /// The stall is that of the word before: it depends on how soon this word needs a result.
    fn stall(&mut self) {
        let (recent, word) = (&*self.recent, self.word);
        let (predicted, previous) = (word.get(byte::STALL), recent.word(1));
        let (mut reused, mut newest) = (0, recent.registers[255]);
        for (index, field) in SOURCES.into_iter().enumerate() {
            if self.guide.registers.0 & Registers::A << index != 0 && word.get(field) != u8::MAX {
                reused |= u32::from(word.get(field) == previous.get(field)) << index;
                let source = recent.registers[usize::from(word.get(field))];
                newest = if source.written > newest.written {
                    source
                } else {
                    newest
                };
            }
        }
        let (distance, stalled) = (
            recent.distance(newest.written),
            previous.get(byte::STALL) & 15,
        );
        let need = hash(distance, [stalled.into(), reused]);
        let hints = [
            hash(
                previous.opcode() as u32,
                [predicted.into(), (distance == 1).into()],
            ),
            hash(need, [predicted.into()]),
        ];
        if self.is_wrong(byte::STALL, Wrong::STALL, hints) {
            self.correct(
                byte::STALL,
                [
                    hash(previous.opcode() as u32, [(distance == 1).into()]),
                    hash(need, [previous.opcode() as u32]),
                ],
                reused,
                self.usual_guesses(byte::STALL),
            );
        }
    }
}
