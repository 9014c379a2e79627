//! Turning shrunk PTX back into text.

use super::{AllRuns, Runs, mark, number};
use crate::bytes::Cursor;
use crate::{Error, Result};

fn wrong_len() -> Error {
    Error::damaged("the PTX text is not as long as declared")
}

/// The room that is left for the text.
struct Text<'a>(&'a mut [u8]);

impl Text<'_> {
    #[inline]
    fn room(&mut self, len: usize) -> Result<&mut [u8]> {
        self.0.split_off_mut(..len).ok_or_else(wrong_len)
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.room(bytes.len())
            .map(|room| room.copy_from_slice(bytes))
    }

    /// Copies the bytes before the first mark, and returns their number.
    #[inline]
    fn push_plain(&mut self, shrunk: &[u8]) -> Result<u64> {
        let plain = shrunk.iter().take_while(|&&byte| !mark::is_mark(byte));
        let len = plain
            .zip(&mut *self.0)
            .map(|(&byte, room)| *room = byte)
            .count();
        self.room(len).map(|_| len as u64)
    }

    #[inline]
    fn push_decimal(&mut self, mut value: u32) -> Result<()> {
        for digit in self
            .room((value | 1).ilog10() as usize + 1)?
            .iter_mut()
            .rev()
        {
            *digit = b'0' + (value % 10) as u8;
            value /= 10;
        }
        Ok(())
    }
}

/// Expands `shrunk` to a text that fills `out` exactly.
pub(crate) fn expand(shrunk: &[u8], out: &mut [u8]) -> Result<()> {
    let (mut input, mut text) = (Cursor::new(shrunk, "the PTX text"), Text(out));
    let (mut name, mut label_prefix, mut runs) = (&[][..], &[][..], AllRuns::default());
    loop {
        input.take(text.push_plain(input.rest())?)?;
        if input.is_empty() {
            return text.0.is_empty().then_some(()).ok_or_else(wrong_len);
        }
        match input.u8()? {
            mark::ESCAPE => text.push(&[input.u8()?])?,
            mark::NAME => text.push(name)?,
            mark::NEW_NAME => {
                (name, runs) = (input.blob()?, AllRuns::default());
                text.push(name)?;
            }
            mark::NEW_LABEL_PREFIX => label_prefix = input.blob()?,
            kind @ 1..=mark::LABEL => {
                let kind = usize::from(kind - 1);
                text.push(mark::REGISTERS.get(kind).unwrap_or(&label_prefix))?;
                text.push_decimal(read_number(&mut input, &mut runs[kind])?)?;
            }
            // This is plain text for which there is no room.
            _ => return Err(wrong_len()),
        }
    }
}

#[inline]
fn read_number(input: &mut Cursor<'_>, runs: &mut Runs) -> Result<u32> {
    match input.u8()? {
        byte @ ..number::NEW_RUN => Ok(runs.follow(byte)),
        number::NEW_RUN => input.varint_as().inspect(|&value| runs.start(value)),
        number::LARGE => input.varint_as(),
        byte => Ok((byte - number::SMALL).into()),
    }
}
