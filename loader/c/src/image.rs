//! Selecting an image without loading it.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

use kernpack::Platform;

use crate::boundary::{create, free, guard, required, string, text};
use crate::{Pack, Status, c_string, jit};

/// One compiled form of a module, for one target.
pub struct Image {
    inner: kernpack::Image,
    kind: CString,
    target: CString,
    metadata: BTreeMap<CString, CString>,
    /// The decoded image followed by a NUL, once the caller has asked for it.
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

    /// Decodes the image on the first call. The result leaves out the NUL that follows it.
    fn bytes(&self) -> kernpack::Result<&[u8]> {
        // Decoding is outside `get_or_init`, where a forked child would wait for it for ever.
        let bytes = self.bytes.get().unwrap_or_else(|| {
            let mut decoded = self.inner.to_bytes();
            decoded.iter_mut().for_each(|bytes| bytes.push(0));
            self.bytes.get_or_init(|| decoded)
        });
        match bytes {
            Ok(bytes) => Ok(&bytes[..bytes.len() - 1]),
            Err(error) => Err(error.clone()),
        }
    }
}

/// Picks a module's best image for a named GPU, without loading it. This needs no driver.
///
/// `gpu` is a name such as "8.6", "A100", or HIP's `gcnArchName`. `driver` is a version such as
/// "12.4" or "550", or NULL for the newest driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_select(
    pack: Option<&Pack>,
    module_name: *const c_char,
    gpu: *const c_char,
    driver: *const c_char,
    out: Option<&mut MaybeUninit<*mut Image>>,
) -> Status {
    // SAFETY: the caller promises that each string is NULL or NUL-terminated, which is all that the
    // other function requires.
    unsafe { kernpack_pack_select_with_jit(pack, module_name, gpu, driver, jit::JIT_DEFAULT, out) }
}

/// As `kernpack_pack_select`, with one of the KERNPACK_JIT_ policies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_select_with_jit(
    pack: Option<&Pack>,
    module_name: *const c_char,
    gpu: *const c_char,
    driver: *const c_char,
    jit: c_int,
    out: Option<&mut MaybeUninit<*mut Image>>,
) -> Status {
    // SAFETY: the caller promises that each string is NULL or NUL-terminated. None is kept past the
    // call.
    let (module_name, gpu, driver) = unsafe { (string(module_name), string(gpu), string(driver)) };
    create(out, || {
        let pack = &required(pack, "pack")?.inner;
        let module_name = text(module_name, "module_name")?;
        let driver = driver.map(|driver| text(Some(driver), "driver"));
        let platform = Platform::named(text(gpu, "gpu")?, driver.transpose()?)?;
        let platform = platform.with_jit(jit::policy(jit)?.unwrap_or_default());
        Ok(Image::new(pack.select(module_name, &platform)?.best()?))
    })
}

/// The form of the code: "cubin", "ptx", "hsaco", "spirv" and so on.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_image_kind(image: Option<&Image>) -> *const c_char {
    image.map_or(ptr::null(), |image| image.kind.as_ptr())
}

/// What the image was compiled for, such as "sm_90a" or "gfx942".
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_image_target(image: Option<&Image>) -> *const c_char {
    image.map_or(ptr::null(), |image| image.target.as_ptr())
}

/// The value that was packed under `key`, or NULL if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_image_metadata(
    image: Option<&Image>,
    key: *const c_char,
) -> *const c_char {
    // SAFETY: the caller promises that `key` is NULL or NUL-terminated. It is not kept past the call.
    let key = unsafe { string(key) };
    let value = image.and_then(|image| image.metadata.get(key?));
    value.map_or(ptr::null(), |value| value.as_ptr())
}

/// Decodes the image, exactly as it was packed. The bytes live as long as the image, and are
/// followed by a NUL that `size` does not count.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_image_bytes(
    image: Option<&Image>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| {
        let data = required(data, "data")?.write(ptr::null());
        let size = required(size, "size")?.write(0);
        let bytes = required(image, "image")?.bytes()?;
        (*data, *size) = (bytes.as_ptr().cast(), bytes.len());
        Ok(())
    })
}

/// Frees an image from `kernpack_pack_select`.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_image_free(image: Option<Box<Image>>) {
    free(image);
}
