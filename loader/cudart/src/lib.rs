//! The runtime of packed programs, and the bytes of that runtime for the command to hand out.
//!
//! This crate is compiled twice. `build.rs` compiles it with `cfg(guest)`, and links the module
//! `guest` into a shared library. The ordinary build only holds that library, in [`BUNDLE`].

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
// The ordinary build compiles the module too, so that it is checked and linted.
#[cfg_attr(not(guest), allow(dead_code, reason = "only the guest exports it"))]
#[expect(unsafe_code, reason = "the runtime stands between C functions")]
mod guest;

/// The runtime for the processor that this crate was built for. It is empty if there is none.
///
/// It starts with the line `kernpack runtime RELEASE ID LIBRARY_LEN BOOTSTRAP_LEN`. The shared library
/// follows, and then the object file of `native/bootstrap.c`. The id is eight characters that tell
/// one build of the runtime from another.
#[cfg(not(guest))]
#[used]
pub static BUNDLE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bundle"));
