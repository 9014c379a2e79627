//! The release gate: which GPUs and drivers an input runs on, and whether that is enough.

use std::ptr;

use kernpack_formats::gpus::{DriverVersion, Gpu, nvidia};
use kernpack_formats::select::{Platform, Reason};
use rayon::prelude::*;

use crate::coverage::{Cause, Coverage, Floor, Verdict};
use crate::input::{Contents, Library};
use crate::text::{self, printable, some_of};

/// What a release must do. The default asks for nothing.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The GPUs that it must run on. Without them, `driver` and `native` apply to the GPUs that
    /// each library was built for.
    pub gpus: Option<Vec<Gpu>>,
    /// The driver that it must run under.
    pub driver: Option<DriverVersion>,
    /// JIT does not count.
    pub native: bool,
    /// It is enough that some modules of each library run.
    pub allow_partial: bool,
    /// The most bytes that the input may have.
    pub max_size: Option<u64>,
    /// Globs that pick the libraries to judge; see [`Contents::only`].
    pub only: Vec<String>,
}

impl Policy {
    /// Whether there is anything to miss.
    pub fn demands_something(&self) -> bool {
        self.gpus.is_some() || self.driver.is_some() || self.native || self.max_size.is_some()
    }
}

/// The result of [`check`].
pub struct Check<'a> {
    /// Each library with what the GPUs get from it.
    pub libraries: Vec<Judged<'a>>,
    /// Where the policy is not met.
    pub misses: Vec<Miss>,
}

/// One library's part of a [`Check`].
pub struct Judged<'a> {
    /// The library.
    pub library: &'a Library,
    /// The policy's GPUs of its vendors, or else all that are worth showing.
    pub gpus: Vec<Coverage<'a>>,
    /// The lowest driver that serves all the policy's GPUs that get code; without those, any GPU.
    pub floor: Option<Floor>,
}

/// One way in which the policy is not met.
pub struct Miss {
    /// The library, unless the miss is the whole input's.
    pub library: Option<String>,
    /// The GPU, unless the miss is about none in particular.
    pub gpu: Option<Gpu>,
    /// What is wrong and what would help.
    pub message: String,
}

/// Judges each library on its own, since a wheel may ship alternatives.
pub fn check<'a>(contents: &'a Contents, policy: &Policy) -> Check<'a> {
    let judge = |library| judge(library, policy);
    let (libraries, misses): (Vec<_>, Vec<_>) = contents.libraries.par_iter().map(judge).unzip();
    let mut misses: Vec<Miss> = misses.into_iter().flatten().collect();

    let whole = |gpu: Option<&Gpu>, message| Miss {
        library: None,
        gpu: gpu.cloned(),
        message,
    };
    let rows = || libraries.iter().flat_map(|judged| &judged.gpus);
    for gpu in policy.gpus.iter().flatten() {
        if !rows().any(|row| row.gpu == *gpu) {
            misses.push(whole(
                Some(gpu),
                format!("no library has code that {gpu} could load"),
            ));
        }
    }
    if policy.gpus.is_none() && (policy.driver.is_some() || policy.native) && rows().count() == 0 {
        misses.push(whole(
            None,
            "no library has code that a GPU could load".to_owned(),
        ));
    }
    if let Some(max) = policy.max_size.filter(|&max| contents.size > max) {
        let (size, over) = (text::size(contents.size), text::size(contents.size - max));
        let message = format!(
            "the size is {size}, which is {over} over {}",
            text::size(max)
        );
        misses.push(whole(None, message));
    }
    Check { libraries, misses }
}

fn judge<'a>(library: &'a Library, policy: &Policy) -> (Judged<'a>, Vec<Miss>) {
    let mut complaints = Vec::new();
    if policy.gpus.is_some() || policy.driver.is_some() {
        complaints.extend(library.images().filter(|it| it.is_repaired).map(|image| {
            let file = printable(&image.file.member);
            let message =
                format!("the driver refuses {file} as it is saved; `kernpack pack` repairs it");
            (None, message)
        }));
    }
    let (gpus, floor) = if let Some(gpus) = &policy.gpus {
        let rows = gpus.iter().map(|gpu| library.coverage(gpu, policy.driver));
        let rows: Vec<_> = rows.filter(Coverage::applies).collect();
        complaints.extend(rows.iter().filter_map(|row| shortfall(row, policy, &[])));
        let floors = gpus
            .iter()
            .filter_map(|gpu| library.coverage(gpu, None).floor());
        (
            rows,
            floors.max_by_key(|it| (it.driver, it.cause != Cause::Gpu)),
        )
    } else {
        let usual = library.survey(None);
        let rows = policy.driver.map(|driver| library.survey(Some(driver)));
        if policy.driver.is_some() || policy.native {
            complaints.extend(against_own_gpus(
                &usual,
                rows.as_ref().unwrap_or(&usual),
                policy,
            ));
        }
        let floor = Floor::lowest(&usual);
        (rows.unwrap_or(usual), floor)
    };
    let misses = complaints.into_iter().map(|(gpu, message)| Miss {
        library: Some(library.name.clone()),
        gpu,
        message: format!("{}: {message}", printable(&library.name)),
    });
    let judged = Judged {
        library,
        gpus,
        floor,
    };
    (judged, misses.collect())
}

