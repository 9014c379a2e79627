//! Selecting an image without loading it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::OnceLock;

use kernpack::Platform;

use crate::boundary::{c_string, create, free, guard, handle, optional_text, output, text};
use crate::{Pack, Status};

/// One compiled form of a module, for one target.
pub struct Image {
    inner: kernpack::Image,
    kind: CString,
    target: CString,
    metadata: BTreeMap<CString, CString>,
    /// The decoded image and a NUL.
    bytes: OnceLock<kernpack::Result<Vec<u8>>>,
}

impl Image {
    pub(crate) fn new(image: &kernpack::Image) -> Self {
        let pair = |(key, value)| (c_string(key), c_string(value));
        Self {
            inner: image.clone(),
            kind: c_string(image.kind()),
            target: c_string(image.target()),
            metadata: image.all_metadata().map(pair).collect(),
            bytes: OnceLock::new(),
        }
    }

    fn bytes(&self) -> kernpack::Result<&[u8]> {
        let bytes = self.bytes.get_or_init(|| {
            let mut bytes = self.inner.to_bytes()?;
            bytes.push(0);
            Ok(bytes)
        });
        match bytes {
            Ok(bytes) => Ok(&bytes[..bytes.len() - 1]),
            Err(error) => Err(error.clone()),
        }
    }
}

/// Picks a module's best image for a named GPU, to load it some other way. It needs no driver.
///
/// `gpu` is such as "8.6", "A100", or HIP's `gcnArchName`. `driver` is such as "12.4" or "550", or
/// NULL for the newest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_select(
    pack: *const Pack,
    module_name: *const c_char,
    gpu: *const c_char,
    driver: *const c_char,
    out: *mut *mut Image,
) -> Status {
    // SAFETY: the contract.
    unsafe {
        create(out, || {
            let (pack, name) = (handle(pack, "pack")?, text(module_name, "module_name")?);
            let platform = Platform::named(text(gpu, "gpu")?, optional_text(driver, "driver")?)?;
            Ok(Image::new(pack.inner.select(name, &platform)?.best()?))
        })
    }
}

/// The form of the code: "cubin", "ptx", "hsaco", "spirv" and so on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_image_kind(image: *const Image) -> *const c_char {
    // SAFETY: the contract.
    unsafe { image.as_ref() }.map_or(ptr::null(), |image| image.kind.as_ptr())
}

/// What it was compiled for: "sm_90a", "gfx942".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_image_target(image: *const Image) -> *const c_char {
    // SAFETY: the contract.
    unsafe { image.as_ref() }.map_or(ptr::null(), |image| image.target.as_ptr())
}

/// The value that was packed under `key`, or NULL if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_image_metadata(
    image: *const Image,
    key: *const c_char,
) -> *const c_char {
    // SAFETY: the contract.
    let (image, key) = unsafe {
        (
            image.as_ref(),
            (!key.is_null()).then(|| CStr::from_ptr(key)),
        )
    };
    let value = image
        .zip(key)
        .and_then(|(image, key)| image.metadata.get(key));
    value.map_or(ptr::null(), |value| value.as_ptr())
}

/// Decodes the image, exactly as it was packed. The bytes live as long as the image, and are
/// followed by a NUL that `size` does not count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_image_bytes(
    image: *const Image,
    data: *mut *const c_void,
    size: *mut usize,
) -> Status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let data = output(data, "data")?.write(ptr::null());
        let size = output(size, "size")?.write(0);
        let bytes = handle(image, "image")?.bytes()?;
        (*data, *size) = (bytes.as_ptr().cast(), bytes.len());
        Ok(())
    })
}

/// Frees an image from `kernpack_pack_select`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_image_free(image: *mut Image) {
    // SAFETY: the contract.
    unsafe { free(image) }
}
