//! The block table: what blocks there are, and which of their bytes make up each image.

use std::collections::BTreeSet;
use std::ops::Range;

use super::block::{Check, Codec};
use super::form::Form;
use crate::bytes::Cursor;
use crate::codec::add_difference;
use crate::codec::elf::part;
use crate::image::UnknownFeature;
use crate::{Error, Result};

/// The most bytes that a block decodes to.
pub(super) const MAX_BLOCK_LEN: usize = 32 << 20;

/// The most blocks that must be decoded before a block can be.
pub(super) const MAX_DEPTH: u8 = 4;

/// An image's **footprint** is the memory for its parts, their blocks and those blocks' references.
/// It may be this many times the image's size or its parts' length, whichever is less, plus
/// [`FOOTPRINT_ALLOWANCE`].
const FOOTPRINT_PER_BYTE: u64 = 32;
const FOOTPRINT_ALLOWANCE: u64 = 256 << 20;

pub(super) struct Block {
    pub(super) codec: Codec,
    /// An earlier block.
    pub(super) reference: Option<usize>,
    /// Its length once decoded.
    pub(super) len: usize,
    /// Its place in the payload.
    pub(super) stored: Range<u64>,
    pub(super) check: Check,
}

/// Decoded bytes of a block that belong to a part of an image.
#[derive(Clone)]
pub(super) struct Extent {
    pub(super) part: usize,
    pub(super) block: usize,
    pub(super) range: Range<usize>,
}

/// How to make an image.
#[derive(Clone)]
pub(super) struct Recipe {
    pub(super) form: Form,
    /// Sorted by part. The extents of a part are in the order of its bytes.
    pub(super) extents: Vec<Extent>,
}

pub(super) struct Table {
    pub(super) blocks: Vec<Block>,
    /// One for each image of the catalog.
    pub(super) recipes: Vec<Recipe>,
}

/// The values that the next extent is expected to have. The table stores its differences from them.
struct Expected {
    /// For each part, the block of its last extent.
    block: [u64; part::COUNT],
    /// For each block and part, the end of its last extent.
    offset: Vec<[u32; part::COUNT]>,
}

impl Expected {
    fn new(blocks: &[Block]) -> Self {
        Self {
            block: [0; part::COUNT],
            offset: vec![[0; part::COUNT]; blocks.len()],
        }
    }

    fn note(&mut self, extent: &Extent) {
        self.block[extent.part] = extent.block as u64;
        self.offset[extent.block][extent.part] = extent.range.end as u32;
    }
}

impl Table {
    /// Reads the table of a pack that has `images` images and `payload_len` bytes of blocks.
    pub(super) fn parse(table: &[u8], images: usize, payload_len: u64) -> Result<Self> {
        let mut cursor = Cursor::new(table, "the block table");
        let blocks = parse_blocks(&mut cursor)?;
        if blocks.last().map_or(0, |block| block.stored.end) != payload_len {
            return Err(Error::damaged("the blocks do not fill the pack"));
        }
        let mut expected = Expected::new(&blocks);
        let mut recipes = Vec::with_capacity(images);
        for _ in 0..images {
            recipes.push(parse_recipe(&mut cursor, &blocks, &mut expected)?);
        }
        if !cursor.is_empty() {
            return Err(Error::damaged(
                "the block table has more images than the pack",
            ));
        }
        Ok(Self { blocks, recipes })
    }

