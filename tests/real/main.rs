//! Tests that need more than a checkout, and so are ignored unless asked for.
//!
//! `tests/suites/real` runs those that need downloads, and `tests/gpu/run` those in [`gpu`].

mod browser;
mod corpus;
mod gpu;
mod peers;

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
