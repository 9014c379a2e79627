//! The files in which package managers record the hashes and sizes of other files.

mod conda;
pub(super) mod hash;
mod lines;

use std::cell::RefCell;
use std::cmp::Reverse;

use super::changes::Edit;
use crate::error::Result;
use crate::tree::blob::Blob;
use crate::tree::listing::split_name;

/// Gives the edit of the file at a path from the top of the tree, if that file changes.
pub(super) type EditAt<'a> = dyn Fn(&[u8]) -> Option<&'a Edit> + 'a;

/// A file that a record is to list from now on. Its paths are as the record writes them.
pub(super) struct NewRow {
    pub(super) path: Vec<u8>,
    /// A file of the same folder that the record lists already.
    pub(super) neighbour: Vec<u8>,
    pub(super) bytes: Blob,
}

/// A record. One record may list another, so in this order, each comes before any that could list it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Record {
    format: RecordFormat,
    /// A vendored distribution lies deeper than the one that ships it.
    depth: Reverse<usize>,
    /// The folder that its paths start from.
    base: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RecordFormat {
    /// `*.dist-info/RECORD`, in a wheel or an installed distribution.
    Python,
    /// `info/files` in a conda package, and `var/lib/dpkg/info/*.list`.
    Paths,
    /// `info/paths.json` in a conda package, and `conda-meta/*.json` in an environment.
    CondaJson,
    /// `var/lib/dpkg/info/*.md5sums`.
    Dpkg,
}

impl Record {
    /// The record that a file is, by its path from the top of the tree.
    pub(super) fn of(path: &[u8]) -> Option<Self> {
        let (folder, name) = split_name(path);
        let (above, folder_name) = split_name(folder.strip_suffix(b"/")?);
        let (format, base) = match (folder_name, name) {
            (_, b"RECORD") if folder_name.ends_with(b".dist-info") => (RecordFormat::Python, above),
            (b"info", b"files") => (RecordFormat::Paths, above),
            (b"info", b"paths.json") => (RecordFormat::CondaJson, above),
            (b"conda-meta", _) if name.ends_with(b".json") => (RecordFormat::CondaJson, above),
            (b"info", _) if name.ends_with(b".md5sums") => {
                (RecordFormat::Dpkg, above.strip_suffix(b"var/lib/dpkg/")?)
            }
            (b"info", _) if name.ends_with(b".list") => {
                (RecordFormat::Paths, above.strip_suffix(b"var/lib/dpkg/")?)
            }
            _ => return None,
        };
        Some(Self {
            format,
            depth: Reverse(base.len()),
            base: base.to_vec(),
        })
    }

    /// A path as the record writes it, from the top of the tree.
    pub(super) fn full_path(&self, path: &[u8]) -> Vec<u8> {
        // Python writes a path outside the environment's packages from the root of the file system.
        match path.starts_with(b"/") && self.format == RecordFormat::Python {
            true => path.to_vec(),
            false => [&self.base, path].concat(),
        }
    }

    /// The paths that the record lists, as it writes them. A record that cannot be read lists none.
    pub(super) fn paths(&self, text: &[u8]) -> Vec<Vec<u8>> {
        let paths = RefCell::new(Vec::new());
        _ = self.edit(text, &|path| {
            paths.borrow_mut().push(path.to_vec());
            None
        });
        paths.into_inner()
    }

    /// What tells the package of the record at `own_path`, which lists `paths`, from any other package.
    pub(super) fn identity(&self, own_path: &[u8], paths: &[Vec<u8>]) -> Vec<u8> {
        match own_path.strip_prefix(&*self.base).unwrap_or(own_path) {
            // These names are the same in every conda package, but no two packages have one file.
            b"info/files" | b"info/paths.json" => paths.first().cloned().unwrap_or_default(),
            name => name.to_vec(),
        }
    }

    /// The record's new text, unless it lists no file that changes and is to gain no `rows`.
    pub(super) fn update<'a>(
        &self,
        text: &[u8],
        edit_at: &EditAt<'a>,
        rows: &[NewRow],
    ) -> Result<Option<Vec<u8>>> {
        let edited = self.edit(text, &|path| edit_at(&self.full_path(path)))?;
        let text = edited.as_deref().unwrap_or(text);
        let listed = if rows.is_empty() {
            Vec::new()
        } else {
            self.paths(text)
        };
        let rows = Vec::from_iter(rows.iter().filter(|row| !listed.contains(&row.path)));
        if rows.is_empty() {
            return Ok(edited);
        }
        Ok(Some(match self.format {
            RecordFormat::Python => lines::append(text, &rows, lines::new_python_row),
            RecordFormat::Paths => lines::append(text, &rows, |row| row.path.clone()),
            RecordFormat::Dpkg => lines::append(text, &rows, lines::new_md5sum),
            RecordFormat::CondaJson => conda::append(text, &rows)?,
        }))
    }

    /// Applies the edits that `edit_at` gives for the paths as the record writes them.
    fn edit(&self, text: &[u8], edit_at: &EditAt<'_>) -> Result<Option<Vec<u8>>> {
        match self.format {
            RecordFormat::Python => Ok(lines::update(text, |line| lines::python(line, edit_at))),
            RecordFormat::Paths => Ok(lines::update(text, |line| lines::path(line, edit_at))),
            RecordFormat::Dpkg => Ok(lines::update(text, |line| lines::md5sum(line, edit_at))),
            RecordFormat::CondaJson => conda::update(text, edit_at),
        }
    }
}
