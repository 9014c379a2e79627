//! Samples by which to guess how much two strings of bytes have in common.
//!
//! A sample is a sorted list of hashes of short stretches of the string. Whether a stretch is taken
//! depends on its hash alone, so a stretch that two strings share is in both samples or in neither.

use crate::codec::code::search::{MULTIPLIER, SHAPE, UNSCHEDULED, hash, stretch_keys};
use crate::codec::code::word::{OPCODES, Word};

/// One stretch in this many is taken.
const RARITY: u64 = 32;

/// Adds about one in [`RARITY`] of `keys` to `sample`.
fn pick(keys: impl Iterator<Item = u64>, sample: &mut Vec<u32>) {
    let mixed = keys.map(|key| (key ^ key >> 32).wrapping_mul(MULTIPLIER));
    sample.extend(
        mixed
            .filter(|&key| key < u64::MAX / RARITY)
            .map(|key| (key >> 24) as u32),
    );
}

fn sorted(mut sample: Vec<u32>) -> Vec<u32> {
    sample.sort_unstable();
    sample.dedup();
    sample
}

/// The sample of machine code, given as words.
pub(super) fn of_code(words: &[u8]) -> Vec<u32> {
    /// How many words are hashed together, and which of their bits.
    const STRETCHES: [(usize, u128); 4] = [
        (1, UNSCHEDULED),
        (2, u128::MAX),
        (4, SHAPE),
        (6, OPCODES as u128 - 1),
    ];
    let mut sample = Vec::new();
    for (len, mask) in STRETCHES {
        let words = words.as_chunks().0.iter().copied().map(Word::from_bytes);
        let hashes: Vec<u64> = words.map(|word| hash(word, mask)).collect();
        pick(stretch_keys(&hashes, len), &mut sample);
    }
    sorted(sample)
}

/// The sample of any other bytes.
pub(super) fn of_data(bytes: &[u8]) -> Vec<u32> {
    const STRETCH: usize = 12;
    let (mut sample, mut window) = (Vec::new(), 0u128);
    let keys = bytes.iter().map(|&byte| {
        window = window << 8 | u128::from(byte);
        hash(Word::from_bits(window), (1 << (8 * STRETCH)) - 1)
    });
    pick(keys, &mut sample);
    sorted(sample)
}

/// How many hashes of the sample `own` are not in the sample `other`.
pub(super) fn missing(own: &[u32], other: &[u32]) -> u64 {
    let (mut a, mut b, mut common) = (0, 0, 0);
    while let (Some(x), Some(y)) = (own.get(a), other.get(b)) {
        common += usize::from(x == y);
        (a, b) = (a + usize::from(x <= y), b + usize::from(y <= x));
    }
    (own.len() - common) as u64
}
