//! Recognises the values of `datetime`, and the zones of `zoneinfo`, pytz and dateutil.

use super::class::Name;
use super::temporal::{Date, DateTime, Time, TimeDelta, TimeZone, is_known_zone};
use crate::pickle::{Items, Value};

/// A zone, and the offset at which pytz has pinned it.
#[derive(Clone, Copy)]
pub(super) struct Zone<'g> {
    pub(super) zone: TimeZone<'g>,
    pub(super) pinned: Option<i32>,
}

/// `date(packed)`.
#[inline]
pub(super) fn date(args: Items<'_>) -> Option<Date> {
    let [packed] = args.exactly()?;
    Date::from_packed(packed.as_bytes()?.try_into().ok()?)
}

impl Date {
    /// From the bytes in its pickle.
    #[inline]
    pub(crate) fn from_packed([high, low, month, day]: [u8; 4]) -> Option<Self> {
        Self::new(u16::from_be_bytes([high, low]), month, day)
    }
}

impl<'g> DateTime<'g> {
    /// From the bytes in its pickle.
    #[inline]
    pub(crate) fn from_packed(packed: [u8; 10], zone: Option<TimeZone<'g>>) -> Option<Self> {
        moment(packed, zone.map(|zone| Zone { zone, pinned: None }))
    }
}

/// `time(packed[, zone])`. The fold is the hour's top bit.
#[inline]
pub(super) fn time(args: Items<'_>) -> Option<Time<'_>> {
    let (packed, zone) = packed_and_zone(args)?;
    let mut packed: [u8; 6] = packed.try_into().ok()?;
    let fold = take_top_bit(&mut packed[0]);
    clock(packed, fold, zone)
}

/// `datetime(packed[, zone])`. The fold is the month's top bit.
#[inline]
pub(super) fn datetime(args: Items<'_>) -> Option<DateTime<'_>> {
    let (packed, zone) = packed_and_zone(args)?;
    moment(packed.try_into().ok()?, zone)
}

#[inline(always)]
fn moment(
    [high, low, mut month, day, rest @ ..]: [u8; 10],
    zone: Option<Zone<'_>>,
) -> Option<DateTime<'_>> {
    let time = clock(rest, take_top_bit(&mut month), zone)?;
    let date = Date::from_packed([high, low, month, day])?;
    match zone.and_then(|zone| zone.pinned) {
        Some(offset) => DateTime::with_offset(date, time, offset),
        None => DateTime::new(date, time),
    }
}

/// `timedelta(days, seconds, microseconds)`.
#[inline]
pub(super) fn timedelta(args: Items<'_>) -> Option<TimeDelta> {
    let [days, seconds, micros] = args.exactly()?;
    let seconds = i128::from(days.as_i64()?) * 86_400 + i128::from(seconds.as_i64()?);
    TimeDelta::from_nanos(seconds * 1_000_000_000 + i128::from(micros.as_i64()?) * 1000)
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
pub(super) fn zone(tzinfo: Value<'_>) -> Option<Zone<'_>> {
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
    let recipe = super::recipe::Recipe::of(object);
    let args = recipe.args.as_tuple()?;

    let mut pinned = None;
    let zone = match Name::of(recipe.callable)?.parts() {
        ("zoneinfo" | "backports.zoneinfo" | "zoneinfo._zoneinfo", "ZoneInfo._unpickle") => {
            let [key, _from_cache] = args.exactly()?;
            TimeZone::Named(named(key)?)
        }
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
        _ => return None,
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
