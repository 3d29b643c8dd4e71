//! The Python type of a value, as far as its data does not tell it: a tuple, a numpy scalar, a zone.
//!
//! A plan records this for each path at which all rows agree, so its serde form is a file format.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::reduction::Reduction;
use super::{
    ArrayOrigin, Data, DateTime, Leaf, MappingKind, Name, NdArray, SequenceKind, TimeZone,
};
use crate::pickle::{Kind, Value};
use crate::tensor::{ByteOrder, DType, Scalar, Tensor, TimeUnit};

/// What a value was in Python.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Original<'a> {
    /// The one type that its data stands for, such as `int`, `list`, `dict` or `date`.
    #[default]
    Builtin,
    Tuple,
    Set,
    Frozenset,
    Deque {
        maxlen: Option<usize>,
    },
    UserList,
    OrderedDict,
    Defaultdict {
        factory: Option<Class<'a>>,
    },
    Counter,
    UserDict,
    UserString,
    Bytearray,
    Decimal,
    Uuid,
    /// A class or a function, which Python imports by the name that is its value.
    Global,
    /// The class is called with the value: a path with its text, or an enum with a member's value.
    Call(Class<'a>),
    Datetime {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        zone: Option<Zone<'a>>,
        /// The unit of a `pandas.Timestamp`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pandas: Option<PandasUnit>,
    },
    PandasTimedelta(PandasUnit),
    NumpyScalar(ElementType),
    Array {
        dtype: ElementType,
        rank: usize,
        library: ArrayLibrary,
    },
    /// What cannot be written back, such as a masked array. Inference puts it in no plan.
    Unrecordable,
}

/// The module and the qualified name of a class or a function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Class<'a>(pub(crate) Cow<'a, str>, pub(crate) Cow<'a, str>);

impl<'a> Class<'a> {
    #[inline]
    pub(crate) fn of(name: Name<'a>) -> Self {
        Self(name.module().into(), name.into_name())
    }

    /// The class that `module.name` most likely is.
    pub(crate) fn from_dotted(dotted: &str) -> Class<'static> {
        let (module, name) = dotted.rsplit_once('.').unwrap_or(("builtins", dotted));
        Class(module.to_owned().into(), name.to_owned().into())
    }

    fn into_owned(self) -> Class<'static> {
        Class(owned(self.0), owned(self.1))
    }
}

/// A `tzinfo`: a zone of the IANA database if it has a `key`, and otherwise a fixed offset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Zone<'a> {
    pub(crate) library: ZoneLibrary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Cow<'a, str>>,
    /// Seconds east of UTC.
    pub(crate) offset: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<Cow<'a, str>>,
}

impl<'a> Zone<'a> {
    #[inline]
    pub(crate) fn new(zone: TimeZone<'a>, library: ZoneLibrary) -> Self {
        let (key, offset, label) = match zone {
            TimeZone::Fixed { seconds, label } => (None, seconds, label),
            TimeZone::Named(key) => (Some(key), 0, None),
        };
        Self {
            library,
            key: key.map(Cow::Borrowed),
            offset,
            label: label.map(Cow::Borrowed),
        }
    }

    pub(crate) fn time_zone(&self) -> TimeZone<'_> {
        match &self.key {
            Some(key) => TimeZone::Named(key),
            None => TimeZone::Fixed {
                seconds: self.offset,
                label: self.label.as_deref(),
            },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ZoneLibrary {
    /// `datetime.timezone` and `zoneinfo`.
    #[default]
    Standard,
    Pytz,
    Dateutil,
}

/// Each has the number of numpy's code for it, which pandas pickles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PandasUnit {
    S = 7,
    Ms = 8,
    Us = 9,
    Ns = 10,
}

impl PandasUnit {
    /// The unit that ends the arguments. Before pandas 2 there was none.
    fn of(code: Option<Value<'_>>) -> Self {
        let code = code.and_then(|code| code.as_i64());
        let known = [Self::S, Self::Ms, Self::Us].into_iter();
        (known.into_iter().find(|unit| Some(*unit as i64) == code)).unwrap_or(Self::Ns)
    }

