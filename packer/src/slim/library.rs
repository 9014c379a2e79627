//! The new bytes of one library.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, BufWriter, Read, Write};

use kernpack_formats::fatbin::{self, Entry};
use rayon::prelude::*;

use super::{Options, keep};
use crate::input::{Blob, Container, Form, Library, Location, Module};
use crate::{Error, Result, pack};

/// The library without what is not kept; `None` if it stays as it is.
pub(super) fn rewrite(
    library: &Library,
    options: &Options,
    advance: &(impl Fn(u64) + Sync),
) -> Result<Option<Blob>> {
    let keep = keep::images(library, options.gpus.as_deref());
    let rewritten = match &library.form {
        Form::Loose | Form::Unknown => Ok(None),
        Form::Pack(old) => repack(library, old, &keep, options),
        Form::Bare(file) | Form::Host(file) => {
            let modules = library.modules.par_iter().zip(&keep);
            let fatbins = modules.map(|(it, keep)| fatbin(it, keep, options, advance));
            let fatbins: Vec<_> = fatbins.collect::<Result<_>>()?;
            let keeps_length = matches!(library.form, Form::Host(_));
            patch(file, fatbins.into_iter().flatten().collect(), keeps_length)
        }
    };
    rewritten.map_err(|error| error.within(&library.name))
}

fn repack(
    library: &Library,
    old: &Blob,
    keep: &[Vec<bool>],
    options: &Options,
) -> Result<Option<Blob>> {
    let keeps_all = keep.iter().flatten().all(|&keep| keep);
    let must_change = !keeps_all || options.level.is_some();
    if !must_change && !options.recompress {
        return Ok(None);
    }
    let modules = library.modules.iter().zip(keep).map(|(module, keep)| {
        let kept = module.images.iter().zip(keep).filter(|it| *it.1);
        Module::of_images(module.name.clone(), kept.map(|it| it.0.clone()).collect())
    });
    let modules: Vec<_> = modules.filter(|module| !module.images.is_empty()).collect();
    // A pack in a wheel may be for other GPUs altogether, and a pack cannot be empty.
    if modules.is_empty() {
        return Ok(None);
    }
    let new = pack::of_modules(modules, options.level.unwrap_or_default())?;
    Ok((must_change || new.len() < old.len()).then(|| Blob::new(new)))
}

/// A module's old fatbin and its new one, if it has one and that differs.
fn fatbin<'a>(
    module: &'a Module,
    keep: &[bool],
    options: &Options,
    advance: &(impl Fn(u64) + Sync),
) -> Result<Option<(&'a Blob, Vec<u8>)>> {
    let Container::Fatbin { bytes: old, .. } = &module.container else {
        advance(module.images.iter().map(|image| image.stored_size).sum());
        return Ok(None);
    };
    // An entry of several images stays if one of them does.
    let mut entries: HashMap<usize, (bool, bool)> = HashMap::new();
    let plain = keep::without_zstd(module, options.gpus.as_deref());
    for ((image, &keep), plain) in module.images.iter().zip(keep).zip(plain) {
        if let Location::Entry { entry, .. } = &image.location {
            let (stays, stays_plain) = entries.entry(entry.range_in(old).start).or_default();
            (*stays, *stays_plain) = (*stays || keep, *stays_plain || plain);
        }
    }
    let rewrite = |(at, entry): (usize, kernpack_formats::Result<Entry<'a>>)| {
        let entry = entry?;
        let new = match entries.get(&at) {
            Some((false, _)) => Cow::Borrowed(&[][..]),
            Some((_, false)) if options.recompress => {
                fatbin::recompress(&entry)?.map_or(entry.bytes.into(), Cow::Owned)
            }
            _ => entry.bytes.into(),
        };
        advance(entry.bytes.len() as u64);
        Ok(new)
    };
    let entries: Vec<_> = fatbin::Fatbin { bytes: old }.entries().collect();
    let entries: Vec<_> = entries
        .into_par_iter()
        .map(rewrite)
        .collect::<Result<_>>()?;
    let len = fatbin::HEADER_LEN + entries.iter().map(|entry| entry.len()).sum::<usize>();
    Ok((len < old.len()).then(|| (old, fatbin::assemble(&entries))))
}

/// The file with some fatbins replaced by shorter ones.
fn patch(
    file: &Blob,
    mut fatbins: Vec<(&Blob, Vec<u8>)>,
    keeps_length: bool,
) -> Result<Option<Blob>> {
    if fatbins.is_empty() {
        return Ok(None);
    }
    fatbins.sort_by_key(|(old, _)| old.range_in(file).start);
    let write = || {
        let (mut out, mut at) = (BufWriter::new(tempfile::tempfile()?), 0);
        for (old, new) in &fatbins {
            let range = old.range_in(file);
            let zeros = if keeps_length {
                old.len() - new.len()
            } else {
                0
            };
            out.write_all(&file[at..range.start])?;
            out.write_all(new)?;
            io::copy(&mut io::repeat(0).take(zeros as u64), &mut out)?;
            at = range.end;
        }
        out.write_all(&file[at..])?;
        Blob::map(&out.into_inner()?)
    };
    let patched =
        write().map_err(|error| Error::from(error).within("cannot write a temporary file"));
    patched.map(Some)
}
