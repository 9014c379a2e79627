//! Reading a pack's file piece by piece.
//!
//! The file is not mapped into memory, because touching a mapping ends the process once another
//! program has cut the file, as `cp` does before it writes.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use kernpack_formats::bytes::cut_off;
use kernpack_formats::{Error, ErrorKind, Result};

use crate::storage::{Contents, InMemory};

/// An open file, which any number of threads can read at once.
struct PackFile {
    file: File,
    when_opened: Metadata,
}

/// Opens a file. One that cannot be read at any offset, such as a pipe, is read to its end now.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Contents>> {
    let mut file = File::open(path)?;
    let when_opened = file.metadata()?;
    if when_opened.is_file() {
        return Ok(Box::new(PackFile { file, when_opened }));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Box::new(InMemory(bytes)))
}

impl PackFile {
    /// Reads until `len` bytes are there, or the file ends.
    fn read_up_to(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(usize::try_from(len).unwrap_or(usize::MAX))?;
        let file = &self.file;
        (ReadAt { file, offset }.take(len)).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Contents for PackFile {
    fn len(&self) -> u64 {
        let now = self.file.metadata();
        now.as_ref().unwrap_or(&self.when_opened).len()
    }

    fn read(&self, offset: u64, len: u64, what: &str) -> Result<Cow<'_, [u8]>> {
        match self.read_up_to(offset, len) {
            Ok(bytes) if bytes.len() as u64 == len => Ok(bytes.into()),
            Ok(bytes) => Err(cut_off(what, len, bytes.len() as u64)),
            Err(error) => {
                let message = format!("cannot read {what}: {error}");
                Err(Error::new(ErrorKind::Io, message).caused_by(error))
            }
        }
    }

    fn has_changed(&self) -> bool {
        let stamp = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        (self.file.metadata()).is_ok_and(|now| stamp(&now) != stamp(&self.when_opened))
    }
}

/// Reads from an offset of its own. The file's offset is shared with other threads, and with the
/// children of a `fork`.
struct ReadAt<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let len = std::os::unix::fs::FileExt::read_at(self.file, buffer, self.offset)?;
        #[cfg(windows)]
        let len = std::os::windows::fs::FileExt::seek_read(self.file, buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}
