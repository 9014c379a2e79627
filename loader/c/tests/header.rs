//! The committed header is what cbindgen makes of the source.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut generated = Vec::new();
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap())
        .with_src(root.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut generated);
    let path = root.join("include/kernpack.h");
    if env::var_os("KERNPACK_BLESS").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    let (committed, generated) = (fs::read_to_string(path), String::from_utf8(generated));
    assert!(
        committed.unwrap().lines().eq(generated.unwrap().lines()),
        "run `KERNPACK_BLESS=1 cargo test -p kernpack-c`"
    );
}
