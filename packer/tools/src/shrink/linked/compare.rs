//! Checking that each wrapper of a rewritten file leads to the code that it led to before.

use std::collections::{BTreeSet, HashMap};

use kernpack_core::library::Module;
use kernpack_core::scan::linked::LinkedFile;
use kernpack_core::tree::Blob;
use kernpack_core::{Result, error};
use kernpack_formats::pack::Reader;
use kernpack_formats::store::Contention;
use kernpack_formats::{Digest, parallel};

use crate::shrink::cut::NewPack;

/// Compares the fatbins that stay, and decodes every image of the new `pack`, which holds these modules.
pub(super) fn fatbins(
    old: &LinkedFile<'_>,
    new: &Blob,
    pack: Option<(&NewPack, &[Module])>,
) -> Result<()> {
    let differs = |what: &str| {
        error::damaged(format!(
            "the rewritten file {what}; this is a fault in kernpack"
        ))
    };
    let new = LinkedFile::parse(new).ok_or_else(|| differs("cannot be read"))?;

    let by_address: HashMap<_, _> = new
        .fatbins
        .iter()
        .map(|fatbin| (fatbin.address, fatbin))
        .collect();
    let by_pointer = new.fatbins.iter().flat_map(|fatbin| {
        fatbin
            .pointers
            .iter()
            .map(move |pointer| (pointer.address, fatbin))
    });
    let by_pointer: HashMap<_, _> = by_pointer.collect();
    for (position, fatbin) in old.fatbins.iter().enumerate() {
        if pack.is_some_and(|(pack, _)| pack.moved.contains(&position)) {
            continue;
        }
        let pinned = fatbin.is_pinned.then(|| by_address.get(&fatbin.address));
        let pointed_at = fatbin
            .pointers
            .iter()
            .map(|pointer| by_pointer.get(&pointer.address));
        let bytes = &old.bytes[fatbin.range.clone()];
        if !pointed_at.chain(pinned).all(|found| {
            found.is_some_and(|found| new.bytes[found.range.start..].starts_with(bytes))
        }) {
            return Err(differs("has lost a fatbin"));
        }
    }
    old.bytes.release();

    if let Some((pack, modules)) = pack {
        let wanted = pack.stubs.iter().flat_map(|(pointers, module)| {
            pointers.iter().map(|pointer| (pointer.address, *module))
        });
        let found = new.stubs.iter().flat_map(|stub| {
            stub.pointers
                .iter()
                .map(|pointer| (pointer.address, stub.stub.module))
        });
        let start = new.stubs.first().map(|first| first.pack);
        let start = start.filter(|&start| new.stubs.iter().all(|stub| stub.pack == start));
        let start = start.and_then(|start| new.offset_of(start));
        let start = start.filter(|_| BTreeSet::from_iter(wanted) == BTreeSet::from_iter(found));
        let bytes = new
            .bytes
            .slice(start.ok_or_else(|| differs("has wrong stubs"))?..new.bytes.len());
        if !holds(
            &Reader::new(Box::new(bytes))?.with_contention(Contention::Wait),
            modules,
        )? {
            return Err(differs("has other images in its pack"));
        }
    }
    new.bytes.release();
    Ok(())
}

/// Whether a pack decodes to the images of these modules, module by module.
fn holds(pack: &Reader, modules: &[Module]) -> Result<bool> {
    let catalog = pack.catalog();
    let digests = parallel::try_map(0..catalog.images.len(), |image| {
        pack.image(image).map(|bytes| Digest::of(&bytes))
    })?;
    let mut modules = Vec::from_iter(modules);
    modules.sort_by_key(|module| &module.name);
    let mut is_same = catalog.modules.len() == modules.len();
    for (entry, module) in catalog
        .modules
        .iter()
        .zip(modules)
        .filter(|(_, module)| !module.is_emptied())
    {
        let wanted: BTreeSet<_> = module
            .images
            .iter()
            .map(|image| image.digest())
            .collect::<Result<_>>()?;
        is_same &= wanted == digests[entry.images.clone()].iter().copied().collect();
    }
    Ok(is_same)
}
