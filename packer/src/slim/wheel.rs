//! Rewriting a zip file, and keeping it valid if it is a wheel.

use std::collections::BTreeMap;
use std::io::BufWriter;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kernpack_formats::Digest;
use rayon::prelude::*;
use zip::write::PreparedZipFile;
use zip::{CompressionMethod, ZipWriter};

use super::Changes;
use crate::input::Blob;
use crate::input::archive::{Allowance, Zip};
use crate::text::printable;
use crate::{Error, Result};

/// Files that sign the others: a wheel's, and a jar's or NuGet package's.
const SIGNATURES: [&str; 4] = [
    ".dist-info/RECORD.jws",
    ".dist-info/RECORD.p7s",
    ".SF",
    ".signature.p7s",
];

/// The zip with the changed members; `None` if it has none. `prefix` is what their names start with.
///
/// Other members are copied as they are stored, and all keep their order, times and modes, so the
/// same input gives the same output.
pub(super) fn rewrite(
    bytes: &Blob,
    prefix: &str,
    changes: &Changes<'_>,
    allowance: &Allowance,
    warnings: &mut Vec<String>,
) -> Result<Option<Blob>> {
    let mut zip = Zip::open(bytes)?;
    let files = zip.files()?;
    let mut changed: BTreeMap<usize, (&str, Blob)> = BTreeMap::new();
    for (index, name) in &files {
        let (path, inside) = (format!("{prefix}{name}"), format!("{prefix}{name}!"));
        let new = match changes.get(&*path) {
            None if has_changes_below(changes, &inside) => rewrite(
                &zip.read(*index, allowance)?,
                &inside,
                changes,
                allowance,
                warnings,
            )?,
            new => new.cloned(),
        };
        changed.extend(new.map(|new| (*index, (name.as_str(), new))));
    }
    if changed.is_empty() {
        return Ok(None);
    }
    for (index, name) in &files {
        if is_record(name) {
            let new = |path: &str| changed.values().find(|it| it.0 == path).map(|it| &it.1);
            let record = update_record(name, &zip.read(*index, allowance)?, new)?;
            changed.insert(*index, (name, record));
        } else if SIGNATURES.iter().any(|suffix| name.ends_with(suffix)) {
            let name = printable(name);
            warnings.push(format!(
                "this breaks the signature in {name}; sign the archive again"
            ));
        }
    }

    let compress = |(&index, (name, new)): (&usize, &(&str, Blob))| {
        let mut archive = zip.archive.clone();
        let old = archive.by_index_raw(index)?;
        let level = (old.compression() == CompressionMethod::Deflated).then_some(9);
        let options = old.options().compression_level(level);
        Ok((index, PreparedZipFile::from_data(name, options, new)?))
    };
    let mut compressed: BTreeMap<_, _> = changed.par_iter().map(compress).collect::<Result<_>>()?;
    let mut writer = ZipWriter::new(BufWriter::new(tempfile::tempfile()?));
    writer.set_raw_comment(zip.archive.comment().into())?;
    for index in 0..zip.archive.len() {
        match compressed.remove(&index) {
            Some(new) => writer.add_prepared_file(new)?,
            None => writer.raw_copy_file(zip.archive.by_index_raw(index)?)?,
        }
    }
    let file = writer
        .finish()?
        .into_inner()
        .map_err(std::io::Error::from)?;
    Ok(Some(Blob::map(&file)?))
}

pub(super) fn has_changes_below(changes: &Changes<'_>, prefix: &str) -> bool {
    let mut from_there = changes.range(prefix..);
    from_there
        .next()
        .is_some_and(|(name, _)| name.starts_with(prefix))
}

/// Whether a path is that of a wheel's list of files.
pub(super) fn is_record(path: &str) -> bool {
    path.ends_with(".dist-info/RECORD") && path.matches('/').count() == 1
}

/// That list, with the hashes and sizes of the files that have `new` bytes.
pub(super) fn update_record<'a>(
    name: &str,
    record: &[u8],
    new: impl Fn(&str) -> Option<&'a Blob>,
) -> Result<Blob> {
    let updated = update_rows(record, new);
    updated
        .map(Blob::new)
        .map_err(|error| Error::damaged(error.to_string()).within(name))
}

fn update_rows<'a>(record: &[u8], new: impl Fn(&str) -> Option<&'a Blob>) -> csv::Result<Vec<u8>> {
    let line_end = match record.ends_with(b"\r\n") {
        true => csv::Terminator::CRLF,
        false => csv::Terminator::Any(b'\n'),
    };
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(record);
    let mut writer = csv::WriterBuilder::new()
        .terminator(line_end)
        .flexible(true)
        .from_writer(Vec::new());
    for row in reader.byte_records() {
        let row = row?;
        let name = row.get(0).and_then(|name| str::from_utf8(name).ok());
        match name.and_then(|name| Some((name, new(name)?))) {
            Some((name, new)) => {
                let hash = format!(
                    "sha256={}",
                    BASE64_URL_SAFE_NO_PAD.encode(Digest::of(new).0)
                );
                writer.write_record([name, &*hash, &*new.len().to_string()])?;
            }
            None => writer.write_byte_record(&row)?,
        }
    }
    writer
        .into_inner()
        .map_err(|error| error.into_error().into())
}
