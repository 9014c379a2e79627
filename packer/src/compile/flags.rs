//! What must be known about the flags that people give nvcc.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Flags that say what to make or where to put it.
#[rustfmt::skip]
const RESERVED: [&str; 20] = [
    "-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code",
    "-o", "--output-file", "-c", "--compile", "-ptx", "--ptx", "-cubin", "--cubin",
    "-MF", "--dependency-output", "-MMD", "--generate-nonsystem-dependencies-with-compile",
    "-dc", "--device-c",
];

/// The variables that change what nvcc makes.
pub(crate) const VARIABLES: [&str; 6] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "INCLUDE",
];

/// Refuses flags that would fight ours.
pub(crate) fn check(flags: &[String]) -> Result<()> {
    for (position, flag) in flags.iter().enumerate() {
        let is_passed_on = position > 0 && flags[position - 1].starts_with("-X");
        let name = flag.split([' ', '=']).next().unwrap_or(flag);
        if RESERVED.contains(&name) && !is_passed_on {
            return Err(Error::invalid(format!(
                "leave out the flag {flag:?}: kernpack chooses the output, and takes the targets from `arch`"
            )));
        }
        check_for_shell(flag, &['$', '`'])?;
    }
    Ok(())
}

/// Refuses a source that nvcc would mangle. `path` is absolute, as nvcc makes it.
pub(super) fn check_source(path: &Path) -> Result<()> {
    check_for_shell(&path.to_string_lossy(), &['$', '`', '"'])?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.contains(',') {
        return Err(Error::invalid("nvcc fails on a comma in a source's name"));
    }
    Ok(())
}

/// nvcc starts its own steps through `sh`, and leaves these characters for it to interpret.
fn check_for_shell(text: &str, special: &[char]) -> Result<()> {
    match text.chars().find(|c| cfg!(unix) && special.contains(c)) {
        Some(found) => Err(Error::invalid(format!(
            "{text:?} has a {found}, which nvcc would hand to a shell; do without it"
        ))),
        None => Ok(()),
    }
}

/// The values of a flag that takes a list: `-Xptxas a,b`, `-Xptxas=a`.
fn values<'a>(flags: &'a [String], names: [&str; 2]) -> Vec<&'a str> {
    let (mut flags, mut lists) = (flags.iter(), Vec::new());
    while let Some(flag) = flags.next() {
        match flag.split_once('=') {
            Some((name, list)) if names.contains(&name) => lists.push(list),
            None if names.contains(&flag.as_str()) => lists.extend(flags.next().map(|it| &**it)),
            _ => {}
        }
    }
    lists.into_iter().flat_map(|it| it.split(',')).collect()
}

const FOR_PTXAS: [&str; 2] = ["-Xptxas", "--ptxas-options"];

/// Whether a flag is of no use to ptxas.
pub(super) fn has_any_for_nvcc(flags: &[String]) -> bool {
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        match flag.split_once('=') {
            Some((name, _)) if FOR_PTXAS.contains(&name) => {}
            None if FOR_PTXAS.contains(&flag.as_str()) => _ = flags.next(),
            _ => return true,
        }
    }
    false
}

/// The flags that nvcc would pass on to ptxas with `-Xptxas`.
pub(super) fn for_ptxas(flags: &[String]) -> impl Iterator<Item = &str> {
    let values = values(flags, FOR_PTXAS);
    values.into_iter().flat_map(str::split_whitespace)
}

/// The files that hold more flags.
pub(super) fn files(flags: &[String]) -> impl Iterator<Item = PathBuf> {
    let values = values(flags, ["-optf", "--options-file"]);
    values.into_iter().map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(flags: &str) -> Vec<String> {
        flags.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn ptxas_gets_only_its_own_flags() {
        let flags = split("-O3 -Xptxas -O2,-v -DA=1 --ptxas-options=--fmad=false -Xptxas");
        assert!(for_ptxas(&flags).eq(["-O2", "-v", "--fmad=false"]));
    }

    #[test]
    fn flags_that_choose_the_output_are_refused() {
        assert!(check(&split("-O3 -Xptxas -c -ccbin g++ -DNAME=\"a\"")).is_ok());
        for flags in ["-arch=sm_80", "-O3 -gencode x", "-o out"] {
            assert!(check(&split(flags)).is_err(), "{flags}");
        }
    }
}
