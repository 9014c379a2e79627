//! A lock that a forked child never waits on.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use std::{process, thread};

const FREE: u32 = 0;

/// Guards a value for moments at a time. It records which process holds it, because `fork` copies the
/// lock but not the thread that would free it.
#[derive(Default)]
pub(super) struct Lock<T> {
    holder: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder of the lock reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T: Default> Lock<T> {
    /// Calls `change` with the value. `change` must be brief, and must not take this lock.
    pub(super) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let process = process::id();
        let take = |holder| (holder != process).then_some(process);
        let earlier_holder = loop {
            match self.holder.fetch_update(Acquire, Relaxed, take) {
                Ok(earlier_holder) => break earlier_holder,
                // Unlike yielding, sleeping lets a holder of lower priority go on.
                Err(_) => thread::sleep(Duration::from_micros(10)),
            }
        };
        // SAFETY: this thread holds the lock. A value that a thread of the parent process was changing
        // may be invalid, so it is overwritten without being read or dropped.
        let result = unsafe {
            if earlier_holder != FREE {
                self.value.get().write(T::default());
            }
            change(&mut *self.value.get())
        };
        self.holder.store(FREE, Release);
        result
    }
}
