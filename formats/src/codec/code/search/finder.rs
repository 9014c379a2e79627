//! Finding places to jump to, and guessing how well a track will go on.

use super::{MULTIPLIER, SHAPE, UNSCHEDULED, hash};
use crate::codec::code::word::{OPCODES, WORD_LEN, Word};
use crate::codec::vector::Vector;

/// For each hash chain, how many words in a row are hashed, and whether only their [`SHAPE`]s.
const CHAINS: [(usize, bool); 4] = [(1, false), (3, false), (4, true), (12, true)];

/// How many words [`Finder::alike_ahead`] compares.
const LOOKAHEAD: usize = 32;

/// How many positions [`Finder::same_opcodes`] compares.
pub(super) const WINDOW: u32 = u64::BITS;

/// An index of where similar words are.
pub(super) struct Finder {
    /// For each chain and position, the previous position with the same hash, or 0.
    links: [Vec<u32>; CHAINS.len()],
    /// A one-byte hash of each word's [`SHAPE`], then padding for the lookahead.
    shapes: Vec<u8>,
    /// Each word's opcode as a one-byte id, with a [`WINDOW`] of zeros at both ends. Opcodes that
    /// only the reference has are 0 too, and all from the 255th on share the last id.
    opcode_ids: Vec<u8>,
    /// How many ids there are.
    pub(super) ids: usize,
}

impl Finder {
    /// Indexes `words`. Steps are to be found for those from `start` on.
    #[inline(always)]
    pub(super) fn new(words: &[[u8; WORD_LEN]], start: usize) -> Self {
        let hashes =
            |mask| Vec::from_iter(words.iter().map(|&word| hash(Word::from_bytes(word), mask)));
        let (unscheduled, shapes) = (hashes(UNSCHEDULED), hashes(SHAPE));
        let bits = (words.len() + 2).ilog2();
        let mut heads = vec![0; 1 << bits];
        let links = CHAINS.map(|(len, by_shape)| {
            heads.fill(0);
            let keys = super::stretch_keys(if by_shape { &shapes } else { &unscheduled }, len);
            let link = |(key, position): (u64, u32)| {
                let head = &mut heads[(key.wrapping_mul(MULTIPLIER) >> (64 - bits)) as usize];
                std::mem::replace(head, position)
            };
            keys.zip(0..).map(link).collect()
        });

        let opcodes = words.iter().map(|&word| Word::from_bytes(word).opcode());
        let (mut id_of, mut last_id) = ([0u8; OPCODES], 0u8);
        for opcode in opcodes.clone().skip(start) {
            if id_of[opcode] == 0 {
                last_id = last_id.saturating_add(1);
                id_of[opcode] = last_id;
            }
        }
        let padding = [0; WINDOW as usize];
        let ids = opcodes.map(|opcode| id_of[opcode]);
        let shapes = shapes.iter().map(|hash| (hash >> 56) as u8);
        Self {
            links,
            shapes: shapes.chain([0; LOOKAHEAD + 1]).collect(),
            opcode_ids: padding.into_iter().chain(ids).chain(padding).collect(),
            ids: usize::from(last_id) + 1,
        }
    }

    #[inline(always)]
    pub(super) fn opcode_id(&self, position: u32) -> u8 {
        self.opcode_ids[(position + WINDOW) as usize]
    }

    /// Which of the [`WINDOW`] positions that end before `end` come before `here`, and have its
    /// opcode id. The lowest bit is for the first of them.
    #[inline(always)]
    pub(super) fn same_opcodes(&self, end: u32, here: u32) -> u64 {
        let window = self.opcode_ids.get(end as usize..).unwrap_or_default();
        let Some(window) = window.first_chunk::<{ WINDOW as usize }>() else {
            return 0;
        };
        let (wanted, mut same) = (Vector::splat(self.opcode_id(here)), 0);
        for (index, &ids) in window.as_chunks().0.iter().enumerate() {
            same |= u64::from(Vector::new(ids).equals(wanted).top_bits()) << (16 * index);
        }
        same & u64::MAX.unbounded_shr(end.saturating_sub(here))
    }

    /// For each chain, the latest earlier position whose words start like those at the given one.
    #[inline(always)]
    pub(super) fn similar(&self, positions: [u32; CHAINS.len()]) -> [u32; CHAINS.len()] {
        std::array::from_fn(|chain| {
            let link = self.links[chain].get(positions[chain] as usize);
            link.copied().unwrap_or(0)
        })
    }

    /// A bit for each of the words from the two positions on, which is set if they have the same shape.
    #[inline(always)]
    pub(super) fn alike_ahead(&self, a: u32, b: u32) -> u32 {
        let window = |at: u32| self.shapes.get(at as usize..)?.first_chunk::<LOOKAHEAD>();
        let (Some(a), Some(b)) = (window(a), window(b)) else {
            return 0;
        };
        let mut alike = 0;
        for (index, (&a, &b)) in a.as_chunks().0.iter().zip(b.as_chunks().0).enumerate() {
            alike |= u32::from(Vector::new(a).equals(Vector::new(b)).top_bits()) << (16 * index);
        }
        alike
    }
}
