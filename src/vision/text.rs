//! Columns of prompts and suffixes to `input_ids` and the columns that go with it.

use std::iter::{repeat, repeat_n};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeListArray, Int64Array, ListArray, StringViewArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};

use crate::column::tensor_type::item_field;
use crate::column::{BadCells, PickledObjectArray, PickledObjectType};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::{Limits, MAX_TOKENS};
use crate::pickle::Decoder;
use crate::python::View;

use super::cells::{try_with_capacity, unexpected, wrong_column};
use super::options::{PaddingSide, ProcessorOptions};
use super::tokenizer::Tokenizer;

/// The label of a token that the loss leaves out.
const IGNORED: i64 = -100;

/// What a position in a row holds.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Padding,
    Prompt,
    Suffix,
}

/// A column's name, and its value at a position from the part and the token there.
type Output = (&'static str, fn(Part, i64) -> i64);

/// The last two are made only if there are suffixes.
const OUTPUTS: [Output; 4] = [
    ("input_ids", |_, id| id),
    ("attention_mask", |part, _| (part != Part::Padding).into()),
    ("token_type_ids", |part, _| (part == Part::Suffix).into()),
    (
        "labels",
        |part, id| if part == Part::Suffix { id } else { IGNORED },
    ),
];

fn outputs(options: &ProcessorOptions) -> &'static [Output] {
    &OUTPUTS[..if options.suffixes.is_some() { 4 } else { 2 }]
}

/// The fields of the outputs, for rows that are padded to `length` or not at all.
pub(super) fn fields(
    options: &ProcessorOptions,
    length: Option<usize>,
) -> impl Iterator<Item = Field> {
    let item = item_field(DataType::Int64);
    let list = match length {
        Some(length) => DataType::FixedSizeList(item, length as i32),
        None => DataType::List(item),
    };
    (outputs(options).iter()).map(move |(name, _)| Field::new(*name, list.clone(), true))
}

/// Checks that a column can hold text.
pub(super) fn check_column(field: &Field) -> Result<()> {
    let values = match field.data_type() {
        DataType::Dictionary(_, values) => values,
        other => other,
    };
    match values.is_string() || values.is_null() || PickledObjectType::tags(field) {
        true => Ok(()),
        false => Err(wrong_column(field, "one text for each row")),
    }
}

/// A column that [`check_column`] has accepted.
pub(super) struct Texts<'a> {
    field: &'a Field,
    cells: Cells,
}

enum Cells {
    Native(StringViewArray),
    Pickled(PickledObjectArray, Box<Decoder>),
}

impl<'a> Texts<'a> {
    pub(super) fn try_new(field: &'a Field, array: &ArrayRef, limits: Limits) -> Result<Self> {
        let cells = if PickledObjectType::tags(field) {
            let decoder = Decoder::new().with_limits(limits).into();
            Cells::Pickled(PickledObjectArray::try_new(field, array)?, decoder)
        } else {
            let texts = arrow_cast::cast(array, &DataType::Utf8View)?;
            Cells::Native(texts.as_string_view().clone())
        };
        Ok(Self { field, cells })
    }

    /// What `encode` makes of the text in a row; `None` for a null or a pickled `None`.
    fn read<T>(&mut self, row: usize, encode: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let encoded = match &mut self.cells {
            Cells::Native(texts) if texts.is_valid(row) => encode(texts.value(row)).map(Some),
            Cells::Pickled(cells, decoder) if let Some(pickle) = cells.value(row).as_bytes() => {
                (decoder.decode(pickle)).and_then(|graph| match graph.root().view() {
                    View::None | View::Missing(_) => Ok(None),
                    View::Str(text) => encode(text).map(Some),
                    _ => Err(unexpected(graph.root(), "one str")),
                })
            }
            _ => Ok(None),
        };
        encoded.map_err(|error| error.at_row(row).in_column(self.field.name()))
    }
}

/// The tokens of a row, without padding.
#[derive(Debug)]
struct Row {
    ids: Vec<u32>,
    /// Where the suffix starts, which may be past the end.
    prompt_len: usize,
}

/// The tokens of a batch, with `None` for a null row.
#[derive(Debug)]
pub(super) struct Rows(Vec<Option<Row>>);

