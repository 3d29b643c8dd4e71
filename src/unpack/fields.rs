//! Between the types of a plan and Arrow's fields.

use std::sync::Arc;

use arrow_schema::extension::{
    EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY, ExtensionType, Json, Uuid,
};
use arrow_schema::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, Fields, TimeUnit,
};

use super::types::{Number, StructType, TensorType, Type, Unit};
use crate::PickledObjectType;
use crate::column::tensor_elements::element_type;
use crate::column::tensor_type::{self, TensorShape, fixed_shape_field, variable_shape_field};
use crate::error::{Error, Result};
use crate::python::types::{fractions, pillow, shapely};

/// The key of the field metadata that holds the Python class that the Arrow type does not tell.
pub const CLASS_KEY: &str = "arrow_pickle.class";

/// The key of the field metadata that holds the values of an enum's members, as a JSON object.
pub const VALUES_KEY: &str = "arrow_pickle.values";

/// The key of the field metadata that marks a struct of kinds, of whose children one is set.
pub const KINDS_KEY: &str = "arrow_pickle.kinds";

/// The extension type of geometries.
pub(super) const WKB: &str = "geoarrow.wkb";

const NDARRAY: &str = "numpy.ndarray";

/// The key of the field metadata that holds the Python key of a field that had to be renamed.
pub const KEY_KEY: &str = "arrow_pickle.key";

const UNITS: [(Unit, TimeUnit); 4] = [
    (Unit::S, TimeUnit::Second),
    (Unit::Ms, TimeUnit::Millisecond),
    (Unit::Us, TimeUnit::Microsecond),
    (Unit::Ns, TimeUnit::Nanosecond),
];

