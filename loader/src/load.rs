//! Trying a module's candidates in turn.

use std::fmt;
use std::time::{Duration, Instant};

use crate::driver::result;
use crate::loadable::Loadable;
use crate::{Error, ErrorKind, Image, ImageKind, Pack, PassedOver, Platform, Result};

/// Why the closure of [`Pack::load_with`] did not accept an image.
#[derive(Clone, Debug)]
pub struct Rejection {
    scope: Scope,
    message: String,
    driver_code: Option<u32>,
}

/// What a [`Rejection`] rules out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    ThisImage,
    AllPtx,
    Everything,
}

impl Rejection {
    /// Refuses this image, so that the next candidate is tried.
    pub fn refused(reason: impl fmt::Display) -> Self {
        Self {
            scope: Scope::ThisImage,
            message: reason.to_string(),
            driver_code: None,
        }
    }

    /// Ends the load, because no other image would do better, as when memory has run out.
    pub fn fatal(reason: impl fmt::Display) -> Self {
        Self {
            scope: Scope::Everything,
            ..Self::refused(reason)
        }
    }

    /// Treats a `CUresult` as [`Pack::load`] does. The codes 200, 209, 218, 222, 225, 227, 300, 302
    /// and 303 refuse this image, 221 and 223 refuse all PTX, and any other code is fatal.
    pub fn from_cuda(code: u32, reason: impl fmt::Display) -> Self {
        let scope = match code {
            result::INVALID_IMAGE
            | result::NO_BINARY_FOR_GPU
            | result::INVALID_PTX
            | result::UNSUPPORTED_PTX_VERSION
            | result::UNSUPPORTED_DEVSIDE_SYNC
            | result::INSUFFICIENT_LOADER_VERSION
            | result::INVALID_SOURCE
            | result::SHARED_OBJECT_SYMBOL_NOT_FOUND
            | result::SHARED_OBJECT_INIT_FAILED => Scope::ThisImage,
            result::JIT_COMPILER_NOT_FOUND | result::JIT_COMPILATION_DISABLED => Scope::AllPtx,
            _ => Scope::Everything,
        };
        Self {
            scope,
            message: reason.to_string(),
            driver_code: Some(code),
        }
    }
}

/// Which image a load ended with, and which better ones were refused on the way.
#[derive(Clone, Debug)]
pub struct Origin {
    image: Image,
    load_time: Duration,
    refused: Vec<PassedOver>,
}

impl Origin {
    /// The image that was loaded, with its metadata.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// How long the driver took to load the image. For PTX and Tile IR, this includes compiling it
    /// or finding it in the driver's cache.
    pub fn load_time(&self) -> Duration {
        self.load_time
    }

    /// The better candidates that were refused, with the driver's errors.
    pub fn refused(&self) -> &[PassedOver] {
        &self.refused
    }
}

/// `sm_90 cubin`, or `compute_80 PTX, compiled in 1.7 s`; then a line for each refused image.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.image)?;
        if matches!(self.image.kind(), ImageKind::PTX | ImageKind::TILE_IR) {
            match u32::try_from(self.load_time.as_millis()).unwrap_or(u32::MAX) {
                millis @ ..1000 => write!(f, ", compiled in {millis} ms")?,
                millis => {
                    let tenths = millis / 100;
                    write!(f, ", compiled in {}.{} s", tenths / 10, tenths % 10)?;
                }
            }
        }
        self.refused.iter().try_for_each(|refused| {
            write!(f, "\n  {}", refused.to_string().replace('\n', "\n    "))
        })
    }
}

impl Pack {
    /// Starts decoding the best image of a module on another thread, for the next load to use.
    ///
    /// Call it for each module between [`Device::open`](crate::Device::open) and whatever makes the
    /// context: the driver takes about 100 ms for that, while the CPU idles. [`Pack::load`] does
    /// this by itself for the first module.
    ///
    /// This is only a hint. It does nothing if no image fits, or if 64 images or 256 MiB are
    /// already waiting to be loaded.
    ///
    /// # Errors
    /// Only [`ErrorKind::NotFound`]. Damage is reported by the load.
    pub fn prefetch(&self, module: &str, platform: &Platform) -> Result<()> {
        if let Some(best) = self.select(module, platform)?.candidates().first() {
            self.prefetcher.start(&self.storage, best.index);
        }
        Ok(())
    }

