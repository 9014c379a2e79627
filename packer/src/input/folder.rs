//! Listing a folder.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{file, names};
use crate::{Error, output};

/// The files below a folder with their lengths, each once however many links name it; and the
/// errors of what could not be listed.
pub(super) fn files(folder: &Path, exclude: Option<&Path>) -> (Vec<(PathBuf, u64)>, Vec<Error>) {
    let (mut entries, mut problems) = (Vec::new(), Vec::new());
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in walk
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git" && !output::is_draft(entry.file_name()))
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() => entries.push(entry),
            Err(error) if error.loop_ancestor().is_none() => {
                let path = error.path().unwrap_or(folder).to_owned();
                // A link that leads nowhere is part of many a tree, but not in a library's place.
                let is_dangling = path.is_symlink() && !path.exists();
                if !is_dangling || file::may_hold_code(&names::extension(&path.to_string_lossy())) {
                    let cause = error.into_io_error().unwrap_or(ErrorKind::Other.into());
                    problems.push(Error::io(&path, cause));
                }
            }
            _ => {}
        }
    }
    // `libk.so` is a second name of `libk.so.1`, and `lib/` of `lib64/`. But a link to an image
    // names a module of its own.
    let root = fs::canonicalize(folder).unwrap_or_default();
    let mut entries: Vec<_> = (entries.into_iter())
        .map(|entry| (fs::canonicalize(entry.path()).ok(), entry))
        .collect();
    entries.sort_by_cached_key(|(real, entry)| *real != Some(root.join(entry.relative_path())));
    let exclude = exclude.and_then(|path| fs::canonicalize(path).ok());
    let mut seen = HashSet::new();
    entries.retain(|(real, entry)| {
        let parent = fs::canonicalize(output::folder_of(entry.path())).unwrap_or_default();
        let stem = names::stem(&parent.join(entry.file_name()).to_string_lossy()).0;
        real.is_none() || (*real != exclude && seen.insert((real.clone(), stem)))
    });
    let len = |entry: &walkdir::DirEntry| entry.metadata().map_or(0, |found| found.len());
    let files = entries
        .iter()
        .map(|(_, entry)| (entry.path().to_owned(), len(entry)));
    (files.collect(), problems)
}
