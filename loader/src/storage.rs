//! The bytes and index of an open pack, which the pack shares with its images.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use kernpack_formats as formats;
use kernpack_formats::bytes::slice;
use kernpack_formats::pack::{self, Catalog, Header, ImageEntry};
use kernpack_formats::store::{Buffer, ReadBlock, Store};

use crate::{Error, Result};

/// What a pack's bytes are read from.
pub(crate) trait Contents: Send + Sync {
    /// How many bytes there are now.
    fn len(&self) -> u64;

    /// The `len` bytes at `offset`, which are called `what` in an error.
    fn read(&self, offset: u64, len: u64, what: &str) -> formats::Result<Cow<'_, [u8]>>;

    /// Whether the bytes are known to have been changed since they were opened.
    fn has_changed(&self) -> bool {
        false
    }
}

/// A pack in memory.
pub(crate) struct InMemory<B>(pub(crate) B);

impl<B: AsRef<[u8]> + Send + Sync> Contents for InMemory<B> {
    fn len(&self) -> u64 {
        self.0.as_ref().len() as u64
    }

    fn read(&self, offset: u64, len: u64, what: &str) -> formats::Result<Cow<'_, [u8]>> {
        slice(self.0.as_ref(), offset, len, what).map(Cow::Borrowed)
    }
}

/// A pack's bytes and index, with the path that errors should name.
pub(crate) struct Storage {
    contents: Box<dyn Contents>,
    /// The pack's length. Other bytes may follow it.
    len: u64,
    pub(crate) catalog: Catalog,
    pub(crate) store: Store,
    /// The pack's file, or `None` for a pack in memory.
    pub(crate) path: Option<PathBuf>,
}

impl Storage {
    /// Checks and reads the index of the pack at the start of `contents`.
    pub(crate) fn new(contents: Box<dyn Contents>, path: Option<&Path>) -> Result<Self> {
        let (header, catalog, store) =
            read_index(&*contents).map_err(|error| Error::from_format(error).in_file(path))?;
        Ok(Self {
            contents,
            len: header.total_len,
            catalog,
            store,
            path: path.map(Path::to_owned),
        })
    }

    /// The pack's bytes, as far as they can still be read.
    pub(crate) fn bytes(&self) -> Cow<'_, [u8]> {
        let len = self.len.min(self.contents.len());
        self.contents.read(0, len, "the pack").unwrap_or_default()
    }

    /// What the index says about the image at this position.
    pub(crate) fn entry(&self, image: usize) -> &ImageEntry {
        &self.catalog.images[image]
    }

    /// Decodes the image at this position, into the memory that is quickest to fill.
    pub(crate) fn decode(&self, image: usize) -> Result<Buffer> {
        self.decode_with(Store::image_from, image)
    }

    /// Decodes the image at this position, for a caller that is to own its bytes.
    pub(crate) fn decode_to_vec(&self, image: usize) -> Result<Vec<u8>> {
        self.decode_with(Store::vec_from, image)
    }

    fn decode_with<T>(
        &self,
        decode: impl Fn(&Store, &ReadBlock<'_>, usize) -> formats::Result<T>,
        image: usize,
    ) -> Result<T> {
        let read_block =
            |offset, len| (self.contents).read(Header::LEN as u64 + offset, len, "a block");
        decode(&self.store, &read_block, image).map_err(|error| {
            let error = match self.contents.has_changed() {
                true => error.within("the file was changed after it was opened"),
                false => error,
            };
            self.image_error(image, error)
        })
    }

    /// Adds the names of the file and of the image at this position to an error.
    pub(crate) fn image_error(&self, image: usize, error: formats::Error) -> Error {
        Error::from_format(error)
            .within(&self.entry(image).info)
            .in_file(self.path.as_deref())
    }
}

fn read_index(contents: &dyn Contents) -> formats::Result<(Header, Catalog, Store)> {
    let len = contents.len();
    let header = Header::parse(&contents.read(0, len.min(Header::LEN as u64), "the pack")?)?;
    if len < header.total_len {
        return Err(formats::bytes::cut_off("the pack", header.total_len, len));
    }
    let index_len = header.total_len - header.index_offset;
    let stored = contents.read(header.index_offset, index_len, "the pack's index")?;
    let (catalog, store) = pack::read_index(&header, &stored)?;
    Ok((header, catalog, store))
}
