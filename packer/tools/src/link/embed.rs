//! What `link` adds to its output: the pack and the runtime, and the way from each stub to that pack.

use std::collections::HashMap;
use std::io::{self, Write};

use kernpack_core::scan::linked::loads;
use kernpack_core::scan::sections::HostElf;
use kernpack_core::tree::Blob;
use kernpack_core::{Result, error};
use kernpack_formats::fatbin::stub::{self, Stub};
use memchr::memmem;
use object::{BinaryFormat, Object};

use crate::object_file::{self, ObjectTarget};
use crate::shrink::cut::PACK_SECTION;
use crate::shrink::runtime::Runtime;

/// The objects to add to the link. `loader/cudart/native/bootstrap.c` expects their symbols.
pub(super) fn objects(runtime: &Runtime, pack: &[u8]) -> Result<[Vec<u8>; 3]> {
    let bootstrap = HostElf::parse(&*runtime.bootstrap).map_err(error::damaged_object)?;
    let target = ObjectTarget {
        format: BinaryFormat::Elf,
        architecture: bootstrap.architecture(),
    };
    let len = (runtime.library.len() as u64).to_le_bytes();
    let library = [
        ("kernpack_link_runtime", &*runtime.library),
        ("kernpack_link_runtime_len", &len),
    ];
    Ok([
        runtime.bootstrap.to_vec(),
        object_file::write(target, None, &library)?,
        object_file::write(target, Some(PACK_SECTION), &[("kernpack_link_pack", pack)])?,
    ])
}

/// The stubs in a linker's output that lead nowhere yet, with their offsets.
pub(super) fn open_stubs(linked: &[u8]) -> impl Iterator<Item = (usize, Stub)> {
    let starts = memmem::find_iter(linked, stub::PREFIX.as_flattened());
    let stubs =
        starts.filter_map(|start| Some((start, Stub::parse(linked[start..].iter().copied())?)));
    stubs.filter(|(_, stub)| stub.distance_to_pack == 0)
}

/// The open stubs as they are to be, unless the output lacks the pack.
///
/// `positions` has the position of each stub's module by its ticket.
pub(super) fn finished_stubs(
    linked: &[u8],
    pack: &[u8],
    positions: &HashMap<u64, u64>,
) -> Option<Vec<(usize, Stub)>> {
    let elf = HostElf::parse(linked).ok()?;
    let address_of = |offset: usize| {
        loads(&elf).find_map(|(address, start, len)| {
            let inside = (offset as u64)
                .checked_sub(start)
                .filter(|&inside| inside < len)?;
            Some(address.wrapping_add(inside))
        })
    };
    let pack = address_of(memmem::find(linked, pack)?)?;
    let finish = |(offset, stub): (usize, Stub)| {
        let module = *positions.get(&stub.module)?;
        let distance_to_pack = pack.wrapping_sub(address_of(offset)?) as i64;
        Some((
            offset,
            Stub {
                module,
                distance_to_pack,
                ..stub
            },
        ))
    };
    Some(open_stubs(linked).filter_map(finish).collect())
}

/// Writes a linker's output with these stubs, which are in the order of their offsets.
pub(super) fn write_with(
    linked: &Blob,
    stubs: &[(usize, Stub)],
    out: &mut impl Write,
) -> io::Result<()> {
    let mut done = 0;
    for &(offset, stub) in stubs {
        linked.slice(done..offset).write_to(out)?;
        out.write_all(&stub.to_bytes())?;
        done = offset + Stub::LEN;
    }
    linked.slice(done..linked.len()).write_to(out)
}
