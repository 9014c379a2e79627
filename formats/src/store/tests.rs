//! Round trips, hostile blocks, and what loading costs.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};

use proptest::prelude::*;

use super::block::{Codec, check_of};
use super::form::Form;
use super::table::{Block, Extent, MAX_BLOCK_LEN, MAX_DEPTH, Recipe, Table};
use super::*;
use crate::codec::elf::part;
use crate::image::ImageEntry;
use crate::testing::{change, changes, fixture, fixtures, seeded};
use crate::{ErrorKind, ImageInfo, ImageKind, Target};

const LEVELS: [Level; 4] = [Level::None, Level::Fast, Level::Default, Level::Max];

/// Images to pack.
#[derive(Default)]
struct Input {
    entries: Vec<ImageEntry>,
    modules: Vec<Range<usize>>,
    images: Vec<Vec<u8>>,
    progress: AtomicU64,
    memory: Option<Notes>,
    /// The images that have been read.
    reads: Mutex<BTreeSet<usize>>,
}

#[derive(Default)]
struct Notes(Mutex<HashMap<Digest, Vec<u8>>>);

impl Memory for Notes {
    fn recall(&self, key: &Digest) -> Option<Vec<u8>> {
        self.0.lock().unwrap().get(key).cloned()
    }

    fn remember(&self, key: &Digest, value: &[u8]) {
        self.0.lock().unwrap().insert(*key, value.to_vec());
    }
}

impl Source for Input {
    fn read(&self, image: usize) -> Result<Cow<'_, [u8]>> {
        self.reads.lock().unwrap().insert(image);
        Ok(self.images[image].as_slice().into())
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.memory.as_ref().map(|notes| notes as _)
    }

    fn progress(&self, bytes: u64) {
        self.progress.fetch_add(bytes, Ordering::Relaxed);
    }
}

#[derive(Clone, PartialEq)]
struct Packed {
    table: Vec<u8>,
    payload: Vec<u8>,
}

impl Input {
    /// Adds a module with one target for each image.
    fn with(mut self, kind: ImageKind, images: Vec<Vec<u8>>) -> Self {
        let info = |(index, image): (usize, &Vec<u8>)| ImageEntry {
            info: ImageInfo::new(
                kind,
                Target::new(&format!("sm_{}", 50 + index)),
                image.len() as u64,
            ),
            sha256: crate::Digest::of(image),
        };
        let start = self.entries.len();
        self.entries.extend(images.iter().enumerate().map(info));
        self.modules.push(start..self.entries.len());
        self.images.extend(images);
        self
    }

    fn pack(&self, level: Level) -> Packed {
        let mut payload = Vec::new();
        let table = encode(&self.entries, &self.modules, self, level, &mut payload).unwrap();
        Packed { table, payload }
    }

    fn open(&self, packed: &Packed) -> Result<Store> {
        Store::parse(&packed.table, &self.entries, packed.payload.len() as u64)
    }

    fn table(&self, packed: &Packed) -> Table {
        Table::parse(
            &packed.table,
            self.images.len(),
            packed.payload.len() as u64,
        )
        .unwrap()
    }

    #[track_caller]
    fn round_trip(&self, level: Level) -> Packed {
        let packed = self.pack(level);
        let store = self.open(&packed).unwrap();
        for (index, image) in self.images.iter().enumerate() {
            assert!(
                store.image(&packed.payload, index).unwrap() == *image,
                "image {index} at {level:?}"
            );
        }
        assert_eq!(
            store.stored_sizes().iter().sum::<u64>(),
            packed.payload.len() as u64
        );
        let size: usize = self.images.iter().map(Vec::len).sum();
        assert_eq!(self.progress.swap(0, Ordering::Relaxed), size as u64);
        packed
    }
}

