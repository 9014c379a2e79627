//! The binding to NVIDIA's driver, in layers: raw symbols in [`sys`], the library and its devices
//! here, and the types that own a context or loaded code in their own files.
//!
//! Every entry point is reached through a [`Driver`], which keeps the library open and so keeps the
//! entry point valid. The `SAFETY` comment of each call therefore only covers its arguments.

#![expect(unsafe_code, reason = "this module is the boundary to the driver")]

mod code;
mod context;
mod search;
mod start_failure;
mod sys;

pub(crate) use code::{CubinForm, Function, LoadedCode};
pub(crate) use context::Context;
pub(crate) use sys::result;

use std::ffi::{CStr, c_int};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fmt, ptr};

use libloading::Library;

use self::search::{OVERRIDE_VARIABLE, USUAL_PLACES};
use self::sys::CuResult;
use crate::{ComputeCapability, Error, ErrorKind, Result, Version};

/// The first CUDA version whose driver implements `cuLibraryLoadData`.
const FIRST_WITH_LIBRARIES: Version = Version::new(12, 0);

/// NVIDIA's driver library, which is opened once and stays open.
///
/// The loader looks for `libcuda.so.1` on the usual search path and then in WSL's folder, or for
/// `nvcuda.dll` on Windows. Set `KERNPACK_LIBCUDA` to name another file. Setuid and setgid programs
/// ignore that variable.
pub struct Driver {
    core: sys::Core,
    primary_state: Option<sys::PrimaryState>,
    libraries: Option<sys::Libraries>,
    version: Version,
    path: PathBuf,
    _library: Library,
}

/// A `CUdevice`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeviceId(c_int);

