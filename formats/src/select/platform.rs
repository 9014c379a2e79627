//! What code is selected for.

use std::fmt;

use super::Reason;
use crate::gpus::{DriverVersion, Gpu, nvidia};
use crate::target::{ComputeCapability, Gfx};
use crate::{ImageInfo, ImageKind, Version};

/// A GPU, and the API and driver through which it is reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Platform {
    /// An NVIDIA GPU through CUDA.
    Cuda(Cuda),
    /// An NVIDIA GPU through OptiX.
    Optix(Cuda),
    /// An AMD GPU through HIP.
    Hip(Gfx),
    /// An OpenCL device, with the newest SPIR-V that it takes, if any.
    OpenCl(Option<Version>),
}

/// An NVIDIA GPU with its driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cuda {
    /// The GPU.
    pub gpu: ComputeCapability,
    /// The driver.
    pub driver: DriverVersion,
    /// The driver itself reported this GPU, so the table is not asked whether it supports it.
    pub detected: bool,
}

impl Cuda {
    /// Whether the driver supports the GPU at all, as far as the table knows.
    pub fn check_support(&self) -> Result<(), Reason> {
        let Some(known) = nvidia::find(self.gpu).filter(|_| !self.detected) else {
            return Ok(());
        };
        match known.last_driver {
            _ if self.driver < known.first_driver => Err(Reason::GpuTooNew(known.first_driver)),
            Some(last) if self.driver > last => Err(Reason::GpuTooOld(last)),
            _ => Ok(()),
        }
    }
}

impl Platform {
    /// The platform of a GPU that a person named, by default with the newest driver for it.
    pub fn named(gpu: &Gpu, driver: Option<DriverVersion>) -> Self {
        match *gpu {
            Gpu::Nvidia(gpu) => {
                let driver = driver
                    .or_else(|| nvidia::find(gpu)?.last_driver)
                    .unwrap_or(DriverVersion::NEWEST);
                Self::Cuda(Cuda {
                    gpu,
                    driver,
                    detected: false,
                })
            }
            Gpu::Amd(ref gpu) => Self::Hip(gpu.clone()),
            Gpu::OpenCl(spirv) => Self::OpenCl(spirv),
        }
    }

    /// The platform of a GPU that a driver of this CUDA version reported.
    pub fn detected(gpu: ComputeCapability, cuda: Version) -> Self {
        Self::Cuda(Cuda {
            gpu,
            driver: DriverVersion::of_cuda(cuda),
            detected: true,
        })
    }

    /// The GPU.
    pub fn gpu(&self) -> Gpu {
        match self {
            Self::Cuda(cuda) | Self::Optix(cuda) => Gpu::Nvidia(cuda.gpu),
            Self::Hip(gpu) => Gpu::Amd(gpu.clone()),
            Self::OpenCl(spirv) => Gpu::OpenCl(*spirv),
        }
    }

    /// The GPU and driver, if they are NVIDIA's.
    pub fn cuda(&self) -> Option<&Cuda> {
        match self {
            Self::Cuda(cuda) | Self::Optix(cuda) => Some(cuda),
            Self::Hip(_) | Self::OpenCl(_) => None,
        }
    }

    /// The name of the API.
    pub fn api(&self) -> &'static str {
        match self {
            Self::Cuda(_) => "CUDA",
            Self::Optix(_) => "OptiX",
            Self::Hip(_) => "HIP",
            Self::OpenCl(_) => "OpenCL",
        }
    }

    /// Whether the API loads images of this kind at all.
    pub fn takes(&self, image: &ImageInfo) -> bool {
        match self {
            Self::Cuda(_) => matches!(image.kind, ImageKind::CUBIN | ImageKind::PTX),
            Self::Optix(_) => matches!(image.kind, ImageKind::OPTIX_IR | ImageKind::PTX),
            Self::Hip(_) => image.kind == ImageKind::HSACO,
            Self::OpenCl(_) => {
                matches!(image.kind, ImageKind::SPIRV | ImageKind::OPENCL_C) && !image.shader
            }
        }
    }
}

/// `sm_120 with driver 570 (CUDA 12.8)`.
impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(cuda) if cuda.gpu == nvidia::FUTURE => {
                write!(f, "future GPUs with {}", cuda.driver.phrase())
            }
            Self::Cuda(cuda) => write!(f, "{} with {}", self.gpu(), cuda.driver.phrase()),
            Self::Optix(cuda) => write!(f, "OptiX on {} with {}", self.gpu(), cuda.driver.phrase()),
            Self::Hip(gpu) => gpu.fmt(f),
            Self::OpenCl(Some(spirv)) => write!(f, "an OpenCL device with SPIR-V {spirv}"),
            Self::OpenCl(None) => f.write_str("an OpenCL device without SPIR-V"),
        }
    }
}
