//! pyarrow's arrays, tables and scalars. An array's data is a list, and a table's a list of dicts.

mod buffers;
mod column;
mod types;

use arrow_buffer::Buffer;
use arrow_schema::{DataType, Metadata};

pub(in crate::python) use self::buffers::buffer_of;
pub(in crate::python) use self::column::ArrowColumn;
pub(in crate::python) use self::types::{Types, alias_of, symbol_of, unit_of};
use self::types::{read_schema, read_type};
use super::Entry;
use super::array::push_number;
use super::table::{Source, unique, write_list, write_rows};
use crate::pickle::{Items, Value};
use crate::python::lowered::{Lowering, Meter};
use crate::python::reduction::Reduction;
use crate::python::{Data, Lowered, Name, Recipe, Recipes};
use crate::tensor::DType;

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("pyarrow.lib", "_restore_array chunked_array").read_by(array),
    Entry::new("pyarrow.lib", "_reconstruct_table _reconstruct_record_batch").read_by(table),
    Entry::new("pyarrow.lib", "scalar").read_by(scalar),
];

/// The name and the arguments of a call of one of pyarrow's functions.
fn call(value: Value<'_>) -> Option<(&str, Items<'_>)> {
    let (function, args) = value.as_object()?.as_plain_call()?;
    (function.module() == "pyarrow.lib").then_some((function.name(), args))
}

fn array<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let (value, is_chunked) = (call.object.value(), call.name() == "chunked_array");
    let lower = |out: &mut Lowering<'_, '_>| {
        let column = ArrowColumn::read(value, None, out.meter)?;
        write_list(out, column.len(), column.encoder()?)?;
        let whole = |array| match is_chunked {
            true => Recipe::call("pyarrow:chunked_array", [Recipe::List(vec![array])]),
            false => array,
        };
        Some(Recipes {
            exact: whole(column.recipe(&Source::default(), Types::default(), out)?),
            loose: whole(Recipe::call("pyarrow:array", [Recipe::VALUE])),
        })
    };
    let class = Name::new("pyarrow", if is_chunked { "ChunkedArray" } else { "Array" });
    Lowered::of(value, class, lower).map(Data::from)
}

/// Columns of one length.
pub(super) struct Table {
    pub(super) columns: Vec<ArrowColumn>,
    pub(super) metadata: Metadata,
}

impl Table {
    pub(super) fn new(columns: Vec<ArrowColumn>, metadata: Metadata) -> Option<Self> {
        let table = Self { columns, metadata };
        (table
            .columns
            .iter()
            .all(|column| column.len() == table.len()))
        .then_some(table)
    }

    /// The name of the class, if `value` is `_reconstruct_table(columns, schema)` or the same for a batch.
    pub(super) fn class_of(value: Value<'_>) -> Option<&'static str> {
        match call(value)?.0 {
            "_reconstruct_table" => Some("pyarrow.Table"),
            "_reconstruct_record_batch" => Some("pyarrow.RecordBatch"),
            _ => None,
        }
    }

    pub(super) fn read(
        value: Value<'_>,
        input: Option<&Buffer>,
        meter: &mut Meter,
    ) -> Option<Self> {
        let [columns, schema] = call(value)?.1.exactly()?;
        let schema = read_schema(schema, meter)?;
        let columns = columns
            .as_sequence()
            .filter(|columns| columns.len() == schema.fields().len())?;
        let columns = columns.iter().zip(schema.fields());
        let columns = columns
            .map(|(column, field)| ArrowColumn::read(column, input, meter)?.with_field(field));
        Self::new(columns.collect::<Option<_>>()?, schema.metadata().clone())
    }

    pub(super) fn len(&self) -> usize {
        self.columns.first().map_or(0, ArrowColumn::len)
    }

    pub(super) fn names(&self) -> Vec<String> {
        unique(
            self.columns
                .iter()
                .map(|column| column.field.name().clone())
                .collect(),
        )
    }

    /// Writes the rows, and gives the recipe of a `Table` or a `RecordBatch`, as `class` says.
    pub(super) fn lower(
        &self,
        class: &str,
        types: Types,
        out: &mut Lowering<'_, '_>,
    ) -> Option<Recipe> {
        let names = self.names();
        let encoders = self
            .columns
            .iter()
            .map(ArrowColumn::encoder)
            .collect::<Option<_>>()?;
        write_rows(out, self.len(), names.clone(), encoders)?;
        self.recipe(
            class,
            names.iter().map(|name| Source::column(name)),
            types,
            out,
        )
    }

    pub(super) fn recipe(
        &self,
        class: &str,
        sources: impl Iterator<Item = Source>,
        types: Types,
        out: &mut Lowering<'_, '_>,
    ) -> Option<Recipe> {
        let schema = types.schema(
            self.columns.iter().map(|column| &column.field),
            &self.metadata,
        )?;
        let arrays = (self.columns.iter().zip(sources))
            .map(|(column, source)| column.recipe(&source, types, out));
        let args = [
            Recipe::List(arrays.collect::<Option<_>>()?),
            Recipe::None,
            schema,
        ];
        Some(Recipe::call(format!("pyarrow:{class}.from_arrays"), args))
    }
}

fn table<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let value = call.object.value();
    let (module, class) = Table::class_of(value)?.split_once('.')?;
    let lower = |out: &mut Lowering<'_, '_>| {
        Some(Recipes {
            exact: Table::read(value, None, out.meter)?.lower(class, Types::default(), out)?,
            loose: Recipe::call(format!("pyarrow:{class}.from_pylist"), [Recipe::VALUE]),
        })
    };
    Lowered::of(value, Name::new(module, class), lower).map(Data::from)
}

/// `scalar(value, type)`, where the value is Python's.
fn scalar<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [value, data_type] = call.plain_args()?.exactly()?;
    let lower = |out: &mut Lowering<'_, '_>| {
        let field = read_type(data_type, 0, out.meter)?;
        let narrow = match field.data_type() {
            DataType::Int8 => Some(DType::Int8),
            DataType::Int16 => Some(DType::Int16),
            DataType::Int32 => Some(DType::Int32),
            DataType::UInt8 => Some(DType::UInt8),
            DataType::UInt16 => Some(DType::UInt16),
            DataType::UInt32 => Some(DType::UInt32),
            DataType::Float16 => Some(DType::Float16),
            DataType::Float32 => Some(DType::Float32),
            _ => None,
        };
        let mut bytes = Vec::new();
        match narrow.filter(|dtype| push_number(&mut bytes, value, dtype).is_some()) {
            Some(dtype) => out.scalar(&dtype, &bytes)?,
            None => out.copy(value)?,
        }
        Some(Recipes {
            exact: Recipe::call(
                "pyarrow.lib:scalar",
                [Recipe::VALUE, Types::default().of(&field)?],
            ),
            loose: Recipe::call("pyarrow.lib:scalar", [Recipe::VALUE]),
        })
    };
    Lowered::of(call.object.value(), Name::new("pyarrow", "Scalar"), lower).map(Data::from)
}
