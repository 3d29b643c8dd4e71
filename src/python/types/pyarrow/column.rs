//! A column of Arrow arrays: its values, its slices and its recipe.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_empty_array};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field, Metadata};

use super::buffers::read_array;
use super::call;
use super::types::{ENUM_BY_KEYS, TENSOR, Types, read_type, symbol_of};
use crate::error::Result;
use crate::pack::{Context, Values};
use crate::pickle::Value;
use crate::python::Recipe;
use crate::python::lowered::{Lowering, Meter};
use crate::python::recipe::Hole;
use crate::python::types::table::{Encode, Source, write_list};

/// Validated arrays of one type.
#[derive(Clone)]
pub(in crate::python) struct ArrowColumn {
    pub(in crate::python) field: Field,
    chunks: Vec<ArrayRef>,
    /// The row after each chunk.
    ends: Vec<usize>,
}

impl ArrowColumn {
    pub(in crate::python) fn new(field: Field, chunks: Vec<ArrayRef>) -> Option<Self> {
        let mut end = 0_usize;
        let ends = chunks.iter().map(|chunk| {
            end = end.checked_add(chunk.len())?;
            (chunk.data_type() == field.data_type()).then_some(end)
        });
        Some(Self {
            ends: ends.collect::<Option<_>>()?,
            field,
            chunks,
        })
    }

    /// An array, or `chunked_array(chunks, type)`.
    pub(in crate::python) fn read(
        value: Value<'_>,
        input: Option<&Buffer>,
        meter: &mut Meter,
    ) -> Option<Self> {
        let ("chunked_array", args) = call(value)? else {
            let (field, array) = read_array(value, input, meter)?;
            return Self::new(field, vec![array]);
        };
        let [chunks, data_type] = args.exactly()?;
        let field = read_type(data_type, 0, meter)?;
        let chunks = chunks
            .as_sequence()?
            .iter()
            .map(|chunk| Some(read_array(chunk, input, meter)?.1));
        Self::new(field, chunks.collect::<Option<_>>()?)
    }

    /// The same arrays under a table's field, if they have its type.
    pub(super) fn with_field(self, field: &Field) -> Option<Self> {
        let retyped = |chunk: ArrayRef| match chunk.data_type() == field.data_type() {
            true => Some(chunk),
            // pyarrow takes types that differ in the names or the metadata of their children for equal.
            false if chunk.data_type().equals_datatype(field.data_type()) => {
                arrow_cast::cast(&chunk, field.data_type()).ok()
            }
            false => None,
        };
        Self::new(
            field.clone(),
            self.chunks
                .into_iter()
                .map(retyped)
                .collect::<Option<_>>()?,
        )
    }

    pub(in crate::python) fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The chunk that has `row`, and its place in that.
    fn locate(&self, row: usize) -> (usize, usize) {
        let chunk = self.ends.partition_point(|&end| end <= row);
        (
            chunk,
            row - chunk.checked_sub(1).map_or(0, |before| self.ends[before]),
        )
    }

