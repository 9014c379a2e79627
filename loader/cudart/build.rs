//! Builds the runtime, so that the command can carry it however it was installed.
//!
//! Cargo cannot hand one crate another's shared library. So this script starts a second cargo, which
//! compiles this same crate with `cfg(guest)`, and then links the result. The runtime ends up in
//! other people's programs, so it is always optimised, whatever the profile of the first cargo.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Set for the second cargo.
const IS_GUEST: &str = "KERNPACK_BUILDING_RUNTIME";
/// Where the second cargo builds, if not in this script's own folder.
const TARGET_DIR: &str = "KERNPACK_RUNTIME_TARGET_DIR";

/// The functions that the runtime exports as `kernpack_ID_NAME`.
const EXPORTS: [&str; 3] = ["attach", "dlsym", "gmon_start"];
/// The libraries that the runtime needs, as manylinux2014 has them.
const NEEDED: [&str; 4] = [
    "libc.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "libgcc_s.so.1",
];
/// What Rust's standard library must do without: see `src/guest/replaced.rs`.
const WITHHELD: [&str; 2] = ["dlsym", "__cxa_thread_atexit_impl"];

fn main() -> Result<()> {
    println!("cargo::rustc-check-cfg=cfg(guest)");
    println!("cargo::rerun-if-env-changed={IS_GUEST}");
    if env::var_os(IS_GUEST).is_some() {
        println!("cargo::rustc-cfg=guest");
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let target = env::var("TARGET")?;
    let is_supported = target.ends_with("-linux-gnu")
        && (target.starts_with("x86_64-") || target.starts_with("aarch64-"));
    let bundle = match is_supported {
        true => bundle(&target, &out)?,
        false => Vec::new(),
    };
    Ok(fs::write(out.join("bundle"), bundle)?)
}

/// The bytes of `kernpack_cudart::BUNDLE`, whose documentation has their layout.
fn bundle(target: &str, out: &Path) -> Result<Vec<u8>> {
    let archive = compile(target, out)?;
    // The id is in the library's own names, so it is the hash of a library that has zeros for it.
    let mut hasher = DefaultHasher::new();
    hasher.write(&link(&archive, "00000000", out)?);
    let id = format!("{:08x}", hasher.finish() as u32);
    let library = link(&archive, &id, out)?;

    let bootstrap = out.join("bootstrap.o");
    run(c_compiler(&id)
        .args(["-c", "native/bootstrap.c", "-o"])
        .arg(&bootstrap))?;
    let bootstrap = fs::read(bootstrap)?;

    let version = env::var("CARGO_PKG_VERSION")?;
    let (library_len, bootstrap_len) = (library.len(), bootstrap.len());
    let line = format!("kernpack runtime {version} {id} {library_len} {bootstrap_len}\n");
    Ok([line.into_bytes(), library, bootstrap].concat())
}

/// Compiles the runtime into a static library, and returns its path.
fn compile(target: &str, out: &Path) -> Result<PathBuf> {
    let folder = env::var_os(TARGET_DIR).map_or_else(|| out.join("target"), PathBuf::from);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args(["rustc", "--lib", "--release", "--crate-type=staticlib"])
        .args(["--target", target, "--target-dir"])
        .arg(&folder)
        .env(IS_GUEST, "1")
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env("CARGO_PROFILE_RELEASE_LTO", "fat")
        .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
        .env("CARGO_PROFILE_RELEASE_PANIC", "abort")
        // The command's flags, such as `target-cpu=native`, are not meant for other people's machines.
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        .env_remove("CFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    run(&mut cargo)?;

    // Cargo lists the library's source files beside it, those of other crates in the workspace included.
    let archive = folder.join(target).join("release/libkernpack_cudart.a");
    let rule = fs::read_to_string(archive.with_extension("d"))?;
    let (_, sources) = rule
        .split_once(": ")
        .ok_or("cargo wrote no list of sources")?;
    for source in sources.replace("\\ ", "\0").split_whitespace() {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    println!("cargo::rerun-if-changed=native");
    Ok(archive)
}

/// Links the runtime's shared library, and returns its bytes.
///
/// It is linked against empty stand-ins for its libraries. So its imports have no versions, and it loads with
/// an old glibc although it was built beside a new one.
fn link(archive: &Path, id: &str, out: &Path) -> Result<Vec<u8>> {
    let (library, script) = (out.join("runtime.so"), out.join("exports"));
    fs::write(
        &script,
        format!("{{ global: kernpack_{id}_*; local: *; }};"),
    )?;
    let mut linker = c_compiler(id);
    linker
        .args(["-shared", "-nostdlib", "-s", "native/identity.c"])
        .arg("-Wl,--gc-sections,-z,now,-z,relro,-z,nodelete,-z,noexecstack")
        .arg(format!("-Wl,-soname,libkernpack-{id}.so"))
        .args(["-Xlinker", "--version-script", "-Xlinker"])
        .arg(script)
        .args(EXPORTS.map(|name| {
            format!("-Wl,-u,kernpack_{name},--defsym=kernpack_{id}_{name}=kernpack_{name}")
        }))
        .args(WITHHELD.map(|name| format!("-Wl,--wrap={name}")))
        .arg(archive)
        .args(["-lgcc", "-Wl,--no-as-needed"]);
    for name in NEEDED {
        run(c_compiler(id)
            .args(["-shared", "-nostdlib", "-xc", "/dev/null"])
            .args([format!("-Wl,-soname,{name}"), "-o".into()])
            .arg(out.join(name)))?;
        linker.arg(out.join(name));
    }
    run(linker.arg("-o").arg(&library))?;
    Ok(fs::read(library)?)
}

/// The target's C compiler, without the flags that the environment has for other C code.
fn c_compiler(id: &str) -> Command {
    let mut compiler = Command::new(cc::Build::new().get_compiler().path());
    compiler.args(["-Os", "-fPIC", "-U_FORTIFY_SOURCE"]);
    compiler.args([format!("-DID=\"{id}\"")]);
    compiler
}

fn run(command: &mut Command) -> Result<()> {
    match command.status()? {
        status if status.success() => Ok(()),
        status => Err(format!("{command:?} ended with {status}").into()),
    }
}
