//! pyarrow's types, fields and schemas: from their pickles, and to their recipes.

use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, IntervalUnit, Metadata, Schema, TimeUnit};
use serde::{Deserialize, Serialize};

use super::call;
use crate::pickle::{Items, Value};
use crate::python::Recipe;
use crate::python::lowered::Meter;
use crate::python::types::table::COLUMN_COST;

/// How deeply types may nest. A plan's JSON has to hold their recipe.
const MOST_LEVELS: usize = 12;

const UNITS: [(&str, TimeUnit); 4] = [
    ("s", TimeUnit::Second),
    ("ms", TimeUnit::Millisecond),
    ("us", TimeUnit::Microsecond),
    ("ns", TimeUnit::Nanosecond),
];

/// The types that `type_for_alias` makes.
static ALIASES: [(&str, DataType); 30] = {
    use DataType::*;
    use TimeUnit::*;
    [
        ("null", Null),
        ("bool", Boolean),
        ("int8", Int8),
        ("int16", Int16),
        ("int32", Int32),
        ("int64", Int64),
        ("uint8", UInt8),
        ("uint16", UInt16),
        ("uint32", UInt32),
        ("uint64", UInt64),
        ("halffloat", Float16),
        ("float", Float32),
        ("double", Float64),
        ("string", Utf8),
        ("large_string", LargeUtf8),
        ("string_view", Utf8View),
        ("binary", Binary),
        ("large_binary", LargeBinary),
        ("binary_view", BinaryView),
        ("date32[day]", Date32),
        ("date64[ms]", Date64),
        ("time32[s]", Time32(Second)),
        ("time32[ms]", Time32(Millisecond)),
        ("time64[us]", Time64(Microsecond)),
        ("time64[ns]", Time64(Nanosecond)),
        ("duration[s]", Duration(Second)),
        ("duration[ms]", Duration(Millisecond)),
        ("duration[us]", Duration(Microsecond)),
        ("duration[ns]", Duration(Nanosecond)),
        (
            "month_day_nano_interval",
            Interval(IntervalUnit::MonthDayNano),
        ),
    ]
};

/// The tag of an enum of Polars 1, which takes the keys of its dictionary for positions among the categories.
pub(super) const ENUM_BY_KEYS: &str = "_PL_ENUM_VALUES";

pub(super) const TENSOR: &str = "arrow.fixed_shape_tensor";

#[derive(Serialize, Deserialize)]
struct TensorMetadata {
    shape: Vec<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dim_names: Option<Vec<String>>,
}

pub(in crate::python) fn unit_of(symbol: &str) -> Option<TimeUnit> {
    Some(UNITS.iter().find(|(known, _)| *known == symbol)?.1)
}

pub(in crate::python) fn symbol_of(unit: TimeUnit) -> &'static str {
    UNITS
        .iter()
        .find(|(_, known)| *known == unit)
        .map_or("", |found| found.0)
}

/// What `str()` gives for a type that has an alias.
pub(in crate::python) fn alias_of(data_type: &DataType) -> Option<&'static str> {
    Some(ALIASES.iter().find(|(_, known)| known == data_type)?.0)
}

