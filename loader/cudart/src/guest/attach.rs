//! Putting the runtime between a cudart and the driver, by changing that cudart in memory.
//!
//! This runs in constructors, so no other thread can load or unload a library meanwhile.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::{io, mem, ptr};

use super::hooks::{self, CUDA_12, DLSYM, DRIVER_FUNCTIONS, Dlsym};
use super::object::{self, Object, Word};
use super::replaced::libc_dlsym;
use super::stand_in::StandIns;
use super::{Address, driver, say, state};

/// Attaches to the file that holds `address`, which has not run any code yet.
pub(super) fn static_cudart(address: usize) {
    object::find_map(|file| file.segment_around(address).map(|_| redirect_dlsym(file)));
}

/// Attaches to every shared cudart in the process that this runtime is not attached to.
pub(super) fn shared_cudarts() {
    let mut attached = Vec::new();
    object::find_map(|file| {
        // Wheels rename their copies, as in `libcudart-1a2b3c4d.so.12`.
        if file.soname()?.to_bytes().starts_with(b"libcudart") {
            attached.extend(redirect_dlsym(file));
        }
        None::<()>
    });
    for (address, old_dlsym) in attached {
        let replacements = replacements(old_dlsym);
        object::find_map(|file| {
            file.segment_around(address)
                .map(|_| replace_pointers(file, &replacements))
        });
    }
}

/// Points a file's import of `dlsym` at this runtime, unless it already leads there.
///
/// Returns an address in the file, and the `dlsym` that the file had.
fn redirect_dlsym(file: Object<'_>) -> Option<(usize, Dlsym)> {
    let mut redirected = None;
    for word in file.import_words(c"dlsym") {
        let (address, libc) = (ptr::from_ref(word).addr(), libc_dlsym as Address);
        // Until a lazy import is first called, it leads to code in its own file.
        let old = Some(word.load(Relaxed)).filter(|old| file.segment_around(old.addr()).is_none());
        let old = old.unwrap_or(libc);
        let is_known = state::with(|state| {
            let is_known = state.attached.contains(&address);
            state.attached.extend((!is_known).then_some(address));
            is_known
        });
        // A known word that leads to the C library is that of a file that was loaded anew. Otherwise it
        // leads to this runtime, perhaps through another version of it.
        if is_known && !is_in_one_file(old, libc) {
            continue;
        }
        // SAFETY: `old` is what the file called as `dlsym`.
        let old_dlsym = unsafe { mem::transmute::<Address, Dlsym>(old) };
        match write(file, word, DLSYM.for_function(old)) {
            Ok(()) => redirected = Some((address, old_dlsym)),
            Err(error) => say(format_args!(
                "packed GPU code will not load, since {} cannot be changed in memory: {error}",
                file.name()
            )),
        }
    }
    redirected
}

/// glibc has several versions of `dlsym`, which need not have one address.
fn is_in_one_file(a: Address, b: Address) -> bool {
    let around_a = object::find_map(|file| file.segment_around(a.addr()));
    around_a.is_some_and(|segment| segment.contains(&b.addr()))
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
