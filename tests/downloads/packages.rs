//! Real packages, and whether each format's own tools accept what `slim` wrote.

use std::env;

use kernpack_tests::{Sandbox, archives, fetch, fixture};

/// A sandbox in whose scripts skopeo and uv are on `PATH`.
fn with_tools() -> Sandbox {
    let mut path = env::var_os("PATH").unwrap();
    path.push(":");
    path.push(fetch("packagers").join("bin"));
    Sandbox::default().env("PATH", path)
}

/// Each image of an input, with the file that it is in.
fn images(sandbox: &Sandbox, input: &str) -> Vec<String> {
    let listed = sandbox.ok(&format!("list {input} --json"));
    listed.rows("/images", &["member", "module", "target", "sha256"])
}

/// Slims a conda package for an H100, and installs the result. Returns the number of its modules.
fn slim_and_install(name: &str) -> usize {
    let sandbox = Sandbox::default().env("FETCHED", fetch(name));
    sandbox.bash("mkdir in; cp $(find $FETCHED/pkgs -name '*.conda') in; ln -s in/*.conda k.conda; ln -s $FETCHED/env installed").exits(0);
    let before = images(&sandbox, "k.conda");
    assert_eq!(before, images(&sandbox, "installed"));

    // With these checks, micromamba fails unless each file has the hash and size in `paths.json`.
    let script = "kernpack slim in/*.conda -o out/ --gpus H100; ln -s out/*.conda slim.conda
        printf '@EXPLICIT\\nfile://%s#%.32s\\n' $PWD/out/*.conda \"$(md5sum < slim.conda)\" > specs.txt
        CONDA_PKGS_DIRS=$PWD/pkgs micromamba create --yes --offline --prefix $PWD/env \
            --safety-checks enabled --extra-safety-checks --file specs.txt";
    sandbox.bash(script).exits(0).lacks("nvalid");
    let after = images(&sandbox, "env");
    assert_eq!(after, images(&sandbox, "slim.conda"));
    assert!(after.len() < before.len() / 2);
    assert!(sandbox.read("slim.conda").len() < sandbox.read("k.conda").len());
    let mut modules = sandbox
        .ok("list k.conda --json")
        .rows("/images", &["module"]);
    modules.dedup();
    modules.len()
}

#[test]
#[ignore = "needs a conda package"]
fn a_conda_package_has_the_images_that_it_installs_and_installs_when_slimmed() {
    assert!(slim_and_install("conda-nvjpeg") > 1);
}

#[test]
#[ignore = "needs a conda package, and minutes"]
fn slow_so_does_llama_cpp() {
    assert_eq!(slim_and_install("conda-llama"), 128);
}

#[test]
#[ignore = "needs the corpus and uv"]
fn pip_and_uv_install_a_packed_wheel_and_uninstall_a_packed_environment() {
    let sandbox = with_tools()
        .env("WHEEL", crate::wheel("nvjpeg"))
        .env("UV_CACHE_DIR", "cache");
    for (name, cubin) in [
        ("a.sm_80", "saxpy.sm_80"),
        ("a.sm_90", "saxpy.sm_90"),
        ("b.sm_80", "tiles.sm_80"),
    ] {
        sandbox.write(
            &format!("loose/k/{name}.cubin"),
            fixture(&format!("images/{cubin}.cubin")),
        );
    }
    sandbox.write(
        "loose/k-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: k\nVersion: 1\n",
    );
    sandbox.write(
        "loose/k-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    let names = sandbox.files("loose");
    let contents = Vec::from_iter(
        names
            .iter()
            .map(|name| sandbox.read(&format!("loose/{name}"))),
    );
    let files = Vec::from_iter(
        names
            .iter()
            .zip(&contents)
            .map(|(name, bytes)| (&**name, &**bytes)),
    );
    sandbox.write(
        "loose/k-1.dist-info/RECORD",
        archives::record(&files) + "k-1.dist-info/RECORD,,\n",
    );
    sandbox.write("records.py", CHECK_RECORDS);

    let script = r#"mkdir in; cp $WHEEL in; (cd loose; python3 -m zipfile -c ../in/k-1-py3-none-any.whl *)
        for wheel in in/*.whl; do kernpack slim $wheel -o dist/ --pack --gpus "A100 H100 B200"; done
        for env in pip uv in-place; do python3 -m venv --without-pip $env; done
        python3 -m pip --python pip/bin/python install --no-index --no-deps dist/*.whl
        uv pip install --python uv --offline --no-deps dist/*.whl
        uv pip install --python in-place --offline --no-deps --link-mode hardlink in/*.whl
        find cache -type f -links +1 -exec sha256sum {} + > cached
        kernpack slim in-place --in-place --pack --gpus "A100 H100 B200"
        sha256sum --quiet --check cached
        for env in pip uv in-place; do
            $env/bin/python records.py
            LD_PRELOAD=$(echo $PWD/$env/lib/*/site-packages/nvidia/nvjpeg/lib/libnvjpeg.so.12) cat /proc/self/maps > maps
            grep -q /libkernpack- maps
            kernpack list $env --json | grep sha256 | sort > $env.images
            python3 -m pip --python $env/bin/python uninstall --yes k nvidia-nvjpeg-cu12
            test -z "$(find $env/lib/*/site-packages -type f)"
        done
        cmp pip.images uv.images; cmp pip.images in-place.images"#;
    sandbox.bash(script).exits(0);
}

