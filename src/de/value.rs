//! The deserializer of one value of a graph.

use serde::de::{Deserializer, Visitor};

use super::context::{Context, Lender};
use super::hint::{Hint, deserialize_by_hint, wants_json};
use super::part::Part;
use super::{array, compound, enums, instance, leaf};
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::pickle::{Entries, Value};
use crate::python::{CLASS, Data, Leaf, Plain, RichRecord};

pub(super) struct ValueDeserializer<'w, 'g, L> {
    pub(super) cx: &'w mut Context<'g, L>,
    pub(super) value: Value<'g>,
}

impl<'de, 'g, L: Lender<'de, 'g>> Deserializer<'de> for ValueDeserializer<'_, 'g, L> {
    deserialize_by_hint!();
}

impl<'g, L> ValueDeserializer<'_, 'g, L> {
    #[inline]
    fn is_missing(&mut self) -> Result<bool> {
        let value = self.value;
        if value.as_object().is_none() && value.as_global().is_none() {
            self.cx.walk.budget.spend_values(value.is_none().into())?;
            return Ok(value.is_none());
        }
        self.is_missing_marker()
    }

    fn is_missing_marker(&mut self) -> Result<bool> {
        let missing = matches!(&self.value.data(), Data::Leaf(leaf) if is_missing(leaf));
        // Any other value is paid for when it is read.
        self.cx.walk.budget.spend_values(missing.into())?;
        Ok(missing)
    }

    /// Takes the direct route where the value is literally what the type asks for. The hint is a
    /// constant at each call, so one arm is left.
    #[inline(always)]
    pub(super) fn read<'de, V: Visitor<'de>>(self, hint: Hint, visitor: V) -> Result<V::Value>
    where
        L: Lender<'de, 'g>,
    {
        let Self { cx, value } = self;
        match hint {
            Hint::Bool if let Some(value) = value.as_bool() => {
                cx.walk.budget.spend_values(1)?;
                visitor.visit_bool(value)
            }
            Hint::Int if let Some(value) = value.as_i64() => {
                cx.walk.budget.spend_values(1)?;
                visitor.visit_i64(value)
            }
            Hint::F32 | Hint::F64 if let Some(value) = value.as_f64() => {
                cx.walk.budget.spend_values(1)?;
                leaf::float(value, hint, visitor)
            }
            Hint::Str if let Some(text) = value.as_str() => {
                cx.walk
                    .budget
                    .spend(Budget::PER_VALUE + text.len() as u64)?;
                cx.visit_str(text, visitor)
            }
            Hint::Seq(_) if let Some(items) = value.as_sequence() => {
                cx.walk.budget.spend_values(1)?;
                compound::seq(cx, items.iter(), visitor)
            }
            Hint::Struct(..) if let Some(entries) = value.as_dict() => {
                cx.walk.budget.spend_values(1)?;
                compound::fields(cx, entries.iter(), visitor)
            }
            _ => by_data(cx, value, hint, visitor),
        }
    }
}

#[inline(never)]
fn by_data<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    value: Value<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let data = cx.walk.budget.visit(value)?;
    if let Hint::Enum(variants) = hint {
        return enums::read(cx, value, &data, variants, visitor);
    }
    match &data {
        Data::Leaf(leaf) => read_leaf(cx, leaf, hint, visitor),
        // serde-pickle writes `()` and unit structs as an empty tuple or as `None`.
        Data::List(sequence) if hint == Hint::Unit && sequence.items().is_empty() => {
            visitor.visit_unit()
        }
        Data::List(sequence) => compound::seq(cx, sequence.items().iter(), visitor),
        Data::Map(mapping) => self::mapping(cx, mapping.entries(), hint, visitor),
        Data::Record(instance) => instance::read(cx, value, instance, hint, visitor),
        Data::Rich(record) => rich(cx, &**record, hint, visitor),
        Data::Enum(member) => enums::as_other_type(cx, member, hint, visitor),
        Data::Tensor(array) => array::array(cx, array, hint, visitor),
    }
}

/// Whether `leaf` fills an `Option` with `None`.
pub(super) fn is_missing(leaf: &Leaf<'_>) -> bool {
    match leaf {
        Leaf::Packed(tensor) => tensor.get(&[]).is_some_and(array::is_nat),
        _ => matches!(leaf, Leaf::None | Leaf::Missing(_)),
    }
}

