//! What `slim` would cut from an input, and the commands that do it.

mod pack;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use kernpack_core::coverage::{Coverage, Verdict};
use kernpack_core::library::{Contents, Library, LibraryFormat, Module, ModuleFormat};
use kernpack_core::read::download::Download;
use kernpack_formats::gpus::{Gpu, nvidia};
use kernpack_formats::parallel;
use kernpack_formats::target::{Gfx, Sm};
use serde::Serialize;

use super::keep;
use super::only::Filter;
use super::source::has_given_name;

/// A GPU goes with another's target if that gives it this many times the machine code of its own.
const DEPENDENT: u64 = 10;

/// One way to make an input smaller.
#[derive(Serialize)]
pub struct Saving {
    pub action: Action,
    /// The target that goes, if the action is to drop one.
    pub target: Option<String>,
    /// The GPUs that the command leaves out.
    pub gpus: Vec<Gpu>,
    /// The download bytes that the command saves, with all that plain `slim` saves.
    pub bytes: u64,
    pub is_estimate: bool,
    pub command: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Drop what no GPU would load.
    Slim,
    /// Do that, and move the rest into packs.
    Pack,
    DropTarget,
    /// Drop the PTX that only GPUs without machine code need.
    DropPtx,
}

/// For each image of an input, whether it stays.
type Kept = Vec<bool>;

