//! What all copies of this runtime in a process share. Each distribution of an environment has a copy.

use std::ffi::c_void;
use std::ptr;
use std::sync::Weak;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use kernpack_formats::pack::Reader;

use super::lock::Lock;

#[derive(Default)]
pub(super) struct State {
    /// The packs that have code loaded, the last used at the end.
    pub(super) packs: Vec<Weak<OpenPack>>,
    pub(super) loaded: Vec<Loaded>,
    /// The addresses of the packs that have had their one message.
    pub(super) explained: Vec<usize>,
}

/// A pack inside a loaded file. It is closed when the last of its code is unloaded.
pub(super) struct OpenPack {
    pub(super) address: usize,
    /// A copy of its header, since another file may come to lie at the same address.
    pub(super) header: Vec<u8>,
    pub(super) reader: Reader,
}

/// Decoded code, with the `CUlibrary` or `CUmodule` that the driver has made of it.
pub(super) struct Loaded {
    pub(super) handle: usize,
    pub(super) _code: Box<dyn Send>,
}

unsafe extern "C" {
    /// The one pointer that `native/identity.c` defines for all copies. It starts as null.
    safe fn kernpack_state() -> &'static AtomicPtr<c_void>;
}

/// Calls `change` with the state. `change` must be brief, and must not call this function.
pub(super) fn with<R>(change: impl FnOnce(&mut State) -> R) -> R {
    let shared = kernpack_state();
    if shared.load(Acquire).is_null() {
        // If another thread comes first, these few bytes stay unused.
        let new = Box::into_raw(Box::<Lock<State>>::default()).cast();
        _ = shared.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire);
    }
    // SAFETY: the pointer is not null, and is never freed. A copy with the same id made it, and such a
    // copy has the same code, so it has the same layout of the type.
    unsafe { &*shared.load(Acquire).cast::<Lock<State>>() }.with(change)
}
