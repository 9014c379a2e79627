//! What modules are called.

use std::collections::HashMap;
use std::{fmt, path};

use kernpack_formats::ImageInfo;
use kernpack_formats::target::{Gfx, Sm, Suffix};

use crate::library::{Image, Module, ModuleFormat, kernel_set};
use crate::text::printable;
use crate::tree::{self, Place};

/// How many hex digits of its kernels' digest name a module.
const HASH_DIGITS: usize = 8;
/// What may stand between a name and a target.
const SEPARATORS: [char; 4] = ['.', '_', '-', ' '];

/// Names the modules of the file at `place`. The modules of a pack keep their names.
///
/// A file's only module is named `STEM`, after the file. Of several, each is `STEM/HASH`, with a hash
/// of its kernels' names, so that a module keeps its name when others come and go.
pub(super) fn assign(modules: &mut [Module], place: &Place) {
    let (stem, has_several) = (module_stem(place), modules.len() > 1);
    let mut uses_by_suffix: HashMap<String, usize> = HashMap::new();
    for module in modules {
        if let ModuleFormat::Pack(_) = module.format {
            continue;
        }
        if has_several {
            let mut suffix = kernel_set(&module.kernel_names).to_string();
            suffix.truncate(HASH_DIGITS);
            // Device-linked code has the same kernels as its link input.
            if module.is_link_input() {
                suffix += "-rdc";
            }
            let uses = uses_by_suffix.entry(suffix.clone()).or_default();
            *uses += 1;
            if *uses > 1 {
                suffix += &format!("-{uses}");
            }
            module.name_suffix = Some(suffix);
        }
        module.rename(&stem);
    }
}

/// Whether a module's name ends in the hash that tells a file's modules apart, which says nothing to people.
pub fn is_hash(name: &str) -> bool {
    name.rsplit_once('/').is_some_and(|(_, suffix)| {
        let hash = suffix.split('-').next().unwrap_or_default();
        hash.len() == HASH_DIGITS && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// A library's path without the parts that differ between the builds and releases of one project:
/// versions, Python's tags, and the hash that auditwheel adds.
pub fn stable_path(path: &str) -> String {
    let file_name = tree::file_name(path);
    let own = file_name
        .split('.')
        .find(|part| !part.is_empty())
        .unwrap_or_default();
    let own = match own.rsplit_once('-') {
        Some((own, hash)) if hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => own,
        _ => own,
    };
    let is_in_number = |c: char| c.is_ascii_digit() || c == '.';
    let (mut stable, mut folders) = (String::new(), &path[..path.len() - file_name.len()]);
    while let Some(start) = folders.find(|c: char| c.is_ascii_digit()) {
        let (before, rest) = folders.split_at(start);
        let number = &rest[..rest.find(|c| !is_in_number(c)).unwrap_or(rest.len())];
        let number = number.trim_end_matches('.');
        stable.extend([before, if number.contains('.') { "*" } else { number }]);
        folders = &rest[number.len()..];
    }
    stable + folders + own
}

/// A file's path in the input, in which each archive on the way stands as a folder.
fn path_in_input(place: &Place) -> String {
    let names = place.plain_names().into_iter();
    let path = names.reduce(|archive, member| format!("{}/{member}", stem(&archive)));
    path.unwrap_or_default()
}

fn module_stem(place: &Place) -> String {
    let own = stem(&path_in_input(place));
    if !own.is_empty() {
        return own;
    }
    // The name is only a target, as in `saxpy/sm_80.cubin`, so the folder or archive names the module.
    let mut full = path::absolute(place.path()).unwrap_or_default();
    if place.archive_depth() > 0 {
        full.push(place.file_name());
    }
    match tree::file_name(&stem(&full.to_string_lossy())) {
        "" => "module".to_owned(),
        name => name.to_owned(),
    }
}

/// A warning if the path of a loose image states another target than its bytes do.
pub(super) fn contradiction(image: &Image) -> Option<String> {
    let path = match image.place.is_input() {
        true => image.place.to_string(),
        false => path_in_input(&image.place),
    };
    let named = split_path(&path)
        .1
        .filter(|named| named.contradicts(&image.info))?;
    let place = image.place.to_string();
    Some(format!(
        "{}: the name says {named}, but the bytes are {}",
        printable(&place),
        image.info
    ))
}

/// A target that a file's path states.
enum NamedTarget {
    Sm(Sm),
    Gfx(String),
}

impl NamedTarget {
    /// Whether the image is for another target. Names often leave out an `a` or `f`.
    fn contradicts(&self, image: &ImageInfo) -> bool {
        match (self, Sm::of(&image.target), Gfx::of(&image.target)) {
            (Self::Sm(named), Some(own), _) => {
                named.capability() != own.capability()
                    || (named.suffix == Suffix::Arch && own.suffix != Suffix::Arch)
            }
            (Self::Gfx(named), _, Some(own)) => *named != own.processor,
            (_, sm, gfx) => sm.is_some() || gfx.is_some(),
        }
    }
}

impl fmt::Display for NamedTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sm(sm) => sm.fmt(f),
            Self::Gfx(processor) => processor.fmt(f),
        }
    }
}

