//! The packs that stubs lead to, and the one budget of memory that they share.

use std::slice;
use std::sync::{Arc, Weak};

use kernpack_formats::pack::{Header, Reader};
use kernpack_formats::store::CACHE_LIMIT;

use super::state::{self, OpenPack};
use super::{object, say};

/// Opens the pack at `address`, or shares it if it is open.
///
/// # Safety
/// A pack must lie at the address, and stay there for as long as the result is decoded from.
pub(super) unsafe fn open(address: usize) -> Result<Arc<OpenPack>, String> {
    // SAFETY: the caller promises a pack, which starts with a header.
    let header = unsafe { slice::from_raw_parts(address as *const u8, Header::LEN) };
    let mut known = open_packs().into_iter();
    if let Some(pack) = known.find(|pack| pack.address == address && pack.header == header) {
        return Ok(pack);
    }
    let len = Header::parse(header)
        .map_err(|error| error.to_string())?
        .total_len;
    // SAFETY: the header's checksum is right, so this is the length of the pack that the caller promises.
    let bytes = unsafe { slice::from_raw_parts(address as *const u8, len as usize) };
    // Two threads may both open a pack here. That costs less than if one waited for the other.
    let pack = Arc::new(OpenPack {
        address,
        header: header.to_vec(),
        reader: Reader::new(Box::new(bytes)).map_err(|error| error.to_string())?,
    });
    state::with(|state| state.packs.push(Arc::downgrade(&pack)));
    Ok(pack)
}

/// The open packs, the last used at the end.
fn open_packs() -> Vec<Arc<OpenPack>> {
    state::with(|state| {
        state.packs.retain(|pack| pack.strong_count() > 0);
        state.packs.iter().filter_map(Weak::upgrade).collect()
    })
}

/// Frees the decoded blocks of the packs that were used longest ago, until all fit the budget of one.
pub(super) fn make_room_after(used: &Arc<OpenPack>) {
    state::with(|state| {
        state
            .packs
            .retain(|pack| pack.as_ptr() != Arc::as_ptr(used));
        state.packs.push(Arc::downgrade(used));
    });
    let mut total = 0;
    for pack in open_packs().iter().rev() {
        total += pack.reader.store().cached_len();
        if total > CACHE_LIMIT {
            pack.reader.store().release();
        }
    }
}

/// Says why the code of the pack at `address` does not load, unless that pack has had its message.
pub(super) fn explain(address: usize, why: &str) {
    let is_first = state::with(|state| {
        let is_first = !state.explained.contains(&address);
        state.explained.extend(is_first.then_some(address));
        is_first
    });
    if is_first {
        let name = object::find_map(|file| file.segment_around(address).map(|_| file.name()));
        say(format_args!(
            "{}: {why}",
            name.as_deref().unwrap_or("a packed file")
        ));
    }
}
