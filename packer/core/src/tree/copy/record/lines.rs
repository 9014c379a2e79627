//! Records that have one line for each file.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::{EditAt, NewRow, hash};
use crate::tree::blob::Blob;
use crate::tree::copy::changes::Edit;

/// What becomes of a line that is about a changed file.
pub(super) enum LineEdit {
    Replace(Vec<u8>),
    Remove,
}

/// The text with each line edited as `edit` says, unless that edits none. Line ends stay as they are.
pub(super) fn update(text: &[u8], edit: impl Fn(&[u8]) -> Option<LineEdit>) -> Option<Vec<u8>> {
    let (mut new, mut is_edited) = (Vec::new(), false);
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let content = line.strip_suffix(b"\n").unwrap_or(line);
        let (content, end) = line.split_at(content.strip_suffix(b"\r").unwrap_or(content).len());
        let edit = edit(content);
        is_edited |= edit.is_some();
        match edit {
            None => new.extend(line),
            Some(LineEdit::Replace(content)) => new.extend([&content, end].concat()),
            Some(LineEdit::Remove) => {}
        }
    }
    is_edited.then_some(new)
}

/// A row of a `RECORD`: `PATH,ALGORITHM=HASH,SIZE`. The last two may be empty, and then stay so.
pub(super) fn python(line: &[u8], edit_at: &EditAt<'_>) -> Option<LineEdit> {
    let mut fields = line.rsplitn(3, |&byte| byte == b',');
    let (old_size, old_hash, quoted_path) = (fields.next()?, fields.next()?, fields.next()?);
    let mut row = csv::ReaderBuilder::new()
        .has_headers(false)
        .buffer_capacity(line.len())
        .from_reader(line);
    let Edit::Replace(new) = edit_at(row.byte_records().next()?.ok()?.get(0)?)? else {
        return Some(LineEdit::Remove);
    };
    let [hash, size] = [
        (old_hash, python_hash(new)),
        (old_size, new.len().to_string()),
    ]
    .map(|(old, new)| if old.is_empty() { String::new() } else { new });
    Some(LineEdit::Replace(
        [quoted_path, hash.as_bytes(), size.as_bytes()].join(&b','),
    ))
}

fn python_hash(file: &Blob) -> String {
    format!(
        "sha256={}",
        BASE64_URL_SAFE_NO_PAD.encode(hash::of::<sha2::Sha256>(file))
    )
}

pub(super) fn new_python_row(row: &NewRow) -> Vec<u8> {
    let (hash, size) = (python_hash(&row.bytes), row.bytes.len().to_string());
    let mut writer = csv::Writer::from_writer(Vec::new());
    _ = writer.write_record([&row.path, hash.as_bytes(), size.as_bytes()]);
    writer
        .into_inner()
        .unwrap_or_default()
        .trim_ascii_end()
        .to_vec()
}

pub(super) fn new_md5sum(row: &NewRow) -> Vec<u8> {
    [
        hash::hex(&hash::of::<md5::Md5>(&row.bytes)).as_bytes(),
        b"  ",
        &row.path,
    ]
    .concat()
}

/// The text with a line for each row after it. The lines end as the text's own do.
pub(super) fn append(text: &[u8], rows: &[&NewRow], line: impl Fn(&NewRow) -> Vec<u8>) -> Vec<u8> {
    let end: &[u8] = if memchr::memmem::find(text, b"\r\n").is_some() {
        b"\r\n"
    } else {
        b"\n"
    };
    let mut new = [text, if text.ends_with(b"\n") { b"" } else { end }].concat();
    for row in rows {
        new.extend([&line(row), end].concat());
    }
    new
}

/// A line that is only a path.
pub(super) fn path(line: &[u8], edit_at: &EditAt<'_>) -> Option<LineEdit> {
    matches!(edit_at(line)?, Edit::Remove).then_some(LineEdit::Remove)
}

/// A line as `md5sum` prints it: `HASH  PATH`.
pub(super) fn md5sum(line: &[u8], edit_at: &EditAt<'_>) -> Option<LineEdit> {
    const HASH_LEN: usize = 32;
    let after_hash = line.get(HASH_LEN..)?;
    Some(match edit_at(after_hash.strip_prefix(b"  ")?)? {
        Edit::Replace(new) => LineEdit::Replace(
            [hash::hex(&hash::of::<md5::Md5>(new)).as_bytes(), after_hash].concat(),
        ),
        Edit::Remove => LineEdit::Remove,
    })
}
