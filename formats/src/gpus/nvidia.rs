//! The table of NVIDIA GPUs.

use super::DriverVersion;
use crate::Version;
use crate::target::ComputeCapability;

/// Stands for every GPU of an architecture that does not exist yet.
pub const FUTURE: ComputeCapability = ComputeCapability::new(99, 0);

/// The system-on-chip parts whose cubins no other GPU takes, and the other way round.
const TEGRA: [(u16, u16); 6] = [(3, 2), (5, 3), (6, 2), (7, 2), (8, 7), (8, 8)];

/// Whether this is a Tegra part that shares no cubins with its desktop relatives.
pub fn is_tegra(gpu: ComputeCapability) -> bool {
    TEGRA.contains(&(gpu.major(), gpu.minor()))
}

/// Whether every GPU of this capability shares its package with an Arm processor.
pub fn is_integrated(gpu: ComputeCapability) -> bool {
    is_tegra(gpu) || [(11, 0), (12, 1)].contains(&(gpu.major(), gpu.minor()))
}

/// The oldest GPU that Tile IR can be compiled for.
pub const FIRST_WITH_TILE_IR: ComputeCapability = ComputeCapability::new(8, 0);

/// The first driver that compiles Tile IR for a GPU, if any does.
///
/// This is the first CUDA release whose assembler, `tileiras`, takes the GPU's generation.
pub fn first_driver_with_tile_ir(gpu: ComputeCapability) -> Option<DriverVersion> {
    let minor = match gpu.major() {
        _ if gpu < FIRST_WITH_TILE_IR => return None,
        8 => 2,
        9 => 3,
        _ => 1,
    };
    Some(DriverVersion::of_cuda(Version::new(13, minor)))
}

#[derive(Debug)]
pub struct Known {
    pub capability: ComputeCapability,
    pub first_driver: DriverVersion,
    /// The last driver that supports it, once there is one.
    pub last_driver: Option<DriverVersion>,
    /// A few products, for reports.
    pub headline: &'static str,
    /// The names of its architecture, such as `ampere`, if that name is to include this GPU.
    pub(super) architecture: &'static str,
}

pub fn find(gpu: ComputeCapability) -> Option<&'static Known> {
    GPUS.iter().find(|known| known.capability == gpu)
}

type Pair = (u16, u16);

const fn gpu(
    capability: Pair,
    first: Pair,
    last: Option<Pair>,
    headline: &'static str,
    architecture: &'static str,
) -> Known {
    const fn cuda((major, minor): Pair) -> DriverVersion {
        DriverVersion::of_cuda(Version::new(major, minor))
    }
    let last_driver = match last {
        Some(last) => Some(cuda(last)),
        None => None,
    };
    Known {
        capability: ComputeCapability::new(capability.0, capability.1),
        first_driver: cuda(first),
        last_driver,
        headline,
        architecture,
    }
}

/// Every NVIDIA GPU that this release knows, with its first and last driver as CUDA versions.
#[rustfmt::skip]
pub static GPUS: [Known; 27] = [
    gpu((2, 0), (3, 0), Some((9, 1)), "GTX 580, Tesla M2090", "fermi"),
    gpu((2, 1), (3, 2), Some((9, 1)), "GTX 460, GTX 550 Ti", "fermi"),
    gpu((3, 0), (4, 2), Some((11, 4)), "GTX 680, K10", "kepler"),
    gpu((3, 2), (6, 0), Some((6, 5)), "Jetson TK1", ""),
    gpu((3, 5), (5, 0), Some((11, 4)), "K40, GTX 780", "kepler"),
    gpu((3, 7), (6, 5), Some((11, 4)), "K80", "kepler"),
    gpu((5, 0), (6, 0), Some((13, 0)), "GTX 750 Ti, M10", "maxwell"),
    gpu((5, 2), (6, 5), Some((13, 0)), "GTX 980, M60", "maxwell"),
    gpu((5, 3), (7, 0), Some((10, 2)), "Jetson Nano", ""),
    gpu((6, 0), (8, 0), Some((13, 0)), "P100", "pascal"),
    gpu((6, 1), (8, 0), Some((13, 0)), "GTX 1080, P40", "pascal"),
    gpu((6, 2), (8, 0), Some((10, 2)), "Jetson TX2", ""),
    gpu((7, 0), (9, 0), Some((13, 0)), "V100", "volta"),
    gpu((7, 2), (10, 0), Some((12, 2)), "Jetson Xavier", ""),
    gpu((7, 5), (10, 0), None, "T4, RTX 2080", "turing"),
    gpu((8, 0), (11, 0), None, "A100", "ampere"),
    gpu((8, 6), (11, 1), None, "RTX 3090, A10", "ampere"),
    gpu((8, 7), (11, 4), None, "Jetson Orin", ""),
    gpu((8, 8), (13, 0), None, "", ""),
    gpu((8, 9), (11, 8), None, "RTX 4090, L40", "ada adalovelace lovelace"),
    gpu((9, 0), (11, 8), None, "H100, H200", "hopper"),
    gpu((10, 0), (12, 7), None, "B200", "blackwell"),
    gpu((10, 3), (12, 9), None, "B300", "blackwell"),
    gpu((10, 7), (13, 4), None, "", ""),
    gpu((11, 0), (12, 8), None, "Jetson Thor", ""),
    gpu((12, 0), (12, 8), None, "RTX 5090", "blackwell"),
    gpu((12, 1), (12, 9), None, "DGX Spark", "blackwell"),
];
