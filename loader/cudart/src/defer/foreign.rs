//! Explaining a call that fails because its kernel or variable is another file's.
//!
//! Only that file's own runtime could have registered it.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::say;

/// `cudaErrorInvalidSymbol`, `cudaErrorInvalidDeviceFunction` and `cudaErrorInvalidResourceHandle`.
const ERRORS_OF_AN_UNKNOWN_ADDRESS: [c_int; 3] = [13, 98, 400];

static EXPLAINED: AtomicBool = AtomicBool::new(false);

/// Passes on the `result` of a call that took `address`.
#[inline]
pub(super) fn watch(address: *const c_void, result: c_int) -> c_int {
    if result != 0 {
        explain(address, result);
    }
    result
}

#[cold]
fn explain(address: *const c_void, error: c_int) {
    if ERRORS_OF_AN_UNKNOWN_ADDRESS.contains(&error)
        && let (Some(theirs), Some(ours)) =
            (file_of(address), file_of((&raw const EXPLAINED).cast()))
        && theirs != ours
        && !EXPLAINED.swap(true, Ordering::Relaxed)
    {
        say(format_args!(
            "CUDA error {error} for a kernel or variable of {theirs}, in a call from {ours}\n\
             help: if `kernpack link` made {theirs}, the first use must come from that file; where both \
             have the same inline function, link with `-Wl,-Bsymbolic-functions`"
        ));
    }
}

fn file_of(address: *const c_void) -> Option<String> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` only compares the address. If it succeeds, it has filled in `info`.
    unsafe {
        let found = libc::dladdr(address, info.as_mut_ptr()) != 0;
        let name = found.then(|| info.assume_init().dli_fname)?;
        (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}
