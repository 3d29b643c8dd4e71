//! Dates, times and durations as Python has them, and their ISO 8601 text.

use std::fmt;
use std::sync::LazyLock;

use jiff::civil;
use jiff::tz::{AmbiguousOffset, TimeZoneDatabase};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
const EPOCH: civil::Date = civil::date(1970, 1, 1);

/// The machine's rules for a zone, or else the bundled ones, as Python's `zoneinfo` falls back on
/// the package `tzdata`. Some systems leave out old names such as `US/Eastern`.
fn rules(name: &str) -> Option<jiff::tz::TimeZone> {
    static BUNDLED: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);
    jiff::tz::db().get(name).or_else(|_| BUNDLED.get(name)).ok()
}

pub(super) fn is_known_zone(name: &str) -> bool {
    rules(name).is_some()
}

/// `datetime.date`. It displays as ISO 8601.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Date(civil::Date);

impl Date {
    /// The date, if it exists and its year is from 1 to 9999.
    #[inline]
    pub fn new(year: u16, month: u8, day: u8) -> Option<Self> {
        let date = civil::Date::new(
            year.try_into().ok()?,
            month.try_into().ok()?,
            day.try_into().ok()?,
        );
        date.ok().filter(|_| year >= 1).map(Self)
    }

    /// The date that many days after 1970-01-01, as in Arrow's `Date32`.
    pub fn from_days_since_epoch(days: i64) -> Option<Self> {
        let since = jiff::SignedDuration::from_secs(days.checked_mul(SECONDS_PER_DAY)?);
        EPOCH
            .checked_add(since)
            .ok()
            .filter(|date| date.year() >= 1)
            .map(Self)
    }

    /// The year, from 1 to 9999.
    pub fn year(&self) -> u16 {
        self.0.year() as u16
    }

    /// The month, from 1.
    pub fn month(&self) -> u8 {
        self.0.month() as u8
    }

    /// The day of the month, from 1.
    pub fn day(&self) -> u8 {
        self.0.day() as u8
    }

    /// Days since 1970-01-01, as in Arrow's `Date32`.
    #[inline]
    pub fn days_since_epoch(&self) -> i32 {
        (self.0.duration_since(EPOCH).as_secs() / SECONDS_PER_DAY) as i32
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:04}-{:02}-{:02}",
            self.year(),
            self.month(),
            self.day()
        )
    }
}

/// A `tzinfo`. It displays as an IANA name or as `+HH:MM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeZone<'g> {
    /// A fixed offset, such as a `datetime.timezone`.
    Fixed {
        /// Seconds east of UTC, less than a day either way.
        seconds: i32,
        /// The name that it was given, such as `IST`.
        label: Option<&'g str>,
    },
    /// A zone of the IANA database, such as `Europe/Paris`, from `zoneinfo` or `pytz`.
    Named(&'g str),
}

impl TimeZone<'_> {
    /// `datetime.timezone.utc`.
    pub const UTC: Self = Self::Fixed {
        seconds: 0,
        label: None,
    };

    /// The offset of a wall-clock time. `fold` picks between two, as PEP 495 has it.
    #[inline]
    fn offset_of_local(&self, local: civil::DateTime, fold: bool) -> Option<i32> {
        let name = match *self {
            Self::Fixed { seconds, .. } => return within_a_day(seconds),
            Self::Named(name) => name,
        };
        let offset = match rules(name)?.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after } => {
                if fold {
                    after
                } else {
                    before
                }
            }
        };
        Some(offset.seconds())
    }

    fn offset_at(&self, unix_seconds: i64) -> Option<i32> {
        match *self {
            Self::Fixed { seconds, .. } => within_a_day(seconds),
            Self::Named(name) => {
                // jiff's instants stop a day short of Python's. No zone changes on that day.
                let instant = unix_seconds.min(jiff::Timestamp::MAX.as_second());
                Some(
                    rules(name)?
                        .to_offset(jiff::Timestamp::from_second(instant).ok()?)
                        .seconds(),
                )
            }
        }
    }
}

#[inline]
fn within_a_day(seconds: i32) -> Option<i32> {
    (i64::from(seconds).abs() < SECONDS_PER_DAY).then_some(seconds)
}

impl fmt::Display for TimeZone<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed { seconds, .. } => write_offset(f, seconds),
            Self::Named(name) => f.write_str(name),
        }
    }
}

fn write_offset(f: &mut fmt::Formatter<'_>, seconds: i32) -> fmt::Result {
    let (sign, seconds) = (if seconds < 0 { '-' } else { '+' }, seconds.unsigned_abs());
    write!(f, "{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60)?;
    match seconds % 60 {
        0 => Ok(()),
        rest => write!(f, ":{rest:02}"),
    }
}

/// `datetime.time`. It displays as Python's `isoformat()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Time<'g> {
    clock: civil::Time,
    fold: bool,
    zone: Option<TimeZone<'g>>,
}

