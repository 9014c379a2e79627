//! The ELF files that are loaded in this process, as they are in memory.

use std::ffi::{CStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::slice;
use std::sync::atomic::AtomicPtr;

use libc::{Elf64_Phdr, Elf64_Sym, PF_W, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_SONAME: u64 = 14;
const DT_JMPREL: u64 = 23;

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: u64,
    info: u64,
    _addend: i64,
}

/// A word of a loaded file that other threads may read at any time.
pub(super) type Word = AtomicPtr<c_void>;

/// A loaded file.
#[derive(Clone, Copy)]
pub(super) struct Object<'a> {
    /// What is added to the file's addresses.
    base: usize,
    path: &'a CStr,
    segments: &'a [Elf64_Phdr],
}

/// Calls `visit` with each loaded file until it breaks. No file is unloaded meanwhile.
///
/// `visit` must not call `dlopen` or `dlsym`, which take their locks in the opposite order.
pub(super) fn find_map<T>(mut visit: impl FnMut(Object<'_>) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(Object<'_>) -> ControlFlow<()>;
    unsafe extern "C" fn callback(info: *mut dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: `dl_iterate_phdr` describes a loaded file in `info`, and passes on the `Step` below.
        unsafe {
            let info = &*info;
            let object = Object {
                base: info.dlpi_addr as usize,
                path: CStr::from_ptr(info.dlpi_name),
                segments: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            };
            (*step.cast::<Step<'_>>())(object).is_break().into()
        }
    }
    let mut found = None;
    let mut step: Step<'_> = &mut |object| {
        found = visit(object);
        found
            .as_ref()
            .map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
    };
    // SAFETY: `callback` gets the `Step` that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut step).cast()) };
    found
}

impl<'a> Object<'a> {
    /// What messages call it.
    pub(super) fn name(&self) -> String {
        match self.path.is_empty() {
            true => "this program".to_owned(),
            false => self.path.to_string_lossy().into_owned(),
        }
    }

    fn segments_of(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        let segments = self.segments.iter();
        segments
            .filter(move |segment| segment.p_type == kind)
            .map(|segment| {
                let start = self.base + segment.p_vaddr as usize;
                (start..start + segment.p_memsz as usize, segment.p_flags)
            })
    }

    /// The addresses of the segment that holds `address`, if one of this file's does.
    pub(super) fn segment_around(&self, address: usize) -> Option<Range<usize>> {
        let mut ranges = self.segments_of(PT_LOAD).map(|(range, _)| range);
        ranges.find(|range| range.contains(&address))
    }

    /// The pages that the dynamic loader made read-only once it had filled them in.
    pub(super) fn relro_pages(&self, page_len: usize) -> Range<usize> {
        let range = self.segments_of(PT_GNU_RELRO).next().unwrap_or_default().0;
        range.start / page_len * page_len..range.end / page_len * page_len
    }

    /// Every word of the file's variables.
    pub(super) fn writable_words(&self) -> impl Iterator<Item = &'a Word> {
        let writable = self
            .segments_of(PT_LOAD)
            .filter(|(_, flags)| flags & PF_W != 0);
        writable.flat_map(|(range, _)| {
            let start = range.start.next_multiple_of(size_of::<Word>());
            let count = range.end.saturating_sub(start) / size_of::<Word>();
            // SAFETY: the words are aligned, and lie in a segment of a file that stays loaded for `'a`.
            unsafe { slice::from_raw_parts(start as *const Word, count) }
        })
    }

    fn dynamic_value(&self, tag: u64) -> Option<usize> {
        let (range, _) = self.segments_of(PT_DYNAMIC).next()?;
        // SAFETY: the dynamic segment is an aligned list of tags and values in a loaded segment.
        let entries = unsafe {
            slice::from_raw_parts(
                range.start as *const [u64; 2],
                range.len() / size_of::<[u64; 2]>(),
            )
        };
        let mut entries = entries.iter().take_while(|[tag, _]| *tag != 0);
        Some(entries.find(|entry| entry[0] == tag)?[1] as usize)
    }

    /// Where a table is. glibc has added the base to such entries, unless they are read-only.
    fn table(&self, tag: u64) -> Option<usize> {
        let value = self.dynamic_value(tag)?;
        let mut addresses = [value, value.wrapping_add(self.base)].into_iter();
        addresses.find(|&address| self.segment_around(address).is_some())
    }

    /// # Safety
    /// `offset` must be one that the file itself gives for a string of its dynamic table.
    unsafe fn string(&self, offset: usize) -> Option<&'a CStr> {
        // SAFETY: the dynamic loader relies on the same offsets, and on the NUL after each string.
        Some(unsafe { CStr::from_ptr((self.table(DT_STRTAB)? + offset) as *const _) })
    }

    pub(super) fn soname(&self) -> Option<&'a CStr> {
        // SAFETY: the offset is the file's own.
        unsafe { self.string(self.dynamic_value(DT_SONAME)?) }
    }

    /// The words in which the file keeps the address of a function that it imports.
    pub(super) fn import_words(&self, function: &CStr) -> Vec<&'a Word> {
        let (Some(symbols), mut words) = (self.table(DT_SYMTAB), Vec::new()) else {
            return Vec::new();
        };
        for (table, len) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let Some((table, len)) = self.table(table).zip(self.dynamic_value(len)) else {
                continue;
            };
            // SAFETY: these are the tables that the dynamic loader has relocated the file with. So each
            // relocation names a symbol of the file, and one for a function names an aligned word.
            unsafe {
                let count = len / size_of::<Relocation>();
                for relocation in slice::from_raw_parts(table as *const Relocation, count) {
                    let index = (relocation.info >> 32) as usize;
                    let symbol = &*(symbols as *const Elf64_Sym).add(index);
                    if index != 0 && self.string(symbol.st_name as usize) == Some(function) {
                        words.push(&*((self.base + relocation.offset as usize) as *const Word));
                    }
                }
            }
        }
        words
    }
}
