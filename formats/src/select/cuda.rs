//! The rules for cubins, PTX and Tile IR.

use std::cmp::Reverse;

use super::fit::{fit, position};
use super::{Chooser, Cuda, Platform, Rank, Reason, Rules, Selectable, tile};
use crate::gpus::{DriverVersion, nvidia};
use crate::target::{ComputeCapability, Sm, Suffix};
use crate::{ImageInfo, ImageKind, target};

/// Ranks an image by its target. [`check_driver`] then tests what depends on the driver.
pub(super) fn rank(
    image: &ImageInfo,
    gpu: ComputeCapability,
    platform: &Platform,
) -> Result<Rank, Reason> {
    let sm = match (image.kind, Sm::of(&image.target)) {
        (ImageKind::TILE_IR, Some(sm)) if sm.capability() >= nvidia::FIRST_WITH_TILE_IR => sm,
        // Tile IR from a file of its own names no target.
        (ImageKind::TILE_IR, sm) if sm.is_some() || image.target == target::any() => {
            Sm::plain(nvidia::FIRST_WITH_TILE_IR)
        }
        (_, sm) => sm.ok_or(Reason::UnknownTarget)?,
    };
    let tier = fit(image.kind, sm, gpu).ok_or(Reason::OtherGpus(image.kind, sm))?;
    if image.kind == ImageKind::CUBIN && platform.forces_jit() {
        return Err(Reason::JitForced);
    }
    Ok(Rank {
        sm: Some((position(image.kind, sm), sm.suffix)),
        ..Rank::new(tier, image)
    })
}

/// Whether NVIDIA's driver is too old to see an image in a concatenated entry. It then reports no
/// error, and picks among the other images.
pub(super) fn is_invisible(image: &impl Selectable, platform: &Platform, rules: Rules) -> bool {
    let is_old = |cuda: &Cuda| cuda.driver < DriverVersion::FIRST_WITH_CONCAT;
    rules.chooser == Chooser::Driver
        && platform.cuda().is_some_and(is_old)
        && image.is_concatenated()
}

/// Checks that the driver can load an image whose target fits the GPU.
pub(super) fn check_driver(
    image: &impl Selectable,
    cuda: &Cuda,
    platform: &Platform,
    rules: Rules,
) -> Result<(), Reason> {
    let (info, driver) = (image.info(), cuda.driver);
    cuda.check_support()?;
    match (info.kind, info.version) {
        (ImageKind::PTX | ImageKind::TILE_IR, _) if platform.disables_jit() => {
            return Err(Reason::JitDisabled);
        }
        (ImageKind::TILE_IR, _) => tile::check_driver(info, cuda)?,
        (ImageKind::PTX, Some(isa)) => {
            if let Some(known) = driver.newest_ptx().filter(|&known| known < isa) {
                return Err(Reason::PtxTooNew { isa, known });
            }
        }
        (ImageKind::CUBIN, Some(toolkit))
            if driver < DriverVersion::first_with_toolkit(toolkit) =>
        {
            return Err(Reason::ToolkitTooNew(toolkit));
        }
        _ => {}
    }
    if rules.chooser == Chooser::Driver
        && image.is_zstd_entry()
        && driver < DriverVersion::FIRST_WITH_ZSTD
    {
        return Err(Reason::Zstd);
    }
    Ok(())
}

/// The one image that NVIDIA's driver tries, out of the `fitting` ones, which are sorted best first.
///
/// The driver ignores versions. Of several images with the best target it takes the first, unless
/// they are PTX for exactly this GPU, in which case it takes the last.
pub(super) fn drivers_pick(
    images: &[impl Selectable],
    fitting: &[(Reverse<Rank>, usize)],
    cuda: &Cuda,
) -> Option<usize> {
    let &(Reverse(top), best) = fitting.first()?;
    let equals = fitting
        .iter()
        .filter(|(Reverse(rank), _)| (rank.tier, rank.sm) == (top.tier, top.sm))
        .map(|&(_, index)| index);
    if images[best].info().kind == ImageKind::PTX && top.sm == Some((cuda.gpu, Suffix::Plain)) {
        equals.max()
    } else {
        equals.min()
    }
}
