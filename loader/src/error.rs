//! The crate's one error type.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use kernpack_formats as formats;
use kernpack_formats::error::Cause;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a pack could not be opened or a module not be loaded.
///
/// The message says what was found, what was needed and what to do, and may span several lines.
/// `Debug` shows the same text, so that `unwrap` and `main` print something readable.
/// Where the system or another library failed, `source()` gives its error.
#[derive(Clone)]
pub struct Error(Box<Details>);

/// An error is one pointer, since the code that moves and drops a larger one would be at every `?`.
#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    driver_code: Option<u32>,
    cause: Option<Cause>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No NVIDIA driver library was found.
    NoDriver,
    /// The library that was found is the toolkit's stub, which is only for linking.
    StubDriver,
    /// The driver cannot start, sees no GPU, or does not see the one asked for.
    NoGpu,
    /// Only PTX fits, and the driver's JIT compiler library is missing.
    NoJitLibrary,
    /// No image of the module fits the platform, or every image that fits was refused.
    NoImage,
    /// The pack is cut off or changed, or is not a pack.
    Damaged,
    /// The pack needs a newer release of this crate, or is past a limit.
    Unsupported,
    /// The pack's digest is not the pinned one.
    WrongDigest,
    /// No module, kernel or variable has that name, or several have it.
    NotFound,
    /// A GPU's or driver's name, or another argument, is not valid.
    InvalidArgument,
    /// The pack's file could not be read.
    Io,
    /// The driver, or the closure of [`Pack::load_with`](crate::Pack::load_with), failed for
    /// another reason, such as lack of memory.
    Driver,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            driver_code: None,
            cause: None,
        }))
    }

    pub(crate) fn from_format(error: formats::Error) -> Self {
        let kind = match error.kind() {
            formats::ErrorKind::Damaged => ErrorKind::Damaged,
            formats::ErrorKind::Unsupported | formats::ErrorKind::Limit => ErrorKind::Unsupported,
            formats::ErrorKind::Usage => ErrorKind::InvalidArgument,
            formats::ErrorKind::Io => ErrorKind::Io,
        };
        let mut converted = Self::new(kind, error.to_string());
        converted.0.cause = error.into_cause();
        converted
    }

    /// The error for a pack's file that cannot be opened or read.
    pub(crate) fn from_io(error: io::Error, path: &Path) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
            .caused_by(error)
            .within(path.display())
    }

    /// Keeps the underlying error for `source()`. The message must already say what it says.
    pub(crate) fn caused_by(
        mut self,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.0.cause = Some(Arc::new(cause));
        self
    }

    pub(crate) fn with_driver_code(mut self, driver_code: Option<u32>) -> Self {
        self.0.driver_code = driver_code;
        self
    }

    /// Puts the place where the error was met in front of its message.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Names the pack's file in the message, if the pack has one.
    pub(crate) fn in_file(self, path: Option<&Path>) -> Self {
        match path {
            Some(path) => self.within(path.display()),
            None => self,
        }
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether this machine has no NVIDIA GPU to use, so that a program may fall back to the CPU.
    pub fn is_no_gpu(&self) -> bool {
        matches!(
            self.0.kind,
            ErrorKind::NoDriver | ErrorKind::StubDriver | ErrorKind::NoGpu
        )
    }

    /// The `CUresult` behind this error, if the driver returned one.
    pub fn driver_code(&self) -> Option<u32> {
        self.0.driver_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.cause.as_deref()?)
    }
}

// An error never changes once it is made, so a panic cannot leave it half updated.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}
