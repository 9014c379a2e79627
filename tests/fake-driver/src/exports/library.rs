//! Libraries: images that are loaded without a context, and become a module in each.

use super::jit::{Options, read_image};
use super::{Out, put, since};
use crate::config::Version;
use crate::driver::{Handle, Library};
use crate::load::judge;
use crate::status::Status;

const FIRST: Version = (12, 0);

/// Succeeds even for an image that will be refused, as the true driver does. The refusal appears in
/// the error log at once, and as a status only when the library's module is asked for.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuLibraryLoadData(
    library: Out<Handle>,
    image: *const u8,
    keys: *const u32,
    values: *mut *mut u8,
    count: u32,
    _library_keys: *const u32,
    _library_values: *mut *mut u8,
    _library_count: u32,
) -> Status {
    since(FIRST, |driver| {
        // SAFETY: `cuda.h` requires `image` to be a whole image, and `keys` and `values` to have
        // `count` elements whose log buffers stay valid during the call.
        let (input, mut options) =
            unsafe { (read_image(image)?, Options::new(count, keys, values)?) };
        let gpus = driver.config.gpus.iter();
        let verdicts: Vec<_> = gpus
            .map(|gpu| judge(&input, gpu.sm, &driver.config))
            .collect();
        options.report(&verdicts[driver.current().unwrap_or(0)]);

        let (handle, label) = (driver.new_handle(), input.label());
        put(library, handle)?;
        let line = format!("cuLibraryLoadData {label} {}", options.label());
        driver.libraries.insert(handle, Library { label, verdicts });
        driver.record(&line, Ok(()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLibraryGetModule(module: Out<Handle>, handle: Handle) -> Status {
    since(FIRST, |driver| {
        let gpu = driver.current()?;
        let library = driver
            .libraries
            .get(&handle)
            .ok_or(Status::INVALID_HANDLE)?;
        let verdict = library.verdicts[gpu].clone();
        let line = format!("cuLibraryGetModule gpu={gpu} {}", verdict.label);
        let mut modules = driver.contexts[gpu].modules.iter();
        let result = match modules.find(|(_, module)| module.library == Some(handle)) {
            Some((&existing, _)) => Ok(existing),
            None => driver.instantiate(verdict, Some(handle)),
        };
        put(module, driver.record(&line, result)?)
    })
}

/// The handle is new at each call, and no other call accepts it.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuLibraryGetKernel(
    kernel: Out<Handle>,
    handle: Handle,
    name: *const std::ffi::c_char,
) -> Status {
    since(FIRST, |driver| {
        // SAFETY: `cuda.h` requires `name` to be a C string, and it is used only during this call.
        let name = unsafe { super::module::symbol(name) }?;
        let library = (driver.libraries.get(&handle)).ok_or(Status::INVALID_HANDLE)?;
        let mut loaded = library.verdicts.iter().flat_map(|verdict| &verdict.outcome);
        if !loaded.any(|symbols| symbols.kernels.iter().any(|own| own == name)) {
            return Err(Status::NOT_FOUND);
        }
        put(kernel, driver.new_handle())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLibraryUnload(handle: Handle) -> Status {
    since(FIRST, |driver| {
        let Some(library) = driver.libraries.remove(&handle) else {
            return driver.record("cuLibraryUnload", Err(Status::INVALID_HANDLE));
        };
        for context in &mut driver.contexts {
            context.unload(|_, module| module.library == Some(handle));
        }
        driver.record(&format!("cuLibraryUnload {}", library.label), Ok(()))
    })
}
