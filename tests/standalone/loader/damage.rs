//! A damaged pack gives an error or the right image, never other bytes.

use std::fs;

use kernpack::{Device, ErrorKind, Pack};
use kernpack_packer::Level;
use kernpack_tests::{driver_calls, fixture, make, sha256, with_fake_driver};

use crate::pack_bytes;

const IMAGES: [&str; 3] = [
    "saxpy.sm_80.cubin",
    "saxpy.sm_86.cubin",
    "saxpy.compute_75.ptx",
];

#[test]
fn every_cut_and_every_flipped_byte_is_noticed() {
    let images = IMAGES.map(fixture);
    for level in [Level::None, Level::Fast, Level::Default, Level::Max] {
        let bytes = pack_bytes(&IMAGES.join(" "), level);
        for at in 0..bytes.len() {
            assert!(
                Pack::from_bytes(bytes[..at].to_vec()).is_err(),
                "{level:?} cut at {at}"
            );
            let Ok(pack) = Pack::from_bytes(make::flipped(&bytes, at)) else {
                continue;
            };
            let results: Vec<_> = pack
                .images("saxpy")
                .unwrap()
                .iter()
                .map(|image| image.to_bytes())
                .collect();
            assert!(
                results.iter().any(Result::is_err),
                "{level:?} flipped at {at}"
            );
            for (result, image) in results.into_iter().zip(&images) {
                match result {
                    Ok(bytes) => assert!(bytes == *image, "{level:?} flipped at {at}"),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Damaged),
                }
            }
        }
    }
}

#[test]
fn no_damaged_byte_reaches_the_driver() {
    if with_fake_driver(&[("KERNPACK_FAKE_GPUS", "8.0")]) {
        let pack =
            Pack::from_bytes(make::flipped(&pack_bytes(IMAGES[0], Level::None), 999)).unwrap();
        let error = pack.load("saxpy", &Device::open(0).unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert!(driver_calls("cuModule").is_empty() && driver_calls("cuLibrary").is_empty());
    }
}

#[test]
fn a_file_that_is_cut_or_overwritten_while_open_gives_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("k.kpk");
    let bytes = pack_bytes(IMAGES[0], Level::None);
    let longer = pack_bytes("tiles.sm_80.cubin", Level::None);
    for replacement in [&[][..], &bytes[..bytes.len() / 2], &longer] {
        fs::write(&path, &bytes).unwrap();
        let pack = Pack::open(&path).unwrap();
        let image = &pack.images("saxpy").unwrap()[0];
        assert_eq!(pack.digest(), sha256(&bytes));
        fs::write(&path, replacement).unwrap();
        let error = image.to_bytes().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert!(error.to_string().contains("was changed after"), "{error}");
        assert_ne!(pack.digest(), sha256(&bytes));
    }
}

#[test]
fn a_file_that_is_renamed_over_while_open_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] = ["k.kpk", "other"].map(|name| folder.path().join(name));
    fs::write(&path, pack_bytes(IMAGES[0], Level::Default)).unwrap();
    let pack = Pack::open(&path).unwrap();
    fs::write(&other, "").unwrap();
    fs::rename(other, path).unwrap();
    let image = &pack.images("saxpy").unwrap()[0];
    assert!(image.to_bytes().unwrap() == fixture(IMAGES[0]));
}
