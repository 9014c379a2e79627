//! Bytes that many images share, kept out of the heap where they are large.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use crate::{Error, Result};

/// From this size on, bytes are mapped from a file.
const MAP_FROM: u64 = 64 << 10;

/// A part of a file or buffer, which it keeps alive.
#[derive(Clone)]
pub struct Blob {
    whole: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Blob {
    pub(crate) fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            range: 0..bytes.as_ref().len(),
            whole: Arc::new(bytes),
        }
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        File::open(path)
            .and_then(Self::of_file)
            .map_err(|error| Error::io(path, error))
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
    pub(crate) fn collect(mut stream: impl Read) -> io::Result<Self> {
        let mut start = Vec::new();
        if (stream.by_ref().take(MAP_FROM).read_to_end(&mut start)? as u64) < MAP_FROM {
            start.shrink_to_fit();
            return Ok(Self::new(start));
        }
        let mut file = io::BufWriter::with_capacity(1 << 18, tempfile::tempfile()?);
        file.write_all(&start)?;
        io::copy(&mut stream, &mut file)?;
        Self::map(&file.into_inner()?)
    }

    #[expect(
        unsafe_code,
        reason = "inputs are gigabytes, and only parts are needed at a time"
    )]
    pub(crate) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: like a linker, we rely on inputs not being overwritten while we run. Our own
        // outputs replace files by renaming, and each image is checked against its digest.
        unsafe { memmap2::Mmap::map(file) }.map(Self::new)
    }

    /// The part at `range`, which the caller has checked.
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        Self {
            whole: self.whole.clone(),
            range: self.range.start + range.start..self.range.start + range.end,
        }
    }

    /// Where this is in `outer`, of which it is a slice.
    pub(crate) fn range_in(&self, outer: &Self) -> Range<usize> {
        assert!(Arc::ptr_eq(&self.whole, &outer.whole));
        self.range.start - outer.range.start..self.range.end - outer.range.start
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.whole).as_ref()[self.range.clone()]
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
