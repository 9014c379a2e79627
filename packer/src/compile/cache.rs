//! What compilers made, kept between runs. It only saves time, so its failures are never errors.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};
use std::{env, io};

use kernpack_formats::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::output;

/// The variable that moves the cache.
const VARIABLE: &str = "KERNPACK_CACHE_DIR";
const EXTENSION: &str = "kpcache";
/// How long an unused entry is kept.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// The digest of a sequence of values.
#[derive(Clone, Copy, Debug)]
pub(super) struct Key(Digest);

impl Key {
    pub(super) fn new() -> Self {
        Self(Digest::of(env!("CARGO_PKG_VERSION").as_bytes()))
    }

    pub(super) fn with(self, value: impl AsRef<OsStr>) -> Self {
        self.with_bytes(value.as_ref().as_encoded_bytes())
    }

    pub(super) fn with_bytes(self, bytes: &[u8]) -> Self {
        Self(Digest::of(&[self.0.0, Digest::of(bytes).0].concat()))
    }
}

/// A folder with a file for each key: a digest of the rest, a line of JSON, and a payload.
pub(super) struct Cache {
    folder: PathBuf,
    /// Set by the first write, to what went wrong if anything did.
    first_write: OnceLock<Option<String>>,
}

impl Cache {
    /// The folder in [`VARIABLE`], else `preferred`, else the user's.
    pub(super) fn new(preferred: Option<PathBuf>) -> Self {
        let named = env::var_os(VARIABLE).filter(|it| !it.is_empty());
        let users = || dirs::cache_dir().map(|cache| cache.join("kernpack"));
        let folder = named.map(PathBuf::from).or(preferred).or_else(users);
        Self {
            folder: folder.unwrap_or_else(|| ".kernpack-cache".into()),
            first_write: OnceLock::new(),
        }
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(format!("{}.{EXTENSION}", key.0))
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &Key) -> Option<(T, Vec<u8>)> {
        let path = self.path(key);
        let file = fs::read(&path).ok()?;
        let (digest, rest) = file.split_first_chunk()?;
        let rest = (Digest::of(rest) == Digest(*digest)).then_some(rest)?;
        let (record, payload) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        let file = File::options().write(true).open(path);
        _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        Some((serde_json::from_slice(record).ok()?, payload.to_vec()))
    }

    pub(super) fn put(&self, key: &Key, record: &impl Serialize, payload: &[u8]) {
        let write = || -> io::Result<()> {
            let rest = [&serde_json::to_vec(record)?[..], b"\n", payload].concat();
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

    pub(super) fn warning(&self) -> Option<String> {
        self.first_write.get()?.clone()
    }

    fn remove_unused(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let used = entry.metadata().and_then(|it| it.modified());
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

    fn cache_in(folder: &tempfile::TempDir) -> Cache {
        Cache {
            folder: folder.path().to_owned(),
            first_write: OnceLock::new(),
        }
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (cache_in(&folder), Key::new().with("a"));
        cache.put(&key, &"two\nlines", b"code");
        let found = cache.get::<String>(&key);
        assert_eq!(found, Some(("two\nlines".into(), b"code".into())));
        let file = fs::read(cache.path(&key)).unwrap();
        fs::write(cache.path(&key), &file[..file.len() - 1]).unwrap();
        assert_eq!(cache.get::<String>(&key), None);
    }

    #[test]
    fn only_our_own_unused_entries_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(&folder);
        let [old, used, new] = ["old", "used", "new"].map(|name| Key::new().with(name));
        let foreign = folder.path().join("notes.txt");
        cache.put(&used, &1, b"");
        for path in [&cache.path(&old), &cache.path(&used), &foreign] {
            let file = File::options()
                .create(true)
                .append(true)
                .open(path)
                .unwrap();
            file.set_modified(SystemTime::now() - 2 * KEPT_FOR).unwrap();
        }
        assert!(cache.get::<u8>(&used).is_some());
        cache_in(&folder).put(&new, &2, b"");
        let left = [cache.path(&old), cache.path(&used), foreign].map(|path| path.exists());
        assert_eq!(left, [false, true, true]);
    }
}
