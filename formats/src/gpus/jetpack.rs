//! The table of JetPack, the software of NVIDIA's Jetson computers, which includes their driver.

use std::ops::RangeInclusive;

use crate::Version;
use crate::target::{ComputeCapability, Sm};

/// The releases of JetPack that share a version of CUDA.
struct Releases {
    versions: RangeInclusive<Version>,
    cuda: Version,
    /// The numbers of the targets that they run on.
    targets: &'static [u16],
}

type Pair = (u16, u16);

const fn releases(first: Pair, last: Pair, cuda: Pair, targets: &'static [u16]) -> Releases {
    Releases {
        versions: Version::new(first.0, first.1)..=Version::new(last.0, last.1),
        cuda: Version::new(cuda.0, cuda.1),
        targets,
    }
}

const RELEASES: [Releases; 7] = [
    releases((4, 0), (4, 3), (10, 0), &[53, 62, 72]),
    releases((4, 4), (4, 6), (10, 2), &[53, 62, 72]),
    releases((5, 0), (5, 1), (11, 4), &[72, 87]),
    releases((6, 0), (6, 0), (12, 2), &[87]),
    releases((6, 1), (6, 2), (12, 6), &[87]),
    releases((7, 0), (7, 1), (13, 0), &[110]),
    releases((7, 2), (7, 2), (13, 2), &[87, 110]),
];

fn releases_for(gpu: ComputeCapability) -> impl Iterator<Item = &'static Releases> {
    let target = Sm::plain(gpu).number;
    (RELEASES.iter()).filter(move |releases| releases.targets.contains(&target))
}

/// Whether this GPU gets its driver from JetPack.
pub fn is_jetson(gpu: ComputeCapability) -> bool {
    releases_for(gpu).next().is_some()
}

/// The version of CUDA that a release of JetPack comes with.
pub(super) fn cuda_of(jetpack: Version) -> Option<Version> {
    let releases = RELEASES.iter().find(|own| own.versions.contains(&jetpack));
    releases.map(|releases| releases.cuda)
}

/// The first JetPack for this GPU that comes with at least this version of CUDA.
pub(super) fn first_with(gpu: ComputeCapability, cuda: Version) -> Option<Version> {
    let releases = releases_for(gpu).find(|releases| releases.cuda >= cuda);
    releases.map(|releases| *releases.versions.start())
}
