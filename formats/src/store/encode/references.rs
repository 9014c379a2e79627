//! Choosing each block's reference within its family, from samples of what the blocks hold.

use std::collections::BTreeMap;

use super::Settings;
use super::images::Images;
use super::layout::{Family, Plan, PlannedBlock};
use super::memo::Record;
use super::sample::{self, missing};
use crate::bytes::Cursor;
use crate::{Digest, Result, parallel};

/// Blocks are compared in sets of at most this many, since the time for the choice grows with the
/// fourth power of their number.
const MAX_FAMILY: usize = 32;

/// The least that the reference of an image without machine code must save, as in
/// [`Settings::min_code_saving`].
const MIN_SAVING: u64 = 4;

/// A reference is at most twice as long as its block, plus this.
const LEN_ALLOWANCE: usize = 1 << 20;

/// What becomes of a planned block. Other blocks are named by their index in the group.
#[derive(Clone, Copy, Default)]
struct Choice {
    /// An earlier block has the same bytes, as is usual for the code of sm_86 and sm_89.
    same_as: Option<usize>,
    reference: Option<usize>,
    /// The block is stored after all blocks of its group that have a lesser depth.
    depth: u8,
}

impl Record for Choice {
    fn put(&self, out: &mut Vec<u8>) {
        (self.same_as, (self.reference, self.depth)).put(out);
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        let (same_as, (reference, depth)) = Record::take(input)?;
        Ok(Self {
            same_as,
            reference,
            depth,
        })
    }
}

/// What blocks are compared by.
struct Sample {
    len: usize,
    digest: Digest,
    hashes: Vec<u32>,
}

/// Drops repeated blocks, sets the references, and moves them before the blocks that use them.
pub(super) fn choose(plan: &mut Plan, images: &Images<'_>, settings: &Settings) -> Result<()> {
    let mut moved_to = vec![0; plan.blocks.len()];
    let (planned, mut first) = (std::mem::take(&mut plan.blocks), 0);
    for group in planned.chunk_by(|a, b| a.family.group == b.family.group) {
        let choices = match group {
            [_, _, ..] if settings.depth != 0 => {
                let slot = images.memo.slot("references", || identify(group, images));
                slot.get_or_make(|| choose_in_group(group, images, settings))?
            }
            _ => vec![Choice::default(); group.len()],
        };
        // Within a depth the blocks stay in the order of their lanes, so that writing them needs few
        // images in memory at a time.
        let mut order = Vec::from_iter(choices.into_iter().enumerate());
        order.sort_by_key(|(_, choice)| (choice.same_as.is_some(), choice.depth));
        let moved_to = &mut moved_to[first..];
        for (index, choice) in order {
            moved_to[index] = choice
                .same_as
                .map_or(plan.blocks.len(), |same| moved_to[same]);
            if choice.same_as.is_none() {
                plan.blocks.push(PlannedBlock {
                    reference: choice.reference.map(|reference| moved_to[reference]),
                    ..group[index].clone()
                });
            }
        }
        first += group.len();
    }
    for extent in plan
        .recipes
        .iter_mut()
        .flat_map(|recipe| &mut recipe.extents)
    {
        extent.block = moved_to[extent.block];
    }
    Ok(())
}

/// All that the choices for a group depend on.
fn identify(group: &[PlannedBlock], images: &Images<'_>) -> impl Record + use<> {
    let identify = |block: &PlannedBlock| (images.identify(&block.segments), block.family.piece);
    Vec::from_iter(group.iter().map(identify))
}

