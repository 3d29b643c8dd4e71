//! The object type in DataFusion's registry, which prints cells as Python values.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use arrow_array::Array;
use arrow_cast::display::{ArrayFormatter, DisplayIndex, FormatOptions, FormatResult};
use arrow_schema::extension::ExtensionType;
use arrow_schema::{ArrowError, DataType};
use datafusion::common::types::DFExtensionType;
use datafusion::logical_expr::registry::{ExtensionTypeRegistration, ExtensionTypeRegistrationRef};

use super::SqlResult;
use crate::{Limits, PickledObjectArray, PickledObjectType};

pub(super) fn registration(limits: Limits) -> ExtensionTypeRegistrationRef {
    ExtensionTypeRegistration::new_arc(PickledObjectType::NAME, move |storage, metadata| {
        PickledObjectType::deserialize_metadata(metadata)?;
        let storage = storage.clone();
        Ok(Arc::new(ObjectType { storage, limits }))
    })
}

#[derive(Debug)]
struct ObjectType {
    storage: DataType,
    limits: Limits,
}

impl DFExtensionType for ObjectType {
    fn storage_type(&self) -> DataType {
        self.storage.clone()
    }

    fn serialize_metadata(&self) -> Option<String> {
        PickledObjectType.serialize_metadata()
    }

    fn display_name(&self) -> Option<Cow<'_, str>> {
        Some("PickledObject".into())
    }

    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        options: &FormatOptions<'a>,
    ) -> SqlResult<Option<ArrayFormatter<'a>>> {
        let objects = PickledObjectArray::try_from_storage(array).ok();
        Ok(objects.map(|objects| {
            let cells = Cells {
                objects: objects.with_limits(self.limits),
                null: options.null(),
            };
            ArrayFormatter::new(Box::new(cells), options.safe())
        }))
    }
}

struct Cells<'a> {
    objects: PickledObjectArray,
    null: &'a str,
}

impl DisplayIndex for Cells<'_> {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        let graph = self.objects.value(row).decode();
        match graph.map_err(|error| ArrowError::from(error.without_row()))? {
            Some(graph) => write!(out, "{}", graph.root())?,
            None => out.write_str(self.null)?,
        }
        Ok(())
    }
}
