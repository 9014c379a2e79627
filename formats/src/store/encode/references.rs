//! Choosing each block's reference within its family, from samples of what the blocks hold.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::images::Images;
use super::layout::{Family, Plan, PlannedBlock};
use crate::Result;
use crate::codec::code::search::{MULTIPLIER, SHAPE, UNSCHEDULED, hash};
use crate::codec::code::word::{OPCODES, Word};

/// Blocks are compared in sets of at most this many, since the choice takes the fourth power.
const MAX_FAMILY: usize = 32;

/// A block is sampled at about one place in this many bytes.
const SAMPLE_EVERY: u64 = 128;

/// A reference slows loading, so it has to promise this share of the block, in percent.
const MIN_SAVING: u64 = 4;

/// Sets the references, at most `depth` in a row, and moves them before the blocks that use them.
pub(super) fn choose(plan: &mut Plan, images: &Images<'_>, depth: u8) -> Result<()> {
    if depth == 0 {
        return Ok(());
    }
    let mut depths = Vec::new();
    for group in plan
        .blocks
        .chunk_by_mut(|a, b| a.family.group == b.family.group)
    {
        let first = depths.len();
        depths.resize(first + group.len(), 0);
        let mut families: BTreeMap<Family, Vec<usize>> = BTreeMap::new();
        for (index, block) in group.iter().enumerate() {
            families.entry(block.family).or_default().push(index);
        }
        if families.len() == group.len() {
            continue;
        }
        let samples: Vec<Vec<u32>> = group
            .par_iter()
            .map(|block| sample(block, images))
            .collect::<Result<_>>()?;
        for members in families
            .values()
            .flat_map(|family| family.chunks(MAX_FAMILY))
        {
            let costs = Costs::of(members.iter().map(|&member| &samples[member][..]).collect());
            let levels = costs.best_levels(depth);
            for (index, &member) in members.iter().enumerate() {
                group[member].reference = costs
                    .best(index, &levels)
                    .1
                    .map(|chosen| first + members[chosen]);
                depths[first + member] = levels[index];
            }
        }
    }
    reorder(plan, &depths);
    Ok(())
}

/// Sorts each group's blocks by depth. Within a depth they stay by lane, which keeps the images
/// that are needed at one time few.
fn reorder(plan: &mut Plan, depths: &[u8]) {
    let mut blocks: Vec<(usize, PlannedBlock)> = plan.blocks.drain(..).enumerate().collect();
    blocks.sort_by_key(|(index, block)| (block.family.group, depths[*index]));
    let mut moved_to = vec![0; blocks.len()];
    for (new, (old, mut block)) in blocks.into_iter().enumerate() {
        moved_to[old] = new;
        block.reference = block.reference.map(|reference| moved_to[reference]);
        plan.blocks.push(block);
    }
    for extent in plan
        .recipes
        .iter_mut()
        .flat_map(|recipe| &mut recipe.extents)
    {
        extent.block = moved_to[extent.block];
    }
}

/// Hashes of short stretches of a block, sorted. Which are taken depends on the hash alone, so a
/// stretch that two blocks have is in both samples or in neither.
fn sample(block: &PlannedBlock, images: &Images<'_>) -> Result<Vec<u32>> {
    /// How many words are hashed together, and which of their bits.
    const OF_CODE: [(usize, u128); 4] = [
        (1, UNSCHEDULED),
        (2, u128::MAX),
        (4, SHAPE),
        (6, OPCODES as u128 - 1),
    ];
    const OF_DATA: usize = 12;

    let bytes = images.gather(&block.segments)?;
    let mut sample = Vec::new();
    let mut consider = |key: u64, one_in: u64| {
        let key = (key ^ key >> 32).wrapping_mul(MULTIPLIER);
        if key < u64::MAX / one_in {
            sample.push((key >> 24) as u32);
        }
    };
    if block.isa.is_some() {
        for (len, mask) in OF_CODE {
            let hashes: Vec<u64> = bytes
                .as_chunks()
                .0
                .iter()
                .map(|&word| hash(Word::from_bytes(word), mask))
                .collect();
            for window in hashes.windows(len) {
                consider(
                    window
                        .iter()
                        .fold(0, |key: u64, hash| key.rotate_left(7) ^ hash),
                    SAMPLE_EVERY / 4,
                );
            }
        }
    } else {
        let mut window = 0u128;
        for &byte in &bytes {
            window = window << 8 | u128::from(byte);
            consider(
                hash(Word::from_bits(window), (1 << (8 * OF_DATA)) - 1),
                SAMPLE_EVERY / 4,
            );
        }
    }
    sample.sort_unstable();
    sample.dedup();
    Ok(sample)
}

/// What each block of a family is expected to cost with each as its reference, and with none.
struct Costs {
    with: Vec<Vec<u64>>,
    alone: Vec<u64>,
}

impl Costs {
    fn of(samples: Vec<&[u32]>) -> Self {
        let row = |own: &&[u32]| {
            let cost = |other: &&[u32]| 100 * missing(own, other) + MIN_SAVING * own.len() as u64;
            samples.iter().map(cost).collect()
        };
        Self {
            with: samples.par_iter().map(row).collect(),
            alone: samples
                .iter()
                .map(|sample| 100 * sample.len() as u64)
                .collect(),
        }
    }

    /// The least cost of `block`, and the reference that gives it, of those on a lower level.
    fn best(&self, block: usize, levels: &[u8]) -> (u64, Option<usize>) {
        let lower = (0..levels.len()).filter(|&other| levels[other] < levels[block]);
        lower.fold((self.alone[block], None), |best, other| {
            best.min((self.with[block][other], Some(other)))
        })
    }

    /// A level up to `depth` for each block, improved by changing one or two until nothing helps.
    fn best_levels(&self, depth: u8) -> Vec<u8> {
        let count = self.alone.len();
        let total = |levels: &[u8]| {
            (0..count)
                .map(|block| self.best(block, levels).0)
                .sum::<u64>()
        };
        let mut levels = vec![depth; count];
        let mut least = total(&levels);
        loop {
            let changes = (0..count).flat_map(|a| (0..=depth).map(move |level| (a, level, None)));
            let swaps = (0..count)
                .flat_map(|a| (0..count).map(move |b| (a, b)))
                .filter(|&(a, b)| levels[a] < levels[b]);
            let tried = changes
                .chain(swaps.map(|(a, b)| (a, levels[b], Some(b))))
                .map(|(a, level, partner)| {
                    let mut changed = levels.clone();
                    changed[partner.unwrap_or(a)] = levels[a];
                    changed[a] = level;
                    (total(&changed), changed)
                });
            match tried.min() {
                Some(better) if better.0 < least => (least, levels) = better,
                _ => return levels,
            }
        }
    }
}

/// How many of `own` are not in `other`. Both are sorted.
fn missing(own: &[u32], other: &[u32]) -> u64 {
    let (mut a, mut b, mut common) = (0, 0, 0);
    while let (Some(x), Some(y)) = (own.get(a), other.get(b)) {
        common += usize::from(x == y);
        (a, b) = (a + usize::from(x <= y), b + usize::from(y <= x));
    }
    (own.len() - common) as u64
}
