//! Appends scalars and vectors whose bytes a column stores as the pickle has them.
//!
//! This is a shortcut: the general way gives the same values, costs and summary, in twice the time.

use super::append::Appender;
use super::column::Column;
use crate::error::Result;
use crate::pickle::Value;
use crate::python::PackedBytes;
use crate::python::original::{ArrayLibrary, Original};
use crate::tensor::DType;
use crate::unpack::infer::node::{Agreed, Arrays, Node, Shape, Variant};
use crate::unpack::infer::observe::dtype_kind;
use crate::unpack::infer::scalars::Numbers;
use crate::unpack::kind::{Elements, Kind};
use crate::unpack::types::Number;

/// What the values that have come this way tell inference, beside their count.
#[derive(Default)]
pub(super) struct PackedTally {
    numbers: Numbers,
    /// The length of the vectors, and the sum of their lengths.
    len: Agreed<usize>,
    elements: u64,
}

impl Column {
    /// Whether the column stands for scalars or vectors of the dtype that it stores.
    pub(super) fn is_of_packed_values(&self) -> bool {
        match &self.original {
            Original::NumpyScalar(dtype) => self.plain_dtype() == Some(&dtype.0),
            Original::Array {
                dtype,
                rank: 1,
                library: ArrayLibrary::Numpy,
            } => self.target.is_list() && self.children[0].plain_dtype() == Some(&dtype.0),
            _ => false,
        }
    }

    /// The dtype of such a column's elements.
    #[inline]
    fn packed_dtype(&self) -> &'static DType {
        let elements = self.children.first().unwrap_or(self);
        elements.plain_dtype().expect("it stores its dtype")
    }

    /// What observing the `count` values of `tally` would have given.
    pub(super) fn packed_variant(&self, tally: PackedTally, count: u64) -> Variant {
        let (dtype, mut numbers) = (self.packed_dtype(), tally.numbers);
        let (number, is_vector) = (Number::of(dtype), !self.children.is_empty());
        if let Some(number) = number.filter(|_| is_vector || dtype.is_float()) {
            numbers.note_type(number);
        }
        let mut variant = Variant {
            kind: dtype_kind(dtype).expect("a number or a bool has a kind"),
            count,
            shape: number.map_or(Shape::Plain, |_| Shape::Number(numbers)),
            original: Agreed::Unknown,
        };
        if is_vector {
            let mut elements = Node::default();
            variant.count = tally.elements;
            elements.add(variant);
            let arrays = Arrays {
                shape: vec![tally.len.get().copied()],
                elements,
                packed: true,
            };
            let kind = Kind::Array(1, Elements::of(dtype));
            variant = Variant::builtin(kind, count, Shape::Array(arrays.into()));
        }
        variant.original = Agreed::On(self.original.clone());
        variant
    }
}

impl<'g> Appender<'_, 'g> {
    /// Appends `value` if it is just what the column stands for.
    #[inline]
    pub(super) fn packed(&mut self, column: &mut Column, value: Value<'g>) -> Option<Result<()>> {
        let packed = PackedBytes::of(value, column.packed_dtype())?;
        let step = self.scratch.step;
        match (packed.len, column.children.is_empty()) {
            (None, true) => {
                let mut numbers = column.tally.packed.numbers;
                note_scalar(&mut numbers, column.number, packed.bytes)?;
                if step > 0 {
                    column.tally.packed.numbers = numbers;
                }
                column.store.bytes.extend_from_slice(packed.bytes);
                column.store.len += 1;
            }
            (Some(len @ 1..), false) if column.takes_items(len) => {
                let elements = &mut column.children[0].store;
                // The general way reports a lack of budget or of memory, before it copies.
                self.walk.budget.clone().spend(packed.cost()).ok()?;
                elements.bytes.try_reserve(packed.bytes.len()).ok()?;
                elements.bytes.extend_from_slice(packed.bytes);
                elements.len += len;
                if step > 0 {
                    let tally = &mut column.tally.packed;
                    tally.len.note(|known| *known == len, || len);
                    tally.elements += len as u64;
                }
                if let Err(error) = column.end_list() {
                    return Some(Err(error));
                }
            }
            _ => return None,
        }
        column.tally.values += step;
        Some(self.walk.budget.spend(packed.cost()))
    }
}

/// Notes the scalar that has `bytes`, unless it is a NaN or an odd bool, which need the general way.
#[inline]
fn note_scalar(numbers: &mut Numbers, number: Option<Number>, bytes: &[u8]) -> Option<()> {
    let bits = (bytes.iter()).rfold(0_u64, |bits, byte| bits << 8 | u64::from(*byte));
    let is_usual = match number {
        None => bits <= 1,
        Some(Number::Float16) => !half::f16::from_bits(bits as u16).is_nan(),
        Some(Number::Float32) => !f32::from_bits(bits as u32).is_nan(),
        Some(Number::Float64) => !f64::from_bits(bits).is_nan(),
        Some(int) => {
            let (least, greatest) = int.range()?;
            let wrap = (i128::from(bits) > greatest).then(|| greatest - least + 1);
            numbers.note_int(i128::from(bits) - wrap.unwrap_or(0), number);
            true
        }
    };
    is_usual.then_some(())
}
