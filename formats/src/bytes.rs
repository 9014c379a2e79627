//! Bounds-checked reading, and writing, of little-endian and variable-length values.

use crate::{Error, Result};

/// The `len` bytes at `offset`, or an error that says how much of `what` is missing.
#[inline]
pub fn slice<'a>(data: &'a [u8], offset: u64, len: u64, what: &str) -> Result<&'a [u8]> {
    match offset.checked_add(len) {
        Some(end) if end <= data.len() as u64 => Ok(&data[offset as usize..end as usize]),
        _ => Err(cut_off(
            what,
            len,
            (data.len() as u64).saturating_sub(offset),
        )),
    }
}

#[cold]
pub fn cut_off(what: &str, len: u64, left: u64) -> Error {
    Error::damaged(format!(
        "{what} is cut off: {len} bytes needed, {left} left"
    ))
}

/// Reads values off the front of a byte string.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    what: &'static str,
}

impl<'a> Cursor<'a> {
    /// A cursor whose errors call the data `what`.
    pub fn new(data: &'a [u8], what: &'static str) -> Self {
        Self { rest: data, what }
    }

    /// A cursor that starts `offset` bytes into `data`.
    pub fn at(data: &'a [u8], offset: u64, what: &'static str) -> Result<Self> {
        let mut cursor = Self::new(data, what);
        cursor.take(offset)?;
        Ok(cursor)
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The remaining bytes. The cursor does not move.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn take_rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.rest)
    }

    #[inline]
    pub fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let taken = slice(self.rest, 0, len, self.what)?;
        self.rest = &self.rest[taken.len()..];
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let Some((&array, rest)) = self.rest.split_first_chunk() else {
            return Err(cut_off(self.what, N as u64, self.rest.len() as u64));
        };
        self.rest = rest;
        Ok(array)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// An unsigned LEB128 number.
    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        if let [byte @ ..0x80, ref rest @ ..] = *self.rest {
            self.rest = rest;
            return Ok(byte.into());
        }
        self.long_varint()
    }

    fn long_varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.u8()?;
            let bits = u64::from(byte & 0x7f);
            if bits << shift >> shift != bits {
                break;
            }
            value |= bits << shift;
            if byte & 0x80 == 0 {
                return Ok(value);
            }
        }
        Err(Error::damaged(format!(
            "{} has a number of more than 64 bits",
            self.what
        )))
    }

    /// A [varint](Self::varint) that must fit `T`.
    pub fn varint_as<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let value = self.varint()?;
        T::try_from(value).map_err(|_| {
            Error::damaged(format!("{} has a number out of range: {value}", self.what))
        })
    }

    /// A byte string behind its varint length.
    pub fn blob(&mut self) -> Result<&'a [u8]> {
        let len = self.varint()?;
        self.take(len)
    }

    /// UTF-8 text behind its varint length.
    pub fn text(&mut self) -> Result<&'a str> {
        let what = self.what;
        str::from_utf8(self.blob()?).map_err(|error| {
            Error::damaged(format!("{what} has text that is not UTF-8")).caused_by(error)
        })
    }
}

/// Appends what [`Cursor::varint`] reads.
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends what [`Cursor::blob`] and [`Cursor::text`] read.
pub fn put_blob(out: &mut Vec<u8>, blob: impl AsRef<[u8]>) {
    put_varint(out, blob.as_ref().len() as u64);
    out.extend_from_slice(blob.as_ref());
}

/// The bytes before the first NUL, or all of them.
pub fn until_nul(data: &[u8]) -> &[u8] {
    &data[..memchr::memchr(0, data).unwrap_or(data.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_round_trip() {
        for value in [0, 127, 128, 1 << 32, u64::MAX] {
            let mut bytes = Vec::new();
            put_varint(&mut bytes, value);
            assert_eq!(Cursor::new(&bytes, "test").varint(), Ok(value));
        }
    }

    #[test]
    fn a_varint_past_64_bits_is_refused() {
        let bytes = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x02];
        assert!(Cursor::new(&bytes, "test").varint().is_err());
    }
}
