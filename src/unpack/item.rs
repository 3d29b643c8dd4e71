//! One value as unpacking sees it. Inference and filling both start from an [`Item`], so they
//! cannot disagree about what a value is.

use super::block::Block;
use super::types::{Number, Unit};
use crate::pickle::{Text, Value};
use crate::python::{
    Data, Decimal, Enum, Formatted, Instance, Leaf, Mapping, Name, RichRecord, Sequence, TimeZone,
};
use crate::tensor::{DType, Record, Scalar, TimeStep, TimeUnit, Utf32};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// Data in Arrow's terms, in which Python's and numpy's values of one meaning fall together.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a, 'g> {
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
    Enum(&'a Enum<'g>),
    Sequence(Sequence<'g>),
    Mapping(Mapping<'g>),
    Instance(&'a Instance<'g>),
    /// An element of a structured array.
    Record(Record<'a>),
    /// An array of rank 1 or more.
    Array(Block<'a, 'g>),
    Rich(&'a dyn RichRecord<'g>),
    /// A library's object, of this class. Its data is another value.
    Lowered(&'a Name<'g>),
    /// What no Arrow type holds exactly, with a description.
    Other(&'static str),
}

/// A count of nanoseconds, and the unit that its type has.
#[derive(Clone, Copy)]
pub(crate) struct Ticks {
    pub(crate) micros: i128,
    /// Below 1000.
    pub(crate) nanos: u16,
    pub(crate) unit: Unit,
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
    pub(crate) fn needs(self) -> Unit {
        if self.nanos == 0 {
            self.unit.min(Unit::Us)
        } else {
            Unit::Ns
        }
    }

    /// The count in `unit`, if it is whole and fits.
    #[inline]
    pub(crate) fn to(self, unit: Unit) -> Option<i64> {
        let micros = i64::try_from(self.micros).ok();
        let whole = |per: i128| {
            if self.nanos != 0 || self.micros % per != 0 {
                return None;
            }
            (self.micros / per).try_into().ok()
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
pub(crate) enum AnyText<'a> {
    Plain(&'a str),
    Surrogates(Text<'a>),
    Utf32(Utf32<'a>),
    Formatted(&'a Formatted<'a>),
}

impl AnyText<'_> {
    /// Whether UTF-8 holds the text as it is.
    pub(crate) fn is_unicode(self) -> bool {
        match self {
            Self::Plain(_) | Self::Formatted(_) => true,
            Self::Surrogates(_) => false,
            Self::Utf32(text) => text
                .code_points()
                .all(|point| char::from_u32(point).is_some()),
        }
    }

    /// Appends what Python's `encode("utf-8", "surrogatepass")` gives. `None` if the text holds a
    /// number that is no code point.
    pub(crate) fn encode(self, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Plain(text) => out.extend_from_slice(text.as_bytes()),
            Self::Surrogates(text) => out.extend_from_slice(text.as_bytes()),
            Self::Formatted(text) => out.extend_from_slice(text.to_string().as_bytes()),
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
            Self::Formatted(text) => text.fmt(f),
        }
    }
}

/// A value of the graph, or a part of an array, which is not one.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a, 'g> {
    Value(Value<'g>),
    Item(Item<'a, 'g>),
}

impl<'g> Part<'_, 'g> {
    /// What `look` makes of this part as an item.
    pub(crate) fn with_item<T>(self, look: impl FnOnce(Item<'_, 'g>) -> T) -> T {
        match self {
            Self::Value(value) => look(Item::of(&value.lowered().data())),
            Self::Item(item) => look(item),
        }
    }
}

impl<'a, 'g> Item<'a, 'g> {
    #[inline(always)]
    pub(crate) fn of(data: &'a Data<'g>) -> Self {
        match data {
            Data::Leaf(leaf) => Self::of_leaf(leaf),
            Data::List(sequence) => Self::Sequence(*sequence),
            Data::Map(mapping) => Self::Mapping(*mapping),
            Data::Record(instance) => Self::Instance(instance),
            Data::Rich(record) => Self::Rich(&**record),
            Data::Enum(member) => Self::Enum(member),
            Data::Lowered(lowered) => Self::Lowered(&lowered.class),
            Data::Tensor(array) => Block::of_array(array)
                .map_or(Self::Other("a masked structured array"), Self::of_block),
        }
    }

    #[inline(always)]
    pub(crate) fn of_leaf(leaf: &'a Leaf<'a>) -> Self {
        let micros = |nanos| Ticks::from_nanos(nanos, Unit::Us);
        match leaf {
            Leaf::None | Leaf::Missing(_) => Self::Null,
            Leaf::Bool(value) => Self::Bool(*value),
            Leaf::Int(value) => Self::Int((*value).into(), None),
            Leaf::BigInt(big) => match big.to_i128() {
                Some(value) => Self::Int(value, None),
                None => Self::Other("an int of over 128 bits"),
            },
            Leaf::Float(value) => Self::Float(*value, Number::Float64),
            Leaf::Complex(re, im) => Self::Complex(*re, *im, Number::Float64),
            Leaf::Str(text) => Self::Text(AnyText::Plain(text)),
            Leaf::SurrogateStr(text) => Self::Text(AnyText::Surrogates(*text)),
            Leaf::Formatted(text) => Self::Text(AnyText::Formatted(text)),
            Leaf::Bytes(bytes) => Self::Bytes(bytes),
            Leaf::DateTime(moment) => {
                let ticks = Ticks {
                    micros: moment.micros_since_epoch().into(),
                    nanos: (moment.time().nanosecond() % 1000) as u16,
                    unit: Unit::Us,
                };
                Self::Timestamp(ticks, moment.time().zone())
            }
            Leaf::Date(date) => Self::Date(date.days_since_epoch()),
            Leaf::Time(time) if time.zone().is_some() => Self::Other("a time with a zone"),
            Leaf::Time(time) => Self::Time(micros(time.nanos_since_midnight().into())),
            Leaf::TimeDelta(delta) => Self::Duration(micros(delta.as_nanos())),
            Leaf::Decimal(decimal) => Self::Decimal(*decimal),
            Leaf::Uuid(uuid) => Self::Uuid(uuid.as_u128()),
            Leaf::Global(name) => Self::Global(name),
            Leaf::Packed(tensor) => Self::of_block(Block::of_tensor(tensor)),
        }
    }

    /// An array, or the plain value of one that has no axes.
    #[inline]
    fn of_block(block: Block<'a, 'g>) -> Self {
        match block.part() {
            Part::Item(item) => item,
            Part::Value(_) => Self::Other("an object array of rank 0"),
        }
    }

    /// An element of a tensor of `dtype`.
    pub(crate) fn of_scalar(scalar: Scalar<'a>, dtype: &DType) -> Self {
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
    pub(crate) fn describe(&self) -> String {
        let kind = match self {
            Self::Null => "None",
            Self::Bool(_) => "a bool",
            Self::Int(value, _) => return format!("the int {value}"),
            Self::Float(value, _) => return format!("the float {value:?}"),
            Self::Complex(..) => "a complex",
            Self::Text(AnyText::Formatted(text)) => return format!("an instance of {}", text.name),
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
            Self::Lowered(class) => return format!("an instance of {:.200}", class.to_string()),
            Self::Record(_) => "a numpy record",
            Self::Array(block) => return format!("an array of shape {:?}", block.shape()),
            Self::Rich(record) => return format!("an instance of {}", record.class()),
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
