//! Bytes that many images share, kept out of the heap where they are large.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

use crate::error::{Context, Error, Result};

/// From this size on, bytes are mapped from a file.
const MAP_FROM: u64 = 64 << 10;
const WRITE_BUFFER: usize = 256 << 10;
/// A [`BlobReader`] keeps about this many bytes in memory.
const READ_WINDOW: usize = 8 << 20;

/// A part of a file or buffer, which it keeps alive.
#[derive(Clone)]
pub struct Blob {
    whole: Arc<Storage>,
    range: Range<usize>,
}

enum Storage {
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
    Mapped(Mmap),
}

impl Blob {
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            range: 0..bytes.as_ref().len(),
            whole: Arc::new(Storage::Memory(Box::new(bytes))),
        }
    }

    /// The bytes of a file, mapped if it is large and can be mapped.
    pub fn open(path: &Path) -> Result<Self> {
        File::open(path)
            .and_then(Self::of_file)
            .within(path.display())
    }

    fn of_file(file: File) -> io::Result<Self> {
        if file.metadata()?.len() >= MAP_FROM
            && let Ok(mapped) = Self::map(&file)
        {
            return Ok(mapped);
        }
        Self::collect(file)
    }

    /// Reads a stream to its end: into memory if it is short, else into a file without a name.
    pub fn collect(mut stream: impl Read) -> io::Result<Self> {
        let mut start = Vec::new();
        if (stream.by_ref().take(MAP_FROM).read_to_end(&mut start)? as u64) < MAP_FROM {
            start.shrink_to_fit();
            return Ok(Self::new(start));
        }
        Self::spool(|file| io::copy(&mut start.chain(stream), file).map(drop))
    }

    /// What `write` puts into a file without a name, for bytes that may not fit in memory.
    pub fn spool(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let file = tempfile::tempfile().map_err(temp_file_error)?;
        let mut writer = BufWriter::with_capacity(WRITE_BUFFER, TempWriter(&file));
        write(&mut writer)?;
        writer.flush()?;
        Self::map(&file).map_err(temp_file_error)
    }

    #[expect(
        unsafe_code,
        reason = "inputs are gigabytes, and only parts are needed at a time"
    )]
    pub(super) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: a mapped file must not change. A temporary file has no name, so nobody can open it,
        // and a shelf is written only in parts that have not been handed out yet.
        // An input stays as it is while we run, which every linker relies on too, and our own
        // outputs replace files by renaming and never write into them.
        let mapped = unsafe { Mmap::map(file) }?;
        Ok(Self {
            range: 0..mapped.len(),
            whole: Arc::new(Storage::Mapped(mapped)),
        })
    }

    /// Gives the memory of mapped bytes back to the system. They are read again when next needed.
    #[cfg_attr(
        unix,
        expect(
            unsafe_code,
            reason = "memory must follow the largest file, not all files"
        )
    )]
    pub fn release(&self) {
        #[cfg(unix)]
        if let Storage::Mapped(mapped) = &*self.whole {
            let (start, len) = (self.range.start, self.range.len());
            // SAFETY: dropping pages is unsound where it changes what they hold. This mapping is shared
            // and read-only, so a dropped page comes back from the file with the same bytes.
            _ = unsafe {
                mapped.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, len)
            };
        }
    }

    /// Reads the bytes in order, without ever holding them all in memory.
    pub fn reader(&self) -> BlobReader {
        BlobReader {
            blob: self.clone(),
            position: 0,
            unreleased_from: 0,
        }
    }

    /// The part at `range`. Like slicing, this panics if the range is out of bounds.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        Self {
            whole: self.whole.clone(),
            range: self.range.start + range.start..self.range.start + range.end,
        }
    }

    /// Whether this was sliced from `outer`.
    pub fn is_part_of(&self, outer: &Self) -> bool {
        Arc::ptr_eq(&self.whole, &outer.whole)
            && outer.range.start <= self.range.start
            && self.range.end <= outer.range.end
    }

    /// Where this part lies in `outer`, from which it must have been sliced. Else this panics.
    pub fn range_in(&self, outer: &Self) -> Range<usize> {
        assert!(Arc::ptr_eq(&self.whole, &outer.whole));
        self.range.start - outer.range.start..self.range.end - outer.range.start
    }

    /// Writes all the bytes, as a [reader](Self::reader) gives them.
    pub fn write_to(&self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        for start in (0..self.len()).step_by(READ_WINDOW) {
            let window = self.slice(start..self.len().min(start + READ_WINDOW));
            out.write_all(&window)?;
            window.release();
        }
        Ok(())
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.whole {
            Storage::Memory(bytes) => &(**bytes).as_ref()[self.range.clone()],
            Storage::Mapped(mapped) => &mapped[self.range.clone()],
        }
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl std::fmt::Debug for Blob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

/// Reads a [`Blob`], and releases what it has read.
#[derive(Clone)]
pub struct BlobReader {
    blob: Blob,
    position: usize,
    unreleased_from: usize,
}

impl BlobReader {
    fn release(&mut self) {
        if self.unreleased_from < self.position {
            self.blob
                .slice(self.unreleased_from..self.position)
                .release();
        }
        self.unreleased_from = self.position;
    }
}

impl BufRead for BlobReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let rest = &self.blob[self.position..];
        Ok(&rest[..rest.len().min(READ_WINDOW)])
    }

    fn consume(&mut self, len: usize) {
        self.position += len;
        if self.position >= self.unreleased_from + READ_WINDOW {
            self.release();
        }
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}

/// A position past the end becomes the end.
impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut cursor = io::Cursor::new(&*self.blob);
        cursor.set_position(self.position as u64);
        let position = cursor.seek(to)?.min(self.blob.len() as u64);
        if position != self.position as u64 {
            self.release();
            (self.position, self.unreleased_from) = (position as usize, position as usize);
        }
        Ok(position)
    }
}

impl Drop for BlobReader {
    fn drop(&mut self) {
        self.release();
    }
}

/// A temporary file whose errors say that they are its own.
struct TempWriter<'a>(&'a File);

impl Write for TempWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(temp_file_error)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Adds the system's temporary folder to the error of a file in it.
pub fn temp_file_error(cause: io::Error) -> io::Error {
    let folder = tempfile::env::temp_dir();
    let error = Error::from(cause).within(format_args!(
        "cannot use a temporary file in {}",
        folder.display()
    ));
    io::Error::other(error.help("set TMPDIR to a folder that has room"))
}
