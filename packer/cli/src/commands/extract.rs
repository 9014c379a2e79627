use std::path::PathBuf;

use kernpack_formats::gpus::DriverVersion;
use kernpack_packer::Result;
use kernpack_packer::coverage::gpus;
use kernpack_packer::extract::extract;
use kernpack_packer::input::Purpose;
use kernpack_packer::machine::Subject;
use kernpack_packer::text::{count, printable, size};
use serde_json::{Value, json};

use crate::terminal::{Status, Terminal};
use crate::{json, options};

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
    #[arg(long, value_name = "VERSION", value_parser = options::driver, requires = "gpu")]
    driver: Option<DriverVersion>,
    /// Print the files as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let gpus = options::gpu_list(&self.gpu, gpus::parse_each, out)?;
        let subjects = gpus
            .map(|gpus| Subject::all(Some(&gpus), self.driver))
            .transpose()?;
        let contents = options::read(&self.file, Purpose::Images, out)?;
        if contents.libraries.is_empty() {
            return Ok(Status::Failed);
        }
        let done = extract(&contents, &self.output, subjects.as_deref())?;
        out.problems(done.problems);
        if self.json {
            let files = done.files.iter().map(|(path, image)| {
                json::join(json!({"path": path.to_string_lossy()}), json::image(image))
            });
            out.json(
                &json!({"files": files.collect::<Value>(), "problems": out.problem_messages()}),
            );
        } else {
            let bytes = done.files.iter().map(|file| file.1.info.size).sum();
            let (images, folder) = (count(done.files.len(), "image"), self.output.display());
            out.line(format_args!("{folder}: {images}, {}", size(bytes)));
        }
        for (module, subject) in &done.unserved {
            let name = printable(&module.name);
            out.error(format_args!(
                "no image of module `{name}` runs on {subject}"
            ));
        }
        Ok(Status::of(
            done.unserved.is_empty() && !done.files.is_empty(),
        ))
    }
}
