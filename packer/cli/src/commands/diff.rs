use std::path::PathBuf;

use kernpack_packer::coverage::gpus;
use kernpack_packer::diff::{Change, KernelChange, LibraryDiff, diff};
use kernpack_packer::input::{Library, Purpose};
use kernpack_packer::text::{count, printable, size, some_of};
use kernpack_packer::{Result, symbol};
use serde_json::{Value, json};

use crate::table::Table;
use crate::terminal::{Status, Terminal};
use crate::{json, options};

/// How many kernels of each kind of change the text names. JSON has all.
const KERNELS_SHOWN: usize = 10;

/// Compare two releases: GPUs, lowest driver, sizes and kernels
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernpack diff mylib-1.0.whl mylib-1.1.whl --fail-on-loss")]
pub(crate) struct Args {
    /// The earlier file or folder
    old: PathBuf,
    /// The later one
    new: PathBuf,
    /// Exit 1 if a module loses a GPU, or a GPU needs a newer driver
    #[arg(long)]
    fail_on_loss: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let (old, new) = (
            options::read(&self.old, Purpose::Report, out)?,
            options::read(&self.new, Purpose::Report, out)?,
        );
        let mut problems = Vec::new();
        let libraries = diff(&old, &new, &mut problems);
        out.problems(problems);
        let has_loss = libraries.iter().any(LibraryDiff::has_loss);
        if self.json {
            out.json(json!({
                "loss": has_loss,
                "old_size": old.size,
                "new_size": new.size,
                "libraries": libraries.iter().map(to_json).collect::<Value>(),
            }));
        } else {
            let changed: Vec<_> = libraries.iter().filter(|it| it.has_changes()).collect();
            changed.iter().for_each(|library| print(library, out));
            let verdict = match (has_loss, changed.is_empty()) {
                (true, _) => "coverage was lost",
                (false, false) => "no coverage was lost",
                (false, true) => "no change in GPUs, drivers, targets or kernels",
            };
            let sizes = format!("{} -> {}", size(old.size), size(new.size));
            out.line(format_args!("{verdict}; size {sizes}"));
        }
        Ok(Status::of(!(self.fail_on_loss && has_loss)))
    }
}

/// The word for scripts, and the words for people.
fn words(change: Change) -> (&'static str, &'static str) {
    match change {
        Change::Lost => ("lost", "lost"),
        Change::NewWithoutImage => ("new_without_image", "new code does not run on"),
        Change::FellBackToJit => ("fell_back_to_jit", "fell back to JIT"),
        Change::FellBackToGeneric => ("fell_back_to_generic", "fell back from `a` or `f` code"),
        Change::NowNative => ("now_native", "no longer JIT"),
        Change::Gained => ("gained", "gained"),
    }
}