    /// The blocks that an extent needs: its own, then that one's reference, and so on.
    fn chain(&self, extent: &Extent) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(extent.block), |&block| self.blocks[block].reference)
    }

    /// The form or codec of a later release that a recipe needs, if any.
    pub(super) fn unknown_feature(&self, recipe: &Recipe) -> Option<UnknownFeature> {
        if !recipe.form.is_known() {
            return Some(UnknownFeature::Form(recipe.form.0));
        }
        let blocks = recipe.extents.iter().flat_map(|extent| self.chain(extent));
        let mut codecs = blocks.map(|block| self.blocks[block].codec);
        let unknown = codecs.find(|codec| !codec.is_known())?;
        Some(UnknownFeature::Codec(unknown.0))
    }

    /// Refuses a recipe that cannot give an image of `size` bytes, or that takes work or memory out
    /// of all proportion to it. Returns its footprint.
    pub(super) fn check(&self, recipe: &Recipe, size: u64) -> Result<u64> {
        if let Some(unknown_feature) = self.unknown_feature(recipe) {
            return Err(unknown_feature.into());
        }
        let (mut parts_len, mut blocks_len, mut counted) = (0, 0, BTreeSet::new());
        for extent in &recipe.extents {
            parts_len += extent.range.len() as u64;
            for block in self
                .chain(extent)
                .take_while(|&block| counted.insert(block))
            {
                blocks_len += self.blocks[block].len as u64 + self.blocks[block].codec.overhead();
            }
        }
        recipe.form.check_size(size, parts_len)?;
        let footprint = parts_len + blocks_len;
        if footprint > FOOTPRINT_PER_BYTE * size.min(parts_len) + FOOTPRINT_ALLOWANCE {
            return Err(Error::limit("the image's blocks are too long for its size"));
        }
        Ok(footprint)
    }

    /// The bytes that [`parse`](Self::parse) reads.
    #[cfg(feature = "encode")]
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        use crate::bytes::put_varint;
        use crate::codec::difference;

        let mut out = Vec::new();
        put_varint(&mut out, self.blocks.len() as u64);
        for (index, block) in self.blocks.iter().enumerate() {
            out.push(block.codec.0);
            put_varint(
                &mut out,
                block.reference.map_or(0, |reference| index - reference) as u64,
            );
            put_varint(&mut out, block.len as u64);
            put_varint(&mut out, block.stored.end - block.stored.start);
            out.extend(block.check);
        }
        let mut expected = Expected::new(&self.blocks);
        for recipe in &self.recipes {
            out.push(recipe.form.0);
            for part in recipe.form.parts() {
                let extents = recipe.extents.iter().filter(|extent| extent.part == part);
                put_varint(&mut out, extents.clone().count() as u64);
                for extent in extents {
                    let offset = expected.offset[extent.block][part];
                    put_varint(
                        &mut out,
                        difference(extent.block as u64, expected.block[part]),
                    );
                    put_varint(
                        &mut out,
                        difference(extent.range.start as u64, offset.into()),
                    );
                    put_varint(&mut out, extent.range.len() as u64);
                    expected.note(extent);
                }
            }
        }
        out
    }
}

fn parse_blocks(cursor: &mut Cursor<'_>) -> Result<Vec<Block>> {
    let (mut blocks, mut depths, mut end) = (Vec::new(), Vec::<u8>::new(), 0u64);
    for index in 0..cursor.varint_as::<usize>()? {
        let codec = Codec(cursor.u8()?);
        let reference = match cursor.varint_as()? {
            0 => None,
            back if back <= index => Some(index - back),
            _ => return Err(Error::damaged(format!("block {index} refers to no block"))),
        };
        depths.push(reference.map_or(0, |reference| depths[reference] + 1));
        if depths[index] > MAX_DEPTH {
            return Err(Error::limit(format!(
                "block {index} is past the limit of {MAX_DEPTH} references in a row"
            )));
        }
        let len = cursor.varint_as()?;
        if len > MAX_BLOCK_LEN {
            return Err(Error::limit(format!(
                "block {index}, of {len} bytes, is past the limit of 32 MiB"
            )));
        }
        let stored = end..end.saturating_add(cursor.varint()?);
        end = stored.end;
        blocks.push(Block {
            codec,
            reference,
            len,
            stored,
            check: cursor.array()?,
        });
    }
    Ok(blocks)
}

fn parse_recipe(
    cursor: &mut Cursor<'_>,
    blocks: &[Block],
    expected: &mut Expected,
) -> Result<Recipe> {
    let outside = || Error::damaged("an image has an extent that is empty or outside the blocks");
    let form = Form(cursor.u8()?);
    let mut extents = Vec::new();
    for part in form.parts() {
        for _ in 0..cursor.varint()? {
            let block = add_difference(expected.block[part], cursor.varint()?);
            let block = usize::try_from(block)
                .ok()
                .filter(|&block| block < blocks.len())
                .ok_or_else(outside)?;
            let start = add_difference(expected.offset[block][part].into(), cursor.varint()?);
            let end = start.saturating_add(cursor.varint()?);
            if start == end || end > blocks[block].len as u64 {
                return Err(outside());
            }
            let extent = Extent {
                part,
                block,
                range: start as usize..end as usize,
            };
            expected.note(&extent);
            extents.push(extent);
        }
    }
    Ok(Recipe { form, extents })
}