/// A type, as a field called `item`, since only a field tells an extension type or an order. Only
/// the type of a whole column, at level 0, may be an extension type.
pub(super) fn read_type(value: Value<'_>, level: usize, meter: &mut Meter) -> Option<Field> {
    use DataType::*;
    meter.spend(COLUMN_COST).filter(|()| level <= MOST_LEVELS)?;
    let (function, args) = call(value)?;
    let int = |index| {
        i32::try_from(args.get(index)?.as_i64()?)
            .ok()
            .filter(|int| *int >= 0)
    };
    let digits = |most| {
        let (precision, scale) = (
            u8::try_from(int(0)?).ok()?,
            i8::try_from(args.get(1)?.as_i64()?).ok()?,
        );
        (1..=most)
            .contains(&precision)
            .then_some((precision, scale))
    };
    let mut child = |index| read_field(args.get(index)?, level + 1, meter).map(Arc::new);
    let item = |data_type| Field::new("item", data_type, true);
    let extension = |name: &str, storage, metadata: String| {
        let tags = Metadata::default().with(EXTENSION_TYPE_NAME_KEY, name);
        (level == 0)
            .then(|| item(storage).with_metadata(tags.with(EXTENSION_TYPE_METADATA_KEY, metadata)))
    };
    Some(item(match (function, args.len()) {
        ("type_for_alias", 1) => {
            let alias = args.get(0)?;
            ALIASES
                .iter()
                .find(|(known, _)| alias.is_str(known))?
                .1
                .clone()
        }
        ("timestamp", 2) => {
            let [unit, zone] = args.exactly()?;
            let zone = match zone.as_str() {
                Some(zone) if zone.len() <= 64 => Some(zone.into()),
                _ => zone.is_none().then_some(None)?,
            };
            Timestamp(unit_of(unit.as_str()?)?, zone)
        }
        ("binary", 1) => FixedSizeBinary(int(0)?),
        ("decimal32", 2) => digits(9).map(|(precision, scale)| Decimal32(precision, scale))?,
        ("decimal64", 2) => digits(18).map(|(precision, scale)| Decimal64(precision, scale))?,
        ("decimal128", 2) => digits(38).map(|(precision, scale)| Decimal128(precision, scale))?,
        ("decimal256", 2) => digits(76).map(|(precision, scale)| Decimal256(precision, scale))?,
        ("list_", 1) => List(child(0)?),
        ("list_", 2) => FixedSizeList(child(0)?, int(1)?),
        ("large_list", 1) => LargeList(child(0)?),
        ("list_view", 1) => ListView(child(0)?),
        ("large_list_view", 1) => LargeListView(child(0)?),
        ("map_", 2 | 3) => {
            let key = Arc::unwrap_or_clone(child(0)?).with_nullable(false);
            let entries = Field::new_struct("entries", [key.into(), child(1)?], false);
            Map(
                entries.into(),
                args.get(2).map_or(Some(false), |sorted| sorted.as_bool())?,
            )
        }
        ("struct", 1) => {
            let fields = args.get(0)?.as_sequence()?.iter();
            Struct(
                fields
                    .map(|field| read_field(field, level + 1, meter))
                    .collect::<Option<_>>()?,
            )
        }
        ("dictionary", 3) => {
            let (keys, values) = (child(0)?, child(1)?);
            let (keys, values) = (keys.data_type().clone(), values.data_type().clone());
            let field = keys
                .is_dictionary_key_type()
                .then(|| Dictionary(keys.into(), values.into()))?;
            return Some(item(field).with_dict_is_ordered(args.get(2)?.as_bool()?));
        }
        ("run_end_encoded", 2) => {
            let ends = Some(child(0)?.data_type().clone()).filter(DataType::is_run_ends_type)?;
            let values = Arc::unwrap_or_clone(child(1)?).with_name("values");
            RunEndEncoded(Field::new("run_ends", ends, false).into(), values.into())
        }
        ("uuid", 0) => return extension("arrow.uuid", FixedSizeBinary(16), String::new()),
        ("bool8", 0) => return extension("arrow.bool8", Int8, String::new()),
        ("json_", 1) => {
            return extension("arrow.json", child(0)?.data_type().clone(), String::new());
        }
        ("fixed_shape_tensor", 4) => {
            let element = child(0)?;
            let [_, shape, dim_names, permutation] = args.exactly()?;
            let short = |list: Value<'_>| list.as_sequence().is_some_and(|list| list.len() <= 64);
            let name = |name: Value<'_>| {
                name.as_str()
                    .filter(|name| name.len() <= 256)
                    .map(String::from)
            };
            let is_in_order = |axes: Items<'_>| {
                axes.iter()
                    .take(65)
                    .zip(0..)
                    .all(|(axis, at)| axis.as_i64() == Some(at))
            };
            if !(permutation.is_none() || permutation.as_sequence().is_some_and(is_in_order))
                || !short(shape)
                || !(dim_names.is_none() || short(dim_names))
            {
                return None;
            }
            let lengths = shape
                .as_sequence()?
                .iter()
                .map(|len| u32::try_from(len.as_i64()?).ok());
            let tensor = TensorMetadata {
                shape: lengths.collect::<Option<_>>()?,
                dim_names: match dim_names.as_sequence() {
                    Some(names) => Some(names.iter().map(name).collect::<Option<_>>()?),
                    None => None,
                },
            };
            let size = (tensor.shape.iter())
                .try_fold(1_i32, |size, &len| size.checked_mul(len.try_into().ok()?))?;
            return extension(
                TENSOR,
                FixedSizeList(element, size),
                serde_json::to_string(&tensor).ok()?,
            );
        }
        _ => return None,
    }))
}

