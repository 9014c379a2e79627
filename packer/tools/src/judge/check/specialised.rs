//! Telling a module that is meant for other GPUs from a library that was not built for this one.
//!
//! No file records a module's purpose. So the modules that a GPU lacks are grouped by their targets, and
//! a group counts as specialised if enough of the other modules show that the GPU was built for too.
//! `docs/pipelines.md` states the rule.

use std::collections::{BTreeMap, BTreeSet};

use kernpack_core::coverage::{Coverage, Verdict};
use kernpack_core::library::Module;
use kernpack_formats::gpus::Gpu;
use kernpack_formats::select::Platform;
use kernpack_formats::target::Gfx;
use kernpack_formats::{ImageKind, Target};

use super::lack::{Lack, Lacking, Standard};
use crate::judge::label::is_specific;

/// One module that shows that the GPU was built for excuses this many specialised ones. On an A100,
/// cuSPARSELt 0.8 has 160 modules for sm_100f alone, and 36 that load.
const EXCUSED_PER_WITNESS: usize = 5;
/// However their targets differ, a GPU may lack at most this many modules for each one that it gets.
const EXCUSED_PER_SERVED: usize = 10;
/// A GPU that gets this many times as many modules as it lacks was built for, whatever their targets.
const CLEAR_MAJORITY: usize = 2;
/// From this major version on, libraries build one target for a whole family of GPUs.
const FIRST_MAJOR_WITH_FAMILIES: u16 = 10;

/// The kinds and targets of the images that a module could be loaded from.
type Shape<'a> = BTreeSet<(ImageKind, &'a Target)>;

/// The modules of one shape that the GPU gets.
struct Served<'a> {
    example: &'a Verdict<'a>,
    count: usize,
}

/// For each lacking module, whether it looks specialised for other GPUs.
pub(super) fn are_specialised(
    coverage: &Coverage<'_>,
    standard: Standard,
    lacking: &[Lacking<'_, '_>],
) -> Vec<bool> {
    let shape = |verdict| shape_of(verdict, &coverage.platform);
    let mut served: BTreeMap<Shape<'_>, Served<'_>> = BTreeMap::new();
    for example in coverage
        .served()
        .filter(|verdict| standard.lack_of(verdict).is_none())
    {
        served
            .entry(shape(example))
            .or_insert(Served { example, count: 0 })
            .count += 1;
    }
    let served_count = coverage.total() - lacking.len();
    if lacking.len() > EXCUSED_PER_SERVED * served_count {
        return vec![false; lacking.len()];
    }
    // Old PTX runs on GPUs that nobody built for. Alone, it counts only beside code that is plainly for others.
    let is_majority = |shape: &Shape<'_>| {
        served_count >= CLEAR_MAJORITY * lacking.len()
            && (!coverage.native.is_empty() || shape.iter().any(|(_, target)| is_specific(target)))
    };

    let shapes = Vec::from_iter(lacking.iter().map(|own| shape(own.verdict)));
    let mut counts: BTreeMap<&Shape<'_>, usize> = BTreeMap::new();
    for shape in &shapes {
        *counts.entry(shape).or_default() += 1;
    }
    counts.retain(|shape, count| {
        let witnesses = served
            .iter()
            .filter(|(own, group)| is_witness(coverage, own, group, shape));
        is_majority(shape)
            || EXCUSED_PER_WITNESS * witnesses.map(|(_, group)| group.count).sum::<usize>()
                >= *count
    });
    let is_specialised = |(own, shape): (&Lacking<'_, '_>, _)| {
        // A module is meant for this GPU too if its code only needs a newer driver, or lacks a suffix.
        let fits =
            (own.verdict.passed_over.iter()).any(|(_, reason)| reason.needed_driver().is_some());
        !fits && own.lack != Lack::Plain && counts.contains_key(shape)
    };
    lacking.iter().zip(&shapes).map(is_specialised).collect()
}

/// Whether modules that the GPU gets show that it was built for, beside the GPUs of a `lacking` shape.
fn is_witness(
    coverage: &Coverage<'_>,
    shape: &Shape<'_>,
    group: &Served<'_>,
    lacking: &Shape<'_>,
) -> bool {
    let is_native = group.example.served().is_some_and(|choice| !choice.jit);
    // A module without targets is one that `slim` has emptied. If `slim` has kept machine code for this
    // GPU in other modules, the GPU was among those that it slimmed for.
    if lacking.is_empty() {
        return is_native;
    }
    let is_specific = lacking.iter().any(|(_, target)| is_specific(target));
    let has_all_targets = (lacking.iter())
        .all(|(_, wanted)| shape.iter().any(|(_, own)| is_same_family(own, wanted)));
    let serves = |gpu: Gpu| {
        let platform = Platform::named(&gpu, None);
        (Verdict::of(coverage.modules, group.example.module, &platform).served()).is_some()
    };
    let is_alternative = || {
        !lacking
            .iter()
            .filter_map(|(_, target)| gpu_of(target))
            .any(serves)
    };
    (is_specific && is_native) || has_all_targets || is_alternative()
}

fn shape_of<'a>(verdict: &Verdict<'a>, platform: &Platform) -> Shape<'a> {
    let module: &'a Module = verdict.module;
    let infos = module.images.iter().map(|image| &image.info);
    let loadable =
        infos.filter(|info| platform.api.takes(info) && (module.rules.linking || !info.link_input));
    loadable.map(|info| (info.kind, &info.target)).collect()
}

/// The targets of some modules, each once.
pub(super) fn targets_of<'a>(
    lacking: &[Lacking<'a, '_>],
    platform: &Platform,
) -> BTreeSet<&'a Target> {
    let shapes = lacking
        .iter()
        .flat_map(|own| shape_of(own.verdict, platform));
    shapes.map(|(_, target)| target).collect()
}

fn gpu_of(target: &Target) -> Option<Gpu> {
    let nvidia = target.compute_capability().map(Gpu::Nvidia);
    nvidia.or_else(|| Gfx::of(target).cloned().map(Gpu::Amd))
}

fn is_same_family(a: &Target, b: &Target) -> bool {
    match (a.compute_capability(), b.compute_capability()) {
        (Some(a), Some(b)) => {
            a == b || (a.major() == b.major() && a.major() >= FIRST_MAJOR_WITH_FAMILIES)
        }
        _ => a == b,
    }
}