impl Rows {
    pub(super) fn encode(
        tokenizer: &Tokenizer,
        options: &ProcessorOptions,
        (mut prompts, mut suffixes): (Texts<'_>, Option<Texts<'_>>),
        rows: usize,
        bad: &mut BadCells,
    ) -> Result<Self> {
        let mut encode_row = |row| {
            let prompt = prompts.read(row, |text| tokenizer.encode_prompt(text))?;
            let Some((mut ids, image_end)) = prompt else {
                return Ok(None);
            };
            let prompt_len = ids.len();
            if let Some(suffixes) = &mut suffixes {
                let suffix = suffixes.read(row, |text| tokenizer.encode_suffix(text))?;
                ids.extend(suffix.unwrap_or_default());
            }
            let locate = |error: Error| error.at_row(row).in_column(prompts.field.name());
            fit(&mut ids, image_end, options).map_err(locate)?;
            Ok(Some(Row { ids, prompt_len }))
        };
        let rows = (0..rows).map(|row| Ok(bad.check(encode_row(row))?.flatten()));
        rows.collect::<Result<_>>().map(Self)
    }

    /// The most tokens in a row.
    pub(super) fn longest(&self) -> usize {
        self.0
            .iter()
            .flatten()
            .map(|row| row.ids.len())
            .max()
            .unwrap_or(0)
    }

    /// The arrays of [`fields`].
    pub(super) fn to_arrays(
        &self,
        tokenizer: &Tokenizer,
        options: &ProcessorOptions,
        length: Option<usize>,
    ) -> Result<Vec<ArrayRef>> {
        if length.is_some_and(|length| length < self.longest()) {
            return Err(Error::malformed("the prompts changed while they were read"));
        }
        let len = |row: &Option<Row>| length.unwrap_or(row.as_ref().map_or(0, |row| row.ids.len()));
        let total: usize = self.0.iter().map(len).sum();
        if length.is_none() && i32::try_from(total).is_err() {
            return Err(Error::new(ErrorKind::Limit, "too many tokens in one batch"));
        }
        let nulls = NullBuffer::from_iter(self.0.iter().map(Option::is_some));
        let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
        let pad_id = tokenizer.pad_id.unwrap_or_default().into();
        let to_array = |&(_, value): &Output| -> Result<ArrayRef> {
            let mut values = try_with_capacity(self.0.len(), total.div_ceil(self.0.len().max(1)))?;
            for row in &self.0 {
                let (ids, prompt_len) = row
                    .as_ref()
                    .map_or((&[][..], 0), |r| (&r.ids, r.prompt_len));
                let (before, after) = match tokenizer.padding_side {
                    PaddingSide::Left => (len(row) - ids.len(), 0),
                    PaddingSide::Right => (0, len(row) - ids.len()),
                };
                let parts = repeat_n(Part::Prompt, prompt_len).chain(repeat(Part::Suffix));
                values.extend(repeat_n(value(Part::Padding, pad_id), before));
                values.extend(parts.zip(ids).map(|(part, &id)| value(part, id.into())));
                values.extend(repeat_n(value(Part::Padding, pad_id), after));
            }
            let (item, nulls) = (item_field(DataType::Int64), nulls.clone());
            let values = Arc::new(Int64Array::from(values));
            Ok(match length {
                Some(len) => Arc::new(FixedSizeListArray::try_new(
                    item, len as i32, values, nulls,
                )?),
                None => {
                    let offsets = OffsetBuffer::from_lengths(self.0.iter().map(len));
                    Arc::new(ListArray::try_new(item, offsets, values, nulls)?)
                }
            })
        };
        outputs(options).iter().map(to_array).collect()
    }
}

/// Cuts a row that is too long, or refuses it.
fn fit(ids: &mut Vec<u32>, image_end: usize, options: &ProcessorOptions) -> Result<()> {
    let (len, most) = (ids.len(), options.max_length.unwrap_or(MAX_TOKENS));
    if len <= most {
        return Ok(());
    }
    let message = if image_end > most {
        format!("cutting the row to {most} tokens would cut image tokens, which end at {image_end}")
    } else if options.truncation {
        ids.truncate(most);
        ids.shrink_to_fit();
        return Ok(());
    } else {
        format!("the row has {len} tokens, more than {most}; truncation (--truncate) would cut it")
    };
    Err(Error::new(ErrorKind::Limit, message))
}
