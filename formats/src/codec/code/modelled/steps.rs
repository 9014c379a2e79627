//! The questions that code a step.

use super::{WordCoder, question};
use crate::codec::code::step::{MAX_ASIDE, Model, Step, symbol};
use crate::codec::code::track::TrackCursor;
use crate::codec::code::word::Word;
use crate::codec::mix::{GUESSES, RangeCoder, contexts};

/// The kind of a step, as a small number for contexts. Only [`Step::NEXT`] has the kind 0.
pub(super) fn kind(step: Step) -> u8 {
    let model = match step.model {
        Model::Next => 0,
        Model::Literal { .. } => 1,
        Model::Jump(_) => 2,
        Model::Aside { once, .. } => 3 + u8::from(once),
    };
    model << 1 | u8::from(step.switch)
}

impl<C: RangeCoder> WordCoder<'_, C> {
    /// Codes a step. Fails if a decoder is led to a step that is not possible.
    pub(super) fn step(&mut self, truth: Step) -> Option<Step> {
        let mut cursor = self.tracks.cursor;
        if self.ask(question::NEXT, cursor, 0, truth == Step::NEXT) {
            return Some(Step::NEXT);
        }
        let resumed = self.tracks.resumed(self.here());
        let switch = self.ask(question::SWITCH, resumed, 0, truth.switch);
        if switch {
            cursor = resumed;
            if self.ask(question::RESUME, cursor, 0, truth.model == Model::Next) {
                return Some(Step {
                    switch,
                    model: Model::Next,
                });
            }
        }
        let (by, once) = match truth.model {
            Model::Aside { by, once } => (by, once),
            _ => (0, false),
        };
        let is_jump = matches!(truth.model, Model::Jump(_));
        let model = if switch || self.ask(question::ASIDE, cursor, 0, by != 0) {
            self.aside(cursor, by, once)?
        } else if self.ask(question::JUMP, cursor, 0, is_jump) {
            self.jump(truth.model)?
        } else {
            let replaces = truth.model == Model::Literal { replaces: true };
            Model::Literal {
                replaces: self.ask(question::REPLACE, cursor, 0, replaces),
            }
        };
        Some(Step { switch, model })
    }

    /// Codes the answer to a question about the word at `offset` from `cursor`.
    #[inline(never)]
    fn ask(&mut self, question: u32, cursor: TrackCursor, offset: i32, truth: bool) -> bool {
        let (word, record) = self.at(cursor.position.wrapping_add_signed(offset));
        let (recent, opcode) = (&self.recent, word.opcode());
        let (before, after) = (cursor.unused_before(), cursor.unused_after());
        let (neighbour, _) = self.at(cursor.position.wrapping_add((offset == 0).into()));
        let registers = self.registers[opcode].unwrap_or_default();
        let renamed = self.predict(word, registers);
        let contexts = contexts![question;
            [offset, recent.kinds & 0xfff],
            [offset, before & 15, after & 7],
            [opcode, recent.word(1).opcode()],
            [opcode, neighbour.opcode(), offset.signum()],
            [opcode, recent.word(1).opcode(), recent.word(2).opcode()],
            [record >> 8, recent.plain & 15, offset.signum()],
            [opcode, recent.readiness(renamed)],
        ];
        self.mixer.flag(contexts, truth)
    }

    /// Codes a side, and then for each unused word on it whether that is the model.
    fn aside(&mut self, cursor: TrackCursor, by: i8, once: bool) -> Option<Model> {
        let nearest = -(cursor.unused_before().trailing_zeros() as i32 + 1);
        let is_before = self.ask(question::BEFORE, cursor, nearest, by < 0);
        let sign = if is_before { -1 } else { 1 };
        for count in 1..=MAX_ASIDE {
            let offset = cursor.offset_aside(sign * count)?;
            if self.ask(question::STOP, cursor, offset, by == sign * count) {
                let once = self.ask(question::ONCE, cursor, offset, once);
                return Some(Model::Aside {
                    by: sign * count,
                    once,
                });
            }
        }
        None
    }

    /// Codes a jump: which block it goes to, the place of the distance's top bit, and the bits below.
    fn jump(&mut self, truth: Model) -> Option<Model> {
        let origin = self.tracks.origin(self.here());
        let (symbol, distance) = truth.to_symbol(origin);
        let cursor = self.tracks.cursor;
        let was_in_reference = cursor.position < origin.reference_len;
        let contexts =
            contexts![question::INTO_REFERENCE; [was_in_reference, origin.reference_len == 0]];
        let into_reference = self
            .mixer
            .flag(contexts, symbol == symbol::JUMP_INTO_REFERENCE);

        let previous = self.recent.word(1).opcode();
        let true_len = distance.max(1).ilog2();
        let mut len = 1;
        for bit in (0..u32::BITS.ilog2()).rev() {
            let contexts = contexts![question::DISTANCE_LEN;
                [into_reference, len],
                [into_reference, len, previous],
                [into_reference, len, self.recent.jump_len],
            ];
            len = len << 1 | u32::from(self.mixer.flag(contexts, true_len >> bit & 1 != 0));
        }
        let len = len % u32::BITS;
        self.recent.jump_len = len;

        let mut coded = 1;
        for bit in (0..len).rev() {
            let contexts = contexts![question::DISTANCE; [into_reference, len, coded]];
            coded = coded << 1 | u32::from(self.mixer.flag(contexts, distance >> bit & 1 != 0));
        }
        let symbol = if into_reference {
            symbol::JUMP_INTO_REFERENCE
        } else {
            symbol::JUMP_BACK
        };
        Model::from_symbol(symbol, origin, || coded)
    }

    /// Codes the opcode of a literal. `next` is the word that was at the cursor.
    pub(super) fn opcode(&mut self, truth: usize, next: Word) -> usize {
        let [first, second] = [1, 2].map(|back| self.recent.word(back).opcode());
        let next = next.opcode();
        let mut guesses = [next as u8; GUESSES];
        for (back, guess) in guesses.iter_mut().enumerate().skip(1) {
            *guess = self.recent.word(back).opcode() as u8;
        }
        let contexts =
            contexts![question::OPCODE_LOW; [], [first], [first, second], [next], [next, first]];
        let voters = contexts![question::VOTES; [], [first]];
        let low = self.mixer.byte(contexts, voters, guesses, truth as u8);
        let mut high = 1;
        for bit in (8..12).rev() {
            let contexts = contexts![question::OPCODE_HIGH; [high, low], [high, low, first], [high, low, next]];
            high = high << 1 | usize::from(self.mixer.flag(contexts, truth >> bit & 1 != 0));
        }
        (high % 16) << 8 | usize::from(low)
    }
}