/// Every instruction set and form, in few bytes.
fn small_input() -> Input {
    Input::default()
        .with(ImageKind::CUBIN, fixtures("images", "reduce", "cubin"))
        .with(ImageKind::PTX, fixtures("images", "reduce", "ptx"))
        .with(ImageKind::HSACO, fixtures("vendors", "", ".co"))
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let digests =
        (0u64..).flat_map(|n| crate::Digest::of([seed, n].map(u64::to_le_bytes).as_flattened()).0);
    digests.take(len).collect()
}

#[test]
fn the_fixtures_come_back_and_each_level_is_smaller() {
    let mut input = small_input().with(ImageKind::CUBIN, fixtures("formats", "", ""));
    for name in ["hopper", "poly", "saxpy", "tiles"] {
        input = input
            .with(ImageKind::CUBIN, fixtures("images", name, "cubin"))
            .with(ImageKind::PTX, fixtures("images", name, "ptx"));
    }
    let sizes = LEVELS.map(|level| input.round_trip(level).payload.len());
    assert!(sizes.is_sorted_by(|a, b| a > b), "{sizes:?}");
}

#[test]
fn the_thread_count_does_not_change_the_bytes() {
    let input = small_input();
    for level in LEVELS {
        let [one, five] = [1, 5].map(|threads| {
            crate::parallel::set_threads(threads);
            input.pack(level)
        });
        assert!(one == five, "{level:?}");
    }
}

/// A cache must not serve one encoder with what another has made. If this fails because the
/// encoder or zstd has changed, raise `REVISION`, and put both new values here.
#[test]
fn the_revision_names_this_encoder() {
    let input = small_input().with(ImageKind::CUBIN, fixtures("images", "tiles", "cubin"));
    let packs = LEVELS.map(|level| input.pack(level));
    let bytes = packs.map(|packed| [packed.table, packed.payload].concat());
    let digest = Digest::of(&bytes.concat()).to_string();
    assert_eq!((encode::REVISION, &digest[..16]), (1, "4ba9da778ae73ec5"));
}

#[test]
fn a_cache_spares_the_unchanged_groups_and_changes_no_byte() {
    let ptx = fixtures("images", "", "ptx");
    for level in [Level::Fast, Level::Default, Level::Max] {
        // PTX and machine code are never in one group.
        let with_ptx = |index: usize, memory| Input {
            memory,
            ..Input::default()
                .with(ImageKind::CUBIN, fixtures("images", "reduce", "cubin"))
                .with(ImageKind::PTX, vec![ptx[index].clone()])
        };
        let first = with_ptx(0, Some(Notes::default()));
        assert!(first.round_trip(level) == with_ptx(0, None).pack(level));
        let second = with_ptx(1, first.memory);
        assert!(second.round_trip(level) == with_ptx(1, None).pack(level));
        let changed = second.images.len() - 1;
        assert_eq!(*second.reads.lock().unwrap(), BTreeSet::from([changed]));
    }
}

#[test]
fn the_first_module_of_a_block_needs_only_its_own_code() {
    let cubin = |name: &str| vec![fixture(&format!("images/{name}.sm_90.cubin"))];
    let input = Input::default()
        .with(ImageKind::CUBIN, cubin("reduce"))
        .with(ImageKind::CUBIN, cubin("tiles"));
    let packed = input.pack(Level::Default);
    let store = input.open(&packed).unwrap();
    let all: usize = store.shelf.table.blocks.iter().map(|block| block.len).sum();
    let decoded_after = |image: usize| {
        assert!(store.image(&packed.payload, image).unwrap() == input.images[image]);
        store.shelf.decoded_len.load(Ordering::Relaxed) as usize
    };
    assert!(decoded_after(0) < all / 2);
    assert_eq!([1, 0].map(decoded_after), [all, all]);
}

#[test]
fn a_few_tiny_modules_get_short_blocks() {
    let longest_block_of_first = |large: u64| {
        let lens = (0..20).map(|_| 90 << 10).chain((0..large).map(|_| 1 << 20));
        let input = lens.zip(0..).fold(Input::default(), |input, (len, seed)| {
            input.with(ImageKind::OTHER, vec![noise(seed, 1024).repeat(len >> 10)])
        });
        let table = input.table(&input.pack(Level::Fast));
        table.blocks[table.recipes[0].extents[0].block].len
    };
    assert_eq!(
        [20, 0].map(longest_block_of_first),
        [5 * (90 << 10), 20 * (90 << 10)]
    );
}

