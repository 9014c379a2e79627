//! What some GPUs get from one library, whatever is required of it.

use kernpack_core::coverage::{Coverage, Gets, Reach};
use kernpack_core::library::{HostNeeds, Library};
use kernpack_formats::gpus::{DriverVersion, Gpu};
use serde::Serialize;

use crate::judge::label::{ImageLabel, driver_of};
use crate::judge::lowest_driver::LowestDriver;
use crate::judge::source::Sources;

/// What some GPUs get from one library: a table of `check`, or a row of a report's matrix.
#[derive(Serialize)]
pub struct CheckedLibrary<'a> {
    pub library: &'a str,
    pub size: u64,
    #[serde(skip)]
    pub module_count: usize,
    /// The processor that its file was built for, unless that is one of Arm's.
    #[serde(skip)]
    pub non_arm_processor: Option<&'static str>,
    /// The oldest driver that serves all the required GPUs; if none are required, any one GPU.
    pub lowest_driver: Option<LowestDriver>,
    /// The GPU whose lowest driver that is.
    pub lowest_driver_gpu: Option<Gpu>,
    /// The required GPUs of the vendors that it has code for, or else all that are worth showing.
    /// With several drivers, they are repeated for each, and the newest driver comes last.
    pub gpus: Vec<CheckedGpu<'a>>,
}

/// What one GPU gets from one library.
#[derive(Serialize)]
pub struct CheckedGpu<'a> {
    pub gpu: Gpu,
    /// The driver that it was checked with, if that is NVIDIA's.
    pub driver: Option<String>,
    pub coverage: Reach,
    #[serde(skip)]
    pub gets: Gets,
    pub native_modules: usize,
    pub jit_modules: usize,
    pub missing_modules: Vec<&'a str>,
    /// The source of each missing module.
    pub missing_sources: Vec<String>,
    /// Each kind and target that it gets.
    pub images: Vec<ImageLabel>,
    /// This does not depend on the driver that it was checked with.
    pub lowest_driver: Option<LowestDriver>,
    /// The oldest driver that takes its cubins, if older ones fall back on PTX.
    #[serde(skip)]
    pub jit_before: Option<DriverVersion>,
}

/// A library, with what is worked out once for all GPUs.
pub(in crate::judge) struct Subject<'a> {
    pub(super) library: &'a Library,
    pub(super) host: HostNeeds,
    pub(super) sources: Sources<'a>,
}

impl<'a> Subject<'a> {
    pub(in crate::judge) fn new(library: &'a Library) -> Self {
        Self {
            library,
            host: library.host_needs(),
            sources: Sources::new(&library.modules),
        }
    }

    /// The table of these rows, with the lowest driver of one of their GPUs.
    pub(in crate::judge) fn table(
        &self,
        gpus: Vec<CheckedGpu<'a>>,
        lowest: Option<(LowestDriver, Gpu)>,
    ) -> CheckedLibrary<'a> {
        let (lowest_driver, lowest_driver_gpu) = lowest.unzip();
        CheckedLibrary {
            library: &self.library.name,
            size: self.library.size,
            module_count: self.library.modules.len(),
            non_arm_processor: self.host.non_arm_processor,
            lowest_driver: lowest_driver.map(|lowest| lowest.with_host(&self.host)),
            lowest_driver_gpu,
            gpus,
        }
    }

    /// The row of a GPU, given its coverage under some driver, and under its newest.
    pub(in crate::judge) fn row(
        &self,
        coverage: &Coverage<'a>,
        newest: &Coverage<'a>,
    ) -> CheckedGpu<'a> {
        let lowest_driver = LowestDriver::of(newest).map(|lowest| lowest.with_host(&self.host));
        let without_jit = LowestDriver::without_jit(newest).map(|lowest| lowest.driver);
        let missing = coverage.missing.iter().map(|verdict| verdict.module);
        CheckedGpu {
            gpu: coverage.gpu.clone(),
            driver: driver_of(&coverage.platform),
            coverage: coverage.reach(),
            gets: coverage.gets(),
            native_modules: coverage.native.len(),
            jit_modules: coverage.jit.len(),
            missing_modules: missing.clone().map(|module| module.name.as_str()).collect(),
            missing_sources: missing.map(|module| self.sources.of(module)).collect(),
            images: coverage.images().into_iter().map(Into::into).collect(),
            lowest_driver,
            jit_before: without_jit
                .filter(|&driver| lowest_driver.is_some_and(|lowest| driver > lowest.driver)),
        }
    }
}

impl CheckedGpu<'_> {
    pub fn total_modules(&self) -> usize {
        self.native_modules + self.jit_modules + self.missing_modules.len()
    }
}
