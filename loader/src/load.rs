//! Trying a module's candidates in turn.

use std::fmt;
use std::time::{Duration, Instant};

use kernpack_formats::elf::Elf;

use crate::driver::result;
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
    /// This image will not do; the next candidate is tried.
    pub fn refused(reason: impl fmt::Display) -> Self {
        Self {
            scope: Scope::ThisImage,
            message: reason.to_string(),
            driver_code: None,
        }
    }

    /// No other image would do either, as when memory has run out; the load ends.
    pub fn fatal(reason: impl fmt::Display) -> Self {
        Self {
            scope: Scope::Everything,
            ..Self::refused(reason)
        }
    }

    /// Judges a `CUresult` as [`Pack::load`] does: 200, 209, 218 and 222 refuse this image, 221 and
    /// 223 all PTX, and any other is fatal.
    pub fn from_cuda(code: u32, reason: impl fmt::Display) -> Self {
        let scope = match code {
            result::INVALID_IMAGE
            | result::NO_BINARY_FOR_GPU
            | result::INVALID_PTX
            | result::UNSUPPORTED_PTX_VERSION => Scope::ThisImage,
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

    /// How long the driver took over it: for PTX, to compile it or to find it in its cache.
    pub fn load_time(&self) -> Duration {
        self.load_time
    }

    /// The candidates before it, with the driver's errors.
    pub fn refused(&self) -> &[PassedOver] {
        &self.refused
    }
}

/// `sm_90 cubin`, or `compute_80 PTX, compiled in 1.7 s`; then a line for each refused image.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.image)?;
        if self.image.kind() == ImageKind::PTX {
            match self.load_time.as_millis() {
                millis @ ..1000 => write!(f, ", compiled in {millis} ms")?,
                millis => write!(
                    f,
                    ", compiled in {}.{} s",
                    millis / 1000,
                    millis % 1000 / 100
                )?,
            }
        }
        self.refused.iter().try_for_each(|refused| {
            write!(f, "\n  {}", refused.to_string().replace('\n', "\n    "))
        })
    }
}

impl Pack {
    /// Hands the bytes of each candidate, best first, to `load` until it accepts one.
    ///
    /// This is how to get another library's module type, or to load through HIP, OpenCL or OptiX.
    /// PTX comes with a NUL at its end, and its [options](Image::jit_options) are the caller's to
    /// apply. An ELF image's extents have been checked.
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
        let selection = self.select(module, platform)?;
        let (mut refused, mut last_code, mut jit_failure) = (Vec::new(), None, None);
        for image in selection.candidates() {
            if jit_failure.is_some() && image.kind() == ImageKind::PTX {
                refused.push(PassedOver::tried(
                    image,
                    "was not tried, since the driver compiles no PTX".to_owned(),
                ));
                continue;
            }
            let bytes = loadable_bytes(image)?;
            let start = Instant::now();
            let Rejection {
                scope,
                message,
                driver_code,
            } = match load(image, &bytes) {
                Ok(loaded) => {
                    return Ok((
                        loaded,
                        Origin {
                            image: image.clone(),
                            load_time: start.elapsed(),
                            refused,
                        },
                    ));
                }
                Err(rejection) => rejection,
            };
            match scope {
                Scope::ThisImage => {}
                Scope::AllPtx => jit_failure = driver_code,
                Scope::Everything => {
                    let message = format!(
                        "loading the {image} of module `{module}` on {platform} failed: {message}"
                    );
                    return Err(
                        Error::new(ErrorKind::Driver, message).with_driver_code(driver_code)
                    );
                }
            }
            last_code = driver_code;
            refused.push(PassedOver::tried(image, format!("was refused: {message}")));
        }
        Err(selection
            .failure(
                &refused,
                jit_failure == Some(result::JIT_COMPILER_NOT_FOUND),
            )
            .with_driver_code(last_code))
    }
}

/// The image in a form that is safe to give to an API that takes no length.
fn loadable_bytes(image: &Image) -> Result<Vec<u8>> {
    let mut bytes = image.to_bytes()?;
    match image.kind() {
        ImageKind::PTX if bytes.last() != Some(&0) => bytes.push(0),
        ImageKind::CUBIN | ImageKind::HSACO => {
            _ = Elf::parse(&bytes).map_err(|error| image.error(error))?
        }
        _ => {}
    }
    Ok(bytes)
}
