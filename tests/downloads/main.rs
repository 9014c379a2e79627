//! Tests that need other projects' wheels or programs, which `tests/fetch` downloads.
//!
//! They are ignored by default. `tests/full ignored` runs them.

mod bare;
mod browser;
mod corpus;
mod opencl;
mod packages;
#[cfg(unix)]
mod releases;

use std::fs;
use std::path::PathBuf;

use kernpack_tests::{Sandbox, fetch, make};

/// The path of a wheel of the corpus.
fn wheel(name: &str) -> PathBuf {
    fs::read_dir(fetch(name))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
}

/// Puts a member of a wheel of the corpus into the sandbox, under its own file name.
fn unpack(sandbox: &Sandbox, name: &str, member: &str) {
    let bytes = make::unzip(&fs::read(wheel(name)).unwrap(), member).0;
    sandbox.write(member.rsplit('/').next().unwrap(), bytes);
}
