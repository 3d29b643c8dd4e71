//! How numpy and torch spell dtypes.

use std::fmt::{self, Display, Write};

use super::{ByteOrder, DType, RecordField, RecordType, TimeStep, TimeUnit};
use crate::error::{Error, Result};

/// The numeric types: their name in numpy and torch, and their code if numpy has them. It is
/// searched for every array in a column, so the commonest come first.
static NUMBERS: [(DType, &str, Option<&str>); 21] = [
    (DType::Float32, "float32", Some("f4")),
    (DType::Float64, "float64", Some("f8")),
    (DType::Int64, "int64", Some("i8")),
    (DType::UInt8, "uint8", Some("u1")),
    (DType::Bool, "bool", Some("b1")),
    (DType::Int8, "int8", Some("i1")),
    (DType::Int16, "int16", Some("i2")),
    (DType::Int32, "int32", Some("i4")),
    (DType::UInt16, "uint16", Some("u2")),
    (DType::UInt32, "uint32", Some("u4")),
    (DType::UInt64, "uint64", Some("u8")),
    (DType::Float16, "float16", Some("f2")),
    (DType::Complex64, "complex64", Some("c8")),
    (DType::Complex128, "complex128", Some("c16")),
    (DType::Complex32, "complex32", None),
    (DType::BFloat16, "bfloat16", None),
    (DType::Float8E4M3Fn, "float8_e4m3fn", None),
    (DType::Float8E4M3Fnuz, "float8_e4m3fnuz", None),
    (DType::Float8E5M2, "float8_e5m2", None),
    (DType::Float8E5M2Fnuz, "float8_e5m2fnuz", None),
    (DType::Float8E8M0Fnu, "float8_e8m0fnu", None),
];

const UNITS: [(TimeUnit, &str); 14] = [
    (TimeUnit::Nanosecond, "ns"),
    (TimeUnit::Microsecond, "us"),
    (TimeUnit::Millisecond, "ms"),
    (TimeUnit::Second, "s"),
    (TimeUnit::Minute, "m"),
    (TimeUnit::Hour, "h"),
    (TimeUnit::Day, "D"),
    (TimeUnit::Week, "W"),
    (TimeUnit::Month, "M"),
    (TimeUnit::Year, "Y"),
    (TimeUnit::Picosecond, "ps"),
    (TimeUnit::Femtosecond, "fs"),
    (TimeUnit::Attosecond, "as"),
    (TimeUnit::Generic, "generic"),
];

impl TimeUnit {
    /// The unit that numpy writes as `symbol`.
    pub(crate) fn from_symbol(symbol: &[u8]) -> Option<Self> {
        let found = UNITS.iter().find(|(_, known)| known.as_bytes() == symbol);
        found.map(|&(unit, _)| unit)
    }

    /// How numpy writes the unit, such as `ns`.
    pub(crate) fn symbol(self) -> &'static str {
        let found = UNITS.iter().find(|&&(unit, _)| unit == self);
        found.expect("every unit is in the table").1
    }
}

impl DType {
    /// Reads a name (`float32`, `datetime64[ns]`), a numpy code (`>i2`, `<U3`, `|S2`, `<M8[15m]`)
    /// or a torch name (`torch.bfloat16`). The order is little-endian unless a code says otherwise.
    ///
    /// ```
    /// use arrow_pickle::tensor::{ByteOrder, DType};
    ///
    /// assert_eq!(DType::parse(">i2")?, (DType::Int16, ByteOrder::Big));
    /// assert_eq!(DType::parse("torch.float32")?.0.to_string(), "float32");
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the text names no dtype, or a structured one.
    pub fn parse(text: &str) -> Result<(Self, ByteOrder)> {
        let code = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
        let dtype = match text.strip_prefix("torch.") {
            Some(name) => Self::from_name(name),
            None if text == "object" => Some(Self::Object),
            None if text == "StringDType()" => Some(Self::String),
            None => Self::from_name(text)
                .or_else(|| parse_time(text, "datetime64", "timedelta64"))
                .or_else(|| parse_time(code, "M8", "m8"))
                .or_else(|| Self::from_code(code.as_bytes())),
        };
        let dtype =
            dtype.ok_or_else(|| Error::unsupported(format_args!("unknown dtype {text:?}")))?;
        let order = match text.starts_with('>') && dtype.swap_width() > 1 {
            true => ByteOrder::Big,
            false => ByteOrder::Little,
        };
        Ok((dtype, order))
    }

