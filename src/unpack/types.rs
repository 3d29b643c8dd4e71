//! The types of a plan. Their serde form is the plan's file format, so it only ever grows.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;

use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::pickle::same_bytes;
use crate::tensor::DType;

pub(crate) type Keyed<T> = IndexMap<String, T, foldhash::fast::RandomState>;

/// The place of `key`. Rows mostly have their keys in one order, so `guess` saves hashing it.
#[inline(always)]
pub(crate) fn index_of<T>(keyed: &Keyed<T>, key: &str, guess: usize) -> Option<usize> {
    match keyed.get_index(guess) {
        Some((expected, _)) if same_bytes(expected.as_bytes(), key.as_bytes()) => Some(guess),
        _ => {
            let is_key = |known: &String| same_bytes(known.as_bytes(), key.as_bytes());
            (keyed.raw_entry_v1()).index_from_hash(keyed.hasher().hash_one(key), is_key)
        }
    }
}

/// What the values at one path become.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
// Filling asks a column for its type at every value, and a plain tag is the quickest to read.
#[repr(u8)]
pub(crate) enum Type {
    Null,
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Float16,
    Float32,
    Float64,
    Complex64,
    Complex128,
    Fraction,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Utf8,
    /// Text that may have lone surrogates, as the bytes that Python's `surrogatepass` gives.
    StrBytes,
    Binary,
    Uuid,
    Date,
    Time(Unit),
    Duration(Unit),
    Timestamp {
        unit: Unit,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        zone: Option<String>,
    },
    /// The names of an enum's members, as a dictionary.
    Enum {
        class: String,
        /// Every batch's dictionary starts with these. Polars reads an IPC file only if all its
        /// batches have the same one.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        members: Vec<String>,
        /// The values of members by name, which the field's metadata records.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        values: BTreeMap<String, serde_json::Value>,
    },
    List(Box<Type>),
    /// A list whose field's metadata records that it was a numpy array.
    Array(Box<Type>),
    FixedSizeList {
        item: Box<Type>,
        size: usize,
    },
    Tuple(Vec<Type>),
    Struct(Box<StructType>),
    Map {
        key: Box<Type>,
        value: Box<Type>,
        /// The class of the instances whose attributes the entries are. Without one they are of dicts.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        class: Option<String>,
    },
    /// Dicts whose keys no map can have, as a list of structs of `key` and `value`.
    Pairs {
        key: Box<Type>,
        value: Box<Type>,
    },
    Tensor(TensorType),
    Image(TensorType),
    /// An image as a struct of `bytes`, a PNG file, and `path`, which is null.
    Png,
    /// Objects of one class, each as the value that it stands for: the argument of an imported enum
    /// member, or the rows of a DataFrame.
    Object {
        class: String,
        #[serde(rename = "as")]
        value: Box<Type>,
    },
    /// Values of several kinds, as a struct of which the child that is named for a value's kind is set.
    Kinds(#[serde(deserialize_with = "each_key_once")] Keyed<Type>),
    Json,
    /// Stays an object column.
    Pickle,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StructType {
    /// The class that every value must be an instance of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) class: Option<String>,
    /// By key or attribute. `__class__` takes the name of an instance's class.
    #[serde(deserialize_with = "each_key_once")]
    pub(crate) fields: Keyed<Type>,
    /// The Arrow names of the fields that are not named after their key.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) rename: Keyed<String>,
    /// Whether a key that is not among the fields is left out. Otherwise the value does not fit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) drop_other_keys: bool,
}

/// Refuses a key that an editor has put in twice, where a map would keep the later one.
fn each_key_once<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Keyed<Type>, D::Error> {
    struct Fields;
    impl<'de> de::Visitor<'de> for Fields {
        type Value = Keyed<Type>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object with a type for each key")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut fields = Keyed::default();
            while let Some(key) = map.next_key::<String>()? {
                if fields.contains_key(&key) {
                    return Err(de::Error::custom(format_args!(
                        "the key {key:?} comes twice"
                    )));
                }
                fields.insert(key, map.next_value()?);
            }
            Ok(fields)
        }
    }
    deserializer.deserialize_map(Fields)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TensorType {
    pub(crate) element: Box<Type>,
    /// `None` for an axis whose length varies.
    pub(crate) shape: Vec<Option<usize>>,
    /// Whether it is a plain struct of two lists, `data` and `shape`. Both of Arrow's tensor types
    /// hold a `FixedSizeList`, which pyarrow before 26 cannot read from Parquet under a null.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) as_lists: bool,
}

impl TensorType {
    /// The shape, if it is stored as an `arrow.fixed_shape_tensor`.
    pub(crate) fn fixed_shape(&self) -> Option<Vec<usize>> {
        if self.as_lists {
            return None;
        }
        self.shape.iter().copied().collect()
    }
}

/// A unit of time, from the coarsest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

/// A number type that Arrow and numpy share. Of two that hold a value, the earlier is narrower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Number {
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Float16,
    Float32,
    Float64,
}

static NUMBERS: [(Number, DType, Type); 11] = [
    (Number::Int8, DType::Int8, Type::Int8),
    (Number::Uint8, DType::UInt8, Type::Uint8),
    (Number::Int16, DType::Int16, Type::Int16),
    (Number::Uint16, DType::UInt16, Type::Uint16),
    (Number::Int32, DType::Int32, Type::Int32),
    (Number::Uint32, DType::UInt32, Type::Uint32),
    (Number::Int64, DType::Int64, Type::Int64),
    (Number::Uint64, DType::UInt64, Type::Uint64),
    (Number::Float16, DType::Float16, Type::Float16),
    (Number::Float32, DType::Float32, Type::Float32),
    (Number::Float64, DType::Float64, Type::Float64),
];

impl Number {
    pub(crate) fn all() -> impl DoubleEndedIterator<Item = Self> {
        NUMBERS.iter().map(|entry| entry.0)
    }

