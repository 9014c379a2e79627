//! Writing the blocks of a pack.
//!
//! The images are read up to three times, so that only a few are ever in memory: to
//! [measure](images) their parts, which are then [laid out](layout) in blocks; to choose the
//! blocks' [references]; and to [write] the blocks. No step depends on the number of threads.

mod images;
mod layout;
mod references;
mod write;

use std::io::Write;

use self::images::Images;
use super::table::Table;
use super::{Level, Source};
use crate::Result;
use crate::pack::Catalog;

/// Writes the blocks of `catalog`'s images to `out`, and returns their table.
pub fn encode(
    catalog: &Catalog,
    source: &dyn Source,
    level: Level,
    out: &mut (dyn Write + Send),
) -> Result<Vec<u8>> {
    let settings = Settings::of(level);
    let images = Images::survey(catalog, source, level)?;
    let mut plan = layout::plan(catalog, &images, &settings);
    references::choose(&mut plan, &images, settings.depth)?;
    let blocks = write::blocks(&plan.blocks, &images, level, out)?;
    Ok(Table {
        blocks,
        recipes: plan.recipes,
    }
    .to_bytes())
}

/// What a level trades: longer blocks and more references pack better, and load slower.
struct Settings {
    /// Modules share a target's block of code, and its block of other parts, up to this length.
    shared_len: usize,
    /// An image with more code has it in several blocks of about this length.
    code_len: usize,
    /// Likewise for its other parts.
    data_len: usize,
    /// The most references in a row.
    depth: u8,
}

impl Settings {
    fn of(level: Level) -> Self {
        const MIB: usize = 1 << 20;
        let (shared_len, code_len, data_len, depth) = match level {
            Level::None => (0, 0, 16 * MIB, 0),
            Level::Fast => (2 * MIB, 0, 4 * MIB, 0),
            Level::Default => (4 * MIB, 4 * MIB, 8 * MIB, 1),
            Level::Max => (8 * MIB, 8 * MIB, 16 * MIB, 2),
        };
        Self {
            shared_len,
            code_len,
            data_len,
            depth,
        }
    }
}
