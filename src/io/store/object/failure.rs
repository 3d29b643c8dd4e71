//! A store's errors, in few words.

use std::error::Error as StdError;
use std::fmt;

use crate::error::{Error, ErrorKind};

#[derive(Debug)]
struct Failure(object_store::Error);

pub(super) fn failure(error: object_store::Error) -> Error {
    Error::from_source(ErrorKind::Io, Failure(error))
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        let element = |name: &str| {
            let (_, rest) = text.split_once(&format!("<{name}>"))?;
            Some(rest.split_once('<')?.0)
        };
        if let (Some(code), Some(message)) = (element("Code"), element("Message")) {
            return write!(f, "the store answered {code}: {message}");
        }
        // The client's message ends before it says why a connection failed.
        let causes = std::iter::successors(self.0.source(), |&cause| cause.source());
        match causes.last().map(ToString::to_string) {
            Some(cause) if !text.contains(&cause) => {
                write!(f, "the store failed: {cause} ({text})")
            }
            _ => write!(f, "the store failed: {text}"),
        }
    }
}

impl StdError for Failure {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.0)
    }
}
