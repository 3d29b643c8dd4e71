//! Recognises pandas' scalars.

use super::datetime::optional_zone;
use super::temporal::{DateTime, TimeDelta};
use super::view::{Missing, View};
use crate::pickle::{Global, Items, Value};

/// A call of one of pandas' unpickling functions.
pub(super) fn scalar<'g>(function: Global<'g>, args: Items<'g>) -> Option<View<'g>> {
    match function
        .module()
        .strip_prefix("pandas._libs.tslibs.")
        .zip(Some(function.name()))?
    {
        ("timestamps", "_unpickle_timestamp" | "Timestamp") => timestamp(args).map(View::DateTime),
        ("timedeltas", name)
            if matches!(
                (name, args.len()),
                ("_timedelta_unpickle", 2) | ("Timedelta", 1)
            ) =>
        {
            let ([count], unit) = args.split()?;
            TimeDelta::from_nanos(nanos(count, unit)?).map(View::TimeDelta)
        }
        ("nattype", "_nat_unpickle" | "__nat_unpickle") => Some(View::Missing(Missing::NaT)),
        _ => None,
    }
}

/// Whether a global is `pandas.NA`.
#[inline]
pub(super) fn is_na(global: Global<'_>) -> bool {
    matches!(global.parts(), ("pandas" | "pandas._libs.missing", "NA"))
}

/// `(count, frequency, zone[, unit])`, where the count is from the epoch in UTC.
fn timestamp(args: Items<'_>) -> Option<DateTime<'_>> {
    let ([count, _frequency, zone], unit) = args.split()?;
    let nanos = nanos(count, unit)?;
    match optional_zone(zone)? {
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
    }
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
