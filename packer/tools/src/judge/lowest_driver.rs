//! The oldest NVIDIA driver that a library works with.

use std::fmt;

use kernpack_core::coverage::{Choice, Coverage, Verdict};
use kernpack_core::library::{HostNeeds, Module};
use kernpack_formats::Version;
use kernpack_formats::gpus::{DriverVersion, Gpu, jetpack, nvidia};
use kernpack_formats::select::{Api, Cuda, Platform, Reason};
use serde::Serialize;

use super::label::driver_word;

/// The oldest driver that will do. `Display` gives `550 (CUDA 12.4), for zstd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "SerializedDriver")]
pub struct LowestDriver {
    pub driver: DriverVersion,
    /// Why no older one will do.
    pub cause: Cause,
}

/// What an older driver than a [`LowestDriver`] cannot handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Gpu,
    /// A cubin from this toolkit.
    Toolkit(Version),
    /// PTX of this version.
    Ptx(Version),
    /// Tile IR of this version.
    TileIr(Version),
    /// Any Tile IR, for this GPU.
    TileCompiler,
    /// A fatbin entry that is compressed with zstd.
    Zstd,
    /// A fatbin entry that holds several images.
    Concatenated,
    /// A shared library of this version of CUDA, which the host file imports or is.
    CudaLibrary(Version),
}

impl LowestDriver {
    /// The oldest driver under which a GPU still loads every module that it loads in `coverage`.
    pub fn of(coverage: &Coverage<'_>) -> Option<Self> {
        Self::search(coverage, coverage.served(), |_| true)
    }

    /// The oldest driver under which the modules that get a cubin in `coverage` need no JIT.
    pub fn without_jit(coverage: &Coverage<'_>) -> Option<Self> {
        Self::search(coverage, coverage.native.iter(), |choice| !choice.jit)
    }

    /// The oldest driver on which at least one GPU reaches the best coverage that a library offers.
    pub fn of_library(modules: &[Module]) -> Option<Self> {
        Self::of_survey(&Coverage::survey(modules, None)).map(|(lowest, _)| lowest)
    }

    /// As [`of_library`](Self::of_library), given the library's survey. It also returns that GPU.
    pub(super) fn of_survey(survey: &[Coverage<'_>]) -> Option<(Self, Gpu)> {
        let nvidia = survey.iter().filter(|row| row.platform.cuda().is_some());
        let best = nvidia.clone().map(Coverage::reach).max()?;
        let lowest = nvidia
            .filter(|row| row.reach() == best)
            .filter_map(|row| Some((Self::of(row)?, row.gpu.clone())));
        lowest.min_by_key(|(lowest, _)| (lowest.driver, lowest.cause == Cause::Gpu))
    }

    /// This driver, or the one that the host file needs, whichever is newer.
    #[must_use]
    pub fn with_host(self, host: &HostNeeds) -> Self {
        let needed = host.cuda_library.as_ref().map(|library| library.driver);
        match needed.and_then(|driver| Some((driver, driver.cuda()?))) {
            Some((driver, cuda)) if driver > self.driver => Self {
                driver,
                cause: Cause::CudaLibrary(cuda),
            },
            _ => self,
        }
    }

    /// As `Display`, but for a Jetson in terms of CUDA and JetPack.
    pub fn text_for(self, gpu: &Gpu) -> String {
        match *gpu {
            Gpu::Nvidia(gpu) if jetpack::is_jetson(gpu) => {
                format!("{}, for {}", self.driver.phrase_for(gpu), self.cause)
            }
            _ => self.to_string(),
        }
    }

    /// Starts at the oldest driver, and raises it by the least step that helps, until each of these
    /// modules gets an image that is good enough.
    fn search<'a>(
        coverage: &Coverage<'a>,
        verdicts: impl Iterator<Item = &'a Verdict<'a>>,
        is_good_enough: impl Fn(Choice<'_>) -> bool,
    ) -> Option<Self> {
        let gpu = coverage.platform.cuda()?.gpu;
        let mut modules = verdicts.map(|verdict| verdict.module).peekable();
        modules.peek()?;
        let mut lowest = Self {
            driver: DriverVersion::all().next()?,
            cause: Cause::Gpu,
        };
        for module in modules {
            loop {
                // As a detected GPU, it is taken to work with every driver. Its own limit comes last.
                let cuda = Cuda {
                    gpu,
                    driver: lowest.driver,
                    detected: true,
                };
                let verdict =
                    Verdict::of(coverage.modules, module, &Platform::new(Api::Cuda(cuda)));
                if verdict.served().is_some_and(&is_good_enough) {
                    break;
                }
                let reasons = verdict.passed_over.iter().map(|(_, reason)| reason);
                let steps = reasons.filter_map(Self::curing);
                let steps_up = steps.filter(|step| step.driver > lowest.driver);
                lowest = steps_up.min_by_key(|step| step.driver)?;
            }
        }
        Some(match nvidia::find(gpu) {
            Some(known) if known.first_driver > lowest.driver => Self {
                driver: known.first_driver,
                cause: Cause::Gpu,
            },
            _ => lowest,
        })
    }

    /// The first driver that does not pass an image over for this reason.
    fn curing(reason: &Reason) -> Option<Self> {
        let cause = match *reason {
            Reason::ToolkitTooNew(toolkit) => Cause::Toolkit(toolkit),
            Reason::PtxTooNew { isa, .. } => Cause::Ptx(isa),
            Reason::TileIrTooNew(version) => Cause::TileIr(version),
            Reason::NoTileCompiler(_) => Cause::TileCompiler,
            Reason::Zstd => Cause::Zstd,
            Reason::Concatenated => Cause::Concatenated,
            _ => return None,
        };
        let driver = reason.needed_driver()?;
        Some(Self { driver, cause })
    }
}

impl fmt::Display for LowestDriver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, for {}", self.driver, self.cause)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu => f.write_str("the GPU"),
            Self::Toolkit(version) => write!(f, "toolkit {version}"),
            Self::Ptx(version) => write!(f, "PTX {version}"),
            Self::TileIr(version) => write!(f, "Tile IR {version}"),
            Self::TileCompiler => f.write_str("Tile IR on this GPU"),
            Self::Zstd => f.write_str("zstd"),
            Self::Concatenated => f.write_str("concatenated entries"),
            Self::CudaLibrary(version) => write!(f, "the libraries of CUDA {version}"),
        }
    }
}

#[derive(Serialize)]
struct SerializedDriver {
    version: String,
    branch: Option<u16>,
    cause: &'static str,
    text: String,
}

impl From<LowestDriver> for SerializedDriver {
    fn from(lowest: LowestDriver) -> Self {
        Self {
            version: driver_word(lowest.driver),
            branch: lowest.driver.branch(),
            cause: match lowest.cause {
                Cause::Gpu => "gpu",
                Cause::Toolkit(_) => "toolkit",
                Cause::Ptx(_) => "ptx",
                Cause::TileIr(_) | Cause::TileCompiler => "tileir",
                Cause::Zstd => "zstd",
                Cause::Concatenated => "concatenated",
                Cause::CudaLibrary(_) => "cuda_library",
            },
            text: lowest.to_string(),
        }
    }
}
