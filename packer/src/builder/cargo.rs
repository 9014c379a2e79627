//! Packing from a Cargo build script.

use std::path::{Path, PathBuf};
use std::{env, fs};

use kernpack_core::tree::output;
use kernpack_core::{Context, ErrorKind, Result, error, pack};
use kernpack_formats::store::Level;

use super::Packer;
use super::fallback::Fallback;
use crate::compile::{self, ARCH_VARIABLE};

/// Names the package whose fallback is to be made anew. Its dependencies may have fallbacks too.
const RENEW_VARIABLE: &str = "KERNPACK_RENEW";

impl Packer {
    /// Names a committed pack for [`build`](Self::build) to use where there is no compiler. Any other
    /// failure is still an error.
    ///
    /// `KERNPACK_RENEW=PACKAGE cargo build` writes that pack, and beside it a record of what it was made
    /// from, whose name ends in `.sources`. Once an input, a header of the crate or a setting differs
    /// from the record, using the pack is an error, and a build that compiles gives a warning.
    pub fn fallback(mut self, pack: impl AsRef<Path>) -> Self {
        self.fallback = Some(pack.as_ref().to_owned());
        self
    }

    /// In a build script, writes the pack to `name` in `OUT_DIR`.
    ///
    /// ```no_run
    /// use kernpack_packer::{Input, Packer};
    ///
    /// Packer::new().input(Input::path("src/saxpy.cu")).build("kernels.kpk")?;
    /// # Ok::<(), kernpack_packer::Error>(())
    /// ```
    ///
    /// The crate then embeds it with `include_bytes!(concat!(env!("OUT_DIR"), "/kernels.kpk"))`.
    ///
    /// - It needs no GPU, and tells Cargo which files and variables to watch.
    /// - On docs.rs, or wherever `DOCS_RS` is set, it compiles nothing and writes a pack without modules.
    /// - Compilers share Cargo's job slots, so `cargo build -j` limits them.
    /// - Debug builds pack at [`Level::Fast`] at most.
    pub fn build(&self, name: &str) -> Result<()> {
        let folder = env::var_os("OUT_DIR").map(PathBuf::from).ok_or_else(|| {
            error::invalid(
                "OUT_DIR is not set: `build` is for build scripts, and `write` for the rest",
            )
        })?;
        let path = folder.join(name);
        (compile::variables().chain(["DOCS_RS", RENEW_VARIABLE]))
            .for_each(|name| println!("cargo::rerun-if-env-changed={name}"));
        if env::var_os("DOCS_RS").is_some() {
            let empty = pack::to_bytes(Vec::new(), Level::None)?;
            return output::write(&path, pack::OUTPUT_KIND, &empty);
        }

        let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
        let renews =
            self.fallback.is_some() && env::var(RENEW_VARIABLE).is_ok_and(|name| name == package);
        if renews && self.compile.arch.is_some() && is_arch_variable_set() {
            let message = format!(
                "with {ARCH_VARIABLE} set, the fallback would lack the build script's targets"
            );
            return Err(error::invalid(message).help(format!("unset {ARCH_VARIABLE} to renew it")));
        }
        let mut packer = self.with_patterns_expanded()?;
        if !renews && env::var_os("PROFILE").is_some_and(|profile| profile == "debug") {
            packer.level = packer.level.min(Level::Fast);
        }
        packer.compile.cache = Some(folder.join("kernpack-cache"));
        let written = packer.write(&path).inspect(|summary| {
            summary.warnings().for_each(warn);
            summary.dependencies.iter().for_each(|path| watch(path));
        });
        let Some(pack) = &self.fallback else {
            return written.map(drop);
        };

        let fallback = Fallback {
            packer: &packer,
            pack,
            crate_folder: &env::current_dir()?,
            out_folder: &folder,
        };
        let stale = |why: String| {
            format!(
                "{} is out of date: {why}\n\
                 help: run `{RENEW_VARIABLE}={package} cargo build` where nvcc is installed, and commit the result",
                pack.display()
            )
        };
        match written {
            Ok(summary) if renews => fallback.renew(&fs::read(&path)?, &summary)?,
            Ok(_) => fallback
                .why_stale()
                .into_iter()
                .for_each(|why| warn(&stale(why))),
            Err(missing) if missing.kind() == ErrorKind::NoCompiler && !renews => {
                if let Some(why) = fallback.why_stale() {
                    return Err(missing.reword(|_| {
                        format!("there is no CUDA compiler here, and {}", stale(why))
                    }));
                }
                use_fallback(&fallback, &path)?;
            }
            Err(error) => return Err(error),
        }
        let files = [pack.clone(), fallback.record_path()];
        files
            .iter()
            .filter(|file| file.exists())
            .for_each(|file| watch(file));
        Ok(())
    }
}

/// Copies an up-to-date fallback to `path`, and has Cargo watch all that could make it stale.
fn use_fallback(fallback: &Fallback<'_>, path: &Path) -> Result<()> {
    let name = fallback.pack.display();
    warn(&format!(
        "there is no CUDA compiler here, so the kernels are those in {name}"
    ));
    if is_arch_variable_set() {
        warn(&format!(
            "{ARCH_VARIABLE} is ignored, since nothing is compiled"
        ));
    }
    println!("cargo::rerun-if-env-changed=PATH");
    let inputs = fallback.packer.input_paths(Some(path));
    inputs
        .union(&fallback.recorded_headers())
        .for_each(|path| watch(path));
    output::write(
        path,
        pack::OUTPUT_KIND,
        &fs::read(fallback.pack).within(name)?,
    )
}

fn is_arch_variable_set() -> bool {
    env::var_os(ARCH_VARIABLE).is_some_and(|list| !list.is_empty())
}

fn warn(message: &str) {
    message
        .lines()
        .for_each(|line| println!("cargo::warning={line}"));
}

fn watch(path: &Path) {
    // Cargo would take a second line for an instruction.
    let path = path.to_string_lossy().replace('\n', " ");
    println!("cargo::rerun-if-changed={path}");
}
