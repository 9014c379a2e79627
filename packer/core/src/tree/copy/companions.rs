//! Files that are added to a tree because a changed file needs them beside itself.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use kernpack_formats::Digest;

use super::changes::{Companion, Edit};
use super::record::{NewRow, Record};
use crate::error::Result;
use crate::tree::archive::view::{EntryId, View};
use crate::tree::blob::Blob;
use crate::tree::listing::{Entry, split_name};

/// The companion for the package with this identity, and the `file` that then refers to it.
fn tagged(companion: &Companion, identity: &[u8], file: &Blob) -> io::Result<(Companion, Blob)> {
    let mut companion = companion.clone();
    let Companion {
        name, name_offset, ..
    } = &mut companion;
    let tag = &Digest::of(identity).to_string()[..Companion::BLANK_TAG.len()];
    let start = name.rfind(Companion::BLANK_TAG).unwrap_or_default();
    name.replace_range(start..start + tag.len(), tag);
    let tagged = Blob::spool(|out| {
        file.slice(0..*name_offset).write_to(out)?;
        out.write_all(name.as_bytes())?;
        file.slice(*name_offset + name.len()..file.len())
            .write_to(out)
    })?;
    Ok((companion, tagged))
}

/// A new file, which takes its folder, its owner and its time from an entry that is there.
#[derive(Clone)]
pub(super) struct Addition {
    pub(super) beside: usize,
    /// Its name, without the folder.
    pub(super) name: String,
    pub(super) bytes: Blob,
}

/// The mode of every new file.
pub(super) const ADDITION_MODE: u32 = 0o755;

/// What follows from the companions of one tree.
#[derive(Default)]
pub(super) struct Placement {
    /// Each new file with its layer, by its path.
    pub(super) additions: BTreeMap<Vec<u8>, (usize, Addition)>,
    /// The rows that each record is to gain.
    pub(super) rows: HashMap<EntryId, Vec<NewRow>>,
}

/// Tags each file that has one of the `companions`, in `edits`, and puts the companion beside each of
/// that file's names. The dynamic loader looks beside the name by which it has opened a library.
///
/// `records` has the tree's records with their entries and their texts, and `entries` all its entries.
pub(super) fn place<'a>(
    companions: BTreeMap<EntryId, Companion>,
    edits: &mut BTreeMap<EntryId, Edit>,
    view: &View<'_>,
    entries: impl Iterator<Item = (EntryId, &'a Entry)>,
    records: &[(&Record, EntryId, &Entry, &[u8])],
) -> Result<Placement> {
    // A name, and the entry whose edit decides what it holds.
    let resolve = |path: &[u8]| {
        let (name, file) = view.resolve(path)?;
        let edited = [name, file].into_iter().find(|id| edits.contains_key(id))?;
        companions.contains_key(&edited).then_some((name, edited))
    };
    let names = entries.filter_map(|(id, entry)| {
        let (_, edited) = resolve(&entry.name).filter(|&(name, _)| name == id)?;
        Some((id, entry, edited))
    });
    let names = Vec::from_iter(names);

    let (mut owners, mut listings) = (BTreeMap::new(), Vec::new());
    for &(record, id, entry, text) in records {
        let paths = record.paths(text);
        let own = paths
            .iter()
            .filter_map(|path| Some((path.clone(), resolve(&record.full_path(path))?.1)));
        let own = Vec::from_iter(own);
        for (_, edited) in &own {
            owners
                .entry(*edited)
                .or_insert_with(|| record.identity(&entry.name, &paths));
        }
        listings.extend((!own.is_empty()).then(|| (id, own, HashSet::<_>::from_iter(paths))));
    }

    let mut companions = companions;
    for (edited, identity) in owners {
        if let Some((Edit::Replace(file), companion)) =
            edits.get_mut(&edited).zip(companions.get_mut(&edited))
        {
            (*companion, *file) = tagged(companion, &identity, file)?;
        }
    }
    let beside = |path: &[u8], companion: &Companion| {
        [split_name(path).0, companion.name.as_bytes()].concat()
    };

    let mut placement = Placement::default();
    for ((layer, position), entry, edited) in names {
        let Companion { name, bytes, .. } = companions[&edited].clone();
        let path = beside(&entry.name, &companions[&edited]);
        match view.resolve(&path) {
            Some((there, _)) => _ = edits.insert(there, Edit::Replace(bytes)),
            None => {
                let addition = Addition {
                    beside: position,
                    name,
                    bytes,
                };
                placement.additions.entry(path).or_insert((layer, addition));
            }
        }
    }
    for (record, own, mut listed) in listings {
        for (neighbour, edited) in own {
            let (path, bytes) = (
                beside(&neighbour, &companions[&edited]),
                companions[&edited].bytes.clone(),
            );
            if listed.insert(path.clone()) {
                placement.rows.entry(record).or_default().push(NewRow {
                    path,
                    neighbour,
                    bytes,
                });
            }
        }
    }
    Ok(placement)
}
