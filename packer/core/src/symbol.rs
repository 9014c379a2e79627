//! What symbols tell: a kernel's name without the parts that change from one build to the next, and
//! the name of the source file.

use std::collections::BTreeSet;

use kernpack_formats::demangle::without_static_prefix;
use memchr::memmem;

/// Parts of a mangled name that nvcc derives from the source's path, and what stands in for them.
const PATH_DEPENDENT: [(&str, &str); 2] = [
    ("_GLOBAL__N__", "12_GLOBAL__N_1"),
    ("_INTERNAL_", "9_INTERNAL"),
];
/// The inline namespaces of CUB and Thrust start like this, and go on with the architectures built.
const VERSIONED_NAMESPACES: [&str; 3] = ["CUB_", "THRUST_", "_V_"];
/// A path-dependent part holds two hashes of eight digits, and more.
const SHORTEST_PART: usize = 28;

/// The name without what changes with the folder or the architectures that it was built for.
pub fn stable(name: &str) -> String {
    let mut name = without_static_prefix(name);
    // clang marks a static kernel with a hash of its translation unit.
    for marker in [".intern.", ".static.", "__intern__", "__static__"] {
        name = name.split_once(marker).map_or(name, |(own, _hash)| own);
    }
    let mut name = name.to_owned();
    for (marker, stand_in) in PATH_DEPENDENT {
        name = replace_parts(name, marker, stand_in, |rest| {
            // The part holds the source file's name, whose length is written after the first hash.
            let file_len = rest.split('_').nth(1).unwrap_or_default();
            Some(SHORTEST_PART + file_len.parse::<u8>().map_or(0, usize::from))
        });
    }
    for marker in VERSIONED_NAMESPACES {
        name = replace_parts(name, marker, "2NS", |rest| {
            let version = rest.split_once('_')?.0;
            let is_version =
                version.len() == 6 && version.bytes().all(|byte| byte.is_ascii_digit());
            is_version.then_some(marker.len() + version.len())
        });
    }
    name
}

/// A kernel's name without its template arguments and parameters, such as `at::native::fill`.
///
/// All instances of a template share it. It is read from the start of the mangled name, since that is
/// fast, and works for names that are too deeply nested for a demangler.
pub fn template_name(name: &str) -> String {
    let Some(mangled) = without_static_prefix(name).strip_prefix("_Z") else {
        return stable(name);
    };
    let stable = stable(mangled);
    let (mut rest, is_nested) = match stable.strip_prefix('N') {
        Some(rest) => (rest, true),
        None => (stable.as_str(), false),
    };
    let mut parts = Vec::new();
    // `L` marks a static function.
    while let Some((part, after)) = split_counted(rest.strip_prefix('L').unwrap_or(rest), "") {
        // Neither an anonymous namespace nor the stand-ins of `stable` are in the source.
        parts.extend((!["_GLOBAL__N_1", "_INTERNAL", "NS"].contains(&part)).then_some(part));
        rest = if is_nested { after } else { "" };
    }
    match parts.is_empty() {
        true => name.to_owned(),
        false => parts.join("::"),
    }
}

/// Splits off a text that follows its own length and a separator: `8_tiles_cu` gives `tiles_cu`.
fn split_counted<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (len, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    rest.strip_prefix(separator)?
        .split_at_checked(len.parse().ok()?)
}

/// The source files that nvcc has named in the symbols of a cubin's string table, or of PTX.
///
/// nvcc keeps a file's name without its folder, and writes `_` for all but letters and digits.
pub fn source_files(symbols: &[u8]) -> BTreeSet<String> {
    /// A hash, a length, and a file's name of at most 255 bytes fit into this many.
    const MAX_LEN: usize = 320;
    let mut files = BTreeSet::new();
    for marker in ["_INTERNAL_", "_GLOBAL__N__", "__nv_static_"] {
        let mut previous = &[][..];
        for at in memmem::find_iter(symbols, marker) {
            let rest = &symbols[at + marker.len()..];
            // Most symbols of an image name the same file.
            if !previous.is_empty() && rest.starts_with(previous) {
                continue;
            }
            let word = (rest.iter().take(MAX_LEN))
                .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
            let word = str::from_utf8(&rest[..word.count()]).unwrap_or_default();
            if let Some((file, after)) = split_source_file(word) {
                previous = &rest[..word.len() - after.len()];
                files.insert(file);
            }
        }
    }
    files
}

/// Reads a file's name from what follows a marker, and also returns the text after it.
fn split_source_file(text: &str) -> Option<(String, &str)> {
    let is_hash = |word: &str| word.len() == 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    // After `__nv_static_`, and after every marker before CUDA 11.5, a length comes first.
    let text = match text.split_once('_') {
        Some((len, rest)) if len.len() <= 3 => rest.trim_start_matches('_'),
        _ => text,
    };
    if let Some(temporary) = text.strip_prefix("tmpxft_") {
        // Those toolkits name the preprocessed file: `00001a2b_00000000_7_tiles_compute_75_cpp1_ii`.
        let rest = temporary.splitn(4, '_').nth(3)?;
        let (stem, after) = rest.split_once("_cpp1_ii")?;
        let stem = stem.rsplit_once("_compute_").map_or(stem, |(stem, _)| stem);
        return Some((format!("{stem}.cu"), after));
    }
    let (_, rest) = text.split_once('_').filter(|(hash, _)| is_hash(hash))?;
    let (file, after) = split_counted(rest, "_")?;
    let (stem, extension) = file.rsplit_once('_')?;
    Some((format!("{stem}.{extension}"), after))
}

