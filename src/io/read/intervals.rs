//! Parquet's INTERVAL, which has months, days and milliseconds.
//!
//! Unless an Arrow schema says which parts are used, the Parquet crate drops the months. So such a
//! column is read as its twelve bytes, as pyarrow reads it.

use std::sync::Arc;

use parquet::basic::ConvertedType;
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

/// The same columns, with each interval as plain bytes.
pub(super) fn as_bytes(schema: SchemaDescPtr) -> Result<SchemaDescPtr> {
    let mut leaves = schema.columns().iter();
    if leaves.all(|leaf| leaf.converted_type() != ConvertedType::INTERVAL) {
        return Ok(schema);
    }
    let root = rebuilt(&schema.root_schema_ptr())?;
    Ok(Arc::new(SchemaDescriptor::new(root)))
}

fn rebuilt(node: &TypePtr) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let node = match &**node {
        Type::GroupType { fields, .. } => Type::GroupType {
            basic_info: info.clone(),
            fields: fields.iter().map(rebuilt).collect::<Result<_>>()?,
        },
        Type::PrimitiveType { type_length, .. }
            if info.converted_type() == ConvertedType::INTERVAL =>
        {
            Type::primitive_type_builder(info.name(), node.get_physical_type())
                .with_repetition(info.repetition())
                .with_length(*type_length)
                .with_id(info.has_id().then(|| info.id()))
                .build()?
        }
        Type::PrimitiveType { .. } => return Ok(node.clone()),
    };
    Ok(Arc::new(node))
}
