//! Dropping and recompressing GPU code in files that are already linked.
//!
//! A host file keeps its length and every offset: each fatbin's entries move up, and zeros fill the
//! rest. So its download shrinks, and strip, patchelf and auditwheel see an ordinary library.

mod folder;
mod keep;
mod library;
mod wheel;

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use kernpack_formats::gpus::Gpu;
use rayon::prelude::*;

use crate::coverage::{Extent, gpus};
use crate::input::archive::{self, Allowance};
use crate::input::{self, Blob, Container, Contents, Form, Library, host};
use crate::output::{self, Output};
use crate::text::{count, printable, some_of};
use crate::{Error, ErrorKind, Level, Result};

/// What [`slim`] is to do. The default drops only what no GPU would ever load.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Keep only what these GPUs could get.
    pub gpus: Option<Vec<Gpu>>,
    /// Rewrite fatbin entries as zstd, which drivers read from 550 on.
    pub recompress: bool,
    /// Write packs anew at this level. Without it, those that change get the default one.
    pub level: Option<Level>,
}

/// The result of [`slim`].
pub struct Slimmed {
    /// The input.
    pub before: Contents,
    /// The output, as it was read back. A library that has no image left is not in it.
    pub after: Contents,
    /// What was left alone, and which signatures broke.
    pub warnings: Vec<String>,
}

/// The new bytes of libraries, by their names.
type Changes<'a> = BTreeMap<&'a str, Blob>;

/// Writes a slimmer copy of a file or folder. `progress` hears of the stored bytes done, and all.
///
/// Nothing is written unless the input can be read whole, and the output can too.
pub fn slim(
    input: &Path,
    output: &Path,
    options: &Options,
    progress: impl Fn(u64, u64) + Sync,
) -> Result<Slimmed> {
    let file = (!input.is_dir())
        .then(|| Output::create(output))
        .transpose()?;
    let before = if file.is_some() && output::is_same_file(input, output) {
        // From a copy, since Windows would not replace a file that is still mapped.
        let copy = File::open(input).and_then(Blob::collect);
        let copy = copy.map_err(|error| Error::io(input, error))?;
        input::read_blob(&input.to_string_lossy(), copy)?
    } else {
        if file.is_some() {
            output::refuse_overwriting(input, output)?;
        }
        input::read(input, input::Purpose::Images)?
    };
    let before = before.whole()?;
    refuse_useless(&before, options)?;

    let total = before.images().map(|image| image.stored_size).sum();
    let done = AtomicU64::new(0);
    let advance = |bytes| progress(done.fetch_add(bytes, Ordering::Relaxed) + bytes, total);
    let rewrite = |it| library::rewrite(it, options, &advance);
    let rewritten: Vec<_> = before
        .libraries
        .par_iter()
        .map(rewrite)
        .collect::<Result<_>>()?;
    let named = before.libraries.iter().zip(rewritten);
    let changes: Changes<'_> = named
        .filter_map(|(it, new)| Some((&*it.name, new?)))
        .collect();

    let mut warnings = warnings(&before, &changes, options);
    let mut after = match file.zip(before.bytes.as_ref()) {
        Some((mut file, old)) => {
            let new = match archive::is_zip(old) {
                true => {
                    wheel::rewrite(old, "", &changes, &Allowance::for_file(old), &mut warnings)?
                }
                false => changes.into_values().next(),
            };
            let new = new.unwrap_or_else(|| old.clone());
            let after = input::read_blob(&before.name, new.clone())?.whole()?;
            let written = file.draft.write_all(&new);
            written.map_err(|error| output::cannot_write(output, error))?;
            file.finish(Some(input))?;
            after
        }
        None => folder::rewrite(input, output, &changes, &mut warnings)?,
    };
    // Loose images are named after their folder, whose copy may have another name.
    let is_loose = |it: &Library| matches!(it.form, Form::Loose);
    let old = before.libraries.iter().find(|it| is_loose(it));
    if let Some((old, new)) = old.zip(after.libraries.iter_mut().find(|it| is_loose(it))) {
        new.name.clone_from(&old.name);
    }
    warnings.extend(dropped_modules(&before, &after));
    Ok(Slimmed {
        before,
        after,
        warnings,
    })
}

/// Refuses a list of GPUs that would leave nothing to run, which is a mistake and not a wish.
fn refuse_useless(contents: &Contents, options: &Options) -> Result<()> {
    let Some(gpus) = &options.gpus else {
        return Ok(());
    };
    let serves = |it: &Library| {
        gpus.iter()
            .any(|gpu| it.coverage(gpu, None).extent() > Extent::None)
    };
    if contents.libraries.iter().any(serves) {
        return Ok(());
    }
    let message = format!(
        "no image runs on {}, so nothing would be left",
        gpus::ranges(gpus)
    );
    Err(Error::new(ErrorKind::NoGpuCode, message).within(&contents.name))
}

fn warnings(contents: &Contents, changes: &Changes<'_>, options: &Options) -> Vec<String> {
    let (mut warnings, mut untouched) = (Vec::new(), Vec::new());
    for library in &contents.libraries {
        if let Form::Host(bytes) = &library.form
            && changes.contains_key(&*library.name)
            && host::is_signed(bytes)
        {
            warnings.push(format!(
                "{}: this breaks the file's signature; sign it again",
                printable(&library.name)
            ));
        }
        let is_rewritable = |module: &input::Module| match module.container {
            _ if matches!(library.form, Form::Unknown) => false,
            Container::Pack(_) => matches!(library.form, Form::Pack(_)),
            _ => module.is_fatbin(),
        };
        if !library.modules.iter().all(is_rewritable) {
            untouched.push(&library.name);
        }
    }
    if (options.gpus.is_some() || options.recompress) && !untouched.is_empty() {
        warnings.push(format!(
            "only packs, and fatbins alone or in ELF and Windows files, are rewritten; other GPU code \
             stays as it is, in {}",
            some_of(untouched)
        ));
    }
    warnings
}

/// A pack keeps no trace of a module without images, so later reports do not show it as missing.
fn dropped_modules(before: &Contents, after: &Contents) -> Option<String> {
    let left: HashSet<&str> = after.modules().map(|module| &*module.name).collect();
    let in_packs = before
        .modules()
        .filter(|it| matches!(it.container, Container::Pack(_)));
    let gone: Vec<_> = in_packs
        .map(|it| &*it.name)
        .filter(|name| !left.contains(name))
        .collect();
    let (modules, names) = (count(gone.len(), "module"), some_of(&gone));
    (!gone.is_empty()).then(|| format!("left out {modules} with no image to keep: {names}"))
}
