//! Polars' frames and series, whose state is an Arrow IPC stream. Their data is that of an Arrow
//! table and of an array, and they are made again by way of pyarrow.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_buffer::Buffer;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::{DictionaryBatch, Message, MessageHeader, RecordBatch, root_as_message};
use arrow_schema::Metadata;

use super::Entry;
use super::pyarrow::{ArrowColumn, Table, Types, buffer_of};
use super::table::{COLUMN_COST, Source, write_list};
use crate::error::ErrorKind;
use crate::guard::guarded;
use crate::pickle::Value;
use crate::python::lowered::{Lowering, Meter};
use crate::python::reduction::Reduction;
use crate::python::{Data, Lowered, Name, Recipe, Recipes};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("polars polars.dataframe.frame", "DataFrame").read_by(frame),
    Entry::new("polars polars.series.series", "Series").read_by(series),
];

const TYPES: Types = Types {
    without_views: true,
    level: 0,
};

fn frame<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let lower = |out: &mut Lowering<'_, '_>| {
        let table = read(call, None, out.meter)?.lower("Table", TYPES, out)?;
        let loose = Recipe::call("polars:DataFrame", [Recipe::VALUE]);
        Some(Recipes {
            exact: Recipe::call("polars:DataFrame", [table]),
            loose: loose.with("infer_schema_length", Recipe::None),
        })
    };
    Lowered::of(call.object.value(), Name::new("polars", "DataFrame"), lower).map(Data::from)
}

fn series<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let lower = |out: &mut Lowering<'_, '_>| {
        let table = read(call, None, out.meter)?;
        let [column] = &table.columns[..] else {
            return None;
        };
        write_list(out, column.len(), column.encoder()?)?;
        // Only a table's field can tell Polars of an enum. It would give an empty name another.
        let table = table.recipe("Table", [Source::default()].into_iter(), TYPES, out)?;
        let series = Recipe::call(
            "polars:DataFrame.to_series",
            [Recipe::call("polars:DataFrame", [table])],
        );
        Some(Recipes {
            exact: Recipe::call(
                "polars:Series.alias",
                [series, column.field.name().as_str().into()],
            ),
            loose: Recipe::call("polars:Series", [Recipe::VALUE]),
        })
    };
    Lowered::of(call.object.value(), Name::new("polars", "Series"), lower).map(Data::from)
}

/// The columns of a frame, or the one of a series.
pub(super) fn read(
    call: &Reduction<'_>,
    input: Option<&Buffer>,
    meter: &mut Meter,
) -> Option<Table> {
    let state = call.object.state().filter(|_| call.is_bare())?;
    let mut columns_of = |state: Value<'_>| {
        let stream = state.as_bytes()?;
        meter.spend(stream.len())?;
        guarded(ErrorKind::Malformed, "a Polars frame", || {
            Ok(read_stream(stream, input, meter))
        })
        .ok()?
    };
    let mut columns = Vec::new();
    match state.as_sequence() {
        // Early versions give a frame a list of series.
        Some(list) => {
            for series in list {
                columns.extend(columns_of(series.as_object()?.state()?)?);
            }
        }
        None => columns = columns_of(state)?,
    }
    Table::new(columns, Metadata::default())
}

