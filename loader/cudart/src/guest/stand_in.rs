//! Functions that stand in for others, and pass each call on.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::{Address, say};

/// How many different functions of one name can get a stand-in.
///
/// One name has several where a profiler, or another version of this runtime, stands in too.
pub(super) const SLOTS: usize = 8;

/// The stand-ins for the functions of one name. C has no closures, so each is a function of its own.
pub(super) struct StandIns {
    name: &'static str,
    ours: [AtomicPtr<c_void>; SLOTS],
    /// The function that each stand-in passes its calls to, or null while that stand-in is free.
    real: [AtomicPtr<c_void>; SLOTS],
}

impl StandIns {
    pub(super) const fn new(name: &'static str, ours: [AtomicPtr<c_void>; SLOTS]) -> Self {
        let real = [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS];
        Self { name, ours, real }
    }

    /// The function to call in place of `real`. Asking again gives the same one.
    pub(super) fn for_function(&self, real: Address) -> Address {
        if real.is_null() || self.ours.iter().any(|ours| ours.load(Relaxed) == real) {
            return real;
        }
        for (slot, ours) in self.real.iter().zip(&self.ours) {
            let claimed = slot.compare_exchange(ptr::null_mut(), real, AcqRel, Acquire);
            if claimed.err().is_none_or(|taken_by| taken_by == real) {
                return ours.load(Relaxed);
            }
        }
        let name = self.name;
        say(format_args!(
            "this process has more than {SLOTS} functions `{name}`, so packed GPU code may not load"
        ));
        real
    }

    /// The function that the stand-in in this slot stands for.
    pub(super) fn real(&self, slot: usize) -> Address {
        self.real[slot].load(Acquire)
    }
}

/// Makes [`StandIns`] from a function whose generic parameter is its slot.
macro_rules! in_every_slot {
    ($name:expr, $function:ident) => {
        $crate::guest::stand_in::in_every_slot!($name, $function, 0 1 2 3 4 5 6 7)
    };
    ($name:expr, $function:ident, $($slot:literal)*) => {
        StandIns::new($name, [$(std::sync::atomic::AtomicPtr::new($function::<$slot> as Address)),*])
    };
}

/// Defines [`StandIns`] for a driver function. In the body, the first name is the real function.
macro_rules! driver_stand_ins {
    ($(static $table:ident = $name:literal, |$real:ident, $($argument:ident: $type:ty),*| $body:expr;)*) => {$(
        static $table: StandIns = {
            unsafe extern "C" fn stand_in<const SLOT: usize>($($argument: $type),*) -> c_int {
                type Real = unsafe extern "C" fn($($type),*) -> c_int;
                // SAFETY: a stand-in is handed out only once its slot holds a function of this name,
                // whose signature in `cuda.h` this is. The caller meant to call that function, so
                // the arguments meet its preconditions, which is all that the body relies on.
                unsafe {
                    let $real = std::mem::transmute::<Address, Real>($table.real(SLOT));
                    $body
                }
            }
            $crate::guest::stand_in::in_every_slot!($name, stand_in)
        };
    )*};
}

/// The body of a naked stand-in for `dlsym`, which jumps to `$with_handle` if it is given a real handle.
///
/// What `RTLD_DEFAULT` (0) and `RTLD_NEXT` (-1) find depends on the address that `dlsym` returns to.
/// So with those it jumps straight to `dlsym`, which then sees the original caller.
macro_rules! dlsym_entry {
    ($with_handle:path) => {
        std::arch::naked_asm!(
            $crate::guest::stand_in::dlsym_entry_text!(),
            libc = sym $crate::guest::replaced::libc_dlsym,
            with_handle = sym $with_handle,
        )
    };
}

#[cfg(target_arch = "x86_64")]
macro_rules! dlsym_entry_text {
    () => {
        "lea rax, [rdi + 1]; cmp rax, 1; ja {with_handle}; jmp {libc}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! dlsym_entry_text {
    () => {
        "add x9, x0, 1; cmp x9, 1; b.hi 2f; b {libc}; 2: b {with_handle}"
    };
}

pub(super) use {dlsym_entry, dlsym_entry_text, driver_stand_ins, in_every_slot};