/// Fails unless each installed file has the hash and size that its `RECORD` states.
const CHECK_RECORDS: &str = "
import base64, hashlib, importlib.metadata
files = [file for found in importlib.metadata.distributions() for file in found.files if file.hash]
assert len(files) > 5
for file in files:
    data = file.read_binary()
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')
    assert (file.hash.value, file.size) == (digest, len(data)), file
";

#[test]
#[ignore = "needs GNU tar and dpkg-deb"]
fn gnu_tar_reads_back_each_of_its_formats_and_dpkg_debs_package_is_read() {
    let sandbox = Sandbox::default();
    let library = format!("in/{}/libk.so", "long".repeat(20));
    sandbox.write(&library, fixture("containers/libsaxpy_rdc.so"));
    sandbox.write("in/k.fatbin", fixture("containers/saxpy.plain.fatbin"));
    let script = r"truncate -s +1M in/*/libk.so; ln in/*/libk.so in/hard.so; ln -s k.fatbin in/link; chmod 700 in/long*
        kernpack slim in -o expected --gpus A100
        for flags in -Hv7 -Hustar -Hgnu -Hposix '-Hgnu --sparse' -z -J -j --zstd; do
            tar $flags -cf k.tar -C in .
            kernpack slim k.tar --in-place --gpus A100
            tar --compare -f k.tar -C expected
            test $(tar -tf k.tar | wc -l) = 6
        done
        mkdir -m 755 in/DEBIAN
        printf 'Package: k\nVersion: 1\nArchitecture: all\nMaintainer: k\nDescription: k\n' > in/DEBIAN/control
        rm in/hard.so; dpkg-deb --build in k.deb";
    sandbox.bash(script).exits(0);
    assert_eq!(images(&sandbox, "k.deb"), images(&sandbox, "in"));
}

#[test]
#[ignore = "needs skopeo"]
fn skopeo_accepts_a_slimmed_image_in_each_of_its_forms() {
    let sandbox = with_tools();
    let layer = archives::tar(&[("opt/libk.so", &fixture("containers/libsaxpy_rdc.so"))]);
    let layers = [
        layer.clone(),
        archives::tar(&[("etc/notes", b"text")]),
        layer,
    ];
    sandbox.write("start.tar", archives::saved(&archives::image("", &layers)));
    sandbox.ok("slim start.tar -o expected.tar --gpus A100");
    // Unpacked, this kind of archive has symbolic links to its layers.
    let script =
        "skopeo --insecure-policy --tmpdir . copy docker-archive:start.tar docker-archive:old.tar
        mkdir old; tar -xf old.tar -C old; kernpack slim old --in-place --gpus A100
        find old -type l | grep layer.tar; test -z \"$(find old -xtype l)\"";
    sandbox.bash(script).exits(0);
    for (transport, flags) in [
        ("oci", ""),
        ("oci", "--dest-compress-format zstd"),
        ("oci-archive", ""),
        ("docker-archive", ""),
        ("dir", "--dest-compress"),
    ] {
        // skopeo checks each blob against its digest, and an archive's layers against the configuration.
        let script = format!(
            "rm -rf image copy.tar; copy() {{ skopeo --insecure-policy --tmpdir . copy \"$@\"; }}
            copy {flags} docker-archive:start.tar {transport}:image
            kernpack slim image --in-place --gpus A100
            copy {transport}:image docker-archive:copy.tar; copy docker-archive:copy.tar dir:again"
        );
        sandbox.bash(&script).exits(0);
        assert_eq!(
            images(&sandbox, "copy.tar"),
            images(&sandbox, "expected.tar"),
            "{transport}"
        );
        assert_eq!(images(&sandbox, "copy.tar").len(), 1);
    }
}
