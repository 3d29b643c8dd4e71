//! pandas' periods, which are counted from 1970 in a unit, and their text.

use smallvec::SmallVec;

use crate::pickle::Value;
use crate::python::recipe::Hole;
use crate::python::{Date, Recipe};

const MONTHS: [&str; 12] = [
    "JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC",
];
const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    BusinessDay,
    Day,
    /// So many in a day, shown with so many digits after the seconds, if with seconds at all.
    Clock(i64, Option<usize>),
}

/// Each unit with its class of offset, its code, and its code before pandas 2.2.
const UNITS: [(Unit, &str, &str, &str); 12] = [
    (Unit::Year, "YearEnd", "Y", "A"),
    (Unit::Quarter, "QuarterEnd", "Q", "Q"),
    (Unit::Month, "MonthEnd", "M", "M"),
    (Unit::Week, "Week", "W", "W"),
    (Unit::BusinessDay, "BusinessDay", "B", "B"),
    (Unit::Day, "Day", "D", "D"),
    (Unit::Clock(24, None), "Hour", "h", "H"),
    (Unit::Clock(1_440, None), "Minute", "min", "T"),
    (Unit::Clock(86_400, Some(0)), "Second", "s", "S"),
    (Unit::Clock(86_400_000, Some(3)), "Milli", "ms", "L"),
    (Unit::Clock(86_400_000_000, Some(6)), "Micro", "us", "U"),
    (Unit::Clock(86_400_000_000_000, Some(9)), "Nano", "ns", "N"),
];

/// The `freq` of a period. It displays as pandas' code, such as `2Q-DEC`.
#[derive(Clone, Copy)]
pub(in crate::python) struct Frequency {
    /// A position in [`UNITS`].
    row: usize,
    multiple: i64,
    /// The position among [`anchors`](Self::anchors) of the month that ends a year, or the day that ends a week.
    anchor: usize,
}

impl Frequency {
    fn unit(self) -> Unit {
        UNITS[self.row].0
    }

