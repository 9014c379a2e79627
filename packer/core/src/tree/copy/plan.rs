//! Working out every edit that follows from a caller's changes, from the innermost archive outwards.

use std::collections::{BTreeMap, HashSet};

use super::changes::{Changes, Edit};
use super::record::Record;
use super::splice::Splice;
use super::{companions, compress, digests, tar, zip};
use crate::error::{self, Context, Result};
use crate::text::printable;
use crate::tree::archive::allowance::Allowance;
use crate::tree::archive::compression;
use crate::tree::archive::directory::Directory;
use crate::tree::archive::package::{self, Package};
use crate::tree::archive::view::{EntryId, View, Whiteouts};
use crate::tree::blob::Blob;
use crate::tree::file::File;
use crate::tree::kind::Archive;
use crate::tree::listing::{Entry, EntryKind, Listing};

/// How the names of the files end that sign a wheel, a jar or a NuGet package.
const SIGNATURES: [&str; 4] = [
    ".dist-info/RECORD.jws",
    ".dist-info/RECORD.p7s",
    ".SF",
    ".signature.p7s",
];

/// The new bytes of an input that is one file. What the user should know goes to `warnings`.
pub fn rewrite_file(file: &File, changes: &Changes, warnings: &mut Vec<String>) -> Result<Blob> {
    match (Planner { changes, warnings }).file(file)? {
        Some(Edit::Replace(new)) => Ok(new),
        Some(Edit::Remove) => {
            Err(error::invalid("nothing would be left of it").within(&file.place))
        }
        None => Ok(file.bytes.clone()),
    }
}

pub(super) struct Planner<'a> {
    pub(super) changes: &'a Changes,
    pub(super) warnings: &'a mut Vec<String>,
}

/// A directory with the edits to its entries.
pub(super) struct Planned {
    /// The entries, with those files that change or that may have to: records, and parts of packages.
    pub(super) listing: Listing<File>,
    pub(super) splice: Splice,
}

