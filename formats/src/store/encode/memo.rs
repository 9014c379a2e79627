//! Reusing what an earlier run has worked out for the same images.
//!
//! Each costly stage of the encoder looks its result up under a key that holds all that the result
//! depends on. So a pack has the same bytes with a cache as without one.

use std::ops::Range;

use crate::bytes::{Cursor, put_blob, put_varint};
use crate::store::{Level, Memory};
use crate::{Digest, Error, Result};

/// Tells this encoder from others of the same release. A test fails if it changes and this does not.
pub(in crate::store) const REVISION: u64 = 1;

#[derive(Clone, Copy)]
pub(super) struct Memo<'a> {
    pub(super) memory: Option<&'a dyn Memory>,
    pub(super) level: Level,
}

/// The place of one result. Without a cache, it never holds anything.
pub(super) struct Slot<'a>(Option<(&'a dyn Memory, Digest)>);

impl<'a> Memo<'a> {
    /// The place for what `stage` makes of these `inputs`.
    pub(super) fn slot<T: Record>(self, stage: &str, inputs: impl FnOnce() -> T) -> Slot<'a> {
        Slot(self.memory.map(|memory| {
            let (release, zstd) = (env!("CARGO_PKG_VERSION"), zstd_safe::version_number());
            let mut key =
                format!("{release} {REVISION} {zstd} {:?} {stage}\n", self.level).into_bytes();
            inputs().put(&mut key);
            (memory, Digest::of(&key))
        }))
    }
}

impl Slot<'_> {
    pub(super) fn get<T: Record>(&self) -> Option<T> {
        let (memory, key) = self.0.as_ref()?;
        T::take(&mut Cursor::new(&memory.recall(key)?, "a cache entry")).ok()
    }

    pub(super) fn set<T: Record>(&self, value: &T) {
        if let Some((memory, key)) = &self.0 {
            let mut bytes = Vec::new();
            value.put(&mut bytes);
            memory.remember(key, &bytes);
        }
    }

    pub(super) fn get_or_make<T: Record>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        self.get()
            .map_or_else(|| make().inspect(|value| self.set(value)), Ok)
    }
}

/// A value that can be a key or an entry of the cache.
pub(super) trait Record: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut Cursor<'_>) -> Result<Self>;
}

macro_rules! numbers_are_records {
    ($($number:ty),*) => {$(
        impl Record for $number {
            fn put(&self, out: &mut Vec<u8>) {
                put_varint(out, *self as u64);
            }

            fn take(input: &mut Cursor<'_>) -> Result<Self> {
                input.varint_as()
            }
        }
    )*};
}
numbers_are_records!(u8, u64, usize);

impl Record for Digest {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.0);
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        input.array().map(Self)
    }
}

impl Record for Box<[u8]> {
    fn put(&self, out: &mut Vec<u8>) {
        put_blob(out, self);
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        input.blob().map(Self::from)
    }
}

impl Record for Range<usize> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.start, self.end).put(out);
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        Record::take(input).map(|(start, end)| start..end)
    }
}

impl<A: Record, B: Record> Record for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        Ok((A::take(input)?, B::take(input)?))
    }
}

impl<T: Record> Record for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        (0..usize::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<T: Record> Record for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        u8::from(self.is_some()).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        (input.u8()? != 0).then(|| T::take(input)).transpose()
    }
}

/// The error for an entry that this encoder cannot have written.
pub(super) fn foreign() -> Error {
    Error::damaged("a cache entry has an unknown value")
}
