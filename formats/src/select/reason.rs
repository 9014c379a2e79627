//! Why an image was passed over.

use std::fmt;

use super::Tier;
use super::fit::{fit, position};
use crate::gpus::{DriverVersion, amd, nvidia};
use crate::image::UnknownFeature;
use crate::target::{ComputeCapability, Sm, Suffix};
use crate::{ImageKind, Version};

/// Why an image is not a candidate. The text follows the name of the image: `is 32-bit code`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The named API does not load this kind.
    OtherKind(&'static str),
    TooNew(UnknownFeature),
    /// The target makes no sense for the image's kind, as `gfx942` would for a cubin.
    UnknownTarget,
    Address32,
    LinkInput,
    /// Code of this kind and target runs only on other NVIDIA GPUs.
    OtherGpus(ImageKind, Sm),
    JitForced,
    JitDisabled,
    PtxTooNew {
        /// The image's version.
        isa: Version,
        /// The newest that the driver knows.
        known: Version,
    },
    /// The driver does not know Tile IR of this version.
    TileIrTooNew(Version),
    /// Only this driver and later ones compile Tile IR for the GPU.
    NoTileCompiler(DriverVersion),
    /// The image is Tile IR, and is not known to have the kernels of its module's cubins and PTX.
    OtherKernels,
    /// The driver is older than this toolkit's major version.
    ToolkitTooNew(Version),
    /// The driver cannot decompress the image's fatbin entry.
    Zstd,
    /// The driver does not look into entries that hold several images.
    Concatenated,
    /// The GPU needs at least this driver.
    GpuTooNew(DriverVersion),
    /// The driver is newer than this one, the last that supports the GPU.
    GpuTooOld(DriverVersion),
    NotPicked,
    /// The image is for this other AMD processor.
    OtherProcessor(String),
    Feature {
        /// `xnack` or `sramecc`.
        feature: &'static str,
        /// Whether the feature must be on.
        needed: bool,
        /// The GPU was named without a setting, so the usual one was taken.
        assumed: bool,
    },
    SpirvTooNew {
        /// The image's version.
        needed: Option<Version>,
        /// The newest that the device takes.
        newest: Option<Version>,
    },
}

impl Reason {
    /// The driver with which this reason would go away, if a newer one helps.
    pub fn needed_driver(&self) -> Option<DriverVersion> {
        match *self {
            Self::PtxTooNew { isa, .. } => Some(DriverVersion::first_with_ptx(isa)),
            Self::ToolkitTooNew(toolkit) => Some(DriverVersion::first_with_toolkit(toolkit)),
            Self::TileIrTooNew(version) => Some(DriverVersion::first_with_tile_ir(version)),
            Self::Zstd => Some(DriverVersion::FIRST_WITH_ZSTD),
            Self::Concatenated => Some(DriverVersion::FIRST_WITH_CONCAT),
            Self::GpuTooNew(first) | Self::NoTileCompiler(first) => Some(first),
            _ => None,
        }
    }

    /// Writes the reason. With a GPU, any driver is named as the owner of that GPU would install it.
    pub(super) fn write(
        &self,
        f: &mut dyn fmt::Write,
        gpu: Option<ComputeCapability>,
    ) -> fmt::Result {
        let phrase = |driver: DriverVersion| match gpu {
            Some(gpu) => driver.phrase_for(gpu),
            None => driver.phrase(),
        };
        let driver = self.needed_driver().map(phrase).unwrap_or_default();
        match self {
            Self::OtherKind(api) => write!(f, "is not something that {api} loads"),
            Self::TooNew(unknown_feature) => write!(f, "{unknown_feature}"),
            Self::UnknownTarget => {
                f.write_str("has a target that this release of kernpack does not know")
            }
            Self::Address32 => f.write_str("is 32-bit code"),
            Self::LinkInput => f.write_str("is link input (-rdc code that is not linked yet)"),
            Self::OtherGpus(kind, sm) => write_range(f, *kind, *sm),
            Self::JitForced => f.write_str("is ignored because JIT is forced (CUDA_FORCE_PTX_JIT)"),
            Self::JitDisabled => {
                f.write_str("cannot be compiled because JIT is disabled (CUDA_DISABLE_PTX_JIT)")
            }
            Self::PtxTooNew { isa, known } => write!(
                f,
                "needs PTX {isa}, from {driver}; this driver knows {known}"
            ),
            Self::ToolkitTooNew(toolkit) => {
                write!(f, "was built by toolkit {toolkit}, which needs {driver}")
            }
            Self::TileIrTooNew(version) => write!(f, "needs Tile IR {version}, from {driver}"),
            Self::NoTileCompiler(_) => write!(f, "is compiled for this GPU only from {driver} on"),
            Self::OtherKernels => {
                f.write_str("is not known to have the kernels of the module's cubins and PTX")
            }
            Self::Zstd => write!(f, "is compressed with zstd, which needs {driver}"),
            Self::Concatenated => write!(f, "is in a concatenated entry, which needs {driver}"),
            Self::GpuTooNew(_) => write!(f, "fits, but this GPU needs {driver} or later"),
            Self::GpuTooOld(last) => write!(
                f,
                "fits, but support for this GPU ended with {}",
                phrase(*last)
            ),
            Self::NotPicked => {
                f.write_str("fits, but NVIDIA's driver picks another image and tries no second one")
            }
            Self::OtherProcessor(name) => {
                let members = amd::PROCESSORS
                    .iter()
                    .filter(|known| known.generic == Some(name));
                let members: Vec<&str> = members.map(|known| known.name).collect();
                if members.is_empty() {
                    write!(f, "runs on {name} only")
                } else {
                    write!(f, "runs on {}", members.join(", "))
                }
            }
            Self::Feature {
                feature,
                needed,
                assumed,
            } => {
                let (needed, actual) = if *needed { ('+', '-') } else { ('-', '+') };
                let verb = if *assumed { "is taken to have" } else { "has" };
                write!(
                    f,
                    "needs {feature}{needed}; this GPU {verb} {feature}{actual}"
                )
            }
            Self::SpirvTooNew {
                needed: Some(needed),
                newest: Some(newest),
            } => write!(f, "needs SPIR-V {needed}; this device takes up to {newest}"),
            Self::SpirvTooNew { .. } => f.write_str("needs a device that takes SPIR-V"),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, None)
    }
}

/// Writes which GPUs run code of this kind and target.
fn write_range(f: &mut dyn fmt::Write, kind: ImageKind, sm: Sm) -> fmt::Result {
    let first = position(kind, sm);
    if kind != ImageKind::CUBIN && sm.suffix == Suffix::Plain {
        return write!(f, "runs on {} and later", Sm::plain(first));
    }
    let mut gpus = nvidia::GPUS.iter().map(|known| known.capability);
    match gpus.rfind(|&gpu| gpu > first && fit(kind, sm, gpu) > Some(Tier::Uncertain)) {
        Some(last) => write!(f, "runs on {} to {}", Sm::plain(first), Sm::plain(last)),
        None => write!(f, "runs on {} only", Sm::plain(first)),
    }
}
