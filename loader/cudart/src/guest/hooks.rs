//! Following cudart from `dlsym` to the driver's functions that load code, and replacing stubs there.
//!
//! cudart finds `cuGetProcAddress` with `dlsym`, and every other function with that. It then passes a
//! module's wrapper to `cuLibraryLoadData`, usually when the module is first used.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem;

use super::replaced::libc_dlsym;
use super::stand_in::{StandIns, dlsym_entry, driver_stand_ins, in_every_slot};
use super::state::{self, Loaded};
use super::{Address, ID, driver, wrapper};

pub(super) type Dlsym = unsafe extern "C" fn(Address, *const c_char) -> Address;

/// From this CUDA version on, the name `cuGetProcAddress` stands for `cuGetProcAddress_v2`.
pub(super) const CUDA_12: c_int = 12_000;
const SUCCESS: c_int = 0;
const INVALID_IMAGE: c_int = 200;

/// The stand-ins for `dlsym` that are written into files as they are in memory.
pub(super) static DLSYM: StandIns = {
    #[unsafe(naked)]
    unsafe extern "C" fn entry<const SLOT: usize>(
        library: Address,
        name: *const c_char,
    ) -> Address {
        dlsym_entry!(with_handle::<SLOT>)
    }
    unsafe extern "C" fn with_handle<const SLOT: usize>(
        library: Address,
        name: *const c_char,
    ) -> Address {
        // SAFETY: a stand-in is handed out only once its slot holds a `dlsym`, and the caller meant
        // to call that.
        unsafe {
            find(
                mem::transmute::<Address, Dlsym>(DLSYM.real(SLOT)),
                library,
                name,
            )
        }
    }
    in_every_slot!("dlsym", entry)
};

driver_stand_ins! {
    static GET_PROC_ADDRESS = "cuGetProcAddress",
        |real, name: *const c_char, found: *mut Address, version: c_int, flags: u64|
        replace_found(real(name, found, version, flags), name, found, version);
    static GET_PROC_ADDRESS_V2 = "cuGetProcAddress_v2",
        |real, name: *const c_char, found: *mut Address, version: c_int, flags: u64, status: Address|
        replace_found(real(name, found, version, flags, status), name, found, version);

    static LIBRARY_LOAD_DATA = "cuLibraryLoadData",
        |real, handle: *mut Address, image: *const c_void, jit_keys: Address, jit_values: Address,
         jit_count: c_uint, keys: Address, values: Address, count: c_uint|
        load(handle, image, &|image| real(handle, image, jit_keys, jit_values, jit_count, keys, values, count));
    static MODULE_LOAD_DATA = "cuModuleLoadData",
        |real, handle: *mut Address, image: *const c_void|
        load(handle, image, &|image| real(handle, image));
    static MODULE_LOAD_DATA_EX = "cuModuleLoadDataEx",
        |real, handle: *mut Address, image: *const c_void, count: c_uint, keys: Address, values: Address|
        load(handle, image, &|image| real(handle, image, count, keys, values));
    static MODULE_LOAD_FAT_BINARY = "cuModuleLoadFatBinary",
        |real, handle: *mut Address, image: *const c_void|
        load(handle, image, &|image| real(handle, image));

    static LIBRARY_UNLOAD = "cuLibraryUnload", |real, handle: Address| unload(handle, &|| real(handle));
    static MODULE_UNLOAD = "cuModuleUnload", |real, handle: Address| unload(handle, &|| real(handle));
}

/// The driver's functions that get stand-ins, by the names that its library exports.
pub(super) static DRIVER_FUNCTIONS: [(&CStr, &StandIns); 8] = [
    (c"cuGetProcAddress", &GET_PROC_ADDRESS),
    (c"cuGetProcAddress_v2", &GET_PROC_ADDRESS_V2),
    (c"cuLibraryLoadData", &LIBRARY_LOAD_DATA),
    (c"cuModuleLoadData", &MODULE_LOAD_DATA),
    (c"cuModuleLoadDataEx", &MODULE_LOAD_DATA_EX),
    (c"cuModuleLoadFatBinary", &MODULE_LOAD_FAT_BINARY),
    (c"cuLibraryUnload", &LIBRARY_UNLOAD),
    (c"cuModuleUnload", &MODULE_UNLOAD),
];

