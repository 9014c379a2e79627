//! What steps and corrections cost, in eighths of a bit.
//!
//! The fixed prices are those that gave the smallest packs of real libraries. The prices of the common
//! corrections follow how often the block has needed each value so far.

use std::hint::select_unpredictable;

use crate::codec::code::word::{OPERANDS, RARE_FIELDS, Registers, Word, WrongFields, byte};
use crate::codec::vector::Vector;

pub(super) type Price = i32;

/// A literal's token and opcode.
pub(super) const INSERT: Price = 100;
pub(super) const REPLACE: Price = INSERT + 12;

/// The prices that differ between the two codecs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tariff {
    /// Going back to the other track.
    pub(super) switch: Price,
    aside: Price,
    jump: Price,
    /// How much less a correction costs than its counts say, since an exact word is not free either.
    discount: Price,
}

impl Tariff {
    pub(super) const STREAMS: Self = Self {
        switch: 28,
        aside: 37,
        jump: 64,
        discount: 12,
    };
    pub(super) const MODELLED: Self = Self {
        switch: 58,
        aside: 45,
        jump: 94,
        discount: 42,
    };

    #[inline(always)]
    pub(super) fn aside(self, by: i8) -> Price {
        self.aside + 3 * Price::from(by.abs())
    }

    #[inline(always)]
    pub(super) fn jump(self, distance: u32) -> Price {
        self.jump + 8 * (distance | 1).ilog2() as Price
    }
}

/// What a track is expected to save, given a bit for each word ahead of it that has the right shape.
#[inline(always)]
pub(super) fn promise(alike: u32) -> Price {
    (5 * alike.trailing_ones() + 7 * (alike as u8).count_ones()) as Price
}

/// How often each value of a byte has occurred of late.
#[derive(Clone)]
struct Counts {
    of: [u16; 256],
    total: u16,
}

/// The binary logarithm in eighths, plus a constant. It is read off the bits of a float, which is
/// within a tenth of the truth, and the same on every CPU.
#[inline(always)]
fn logarithm(count: u16) -> Price {
    (f32::from(count).to_bits() >> (f32::MANTISSA_DIGITS - 4)) as Price
}

impl Counts {
    fn new(count: impl Fn(u8) -> u16) -> Self {
        let of: [u16; 256] = std::array::from_fn(|value| count(value as u8));
        let total = of.iter().sum();
        Self { of, total }
    }

    #[inline(always)]
    fn price(&self, value: u8) -> Price {
        logarithm(self.total) - logarithm(self.of[usize::from(value)])
    }

    #[inline(always)]
    fn add(&mut self, value: u8, has_occurred: bool) {
        /// What one occurrence counts for, beside the guesses that the counts start from.
        const WEIGHT: u16 = 8;
        self.of[usize::from(value)] += u16::from(has_occurred) * WEIGHT;
        self.total += u16::from(has_occurred) * WEIGHT;
        if self.total > u16::MAX - WEIGHT {
            *self = Self::new(|value| self.of[usize::from(value)].div_ceil(2));
        }
    }
}

/// The values that the corrections of one opcode have had.
#[derive(Clone)]
struct OpcodeCounts {
    wrong: Counts,
    stall: Counts,
    wait: Counts,
}

/// The prices of corrections.
pub(super) struct Prices {
    /// By [opcode id](super::finder::Finder::opcode_id).
    opcodes: Vec<OpcodeCounts>,
    /// Of each operand's step from the opcode's last word.
    operands: [Counts; OPERANDS.len()],
    discount: Price,
}

/// What it costs to correct a prediction of one word.
pub(super) struct Quote<'a> {
    word: Word,
    registers: Registers,
    /// The price of each byte's value. The immediate is priced apart.
    values: Vector,
    wrong: &'a Counts,
    discount: Price,
}

impl Prices {
    pub(super) fn new(opcode_ids: usize, tariff: Tariff) -> Self {
        // Few wrong fields, short stalls, single barriers and near registers are the likeliest.
        let opcode = OpcodeCounts {
            wrong: Counts::new(|wrong| 64 >> (2 * wrong.count_ones().saturating_sub(1)).min(6)),
            stall: Counts::new(|stall| if stall < 32 { 4 } else { 1 }),
            wait: Counts::new(|wait| if wait.count_ones() <= 1 { 32 } else { 1 }),
        };
        let operand = Counts::new(|step| 32 >> ((step as i8).unsigned_abs() / 4).min(5));
        Self {
            opcodes: vec![opcode; opcode_ids],
            operands: std::array::from_fn(|_| operand.clone()),
            discount: tariff.discount,
        }
    }

    /// The prices for `word`, whose opcode has this `id` and last occurred in `previous`.
    #[inline(always)]
    pub(super) fn quote(
        &self,
        id: u8,
        word: Word,
        previous: Word,
        registers: Registers,
    ) -> Quote<'_> {
        const GUARD: u8 = 52;
        const RARE: u8 = 36;
        let mut values = Vector::ZERO;
        for field in RARE_FIELDS {
            values = values.with(field, if field == byte::GUARD { GUARD } else { RARE });
        }
        for (field, counts) in OPERANDS.into_iter().zip(&self.operands) {
            let step = word.get(field).wrapping_sub(previous.get(field));
            values = values.with(field, counts.price(step) as u8);
        }
        if registers.0 & Registers::B == 0 {
            values = values.with(byte::B, 0);
        }
        let counts = &self.opcodes[usize::from(id)];
        for (field, counts) in [(byte::STALL, &counts.stall), (byte::WAIT, &counts.wait)] {
            values = values.with(field, counts.price(word.get(field)) as u8);
        }
        Quote {
            word,
            registers,
            values,
            wrong: &counts.wrong,
            discount: self.discount,
        }
    }

    /// Makes the values cheaper with which `word` is corrected in the fields that are `wrong`.
    #[inline(always)]
    pub(super) fn note(&mut self, id: u8, word: Word, previous: Word, wrong: u8) {
        let counts = &mut self.opcodes[usize::from(id)];
        let is_wrong = |flag: u8| wrong & flag != 0;
        counts.wrong.add(wrong, true);
        (counts.stall).add(word.get(byte::STALL), is_wrong(WrongFields::STALL));
        (counts.wait).add(word.get(byte::WAIT), is_wrong(WrongFields::WAIT));
        for (index, field) in OPERANDS.into_iter().enumerate() {
            let step = word.get(field).wrapping_sub(previous.get(field));
            self.operands[index].add(step, is_wrong(1 << index));
        }
    }
}

impl Quote<'_> {
    /// The price of correcting `predicted`, which is 0 only if that is exact, and its
    /// [`WrongFields::common`].
    #[inline(always)]
    pub(super) fn corrections(&self, predicted: Vector) -> (Price, u8) {
        let right = predicted.equals(self.word.into());
        let wrong = WrongFields::of_bytes(!right.top_bits(), self.registers).common;
        let [from, to] = [predicted.into(), self.word].map(|word| word.immediate(self.registers));
        let immediate = 44 + 2 * (from.abs_diff(to) | 1).ilog2().min(12) as Price;
        let price = self.wrong.price(wrong) - self.discount
            + select_unpredictable(from == to, 0, immediate)
            + self.values.without(right).sum() as Price;
        (select_unpredictable(wrong == 0, 0, price.max(1)), wrong)
    }
}
