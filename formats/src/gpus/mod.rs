//! What is known about GPUs and drivers, and how people name them.

pub mod amd;
pub mod driver;
pub mod jetpack;
pub mod list;
pub mod nvidia;
mod products;

use std::fmt;

pub use driver::DriverVersion;

use crate::Version;
use crate::target::{ComputeCapability, Gfx, Sm};

/// A GPU that code can be selected for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gpu {
    Nvidia(ComputeCapability),
    /// An AMD GPU. A feature that is left out has its usual setting.
    Amd(Gfx),
    /// An OpenCL device, with the newest SPIR-V that it takes, if any.
    OpenCl(Option<Version>),
}

impl Gpu {
    /// Well-known products with this GPU, or nothing.
    pub fn products(&self) -> &'static str {
        match self {
            Self::Nvidia(gpu) => nvidia::find(*gpu).map_or("", |known| known.headline),
            Self::Amd(gpu) => amd::find(&gpu.processor).map_or("", |known| known.headline),
            Self::OpenCl(_) => "",
        }
    }
}

/// A word that [`list::parse`] reads back: `sm_86`, `gfx90a:xnack+`, `spirv1.2`.
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Nvidia(nvidia::FUTURE) => "future".to_owned(),
            Self::Nvidia(gpu) => Sm::plain(*gpu).to_string(),
            Self::Amd(gpu) => gpu.to_string(),
            Self::OpenCl(Some(spirv)) => format!("spirv{spirv}"),
            Self::OpenCl(None) => "opencl".to_owned(),
        })
    }
}
