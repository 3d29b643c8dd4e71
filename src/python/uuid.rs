//! `uuid.UUID`.

use std::fmt;

use crate::pickle::{Kind, Value};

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

    /// From the state `{"int": n}`, which may also have `is_safe`.
    #[inline]
    pub(super) fn from_state(state: Value<'_>) -> Option<Self> {
        let state = state.as_dict()?;
        if state.len() > 2 || (state.len() == 2 && state.get("is_safe").is_none()) {
            return None;
        }
        match state.get("int")?.kind() {
            Kind::Int(small) => small.try_into().ok().map(Self),
            Kind::BigInt(big) => big.to_u128().map(Self),
            _ => None,
        }
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |shift: u32, bits: u32| self.0 >> shift & ((1 << bits) - 1);
        let (a, b, c, d, e) = (
            field(96, 32),
            field(80, 16),
            field(64, 16),
            field(48, 16),
            field(0, 48),
        );
        write!(f, "{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}")
    }
}
