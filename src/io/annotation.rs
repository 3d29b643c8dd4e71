//! Parquet's types that Arrow has no type for.
//!
//! Such a column is read as pyarrow reads it, as its storage. A key of its field metadata says what
//! it was, and the Parquet encoder turns that key back into the type.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use parquet::basic::{
    ConvertedType, EdgeInterpolationAlgorithm, LogicalType, TimeType, Type as Physical,
};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use serde::{Deserialize, Serialize};

use super::fields::{each_field, edit_metadata, is_leaf, map_fields};

pub(super) const KEY: &str = "arrow_pickle.parquet_type";

/// It is stored as JSON under [`KEY`], in IPC files too, so a variant's form must not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Annotation {
    /// INT96 with a value that nanoseconds cannot count, which is read as microseconds.
    Int96,
    Interval,
    TimeUtc,
    Enum,
    Bson,
    Variant {
        version: Option<i8>,
    },
    Geometry {
        crs: Option<String>,
    },
    Geography {
        crs: Option<String>,
        edges: Option<String>,
    },
}

const EDGES: [EdgeInterpolationAlgorithm; 5] = {
    use EdgeInterpolationAlgorithm::*;
    [SPHERICAL, VINCENTY, THOMAS, ANDOYER, KARNEY]
};

impl Annotation {
    pub(super) fn of_field(field: &Field) -> Option<Self> {
        serde_json::from_str(field.metadata().get(KEY)?).ok()
    }

    pub(super) fn mark(&self, field: Field) -> Field {
        let text = serde_json::to_string(self).expect("the variants are plain data");
        edit_metadata(field, |metadata| drop(metadata.insert(KEY, text)))
    }

    fn of_node(node: &Type) -> Option<Self> {
        let info = node.get_basic_info();
        Some(match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Time(time)), _) if time.is_adjusted_to_u_t_c => Self::TimeUtc,
            (Some(LogicalType::Variant(variant)), _) => Self::Variant {
                version: variant.specification_version,
            },
            (Some(LogicalType::Geometry(geometry)), _) => Self::Geometry {
                crs: geometry.crs.clone(),
            },
            (Some(LogicalType::Geography(geography)), _) => Self::Geography {
                crs: geography.crs.clone(),
                edges: geography.algorithm.map(|edges| edges.to_string()),
            },
            (_, ConvertedType::INTERVAL) => Self::Interval,
            (_, ConvertedType::ENUM) => Self::Enum,
            (_, ConvertedType::BSON) => Self::Bson,
            _ => return None,
        })
    }

    /// `node` with this type. `None` if the node is not its storage, as after a cast in SQL.
    fn apply(&self, node: &Type) -> Option<Result<Type>> {
        let had = node.get_basic_info().logical_type_ref();
        let physical = node.is_primitive().then(|| node.get_physical_type());
        let logical = match (self, physical, had) {
            (Self::Variant { version }, None, None) => LogicalType::variant(*version),
            (Self::TimeUtc, _, Some(LogicalType::Time(TimeType { unit, .. }))) => {
                LogicalType::time(true, *unit)
            }
            (Self::Interval, Some(Physical::FIXED_LEN_BYTE_ARRAY), None) => {
                return Some(annotated(node, None, ConvertedType::INTERVAL));
            }
            (Self::Enum, Some(Physical::BYTE_ARRAY), None) => LogicalType::Enum,
            (Self::Bson, Some(Physical::BYTE_ARRAY), None) => LogicalType::Bson,
            (Self::Geometry { crs }, Some(Physical::BYTE_ARRAY), None) => {
                LogicalType::geometry(crs.clone())
            }
            (Self::Geography { crs, edges }, Some(Physical::BYTE_ARRAY), None) => {
                let is_named = |known: &_| *edges == Some(format!("{known}"));
                LogicalType::geography(crs.clone(), EDGES.into_iter().find(is_named))
            }
            _ => return None,
        };
        Some(annotated(node, Some(logical), ConvertedType::NONE))
    }
}