    pub(crate) fn nanos(self) -> i128 {
        1000_i128.pow(Self::Ns as u32 - self as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ArrayLibrary {
    Numpy,
    Torch { requires_grad: bool },
    TorchParameter { requires_grad: bool },
}

/// A little-endian dtype, by numpy's name. Text and bytes of width 0 are as wide as the longest element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ElementType(pub(crate) DType);

impl Serialize for ElementType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for ElementType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = DType::parse(&String::deserialize(deserializer)?);
        Ok(Self(parsed.map_err(de::Error::custom)?.0))
    }
}

impl ElementType {
    #[inline]
    fn of(tensor: &Tensor<'_>) -> Option<Self> {
        if tensor.byte_order() == ByteOrder::Big {
            return None;
        }
        let longest_is = |width: u32| {
            let is_full = |element| match element {
                Scalar::Text(text) => text.code_points().len() == width as usize,
                Scalar::Bytes(bytes) => bytes.len() == width as usize,
                _ => false,
            };
            width <= 1 || tensor.prepaid_scalars().any(is_full)
        };
        Some(Self(match *tensor.dtype() {
            DType::Unicode(width) if longest_is(width) => DType::Unicode(0),
            DType::Bytes(width) if longest_is(width) => DType::Bytes(0),
            DType::Record(_) | DType::Void(_) => return None,
            DType::DateTime64(step) | DType::TimeDelta64(step)
                if !(TimeUnit::Week..=TimeUnit::Nanosecond).contains(&step.unit()) =>
            {
                return None;
            }
            ref other => other.clone(),
        }))
    }
}

impl<'g> Original<'g> {
    /// What `value` was, whose data is `data`.
    #[inline]
    pub(crate) fn of(value: Value<'g>, data: &Data<'g>) -> Self {
        Self::recordable(value, data).unwrap_or(Self::Unrecordable)
    }

    #[inline]
    fn recordable(value: Value<'g>, data: &Data<'g>) -> Option<Self> {
        Some(match data {
            Data::Leaf(leaf) => return Self::of_leaf(value, leaf),
            Data::List(sequence) => match sequence.kind() {
                SequenceKind::List => Self::Builtin,
                SequenceKind::Tuple => Self::Tuple,
                SequenceKind::Set => Self::Set,
                SequenceKind::FrozenSet => Self::Frozenset,
                SequenceKind::Deque(maxlen) => Self::Deque { maxlen },
                SequenceKind::UserList => Self::UserList,
            },
            Data::Map(mapping) => match mapping.kind() {
                MappingKind::Dict => Self::Builtin,
                MappingKind::OrderedDict => Self::OrderedDict,
                MappingKind::Counter => Self::Counter,
                MappingKind::UserDict => Self::UserDict,
                MappingKind::MappingProxy => return None,
                MappingKind::DefaultDict => Self::Defaultdict {
                    factory: match mapping.default_factory() {
                        Some(factory) => Some(Class::of(factory.as_global()?.into())),
                        None => None,
                    },
                },
            },
            Data::Enum(member) => Self::Call(Class::of(member.class().clone())),
            Data::Tensor(array) => return Self::of_array(value, array),
            Data::Rich(record) if record.is_subclass() => return None,
            Data::Rich(_) | Data::Record(_) | Data::Lowered(_) => Self::Builtin,
        })
    }

    #[inline]
    fn of_leaf(value: Value<'g>, leaf: &Leaf<'g>) -> Option<Self> {
        Some(match leaf {
            Leaf::Packed(scalar) => Self::NumpyScalar(ElementType::of(scalar)?),
            Leaf::Str(_) if value.as_object().is_some() => Self::UserString,
            Leaf::Bytes(_) if matches!(value.kind(), Kind::ByteArray(_)) => Self::Bytearray,
            Leaf::Decimal(_) => Self::Decimal,
            Leaf::Uuid(_) => Self::Uuid,
            // The text does not tell where the module of a nested name ends, and a lambda has no name.
            Leaf::Global(name) if name.name().contains(['.', '<', '(']) => return None,
            Leaf::Global(_) => Self::Global,
            Leaf::Formatted(_) => {
                let class = Reduction::of(value.as_object()?).callable.as_global()?;
                // Only Python 3.13 has `pathlib._local`.
                let module = class.module().trim_end_matches("._local");
                Self::Call(Class(module.into(), class.name().into()))
            }
            Leaf::DateTime(moment) => return Self::of_datetime(value, moment),
            Leaf::TimeDelta(_) => {
                let (class, args) = value.as_object()?.as_plain_call()?;
                match class.module() {
                    "datetime" => Self::Builtin,
                    _ => Self::PandasTimedelta(PandasUnit::of(args.get(1))),
                }
            }
            _ => Self::Builtin,
        })
    }

