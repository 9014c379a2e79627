//! What the runtime has in place of some functions that Rust's standard library and libzstd call.
//!
//! To start a thread, the standard library looks up an optional function with `dlsym`, and registers
//! a destructor with `__cxa_thread_atexit_impl`. Both take the dynamic loader's lock, which a library
//! whose constructor launches a kernel holds while it waits for decoding. The standard library does
//! without either if it is missing, so `build.rs` passes both names to the linker's `--wrap`.

use std::ffi::c_char;
use std::hint::black_box;

use super::Address;

unsafe extern "C" {
    /// The C library's `dlsym`.
    #[link_name = "__real_dlsym"]
    pub(super) fn libc_dlsym(library: Address, name: *const c_char) -> Address;
}

/// Before glibc 2.35, a library's first use of thread-local storage takes the dynamic loader's lock.
/// This is that first use, for a time when the lock is ours anyway.
pub(super) fn prepare_thread_locals() {
    thread_local!(static FIRST_USE: u8 = const { 0 });
    FIRST_USE.with(|byte| _ = black_box(byte));
}

#[cfg(guest)]
mod exported {
    use std::ffi::{c_char, c_int};

    use super::Address;

    #[unsafe(no_mangle)]
    extern "C" fn __wrap_dlsym(_library: Address, _name: Address) -> Address {
        std::ptr::null_mut()
    }

    /// Reports a stack without frames. A panic then prints no backtrace, so the optimiser drops the
    /// code for one.
    #[unsafe(no_mangle)]
    extern "C" fn _Unwind_Backtrace(_visit: Address, _argument: Address) -> c_int {
        const END_OF_STACK: c_int = 5;
        END_OF_STACK
    }

    /// glibc exports this and the next only from 2.33 on. On both processors, the kernel's structure
    /// is that of glibc.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn stat64(path: *const c_char, status: Address) -> c_int {
        // SAFETY: the caller meant to call `stat64`, so it passes a string and room for the status.
        unsafe { libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, path, status, 0) as c_int }
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn fstat64(file: c_int, status: Address) -> c_int {
        // SAFETY: the caller meant to call `fstat64`, so it passes room for the status.
        unsafe { libc::syscall(libc::SYS_fstat, file, status) as c_int }
    }

    /// libzstd calls these two tracing hooks if anything in the process defines them. The program's
    /// hooks are meant for its own libzstd. Returning 0 turns tracing off.
    #[unsafe(export_name = "ZSTD_trace_decompress_begin")]
    extern "C" fn begin_zstd_trace(_context: Address) -> u64 {
        0
    }

    #[unsafe(export_name = "ZSTD_trace_decompress_end")]
    extern "C" fn end_zstd_trace(_trace_id: u64, _trace: Address) {}
}
