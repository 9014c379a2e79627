//! What modules are called.

use std::collections::HashMap;
use std::path::Path;

use kernpack_formats::ImageInfo;
use kernpack_formats::target::{Gfx, Sm, Suffix};

use super::image::digest_of;
use super::{Container, Module};

/// How many hex digits of its kernels' digest name a module.
const HASH_DIGITS: usize = 8;
/// What may stand between a name and a target.
const SEPARATORS: [char; 4] = ['.', '_', '-', ' '];

/// A relative path with `/` between its parts on every system.
pub(crate) fn of_path(path: &Path) -> String {
    let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
    parts.join("/")
}

/// The last part of a member's path.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\', '!']).next().unwrap_or(path)
}

/// The extension in lower case; of `libk.so.1.2`, that is `so`.
pub(crate) fn extension(path: &str) -> String {
    split_extension(file_name(path)).1.to_ascii_lowercase()
}

fn split_extension(name: &str) -> (&str, &str) {
    let bare = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let name = if bare.ends_with(".so") { bare } else { name };
    let parts = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty());
    // In `saxpy.sm_80`, what follows the dot is no extension.
    let parts = parts.filter(|(_, extension)| parse_target(extension).is_none());
    parts.unwrap_or((name, ""))
}

/// A target that a file's name states.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stated {
    /// An NVIDIA target.
    Sm(Sm),
    /// An AMD processor.
    Gfx(String),
}

impl Stated {
    /// Whether the image is for another target. Names often leave out an `a` or `f`.
    pub(super) fn contradicts(&self, image: &ImageInfo) -> bool {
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

impl std::fmt::Display for Stated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sm(sm) => sm.fmt(f),
            Self::Gfx(processor) => processor.fmt(f),
        }
    }
}

/// A path without its extension and targets, and the last target that it states.
pub fn stem(path: &str) -> (String, Option<Stated>) {
    let name = file_name(path);
    let (mut parts, mut stated) = (Vec::new(), None);
    for folder in path[..path.len() - name.len()].split(['/', '\\', '!']) {
        match parse_target(folder) {
            Some(target) => stated = Some(target),
            None => parts.push(folder),
        }
    }
    let mut own = split_extension(name).0;
    if let Some((before, target)) = split_target(own) {
        // `nvcc --keep` writes `k.compute_80.sm_86.cubin`.
        let virtual_too = before.rsplit_once(".compute_").and(split_target(before));
        (own, stated) = (virtual_too.map_or(before, |found| found.0), Some(target));
    }
    parts.push(own);
    parts.retain(|part| !part.is_empty());
    (parts.join("/"), stated)
}

/// Splits `saxpy_sm90a` into `saxpy` and its target.
fn split_target(name: &str) -> Option<(&str, Stated)> {
    let starts = name.rmatch_indices(SEPARATORS).map(|(at, _)| (at, at + 1));
    let mut starts = starts.chain([(0, 0)]);
    starts.find_map(|(end, start)| Some((&name[..end], parse_target(&name[start..])?)))
}

fn parse_target(word: &str) -> Option<Stated> {
    let word = word.to_ascii_lowercase();
    if let Some(number) = word.strip_prefix("sm").or(word.strip_prefix("compute")) {
        let sm = Sm::parse_number(number.strip_prefix(['_', '-']).unwrap_or(number))?;
        return (sm.number >= 10).then_some(Stated::Sm(sm));
    }
    // Features are spelt in many ways, since `:` and `+` are unwelcome in file names.
    let features = ["xnack", "sramecc"]
        .iter()
        .filter_map(|name| word.find(name));
    let (processor, features) = word.split_at(features.min().unwrap_or(word.len()));
    let mut words = features.split(|c: char| !c.is_ascii_alphanumeric());
    let only_features = words.all(|word| ["", "xnack", "sramecc", "on", "off"].contains(&word));
    let gfx = Gfx::parse(processor.trim_end_matches([':', '_', '-', '.']))?;
    only_features.then_some(Stated::Gfx(gfx.processor))
}

/// Names the modules of one file: `STEM` if there is one, else `STEM/HASH`. A pack's keep theirs.
pub(super) fn assign(modules: &mut [Module], stem: &str) {
    let is_unnamed = |module: &Module| !matches!(module.container, Container::Pack(_));
    let several = modules.len() > 1;
    let mut taken: HashMap<String, usize> = HashMap::new();
    for module in modules.iter_mut().filter(|module| is_unnamed(module)) {
        if several {
            let mut tail = digest_of(&module.kernel_names).to_string();
            tail.truncate(HASH_DIGITS);
            // Linked code has the same kernels as its input.
            tail += if module.is_link_input() { "-rdc" } else { "" };
            let uses = taken.entry(tail.clone()).or_default();
            *uses += 1;
            module.tail = Some(if *uses > 1 {
                format!("{tail}-{uses}")
            } else {
                tail
            });
        }
        module.set_stem(stem);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            ("prism80.ptx", "prism80", ""),
            ("k.gfx90a_xnack_on.co", "k", "gfx90a"),
            ("k-gfx90a:sramecc+:xnack-.hsaco", "k", "gfx90a"),
            ("k.gfx11-generic.co", "k", "gfx11-generic"),
            ("lib/libk.so.12.1", "lib/libk", ""),
            ("résumé v1.2.ptx", "résumé v1.2", ""),
        ] {
            let (stem, stated) = stem(path);
            let stated = stated.map(|it| it.to_string()).unwrap_or_default();
            assert_eq!((stem.as_str(), stated.as_str()), (name, target), "{path}");
        }
    }
}
