//! Writing a folder with some files changed: as a copy, or in place.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use filetime::FileTime;
use kernpack_formats::Digest;
use walkdir::WalkDir;

use super::changes::{Changes, Edit};
use super::metadata::Shortfalls;
use super::plan::Planner;
use super::record::Record;
use super::splice::Splice;
use crate::error::{self, Context, ErrorKind, Result};
use crate::tree::archive::directory::Directory;
use crate::tree::archive::oci::is_root_file;
use crate::tree::blob::Blob;
use crate::tree::draft::{self, Draft};
use crate::tree::folder::{self, Folder, Identity, NameRules, identity};
use crate::tree::listing::{EntryKind, split_name};
use crate::tree::output::{self, cannot_write, folder_of};

/// Every change to the files of a folder, before any is made.
pub struct FolderEdits {
    root: PathBuf,
    /// By the path from the root.
    edits: BTreeMap<PathBuf, (Turn, Edit)>,
    /// The new files, each with the path of its neighbour, by their paths from the root.
    additions: BTreeMap<PathBuf, (PathBuf, Blob)>,
    /// Has the digests in the names of an image's blobs.
    splice: Splice,
    /// By how many bytes the folder grows.
    pub growth: i64,
}

/// A file, and the digest of its new bytes if it has any. The names of one version stay hard links.
type Version = (Identity, Option<Digest>);

/// The order of changes in place.
///
/// A record changes before the files that it lists. If the process is killed in between, a second run
/// finds those files unchanged, and gives them the very bytes that the record describes. In the other
/// order, the second run would see no reason to look at the record.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    /// A blob under a new name, which nothing refers to yet.
    NewBlob,
    Record(Reverse<Record>),
    ImageIndex,
    /// A symbolic link changes while it still leads somewhere.
    Symlink,
    Removal,
    Replacement,
}

impl FolderEdits {
    /// Works out all that follows from `changes`. What the user should know goes to `warnings`.
    pub fn plan(root: &Path, changes: &Changes, warnings: &mut Vec<String>) -> Result<Self> {
        // Each hard link is planned as a file of its own, since its changes and its records are its own.
        let role = |path: &Path| (!path.is_symlink()).then(|| path.to_owned());
        let rules = NameRules {
            role,
            ..NameRules::default()
        };
        let directory = Directory::Folder(Folder::list(root, &rules));
        let splice = Planner { changes, warnings }.tree(&directory)?.splice;
        let Directory::Folder(Folder { paths, entries, .. }) = directory else {
            unreachable!("it was made as a folder");
        };
        let edits_by_name: HashMap<&[u8], &Edit> = (splice.edits.iter())
            .map(|(&position, edit)| (&entries[position].name[..], edit))
            .collect();
        let (mut edits, mut growth, mut counted) = (BTreeMap::new(), 0, HashSet::new());
        let mut additions = BTreeMap::new();
        for addition in splice.additions.values() {
            let neighbour = paths[addition.beside].clone();
            additions.insert(
                neighbour.with_file_name(&addition.name),
                (neighbour, addition.bytes.clone()),
            );
            growth += addition.bytes.len() as i64;
        }
        for (path, entry) in paths.into_iter().zip(&entries) {
            let first_name = match &entry.kind {
                EntryKind::HardLink(first) => first,
                _ => &entry.name,
            };
            let Some(&edit) = edits_by_name
                .get(&entry.name[..])
                .or(edits_by_name.get(&first_name[..]))
            else {
                continue;
            };
            if entry.kind == EntryKind::File {
                let old = fs::metadata(root.join(&path)).within(path.display())?;
                let new_len = if let Edit::Replace(new) = edit {
                    new.len()
                } else {
                    0
                };
                if counted.insert(identity(&root.join(&path), &old)?) {
                    growth += new_len as i64 - old.len() as i64;
                }
            }
            let turn = match Record::of(&entry.name) {
                Some(record) => Turn::Record(Reverse(record)),
                None if splice.with_new_digests(&entry.name) != entry.name => Turn::NewBlob,
                None if is_root_file(split_name(&entry.name).1) => Turn::ImageIndex,
                None if matches!(entry.kind, EntryKind::Symlink(_)) => Turn::Symlink,
                None if matches!(edit, Edit::Remove) => Turn::Removal,
                None => Turn::Replacement,
            };
            edits.insert(path, (turn, edit.clone()));
        }
        Ok(Self {
            root: root.to_owned(),
            edits,
            additions,
            splice,
            growth,
        })
    }