    pub(in crate::python) fn slice(&self, mut rows: Range<usize>) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        while !rows.is_empty() {
            let (chunk, start) = self.locate(rows.start);
            let len = rows.end.min(self.ends[chunk]) - rows.start;
            parts.push(self.chunks[chunk].slice(start, len));
            rows.start += len;
        }
        if parts.is_empty() {
            return Ok(new_empty_array(self.field.data_type()));
        }
        Ok(arrow_select::concat::concat(&Vec::from_iter(
            parts.iter().map(AsRef::as_ref),
        ))?)
    }

    pub(in crate::python) fn encoder(&self) -> Option<Encode<'_>> {
        let field = match self.field.extension_type_name() {
            Some("arrow.uuid" | TENSOR) => self.field.clone(),
            _ => self.field.clone().with_metadata(Metadata::default()),
        };
        let values = self
            .chunks
            .iter()
            .map(|chunk| Values::try_new(&field, chunk).ok());
        let values = values.collect::<Option<Vec<_>>>()?;
        let mut cx = Context::keeping_widths();
        Some(Box::new(move |row, out| {
            let (chunk, row) = self.locate(row);
            cx.budget = out.meter.budget.clone();
            let written = values[chunk].write(row, out.w, &mut cx);
            out.meter.budget = cx.budget.clone();
            out.meter.ok(written)
        }))
    }

    /// The recipe of one array with the values at `source`.
    pub(in crate::python) fn recipe(
        &self,
        source: &Source,
        types: Types,
        out: &mut Lowering<'_, '_>,
    ) -> Option<Recipe> {
        let data_type = types.of(&self.field)?;
        let DataType::Dictionary(key_type, value_type) = self.field.data_type() else {
            return Some(array(source, &self.field, data_type));
        };
        let plain = Field::new("", (**value_type).clone(), true);
        let plain_array = |source| Some(array(source, &plain, types.of(&plain)?));
        let dictionary = match self.chunks.first() {
            Some(chunk) if self.field.metadata().contains_key(ENUM_BY_KEYS) => {
                Some(chunk.as_any_dictionary_opt()?.values())
            }
            // The dictionary of any other column of Polars' says nothing but the values.
            _ if types.without_views => None,
            _ => self.own_dictionary(),
        };
        let Some(dictionary) = dictionary else {
            let encoded = Recipe::call("pyarrow:Array.dictionary_encode", [plain_array(source)?]);
            return Some(Recipe::call("pyarrow:Array.cast", [encoded, data_type]));
        };
        let dictionary = Self::new(plain.clone(), vec![dictionary.clone()])?;
        let constant =
            out.constant(|out| write_list(out, dictionary.len(), dictionary.encoder()?))?;
        let keys = [
            source.codes(constant.clone(), None),
            types.storage(key_type, false)?,
        ];
        let values = plain_array(&Source::default())?.given(constant);
        let is_ordered = Recipe::Bool(self.field.dict_is_ordered()?);
        let args = [
            Recipe::call("pyarrow:array", keys),
            values,
            Recipe::None,
            is_ordered,
        ];
        Some(Recipe::call("pyarrow:DictionaryArray.from_arrays", args))
    }

    /// The dictionary of all chunks, unless it is just the values in the order in which they first come.
    fn own_dictionary(&self) -> Option<&ArrayRef> {
        let first = self.chunks.first()?.as_any_dictionary_opt()?.values();
        let mut seen = 0;
        let mut is_in_order = true;
        for chunk in &self.chunks {
            let chunk = chunk
                .as_any_dictionary_opt()
                .filter(|chunk| chunk.values() == first && !first.is_empty())?;
            let keys = chunk.normalized_keys().into_iter().enumerate();
            for (_, key) in keys.filter(|(row, _)| chunk.is_valid(*row)) {
                is_in_order &= key <= seen;
                seen = seen.max(key + 1);
            }
        }
        (!is_in_order || seen != first.len()).then_some(first)
    }
}

/// `pyarrow.array(values, type)`.
fn array(source: &Source, field: &Field, data_type: Recipe) -> Recipe {
    let values = match field.data_type() {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => {
            source.map_or(Recipe::None, Hole::Ticks(symbol_of(*unit).to_owned()))
        }
        // Old versions take only numpy's scalars for these.
        DataType::Float16 => source.map_or(
            Recipe::None,
            Recipe::call("numpy:float16", [Hole::Number.into()]),
        ),
        numbers if numbers.is_integer() || numbers.is_floating() => source.map(Hole::Number),
        _ if field.extension_type_name() == Some(TENSOR) => {
            source.map_or(Recipe::None, Recipe::call("numpy:ravel", [Recipe::VALUE]))
        }
        _ => source.map(Recipe::VALUE),
    };
    Recipe::call("pyarrow:array", [values, data_type])
}
