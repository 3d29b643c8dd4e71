//! A tree of stores that mirrors a type of the plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use indexmap::IndexSet;

use super::store::{Layout, Store};
use crate::column::nested::children;
use crate::error::{Result, key_step};
use crate::python::CLASS;
use crate::unpack::infer::Zones;
use crate::unpack::types::{Keyed, MemberValue, Number, Type};

/// The names of the enum members that a column has met in this batch, each with the value that the
/// plan records for it.
#[derive(Default)]
pub(super) struct Members(Keyed<Option<MemberValue<String>>>);

impl Members {
    /// The dictionary key of a member, and whether the plan records its value.
    #[inline]
    pub(super) fn key(
        &mut self,
        name: &str,
        value: Option<MemberValue<&str>>,
        planned: &BTreeMap<String, MemberValue<String>>,
    ) -> Option<(i32, bool)> {
        let index = self.0.get_index_of(name).unwrap_or_else(|| {
            let recorded = planned.get(name).cloned();
            self.0.insert_full(name.to_owned(), recorded).0
        });
        let recorded = self.0[index].as_ref().map(MemberValue::as_deref);
        Some((index.try_into().ok()?, value.is_some() && value == recorded))
    }

    /// The listed names and then any others of this batch. Changes `keys` to refer to those.
    fn take_dictionary(&mut self, listed: &[String], keys: &mut [u8]) -> ArrayRef {
        let mut all = IndexSet::<_, foldhash::fast::RandomState>::from_iter(listed.iter().cloned());
        let places = Vec::from_iter(
            self.0
                .drain(..)
                .map(|(name, _)| all.insert_full(name).0 as i32),
        );
        for key in keys.as_chunks_mut().0 {
            let place = places.get(i32::from_ne_bytes(*key) as usize);
            *key = place.map_or([0; 4], |place| place.to_ne_bytes());
        }
        Arc::new(StringArray::from_iter_values(all))
    }
}

pub(super) struct Column {
    pub(super) target: Type,
    /// The type again, if it is a number's.
    pub(super) number: Option<Number>,
    /// The zone of a timestamp column.
    pub(super) zones: Zones,
    pub(super) members: Members,
    /// The child of a struct that takes the name of an instance's class.
    pub(super) class_child: Option<usize>,
    pub(super) store: Store,
    pub(super) children: Vec<Column>,
    /// The index of this column's path in the list that [`new`](Self::new) adds to.
    pub(super) id: usize,
    /// The bytes that one null takes, with those in the children.
    pub(super) null_bytes: u64,
    pub(super) is_renamed: bool,
    /// Whether this column or one below it is JSON.
    pub(super) has_json: bool,
    pub(super) data_type: DataType,
}

impl Column {
    /// `field` must be what `target` unpacks to.
    pub(super) fn new(target: &Type, field: &Field, path: String, paths: &mut Vec<String>) -> Self {
        let spelled = target.as_struct();
        let target = spelled.as_ref().unwrap_or(target);
        let id = paths.len();
        paths.push(path.clone());
        let fields = match field.data_type() {
            DataType::Map(entry, _) => children(entry.data_type()),
            other => children(other),
        };
        let parts = parts(target).into_iter().zip(&fields);
        let mut children =
            Vec::from_iter(parts.map(|((step, part), field)| {
                Self::new(&part, field, format!("{path}{step}"), paths)
            }));
        let mut class_child = None;
        if let Type::Struct(record) = target {
            class_child = record.fields.get_index_of(CLASS);
            for ((child, field), key) in children.iter_mut().zip(&fields).zip(record.fields.keys())
            {
                child.is_renamed = field.name() != key;
            }
        }
        let layout = Layout::of(field.data_type());
        let null_bytes = match layout {
            Layout::Null => 1,
            Layout::Fixed(width) => width as u64,
            Layout::Variable | Layout::List => size_of::<i32>() as u64,
            Layout::Repeat(times) => children
                .iter()
                .fold(0, |sum: u64, child| sum.saturating_add(child.null_bytes))
                .saturating_mul(times as u64),
        };
        let data_type = field.data_type().clone();
        Self {
            target: target.clone(),
            number: target.as_number(),
            zones: match target {
                Type::Timestamp { zone, .. } => Zones::of_column(zone.as_deref()),
                _ => Zones::Naive,
            },
            members: Members::default(),
            class_child,
            store: Store::new(layout),
            children,
            id,
            null_bytes,
            is_renamed: false,
            has_json: target.has_json(),
            data_type,
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.store.len
    }

    /// Whether the output tells that a list of this column was a numpy array.
    #[inline]
    pub(super) fn is_array(&self) -> bool {
        matches!(self.target, Type::Array(_) | Type::FixedSizeList { .. })
    }

    /// The caller has paid [`null_bytes`](Self::null_bytes) for each.
    pub(super) fn push_nulls(&mut self, count: usize) {
        self.store.push_nulls(count);
        if let Layout::Repeat(times) = self.store.layout {
            self.children
                .iter_mut()
                .for_each(|child| child.push_nulls(count * times));
        }
    }

    /// Takes back all but the first `len` values, and whatever a half-filled one has left.
    pub(super) fn truncate(&mut self, len: usize) {
        let kept = self.store.truncate(len);
        self.children
            .iter_mut()
            .for_each(|child| child.truncate(kept));
    }

    pub(super) fn clear(&mut self) {
        self.each(&mut |column| {
            column.store.truncate(0);
            column.members.0.clear();
        });
    }

    /// Calls `visit` for this column and all below it.
    pub(super) fn each(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.children.iter_mut().for_each(|child| child.each(visit));
    }

    pub(super) fn finish(&mut self) -> Result<ArrayRef> {
        let mut children = self
            .children
            .iter_mut()
            .map(Self::finish)
            .collect::<Result<Vec<_>>>()?;
        if let Type::Enum { members, .. } = &self.target {
            children.push(self.members.take_dictionary(members, &mut self.store.bytes));
        }
        self.store.finish(&self.data_type, children)
    }
}

/// The type of each child of the Arrow array, after the step that leads to it in a report.
fn parts(target: &Type) -> Vec<(String, Type)> {
    let items = |item: &Type| ("[]".to_owned(), item.clone());
    let pair = |part: Type| vec![(String::new(), part); 2];
    match target {
        Type::Complex64 => pair(Type::Float32),
        Type::Complex128 => pair(Type::Float64),
        Type::List(item) | Type::Array(item) | Type::FixedSizeList { item, .. } => {
            vec![items(item)]
        }
        Type::Tuple(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (format!("[{index}]"), item.clone()))
            .collect(),
        Type::Struct(record) => record
            .fields
            .iter()
            .map(|(key, field)| (key_step(key), field.clone()))
            .collect(),
        Type::Map { key, value, .. } => vec![("[key]".to_owned(), Type::clone(key)), items(value)],
        Type::Tensor(tensor) if tensor.fixed_shape().is_some() => vec![items(&tensor.element)],
        Type::Tensor(tensor) => {
            let shape = Type::FixedSizeList {
                item: Box::new(Type::Int32),
                size: tensor.shape.len(),
            };
            vec![
                (String::new(), Type::List(tensor.element.clone())),
                (String::new(), shape),
            ]
        }
        _ => Vec::new(),
    }
}