    #[inline]
    fn of_datetime(value: Value<'g>, moment: &DateTime<'g>) -> Option<Self> {
        let (class, args) = value.as_object()?.as_plain_call()?;
        let (tzinfo, pandas) = match class.module() {
            "datetime" => (args.get(1), None),
            _ => (args.get(2), Some(PandasUnit::of(args.get(3)))),
        };
        let library = || {
            let class = Reduction::of(tzinfo?.as_object()?).callable.as_global()?;
            match class.module().split('.').next()? {
                "pytz" => Some(ZoneLibrary::Pytz),
                "dateutil" => Some(ZoneLibrary::Dateutil),
                _ => None,
            }
        };
        let zone =
            (moment.time().zone()).map(|zone| Zone::new(zone, library().unwrap_or_default()));
        Some(Self::Datetime { zone, pandas })
    }

    #[inline]
    fn of_array(value: Value<'g>, array: &NdArray<'g>) -> Option<Self> {
        if array.subclass().is_some() {
            return None;
        }
        let dtype = match array.tensor() {
            Some(tensor) => ElementType::of(tensor)?,
            None => ElementType(Some(DType::Object).filter(|object| object == array.dtype())?),
        };
        let object = value.as_object()?;
        let flag = |index| object.args().get(index)?.as_bool();
        let library = match array.origin() {
            ArrayOrigin::Numpy if super::types::numpy::has_dtype_metadata(object) => return None,
            ArrayOrigin::Numpy => ArrayLibrary::Numpy,
            _ if super::torch_storage::class_of(&dtype.0).is_none() => return None,
            ArrayOrigin::Torch => ArrayLibrary::Torch {
                requires_grad: flag(4)?,
            },
            ArrayOrigin::TorchParameter => ArrayLibrary::TorchParameter {
                requires_grad: flag(1)?,
            },
        };
        let rank = array.shape().len();
        Some(Self::Array {
            dtype,
            rank,
            library,
        })
    }

    pub(crate) fn into_owned(self) -> Original<'static> {
        match self {
            Self::Builtin => Original::Builtin,
            Self::Tuple => Original::Tuple,
            Self::Set => Original::Set,
            Self::Frozenset => Original::Frozenset,
            Self::Deque { maxlen } => Original::Deque { maxlen },
            Self::UserList => Original::UserList,
            Self::OrderedDict => Original::OrderedDict,
            Self::Defaultdict { factory } => Original::Defaultdict {
                factory: factory.map(Class::into_owned),
            },
            Self::Counter => Original::Counter,
            Self::UserDict => Original::UserDict,
            Self::UserString => Original::UserString,
            Self::Bytearray => Original::Bytearray,
            Self::Decimal => Original::Decimal,
            Self::Uuid => Original::Uuid,
            Self::Global => Original::Global,
            Self::Call(class) => Original::Call(class.into_owned()),
            Self::Datetime { zone, pandas } => Original::Datetime {
                zone: zone.map(|zone| Zone {
                    library: zone.library,
                    key: zone.key.map(owned),
                    offset: zone.offset,
                    label: zone.label.map(owned),
                }),
                pandas,
            },
            Self::PandasTimedelta(unit) => Original::PandasTimedelta(unit),
            Self::NumpyScalar(dtype) => Original::NumpyScalar(dtype),
            Self::Array {
                dtype,
                rank,
                library,
            } => Original::Array {
                dtype,
                rank,
                library,
            },
            Self::Unrecordable => Original::Unrecordable,
        }
    }
}

fn owned(text: Cow<'_, str>) -> Cow<'static, str> {
    text.into_owned().into()
}
