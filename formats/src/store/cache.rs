//! Values that are costly to make, shared between threads and kept up to a budget.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::Result;

/// What a thread does when it needs something that another thread is busy with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Contention {
    /// It does without the cache. This is right inside other people's programs: there the other thread
    /// may be waiting for this one, or may not exist, since `fork` copies locks but not their holders.
    #[default]
    Repeat,
    /// It waits, so that no work is done twice.
    Wait,
}

/// A value for each key below a fixed count.
pub(super) struct Cache<T> {
    /// A slot is locked while its value is being made.
    /// A slot finds its value for as long as anyone holds the value, even after it has left `kept`.
    slots: Vec<Mutex<Weak<T>>>,
    /// Values with their weights, the last used at the back.
    kept: Mutex<VecDeque<(Arc<T>, usize)>>,
    /// The sum of those weights. It changes only while `kept` is locked.
    weight: AtomicUsize,
    budget: usize,
    pub(super) contention: Contention,
}

/// Locks a mutex even if it is poisoned. No value in this crate is left half changed by a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Cache<T> {
    /// The most values that are kept, so that searching them is quick. Each value is counted as at
    /// least the budget divided by this.
    const MAX_KEPT: usize = 4096;

    pub(super) fn new(keys: usize, budget: usize, contention: Contention) -> Self {
        Self {
            slots: (0..keys).map(|_| Mutex::default()).collect(),
            kept: Mutex::default(),
            weight: AtomicUsize::new(0),
            budget,
            contention,
        }
    }

    fn lock<'a, U>(&self, mutex: &'a Mutex<U>) -> Option<MutexGuard<'a, U>> {
        match self.contention {
            Contention::Repeat => mutex.try_lock().ok(),
            Contention::Wait => Some(lock(mutex)),
        }
    }

    /// The value of `key` if it is at hand without waiting.
    pub(super) fn peek(&self, key: usize) -> Option<Arc<T>> {
        self.slots[key].try_lock().ok()?.upgrade()
    }

    /// The value of `key` if it `suits`. Otherwise `make` makes one, from the old value if there is any.
    /// To rule out a deadlock, `make` may ask this cache only for lower keys.
    pub(super) fn get(
        &self,
        key: usize,
        suits: impl FnOnce(&T) -> bool,
        make: impl FnOnce(Option<&T>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let slot = self.lock(&self.slots[key]);
        let old = match slot.as_ref().and_then(|slot| slot.upgrade()) {
            Some(value) if suits(&value) => return Ok(value),
            old => old,
        };
        let value = Arc::new(make(old.as_deref())?);
        if let Some(old) = old {
            self.replace(&old, None);
        }
        if let Some(mut slot) = slot {
            *slot = Arc::downgrade(&value);
        }
        Ok(value)
    }

    /// Keeps `value` alive until the budget is needed for later ones.
    pub(super) fn keep(&self, value: &Arc<T>, weight: usize) {
        self.replace(value, Some(weight.max(self.budget / Self::MAX_KEPT)));
    }

    /// Stops keeping `value`, and then keeps it as the last used if it is given a weight.
    fn replace(&self, value: &Arc<T>, weight: Option<usize>) {
        let Some(mut kept) = self.lock(&self.kept) else {
            return;
        };
        let mut total = self.weight();
        let index = kept
            .iter()
            .rposition(|(other, _)| Arc::ptr_eq(other, value));
        if let Some((_, weight)) = index.and_then(|index| kept.remove(index)) {
            total -= weight;
        }
        if let Some(weight) = weight {
            kept.push_back((Arc::clone(value), weight));
            total += weight;
        }
        while total > self.budget {
            total -= kept.pop_front().map_or(0, |(_, weight)| weight);
        }
        self.weight.store(total, Ordering::Relaxed);
    }

    pub(super) fn weight(&self) -> usize {
        self.weight.load(Ordering::Relaxed)
    }

    pub(super) fn clear(&self) {
        if let Some(mut kept) = self.lock(&self.kept) {
            kept.clear();
            self.weight.store(0, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_value_makes_room() {
        let cache = Cache::new(3, 100, Contention::Wait);
        for key in [0, 1, 0, 2] {
            cache.keep(&cache.get(key, |_| true, |_| Ok(key)).unwrap(), 40);
        }
        assert_eq!(
            [0, 1, 2].map(|key| cache.peek(key).is_some()),
            [true, false, true]
        );
        assert_eq!(cache.weight(), 80);
    }

    /// This is what a child finds that was forked while a thread of its parent was at work.
    #[test]
    fn locks_that_nobody_will_free_stop_nothing() {
        let cache = Cache::new(1, 100, Contention::Repeat);
        std::mem::forget((lock(&cache.slots[0]), lock(&cache.kept)));
        let value = cache.get(0, |_| true, |_| Ok(7)).unwrap();
        cache.keep(&value, 40);
        cache.clear();
        assert_eq!(*value, 7);
    }
}
