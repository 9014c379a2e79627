//! Running code on a thread of our own.

use std::ffi::c_void;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ptr;

/// Runs `work` on a new thread and waits for it.
///
/// Decoding uses `std::thread`, which leaves destructors on the thread that calls it. On one of the
/// program's threads they would outlive a `dlclose` of this code, so this uses no `std::thread`.
pub(crate) fn apart<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    extern "C" fn start(job: *mut c_void) -> *mut c_void {
        // SAFETY: this is `job` below, whose owner waits.
        unsafe { (*job.cast::<&mut dyn FnMut()>())() };
        ptr::null_mut()
    }

    // Before glibc 2.35, a library's first use of thread-local storage takes the dynamic loader's
    // lock. This thread may hold that, so it has to be the one.
    thread_local!(static FIRST_USE: u8 = const { 0 });
    FIRST_USE.with(|byte| _ = black_box(byte));

    let (mut work, mut result) = (Some(work), None);
    let mut job: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
    let mut thread = MaybeUninit::uninit();
    // SAFETY: a thread that starts is joined before `job` is used again or dropped.
    unsafe {
        match libc::pthread_create(
            thread.as_mut_ptr(),
            ptr::null(),
            start,
            (&raw mut job).cast(),
        ) {
            0 => _ = libc::pthread_join(thread.assume_init(), ptr::null_mut()),
            _ => job(),
        }
    }
    result
}
