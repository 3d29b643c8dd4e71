//! Integers outside the range of `i64`.

use std::fmt;

use crate::error::Result;
use crate::limits::{Budget, Limits};

/// A Python `int` that does not fit in an `i64`.
///
/// [`Value::to_decimal`](super::Value::to_decimal) gives its digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BigInt<'g>(pub(super) &'g [u8]);

impl<'g> BigInt<'g> {
    /// The shortest two's complement form, least significant byte first.
    pub fn as_le_bytes(&self) -> &'g [u8] {
        self.0
    }

    /// Whether it is below zero.
    pub fn is_negative(&self) -> bool {
        is_negative(self.0)
    }

    /// The value, if it fits.
    #[inline]
    pub fn to_i128(&self) -> Option<i128> {
        sign_extend(self.0).map(i128::from_le_bytes)
    }

    /// The value, if it fits.
    #[inline]
    pub fn to_u128(&self) -> Option<u128> {
        match self.0.split_first_chunk() {
            _ if self.is_negative() => None,
            Some((low, [] | [0])) => Some(u128::from_le_bytes(*low)),
            _ => sign_extend(self.0).map(u128::from_le_bytes),
        }
    }

    /// What converting to decimal costs, in bytes of budget.
    pub(crate) fn decimal_cost(self) -> u64 {
        let len = self.0.len() as u64;
        len.saturating_mul(3 + len / 256)
    }

    /// The decimal digits. The time is paid for from `budget`, as it is more than linear.
    pub(crate) fn to_decimal(self, limits: &Limits, budget: &mut Budget) -> Result<String> {
        let len = self.0.len();
        // A lower bound first, to refuse before converting: a byte is worth over 2.4 digits.
        limits.check_int_digits(len.saturating_sub(2) / 5 * 12)?;
        budget.spend(self.decimal_cost())?;
        let text = num_bigint::BigInt::from_signed_bytes_le(self.0).to_string();
        limits.check_int_digits(text.len() - usize::from(self.is_negative()))?;
        Ok(text)
    }
}

impl fmt::Debug for BigInt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            ..=512 => write!(f, "{}", num_bigint::BigInt::from_signed_bytes_le(self.0)),
            len => write!(f, "<int of {len} bytes>"),
        }
    }
}

#[inline]
fn is_negative(le_bytes: &[u8]) -> bool {
    le_bytes.last().is_some_and(|&top| top >= 0x80)
}

/// Two's complement bytes widened to `N`, if they are no more than that.
#[inline]
pub(crate) fn sign_extend<const N: usize>(le_bytes: &[u8]) -> Option<[u8; N]> {
    let mut wide = [if is_negative(le_bytes) { 0xff } else { 0 }; N];
    wide.get_mut(..le_bytes.len())?.copy_from_slice(le_bytes);
    Some(wide)
}

/// Two's complement bytes without those that only repeat the sign.
pub(super) fn trim(mut le_bytes: &[u8]) -> &[u8] {
    while let [.., 0x00..=0x7f, 0x00] | [.., 0x80..=0xff, 0xff] = le_bytes {
        le_bytes = &le_bytes[..le_bytes.len() - 1];
    }
    le_bytes
}

/// The two's complement bytes of decimal text with an optional sign.
pub(crate) fn parse_decimal(text: &[u8], limits: &Limits) -> Result<Vec<u8>> {
    let digits = match text {
        [b'-' | b'+', digits @ ..] => digits,
        digits => digits,
    };
    if !digits.iter().all(u8::is_ascii_digit) {
        return Err(super::text::not_a_number(text));
    }
    limits.check_int_digits(digits.len())?;
    let number = num_bigint::BigInt::parse_bytes(text, 10);
    Ok(number
        .ok_or_else(|| super::text::not_a_number(text))?
        .to_signed_bytes_le())
}
