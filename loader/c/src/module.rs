//! Loading a module through NVIDIA's driver.

use std::ffi::{CString, c_char, c_int, c_ulonglong};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

use kernpack::{Device, Symbol};

use crate::boundary::{create, free, guard, required, string, text};
use crate::status::Failure;
use crate::{Image, Pack, Status, c_string, jit};

/// Pass this in place of a GPU's number to use the calling thread's current context.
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
    /// These two are made when they are first asked for, since that demangles every name.
    kernel_names: OnceLock<Vec<CString>>,
    variable_names: OnceLock<Vec<CString>>,
}

/// Loads a module: the best cubin, else PTX compiled by the driver. Where the driver refuses an
/// image, the next is tried.
///
/// `device` is a GPU's number or KERNPACK_CURRENT_CONTEXT. A number stands for that GPU's primary
/// context, which the CUDA runtime also uses, and which then stays alive until the process ends.
/// A context from `cuCtxCreate` must not be destroyed before its modules are freed.
///
/// Each load makes a new copy of the module's variables. The thread's current context is left as it
/// was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_load(
    pack: Option<&Pack>,
    module_name: *const c_char,
    device: c_int,
    out: Option<&mut MaybeUninit<*mut Module>>,
) -> Status {
    // SAFETY: the caller promises that `module_name` is NULL or NUL-terminated, which is all that the
    // other function requires.
    unsafe { kernpack_pack_load_with_jit(pack, module_name, device, jit::JIT_DEFAULT, out) }
}

/// As `kernpack_pack_load`, with one of the KERNPACK_JIT_ policies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_pack_load_with_jit(
    pack: Option<&Pack>,
    module_name: *const c_char,
    device: c_int,
    jit: c_int,
    out: Option<&mut MaybeUninit<*mut Module>>,
) -> Status {
    // SAFETY: the caller promises that `module_name` is NULL or NUL-terminated. It is not kept past
    // the call.
    let module_name = unsafe { string(module_name) };
    create(out, || {
        let pack = &required(pack, "pack")?.inner;
        let module_name = text(module_name, "module_name")?;
        let jit = jit::policy(jit)?;
        let uses_current_context = device == CURRENT_CONTEXT;
        let device = match usize::try_from(device) {
            Ok(ordinal) => Device::open(ordinal)?,
            Err(_) if uses_current_context => Device::current()?,
            Err(_) => return Err(Failure::invalid(format!("{device} is not a GPU's number"))),
        };
        let device = jit.into_iter().fold(device, Device::with_jit);
        let inner = pack.load(module_name, &device)?;
        if !uses_current_context {
            device.keep_context();
        }
        Ok(Module {
            context: device.raw_context()?.cast(),
            origin: c_string(inner.origin()),
            image: Image::new(inner.origin().image()),
            kernel_names: OnceLock::new(),
            variable_names: OnceLock::new(),
            inner,
        })
    })
}

/// Finds a kernel by its name in the source, such as "ops::scale<float, 0>", or by its symbol.
/// Namespaces and template arguments may be left out, as long as only one kernel fits.
///
/// Pass the CUfunction to `cuLaunchKernel` in the module's context. It is valid until the module is
/// freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_module_kernel(
    module: Option<&Module>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<*mut CuFunction>>,
) -> Status {
    // SAFETY: the caller promises that `name` is NULL or NUL-terminated. It is not kept past the call.
    let name = unsafe { string(name) };
    guard(|| {
        let out = required(out, "out")?.write(ptr::null_mut());
        let module = &required(module, "module")?.inner;
        *out = module.kernel(text(name, "name")?)?.as_raw().cast();
        Ok(())
    })
}

/// Finds a `__device__` or `__constant__` variable, which is named as a kernel is.
///
/// `address` gets its CUdeviceptr, which is valid until the module is freed. `size` gets its size in
/// bytes, and may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernpack_module_variable(
    module: Option<&Module>,
    name: *const c_char,
    address: Option<&mut MaybeUninit<c_ulonglong>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> Status {
    // SAFETY: the caller promises that `name` is NULL or NUL-terminated. It is not kept past the call.
    let name = unsafe { string(name) };
    guard(|| {
        let size = size.map(|size| size.write(0));
        let address = required(address, "address")?.write(0);
        let module = &required(module, "module")?.inner;
        let variable = module.variable(text(name, "name")?)?;
        *address = variable.address();
        if let Some(size) = size {
            *size = variable.size();
        }
        Ok(())
    })
}

/// The name of the kernel at `index`, or NULL past the last kernel.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_module_kernel_name(
    module: Option<&Module>,
    index: usize,
) -> *const c_char {
    module.map_or(ptr::null(), |module| {
        name_at(&module.kernel_names, module.inner.kernels(), index)
    })
}

/// The name of the variable at `index`, or NULL past the last variable.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_module_variable_name(
    module: Option<&Module>,
    index: usize,
) -> *const c_char {
    module.map_or(ptr::null(), |module| {
        name_at(&module.variable_names, module.inner.variables(), index)
    })
}

fn name_at(names: &OnceLock<Vec<CString>>, symbols: &[Symbol], index: usize) -> *const c_char {
    let names = names.get_or_init(|| symbols.iter().map(c_string).collect());
    names.get(index).map_or(ptr::null(), |name| name.as_ptr())
}

/// The module's CUcontext, to make current before launching.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_module_context(module: Option<&Module>) -> *mut CuContext {
    module.map_or(ptr::null_mut(), |module| module.context)
}

/// The CUmodule. Do not unload it.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_module_handle(module: Option<&Module>) -> *mut CuModule {
    module.map_or(ptr::null_mut(), |module| module.inner.as_raw().cast())
}

/// Describes the loaded image for a log: "sm_90 cubin", or "compute_80 PTX, compiled in 1.7 s".
/// Each image that the driver refused follows on a line of its own.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_module_origin(module: Option<&Module>) -> *const c_char {
    module.map_or(ptr::null(), |module| module.origin.as_ptr())
}

/// The image that was loaded, with its metadata. It belongs to the module: do not free it.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_module_image(module: Option<&Module>) -> Option<&Image> {
    module.map(|module| &module.image)
}

/// Unloads a module, and with it its kernels and variables.
#[unsafe(no_mangle)]
pub extern "C" fn kernpack_module_free(module: Option<Box<Module>>) {
    free(module);
}