/// `field(name, type, nullable, metadata)`, or a type in the place of a field.
fn read_field(value: Value<'_>, level: usize, meter: &mut Meter) -> Option<Field> {
    let ("field", args) = call(value)? else {
        return read_type(value, level, meter);
    };
    let [name, data_type, nullable, metadata] = args.exactly()?;
    meter.spend(name.text_len())?;
    let mut field = read_type(data_type, level, meter)?.with_name(name.as_str()?);
    for (key, text) in read_metadata(metadata, meter)? {
        // A tag would have us, and whoever gets the field, take its bytes for something else.
        if key.starts_with("ARROW:extension:") {
            return None;
        }
        field.metadata_mut().insert(key, text);
    }
    Some(field.with_nullable(nullable.as_bool()?))
}

fn read_metadata<'g>(value: Value<'g>, meter: &mut Meter) -> Option<Vec<(&'g str, &'g str)>> {
    if value.is_none() {
        return Some(Vec::new());
    }
    let mut text = |value: Value<'g>| {
        let bytes = value.as_bytes()?;
        meter.spend(COLUMN_COST / 4 + bytes.len())?;
        std::str::from_utf8(bytes).ok()
    };
    (value.as_dict()?.iter())
        .map(|(key, value)| Some((text(key)?, text(value)?)))
        .collect()
}

/// `schema(fields, metadata)`.
pub(super) fn read_schema(value: Value<'_>, meter: &mut Meter) -> Option<Schema> {
    let [fields, metadata] = call(value).filter(|call| call.0 == "schema")?.1.exactly()?;
    let fields = fields
        .as_sequence()?
        .iter()
        .map(|field| read_field(field, 0, meter));
    let fields = fields.collect::<Option<Vec<_>>>()?;
    let entries = read_metadata(metadata, meter)?.into_iter();
    let metadata = entries.fold(Metadata::default(), |all, (key, text)| all.with(key, text));
    Some(Schema::new_with_metadata(fields, metadata))
}

fn pyarrow<const N: usize>(function: &str, args: [Recipe; N]) -> Recipe {
    Recipe::call(format!("pyarrow:{function}"), args)
}

/// Makes the recipes of types.
#[derive(Clone, Copy, Default)]
pub(in crate::python) struct Types {
    /// Whether `large_string` and `large_binary` stand for the views, which pyarrow cannot put in a dictionary.
    pub(in crate::python) without_views: bool,
    pub(in crate::python) level: usize,
}

impl Types {
    /// The type of `field`.
    pub(super) fn of(self, field: &Field) -> Option<Recipe> {
        Some(match (field.extension_type_name(), field.data_type()) {
            (None, data_type) => {
                self.storage(data_type, field.dict_is_ordered().unwrap_or(false))?
            }
            (Some("arrow.uuid"), _) => pyarrow("uuid", []),
            (Some("arrow.bool8"), _) => pyarrow("bool8", []),
            (Some("arrow.json"), storage) => pyarrow("json_", [self.storage(storage, false)?]),
            (Some(TENSOR), DataType::FixedSizeList(item, _)) => {
                let tensor: TensorMetadata =
                    serde_json::from_str(field.extension_type_metadata()?).ok()?;
                let shape = Recipe::List(
                    tensor
                        .shape
                        .iter()
                        .map(|&len| Recipe::Int(len.into()))
                        .collect(),
                );
                let names = tensor
                    .dim_names
                    .map(|names| Recipe::List(names.into_iter().map(Recipe::Str).collect()));
                pyarrow(
                    "fixed_shape_tensor",
                    [
                        self.storage(item.data_type(), false)?,
                        shape,
                        names.unwrap_or(Recipe::None),
                    ],
                )
            }
            _ => return None,
        })
    }

