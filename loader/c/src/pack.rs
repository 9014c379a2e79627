//! Opening a pack and listing its modules.

use std::ffi::{CString, c_char, c_void};
use std::{ptr, slice};

use crate::Status;
use crate::boundary::{c_string, create, file_path, free, null, text};

/// An open pack.
pub struct Pack {
    pub(crate) inner: kernpack::Pack,
    names: Vec<CString>,
}

impl Pack {
    fn new(inner: kernpack::Pack) -> Self {
        let names = inner.modules().map(c_string).collect();
        Self { inner, names }
    }
}

impl Drop for Pack {
    fn drop(&mut self) {
        // This waits for any thread that is still decoding from the caller's memory.
        self.inner.release_memory();
    }
}

/// Maps a pack's file into memory. It must not be overwritten while it is open. Where the system
/// allows that, it may be replaced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_open(path: *const c_char, out: *mut *mut Pack) -> Status {
    // SAFETY: the contract.
    unsafe {
        create(out, || {
            Ok(Pack::new(kernpack::Pack::open(file_path(path)?)?))
        })
    }
}

/// Reads a pack's file, and opens it only if its `sha256sum` is `digest`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_open_pinned(
    path: *const c_char,
    digest: *const c_char,
    out: *mut *mut Pack,
) -> Status {
    // SAFETY: the contract.
    unsafe {
        create(out, || {
            let pack = kernpack::Pack::open_pinned(file_path(path)?, text(digest, "digest")?)?;
            Ok(Pack::new(pack))
        })
    }
}

/// Opens a pack in memory, without copying it. The bytes need no alignment, and must stay as they
/// are until the pack and every module and image from it are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_from_bytes(
    data: *const c_void,
    size: usize,
    out: *mut *mut Pack,
) -> Status {
    // SAFETY: the contract, and the caller keeps the bytes for as long as anything refers to them.
    unsafe {
        create(out, || {
            if data.is_null() {
                return Err(null("data"));
            }
            let bytes: &'static [u8] = slice::from_raw_parts(data.cast(), size);
            Ok(Pack::new(kernpack::Pack::from_bytes(bytes)?))
        })
    }
}

/// The name of the module at `index` in sorted order, or NULL past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_module_name(
    pack: *const Pack,
    index: usize,
) -> *const c_char {
    // SAFETY: the contract.
    let name = unsafe { pack.as_ref() }.and_then(|pack| pack.names.get(index));
    name.map_or(ptr::null(), |name| name.as_ptr())
}

/// Closes a pack. Its modules and images stay usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_free(pack: *mut Pack) {
    // SAFETY: the contract.
    unsafe { free(pack) }
}
