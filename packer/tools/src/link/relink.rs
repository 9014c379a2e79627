//! The link that has stubs, the pack and our runtime in place of the fatbins.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use kernpack_core::Error;
use kernpack_core::cache::Cache;
use kernpack_core::scan::Hashing;
use kernpack_core::scan::sections::{self, FatbinSection, HostElf, SectionFatbin};
use kernpack_core::text::{printable, size};
use kernpack_core::tree::{Blob, File, output};
use kernpack_formats::Digest;
use kernpack_formats::store::Level;
use object::{Object, ObjectKind};

use super::embed;
use super::files::NamedFile;
use super::line::{self, Line, LineEdits};
use crate::shrink::cudart::Cudart;
use crate::shrink::runtime::{Runtime, Runtimes};
use crate::shrink::stub::{self, StubPlan};

/// A link can have hundreds of reasons for leaving code unpacked, one for each object.
const REASONS_SHOWN: usize = 4;

/// The reason for a fatbin that is in the output, and in none of the files that we can read.
const NOT_FOUND: &str = "it comes from no object or static library that the command names, but from \
    a source file, `-flto`, a linker script, a system folder, a thin archive's absolute path or \
    nvcc's own device link";

pub struct LinkOptions {
    pub level: Level,
    pub cache: Cache,
    pub runtimes: Runtimes,
}

/// Why there is no packed output.
pub(super) enum Stop {
    /// For this reason, the user's own link is the best that we can do.
    Unchanged(String),
    /// Packing should have worked.
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// An input that we cannot read is for the linker to judge.
fn unreadable(error: Error) -> Stop {
    Stop::Unchanged(error.to_string())
}

/// Replaces `first`, the output of the user's link, with a packed one. Returns why some code is not packed.
pub(super) fn replace(
    line: &Line,
    first: &File,
    options: &LinkOptions,
) -> Result<Option<String>, Stop> {
    let elf = match HostElf::parse(&*first.bytes) {
        Ok(elf) if elf.kind() != ObjectKind::Relocatable => elf,
        _ => return Ok(None),
    };
    // A static library's unused members are not in the output, so their fatbins are not among these.
    let linked = sections::of(first).map_err(unreadable)?;
    if fatbins(&linked).all(|(section, fatbin)| is_blank(section, fatbin)) {
        return Ok(None);
    }
    let named = open_inputs(line)?;
    Cudart::of(&elf).map_err(Stop::Unchanged)?;
    let wanted: HashSet<_> = fatbins(&linked).map(|(_, fatbin)| fatbin.digest).collect();
    let plan = plan(&named, |digest| wanted.contains(&digest))?;
    let why_left = why_left(&linked, &plan);
    if plan.moved().is_empty() {
        return Err(Stop::Unchanged(why_left.unwrap_or_default()));
    }
    let runtime = options.runtimes.suiting(&elf).map_err(Stop::Unchanged)?;
    let no_smaller = || {
        let (code, runtime) = (
            size(plan.moved_len() as u64),
            size(runtime.library.len() as u64),
        );
        Stop::Unchanged(format!(
            "it would not get smaller: packing its {code} of GPU code saves less than the {runtime} that \
             kernpack's runtime takes\nhelp: `kernpack slim --pack` lets the libraries of a package share one runtime"
        ))
    };
    if plan.moved_len() <= runtime.library.len() {
        return Err(no_smaller());
    }
    // If packing is interrupted, the next build must not find a finished file.
    fs::remove_file(&line.output).map_err(output::cannot_write(&line.output))?;
    match link_packed(line, &named, &plan, runtime, options)? < first.bytes.len() {
        true => Ok(why_left),
        false => Err(no_smaller()),
    }
}

/// Links where the user's link has failed, as it does if the GPU code pushes a file past 2 GiB.
/// Returns why some code is not packed.
pub(super) fn rescue(line: &Line, options: &LinkOptions) -> Result<Option<String>, Stop> {
    let named = open_inputs(line)?;
    let mut objects = named.iter().flat_map(|file| &file.objects);
    let object = objects.find_map(|object| HostElf::parse(&*object.bytes).ok());
    let object = object.ok_or(Stop::Unchanged(String::new()))?;
    let runtime = options.runtimes.suiting(&object).map_err(Stop::Unchanged)?;

    // A trial with stubs for all fatbins, and no pack, shows which of them the linker uses.
    let (trial, _) = link_and_take(line, &named, &plan(&named, |_| true)?, runtime, &[0])?;
    let trial = File::new(&line.output, trial);
    let elf = HostElf::parse(&*trial.bytes).map_err(|error| Stop::Unchanged(error.to_string()))?;
    Cudart::of(&elf).map_err(Stop::Unchanged)?;
    let tickets: HashSet<_> = embed::open_stubs(&trial.bytes)
        .map(|(_, stub)| stub.module)
        .collect();
    let left = sections::of(&trial).map_err(unreadable)?;
    let unmoved: HashSet<_> = fatbins(&left).map(|(_, fatbin)| fatbin.digest).collect();

    let plan = plan(&named, |digest| {
        tickets.contains(&stub::ticket(digest)) || unmoved.contains(&digest)
    })?;
    link_packed(line, &named, &plan, runtime, options)?;
    Ok(why_left(&left, &plan))
}

fn open_inputs(line: &Line) -> Result<Vec<NamedFile>, Stop> {
    if let Some(stream) = &line.stream {
        let why = format!("a second link could not read `{}` again", stream.display());
        return Err(Stop::Unchanged(why));
    }
    let mut seen = HashSet::new();
    let paths = line.linkable_files().filter(|&path| seen.insert(path));
    paths
        .map(NamedFile::open)
        .collect::<Result<_, _>>()
        .map_err(unreadable)
}

fn plan(named: &[NamedFile], is_wanted: impl Fn(Digest) -> bool) -> Result<StubPlan<'_>, Stop> {
    StubPlan::new(named.iter().flat_map(|file| &file.objects), is_wanted).map_err(unreadable)
}

