//! Memory for a decoded block or image.

use std::ops::{Deref, DerefMut};

use crate::Result;

/// Bytes that start as zeros.
///
/// Touching fresh memory a small page at a time takes about as long as decoding into it, so on Linux
/// a large buffer asks for huge pages.
pub enum Buffer {
    Heap(Vec<u8>),
    #[cfg(target_os = "linux")]
    Mapped(memmap2::MmapMut, std::ops::Range<usize>),
}

#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

/// A system that cannot give less memory than this will not get far anyway.
const MAY_NOT_FIT: usize = 1 << 20;

impl Buffer {
    /// `len` zero bytes. The caller must limit a `len` that comes from the input.
    pub fn zeroed(len: usize) -> Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(mapped) = Self::mapped(len) {
            return Ok(mapped);
        }
        Self::on_heap(len)
    }

    /// As [`zeroed`](Self::zeroed), for a buffer that is to become a `Vec` without a copy.
    pub(crate) fn on_heap(len: usize) -> Result<Self> {
        if len >= MAY_NOT_FIT {
            // `vec!` would abort.
            drop(std::hint::black_box(super::reserve(len as u64)?));
        }
        Ok(Self::Heap(vec![0; len]))
    }

    #[cfg(target_os = "linux")]
    fn mapped(len: usize) -> Option<Self> {
        use memmap2::{Advice, MmapOptions};
        if !(HUGE_PAGE / 2..isize::MAX as usize).contains(&len) {
            return None;
        }
        // A huge page for only a little of the end would waste memory.
        let huge_len = (len + HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE;
        let map = MmapOptions::new()
            .len(len.max(huge_len) + HUGE_PAGE)
            .map_anon()
            .ok()?;
        let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // If the kernel refuses, the buffer works all the same, with small pages.
        _ = map.advise_range(Advice::HugePage, start, huge_len);
        Some(Self::Mapped(map, start..start + len))
    }

    /// Shortens the buffer, and keeps its memory.
    pub(crate) fn truncate(&mut self, len: usize) {
        match self {
            Self::Heap(bytes) => bytes.truncate(len),
            #[cfg(target_os = "linux")]
            Self::Mapped(_, range) => range.end = range.end.min(range.start + len),
        }
    }

    /// The most memory that the buffer holds, in bytes.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.capacity(),
            #[cfg(target_os = "linux")]
            Self::Mapped(map, range) => map.len().min(range.len() + HUGE_PAGE / 2),
        }
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl From<Buffer> for Vec<u8> {
    fn from(buffer: Buffer) -> Self {
        match buffer {
            Buffer::Heap(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Buffer::Mapped(..) => buffer.to_vec(),
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Self::Mapped(map, range) => &map[range.clone()],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Self::Mapped(map, range) => &mut map[range.clone()],
        }
    }
}
