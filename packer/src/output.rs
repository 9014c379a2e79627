//! Writing files so that a failure leaves the old one whole.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use crate::input::{self, Contents, Purpose};
use crate::{Error, Result};

/// How the name of a file or folder starts until it is finished.
pub(crate) const DRAFT_PREFIX: &str = ".kernpack-draft-";

/// Whether a file or folder is one that is being written, or that a killed process has left.
pub(crate) fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes())
}

/// A file that appears under its name only when it is [finished](Self::finish).
pub(crate) struct Output {
    path: PathBuf,
    /// Has no name, so that a process killed while it works leaves nothing behind.
    pub(crate) draft: File,
}

impl Output {
    /// Fails now, before any long work, where `path` cannot be written.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        if ["-", "/dev/stdout"]
            .iter()
            .any(|name| path == Path::new(name))
        {
            return Err(Error::invalid(
                "the output must be a file, since the summary goes to stdout",
            ));
        }
        // Through a symbolic link, the file that it names is replaced.
        let resolved = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let draft = if resolved.is_dir() {
            Err(io::ErrorKind::IsADirectory.into())
        } else if is_stream(&resolved) {
            tempfile::tempfile()
        } else {
            tempfile::tempfile_in(folder_of(&resolved))
        };
        Ok(Self {
            draft: draft.map_err(|error| cannot_write(path, error))?,
            path: resolved,
        })
    }

    /// Puts the draft in place. A new file gets the permissions of `like`, if that is given.
    pub(crate) fn finish(mut self, like: Option<&Path>) -> Result<()> {
        let mut finish = || {
            self.draft.rewind()?;
            if is_stream(&self.path) {
                return io::copy(&mut self.draft, &mut File::create(&self.path)?).map(drop);
            }
            let model = fs::metadata(&self.path).ok();
            let model = model.or_else(|| fs::metadata(like?).ok().filter(|like| like.is_file()));
            replace(&self.path, |file| {
                io::copy(&mut self.draft, file)?;
                if let Some(model) = model {
                    file.set_permissions(model.permissions())?;
                }
                file.sync_all()
            })
        };
        finish().map_err(|error| cannot_write(&self.path, error))
    }
}

/// Writes a whole file. A failure leaves the old one as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut output = Output::create(path)?;
    let written = output.draft.write_all(bytes);
    written.map_err(|error| cannot_write(path, error))?;
    output.finish(None)
}

/// Refuses an output that would replace an input of another form, or GPU code in an input folder.
pub fn refuse_overwriting(input: &Path, output: &Path) -> Result<()> {
    if is_same_file(input, output) || (is_inside(input, output) && code_in(output).is_some()) {
        return Err(replaces_input(output));
    }
    Ok(())
}

pub(crate) fn replaces_input(output: &Path) -> Error {
    let message = "the output would replace this input; give it another name";
    Error::invalid(message).within(output.display())
}

/// Whether `path` exists below `folder`.
pub(crate) fn is_inside(folder: &Path, path: &Path) -> bool {
    fs::canonicalize(folder)
        .is_ok_and(|it| fs::canonicalize(path).is_ok_and(|path| path.starts_with(it)))
}

/// What the file at an output's place holds, if that is GPU code.
pub(crate) fn code_in(path: &Path) -> Option<Contents> {
    input::read(path, Purpose::Report)
        .ok()
        .filter(|it| !it.libraries.is_empty())
}

pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b))
}

/// Fills a temporary file beside `path`, and renames it. A symbolic link there is not followed.
pub(crate) fn replace(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.prefix(DRAFT_PREFIX).tempfile_in(folder_of(path))?;
    fill(file.as_file_mut())?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| parent != &Path::new(""));
    parent.unwrap_or(Path::new("."))
}

pub(crate) fn cannot_write(path: &Path, error: io::Error) -> Error {
    let cause = match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        _ => error,
    };
    Error::from(cause).within(format_args!("cannot write {}", path.display()))
}

/// Whether `path` is a device or a pipe, which must be written to and not replaced.
fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}
