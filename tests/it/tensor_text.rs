//! Tensors as the corpus's `expected.txt` files describe them.

use arrow_pickle::python::DateTime;
use arrow_pickle::tensor::{Scalar, Tensor, TimeUnit};

/// What Python prints for `tensor.tolist()`.
pub(crate) fn list_text(tensor: &Tensor<'_>) -> String {
    nested_text(
        tensor.shape(),
        &mut tensor.scalars().unwrap().map(scalar_text),
    )
}

pub(crate) fn nested_text(shape: &[usize], elements: &mut dyn Iterator<Item = String>) -> String {
    let Some((&len, inner)) = shape.split_first() else {
        return elements.next().unwrap();
    };
    let items = Vec::from_iter((0..len).map(|_| nested_text(inner, elements)));
    format!("[{}]", items.join(", "))
}

pub(crate) fn float_text(number: f64) -> String {
    format!("{number:?}").to_lowercase().replace("e-", "e-0")
}

pub(crate) fn scalar_text(scalar: Scalar<'_>) -> String {
    match scalar {
        Scalar::Bool(value) => if value { "True" } else { "False" }.to_owned(),
        Scalar::Int(value) => value.to_string(),
        Scalar::UInt(value) => value.to_string(),
        Scalar::Float(value) => float_text(value),
        Scalar::Complex(0.0, im) => format!("{im}j"),
        Scalar::Complex(re, im) => format!("({re}{im:+}j)"),
        Scalar::Text(text) => format!("'{text}'"),
        Scalar::Bytes(bytes) => format!("b'{}'", bytes.escape_ascii()),
        Scalar::DateTime(None, _) => "'NaT'".to_owned(),
        Scalar::DateTime(Some(count), step) => {
            let (nanos, len) = match step.unit() {
                TimeUnit::Day => (86_400_000_000_000, 10),
                TimeUnit::Millisecond => (1_000_000, 23),
                _ => (1, 29),
            };
            let moment = DateTime::from_nanos_since_epoch(i128::from(count) * nanos, None);
            format!("'{}'", &moment.unwrap().to_string()[..len])
        }
        Scalar::TimeDelta(Some(count), step) => {
            format!("'{count} {:?}s'", step.unit()).to_lowercase()
        }
        Scalar::Record(record) => tuple_text(record.fields().map(|(_, field)| {
            let text = list_text(&field);
            match field.shape() {
                [] => text,
                _ => format!(
                    "array({}, dtype={})",
                    text.replace(".0", "."),
                    field.dtype()
                ),
            }
        })),
        other => panic!("no text for {other:?}"),
    }
}

pub(crate) fn tuple_text(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    let comma = if items.len() == 1 { "," } else { "" };
    format!("({}{comma})", items.join(", "))
}

pub(crate) fn ndarray_text(tensor: &Tensor<'_>) -> String {
    let code = tensor.dtype().numpy_code(tensor.byte_order()).unwrap();
    format!(
        "ndarray({code}, shape={}, {})",
        tuple_text(tensor.shape()),
        list_text(tensor)
    )
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