fn exported_as(name: &CStr) -> Option<&'static StandIns> {
    let mut functions = DRIVER_FUNCTIONS.iter();
    functions.find_map(|&(own_name, stand_ins)| (own_name == name).then_some(stand_ins))
}

/// The stand-ins for what `cuGetProcAddress` finds under this name, for a caller of this CUDA version.
pub(super) fn found_as(name: &CStr, version: c_int) -> Option<&'static StandIns> {
    match name == c"cuGetProcAddress" && version >= CUDA_12 {
        true => Some(&GET_PROC_ADDRESS_V2),
        false => exported_as(name),
    }
}

/// # Safety
/// As for `dlsym`.
pub(super) unsafe extern "C" fn find_through_libc(
    library: Address,
    name: *const c_char,
) -> Address {
    // SAFETY: the caller promises what `dlsym` requires.
    unsafe { find(libc_dlsym, library, name) }
}

/// Calls `dlsym`, and returns the stand-in for its result if there is to be one. Asked for this runtime's
/// id, it answers by itself: that is how `attach` learns that calls come here.
///
/// # Safety
/// `library` must be an open handle, and `name` must end in a NUL.
unsafe fn find(dlsym: Dlsym, library: Address, name: *const c_char) -> Address {
    // SAFETY: the caller promises the NUL that `from_ptr` needs, and the open handle that `remember`
    // and `dlsym` need.
    unsafe {
        let text = CStr::from_ptr(name);
        if text.to_bytes() == ID {
            return library;
        }
        let stand_ins = exported_as(text);
        // This comes first, so that `dlerror` tells of the caller's own lookup.
        stand_ins.inspect(|_| driver::remember(library));
        let found = dlsym(library, name);
        stand_ins.map_or(found, |stand_ins| stand_ins.for_function(found))
    }
}

/// Replaces what `cuGetProcAddress` has found, and returns that call's `result`.
///
/// # Safety
/// The arguments must be those of the call, which has returned.
unsafe fn replace_found(
    result: c_int,
    name: *const c_char,
    found: *mut Address,
    version: c_int,
) -> c_int {
    // SAFETY: the call succeeds only if `name` is a string, and then it has set `*found`.
    unsafe {
        if result == SUCCESS
            && let Some(stand_ins) = found_as(CStr::from_ptr(name), version)
        {
            *found = stand_ins.for_function(*found);
        }
    }
    result
}

/// Calls `real` with `image`, or with the code that it stands for.
///
/// # Safety
/// `image` must be something that the driver loads, and `real` must set `*handle` if it succeeds.
unsafe fn load(
    handle: *mut Address,
    image: *const c_void,
    real: &dyn Fn(*const c_void) -> c_int,
) -> c_int {
    // SAFETY: the caller promises an image that the driver loads: a wrapper, a fatbin, a cubin or PTX.
    let code = match unsafe { wrapper::unpack(image) } {
        Ok(Some(code)) => code,
        Ok(None) => return real(image),
        Err(wrapper::Reported) => return INVALID_IMAGE,
    };
    let result = real(code.as_ptr());
    if result == SUCCESS {
        // SAFETY: the caller promises that a success has set `*handle`.
        let handle = unsafe { *handle }.addr();
        // cudart promises the driver that the code stays until it is unloaded.
        state::with(|state| {
            state.loaded.push(Loaded {
                handle,
                _code: code,
            })
        });
    }
    result
}

/// Calls `real`, and frees the code of `handle` if that succeeds.
fn unload(handle: Address, real: &dyn Fn() -> c_int) -> c_int {
    // The entry is taken out first. Afterwards, another thread's code may get the same handle.
    let loaded = state::with(|state| {
        let position = (state.loaded.iter()).rposition(|loaded| loaded.handle == handle.addr());
        position.map(|position| state.loaded.swap_remove(position))
    });
    let result = real();
    if result != SUCCESS {
        state::with(|state| state.loaded.extend(loaded));
    }
    result
}
