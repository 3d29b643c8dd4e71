//! What is known about numbers and times, and the narrowest type that holds them all exactly.

use arrow_schema::DECIMAL128_MAX_PRECISION;
use serde::{Deserialize, Serialize};

use crate::python::{Decimal, TimeZone};
use crate::unpack::item::Ticks;
use crate::unpack::types::{Number, Type, Unit, exact_float};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Numbers {
    /// A bit for each `Number`. Python's `int` has none, so that it can pick its own width.
    types: u16,
    python_int: bool,
    /// The range of the ints, stretched to hold 0.
    least: i128,
    greatest: i128,
    /// Whether some int is not exactly a float.
    inexact: bool,
}

impl Numbers {
    #[inline]
    pub(crate) fn note_int(&mut self, value: i128, number: Option<Number>) {
        match number {
            Some(number) => self.types |= 1 << number as u16,
            None => self.python_int = true,
        }
        self.least = self.least.min(value);
        self.greatest = self.greatest.max(value);
        self.inexact |=
            value.unsigned_abs() >> f64::MANTISSA_DIGITS != 0 && exact_float(value).is_none();
    }

    /// Notes every value that `number` can have.
    #[inline]
    pub(crate) fn note_type(&mut self, number: Number) {
        self.types |= 1 << number as u16;
        if let Some((least, greatest)) = number.range() {
            self.note_int(least, Some(number));
            self.note_int(greatest, Some(number));
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.types |= other.types;
        self.python_int |= other.python_int;
        self.least = self.least.min(other.least);
        self.greatest = self.greatest.max(other.greatest);
        self.inexact |= other.inexact;
    }

    /// The greatest int, or 0.
    pub(crate) fn greatest(&self) -> i128 {
        self.greatest
    }

    pub(crate) fn has_floats(&self) -> bool {
        self.types >= 1 << Number::Float16 as u16
    }

    /// Whether `number` holds each of the ints exactly.
    pub(super) fn fits(&self, number: Number) -> bool {
        let (least, greatest) = match number {
            Number::Float16 => (-1 << 11, 1 << 11),
            Number::Float32 => (-1 << 24, 1 << 24),
            _ if let Some(range) = number.range() => range,
            _ => return !self.inexact,
        };
        least <= self.least && self.greatest <= greatest
    }

    /// The most digits in an int.
    pub(super) fn digits(&self) -> u8 {
        let magnitude = self.least.unsigned_abs().max(self.greatest.unsigned_abs());
        magnitude
            .checked_ilog10()
            .map_or(1, |power| power as u8 + 1)
    }

    pub(crate) fn choose(&self) -> Type {
        let seen = |number: &Number| self.types & 1 << *number as u16 != 0;
        let has_ints = self.python_int
            || Number::all()
                .filter(seen)
                .any(|number| number.range().is_some());
        let widest = Number::all().rfind(seen);
        if self.has_floats() {
            return match widest {
                Some(widest) if !has_ints => widest.to_type(),
                _ if self.inexact => Type::Json,
                _ => Type::Float64,
            };
        }
        let narrowest = match widest {
            Some(only) if !self.python_int && self.types.is_power_of_two() => only,
            Some(widest) if !self.python_int => widest.min(Number::Int64),
            _ => Number::Int64,
        };
        match Number::all()
            .filter(|&number| number >= narrowest && number.range().is_some())
            .find(|&number| self.fits(number))
        {
            Some(number) => number.to_type(),
            None if self.digits() <= DECIMAL128_MAX_PRECISION => Type::Decimal {
                precision: DECIMAL128_MAX_PRECISION,
                scale: 0,
            },
            None => Type::Json,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Times {
    /// The finest unit among the values' types.
    declared: Unit,
    /// The coarsest unit that loses nothing.
    needed: Unit,
    /// The finest unit in which all values fit 64 bits.
    fits: Unit,
}

impl Times {
    #[inline]
    pub(crate) fn of(ticks: Ticks) -> Self {
        let within = |limit: i128| ticks.micros.abs() < limit;
        let fits = match i128::from(i64::MAX) {
            most if within(most / 1000) => Unit::Ns,
            _ if ticks.to(Unit::Ns).is_some() => Unit::Ns,
            most if within(most) => Unit::Us,
            most if within(most * 1000) => Unit::Ms,
            _ => Unit::S,
        };
        Self {
            declared: ticks.unit,
            needed: ticks.needs(),
            fits,
        }
    }

    #[inline]
    pub(crate) fn merge(&mut self, other: Self) {
        self.declared = self.declared.max(other.declared);
        self.needed = self.needed.max(other.needed);
        self.fits = self.fits.min(other.fits);
    }

    pub(crate) fn choose(&self) -> Option<Unit> {
        (self.needed <= self.fits).then(|| self.declared.clamp(self.needed, self.fits))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Zones {
    Naive,
    Fixed(i32),
    Named(String),
    Various,
}

impl Zones {
    pub(crate) fn of(zone: Option<TimeZone<'_>>) -> Self {
        match zone {
            None => Self::Naive,
            Some(TimeZone::Fixed { seconds, .. }) => Self::Fixed(seconds),
            Some(TimeZone::Named("UTC")) => Self::Fixed(0),
            Some(TimeZone::Named(name)) => Self::Named(name.to_owned()),
        }
    }

    /// The zones of a timestamp column in a plan.
    pub(crate) fn of_column(zone: Option<&str>) -> Self {
        let offset = |text: &str| {
            let (hours, minutes) = text.get(1..)?.split_once(':')?;
            let number = |digits: &str| digits.parse::<u8>().ok().map(i32::from);
            let seconds = number(hours)? * 3600 + number(minutes)? * 60;
            Some(if text.starts_with('-') {
                -seconds
            } else {
                seconds
            })
        };
        zone.and_then(offset)
            .map_or_else(|| Self::of(zone.map(TimeZone::Named)), Self::Fixed)
    }

    /// Whether noting `zone` would change nothing.
    #[inline]
    pub(crate) fn covers(&self, zone: Option<TimeZone<'_>>) -> bool {
        match (self, zone) {
            (Self::Naive, None)
            | (Self::Various, Some(_))
            | (Self::Fixed(0), Some(TimeZone::Named("UTC"))) => true,
            (Self::Fixed(ours), Some(TimeZone::Fixed { seconds, .. })) => *ours == seconds,
            (Self::Named(ours), Some(TimeZone::Named(name))) => ours == name,
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn is_aware(&self) -> bool {
        *self != Self::Naive
    }

    /// Polars refuses a file with any other offset.
    pub(crate) fn is_portable_offset(seconds: i32) -> bool {
        seconds % 3600 == 0 && (-12..=14).contains(&(seconds / 3600))
    }

    pub(crate) fn merge(&mut self, other: Self) {
        if *self != other {
            *self = Self::Various;
        }
    }

    pub(crate) fn choose(&self) -> Option<String> {
        Some(match *self {
            Self::Naive => return None,
            Self::Named(ref name) => name.clone(),
            Self::Fixed(seconds) if seconds != 0 && Self::is_portable_offset(seconds) => {
                TimeZone::Fixed {
                    seconds,
                    label: None,
                }
                .to_string()
            }
            Self::Fixed(_) | Self::Various => "UTC".to_owned(),
        })
    }
}

/// The most digits before and after the point. A NaN or an infinity has endlessly many.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Decimals {
    whole: u64,
    scale: u64,
}

impl Decimals {
    pub(crate) fn of(decimal: Decimal<'_>) -> Self {
        let Some(parts) = decimal.parts() else {
            return Self {
                whole: u64::MAX,
                scale: 0,
            };
        };
        let digits = parts.whole.bytes().chain(parts.fraction.bytes());
        let significant = digits.skip_while(|&digit| digit == b'0').count() as i64;
        let scale = parts.fraction.len() as i64 - parts.exponent;
        let whole = if significant == 0 {
            0
        } else {
            significant - scale
        };
        Self {
            whole: whole.max(0) as u64,
            scale: scale.max(0) as u64,
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
    }

    /// Text past 38 digits: Polars refuses `Decimal256`, and DuckDB rounds it to a float.
    pub(crate) fn choose(&self) -> Type {
        match self.whole.saturating_add(self.scale) <= DECIMAL128_MAX_PRECISION.into() {
            true => Type::Decimal {
                precision: (self.whole + self.scale).max(1) as u8,
                scale: self.scale as i8,
            },
            false => Type::Utf8,
        }
    }
}
