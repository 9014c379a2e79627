//! The members of zip files and of static libraries.

use std::io::{Cursor, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use object::read::archive::ArchiveFile;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::Blob;
use crate::{Error, ErrorKind, Result};

/// How deep archives may be nested.
pub(super) const MAX_DEPTH: usize = 4;

/// One pass of deflate expands by at most 1032, so only zips that multiply each other get past this.
const MAX_EXPANSION: u64 = 1100;

pub(crate) fn is_zip(data: &[u8]) -> bool {
    data.starts_with(b"PK\x03\x04") || data.starts_with(b"PK\x05\x06")
}

pub(super) fn is_ar(data: &[u8]) -> bool {
    data.starts_with(b"!<arch>\n") || data.starts_with(b"!<thin>\n")
}

/// How many more bytes the zips in one file may inflate to.
pub(crate) struct Allowance(AtomicU64);

impl Allowance {
    pub(crate) fn for_file(bytes: &[u8]) -> Self {
        Self(AtomicU64::new(
            (bytes.len() as u64).saturating_mul(MAX_EXPANSION),
        ))
    }

    fn take(&self, bytes: u64) -> Result<()> {
        let take = |left: u64| left.checked_sub(bytes);
        match self
            .0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take)
        {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::new(
                ErrorKind::Limit,
                format!("the archive expands past the limit of {MAX_EXPANSION} times its size"),
            )),
        }
    }
}

/// An open zip file. Clones are cheap, and read independently.
#[derive(Clone)]
pub(crate) struct Zip {
    pub(crate) archive: ZipArchive<Cursor<Blob>>,
}

impl Zip {
    pub(crate) fn open(bytes: &Blob) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(bytes.clone())).map_err(|error| {
            Error::damaged(format!("the zip file is cut off or damaged ({error})"))
        })?;
        if archive.has_duplicate_names() {
            return Err(Error::damaged("the zip file has two members of one name"));
        }
        if archive.has_overlapping_entries()? {
            return Err(Error::damaged("the zip file's members overlap"));
        }
        Ok(Self { archive })
    }

    /// The position and name of each member that is a file.
    pub(crate) fn files(&self) -> Result<Vec<(usize, String)>> {
        let mut files = Vec::new();
        for index in 0..self.archive.len() {
            let member = self.archive.by_index_data(index)?;
            if member.is_file() {
                files.push((index, member.name()?.into_owned()));
            }
        }
        Ok(files)
    }

    /// Inflates a member, and checks its CRC.
    pub(crate) fn read(&self, index: usize, allowance: &Allowance) -> Result<Blob> {
        let mut archive = self.archive.clone();
        let member = archive.by_index(index)?;
        let size = member.size();
        if member.compression() != CompressionMethod::Stored {
            allowance.take(size)?;
        }
        let bytes =
            Blob::collect(member.take(size.saturating_add(1))).map_err(|error| {
                match error.raw_os_error() {
                    Some(_) => Error::from(error).within("cannot unpack it to a temporary file"),
                    None => Error::damaged(format!("the member is damaged ({error})")),
                }
            })?;
        if bytes.len() as u64 != size {
            return Err(Error::damaged(format!(
                "the member does not have its declared {size} bytes"
            )));
        }
        Ok(bytes)
    }
}

#[doc(hidden)]
impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        let kind = match &error {
            ZipError::Io(io) if io.raw_os_error().is_some() => ErrorKind::Io,
            ZipError::Io(_) | ZipError::InvalidArchive(_) => ErrorKind::Damaged,
            _ => ErrorKind::Unsupported,
        };
        Self::new(kind, error.to_string())
    }
}

/// The members of a `.a` or `.lib` up to the first damaged one, and that one's error.
pub(super) fn ar_members(bytes: &Blob) -> (Vec<(String, Blob)>, Result<()>) {
    let mut members = Vec::new();
    let damaged = |error| Error::damaged(format!("the archive is cut off or damaged ({error})"));
    let mut read = || {
        let archive = ArchiveFile::parse(&**bytes).map_err(damaged)?;
        if archive.is_thin() {
            let message = "a thin archive only names its members: give those files instead";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        for member in archive.members() {
            let member = member.map_err(damaged)?;
            let len = member.data(&**bytes).map_err(damaged)?.len();
            let start = (member.file_range().0 as usize).min(bytes.len() - len);
            let name = String::from_utf8_lossy(member.name()).into_owned();
            members.push((name, bytes.slice(start..start + len)));
        }
        Ok(())
    };
    let result = read();
    (members, result)
}