    /// The type that holds every value of `dtype`. bfloat16 and float8 widen to `Float32`.
    #[inline]
    pub(crate) fn of(dtype: &DType) -> Option<Self> {
        Some(match dtype {
            DType::Int8 => Self::Int8,
            DType::UInt8 => Self::Uint8,
            DType::Int16 => Self::Int16,
            DType::UInt16 => Self::Uint16,
            DType::Int32 => Self::Int32,
            DType::UInt32 => Self::Uint32,
            DType::Int64 => Self::Int64,
            DType::UInt64 => Self::Uint64,
            DType::Float16 => Self::Float16,
            DType::Float64 => Self::Float64,
            _ if dtype.is_float() => Self::Float32,
            _ => return None,
        })
    }

    #[inline]
    pub(crate) fn dtype(self) -> &'static DType {
        &NUMBERS[self as usize].1
    }

    pub(crate) fn to_type(self) -> Type {
        NUMBERS[self as usize].2.clone()
    }

    /// The least and the greatest value of an integer type.
    #[inline]
    pub(crate) fn range(self) -> Option<(i128, i128)> {
        let bits = 8 << (self as u32 / 2);
        match self {
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => {
                Some((-1 << (bits - 1), (1 << (bits - 1)) - 1))
            }
            Self::Uint8 | Self::Uint16 | Self::Uint32 | Self::Uint64 => Some((0, (1 << bits) - 1)),
            Self::Float16 | Self::Float32 | Self::Float64 => None,
        }
    }
}

/// `value` as a float, if that is exact.
#[inline]
pub(crate) fn exact_float(value: i128) -> Option<f64> {
    let magnitude = value.unsigned_abs();
    (magnitude.leading_zeros() + magnitude.trailing_zeros() >= 128 - f64::MANTISSA_DIGITS)
        .then_some(value as f64)
}

impl Type {
    pub(crate) fn as_number(&self) -> Option<Number> {
        NUMBERS
            .iter()
            .find(|entry| entry.2 == *self)
            .map(|entry| entry.0)
    }

