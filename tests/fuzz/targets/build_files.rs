//! What a build hands us: manifests, depfiles, response files and the objects of a link.
//!
//! Most of these parsers are private to the packer, so their files are compiled into this target.

#![no_main]
#![allow(dead_code, reason = "only the parsing half of those files is used")]

#[path = "../../../packer/src/compile/depfile.rs"]
mod depfile;
#[path = "../../../packer/src/link/elf.rs"]
mod elf;
#[path = "../../../packer/src/link/line/response.rs"]
mod response;
#[path = "../../../packer/src/link/section.rs"]
mod section;

use kernpack_formats::{Error, Result};
use kernpack_packer::manifest::Manifest;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let words = response::split(data);
    assert_eq!(response::split(&response::join(&words)), words);
    depfile::parse(&String::from_utf8_lossy(data));

    if let Some(object) = elf::Elf::parse(data) {
        _ = section::FatbinSection::all_of(&object);
        return;
    }
    let path = std::env::temp_dir().join(format!("kernpack-fuzz-{}.toml", std::process::id()));
    std::fs::write(&path, data).unwrap();
    if let Ok(manifest) = Manifest::read(&path) {
        _ = (manifest.output(), manifest.policy());
    }
    std::fs::remove_file(path).unwrap();
});
