//! Finding the counterparts of libraries and modules: by what they are called, then by shared kernels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A kernel that is in more items than this does not help to tell them apart.
const MAX_ITEMS_WITH_KERNEL: usize = 64;

/// Stands for a kernel, or for anything else that is only compared.
pub(super) type Key = u64;

pub(super) fn key(value: impl Hash) -> Key {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A library or module.
#[derive(Default)]
pub(super) struct Item {
    /// What identifies it, the surest first. Every item has the same number of these.
    pub(super) keys: Vec<Option<Key>>,
    pub(super) kernels: BTreeSet<Key>,
    /// As `keys`, for an item that shared kernels have not paired either.
    pub(super) last_keys: Vec<Option<Key>>,
    /// Stands for the library that a module is in.
    pub(super) library: usize,
}

/// For each old item, the position of its counterpart among the new ones. No two share one.
pub(super) fn one_to_one(old: &[Item], new: &[Item]) -> Vec<Option<usize>> {
    let mut pairing = Pairing {
        old,
        new,
        counterparts: vec![None; old.len()],
        is_taken: vec![false; new.len()],
    };
    pairing.by_keys(|item| &item.keys);
    pairing.by_shared_kernels();
    pairing.by_keys(|item| &item.last_keys);
    pairing.counterparts
}

struct Pairing<'a> {
    old: &'a [Item],
    new: &'a [Item],
    counterparts: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairing<'_> {
    fn by_keys(&mut self, keys: fn(&Item) -> &[Option<Key>]) {
        for round in 0..self.old.first().map_or(0, |item| keys(item).len()) {
            let mut free_by_key: HashMap<Key, Vec<usize>> = HashMap::new();
            for free in (0..self.new.len()).rev().filter(|&to| !self.is_taken[to]) {
                if let Some(key) = keys(&self.new[free])[round] {
                    free_by_key.entry(key).or_default().push(free);
                }
            }
            for (item, counterpart) in self.old.iter().zip(&mut self.counterparts) {
                if counterpart.is_none()
                    && let Some(key) = keys(item)[round]
                    && let Some(free) = free_by_key.get_mut(&key).and_then(Vec::pop)
                {
                    (*counterpart, self.is_taken[free]) = (Some(free), true);
                }
            }
        }
    }

    /// Pairs items that share at least half the kernels of the smaller one. Those that share most go first.
    fn by_shared_kernels(&mut self) {
        let holders = index(self.new, |to, _| !self.is_taken[to]);
        let mut pairs = Vec::new();
        for from in (0..self.old.len()).filter(|&from| self.counterparts[from].is_none()) {
            let (item, mut counts) = (&self.old[from], BTreeMap::<usize, usize>::new());
            for &to in item
                .kernels
                .iter()
                .filter_map(|kernel| holders.get(kernel))
                .flatten()
            {
                *counts.entry(to).or_default() += 1;
            }
            for (to, count) in counts {
                let other = &self.new[to];
                if 2 * count >= item.kernels.len().min(other.kernels.len()) {
                    pairs.push((
                        Reverse(count),
                        item.library != other.library,
                        other.kernels.len(),
                        from,
                        to,
                    ));
                }
            }
        }
        pairs.sort_unstable();
        for (.., from, to) in pairs {
            if self.counterparts[from].is_none() && !self.is_taken[to] {
                (self.counterparts[from], self.is_taken[to]) = (Some(to), true);
            }
        }
    }
}

/// Where an old module's code is now. Each part of it is in all the new modules of one inner list.
///
/// A module that was split has several parts. A part that is built once for each GPU has several modules.
pub(super) type Successors = BTreeSet<Vec<usize>>;