impl<'g> Time<'g> {
    /// A time without a zone, if it exists.
    #[inline]
    pub fn new(hour: u8, minute: u8, second: u8, nanosecond: u32) -> Option<Self> {
        let [hour, minute, second] = [hour, minute, second].map(u8::cast_signed);
        let clock = civil::Time::new(hour, minute, second, nanosecond.cast_signed()).ok()?;
        Some(Self {
            clock,
            fold: false,
            zone: None,
        })
    }

    /// The time that many nanoseconds after midnight, if that is within a day.
    pub fn from_nanos_since_midnight(nanos: i64) -> Option<Self> {
        let clock = civil::Time::MIN
            .checked_add(jiff::SignedDuration::from_nanos(nanos))
            .ok()?;
        Some(Self {
            clock,
            fold: false,
            zone: None,
        })
    }

    /// The same wall-clock time in `zone`.
    #[inline]
    pub fn with_zone(self, zone: TimeZone<'g>) -> Self {
        Self {
            zone: Some(zone),
            ..self
        }
    }

    /// Sets [`fold`](Self::fold).
    #[inline]
    pub fn with_fold(self, fold: bool) -> Self {
        Self { fold, ..self }
    }

    /// The hour, from 0 to 23.
    pub fn hour(&self) -> u8 {
        self.clock.hour() as u8
    }

    /// The minute.
    pub fn minute(&self) -> u8 {
        self.clock.minute() as u8
    }

    /// The second.
    pub fn second(&self) -> u8 {
        self.clock.second() as u8
    }

    /// The fraction of the second. Only pandas has more than microseconds.
    #[inline]
    pub fn nanosecond(&self) -> u32 {
        self.clock.subsec_nanosecond() as u32
    }

    /// Whether this is the second time that the clocks show this time, after being set back.
    pub fn fold(&self) -> bool {
        self.fold
    }

    /// The `tzinfo`.
    #[inline]
    pub fn zone(&self) -> Option<TimeZone<'g>> {
        self.zone
    }

    /// Nanoseconds since midnight on the wall clock.
    #[inline]
    pub fn nanos_since_midnight(&self) -> i64 {
        let seconds = i64::from(self.hour()) * 3600
            + i64::from(self.minute()) * 60
            + i64::from(self.second());
        seconds * NANOS_PER_SECOND + i64::from(self.nanosecond())
    }

    fn write_clock(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:02}:{:02}:{:02}",
            self.hour(),
            self.minute(),
            self.second()
        )?;
        match self.nanosecond() {
            0 => Ok(()),
            nanos if nanos.is_multiple_of(1000) => write!(f, ".{:06}", nanos / 1000),
            nanos => write!(f, ".{nanos:09}"),
        }
    }
}

impl fmt::Display for Time<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_clock(f)?;
        match self.zone {
            Some(TimeZone::Fixed { seconds, .. }) => write_offset(f, seconds),
            // A named zone has no offset without a date.
            _ => Ok(()),
        }
    }
}

/// `datetime.datetime` or `pandas.Timestamp`. It displays as Python's `isoformat()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DateTime<'g> {
    date: Date,
    time: Time<'g>,
    /// Seconds east of UTC; 0 without a zone.
    offset: i32,
}

impl<'g> DateTime<'g> {
    /// A wall-clock date and time, in the zone of `time` if it has one. `None` if that zone is
    /// not in the IANA database, or is a day or more from UTC.
    #[inline]
    pub fn new(date: Date, time: Time<'g>) -> Option<Self> {
        let offset = match time.zone {
            Some(zone) => zone.offset_of_local(date.0.to_datetime(time.clock), time.fold)?,
            None => 0,
        };
        Some(Self { date, time, offset })
    }

    /// An instant as Arrow's `Timestamp` counts it, on the clocks of `zone`. `None` for an unknown
    /// zone, or a year outside 1 to 9999.
    pub fn from_nanos_since_epoch(nanos: i128, zone: Option<TimeZone<'g>>) -> Option<Self> {
        let Some(zone) = zone else {
            return Self::at_offset(nanos, None, 0);
        };
        let seconds = nanos.div_euclid(NANOS_PER_SECOND.into()).try_into().ok()?;
        let mut moment = Self::at_offset(nanos, Some(zone), zone.offset_at(seconds)?)?;
        moment.time.fold = Self::new(moment.date, moment.time)?.offset != moment.offset;
        Some(moment)
    }

