//! `kernpack link`: packing the GPU code of a program that uses the CUDA runtime.
//!
//! The user's link runs first, as it is. Its output tells what no command line can: whether there is
//! GPU code, which members of static libraries were used, and which CUDA runtime. Then the link is
//! repeated with copies of the inputs that hold stubs, the pack, and the runtime of `loader/cudart`.
//! Unless the second output passes a check, the first is put back.

mod cudart;
mod elf;
mod input;
mod line;
mod plan;
mod runtime;
mod section;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kernpack_formats::Digest;
use kernpack_formats::fatbin::Fatbin;

use crate::input::Blob;
use crate::text::printable;
use crate::{Error, Level, Result, output};
use cudart::Cudart;
use elf::Elf;
use input::Input;
use line::{Changes, Line};
use plan::Plan;
use runtime::Runtime;

/// How to pack.
pub struct Options<'a> {
    /// How hard to work at making the pack small.
    pub level: Level,
    /// The runtime, if the user named one.
    pub runtime: Option<&'a Path>,
    /// The name by which this program was called. Otherwise the runtime is looked for near it.
    pub called: &'a Path,
}

/// How a link went.
pub struct Linked {
    /// The linker's exit status, or as in a shell 128 plus the signal that ended it.
    pub status: u8,
    /// What was not packed, and why.
    pub warnings: Vec<String>,
}

/// Why the ordinary link's output stays, or goes.
enum Stop {
    Unchanged(String),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Runs `command`, and packs the GPU code of the program or shared library that it links, if any.
///
/// # Errors
/// Where the command does not start, or the output should have been packed and was not. That output
/// is then removed, so that the next build does not take it for finished.
pub fn link(command: &[OsString], options: &Options<'_>) -> Result<Linked> {
    let line = Line::parse(command);
    let before = stamp(&line.output);
    let status = process(command)?
        .status()
        .map_err(|error| cannot_run(command, error))?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    let mut linked = Linked {
        status: code.unwrap_or(1) as u8,
        warnings: Vec::new(),
    };
    let after = stamp(&line.output);
    if !status.success() || after.is_none() || after == before {
        return Ok(linked);
    }
    let name = printable(&line.output.to_string_lossy()).to_string();
    let opened = || Ok::<_, Error>((Blob::open(&line.output)?, fs::metadata(&line.output)?));
    let (ordinary, file) = opened().inspect_err(|_| _ = fs::remove_file(&line.output))?;
    match repack(&line, &ordinary, options) {
        Ok(left) => linked
            .warnings
            .extend(left.map(|why| format!("{name}: some GPU code is not packed: {why}"))),
        Err(Stop::Unchanged(why)) => {
            if stamp(&line.output) != after {
                _ = fs::remove_file(&line.output);
                let restored = output::replace(&line.output, |new| {
                    new.write_all(&ordinary)?;
                    new.set_permissions(file.permissions())
                });
                restored.map_err(|error| output::cannot_write(&line.output, error))?;
            }
            linked
                .warnings
                .push(format!("{name} is linked unchanged: {why}"));
        }
        Err(Stop::Failed(error)) => {
            _ = fs::remove_file(&line.output);
            return Err(error);
        }
    }
    Ok(linked)
}

/// Tells a new file from an old one of the same name.
fn stamp(path: &Path) -> Option<(u64, i64, i64)> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((file.ino(), file.ctime(), file.ctime_nsec()))
}

fn process(command: &[OsString]) -> Result<Command> {
    let (program, arguments) = command
        .split_first()
        .ok_or_else(|| Error::invalid("no linker is named"))?;
    let mut process = Command::new(program);
    process.args(arguments);
    Ok(process)
}

fn cannot_run(command: &[OsString], error: io::Error) -> Error {
    Error::from(error).within(format_args!("cannot run {}", command[0].display()))
}

