//! Putting the runtime between a cudart and the driver, by changing that cudart in memory.
//!
//! This runs in constructors, so no other thread can load or unload a library meanwhile.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::{io, mem, ptr};

use kernpack_formats::fatbin::stub::RuntimeId;

use super::hooks::{self, CUDA_12, DLSYM, DRIVER_FUNCTIONS, Dlsym};
use super::object::{self, Object, Word};
use super::replaced::libc_dlsym;
use super::stand_in::StandIns;
use super::{Address, ID, driver, say};

/// A file's import of `dlsym`.
struct Import {
    /// The address of the word through which the file calls it.
    address: usize,
    dlsym: Dlsym,
}

/// Attaches to the file that holds `address`, which has not run any code yet.
pub(super) fn static_cudart(address: usize) {
    let imports = object::find_map(|file| file.segment_around(address).map(|_| imports_of(file)));
    for import in imports.iter().flatten() {
        redirect(import);
    }
}

/// Attaches to every shared cudart in the process that this runtime is not attached to.
pub(super) fn shared_cudarts() {
    let mut imports = Vec::new();
    object::find_map(|file| {
        // Wheels rename their copies, as in `libcudart-1a2b3c4d.so.12`.
        if file.soname()?.to_bytes().starts_with(b"libcudart") {
            imports.extend(imports_of(file));
        }
        None::<()>
    });
    for import in imports.iter().filter(|import| redirect(import)) {
        let replacements = replacements(import.dlsym);
        object::find_map(|file| {
            file.segment_around(import.address)
                .map(|_| replace_pointers(file, &replacements))
        });
    }
}

fn imports_of(file: Object<'_>) -> Vec<Import> {
    let import = |word: &Word| {
        // Until a lazy import is first called, it leads to code in its own file.
        let bound = Some(word.load(Relaxed)).filter(|to| file.segment_around(to.addr()).is_none());
        Import {
            address: ptr::from_ref(word).addr(),
            // SAFETY: this is the function that the file calls as `dlsym`.
            dlsym: bound.map_or(libc_dlsym, |to| unsafe {
                mem::transmute::<Address, Dlsym>(to)
            }),
        }
    };
    Vec::from_iter(file.import_words(c"dlsym").into_iter().map(import))
}

/// Points an import at this runtime, unless it already leads there. Returns whether it has changed.
fn redirect(import: &Import) -> bool {
    if leads_here(import.dlsym) {
        return false;
    }
    let written = object::find_map(|file| {
        file.segment_around(import.address)?;
        let mut words = file.import_words(c"dlsym").into_iter();
        let word = words.find(|word| ptr::from_ref(*word).addr() == import.address)?;
        let written = write(file, word, DLSYM.for_function(import.dlsym as Address));
        if let Err(error) = &written {
            say(format_args!(
                "packed GPU code will not load, since {} cannot be changed in memory: {error}",
                file.name()
            ));
        }
        written.ok()
    });
    written.is_some()
}

/// Whether a call of this `dlsym` passes through this runtime, perhaps behind another version of it.
///
/// Only asking tells, since a cudart may have been unloaded, and loaded again at the same address.
fn leads_here(dlsym: Dlsym) -> bool {
    let mut name = [0; size_of::<RuntimeId>() + 1];
    name[..ID.len()].copy_from_slice(&ID);
    // SAFETY: the program's handle is always there and stays open, and the name ends in a NUL.
    unsafe {
        let program = libc::dlopen(ptr::null(), libc::RTLD_LAZY);
        let answer = dlsym(program, name.as_ptr().cast());
        // The program must not find an error of ours.
        libc::dlerror();
        !answer.is_null()
    }
}

/// Changes a word of a file. If its page is read-only, it is so again afterwards.
fn write(file: Object<'_>, word: &Word, value: Address) -> io::Result<()> {
    // SAFETY: `sysconf` has no preconditions.
    let page_len = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page = ptr::from_ref(word).addr() / page_len * page_len;
    let is_read_only = file.relro_pages(page_len).contains(&page);
    // SAFETY: the page holds data of a loaded file, and stays readable throughout.
    let protect = |access| match is_read_only
        && unsafe { libc::mprotect(page as Address, page_len, access) } != 0
    {
        true => Err(io::Error::last_os_error()),
        false => Ok(()),
    };
    protect(libc::PROT_READ | libc::PROT_WRITE)?;
    word.store(value, Release);
    protect(libc::PROT_READ)
}

/// The driver's functions that a cudart with this `dlsym` may have found already, with their stand-ins.
///
/// There are none if the process has not opened the driver, and this does not open it.
fn replacements(dlsym: Dlsym) -> Vec<(Address, &'static StandIns)> {
    type GetProcAddress =
        unsafe extern "C" fn(*const c_char, &mut Address, c_int, u64, &mut c_int) -> c_int;
    let mut found = Vec::new();
    // SAFETY: each name ends in a NUL, and the handle is used only while it is open. `GetProcAddress`
    // is the signature that `cuda.h` declares for `cuGetProcAddress_v2`.
    unsafe {
        let library = libc::dlopen(
            c"libcuda.so.1".as_ptr(),
            libc::RTLD_LAZY | libc::RTLD_NOLOAD,
        );
        if !library.is_null() {
            driver::remember(library);
            found.extend(DRIVER_FUNCTIONS.map(|(name, all)| (dlsym(library, name.as_ptr()), all)));
            // cudart asks `cuGetProcAddress` for itself. Under a profiler, it gets another function.
            let mut finder = dlsym(library, c"cuGetProcAddress_v2".as_ptr());
            for _ in 0..2 {
                let Some(find) = mem::transmute::<Address, Option<GetProcAddress>>(finder) else {
                    break;
                };
                for (name, _) in DRIVER_FUNCTIONS {
                    let mut function = ptr::null_mut();
                    find(name.as_ptr(), &mut function, CUDA_12, 0, &mut 0);
                    found.extend(hooks::found_as(name, CUDA_12).map(|all| (function, all)));
                    if name == c"cuGetProcAddress" {
                        finder = function;
                    }
                }
            }
            libc::dlclose(library);
        }
        // The program must not find an error of ours.
        libc::dlerror();
    }
    found.retain(|(function, _)| !function.is_null());
    found
}

/// Replaces the pointers to the driver's functions that a cudart keeps in its variables.
fn replace_pointers(file: Object<'_>, replacements: &[(Address, &StandIns)]) {
    for word in file
        .writable_words()
        .take_while(|_| !replacements.is_empty())
    {
        let value = word.load(Relaxed);
        if let Some((_, stand_ins)) = replacements.iter().find(|(real, _)| *real == value) {
            // cudart fills these words at run time, so their pages are writable.
            _ = write(file, word, stand_ins.for_function(value));
        }
    }
}
