//! What is to change in a tree.

use std::collections::BTreeMap;

use crate::place::{Place, Step};
use crate::tree::blob::Blob;

/// What becomes of one file.
#[derive(Clone)]
pub enum Edit {
    Replace(Blob),
    Remove,
}

/// A file that must lie beside another, which refers to it by name.
///
/// Packages may share a folder, and removing one must not take a file that another needs. So each
/// package gets a copy of its own, with a tag in its name, and that copy enters the package's records.
#[derive(Clone)]
pub struct Companion {
    /// Its name, in which the last [`BLANK_TAG`](Self::BLANK_TAG) stands for the tag.
    pub name: String,
    /// Where the file that needs it has that name.
    pub name_offset: usize,
    pub bytes: Blob,
}

impl Companion {
    /// The tag of a file that no record lists.
    pub const BLANK_TAG: &str = "00000000";
}

/// The files that a caller wants changed. The changes to archives and records follow from these.
pub struct Changes {
    edits: BTreeMap<Place, Edit>,
    companions: BTreeMap<Place, Companion>,
    /// What a file holds that cannot be removed, because that would uncover an older one of its name.
    pub(super) stand_in: Blob,
}

impl Changes {
    pub fn new(stand_in: Blob) -> Self {
        Self {
            edits: BTreeMap::new(),
            companions: BTreeMap::new(),
            stand_in,
        }
    }

    pub fn insert(&mut self, place: Place, edit: Edit) {
        self.edits.insert(place, edit);
    }

    /// Says that the new bytes of the file at `place` need this file beside them.
    ///
    /// If `place` is the input itself, writing the companion is left to the caller.
    pub fn add_companion(&mut self, place: Place, companion: Companion) {
        self.companions.insert(place, companion);
    }

    pub fn companion(&self, place: &Place) -> Option<&Companion> {
        self.companions.get(place)
    }

    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    pub(super) fn get(&self, place: &Place) -> Option<&Edit> {
        self.edits.get(place)
    }

    /// Whether the file at `place` changes, or is an archive with a file that does.
    pub(super) fn affect(&self, place: &Place) -> bool {
        let first_from_there = self.edits.range(place..).next();
        first_from_there.is_some_and(|(changed, _)| changed.starts_with(place))
    }
}

/// Why the file at `place` cannot be changed, if it cannot.
pub fn why_read_only(place: &Place) -> Option<&'static str> {
    if (place.steps().iter()).any(|step| {
        matches!(
            step,
            Step::Layer {
                is_read_only: true,
                ..
            }
        )
    }) {
        return Some("kernpack does not write Debian packages");
    }
    // A folder is listed under a link's name only if it has no other name in the input.
    let file = place.path();
    let mut between = file
        .ancestors()
        .skip(1)
        .take_while(|&above| above.starts_with(place.input_path()));
    let is_behind_link = between.any(|above| above != place.input_path() && above.is_symlink());
    is_behind_link.then_some("it is in a folder outside the input, which a link leads to")
}
