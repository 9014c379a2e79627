//! What compilers made, kept between runs. It only saves time, so its failures are never errors.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use kernpack_core::tree::output;
use kernpack_formats::Digest;
use kernpack_formats::bytes::{Cursor, put_blob};

use super::environment::Environment;

/// The variable that moves the cache.
const VARIABLE: &str = "KERNPACK_CACHE_DIR";
const EXTENSION: &str = "kpcache";
/// How long an unused entry is kept.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// The digest of all the values that decide an entry.
#[derive(Clone, Copy, Debug)]
pub(super) struct CacheKey(Digest);

impl CacheKey {
    /// The values are hashed as their `Debug` text, which quotes and escapes each string and path.
    pub(super) fn of(values: impl Debug) -> Self {
        let text = format!("kernpack {} {values:?}", env!("CARGO_PKG_VERSION"));
        Self(Digest::of(text.as_bytes()))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0.0
    }
}

/// A folder with a file for each key. An entry is a list of fields, and its file holds a digest of
/// the rest, and then each field behind its length.
pub(super) struct CompileCache {
    folder: PathBuf,
    /// Set by the first write, to what went wrong if anything did.
    first_write: OnceLock<Option<String>>,
}

impl CompileCache {
    /// The folder in [`VARIABLE`], else `preferred`, else the user's.
    pub(super) fn new(preferred: Option<PathBuf>, environment: &Environment) -> Self {
        let users = || Some(environment.user_cache.as_ref()?.join("kernpack"));
        let folder = environment.path(VARIABLE).or(preferred).or_else(users);
        Self {
            folder: folder.unwrap_or_else(|| ".kernpack-cache".into()),
            first_write: OnceLock::new(),
        }
    }

    fn path(&self, key: &CacheKey) -> PathBuf {
        self.folder.join(format!("{}.{EXTENSION}", key.0))
    }

    /// The fields of an entry, unless it is missing or damaged. This marks the entry as used.
    pub(super) fn get(&self, key: &CacheKey) -> Option<Vec<Vec<u8>>> {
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

    /// Stores an entry. The first call also removes the entries that have long been unused.
    pub(super) fn put(&self, key: &CacheKey, fields: &[impl AsRef<[u8]>]) {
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
            self.remove_unused();
            failure.map(|error| {
                let folder = self.folder.display();
                format!(
                    "cannot write the compiler cache {folder}: {error}; set {VARIABLE} to move it"
                )
            })
        });
    }

    /// Why the cache could not be written, if it could not.
    pub(super) fn warning(&self) -> Option<String> {
        self.first_write.get()?.clone()
    }

    fn remove_unused(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let used = entry.metadata().and_then(|metadata| metadata.modified());
            let is_old = used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > KEPT_FOR));
            if is_old && entry.path().extension() == Some(EXTENSION.as_ref()) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache_in(folder: &tempfile::TempDir) -> CompileCache {
        CompileCache {
            folder: folder.path().to_owned(),
            first_write: OnceLock::new(),
        }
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
}
