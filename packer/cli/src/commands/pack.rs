use std::ffi::{OsStr, OsString};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use kernpack_packer::manifest::{self, Manifest};
use kernpack_packer::{Error, Input, Packer, Result, Summary};
use serde_json::{Value, json};

use crate::json;
use crate::options::{self, LevelName};
use crate::terminal::{Status, Terminal, progress_bar, step_bar};

/// Pack sources, cubins, PTX, fatbins, libraries, folders and other packs into one pack
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernpack pack saxpy.cu --arch '7.5 8.0 9.0+PTX' -o kernels.kpk -- -O3
  kernpack pack saxpy.sm_80.cubin saxpy.sm_90.cubin saxpy.compute_80.ptx -o kernels.kpk
  kernpack pack attention=build/libattn.so --gpus 'A100 H100' --level max -o attention.kpk")]
pub(crate) struct Args {
    /// Files and folders, or a manifest. NAME=PATH names the module of one [default: kernpack.toml]
    #[arg(value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// The pack to write [default: the manifest's]
    #[arg(short, long, value_name = "OUT.kpk")]
    output: Option<PathBuf>,
    /// How hard to work at making it small [default: the manifest's, or default]
    #[arg(long, value_enum, ignore_case = true)]
    level: Option<LevelName>,
    /// The module's name, in place of each file's
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// Store a value with each image
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    meta: Vec<(String, String)>,
    /// Keep only the images that these GPUs could get
    #[arg(long, value_name = "LIST", alias = "gpu")]
    gpus: Vec<String>,
    /// Compile sources and PTX for these targets, as in '7.5 8.0 9.0+PTX'
    #[arg(long, value_name = "LIST", help_heading = "Compiling")]
    arch: Vec<String>,
    /// For the CMake function: the targets, unless a manifest has its own
    #[arg(long, hide = true)]
    default_arch: Option<String>,
    /// Use only these CUDA toolkits, each target from the first that builds it
    #[arg(long, value_name = "FOLDER", help_heading = "Compiling")]
    toolkit: Vec<PathBuf>,
    /// How many compilers to run at once [default: one for each core]
    #[arg(short, long, value_name = "N", help_heading = "Compiling")]
    jobs: Option<NonZero<usize>>,
    /// Write the inputs and their headers as a rule for Make or Ninja
    #[arg(long, value_name = "FILE", help_heading = "Compiling")]
    depfile: Option<PathBuf>,
    /// Flags for nvcc
    #[arg(last = true, value_name = "FLAGS", help_heading = "Compiling")]
    flags: Vec<String>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let (mut packer, path) = self.inputs_and_output()?;
        if let Some(level) = self.level {
            packer = packer.level(level.into());
        }
        if !self.arch.is_empty() {
            packer = packer.arch(&self.arch.join(","))?;
        }
        if let Some(list) = &self.default_arch {
            packer = packer.default_arch(list)?;
        }
        if !self.gpus.is_empty() {
            packer = packer.gpus(&self.gpus.join(","))?;
        }
        let summary = packer
            .flags(&self.flags)
            .toolkits(self.toolkit)
            .jobs(self.jobs)
            .compile_progress(step_bar("compiling"))
            .progress(progress_bar("packing"))
            .write(&path)?;
        if let Some(depfile) = &self.depfile {
            summary.write_depfile(depfile, &path)?;
        }
        out.warnings(summary.warnings());
        if self.json {
            out.json(to_json(&path, &summary));
        } else {
            out.line(format_args!("{}: {summary}", path.display()));
        }
        Ok(Status::Yes)
    }

    fn inputs_and_output(&self) -> Result<(Packer, PathBuf)> {
        let words = self.inputs.iter().map(Path::new);
        let (manifests, others): (Vec<_>, Vec<_>) = words.partition(|it| manifest::is_manifest(it));
        let manifest = match manifests[..] {
            [] if others.is_empty() => Some(options::manifest_here("the inputs")?),
            [] => None,
            [path] => Some(Manifest::read(path)?),
            _ => return Err(Error::usage("give one manifest at a time")),
        };
        if others.is_empty() && self.module.is_some() {
            return Err(Error::usage(
                "`--module` does not rename a manifest's modules",
            ));
        }
        let output = match (&self.output, &manifest) {
            (Some(path), _) => path.clone(),
            (None, Some(manifest)) => manifest.prepare_output()?,
            (None, None) => {
                return Err(Error::usage(
                    "name the pack to write, with `--output OUT.kpk`",
                ));
            }
        };
        let packer = manifest.map(|manifest| manifest.packer(|input| self.with_meta(input)));
        let mut packer = packer.transpose()?.unwrap_or_default();
        for word in others {
            packer = packer.input(self.with_meta(self.input(word.as_os_str())));
        }
        Ok((packer, output))
    }

    fn input(&self, word: &OsStr) -> Input {
        // A file that has `=` in its own name is taken as it is.
        let named = word.to_str().and_then(|word| word.split_once('='));
        match (named.filter(|_| !Path::new(word).exists()), &self.module) {
            (Some((name, path)), _) => Input::path(path).module(name),
            (None, Some(name)) => Input::path(word).module(name),
            (None, None) => Input::path(word),
        }
    }

    fn with_meta(&self, mut input: Input) -> Input {
        for (key, value) in &self.meta {
            input = input.metadata(key, value);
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
    })
}