impl Type {
    /// The field that values of this type unpack to. Fails for a type that Arrow cannot have.
    pub(crate) fn to_field(&self, name: &str) -> Result<Field> {
        if let Some(spelled) = self.as_struct() {
            return spelled.to_field(name);
        }
        let field = |data_type| Field::new(name, data_type, true);
        let arrow_unit = |unit: &Unit| UNITS[*unit as usize].1;
        let of_class = |data_type, class| Ok(annotated(field(data_type), CLASS_KEY, class));
        let pair = |first, second, part: Type| struct_of([(first, &part), (second, &part)]);
        Ok(field(match self {
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Complex64 => {
                return of_class(pair("re", "im", Self::Float32)?, "builtins.complex");
            }
            Self::Complex128 => {
                return of_class(pair("re", "im", Self::Float64)?, "builtins.complex");
            }
            &Self::Decimal { precision, scale } => decimal(precision, scale)?,
            Self::Utf8 => DataType::Utf8,
            Self::StrBytes => return of_class(DataType::Binary, "builtins.str"),
            Self::Binary => DataType::Binary,
            Self::Uuid => return Ok(tagged(field(DataType::FixedSizeBinary(16)), Uuid::NAME)),
            Self::Json => return Ok(tagged(field(DataType::Utf8), Json::NAME)),
            Self::Pickle => return Ok(PickledObjectType::field(name)),
            Self::Date => DataType::Date32,
            Self::Time(unit @ (Unit::Us | Unit::Ns)) => DataType::Time64(arrow_unit(unit)),
            Self::Time(_) => return Err(Error::invalid_argument("a time's unit is us or ns")),
            Self::Duration(unit) => DataType::Duration(arrow_unit(unit)),
            Self::Timestamp { unit, zone } => DataType::Timestamp(
                arrow_unit(unit),
                zone.as_deref().map(known_zone).transpose()?,
            ),
            Self::Enum {
                class,
                members,
                values,
            } => {
                let mut seen = foldhash::HashSet::default();
                if let Some(twice) = members.iter().find(|&name| !seen.insert(name)) {
                    let message = format_args!("the member {twice:?} comes twice");
                    return Err(Error::invalid_argument(message));
                }
                let names =
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
                let field = annotated(field(names), CLASS_KEY, class);
                if values.is_empty() {
                    return Ok(field);
                }
                let values = serde_json::to_string(values).expect("the keys are text");
                return Ok(annotated(field, VALUES_KEY, &values));
            }
            Self::List(item) => DataType::List(item.to_item()?),
            Self::Array(item) => return of_class(DataType::List(item.to_item()?), NDARRAY),
            Self::FixedSizeList { item, size } => {
                let size = i32::try_from(*size).ok().filter(|&size| size > 0);
                let size = size.ok_or_else(|| {
                    Error::invalid_argument("a list's fixed size is from 1 to 2^31 - 1")
                })?;
                DataType::FixedSizeList(item.to_item()?, size)
            }
            Self::Tuple(items) => struct_of(
                items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| (index.to_string(), item)),
            )?,
            Self::Struct(record) => return record.to_field(name),
            Self::Map { key, value, class } => {
                if !key.can_be_key() {
                    return Err(Error::invalid_argument(format_args!(
                        "{key} cannot be the key of a map"
                    )));
                }
                let entry = vec![
                    key.to_field("key")?.with_nullable(false),
                    value.to_field("value")?,
                ];
                let map = DataType::Map(Field::new_struct("entries", entry, false).into(), false);
                match class {
                    Some(class) => return of_class(map, class),
                    None => map,
                }
            }
            Self::Pairs { key, value } => DataType::List(Self::pair(key, value).to_item()?),
            Self::Tensor(tensor) => return tensor.to_field(name),
            Self::Png => {
                let file = struct_of([("bytes", &Self::Binary), ("path", &Self::Utf8)])?;
                return of_class(file, pillow::CLASS);
            }
            Self::Object { value, .. } if matches!(**value, Self::Object { .. }) => {
                return Err(Error::invalid_argument("an object cannot be as an object"));
            }
            Self::Object { class, value } => {
                let field = annotated(value.to_field(name)?, CLASS_KEY, class);
                if class != shapely::CLASS || **value != Self::Binary {
                    return Ok(field);
                }
                return Ok(annotated(
                    tagged(field, WKB),
                    EXTENSION_TYPE_METADATA_KEY,
                    "{}",
                ));
            }
            Self::Kinds(kinds) => {
                return Ok(annotated(field(struct_of(kinds)?), KINDS_KEY, "true"));
            }
            number => number
                .as_number()
                .and_then(|number| element_type(number.dtype()))
                .unwrap_or(DataType::Null),
        }))
    }

    /// The struct that `fraction` or `image` is short for.
    pub(crate) fn as_struct(&self) -> Option<Self> {
        let (class, fields) = match self {
            Self::Fraction => (
                fractions::CLASS,
                vec![("numerator", Self::Int64), ("denominator", Self::Int64)],
            ),
            Self::Image(pixels) => (
                pillow::CLASS,
                vec![
                    ("mode", Self::Utf8),
                    ("palette", Self::List(Box::new(Self::Uint8))),
                    ("pixels", Self::Tensor(pixels.clone())),
                ],
            ),
            _ => return None,
        };
        let fields = fields
            .into_iter()
            .map(|(key, field)| (key.to_owned(), field));
        Some(Self::Struct(Box::new(StructType {
            class: Some(class.to_owned()),
            fields: fields.collect(),
            ..StructType::default()
        })))
    }

    /// The struct of which `pairs` is a list.
    pub(crate) fn pair(key: &Self, value: &Self) -> Self {
        let fields = [("key", key), ("value", value)];
        Self::Struct(Box::new(StructType {
            fields: (fields
                .into_iter()
                .map(|(name, part)| (name.to_owned(), part.clone())))
            .collect(),
            ..StructType::default()
        }))
    }

    fn to_item(&self) -> Result<Arc<Field>> {
        self.to_field(Field::LIST_FIELD_DEFAULT_NAME).map(Arc::new)
    }

    /// Whether every engine takes this as the key of a map.
    pub(super) fn can_be_key(&self) -> bool {
        use Type::*;
        match self {
            Object { value, .. } => value.can_be_key(),
            Null | Json | Pickle | Complex64 | Complex128 | Fraction | Png => false,
            _ => self.children().is_empty(),
        }
    }

    /// Whether a canonical tensor can have such elements. Its item has no metadata of its own.
    pub(super) fn can_be_element(&self) -> bool {
        use Type::*;
        self.as_number().is_some()
            || matches!(
                self,
                Bool | Utf8
                    | Binary
                    | Date
                    | Timestamp { .. }
                    | Duration(_)
                    | Complex64
                    | Complex128
            )
    }

    /// The type that unpacks to `field`, or to what casts to it without loss.
    pub(crate) fn from_field(field: &Field) -> Result<Self> {
        let unit = |unit: &TimeUnit| {
            UNITS
                .iter()
                .find(|known| known.1 == *unit)
                .map_or(Unit::Us, |known| known.0)
        };
        let boxed = |field: &Field| Self::from_field(field).map(Box::new);
        let plain = |data_type: &DataType| boxed(&Field::new("", data_type.clone(), true));
        match field.extension_type_name() {
            Some(Json::NAME) => return Ok(Self::Json),
            Some(Uuid::NAME) => return Ok(Self::Uuid),
            Some(PickledObjectType::NAME) => return Ok(Self::Pickle),
            _ if tensor_type::is_tensor(field) => {
                let tensors = tensor_type::TensorType::try_new(field)?;
                let shape = match tensors.shape {
                    TensorShape::Fixed(shape) => shape.into_iter().map(Some).collect(),
                    TensorShape::Variable(rank) => vec![None; rank],
                };
                if tensors.ray || tensors.permutation.is_some() {
                    return Err(Error::unsupported(
                        "tensors unpack to the canonical types in C order",
                    ));
                }
                return Ok(Self::Tensor(TensorType {
                    element: plain(&tensors.element)?,
                    shape,
                    as_lists: false,
                }));
            }
            _ => {}
        }
        Ok(match field.data_type() {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Utf8,
            DataType::Binary
                if field
                    .metadata()
                    .get(CLASS_KEY)
                    .is_some_and(|class| class == "builtins.str") =>
            {
                Self::StrBytes
            }
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Self::Binary,
            &DataType::Decimal128(precision, scale) | &DataType::Decimal256(precision, scale) => {
                Self::Decimal { precision, scale }
            }
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time64(arrow) => Self::Time(unit(arrow)),
            DataType::Duration(arrow) => Self::Duration(unit(arrow)),
            DataType::Timestamp(arrow, zone) => Self::Timestamp {
                unit: unit(arrow),
                zone: zone.as_deref().map(str::to_owned),
            },
            DataType::Dictionary(_, values) => *plain(values)?,
            DataType::List(item) | DataType::LargeList(item) => Self::List(boxed(item)?),
            DataType::FixedSizeList(item, size) => Self::FixedSizeList {
                item: boxed(item)?,
                size: *size as usize,
            },
            DataType::Struct(fields) => {
                let fields = fields
                    .iter()
                    .map(|field| Ok((field.name().clone(), Self::from_field(field)?)));
                let fields = fields.collect::<Result<_>>()?;
                if field.metadata().contains_key(KINDS_KEY) {
                    return Ok(Self::Kinds(fields));
                }
                Self::Struct(Box::new(StructType {
                    fields,
                    drop_other_keys: true,
                    ..StructType::default()
                }))
            }
            DataType::Map(entry, _)
                if let [key, value] = crate::column::nested::children(entry.data_type())[..] =>
            {
                Self::Map {
                    key: boxed(key)?,
                    value: boxed(value)?,
                    class: field.metadata().get(CLASS_KEY).cloned(),
                }
            }
            other => Number::all()
                .find(|number| element_type(number.dtype()).as_ref() == Some(other))
                .ok_or_else(|| {
                    Error::unsupported(format_args!("Python values do not unpack to {other}"))
                })?
                .to_type(),
        })
    }
}

