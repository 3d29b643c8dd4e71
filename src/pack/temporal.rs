//! Encoders of dates, times, timestamps, durations and intervals.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::timestamp_us_to_datetime;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use super::encode::{Context, Encode, each};
use crate::error::{Error, Result};
use crate::pickle::Writer;
use crate::python::{Date, DateTime, Time, TimeDelta, TimeZone, write};
use crate::tensor::NANOS_PER_DAY;

/// numpy's code for nanoseconds, which pandas pickles.
const PANDAS_NANOS: i64 = 10;
/// The count that pandas takes for `NaT`.
const NAT: i128 = i64::MIN as i128;

pub(super) fn encoder(array: &ArrayRef) -> Result<Encode<'_>> {
    use DataType::*;
    Ok(match array.data_type() {
        Date32 => counted(array, NANOS_PER_DAY, date)?,
        Date64 => counted(array, nanos_per(TimeUnit::Millisecond), date)?,
        Time32(unit) | Time64(unit) => counted(array, nanos_per(*unit), time)?,
        Duration(TimeUnit::Nanosecond) => counted(array, 1, pandas_timedelta)?,
        Duration(unit) => counted(array, nanos_per(*unit), timedelta)?,
        Timestamp(unit, name) => timestamps(array, *unit, name.as_deref())?,
        Interval(IntervalUnit::YearMonth) => {
            let months = array.as_primitive::<IntervalYearMonthType>();
            each(months, |w, months| interval(w, months, 0, 0))
        }
        Interval(IntervalUnit::DayTime) => {
            each(array.as_primitive::<IntervalDayTimeType>(), |w, v| {
                interval(w, 0, v.days, i64::from(v.milliseconds) * 1_000_000)
            })
        }
        _ => each(array.as_primitive::<IntervalMonthDayNanoType>(), |w, v| {
            interval(w, v.months, v.days, v.nanoseconds)
        }),
    })
}

pub(super) fn nanos_per(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// An encoder of counts of a unit, which `write` is given as nanoseconds.
fn counted<'a>(
    array: &ArrayRef,
    unit: i128,
    write: impl Fn(&mut Writer<'_>, &Context, i128) -> Result<()> + 'a,
) -> Result<Encode<'a>> {
    let counts = arrow_cast::cast(array, &DataType::Int64)?;
    let counts: Int64Array = counts.as_primitive().clone();
    Ok(Box::new(move |row, w, cx| {
        write(w, cx, i128::from(counts.value(row)) * unit)
    }))
}

/// Refuses a value that Python's `class` cannot hold, or writes its text if it is being printed.
#[cold]
fn out_of_range(w: &mut Writer<'_>, cx: &Context, class: &str, text: impl Display) -> Result<()> {
    if !cx.for_printing {
        return Err(Error::unsupported(format_args!(
            "{class} cannot hold {text}"
        )));
    }
    w.str(&text.to_string());
    Ok(())
}

/// ISO 8601 as far as chrono's years go.
#[cold]
fn moment_text(nanos: i128, offset: &str) -> String {
    let micros = i64::try_from(nanos / 1000)
        .ok()
        .filter(|_| nanos % 1000 == 0);
    match micros.and_then(timestamp_us_to_datetime) {
        Some(moment) => format!("{moment:?}{offset}"),
        None => format!("{nanos} ns from 1970"),
    }
}

fn date(w: &mut Writer<'_>, cx: &Context, nanos: i128) -> Result<()> {
    let days = i64::try_from(nanos / NANOS_PER_DAY).ok();
    let days = days.filter(|_| nanos % NANOS_PER_DAY == 0);
    let Some(date) = days.and_then(Date::from_days_since_epoch) else {
        let text = moment_text(nanos, "");
        return out_of_range(w, cx, "datetime.date", text.trim_end_matches("T00:00:00"));
    };
    write::date(w, date);
    Ok(())
}

fn time(w: &mut Writer<'_>, cx: &Context, nanos: i128) -> Result<()> {
    const CLASS: &str = "datetime.time";
    match (nanos.try_into().ok()).and_then(Time::from_nanos_since_midnight) {
        Some(time) if time.nanosecond() % 1000 == 0 => write::time(w, time),
        Some(time) => out_of_range(w, cx, CLASS, time),
        None => out_of_range(w, cx, CLASS, format_args!("{nanos} ns from midnight")),
    }
}

fn timedelta(w: &mut Writer<'_>, cx: &Context, nanos: i128) -> Result<()> {
    match TimeDelta::from_nanos(nanos) {
        Some(delta) => write::timedelta(w, delta),
        None => out_of_range(w, cx, "datetime.timedelta", format_args!("{nanos} ns")),
    }
}

fn pandas_timedelta(w: &mut Writer<'_>, cx: &Context, nanos: i128) -> Result<()> {
    if nanos == NAT {
        return out_of_range(w, cx, "pandas.Timedelta", format_args!("{nanos} ns"));
    }
    w.begin_call("pandas._libs.tslibs.timedeltas", "_timedelta_unpickle", 2);
    w.i128(nanos);
    w.int(PANDAS_NANOS);
    w.end_call(2);
    Ok(())
}

/// The tuple that pyarrow's `MonthDayNano` is equal to.
fn interval(w: &mut Writer<'_>, months: i32, days: i32, nanos: i64) {
    w.int(months.into());
    w.int(days.into());
    w.int(nanos);
    w.end_tuple(3);
}

/// A zone as Arrow names it: `UTC`, `+05:30`, `-0800`, `+01` or an IANA name.
fn parse_zone(name: &str) -> TimeZone<'_> {
    let offset = || {
        let digits = name.strip_prefix(['+', '-'])?.replacen(':', "", 1);
        let number: i32 = digits.parse::<u16>().ok()?.into();
        let minutes = match digits.len() {
            2 => number * 60,
            4 if number % 100 < 60 => number / 100 * 60 + number % 100,
            _ => return None,
        };
        Some(minutes * if name.starts_with('-') { -60 } else { 60 })
    };
    match offset() {
        Some(seconds) => TimeZone::Fixed {
            seconds,
            label: None,
        },
        None if name.eq_ignore_ascii_case("UTC") || name == "Z" => TimeZone::UTC,
        None => TimeZone::Named(name),
    }
}

fn timestamps<'a>(array: &ArrayRef, unit: TimeUnit, name: Option<&'a str>) -> Result<Encode<'a>> {
    let zone = name.filter(|name| !name.is_empty()).map(parse_zone);
    let mut tzinfo = Vec::new();
    let mut fragment = Writer::fragment(&mut tzinfo);
    let unknown = match zone {
        Some(zone) => write::zone(&mut fragment, zone).err(),
        None => {
            fragment.none();
            None
        }
    };
    let offset = zone.map_or("", |_| "+00:00");
    counted(array, nanos_per(unit), move |w, cx, nanos| {
        match &unknown {
            Some(error) if !cx.for_printing => return Err(Error::unsupported(error)),
            Some(_) => {}
            None if unit != TimeUnit::Nanosecond => {
                if let Some(moment) = DateTime::from_nanos_since_epoch(nanos, zone) {
                    return write::datetime(w, moment);
                }
            }
            None if nanos != NAT => {
                w.begin_call("pandas._libs.tslibs.timestamps", "_unpickle_timestamp", 4);
                w.i128(nanos);
                w.none();
                w.raw(&tzinfo);
                w.int(PANDAS_NANOS);
                w.end_call(4);
                return Ok(());
            }
            None => {}
        }
        out_of_range(w, cx, "datetime.datetime", moment_text(nanos, offset))
    })
}
