//! Which bytes go into which block.
//!
//! Each lane of a [group](super::groups) has blocks of code and blocks of other parts. The blocks that
//! hold the same source in different lanes are a **family**, and may refer to each other.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::Settings;
use super::groups::{DATA_PARTS, Group, groups, lanes, set_tiny_apart};
use super::images::{Images, Segment};
use super::pieces::cut_code;
use super::survey::Survey;
use crate::codec::code::Isa;
use crate::codec::elf::part;
use crate::store::table::{Extent, MAX_BLOCK_LEN, Recipe};
use crate::{Digest, ImageKind, Result};

/// The length of a block of constants.
const POOL_LEN: usize = 4 << 20;

/// The most blocks from which an image takes constants that were stored for others.
const MAX_BORROWED_BLOCKS: usize = 8;

pub(super) struct Plan {
    pub(super) blocks: Vec<PlannedBlock>,
    pub(super) recipes: Vec<Recipe>,
}

#[derive(Clone, Default)]
pub(super) struct PlannedBlock {
    pub(super) family: Family,
    /// The instruction set, if the block holds machine code.
    pub(super) isa: Option<Isa>,
    pub(super) segments: Vec<Segment>,
    pub(super) len: usize,
    pub(super) reference: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Family {
    pub(super) group: usize,
    is_code: bool,
    /// Which piece of a large module.
    pub(super) piece: usize,
}

struct Planner<'a> {
    plan: Plan,
    surveys: &'a [Survey],
    settings: &'a Settings,
    group: usize,
}

pub(super) fn plan(
    modules: &[Range<usize>],
    images: &Images<'_>,
    settings: &Settings,
) -> Result<Plan> {
    let recipe = |survey: &Survey| Recipe {
        form: survey.form,
        extents: Vec::new(),
    };
    let mut planner = Planner {
        plan: Plan {
            blocks: Vec::new(),
            recipes: images.surveys.iter().map(recipe).collect(),
        },
        surveys: &images.surveys,
        settings,
        group: 0,
    };
    let [code, ptx] = [false, true].map(|is_ptx| {
        let belongs = |image: usize| {
            images.originals[image] == image
                && (images.entries[image].info.kind == ImageKind::PTX) == is_ptx
        };
        Vec::from_iter(
            modules
                .iter()
                .map(|module| lanes(module.clone().filter(|&image| belongs(image)), images)),
        )
    });
    let (tiny, others) = match settings.shared_tiny_len {
        Some(_) => set_tiny_apart(code, &images.surveys),
        None => (Vec::new(), code),
    };
    for (modules, shared_len) in [
        (others, settings.shared_len),
        (tiny, settings.shared_tiny_len.unwrap_or(0)),
        (ptx, settings.shared_ptx_len),
    ] {
        for group in groups(modules, &images.surveys, shared_len) {
            planner.place_group(&group, images)?;
        }
    }
    planner.place_constants();

    let mut plan = planner.plan;
    for (image, &original) in images.originals.iter().enumerate() {
        plan.recipes[image] = plan.recipes[original].clone();
        plan.recipes[image]
            .extents
            .sort_by_key(|extent| extent.part);
    }
    Ok(plan)
}

impl Planner<'_> {
    fn place_group(&mut self, group: &Group<'_>, images: &Images<'_>) -> Result<()> {
        let members = group.values().flatten().copied().collect();
        let cuts = cut_code(members, images, &self.settings.code_len)?;
        let number = self.group;
        let family = |is_code, piece| Family {
            group: number,
            is_code,
            piece,
        };
        for lane in group.values() {
            let mut open = BTreeMap::new();
            for &image in lane {
                for (piece, range) in cuts[&image].iter().cloned() {
                    let part = part::CODE;
                    let segment = Segment { image, part, range };
                    self.place(&mut open, family(true, piece), segment, MAX_BLOCK_LEN);
                }
            }
            // Going part by part, and not image by image, puts similar bytes next to each other.
            for part in DATA_PARTS {
                for &image in lane {
                    let lens = self.surveys[image].lens;
                    let data_len: usize = lens[DATA_PARTS].iter().sum();
                    let pieces = data_len.div_ceil(self.settings.data_len);
                    let start_of =
                        |piece| (lens[part] as u64 * piece as u64 / pieces as u64) as usize;
                    for piece in 0..pieces {
                        let range = start_of(piece)..start_of(piece + 1);
                        let segment = Segment { image, part, range };
                        self.place(&mut open, family(false, piece), segment, MAX_BLOCK_LEN);
                    }
                }
            }
        }
        self.group += 1;
        Ok(())
    }

    /// Stores each large section of constants once, however many images have it.
    fn place_constants(&mut self) {
        let mut stored: HashMap<Digest, Vec<Extent>> = HashMap::new();
        let mut open = BTreeMap::new();
        let family = Family {
            group: self.group,
            is_code: false,
            piece: 0,
        };
        for (image, survey) in self.surveys.iter().enumerate() {
            let mut borrowed = BTreeSet::new();
            for (digest, range) in &survey.constants {
                let extents = &mut self.plan.recipes[image].extents;
                if let Some(earlier) = stored.get(digest) {
                    // Only the first and last block of a section can hold bytes that are not needed.
                    borrowed.extend([earlier[0].block, earlier[earlier.len() - 1].block]);
                    if borrowed.len() <= MAX_BORROWED_BLOCKS {
                        extents.extend_from_slice(earlier);
                        continue;
                    }
                }
                // The earlier extents are set aside, so that `place` cannot merge with the last.
                let before = std::mem::take(extents);
                let (part, range) = (part::CONSTANTS, range.clone());
                self.place(&mut open, family, Segment { image, part, range }, POOL_LEN);
                let extents = &mut self.plan.recipes[image].extents;
                stored.insert(*digest, extents.clone());
                extents.splice(..0, before);
            }
        }
    }

    /// Appends `segment` to the lane's `open` block of `family`, and to new ones as that fills up.
    fn place(
        &mut self,
        open: &mut BTreeMap<Family, usize>,
        family: Family,
        mut segment: Segment,
        max_len: usize,
    ) {
        let Plan { blocks, recipes } = &mut self.plan;
        while !segment.range.is_empty() {
            if open
                .get(&family)
                .is_none_or(|&block| blocks[block].len == max_len)
            {
                open.insert(family, blocks.len());
                let isa = family.is_code.then_some(self.surveys[segment.image].isa);
                blocks.push(PlannedBlock {
                    family,
                    isa,
                    ..PlannedBlock::default()
                });
            }
            let (index, block) = (open[&family], &mut blocks[open[&family]]);
            let (start, len) = (
                segment.range.start,
                segment.range.len().min(max_len - block.len),
            );
            block.segments.push(Segment {
                range: start..start + len,
                ..segment
            });
            let extents = &mut recipes[segment.image].extents;
            match extents.last_mut() {
                Some(last)
                    if (last.part, last.block, last.range.end)
                        == (segment.part, index, block.len) =>
                {
                    last.range.end += len
                }
                _ => extents.push(Extent {
                    part: segment.part,
                    block: index,
                    range: block.len..block.len + len,
                }),
            }
            block.len += len;
            segment.range.start += len;
        }
    }
}
