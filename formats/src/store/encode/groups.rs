//! Which modules share their blocks.
//!
//! Neighbouring small modules form a **group**; a large module is a group by itself. A group has a
//! **lane** for each target.

use std::collections::BTreeMap;
use std::ops::Range;

use super::images::Images;
use super::survey::Survey;
use crate::codec::elf::part;
use crate::store::CACHE_LIMIT;
use crate::{ImageKind, Target};

/// The parts that are neither code nor constants. They share a block.
pub(super) const DATA_PARTS: Range<usize> = part::STRINGS..part::COUNT;

/// The most memory that a group of several modules may take once decoded, so that the decoder's
/// cache can hold the whole group.
const MAX_GROUP_WEIGHT: usize = CACHE_LIMIT * 3 / 4;

/// The key of a lane: the kind, the target, whether the images are link input, and a number that
/// tells apart the images of one module for which those three are equal.
pub(super) type Lane<'a> = (ImageKind, &'a Target, bool, usize);

/// The images of each lane.
pub(super) type Group<'a> = BTreeMap<Lane<'a>, Vec<usize>>;

/// The lengths of the code and of the other parts in each lane of a group.
#[derive(Clone, Default)]
struct GroupLens<'a>(BTreeMap<Lane<'a>, [usize; 2]>);

impl<'a> GroupLens<'a> {
    /// The lengths once `module` has joined the group.
    fn with(mut self, module: &Group<'a>, surveys: &[Survey]) -> Self {
        for (&lane, images) in module {
            let [code, data] = self.0.entry(lane).or_default();
            for survey in images.iter().map(|&image| &surveys[image]) {
                *code += survey.lens[part::CODE];
                *data += survey.lens[DATA_PARTS].iter().sum::<usize>();
            }
        }
        self
    }

    /// Whether no block is longer than `lane_len`, and the group is small enough to be cached.
    fn fits(&self, lane_len: usize) -> bool {
        /// Bounds the time for choosing references, and for copying these lengths.
        const MAX_LANES: usize = 64;
        /// What the modelled codec's weights, or the rest of a huge page, add to a decoded block.
        const BLOCK_OVERHEAD: usize = 2 << 20;
        let weight = |&[code, data]: &[usize; 2]| {
            // The modelled codec keeps 2 bytes for each word of 16.
            let word_records = code / 8;
            let code_overhead = if code == 0 { 0 } else { BLOCK_OVERHEAD };
            // A short block of data is not given a huge page.
            let data_overhead = data.min(BLOCK_OVERHEAD);
            code + word_records + code_overhead + data + data_overhead
        };
        self.0.len() <= MAX_LANES
            && self.0.values().flatten().all(|&len| len <= lane_len)
            && self.0.values().map(weight).sum::<usize>() <= MAX_GROUP_WEIGHT
    }
}

/// The group that holds only these images of one module.
pub(super) fn lanes<'a>(members: impl Iterator<Item = usize>, images: &Images<'a>) -> Group<'a> {
    let (mut module, mut seen) = (Group::new(), BTreeMap::new());
    for image in members {
        let info = &images.entries[image].info;
        let count = seen
            .entry((info.kind, &info.target, info.link_input))
            .or_insert(0);
        module.insert(
            (info.kind, &info.target, info.link_input, *count),
            vec![image],
        );
        *count += 1;
    }
    module
}

/// Splits modules into the tiny ones and the others.
///
/// Tiny modules compress worse in groups of their own, so where they are more than a tenth of all
/// bytes, they count among the others.
pub(super) fn set_tiny_apart<'a>(
    modules: Vec<Group<'a>>,
    surveys: &[Survey],
) -> (Vec<Group<'a>>, Vec<Group<'a>>) {
    const MAX_TINY_LEN: usize = 96 << 10;
    let lens = |module: &Group<'a>| GroupLens::default().with(module, surveys);
    let is_tiny = |module: &Group<'a>| lens(module).fits(MAX_TINY_LEN);
    let bytes = |module: &Group<'a>| lens(module).0.values().flatten().sum::<usize>();
    let tiny_bytes: usize = modules
        .iter()
        .filter(|module| is_tiny(module))
        .map(bytes)
        .sum();
    let are_few = tiny_bytes <= modules.iter().map(bytes).sum::<usize>() / 10;
    modules
        .into_iter()
        .partition(|module| are_few && is_tiny(module))
}

/// Joins modules into groups, in which no block is longer than `shared_len`.
pub(super) fn groups<'a>(
    modules: Vec<Group<'a>>,
    surveys: &[Survey],
    shared_len: usize,
) -> Vec<Group<'a>> {
    let (mut groups, mut open, mut open_lens) = (Vec::new(), Group::new(), GroupLens::default());
    for module in modules {
        let alone = GroupLens::default().with(&module, surveys);
        let together = open_lens.clone().with(&module, surveys);
        if together.fits(shared_len) {
            open_lens = together;
        } else if alone.fits(shared_len / 2) {
            groups.push(std::mem::take(&mut open));
            open_lens = alone;
        } else {
            // A large module is a group by itself. The open group stays open for later modules.
            groups.push(module);
            continue;
        }
        for (lane, images) in module {
            open.entry(lane).or_default().extend(images);
        }
    }
    groups.push(open);
    groups
}
