//! Opening a pack and getting its images.

use super::{Catalog, Header, index};
use crate::bytes::slice;
use crate::codec::zstd;
use crate::store::{Contention, Store, in_memory};
use crate::{Digest, Error, Result};

/// Whatever keeps a pack's bytes alive: a slice, a vector or a mapped file.
pub type Bytes = Box<dyn AsRef<[u8]> + Send + Sync>;

/// An open pack. Its index has been checked and read; its blocks have not been touched.
pub struct Reader {
    bytes: Bytes,
    header: Header,
    catalog: Catalog,
    store: Store,
}

impl Reader {
    /// Opens the pack at the start of `bytes`. What follows its end is ignored.
    pub fn new(bytes: Bytes) -> Result<Self> {
        let data = (*bytes).as_ref();
        let header = Header::parse(data)?;
        let stored = &slice(data, 0, header.total_len, "the pack")?[header.index_offset as usize..];
        let (catalog, store) = read_index(&header, stored)?;
        Ok(Self {
            bytes,
            header,
            catalog,
            store,
        })
    }

    /// Sets what a thread does that needs a block which another thread is decoding.
    #[must_use]
    pub fn with_contention(mut self, contention: Contention) -> Self {
        self.store.set_contention(contention);
        self
    }

    /// The pack's bytes, from its magic to its end.
    pub fn bytes(&self) -> &[u8] {
        (*self.bytes)
            .as_ref()
            .get(..self.header.total_len as usize)
            .unwrap_or_default()
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// How the images are kept, and the cache of what has been decoded.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The blocks, back to back.
    pub fn payload(&self) -> &[u8] {
        self.bytes()
            .get(Header::LEN..self.header.index_offset as usize)
            .unwrap_or_default()
    }

    /// Decodes the image at this position in the catalog, from blocks whose hashes are right.
    pub fn image(&self, index: usize) -> Result<Vec<u8>> {
        self.store.image(self.payload(), index)
    }

    /// Decodes an image into `out`, which must hold zeros and have the image's size.
    pub fn image_into(&self, index: usize, out: &mut [u8]) -> Result<()> {
        (self.store).decode_into(&in_memory(self.payload()), index, out)
    }
}

/// Reads the index of a pack with this header, as it is `stored`.
pub fn read_index(header: &Header, stored: &[u8]) -> Result<(Catalog, Store)> {
    header.check_index_len()?;
    if Digest::of(stored) != header.index_digest {
        return Err(Error::damaged(
            "the pack's index is damaged: its hash does not match",
        ));
    }
    let index =
        zstd::decode_to_vec(stored, header.index_len).map_err(|error| error.within("the index"))?;
    let (mut catalog, block_table) = index::parse(&index)?;
    let payload_len = header.index_offset - Header::LEN as u64;
    let store = Store::parse(block_table, &catalog.images, payload_len)?;
    for (image, unknown_feature) in catalog.images.iter_mut().zip(store.unknown_features()) {
        image.info.unknown_feature = image.info.unknown_feature.or(unknown_feature);
    }
    Ok((catalog, store))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ImageInfo;
    use crate::store::tests::assert_every_decoder_is_needed;
    use crate::testing::fixtures;

    /// The end-to-end tests decode the released packs. That guards the whole format only if those
    /// packs use all of it.
    #[test]
    fn the_released_packs_use_every_decoder_and_field() {
        let open = |bytes| Reader::new(Box::new(bytes)).unwrap();
        let packs: Vec<_> = fixtures("packs", "", ".kpk")
            .into_iter()
            .map(open)
            .collect();
        assert_every_decoder_is_needed(&Vec::from_iter(packs.iter().map(Reader::store)));

        let images = || packs.iter().flat_map(|pack| &pack.catalog.images);
        let any = |has: fn(&ImageInfo) -> bool| images().any(|image| has(&image.info));
        assert!(any(|info| info.link_input) && any(|info| info.address_32));
        assert!(any(|info| info.empty) && any(|info| info.shader));
        assert!(any(|info| info.entry_header.is_some()));
        assert!(any(|info| !info.jit_options.is_empty()));
    }
}
