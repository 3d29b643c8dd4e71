//! The pickles of datetimes, decimals, UUIDs and numpy arrays, in the shapes that Python writes.
//!
//! Each function writes one value to a [`Writer`], and [`GraphBuilder`] has a method for each.

use jiff::tz::TimeZoneDatabase;

use super::temporal::{Date, DateTime, Time, TimeDelta, TimeZone};
use super::write_numpy;
use crate::error::{Error, Result};
use crate::pickle::{GraphBuilder, Node, Writer, opcode as op};
use crate::tensor::Tensor;

const SECONDS_PER_DAY: i64 = 86_400;

/// The bit that marks the second of two equal wall-clock times.
const FOLD: u8 = 0x80;

/// Values of Python's standard library and of numpy.
impl GraphBuilder {
    /// A `datetime.date`.
    pub fn date(&self, value: Date) -> Node {
        self.or_defer(self.written(|writer| {
            date(writer, value);
            Ok(())
        }))
    }

    /// A `datetime.time`.
    ///
    /// # Errors
    ///
    /// If it is finer than a microsecond, or its zone is not one that Python has.
    pub fn time(&self, value: Time<'_>) -> Result<Node> {
        self.written(|writer| time(writer, value))
    }

    /// A `datetime.datetime`. A named zone becomes a `zoneinfo.ZoneInfo`.
    ///
    /// ```
    /// use arrow_pickle::pickle::GraphBuilder;
    /// use arrow_pickle::python::{DateTime, TimeZone};
    ///
    /// let paris = Some(TimeZone::Named("Europe/Paris"));
    /// let moment = DateTime::from_nanos_since_epoch(0, paris).expect("it is in range");
    /// let b = GraphBuilder::new();
    /// let sale = b.tuple([b.datetime(moment)?, b.decimal("19.90")?]);
    /// let graph = b.finish(sale)?;
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`time`](Self::time).
    pub fn datetime(&self, value: DateTime<'_>) -> Result<Node> {
        self.written(|writer| datetime(writer, value))
    }

    /// A `datetime.timedelta`.
    ///
    /// # Errors
    ///
    /// If it is finer than a microsecond.
    pub fn timedelta(&self, value: TimeDelta) -> Result<Node> {
        self.written(|writer| timedelta(writer, value))
    }

    /// A `decimal.Decimal`, from text such as `-12.340`, `1E+50`, `NaN` or `Infinity`.
    ///
    /// # Errors
    ///
    /// If the text is not such a number.
    pub fn decimal(&self, text: &str) -> Result<Node> {
        self.written(|writer| decimal(writer, text))
    }

    /// A `uuid.UUID`, from its bytes in the order in which it is printed.
    pub fn uuid(&self, bytes: [u8; 16]) -> Node {
        self.or_defer(self.written(|writer| {
            uuid(writer, bytes);
            Ok(())
        }))
    }

    /// A writable `numpy.ndarray` in C order, which numpy 1 and 2 both load.
    ///
    /// # Errors
    ///
    /// If numpy lacks the dtype, as it does bfloat16, or if repeated elements take the array past
    /// the tensor's [limits](Tensor::with_limits).
    pub fn ndarray(&self, tensor: &Tensor<'_>) -> Result<Node> {
        self.written(|writer| write_numpy::ndarray(writer, tensor))
    }
}

pub(crate) fn date(writer: &mut Writer<'_>, value: Date) {
    writer.begin_call("datetime", "date", 1);
    writer.bytes(&date_state(value));
    writer.end_call(1);
}

pub(crate) fn time(writer: &mut Writer<'_>, value: Time<'_>) -> Result<()> {
    let mut state = time_state(value)?;
    if value.fold() {
        state[0] |= FOLD;
    }
    with_zone(writer, "time", &state, value.zone())
}

pub(crate) fn datetime(writer: &mut Writer<'_>, value: DateTime<'_>) -> Result<()> {
    let clock = clock_for_zoneinfo(value);
    let state = datetime_state(value.date(), clock)?;
    with_zone(writer, "datetime", &state, clock.zone())
}

pub(super) fn datetime_state(date: Date, clock: Time<'_>) -> Result<[u8; 10]> {
    let mut state = [0; 10];
    state[..4].copy_from_slice(&date_state(date));
    state[4..].copy_from_slice(&time_state(clock)?);
    if clock.fold() {
        state[2] |= FOLD;
    }
    Ok(state)
}

/// pytz pins an offset where `zoneinfo` works one out from the fold. To keep the instant of a
/// value read from pytz, this changes the fold, or failing that fixes the offset.
fn clock_for_zoneinfo(value: DateTime<'_>) -> Time<'_> {
    let clock = value.time();
    let (Some(TimeZone::Named(_)), Some(seconds)) = (clock.zone(), value.utc_offset()) else {
        return clock;
    };
    let keeps_offset = |clock: &Time<'_>| {
        DateTime::new(value.date(), *clock).and_then(|moment| moment.utc_offset()) == Some(seconds)
    };
    let fixed = TimeZone::Fixed {
        seconds,
        label: None,
    };
    [clock, clock.with_fold(!clock.fold())]
        .into_iter()
        .find(keeps_offset)
        .unwrap_or(clock.with_zone(fixed))
}

