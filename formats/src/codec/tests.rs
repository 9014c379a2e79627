//! Each transform by itself. Damage goes in below zstd, which would otherwise catch most of it.

use std::sync::LazyLock;

use proptest::prelude::*;

use super::code::search::Effort;
use super::code::word::{OPERANDS, WORD_LEN, Word};
use super::code::{Isa, modelled, streams};
use super::elf::{self, Split, part};
use super::rope::Rope;
use super::{Buffer, Decoded, ptx, zstd};
use crate::Result;
use crate::bytes::{Cursor, put_varint};
use crate::testing::{change, changes, fixture, seeded};

/// One for each instruction set, and one with Mercury sections.
const CUBINS: [(&str, Isa); 6] = [
    ("reduce.sm_80.cubin", Isa::Volta),
    ("reduce.sm_52.cubin", Isa::Maxwell),
    ("reduce.sm_35.cubin", Isa::Kepler),
    ("saxpy.sm_30.cubin", Isa::EarlyKepler),
    ("reduce.sm_20.cubin", Isa::Fermi),
    ("reduce.sm_120.cubin", Isa::Volta),
];
const PTX: [&str; 2] = ["reduce.compute_75.ptx", "saxpy.compute_20.ptx"];

fn image(name: &str) -> Vec<u8> {
    fixture(&format!("images/{name}"))
}

fn join(split: &Split, size: usize) -> Result<Vec<u8>> {
    // A rope of short pieces has every boundary that blocks can give it.
    let rope = |part: usize| Rope::from_iter(split.parts[part].chunks(100));
    let mut file = vec![0; size];
    for mut stretch in elf::join(&mut std::array::from_fn(rope), &mut file)? {
        stretch.touch();
        stretch.fill(&rope(part::CODE))?;
    }
    Ok(file)
}

fn expand(shrunk: &[u8], size: usize) -> Result<Vec<u8>> {
    let mut text = vec![0; size];
    ptx::expand(shrunk, &mut text).map(|()| text)
}

fn words(name: &str) -> Vec<u8> {
    std::mem::take(&mut elf::split(&image(name)).unwrap().parts[part::CODE])
}

fn reference(words: &[u8]) -> Decoded {
    Buffer::Heap(words.to_vec()).into()
}

/// Decodes the first `pause` bytes of a block, and then the rest.
fn decode_streams(stored: &[u8], len: usize, reference: &[u8], pause: usize) -> Result<Buffer> {
    let mut unpacked = streams::Unpacked::new(stored, len / WORD_LEN, reference.len())?;
    let (mut start, mut whole) = (unpacked.room_for(pause)?, unpacked.room_for(len)?);
    unpacked.decode(reference, &mut start, 0)?;
    assert!(start.len() >= pause.min(len));
    whole[..start.len()].copy_from_slice(&start);
    unpacked.decode(reference, &mut whole, start.len())?;
    Ok(whole)
}

#[test]
fn a_block_can_be_decoded_in_two_goes() {
    let [mut code, reference] = ["tiles.sm_90.cubin", "tiles.sm_80.cubin"].map(words);
    // The copy is one long run.
    code.extend_from_within(..);
    let stored = streams::encode(&code, &reference, Isa::Volta, Effort::DEFAULT).unwrap();
    for pause in (0..code.len()).step_by(997) {
        let decoded = decode_streams(&stored, code.len(), &reference, pause).unwrap();
        assert!(*decoded == *code, "{pause}");
    }
}

/// The packer would hide a fault here, by leaving the image plain.
#[test]
fn every_instruction_set_comes_apart_and_back() {
    for (name, isa) in CUBINS {
        let cubin = image(name);
        let split = elf::split(&cubin).unwrap();
        assert_eq!(split.isa, isa);
        assert!(!split.parts[part::CODE].is_empty(), "{isa:?}");
        assert!(join(&split, cubin.len()).unwrap() == cubin, "{isa:?}");
    }
}

