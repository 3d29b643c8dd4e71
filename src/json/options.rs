//! What a caller chooses about the JSON that is written.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// How a [`Writer`](super::Writer) writes values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub(super) array_mode: Option<ArrayMode>,
    pub(super) tagged: bool,
}

impl Options {
    /// The plain form, with each array in a mode that holds it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes every array in `mode`. An array that the mode cannot hold is then an error. The
    /// tagged form has one way to write arrays, and ignores this.
    pub fn with_array_mode(mut self, mode: ArrayMode) -> Self {
        self.array_mode = Some(mode);
        self
    }

    /// Chooses the tagged form, which reads back as an equal Python object, over the plain one.
    pub fn with_tagged(mut self, tagged: bool) -> Self {
        self.tagged = tagged;
        self
    }
}

/// A JSON form of an array. It parses from and displays as its name in the Python package muutils.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArrayMode {
    /// `list`: nested lists, without shape or dtype.
    List,
    /// `array_list_meta`: nested lists, with shape and dtype.
    ListMeta,
    /// `array_hex_meta`: the bytes as hex, with shape and dtype.
    HexMeta,
    /// `array_b64_meta`: the bytes as base64, with shape and dtype.
    Base64Meta,
    /// `zero_dim`: the one element of a 0-d array, with its dtype.
    ZeroDim,
    /// `external`: a reference to a member of a ZANJ archive. It cannot stand in plain JSON.
    External,
}

impl ArrayMode {
    const ALL: [Self; 6] = [
        Self::List,
        Self::ListMeta,
        Self::HexMeta,
        Self::Base64Meta,
        Self::ZeroDim,
        Self::External,
    ];

    pub(super) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::List => "list",
            Self::ListMeta => "array_list_meta",
            Self::HexMeta => "array_hex_meta",
            Self::Base64Meta => "array_b64_meta",
            Self::ZeroDim => "zero_dim",
            Self::External => "external",
        }
    }

    pub(super) fn is_raw(self) -> bool {
        matches!(self, Self::HexMeta | Self::Base64Meta)
    }
}

impl fmt::Display for ArrayMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for ArrayMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::from_name(name).ok_or_else(|| {
            Error::invalid_argument(format_args!(
                "unknown array mode {name:?}; expected one of {}",
                Self::ALL.map(Self::name).join(", ")
            ))
        })
    }
}