impl Planner<'_> {
    /// Plans a directory whose entries are a whole tree, so that its records are about its own files.
    pub(super) fn tree(&mut self, directory: &Directory) -> Result<Planned> {
        let mut layers = BTreeMap::from([(0, self.layer(directory)?)]);
        self.settle(&mut layers, &[0], Whiteouts::Ignore)?;
        Ok(layers.remove(&0).expect("the one layer is still there"))
    }

    /// What becomes of a file, unless it stays as it is.
    fn file(&mut self, file: &File) -> Result<Option<Edit>> {
        if let Some(edit) = self.changes.get(&file.place) {
            return Ok(Some(edit.clone()));
        } else if !self.changes.affect(&file.place) {
            return Ok(None);
        } else if let Some(directory) = Directory::of(file) {
            let planned = self.tree(&directory)?;
            return Ok(write(&directory, &planned)?.map(Edit::Replace));
        }
        let Some(Archive::Compressed(format)) = Archive::identify(&file.bytes) else {
            return Err(
                error::damaged("the file changed while it was being read").within(&file.place)
            );
        };
        let inner = compression::decompress(file, format, &Allowance::for_file(&file.bytes));
        Ok(match self.file(&inner.within(&file.place)?)? {
            Some(Edit::Replace(new)) => {
                Some(Edit::Replace(compress::like(&file.bytes, format, |out| {
                    new.write_to(out)
                })?))
            }
            other => other,
        })
    }

    /// Plans the changes to a directory's files and packages. Its links and records are left to `settle`.
    fn layer(&mut self, directory: &Directory) -> Result<Planned> {
        let changes = self.changes;
        let is_needed = |position, entry: &Entry| {
            let place = directory.entry_place(position, entry);
            let holds_changes = changes.affect(&place) && changes.get(&place).is_none();
            holds_changes
                || Record::of(&entry.name).is_some()
                || package::may_be_part(directory, entry)
        };
        let allowance = Allowance::for_file(directory.bytes());
        let listing = directory.read(&allowance, &is_needed, &|_, file| Ok(Some(file)))?;
        let held = |position: usize| listing.items[position].as_ref()?.as_ref().ok();

        let packages = package::find(directory, &listing.entries, &held);
        let mut splice = Splice::default();
        for package in &packages {
            splice.edits.extend(self.package(package)?);
        }
        for (position, entry) in listing.entries.iter().enumerate() {
            let is_layer = packages
                .iter()
                .any(|package| package.layers.contains_key(&position));
            let place = directory.entry_place(position, entry);
            let edit = match (&listing.items[position], changes.get(&place)) {
                (_, Some(edit)) => Some(edit.clone()),
                (Some(Ok(file)), _) if !is_layer => self.file(file)?,
                (Some(Err(error)), _) if changes.affect(&place) => return Err(error.clone()),
                _ => None,
            };
            splice.edits.extend(edit.map(|edit| (position, edit)));
            let companion = changes.companion(&place).cloned();
            splice
                .companions
                .extend(companion.map(|companion| (position, companion)));
        }
        for layout in packages.iter().flat_map(|package| &package.layout) {
            digests::update(layout, &held, &mut splice, self.warnings)?;
        }
        if !splice.edits.is_empty() && !matches!(directory, Directory::Folder(_)) {
            self.warn_of_signatures(&listing.entries);
        }
        drop(packages);
        Ok(Planned { listing, splice })
    }

    /// The new bytes of each layer of a package that changes.
    fn package(&mut self, package: &Package<'_>) -> Result<Vec<(usize, Edit)>> {
        if !package
            .layers
            .values()
            .any(|layer| self.changes.affect(&layer.place()))
        {
            return Ok(Vec::new());
        }
        let mut layers = BTreeMap::new();
        for (&position, layer) in &package.layers {
            layers.insert(position, self.layer(layer)?);
        }
        for stack in &package.stacks {
            self.settle(&mut layers, stack, package.whiteouts)?;
        }
        let written =
            kernpack_formats::parallel::try_map(&layers, |(&position, planned)| -> Result<_> {
                let new = write(&package.layers[&position], planned)?;
                Ok(new.map(|new| (position, Edit::Replace(new))))
            });
        Ok(written?.into_iter().flatten().collect())
    }

    /// Adds the edits that keep a tree consistent: of the links to edited files, of the files that
    /// those need beside them, and of its records.
    fn settle(
        &mut self,
        layers: &mut BTreeMap<usize, Planned>,
        stack: &[usize],
        whiteouts: Whiteouts,
    ) -> Result<()> {
        let (mut edits, mut companions) = (BTreeMap::new(), BTreeMap::new());
        for &layer in stack {
            let splice = &mut layers
                .get_mut(&layer)
                .expect("a stack has known layers")
                .splice;
            let own = std::mem::take(&mut splice.edits).into_iter();
            edits.extend(own.map(|(position, edit)| ((layer, position), edit)));
            let own = splice.companions.iter();
            companions
                .extend(own.map(|(&position, companion)| ((layer, position), companion.clone())));
        }
        let entries_of = |layer: usize| &layers[&layer].listing.entries[..];
        let view = View::of(
            stack.iter().map(|&layer| (layer, entries_of(layer))),
            whiteouts,
        );
        let entries = stack.iter().flat_map(|&layer| {
            (entries_of(layer).iter().enumerate())
                .map(move |(position, entry)| ((layer, position), entry))
        });
        let entries = entries.filter(|(_, entry)| entry.kind != EntryKind::Folder);

        let (mut records, mut names) = (Vec::new(), HashSet::new());
        for (id, entry) in entries.clone() {
            let record = Record::of(&entry.name);
            let resolved = (entry.kind != EntryKind::File || record.is_some())
                .then(|| view.resolve(&entry.name));
            match resolved.flatten().filter(|&(name, _)| name == id) {
                Some((_, file)) if file != id => follow_link(&mut edits, id, file),
                Some(_) => records.extend(record.map(|record| (record, id))),
                None => {}
            }
            let hides_another = !names.insert(&entry.name);
            if hides_another
                && entry.kind == EntryKind::File
                && matches!(edits.get(&id), Some(Edit::Remove))
            {
                edits.insert(id, Edit::Replace(self.changes.stand_in.clone()));
            }
        }
        records.sort();
        let text_of = |(layer, position): EntryId| layers[&layer].listing.items[position].as_ref();
        let mut placement = companions::Placement::default();
        if !companions.is_empty() {
            let with_text = records.iter().filter_map(|(record, id)| {
                let text = &text_of(*id)?.as_ref().ok()?.bytes;
                Some((record, *id, &entries_of(id.0)[id.1], &**text))
            });
            let records = Vec::from_iter(with_text);
            placement = companions::place(companions, &mut edits, &view, entries, &records)?;
        }
        for (record, id) in records {
            let edit_at = |path: &[u8]| {
                let (name, file) = view.resolve(path)?;
                edits.get(&name).or(edits.get(&file))
            };
            let rows = placement.rows.remove(&id).unwrap_or_default();
            let updated = match (edits.get(&id), text_of(id)) {
                // Another image that shares this layer has changed the record already.
                (Some(Edit::Replace(newer)), _) => record.update(newer, &edit_at, &rows),
                (_, Some(Ok(file))) => record
                    .update(&file.bytes, &edit_at, &rows)
                    .within(&file.place),
                (_, Some(Err(unreadable))) => Err(unreadable.clone()),
                (_, None) => Ok(None),
            };
            match updated {
                Ok(new) => edits.extend(new.map(|new| (id, Edit::Replace(Blob::new(new))))),
                Err(error) => self
                    .warnings
                    .push(format!("{error}; this record is left as it is")),
            }
        }
        for ((layer, position), edit) in edits {
            layers
                .entry(layer)
                .and_modify(|layer| _ = layer.splice.edits.insert(position, edit));
        }
        for (path, (layer, addition)) in placement.additions {
            (layers.entry(layer))
                .and_modify(|layer| _ = layer.splice.additions.insert(path, addition));
        }
        Ok(())
    }

    fn warn_of_signatures(&mut self, entries: &[Entry]) {
        for entry in entries {
            if SIGNATURES
                .iter()
                .any(|suffix| entry.name.ends_with(suffix.as_bytes()))
            {
                let name = String::from_utf8_lossy(&entry.name);
                self.warnings.push(format!(
                    "this breaks the signature in {}; sign the archive again",
                    printable(&name)
                ));
            }
        }
    }
}

