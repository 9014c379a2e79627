//! The way in for a shared cudart: holding back a unit's registration until its first use.
//!
//! `register` records what a unit registers, and `calls` watches every call that takes the address
//! of a kernel or variable. The first such call replays the record with a decoded fatbin.

mod calls;
mod foreign;
mod register;

use std::collections::HashMap;
use std::env;
use std::ffi::c_void;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::lock;
use register::Unit;

type ByAddress<T> = HashMap<usize, T, BuildHasherDefault<DefaultHasher>>;

static UNITS: Mutex<Units> = Mutex::new(Units {
    by_handle: HashMap::with_hasher(BuildHasherDefault::new()),
    owners: HashMap::with_hasher(BuildHasherDefault::new()),
});

struct Units {
    by_handle: ByAddress<Unit>,
    /// The unit of each kernel or variable, by its host address.
    ///
    /// Several units may have the same template kernel, and cudart uses any one of them. Here the
    /// first has it and the others leave it out, so that its use decodes only one unit.
    owners: ByAddress<usize>,
}

impl Units {
    /// Makes sure that cudart knows a unit, and returns cudart's handle for it.
    fn replay(&mut self, handle: usize) -> Option<register::Handle> {
        if !self.by_handle.get(&handle)?.is_replayed() && is_eager() {
            // Programs set this where loading code between two launches would deadlock them.
            self.by_handle
                .values_mut()
                .for_each(|unit| _ = unit.replay());
        }
        self.by_handle.get_mut(&handle).map(Unit::replay)
    }

    fn remove(&mut self, handle: usize) -> Option<Unit> {
        let unit = self.by_handle.remove(&handle);
        if self.by_handle.is_empty() {
            // The library may be about to be unloaded.
            (self.by_handle, self.owners) = Default::default();
        }
        unit
    }
}

fn is_eager() -> bool {
    env::var_os("CUDA_MODULE_LOADING").is_some_and(|mode| mode.eq_ignore_ascii_case("EAGER"))
}

/// The slot that holds `address` if that needs no more work. It keeps the lock out of launches.
fn ready_slot(address: usize) -> &'static AtomicUsize {
    const SLOTS: usize = 2048;
    /// 2⁶⁴ over the golden ratio, which spreads addresses that are evenly spaced.
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
    static READY: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];
    &READY[((address as u64).wrapping_mul(SPREAD) >> (u64::BITS - SLOTS.ilog2())) as usize]
}

/// Makes sure that cudart knows the kernel or variable at `address`, if it is one of ours.
#[inline]
fn prepare(address: *const c_void) {
    #[cold]
    fn first_use(address: usize) {
        let mut units = lock(&UNITS);
        if let Some(&handle) = units.owners.get(&address) {
            units.replay(handle);
        }
        ready_slot(address).store(address, Ordering::Release);
    }

    if ready_slot(address.addr()).load(Ordering::Acquire) != address.addr() {
        first_use(address.addr());
    }
}