    /// Whether this is a list, of any of the three kinds.
    #[inline]
    pub(crate) fn is_list(&self) -> bool {
        matches!(
            self,
            Self::List(_) | Self::Array(_) | Self::FixedSizeList { .. }
        )
    }

    /// The types directly inside this one.
    pub(crate) fn children(&self) -> Vec<&Type> {
        match self {
            Self::List(item) | Self::Array(item) | Self::FixedSizeList { item, .. } => vec![item],
            Self::Tensor(tensor) | Self::Image(tensor) => vec![&tensor.element],
            Self::Tuple(items) => items.iter().collect(),
            Self::Struct(record) => record.fields.values().collect(),
            Self::Kinds(kinds) => kinds.values().collect(),
            Self::Object { value, .. } => vec![value],
            Self::Map { key, value, .. } | Self::Pairs { key, value } => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// Whether this type or any inside it passes `test`.
    pub(crate) fn has(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.has(test))
    }

    /// Whether any part of this type falls back to JSON.
    pub(crate) fn has_json(&self) -> bool {
        self.has(&|part| *part == Self::Json)
    }

    /// Whether any part of this type holds values that share no Arrow type.
    pub(crate) fn is_mixed(&self) -> bool {
        self.has(&|part| matches!(part, Self::Json | Self::Kinds(_)))
    }

    /// The number of Parquet columns, roughly.
    pub(crate) fn leaves(&self) -> usize {
        self.children()
            .into_iter()
            .map(Self::leaves)
            .sum::<usize>()
            .max(1)
    }
}

/// A short form for people, such as `struct<id: int64, tags: list<utf8>>`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |parts: Vec<String>| parts.join(", ");
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Time(unit) => write!(f, "time[{}]", word(unit)),
            Self::Duration(unit) => write!(f, "duration[{}]", word(unit)),
            Self::Timestamp { unit, zone: None } => write!(f, "timestamp[{}]", word(unit)),
            Self::Timestamp {
                unit,
                zone: Some(zone),
            } => write!(f, "timestamp[{}, {zone}]", word(unit)),
            Self::Enum { class, .. } => write!(f, "enum {class}"),
            Self::List(item) | Self::Array(item) => write!(f, "list<{item}>"),
            Self::FixedSizeList { item, size } => write!(f, "list<{item}>[{size}]"),
            Self::Tuple(items) => write!(
                f,
                "tuple<{}>",
                list(items.iter().map(Self::to_string).collect())
            ),
            Self::Struct(record) => {
                let fields = record.fields.iter().map(|(key, field)| {
                    format!("{}: {field}", record.rename.get(key).unwrap_or(key))
                });
                write!(
                    f,
                    "{}<{}>",
                    record.class.as_deref().unwrap_or("struct"),
                    list(fields.collect())
                )
            }
            Self::Map { key, value, class } => {
                write!(f, "map<{key}, {value}>")?;
                class.iter().try_for_each(|class| write!(f, " of {class}"))
            }
            Self::Pairs { key, value } => write!(f, "pairs<{key}, {value}>"),
            Self::Object { class, value } => write!(f, "{class}({value})"),
            Self::Kinds(kinds) => {
                let kinds = kinds.iter().map(|(name, kind)| format!("{name}: {kind}"));
                write!(f, "kinds<{}>", list(kinds.collect()))
            }
            Self::Tensor(tensor) | Self::Image(tensor) => {
                let axes = tensor
                    .shape
                    .iter()
                    .map(|len| len.map_or_else(|| "?".to_owned(), |len| len.to_string()));
                let name = if matches!(self, Self::Image(_)) {
                    "image"
                } else {
                    "tensor"
                };
                write!(f, "{name}<{}>[{}]", tensor.element, list(axes.collect()))
            }
            plain => f.write_str(&word(plain)),
        }
    }
}

/// The name of a variant, as a plan spells it.
pub(crate) fn word(variant: &impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        Ok(serde_json::Value::Object(content)) => content.keys().cloned().collect(),
        _ => String::new(),
    }
}