#[test]
fn identical_images_are_stored_once() {
    let image = noise(0, 10_000);
    let input = Input::default()
        .with(ImageKind::OTHER, vec![image.clone(), image.clone()])
        .with(ImageKind::OTHER, vec![image, Vec::new()]);
    for level in LEVELS {
        assert_eq!(input.round_trip(level).payload.len(), 10_000);
    }
}

#[test]
fn a_changed_byte_is_caught_by_its_block() {
    let input = small_input();
    let mut packed = input.pack(Level::Default);
    packed.payload[0] ^= 1;
    let store = input.open(&packed).unwrap();
    let results = (0..input.images.len()).map(|index| store.image(&packed.payload, index));
    let error = results.filter_map(Result::err).next().unwrap();
    assert_eq!(error.kind(), ErrorKind::Damaged);
    assert!(error.to_string().contains("hash does not match"), "{error}");
}

#[test]
fn an_image_that_changes_while_it_is_packed_is_refused() {
    let mut input = small_input();
    input.images[0][100] ^= 1;
    for level in LEVELS {
        let error = encode(
            &input.entries,
            &input.modules,
            &input,
            level,
            &mut Vec::new(),
        )
        .unwrap_err();
        assert!(error.to_string().contains("changed while"), "{error}");
    }
}

#[test]
fn one_module_decodes_little_and_all_decode_each_block_once() {
    const LEN: usize = 200_000;
    let input = (0..40).fold(Input::default(), |input, seed| {
        input.with(ImageKind::OTHER, vec![noise(seed, LEN)])
    });
    let packed = input.pack(Level::Fast);
    let store = input.open(&packed).unwrap();
    store.image(&packed.payload, 0).unwrap();
    assert!(store.shelf.decoded_len.load(Ordering::Relaxed) <= 2 << 20);
    for index in 0..input.images.len() {
        store.image(&packed.payload, index).unwrap();
    }
    assert_eq!(
        store.shelf.decoded_len.load(Ordering::Relaxed),
        40 * LEN as u64
    );
    assert!(store.shelf.cache.weight() > 0);
    store.release();
    assert_eq!(store.shelf.cache.weight(), 0);
}

/// Asserts that decoding all of `stores` takes every codec, every part, and a long zstd block.
pub(crate) fn assert_every_decoder_is_needed(stores: &[&Store]) {
    let blocks = || stores.iter().flat_map(|store| &store.shelf.table.blocks);
    for codec in [Codec::ZSTD, Codec::CODE_STREAMS, Codec::CODE_MODEL] {
        let has_reference = |block: &Block| block.codec == codec && block.reference.is_some();
        assert!(blocks().any(has_reference), "{codec:?}");
    }
    assert!(blocks().any(|block| block.codec == Codec::ZSTD && block.len > 256 << 10));
    let recipes = stores.iter().flat_map(|store| &store.shelf.table.recipes);
    let extents = recipes.flat_map(|recipe| &recipe.extents);
    let parts: BTreeSet<_> = extents.map(|extent| extent.part).collect();
    assert_eq!(parts.len(), part::COUNT);
}

#[test]
fn an_image_of_many_blocks_decodes_on_any_number_of_threads() {
    let image: Vec<u8> = (0..13)
        .flat_map(|seed| noise(seed, 1024).repeat(1024))
        .collect();
    let input = Input::default().with(ImageKind::OTHER, vec![image]);
    let packed = input.pack(Level::Fast);
    assert_eq!(input.table(&packed).blocks.len(), 4);
    for threads in [1, 2, 16] {
        let store = input.open(&packed).unwrap();
        store.set_threads(threads);
        assert!(store.image(&packed.payload, 0).unwrap() == input.images[0]);
    }
}

