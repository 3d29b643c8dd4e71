//! What the fuzz targets share. An error is a fine outcome everywhere; a panic is a finding.

use std::sync::Arc;

use arrow_array::{LargeBinaryArray, RecordBatch};
use arrow_pickle::json::{self, ArrayMode};
use arrow_pickle::pickle::{Decoder, Encoder, Kind, Value};
use arrow_pickle::python::View;
use arrow_pickle::tensor::Tensor;
use arrow_pickle::unpack::{Options, Plan, Unpacker};
use arrow_pickle::{ErrorKind, Limits, OnError, PickledObjectType};
use arrow_schema::Schema;

/// Tight enough that an input which spends its whole budget is still quick.
pub const LIMITS: Limits = Limits::new()
    .with_max_expansion(1 << 14)
    .with_max_int_digits(2000);

/// How many parts of a value are visited one by one.
const MOST_PARTS: usize = 200;

pub fn decoder() -> Decoder {
    Decoder::new().with_limits(LIMITS)
}

pub fn options() -> Options {
    Options::new().with_policy(
        arrow_pickle::CellPolicy::new()
            .with_limits(LIMITS)
            .with_on_error(OnError::Null),
    )
}

/// One object column, `obj`.
pub fn batch(cells: &[&[u8]]) -> RecordBatch {
    let schema = Schema::new(vec![PickledObjectType::field("obj")]);
    let cells = LargeBinaryArray::from_iter_values(cells);
    RecordBatch::try_new(schema.into(), vec![Arc::new(cells)]).unwrap()
}

/// The unpacked rows, which must be valid Arrow, and the report.
pub fn unpack(
    batch: &RecordBatch,
    plan: &Plan,
    options: &Options,
) -> arrow_pickle::Result<(Vec<RecordBatch>, String)> {
    let mut unpacker = Unpacker::try_new(batch.schema_ref(), plan, options)?;
    let pieces: Vec<_> = unpacker.unpack(batch).collect::<Result<_, _>>()?;
    for column in pieces.iter().flat_map(RecordBatch::columns) {
        column.to_data().validate_full().unwrap();
    }
    Ok((pieces, unpacker.report().to_string()))
}

/// Hands a value to all that reads one.
pub fn consume(value: Value<'_>) {
    let shown = format!("{value} {value:.40}");
    assert!(!shown.contains(char::is_control), "{shown:?}");
    let _ = format!("{value:?}");
    visit_parts(value);
    write_json(value);
    let _ = value.deserialize::<serde::de::IgnoredAny>();
    let _ = value.deserialize::<serde_json::Value>();
    let _ = value.deserialize::<serde_pickle::Value>();
    let _ = value.deserialize::<Vec<Vec<f64>>>();
}

/// Reads a tensor's elements in each way.
pub fn consume_tensor(tensor: &Tensor<'_>) {
    if let Ok(bytes) = tensor.to_packed_bytes() {
        assert_eq!(bytes.len(), tensor.len() * tensor.dtype().width());
    }
    if let Ok(scalars) = tensor.scalars() {
        scalars.take(MOST_PARTS).for_each(drop);
    }
    let _ = tensor.to_vec::<f32>();
    let last = Vec::from_iter(tensor.shape().iter().map(|len| len.saturating_sub(1)));
    let _ = tensor.get(&last);
}

/// Whether encoding and decoding again gives an equal value, unless the encoder refuses it.
pub fn survives_encoding(value: Value<'_>) -> bool {
    let mut pickle = Vec::new();
    if Encoder::new().encode(value, &mut pickle).is_err() {
        return true;
    }
    decoder().decode(&pickle).unwrap().root() == value
}

fn visit_parts(root: Value<'_>) {
    let mut pending = vec![root];
    for _ in 0..MOST_PARTS {
        let Some(value) = pending.pop() else { return };
        match value.view() {
            View::Scalar(tensor) => consume_tensor(&tensor),
            View::Array(array) => array.tensor().into_iter().for_each(consume_tensor),
            View::Image(image) => image.to_tensor().iter().for_each(consume_tensor),
            View::DateTime(datetime) => drop(datetime.nanos_since_epoch()),
            View::Instance(instance) => drop((instance.fields().count(), instance.as_range())),
            _ => {}
        }
        let _ = value.class_name().to_string();
        match value.kind() {
            Kind::Object(object) => pending.extend(object.args().iter().chain(object.state())),
            Kind::Dict(entries) => pending.extend(entries.iter().flat_map(<[_; 2]>::from)),
            _ => pending.extend(value.as_sequence().into_iter().flatten()),
        }
    }
}

/// Both forms are JSON that we can read.
fn write_json(value: Value<'_>) {
    let options = json::Options::new().with_array_mode(ArrayMode::Base64Meta);
    let _ = json::Writer::new(options).write(value, &mut Vec::new());
    for tagged in [false, true] {
        let mut text = Vec::new();
        let mut writer = json::Writer::new(json::Options::new().with_tagged(tagged));
        if writer.write(value, &mut text).is_err() {
            continue;
        }
        serde_json::from_slice::<serde::de::IgnoredAny>(&text).unwrap();
        if let (true, Err(error)) = (tagged, json::Reader::new().with_trusted(true).read(&text)) {
            // What CPython could not load is refused on the way back.
            assert_ne!(error.kind(), ErrorKind::Malformed, "{error}");
        }
    }
}
