//! `kernpack link`: packing the GPU code of a program that uses the CUDA runtime.
//!
//! The user's link runs first, as it is. Its output tells what no command line can: whether there is
//! GPU code, which members of static libraries were used, and which CUDA runtime. Then the link is
//! repeated with copies of the objects that hold stubs, the pack, and the runtime of `loader/cudart`.
//! Unless the second output is whole and smaller, the first is put back.
//!
//! If the user's link fails, a trial link with stubs takes its place.

mod embed;
mod files;
mod line;
mod relink;

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use kernpack_core::text::printable;
use kernpack_core::tree::{File, output};
use kernpack_core::{Context, Result};

pub use self::relink::LinkOptions;

use self::line::Line;
use self::relink::Stop;

pub struct Linked {
    /// The linker's exit status; or, as in a shell, 128 plus the signal that ended it.
    pub status: u8,
    /// What the user's link said on stderr, if that was held back and still matters.
    pub stderr: Vec<u8>,
    /// What was not packed, and why.
    pub warning: Option<String>,
}

/// Runs `command`, and packs the GPU code of the program or shared library that it links, if any.
///
/// `library_path` has the folders in which the linker looks for libraries after those of `-L`.
///
/// # Errors
/// Where the command does not start, or the output should have been packed and was not. That output
/// is then removed, so that the next build does not take it for finished.
pub fn link(
    command: &[OsString],
    library_path: &[PathBuf],
    options: &LinkOptions,
) -> Result<Linked> {
    let line = Line::parse(command, library_path);
    let before = stamp(&line.output);
    // The errors of a link that packing then cures would only mislead.
    let has_gpu_code = line.linkable_files().any(files::has_fatbins);
    let stderr = if has_gpu_code {
        Stdio::piped()
    } else {
        Stdio::inherit()
    };
    let ran = line::run(command, |command| {
        command.stderr(stderr).spawn()?.wait_with_output()
    })?;
    let signalled = ran.status.signal().map(|signal| 128 + signal);
    let mut linked = Linked {
        status: ran.status.code().or(signalled).unwrap_or(1) as u8,
        stderr: ran.stderr,
        warning: None,
    };
    let remove_output = || _ = fs::remove_file(&line.output);
    let after = stamp(&line.output);
    if ran.status.success() && after.is_some() && after != before {
        linked.warning = pack_output(&line, options).inspect_err(|_| remove_output())?;
    } else if !ran.status.success() && has_gpu_code && signalled.is_none() {
        match relink::rescue(&line, options) {
            Ok(why_left) => {
                let warning = why_left.map(|why| partly_packed(&line, &why));
                linked = Linked {
                    status: 0,
                    stderr: Vec::new(),
                    warning,
                };
            }
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::Unchanged(_)) if stamp(&line.output) != after => remove_output(),
            Err(Stop::Unchanged(_)) => {}
        }
    }
    Ok(linked)
}

fn partly_packed(line: &Line, why: &str) -> String {
    let name = line.output.to_string_lossy();
    format!("{}: some GPU code is not packed: {why}", printable(&name))
}

/// Replaces the first link's output with a packed one, or keeps it. Returns what to warn of.
fn pack_output(line: &Line, options: &LinkOptions) -> Result<Option<String>> {
    let path = &line.output;
    let (first, first_stamp) = (File::open(path)?, stamp(path));
    let permissions = fs::metadata(path).within(path.display())?.permissions();
    let name = path.to_string_lossy();
    let name = printable(&name);
    match relink::replace(line, &first, options) {
        Ok(why_left) => Ok(why_left.map(|why| partly_packed(line, &why))),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Unchanged(why)) => {
            if stamp(path) != first_stamp {
                let restored = output::replace(path, |file| {
                    file.write_all(&first.bytes)?;
                    file.set_permissions(permissions)
                });
                restored.map_err(output::cannot_write(path))?;
            }
            Ok(Some(format!("{name} is linked unchanged: {why}")))
        }
    }
}

/// What tells a new file from an old one of the same name: its inode and the time of its last change.
fn stamp(path: &Path) -> Option<(u64, i64, i64)> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((file.ino(), file.ctime(), file.ctime_nsec()))
}
