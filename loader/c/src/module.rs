//! Loading a module through NVIDIA's driver.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use kernpack::Device;

use crate::boundary::{c_string, create, free, guard, handle, output, text};
use crate::status::Failure;
use crate::{Image, Pack, Status};

/// In place of a GPU's number: the calling thread's current context.
pub const CURRENT_CONTEXT: c_int = -1;

/// What a `CUcontext` points to.
pub enum CuContext {}
/// What a `CUmodule` points to.
pub enum CuModule {}
/// What a `CUfunction` points to.
pub enum CuFunction {}

/// A module that is loaded on one GPU.
pub struct Module {
    inner: kernpack::Module,
    context: *mut CuContext,
    origin: CString,
    image: Image,
}

/// Loads a module: the best cubin, else PTX compiled by the driver. Where the driver refuses an
/// image, the next is tried.
///
/// `device` is a GPU's number, for the primary context that the CUDA runtime also uses, or
/// KERNPACK_CURRENT_CONTEXT. The thread's current context is left as it was.
///
/// A numbered GPU's context then stays until the process ends. A context from `cuCtxCreate` must not
/// be destroyed before its modules are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_load(
    pack: *const Pack,
    module_name: *const c_char,
    device: c_int,
    out: *mut *mut Module,
) -> Status {
    // SAFETY: the contract.
    let (pack, name) = unsafe { (handle(pack, "pack"), text(module_name, "module_name")) };
    let load = || {
        let (pack, name, is_numbered) = (pack?, name?, device >= 0);
        let device = match usize::try_from(device) {
            Ok(ordinal) => Device::open(ordinal)?,
            Err(_) if device == CURRENT_CONTEXT => Device::current()?,
            Err(_) => return Err(Failure::invalid(format!("{device} is not a GPU's number"))),
        };
        let inner = pack.inner.load(name, &device)?;
        if is_numbered {
            device.keep_context();
        }
        Ok(Module {
            context: device.raw_context()?.cast(),
            origin: c_string(inner.origin()),
            image: Image::new(inner.origin().image()),
            inner,
        })
    };
    // SAFETY: the contract.
    unsafe { create(out, load) }
}

/// Finds a kernel by its symbol, which is mangled unless the kernel is `extern "C"`.
///
/// The CUfunction is for `cuLaunchKernel` in the module's context, until the module is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_module_kernel(
    module: *const Module,
    name: *const c_char,
    out: *mut *mut CuFunction,
) -> Status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let out = output(out, "out")?.write(ptr::null_mut());
        let module = &handle(module, "module")?.inner;
        *out = module.kernel(text(name, "name")?)?.as_raw().cast();
        Ok(())
    })
}

/// The module's CUcontext, to make current before launching.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_module_context(module: *const Module) -> *mut CuContext {
    // SAFETY: the contract.
    unsafe { module.as_ref() }.map_or(ptr::null_mut(), |module| module.context)
}

/// The CUmodule, as for `cuModuleGetGlobal`. Do not unload it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_module_handle(module: *const Module) -> *mut CuModule {
    // SAFETY: the contract.
    unsafe { module.as_ref() }.map_or(ptr::null_mut(), |module| module.inner.as_raw().cast())
}

/// For a log: "sm_90 cubin", or "compute_80 PTX, compiled in 1.7 s", and what was refused before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_module_origin(module: *const Module) -> *const c_char {
    // SAFETY: the contract.
    unsafe { module.as_ref() }.map_or(ptr::null(), |module| module.origin.as_ptr())
}

/// The image that was loaded, with its metadata. It belongs to the module: do not free it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_module_image(module: *const Module) -> *const Image {
    // SAFETY: the contract.
    unsafe { module.as_ref() }.map_or(ptr::null(), |module| &module.image)
}

/// Unloads a module, and with it its kernels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_module_free(module: *mut Module) {
    // SAFETY: the contract.
    unsafe { free(module) }
}
