//! The decoder beside libzstd.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

const CUBIN: &[u8] = include_bytes!("../../../../fixtures/images/tiles.sm_120.cubin");
const PTX: &[u8] = include_bytes!("../../../../fixtures/images/tiles.compute_75.ptx");

/// Pieces of code, of text, of one byte and of noise over few or many values.
fn content() -> impl Strategy<Value = Vec<u8>> {
    let part = |file: &'static [u8]| {
        any::<[Index; 2]>().prop_map(move |[start, len]| {
            let rest = &file[start.index(file.len())..];
            rest[..len.index(rest.len().min(20_000))].to_vec()
        })
    };
    let piece = prop_oneof![
        part(CUBIN),
        part(PTX),
        (any::<u8>(), 0..200_000usize).prop_map(|(byte, len)| vec![byte; len]),
        (1..=255u8).prop_flat_map(|top| prop::collection::vec(0..=top, 0..1500)),
    ];
    prop::collection::vec(piece, 0..4).prop_map(|pieces| pieces.concat())
}

#[test]
fn frames_with_a_size_and_a_checksum_decode() {
    for len in [0, 1, 255, 256, 70_000] {
        let content = &CUBIN.repeat(8)[..len];
        let mut compressor = zstd::bulk::Compressor::new(3).unwrap();
        compressor.include_checksum(true).unwrap();
        let frame = compressor.compress(content).unwrap();
        assert_eq!(decode_to_vec(&frame, len as u64).unwrap(), content);
        for wrong_len in [len as u64 + 1, u64::MAX] {
            assert_eq!(decode_to_vec(&frame, wrong_len), Err(damaged()));
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn what_libzstd_encodes_comes_back(first in content(), second in content(), prefix in content(), level in -3..=STRONG) {
        let frame = encode(&[&first, &second], &prefix, level).unwrap();
        let mut out = vec![0xaa; first.len() + second.len()];
        decode(&frame, &prefix, &mut out).unwrap();
        prop_assert!(out == [first, second].concat());
    }

    #[test]
    fn damage_gives_an_error_or_what_libzstd_gives(content in content(), changes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let mut frame = encode(&[&content], &[], 5).unwrap();
        for (at, value) in changes {
            let at = at.index(frame.len());
            frame[at] = value;
        }
        if let (Ok(ours), Ok(theirs)) = (decode_to_vec(&frame, content.len() as u64), zstd::bulk::decompress(&frame, content.len())) {
            prop_assert!(ours == theirs);
        }
    }
}
