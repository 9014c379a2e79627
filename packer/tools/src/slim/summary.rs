//! What `slim` has done.

use kernpack_core::coverage::Overview;
use kernpack_core::library::{LibraryFormat, Module};
use kernpack_formats::select::Selectable;
use serde::Serialize;

use crate::judge::lowest_driver::LowestDriver;

/// The result of [`slim`](super::slim).
#[derive(Default, Serialize)]
pub struct Slimmed {
    /// The file or folder that was written, if any was.
    pub output: Option<String>,
    pub old_size: u64,
    pub new_size: u64,
    pub libraries: Vec<SlimmedLibrary>,
    /// Whether the result has fatbin entries that are compressed with zstd.
    #[serde(skip)]
    pub has_zstd_entries: bool,
    /// What could not be read or kept, and which signatures broke.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// One library before and after.
#[derive(Serialize)]
pub struct SlimmedLibrary {
    pub library: String,
    pub old: LibraryState,
    /// As it was read back from its new bytes, unless it has no image left.
    pub new: Option<LibraryState>,
    /// Why it stays as it is, if it does.
    pub unchanged: Option<String>,
    /// Why some or all of its fatbins are not in a pack, although that was asked for.
    pub not_packed: Option<String>,
}

/// How much GPU code a library has, and what that runs on.
#[derive(Clone, Serialize)]
pub struct LibraryState {
    pub image_count: usize,
    /// How many bytes of its file the images take.
    pub stored_size: u64,
    /// How many of the images are in a pack inside a host file.
    pub packed_image_count: usize,
    pub lowest_driver: Option<LowestDriver>,
    pub gpus: Overview,
    #[serde(skip)]
    pub(super) has_zstd_entries: bool,
}

impl LibraryState {
    pub(super) fn of(modules: &[Module], format: &LibraryFormat) -> Self {
        let is_host = matches!(format, LibraryFormat::Host(_));
        let images = modules.iter().flat_map(|module| &module.images);
        Self {
            image_count: images.clone().count(),
            stored_size: images.clone().map(|image| image.stored_size).sum(),
            packed_image_count: (modules
                .iter()
                .filter(|module| is_host && module.is_packed()))
            .map(|module| module.images.len())
            .sum(),
            lowest_driver: LowestDriver::of_library(modules),
            gpus: Overview::of(modules),
            has_zstd_entries: images.clone().any(Selectable::is_zstd_entry),
        }
    }
}
