//! The encoder: any bytes come back, beside a reference that is much like them.

#![no_main]

use kernpack_formats::pack::Reader;
use kernpack_formats::store::Level;

const REFERENCE: &[u8] = include_bytes!("../../../fixtures/images/saxpy.sm_80.cubin");

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let level = if data.len() % 8 == 1 {
        Level::Max
    } else {
        Level::Default
    };
    let pack = Reader::new(Box::new(kernpack_fuzz::pack_of(&[REFERENCE, data], level))).unwrap();
    assert!(pack.image(0).unwrap() == REFERENCE && pack.image(1).unwrap() == data);
});