    fn anchors(row: usize) -> &'static [&'static str] {
        match UNITS[row].0 {
            Unit::Year | Unit::Quarter => &MONTHS,
            Unit::Week => &WEEKDAYS,
            _ => &[""],
        }
    }

    pub(in crate::python) fn parse(code: &str) -> Option<Self> {
        let (multiple, code) = code.split_at(
            code.bytes()
                .take(20)
                .position(|byte| !byte.is_ascii_digit())?,
        );
        let (code, anchor) = code.split_once('-').unwrap_or((code, ""));
        let row = UNITS
            .iter()
            .position(|unit| unit.2 == code || unit.3 == code)?;
        Some(Self {
            row,
            multiple: if multiple.is_empty() {
                1
            } else {
                multiple.parse().ok()?
            },
            anchor: Self::anchors(row)
                .iter()
                .position(|known| *known == anchor)?,
        })
    }

    /// `Class(multiple, normalize[, anchor])`.
    pub(super) fn of_offset(offset: Value<'_>) -> Option<Self> {
        let (class, args) = offset.as_object()?.as_plain_call()?;
        let row = (UNITS.iter())
            .position(|unit| class.parts() == ("pandas._libs.tslibs.offsets", unit.1))?;
        let ([multiple, normalize], rest) = args.split()?;
        let anchor = match UNITS[row].0 {
            Unit::Year | Unit::Quarter => rest.get(0)?.as_usize()?.checked_sub(1)?,
            Unit::Week => rest.get(0)?.as_usize()?,
            _ => 0,
        };
        let multiple = multiple.as_i64().filter(|multiple| *multiple > 0)?;
        (!normalize.as_bool()? && anchor < Self::anchors(row).len()).then_some(Self {
            row,
            multiple,
            anchor,
        })
    }

    /// The recipe of the offset, since no code suits all versions.
    pub(super) fn offset(self) -> Recipe {
        let anchor = match self.unit() {
            Unit::Year | Unit::Quarter => Some(self.anchor + 1),
            Unit::Week => Some(self.anchor),
            _ => None,
        };
        let args = [Recipe::Int(self.multiple), Recipe::Bool(false)].into_iter();
        let class = format!("pandas._libs.tslibs.offsets:{}", UNITS[self.row].1);
        Recipe::call(
            class,
            args.chain(anchor.map(|anchor| Recipe::Int(anchor as i64))),
        )
    }

    pub(super) fn ordinal_hole(self) -> Hole {
        Hole::Period(self.to_string())
    }

    /// The day from 1970 on which week 0 starts.
    fn first_week(self) -> i64 {
        (self.anchor as i64 + 1) % 7 - 10
    }

    /// `str(period)`, if that lies in the years 1 to 9999.
    pub(super) fn text(self, ordinal: i64) -> Option<String> {
        let date = Date::from_days_since_epoch;
        let year = |per_year| {
            (ordinal.div_euclid(per_year).checked_add(1970))
                .filter(|year| (1..=9999).contains(year))
        };
        Some(match self.unit() {
            Unit::Year => format!("{:04}", year(1)?),
            Unit::Quarter => format!("{:04}Q{}", year(4)?, ordinal.rem_euclid(4) + 1),
            Unit::Month => format!("{:04}-{:02}", year(12)?, ordinal.rem_euclid(12) + 1),
            Unit::Week => {
                let start = ordinal.checked_mul(7)?.checked_add(self.first_week())?;
                format!("{}/{}", date(start)?, date(start.checked_add(6)?)?)
            }
            Unit::BusinessDay => {
                let from_monday = ordinal.checked_add(3)?;
                date(
                    (from_monday.div_euclid(5).checked_mul(7)?)
                        .checked_add(from_monday.rem_euclid(5) - 3)?,
                )?
                .to_string()
            }
            Unit::Day => date(ordinal)?.to_string(),
            Unit::Clock(per_day, digits) => {
                let nanos = ordinal.rem_euclid(per_day) * (NANOS_PER_DAY / per_day);
                let (day, seconds) = (date(ordinal.div_euclid(per_day))?, nanos / 1_000_000_000);
                let minute = format!("{day} {:02}:{:02}", seconds / 3600, seconds / 60 % 60);
                match digits {
                    None => minute,
                    Some(0) => format!("{minute}:{:02}", seconds % 60),
                    Some(digits) => format!(
                        "{minute}:{:02}.{:0digits$}",
                        seconds % 60,
                        ordinal.rem_euclid(per_day / 86_400)
                    ),
                }
            }
        })
    }

    /// The ordinal of which `text` is the [`text`](Self::text).
    pub(in crate::python) fn ordinal(self, text: &str) -> Option<i64> {
        let numbers = text
            .split(|c: char| !c.is_ascii_digit())
            .take(7)
            .map(|digits| digits.parse::<u32>().ok());
        let numbers = numbers.collect::<Option<SmallVec<[_; 7]>>>()?;
        let part = |index| i64::from(numbers.get(index).copied().unwrap_or(0));
        let days = || {
            let date = Date::new(
                part(0).try_into().ok()?,
                part(1).try_into().ok()?,
                part(2).try_into().ok()?,
            )?;
            Some(i64::from(date.days_since_epoch()))
        };
        let ordinal = match self.unit() {
            Unit::Year => part(0) - 1970,
            Unit::Quarter => (part(0) - 1970) * 4 + part(1) - 1,
            Unit::Month => (part(0) - 1970) * 12 + part(1) - 1,
            Unit::Week => (days()? - self.first_week()).div_euclid(7),
            Unit::BusinessDay => (days()? + 3).div_euclid(7) * 5 + (days()? + 3).rem_euclid(7) - 3,
            Unit::Day => days()?,
            Unit::Clock(per_day, _) => {
                let seconds =
                    i128::from(days()? * 86_400 + part(3) * 3600 + part(4) * 60 + part(5));
                (seconds * i128::from(per_day) / 86_400 + i128::from(part(6)))
                    .try_into()
                    .ok()?
            }
        };
        (self.text(ordinal)? == text).then_some(ordinal)
    }
}

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

impl std::fmt::Display for Frequency {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.multiple != 1 {
            write!(f, "{}", self.multiple)?;
        }
        match Self::anchors(self.row)[self.anchor] {
            "" => f.write_str(UNITS[self.row].2),
            anchor => write!(f, "{}-{anchor}", UNITS[self.row].2),
        }
    }
}
