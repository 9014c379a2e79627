//! Writing a tree with some of its files replaced or removed, and with what those need beside them.
//!
//! All else stays as it is: archives are copied byte for byte around the members that change, and a
//! folder keeps its modes, owners, times, attributes and links. The tree's records of the changed
//! files are brought up to date.

mod changes;
mod companions;
mod compress;
mod digests;
mod folder;
mod metadata;
mod plan;
mod record;
mod splice;
mod tar;
mod zip;

pub use changes::{Changes, Companion, Edit, why_read_only};
pub use folder::FolderEdits;
pub use metadata::{write_companion, write_like};
pub use plan::rewrite_file;
