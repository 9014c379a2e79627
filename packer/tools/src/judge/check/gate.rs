//! Holding one library to the requirements.

use std::collections::{BTreeSet, HashMap};
use std::ptr;

use kernpack_core::coverage::{Coverage, Reach};
use kernpack_core::text::{printable, some_of};
use kernpack_formats::gpus::{DriverVersion, Gpu, nvidia};
use kernpack_formats::select::Platform;

use super::baseline::{Baseline, Expected, Modules};
use super::lack::{Lack, Lacking, Standard};
use super::miss::{Blame, Miss, MissCause, Shortfall};
use super::rows::{CheckedLibrary, Subject};
use super::specialised::{are_specialised, targets_of};
use crate::judge::label::is_specific;
use crate::judge::lowest_driver::{Cause, LowestDriver};
use crate::judge::requirements::{RequiredGpu, Requirements};

/// One library on its way through `check`.
pub(super) struct Gate<'a, 'b> {
    pub(super) subject: Subject<'a>,
    pub(super) required: &'b Requirements,
    pub(super) baseline: &'b Baseline,
    /// What the baseline calls the library.
    pub(super) name_in_baseline: &'b str,
    /// The required GPUs that get code from some library of the input.
    pub(super) served_gpus: &'b BTreeSet<Gpu>,
}

/// What has become of one library.
pub(super) struct Judged<'a> {
    pub(super) table: CheckedLibrary<'a>,
    pub(super) findings: Findings<'a>,
}

#[derive(Default)]
pub(super) struct Findings<'a> {
    pub(super) misses: Vec<Miss<'a>>,
    /// The GPUs that the library was held to.
    pub(super) gpus: Vec<Gpu>,
    /// For each required GPU, what a baseline would have to record.
    pub(super) to_record: Vec<(Gpu, Expected)>,
}

