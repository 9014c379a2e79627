//! The crate's one error type.

use std::path::Path;
use std::{fmt, io};

use kernpack_formats as formats;

use crate::text::printable;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an input could not be read or a pack not be written.
///
/// The message names the file and the cause, and may span several lines. `Debug` shows the same
/// text, so that `unwrap` in a build script prints something readable.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, such as a GPU's name, makes no sense.
    InvalidArgument,
    /// A file could not be read or written.
    Io,
    /// An input holds no GPU code.
    NoGpuCode,
    /// An input is cut off or changed.
    Damaged,
    /// An input needs a newer release of this crate.
    Unsupported,
    /// An input is past a documented limit.
    Limit,
    /// Two inputs claim the same place in a module.
    Conflict,
    /// This machine's GPUs were asked for, and the driver failed or has none.
    Driver,
    /// There is something to compile, and no compiler was found.
    NoCompiler,
    /// A compiler failed, or none builds a target.
    Compile,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// For the command's own complaints about its arguments.
    #[doc(hidden)]
    pub fn usage(message: impl Into<String>) -> Self {
        Self::invalid(message)
    }

    pub(crate) fn damaged(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn io(path: &Path, error: io::Error) -> Self {
        Self::from(error).within(path.display())
    }

    /// Says where the error was met.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        let message = format!("{}: {}", printable(&place.to_string()), self.message);
        Self { message, ..self }
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}

impl From<kernpack::Error> for Error {
    fn from(error: kernpack::Error) -> Self {
        let kind = match error.kind() {
            kernpack::ErrorKind::Damaged => ErrorKind::Damaged,
            kernpack::ErrorKind::Unsupported => ErrorKind::Unsupported,
            kernpack::ErrorKind::InvalidArgument => ErrorKind::InvalidArgument,
            kernpack::ErrorKind::Io => ErrorKind::Io,
            _ => ErrorKind::Driver,
        };
        Self::new(kind, error.to_string())
    }
}

#[doc(hidden)]
impl From<formats::Error> for Error {
    fn from(error: formats::Error) -> Self {
        let kind = match error.kind() {
            formats::ErrorKind::Damaged => ErrorKind::Damaged,
            formats::ErrorKind::Unsupported => ErrorKind::Unsupported,
            formats::ErrorKind::Limit => ErrorKind::Limit,
            formats::ErrorKind::Usage => ErrorKind::InvalidArgument,
            formats::ErrorKind::Io => ErrorKind::Io,
        };
        Self::new(kind, error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
