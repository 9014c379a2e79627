//! Writing the blocks of a pack.
//!
//! The images are read up to three times, so that only a few are ever in memory: to
//! [measure](survey) their parts, which are then [laid out](layout) in blocks; to choose the
//! blocks' [references]; and to [write] the blocks. No step depends on the number of threads,
//! or on whether its result was [found in the cache](memo).

mod compress;
mod groups;
mod images;
mod layout;
mod memo;
mod pieces;
mod references;
mod sample;
mod survey;
mod write;

use std::io::Write;
use std::ops::{Range, RangeInclusive};

use self::images::Images;
#[cfg(test)]
pub(super) use self::memo::REVISION;
use super::table::{MAX_DEPTH, Table};
use super::{Level, Source};
use crate::Result;
use crate::image::ImageEntry;

/// Writes the blocks of a pack's images to `out`, and returns their table.
/// Each of the `modules` is a range of `entries`.
pub(crate) fn encode(
    entries: &[ImageEntry],
    modules: &[Range<usize>],
    source: &dyn Source,
    level: Level,
    out: &mut (dyn Write + Send),
) -> Result<Vec<u8>> {
    let settings = Settings::for_level(level);
    let images = Images::survey(entries, modules, source, level)?;
    let mut plan = layout::plan(modules, &images, &settings)?;
    references::choose(&mut plan, &images, &settings)?;
    let blocks = write::blocks(&plan.blocks, &images, out)?;
    let table = Table {
        blocks,
        recipes: plan.recipes,
    };
    for (recipe, image) in table.recipes.iter().zip(entries) {
        table.check(recipe, image.info.size)?;
    }
    Ok(table.to_bytes())
}

/// A level's limits on blocks. Longer blocks and more references make a pack smaller, and slower
/// to load.
struct Settings {
    /// Small modules share their blocks, for each target, until a block would pass this length.
    shared_len: usize,
    /// A lower limit for tiny modules, for which a long block would be most of the time to load.
    shared_tiny_len: Option<usize>,
    /// The limit for PTX. It can be higher, since compiling PTX takes far longer than decoding.
    shared_ptx_len: usize,
    /// An image with much code has it in several blocks, of about these lengths.
    code_len: RangeInclusive<usize>,
    /// The longest block for the parts of an image that are not code.
    data_len: usize,
    /// The most references in a row.
    depth: u8,
    /// The same limit for images without NVIDIA machine code, whose blocks are quick to decode.
    depth_without_code: u8,
    /// A block of code gets a reference only if that is expected to save this many percent of what
    /// the reference itself takes.
    min_code_saving: u64,
    /// The same for the other blocks of an image with code.
    min_data_saving: u64,
}

impl Settings {
    fn for_level(level: Level) -> Self {
        const MIB: usize = 1 << 20;
        let fast = Self {
            shared_len: 2 * MIB,
            shared_tiny_len: Some(MIB / 2),
            shared_ptx_len: 2 * MIB,
            code_len: 2 * MIB..=4 * MIB,
            data_len: 4 * MIB,
            depth: 0,
            depth_without_code: 0,
            min_code_saving: 0,
            min_data_saving: 0,
        };
        match level {
            Level::None => Self {
                shared_len: 0,
                shared_tiny_len: None,
                shared_ptx_len: 0,
                ..fast
            },
            Level::Fast => fast,
            Level::Default => Self {
                shared_len: 5 * MIB / 2,
                shared_tiny_len: Some(MIB / 2),
                shared_ptx_len: 16 * MIB,
                code_len: 2 * MIB..=8 * MIB,
                data_len: 8 * MIB,
                depth: 1,
                depth_without_code: 2,
                min_code_saving: 25,
                min_data_saving: 15,
            },
            Level::Max => Self {
                shared_len: 8 * MIB,
                shared_tiny_len: None,
                shared_ptx_len: 16 * MIB,
                code_len: 4 * MIB..=8 * MIB,
                data_len: 16 * MIB,
                depth: 2,
                depth_without_code: MAX_DEPTH,
                min_code_saving: 8,
                min_data_saving: 4,
            },
        }
    }
}