pub(crate) fn timedelta(writer: &mut Writer<'_>, value: TimeDelta) -> Result<()> {
    let micros = whole_micros(value.as_nanos())?;
    let seconds = micros.div_euclid(1_000_000) as i64;
    duration(writer, seconds, micros.rem_euclid(1_000_000) as i64);
    Ok(())
}

pub(crate) fn decimal(writer: &mut Writer<'_>, text: &str) -> Result<()> {
    if !is_decimal(text) {
        return Err(Error::invalid_argument(format_args!(
            "{text:?} is not a decimal number"
        )));
    }
    writer.begin_call("decimal", "Decimal", 1);
    writer.str(text);
    writer.end_call(1);
    Ok(())
}

pub(crate) fn uuid(writer: &mut Writer<'_>, bytes: [u8; 16]) {
    writer.global("uuid", "UUID");
    writer.raw(&[op::EMPTY_TUPLE, op::NEWOBJ, op::EMPTY_DICT, op::MARK]);
    writer.str("int");
    writer.u128(u128::from_be_bytes(bytes));
    writer.raw(&[op::SETITEMS, op::BUILD]);
}

fn date_state(value: Date) -> [u8; 4] {
    let [high, low] = value.year().to_be_bytes();
    [high, low, value.month(), value.day()]
}

fn time_state(value: Time<'_>) -> Result<[u8; 6]> {
    let [.., high, mid, low] = whole_micros(value.nanosecond().into())?.to_be_bytes();
    Ok([value.hour(), value.minute(), value.second(), high, mid, low])
}

fn whole_micros(nanos: i128) -> Result<i128> {
    match nanos % 1000 {
        0 => Ok(nanos / 1000),
        _ => Err(Error::unsupported(
            "Python's datetime module holds nothing finer than a microsecond",
        )),
    }
}

fn duration(writer: &mut Writer<'_>, seconds: i64, micros: i64) {
    writer.begin_call("datetime", "timedelta", 3);
    writer.int(seconds.div_euclid(SECONDS_PER_DAY));
    writer.int(seconds.rem_euclid(SECONDS_PER_DAY));
    writer.int(micros);
    writer.end_call(3);
}

fn with_zone(
    writer: &mut Writer<'_>,
    class: &str,
    state: &[u8],
    zone: Option<TimeZone<'_>>,
) -> Result<()> {
    let args = 1 + usize::from(zone.is_some());
    writer.begin_call("datetime", class, args);
    writer.bytes(state);
    if let Some(zone) = zone {
        self::zone(writer, zone)?;
    }
    writer.end_call(args);
    Ok(())
}

/// A `tzinfo`.
pub(crate) fn zone(writer: &mut Writer<'_>, zone: TimeZone<'_>) -> Result<()> {
    match zone {
        TimeZone::Fixed { seconds, label } => fixed_zone(writer, seconds.into(), label),
        TimeZone::Named(name) => named_zone(writer, name),
    }
}

fn fixed_zone(writer: &mut Writer<'_>, seconds: i64, label: Option<&str>) -> Result<()> {
    if seconds.abs() >= SECONDS_PER_DAY {
        return Err(Error::invalid_argument(format_args!(
            "an offset of {seconds} seconds is a day or more from UTC"
        )));
    }
    let args = 1 + usize::from(label.is_some());
    writer.begin_call("datetime", "timezone", args);
    duration(writer, seconds, 0);
    if let Some(label) = label {
        writer.str(label);
    }
    writer.end_call(args);
    Ok(())
}

/// `getattr(ZoneInfo, "_unpickle")(key, 1)`.
fn named_zone(writer: &mut Writer<'_>, name: &str) -> Result<()> {
    // The database takes a name in any case. Python looks for a file, so it needs the exact one.
    let zone = TimeZoneDatabase::bundled().get(name).ok();
    let Some(key) = zone.as_ref().and_then(|zone| zone.iana_name()) else {
        return Err(Error::invalid_argument(format_args!(
            "{name:?} is not a zone of the IANA database"
        )));
    };
    writer.begin_call("builtins", "getattr", 2);
    writer.global("zoneinfo", "ZoneInfo");
    writer.str("_unpickle");
    writer.end_call(2);
    writer.str(key);
    writer.int(1);
    writer.end_tuple(2);
    writer.op(op::REDUCE);
    Ok(())
}

/// Whether `Decimal` takes the text, leaving aside the blanks and underscores that it ignores.
fn is_decimal(text: &str) -> bool {
    /// Python's exponents stop just short of 19 digits, with the coefficient's length added.
    const MOST_EXPONENT_DIGITS: usize = 17;

    fn unsigned(text: &str) -> &str {
        text.strip_prefix(['+', '-']).unwrap_or(text)
    }
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let text = unsigned(text);
    let is_word = |word: &str| text.eq_ignore_ascii_case(word);
    let is_nan = |word: &str| {
        let parts = text.split_at_checked(word.len());
        parts.is_some_and(|(start, payload)| start.eq_ignore_ascii_case(word) && digits(payload))
    };
    if is_word("inf") || is_word("infinity") || is_nan("nan") || is_nan("snan") {
        return true;
    }
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let exponent = unsigned(exponent);
    [whole, fraction, exponent].into_iter().all(digits)
        && whole.len() + fraction.len() > 0
        && (1..=MOST_EXPONENT_DIGITS).contains(&exponent.len())
}