    /// An instant on clocks that are known to be `offset` seconds east of UTC.
    pub(super) fn at_offset(nanos: i128, zone: Option<TimeZone<'g>>, offset: i32) -> Option<Self> {
        const DAY: i128 = (SECONDS_PER_DAY * NANOS_PER_SECOND) as i128;
        let local =
            nanos.checked_add((i64::from(within_a_day(offset)?) * NANOS_PER_SECOND).into())?;
        let date = Date::from_days_since_epoch(local.div_euclid(DAY).try_into().ok()?)?;
        let time = Time {
            zone,
            ..Time::from_nanos_since_midnight(local.rem_euclid(DAY) as i64)?
        };
        Some(Self { date, time, offset })
    }

    /// A wall-clock time whose offset is known, as pytz pins it.
    pub(super) fn with_offset(date: Date, time: Time<'g>, offset: i32) -> Option<Self> {
        Some(Self {
            date,
            time,
            offset: within_a_day(offset)?,
        })
    }

    /// The date on the wall clock.
    pub fn date(&self) -> Date {
        self.date
    }

    /// The time on the wall clock, with the zone and the fold.
    #[inline]
    pub fn time(&self) -> Time<'g> {
        self.time
    }

    /// Seconds east of UTC, or `None` for a naive datetime.
    #[inline]
    pub fn utc_offset(&self) -> Option<i32> {
        self.time.zone.map(|_| self.offset)
    }

    /// In a named zone: the offset at this instant, whether it is summer time, and its abbreviation.
    pub(super) fn zone_period(&self) -> Option<(i32, bool, String)> {
        let TimeZone::Named(name) = self.time().zone()? else {
            return None;
        };
        let instant = jiff::Timestamp::from_microsecond(self.micros_since_epoch()).ok()?;
        let rules = rules(name)?;
        let period = rules.to_offset_info(instant);
        let abbreviation = period.abbreviation().to_owned();
        Some((
            period.offset().seconds(),
            period.dst().is_dst(),
            abbreviation,
        ))
    }

    /// Whether the clocks of the zone show this time at this instant. They do not if they skipped
    /// it, or if pytz has pinned it at another offset.
    #[inline]
    pub(crate) fn is_on_the_clock(&self) -> bool {
        match self.time.zone {
            Some(zone @ TimeZone::Named(_)) => {
                zone.offset_at(self.micros_since_epoch().div_euclid(1_000_000)) == Some(self.offset)
            }
            _ => true,
        }
    }

    /// Whether `fold` is set on a time that its zone shows only once, so that the instant does not
    /// tell of it.
    #[inline]
    pub(crate) fn has_idle_fold(&self) -> bool {
        self.time.fold
            && Self::new(self.date, self.time.with_fold(false))
                .is_none_or(|first| first.offset == self.offset)
    }

    /// Nanoseconds since 1970-01-01 UTC. A naive datetime counts as UTC, as it does in Arrow.
    #[inline]
    pub fn nanos_since_epoch(&self) -> i128 {
        i128::from(self.micros_since_epoch()) * 1000 + i128::from(self.time.nanosecond() % 1000)
    }

    /// [`nanos_since_epoch`](Self::nanos_since_epoch) rounded down to microseconds.
    #[inline]
    pub(crate) fn micros_since_epoch(&self) -> i64 {
        let midnight =
            i64::from(self.date.days_since_epoch()) * SECONDS_PER_DAY - i64::from(self.offset);
        midnight * 1_000_000 + self.time.nanos_since_midnight() / 1000
    }
}

impl fmt::Display for DateTime<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}T", self.date)?;
        self.time.write_clock(f)?;
        self.utc_offset()
            .map_or(Ok(()), |seconds| write_offset(f, seconds))
    }
}

/// `datetime.timedelta` or `pandas.Timedelta`. It displays as an exact number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimeDelta(i128);

impl TimeDelta {
    /// The duration, if it is within Python's range of 999,999,999 days either way.
    #[inline]
    pub fn from_nanos(nanos: i128) -> Option<Self> {
        const DAY: i128 = (SECONDS_PER_DAY * NANOS_PER_SECOND) as i128;
        (-999_999_999 * DAY..1_000_000_000 * DAY)
            .contains(&nanos)
            .then_some(Self(nanos))
    }

    /// The length in nanoseconds.
    #[inline]
    pub fn as_nanos(&self) -> i128 {
        self.0
    }
}

impl fmt::Display for TimeDelta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, nanos) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        let (seconds, mut fraction) = (
            nanos / NANOS_PER_SECOND as u128,
            (nanos % NANOS_PER_SECOND as u128) as u32,
        );
        let mut digits = 9;
        while digits > 1 && fraction.is_multiple_of(10) {
            (fraction, digits) = (fraction / 10, digits - 1);
        }
        write!(f, "{sign}{seconds}.{fraction:0digits$}")
    }
}
