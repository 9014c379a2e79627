use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kernpack_packer::{Input, Packer, Result, Summary};
use serde_json::{Value, json};

use crate::json;
use crate::options::LevelName;
use crate::terminal::{Status, Terminal, progress_bar};

/// Pack cubins, PTX, fatbins, libraries, folders and other packs into one pack
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernpack pack saxpy.sm_80.cubin saxpy.sm_90.cubin saxpy.compute_80.ptx -o kernels.kpk
  kernpack pack attention=build/libattn.so --gpus 'A100 H100' --level max -o attention.kpk")]
pub(crate) struct Args {
    /// Files and folders. NAME=PATH names the module of one
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// The pack to write
    #[arg(short, long, value_name = "OUT.kpk")]
    output: PathBuf,
    /// How hard to work at making it small
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    level: LevelName,
    /// The module's name, in place of each file's
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// Store a value with each image
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    meta: Vec<(String, String)>,
    /// Keep only the images that these GPUs could get
    #[arg(long, value_name = "LIST")]
    gpus: Vec<String>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let mut packer = Packer::new().level(self.level.into());
        if !self.gpus.is_empty() {
            packer = packer.gpus(&self.gpus.join(","))?;
        }
        for word in &self.inputs {
            packer = packer.input(self.input(word));
        }
        let summary = packer
            .progress(progress_bar("packing"))
            .write(&self.output)?;
        out.warnings(summary.warnings());
        if self.json {
            out.json(&to_json(&self.output, &summary));
        } else {
            out.line(format_args!("{}: {summary}", self.output.display()));
        }
        Ok(Status::Yes)
    }

    fn input(&self, word: &OsString) -> Input {
        // A file that has `=` in its own name is taken as it is.
        let named = word.to_str().and_then(|word| word.split_once('='));
        let mut input = match (named.filter(|_| !Path::new(word).exists()), &self.module) {
            (Some((name, path)), _) => Input::path(path).module(name),
            (None, Some(name)) => Input::path(word).module(name),
            (None, None) => Input::path(word),
        };
        for (key, value) in &self.meta {
            input = input.meta(key, value);
        }
        input
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn to_json(path: &Path, summary: &Summary) -> Value {
    json!({
        "output": path.to_string_lossy(),
        "size": summary.size(),
        "images_size": summary.images_size(),
        "image_count": summary.image_count(),
        "modules": summary.modules().collect::<Value>(),
        "gpus": json::overview(summary.overview()),
        "warnings": summary.warnings().collect::<Value>(),
    })
}