/// Follows the kernels of each old module, since modules get moved, split and joined.
pub(super) fn successors(old: &[Item], new: &[Item]) -> Vec<Successors> {
    let counterparts = one_to_one(old, new);
    let mut predecessors = vec![None; new.len()];
    let mut holder_counts: HashMap<(usize, Key), usize> = HashMap::new();
    for (item, counterpart) in old.iter().zip(&counterparts) {
        if let Some(to) = *counterpart {
            predecessors[to] = Some(item);
        }
        for &kernel in &item.kernels {
            *holder_counts.entry((item.library, kernel)).or_default() += 1;
        }
    }
    // Several modules can each have a copy of one kernel. A kernel has moved to a module only if that
    // module did not have a copy before.
    let arrivals = index(new, |to, kernel| {
        predecessors[to].is_none_or(|was| !was.kernels.contains(kernel))
    });

    let of_item = |(item, counterpart): (&Item, Option<usize>)| {
        let mut successors = Successors::new();
        let mut is_all_traced = !item.kernels.is_empty();
        for kernel in &item.kernels {
            let stays_in = counterpart.filter(|&to| new[to].kernels.contains(kernel));
            // A kernel that several modules had is a header's, and does not show where this one went.
            let is_own = holder_counts[&(item.library, *kernel)] == 1;
            let moved_to = arrivals
                .get(kernel)
                .filter(|_| is_own || stays_in.is_some());
            let holders = Vec::from_iter(
                stays_in
                    .into_iter()
                    .chain(moved_to.into_iter().flatten().copied()),
            );
            is_all_traced &= !holders.is_empty();
            successors.extend(Some(holders).filter(|holders| !holders.is_empty()));
        }
        // The kernels that are nowhere may have been renamed, if the counterpart has none of the others.
        let has_counterpart = |to| successors.iter().any(|holders| holders[0] == to);
        if let Some(to) = counterpart.filter(|&to| !is_all_traced && !has_counterpart(to)) {
            successors.insert(vec![to]);
        }
        successors
    };
    old.iter()
        .zip(counterparts.iter().copied())
        .map(of_item)
        .collect()
}

/// For each kernel, the positions of the items that have it, as far as `counts` accepts those.
fn index(items: &[Item], counts: impl Fn(usize, &Key) -> bool) -> HashMap<Key, Vec<usize>> {
    let mut index: HashMap<_, Vec<_>> = HashMap::new();
    for (position, item) in items.iter().enumerate() {
        for kernel in item
            .kernels
            .iter()
            .filter(|kernel| counts(position, kernel))
        {
            index.entry(*kernel).or_default().push(position);
        }
    }
    index.retain(|_, positions| positions.len() <= MAX_ITEMS_WITH_KERNEL);
    index
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(all: &[(&str, &str)]) -> Vec<Item> {
        let item = |&(name, kernels): &(&str, &str)| Item {
            keys: vec![Some(key(name))],
            kernels: kernels.split_whitespace().map(key).collect(),
            ..Item::default()
        };
        all.iter().map(item).collect()
    }

    fn followed(old: &[(&str, &str)], new: &[(&str, &str)]) -> String {
        format!("{:?}", successors(&items(old), &items(new)))
    }

    #[test]
    fn a_name_counts_before_kernels_and_many_shared_kernels_before_few() {
        let old = items(&[("a", "empty"), ("b", "empty f g"), ("c", "h"), ("d", "i")]);
        let new = items(&[("x", "empty f g"), ("c", "j"), ("y", "h"), ("z", "empty k")]);
        assert_eq!(one_to_one(&old, &new), [Some(3), Some(0), Some(1), None]);
    }

    #[test]
    fn kernels_are_followed_through_splits_and_joins() {
        let old = [("a", "f g h"), ("b", "i"), ("c", "j")];
        let new = [("x", "f g"), ("y", "h"), ("z", "i j")];
        assert_eq!(followed(&old, &new), "[{[0], [1]}, {[2]}, {[2]}]");
    }

    #[test]
    fn a_kernel_that_is_now_built_twice_is_in_either_module() {
        assert_eq!(
            followed(&[("a", "f")], &[("a", "f"), ("b", "f")]),
            "[{[0, 1]}]"
        );
    }

    #[test]
    fn a_headers_kernel_does_not_make_a_removed_module_live_on() {
        let old = [("a", "sort f g"), ("b", "sort h")];
        let new = [("b", "sort h"), ("c", "sort i j")];
        assert_eq!(followed(&old, &new), "[{}, {[0], [0, 1]}]");
    }
}