    pub(super) fn storage(self, data_type: &DataType, is_ordered: bool) -> Option<Recipe> {
        use DataType::*;
        let inner = Self {
            level: self.level + 1,
            ..self
        };
        let digits = |precision: &u8, scale: &i8| {
            [
                Recipe::Int((*precision).into()),
                Recipe::Int((*scale).into()),
            ]
        };
        Some(match data_type {
            _ if self.level > MOST_LEVELS => return None,
            Utf8View if self.without_views => pyarrow("large_string", []),
            BinaryView if self.without_views => pyarrow("large_binary", []),
            _ if let Some(alias) = alias_of(data_type) => pyarrow("type_for_alias", [alias.into()]),
            Timestamp(unit, zone) => pyarrow(
                "timestamp",
                [
                    symbol_of(*unit).into(),
                    zone.as_deref().map_or(Recipe::None, Recipe::from),
                ],
            ),
            FixedSizeBinary(width) => pyarrow("binary", [Recipe::Int((*width).into())]),
            Decimal32(precision, scale) => pyarrow("decimal32", digits(precision, scale)),
            Decimal64(precision, scale) => pyarrow("decimal64", digits(precision, scale)),
            Decimal128(precision, scale) => pyarrow("decimal128", digits(precision, scale)),
            Decimal256(precision, scale) => pyarrow("decimal256", digits(precision, scale)),
            List(item) => pyarrow("list_", [inner.field(item)?]),
            FixedSizeList(item, size) => {
                pyarrow("list_", [inner.field(item)?, Recipe::Int((*size).into())])
            }
            LargeList(item) => pyarrow("large_list", [inner.field(item)?]),
            ListView(item) => pyarrow("list_view", [inner.field(item)?]),
            LargeListView(item) => pyarrow("large_list_view", [inner.field(item)?]),
            Map(entries, is_sorted) if let Struct(pair) = entries.data_type() => pyarrow(
                "map_",
                [
                    inner.field(pair.first()?)?,
                    inner.field(pair.get(1)?)?,
                    Recipe::Bool(*is_sorted),
                ],
            ),
            Struct(fields) => pyarrow("struct", [inner.fields(fields.iter().map(Arc::as_ref))?]),
            Dictionary(keys, values) => pyarrow(
                "dictionary",
                [
                    inner.storage(keys, false)?,
                    inner.storage(values, false)?,
                    Recipe::Bool(is_ordered),
                ],
            ),
            RunEndEncoded(ends, values) => {
                pyarrow("run_end_encoded", [inner.of(ends)?, inner.of(values)?])
            }
            _ => return None,
        })
    }

    fn field(self, field: &Field) -> Option<Recipe> {
        // Only the recipe of a whole column sets the keys of a dictionary.
        if self.level > 0 && field.metadata().contains_key(ENUM_BY_KEYS) {
            return None;
        }
        let (name, nullable) = (
            field.name().as_str().into(),
            Recipe::Bool(field.is_nullable()),
        );
        Some(pyarrow(
            "field",
            [name, self.of(field)?, nullable, metadata(field.metadata())],
        ))
    }

    fn fields<'a>(self, fields: impl Iterator<Item = &'a Field>) -> Option<Recipe> {
        fields
            .map(|field| self.field(field))
            .collect::<Option<_>>()
            .map(Recipe::List)
    }

    pub(super) fn schema<'a>(
        self,
        fields: impl Iterator<Item = &'a Field>,
        keys: &Metadata,
    ) -> Option<Recipe> {
        Some(pyarrow("schema", [self.fields(fields)?, metadata(keys)]))
    }
}

fn metadata(keys: &Metadata) -> Recipe {
    let own = keys
        .iter()
        .filter(|(key, _)| !key.starts_with("ARROW:extension:"));
    let entries =
        Vec::from_iter(own.map(|(key, text)| (key.as_str().into(), text.as_str().into())));
    if entries.is_empty() {
        Recipe::None
    } else {
        Recipe::Dict(entries)
    }
}
