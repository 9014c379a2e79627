//! Builds `api.c` against each library, and `api.cpp`, and runs them on the fake driver.

#![cfg(target_os = "linux")]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kernpack_packer::{Input, Packer};

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}\n{errors}");
}

fn build_and_run(library: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let image = |name| root.join("../../fixtures/images").join(name);
    let ptx = image("saxpy.compute_75.ptx");
    let folder = tempfile::tempdir().unwrap();
    let (pack, program) = (folder.path().join("a.kpk"), folder.path().join("api"));
    Packer::new()
        .input(Input::path(image("saxpy.sm_90.cubin")).metadata("block", "256"))
        .input(Input::path(&ptx))
        .input(Input::path(image("hopper.sm_90a.cubin")))
        .input(Input::path(image("poly.sm_90.cubin")))
        .input(Input::path(image("tiles.sm_90.cubin")))
        .write(&pack)
        .unwrap();

    let library = env::current_exe().unwrap().with_file_name(library);
    succeed(
        Command::new("cc")
            .args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I"])
            .args([&root.join("include"), &root.join("tests/api.c"), &library])
            .arg(concat!("-DVERSION=\"", env!("CARGO_PKG_VERSION"), "\""))
            .args(["-ldl", "-lpthread", "-lm", "-o"])
            .arg(&program),
    );
    let mut run = Command::new(program);
    run.arg(&pack)
        .arg(kernpack::Pack::open(&pack).unwrap().digest())
        .arg(fs::metadata(ptx).unwrap().len().to_string())
        .env_clear()
        .env("LD_LIBRARY_PATH", library.parent().unwrap())
        .env("KERNPACK_LIBCUDA", kernpack_fake_driver::library());
    succeed(run.env("KERNPACK_FAKE_GPUS", "8.6,9.0"));
    succeed(
        run.env("KERNPACK_FAKE_GPUS", "")
            .env("CUDA_VISIBLE_DEVICES", ""),
    );
}

#[test]
#[ignore = "needs a C++ compiler"]
fn the_cpp_header_owns_what_it_returns() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    let (pack, program) = (folder.path().join("a.kpk"), folder.path().join("api"));
    let images = root.join("../../fixtures/images/poly.*");
    let input = Input::glob(images.to_str().unwrap()).metadata("block", "256");
    Packer::new().input(input).write(&pack).unwrap();
    let library = env::current_exe()
        .unwrap()
        .with_file_name("libkernpack_c.so");
    succeed(
        Command::new("c++")
            .args([
                "-std=c++17",
                "-pedantic",
                "-Wall",
                "-Wextra",
                "-Werror",
                "-I",
            ])
            .args([&root.join("include"), &root.join("tests/api.cpp"), &library])
            .args(["-ldl", "-o"])
            .arg(&program),
    );
    succeed(
        Command::new(program)
            .arg(&pack)
            .env_clear()
            .env("LD_LIBRARY_PATH", library.parent().unwrap())
            .env("KERNPACK_LIBCUDA", kernpack_fake_driver::library()),
    );
}

#[test]
fn the_static_library_serves_a_c_program() {
    build_and_run("libkernpack_c.a");
}

#[test]
fn the_shared_library_serves_a_c_program() {
    build_and_run("libkernpack_c.so");
}