/// A [`Miss`] of a library that is not named yet.
type Complaint = (Option<Gpu>, String);

/// Holds a library to the GPUs that it was built for, where the policy names none.
///
/// `usual` is its survey under each GPU's newest driver, and `rows` that under the policy's.
fn against_own_gpus(
    usual: &[Coverage<'_>],
    rows: &[Coverage<'_>],
    policy: &Policy,
) -> Vec<Complaint> {
    let only_native = policy.native && usual.iter().any(|row| !row.native.is_empty());
    let own: Vec<_> = (usual.iter().zip(rows))
        .filter(|(usual, row)| is_built_for(usual, only_native) && is_supported(&row.platform))
        .collect();
    let has_nvidia_code = usual.iter().any(|row| row.platform.cuda().is_some());
    if let Some(driver) = policy.driver.filter(|_| own.is_empty() && has_nvidia_code) {
        let message = format!("{} supports no GPU that it has code for", driver.phrase());
        return vec![(None, message)];
    }
    own.into_iter()
        .filter_map(|(usual, row)| shortfall(row, policy, &usual.missing))
        .collect()
}

/// Whether the GPU gets machine code; or, unless `only_native`, any code.
///
/// Tegras have drivers of their own, and are left out where they get nothing but JIT.
fn is_built_for(row: &Coverage<'_>, only_native: bool) -> bool {
    let is_tegra = matches!(row.gpu, Gpu::Nvidia(gpu) if nvidia::is_tegra(gpu));
    !row.native.is_empty() || !(only_native || is_tegra || row.jit.is_empty())
}

/// A GPU that the table lacks is taken to need the newest driver.
fn is_supported(platform: &Platform) -> bool {
    platform.cuda().is_none_or(|cuda| {
        let is_known = nvidia::find(cuda.gpu).is_some();
        cuda.check_support().is_ok() && (is_known || cuda.driver == DriverVersion::NEWEST)
    })
}

/// Why a GPU's coverage does not meet the policy, apart from the `excused` modules.
fn shortfall(row: &Coverage<'_>, policy: &Policy, excused: &[Verdict<'_>]) -> Option<Complaint> {
    let by_jit = if policy.native { &row.jit[..] } else { &[] };
    let lacking: Vec<_> = row
        .missing
        .iter()
        .chain(by_jit)
        .filter(|it| !excused.iter().any(|other| ptr::eq(other.module, it.module)))
        .collect();
    let (first, platform) = (lacking.first()?, &row.platform);
    let served = row.total() - row.missing.len() - by_jit.len();
    let what = if policy.native { "native code" } else { "code" };
    let why = match first.choice {
        Some(choice) if choice.uncertain => {
            format!("the {} is not certain to run on a Tegra", choice.image.info)
        }
        Some(choice) => format!(
            "the {} needs JIT, which --native does not count",
            choice.image.info
        ),
        None => {
            let is_near = |reason: &Reason| {
                reason.needed_driver().is_some() || matches!(reason, Reason::GpuTooOld(_))
            };
            let near = first.passed_over.iter().filter(|it| is_near(&it.1));
            match near.min_by_key(|it| it.1.needed_driver()) {
                Some((image, reason)) => format!("the {} {reason}", image.info),
                None => first.remedy(platform),
            }
        }
    };
    let message = if served == 0 {
        format!("no {what} for {platform}: {why}")
    } else if policy.allow_partial {
        return None;
    } else {
        format!(
            "partial coverage of {platform}, which is a miss without --allow-partial: no {what} in \
             {} of {} modules ({}); {why}",
            lacking.len(),
            row.total(),
            some_of(lacking.iter().map(|verdict| &verdict.module.name)),
        )
    };
    Some((Some(row.gpu.clone()), message))
}
