//! Loading and unloading modules, and looking up their kernels and variables.

use std::ffi::{CStr, c_char};

use super::jit::{Options, read_image};
use super::{Out, call, put};
use crate::driver::{Driver, Handle};
use crate::image::Input;
use crate::load::judge;
use crate::status::{Result, Status};

fn load(driver: &mut Driver, name: &str, input: &Input, mut options: Options) -> Result<Handle> {
    let mut label = input.label();
    let result = driver.current().and_then(|gpu| {
        let verdict = judge(input, driver.config.gpus[gpu].sm, &driver.config);
        options.report(&verdict);
        label.clone_from(&verdict.label);
        driver.instantiate(verdict, None)
    });
    let line = format!("{name} {} {label} {}", driver.gpu_field(), options.label());
    driver.record(&line, result)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: Out<Handle>, image: *const u8) -> Status {
    call(|driver| {
        // SAFETY: `cuda.h` requires `image` to be a whole cubin or fatbin, or PTX that ends in a NUL.
        let input = unsafe { read_image(image) }?;
        put(
            module,
            load(driver, "cuModuleLoadData", &input, Options::default())?,
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle>,
    image: *const u8,
    count: u32,
    keys: *const u32,
    values: *mut *mut u8,
) -> Status {
    call(|driver| {
        // SAFETY: `cuda.h` requires `image` to be a whole image, and `keys` and `values` to have
        // `count` elements whose log buffers stay valid during the call.
        let (input, options) = unsafe { (read_image(image)?, Options::new(count, keys, values)?) };
        put(module, load(driver, "cuModuleLoadDataEx", &input, options)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(handle: Handle) -> Status {
    call(|driver| {
        let mut line = format!("cuModuleUnload {}", driver.gpu_field());
        let result = driver.module(handle).and_then(|module| {
            line = format!("{line} {}", module.label);
            module
                .library
                .map_or(Ok(()), |_| Err(Status::NOT_PERMITTED))
        });
        driver.record(&line, result)?;
        driver.context()?.unload(|module, _| module == handle);
        Ok(())
    })
}

/// # Safety
/// `name` must be null or a C string that outlives the result.
pub(super) unsafe fn symbol<'a>(name: *const c_char) -> Result<&'a str> {
    if name.is_null() {
        return Err(Status::INVALID_VALUE);
    }
    // SAFETY: the caller promises that `name` is a C string unless it is null, which was ruled out.
    unsafe { CStr::from_ptr(name) }
        .to_str()
        .map_err(|_| Status::NOT_FOUND)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: Out<Handle>,
    module: Handle,
    name: *const c_char,
) -> Status {
    call(|driver| {
        // SAFETY: `cuda.h` requires `name` to be a C string, and it is used only during this call.
        let name = unsafe { symbol(name) }?;
        put(
            function,
            *driver
                .module(module)?
                .kernels
                .get(name)
                .ok_or(Status::NOT_FOUND)?,
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetGlobal_v2(
    address: Out<u64>,
    size: Out<usize>,
    module: Handle,
    name: *const c_char,
) -> Status {
    call(|driver| {
        // SAFETY: `cuda.h` requires `name` to be a C string, and it is used only during this call.
        let name = unsafe { symbol(name) }?;
        let variable = *driver
            .module(module)?
            .variables
            .get(name)
            .ok_or(Status::NOT_FOUND)?;
        // The caller may pass null for the address or for the size, but not for both.
        put(address, variable.0).or(put(size, variable.1))
    })
}

#[cfg(not(feature = "old"))]
#[unsafe(no_mangle)]
extern "C" fn cuModuleGetFunctionCount(count: Out<u32>, module: Handle) -> Status {
    super::since((12, 4), |driver| {
        put(count, driver.module(module)?.kernels.len() as u32)
    })
}