/// Whether `field` is the one that a node with this first leaf and this name stands for.
fn is_field_of(node: (usize, &Type), field: (usize, &Field)) -> bool {
    node.0 == field.0
        && match node.1.is_primitive() {
            true => is_leaf(field.1),
            false => !is_leaf(field.1) && node.1.name() == field.1.name(),
        }
}

/// Marks the fields of `schema` whose Parquet types say more than their Arrow types.
pub(super) fn mark_fields(schema: &Schema, parquet: &SchemaDescriptor) -> Result<Schema> {
    let mut found = Vec::new();
    map_nodes(parquet, &mut |leaf, node| {
        found.extend(Annotation::of_node(node).map(|mark| (leaf, node.clone(), mark)));
        None
    })?;
    Ok(map_fields(schema, |place, field| {
        let mut marks = found.iter();
        match marks.find(|(leaf, node, _)| is_field_of((*leaf, node), (place.leaf, &field))) {
            Some(_) if matches!(field.data_type(), DataType::Interval(_)) => field,
            Some((_, _, mark)) => mark.mark(field),
            None => field,
        }
    }))
}

/// Gives the nodes of `parquet` the types that the fields of `schema` are marked with.
pub(super) fn annotate_nodes(parquet: &SchemaDescriptor, schema: &Schema) -> Result<TypePtr> {
    let mut marks = Vec::new();
    each_field(schema, |place, field| {
        marks.extend(Annotation::of_field(field).map(|mark| (place.leaf, field.clone(), mark)));
    });
    map_nodes(parquet, &mut |leaf, node| {
        let mut marks = marks.iter();
        let (_, _, mark) = marks.find(|(at, field, _)| is_field_of((leaf, node), (*at, field)))?;
        mark.apply(node)
    })
}

pub(super) fn without_marks(schema: &Schema) -> Schema {
    map_fields(schema, |_, field| {
        edit_metadata(field, |metadata| drop(metadata.remove(KEY)))
    })
}

/// Gives what replaces a node, if anything does, from the position of its first leaf and the node.
type NodeMap<'a> = &'a mut dyn FnMut(usize, &Type) -> Option<Result<Type>>;

/// Replaces nodes of a Parquet schema, each after those inside it.
pub(super) fn map_nodes(schema: &SchemaDescriptor, map: NodeMap<'_>) -> Result<TypePtr> {
    fn walk(node: &TypePtr, leaves: &mut usize, map: NodeMap<'_>) -> Result<TypePtr> {
        let first = *leaves;
        let node = match &**node {
            Type::GroupType { basic_info, fields } => {
                let fields = fields.iter().map(|field| walk(field, leaves, map));
                Arc::new(Type::GroupType {
                    basic_info: basic_info.clone(),
                    fields: fields.collect::<Result<_>>()?,
                })
            }
            Type::PrimitiveType { .. } => {
                *leaves += 1;
                node.clone()
            }
        };
        // Only the root has no repetition.
        if !node.get_basic_info().has_repetition() {
            return Ok(node);
        }
        map(first, &node).map_or(Ok(node), |mapped| mapped.map(Arc::new))
    }
    walk(&schema.root_schema_ptr(), &mut 0, map)
}

/// The same storage under another type.
pub(super) fn annotated(
    node: &Type,
    logical: Option<LogicalType>,
    converted: ConvertedType,
) -> Result<Type> {
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    match node {
        Type::GroupType { fields, .. } => Type::group_type_builder(info.name())
            .with_fields(fields.clone())
            .with_repetition(info.repetition())
            .with_logical_type(logical)
            .with_id(id)
            .build(),
        Type::PrimitiveType { type_length, .. } => {
            Type::primitive_type_builder(info.name(), node.get_physical_type())
                .with_repetition(info.repetition())
                .with_length(*type_length)
                .with_logical_type(logical)
                .with_converted_type(converted)
                .with_id(id)
                .build()
        }
    }
}
