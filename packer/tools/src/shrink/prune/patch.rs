//! Replacing the fatbins and offload bundles of a file with shorter ones.
//!
//! A host file keeps its length and every offset: what stays of a container moves to its start, and
//! zeros fill the rest. `shrink::linked` then cuts out those zeros that it can.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;

use kernpack_core::Result;
use kernpack_core::library::{FatbinSite, Location, Module, ModuleFormat, offload_container};
use kernpack_core::progress::Progress;
use kernpack_core::tree::Blob;
use kernpack_formats::fatbin::{self, Fatbin};
use kernpack_formats::parallel;

/// What becomes of an image. If one fatbin entry holds several, the last in this order wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    Drop,
    Recompress,
    Keep,
}

/// What happens to the space that a shorter container leaves in its file.
#[derive(Clone, Copy)]
pub(super) enum Gap {
    Close,
    FillWithZeros,
}

/// A shorter container, for a range of the file. Parts that do not change are slices of the file.
struct Replacement {
    range: Range<usize>,
    parts: Vec<Blob>,
}

/// The new bytes of a file, unless none of its containers gets shorter.
pub(super) fn file<'a>(
    file: &Blob,
    modules: impl Iterator<Item = (&'a Module, &'a [Fate])> + Send,
    gap: Gap,
    progress: &Progress<'_>,
) -> Result<Option<Blob>> {
    let replacements = parallel::try_map(modules, |(module, fates)| -> Result<_> {
        let rewritten = match &module.format {
            ModuleFormat::Fatbin(old, site) if !module.is_emptied() => {
                Some((old, rewrite_fatbin(old, *site, module, fates)?))
            }
            _ => rewrite_bundle(module, fates)?,
        };
        progress.advance(module.images.iter().map(|image| image.stored_size).sum());
        let shorter = rewritten.filter(|(old, parts)| len(parts) < old.len());
        Ok(shorter.map(|(old, parts)| Replacement {
            range: old.range_in(file),
            parts,
        }))
    });
    let mut replacements: Vec<_> = replacements?.into_iter().flatten().collect();
    file.release();
    if replacements.is_empty() {
        return Ok(None);
    }
    replacements.sort_by_key(|replacement| replacement.range.start);
    let patched = Blob::spool(|out| {
        let mut copied_to = 0;
        for Replacement { range, parts } in &replacements {
            file.slice(copied_to..range.start).write_to(out)?;
            parts.iter().try_for_each(|part| part.write_to(out))?;
            if let Gap::FillWithZeros = gap {
                io::copy(
                    &mut io::repeat(0).take((range.len() - len(parts)) as u64),
                    out,
                )?;
            }
            copied_to = range.end;
        }
        file.slice(copied_to..file.len()).write_to(out)
    });
    file.release();
    Ok(Some(patched?))
}

fn len(parts: &[Blob]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

/// The header and the entries of a module's new fatbin.
fn rewrite_fatbin(
    old: &Blob,
    site: FatbinSite,
    module: &Module,
    fates: &[Fate],
) -> Result<Vec<Blob>> {
    let mut fates_by_offset: HashMap<usize, Fate> = HashMap::new();
    for (image, &fate) in module.images.iter().zip(fates) {
        if let Some(entry) = image.entry_bytes() {
            let shared = fates_by_offset
                .entry(entry.range_in(old).start)
                .or_insert(fate);
            *shared = fate.max(*shared);
        }
    }
    let entries: Vec<_> = Fatbin { bytes: old }.entries().collect();
    let entries = parallel::try_map(entries, |(offset, entry)| -> Result<_> {
        let entry = entry?;
        let unchanged = old.slice(offset..offset + entry.bytes.len());
        Ok(match fates_by_offset.get(&offset) {
            Some(Fate::Drop) => None,
            Some(Fate::Recompress) => {
                Some(fatbin::recompress(&entry)?.map_or(unchanged, Blob::new))
            }
            Some(Fate::Keep) | None => Some(unchanged),
        })
    });
    let mut parts: Vec<_> = entries?.into_iter().flatten().collect();
    if parts.is_empty() && !site.visible_if_emptied && !site.in_link_input_section {
        return Ok(vec![Blob::new(fatbin::emptied())]);
    }
    let header = [fatbin::START, (len(&parts) as u64).to_le_bytes()].concat();
    parts.insert(0, Blob::new(header));
    Ok(parts)
}

/// A module's offload container and its new bytes, if it has one that loses images and can be written.
fn rewrite_bundle<'a>(module: &'a Module, fates: &[Fate]) -> Result<Option<(&'a Blob, Vec<Blob>)>> {
    let (mut source, mut dropped) = (None, Vec::new());
    for (image, &fate) in module.images.iter().zip(fates) {
        if let (
            Location::Offload {
                container,
                section,
                range,
            },
            Fate::Drop,
        ) = (&image.location, fate)
        {
            source = Some((container, section));
            dropped.push(range.start);
        }
    }
    let Some((old, section)) = source else {
        return Ok(None);
    };
    let new = offload_container(old, section.as_deref())?.without(&dropped)?;
    Ok(new.map(|new| (old, vec![Blob::new(new)])))
}
