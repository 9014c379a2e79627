//! The error of every parser and codec in this crate.

use std::fmt;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of another library that led to one of ours. It is shared, so that errors can be cloned.
pub type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// What is wrong, from the outermost place to the cause: `entry 3: payload is cut off`.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

/// An error is one pointer, since the code that moves and drops a larger one would be at every `?`.
#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The bytes are cut off, changed, or not of the expected format.
    Damaged,
    /// The bytes use a version or feature that this release lacks.
    Unsupported,
    /// The input is past a documented limit.
    Limit,
    /// An argument makes no sense, such as the name of a GPU that does not exist.
    Usage,
    /// The caller's source or sink failed.
    Io,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            cause: None,
        }))
    }

    pub fn damaged(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Keeps the underlying error for `source()`. The message must make sense without it,
    /// since most callers print the message alone.
    #[must_use]
    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.cause = Some(Arc::new(cause));
        self
    }

    /// The underlying error, for an error type that replaces this one.
    pub fn into_cause(self) -> Option<Cause> {
        self.0.cause
    }

    /// Puts `place` before the message, to say where the error was met.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }
}

/// Errors are compared by kind and message, since a cause cannot be compared.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.0.kind, &self.0.message) == (other.0.kind, &other.0.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.cause.as_deref()?)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string()).caused_by(error)
    }
}
