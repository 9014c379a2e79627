//! Where a file lies in an input, and the parts of a file's name.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What compressors add to a file's name.
const COMPRESSION_EXTENSIONS: [&str; 5] = ["gz", "zst", "zstd", "xz", "bz2"];

/// The way to a file: an input, and then one step for each folder or archive on the way.
///
/// Two places are equal only if they lead to the same file, even where their text is the same.
/// `Display` gives the whole way, for messages: `dist/k.whl!k/libk.so`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    input: Arc<Path>,
    steps: Arc<[Step]>,
}

/// The way from a folder or a file to a file in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(
    not(feature = "archives"),
    expect(dead_code, reason = "most steps lead into archives")
)]
pub(crate) enum Step {
    /// A path relative to the folder.
    Folder(PathBuf),
    /// A member of a zip file, a tar file or a Debian package. Only its position is sure to be unique.
    Member { position: usize, name: Vec<u8> },
    /// A member of a static library.
    Object { position: usize, name: Vec<u8> },
    /// What a compressed file holds.
    Decompressed,
    /// The file so far is one of the tar files that a package or a container image is unpacked from.
    ///
    /// Its own name changes with each release, so views show `label` instead, or nothing.
    Layer {
        label: Option<String>,
        is_read_only: bool,
    },
}

impl Step {
    /// The name, with `/` between folders on every system.
    fn name(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Folder(path) => {
                let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
                Some(parts.join("/").into())
            }
            Self::Member { name, .. } | Self::Object { name, .. } => {
                Some(String::from_utf8_lossy(name))
            }
            Self::Decompressed | Self::Layer { .. } => None,
        }
    }
}

impl Place {
    /// The place of an input itself.
    pub fn input(path: &Path) -> Self {
        Self {
            input: path.into(),
            steps: [].into(),
        }
    }

    pub(crate) fn join(&self, step: Step) -> Self {
        Self {
            input: self.input.clone(),
            steps: self.steps.iter().cloned().chain([step]).collect(),
        }
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether this is the input itself, compressed or not, and not a file inside it.
    pub fn is_input(&self) -> bool {
        self.steps.iter().all(|step| *step == Step::Decompressed)
    }

    /// Whether this is what a compressed file holds.
    pub fn is_decompressed(&self) -> bool {
        self.steps.last() == Some(&Step::Decompressed)
    }

    /// Whether this is the input, or one of the tar files that the input as a whole is unpacked from.
    pub fn is_whole_tree(&self) -> bool {
        match &*self.steps {
            [] | [Step::Decompressed, ..] => self.is_input(),
            [Step::Folder(relative)] => relative.as_os_str().is_empty(),
            steps => matches!(steps, [_, Step::Layer { .. }]),
        }
    }

    /// The input that this place is in.
    pub fn input_path(&self) -> &Path {
        &self.input
    }

    /// The file on disk that this place is, or is inside.
    pub fn path(&self) -> PathBuf {
        match self.steps.first() {
            Some(Step::Folder(relative)) => self.input.join(relative),
            _ => self.input.to_path_buf(),
        }
    }

    /// Whether this place is `outer`, or inside it.
    pub fn starts_with(&self, outer: &Self) -> bool {
        self.input == outer.input && self.steps.starts_with(&outer.steps)
    }

    /// The place that is to `to` what this one is to `from`, if this one is `from` or inside it.
    pub(crate) fn moved(&self, from: &Self, to: &Self) -> Option<Self> {
        let inner = self.steps.strip_prefix(&*from.steps)?;
        Some(Self {
            input: to.input.clone(),
            steps: [&to.steps, inner].concat().into(),
        })
    }

    /// The names of the members on the way, from the outermost archive inwards.
    fn members(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let steps = self
            .steps
            .iter()
            .filter(|step| !matches!(step, Step::Folder(_)));
        steps.filter_map(Step::name)
    }

    /// How many archives the file is inside.
    pub(crate) fn archive_depth(&self) -> usize {
        self.members().count()
    }

    /// The names on the way from the input to the file, outermost first.
    ///
    /// The name of a folder or a package changes with each release, so it is left out where that is
    /// the input. A single file or a static library is known by its name.
    fn names(&self, decompressed: impl Fn(&str) -> &str) -> Vec<String> {
        let input_name = match self.steps.iter().find(|&step| *step != Step::Decompressed) {
            None | Some(Step::Object { .. }) => self.input.components().next_back(),
            Some(_) => None,
        };
        let mut names =
            Vec::from_iter(input_name.map(|name| name.as_os_str().to_string_lossy().into_owned()));
        for step in self.steps.iter() {
            match step {
                Step::Decompressed => {
                    let name = names.pop();
                    names.extend(name.map(|name| decompressed(&name).to_owned()));
                }
                Step::Layer { label, .. } => {
                    names.pop();
                    names.extend(label.clone());
                }
                named => names.extend(named.name().map(String::from)),
            }
        }
        names
    }

    /// The names on the way to the file, as they would be with all files decompressed: `k.ptx` for
    /// `k.ptx.gz`.
    pub fn plain_names(&self) -> Vec<String> {
        self.names(|name| match name.rsplit_once('.') {
            Some((plain, extension)) if COMPRESSION_EXTENSIONS.contains(&extension) => plain,
            _ => name,
        })
    }

    /// The place within its input, as views show it: `k/libk.a!k.o`.
    pub fn relative(&self) -> String {
        self.names(|name| name).join("!")
    }

    /// The last of the [plain names](Self::plain_names), without any folder.
    pub fn file_name(&self) -> String {
        file_name(&self.plain_names().pop().unwrap_or_default()).to_owned()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().display().fmt(f)?;
        self.members().try_for_each(|member| write!(f, "!{member}"))
    }
}

/// The last part of a path. Archives that were made on Windows may have `\` between folders.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// A path's extension in lower case. Of `libk.so.1.2`, that is `so`.
pub fn extension(path: &str) -> String {
    split_extension(file_name(path)).1.to_ascii_lowercase()
}

/// Splits a file's name into its stem and its extension, and drops a shared library's version.
pub fn split_extension(name: &str) -> (&str, &str) {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let name = if unversioned.ends_with(".so") {
        unversioned
    } else {
        name
    };
    let parts = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty());
    parts.unwrap_or((name, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_an_exclamation_mark_is_not_a_member() {
        let file = |name: &str| Place::input("lib".as_ref()).join(Step::Folder(name.into()));
        let member = file("k.a").join(Step::Object {
            position: 0,
            name: b"k.o".into(),
        });
        let lookalike = file("k.a!k.o");
        assert_eq!(member.relative(), lookalike.relative());
        assert_ne!(member, lookalike);
        assert!(member.starts_with(&file("k.a")) && !lookalike.starts_with(&file("k.a")));
        assert_eq!(
            [member, lookalike].map(|place| place.file_name()),
            ["k.o", "k.a!k.o"]
        );
    }
}
