//! Asking the driver that cudart has opened which GPUs there are.

use std::env;
use std::ffi::{CStr, c_int};
use std::mem::transmute;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use kernpack_formats::Version;
use kernpack_formats::select::{Jit, Platform};
use kernpack_formats::target::ComputeCapability;

use super::Address;
use super::replaced::libc_dlsym;

const NAMES: [&CStr; 4] = [
    c"cuDriverGetVersion",
    c"cuDeviceGetCount",
    c"cuDeviceGet",
    c"cuDeviceGetAttribute",
];
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;

/// The functions of [`NAMES`], or null until the driver has been seen.
static FUNCTIONS: [AtomicPtr<std::ffi::c_void>; 4] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; 4];

/// Looks up the functions that [`platforms`] needs, if `library` has them.
///
/// This is done ahead of time, because `dlsym` takes the dynamic loader's lock. During a load, cudart
/// holds a lock of its own, which a constructor that has the dynamic loader's lock may be waiting for.
///
/// # Safety
/// `library` must be an open handle.
pub(super) unsafe fn remember(library: Address) {
    for (name, function) in NAMES.iter().zip(&FUNCTIONS) {
        // SAFETY: the caller promises that the handle is open, and the name ends in a NUL.
        let found = unsafe { libc_dlsym(library, name.as_ptr()) };
        if !found.is_null() {
            function.store(found, Release);
        }
    }
}

/// One platform for each kind of GPU that the process sees, or the reason why the driver does not say.
pub(super) fn platforms() -> Result<Vec<Platform>, String> {
    type Get = extern "C" fn(&mut c_int) -> c_int;
    type GetDevice = extern "C" fn(&mut c_int, c_int) -> c_int;
    type GetAttribute = extern "C" fn(&mut c_int, c_int, c_int) -> c_int;
    let functions = FUNCTIONS.each_ref().map(|function| function.load(Acquire));
    if functions.iter().any(|function| function.is_null()) {
        return Err("the driver lacks the functions that list its GPUs".to_owned());
    }
    // SAFETY: none is null, and these are the signatures that `cuda.h` declares for `NAMES`. The
    // driver is still open, since its caller is about to load code with it.
    let (get_version, get_count, get_device, get_attribute) = unsafe {
        (
            transmute::<Address, Get>(functions[0]),
            transmute::<Address, Get>(functions[1]),
            transmute::<Address, GetDevice>(functions[2]),
            transmute::<Address, GetAttribute>(functions[3]),
        )
    };

    let version = ask(&|value| get_version(value))?;
    let cuda = Version::new((version / 1000) as u16, (version % 1000 / 10) as u16);
    let jit = Jit::from_variables(|name| env::var_os(name));
    let (mut gpus, mut platforms) = (Vec::new(), Vec::new());
    for ordinal in 0..ask(&|value| get_count(value))? {
        let device = ask(&|value| get_device(value, ordinal))?;
        let major = ask(&|value| get_attribute(value, COMPUTE_CAPABILITY_MAJOR, device))?;
        let minor = ask(&|value| get_attribute(value, COMPUTE_CAPABILITY_MINOR, device))?;
        let gpu = ComputeCapability::new(major as _, minor as _);
        if !gpus.contains(&gpu) {
            gpus.push(gpu);
            platforms.push(Platform::detected(gpu, cuda).with_jit(jit));
        }
    }
    Ok(platforms)
}

/// The value that a call to the driver writes.
fn ask(call: &dyn Fn(&mut c_int) -> c_int) -> Result<c_int, String> {
    let mut value = 0;
    match call(&mut value) {
        0 => Ok(value),
        error => Err(format!("the driver does not list its GPUs (error {error})")),
    }
}
