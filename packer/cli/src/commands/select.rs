//! `kernpack select`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use kernpack_core::Result;
use kernpack_core::coverage::gpus;
use kernpack_core::scan::Hashing;
use kernpack_core::text::printable;
use kernpack_formats::gpus::DriverVersion;
use kernpack_formats::select::explain;
use kernpack_tools::devices;
use kernpack_tools::judge::select::{ChosenImage, SelectedPlatform, select};
use kernpack_tools::judge::source::with_source;

use crate::options::{self, Globs};
use crate::terminal::{Status, Terminal};

/// Show which image of each module a GPU gets, and why not the others
#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a module has no image.

Example:
  kernpack select kernels.kpk --gpu 'RTX 5090' --driver 570")]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// The GPU, as 8.6, sm_86, A100 or gfx942, or several [default: this machine's]
    #[arg(long, alias = "gpus")]
    gpu: Vec<String>,
    /// The driver, as 12.4, 550 or 'JetPack 6.2' [default: the newest for the GPU]
    #[arg(long, value_name = "VERSION", value_parser = DriverVersion::parse)]
    driver: Option<DriverVersion>,
    #[command(flatten)]
    globs: Globs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let gpus = options::gpu_list(&self.gpu, gpus::parse_named, out)?;
        let mut contents = options::read(&self.file, Hashing::Eager, out)?;
        options::choose(&mut contents, &self.globs.into(), out)?;
        let platforms = devices::platforms(gpus.as_deref(), self.driver)?;
        let platforms =
            Vec::from_iter(platforms.iter().map(|platform| select(&contents, platform)));
        let status = Status::of(platforms.iter().all(SelectedPlatform::is_served));
        if self.json {
            out.json(BTreeMap::from([("platforms", platforms)]));
        } else {
            platforms.iter().for_each(|platform| print(platform, out));
        }
        Ok(status)
    }
}

fn print(platform: &SelectedPlatform<'_>, out: &mut Terminal) {
    out.line(&platform.text);
    let any_counts = platform.modules.iter().any(|module| module.counts);
    let mut modules_by_name = HashMap::<&str, usize>::new();
    for module in &platform.modules {
        *modules_by_name.entry(module.module).or_default() += 1;
    }
    for module in &platform.modules {
        let mut name = with_source(module.module, &module.source);
        if modules_by_name[module.module] > 1 {
            name += &format!(" in {}", printable(module.library));
        }
        let chosen = match (&module.chosen, module.why_not_needed) {
            (Some(chosen), _) => describe(chosen),
            (None, Some(why)) if any_counts => {
                out.line(format_args!("  {name}: not needed ({why})"));
                continue;
            }
            (None, _) => "no image".to_owned(),
        };
        let others = module.passed_over.iter().map(|other| {
            let label = other.image.label.to_string();
            (printable(&label).into_owned(), other.reason.clone())
        });
        let others = explain(&others.collect::<Vec<_>>()).replace('\n', "\n  ");
        out.line(format_args!("  {name}: {chosen}{others}"));
        if let Some(remedy) = &module.remedy {
            out.line(format_args!("    help: {remedy}"));
        }
    }
}

fn describe(chosen: &ChosenImage) -> String {
    let mut text = chosen.image.label.to_string();
    if chosen.from_link_input {
        text += ", linked at load time from the link input";
    }
    if chosen.jit {
        text += ", compiled by the driver";
    }
    if chosen.uncertain {
        text += ", which is tried but may not run on a Tegra";
    }
    text
}
