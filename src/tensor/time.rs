//! numpy's time counts in nanoseconds.

use super::{TimeStep, TimeUnit};

pub(crate) const NANOS_PER_DAY: i128 = 86_400_000_000_000;

impl TimeStep {
    /// The length of `count` steps, if that is a whole number of nanoseconds. Months and years
    /// have no fixed length.
    pub(crate) fn duration_nanos(self, count: i64) -> Option<i128> {
        let units = i128::from(count) * i128::from(self.multiple());
        let exactly = |per_nano: i128| (units % per_nano == 0).then_some(units / per_nano);
        units.checked_mul(match self.unit() {
            TimeUnit::Generic | TimeUnit::Year | TimeUnit::Month => return None,
            TimeUnit::Week => 7 * NANOS_PER_DAY,
            TimeUnit::Day => NANOS_PER_DAY,
            TimeUnit::Hour => 3_600_000_000_000,
            TimeUnit::Minute => 60_000_000_000,
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
            TimeUnit::Picosecond => return exactly(1_000),
            TimeUnit::Femtosecond => return exactly(1_000_000),
            TimeUnit::Attosecond => return exactly(1_000_000_000),
        })
    }

    /// The moment `count` steps after 1970, in nanoseconds, if that is a whole number.
    pub(crate) fn epoch_nanos(self, count: i64) -> Option<i128> {
        let months_per_unit = match self.unit() {
            TimeUnit::Year => 12,
            TimeUnit::Month => 1,
            _ => return self.duration_nanos(count),
        };
        let months = count.checked_mul(i64::from(self.multiple()) * months_per_unit)?;
        let year = (months.div_euclid(12) + 1970).try_into().ok()?;
        let first = jiff::civil::Date::new(year, months.rem_euclid(12) as i8 + 1, 1).ok()?;
        Some(
            first
                .duration_since(jiff::civil::date(1970, 1, 1))
                .as_nanos(),
        )
    }
}
