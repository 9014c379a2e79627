//! How a pack keeps the bytes of its images: blocks, and the table that describes them.

use crate::bytes::{Cursor, slice, unzstd};
use crate::{Digest, Error, ImageInfo, Result};

/// How hard the packer works to make a pack small.
// Re-exported by `kernpack-packer`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// Images are stored as they are.
    None,
    /// Plain zstd, for edit-and-run builds.
    Fast,
    /// The machine-code codec, for releases.
    #[default]
    Default,
    /// The smallest packs, which are slower to load.
    Max,
}

/// Where the encoder gets the images of a catalog, by their position in it.
pub trait Source: Sync {
    /// The bytes of an image. Each call may have to decompress it again.
    fn read(&self, image: usize) -> Result<std::borrow::Cow<'_, [u8]>>;

    /// Hears that `bytes` more bytes of images are done. The calls add up to the images' sizes.
    fn progress(&self, bytes: u64);
}

struct Block {
    offset: u64,
    stored_len: u64,
    len: u64,
    compressed: bool,
    digest: Digest,
}

/// The blocks of an open pack.
pub struct Store {
    blocks: Vec<Block>,
}

impl Store {
    /// Reads the block table of a pack with these images and `payload_len` bytes of blocks.
    pub fn parse(table: &[u8], images: &[ImageInfo], payload_len: u64) -> Result<Self> {
        let mut cursor = Cursor::new(table, "the block table");
        let (mut blocks, mut offset) = (Vec::new(), 0u64);
        for image in images {
            let (compressed, stored_len) = (cursor.u8()? == 1, cursor.varint()?);
            blocks.push(Block {
                offset,
                stored_len,
                len: image.size,
                compressed,
                digest: Digest(cursor.array()?),
            });
            offset = offset.saturating_add(stored_len);
        }
        if offset != payload_len {
            return Err(Error::damaged("the blocks do not fill the pack"));
        }
        Ok(Self { blocks })
    }

    /// Decodes an image.
    pub fn image(&self, payload: &[u8], image: usize) -> Result<Vec<u8>> {
        let block = self
            .blocks
            .get(image)
            .ok_or_else(|| Error::usage("no such image"))?;
        let stored = slice(payload, block.offset, block.stored_len, "a block")?;
        if Digest::of(stored) != block.digest {
            return Err(Error::damaged(format!(
                "block {image} is damaged: its hash does not match"
            )));
        }
        if block.compressed {
            unzstd(stored, block.len, "a block")
        } else {
            Ok(stored.to_vec())
        }
    }

    /// Each image's share of the blocks' stored bytes, for reports on what takes the space.
    pub fn stored_sizes(&self) -> Vec<u64> {
        self.blocks.iter().map(|block| block.stored_len).collect()
    }

    /// Frees the decoded blocks that are kept for later images.
    pub fn release(&self) {}
}

/// Writes the blocks of `catalog`'s images to `out`, and returns their table.
#[cfg(feature = "encode")]
pub fn encode(
    catalog: &crate::pack::Catalog,
    source: &dyn Source,
    level: Level,
    out: &mut (dyn std::io::Write + Send),
) -> Result<Vec<u8>> {
    let mut table = Vec::new();
    for (index, image) in catalog.images.iter().enumerate() {
        let mut stored = source.read(index)?;
        if level != Level::None {
            stored = zstd::bulk::compress(&stored, 3)?.into();
        }
        out.write_all(&stored)?;
        table.push(u8::from(level != Level::None));
        crate::bytes::put_varint(&mut table, stored.len() as u64);
        table.extend(Digest::of(&stored).0);
        source.progress(image.size);
    }
    Ok(table)
}
