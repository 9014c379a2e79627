//! The runtime: it stands between the CUDA runtime (cudart) and the driver, and replaces each stub that
//! passes by with a real fatbin, decoded from the stub's pack.
//!
//! cudart finds the driver's functions with `dlsym`, so the runtime takes the place of that import:
//!
//! - In a file with a static cudart, `slim` has renamed the import to [`kernpack_dlsym`].
//! - A shared cudart is changed in memory only, by `attach`. That happens when the runtime is loaded,
//!   and again from each packed library that is loaded later, which may bring another cudart.
//!
//! From there, `hooks` follows cudart to the calls that load code. `docs/packed.md` has the whole story.
//!
//! The runtime is never unloaded. It runs on the threads of a program that knows nothing of it, so
//! while it serves a load it waits for no other thread of that program, and never takes the dynamic
//! loader's lock.

mod attach;
mod decode;
mod driver;
mod hooks;
mod lock;
mod object;
mod packs;
mod replaced;
mod stand_in;
mod state;
mod wrapper;

use std::ffi::{c_char, c_void};
use std::fmt::Display;

use kernpack_formats::fatbin::stub::RuntimeId;

type Address = *mut c_void;

unsafe extern "C" {
    /// Defined in `native/identity.c`.
    #[link_name = "kernpack_id"]
    safe static ID: RuntimeId;
}

/// Prints a message on stderr. cudart gives the program only an error code, which cannot say why.
fn say(message: impl Display) {
    let line = format!("kernpack: {message}\n");
    // `io::stderr` has a lock, which a forked child could find taken.
    // SAFETY: the pointer and the length are those of `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

#[cfg(guest)]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    replaced::prepare_thread_locals();
    attach::shared_cudarts();
}

/// What the output of `kernpack link` calls as it is loaded, with any address in itself.
#[cfg_attr(guest, unsafe(no_mangle))]
extern "C" fn kernpack_attach(address: *const c_void) {
    attach::static_cudart(address.addr());
    attach::shared_cudarts();
}

/// Takes the place of `dlsym` in a packed file that has a static cudart.
///
/// # Safety
/// As for `dlsym`.
#[cfg_attr(guest, unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn kernpack_dlsym(library: Address, name: *const c_char) -> Address {
    stand_in::dlsym_entry!(hooks::find_through_libc)
}

/// Takes the place of `__gmon_start__` in a packed library that has a shared cudart.
///
/// That is a hook for profilers, which the C library's start-up code in every library calls, if it
/// exists, before the library's constructors register any fatbin.
#[cfg_attr(guest, unsafe(no_mangle))]
extern "C" fn kernpack_gmon_start() {
    attach::shared_cudarts();
}
