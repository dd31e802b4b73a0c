//! The one error type. Its kind says whose fault it is.

use std::fmt;

/// A result with kfuse's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The graph is malformed, its types or shapes clash, or it is beyond a limit.
    InvalidGraph,
    /// The tensors or sizes of a call do not fit the graph.
    InvalidInput,
    /// A gather met an index outside its axis.
    IndexOutOfRange,
    /// Another thread stopped the call.
    Interrupted,
    /// The graph or the model is valid, but needs what kfuse or the device lacks.
    Unsupported,
    /// The machine has no OpenCL device at all.
    NoDevice,
    /// The device that was asked for is not there, or its driver failed.
    Device,
    /// A file could not be read or written, or is malformed.
    File,
    /// The host or the device has too little memory.
    OutOfMemory,
    /// A bug in kfuse.
    Internal,
}

/// A place in a graph's text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
}

/// A line ends with LF, CRLF or CR.
#[doc(hidden)]
impl Location {
    /// The place of a byte offset.
    pub fn in_text(text: &str, offset: usize) -> Location {
        let (before, line) = lines(&text[..offset]).enumerate().last().unwrap_or_default();
        Location { line: before + 1, column: line.chars().count() + 1 }
    }

    /// Its line of the text, and its byte offset in that.
    pub fn line_in<'a>(&self, text: &'a str) -> (&'a str, usize) {
        let line = lines(text).nth(self.line - 1).unwrap_or_default();
        (line, line.char_indices().nth(self.column - 1).map_or(line.len(), |(offset, _)| offset))
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split("\r\n").flat_map(|part| part.split(['\n', '\r']))
}

/// What went wrong, in a message that names the cause. Go by its [kind](Error::kind): the wording
/// may change.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
}

impl Error {
    /// An error with no location.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, message: message.into(), location: None }))
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message, without the location.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the graph the fault is, if it is in one place.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    pub(crate) fn graph(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::InvalidGraph, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::InvalidInput, message)
    }

    /// With the function that it arose in before its message.
    pub(crate) fn within(mut self, function: &str) -> Error {
        self.0.message = format!("{function}: {}", self.0.message);
        self
    }

    /// Places it at a byte offset of a graph's text.
    pub(crate) fn at(mut self, text: &str, offset: usize) -> Error {
        self.0.location = Some(Location::in_text(text, offset));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Location { line, column }) = self.location() {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(self.message())
    }
}

// `unwrap` and `main` show this form, so it keeps the message readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
