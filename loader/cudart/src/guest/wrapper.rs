//! The wrapper: the structure through which nvcc's code registers a fatbin, and cudart loads it.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use kernpack_formats::fatbin::WRAPPER_MAGIC;
use kernpack_formats::fatbin::stub::Stub;

use super::decode::{Decoder, Fatbins};
use super::state::OpenPack;
use super::{ID, packs};

/// The version whose last field lists the `-rdc` fatbins that were linked into this one.
const DEVICE_LINKED: u32 = 2;

/// `__fatBinC_Wrapper_t` of `fatbinary_section.h`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: *const u8,
    link_inputs: *const *const u8,
}

/// Real fatbins in the form in which their stubs came. The driver may read them until it unloads them.
pub(super) struct Code {
    wrapper: Option<Wrapper>,
    fatbins: Fatbins,
    _link_inputs: Vec<*const u8>,
    /// Keeps the pack open, so that its next module finds the index read and shared blocks decoded.
    _pack: Arc<OpenPack>,
}

// SAFETY: the pointers lead to static data, or to buffers that this owns and never changes.
unsafe impl Send for Code {}

impl Code {
    pub(super) fn as_ptr(&self) -> *const c_void {
        match &self.wrapper {
            Some(wrapper) => ptr::from_ref(wrapper).cast(),
            None => self.fatbins.own.as_ptr().cast(),
        }
    }
}

/// A failure that has been explained on stderr.
pub(super) struct Reported;

/// The code that `image` stands for, if it is a stub of this runtime or the wrapper of one.
///
/// # Safety
/// `image` must be null, a wrapper as nvcc generates it, a fatbin, a cubin or a PTX string. The byte
/// behind a fatbin without entries must be readable, as it is in a file's section and on the heap.
pub(super) unsafe fn unpack(image: *const c_void) -> Result<Option<Box<Code>>, Reported> {
    // SAFETY: the comparison stops at the first byte that differs from the magic number. A PTX string
    // differs by its NUL at the latest, and every other image is longer. Only a wrapper has that number.
    let wrapper = unsafe {
        let is_wrapper = !image.is_null()
            && bytes_at(image.cast())
                .take(4)
                .eq(WRAPPER_MAGIC.to_le_bytes());
        is_wrapper.then(|| image.cast::<Wrapper>().read_unaligned())
    };
    // SAFETY: the caller promises an image, and a wrapper's pointers lead to fatbins.
    let Some((pack, module)) = (unsafe { stub_at(wrapper.map_or(image.cast(), |w| w.fatbin)) })
    else {
        return Ok(None);
    };
    // SAFETY: the caller promises that a wrapper is nvcc's, and `pack` comes from its stub. That stub's
    // file stays loaded while its own code is being loaded.
    let code = unsafe { decode(wrapper, pack, module) };
    code.map(Some).map_err(|why| {
        packs::explain(pack, &format!("its GPU code cannot be unpacked: {why}"));
        Reported
    })
}

/// # Safety
/// `wrapper` must be as nvcc generates it, and `pack_address` must be that of a stub's pack.
unsafe fn decode(
    mut wrapper: Option<Wrapper>,
    pack_address: usize,
    module: u64,
) -> Result<Box<Code>, String> {
    let linked = wrapper
        .as_mut()
        .filter(|wrapper| wrapper.version == DEVICE_LINKED);
    let list = linked
        .map(|wrapper| &mut wrapper.link_inputs)
        .filter(|list| !list.is_null());
    // SAFETY: nvcc ends the list of link input with a null pointer, and `take_while` reads nothing
    // after it. The other pointers lead to fatbins.
    let (pack, mut link_inputs, stubs) = unsafe {
        let inputs = list
            .iter()
            .flat_map(|list| (0..).map(|index| *list.add(index)));
        let inputs = Vec::from_iter(inputs.take_while(|input| !input.is_null()));
        let stubs = Vec::from_iter(inputs.iter().map(|&input| stub_at(input)));
        (packs::open(pack_address)?, inputs, stubs)
    };
    if stubs
        .iter()
        .flatten()
        .any(|&(other, _)| other != pack_address)
    {
        return Err("its `-rdc` code is partly in another packed file".to_owned());
    }
    let input_modules = Vec::from_iter(stubs.iter().map(|stub| stub.map(|(_, module)| module)));
    let fatbins = Decoder::new(&pack.reader, pack_address)?.fatbins(module, &input_modules)?;
    packs::make_room_after(&pack);

    for (input, decoded) in link_inputs.iter_mut().zip(&fatbins.link_inputs) {
        *input = decoded.as_deref().map_or(*input, <[u8]>::as_ptr);
    }
    link_inputs.push(ptr::null());
    if let Some(list) = list {
        *list = link_inputs.as_ptr();
    }
    Ok(Box::new(Code {
        wrapper: wrapper.map(|wrapper| Wrapper {
            fatbin: fatbins.own.as_ptr(),
            ..wrapper
        }),
        fatbins,
        _link_inputs: link_inputs,
        _pack: pack,
    }))
}

/// The address of a stub's pack and the position of its module, unless `image` is no stub of ours.
///
/// # Safety
/// As for [`unpack`], but `image` must not be a wrapper.
unsafe fn stub_at(image: *const u8) -> Option<(usize, u64)> {
    if image.is_null() {
        return None;
    }
    // SAFETY: `parse` stops at the first byte that differs from a stub, which lies in the header of
    // any image but an empty fatbin. Behind that it reads one byte, which the caller promises.
    let stub = Stub::parse(unsafe { bytes_at(image) }).filter(|stub| stub.runtime == ID)?;
    let pack = image
        .addr()
        .wrapping_add_signed(stub.distance_to_pack as isize);
    Some((pack, stub.module))
}

/// Reads bytes from `start` on, each only when it is asked for.
///
/// # Safety
/// Every byte that is taken from the iterator must be readable.
unsafe fn bytes_at(start: *const u8) -> impl Iterator<Item = u8> {
    // SAFETY: this runs only for a byte that is taken, which the caller promises to be readable.
    (0..).map(move |offset| unsafe { *start.add(offset) })
}
