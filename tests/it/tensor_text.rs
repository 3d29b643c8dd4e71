//! Tensors as the corpus's `expected.txt` files describe them.

use arrow_pickle::tensor::{Scalar, Tensor};

/// What Python prints for `tensor.tolist()`.
pub(crate) fn list_text(tensor: &Tensor<'_>) -> String {
    fn nest(shape: &[usize], scalars: &mut dyn Iterator<Item = Scalar<'_>>) -> String {
        let Some((&len, inner)) = shape.split_first() else {
            return scalar_text(scalars.next().unwrap());
        };
        let items = Vec::from_iter((0..len).map(|_| nest(inner, scalars)));
        format!("[{}]", items.join(", "))
    }
    nest(tensor.shape(), &mut tensor.scalars().unwrap())
}

fn scalar_text(scalar: Scalar<'_>) -> String {
    match scalar {
        Scalar::Bool(value) => if value { "True" } else { "False" }.to_owned(),
        Scalar::Int(value) => value.to_string(),
        Scalar::UInt(value) => value.to_string(),
        Scalar::Float(value) => format!("{value:?}"),
        Scalar::Complex(0.0, im) => format!("{im}j"),
        Scalar::Complex(re, im) => format!("({re}{im:+}j)"),
        Scalar::Text(text) => format!("'{text}'"),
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
