//! Noticing a new header that hides one which a source has included.
//!
//! nvcc lists the files that it read, but not the names under which it looked for them. So every end
//! of a header's path is taken for such a name: `cub/util.h` and `util.h` for `/x/cub/util.h`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

/// The names in folders, so that a folder which many jobs search is read once.
#[derive(Default)]
pub(super) struct Listings(HashMap<PathBuf, Vec<OsString>>);

impl Listings {
    fn names_in(&mut self, folder: &Path) -> &[OsString] {
        self.0.entry(folder.to_owned()).or_insert_with(|| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let names = entries.map(|entry| entry.file_name());
            names.chain(["..".into()]).collect()
        })
    }
}

/// The files that an `#include` of one of the `files_read` could also find. While that set stays the
/// same, each `#include` finds the file that it found before.
///
/// A header may be looked for in the `search_folders`, and beside any file that was read.
pub(super) fn namesakes(
    files_read: &[PathBuf],
    search_folders: &[PathBuf],
    listings: &mut Listings,
) -> BTreeSet<PathBuf> {
    let mut names_by_start: HashMap<&OsStr, HashSet<&Path>> = HashMap::new();
    for file in files_read {
        let mut parts = file.iter();
        // The first part is the root, since the paths are absolute.
        while let (Some(_), Some(start)) = (parts.next(), parts.clone().next()) {
            names_by_start
                .entry(start)
                .or_default()
                .insert(parts.as_path());
        }
    }
    let beside_files = files_read.iter().filter_map(|file| file.parent());
    let folders: HashSet<&Path> = beside_files
        .chain(search_folders.iter().map(PathBuf::as_path))
        .collect();

    let mut found = BTreeSet::new();
    for folder in folders {
        let starts = listings.names_in(folder).iter();
        let names = starts
            .filter_map(|start| names_by_start.get(&**start))
            .flatten();
        found.extend(
            names
                .map(|name| folder.join(name))
                .filter(|path| path.is_file()),
        );
    }
    found
}
