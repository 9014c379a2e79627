//! The objects and static libraries of a link, and their copies.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{archive, elf};

use super::elf::{Elf, damaged};
use crate::Result;
use crate::input::Blob;

/// Whether a file is an ELF object or a static library.
pub(super) fn is_linkable(path: &Path) -> bool {
    /// Where `e_type` is, in every ELF class.
    const TYPE: usize = 16;
    let mut start = Vec::new();
    let read = |file: File| file.take(TYPE as u64 + 2).read_to_end(&mut start);
    path.is_file()
        && File::open(path).and_then(read).is_ok()
        && (start.starts_with(&archive::MAGIC)
            || start.starts_with(&archive::THIN_MAGIC)
            || (start.starts_with(&elf::ELFMAG)
                && start.get(TYPE..) == Some(&elf::ET_REL.0.to_le_bytes())))
}

/// A file that the linker reads.
pub(super) struct Input {
    /// What the link line names: this file, or the thin archive that lists it.
    pub(super) named: PathBuf,
    /// Its path in that thin archive.
    member: Option<PathBuf>,
    pub(super) bytes: Blob,
}

impl Input {
    /// The file itself; or for a thin archive, its members.
    pub(super) fn open(named: &Path) -> Result<Vec<Self>> {
        let input = |member, bytes| Self {
            named: named.to_owned(),
            member,
            bytes,
        };
        let bytes = Blob::open(named)?;
        if !bytes.starts_with(&archive::THIN_MAGIC) {
            return Ok(vec![input(None, bytes)]);
        }
        let folder = named.parent().unwrap_or(Path::new(""));
        let mut members = Vec::new();
        for member in ArchiveFile::parse(&*bytes).map_err(damaged)?.members() {
            let member = PathBuf::from(OsStr::from_bytes(member.map_err(damaged)?.name()));
            // No copy of the archive could lead to a copy of a member with an absolute path.
            let file = folder.join(&member);
            if member.is_relative() {
                members.push(input(Some(member), Blob::open(&file)?));
            }
        }
        Ok(members)
    }

    /// The objects in this file, with their file names.
    pub(super) fn objects(&self) -> Result<Vec<(String, Elf<'_>)>> {
        let name = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let mut objects = Vec::new();
        if let Ok(archive) = ArchiveFile::parse(&*self.bytes) {
            for member in archive.members() {
                let member = member.map_err(damaged)?;
                let object = Elf::parse(member.data(&*self.bytes).map_err(damaged)?);
                objects.extend(
                    object.map(|object| (name(OsStr::from_bytes(member.name()).as_ref()), object)),
                );
            }
        } else if let Some(object) = Elf::parse(&self.bytes) {
            objects.push((name(self.member.as_ref().unwrap_or(&self.named)), object));
        }
        objects.retain(|(_, object)| object.is_object());
        Ok(objects)
    }
}

/// Writes the copies of the files that `named` stands for, and returns what to name instead.
///
/// File names are kept, since options, scripts and map files refer to them.
pub(super) fn write_copies(
    named: &Path,
    files: &[Input],
    changed: impl Fn(usize) -> Vec<u8>,
    folder: &Path,
) -> io::Result<PathBuf> {
    // A thin archive's members may be above it. The copies must stay inside `folder`.
    let members = files.iter().filter_map(|file| file.member.as_deref());
    let ups = |member: &Path| {
        member
            .components()
            .filter(|part| *part == Component::ParentDir)
            .count()
    };
    let depth = members.map(ups).max();
    let folder = (0..depth.unwrap_or(0)).fold(folder.to_owned(), |folder, _| folder.join("-"));
    fs::create_dir_all(&folder)?;
    let copy = folder.join(named.file_name().unwrap_or_default());
    if depth.is_some() {
        fs::write(&copy, fs::read(named)?)?;
    }
    for (index, file) in files.iter().enumerate() {
        let path = file
            .member
            .as_ref()
            .map_or(copy.clone(), |member| folder.join(member));
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, changed(index))?;
    }
    Ok(copy)
}
