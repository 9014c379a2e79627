//! The encoder's search for the cheapest steps. Nothing here is part of the format.

mod beam;
mod finder;
mod offers;
mod prices;

pub(super) use beam::steps;

use self::prices::{Price, Tariff};
use super::step::{Model, Step};
use super::track::{Renamings, Tracks};
use super::word::{OPCODES, Registers, WORD_LEN, Word, WrongFields};
use crate::codec::code::Isa;
use crate::codec::vector::Vector;

/// How hard to search, and for which codec.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Effort {
    /// How many candidates the beam holds, at most 64.
    width: usize,
    /// A candidate that ranks this much worse than the best is dropped.
    margin: Price,
    /// How many places with the same hash are tried for a jump.
    depth: usize,
    /// No jump is tried while the best candidate's corrections cost no more than this.
    good_enough: Price,
    tariff: Tariff,
}

impl Effort {
    pub(crate) const FAST: Self = Self {
        width: 1,
        depth: 1,
        ..Self::DEFAULT
    };
    pub(crate) const DEFAULT: Self = Self {
        width: 10,
        margin: 130,
        depth: 5,
        good_enough: 50,
        tariff: Tariff::STREAMS,
    };
    pub(crate) const MAX: Self = Self {
        width: 32,
        margin: 200,
        depth: 16,
        good_enough: 0,
        tariff: Tariff::MODELLED,
    };
}

/// The words of the reference followed by those of the block, and the position of the block's first.
pub(super) fn words(reference: &[u8], code: &[u8]) -> (Vec<[u8; WORD_LEN]>, usize) {
    let (reference, code) = (reference.as_chunks().0, code.as_chunks().0);
    ([reference, code].concat(), reference.len())
}

/// What is known about each opcode of a block.
pub(super) struct OpcodeSurvey {
    pub(super) counts: Vec<u32>,
    pub(super) registers: Vec<Registers>,
}

impl OpcodeSurvey {
    /// Counts the opcodes, and finds their registers. An operand counts as a register if `isa`
    /// allows that and its value varies: an unused operand is constant, and renaming would spoil it.
    pub(super) fn new(words: &[[u8; WORD_LEN]], isa: Isa) -> Self {
        let mut counts = vec![0; OPCODES];
        // For each opcode, the bits that are set in any of its words, and in all of them.
        let mut bits = vec![(Vector::ZERO, Vector::ONES); OPCODES];
        for word in words {
            let opcode = Word::opcode_of(word);
            counts[opcode] += 1;
            let (any, all) = &mut bits[opcode];
            (*any, *all) = (any.or(Vector::new(*word)), all.and(Vector::new(*word)));
        }
        let registers = bits.iter().enumerate().map(|(opcode, &(any, all))| {
            let varying = !any.without(all).equals(Vector::ZERO).top_bits();
            let fields = WrongFields::of_bytes(varying, Registers(Registers::ALL));
            Registers(fields.common & isa.possible_registers(opcode).0)
        });
        Self {
            counts,
            registers: registers.collect(),
        }
    }
}

/// Does to the tracks what the decoder will for the word at `here`, and returns the prediction.
/// A literal has none.
#[inline(always)]
pub(super) fn replay(
    tracks: &mut Tracks,
    renamings: &mut Renamings,
    step: Step,
    words: &[[u8; WORD_LEN]],
    here: u32,
    registers: Registers,
) -> Option<Word> {
    let position = tracks.take(step, here, renamings);
    if matches!(step.model, Model::Literal { .. }) {
        return None;
    }
    let (model, word) = (&words[position as usize], Vector::new(words[here as usize]));
    let (renaming, registers) = (renamings.current_mut(tracks), registers.mask().into());
    let predicted = renaming.apply(model, registers);
    let wrong = registers.without(predicted.equals(word));
    if wrong.top_bits() != 0 {
        renaming.learn(Vector::new(*model), word, wrong);
    }
    Some(predicted.into())
}

/// A key for each stretch of `len` words in a row, given the [`hash`] of each word.
#[inline(always)]
pub(crate) fn stretch_keys(hashes: &[u64], len: usize) -> impl Iterator<Item = u64> {
    const ROTATION: u32 = 7;
    let combine = |key: u64, hash: &u64| key.rotate_left(ROTATION) ^ hash;
    let (head, rest) = hashes.split_at((len - 1).min(hashes.len()));
    let mut key = head.iter().fold(0, combine);
    hashes.iter().zip(rest).map(move |(first, last)| {
        let whole = combine(key, last);
        key = whole ^ first.rotate_left(ROTATION * (len as u32 - 1));
        whole
    })
}

/// Mixes the bits of `word` that `mask` keeps.
#[inline(always)]
pub(crate) fn hash(word: Word, mask: u128) -> u64 {
    let [low, high] = Word::from_bits(word.bits() & mask).0;
    let mixed = (low ^ high.wrapping_mul(0xd6e8_feb8_6659_fd93)).wrapping_mul(MULTIPLIER);
    mixed.rotate_left(26).wrapping_mul(MULTIPLIER)
}

/// 2^64 over the golden ratio.
pub(crate) const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The bits of a word's opcode and modifiers, which survive register allocation and scheduling.
pub(crate) const SHAPE: u128 =
    (OPCODES as u128 - 1) | (u32::MAX as u128) << (8 * super::word::byte::MODIFIERS);

/// The bits of a word that the instruction scheduler does not set.
pub(crate) const UNSCHEDULED: u128 = (1 << (8 * super::word::byte::STALL)) - 1;