fn kernel_word(kernel: &KernelChange<'_>) -> &'static str {
    match (kernel.old, kernel.new) {
        (None, _) => "added",
        (_, None) => "removed",
        (old, new) if new > old => "grown",
        _ => "shrunk",
    }
}

fn print(diff: &LibraryDiff<'_>, out: &mut Terminal) {
    let heading = match (diff.old.map(|it| &it.name), diff.new.map(|it| &it.name)) {
        (Some(old), Some(new)) if old != new => format!("{old} -> {new}"),
        (Some(old), None) => format!("{old} (removed)"),
        (None, Some(new)) => format!("{new} (added)"),
        (_, new) => new.cloned().unwrap_or_default(),
    };
    out.line(printable(&heading));
    for change in &diff.gpus {
        let (modules, names) = (
            count(change.modules.len(), "module"),
            some_of(&change.modules),
        );
        let (what, gpus) = (words(change.change).1, gpus::ranges(&change.gpus));
        out.line(format_args!("  {what}: {gpus}, in {modules} ({names})"));
    }
    if let (Some(old), Some(new)) = diff.floors
        && old.driver != new.driver
    {
        out.line(format_args!("  lowest driver: {} -> {new}", old.driver));
    }
    for change in &diff.gpu_floors {
        let verb = if change.has_risen() { "rose" } else { "fell" };
        let (gpus, old, new) = (gpus::ranges(&change.gpus), change.old.driver, change.new);
        out.line(format_args!(
            "  lowest driver {verb} on {gpus}: {old} -> {new}"
        ));
    }
    for (verb, modules) in [
        ("added", &diff.modules_added),
        ("removed", &diff.modules_removed),
    ] {
        if !modules.is_empty() {
            out.line(format_args!(
                "  {} {verb}: {}",
                count(modules.len(), "module"),
                some_of(modules)
            ));
        }
    }
    let mut table = Table::new(&["target", ">old", ">new", ">change"]).indented();
    for target in diff.targets.iter().filter(|it| it.old != it.new) {
        let cell = |bytes| {
            if bytes == 0 {
                "-".to_owned()
            } else {
                size(bytes)
            }
        };
        table.row([
            target.image.to_string(),
            cell(target.old),
            cell(target.new),
            signed(target.old, target.new),
        ]);
    }
    if !table.is_empty() {
        out.line(table);
    }
    if diff.old.is_some() && diff.new.is_some() {
        print_kernels(&diff.kernels, out);
    }
    out.line("");
}

fn print_kernels(kernels: &[KernelChange<'_>], out: &mut Terminal) {
    for verb in ["added", "removed", "grown", "shrunk"] {
        let kernels: Vec<_> = kernels
            .iter()
            .filter(|it| kernel_word(it) == verb)
            .collect();
        let mut table = Table::new(&[]).indented();
        for kernel in kernels.iter().take(KERNELS_SHOWN) {
            let change = signed(kernel.old.unwrap_or(0), kernel.new.unwrap_or(0));
            table.row([
                format!("  {change}"),
                kernel.image.to_string(),
                symbol::demangle(&kernel.name).into(),
            ]);
        }
        if !table.is_empty() {
            let part = if kernels.len() > KERNELS_SHOWN {
                ", the largest changes"
            } else {
                ""
            };
            out.line(format_args!(
                "  {} {verb}{part}:\n{table}",
                count(kernels.len(), "kernel")
            ));
        }
    }
}

fn signed(old: u64, new: u64) -> String {
    format!(
        "{}{}",
        if new < old { '-' } else { '+' },
        size(old.abs_diff(new))
    )
}

fn to_json(diff: &LibraryDiff<'_>) -> Value {
    let name = |library: Option<&Library>| library.map(|it| it.name.clone());
    let gpus = diff.gpus.iter().map(
        |it| json!({"change": words(it.change).0, "gpus": json::gpus(&it.gpus), "modules": it.modules}),
    );
    let floors = diff.gpu_floors.iter().map(|it| {
        let (old, new) = (json::floor(Some(it.old)), json::floor(Some(it.new)));
        json!({"gpus": json::gpus(&it.gpus), "rose": it.has_risen(), "old": old, "new": new})
    });
    let targets = diff.targets.iter().map(|it| {
        json::join(
            json::target(it.image),
            json!({"old_size": it.old, "new_size": it.new}),
        )
    });
    let kernels = diff.kernels.iter().map(|it| {
        let kernel = json!({
            "change": kernel_word(it),
            "name": symbol::demangle(&it.name),
            "symbol": it.name,
            "old_size": it.old,
            "new_size": it.new,
        });
        json::join(kernel, json::target(it.image))
    });
    json!({
        "old": name(diff.old),
        "new": name(diff.new),
        "loss": diff.has_loss(),
        "gpu_changes": gpus.collect::<Value>(),
        "lowest_driver": {"old": json::floor(diff.floors.0), "new": json::floor(diff.floors.1)},
        "driver_changes": floors.collect::<Value>(),
        "modules_added": diff.modules_added,
        "modules_removed": diff.modules_removed,
        "targets": targets.collect::<Value>(),
        "kernels": kernels.collect::<Value>(),
    })
}