#[test]
fn code_with_other_registers_costs_little() {
    let original = words("tiles.sm_80.cubin");
    let mut renamed = original.clone();
    for word in renamed.as_chunks_mut::<WORD_LEN>().0 {
        let opcode = Word::from_bytes(*word).opcode();
        let registers = Isa::Volta.possible_registers(opcode);
        for (bit, field) in OPERANDS.into_iter().enumerate() {
            if registers.0 >> bit & 1 != 0 && word[field] < 128 {
                word[field] ^= 0x16;
            }
        }
    }
    let matched = streams::encode(&renamed, &original, Isa::Volta, Effort::DEFAULT)
        .unwrap()
        .len();
    let bytewise = zstd::encode(&[&renamed], &original, zstd::Method::Level(zstd::STRONG))
        .unwrap()
        .len();
    assert!(3 * matched < bytewise, "{matched} against {bytewise}");
}

/// A block's words, those of its reference, and its streams.
static STREAMS: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let [code, reference] = ["reduce.sm_90.cubin", "reduce.sm_80.cubin"].map(words);
    let stored = streams::encode(&code, &reference, Isa::Volta, Effort::DEFAULT).unwrap();
    let mut stored = Cursor::new(&stored, "");
    let mut streams = vec![0; stored.varint_as().unwrap()];
    zstd::decode(stored.rest(), &[], &mut streams).unwrap();
    [code, reference, streams]
});

/// Words with so few values that they match each other in every way.
fn similar_words() -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![12 => Just(0), 1 => 0..4u8, 1 => 253..=255u8];
    prop::collection::vec(prop::array::uniform16(byte), 0..150).prop_map(Vec::into_flattened)
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_words_come_back(code in similar_words(), earlier in similar_words(), is_fast: bool) {
        let effort = if is_fast { Effort::FAST } else { Effort::DEFAULT };
        let stored = streams::encode(&code, &earlier, Isa::Volta, effort).unwrap();
        prop_assert_eq!(&*decode_streams(&stored, code.len(), &earlier, 16).unwrap(), &code[..]);

        let stored = modelled::Parse::search(&code, &earlier, Isa::Volta, Effort::MAX).encode(&code, &reference(&earlier));
        let decoded = modelled::decode(&stored, code.len() / WORD_LEN, &reference(&earlier)).unwrap();
        prop_assert_eq!(&*decoded.bytes, &code[..]);
    }

    #[test]
    fn any_text_comes_back(name in prop::sample::select(&PTX[..]), changes in changes()) {
        let mut text = image(name);
        change(&mut text, &changes);
        prop_assert_eq!(expand(&ptx::shrink(&text), text.len()), Ok(text));
    }

    #[test]
    fn damaged_streams_give_an_error_or_the_declared_length(changes in changes()) {
        let [code, reference, mut streams] = STREAMS.clone();
        change(&mut streams, &changes);
        let mut stored = Vec::new();
        put_varint(&mut stored, streams.len() as u64);
        stored.extend(zstd::encode(&[&streams], &[], zstd::Method::Level(1)).unwrap());
        prop_assert!(decode_streams(&stored, code.len(), &reference, 160).map_or(true, |words| words.len() == code.len()));
    }

    #[test]
    fn noise_for_the_model_gives_an_error_or_the_declared_length(
        stored in prop::collection::vec(any::<u8>(), 0..2000),
        words in 0..100usize,
    ) {
        let decoded = modelled::decode(&stored, words, &reference(&STREAMS[1]));
        prop_assert!(decoded.map_or(true, |decoded| decoded.bytes.len() == words * WORD_LEN));
    }

    #[test]
    fn damaged_tables_give_a_file_or_are_refused_as_damage((name, _) in prop::sample::select(&CUBINS[..]), changes in changes()) {
        let cubin = image(name);
        let mut split = elf::split(&cubin).unwrap();
        change(&mut split.parts[part::TABLES], &changes);
        let is_refused_as_damage = |error: crate::Error| error.kind() == crate::ErrorKind::Damaged;
        prop_assert!(join(&split, cubin.len()).err().is_none_or(is_refused_as_damage));
    }

    #[test]
    fn text_of_another_length_is_refused(name in prop::sample::select(&PTX[..]), changes in changes()) {
        let text = image(name);
        let mut shrunk = ptx::shrink(&text);
        change(&mut shrunk, &changes);
        let fits = [text.len(), text.len() + 1].map(|size| expand(&shrunk, size).is_ok());
        prop_assert_ne!(fits, [true, true]);
    }
}
