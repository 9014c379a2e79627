//! Finding the counterparts of libraries and modules: by name, then by shared kernels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A kernel that more items than this have says nothing about which is which.
const MAX_HOLDERS: usize = 64;

/// A library or module.
pub(super) struct Item<'a> {
    /// Names that identify it, surest first.
    pub(super) keys: [Option<String>; 3],
    pub(super) kernels: BTreeSet<&'a str>,
}

/// For each old item, the position of a new one that no other old item has.
pub(super) fn one_to_one(old: &[Item<'_>], new: &[Item<'_>]) -> Vec<Option<usize>> {
    let (mut found, mut taken) = (vec![None; old.len()], vec![false; new.len()]);
    // After its names, an item is known by having exactly the same kernels.
    for key in 0..4 {
        let name_of = |item: &Item<'_>| match item.keys.get(key) {
            Some(name) => name.clone(),
            None => {
                Some(Vec::from_iter(item.kernels.clone()).join(" ")).filter(|it| !it.is_empty())
            }
        };
        let mut free: HashMap<String, Vec<usize>> = HashMap::new();
        for at in (0..new.len()).rev().filter(|&at| !taken[at]) {
            if let Some(name) = name_of(&new[at]) {
                free.entry(name).or_default().push(at);
            }
        }
        for (item, found) in old.iter().zip(&mut found).filter(|it| it.1.is_none()) {
            *found = name_of(item).and_then(|name| free.get_mut(&name)?.pop());
            found.inspect(|&at| taken[at] = true);
        }
    }
    // The pairs that share most go first, so that a kernel that is in every module misleads none.
    let holders = holders(new);
    let mut pairs = Vec::new();
    for (from, item) in old.iter().enumerate().filter(|it| found[it.0].is_none()) {
        let shared = shared(item.kernels.iter().copied(), &holders).into_iter();
        pairs.extend(shared.map(|(to, count)| (Reverse(count), new[to].kernels.len(), from, to)));
    }
    pairs.sort_unstable();
    for (_, _, from, to) in pairs {
        if found[from].is_none() && !taken[to] {
            (found[from], taken[to]) = (Some(to), true);
        }
    }
    found
}

/// For each old item, the new ones that its kernels are in now: modules get split and joined.
pub(super) fn one_to_many(old: &[Item<'_>], new: &[Item<'_>]) -> Vec<Vec<usize>> {
    let holders = holders(new);
    let successors = |(item, first): (&Item<'_>, Option<usize>)| {
        let mut found = Vec::from_iter(first);
        loop {
            let is_left = |kernel: &&str| found.iter().all(|&at| !new[at].kernels.contains(kernel));
            let left = shared(item.kernels.iter().copied().filter(is_left), &holders);
            match left
                .into_iter()
                .max_by_key(|&(at, count)| (count, Reverse(at)))
            {
                Some((at, _)) => found.push(at),
                None => return found,
            }
        }
    };
    old.iter()
        .zip(one_to_one(old, new))
        .map(successors)
        .collect()
}

/// For each kernel, the items that have it.
fn holders<'a>(items: &[Item<'a>]) -> HashMap<&'a str, Vec<usize>> {
    let mut holders: HashMap<_, Vec<_>> = HashMap::new();
    for (at, item) in items.iter().enumerate() {
        item.kernels
            .iter()
            .for_each(|&kernel| holders.entry(kernel).or_default().push(at));
    }
    holders.retain(|_, items| items.len() <= MAX_HOLDERS);
    holders
}

/// For each item that has some of these kernels, how many.
fn shared<'a>(
    kernels: impl Iterator<Item = &'a str>,
    holders: &HashMap<&str, Vec<usize>>,
) -> BTreeMap<usize, usize> {
    let mut counts = BTreeMap::new();
    for &at in kernels.filter_map(|kernel| holders.get(kernel)).flatten() {
        *counts.entry(at).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items<'a>(all: &[(&str, &'a str)]) -> Vec<Item<'a>> {
        let item = |&(name, kernels): &(&str, &'a str)| Item {
            keys: [Some(name.to_owned()), None, None],
            kernels: kernels.split_whitespace().collect(),
        };
        all.iter().map(item).collect()
    }

    #[test]
    fn a_name_counts_before_kernels_and_many_shared_kernels_before_few() {
        let old = items(&[("a", "empty"), ("b", "empty f g"), ("c", "h"), ("d", "i")]);
        let new = items(&[("x", "empty f g"), ("c", "j"), ("y", "h"), ("z", "empty k")]);
        assert_eq!(one_to_one(&old, &new), [Some(3), Some(0), Some(1), None]);
    }

    #[test]
    fn kernels_are_followed_through_splits_and_joins() {
        let old = items(&[("a", "f g h"), ("b", "i"), ("c", "j")]);
        let new = items(&[("x", "f g"), ("y", "h"), ("z", "i j")]);
        assert_eq!(one_to_many(&old, &new), [vec![0, 1], vec![2], vec![2]]);
    }
}
