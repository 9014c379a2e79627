//! Giving a copy the owner, attributes, mode and times of its original.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;

use filetime::FileTime;

use crate::error::Result;
use crate::text::some_of;
use crate::tree::blob::Blob;
use crate::tree::output::{self, Output};

/// The files whose owner or extended attributes this user, or the file system, could not keep.
#[derive(Default)]
pub(super) struct Shortfalls(Vec<String>);

impl Shortfalls {
    /// Gives `copy` what `original` has. A symbolic link is followed only if `metadata` is its target's.
    pub(super) fn copy(
        &mut self,
        original: &Path,
        metadata: &Metadata,
        copy: &Path,
    ) -> io::Result<()> {
        // Each step comes before those that it would undo, or that would forbid it.
        let mut permissions = metadata.permissions();
        if !copy_owner(metadata, copy, &mut permissions)
            | !copy_attributes(original, metadata, copy)
        {
            self.0.push(original.display().to_string());
        }
        let (read, modified) = (
            FileTime::from_last_access_time(metadata),
            FileTime::from_last_modification_time(metadata),
        );
        filetime::set_symlink_file_times(copy, read, modified)?;
        match metadata.is_symlink() {
            true => Ok(()),
            false => fs::set_permissions(copy, permissions),
        }
    }

    /// Writes a new file at `path`, with the owner and the times of the file `neighbour`.
    pub(super) fn add(&mut self, path: &Path, bytes: &Blob, neighbour: &Path) -> io::Result<()> {
        let metadata = fs::metadata(neighbour)?;
        output::replace_durably(
            path,
            |file| bytes.write_to(file),
            |draft| {
                self.copy(neighbour, &metadata, draft)?;
                #[cfg(unix)]
                fs::set_permissions(
                    draft,
                    std::os::unix::fs::PermissionsExt::from_mode(super::companions::ADDITION_MODE),
                )?;
                Ok(())
            },
        )
    }

    pub(super) fn warning(&self) -> Option<String> {
        let files = some_of(&self.0);
        (!self.0.is_empty())
            .then(|| format!("could not keep the owner or the extended attributes of {files}"))
    }
}

/// Finishes an output with these bytes, and with the metadata of the file `original`.
pub fn write_like(
    mut output: Output,
    bytes: &Blob,
    original: &Path,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut shortfalls = Shortfalls::default();
    let metadata = fs::metadata(original).ok().filter(Metadata::is_file);
    output.write(bytes)?;
    output.finish_with(|draft| {
        metadata.map_or(Ok(()), |metadata| {
            shortfalls.copy(original, &metadata, draft)
        })
    })?;
    warnings.extend(shortfalls.warning());
    Ok(())
}

/// Writes the companion of an input that is one file. `original` is that input.
pub fn write_companion(
    path: &Path,
    bytes: &Blob,
    original: &Path,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut shortfalls = Shortfalls::default();
    shortfalls
        .add(path, bytes, original)
        .map_err(output::cannot_write(path))?;
    warnings.extend(shortfalls.warning());
    Ok(())
}

/// Returns whether it worked. If not, a program must not run as the user who made the copy.
#[cfg(unix)]
fn copy_owner(metadata: &Metadata, copy: &Path, permissions: &mut fs::Permissions) -> bool {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
    const SET_USER_OR_GROUP: u32 = 0o6000;
    let is_kept = lchown(copy, Some(metadata.uid()), Some(metadata.gid())).is_ok();
    if !is_kept {
        _ = lchown(copy, None, Some(metadata.gid()));
        permissions.set_mode(permissions.mode() & !SET_USER_OR_GROUP);
    }
    is_kept
}

#[cfg(not(unix))]
fn copy_owner(_metadata: &Metadata, _copy: &Path, _permissions: &mut fs::Permissions) -> bool {
    true
}

/// Returns whether it worked. A file system without attributes has none to copy.
fn copy_attributes(original: &Path, metadata: &Metadata, copy: &Path) -> bool {
    let followed = (!metadata.is_symlink())
        .then(|| fs::canonicalize(original).ok())
        .flatten();
    let original = followed.as_deref().unwrap_or(original);
    let failures = xattr::list(original).into_iter().flatten().filter(|name| {
        let value = xattr::get(original, name).ok().flatten();
        value.is_none_or(|value| xattr::set(copy, name, &value).is_err())
    });
    failures.count() == 0
}