/// Makes the edit of a `link` agree with that of the `file` that it leads to.
fn follow_link(edits: &mut BTreeMap<EntryId, Edit>, link: EntryId, file: EntryId) {
    match (edits.get(&file), edits.get(&link)) {
        (Some(Edit::Remove), None) => _ = edits.insert(link, Edit::Remove),
        // The file was read under both names, and the link gets the new bytes by staying a link.
        (Some(Edit::Replace(_)), Some(Edit::Replace(_))) => _ = edits.remove(&link),
        _ => {}
    }
}

/// The new bytes of an archive, unless none of its entries changes.
fn write(directory: &Directory, planned: &Planned) -> Result<Option<Blob>> {
    let Planned { listing, splice } = planned;
    if splice.edits.is_empty() && splice.additions.is_empty() {
        return Ok(None);
    } else if let Some(damage) = listing.damage.first() {
        return Err(damage.clone());
    }
    let written = match directory {
        Directory::Zip(file) => zip::write(&file.bytes, splice),
        Directory::Tar(file, compression) => {
            tar::write(&file.bytes, *compression, &listing.entries, splice)
        }
        Directory::Folder(_) | Directory::Debian(_) => Err(error::invalid(
            "kernpack does not write this kind of archive",
        )),
    };
    written.map(Some).within(directory.place())
}
