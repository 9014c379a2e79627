//! Opening a pack and listing its modules.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::slice;

use crate::boundary::{create, file_path, free, required, string, text};
use crate::{Status, c_string};

/// An open pack.
pub struct Pack {
    pub(crate) inner: kernpack::Pack,
    module_names: Vec<CString>,
}

impl Pack {
    fn new(inner: kernpack::Pack) -> Self {
        Self {
            module_names: inner.modules().map(c_string).collect(),
            inner,
        }
    }
}

impl Drop for Pack {
    fn drop(&mut self) {
        // Modules that outlive the pack would keep its decoded blocks, and C has no other call to
        // free them.
        self.inner.release_memory();
    }
}

/// Opens a pack's file, and keeps it open until the pack and every module and image from it are freed.
///
/// If the file is cut or overwritten in place meanwhile, an image that it no longer holds gives
/// KERNPACK_DAMAGED. Renaming another file over it does not disturb the pack.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_open(
    path: *const c_char,
    out: Option<&mut MaybeUninit<*mut Pack>>,
) -> Status {
    // SAFETY: the caller promises that `path` is NULL or NUL-terminated. It is not kept past the call.
    let path = unsafe { string(path) };
    create(out, || {
        Ok(Pack::new(kernpack::Pack::open(file_path(path)?)?))
    })
}

/// Reads a pack's file, and opens it only if its `sha256sum` is `digest`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_open_pinned(
    path: *const c_char,
    digest: *const c_char,
    out: Option<&mut MaybeUninit<*mut Pack>>,
) -> Status {
    // SAFETY: the caller promises that each string is NULL or NUL-terminated. Neither is kept past
    // the call.
    let (path, digest) = unsafe { (string(path), string(digest)) };
    create(out, || {
        let pack = kernpack::Pack::open_pinned(file_path(path)?, text(digest, "digest")?)?;
        Ok(Pack::new(pack))
    })
}

/// Opens a pack of `size` bytes in memory, without copying it. The bytes need no alignment, and
/// must stay as they are until the pack and every module and image from it are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_from_bytes(
    data: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<*mut Pack>>,
) -> Status {
    create(out, || {
        let data = required(NonNull::new(data.cast_mut()), "data")?;
        // SAFETY: `data` is not NULL, so the caller promises `size` bytes there that stay unchanged
        // until the pack and its modules and images are freed. Nothing else holds the slice.
        let bytes: &'static [u8] = unsafe { slice::from_raw_parts(data.as_ptr().cast(), size) };
        Ok(Pack::new(kernpack::Pack::from_bytes(bytes)?))
    })
}

/// The name of the module at `index` in sorted order, or NULL past the last module.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_pack_module_name(pack: Option<&Pack>, index: usize) -> *const c_char {
    let name = pack.and_then(|pack| pack.module_names.get(index));
    name.map_or(ptr::null(), |name| name.as_ptr())
}

/// Closes a pack, and waits for any thread that it started. Its modules and images stay usable.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_pack_free(pack: Option<Box<Pack>>) {
    free(pack);
}