    /// Refuses a destination for [`copy`](Self::copy). Call this before any long work.
    pub fn check_destination(root: &Path, destination: &Path) -> Result<()> {
        let parent = fs::canonicalize(folder_of(destination)).map_err(cannot_write(destination))?;
        if destination.symlink_metadata().is_ok() || output::is_inside(root, &parent) {
            let message = "the copy of a folder must be a new folder outside it";
            return Err(error::invalid(message).within(destination.display()));
        }
        Ok(())
    }

    /// Writes the changed folder as the new folder `destination`, which appears only when it is whole.
    pub fn copy(&self, destination: &Path, warnings: &mut Vec<String>) -> Result<()> {
        let made = Draft::new(folder_of(destination), create_private_folder);
        let (draft, ()) = made.map_err(cannot_write(destination))?;
        let (mut copies, mut folders, mut shortfalls) =
            (HashMap::new(), Vec::new(), Shortfalls::default());
        for entry in WalkDir::new(&self.root)
            .into_iter()
            .filter_entry(|entry| !draft::is_draft(entry.file_name()))
        {
            let entry = entry.map_err(|cause| error::from_cause(ErrorKind::Io, cause))?;
            let relative = entry.relative_path();
            let copy = draft.path.join(self.renamed(relative));
            let copied = match entry.depth() == 0 || entry.file_type().is_dir() {
                true => fs::metadata(entry.path()).and_then(|metadata| {
                    folders.push((entry.path().to_owned(), metadata, copy.clone()));
                    if entry.depth() == 0 {
                        Ok(())
                    } else {
                        fs::create_dir(&copy)
                    }
                }),
                false => self.copy_file(relative, &copy, &mut copies, &mut shortfalls),
            };
            copied.within(format_args!(
                "cannot copy {} to {}",
                entry.path().display(),
                destination.display()
            ))?;
        }
        for (relative, (neighbour, bytes)) in &self.additions {
            let added = shortfalls.add(
                &draft.path.join(relative),
                bytes,
                &self.root.join(neighbour),
            );
            added.map_err(cannot_write(&destination.join(relative)))?;
        }
        // Adding to a folder changes its time, and its mode may forbid that. So folders come last.
        for (original, metadata, copy) in folders.iter().rev() {
            shortfalls
                .copy(original, metadata, copy)
                .map_err(cannot_write(destination))?;
        }
        warnings.extend(shortfalls.warning());
        draft.finish(destination).map_err(cannot_write(destination))
    }

    /// Copies what is no folder. `copies` has the first copy of each version of a file.
    fn copy_file(
        &self,
        relative: &Path,
        copy: &Path,
        copies: &mut HashMap<Version, PathBuf>,
        shortfalls: &mut Shortfalls,
    ) -> io::Result<()> {
        let original = self.root.join(relative);
        let (new, metadata) = match self.edits.get(relative) {
            Some((_, Edit::Remove)) => return Ok(()),
            Some((_, Edit::Replace(new))) => (Some(new), fs::metadata(&original)?),
            None => (None, fs::symlink_metadata(&original)?),
        };
        let key = (identity(&original, &metadata)?, new.map(digest));
        if let Some(first) = copies.get(&key) {
            return fs::hard_link(first, copy);
        }
        match new {
            Some(new) => new.write_to(&mut fs::File::create_new(copy)?)?,
            #[cfg(unix)]
            None if metadata.is_symlink() => {
                std::os::unix::fs::symlink(self.renamed(&fs::read_link(&original)?), copy)?
            }
            #[cfg(target_os = "linux")]
            None if !metadata.is_file() => make_special_file(copy, &metadata)?,
            None => _ = fs::copy(&original, copy)?,
        }
        copies.insert(key, copy.to_owned());
        shortfalls.copy(&original, &metadata, copy)
    }

