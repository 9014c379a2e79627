//! What code is selected for.

use std::fmt;
use std::sync::Arc;

use super::Reason;
use crate::gpus::{DriverVersion, Gpu, jetpack, nvidia};
use crate::target::{ComputeCapability, Gfx};
use crate::{ImageInfo, ImageKind, Version};

/// Whether the driver may compile PTX.
// Re-exported by `kernpack`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Jit {
    /// PTX is compiled where no cubin fits.
    #[default]
    Allow,
    /// Cubins are ignored. This tests the PTX that future GPUs will get.
    Force,
    /// PTX and Tile IR are ignored, so that a load never waits for the compiler.
    Disable,
    /// Both cubins and PTX are ignored, so that nothing loads. The environment asks for this when
    /// it sets both `CUDA_FORCE_PTX_JIT` and `CUDA_DISABLE_PTX_JIT`.
    ForceAndDisable,
}

impl Jit {
    /// The policy that NVIDIA's driver takes from an environment, whose variables `get` looks up.
    #[doc(hidden)]
    pub fn from_variables(get: impl Fn(&str) -> Option<std::ffi::OsString>) -> Self {
        // If a variable is set at all, even to 0, the driver ignores its short form.
        let is_on = |long, short| {
            get(long)
                .or_else(|| get(short))
                .is_some_and(|value| value == "1")
        };
        let forced = is_on("CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT");
        let disabled = is_on("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT");
        match (forced, disabled) {
            (false, false) => Self::Allow,
            (true, false) => Self::Force,
            (false, true) => Self::Disable,
            (true, true) => Self::ForceAndDisable,
        }
    }
}

/// A GPU with its driver, and whether that driver may compile PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    /// The API through which code is loaded, with the GPU and driver behind it.
    pub api: Api,
    pub jit: Jit,
    /// What messages call the GPU if it is in this machine: `GPU 0 (NVIDIA H100, sm_90)`.
    pub device_name: Option<Arc<str>>,
}

/// An API that loads GPU code, with what selection must know of the GPU behind it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Api {
    Cuda(Cuda),
    Optix(Cuda),
    Hip(Gfx),
    /// An OpenCL device, with the newest SPIR-V that it takes, if any.
    OpenCl(Option<Version>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cuda {
    pub gpu: ComputeCapability,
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

impl Api {
    pub fn name(&self) -> &'static str {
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
            Self::Cuda(_) => matches!(
                image.kind,
                ImageKind::CUBIN | ImageKind::PTX | ImageKind::TILE_IR
            ),
            Self::Optix(_) => matches!(image.kind, ImageKind::OPTIX_IR | ImageKind::PTX),
            Self::Hip(_) => image.kind == ImageKind::HSACO,
            Self::OpenCl(_) => {
                matches!(image.kind, ImageKind::SPIRV | ImageKind::OPENCL_C) && !image.shader
            }
        }
    }
}

impl Platform {
    /// A platform that allows JIT.
    pub fn new(api: Api) -> Self {
        Self {
            api,
            jit: Jit::Allow,
            device_name: None,
        }
    }

    /// The platform of a GPU that a person named, by default with the newest driver for it.
    pub fn named(gpu: &Gpu, driver: Option<DriverVersion>) -> Self {
        Self::new(match *gpu {
            Gpu::Nvidia(gpu) => {
                let driver = driver
                    .or_else(|| nvidia::find(gpu)?.last_driver)
                    .unwrap_or(DriverVersion::NEWEST);
                Api::Cuda(Cuda {
                    gpu,
                    driver,
                    detected: false,
                })
            }
            Gpu::Amd(ref gpu) => Api::Hip(gpu.clone()),
            Gpu::OpenCl(spirv) => Api::OpenCl(spirv),
        })
    }

    /// The platform of a GPU that a driver of this CUDA version reported.
    pub fn detected(gpu: ComputeCapability, cuda: Version) -> Self {
        Self::new(Api::Cuda(Cuda {
            gpu,
            driver: DriverVersion::of_cuda(cuda),
            detected: true,
        }))
    }

    #[must_use]
    pub fn with_jit(self, jit: Jit) -> Self {
        Self { jit, ..self }
    }

    /// Whether cubins are ignored.
    pub fn forces_jit(&self) -> bool {
        matches!(self.jit, Jit::Force | Jit::ForceAndDisable)
    }

    /// Whether PTX and Tile IR are ignored.
    pub fn disables_jit(&self) -> bool {
        matches!(self.jit, Jit::Disable | Jit::ForceAndDisable)
    }

    pub fn gpu(&self) -> Gpu {
        match &self.api {
            Api::Cuda(cuda) | Api::Optix(cuda) => Gpu::Nvidia(cuda.gpu),
            Api::Hip(gpu) => Gpu::Amd(gpu.clone()),
            Api::OpenCl(spirv) => Gpu::OpenCl(*spirv),
        }
    }

    /// A reason in words, with any driver named as the owner of this GPU would install it.
    pub fn text_of(&self, reason: &Reason) -> String {
        let mut text = String::new();
        _ = reason.write(&mut text, self.cuda().map(|cuda| cuda.gpu));
        text
    }

    /// The GPU and driver, if they are NVIDIA's.
    pub fn cuda(&self) -> Option<&Cuda> {
        match &self.api {
            Api::Cuda(cuda) | Api::Optix(cuda) => Some(cuda),
            Api::Hip(_) | Api::OpenCl(_) => None,
        }
    }
}

/// `sm_120 with driver 570 (CUDA 12.8)`.
impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpu = match (&self.device_name, self.gpu()) {
            (Some(name), _) => name.to_string(),
            (None, Gpu::Nvidia(nvidia::FUTURE)) if matches!(self.api, Api::Cuda(_)) => {
                "future GPUs".to_owned()
            }
            (None, gpu) => gpu.to_string(),
        };
        f.pad(&match &self.api {
            Api::Cuda(cuda) => match cuda.driver.cuda() {
                Some(version) if jetpack::is_jetson(cuda.gpu) => {
                    format!("{gpu} with CUDA {version}")
                }
                _ => format!("{gpu} with {}", cuda.driver.phrase()),
            },
            Api::Optix(cuda) => format!("OptiX on {gpu} with {}", cuda.driver.phrase()),
            Api::Hip(gfx) => gfx.to_string(),
            Api::OpenCl(Some(spirv)) => format!("an OpenCL device with SPIR-V {spirv}"),
            Api::OpenCl(None) => "an OpenCL device without SPIR-V".to_owned(),
        })
    }
}
