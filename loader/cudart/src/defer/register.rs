//! The calls that nvcc's generated code makes before `main`, as in `crt/host_runtime.h`.
//!
//! A unit whose fatbin is no stub passes straight through. The others get their wrapper's address
//! for a handle, which the generated code only hands back.

use std::collections::hash_map::Entry;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::Ordering;

use super::{UNITS, ready_slot};
use crate::lock;
use crate::wrapper::{Decoded, Stubbed};

pub(super) type Handle = *const c_void;
type Ptr = *const c_void;

unsafe extern "C" {
    fn __real___cudaRegisterFatBinary(wrapper: Ptr) -> Handle;
    fn __real___cudaRegisterFatBinaryEnd(handle: Handle);
    fn __real___cudaUnregisterFatBinary(handle: Handle);
    fn __real___cudaInitModule(handle: Handle) -> c_char;
}

/// A translation unit, or all those of one `-rdc` link.
pub(super) struct Unit {
    wrapper: Ptr,
    stubbed: Stubbed,
    /// The registration of each kernel and variable, waiting for cudart's handle.
    held_back: Vec<Box<dyn FnOnce(Handle)>>,
    replayed: Option<(Handle, Option<Box<Decoded>>)>,
}

// SAFETY: it holds cudart's handle and pointers to static data, which any thread may use.
unsafe impl Send for Unit {}

impl Unit {
    pub(super) fn is_replayed(&self) -> bool {
        self.replayed.is_some()
    }

    /// Registers the unit with cudart unless that is done, and returns cudart's handle.
    pub(super) fn replay(&mut self) -> Handle {
        let register = || {
            let decoded = self.stubbed.decode();
            let wrapper = decoded.as_deref().map_or(self.wrapper, Decoded::as_ptr);
            // SAFETY: these are the program's own calls, with a wrapper that lives as long as the unit.
            unsafe {
                let handle = __real___cudaRegisterFatBinary(wrapper);
                self.held_back.drain(..).for_each(|call| call(handle));
                __real___cudaRegisterFatBinaryEnd(handle);
                (handle, decoded)
            }
        };
        self.replayed.get_or_insert_with(register).0
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kernpack_defer___cudaRegisterFatBinary(wrapper: Ptr) -> Handle {
    // SAFETY: the argument is a wrapper.
    let Some(stubbed) = (unsafe { Stubbed::at(wrapper) }) else {
        // SAFETY: the program's own call.
        return unsafe { __real___cudaRegisterFatBinary(wrapper) };
    };
    let unit = Unit {
        wrapper,
        stubbed,
        held_back: Vec::new(),
        replayed: None,
    };
    lock(&UNITS).by_handle.entry(wrapper.addr()).or_insert(unit);
    wrapper
}

/// Keeps `call` for the replay of `handle`'s unit, or makes it now if the handle is cudart's.
fn hold_back(handle: Handle, address: Ptr, call: impl FnOnce(Handle) + 'static) {
    let units = &mut *lock(&UNITS);
    let Some(unit) = units.by_handle.get_mut(&handle.addr()) else {
        return call(handle);
    };
    if let Entry::Vacant(owner) = units.owners.entry(address.addr()) {
        owner.insert(handle.addr());
        // A constructor that ran earlier may have used the address while it was unknown.
        let slot = ready_slot(address.addr());
        _ = slot.compare_exchange(address.addr(), 0, Ordering::Relaxed, Ordering::Relaxed);
        unit.held_back.push(Box::new(call));
    }
}

/// Wraps calls that take a handle, a host address, and then these arguments.
macro_rules! held_back {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        const _: () = {
            unsafe extern "C" {
                #[link_name = concat!("__real_", stringify!($name))]
                fn real(handle: Handle, address: Ptr, $($argument: $type),*);
            }
            #[unsafe(export_name = concat!("kernpack_defer_", stringify!($name)))]
            unsafe extern "C" fn wrap(handle: Handle, address: Ptr, $($argument: $type),*) {
                // SAFETY: the program's own call, whose pointers all lead to static data.
                hold_back(handle, address, move |handle| unsafe { real(handle, address, $($argument),*) });
            }
        };
    )*};
}

held_back! {
    __cudaRegisterFunction(
        device: Ptr, name: Ptr, thread_limit: c_int, tid: Ptr, bid: Ptr, block: Ptr, grid: Ptr, warp: Ptr
    );
    __cudaRegisterVar(device: Ptr, name: Ptr, ext: c_int, size: usize, constant: c_int, global: c_int);
    __cudaRegisterManagedVar(device: Ptr, name: Ptr, ext: c_int, size: usize, constant: c_int, global: c_int);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kernpack_defer___cudaRegisterFatBinaryEnd(handle: Handle) {
    if !lock(&UNITS).by_handle.contains_key(&handle.addr()) {
        // SAFETY: the program's own call.
        unsafe { __real___cudaRegisterFatBinaryEnd(handle) }
    }
}

/// Comes before the host's first access to a managed variable.
#[unsafe(no_mangle)]
unsafe extern "C" fn kernpack_defer___cudaInitModule(handle: Handle) -> c_char {
    let real = lock(&UNITS).replay(handle.addr());
    // SAFETY: the program's own call, with cudart's handle.
    unsafe { __real___cudaInitModule(real.unwrap_or(handle)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kernpack_defer___cudaUnregisterFatBinary(handle: Handle) {
    let unit = lock(&UNITS).remove(handle.addr());
    let real = match &unit {
        Some(unit) => unit.replayed.as_ref().map(|(real, _)| *real),
        None => Some(handle),
    };
    if let Some(real) = real {
        // SAFETY: the program's own call, with cudart's handle. The unit's code is freed after it.
        unsafe { __real___cudaUnregisterFatBinary(real) }
    }
}
