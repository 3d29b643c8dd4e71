//! pandas' scalars.

use super::datetime::optional_zone;
use super::{Entry, Form};
use crate::pickle::{Global, Items, Value};
use crate::python::reduction::Reduction;
use crate::python::{Data, DateTime, Leaf, Missing, TimeDelta};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("pandas pandas._libs.missing", "NA").allowed_as(Form::Named),
    Entry::new("pandas._libs.tslibs.timestamps", "_unpickle_timestamp")
        .allowed_as(Form::Function).read_by(timestamp),
    Entry::new("pandas._libs.tslibs.timedeltas", "_timedelta_unpickle")
        .allowed_as(Form::Function).read_by(timedelta),
    Entry::new("pandas._libs.tslibs.nattype", "_nat_unpickle __nat_unpickle")
        .allowed_as(Form::Function).read_by(nat),
    Entry::new("pandas pandas._libs.interval", "Interval").allowed_as(Form::Function),
    Entry::new("pandas pandas._libs.tslibs.period", "Period").allowed_as(Form::Function),
    Entry::new("pandas._libs.tslibs.offsets", "YearEnd QuarterEnd MonthEnd Week BusinessDay Day Hour Minute \
        Second Milli Micro Nano").allowed_as(Form::Function),
    Entry::new("pandas._libs.tslibs.timestamps", "Timestamp").read_by(timestamp),
    Entry::new("pandas._libs.tslibs.timedeltas", "Timedelta").read_by(timedelta),
];

fn nat<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    call.plain_args()
        .map(|_| Leaf::Missing(Missing::NaT).into())
}

/// `_timedelta_unpickle(count, unit)`, or `Timedelta(count)` before pandas 2.
fn timedelta<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let ([count], unit) = call.plain_args()?.split()?;
    if unit.is_empty() != (call.name() == "Timedelta") {
        return None;
    }
    Some(Leaf::TimeDelta(TimeDelta::from_nanos(nanos(count, unit)?)?).into())
}

/// Whether a global is `pandas.NA`.
#[inline]
pub(crate) fn is_na(global: Global<'_>) -> bool {
    matches!(global.parts(), ("pandas" | "pandas._libs.missing", "NA"))
}

/// `(count, frequency, zone[, unit])`, where the count is from the epoch in UTC.
fn timestamp<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let ([count, _frequency, zone], unit) = call.plain_args()?.split()?;
    let nanos = nanos(count, unit)?;
    let moment = match optional_zone(zone)? {
        Some(zone) => {
            let moment = DateTime::from_nanos_since_epoch(nanos, Some(zone.zone));
            match zone.pinned {
                Some(offset) if moment.and_then(|moment| moment.utc_offset()) != Some(offset) => {
                    DateTime::at_offset(nanos, Some(zone.zone), offset)
                }
                _ => moment,
            }
        }
        None => DateTime::from_nanos_since_epoch(nanos, None),
    };
    Some(Leaf::DateTime(moment?).into())
}

/// The unit is one of numpy's codes. Before pandas 2 there was none, and all was in nanoseconds.
fn nanos(count: Value<'_>, unit: Items<'_>) -> Option<i128> {
    let code = if unit.is_empty() {
        10
    } else {
        unit.exactly::<1>()?[0].as_i64()?
    };
    let per_unit = match code {
        7 => 1_000_000_000,
        8 => 1_000_000,
        9 => 1_000,
        10 => 1,
        _ => return None,
    };
    Some(i128::from(count.as_i64().filter(|&count| count != i64::MIN)?) * per_unit)
}
