//! How results refer to images and drivers.

use std::fmt;

use kernpack_core::library::Image;
use kernpack_formats::gpus::DriverVersion;
use kernpack_formats::select::Platform;
use kernpack_formats::target::{Sm, Suffix};
use kernpack_formats::{Digest, ImageInfo, ImageKind, Target, Version};
use serde::Serialize;

/// The kind and target of some images. `Display` gives `sm_90a cubin`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ImageLabel {
    pub kind: ImageKind,
    pub target: Target,
}

impl From<&ImageInfo> for ImageLabel {
    fn from(info: &ImageInfo) -> Self {
        Self {
            kind: info.kind,
            target: info.target.clone(),
        }
    }
}

impl fmt::Display for ImageLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ImageInfo::new(self.kind, self.target.clone(), 0).fmt(f)
    }
}

/// What tells an image from the others of its module.
#[derive(Serialize)]
pub struct ImageIdentity {
    #[serde(flatten)]
    pub label: ImageLabel,
    /// The version of its toolkit or language.
    pub version: Option<Version>,
    /// Its length before compression.
    pub size: u64,
    /// Its digest, unless the input was read without hashing.
    sha256: Option<Digest>,
}

impl From<&Image> for ImageIdentity {
    fn from(image: &Image) -> Self {
        Self {
            label: ImageLabel::from(&image.info),
            version: image.info.version,
            size: image.info.size,
            sha256: image.known_digest,
        }
    }
}

/// The word for a driver that `--driver` reads back: `12.4` or `newest`.
pub(super) fn driver_word(driver: DriverVersion) -> String {
    driver
        .cuda()
        .map_or_else(|| driver.to_string(), |cuda| cuda.to_string())
}

/// The [`driver_word`] of a platform, if its driver is NVIDIA's.
pub(super) fn driver_of(platform: &Platform) -> Option<String> {
    platform.cuda().map(|cuda| driver_word(cuda.driver))
}

/// Whether a target has the features of one GPU or one family, as `sm_90a` does.
pub(super) fn is_specific(target: &Target) -> bool {
    Sm::of(target).is_some_and(|sm| sm.suffix != Suffix::Plain)
}
