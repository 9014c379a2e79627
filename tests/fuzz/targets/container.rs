//! Fatbins, offload bundles, offload binaries and SYCL's sections.

#![no_main]

use kernpack_formats::fatbin::{self, Fatbin};
use kernpack_formats::offload;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let entries = Fatbin::parse(data).into_iter().flat_map(Fatbin::entries);
    for entry in entries.flat_map(|(_, entry)| entry) {
        let Ok(payload) = entry.payload() else {
            continue;
        };
        for member in entry.members(&payload).unwrap_or_default() {
            _ = fatbin::entry(&member.info, &payload[member.range]);
        }
    }
    let in_section = offload::in_section("__CLANG_OFFLOAD_BUNDLE__sycl-spir64", data).unwrap();
    for container in offload::containers(data)
        .chain(in_section)
        .flat_map(|(_, it)| it)
    {
        let Ok(payload) = container.payload() else {
            continue;
        };
        for member in container.members(&payload).unwrap_or_default() {
            assert_eq!(payload[member.range].len() as u64, member.info.size);
        }
    }
});