/// arrow-ipc's own reader allocates whatever a header claims, so the messages are split here. It validates each array in full.
fn read_stream(
    mut stream: &[u8],
    input: Option<&Buffer>,
    meter: &mut Meter,
) -> Option<Vec<ArrowColumn>> {
    let mut header = Vec::new();
    let (message, _) = next_message(&mut stream, &mut header)??;
    let schema = Arc::new(try_fb_to_schema(message.header_as_schema()?).ok()?);
    for field in schema.flattened_fields() {
        let texts = field
            .metadata()
            .iter()
            .map(|(key, text)| key.len() + text.len());
        meter.spend(COLUMN_COST + field.name().len() + texts.sum::<usize>())?;
        // The bytes of Polars' `Object` type are pointers, and it is told by such a tag.
        if field.metadata().keys().any(|key| !key.starts_with("_PL_")) {
            return None;
        }
    }
    let (mut dictionaries, mut batches) = (HashMap::new(), Vec::new());
    while let Some((message, body)) = next_message(&mut stream, &mut header)? {
        let (body, version) = (buffer_of(body, input), message.version());
        if let Some(dictionary) = message.header_as_dictionary_batch() {
            pay(dictionary.data().filter(|_| !dictionary.isDelta())?, meter)?;
            read_dictionary(&body, dictionary, &schema, &mut dictionaries, &version).ok()?;
        } else {
            let batch = message.header_as_record_batch()?;
            pay(batch, meter)?;
            batches.push(
                read_record_batch(&body, batch, schema.clone(), &dictionaries, None, &version)
                    .ok()?,
            );
        }
    }
    if schema.fields().is_empty() && batches.iter().any(|batch| batch.num_rows() > 0) {
        return None;
    }
    let column = |(index, field): (usize, &Arc<_>)| {
        let chunks = batches.iter().map(|batch| batch.column(index).clone());
        ArrowColumn::new(Arc::unwrap_or_clone(Arc::clone(field)), chunks.collect())
    };
    schema.fields().iter().enumerate().map(column).collect()
}

/// The next message, which is copied to `header`, and its body. `Some(None)` is the end.
fn next_message<'a, 'h>(
    stream: &mut &'a [u8],
    header: &'h mut Vec<u8>,
) -> Option<Option<(Message<'h>, &'a [u8])>> {
    let len = stream.split_off(..8)?.strip_prefix(&[0xff; 4])?;
    let len = u32::from_le_bytes(len.try_into().ok()?) as usize;
    if len == 0 {
        return Some(None);
    }
    stream.split_off(..len)?.clone_into(header);
    if root_as_message(header).is_err() {
        align_counts(header)?;
    }
    let message = root_as_message(header).ok()?;
    Some(Some((
        message,
        stream.split_off(..usize::try_from(message.bodyLength()).ok()?)?,
    )))
}

/// Polars 1 does not align the counts of a batch's variadic buffers, which the flatbuffers crate
/// then refuses. This moves them to the end of the header.
fn align_counts(header: &mut Vec<u8>) -> Option<()> {
    let word = |at: usize| Some(u32::from_le_bytes(*header.get(at..)?.first_chunk()?));
    let follow = |at: usize| at.checked_add(word(at)? as usize);
    let field = |table: usize, slot: u16| {
        let vtable = table.checked_add_signed(-(word(table)?.cast_signed() as isize))?;
        Some(
            table
                + usize::from(u16::from_le_bytes(
                    *header.get(vtable + usize::from(slot)..)?.first_chunk()?,
                )),
        )
    };
    let message = follow(0)?;
    let mut batch = follow(field(message, Message::VT_HEADER)?)?;
    if *header.get(field(message, Message::VT_HEADER_TYPE)?)? == MessageHeader::DictionaryBatch.0 {
        batch = follow(field(batch, DictionaryBatch::VT_DATA)?)?;
    }
    let pointer = field(batch, RecordBatch::VT_VARIADICBUFFERCOUNTS)?;
    let start = follow(pointer)?;
    let counts = header
        .get(start..)?
        .get(..4 + 8 * word(start)? as usize)?
        .to_vec();
    // The counts come after their number.
    let moved = header.len().next_multiple_of(8) + 4;
    header[pointer..][..4].copy_from_slice(&u32::try_from(moved - pointer).ok()?.to_le_bytes());
    header.resize(moved, 0);
    header.extend(counts);
    Some(())
}

/// Pays for validating a batch. Polars compresses none.
fn pay(batch: RecordBatch<'_>, meter: &mut Meter) -> Option<()> {
    for node in batch.nodes().filter(|_| batch.compression().is_none())? {
        meter.spend(COLUMN_COST + usize::try_from(node.length()).ok()? / 8)?;
    }
    (batch.buffers()?.iter())
        .try_for_each(|buffer| meter.spend(usize::try_from(buffer.length()).ok()?))
}
