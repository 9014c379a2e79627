//! Reading bytes that lie in several blocks as if they were one string.

use std::borrow::Cow;
use std::ops::Range;

use crate::{Error, Result};

/// Byte strings that are read as one.
#[derive(Default)]
pub(crate) struct Rope<'a> {
    /// Each piece, with the offset at which it ends.
    pieces: Vec<(&'a [u8], u64)>,
    /// How many bytes have been read in order.
    taken: u64,
}

impl<'a> FromIterator<&'a [u8]> for Rope<'a> {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(pieces: I) -> Self {
        let mut end = 0;
        let pieces = pieces.into_iter().map(|piece| {
            end += piece.len() as u64;
            (piece, end)
        });
        Self {
            pieces: pieces.collect(),
            taken: 0,
        }
    }
}

impl<'a> Rope<'a> {
    fn len(&self) -> u64 {
        self.pieces.last().map_or(0, |&(_, end)| end)
    }

    /// The share of each piece in a range.
    fn slices(&self, range: Range<u64>) -> Result<impl Iterator<Item = &'a [u8]>> {
        if range.end > self.len() {
            return Err(Error::damaged("a part of the image is cut off"));
        }
        let first = self.pieces.partition_point(|&(_, end)| end <= range.start);
        Ok(self.pieces[first..].iter().map_while(move |&(piece, end)| {
            let start = end - piece.len() as u64;
            let wanted =
                range.start.saturating_sub(start)..range.end.min(end).saturating_sub(start);
            (start < range.end).then(|| &piece[wanted.start as usize..wanted.end as usize])
        }))
    }

    /// The bytes of a range, which are copied only if they span pieces.
    pub(crate) fn get(&self, range: Range<u64>) -> Result<Cow<'a, [u8]>> {
        let len = range.end - range.start;
        let mut slices = self.slices(range)?;
        let first = slices.next().unwrap_or_default();
        if first.len() as u64 == len {
            return Ok(Cow::Borrowed(first));
        }
        let mut bytes = super::reserve(len)?;
        bytes.extend_from_slice(first);
        slices.for_each(|slice| bytes.extend_from_slice(slice));
        Ok(Cow::Owned(bytes))
    }

    pub(crate) fn whole(&self) -> Result<Cow<'a, [u8]>> {
        self.get(0..self.len())
    }

    /// Fills `out` with the next bytes.
    pub(crate) fn read(&mut self, mut out: &mut [u8]) -> Result<()> {
        let start = self.taken;
        self.taken += out.len() as u64;
        for slice in self.slices(start..self.taken)? {
            let place;
            (place, out) = out.split_at_mut(slice.len());
            place.copy_from_slice(slice);
        }
        Ok(())
    }
}
