//! The index and every decoder.
//!
//! An input is the index's length in two bytes, the index uncompressed, and the blocks. The header
//! is made to match, and block hashes are not checked under `cfg(fuzzing)`.

#![no_main]

use std::path::Path;
use std::{env, fs};

use kernpack::{Pack, Platform};
use kernpack_formats::Digest;
use kernpack_formats::pack::Header;
use kernpack_formats::store::Level;

/// Larger images would only slow the search.
const MAX_SIZE: u64 = 64 << 20;

fn write_seeds(folder: &Path) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let modules = [
        ["images/poly.sm_80.cubin", "images/poly.sm_90.cubin"],
        ["images/reduce.sm_52.cubin", "images/reduce.sm_61.cubin"],
        ["images/saxpy.sm_20.cubin", "images/saxpy.sm_35.cubin"],
        ["images/saxpy.sm_100f.cubin", "images/saxpy.sm_120.cubin"],
        ["images/saxpy.compute_75.ptx", "images/saxpy.compute_90.ptx"],
        ["vendors/saxpy.gfx942.co", "vendors/saxpy.gfx1100.co"],
    ];
    for (number, names) in modules.iter().enumerate() {
        let [a, b] = names.map(|name| fs::read(fixtures.join(name)).unwrap());
        for level in [Level::Fast, Level::Default, Level::Max] {
            let pack = kernpack_fuzz::pack_of(&[&a, &b], level);
            let (blocks, index) =
                pack.split_at(Header::parse(&pack).unwrap().index_offset as usize);
            let index = zstd::decode_all(index).unwrap();
            let seed = [
                &(index.len() as u16).to_le_bytes(),
                &index[..],
                &blocks[Header::LEN..],
            ];
            fs::write(folder.join(format!("{level:?}-{number}")), seed.concat()).unwrap();
        }
    }
}

fn assemble(data: &[u8]) -> Option<Vec<u8>> {
    let (len, rest) = data.split_first_chunk()?;
    let (index, blocks) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
    let stored = zstd::bulk::compress(index, -5).unwrap();
    let index_offset = (Header::LEN + blocks.len()) as u64;
    let header = Header {
        total_len: index_offset + stored.len() as u64,
        index_offset,
        index_len: index.len() as u64,
        index_digest: Digest::of(&stored),
    };
    Some([&header.to_bytes(), blocks, &stored].concat())
}

libfuzzer_sys::fuzz_target!(
    init: env::var_os("SEEDS").inspect(|folder| write_seeds(folder.as_ref())),
    |data: &[u8]| {
        _ = Header::parse(data);
        let Some(Ok(pack)) = assemble(data).map(Pack::from_bytes) else { return };
        for module in pack.modules() {
            _ = pack.select(module, &Platform::named("9.0", None).unwrap()).unwrap().best();
            for image in pack.images(module).unwrap().iter().filter(|it| it.size() <= MAX_SIZE) {
                if let Ok(bytes) = image.to_bytes() {
                    assert_eq!(bytes.len() as u64, image.size());
                }
            }
        }
    }
);
