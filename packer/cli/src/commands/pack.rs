//! `kernpack pack`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use kernpack_core::manifest::{self, Manifest};
use kernpack_core::tree::output;
use kernpack_core::{Result, error};
use kernpack_packer::{Input, Packer};
use kernpack_tools::judge::requirements::Requirements;

use crate::cmake;
use crate::options::{self, LevelName};
use crate::progress::{byte_bar, step_bar};
use crate::terminal::{Status, Terminal};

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
    #[command(flatten)]
    cmake: cmake::Args,
    /// Use only these CUDA toolkits, each target from the first that builds it
    #[arg(long, value_name = "FOLDER", help_heading = "Compiling")]
    toolkit: Vec<PathBuf>,
    /// How many compilers to run at once [default: Make's job slots, else one for each core]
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
        let words = self.inputs.iter().map(Path::new);
        let (manifests, inputs): (Vec<_>, Vec<_>) =
            words.partition(|path| manifest::is_manifest(path));
        let manifest = match manifests[..] {
            [] if inputs.is_empty() => Some(options::manifest_here("the inputs")?),
            [] => None,
            [path] => Some(Manifest::read(path)?),
            _ => return Err(error::invalid("give one manifest at a time")),
        };
        if inputs.is_empty() && self.module.is_some() {
            return Err(error::invalid(
                "`--module` does not rename a manifest's modules",
            ));
        }
        let mut packer = Packer::new();
        if let Some(manifest) = &manifest {
            // A mistake in `[check]` should show now, and not at the release. That needs no GPU.
            Requirements::of_manifest(manifest, || Ok(Vec::new()))?;
            packer = Packer::from_manifest(&manifest.path)?;
        }
        let path = self.output_path(manifest.as_ref())?;
        let from_cmake = self.cmake.read()?;
        for (position, word) in self.inputs.iter().enumerate() {
            if !manifest::is_manifest(word.as_ref()) {
                packer = packer.input(from_cmake.apply_to_input(position, self.input(word))?);
            }
        }
        let packer = from_cmake.apply(packer)?;

        let summary = self.with_settings(packer)?.write(&path)?;
        if let Some(depfile) = &self.depfile {
            summary.write_depfile(depfile, &path)?;
        }
        out.warnings(summary.warnings());
        if self.json {
            out.json_with_output(&path, &summary);
        } else {
            out.line(format_args!("{}: {summary}", path.display()));
        }
        Ok(Status::Yes)
    }

    /// The pack to write. If a manifest names it, its folder is made, which a fresh checkout lacks.
    fn output_path(&self, manifest: Option<&Manifest>) -> Result<PathBuf> {
        if let Some(path) = &self.output {
            return Ok(path.clone());
        }
        let unnamed = || error::invalid("name the pack to write, with `--output OUT.kpk`");
        let path = manifest.ok_or_else(unnamed)?.output()?;
        fs::create_dir_all(output::folder_of(&path)).map_err(output::cannot_write(&path))?;
        Ok(path)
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

    fn with_settings(&self, mut packer: Packer) -> Result<Packer> {
        if let Some(level) = self.level {
            packer = packer.level(level.into());
        }
        for (key, value) in &self.meta {
            packer = packer.metadata(key, value);
        }
        if !self.arch.is_empty() {
            packer = packer.override_arch(&self.arch.join(","))?;
        }
        if !self.gpus.is_empty() {
            packer = packer.gpus(&self.gpus.join(","))?;
        }
        if let Some(jobs) = self.jobs {
            packer = packer.jobs(jobs);
        }
        let packer = packer.flags(&self.flags).toolkits(&self.toolkit);
        Ok(packer
            .compile_progress(step_bar("compiling"))
            .progress(byte_bar("packing")))
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
