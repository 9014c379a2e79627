//! What `kernpack link` puts in place of functions that Rust's standard library calls.

use std::ffi::{c_char, c_int, c_void};
use std::hint::black_box;
use std::sync::Mutex;
use std::{mem, process, ptr};

use libc::pthread_key_t as Key;

use crate::{lock, say};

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

/// The standard library never deletes its thread-local keys, and a process has only 1024. A library
/// that is loaded again and again would use them up.
static KEYS: Mutex<Vec<Key>> = Mutex::new(Vec::new());

/// The lowest priority that is open to programs: it runs after the file's other destructors.
#[unsafe(link_section = ".fini_array.00101")]
static AT_UNLOAD: extern "C" fn() = delete_keys;

unsafe extern "C" {
    fn kernpack_libc_key_create(key: *mut Key, destructor: *const c_void) -> c_int;
    fn kernpack_libc_key_delete(key: Key) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kernpack_key_create(key: *mut Key, destructor: *const c_void) -> c_int {
    // `kernpack link` keeps only what is referred to.
    black_box(&raw const AT_UNLOAD);
    // SAFETY: the arguments are `pthread_key_create`'s, which sets the key if it succeeds.
    unsafe {
        let result = kernpack_libc_key_create(key, destructor);
        lock(&KEYS).extend((result == 0).then(|| *key));
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kernpack_key_delete(key: Key) -> c_int {
    lock(&KEYS).retain(|&own| own != key);
    // SAFETY: the argument is `pthread_key_delete`'s.
    unsafe { kernpack_libc_key_delete(key) }
}

extern "C" fn delete_keys() {
    // After a `fork`, the lock may be held by a thread that is not there.
    let keys = KEYS.try_lock().map(|mut keys| mem::take(&mut *keys));
    for key in keys.unwrap_or_default() {
        // SAFETY: the key is ours, and the threads that used it have been joined.
        unsafe { kernpack_libc_key_delete(key) };
    }
}
