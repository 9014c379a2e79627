//! `kernpack slim`.

use std::path::{Path, PathBuf};

use kernpack_core::Result;
use kernpack_core::cache::{self, Cache};
use kernpack_core::coverage::gpus;
use kernpack_core::text::{count, printable, size};
use kernpack_formats::gpus::DriverVersion;
use kernpack_tools::shrink::prune::PruneOptions;
use kernpack_tools::shrink::runtime::Runtimes;
use kernpack_tools::slim::{Destination, LibraryState, SlimOptions, Slimmed, SlimmedLibrary, slim};

use crate::options::{self, LevelName};
use crate::progress::byte_bar;
use crate::terminal::{Status, Terminal};

/// Shrink the GPU code of a library, a pack, a package, a container image or a folder
#[derive(clap::Args)]
#[command(
    after_help = "By default, only what no GPU would ever load is dropped. With --pack, the rest is \
compressed too, and a small runtime is put beside each library. Programs use the result as before.

Example:
  kernpack slim torch-*.whl --pack -o dist/
  kernpack slim /opt/venv --in-place --pack --gpus H100
  kernpack slim build/mylib.whl -o dist/ --gpus 'T4 A100 H100 future' --recompress"
)]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// The file or folder to write, or a folder to write it into
    #[arg(short, long, value_name = "OUT", required_unless_present_any = ["in_place", "dry_run"])]
    output: Option<PathBuf>,
    /// Change the input itself, one whole file at a time
    #[arg(long, conflicts_with = "output")]
    in_place: bool,
    /// Show the figures, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Keep only what these GPUs could get; `future` keeps PTX for GPUs yet to come
    #[arg(long, value_name = "LIST", alias = "gpu")]
    gpus: Vec<String>,
    /// Also drop what this driver cannot load, as 12.4 or 550
    #[arg(long, value_name = "VERSION", value_parser = DriverVersion::parse)]
    driver: Option<DriverVersion>,
    /// Change only the libraries whose path or name matches
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave the libraries alone whose path or name matches
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Move the fatbins of shared libraries and programs into packs inside those files
    #[arg(long)]
    pack: bool,
    /// A kernpack command for another processor, to take the runtime from
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
    /// Rewrite fatbin entries as zstd, which needs driver 550, and packs where that shrinks them
    #[arg(long)]
    recompress: bool,
    /// Write each pack anew at this level [default: only those that change, at default]
    #[arg(long, value_enum, ignore_case = true)]
    level: Option<LevelName>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let options = SlimOptions {
            prune: PruneOptions {
                gpus: options::gpu_list(&self.gpus, gpus::parse_served, out)?,
                driver: self.driver,
                recompress: self.recompress,
                level: self.level.map(Into::into),
            },
            pack: self.pack,
            runtimes: Runtimes::new(self.runtime.as_deref())?,
            // Nobody who slims an image's files wants a cache of their own size added to that image.
            cache: cache::named_folder().map(|folder| Cache::new(Some(folder))),
            only: self.only,
            exclude: self.exclude,
        };
        let destination = match &self.output {
            _ if self.dry_run => Destination::Nowhere,
            Some(output) => Destination::copy(&self.file, output),
            None => Destination::InPlace,
        };
        let slimmed = slim(&self.file, &destination, &options, &byte_bar("slimming"))?;
        out.warnings(&slimmed.warnings);
        if self.json {
            out.json(&slimmed);
            return Ok(Status::Yes);
        }
        for library in &slimmed.libraries {
            print_library(library, out);
        }
        print_total(&self.file, &slimmed, out);
        if self.recompress && slimmed.has_zstd_entries {
            let driver = DriverVersion::FIRST_WITH_ZSTD.phrase();
            out.line(format!("zstd entries in a fatbin need {driver} or later"));
        }
        Ok(Status::Yes)
    }
}

fn print_library(library: &SlimmedLibrary, out: &mut Terminal) {
    let code = |state: &LibraryState| {
        let images = count(state.image_count, "image");
        let packed = match state.packed_image_count {
            0 => String::new(),
            all if all == state.image_count => ", packed".to_owned(),
            some => format!(", {some} of them packed"),
        };
        format!("{images} in {}{packed}", size(state.stored_size))
    };
    let coverage = |state: &LibraryState| match state.lowest_driver {
        Some(lowest) => format!("{}\nlowest driver {lowest}", state.gpus),
        None => state.gpus.to_string(),
    };
    let (name, old) = (printable(&library.library), &library.old);
    let change = match (&library.unchanged, &library.new) {
        (Some(why), _) => format!(", unchanged: {why}"),
        (None, Some(new)) => format!(" -> {}", code(new)),
        (None, None) => " -> no image".to_owned(),
    };
    out.line(format_args!("{name}: {}{change}", code(old)));
    if let Some(why) = &library.not_packed {
        out.line(format_args!("  not packed: {why}"));
    }
    let (before, after) = (coverage(old), library.new.as_ref().map(coverage));
    if after.as_ref() == Some(&before) {
        return print_labelled("before and after", &before, out);
    }
    print_labelled("before", &before, out);
    if let Some(after) = after {
        print_labelled("after ", &after, out);
    }
}

/// Prints a label, with the lines of `text` in a column beside it.
fn print_labelled(label: &str, text: &str, out: &mut Terminal) {
    let margin = format!("  {label}   ");
    let line_break = format!("\n{:1$}", "", margin.len());
    out.line(format_args!("{margin}{}", text.replace('\n', &line_break)));
}

fn print_total(input: &Path, slimmed: &Slimmed, out: &mut Terminal) {
    let [old, new] = [slimmed.old_size, slimmed.new_size].map(size);
    let freed = slimmed.libraries.iter().map(|library| {
        let left = library.new.as_ref().map_or(0, |new| new.stored_size);
        library.old.stored_size.saturating_sub(left)
    });
    let sizes = match freed.sum() {
        _ if slimmed.old_size != slimmed.new_size => format!("{old} -> {new}"),
        0 if slimmed.libraries.is_empty() => format!("still {new}, as it has no GPU code"),
        0 => format!("still {new}"),
        freed => format!("still {new}, with {} of it freed as zeros", size(freed)),
    };
    match &slimmed.output {
        Some(output) => out.line(format_args!("{output}: {sizes}")),
        None => out.line(format_args!(
            "{}: {sizes}; nothing was written",
            input.display()
        )),
    }
}
