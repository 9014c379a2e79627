//! A stand-in for `libcuda` that poses as any GPUs and driver version.
//!
//! Point `KERNPACK_LIBCUDA` at [`library()`] or [`old_library()`]. The fake shares no code with
//! kernpack, so that a mistake in one does not hide the same mistake in the other.
//!
//! It picks from a fatbin and refuses images as driver 580 does, with the same codes and logs.
//! Where that driver's answer is not known, the fake is strict: a module can be used or unloaded
//! only while its own context is current. Device memory is host memory. Launching `saxpy` computes
//! it on the CPU; any other kernel, and a compressed fatbin entry, is not supported (801).
//!
//! # Settings
//!
//! The environment is read once, at the first call. A malformed value aborts the process.
//!
//! | variable | example | meaning |
//! |---|---|---|
//! | `KERNPACK_FAKE_GPUS` | `9.0,8.6=RTX 3090` | each GPU's compute capability and, if wanted, name; empty for none; default `9.0` |
//! | `KERNPACK_FAKE_CUDA` | `12.4` | the driver's CUDA version; default `13.0`, or `10.2` in the old library. Newer calls return 801 |
//! | `KERNPACK_FAKE_STUB` | `1` | be the toolkit's stub library: every call returns 34 |
//! | `KERNPACK_FAKE_INIT` | `803` | what `cuInit` returns |
//! | `KERNPACK_FAKE_NO_JIT` | `1` | the JIT library is missing: PTX gives 221 |
//! | `KERNPACK_FAKE_REFUSE` | `sm_90a=200,compute_75=218` | the code with which to refuse cubins (`sm_`) and PTX (`compute_`) of these targets |
//! | `KERNPACK_FAKE_LOG` | a path | the file to which the log is appended |
//!
//! It also obeys `CUDA_VISIBLE_DEVICES` (numbers only), `CUDA_FORCE_PTX_JIT` and
//! `CUDA_DISABLE_PTX_JIT`, and the forms of those two without `_PTX`.
//!
//! # The log
//!
//! A line is the call's name without `_v2`, then `key=value` fields, with `result` last.
//!
//! ```text
//! cuInit result=0
//! cuDevicePrimaryCtxRetain gpu=0 result=0
//! cuModuleLoadData gpu=0 kind=cubin target=sm_90 sha256=… options=- result=0
//! cuLibraryLoadData kind=ptx target=compute_75 sha256=… options=max_registers:96 result=0
//! cuLibraryGetModule gpu=0 kind=ptx target=compute_75 sha256=… result=218
//! cuLaunchKernel gpu=0 kernel=saxpy result=0
//! cuModuleUnload gpu=0 kind=cubin target=sm_90 sha256=… result=0
//! cuLibraryUnload kind=ptx target=compute_75 sha256=… result=0
//! cuDevicePrimaryCtxRelease gpu=0 result=0
//! ```
//!
//! `cuModuleLoadDataEx` logs like `cuModuleLoadData`. The hash of PTX leaves out its NUL, and
//! `options` leaves out the log buffers. An entry picked from a fatbin has `entry=N` (from 1)
//! before its `kind`. Otherwise `kind` can also be `fatbin` or `unknown`, with `target=-`.

mod arch;
mod config;
mod driver;
mod exports;
mod image;
mod load;
mod memory;
mod status;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;
use std::process::Command;

fn file_name() -> String {
    format!("{DLL_PREFIX}kernpack_fake_driver{DLL_SUFFIX}")
}

/// The shared library that Cargo built beside the running test, whose package depends on this one.
pub fn library() -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    let library = test.with_file_name(file_name());
    assert!(library.exists(), "{} is not built", library.display());
    library
}

/// Builds the shared library with the feature `old`, and returns its path.
pub fn old_library() -> PathBuf {
    // A folder of its own, or it would replace the library that other tests have open.
    let target = library().with_file_name("old-fake-driver");
    let build = Command::new(env!("CARGO"))
        .args(["build", "--offline", "--features", "old", "--target-dir"])
        .arg(&target)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .expect("cargo runs");
    let errors = String::from_utf8_lossy(&build.stderr);
    assert!(build.status.success(), "{errors}");
    target.join("debug").join(file_name())
}