impl StructType {
    fn to_field(&self, name: &str) -> Result<Field> {
        if let Some(key) = self
            .rename
            .keys()
            .find(|&key| !self.fields.contains_key(key))
        {
            return Err(Error::invalid_argument(format_args!(
                "{key:?} is renamed but is not a field"
            )));
        }
        let children = self.fields.iter().map(|(key, child)| {
            let field = child
                .to_field(self.rename.get(key).unwrap_or(key))
                .map_err(|error| error.under_key(key))?;
            Ok(if field.name() == key {
                field
            } else {
                annotated(field, KEY_KEY, key)
            })
        });
        let field = Field::new(
            name,
            checked_struct(children.collect::<Result<_>>()?)?,
            true,
        );
        Ok(match &self.class {
            Some(class) => annotated(field, CLASS_KEY, class),
            None => field,
        })
    }
}

impl TensorType {
    fn to_field(&self, name: &str) -> Result<Field> {
        if !self.element.can_be_element() || self.shape.is_empty() {
            let message = format_args!(
                "a tensor has at least one axis, and elements of a plain type, not {}",
                self.element
            );
            return Err(Error::invalid_argument(message));
        }
        if self.as_lists {
            let [data, shape] = [self.element.clone(), Box::new(Type::Int32)].map(Type::List);
            let parts = struct_of([("data", &data), ("shape", &shape)])?;
            return Ok(annotated(Field::new(name, parts, true), CLASS_KEY, NDARRAY));
        }
        let element = self.element.to_field("")?.data_type().clone();
        match self.fixed_shape() {
            Some(shape) if shape.contains(&0) => Err(Error::invalid_argument(
                "a fixed shape cannot be empty: give null for that axis",
            )),
            Some(shape) => fixed_shape_field(name, element, &shape),
            None => variable_shape_field(name, element, self.shape.len()),
        }
    }
}

