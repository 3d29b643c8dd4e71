//! Appends values that have no parts.

use std::fmt::Display;
use std::io::Write;

use arrow_buffer::i256;
use half::f16;

use super::append::{Appender, misfit};
use super::column::Column;
use super::store::{Layout, Store};
use crate::error::Result;
use crate::pickle::Value;
use crate::python::{Date, Decimal, Uuid};
use crate::unpack::item::{AnyText, Item};
use crate::unpack::report::LossKind;
use crate::unpack::types::{Number, Type, exact_float};

impl<'g> Appender<'_, 'g> {
    #[inline]
    pub(super) fn scalar(&mut self, column: &mut Column, item: Item<'_, 'g>) -> Result<()> {
        let store = &mut column.store;
        let fits = match (&column.target, item) {
            (Type::Utf8, _) => return self.text(column, item),
            (Type::StrBytes, Item::Text(text)) => match text.encode(&mut store.bytes) {
                Some(()) => return store.end_value(store.bytes.len()),
                None => None,
            },
            (Type::Binary, Item::Bytes(bytes)) => return store.push_bytes(bytes),
            (Type::Bool, Item::Bool(value)) => {
                store.push([value.into()]);
                return Ok(());
            }
            _ if let Some(number) = column.number => return self.number(column, number, item),
            (Type::Complex64 | Type::Complex128, Item::Complex(re, im, part)) => {
                store.len += 1;
                let mut parts = column.children.iter_mut().zip([re, im]);
                return parts
                    .try_for_each(|(child, value)| self.scalar(child, Item::Float(value, part)));
            }
            (&Type::Decimal { precision, scale }, _) => {
                let loss = decimal_loss(item, scale);
                self.scratch
                    .losses
                    .extend(loss.map(|loss| (column.id, loss)));
                unscaled(item, precision, scale).map(|value| match store.layout {
                    Layout::Fixed(16) => store.push(value.as_i128().to_ne_bytes()),
                    _ => store.push(value.to_le_bytes()),
                })
            }
            (Type::Uuid, Item::Uuid(value)) => {
                store.push(value.to_be_bytes());
                return Ok(());
            }
            (Type::Date, Item::Date(days)) => {
                store.push(days.to_ne_bytes());
                return Ok(());
            }
            (Type::Time(unit), Item::Time(ticks))
            | (Type::Duration(unit), Item::Duration(ticks)) => {
                ticks.to(*unit).map(|count| store.push(count.to_ne_bytes()))
            }
            (Type::Timestamp { unit, .. }, Item::Timestamp(ticks, zone))
                if column.zones.is_aware() == zone.is_some() =>
            {
                ticks.to(*unit).map(|count| store.push(count.to_ne_bytes()))
            }
            (Type::Enum { class, .. }, Item::Enum(member)) if member.class().is(class) => {
                self.member(column, &member.label(), member.value())
            }
            _ => None,
        };
        fits.ok_or_else(|| misfit(column, &item))
    }

    /// Appends a member of the column's enum, unless the dictionary is full.
    #[inline]
    pub(super) fn member(
        &mut self,
        column: &mut Column,
        name: &str,
        value: Value<'g>,
    ) -> Option<()> {
        let Type::Enum { values, .. } = &column.target else {
            return None;
        };
        let (key, is_recorded) = column.members.key(name, value, values)?;
        if !is_recorded {
            self.lose(column, LossKind::EnumValue);
        }
        column.store.push(key.to_ne_bytes());
        Some(())
    }

    #[inline]
    fn number(&mut self, column: &mut Column, number: Number, item: Item<'_, 'g>) -> Result<()> {
        let store = &mut column.store;
        let loss = match (item, number.range()) {
            (Item::Int(value, _), Some((least, greatest)))
                if (least..=greatest).contains(&value) =>
            {
                store
                    .bytes
                    .extend_from_slice(&value.to_le_bytes()[..number.dtype().width()]);
                store.len += 1;
                return Ok(());
            }
            (Item::Int(value, _), None)
                if exact_float(value)
                    .is_some_and(|value| push_float(store, number, value) == value) =>
            {
                LossKind::IntAsFloat
            }
            (Item::Float(value, _), None) => match push_float(store, number, value) {
                stored if stored == value || value.is_nan() => return Ok(()),
                stored if stored.is_finite() => LossKind::Rounded,
                _ => return Err(misfit(column, &item)),
            },
            _ => return Err(misfit(column, &item)),
        };
        self.lose(column, loss);
        Ok(())
    }

    fn text(&mut self, column: &mut Column, item: Item<'_, 'g>) -> Result<()> {
        match item {
            Item::Text(AnyText::Plain(text)) => column.store.push_bytes(text.as_bytes()),
            Item::Text(AnyText::Formatted(_)) if self.scratch.misfit_is_null => {
                Err(misfit(column, &item))
            }
            Item::Text(text) => self.displayed(
                column,
                text,
                (!text.is_unicode()).then_some(LossKind::Surrogate),
            ),
            _ if self.scratch.misfit_is_null => Err(misfit(column, &item)),
            Item::Global(name) => self.displayed(column, name, Some(LossKind::Code)),
            Item::Decimal(decimal) => self.displayed(column, decimal, None),
            Item::Uuid(uuid) => self.displayed(column, Uuid::from_u128(uuid), None),
            Item::Date(days) if let Some(date) = Date::from_days_since_epoch(days.into()) => {
                self.displayed(column, date, Some(LossKind::Text))
            }
            Item::Enum(member) => self.displayed(column, member.label(), None),
            _ => Err(misfit(column, &item)),
        }
    }

    fn displayed(
        &mut self,
        column: &mut Column,
        text: impl Display,
        loss: Option<LossKind>,
    ) -> Result<()> {
        write!(column.store.bytes, "{text}")?;
        self.scratch
            .losses
            .extend(loss.map(|loss| (column.id, loss)));
        column.store.end_value(column.store.bytes.len())
    }
}

