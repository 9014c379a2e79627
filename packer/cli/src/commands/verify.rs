//! `kernpack verify`.

use std::path::PathBuf;

use kernpack_core::scan::Hashing;
use kernpack_core::text::count;
use kernpack_core::{ErrorKind, Result, machine, read};
use kernpack_tools::judge::source::with_source;
use kernpack_tools::verify::{self, LoadOutcome, VerifiedGpu};

use crate::progress::byte_bar;
use crate::terminal::{Status, Terminal};

/// Decode every image and check it for damage
#[derive(clap::Args)]
#[command(after_help = "Exits 1 on damage, or if a module does not load.

Example:
  kernpack verify kernels.kpk --load")]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// Also load every module on each GPU here, and look up its kernels
    #[arg(long)]
    load: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let contents = read::path(&self.file, Hashing::Eager)?;
        out.warnings(&contents.warnings);
        out.problems = verify::damage(&contents, &byte_bar("decoding"));
        let devices = || match self.load {
            true => machine::devices(),
            false => Ok(Vec::new()),
        };
        let verified = verify::verify(&contents, &out.problems, devices)?;
        if self.json {
            out.json(&verified);
        } else if out.problems.is_empty() {
            let (input, images) = (&contents.place, count(verified.image_count, "image"));
            let modules = count(contents.modules().count(), "module");
            out.line(format_args!("{input}: {modules}, {images}, no damage"));
            verified.gpus.iter().for_each(|gpu| print(gpu, out));
        }
        let only_damage = (out.problems.iter()).all(|problem| problem.kind() == ErrorKind::Damaged);
        Ok(match only_damage && !out.problems.is_empty() {
            true => Status::Damaged,
            false => Status::of(verified.passed),
        })
    }
}

fn print(verified: &VerifiedGpu<'_>, out: &mut Terminal) {
    out.line(&verified.gpu.text);
    for module in &verified.modules {
        let name = with_source(module.module, &module.source);
        match &module.outcome {
            LoadOutcome::Loaded {
                origin,
                kernel_count,
                ..
            } => {
                let origin = origin.to_string().replace('\n', "\n  ");
                let kernels = count(*kernel_count, "kernel");
                out.line(format_args!("  {name}: {kernels} from {origin}"));
            }
            LoadOutcome::NeedsLinking => {
                out.line(format_args!("  {name}: not tried, as it needs linking"))
            }
            LoadOutcome::Failed { error } => out.error(error),
        }
    }
    if verified.modules.is_empty() {
        out.error("no module has code that this GPU could load");
    }
}