    /// Changes the folder itself. Each file is replaced by a new one in one step, so it is always whole,
    /// and its hard links outside the folder keep the old bytes.
    pub fn apply(&self, warnings: &mut Vec<String>) -> Result<()> {
        for leftover in folder::paths_below(&self.root)
            .filter(|path| path.file_name().is_some_and(draft::is_draft))
        {
            _ = draft::remove(&leftover);
        }
        let mut edits = Vec::from_iter(&self.edits);
        edits.sort_by_key(|&(_, (turn, _))| turn);
        let (mut replacements, mut shortfalls) = (HashMap::new(), Shortfalls::default());
        // A new file comes first, so that no file ever lacks what it needs.
        for (relative, (neighbour, bytes)) in &self.additions {
            let (path, neighbour) = (self.root.join(relative), self.root.join(neighbour));
            let added = keeping_folder_time(&path, || shortfalls.add(&path, bytes, &neighbour));
            added.map_err(cannot_write(&path))?;
        }
        for &(relative, (_, edit)) in &edits {
            let (old, path) = (
                self.root.join(relative),
                self.root.join(self.renamed(relative)),
            );
            let changed = keeping_folder_time(&path, || {
                let Edit::Replace(new) = edit else {
                    return fs::remove_file(&old);
                };
                let metadata = fs::metadata(&old)?;
                let key = (identity(&old, &metadata)?, Some(digest(new)));
                if let Some(first) = replacements.get(&key) {
                    let (draft, ()) =
                        Draft::new(folder_of(&path), |draft| fs::hard_link(first, draft))?;
                    return draft.finish(&path);
                }
                output::replace_durably(
                    &path,
                    |file| new.write_to(file),
                    |draft| shortfalls.copy(&old, &metadata, draft),
                )?;
                replacements.insert(key, path.clone());
                Ok(())
            });
            changed.map_err(cannot_write(&path))?;
        }
        #[cfg(unix)]
        if !self.splice.digests.is_empty() {
            self.follow_renamed_blobs()
                .map_err(cannot_write(&self.root))?;
        }
        for (old_blob, _) in edits.iter().filter(|(_, (turn, _))| *turn == Turn::NewBlob) {
            let path = self.root.join(old_blob);
            keeping_folder_time(&path, || fs::remove_file(&path)).map_err(cannot_write(&path))?;
        }
        warnings.extend(shortfalls.warning());
        Ok(())
    }

    /// Points each symbolic link to an image's blob at that blob's new name.
    #[cfg(unix)]
    fn follow_renamed_blobs(&self) -> io::Result<()> {
        for link in folder::paths_below(&self.root) {
            if let Some(old) = fs::read_link(&link)
                .ok()
                .filter(|old| self.renamed(old) != *old)
            {
                let relink = |draft: &Path| std::os::unix::fs::symlink(self.renamed(&old), draft);
                Draft::new(folder_of(&link), relink)?.0.finish(&link)?;
            }
        }
        Ok(())
    }

    /// A path with each old digest in it replaced.
    fn renamed(&self, path: &Path) -> PathBuf {
        let renamed = path
            .to_str()
            .map(|text| self.splice.with_new_digests(text.as_bytes()));
        let renamed = renamed
            .as_deref()
            .and_then(|bytes| str::from_utf8(bytes).ok());
        renamed.map_or(path.as_os_str(), OsStr::new).into()
    }
}

fn digest(bytes: &Blob) -> Digest {
    let digest = Digest::of(bytes);
    bytes.release();
    digest
}

/// Runs `change`, and then gives the folder of `file` the time of modification that it had.
fn keeping_folder_time(file: &Path, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let modified = FileTime::from_last_modification_time(&fs::metadata(folder_of(file))?);
    change()?;
    // Only a folder's owner may set its time.
    _ = filetime::set_file_mtime(folder_of(file), modified);
    Ok(())
}

/// Nobody else may look into a copy before its files and folders have their own modes.
fn create_private_folder(path: &Path) -> io::Result<()> {
    let builder = &mut fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.create(path)
}

/// Makes a pipe, a socket or a device like the one that has this metadata.
#[cfg(target_os = "linux")]
fn make_special_file(path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    use std::os::unix::fs::MetadataExt;
    Ok(mknodat(
        CWD,
        path,
        FileType::from_raw_mode(metadata.mode()),
        Mode::RUSR | Mode::WUSR,
        metadata.rdev(),
    )?)
}
