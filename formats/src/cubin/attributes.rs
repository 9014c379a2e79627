//! The records of `.nv.info` and `.nv.compat` sections.

use crate::bytes::Cursor;

/// The record format whose 16-bit field is the length of data that follows it.
const FORMAT_SIZED: u8 = 4;

/// Each record's id and value, up to the first one that is cut off.
pub(super) fn records(section: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut cursor = Cursor::new(section, "an attribute");
    std::iter::from_fn(move || {
        let [format, id] = cursor.array().ok()?;
        let len = if format == FORMAT_SIZED {
            cursor.u16().ok()?
        } else {
            2
        };
        Some((id, cursor.take(len.into()).ok()?))
    })
}
