//! Writing a pack.

use std::io::{Seek, SeekFrom, Write};

use super::read::MAX_INDEX_LEN;
use super::{Catalog, Header, index};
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
    let block_table = store::encode(catalog, source, level, out)?;

    let index = index::to_bytes(catalog, &block_table);
    if index.len() as u64 > MAX_INDEX_LEN {
        return Err(Error::limit(
            "the names and metadata are past the index's limit of 256 MiB",
        ));
    }
    let stored = zstd::bulk::compress(&index, if level >= Level::Default { 19 } else { 3 })?;
    let index_offset = out.stream_position()?;
    out.write_all(&stored)?;

    let header = Header {
        total_len: index_offset + stored.len() as u64,
        index_offset,
        index_len: index.len() as u64,
        index_digest: Digest::of(&stored),
    };
    out.seek(SeekFrom::Start(0))?;
    out.write_all(&header.to_bytes())?;
    Ok(header.total_len)
}
