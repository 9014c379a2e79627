use std::path::{Path, PathBuf};

use kernpack_formats::gpus::DriverVersion;
use kernpack_packer::Result;
use kernpack_packer::coverage::gpus;
use kernpack_packer::input::Library;
use kernpack_packer::slim::{Options, Slimmed, slim};
use kernpack_packer::text::{count, printable, size};
use serde_json::{Value, json};

use crate::options::LevelName;
use crate::terminal::{Status, Terminal, progress_bar};
use crate::{json, options};

/// Drop unneeded GPU code from a linked library, a wheel or a pack
#[derive(clap::Args)]
#[command(
    after_help = "By default, only what no GPU would ever load is dropped. A library keeps its \
length, and what shrinks is the wheel or archive that it is shipped in.

Example:
  kernpack slim build/mylib.whl -o dist/mylib.whl --gpus 'T4 A100 H100 future' --recompress"
)]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// The file or folder to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Keep only what these GPUs could get; `future` keeps PTX for GPUs yet to come
    #[arg(long, value_name = "LIST", alias = "gpu")]
    gpus: Vec<String>,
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
        let options = Options {
            gpus: options::gpu_list(&self.gpus, gpus::parse, out)?,
            recompress: self.recompress,
            level: self.level.map(Into::into),
        };
        let done = slim(&self.file, &self.output, &options, progress_bar("slimming"))?;
        out.warnings(&done.warnings);
        if self.json {
            out.json(to_json(&self.output, &done));
            return Ok(Status::Yes);
        }
        pairs(&done).for_each(|(before, after)| print(before, after, out));
        let (before, after) = (size(done.before.size), size(done.after.size));
        if done.before.size != done.after.size {
            out.line(format_args!(
                "{}: {before} -> {after}",
                self.output.display()
            ));
        } else {
            let [old, new] =
                [&done.before, &done.after].map(|it| it.libraries.iter().map(stored).sum::<u64>());
            let (path, freed) = (self.output.display(), size(old.saturating_sub(new)));
            out.line(format_args!(
                "{path}: still {after}, with {freed} of it freed as zeros"
            ));
        }
        if self.recompress
            && done
                .after
                .images()
                .any(|image| image.compression() == "zstd")
        {
            let driver = DriverVersion::FIRST_WITH_ZSTD.phrase();
            out.line(format_args!(
                "zstd entries in a fatbin need {driver} or later"
            ));
        }
        Ok(Status::Yes)
    }
}

fn pairs(done: &Slimmed) -> impl Iterator<Item = (&Library, Option<&Library>)> {
    let after = |name: &str| done.after.libraries.iter().find(|it| it.name == name);
    done.before
        .libraries
        .iter()
        .map(move |before| (before, after(&before.name)))
}

fn stored(library: &Library) -> u64 {
    library.images().map(|image| image.stored_size).sum()
}

fn print(before: &Library, after: Option<&Library>, out: &mut Terminal) {
    let code = |it: &Library| {
        format!(
            "{} in {}",
            count(it.images().count(), "image"),
            size(stored(it))
        )
    };
    let coverage = |it: &Library| {
        let floor = it.floor().map(|floor| format!("\nlowest driver {floor}"));
        format!("{}{}", it.overview(), floor.unwrap_or_default())
    };
    let name = printable(&before.name);
    let Some(after) = after else {
        out.line(format_args!("{name}: {} -> no image", code(before)));
        return labelled("before", &coverage(before), out);
    };
    if stored(before) == stored(after) {
        out.line(format_args!("{name}: {}, unchanged", code(before)));
    } else {
        out.line(format_args!("{name}: {} -> {}", code(before), code(after)));
    }
    let (old, new) = (coverage(before), coverage(after));
    if old == new {
        labelled("before and after", &old, out);
    } else {
        labelled("before", &old, out);
        labelled("after ", &new, out);
    }
}

fn labelled(label: &str, text: &str, out: &mut Terminal) {
    let indent = format!("\n{:1$}", "", label.len() + 5);
    out.line(format_args!("  {label}   {}", text.replace('\n', &indent)));
}

fn to_json(path: &Path, done: &Slimmed) -> Value {
    let state = |library: &Library| {
        json!({
            "image_count": library.images().count(),
            "stored_size": stored(library),
            "lowest_driver": json::floor(library.floor()),
            "gpus": json::overview(&library.overview()),
        })
    };
    let libraries = pairs(done).map(|(before, after)| {
        json!({"library": before.name, "old": state(before), "new": after.map(state)})
    });
    json!({
        "output": path.to_string_lossy(),
        "old_size": done.before.size,
        "new_size": done.after.size,
        "libraries": libraries.collect::<Value>(),
    })
}
