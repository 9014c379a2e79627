//! What `kernpack link` puts in place of functions that Rust's standard library calls.

use std::ffi::{c_char, c_void};
use std::{process, ptr};

use crate::say;

/// Neither a panic nor a failed allocation can cross into C, so both end the process anyway. Ours do
/// that without a backtrace, whose code would be a third of the runtime.
#[unsafe(no_mangle)]
fn kernpack_panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    say(panic);
    process::abort()
}

#[unsafe(no_mangle)]
fn kernpack_out_of_memory(_size: usize, _align: usize) -> ! {
    let message = b"kernpack: out of memory while unpacking GPU code\n";
    // SAFETY: the length is the message's. `say` would allocate.
    unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
    process::abort()
}

/// Starting a thread looks for an optional function of glibc's, under the dynamic loader's lock. A
/// library whose constructor launches a kernel holds that lock, and waits for the decoding threads.
#[unsafe(no_mangle)]
unsafe extern "C" fn kernpack_dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    unsafe extern "C" {
        fn kernpack_libc_dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    if library == libc::RTLD_DEFAULT {
        return ptr::null_mut();
    }
    // SAFETY: the arguments are `dlsym`'s.
    unsafe { kernpack_libc_dlsym(library, name) }
}
