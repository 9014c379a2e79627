//! `kernpack diff`.

use std::path::PathBuf;

use kernpack_core::Result;
use kernpack_core::coverage::gpus;
use kernpack_core::read::download;
use kernpack_core::scan::Hashing;
use kernpack_formats::gpus::DriverVersion;
use kernpack_tools::judge::diff::{Promise, Release, diff};

use crate::page::{Format, Page};
use crate::terminal::{Status, Terminal};
use crate::{options, views};

/// Compare two releases: GPUs, lowest driver, sizes and kernels
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernpack diff mylib-1.0.whl mylib-1.1.whl --fail-on-loss --gpus 'A100 H100 B200'")]
pub(crate) struct Args {
    /// The earlier file or folder
    old: PathBuf,
    /// The later one
    new: PathBuf,
    /// Exit 1 if a module loses a GPU or its `a` or `f` code, or a GPU needs a newer driver
    #[arg(long)]
    fail_on_loss: bool,
    /// Count only losses on these GPUs
    #[arg(long, value_name = "LIST", alias = "gpu")]
    gpus: Vec<String>,
    /// Accept that the lowest driver rises as far as this one
    #[arg(long, value_name = "VERSION", value_parser = DriverVersion::parse)]
    driver: Option<DriverVersion>,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let promise = Promise {
            gpus: options::gpu_list(&self.gpus, gpus::parse_served, out)?,
            driver: self.driver,
        };
        let old = options::read(&self.old, Hashing::Lazy, out)?;
        let new = options::read(&self.new, Hashing::Lazy, out)?;
        let old = Release::new(&old, download::measure(&old)?);
        let new = Release::new(&new, download::measure(&new)?);
        let diff = diff(&old, &new, &promise, &mut out.problems);
        if self.format.json {
            out.json(&diff);
        } else {
            let mut page = Page::new(&self.format);
            views::diff::write(&diff, &promise, &mut page);
            out.line(page);
        }
        Ok(Status::of(!(self.fail_on_loss && diff.loss)))
    }
}