    /// The numeric type with this bare name.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let found = NUMBERS.iter().find(|(_, known, _)| *known == name);
        found.map(|(dtype, ..)| dtype.clone())
    }

    /// The type with this numpy code, which has no byte order and no time unit.
    #[inline]
    pub(crate) fn from_code(code: &[u8]) -> Option<Self> {
        let has_code = |known: Option<&str>| known.is_some_and(|known| known.as_bytes() == code);
        Some(match code {
            _ if let Some((number, ..)) = NUMBERS.iter().find(|row| has_code(row.2)) => {
                number.clone()
            }
            b"?" => Self::Bool,
            b"O" | b"O4" | b"O8" => Self::Object,
            b"M8" => Self::DateTime64(TimeUnit::Generic.into()),
            b"m8" => Self::TimeDelta64(TimeUnit::Generic.into()),
            [b'U', len @ ..] => Self::Unicode(parse_count(len)?),
            [b'S', len @ ..] => Self::Bytes(parse_count(len)?),
            [b'V', len @ ..] => Self::Void(parse_count(len)?),
            _ => return None,
        })
    }

    /// What numpy's `str(dtype)` gives in this byte order: `int16`, `>i2`, `<U3`.
    pub fn numpy_name(&self, order: ByteOrder) -> String {
        let big = order == ByteOrder::Big && self.swap_width() > 1;
        let code = big.then(|| self.numpy_code(order)).flatten();
        code.unwrap_or_else(|| self.to_string())
    }

    /// What numpy's `dtype.str` gives: `<i2`, `|b1`, `<M8[ns]`. `None` if numpy lacks the type or
    /// a code cannot describe it.
    pub fn numpy_code(&self, order: ByteOrder) -> Option<String> {
        let order = match order {
            _ if self.swap_width() == 1 => '|',
            ByteOrder::Little => '<',
            ByteOrder::Big => '>',
        };
        Some(match self {
            Self::Unicode(chars) => format!("{order}U{chars}"),
            Self::Bytes(len) => format!("{order}S{len}"),
            Self::Void(len) => format!("{order}V{len}"),
            Self::DateTime64(step) => format!("{order}M8{}", bracketed(step)),
            Self::TimeDelta64(step) => format!("{order}m8{}", bracketed(step)),
            Self::Object => format!("{order}O"),
            other => format!("{order}{}", other.number()?.2?),
        })
    }

    /// What torch's `str(dtype)` gives, such as `torch.float32`. `None` if torch lacks the type.
    pub fn torch_name(&self) -> Option<String> {
        Some(format!("torch.{}", self.number()?.1))
    }

    fn number(&self) -> Option<&'static (Self, &'static str, Option<&'static str>)> {
        NUMBERS.iter().find(|(dtype, ..)| dtype == self)
    }
}

fn parse_count(digits: &[u8]) -> Option<u32> {
    digits.first().filter(|first| first.is_ascii_digit())?;
    str::from_utf8(digits).ok()?.parse().ok()
}

fn parse_time(text: &str, datetime: &str, timedelta: &str) -> Option<DType> {
    match text.strip_prefix(datetime) {
        Some(step) => parse_step(step).map(DType::DateTime64),
        None => parse_step(text.strip_prefix(timedelta)?).map(DType::TimeDelta64),
    }
}

fn parse_step(text: &str) -> Option<TimeStep> {
    if text.is_empty() {
        return Some(TimeUnit::Generic.into());
    }
    let inner = text.strip_prefix('[')?.strip_suffix(']')?.as_bytes();
    let (digits, unit) = inner.split_at(inner.iter().position(|b| !b.is_ascii_digit())?);
    let multiple = if digits.is_empty() {
        1
    } else {
        parse_count(digits)?
    };
    Some(TimeStep::new(TimeUnit::from_symbol(unit)?, multiple))
}

/// A step as it follows a dtype's name: `[ns]`, `[15m]`, or nothing.
fn bracketed(step: &TimeStep) -> String {
    match (step.unit(), step.multiple()) {
        (TimeUnit::Generic, _) => String::new(),
        (unit, 1) => format!("[{}]", unit.symbol()),
        (unit, multiple) => format!("[{multiple}{}]", unit.symbol()),
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unicode(chars) => write!(f, "<U{chars}"),
            Self::Bytes(len) => write!(f, "|S{len}"),
            Self::Void(len) => write!(f, "|V{len}"),
            Self::DateTime64(step) => write!(f, "datetime64{}", bracketed(step)),
            Self::TimeDelta64(step) => write!(f, "timedelta64{}", bracketed(step)),
            Self::Record(record) => f.write_str(&record_name(record, self.width())),
            Self::Object => f.write_str("object"),
            Self::String => f.write_str("StringDType()"),
            number => f.write_str(number.number().expect("the rest are in the table").1),
        }
    }
}

/// numpy lists the fields of a record without gaps, and spells out the offsets of any other.
fn record_name(record: &RecordType, width: usize) -> String {
    let fields = record.fields();
    let join =
        |part: &dyn Fn(&RecordField) -> String| Vec::from_iter(fields.iter().map(part)).join(", ");
    let end = fields.iter().try_fold(0, |end, field| {
        let len = field.shape().iter().product::<usize>() * field.dtype().width();
        (field.offset() == end).then_some(end + len)
    });
    if end == Some(width) {
        let items = join(&|field| format!("({}, {})", quoted(field.name()), field_format(field)));
        return format!("[{items}]");
    }
    format!(
        "{{'names': [{}], 'formats': [{}], 'offsets': [{}], 'itemsize': {width}}}",
        join(&|field| quoted(field.name())),
        join(&|field| match field.shape() {
            [] => field_format(field),
            _ => format!("({})", field_format(field)),
        }),
        join(&|field| field.offset().to_string()),
    )
}

fn field_format(field: &RecordField) -> String {
    let dtype = field.dtype();
    let format = match (dtype, dtype.numpy_code(field.byte_order())) {
        (DType::Bool, _) => quoted("?"),
        (DType::Record(_), _) => dtype.to_string(),
        (_, Some(code)) => quoted(code.trim_start_matches('|')),
        (_, None) => quoted(&dtype.to_string()),
    };
    match field.shape() {
        [] => format,
        [len] => format!("{format}, ({len},)"),
        shape => {
            let lengths = Vec::from_iter(shape.iter().map(usize::to_string));
            format!("{format}, ({})", lengths.join(", "))
        }
    }
}

/// `text` as a Python string literal.
fn quoted(text: &str) -> String {
    let mut out = String::from('\'');
    for c in text.chars() {
        match c {
            '\'' | '\\' => out.extend(['\\', c]),
            _ if c.is_control() => _ = write!(out, "\\x{:02x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out + "'"
}
