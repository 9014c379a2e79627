//! Where the runtime is installed.

use std::env;
use std::path::{Path, PathBuf};

use super::HOW_TO_BUILD;
use crate::{Error, Result};

const FILE_NAME: &str = "libkernpack_cudart.a";

/// The runtime that was `given`, or else the one that is installed with this program.
pub(in crate::link) fn find(given: Option<&Path>, called: &Path) -> Result<PathBuf> {
    let places: Vec<PathBuf> = match given {
        Some(path) => vec![path.to_owned()],
        None => (own_folders(called).iter())
            .flat_map(|folder| {
                [
                    folder.join(FILE_NAME),
                    folder.join("../lib/kernpack").join(FILE_NAME),
                ]
            })
            .collect(),
    };
    places
        .iter()
        .find(|place| place.is_file())
        .cloned()
        .ok_or_else(|| {
            let places: String = places
                .iter()
                .map(|place| format!("\n  {}", place.display()))
                .collect();
            Error::invalid(format!(
                "the runtime that a packed program needs is not at{places}\nhelp: {HOW_TO_BUILD}"
            ))
        })
}

/// The folders of this program: as the system knows it, and as it was `called`. They differ for a
/// symbolic link.
fn own_folders(called: &Path) -> Vec<PathBuf> {
    let called = if called.components().count() > 1 {
        Some(called.to_owned())
    } else {
        let folders = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&folders)
            .map(|folder| folder.join(called))
            .find(|file| file.is_file())
    };
    let programs = env::current_exe().into_iter().chain(called);
    let mut folders: Vec<_> = programs
        .filter_map(|program| program.parent()?.canonicalize().ok())
        .collect();
    folders.dedup();
    folders
}