impl Driver {
    /// Finds the driver. This does not start it, and is quick.
    ///
    /// # Errors
    /// [`ErrorKind::NoDriver`] or [`ErrorKind::StubDriver`].
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        DRIVER
            .get_or_init(Self::find)
            .as_ref()
            .map_err(Error::clone)
    }

    /// The CUDA version that the driver implements, such as 12.8.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The name or path under which the library was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn find() -> Result<Self> {
        if let Some(path) = search::override_path() {
            // SAFETY: the user names this library as the driver. The program has no privileges that
            // this user lacks, so the user could as well have loaded it with `LD_PRELOAD`.
            return unsafe { Self::open(path) }.map_err(|error| error.within(OVERRIDE_VARIABLE));
        }
        // SAFETY: these names belong to NVIDIA's driver, which any program may load.
        let open = |place: &str| unsafe { Self::open(place.into()) };
        // If no place has it, the error about the first is the one that helps.
        open(USUAL_PLACES[0]).or_else(|error| {
            let mut others = USUAL_PLACES[1..].iter();
            others.find_map(|place| open(place).ok()).ok_or(error)
        })
    }

    /// Opens a library and looks up the driver's entry points in it.
    ///
    /// # Safety
    /// This runs the library's initialisers. It must be safe to load, and any `cu…` functions that
    /// it exports must be those that `cuda.h` declares.
    unsafe fn open(path: PathBuf) -> Result<Self> {
        let missing = |cause: String| {
            Error::new(
                ErrorKind::NoDriver,
                format!("no NVIDIA driver was found: {cause}"),
            )
        };
        // SAFETY: the caller promises that the library is safe to load.
        let library = unsafe { Library::new(path.as_os_str()) }.map_err(|error| {
            let cause = std::error::Error::source(&error)
                .unwrap_or(&error)
                .to_string();
            // `dlerror` names the file, and Windows does not.
            missing(match cfg!(unix) {
                true => cause,
                false => format!("{}: {cause}", path.display()),
            })
            .caused_by(error)
        })?;
        let core = sys::Core::find(&library)
            .map_err(|symbol| missing(format!("{} lacks `{symbol}`", path.display())))?;
        let mut driver = Self {
            core,
            primary_state: sys::PrimaryState::find(&library).ok(),
            libraries: sys::Libraries::find(&library).ok(),
            version: Version::new(0, 0),
            path,
            _library: library,
        };
        let mut number = 0;
        // SAFETY: `number` is a writable integer, and this call is allowed before `cuInit`.
        driver.check("cuDriverGetVersion", unsafe {
            (driver.core.driver_version)(&mut number)
        })?;
        driver.version = Version::new((number / 1000) as u16, (number % 1000 / 10) as u16);
        if driver.version < FIRST_WITH_LIBRARIES {
            driver.libraries = None;
        }
        Ok(driver)
    }

    /// Starts the driver if it has not started yet, and counts its GPUs.
    pub(crate) fn start(&self) -> Result<usize> {
        let mut count = 0;
        // SAFETY: `cuInit` requires the flags 0.
        match unsafe { (self.core.init)(0) } {
            code @ (result::SUCCESS | result::STUB_LIBRARY | result::NO_DEVICE) => {
                self.check("cuInit", code)?
            }
            code => return Err(start_failure::error(code, || self.describe(code))),
        }
        // SAFETY: `count` is a writable integer.
        self.check("cuDeviceGetCount", unsafe {
            (self.core.device_count)(&mut count)
        })?;
        usize::try_from(count)
            .ok()
            .filter(|&count| count > 0)
            .ok_or_else(|| self.error("cuDeviceGetCount", result::NO_DEVICE))
    }

    pub(crate) fn device(&self, ordinal: usize) -> Result<DeviceId> {
        let count = self.start()?;
        if ordinal >= count {
            return Err(Error::new(
                ErrorKind::NoGpu,
                format!("there is no GPU {ordinal}: the driver sees {count}, counted from 0"),
            ));
        }
        let mut device = 0;
        // SAFETY: `device` is a writable integer, and the ordinal was checked against the count.
        self.check("cuDeviceGet", unsafe {
            (self.core.device_get)(&mut device, ordinal as c_int)
        })?;
        Ok(DeviceId(device))
    }

    pub(crate) fn device_name(&self, device: DeviceId) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes at most the given length, which is that of `name`.
        self.check("cuDeviceGetName", unsafe {
            (self.core.device_name)(name.as_mut_ptr().cast(), name.len() as c_int, device.0)
        })?;
        Ok(text_of(&name))
    }

    pub(crate) fn capability(&self, device: DeviceId) -> Result<ComputeCapability> {
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: `value` is a writable integer. The driver itself checks the other arguments.
            self.check("cuDeviceGetAttribute", unsafe {
                (self.core.device_attribute)(&mut value, attribute, device.0)
            })
            .map(|()| value as u16)
        };
        Ok(ComputeCapability::new(
            attribute(sys::ATTRIBUTE_CAPABILITY_MAJOR)?,
            attribute(sys::ATTRIBUTE_CAPABILITY_MINOR)?,
        ))
    }

    fn check(&self, call: &str, code: CuResult) -> Result<()> {
        if code == result::SUCCESS {
            Ok(())
        } else {
            Err(self.error(call, code))
        }
    }

    fn error(&self, call: &str, code: CuResult) -> Error {
        let error = match code {
            result::STUB_LIBRARY => Error::new(
                ErrorKind::StubDriver,
                format!(
                    "{} is the CUDA toolkit's stub, not a driver: take its `stubs` folder off the library path",
                    self.path.display()
                ),
            ),
            result::NO_DEVICE => {
                let hint = env::var("CUDA_VISIBLE_DEVICES")
                    .map(|list| format!(" (CUDA_VISIBLE_DEVICES is {list:?})"));
                Error::new(
                    ErrorKind::NoGpu,
                    format!("the NVIDIA driver sees no GPU{}", hint.unwrap_or_default()),
                )
            }
            _ => Error::new(
                ErrorKind::Driver,
                format!("{call} failed with {}", self.describe(code)),
            ),
        };
        error.with_driver_code(Some(code))
    }

    /// A result in words, such as `error 209 (CUDA_ERROR_NO_BINARY_FOR_GPU)`.
    fn describe(&self, code: CuResult) -> String {
        let mut name = ptr::null();
        // SAFETY: `name` is writable. It is read only if the call succeeded and set it, and then it
        // points to a NUL-terminated string that lives as long as the library.
        let name = unsafe {
            ((self.core.error_name)(code, &mut name) == result::SUCCESS && !name.is_null())
                .then(|| CStr::from_ptr(name))
        };
        name.map_or_else(
            || format!("error {code}"),
            |name| format!("error {code} ({})", name.to_string_lossy()),
        )
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver")
            .field("path", &self.path)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}

/// The text that the driver wrote into a buffer.
fn text_of(buffer: &[u8]) -> String {
    String::from_utf8_lossy(kernpack_formats::bytes::until_nul(buffer))
        .trim()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn a_missing_library_gives_the_dynamic_loaders_error_as_its_source() {
        // SAFETY: no library has this name, so nothing is loaded.
        let error = unsafe { Driver::open("no-such-library".into()) }.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoDriver);
        assert!(error.source().unwrap().is::<libloading::Error>());
    }
}
