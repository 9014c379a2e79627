//! The AMD and SYCL readers against LLVM's own tools, on the libraries of bitsandbytes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernpack_formats::elf::Elf;
use kernpack_formats::gpus::amd;
use kernpack_formats::offload::{self, Container};
use kernpack_formats::{ImageInfo, ImageKind, amdgpu, spirv};

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

fn fetch(name: &str) -> PathBuf {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fetch");
    run(Command::new(script).arg(name)).trim_end().into()
}

/// A tool of LLVM 22 that works in `folder`.
fn llvm(tool: &str, folder: &Path) -> Command {
    let mut command = Command::new(fetch("llvm22").join("bin").join(tool));
    command.current_dir(folder);
    command
}

fn library(variant: &str) -> Vec<u8> {
    let wheel = fs::read_dir(fetch("bitsandbytes")).unwrap().next().unwrap();
    let mut wheel = zip::ZipArchive::new(File::open(wheel.unwrap().path()).unwrap()).unwrap();
    let mut bytes = Vec::new();
    let name = format!("bitsandbytes/libbitsandbytes_{variant}.so");
    wheel
        .by_name(&name)
        .unwrap()
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

fn containers(library: &[u8]) -> Vec<Container<'_>> {
    let elf = Elf::parse(library).unwrap();
    (elf.sections.iter())
        .filter_map(|section| {
            offload::in_section(str::from_utf8(section.name).unwrap(), section.bytes)
        })
        .flatten()
        .map(|(_, container)| container.unwrap())
        .collect()
}

fn images(container: &Container<'_>) -> Vec<(ImageInfo, Vec<u8>)> {
    let payload = container.payload().unwrap();
    let members = container.members(&payload).unwrap().into_iter();
    members
        .map(|member| (member.info, payload[member.range].to_vec()))
        .collect()
}

/// What `clang-offload-bundler` finds in a bundle, by target id.
fn unbundle(bundle: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bundle"), bundle).unwrap();
    let bundler = || {
        let mut command = llvm("clang-offload-bundler", folder.path());
        command.args(["--type=o", "--input=bundle"]);
        command
    };
    let list = run(bundler().arg("--list"));
    let ids: Vec<_> = list.lines().filter(|id| !id.starts_with("host-")).collect();
    run(bundler()
        .args(["--unbundle", &format!("--targets={}", ids.join(","))])
        .args(ids.iter().map(|id| format!("--output={id}"))));
    ids.iter()
        .map(|id| {
            (
                id.split_once("--").unwrap().1.to_owned(),
                fs::read(folder.path().join(id)).unwrap(),
            )
        })
        .collect()
}

fn by_target(images: &[(ImageInfo, Vec<u8>)]) -> BTreeMap<String, Vec<u8>> {
    images
        .iter()
        .map(|(info, image)| (info.target.to_string(), image.clone()))
        .collect()
}

#[test]
#[ignore = "downloads bitsandbytes and LLVM"]
fn rocm_images_are_the_bundlers() {
    let mut compared = 0;
    for variant in ["rocm64", "rocm70", "rocm71", "rocm72", "rocm714", "rocm715"] {
        let library = library(variant);
        let bundles = containers(&library);
        assert_eq!(bundles.len(), 2, "{variant}");
        for bundle in bundles {
            let images = images(&bundle);
            assert!(by_target(&images) == unbundle(bundle.bytes), "{variant}");
            for (info, image) in &images {
                let kernels = amdgpu::kernels(image).unwrap();
                assert!(!kernels.is_empty(), "{variant}: {info}");
                for kernel in kernels {
                    assert!(
                        kernel.code_size > 0 && kernel.registers.is_some(),
                        "{kernel:?}"
                    );
                }
            }
            compared += images.len();
        }
    }
    assert_eq!(compared, 218);
}

#[test]
#[ignore = "downloads bitsandbytes and LLVM"]
fn the_bundler_reads_our_bundles() {
    let images = images(&containers(&library("rocm72"))[0]);
    let borrowed: Vec<_> = images
        .iter()
        .map(|(info, image)| (info, &image[..]))
        .collect();
    let bundle = offload::write_bundle(&borrowed).unwrap();
    assert!(unbundle(&bundle) == by_target(&images));
}

#[test]
#[ignore = "downloads bitsandbytes"]
fn sycl_images_are_those_of_the_librarys_own_table() {
    for (variant, spirv_modules) in [("xpu2025", 3), ("xpu2026", 5)] {
        let library = library(variant);
        let images: Vec<_> = containers(&library).iter().flat_map(images).collect();

        // `.tgtimg` has each image's address and decompressed size.
        let table = Elf::parse(&library)
            .unwrap()
            .section(".tgtimg")
            .unwrap()
            .bytes;
        let sizes = table.as_chunks().0.iter().skip(1).step_by(2);
        assert!(
            images
                .iter()
                .map(|(info, _)| info.size)
                .eq(sizes.copied().map(u64::from_le_bytes))
        );

        let (portable, native): (Vec<_>, Vec<_>) = images
            .iter()
            .partition(|(info, _)| info.kind == ImageKind::SPIRV);
        assert_eq!(portable.len(), spirv_modules);
        assert!(
            native
                .iter()
                .all(|(info, _)| info.to_string() == "spir64_gen image")
        );
        let kernels = portable
            .iter()
            .flat_map(|(_, image)| spirv::kernels(image).unwrap());
        assert_eq!(kernels.count(), 14, "{variant}");
    }
}

#[test]
#[ignore = "downloads LLVM"]
fn the_table_of_processors_is_llvms() {
    /// Dropped before LLVM 22, or added after it.
    #[rustfmt::skip]
    const NOT_IN_22: [&str; 10] = [
        "gfx940", "gfx941", "gfx1154", "gfx1170", "gfx1171", "gfx1172", "gfx1310",
        "gfx11-7-generic", "gfx12-5-generic", "gfx13-generic",
    ];
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("empty.ll"), "").unwrap();
    for known in amd::PROCESSORS
        .iter()
        .filter(|known| !NOT_IN_22.contains(&known.name))
    {
        run(llvm("llc", folder.path())
            .args(["-mtriple=amdgcn-amd-amdhsa", "-filetype=obj", "empty.ll"])
            .arg(format!("-mcpu={}", known.name)));
        let info = amdgpu::describe(&fs::read(folder.path().join("empty.o")).unwrap()).unwrap();
        assert_eq!(info.target.to_string(), known.name);
        assert!(info.empty && info.link_input);
    }
}

#[test]
#[ignore = "downloads LLVM"]
fn a_stripped_code_object_keeps_its_kernels() {
    let folder = tempfile::tempdir().unwrap();
    let whole = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../fixtures/vendors/saxpy.gfx942.co"
    );
    run(llvm("llvm-strip", folder.path()).args([whole, "-o", "stripped"]));
    let stripped = fs::read(folder.path().join("stripped")).unwrap();
    assert!(Elf::parse(&stripped).unwrap().section(".symtab").is_none());
    assert_eq!(
        amdgpu::kernels(&stripped),
        amdgpu::kernels(&fs::read(whole).unwrap())
    );
}
