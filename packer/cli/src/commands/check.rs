//! `kernpack check`.

use std::path::{Path, PathBuf};

use kernpack_core::coverage::gpus;
use kernpack_core::library::Contents;
use kernpack_core::manifest::{self, Manifest, Value};
use kernpack_core::scan::Hashing;
use kernpack_core::text::count;
use kernpack_core::tree::output::{self, OutputKind};
use kernpack_core::{Context, Result, error, machine};
use kernpack_formats::gpus::DriverVersion;
use kernpack_tools::devices;
use kernpack_tools::judge::check::{Baseline, check};
use kernpack_tools::judge::requirements::{RequiredGpu, Requirements, parse_size};

use crate::options::{self, Globs};
use crate::page::{Format, Page};
use crate::terminal::{Status, Terminal};
use crate::views;

const BASELINE: OutputKind<'static> = OutputKind {
    name: "a baseline",
    // The file has been read as a baseline, or the command would have ended.
    matches: &|_| true,
};

/// Show which GPUs and drivers a file runs on, and fail if that is not enough
#[derive(clap::Args)]
#[command(after_help = "Exits 1 on a miss. With no policy it only reports.

Example:
  kernpack check dist/mylib.whl --gpus 'T4 A100 H100 future' --driver 535,580 --max-size 100MB
  kernpack check dist/mylib.whl --gpus 'T4 A100 H100' --update-baseline gpu-baseline.toml
  kernpack check dist/mylib.whl --gpus 'T4 A100 H100' --baseline gpu-baseline.toml")]
pub(crate) struct Args {
    /// The file or folder; or a manifest, for its pack and policy [default: kernpack.toml]
    file: Option<PathBuf>,
    /// Require these GPUs; 9.0a also requires that code
    #[arg(long, value_name = "LIST", alias = "gpu")]
    gpus: Vec<String>,
    /// Require these drivers, as 12.4, 550 or 'JetPack 6.2' [default: the newest for each GPU]
    #[arg(long, value_name = "LIST", alias = "drivers")]
    driver: Vec<String>,
    /// Do not count JIT
    #[arg(long)]
    native: bool,
    /// Excuse the modules that look specialised for other GPUs
    #[arg(long)]
    allow_partial: bool,
    /// Excuse the modules that this file expects to fall short
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write or update such a file, so that it excuses what falls short now
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    update_baseline: Option<PathBuf>,
    /// Require that the file is no larger, as 100MB or 1GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    #[command(flatten)]
    globs: Globs,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let of_manifest = |manifest: Manifest| -> Result<_> {
            Ok((
                manifest.output()?,
                Requirements::of_manifest(&manifest, machine::gpus)?,
            ))
        };
        let (file, in_manifest) = match self.file {
            Some(path) if manifest::is_manifest(&path) => of_manifest(Manifest::read(&path)?)?,
            Some(path) => (path, Requirements::default()),
            None => of_manifest(options::manifest_here("a file")?)?,
        };
        let gpu_list = (!self.gpus.is_empty()).then(|| self.gpus.join(","));
        let gpus = (gpu_list.as_ref()).map(|list| RequiredGpu::parse_list(list, machine::gpus));
        let driver_list = self.driver.join(",");
        let drivers = (!self.driver.is_empty()).then(|| DriverVersion::parse_list(&driver_list));
        let in_flags = Requirements {
            gpus: gpus.transpose()?,
            gpu_list,
            drivers: drivers.transpose()?.unwrap_or_default(),
            native: self.native,
            allow_partial: self.allow_partial,
            max_size: self.max_size,
            filter: self.globs.into(),
            baseline: self.baseline.or(self.update_baseline.clone()),
        };
        let mut required = in_flags.or(in_manifest);
        let listed = Vec::from_iter(required.gpus.iter().flatten().map(|own| own.gpu.clone()));
        out.warnings(gpus::warn_of_unknown(&listed));
        if required.drivers.is_empty() {
            let implied = required
                .gpu_list
                .as_deref()
                .and_then(devices::driver_implied_by);
            required.drivers.extend(implied);
        }
        let mut baseline = match &required.baseline {
            Some(_) if required.gpus.is_none() => {
                return Err(error::invalid(
                    "a baseline is for certain GPUs: list them with --gpus",
                ));
            }
            Some(path) if path.exists() || self.update_baseline.is_none() => read_baseline(path)?,
            _ => Baseline::default(),
        };

        let mut contents = options::read(&file, Hashing::Lazy, out)?;
        let left_out = options::choose(&mut contents, &required.filter, out)?;
        if self.update_baseline.is_some()
            && left_out.parts_of_libraries
            && !required.filter.only.is_empty()
        {
            let message = "--update-baseline rewrites whole libraries, so --only cannot choose source files for it";
            return Err(error::invalid(message));
        }
        let mut page = Page::new(&self.format);
        // What is missing from a damaged input is no record of what is meant to be missing.
        let to_update = self
            .update_baseline
            .filter(|_| contents.problems.is_empty());
        let summary =
            to_update.map(|path| update_baseline(&path, &mut baseline, &contents, &required));
        let summary = summary.transpose()?;
        let checked = check(&contents, &required, &baseline);
        if self.format.json {
            out.json(&checked);
        } else {
            views::check::write(&checked, &contents, &required, &mut page);
            summary.into_iter().for_each(|summary| page.line(summary));
            out.line(page);
        }
        Ok(Status::of(checked.passed))
    }
}

fn read_baseline(path: &Path) -> Result<Baseline> {
    let baseline = Value::read(path).and_then(|file| Baseline::parse(&file));
    baseline.help("a baseline is a file that `--update-baseline` has written")
}

/// Brings a baseline and its file up to date, and says what has changed.
fn update_baseline(
    path: &Path,
    baseline: &mut Baseline,
    contents: &Contents,
    required: &Requirements,
) -> Result<String> {
    let updated = check(contents, required, baseline).updated_baseline;
    let (added, dropped) = (
        updated.count_beyond(baseline),
        baseline.count_beyond(&updated),
    );
    if updated != *baseline || !path.exists() {
        output::write(path, BASELINE, updated.to_string().as_bytes())?;
    }
    *baseline = updated;
    Ok(format!(
        "{}: {} added, {dropped} dropped",
        path.display(),
        count(added, "gap")
    ))
}