#[test]
fn what_passes_a_limit_is_refused_before_it_is_decoded() {
    let refusal = |count: usize, codec, len, chained: bool| {
        let block = |index: usize| Block {
            codec,
            reference: index.checked_sub(1).filter(|_| chained),
            len,
            stored: 0..0,
            check: check_of(&[]),
        };
        let extents = (0..count)
            .map(|block| Extent {
                part: part::REST,
                block,
                range: 0..1,
            })
            .collect();
        let table = Table {
            blocks: (0..count).map(block).collect(),
            recipes: vec![Recipe {
                form: Form::PLAIN,
                extents,
            }],
        };
        let input = Input::default().with(ImageKind::OTHER, vec![vec![0; count]]);
        let store = input.open(&Packed {
            table: table.to_bytes(),
            payload: Vec::new(),
        });
        store
            .and_then(|store| store.image(&[], 0))
            .unwrap_err()
            .kind()
    };
    let depth = usize::from(MAX_DEPTH);
    assert_eq!(
        refusal(depth + 1, Codec::ZSTD, MAX_BLOCK_LEN, true),
        ErrorKind::Damaged
    );
    assert_eq!(refusal(depth + 2, Codec::ZSTD, 1, true), ErrorKind::Limit);
    assert_eq!(
        refusal(1, Codec::ZSTD, MAX_BLOCK_LEN + 1, false),
        ErrorKind::Limit
    );
    assert_eq!(
        refusal(9, Codec::ZSTD, MAX_BLOCK_LEN, false),
        ErrorKind::Limit
    );
    assert_eq!(refusal(100, Codec::CODE_MODEL, 16, false), ErrorKind::Limit);
}

/// An input, and its pack at each level.
static TO_DAMAGE: LazyLock<(Input, [Packed; 4])> = LazyLock::new(|| {
    let input = small_input();
    let packed = LEVELS.map(|level| input.pack(level));
    (input, packed)
});

/// Whatever is wrong with a pack, an image is an error or has its declared size.
fn decode_all(input: &Input, packed: &Packed) {
    let Ok(store) = input.open(packed) else {
        return;
    };
    store.stored_sizes();
    for (index, image) in input.images.iter().enumerate() {
        if let Ok(decoded) = store.image(&packed.payload, index) {
            assert_eq!(decoded.len(), image.len());
        }
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn any_bytes_come_back(
        images in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..600), 0..4),
        kind in prop::sample::select(&[ImageKind::CUBIN, ImageKind::PTX][..]),
        level in prop::sample::select(&LEVELS[..]),
    ) {
        Input::default().with(kind, images).round_trip(level);
    }

    #[test]
    fn damaged_images_come_back(which in any::<prop::sample::Index>(), changes in changes(), level in 2..4usize) {
        let index = which.index(TO_DAMAGE.0.images.len());
        let mut images = vec![TO_DAMAGE.0.images[index].clone(); 2];
        change(&mut images[1], &changes);
        Input::default().with(TO_DAMAGE.0.entries[index].info.kind, images).round_trip(LEVELS[level]);
    }

    #[test]
    fn damaged_blocks_with_right_hashes_do_no_harm(changes in changes(), level in 1..4usize) {
        let (input, mut packed) = (&TO_DAMAGE.0, TO_DAMAGE.1[level].clone());
        change(&mut packed.payload, &changes);
        let mut table = input.table(&packed);
        for block in &mut table.blocks {
            block.check = check_of(&packed.payload[block.stored.start as usize..block.stored.end as usize]);
        }
        packed.table = table.to_bytes();
        decode_all(input, &packed);
    }

    #[test]
    fn a_damaged_table_does_no_harm(changes in changes(), level in 0..4usize) {
        let mut packed = TO_DAMAGE.1[level].clone();
        change(&mut packed.table, &changes);
        decode_all(&TO_DAMAGE.0, &packed);
    }
}
