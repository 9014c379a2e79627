//! One image of a pack.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use kernpack_formats::pack::ImageEntry;
use kernpack_formats::store::Buffer;
use kernpack_formats::{ImageInfo, tile};

use crate::loadable::Loadable;
use crate::prefetch::Prefetcher;
use crate::storage::Storage;
use crate::{ImageKind, Result, Symbols, Target, Version};

/// One compiled form of a module, for one target. It stays usable after its pack is dropped.
///
/// Two images are equal if they have the same bytes, kind, target and metadata.
///
/// ```
/// use kernpack::{ImageKind, Pack, Platform};
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/packs/default.kpk");
///
/// let selection = Pack::open(path)?.select("saxpy", &Platform::named("A100", None)?)?;
/// let image = selection.best()?;
/// assert_eq!(image.kind(), ImageKind::CUBIN);
/// assert_eq!(image.target().to_string(), "sm_80");
/// assert_eq!(image.metadata("format"), Some("1"));
/// assert!(image.to_bytes()?.starts_with(b"\x7fELF"));
/// # Ok::<(), kernpack::Error>(())
/// ```
#[derive(Clone)]
pub struct Image {
    pub(crate) storage: Arc<Storage>,
    /// This is weak so that the prefetching threads end with the pack, even if an image lives on.
    pub(crate) prefetcher: Weak<Prefetcher>,
    /// The image's position in the pack's index.
    pub(crate) index: usize,
}

impl Image {
    fn entry(&self) -> &ImageEntry {
        self.storage.entry(self.index)
    }

    fn info(&self) -> &ImageInfo {
        &self.entry().info
    }

    /// The form of the code.
    pub fn kind(&self) -> ImageKind {
        self.info().kind
    }

    /// What the image was compiled for.
    pub fn target(&self) -> &Target {
        &self.info().target
    }

    /// The toolkit that built a cubin, or the version of PTX or of another format.
    pub fn version(&self) -> Option<Version> {
        self.info().version
    }

    /// Whether the image is `-rdc` code that is not linked yet. Such code is never selected.
    pub fn is_link_input(&self) -> bool {
        self.info().link_input
    }

    /// The `ptxas` options that PTX was built with. [`Pack::load`](crate::Pack::load) applies them.
    pub fn jit_options(&self) -> &str {
        &self.info().jit_options
    }

    /// The length of the image in bytes.
    pub fn size(&self) -> u64 {
        self.info().size
    }

    /// The SHA-256 of the image, in hex.
    pub fn sha256(&self) -> String {
        self.entry().sha256.to_string()
    }

    /// The value that the packer stored under `key`, as with `--meta KEY=VALUE`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.info().metadata.get(key).map(String::as_str)
    }

    /// All keys and values, sorted by key.
    pub fn all_metadata(&self) -> impl Iterator<Item = (&str, &str)> {
        self.info()
            .metadata
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Decodes the image, exactly as it was packed.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        match self.take_prefetched() {
            Some(prefetched) => prefetched.map(Vec::from),
            None => self.storage.decode_to_vec(self.index),
        }
    }

    fn take_prefetched(&self) -> Option<Result<Buffer>> {
        self.prefetcher.upgrade()?.take(self.index)
    }

    /// Decodes the image, and lists its kernels and variables. Only NVIDIA's kinds of image show any.
    pub fn symbols(&self) -> Result<Symbols> {
        Ok(self.symbols_in(&self.to_bytes()?))
    }

    /// The symbols in `bytes`, which are this image, decoded.
    pub(crate) fn symbols_in(&self, bytes: &[u8]) -> Symbols {
        let catalog = &self.storage.catalog;
        let position = (catalog.modules).partition_point(|module| module.images.end <= self.index);
        let module = &catalog.modules[position].name;
        let tile_module = format!("{module}{}", tile::MODULE_SUFFIX);
        let tile_module = catalog.find(&tile_module).map(|_| tile_module);
        let owner = format!("the {self} of module `{module}`");
        Symbols::read(self.kind(), bytes, owner, tile_module)
    }

    /// Decodes the image and checks it, so that it can be given to a driver.
    pub(crate) fn to_loadable(&self) -> Result<Loadable<'_>> {
        let prefetched = self.take_prefetched();
        let bytes = prefetched.unwrap_or_else(|| self.storage.decode(self.index))?;
        Loadable::new(self.info(), bytes)
            .map_err(|error| self.storage.image_error(self.index, error))
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.entry() == other.entry()
    }
}

impl Eq for Image {}

impl Hash for Image {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.entry().sha256.0.hash(state);
    }
}

/// `sm_90a cubin`, `compute_80 PTX`.
impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image")
            .field(&format_args!("{self}"))
            .finish()
    }
}
