//! Which libraries `slim --pack` only slims, for reasons that lie outside their own bytes.

use std::collections::BTreeMap;

use kernpack_core::library::Library;
use kernpack_core::text::size;
use kernpack_core::tree::file_name;

use super::library::Outcome;

/// Why a library could not load a runtime from beside itself, if it could not.
pub(super) fn why_no_runtime_fits(library: &Library) -> Option<&'static str> {
    if library.place.is_decompressed() {
        return Some("it is in a compressed file, which has no room for kernpack's runtime");
    }
    #[cfg(unix)]
    if let Ok(metadata) = library.place.path().metadata()
        && std::os::unix::fs::MetadataExt::mode(&metadata) & 0o6000 != 0
    {
        return Some("it is setuid or setgid, and so may not load a library from its own folder");
    }
    None
}

/// The libraries of those folders in which packing saves less than the runtime takes, by their positions,
/// each with that reason.
pub(super) fn not_worth_a_runtime(outcomes: &[Outcome]) -> Vec<(usize, String)> {
    let mut by_folder: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (position, outcome) in outcomes.iter().enumerate() {
        let name = &outcome.summary.library;
        by_folder
            .entry(&name[..name.len() - file_name(name).len()])
            .or_default()
            .push(position);
    }
    let mut refused = Vec::new();
    for positions in by_folder.into_values() {
        let folder = || positions.iter().map(|&position| &outcomes[position]);
        let gain: u64 = folder().filter_map(|outcome| outcome.gain).sum();
        let cost = folder().find_map(|outcome| outcome.runtime.as_ref());
        let cost = cost.map_or(0, |runtime| runtime.bytes.len() as u64);
        if gain <= cost && !folder().any(|outcome| outcome.had_runtime) {
            let (gain, cost) = (size(gain), size(cost));
            let why = format!(
                "packing would save {gain} in its folder, and kernpack's runtime takes {cost}"
            );
            let packed = positions
                .iter()
                .filter(|&&position| outcomes[position].gain.is_some());
            refused.extend(packed.map(|&position| (position, why.clone())));
        }
    }
    refused
}