/// Writes the finished output, and returns its length.
fn link_packed(
    line: &Line,
    named: &[NamedFile],
    plan: &StubPlan<'_>,
    runtime: &Runtime,
    options: &LinkOptions,
) -> Result<usize, Stop> {
    let pack = plan.pack(options.level, &options.cache)?;
    let (linked, permissions) = link_and_take(line, named, plan, runtime, &pack)?;
    // A linker script can discard the pack, and a launcher can ignore its arguments.
    let stubs = embed::finished_stubs(&linked, &pack, &plan.positions());
    let stubs = stubs.ok_or_else(|| Stop::Unchanged("the linker left the pack out".to_owned()))?;
    let written = output::replace(&line.output, |file| {
        embed::write_with(&linked, &stubs, file)?;
        file.set_permissions(permissions)
    });
    written.map_err(output::cannot_write(&line.output))?;
    Ok(linked.len())
}

/// Links with stubs, and takes the output away, since its stubs lead nowhere yet.
///
/// The output has its usual path meanwhile, since linkers and compilers put that into what they make.
fn link_and_take(
    line: &Line,
    named: &[NamedFile],
    plan: &StubPlan<'_>,
    runtime: &Runtime,
    pack: &[u8],
) -> Result<(Blob, fs::Permissions), Stop> {
    let scratch = tempfile::Builder::new().prefix("kernpack-link").tempdir()?;
    let edits = LineEdits {
        copies: write_stubbed_copies(named, plan, runtime, scratch.path())?,
        objects: write_objects(&embed::objects(runtime, pack)?, scratch.path())?,
    };
    let command = line.edited(&edits, &scratch.path().join("arguments"))?;
    // Its warnings are not shown, since they repeat those of the user's link.
    let ran = line::run(&command, Command::output)?;
    if !ran.status.success() {
        let (status, said) = (ran.status, String::from_utf8_lossy(&ran.stderr));
        let why = format!("the link with the pack failed ({status}):\n{said}");
        return Err(Stop::Unchanged(why.trim_end().to_owned()));
    }
    let linked = Blob::open(&line.output).map_err(unreadable)?;
    let permissions = fs::metadata(&line.output)?.permissions();
    fs::remove_file(&line.output).map_err(output::cannot_write(&line.output))?;
    Ok((linked, permissions))
}

fn fatbins<'a>(
    sections: &'a [FatbinSection<'a>],
) -> impl Iterator<Item = (&'a FatbinSection<'a>, &'a SectionFatbin)> {
    sections
        .iter()
        .flat_map(|section| section.fatbins.iter().map(move |fatbin| (section, fatbin)))
}

/// Whether a fatbin has neither a kernel nor a variable, like the one that nvcc adds to every program.
fn is_blank(section: &FatbinSection<'_>, fatbin: &SectionFatbin) -> bool {
    match section.module(fatbin, Hashing::Lazy) {
        Ok(Some(module)) => module.images.iter().all(|image| image.info.empty),
        read => read.is_ok(),
    }
}

/// Why some of the `linked` GPU code is not packed, if any is not.
fn why_left(linked: &[FatbinSection<'_>], plan: &StubPlan<'_>) -> Option<String> {
    let moved = plan.moved();
    let mut reasons = BTreeSet::new();
    for (section, fatbin) in fatbins(linked) {
        if !moved.contains(&fatbin.digest) && !is_blank(section, fatbin) {
            let refusal = plan.refusals.get(&fatbin.digest);
            reasons.insert(printable(refusal.map_or(NOT_FOUND, String::as_str)));
        }
    }
    let mut lines = Vec::from_iter(reasons.iter().take(REASONS_SHOWN).cloned());
    if reasons.len() > REASONS_SHOWN {
        lines.push(format!("and {} more", reasons.len() - REASONS_SHOWN).into());
    }
    (!lines.is_empty()).then(|| lines.join("\n  "))
}

/// Writes a copy of each named file that the plan changes, and returns the copies by their originals.
fn write_stubbed_copies(
    named: &[NamedFile],
    plan: &StubPlan<'_>,
    runtime: &Runtime,
    folder: &Path,
) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let mut copies = BTreeMap::new();
    for (number, named) in named.iter().enumerate() {
        if named.files.iter().any(|(_, file)| plan.changes(file)) {
            let copy = named.write_copy(&folder.join(number.to_string()), |file| {
                plan.with_stubs(file, runtime.id)
            })?;
            copies.insert(named.path.clone(), copy);
        }
    }
    Ok(copies)
}

fn write_objects(objects: &[Vec<u8>], folder: &Path) -> io::Result<Vec<PathBuf>> {
    let write = |(number, bytes)| {
        let path = folder.join(format!("kernpack-{number}.o"));
        fs::write(&path, bytes).map(|()| path)
    };
    objects.iter().enumerate().map(write).collect()
}
