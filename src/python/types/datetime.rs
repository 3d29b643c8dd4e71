//! The values of `datetime`, and the zones of `zoneinfo`, pytz and dateutil.

use super::{Entry, Form};
use crate::pickle::{Items, Value};
use crate::python::reduction::Reduction;
use crate::python::temporal::{Date, DateTime, Time, TimeDelta, TimeZone, is_known_zone};
use crate::python::{Data, Leaf, Name};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("datetime", "date time datetime timedelta timezone tzinfo").allowed_as(Form::Value),
    Entry::new("zoneinfo backports.zoneinfo", "ZoneInfo").allowed_as(Form::Named),
    Entry::new("pytz", "_p _UTC FixedOffset").allowed_as(Form::Function),
    Entry::new("dateutil.tz.tz", "tzutc tzoffset tzlocal").allowed_as(Form::Instance),
    Entry::new("dateutil.tz.tz dateutil.tz._tzfile", "tzfile").allowed_as(Form::ZoneFile),
    Entry::new("dateutil.tz._tzfile", "_unpickle").allowed_as(Form::ZoneData),
    Entry::new("datetime", "date").read_by(date),
    Entry::new("datetime", "time").read_by(time),
    Entry::new("datetime", "datetime").read_by(datetime),
    Entry::new("datetime", "timedelta").read_by(timedelta),
];

/// A zone, and the offset at which pytz has pinned it.
#[derive(Clone, Copy)]
pub(crate) struct Zone<'g> {
    pub(crate) zone: TimeZone<'g>,
    pub(super) pinned: Option<i32>,
}

/// `date(packed)`.
fn date<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [packed] = call.plain_args()?.exactly()?;
    let [high, low, month, day] = packed.as_bytes()?.try_into().ok()?;
    Some(Leaf::Date(Date::new(u16::from_be_bytes([high, low]), month, day)?).into())
}

/// `time(packed[, zone])`. The fold is the hour's top bit.
fn time<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let (packed, zone) = packed_and_zone(call.plain_args()?)?;
    let mut packed: [u8; 6] = packed.try_into().ok()?;
    let fold = take_top_bit(&mut packed[0]);
    Some(Leaf::Time(clock(packed, fold, zone)?).into())
}

/// `datetime(packed[, zone])`. The fold is the month's top bit.
pub(super) fn datetime<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let (packed, zone) = packed_and_zone(call.plain_args()?)?;
    let [high, low, mut month, day, rest @ ..]: [u8; 10] = packed.try_into().ok()?;
    let time = clock(rest, take_top_bit(&mut month), zone)?;
    let date = Date::new(u16::from_be_bytes([high, low]), month, day)?;
    let by_own_rules = || {
        let seconds = i64::from(date.days_since_epoch()) * 86_400
            + time.nanos_since_midnight() / 1_000_000_000;
        super::dateutil::offset(call.object.args().get(1)?, seconds, time.fold())
    };
    let pinned = zone.and_then(|zone| match zone.zone {
        TimeZone::Named(_) => zone.pinned.or_else(by_own_rules),
        TimeZone::Fixed { .. } => None,
    });
    let moment = match pinned {
        Some(offset) => DateTime::with_offset(date, time, offset),
        None => DateTime::new(date, time),
    };
    Some(Leaf::DateTime(moment?).into())
}

/// `timedelta(days, seconds, microseconds)`.
fn timedelta<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [days, seconds, micros] = call.plain_args()?.exactly()?;
    let seconds = i128::from(days.as_i64()?) * 86_400 + i128::from(seconds.as_i64()?);
    let nanos = seconds * 1_000_000_000 + i128::from(micros.as_i64()?) * 1000;
    Some(Leaf::TimeDelta(TimeDelta::from_nanos(nanos)?).into())
}

#[inline]
fn take_top_bit(byte: &mut u8) -> bool {
    std::mem::replace(byte, *byte & 0x7f) >= 0x80
}

#[inline]
fn clock<'g>(
    [hour, minute, second, a, b, c]: [u8; 6],
    fold: bool,
    zone: Option<Zone<'g>>,
) -> Option<Time<'g>> {
    let nanos = u32::from_be_bytes([0, a, b, c]).checked_mul(1000)?;
    let time = Time::new(hour, minute, second, nanos)?.with_fold(fold);
    Some(zone.map_or(time, |zone| time.with_zone(zone.zone)))
}