/// Replaces each part that is a length and then an identifier starting with `marker`.
///
/// What comes before the length may end in a digit too, so it is not clear where the length starts.
/// `least_len` is given the text after the marker, and says how long such a part is at least. The
/// length is the shortest run of digits that reaches that.
fn replace_parts(
    name: String,
    marker: &str,
    stand_in: &str,
    least_len: impl Fn(&str) -> Option<usize>,
) -> String {
    let (mut out, mut rest) = (String::new(), name.as_str());
    while let Some(at) = rest.find(marker) {
        let (before, part) = rest.split_at(at);
        let found = [2, 3].into_iter().find_map(|digits| {
            let (kept, len) = before.split_at_checked(at.checked_sub(digits)?)?;
            let len: usize = len.parse().ok()?;
            (len >= least_len(&part[marker.len()..])?).then_some((kept, part.get(len..)?))
        });
        let (kept, text, after) = match found {
            Some((kept, after)) => (kept, stand_in, after),
            None => (before, marker, &part[marker.len()..]),
        };
        out.extend([kept, text]);
        rest = after;
    }
    if out.is_empty() { name } else { out + rest }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_symbol_names_its_source_file() {
        for (symbols, expected) in [
            (
                "_ZN38_INTERNAL_0123abcd_8_tiles_cu_89abcdef4cuda3stdE",
                "tiles.cu",
            ),
            (
                "_ZN47_GLOBAL__N__0123abcd_14_my_kernels_cpp_89abcdef_1234fEv",
                "my_kernels.cpp",
            ),
            (
                "__nv_static_29__0123abcd_8_tiles_cu_89abcdef__Z4fillPf",
                "tiles.cu",
            ),
            (
                "_GLOBAL__N__52_tmpxft_00001a2b_00000000_7_a_b_compute_75_cpp1_ii_89abcdef",
                "a_b.cu",
            ),
            (
                "_INTERNAL_0123abcd_4_b_cu_1\0_INTERNAL_0123abcd_4_a_cu_1",
                "a.cu b.cu",
            ),
            (
                "my_INTERNAL_kernel _INTERNAL_0123abcd_99_cut_cu _GLOBAL__N_1",
                "",
            ),
        ] {
            let files = Vec::from_iter(source_files(symbols.as_bytes()));
            assert_eq!(files.join(" "), expected);
        }
    }

    #[test]
    fn the_instances_of_a_template_share_a_name() {
        for (name, expected) in [
            ("_Z4fillIfEvPT_", "fill"),
            ("_ZL4fill5Shape", "fill"),
            (
                "_ZN2at40_GLOBAL__N__0123abcd_8_tiles_cu_89abcdef4fillILi4EEEvPf",
                "at::fill",
            ),
            ("saxpy", "saxpy"),
            ("_Z99cut", "_Z99cut"),
        ] {
            assert_eq!(template_name(name), expected);
        }
    }

    #[test]
    fn what_depends_on_the_build_folder_is_removed() {
        let long = format!("_GLOBAL__N__0123abcd_110_{}_cu_89abcdef", "f".repeat(107));
        for (name, expected) in [
            (
                "_ZN40_GLOBAL__N__0123abcd_8_tiles_cu_89abcdef4fillEPf",
                "_ZN12_GLOBAL__N_14fillEPf",
            ),
            (
                "_ZN2v140_GLOBAL__N__0123abcd_8_tiles_cu_89abcdef4fillEPf",
                "_ZN2v112_GLOBAL__N_14fillEPf",
            ),
            (
                &format!("_ZN{}{long}4fillEPf", long.len()),
                "_ZN12_GLOBAL__N_14fillEPf",
            ),
            (
                "_ZN38_INTERNAL_0123abcd_8_tiles_cu_89abcdef4fillEPf",
                "_ZN9_INTERNAL4fillEPf",
            ),
            (
                "__nv_static_29__0123abcd_8_tiles_cu_89abcdef__Z4fillPf",
                "_Z4fillPf",
            ),
            ("_ZL4fillPf.intern.8e5c1d2f", "_ZL4fillPf"),
            (
                "_ZN3cub21CUB_300001_SM_750_8005EmptyEv",
                "_ZN3cub2NS5EmptyEv",
            ),
            ("_Z12MY_CUB_kernelv", "_Z12MY_CUB_kernelv"),
            ("my_INTERNAL_kernel", "my_INTERNAL_kernel"),
            ("é9_GLOBAL__N__", "é9_GLOBAL__N__"),
        ] {
            assert_eq!(stable(name), expected);
        }
    }
}
