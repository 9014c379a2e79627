//! Copying a folder with some of its files changed.

use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

use super::{Changes, wheel};
use crate::input::archive::Allowance;
use crate::input::{self, Blob, Contents, names};
use crate::{Error, Result, output};

/// Makes the folder `to`, which appears whole or not at all, and returns what it holds.
pub(super) fn rewrite(
    from: &Path,
    to: &Path,
    changes: &Changes<'_>,
    warnings: &mut Vec<String>,
) -> Result<Contents> {
    let cannot_write = |error| output::cannot_write(to, error);
    let parent = fs::canonicalize(output::folder_of(to)).map_err(cannot_write)?;
    if to.exists() || fs::canonicalize(from).is_ok_and(|from| parent.starts_with(from)) {
        let message = "the copy of a folder must be a new folder outside it";
        return Err(Error::invalid(message).within(to.display()));
    }
    refuse_links_out(from, changes)?;
    let draft = tempfile::Builder::new()
        .prefix(output::DRAFT_PREFIX)
        .tempdir_in(parent);
    let draft = draft.map_err(cannot_write)?;
    let root = draft.path().join("copy");

    for entry in WalkDir::new(from).sort_by_file_name() {
        let entry = entry.map_err(|error| Error::new(crate::ErrorKind::Io, error.to_string()))?;
        let (source, relative) = (entry.path(), entry.relative_path());
        let name = names::of_path(relative);
        let new = match changes.get(&*name) {
            None if wheel::has_changes_below(changes, &format!("{name}!")) => {
                let zip = Blob::open(source)?;
                let allowance = Allowance::for_file(&zip);
                wheel::rewrite(&zip, &format!("{name}!"), changes, &allowance, warnings)?
            }
            None if wheel::is_record(&name) && !changes.is_empty() => {
                Some(wheel::update_record(&name, &Blob::open(source)?, |path| {
                    changes.get(path)
                })?)
            }
            new => new.cloned(),
        };
        let target = root.join(relative);
        // A link to a file of this folder will name the slimmed copy.
        let is_relative = fs::read_link(source).is_ok_and(|link| link.is_relative());
        let new = new.filter(|_| !(is_relative && output::is_inside(from, source)));
        let copied = match new {
            Some(new) => fs::write(&target, &new)
                .and_then(|()| fs::set_permissions(&target, fs::metadata(source)?.permissions())),
            None if entry.file_type().is_dir() => fs::create_dir(&target),
            None if entry.file_type().is_symlink() => copy_link(source, &target),
            None if entry.file_type().is_file() => fs::copy(source, &target).map(drop),
            None => Err(io::Error::other("it is neither a file nor a folder")),
        };
        copied.map_err(|error| output::cannot_write(&to.join(relative), error))?;
    }
    let after = input::read(&root, input::Purpose::Report)?.whole()?;
    fs::rename(&root, to).map_err(cannot_write)?;
    Ok(after)
}

/// The copy has a link to a folder as it is, so a change behind one would be lost.
fn refuse_links_out(from: &Path, changes: &Changes<'_>) -> Result<()> {
    for name in changes.keys() {
        let file = Path::new(name.split('!').next().unwrap_or(name));
        let folders = file.ancestors().skip(1).filter(|it| *it != Path::new(""));
        if let Some(link) = folders.map(|it| from.join(it)).find(|it| it.is_symlink()) {
            let message = "this links to a folder outside the input; slim that folder by itself";
            return Err(Error::invalid(message).within(link.display()));
        }
    }
    Ok(())
}

#[cfg(unix)]
fn copy_link(source: &Path, target: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(fs::read_link(source)?, target)
}

#[cfg(not(unix))]
fn copy_link(source: &Path, target: &Path) -> io::Result<()> {
    fs::copy(source, target).map(drop)
}