fn choose_in_group(
    group: &[PlannedBlock],
    images: &Images<'_>,
    settings: &Settings,
) -> Result<Vec<Choice>> {
    // Neighbouring blocks come from the same images, which are then read only once.
    let samples = parallel::try_map(group, |block| Sample::take(block, images))?;
    let mut choices = vec![Choice::default(); group.len()];
    let (mut families, mut originals) = (BTreeMap::<Family, Vec<usize>>::new(), BTreeMap::new());
    for (index, block) in group.iter().enumerate() {
        match *originals.entry(samples[index].digest).or_insert(index) {
            original if original != index => choices[index].same_as = Some(original),
            _ => families.entry(block.family).or_default().push(index),
        }
    }
    let (max_depth, min_data_saving) = match group.iter().any(|block| block.isa.is_some()) {
        true => (settings.depth, settings.min_data_saving),
        false => (settings.depth_without_code, MIN_SAVING),
    };
    for members in families
        .values()
        .flat_map(|family| family.chunks(MAX_FAMILY))
    {
        let min_saving = match group[members[0]].isa {
            Some(_) => settings.min_code_saving,
            None => min_data_saving,
        };
        let samples = members.iter().map(|&member| &samples[member]);
        let costs = Costs::estimate(samples.collect(), min_saving);
        let depths = costs.best_depths(max_depth);
        for (index, &member) in members.iter().enumerate() {
            choices[member].reference = costs.best(index, &depths).1.map(|chosen| members[chosen]);
            choices[member].depth = depths[index];
        }
    }
    Ok(choices)
}

impl Sample {
    fn take(block: &PlannedBlock, images: &Images<'_>) -> Result<Self> {
        let bytes = images.gather(&block.segments)?;
        let hashes = if block.isa.is_some() {
            sample::of_code(&bytes)
        } else {
            sample::of_data(&bytes)
        };
        Ok(Self {
            len: bytes.len(),
            digest: Digest::of(&bytes),
            hashes,
        })
    }
}

/// The expected stored size of each block of a family, in arbitrary units.
struct Costs {
    /// `with[a][b]` is the cost of block `a` if block `b` is its reference.
    with: Vec<Vec<u64>>,
    /// The cost of each block without a reference.
    alone: Vec<u64>,
}

impl Costs {
    /// A cost is 100 for each hash that the reference lacks. Having a reference at all costs
    /// `min_saving` for each hash of that reference, since a load has to decode it too.
    fn estimate(samples: Vec<&Sample>, min_saving: u64) -> Self {
        let row = |own: &&Sample| {
            let cost = |other: &&Sample| match other.len <= 2 * own.len + LEN_ALLOWANCE {
                true => {
                    100 * missing(&own.hashes, &other.hashes)
                        + min_saving * other.hashes.len() as u64
                }
                false => u64::MAX,
            };
            samples.iter().map(cost).collect()
        };
        Self {
            with: parallel::map(&samples, row),
            alone: samples
                .iter()
                .map(|sample| 100 * sample.hashes.len() as u64)
                .collect(),
        }
    }

    /// The least cost of `block`, and the reference that gives it. Only a block of a lesser depth
    /// may be the reference.
    fn best(&self, block: usize, depths: &[u8]) -> (u64, Option<usize>) {
        let lower = (0..depths.len()).filter(|&other| depths[other] < depths[block]);
        lower.fold((self.alone[block], None), |best, other| {
            best.min((self.with[block][other], Some(other)))
        })
    }

    /// Chooses a depth up to `max_depth` for each block, by local search: each round changes one
    /// block's depth or swaps the depths of two, until the total cost stops falling.
    fn best_depths(&self, max_depth: u8) -> Vec<u8> {
        let count = self.alone.len();
        let with_cost = |depths: Vec<u8>| {
            let cost: u64 = (0..count).map(|block| self.best(block, &depths).0).sum();
            (cost, depths)
        };
        let (mut cost, mut depths) = with_cost(vec![max_depth; count]);
        loop {
            let mut neighbours = Vec::new();
            for block in 0..count {
                for depth in 0..=max_depth {
                    let mut changed = depths.clone();
                    changed[block] = depth;
                    neighbours.push(changed);
                }
                for other in (0..count).filter(|&other| depths[block] < depths[other]) {
                    let mut swapped = depths.clone();
                    swapped.swap(block, other);
                    neighbours.push(swapped);
                }
            }
            match neighbours.into_iter().map(with_cost).min() {
                Some(best) if best.0 < cost => (cost, depths) = best,
                _ => return depths,
            }
        }
    }
}