/// A path without its extension and without targets: `lib/k` for `lib/sm_80/k.sm_80.cubin`.
pub fn stem(path: &str) -> String {
    split_path(path).0
}

/// A path's [`stem`], and the last target that the path states.
fn split_path(path: &str) -> (String, Option<NamedTarget>) {
    let name = tree::file_name(path);
    let (mut parts, mut named) = (Vec::new(), None);
    for folder in path[..path.len() - name.len()].split(['/', '\\']) {
        match parse_target(folder) {
            Some(target) => named = Some(target),
            None => parts.push(folder),
        }
    }
    let mut own = match tree::split_extension(name) {
        // In `saxpy.sm_80`, what follows the dot is no extension.
        (_, extension) if parse_target(extension).is_some() => name,
        (stem, _) => stem,
    };
    if let Some((before, target)) = split_target(own) {
        // `nvcc --keep` writes two targets: `k.compute_80.sm_86.cubin`.
        let second = split_target(before).filter(|_| before.contains(".compute_"));
        (own, named) = (second.map_or(before, |(before, _)| before), Some(target));
    }
    parts.push(own);
    parts.retain(|part| !part.is_empty());
    (parts.join("/"), named)
}

/// Splits `saxpy_sm90a` into `saxpy` and its target.
fn split_target(name: &str) -> Option<(&str, NamedTarget)> {
    // Each cut is where the name would end and the target would start, from the right.
    let cuts = name
        .rmatch_indices(SEPARATORS)
        .map(|(offset, _)| (offset, offset + 1));
    cuts.chain([(0, 0)])
        .find_map(|(end, start)| Some((&name[..end], parse_target(&name[start..])?)))
}

/// Reads a word that is nothing but a target, such as `sm_90a`, `compute80` or `gfx90a_xnack_on`.
fn parse_target(word: &str) -> Option<NamedTarget> {
    let word = word.to_ascii_lowercase();
    if let Some(number) = word.strip_prefix("sm").or(word.strip_prefix("compute")) {
        let sm = Sm::parse_number(number.strip_prefix(['_', '-']).unwrap_or(number))?;
        return (sm.number >= 10).then_some(NamedTarget::Sm(sm));
    }
    // Features are spelt in many ways, since `:` and `+` are unwelcome in file names.
    let features = ["xnack", "sramecc"]
        .iter()
        .filter_map(|name| word.find(name));
    let (processor, features) = word.split_at(features.min().unwrap_or(word.len()));
    let mut words = features.split(|c: char| !c.is_ascii_alphanumeric());
    let only_features = words.all(|word| ["", "xnack", "sramecc", "on", "off"].contains(&word));
    let gfx = Gfx::parse(processor.trim_end_matches([':', '_', '-', '.']))?;
    only_features.then_some(NamedTarget::Gfx(gfx.processor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stable_path_has_no_version_tag_or_hash() {
        for (path, stable) in [
            ("k/_C.cpython-312-x86_64-linux-gnu.so", "k/_C"),
            ("k.libs/libk-1a2b3c4d.so.1.2", "k.libs/libk"),
            ("k-1.2.3.data/cu13/libk_sm90.so", "k-*.data/cu13/libk_sm90"),
            ("libk-cuda.so", "libk-cuda"),
        ] {
            assert_eq!(stable_path(path), stable);
        }
    }

    #[test]
    fn a_module_is_named_after_its_file_without_the_target() {
        for (path, name, target) in [
            ("saxpy.sm_80.cubin", "saxpy", "sm_80"),
            ("saxpy_sm90a.cubin", "saxpy", "sm_90a"),
            ("saxpy.compute_75.ptx", "saxpy", "sm_75"),
            ("sm_86/saxpy.cubin", "saxpy", "sm_86"),
            ("saxpy/sm_86.cubin", "saxpy", "sm_86"),
            ("saxpy.sm_86", "saxpy", "sm_86"),
            ("a/SM86/Util-SM_100F.CUBIN", "a/Util", "sm_100f"),
            ("k.compute_80.sm_86.cubin", "k", "sm_86"),
            ("gemm_sm80.sm_90.cubin", "gemm_sm80", "sm_90"),
            ("gemm_sm80_tile.cubin", "gemm_sm80_tile", ""),
            ("yes!k.ptx", "yes!k", ""),
            ("prism80.ptx", "prism80", ""),
            ("k.gfx90a_xnack_on.co", "k", "gfx90a"),
            ("k-gfx90a:sramecc+:xnack-.hsaco", "k", "gfx90a"),
            ("k.gfx11-generic.co", "k", "gfx11-generic"),
            ("lib/libk.so.12.1", "lib/libk", ""),
            ("résumé v1.2.ptx", "résumé v1.2", ""),
        ] {
            let (stem, named) = split_path(path);
            let named = named.map(|target| target.to_string()).unwrap_or_default();
            assert_eq!((stem.as_str(), named.as_str()), (name, target), "{path}");
        }
    }
}
