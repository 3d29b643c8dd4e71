//! `uuid.UUID`.

use std::fmt;

use super::{Entry, Form};
use crate::pickle::Kind;
use crate::python::reduction::Reduction;
use crate::python::{Data, Leaf};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("uuid", "UUID").allowed_as(Form::Instance).read_by(from_state),
];

/// The state is `{"int": n}`, and may also have `is_safe`.
fn from_state<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let state = call.object.state()?.as_dict().filter(|_| call.is_bare())?;
    if state.len() > 2 || (state.len() == 2 && state.get("is_safe").is_none()) {
        return None;
    }
    let int = match state.get("int")?.kind() {
        Kind::Int(small) => small.try_into().ok()?,
        Kind::BigInt(big) => big.to_u128()?,
        _ => return None,
    };
    Some(Leaf::Uuid(Uuid(int)).into())
}

/// `uuid.UUID`. It displays in the usual hyphenated form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uuid(u128);

impl Uuid {
    /// The UUID whose `int` is `value`.
    pub fn from_u128(value: u128) -> Self {
        Self(value)
    }

    /// Python's `int`. Its big-endian bytes are Python's `bytes`.
    #[inline]
    pub fn as_u128(&self) -> u128 {
        self.0
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        uuid::Uuid::from_u128(self.0).fmt(f)
    }
}