/// Appends `value` as a float of type `number`, and gives what that makes of it.
#[inline]
fn push_float(store: &mut Store, number: Number, value: f64) -> f64 {
    match number {
        Number::Float16 => {
            let narrow = f16::from_f64(value);
            store.push(narrow.to_ne_bytes());
            narrow.into()
        }
        Number::Float32 => {
            store.push((value as f32).to_ne_bytes());
            (value as f32).into()
        }
        _ => {
            store.push(value.to_ne_bytes());
            value
        }
    }
}

/// What a number loses in a decimal column of `scale`, which has no negative zero.
fn decimal_loss(item: Item<'_, '_>, scale: i8) -> Option<LossKind> {
    let Item::Decimal(decimal) = item else {
        return None;
    };
    let parts = decimal.parts()?;
    let is_zero = || {
        parts
            .whole
            .bytes()
            .chain(parts.fraction.bytes())
            .all(|digit| digit == b'0')
    };
    let own_scale = parts.fraction.len() as i64 - parts.exponent;
    (own_scale != i64::from(scale) || (parts.negative && is_zero())).then_some(LossKind::Scale)
}

/// The number times ten to the power `scale`, if that is whole and has at most `precision` digits.
pub(crate) fn unscaled(item: Item<'_, '_>, precision: u8, scale: i8) -> Option<i256> {
    let (digits, exponent) = match item {
        Item::Int(value, _) => (i256::from_i128(value), 0),
        Item::Decimal(decimal) => significand(decimal)?,
        _ => return None,
    };
    if digits == i256::ZERO {
        return Some(digits);
    }
    let ten = i256::from_i128(10);
    let value = digits
        .checked_mul(ten.checked_pow(exponent.checked_add(scale.into())?.try_into().ok()?)?)?;
    (value.checked_abs()? < ten.checked_pow(precision.into())?).then_some(value)
}

/// The digits without trailing zeros, and the power of ten that they are to be multiplied by.
fn significand(decimal: Decimal<'_>) -> Option<(i256, i64)> {
    let parts = decimal.parts()?;
    let digits = || parts.whole.bytes().chain(parts.fraction.bytes());
    let zeros = digits().rev().take_while(|&digit| digit == b'0').count();
    let mut kept = digits().take(parts.whole.len() + parts.fraction.len() - zeros);
    let value = kept.try_fold(i256::ZERO, |value, digit| {
        value
            .checked_mul(i256::from_i128(10))?
            .checked_add(i256::from_i128((digit - b'0').into()))
    })?;
    Some((
        if parts.negative { -value } else { value },
        parts.exponent - parts.fraction.len() as i64 + zeros as i64,
    ))
}
