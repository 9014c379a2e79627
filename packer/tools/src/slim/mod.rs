//! Making a file, an archive or a folder hold less GPU code.

mod libraries;
mod library;
mod packing;
mod summary;

use std::fs;
use std::path::{self, Path, PathBuf};

use kernpack_core::library::Contents;
use kernpack_core::progress::Listener;
use kernpack_core::scan::Hashing;
use kernpack_core::tree::copy::{self, Companion, FolderEdits};
use kernpack_core::tree::output::{self, Output, OutputKind};
use kernpack_core::tree::{Archive, Blob, File};
use kernpack_core::{Context, Error, ErrorKind, Result, error, read};
use kernpack_formats::{elf, ptx};

use crate::shrink::linked;

pub use libraries::SlimOptions;
pub use summary::{LibraryState, Slimmed, SlimmedLibrary};

/// Where the result goes.
pub enum Destination {
    /// To this file or new folder.
    Copy(PathBuf),
    /// To this path, in a folder that is made if need be.
    CopyInto(PathBuf),
    InPlace,
    /// It is only measured.
    Nowhere,
}

impl Destination {
    /// What `-o output` means: into the folder, if that exists or is written with a `/` after it.
    ///
    /// A new folder's name is the name of a folder's copy, with or without the `/`.
    pub fn copy(input: &Path, output: &Path) -> Self {
        let has_slash = output.to_string_lossy().ends_with(path::is_separator);
        let is_folder = match input.is_dir() {
            true => has_slash && output.is_dir(),
            false => has_slash || output.is_dir(),
        };
        let name = input
            .file_name()
            .map(PathBuf::from)
            .or_else(|| Some(input.canonicalize().ok()?.file_name()?.into()));
        match name.filter(|_| is_folder) {
            Some(name) => Self::CopyInto(output.join(name)),
            None => Self::Copy(output.to_owned()),
        }
    }
}

/// Slims a file or folder. `listener` hears of the bytes that are done.
///
/// What cannot be read inside the input stays as it is, with a warning.
pub fn slim(
    input: &Path,
    destination: &Destination,
    options: &SlimOptions,
    listener: &Listener<'_>,
) -> Result<Slimmed> {
    let output = match destination {
        Destination::Copy(path) => Some(path.as_path()),
        Destination::CopyInto(path) => {
            fs::metadata(input).within(input.display())?;
            fs::create_dir_all(output::folder_of(path)).map_err(output::cannot_write(path))?;
            Some(path.as_path())
        }
        Destination::InPlace => Some(refuse_link_elsewhere(input)?),
        Destination::Nowhere => None,
    };
    let slimmed = match input.is_dir() {
        true => slim_folder(input, destination, options, listener)?,
        false => slim_file(input, output, options, listener)?,
    };
    Ok(Slimmed {
        output: output.map(|path| path.display().to_string()),
        ..slimmed
    })
}

/// Refuses a symbolic link to a file in another folder, which may be a package manager's cache.
fn refuse_link_elsewhere(input: &Path) -> Result<&Path> {
    let real = fs::canonicalize(input).within(input.display())?;
    if !input.is_symlink()
        || !real.is_file()
        || output::is_same_file(output::folder_of(input), output::folder_of(&real))
    {
        return Ok(input);
    }
    let help = format!(
        "to change that file, name it: {}; to replace the link, slim its folder",
        real.display()
    );
    Err(error::invalid("this links to a file in another folder")
        .within(input.display())
        .help(help))
}

fn slim_folder(
    input: &Path,
    destination: &Destination,
    options: &SlimOptions,
    listener: &Listener<'_>,
) -> Result<Slimmed> {
    if let Destination::Copy(path) | Destination::CopyInto(path) = destination {
        FolderEdits::check_destination(input, path)?;
    }
    let contents = refuse_if_unreadable(read::any_folder(input, None, Hashing::Lazy)?)?;
    let (changes, mut slimmed) = libraries::prune(&contents, options, listener)?;
    // Windows would not replace a file that is still mapped.
    drop(contents);
    let edits = FolderEdits::plan(input, &changes, &mut slimmed.warnings)?;
    match destination {
        Destination::Copy(path) | Destination::CopyInto(path) => {
            edits.copy(path, &mut slimmed.warnings)?
        }
        Destination::InPlace => edits.apply(&mut slimmed.warnings)?,
        Destination::Nowhere => {}
    }
    slimmed.new_size = slimmed.old_size.saturating_add_signed(edits.growth);
    Ok(slimmed)
}