fn struct_of<'a>(
    children: impl IntoIterator<Item = (impl AsRef<str>, &'a Type)>,
) -> Result<DataType> {
    let fields = children
        .into_iter()
        .map(|(name, child)| child.to_field(name.as_ref()));
    checked_struct(fields.collect::<Result<_>>()?)
}

fn checked_struct(fields: Fields) -> Result<DataType> {
    let mut names = foldhash::HashSet::default();
    match fields.iter().find(|field| !names.insert(field.name())) {
        Some(twice) => Err(Error::invalid_argument(format_args!(
            "two fields are named {:?}",
            twice.name()
        ))),
        None if fields.is_empty() => Err(Error::invalid_argument(
            "a struct needs a field: Parquet has no empty one",
        )),
        None => Ok(DataType::Struct(fields)),
    }
}

fn decimal(precision: u8, scale: i8) -> Result<DataType> {
    match precision {
        _ if scale < 0 || scale as u8 > precision => Err(Error::invalid_argument(
            "a decimal's scale is from 0 to its precision",
        )),
        1..=DECIMAL128_MAX_PRECISION => Ok(DataType::Decimal128(precision, scale)),
        _ if (1..=DECIMAL256_MAX_PRECISION).contains(&precision) => {
            Ok(DataType::Decimal256(precision, scale))
        }
        _ => Err(Error::invalid_argument(
            "a decimal's precision is from 1 to 76",
        )),
    }
}

fn known_zone(zone: &str) -> Result<Arc<str>> {
    use crate::python::{DateTime, TimeZone};
    let offset = matches!(
        zone.as_bytes(),
        [
            b'+' | b'-',
            b'0'..=b'2',
            b'0'..=b'9',
            b':',
            b'0'..=b'5',
            b'0'..=b'9'
        ]
    ) && zone[1..3] < *"24";
    match offset || DateTime::from_nanos_since_epoch(0, Some(TimeZone::Named(zone))).is_some() {
        true => Ok(zone.into()),
        false => Err(Error::invalid_argument(format_args!(
            "{zone:?} is neither an IANA zone nor an offset such as +02:00"
        ))),
    }
}

pub(super) fn annotated(field: Field, key: &str, value: &str) -> Field {
    let mut metadata = field.metadata().clone();
    metadata.insert(key, value);
    field.with_metadata(metadata)
}

fn tagged(field: Field, extension: &str) -> Field {
    annotated(
        annotated(field, EXTENSION_TYPE_NAME_KEY, extension),
        EXTENSION_TYPE_METADATA_KEY,
        "",
    )
}
