//! The pickles of times as pandas, pytz and dateutil have them.

use super::original::{PandasUnit, Zone, ZoneLibrary};
use super::{DateTime, TimeDelta, TimeZone, write};
use crate::error::{Error, Result};
use crate::pickle::Writer;

/// The instant `nanos` from the epoch, as a `pandas.Timestamp` if there is a `unit`.
pub(crate) fn datetime(
    w: &mut Writer<'_>,
    nanos: i128,
    zone: Option<&Zone<'_>>,
    unit: Option<PandasUnit>,
) -> Result<()> {
    if let Some(unit) = unit {
        w.begin_call("pandas._libs.tslibs.timestamps", "_unpickle_timestamp", 4);
        let unit = count(w, nanos, unit)?;
        w.none();
        match zone {
            Some(zone) => tzinfo(w, zone, None)?,
            None => w.none(),
        }
        w.int(unit as i64);
        w.end_call(4);
        return Ok(());
    }
    let moment = DateTime::from_nanos_since_epoch(nanos, zone.map(Zone::time_zone));
    let moment = moment.ok_or_else(|| unfit("datetime.datetime", nanos))?;
    let Some(zone) = zone.filter(|zone| zone.library != ZoneLibrary::Standard) else {
        return write::datetime(w, moment);
    };
    let has_fold = moment.time().fold() && zone.library != ZoneLibrary::Pytz;
    w.begin_call("datetime", "datetime", 2);
    w.bytes(&write::datetime_state(
        moment.date(),
        moment.time().with_fold(has_fold),
    )?);
    tzinfo(w, zone, Some(&moment))?;
    w.end_call(2);
    Ok(())
}

/// A `timedelta`, or a `pandas.Timedelta` if there is a `unit`.
pub(crate) fn timedelta(w: &mut Writer<'_>, nanos: i128, unit: Option<PandasUnit>) -> Result<()> {
    let Some(unit) = unit else {
        let delta = TimeDelta::from_nanos(nanos);
        return write::timedelta(w, delta.ok_or_else(|| unfit("datetime.timedelta", nanos))?);
    };
    w.begin_call("pandas._libs.tslibs.timedeltas", "_timedelta_unpickle", 2);
    let unit = count(w, nanos, unit)?;
    w.int(unit as i64);
    w.end_call(2);
    Ok(())
}

/// Writes the count in `unit`, or in nanoseconds if it is not whole, and gives the unit that it used.
fn count(w: &mut Writer<'_>, nanos: i128, unit: PandasUnit) -> Result<PandasUnit> {
    let is_whole = nanos % unit.nanos() == 0;
    let unit = if is_whole { unit } else { PandasUnit::Ns };
    let count = i64::try_from(nanos / unit.nanos()).ok();
    w.int((count.filter(|&count| count != i64::MIN)).ok_or_else(|| unfit("pandas", nanos))?);
    Ok(unit)
}

fn unfit(class: &str, nanos: i128) -> Error {
    Error::unsupported(format_args!("{class} cannot hold {nanos} ns"))
}

/// pytz has a `tzinfo` for each offset of a zone, so it gets that of `moment`.
fn tzinfo(w: &mut Writer<'_>, zone: &Zone<'_>, moment: Option<&DateTime<'_>>) -> Result<()> {
    let args = match (zone.library, zone.time_zone()) {
        (ZoneLibrary::Standard, zone) => return write::zone(w, zone),
        (ZoneLibrary::Pytz, TimeZone::UTC) => {
            w.begin_call("pytz", "_UTC", 0);
            0
        }
        (ZoneLibrary::Pytz, TimeZone::Fixed { seconds, .. }) => {
            w.begin_call("pytz", "FixedOffset", 1);
            w.int((seconds / 60).into());
            1
        }
        (ZoneLibrary::Pytz, TimeZone::Named(key)) => {
            let period = moment.and_then(DateTime::zone_period);
            let args = if period.is_some() { 4 } else { 1 };
            w.begin_call("pytz", "_p", args);
            w.str(key);
            if let Some((offset, is_summer, abbreviation)) = period {
                w.int(offset.into());
                w.int(3600 * i64::from(is_summer));
                w.str(&abbreviation);
            }
            args
        }
        (ZoneLibrary::Dateutil, TimeZone::UTC) => {
            w.begin_call("dateutil.tz.tz", "tzutc", 0);
            0
        }
        (ZoneLibrary::Dateutil, TimeZone::Fixed { seconds, label }) => {
            w.begin_call("dateutil.tz.tz", "tzoffset", 2);
            match label {
                Some(label) => w.str(label),
                None => w.none(),
            }
            w.int(seconds.into());
            2
        }
        (ZoneLibrary::Dateutil, TimeZone::Named(key)) => {
            w.begin_call("dateutil.tz", "gettz", 1);
            w.str(key);
            1
        }
    };
    w.end_call(args);
    Ok(())
}
