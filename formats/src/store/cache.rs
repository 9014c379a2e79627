//! Values that are dear to make, shared between threads and kept up to a budget.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::Result;

/// A value for each key below a fixed count.
pub(super) struct Cache<T> {
    /// A slot is locked while its value is being made, so that no other thread makes it too.
    /// It finds a value for as long as anyone holds that, kept or not.
    slots: Vec<Mutex<Weak<T>>>,
    kept: Mutex<Kept<T>>,
    budget: usize,
}

struct Kept<T> {
    /// Values with their weights, the last used at the back.
    values: VecDeque<(Arc<T>, usize)>,
    weight: usize,
}

/// Nothing that is locked here is ever left half changed, so a panic elsewhere does no harm.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Cache<T> {
    /// Each value counts as at least this share of the budget, which keeps the list short.
    const MAX_KEPT: usize = 4096;

    pub(super) fn new(keys: usize, budget: usize) -> Self {
        Self {
            slots: (0..keys).map(|_| Mutex::default()).collect(),
            kept: Mutex::new(Kept {
                values: VecDeque::new(),
                weight: 0,
            }),
            budget,
        }
    }

    /// The value of `key` if it is at hand without waiting.
    pub(super) fn peek(&self, key: usize) -> Option<Arc<T>> {
        self.slots[key].try_lock().ok()?.upgrade()
    }

    /// The value of `key`, made if need be. `make` may get lower keys, and no others.
    pub(super) fn get(&self, key: usize, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut slot = lock(&self.slots[key]);
        if let Some(value) = slot.upgrade() {
            return Ok(value);
        }
        let value = Arc::new(make()?);
        *slot = Arc::downgrade(&value);
        Ok(value)
    }

    /// Keeps `value` alive until the budget is needed for later ones.
    pub(super) fn keep(&self, value: &Arc<T>, weight: usize) {
        let mut kept = lock(&self.kept);
        let index = kept
            .values
            .iter()
            .rposition(|entry| Arc::ptr_eq(&entry.0, value));
        if let Some((_, weight)) = index.and_then(|index| kept.values.remove(index)) {
            kept.weight -= weight;
        }
        let weight = weight.max(self.budget / Self::MAX_KEPT);
        kept.values.push_back((Arc::clone(value), weight));
        kept.weight += weight;
        while kept.weight > self.budget {
            kept.weight -= kept.values.pop_front().map_or(0, |entry| entry.1);
        }
    }

    /// The weight of what is kept.
    #[cfg(test)]
    pub(super) fn weight(&self) -> usize {
        lock(&self.kept).weight
    }

    pub(super) fn clear(&self) {
        *lock(&self.kept) = Kept {
            values: VecDeque::new(),
            weight: 0,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_value_makes_room() {
        let cache = Cache::new(3, 100);
        for key in [0, 1, 0, 2] {
            cache.keep(&cache.get(key, || Ok(key)).unwrap(), 40);
        }
        assert_eq!(
            [0, 1, 2].map(|key| cache.peek(key).is_some()),
            [true, false, true]
        );
        assert_eq!(cache.weight(), 80);
    }
}
