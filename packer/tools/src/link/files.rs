//! The objects and static libraries that a link reads, and their copies.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use kernpack_core::scan::sections;
use kernpack_core::tree::{Archive, Blob, File, ar};
use kernpack_core::{Context, Result};
use object::{Object, ObjectKind};

/// Whether a file is an object or a static library.
pub(super) fn is_linkable(path: &Path) -> bool {
    let is_linkable = |bytes: Blob| match Archive::identify(&bytes) {
        Some(archive) => matches!(archive, Archive::Ar | Archive::ThinAr),
        None => {
            object::File::parse(&*bytes).is_ok_and(|file| file.kind() == ObjectKind::Relocatable)
        }
    };
    path.is_file() && Blob::open(path).is_ok_and(is_linkable)
}

/// Whether an object or static library has a section of fatbins.
pub(super) fn has_fatbins(path: &Path) -> bool {
    NamedFile::open(path).is_ok_and(|named| named.objects.iter().any(sections::has_any))
}

/// An object or static library that the command line names.
pub(super) struct NamedFile {
    pub(super) path: PathBuf,
    /// The files on disk that it stands for, each with its path from the named file's folder.
    ///
    /// That is the file itself, and for a thin archive also its members.
    pub(super) files: Vec<(PathBuf, File)>,
    /// The objects in those files.
    pub(super) objects: Vec<File>,
}

impl NamedFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let itself = File::open(path)?;
        let name = PathBuf::from(path.file_name().unwrap_or_default());
        let mut files = vec![(name, itself.clone())];
        if Archive::identify(&itself.bytes) == Some(Archive::ThinAr) {
            for name in ar::thin_member_names(&itself.bytes).within(path.display())? {
                let member = Path::new(OsStr::from_bytes(name));
                // A copy of the archive would still lead to the original of a member with an absolute path.
                if member.is_relative() {
                    files.push((member.to_owned(), File::open(&path.with_file_name(member))?));
                }
            }
        }
        let mut objects = Vec::new();
        for (_, file) in &files {
            match Archive::identify(&file.bytes) {
                Some(Archive::Ar) => objects.extend(ar::members(file)?),
                Some(_) => {}
                None => objects.push(Ok(file.clone())),
            }
        }
        Ok(Self {
            path: path.to_owned(),
            files,
            objects: objects.into_iter().collect::<Result<_>>()?,
        })
    }

    /// Writes what `changed` makes of each file below `folder`, and returns the path to name instead.
    ///
    /// File names are kept, since options, scripts and map files refer to them.
    pub(super) fn write_copy(
        &self,
        folder: &Path,
        changed: impl Fn(&File) -> Vec<u8>,
    ) -> io::Result<PathBuf> {
        // A thin archive's members may lie above it, so go deep enough for them to stay inside `folder`.
        let steps_up =
            |(path, _): &(PathBuf, File)| path.iter().filter(|&part| part == "..").count();
        let depth = self.files.iter().map(steps_up).max().unwrap_or(0);
        let folder = (0..depth).fold(folder.to_owned(), |folder, _| folder.join("-"));
        fs::create_dir_all(&folder)?;
        for (relative, file) in &self.files {
            let path = folder.join(relative);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, changed(file))?;
        }
        Ok(folder.join(self.path.file_name().unwrap_or_default()))
    }
}
