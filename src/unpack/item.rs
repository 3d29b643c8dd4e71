//! One value as unpacking sees it. Inference and filling both start from an [`Item`], so they
//! cannot disagree about what a value is.

use super::block::Block;
use super::types::{Number, Unit};
use crate::pickle::{Text, Value};
use crate::python::{
    Decimal, Enum, Image, Instance, Mapping, Name, Path, Sequence, TimeZone, View,
};
use crate::tensor::{DType, Record, Scalar, TimeStep, TimeUnit, Utf32};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// Python's and numpy's values of one meaning fall together here.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Null,
    Bool(bool),
    /// With its numpy type, if it has one.
    Int(i128, Option<Number>),
    Float(f64, Number),
    /// With the type of each part.
    Complex(f64, f64, Number),
    Text(AnyText<'a>),
    Bytes(&'a [u8]),
    Global(&'a Name<'a>),
    Timestamp(Ticks, Option<TimeZone<'a>>),
    Date(i32),
    Time(Ticks),
    Duration(Ticks),
    Decimal(Decimal<'a>),
    Uuid(u128),
    Fraction(i64, i64),
    Enum(&'a Enum<'a>),
    Sequence(Sequence<'a>),
    Mapping(Mapping<'a>),
    Instance(&'a Instance<'a>),
    /// An element of a structured array.
    Record(Record<'a>),
    /// An array of rank 1 or more.
    Array(Block<'a>),
    Image(&'a Image<'a>),
    /// What no Arrow type holds exactly, with a description.
    Other(&'static str),
}

/// A count of nanoseconds, and the unit that its type has.
#[derive(Clone, Copy)]
pub(super) struct Ticks {
    pub(super) micros: i128,
    /// Below 1000.
    pub(super) nanos: u16,
    pub(super) unit: Unit,
}

impl Ticks {
    fn from_nanos(nanos: i128, unit: Unit) -> Self {
        Self {
            micros: nanos.div_euclid(1000),
            nanos: nanos.rem_euclid(1000) as u16,
            unit,
        }
    }

    /// The coarsest unit that holds the value.
    #[inline]
    pub(super) fn needs(self) -> Unit {
        if self.nanos == 0 {
            self.unit.min(Unit::Us)
        } else {
            Unit::Ns
        }
    }

    /// The count in `unit`, if it is whole and fits.
    #[inline]
    pub(super) fn to(self, unit: Unit) -> Option<i64> {
        let micros = i64::try_from(self.micros).ok();
        let whole = |per: i128| {
            (self.nanos == 0 && self.micros % per == 0)
                .then(|| (self.micros / per).try_into().ok())?
        };
        match unit {
            Unit::Us => micros.filter(|_| self.nanos == 0),
            Unit::Ns => (i128::from(micros?) * 1000 + i128::from(self.nanos))
                .try_into()
                .ok(),
            Unit::Ms => whole(1_000),
            Unit::S => whole(1_000_000),
        }
    }
}

/// Anything that unpacks as text.
#[derive(Clone, Copy)]
pub(super) enum AnyText<'a> {
    Plain(&'a str),
    Surrogates(Text<'a>),
    Utf32(Utf32<'a>),
    Path(Path<'a>),
}

impl AnyText<'_> {
    /// Whether UTF-8 holds the text as it is.
    pub(super) fn is_unicode(self) -> bool {
        match self {
            Self::Plain(_) | Self::Path(_) => true,
            Self::Surrogates(_) => false,
            Self::Utf32(text) => text
                .code_points()
                .all(|point| char::from_u32(point).is_some()),
        }
    }

    /// Appends what Python's `encode("utf-8", "surrogatepass")` gives. `None` if the text holds a
    /// number that is no code point.
    pub(super) fn encode(self, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Plain(text) => out.extend_from_slice(text.as_bytes()),
            Self::Surrogates(text) => out.extend_from_slice(text.as_bytes()),
            Self::Path(path) => out.extend_from_slice(path.to_string().as_bytes()),
            Self::Utf32(text) => {
                for point in text.code_points() {
                    match char::from_u32(point) {
                        Some(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
                        None if point > u32::from(char::MAX) => return None,
                        None => out.extend([
                            0xed,
                            0x80 | (point >> 6 & 0x3f) as u8,
                            0x80 | (point & 0x3f) as u8,
                        ]),
                    }
                }
            }
        }
        Some(())
    }
}

impl std::fmt::Display for AnyText<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Plain(text) => f.write_str(text),
            Self::Surrogates(text) => f.write_str(&text.to_string_lossy()),
            Self::Utf32(text) => text.fmt(f),
            Self::Path(path) => path.fmt(f),
        }
    }
}

/// A value of the graph, or a part of an array, which is not one.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Value(Value<'a>),
    Item(Item<'a>),
}

impl<'a> Item<'a> {
    /// What a value with this view unpacks as.
    #[inline(always)]
    pub(super) fn of(view: &'a View<'a>) -> Self {
        match view {
            View::None | View::Missing(_) => Self::Null,
            View::Bool(value) => Self::Bool(*value),
            View::Int(value) => Self::Int((*value).into(), None),
            View::BigInt(big) => big
                .to_i128()
                .map_or(Self::Other("an int of over 128 bits"), |value| {
                    Self::Int(value, None)
                }),
            View::Float(value) => Self::Float(*value, Number::Float64),
            View::Complex(re, im) => Self::Complex(*re, *im, Number::Float64),
            View::Str(text) => Self::Text(AnyText::Plain(text)),
            View::SurrogateStr(text) => Self::Text(AnyText::Surrogates(*text)),
            View::Path(path) => Self::Text(AnyText::Path(*path)),
            View::Bytes(bytes) => Self::Bytes(bytes),
            View::Sequence(sequence) => Self::Sequence(*sequence),
            View::Mapping(mapping) => Self::Mapping(*mapping),
            View::DateTime(moment) => {
                let nanos = (moment.time().nanosecond() % 1000) as u16;
                let ticks = Ticks {
                    micros: moment.micros_since_epoch().into(),
                    nanos,
                    unit: Unit::Us,
                };
                Self::Timestamp(ticks, moment.time().zone())
            }
            View::Date(date) => Self::Date(date.days_since_epoch()),
            View::Time(time) if time.zone().is_some() => Self::Other("a time with a zone"),
            View::Time(time) => Self::Time(Ticks::from_nanos(
                time.nanos_since_midnight().into(),
                Unit::Us,
            )),
            View::TimeDelta(delta) => Self::Duration(Ticks::from_nanos(delta.as_nanos(), Unit::Us)),
            View::Decimal(decimal) => Self::Decimal(*decimal),
            View::Fraction(fraction) => fraction
                .to_i64s()
                .map_or(Self::Other("a Fraction of over 64 bits"), |(n, d)| {
                    Self::Fraction(n, d)
                }),
            View::Uuid(uuid) => Self::Uuid(uuid.as_u128()),
            View::Enum(member) => Self::Enum(member),
            View::Scalar(tensor) => Self::of_block(Block::of_tensor(tensor)),
            View::Array(array) => Block::of_array(array)
                .map_or(Self::Other("a masked structured array"), Self::of_block),
            View::Image(image) => Self::Image(image),
            View::Global(name) => Self::Global(name),
            View::Instance(instance) => Self::Instance(instance),
        }
    }

    /// An array, or the plain value of one that has no axes.
    #[inline]
    fn of_block(block: Block<'a>) -> Self {
        match block.part() {
            Part::Item(item) => item,
            Part::Value(_) => Self::Other("an object array of rank 0"),
        }
    }

    /// An element of a tensor of `dtype`.
    pub(super) fn of_scalar(scalar: Scalar<'a>, dtype: &DType) -> Self {
        let too_fine = Self::Other("a numpy time in a unit that Arrow lacks");
        match scalar {
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::Int(value) => Self::Int(value.into(), Number::of(dtype)),
            Scalar::UInt(value) => Self::Int(value.into(), Number::of(dtype)),
            Scalar::Float(value) => {
                Self::Float(value, Number::of(dtype).unwrap_or(Number::Float64))
            }
            Scalar::Complex(re, im) if *dtype == DType::Complex128 => {
                Self::Complex(re, im, Number::Float64)
            }
            Scalar::Complex(re, im) => Self::Complex(re, im, Number::Float32),
            Scalar::Text(text) => Self::Text(AnyText::Utf32(text)),
            Scalar::Bytes(bytes) => Self::Bytes(bytes),
            Scalar::DateTime(None, _) | Scalar::TimeDelta(None, _) => Self::Null,
            Scalar::DateTime(Some(count), step) => match step.epoch_nanos(count) {
                Some(nanos) if step.unit() <= TimeUnit::Day => (nanos / NANOS_PER_DAY)
                    .try_into()
                    .map_or(too_fine, Self::Date),
                Some(nanos) => Self::Timestamp(Ticks::from_nanos(nanos, unit_of(step)), None),
                None => too_fine,
            },
            Scalar::TimeDelta(Some(count), step) => {
                step.duration_nanos(count).map_or(too_fine, |nanos| {
                    Self::Duration(Ticks::from_nanos(nanos, unit_of(step)))
                })
            }
            Scalar::Record(record) => Self::Record(record),
        }
    }

    /// What this is, for an error message.
    pub(super) fn describe(&self) -> String {
        let kind = match self {
            Self::Null => "None",
            Self::Bool(_) => "a bool",
            Self::Int(value, _) => return format!("the int {value}"),
            Self::Float(value, _) => return format!("the float {value:?}"),
            Self::Complex(..) => "a complex",
            Self::Text(AnyText::Path(_)) => "a path",
            Self::Text(_) => "a str",
            Self::Bytes(_) => "bytes",
            Self::Global(_) => "a class or function",
            Self::Timestamp(_, None) => "a naive datetime",
            Self::Timestamp(..) => "an aware datetime",
            Self::Date(_) => "a date",
            Self::Time(_) => "a time",
            Self::Duration(_) => "a timedelta",
            Self::Decimal(decimal) => return format!("the Decimal {:.50}", decimal.as_str()),
            Self::Uuid(_) => "a UUID",
            Self::Fraction(..) => "a Fraction",
            Self::Enum(member) => {
                return format!("a member of {:.200}", member.class().to_string());
            }
            Self::Sequence(sequence) => {
                return format!("a sequence of {} items", sequence.items().len());
            }
            Self::Mapping(_) => "a dict",
            Self::Instance(instance) => {
                return format!("an instance of {:.200}", instance.class().to_string());
            }
            Self::Record(_) => "a numpy record",
            Self::Array(block) => return format!("an array of shape {:?}", block.shape()),
            Self::Image(_) => "an image",
            Self::Other(what) => what,
        };
        kind.to_owned()
    }
}

/// Parquet has no unit coarser than milliseconds.
fn unit_of(step: TimeStep) -> Unit {
    match step.unit() {
        unit if unit <= TimeUnit::Millisecond => Unit::Ms,
        TimeUnit::Microsecond => Unit::Us,
        _ => Unit::Ns,
    }
}