#[inline]
fn packed_and_zone(args: Items<'_>) -> Option<(&[u8], Option<Zone<'_>>)> {
    let ([packed], rest) = args.split()?;
    let zone = match rest.exactly() {
        Some([tzinfo]) => optional_zone(tzinfo)?,
        None if rest.is_empty() => None,
        None => return None,
    };
    Some((packed.as_bytes()?, zone))
}

/// A `tzinfo` or `None`.
#[inline]
pub(super) fn optional_zone(tzinfo: Value<'_>) -> Option<Option<Zone<'_>>> {
    if tzinfo.is_none() {
        Some(None)
    } else {
        zone(tzinfo).map(Some)
    }
}

#[inline]
pub(crate) fn zone(tzinfo: Value<'_>) -> Option<Zone<'_>> {
    let zone = match tzinfo.as_object()?.as_plain_call() {
        Some((class, args)) if class.parts() == ("datetime", "timezone") => match args.split()? {
            ([offset], rest) if rest.is_empty() => fixed(offset, None)?,
            ([offset], rest) => fixed(offset, Some(rest.exactly::<1>()?[0].as_str()?))?,
        },
        _ => return other_zone(tzinfo),
    };
    Some(Zone { zone, pinned: None })
}

fn other_zone(tzinfo: Value<'_>) -> Option<Zone<'_>> {
    let object = tzinfo.as_object()?;
    let call = Reduction::of(object);
    let args = call.args.as_tuple()?;

    let mut pinned = None;
    let zone = match Name::of(call.callable)?.parts() {
        ("zoneinfo" | "backports.zoneinfo" | "zoneinfo._zoneinfo", "ZoneInfo._unpickle") => {
            let [key, _from_cache] = args.exactly()?;
            TimeZone::Named(named(key)?)
        }
        ("zoneinfo", "ZoneInfo") => TimeZone::Named(named(call.plain_args()?.exactly::<1>()?[0])?),
        ("pytz", "_p") => {
            let ([key], rest) = args.split()?;
            if !rest.is_empty() {
                let [offset, _dst, _abbreviation] = rest.exactly()?;
                pinned = Some(offset.as_i64()?.try_into().ok()?);
            }
            TimeZone::Named(named(key).filter(|name| is_known_zone(name))?)
        }
        ("pytz", "_UTC") | ("dateutil.tz.tz" | "dateutil.tz", "tzutc") => TimeZone::UTC,
        ("pytz", "FixedOffset") => {
            let [minutes] = args.exactly()?;
            let minutes = minutes
                .as_i64()
                .filter(|minutes| (-1439..=1439).contains(minutes))?;
            TimeZone::Fixed {
                seconds: minutes as i32 * 60,
                label: None,
            }
        }
        ("dateutil.tz.tz" | "dateutil.tz", "tzoffset") => {
            let [label, offset] = args.exactly().or_else(|| {
                let state = object.state()?.as_dict().filter(|state| state.len() == 2)?;
                Some([state.get("_name")?, state.get("_offset")?])
            })?;
            fixed(offset, label.as_str())?
        }
        _ => TimeZone::Named(super::dateutil::zone_name(tzinfo)?),
    };
    Some(Zone { zone, pinned })
}

fn named(key: Value<'_>) -> Option<&str> {
    key.as_str().filter(|key| key.len() <= 64)
}

/// A zone that is the `timedelta` `offset` from UTC, if that is a whole number of seconds.
#[inline]
fn fixed<'g>(offset: Value<'g>, label: Option<&'g str>) -> Option<TimeZone<'g>> {
    let (class, args) = offset.as_object()?.as_plain_call()?;
    let [days, seconds, micros] = args.exactly()?;
    let seconds = days
        .as_i64()?
        .checked_mul(86_400)?
        .checked_add(seconds.as_i64()?)?;
    let valid = class.parts() == ("datetime", "timedelta")
        && micros.as_i64()? == 0
        && seconds.unsigned_abs() < 86_400;
    valid.then_some(TimeZone::Fixed {
        seconds: seconds as i32,
        label,
    })
}
