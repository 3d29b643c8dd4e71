//! What a file declares about its columns, and what of that its format cannot hold.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{KeyValue, SortingColumn};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{Type, TypePtr};

use crate::column::nested::{self, retyped};
use crate::error::Result;
use crate::io::annotation::{self, Annotation};
use crate::io::fields::each_field;
use crate::io::read::KeyPlaces;
use crate::io::{Format, daft, ragged};
use crate::unpack::{LossKind, Report};

/// The columns of one output file. Its batches have those that are not copied.
#[derive(Clone, Debug)]
pub(in crate::io) struct Layout {
    pub(in crate::io) schema: Schema,
    /// The schema of the batches.
    pub(in crate::io) batch_schema: SchemaRef,
    /// For each column that is copied from Parquet, its type there.
    pub(in crate::io) copied: Vec<Option<TypePtr>>,
    pub(in crate::io) keys: KeyPlaces,
    /// A copy of a file that had no Arrow schema gets none.
    pub(in crate::io) stores_arrow_schema: bool,
    /// Readers want a page index for all columns or for none, and a copied chunk may lack one.
    pub(in crate::io) has_page_index: bool,
    pub(in crate::io) sorting: Option<Vec<SortingColumn>>,
}

impl Layout {
    /// A file that is encoded from batches of `schema`.
    pub(in crate::io) fn new(schema: Schema) -> Self {
        Self {
            copied: vec![None; schema.fields().len()],
            batch_schema: Arc::new(schema.clone()),
            schema,
            keys: KeyPlaces::default(),
            stores_arrow_schema: true,
            has_page_index: true,
            sorting: None,
        }
    }

    /// The columns that are encoded, in types that Parquet has.
    pub(super) fn encoded_schema(&self) -> Result<Schema> {
        let columns = self.schema.fields().iter().zip(&self.copied);
        let encoded = columns.filter(|(_, node)| node.is_none());
        let encoded = Schema::new(Vec::from_iter(encoded.map(|(field, _)| field.clone())));
        nested::rewrite_schema(&encoded, &needs_portable_type, &mut |_, field| {
            Ok(retyped(field, portable_type(field.data_type())))
        })
    }

    /// The Parquet schema of the `encoded` columns, and that of all.
    pub(super) fn parquet_schemas(&self, encoded: &Schema) -> ParquetResult<[TypePtr; 2]> {
        let converted = ArrowSchemaConverter::new().convert(encoded)?;
        let encoded = annotation::annotate_nodes(&converted, encoded)?;
        let all = self.interleave(encoded.get_fields(), |_, node| node.clone());
        let all = Type::group_type_builder(encoded.name()).with_fields(all);
        Ok([encoded.clone(), Arc::new(all.build()?)])
    }

    /// The keys of the footer. pyarrow reads the metadata in the Arrow schema, and other readers
    /// that in the footer itself.
    pub(super) fn footer_keys(&self, encoded: &Schema) -> Option<Vec<KeyValue>> {
        let metadata = self.schema.metadata();
        let pairs = (metadata.iter())
            .filter(|(key, _)| !self.keys.only_in_arrow_schema.contains(*key))
            .map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        let pairs = Some(Vec::from_iter(pairs)).filter(|pairs| !pairs.is_empty());
        if !self.stores_arrow_schema {
            return pairs;
        }
        let encoded = ragged::hide(&annotation::without_marks(encoded));
        let fields = self.interleave(encoded.fields(), |index, _| {
            self.schema.fields()[index].clone()
        });
        let mut metadata = metadata.clone();
        metadata.retain(|key, _| !self.keys.only_in_footer.contains(key.as_str()));
        let builder = WriterProperties::builder().set_key_value_metadata(pairs);
        let mut properties = builder.build();
        let schema = daft::restore(&Schema::new_with_metadata(fields, metadata));
        add_encoded_arrow_schema_to_metadata(&schema, &mut properties);
        properties.key_value_metadata().cloned()
    }

    /// Something for each column: the next of `encoded`, or what `copied` makes of it.
    fn interleave<T: Clone>(&self, encoded: &[T], copied: impl Fn(usize, &TypePtr) -> T) -> Vec<T> {
        let mut encoded = encoded.iter().cloned();
        let columns = self.copied.iter().enumerate();
        let columns = columns.filter_map(|(index, node)| match node {
            Some(node) => Some(copied(index, node)),
            None => encoded.next(),
        });
        columns.collect()
    }
}

/// Notes each field of `schema` that does not read back from `format` as it is.
pub(in crate::io) fn note_format_losses(schema: &Schema, format: Format, report: &mut Report) {
    use DataType::*;
    each_field(schema, |place, field| {
        let is_kept = match (format, field.data_type()) {
            (Format::Parquet, Dictionary(_, values)) => matches!(**values, Utf8 | Binary),
            (Format::Parquet, RunEndEncoded(..) | Interval(_)) => false,
            (Format::Parquet, _) => !needs_portable_type(&[], field),
            (Format::IpcFile | Format::IpcStream, _) => {
                Annotation::of_field(field).is_none_or(|mark| mark == Annotation::Int96)
            }
            (Format::JsonLines, Null | Boolean | Int64 | Float64 | Utf8 | List(_) | Struct(_)) => {
                field.extension_type_name().is_none()
            }
            (Format::JsonLines | Format::PickleFile, _) => false,
        };
        report.note(LossKind::Type, place.path, u64::from(!is_kept));
        if format == Format::JsonLines && is_kept {
            for key in field.metadata().keys() {
                report.note(LossKind::Metadata, &format!("{}@{key}", place.path), 1);
            }
        }
    });
    if format == Format::JsonLines {
        for key in schema.metadata().keys() {
            report.note(LossKind::Metadata, &format!("@{key}"), 1);
        }
    }
}

/// Parquet has no seconds and no 64-bit dates. The Parquet crate would write them as bare integers,
/// which is all that other readers would see, so they are converted as pyarrow converts them.
pub(super) fn portable_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        other => other.clone(),
    }
}

pub(super) fn needs_portable_type(_: &[&str], field: &Field) -> bool {
    field.data_type().is_temporal() && portable_type(field.data_type()) != *field.data_type()
}
