//! The release gate: which GPUs and drivers an input runs on, and whether that is enough.

use kernpack_formats::gpus::{DriverVersion, Gpu, nvidia};
use kernpack_formats::select::Reason;
use rayon::prelude::*;

use crate::coverage::{Coverage, Floor, Verdict};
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
    /// The lowest driver with which it is of use.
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
    let miss = |gpu: Option<&Gpu>, message: String| Miss {
        library: Some(library.name.clone()),
        gpu: gpu.cloned(),
        message: format!("{}: {message}", printable(&library.name)),
    };
    let mut misses = Vec::new();
    if policy.gpus.is_some() || policy.driver.is_some() {
        misses.extend(library.images().filter(|it| it.is_repaired).map(|image| {
            let file = printable(&image.file.member);
            miss(
                None,
                format!("the driver refuses {file} as it is saved; `kernpack pack` repairs it"),
            )
        }));
    }
    let gpus = if let Some(gpus) = &policy.gpus {
        let rows = gpus.iter().map(|gpu| library.coverage(gpu, policy.driver));
        let rows: Vec<_> = rows.filter(Coverage::applies).collect();
        for row in &rows {
            let message = shortfall(row, policy, |_| true);
            misses.extend(message.map(|message| miss(Some(&row.gpu), message)));
        }
        rows
    } else {
        if policy.driver.is_some() || policy.native {
            let built_for = built_for(library, policy.native);
            let supported = built_for
                .iter()
                .filter(|it| supports(policy.driver, &it.gpu));
            for usual in supported.clone() {
                let row = library.coverage(&usual.gpu, policy.driver);
                let is_expected = |it: &Verdict<'_>| {
                    !usual
                        .missing
                        .iter()
                        .any(|other| std::ptr::eq(other.module, it.module))
                };
                let message = shortfall(&row, policy, is_expected);
                misses.extend(message.map(|message| miss(Some(&row.gpu), message)));
            }
            if let Some(driver) = policy.driver.filter(|_| supported.count() == 0)
                && library
                    .survey(None)
                    .iter()
                    .any(|it| it.platform.cuda().is_some())
            {
                let message = format!("{} supports no GPU that it has code for", driver.phrase());
                misses.push(miss(None, message));
            }
        }
        library.survey(policy.driver)
    };
    let floor = library.floor();
    (
        Judged {
            library,
            gpus,
            floor,
        },
        misses,
    )
}

/// The GPUs that the library covers; with `native`, those that it has machine code for, if any.
///
/// Tegras have drivers of their own, and are left out where they get nothing but JIT.
fn built_for(library: &Library, native: bool) -> Vec<Coverage<'_>> {
    let mut survey = library.survey(None);
    let only_native = native && survey.iter().any(|row| !row.native.is_empty());
    survey.retain(|row| {
        let is_tegra = matches!(row.gpu, Gpu::Nvidia(gpu) if nvidia::is_tegra(gpu));
        !row.native.is_empty() || !(only_native || is_tegra || row.jit.is_empty())
    });
    survey
}

fn supports(driver: Option<DriverVersion>, gpu: &Gpu) -> bool {
    let (Some(driver), Gpu::Nvidia(gpu)) = (driver, gpu) else {
        return true;
    };
    match nvidia::find(*gpu) {
        Some(known) => {
            known.first_driver <= driver && known.last_driver.is_none_or(|it| driver <= it)
        }
        None => driver == DriverVersion::NEWEST,
    }
}

/// Why a GPU's coverage of the modules that are `expected` does not meet the policy.
fn shortfall(
    row: &Coverage<'_>,
    policy: &Policy,
    expected: impl Fn(&Verdict<'_>) -> bool,
) -> Option<String> {
    let by_jit = if policy.native { &row.jit[..] } else { &[] };
    let lacking: Vec<_> = row
        .missing
        .iter()
        .chain(by_jit)
        .filter(|it| expected(it))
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
    if served == 0 {
        return Some(format!("no {what} for {platform}: {why}"));
    }
    (!policy.allow_partial).then(|| {
        format!(
            "partial coverage of {platform}, which is a miss without --allow-partial: no {what} in \
             {} of {} modules ({}); {why}",
            lacking.len(),
            row.total(),
            some_of(lacking.iter().map(|verdict| &verdict.module.name)),
        )
    })
}
