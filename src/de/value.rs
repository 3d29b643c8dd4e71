//! One value of a graph, by the shape of its data.

use serde::de::Visitor;

use super::compound::Key;
use super::context::Request;
use super::hint::{Hint, wants_json};
use super::part::Part;
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Entries, Value};
use crate::python::{CLASS, Data, Leaf, Plain, RichRecord};

impl<'de, 'g, V: Visitor<'de>> Request<'_, 'de, 'g, V> {
    /// Takes the direct route where the value is literally what the type asks for. The hint is a
    /// constant at each call, so one arm is left.
    #[inline(always)]
    pub(super) fn value(self, value: Value<'g>) -> Result<V::Value> {
        let budget = &mut self.cx.walk.budget;
        match self.hint {
            Hint::Bool if let Some(value) = value.as_bool() => {
                budget.spend_values(1)?;
                self.visitor.visit_bool(value)
            }
            Hint::Int if let Some(value) = value.as_i64() => {
                budget.spend_values(1)?;
                self.visitor.visit_i64(value)
            }
            Hint::F32 | Hint::F64 if let Some(value) = value.as_f64() => {
                budget.spend_values(1)?;
                self.float(value)
            }
            Hint::Str if let Some(text) = value.as_str() => {
                budget.spend(Budget::PER_VALUE + text.len() as u64)?;
                self.lent_str(text)
            }
            Hint::Seq(_) if let Some(items) = value.as_sequence() => {
                budget.spend_values(1)?;
                self.seq(items.iter())
            }
            Hint::Struct(..) if let Some(entries) = value.as_dict() => {
                budget.spend_values(1)?;
                self.fields(entries)
            }
            _ => self.by_data(value),
        }
    }

    #[inline(never)]
    fn by_data(self, value: Value<'g>) -> Result<V::Value> {
        match &self.cx.walk.budget.visit(value)? {
            Data::Lowered(lowered) => self.inner_value(lowered.value),
            data if let Hint::Enum(variants) = self.hint => self.variant(value, data, variants),
            Data::Leaf(leaf) => self.leaf(leaf),
            // serde-pickle writes `()` and unit structs as an empty tuple or as `None`.
            Data::List(sequence) if self.hint == Hint::Unit && sequence.items().is_empty() => {
                self.visitor.visit_unit()
            }
            Data::List(sequence) => self.seq(sequence.items().iter()),
            Data::Map(mapping) => self.mapping(mapping.entries()),
            Data::Record(instance) => self.instance(value, instance),
            Data::Rich(record) => self.rich(&**record),
            Data::Enum(member) => self.member(member),
            Data::Tensor(array) => self.array(array),
        }
    }

    /// The entries of a dict as the fields of a struct.
    #[inline]
    fn fields(self, entries: Entries<'g>) -> Result<V::Value> {
        self.map(entries.iter().map(|(key, value)| (Key::Field(key), value)))
    }

    pub(super) fn mapping(self, entries: Entries<'g>) -> Result<V::Value> {
        let pairs = entries.iter().map(|(key, value)| Part::Pair(key, value));
        let has_other_keys = || entries.iter().any(|(key, _)| key.as_str().is_none());
        match self.hint {
            Hint::Struct(..) => self.fields(entries),
            Hint::Seq(_) => self.seq(pairs),
            Hint::Any if wants_json::<V>() && has_other_keys() => self.seq(pairs),
            _ => self.map(entries.iter().map(|(key, value)| (Key::Value(key), value))),
        }
    }

    /// A sequence gets the record's elements or its fields, bytes get its field of bytes, and
    /// anything else gets its plain form.
    fn rich(self, record: &dyn RichRecord<'g>) -> Result<V::Value> {
        if let Hint::Seq(_) = self.hint {
            if let Some(elements) = record.elements() {
                return self.tensor(&elements);
            }
            if let Some(fields) = record.fields() {
                return self.seq(fields.iter().map(|field| Part::Leaf(&field.1)));
            }
        }
        let (class, fields) = match record.plain()? {
            Plain::Text(text) => return self.visitor.visit_string(text),
            Plain::Object(class, fields) => (class, fields),
        };
        let bytes = fields.iter().find(|(_, v)| matches!(v, Leaf::Bytes(_)));
        if let Some((_, bytes)) = bytes.filter(|_| self.hint == Hint::Bytes) {
            return self.leaf(bytes);
        }
        let class = (self.hint.wants_class()).then_some((CLASS, Part::Text(&class)));
        let fields = fields.iter().map(|(name, leaf)| (*name, Part::Leaf(leaf)));
        self.record(class.into_iter().chain(fields))
    }
}