/// The ways to make an input smaller: those that lose no GPU, and then the others, largest first.
pub fn savings(
    contents: &Contents,
    download: &Download,
    surveys: &[Vec<Coverage<'_>>],
    filter: &Filter,
) -> Vec<Saving> {
    let bytes = Vec::from_iter(download.images());
    let saving = |action, kept: &Kept, gpus: Option<&[Gpu]>| Saving {
        action,
        target: None,
        gpus: Vec::new(),
        bytes: bytes
            .iter()
            .zip(kept)
            .filter(|(_, stays)| !**stays)
            .map(|(bytes, _)| bytes)
            .sum(),
        // What a pack saves depends on what its images share.
        is_estimate: download.is_estimate
            || contents
                .modules()
                .any(|own| matches!(own.format, ModuleFormat::Pack(_))),
        command: command(contents, filter, action, gpus),
    };
    let kept_for_all = kept(contents, None);
    let mut savings = vec![saving(Action::Slim, &kept_for_all, None)];
    if let more @ 1.. = pack::saving(contents, download, &kept_for_all) {
        savings.push(Saving {
            bytes: savings[0].bytes + more,
            is_estimate: true,
            ..saving(Action::Pack, &kept_for_all, None)
        });
    }

    let machine_code = machine_code_by_gpu(surveys);
    let kept_by_gpu = parallel::map(Vec::from_iter(machine_code.keys()), |gpu| {
        (gpu, kept(contents, Some(slice::from_ref(gpu))))
    });
    let mut cuts = Vec::new();
    for (action, target, dropped) in ways_to_drop(&machine_code) {
        let staying = Vec::from_iter(kept_by_gpu.iter().filter(|(gpu, _)| !dropped.contains(gpu)));
        let kept = (0..bytes.len()).map(|image| staying.iter().any(|(_, kept)| kept[image]));
        let gpus = Vec::from_iter(staying.iter().map(|&&(gpu, _)| gpu.clone()));
        let cut = saving(action, &kept.collect(), Some(&gpus));
        if !gpus.is_empty() && cut.bytes > savings[0].bytes {
            cuts.push(Saving {
                target,
                gpus: dropped,
                ..cut
            });
        }
    }
    cuts.sort_by_key(|cut| Reverse(cut.bytes));
    savings.extend(cuts);
    savings
}

fn kept(contents: &Contents, gpus: Option<&[Gpu]>) -> Kept {
    let mut kept = Vec::new();
    for library in &contents.libraries {
        for (module, stays) in
            library
                .modules
                .iter()
                .zip(keep::images(&library.modules, gpus, None))
        {
            let is_fixed = !can_lose_images(library, module);
            kept.extend(stays.into_iter().map(|stays| stays || is_fixed));
        }
    }
    kept
}

/// Whether a module is in a form that `slim` rewrites. Of the packs inside other files, it rewrites its own.
fn can_lose_images(library: &Library, module: &Module) -> bool {
    match (&library.format, &module.format) {
        (LibraryFormat::Unknown, _) | (_, ModuleFormat::Bare) => false,
        (LibraryFormat::Host(_), ModuleFormat::Pack(_)) => !has_given_name(module),
        _ => true,
    }
}

/// For each GPU that gets any code, the bytes of machine code that it gets, by the GPU that they were built for.
type MachineCode = BTreeMap<Gpu, BTreeMap<Gpu, u64>>;

fn machine_code_by_gpu(surveys: &[Vec<Coverage<'_>>]) -> MachineCode {
    let mut by_gpu = MachineCode::new();
    for row in surveys
        .iter()
        .flatten()
        .filter(|row| row.served().next().is_some())
    {
        let gpu = without_features(&row.gpu);
        let by_target = by_gpu.entry(gpu.clone()).or_default();
        for choice in row.native.iter().filter_map(Verdict::served) {
            let built_for = choice
                .image
                .info
                .target
                .compute_capability()
                .map(Gpu::Nvidia);
            *by_target
                .entry(built_for.unwrap_or_else(|| gpu.clone()))
                .or_default() += choice.image.info.size;
        }
    }
    // Listing a Tegra that the input was not built for would keep the cubins that it might try.
    by_gpu.retain(|gpu, code| {
        !(code.is_empty() && matches!(gpu, Gpu::Nvidia(gpu) if nvidia::is_tegra(*gpu)))
    });
    by_gpu
}

fn without_features(gpu: &Gpu) -> Gpu {
    match gpu {
        Gpu::Amd(gfx) => Gfx::parse(&gfx.processor).map_or_else(|| gpu.clone(), Gpu::Amd),
        _ => gpu.clone(),
    }
}

/// Each target of machine code with the GPUs that depend on it, and the GPUs that depend on PTX.
fn ways_to_drop(machine_code: &MachineCode) -> Vec<(Action, Option<String>, Vec<Gpu>)> {
    let mut ways = Vec::new();
    for target in BTreeSet::from_iter(machine_code.values().flat_map(BTreeMap::keys)) {
        let depending = machine_code.iter().filter(|&(gpu, code)| {
            let [of_target, own] =
                [target, gpu].map(|built_for| code.get(built_for).copied().unwrap_or(0));
            gpu == target || of_target > DEPENDENT * own
        });
        ways.push((
            Action::DropTarget,
            Some(target.to_string()),
            depending.map(|(gpu, _)| gpu.clone()).collect(),
        ));
    }
    let on_ptx = machine_code
        .iter()
        .filter(|(gpu, code)| matches!(gpu, Gpu::Nvidia(_)) && code.is_empty());
    let on_ptx = Vec::from_iter(on_ptx.map(|(gpu, _)| gpu.clone()));
    ways.extend((!on_ptx.is_empty()).then_some((Action::DropPtx, None, on_ptx)));
    ways
}

/// The command line for a POSIX shell.
fn command(contents: &Contents, filter: &Filter, action: Action, gpus: Option<&[Gpu]>) -> String {
    let path = contents.place.input_path().to_string_lossy();
    let path = if path.starts_with('-') {
        format!("./{path}")
    } else {
        path.into_owned()
    };
    let mut words = vec!["kernpack".to_owned(), "slim".to_owned(), path];
    for (flag, globs) in [("--only", &filter.only), ("--exclude", &filter.exclude)] {
        words.extend(globs.iter().map(|glob| format!("{flag}={glob}")));
    }
    words.extend((action == Action::Pack).then(|| "--pack".to_owned()));
    if let Some(gpus) = gpus {
        let word = |gpu: &Gpu| match *gpu {
            Gpu::Nvidia(gpu) if gpu != nvidia::FUTURE => Sm::plain(gpu).number.to_string(),
            _ => gpu.to_string(),
        };
        words.extend([
            "--gpus".to_owned(),
            Vec::from_iter(gpus.iter().map(word)).join(" "),
        ]);
    }
    words.extend(["-o".to_owned(), "slimmed/".to_owned()]);
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter
        .join(words.iter().map(String::as_str))
        .unwrap_or_default()
}
