//! conda's records in JSON: a package's `info/paths.json`, and an environment's `conda-meta/*.json`.

use serde_json::Value;

use super::{EditAt, NewRow, hash};
use crate::error::{self, Context, ErrorKind, Result};
use crate::tree::blob::Blob;
use crate::tree::copy::changes::Edit;

/// Where a record may have a list of files.
const LISTS: [&str; 3] = ["/paths", "/paths_data/paths", "/files"];

fn parse(text: &[u8]) -> Result<Value> {
    serde_json::from_slice(text)
        .map_err(|cause| error::from_cause(ErrorKind::Damaged, cause))
        .reword(|why| format!("it is not JSON ({why})"))
}

/// An item of a list is a path, or an object that has one.
fn path_of(file: &Value) -> Option<&str> {
    file.as_str().or(file["_path"].as_str())
}

/// The record's new text, unless it lists no file that changes.
pub(super) fn update(text: &[u8], edit_at: &EditAt<'_>) -> Result<Option<Vec<u8>>> {
    let mut record = parse(text)?;
    let mut is_edited = false;
    for list in LISTS {
        let Some(Value::Array(files)) = record.pointer_mut(list) else {
            continue;
        };
        files.retain_mut(|file| {
            let edit = path_of(file).and_then(|path| edit_at(path.as_bytes()));
            is_edited |= edit.is_some();
            if let Some(Edit::Replace(new)) = edit {
                describe(file, new);
            }
            !matches!(edit, Some(Edit::Remove))
        });
    }
    Ok(is_edited.then(|| format!("{record:#}\n").into_bytes()))
}

/// The record's text with each row added to every list that has its neighbour.
pub(super) fn append(text: &[u8], rows: &[&NewRow]) -> Result<Vec<u8>> {
    let mut record = parse(text)?;
    for (list, row) in LISTS
        .iter()
        .flat_map(|list| rows.iter().map(move |row| (list, row)))
    {
        let Some(Value::Array(files)) = record.pointer_mut(list) else {
            continue;
        };
        let path = Value::from(String::from_utf8_lossy(&row.path));
        match files
            .iter()
            .find(|file| path_of(file).map(str::as_bytes) == Some(&row.neighbour))
        {
            Some(Value::String(_)) => files.push(path),
            Some(neighbour) => {
                // `describe` fills in the fields that are there.
                let hashes = ["sha256", "size_in_bytes"].into_iter();
                let hashes = hashes.chain(
                    neighbour
                        .get("sha256_in_prefix")
                        .map(|_| "sha256_in_prefix"),
                );
                let fields = [("_path", path), ("path_type", "hardlink".into())].into_iter();
                let mut file = Value::from_iter(fields.chain(hashes.map(|key| (key, "".into()))));
                describe(&mut file, &row.bytes);
                files.push(file);
            }
            None => {}
        }
    }
    Ok(format!("{record:#}\n").into_bytes())
}

/// Puts the hash and size of `new` into those fields that a file's record has.
fn describe(file: &mut Value, new: &Blob) {
    let hash = Value::from(hash::hex(&hash::of::<sha2::Sha256>(new)));
    // Where installing has put the environment's path into a file, `sha256` is of the package's file.
    let is_relocated =
        file.get("sha256_in_prefix").is_some() && file.get("prefix_placeholder").is_some();
    let package_hash = (!is_relocated).then(|| ("sha256", hash.clone()));
    for (key, value) in package_hash.into_iter().chain([
        ("sha256_in_prefix", hash),
        ("size_in_bytes", new.len().into()),
    ]) {
        if let Some(field) = file.get_mut(key).filter(|field| !field.is_null()) {
            *field = value;
        }
    }
}
