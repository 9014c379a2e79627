//! Opening a pack and looking inside it.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use kernpack_formats::Digest;
use kernpack_formats::pack::Catalog;

use crate::prefetch::Prefetcher;
use crate::storage::{Contents, InMemory, Storage};
use crate::{Error, ErrorKind, Image, Result, pack_file};

/// How many of a pack's module names an error lists.
const NAMES_SHOWN: usize = 8;

/// An open pack. Opening reads only its index; images are decoded when they are asked for.
///
/// Clones are cheap, and share the bytes and what has been decoded. Dropping the last clone waits
/// for any thread that [`prefetch`](Self::prefetch) started.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/packs/default.kpk");
/// let pack = kernpack::Pack::open(path)?;
/// assert!(pack.modules().eq(["saxpy"]));
/// for image in pack.images("saxpy")? {
///     println!("{image}: {} bytes", image.size()); // "sm_80 cubin: 3240 bytes"
/// }
/// # Ok::<(), kernpack::Error>(())
/// ```
#[derive(Clone)]
pub struct Pack {
    /// This is dropped first, so that the caller's bytes are never freed on a prefetching thread.
    pub(crate) prefetcher: Arc<Prefetcher>,
    pub(crate) storage: Arc<Storage>,
}

impl Pack {
    /// Opens a pack in memory, such as `include_bytes!("kernels.kpk")` or a `Vec<u8>`, without
    /// copying it. The bytes need no alignment.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::new(Box::new(InMemory(bytes)), None)
    }

    /// Opens a pack's file, and keeps it open to read each image when it is asked for.
    ///
    /// Deleting the file, or renaming another over it, does not disturb the open pack. If the file is
    /// cut or overwritten in place, an image that it no longer holds gives [`ErrorKind::Damaged`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let contents = pack_file::open(path).map_err(|error| Error::from_io(error, path))?;
        Self::new(contents, Some(path))
    }

    /// Reads a pack's file, and opens it only if its `sha256sum` is `digest`.
    ///
    /// The bytes that were checked are the ones that are used, whatever happens to the file later.
    ///
    /// # Errors
    /// [`ErrorKind::WrongDigest`] for any other file, before any of it is parsed.
    ///
    /// # Examples
    /// ```
    /// use kernpack::{ErrorKind, Pack};
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/packs/default.kpk");
    ///
    /// let digest = "e5fe996ef15cb890030ed9e360e019a3805485918e9beb8a901e7610168fad18";
    /// assert_eq!(Pack::open_pinned(path, digest)?.digest(), digest);
    ///
    /// let other = Pack::open_pinned(path, &"0".repeat(64));
    /// assert_eq!(other.unwrap_err().kind(), ErrorKind::WrongDigest);
    /// # Ok::<(), kernpack::Error>(())
    /// ```
    pub fn open_pinned(path: impl AsRef<Path>, digest: &str) -> Result<Self> {
        let path = path.as_ref();
        let digest = checked_digest(digest)?;
        let bytes = fs::read(path).map_err(|error| Error::from_io(error, path))?;
        compare_digest(&bytes, digest).map_err(|error| error.within(path.display()))?;
        Self::new(Box::new(InMemory(bytes)), Some(path))
    }

    /// Opens a pack in memory only if its SHA-256 is `digest`, as [`open_pinned`](Self::open_pinned)
    /// does for a file.
    pub fn from_bytes_pinned(
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        digest: &str,
    ) -> Result<Self> {
        compare_digest(bytes.as_ref(), checked_digest(digest)?)?;
        Self::from_bytes(bytes)
    }

    fn new(contents: Box<dyn Contents>, path: Option<&Path>) -> Result<Self> {
        Ok(Self {
            storage: Arc::new(Storage::new(contents, path)?),
            prefetcher: Arc::default(),
        })
    }

    /// The pack's SHA-256 in hex, as `sha256sum` prints it for its file. This reads all of it, so
    /// the digest is another one if the file has been changed since it was opened.
    pub fn digest(&self) -> String {
        Digest::of(&self.storage.bytes()).to_string()
    }

    /// The names of the modules, sorted.
    pub fn modules(&self) -> impl ExactSizeIterator<Item = &str> {
        let modules = self.catalog().modules.iter();
        modules.map(|module| module.name.as_str())
    }

    /// All images of a module, of whatever kind or target.
    pub fn images(&self, module: &str) -> Result<Vec<Image>> {
        let positions = self.positions(module)?;
        Ok(positions.map(|index| self.image(index)).collect())
    }

    /// Frees the decoded blocks and prefetched images that are kept to make later loads quicker.
    ///
    /// That memory is bounded even without this call. The pack and its loaded modules stay usable.
    pub fn release_memory(&self) {
        // The threads go first, or they would fill the cache again.
        self.prefetcher.clear();
        self.storage.store.release();
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.storage.catalog
    }

    /// The image at this position in the index.
    pub(crate) fn image(&self, index: usize) -> Image {
        Image {
            storage: Arc::clone(&self.storage),
            prefetcher: Arc::downgrade(&self.prefetcher),
            index,
        }
    }

    /// The positions of a module's images in the index.
    pub(crate) fn positions(&self, module: &str) -> Result<Range<usize>> {
        match self.catalog().find(module) {
            Some(found) => Ok(self.catalog().modules[found].images.clone()),
            None => Err(self.no_such_module(module)),
        }
    }

    fn no_such_module(&self, module: &str) -> Error {
        let quote = |name: &str| format!("`{}`", name.escape_debug());
        let mut names: Vec<_> = self.modules().take(NAMES_SHOWN).map(quote).collect();
        if self.modules().len() > NAMES_SHOWN {
            names.push(format!("and {} more", self.modules().len() - NAMES_SHOWN));
        }
        let names = names.join(", ");
        let message = format!("the pack has no module `{module}`; it has {names}");
        Error::new(ErrorKind::NotFound, message).in_file(self.storage.path.as_deref())
    }
}

impl fmt::Debug for Pack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pack")
            .field("path", &self.storage.path)
            .field("modules", &self.modules().len())
            .finish_non_exhaustive()
    }
}

/// A digest that the caller has given, without the blanks around it.
fn checked_digest(digest: &str) -> Result<&str> {
    let digest = digest.trim();
    if digest.len() != 64 || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        let message = format!("{digest:?} is not a SHA-256 digest of 64 hex digits");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(digest)
}

fn compare_digest(bytes: &[u8], pinned: &str) -> Result<()> {
    let actual = Digest::of(bytes).to_string();
    if !actual.eq_ignore_ascii_case(pinned) {
        let message = format!("its SHA-256 is {actual}, not the pinned {pinned}");
        return Err(Error::new(ErrorKind::WrongDigest, message));
    }
    Ok(())
}