impl<'a> Gate<'a, '_> {
    pub(super) fn judge(&self) -> Judged<'a> {
        let (subject, required) = (&self.subject, self.required);
        let modules = &subject.library.modules;
        let newest = match &required.gpus {
            Some(gpus) => {
                let all = gpus.iter().map(|own| Coverage::of(modules, &own.gpu, None));
                all.filter(Coverage::applies).collect()
            }
            None => Coverage::survey(modules, None),
        };
        let mut findings = Findings::default();
        findings.misses.extend(self.refused_ptx());
        let demands = Vec::from_iter(newest.iter().map(|row| self.demand(row, &newest)));
        for (row, demand) in newest.iter().zip(&demands) {
            if let Some(demand) = demand {
                findings.gpus.push(row.gpu.clone());
                self.judge_build(row, demand, &mut findings);
            }
        }

        let mut rows = Vec::new();
        for &driver in &required.drivers {
            let mut is_used = false;
            for (newest, demand) in newest.iter().zip(&demands) {
                let row = Coverage::of(modules, &newest.gpu, Some(driver));
                if let Some(demand) = demand
                    .as_ref()
                    .filter(|_| applies(required, &row.gpu, driver))
                {
                    is_used |= row.platform.cuda().is_some() && newest.reach() != Reach::None;
                    findings
                        .misses
                        .extend(self.judge_driver(&row, newest, demand));
                }
                rows.push(subject.row(&row, newest));
            }
            let has_nvidia_code = newest.iter().any(|row| row.platform.cuda().is_some());
            findings.misses.extend(match is_used {
                true => self.judge_cuda_library(driver),
                false if has_nvidia_code && required.gpus.is_none() => {
                    let message =
                        format!("{} supports no GPU that it has code for", driver.phrase());
                    Some(
                        Miss::of_library(subject, MissCause::Driver, &message)
                            .on(None, Some(driver)),
                    )
                }
                false => None,
            });
        }
        if required.drivers.is_empty() {
            rows.extend(newest.iter().map(|row| subject.row(row, row)));
        }

        let lowest = match required.gpus {
            Some(_) => (newest.iter().rev())
                .filter_map(|row| Some((LowestDriver::of(row)?, row.gpu.clone())))
                .max_by_key(|(lowest, _)| (lowest.driver, lowest.cause != Cause::Gpu)),
            None => LowestDriver::of_survey(&newest),
        };
        Judged {
            table: subject.table(rows, lowest),
            findings,
        }
    }

    fn refused_ptx(&self) -> impl Iterator<Item = Miss<'a>> {
        let is_judged = self.required.gpus.is_some() || !self.required.drivers.is_empty();
        let images = self.subject.library.images();
        images
            .filter(move |image| is_judged && image.is_repaired)
            .map(|image| {
                let file = image.place.relative();
                let message = format!(
                    "the driver refuses {} as it is saved; `kernpack pack` repairs it",
                    printable(&file)
                );
                Miss::of_library(&self.subject, MissCause::RefusedPtx, &message)
            })
    }

    /// What is asked of one GPU. Where none are listed, a library is held to those that it was built for.
    fn demand(&self, row: &Coverage<'_>, all: &[Coverage<'_>]) -> Option<RequiredGpu> {
        let required = self.required;
        if let Some(gpus) = &required.gpus {
            return gpus.iter().find(|own| own.gpu == row.gpu).cloned();
        }
        let jit_counts = !required.native || all.iter().all(|row| row.native.is_empty());
        // Tegras have drivers of their own, so PTX alone does not make a library one for them.
        let is_tegra = matches!(row.gpu, Gpu::Nvidia(gpu) if nvidia::is_tegra(gpu));
        let is_built_for =
            !row.native.is_empty() || (jit_counts && !is_tegra && !row.jit.is_empty());
        let has_driver = required.drivers.is_empty()
            || required
                .drivers
                .iter()
                .any(|&driver| applies(required, &row.gpu, driver));
        (required.demand_coverage() && is_built_for && has_driver)
            .then(|| RequiredGpu::plain(row.gpu.clone()))
    }

    fn standard(&self, demand: &RequiredGpu) -> Standard {
        Standard {
            native: self.required.native,
            suffix: demand.suffix,
        }
    }

    /// Finds what is wrong on a GPU under any driver.
    fn judge_build(
        &self,
        newest: &Coverage<'a>,
        demand: &RequiredGpu,
        findings: &mut Findings<'a>,
    ) {
        let (subject, required, gpu) = (&self.subject, self.required, &newest.gpu);
        if let (Some(system), Some(processor)) =
            (&demand.arm_system, subject.host.non_arm_processor)
        {
            let message =
                format!("the file is for {processor}, but {system} comes with an Arm processor");
            findings.misses.push(
                Miss::of_library(subject, MissCause::Processor, &message).on(Some(gpu), None),
            );
        }
        let standard = self.standard(demand);
        let all = standard.lacking(newest);
        let is_library_specialised = self.is_library_specialised(newest, &all);
        let mut lacking = Vec::from_iter(
            all.iter()
                .copied()
                .zip(are_specialised(newest, standard, &all)),
        );
        lacking.retain(|(own, is_specialised)| {
            let is_asked_for = required.gpus.is_some() || own.lack != Lack::Missing;
            is_asked_for && !(required.allow_partial && *is_specialised)
        });

        let source = |own: &Lacking<'_, '_>| subject.sources.of(own.verdict.module);
        let mut expected = Expected::new();
        match (lacking.first(), lacking.last()) {
            (Some((first, _)), Some((last, _)))
                if lacking.len() == newest.total() && first.lack == last.lack =>
            {
                expected.insert((first.lack, Modules::All), 1);
            }
            _ => lacking.iter().for_each(|(own, _)| {
                *expected
                    .entry((own.lack, Modules::of_source(&source(own))))
                    .or_default() += 1;
            }),
        }
        findings.to_record.push((gpu.clone(), expected));

        let mut allowance = self.baseline.allowance(self.name_in_baseline, gpu);
        lacking.retain(|(own, _)| !allowance.spend(own.lack, &source(own)));
        lacking.sort_by_key(|&(own, is_specialised)| (own.lack, is_specialised));
        // With one driver, the message names that driver, as the table does.
        let only_driver = required
            .drivers
            .first()
            .filter(|_| required.drivers.len() == 1);
        let platform = &Platform::named(gpu, only_driver.copied());
        for group in lacking.chunk_by(|a, b| (a.0.lack, a.1) == (b.0.lack, b.1)) {
            let lacking = &Vec::from_iter(group.iter().map(|&(own, _)| own));
            let targets = targets_of(lacking, platform);
            let blame = match group[0].1 || is_library_specialised {
                true if targets.is_empty() => Blame::Specialised("other GPUs".to_owned()),
                true => Blame::Specialised(some_of(targets)),
                false => Blame::Build,
            };
            let total = newest.total();
            findings.misses.extend(
                Shortfall {
                    lacking,
                    total,
                    platform,
                    standard,
                    has_baseline: required.baseline.is_some(),
                }
                .miss(subject, &blame),
            );
        }
    }

    /// Whether a library that gives a GPU nothing looks meant for other GPUs only. It does if all its
    /// targets have a suffix, or if it has a single target and other libraries serve the GPU.
    fn is_library_specialised(&self, newest: &Coverage<'_>, lacking: &[Lacking<'_, '_>]) -> bool {
        let targets = targets_of(lacking, &newest.platform);
        let is_one_of_several = targets.len() == 1 && self.served_gpus.contains(&newest.gpu);
        let is_untried = |own: &Lacking<'_, '_>| {
            own.verdict.choice.is_none() && !own.verdict.module.is_emptied()
        };
        newest.reach() == Reach::None
            && lacking.iter().all(is_untried)
            && (is_one_of_several || targets.into_iter().all(is_specific))
    }

    /// Finds the modules that do worse under one driver than under the newest. Nothing excuses those.
    fn judge_driver(
        &self,
        row: &Coverage<'a>,
        newest: &Coverage<'a>,
        demand: &RequiredGpu,
    ) -> Vec<Miss<'a>> {
        let standard = self.standard(demand);
        let address = |own: &Lacking<'_, '_>| ptr::from_ref(own.verdict.module);
        let under_newest: HashMap<_, _> = (standard.lacking(newest).iter())
            .map(|own| (address(own), own.lack))
            .collect();
        let mut worse = standard.lacking(row);
        worse.retain(|own| {
            under_newest
                .get(&address(own))
                .is_none_or(|&lack| own.lack < lack)
        });
        let (total, platform) = (row.total(), &row.platform);
        let groups = worse.chunk_by(|a, b| a.lack == b.lack);
        let shortfalls = groups.map(|lacking| Shortfall {
            lacking,
            total,
            platform,
            standard,
            has_baseline: false,
        });
        shortfalls
            .filter_map(|own| own.miss(&self.subject, &Blame::Driver))
            .collect()
    }

    fn judge_cuda_library(&self, driver: DriverVersion) -> Option<Miss<'a>> {
        let library = self
            .subject
            .host
            .cuda_library
            .as_ref()
            .filter(|own| own.driver > driver)?;
        let phrase = |driver: DriverVersion| match self.required.gpus.as_deref() {
            Some(
                [
                    RequiredGpu {
                        gpu: Gpu::Nvidia(gpu),
                        ..
                    },
                ],
            ) => driver.phrase_for(*gpu),
            _ => driver.phrase(),
        };
        let (name, needed, given) = (
            printable(&library.name),
            phrase(library.driver),
            phrase(driver),
        );
        let message = format!(
            "{name} needs {needed} or later, whatever the GPU code needs, so {given} is too old"
        );
        Some(
            Miss::of_library(&self.subject, MissCause::CudaLibrary, &message)
                .on(None, Some(driver)),
        )
    }
}

/// Whether a GPU has to work with one of the required drivers.
///
/// It need not if the driver does not support it, unless it is a listed GPU that none of the drivers do.
pub(super) fn applies(required: &Requirements, gpu: &Gpu, driver: DriverVersion) -> bool {
    let is_listed = required.gpus.is_some();
    let supports = |driver| {
        Platform::named(gpu, Some(driver))
            .cuda()
            .is_none_or(|cuda| {
                // Unless it is listed, a GPU that the table lacks is taken to need the newest driver.
                let is_known = nvidia::find(cuda.gpu).is_some();
                cuda.check_support().is_ok()
                    && (is_known || is_listed || driver == DriverVersion::NEWEST)
            })
    };
    supports(driver) || (is_listed && !required.drivers.iter().copied().any(supports))
}
