//! What compilers and the encoder made, kept between runs. It only saves time, so its failures are
//! never errors.

use std::cmp::Reverse;
use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;
use kernpack_formats::Digest;
use kernpack_formats::bytes::{Cursor, put_blob};
use kernpack_formats::store::Memory;

use crate::tree::output;

/// The variable that moves the cache.
pub const VARIABLE: &str = "KERNPACK_CACHE_DIR";
const EXTENSION: &str = "kpcache";
/// How long an unused entry is kept.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The most bytes of entries that are kept.
const MAX_SIZE: u64 = 2 << 30;

/// The folder that [`VARIABLE`] names in this process, if it names one.
pub fn named_folder() -> Option<PathBuf> {
    let value = std::env::var_os(VARIABLE);
    value.filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The digest of all the values that decide an entry.
#[derive(Clone, Copy, Debug)]
pub struct CacheKey(Digest);

impl CacheKey {
    /// The values are hashed as their `Debug` text, which quotes and escapes each string and path.
    pub fn of(values: impl Debug) -> Self {
        let text = format!("kernpack {} {values:?}", env!("CARGO_PKG_VERSION"));
        Self(Digest::of(text.as_bytes()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0.0
    }
}

/// A folder with a file for each key. An entry is a list of fields, and its file holds a digest of
/// the rest, and then each field behind its length.
///
/// Dropping a cache that was written to removes the entries that are too old or too many.
#[derive(Debug)]
pub struct Cache {
    folder: PathBuf,
    /// Set by the first write, to what went wrong if anything did.
    first_write: OnceLock<Option<String>>,
}

impl Cache {
    /// The cache in `folder`, or else the user's.
    pub fn new(folder: Option<PathBuf>) -> Self {
        let users = || {
            Some(
                etcetera::choose_base_strategy()
                    .ok()?
                    .cache_dir()
                    .join("kernpack"),
            )
        };
        Self {
            folder: folder
                .or_else(users)
                .unwrap_or_else(|| ".kernpack-cache".into()),
            first_write: OnceLock::new(),
        }
    }

    fn path(&self, key: &CacheKey) -> PathBuf {
        self.folder.join(format!("{}.{EXTENSION}", key.0))
    }

    /// The fields of an entry, unless it is missing or damaged. This marks the entry as used.
    pub fn get(&self, key: &CacheKey) -> Option<Vec<Vec<u8>>> {
        let path = self.path(key);
        let file = fs::read(&path).ok()?;
        let (_, rest) = file
            .split_first_chunk()
            .filter(|(digest, rest)| Digest::of(rest).0 == **digest)?;
        let (mut cursor, mut fields) = (Cursor::new(rest, "a cache entry"), Vec::new());
        while !cursor.is_empty() {
            fields.push(cursor.blob().ok()?.to_vec());
        }
        let file = File::options().write(true).open(path);
        _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        Some(fields)
    }

    /// Stores an entry.
    pub fn put(&self, key: &CacheKey, fields: &[impl AsRef<[u8]>]) {
        let write = || -> io::Result<()> {
            let mut rest = Vec::new();
            fields
                .iter()
                .for_each(|field| put_blob(&mut rest, field.as_ref()));
            fs::create_dir_all(&self.folder)?;
            output::replace(&self.path(key), |file| {
                file.write_all(&Digest::of(&rest).0)?;
                file.write_all(&rest)
            })
        };
        let failure = write().err();
        self.first_write.get_or_init(|| {
            failure.map(|error| {
                let folder = self.folder.display();
                format!(
                    "cannot write the compiler cache {folder}: {error}; set {VARIABLE} to move it"
                )
            })
        });
    }

    /// Why the cache could not be written, if it could not.
    pub fn warning(&self) -> Option<String> {
        self.first_write.get()?.clone()
    }

    /// Keeps the entries that were used last, up to `max_size` bytes, unless they are long unused.
    fn trim(&self, max_size: u64) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let ours = files.filter(|file| file.path().extension() == Some(EXTENSION.as_ref()));
        let mut entries = Vec::from_iter(ours.filter_map(|file| {
            let metadata = file.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), file.path()))
        }));
        entries.sort_by_key(|&(used, ..)| Reverse(used));
        let mut size = 0;
        for (used, len, path) in entries {
            size += len;
            if size > max_size || used.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                _ = fs::remove_file(path);
            }
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        if self.first_write.get().is_some() {
            self.trim(MAX_SIZE);
        }
    }
}

impl Memory for Cache {
    fn recall(&self, key: &Digest) -> Option<Vec<u8>> {
        self.get(&CacheKey(*key))?.pop()
    }

    fn remember(&self, key: &Digest, value: &[u8]) {
        self.put(&CacheKey(*key), &[value]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache_in(folder: &tempfile::TempDir) -> Cache {
        Cache::new(Some(folder.path().to_owned()))
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (cache_in(&folder), CacheKey::of("a"));
        let fields = ["two\nlines", "", "code"];
        cache.put(&key, &fields);
        assert_eq!(cache.get(&key), Some(fields.map(Vec::from).into()));
        let file = fs::read(cache.path(&key)).unwrap();
        fs::write(cache.path(&key), &file[..file.len() - 1]).unwrap();
        assert_eq!(cache.get(&key), None);
    }

    #[test]
    fn only_our_own_unused_entries_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(&folder);
        let [old, used, new] = ["old", "used", "new"].map(CacheKey::of);
        let foreign = folder.path().join("notes.txt");
        cache.put(&used, &["1"]);
        for path in [&cache.path(&old), &cache.path(&used), &foreign] {
            let file = File::options().create(true).append(true).open(path);
            let file = file.unwrap();
            file.set_modified(SystemTime::now() - 2 * KEPT_FOR).unwrap();
        }
        assert!(cache.get(&used).is_some());
        cache_in(&folder).put(&new, &["2"]);
        let left = [cache.path(&old), cache.path(&used), foreign].map(|path| path.exists());
        assert_eq!(left, [false, true, true]);
    }

    #[test]
    fn a_full_cache_keeps_what_was_used_last() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, keys) = (
            cache_in(&folder),
            [3, 1, 2].map(|days| (days, CacheKey::of(days))),
        );
        for (days, key) in &keys {
            cache.put(key, &[[0; 1000]]);
            let file = File::options().append(true).open(cache.path(key)).unwrap();
            let age = Duration::from_secs(days * 24 * 60 * 60);
            file.set_modified(SystemTime::now() - age).unwrap();
        }
        cache.trim(2500);
        assert_eq!(
            keys.map(|(_, key)| cache.get(&key).is_some()),
            [false, true, true]
        );
    }
}