fn slim_file(
    input: &Path,
    output: Option<&Path>,
    options: &SlimOptions,
    listener: &Listener<'_>,
) -> Result<Slimmed> {
    let file = File::open(input)?;
    if Archive::identify(&file.bytes) == Some(Archive::Debian) {
        let refusal = error::new(
            ErrorKind::Unsupported,
            "kernpack does not write Debian packages",
        )
        .within(input.display());
        return Err(refusal.help(
            "slim its files before the package is built, or after `dpkg-deb --raw-extract`",
        ));
    }
    let kind = OutputKind {
        name: "of the input's kind",
        matches: &|old| is_same_kind(old, &file.bytes),
    };
    let draft = output
        .map(|output| Output::create(output, kind))
        .transpose()?;

    let is_in_place = output.is_some_and(|output| output::is_same_file(input, output));
    if is_in_place && draft.as_ref().is_some_and(Output::is_stream) {
        return Err(error::invalid(
            "only a file that is named by its path can be slimmed in place",
        )
        .within(input.display()));
    }
    let is_stream = draft.as_ref().is_some_and(Output::is_stream);
    let (new, mut slimmed) = slim_bytes(file, options, listener)?;
    if new.runtime.is_some() && is_stream {
        let message =
            "a packed file needs kernpack's runtime beside it, so it cannot go to a stream";
        return Err(error::invalid(message).help("name a file or a folder with -o"));
    }
    if let Some((draft, output)) = draft.zip(output).filter(|_| new.is_changed || !is_in_place) {
        let runtime = new.runtime.map(|runtime| (runtime.name, runtime.bytes));
        let runtime = runtime
            .or_else(|| runtime_beside(input, &new.bytes).filter(|_| !is_in_place && !is_stream));
        if let Some((name, bytes)) = runtime {
            copy::write_companion(
                &output::folder_of(output).join(name),
                &bytes,
                input,
                &mut slimmed.warnings,
            )?;
        }
        copy::write_like(draft, &new.bytes, input, &mut slimmed.warnings)?;
    }
    Ok(slimmed)
}

/// What an input that is one file becomes.
struct NewFile {
    bytes: Blob,
    is_changed: bool,
    /// The runtime that it needs beside it, if it has a new pack.
    runtime: Option<Companion>,
}

/// The name and the bytes of the runtime beside `input` that a copy with these `bytes` goes on needing.
fn runtime_beside(input: &Path, bytes: &[u8]) -> Option<(String, Blob)> {
    let name = linked::runtime_name(bytes)?;
    let bytes = Blob::open(&output::folder_of(input).join(&name)).ok()?;
    Some((name, bytes))
}

/// The new file and the summary. This closes the old file if it changes.
fn slim_bytes(
    file: File,
    options: &SlimOptions,
    listener: &Listener<'_>,
) -> Result<(NewFile, Slimmed)> {
    let mut contents = read::any_file(file.clone(), Hashing::Lazy)?;
    // In a loop over libraries, those without GPU code are no mistake.
    if elf::machine(&file.bytes).is_some() || file.bytes.starts_with(b"MZ") {
        contents
            .problems
            .retain(|problem| problem.kind() != ErrorKind::NoGpuCode);
    }
    let contents = refuse_if_unreadable(contents)?;
    let (changes, mut slimmed) = libraries::prune(&contents, options, listener)?;
    let new = copy::rewrite_file(&file, &changes, &mut slimmed.warnings)?;
    let runtime = changes.companion(&file.place).cloned();
    let had_runtime = linked::runtime_name(&file.bytes).is_some();
    let added = runtime.as_ref().filter(|_| !had_runtime);
    slimmed.new_size = (new.len() + added.map_or(0, |runtime| runtime.bytes.len())) as u64;

    // Each library has been read back already, but the archive around them has not.
    if !changes.is_empty() && Archive::identify(&new).is_some() {
        let read_back = read::any_file(File::new(file.place.path(), new.clone()), Hashing::Lazy)?;
        if let Some(problem) = read_back
            .problems
            .last()
            .filter(|_| read_back.problems.len() > contents.problems.len())
        {
            return Err(problem
                .clone()
                .reword(|why| format!("the slimmed archive cannot be read back: {why}")));
        }
    }
    Ok((
        NewFile {
            bytes: new,
            is_changed: !changes.is_empty(),
            runtime,
        },
        slimmed,
    ))
}

/// A file inside the input may be unreadable, but the input itself may not.
fn refuse_if_unreadable(contents: Contents) -> Result<Contents> {
    let is_whole =
        |problem: &&Error| error::spoiled_by(problem).is_none_or(|place| place.is_whole_tree());
    match contents.problems.iter().find(is_whole) {
        Some(problem) => Err(problem.clone()),
        None => Ok(contents),
    }
}

fn is_same_kind(a: &[u8], b: &[u8]) -> bool {
    let is_ptx = |file| ptx::is_ptx(file) || file == kernpack_core::scan::REMOVED_IMAGE;
    match [a, b].map(Archive::identify) {
        [None, None] => {
            (a.get(..2) == b.get(..2) && elf::machine(a) == elf::machine(b))
                || (is_ptx(a) && is_ptx(b))
        }
        [a, b] => a == b,
    }
}