/// Replaces the ordinary link's output with a packed one. Returns why some GPU code was left out.
fn repack(line: &Line, ordinary: &Blob, options: &Options<'_>) -> Result<Option<String>, Stop> {
    let unreadable = |error: Error| Stop::Unchanged(error.to_string());
    let Some(ordinary) = Elf::parse(ordinary).filter(|file| !file.is_object()) else {
        return Ok(None);
    };
    let fatbins = plan::fatbins_of(&ordinary).map_err(unreadable)?;
    if !fatbins.values().copied().any(plan::has_code) {
        return Ok(None);
    }
    if let Some(stream) = &line.stream {
        let why = format!("a second link could not read `{}` again", stream.display());
        return Err(Stop::Unchanged(why));
    }
    let cudart = Cudart::of(&ordinary).map_err(Stop::Unchanged)?;

    let (mut inputs, mut seen) = (Vec::new(), BTreeSet::new());
    for named in line.inputs().filter(|named| seen.insert(*named)) {
        inputs.extend(Input::open(named).map_err(unreadable)?);
    }
    let plan = Plan::new(&inputs, &fatbins).map_err(unreadable)?;
    let left = why_left(&fatbins, &plan);
    if plan.is_empty() {
        return Err(Stop::Unchanged(left.unwrap_or_default()));
    }

    let runtime_path = runtime::find(options.runtime, options.called)?;
    let in_runtime = |error: Error| error.within(runtime_path.display());
    let runtime = Blob::open(&runtime_path)?;
    let runtime = Runtime::parse(&runtime).map_err(in_runtime)?;
    if !runtime.suits(&ordinary) {
        let why = format!(
            "{} is built for another processor; name the right one with `--runtime`",
            runtime_path.display()
        );
        return Err(Stop::Unchanged(why));
    }
    let wrappers = cudart
        .wrappers(runtime.exports())
        .map_err(Stop::Unchanged)?;
    if let Some(call) = line
        .wrapped
        .iter()
        .find(|call| wrappers.contains_key(call.as_str()))
    {
        return Err(Stop::Unchanged(format!(
            "the link wraps `{call}`, as kernpack would have to"
        )));
    }

    // If packing is interrupted, the next build must not find a finished file. The second link has
    // the same output, since linkers and compilers put its path into what they make.
    fs::remove_file(&line.output).map_err(|error| output::cannot_write(&line.output, error))?;
    let packed = plan.pack(options.level)?;
    let folder = tempfile::Builder::new().prefix("kernpack-link").tempdir()?;
    let objects = runtime
        .objects(&wrappers, packed.pack.bytes())
        .map_err(in_runtime)?;
    let changes = Changes {
        copies: &write_stubs(&inputs, &plan, &packed, folder.path())?,
        objects: &write_objects(&objects, folder.path())?,
        wrap: &Vec::from_iter(wrappers.keys().map(|&call| call.to_owned())),
    };
    relink(&line.changed(&changes, &folder.path().join("arguments"))?)?;
    check(&line.output, packed.pack.bytes()).map_err(unreadable)?;
    Ok(left)
}

fn why_left(linked: &BTreeMap<Digest, Fatbin<'_>>, plan: &Plan<'_>) -> Option<String> {
    const NOT_FOUND: &str = "it comes from no object or static library that the command names, \
        but from a source file, `-flto`, a linker script, a system folder, a thin archive's absolute \
        path or nvcc's own device link";
    /// One for each object can make hundreds.
    const REASONS_SHOWN: usize = 4;
    let packed = plan.packs();
    let left = linked
        .iter()
        .filter(|(digest, fatbin)| !packed.contains(digest) && plan::has_code(**fatbin));
    let reasons: BTreeSet<_> = left
        .map(|(digest, _)| plan.refused.get(digest).map_or(NOT_FOUND, String::as_str))
        .collect();
    let mut lines: Vec<String> = (reasons.iter().take(REASONS_SHOWN))
        .map(|reason| printable(reason).into())
        .collect();
    let more = reasons.len() - lines.len();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    (!lines.is_empty()).then(|| lines.join("\n  "))
}

/// Writes a copy of each input that has packed fatbins, and returns the copies by their originals.
fn write_stubs(
    inputs: &[Input],
    plan: &Plan<'_>,
    packed: &plan::Packed,
    folder: &Path,
) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let (mut copies, mut first) = (BTreeMap::new(), 0);
    for files in inputs.chunk_by(|a, b| a.named == b.named) {
        if (first..first + files.len()).any(|input| plan.changes(input)) {
            let with_stubs =
                |index: usize| plan.with_stubs(first + index, &files[index].bytes, packed);
            let named = &files[0].named;
            let copy =
                input::write_copies(named, files, with_stubs, &folder.join(first.to_string()))?;
            copies.insert(named.clone(), copy);
        }
        first += files.len();
    }
    Ok(copies)
}

fn write_objects(objects: &[Vec<u8>], folder: &Path) -> io::Result<Vec<PathBuf>> {
    let write = |(index, bytes)| {
        let path = folder.join(format!("kernpack-{index}.o"));
        fs::write(&path, bytes).map(|()| path)
    };
    objects.iter().enumerate().map(write).collect()
}

/// Runs the second link, quietly: its warnings are those of the first.
fn relink(command: &[OsString]) -> Result<(), Stop> {
    let ran = process(command)?.stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| cannot_run(command, error))?;
    if ran.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&ran.stderr);
    Err(Stop::Unchanged(format!(
        "the link with the pack failed ({}):\n{}",
        ran.status,
        said.trim_end()
    )))
}

/// A linker script can discard the pack, and a launcher can ignore its arguments.
fn check(output: &Path, pack: &[u8]) -> Result<()> {
    match memchr::memmem::find(&Blob::open(output)?, pack) {
        Some(_) => Ok(()),
        None => Err(Error::damaged("the linker left the pack out")),
    }
}
