//! `kernpack extract`.

use std::path::PathBuf;

use kernpack_core::Result;
use kernpack_core::coverage::gpus;
use kernpack_core::scan::Hashing;
use kernpack_core::text::{count, size};
use kernpack_formats::gpus::DriverVersion;
use kernpack_tools::devices;
use kernpack_tools::extract::extract;
use kernpack_tools::judge::source::quoted_with_source;

use crate::options;
use crate::terminal::{Status, Terminal};

/// Write each image to a file, as MODULE.TARGET.KIND
#[derive(clap::Args)]
#[command(after_help = "With --gpu, exits 1 if a module has no image.

Example:
  kernpack extract libmylib.so -o images --gpu H100")]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Only the images that this GPU gets
    #[arg(long, alias = "gpus")]
    gpu: Vec<String>,
    /// That GPU's driver [default: the newest for it]
    #[arg(long, value_name = "VERSION", value_parser = DriverVersion::parse, requires = "gpu")]
    driver: Option<DriverVersion>,
    /// Print the files as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let gpus = options::gpu_list(&self.gpu, gpus::parse_named, out)?;
        let platforms = gpus
            .map(|gpus| devices::platforms(Some(&gpus), self.driver))
            .transpose()?;
        let contents = options::read(&self.file, Hashing::Eager, out)?;
        let mut extracted = extract(&contents, &self.output, platforms.as_deref())?;
        out.problems.append(&mut extracted.problems);
        let (files, missing) = (&extracted.files, &extracted.missing);
        if self.json {
            out.json_with_output(&self.output, &extracted);
        } else if !contents.libraries.is_empty() {
            let bytes = files.iter().map(|file| file.image.size).sum();
            let (images, folder) = (count(files.len(), "image"), self.output.display());
            out.line(format_args!("{folder}: {images}, {}", size(bytes)));
        }
        for missing in missing {
            let (name, platform) = (
                quoted_with_source(missing.module, &missing.source),
                missing.platform,
            );
            out.error(format!("no image of module {name} runs on {platform}"));
        }
        Ok(Status::of(missing.is_empty() && !files.is_empty()))
    }
}