pub(super) fn read_leaf<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    leaf: &Leaf<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    match *leaf {
        Leaf::None | Leaf::Missing(_) => visitor.visit_unit(),
        Leaf::Bool(value) => visitor.visit_bool(value),
        Leaf::Int(value) => leaf::int(value.into(), hint, visitor),
        Leaf::BigInt(value) => leaf::big_int(value, hint, visitor),
        Leaf::Float(value) => leaf::float(value, hint, visitor),
        Leaf::Complex(real, imaginary) => {
            compound::seq(cx, [real, imaginary].map(Part::Float).into_iter(), visitor)
        }
        Leaf::Str(text) if matches!(hint, Hint::Enum(_)) => enums::by_text(text, visitor),
        Leaf::Str(text) => cx.visit_str(text, visitor),
        Leaf::SurrogateStr(text) if hint == Hint::Bytes => cx.visit_bytes(text.as_bytes(), visitor),
        Leaf::SurrogateStr(_) => Err(Error::mismatch(
            "a str has a lone surrogate, which a Rust string cannot hold",
        )),
        Leaf::Bytes(bytes) if matches!(hint, Hint::Seq(_)) || wants_json::<V>() => {
            leaf::bytes(bytes, hint, visitor)
        }
        Leaf::Bytes(bytes) => cx.visit_bytes(bytes, visitor),
        Leaf::DateTime(moment) => leaf::datetime(moment, hint, visitor),
        Leaf::Date(date) => leaf::text(date, visitor),
        Leaf::Time(time) => leaf::text(time, visitor),
        Leaf::TimeDelta(delta) => leaf::timedelta(delta, hint, visitor),
        Leaf::Decimal(decimal) => cx.visit_str(decimal.as_str(), visitor),
        Leaf::Uuid(uuid) => match hint {
            Hint::Int => visitor.visit_u128(uuid.as_u128()),
            Hint::Bytes | Hint::Seq(_) => leaf::bytes(&uuid.as_u128().to_be_bytes(), hint, visitor),
            _ => leaf::text(uuid, visitor),
        },
        Leaf::Global(ref name) if hint == Hint::Str => leaf::text(name, visitor),
        Leaf::Global(ref name) => {
            compound::record(cx, [("__global__", Part::Text(name))].into_iter(), visitor)
        }
        Leaf::Formatted(ref text) => leaf::text(text, visitor),
        Leaf::Packed(ref tensor) => array::tensor(cx, tensor, hint, visitor),
    }
}

pub(super) fn mapping<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    entries: Entries<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let pairs = entries.iter().map(|(key, value)| Part::Pair(key, value));
    match hint {
        Hint::Struct(..) => compound::fields(cx, entries.iter(), visitor),
        Hint::Seq(_) => compound::seq(cx, pairs, visitor),
        Hint::Any if wants_json::<V>() && entries.iter().any(|(key, _)| key.as_str().is_none()) => {
            compound::seq(cx, pairs, visitor)
        }
        _ => compound::map(cx, entries.iter(), visitor),
    }
}

/// A sequence gets the record's elements or its fields, bytes get its field of bytes, and anything
/// else gets its plain form.
fn rich<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    record: &dyn RichRecord<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    if let Hint::Seq(_) = hint {
        if let Some(elements) = record.elements() {
            return array::tensor(cx, &elements, hint, visitor);
        }
        if let Some(fields) = record.fields() {
            return compound::seq(cx, fields.iter().map(|field| Part::Leaf(&field.1)), visitor);
        }
    }
    let (class, fields) = match record.plain()? {
        Plain::Text(text) => return visitor.visit_string(text),
        Plain::Object(class, fields) => (class, fields),
    };
    let bytes = fields
        .iter()
        .find(|field| matches!(field.1, Leaf::Bytes(_)));
    if let Some((_, bytes)) = bytes.filter(|_| hint == Hint::Bytes) {
        return read_leaf(cx, bytes, hint, visitor);
    }
    let class = instance::wants_class(hint).then_some((CLASS, Part::Text(&class)));
    let fields = fields.iter().map(|(name, leaf)| (*name, Part::Leaf(leaf)));
    compound::record(cx, class.into_iter().chain(fields), visitor)
}
