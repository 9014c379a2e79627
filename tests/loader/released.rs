//! Packs that a release has written open for good.

use std::collections::BTreeSet;

use kernpack::Pack;
use kernpack_tests::{fixture_path, sha256};

/// Each level, and the `sha256sum` of its pack.
const DIGESTS: [(&str, &str); 4] = [
    (
        "none",
        "955b7cb8832c59cbad66f54cdb335eddf6317b3d198f992f206ae841fe407c63",
    ),
    (
        "fast",
        "5c85476260e3d25a35a360596747ac2c3d17a4ca4b09e5139318bef0eca6033e",
    ),
    (
        "default",
        "e5fe996ef15cb890030ed9e360e019a3805485918e9beb8a901e7610168fad18",
    ),
    (
        "max",
        "41e8f0e7e6c413ea471e701e1fd9533193628b03acc979a4c551f28afe8c056b",
    ),
];

#[test]
fn the_packs_of_format_1_give_their_images() {
    for (level, digest) in DIGESTS {
        let pack = Pack::open_pinned(fixture_path(&format!("packs/{level}.kpk")), digest).unwrap();
        let mut kinds = BTreeSet::new();
        let images: Vec<_> = pack
            .modules()
            .flat_map(|name| pack.images(name).unwrap())
            .collect();
        for image in &images {
            assert_eq!(
                sha256(&image.to_bytes().unwrap()),
                image.sha256(),
                "{level}: {image}"
            );
            assert_eq!(image.metadata("format"), Some("1"));
            kinds.insert(image.kind().to_string());
        }
        assert_eq!(images.len(), 29);
        assert!(
            kinds
                .iter()
                .eq(["cubin", "hsaco", "opencl", "ptx", "spirv"])
        );
    }
}
