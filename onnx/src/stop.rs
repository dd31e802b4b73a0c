//! How the import of a node ends early.

use kfuse_ir::{Dim, Error, ErrorKind};

/// Why a node gave no values.
pub enum Stop {
    Fault(Error),
    /// The two must be one expression, and involve sizes.
    NeedsEqual(Dim, Dim),
    /// No one graph is right for all values of the sizes.
    NeedsSizes,
}

pub type Step<T> = Result<T, Stop>;

pub fn invalid<T>(message: impl Into<String>) -> Step<T> {
    Err(Stop::Fault(Error::new(ErrorKind::InvalidGraph, message)))
}

pub fn unsupported<T>(what: impl std::fmt::Display) -> Step<T> {
    Err(Stop::Fault(Error::new(ErrorKind::Unsupported, format!("{what} is unsupported"))))
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Fault(error)
    }
}
