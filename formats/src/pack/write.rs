//! Writing a pack.

use std::io::{Seek, SeekFrom, Write};

use super::read::read_index;
use super::{Catalog, Header, index};
use crate::codec::zstd;
use crate::store::{self, Level, Source};
use crate::{Digest, Error, Result};

/// Writes the pack of `catalog` to `out`, which must be empty, and returns its length.
pub fn write(
    catalog: &Catalog,
    source: &dyn Source,
    level: Level,
    out: &mut (impl Write + Seek + Send),
) -> Result<u64> {
    out.write_all(&[0; Header::LEN])?;
    let mut modules = Vec::from_iter(catalog.modules.iter().map(|module| module.images.clone()));
    modules.sort_by_key(|images| source.rank(images.start));
    let block_table = store::encode(&catalog.images, &modules, source, level, out)?;

    let index = index::to_bytes(catalog, &block_table);
    let index_offset = out.stream_position()?;
    let header_for = |stored: &[u8]| Header {
        total_len: index_offset + stored.len() as u64,
        index_offset,
        index_len: index.len() as u64,
        index_digest: Digest::of(stored),
    };
    let zstd_level = match level {
        Level::None | Level::Fast => zstd_safe::CLEVEL_DEFAULT,
        Level::Default | Level::Max => zstd::STRONG,
    };
    let mut stored = zstd::compress(&index, zstd_level)?;
    let unpadded = header_for(&stored);
    let lacking = unpadded
        .least_total_len()
        .saturating_sub(unpadded.total_len);
    zstd::pad(&mut stored, lacking as usize);
    let header = header_for(&stored);
    if read_index(&header, &stored)?.0 != *catalog {
        return Err(Error::damaged(
            "the index does not read as it was written, which is a fault in kernpack: please report it",
        ));
    }
    out.write_all(&stored)?;
    out.seek(SeekFrom::Start(0))?;
    out.write_all(&header.to_bytes())?;
    Ok(header.total_len)
}
