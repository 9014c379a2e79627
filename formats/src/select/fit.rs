//! Which NVIDIA GPUs can run the code of a target.

use super::Tier;
use crate::ImageKind;
use crate::gpus::nvidia::is_tegra;
use crate::target::{ComputeCapability, Sm, Suffix};

/// The place of an image's target in the order of GPUs.
///
/// `sm_101` is the old name of `sm_110`. But plain PTX runs on every GPU with a higher number, so
/// `compute_101` stands between 10.0 and 10.3.
pub(super) fn position(kind: ImageKind, sm: Sm) -> ComputeCapability {
    match (kind, sm.number, sm.suffix) {
        (ImageKind::PTX, 101, Suffix::Plain) => ComputeCapability::new(10, 2),
        _ => sm.capability(),
    }
}

/// How well a cubin, PTX or Tile IR for `sm` suits `gpu`, or `None` if it does not run there.
pub(super) fn fit(kind: ImageKind, sm: Sm, gpu: ComputeCapability) -> Option<Tier> {
    let built_for = position(kind, sm);
    let same_family = built_for.major() == gpu.major() && built_for <= gpu;
    let in_range = match sm.suffix {
        Suffix::Arch => built_for == gpu,
        Suffix::Plain if kind != ImageKind::CUBIN => built_for <= gpu,
        Suffix::Plain | Suffix::Family => same_family,
    };
    match kind {
        _ if !in_range => None,
        ImageKind::PTX => Some(Tier::Fallback),
        ImageKind::TILE_IR => Some(Tier::TileIr),
        _ if built_for == gpu => Some(Tier::Preferred),
        _ if is_tegra(built_for) => None,
        // NVIDIA says that a desktop GPU's cubin does not run on Tegra, but some users report success.
        _ if is_tegra(gpu) => Some(Tier::Uncertain),
        _ => Some(Tier::Preferred),
    }
}