    /// Hands the bytes of each candidate, best first, to `load` until it accepts one.
    ///
    /// Use this to get another library's module type, or to load through HIP, OpenCL or OptiX.
    /// The bytes suit an API that takes no length: PTX ends in a NUL, and every section of an ELF
    /// image lies inside them. The closure must apply PTX's [options](Image::jit_options) itself.
    /// [`Image::symbols`] finds the symbols that other libraries know kernels by.
    ///
    /// ```
    /// use kernpack::{Pack, Platform, Rejection};
    /// # fn hip_module_load_data(_: &[u8]) -> Result<usize, String> { Ok(0) }
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/packs/default.kpk");
    ///
    /// let pack = Pack::open(path)?;
    /// let platform = Platform::named("gfx942:sramecc+:xnack-", None)?;
    /// let (module, origin) = pack.load_with("saxpy", &platform, |_image, bytes| {
    ///     hip_module_load_data(bytes).map_err(Rejection::refused)
    /// })?;
    /// assert_eq!(origin.to_string(), "gfx942 code object");
    /// # Ok::<(), kernpack::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::NoImage`] if nothing fits or all is refused, [`ErrorKind::Driver`] after a
    /// [fatal](Rejection::fatal) answer, [`ErrorKind::Damaged`] if a candidate does not decode.
    pub fn load_with<T>(
        &self,
        module: &str,
        platform: &Platform,
        mut load: impl FnMut(&Image, &[u8]) -> Result<T, Rejection>,
    ) -> Result<(T, Origin)> {
        self.try_candidates(module, platform, |image, loadable| {
            load(image, loadable.bytes())
        })
    }

    /// Does the work of [`load_with`](Self::load_with). Its closure gets the proof that each image
    /// was checked.
    pub(crate) fn try_candidates<T>(
        &self,
        module: &str,
        platform: &Platform,
        mut load: impl FnMut(&Image, &Loadable<'_>) -> Result<T, Rejection>,
    ) -> Result<(T, Origin)> {
        let selection = self.select(module, platform)?;
        let mut refused = Vec::new();
        let mut last_code = None;
        // The driver's code, once it has said that it compiles no PTX at all.
        let mut jit_failure = None;
        for image in selection.candidates() {
            if jit_failure.is_some() && image.kind() == ImageKind::PTX {
                let reason = "was not tried, since the driver compiles no PTX";
                refused.push(PassedOver::candidate(image, reason.to_owned()));
                continue;
            }
            let loadable = image.to_loadable()?;
            let start = Instant::now();
            let rejection = match load(image, &loadable) {
                Ok(loaded) => {
                    let origin = Origin {
                        image: image.clone(),
                        load_time: start.elapsed(),
                        refused,
                    };
                    return Ok((loaded, origin));
                }
                Err(rejection) => rejection,
            };
            last_code = rejection.driver_code;
            match rejection.scope {
                Scope::ThisImage => {}
                Scope::AllPtx => jit_failure = last_code,
                Scope::Everything => {
                    let message = format!(
                        "loading the {image} of module `{module}` on {platform} failed: {}",
                        rejection.message
                    );
                    return Err(Error::new(ErrorKind::Driver, message).with_driver_code(last_code));
                }
            }
            let reason = format!("was refused: {}", rejection.message);
            refused.push(PassedOver::candidate(image, reason));
        }
        let error = match jit_failure {
            Some(result::JIT_COMPILER_NOT_FOUND) => selection.no_jit_library_error(&refused),
            _ => selection.no_image_error(&refused),
        };
        Err(error.with_driver_code(last_code))
    }
}
