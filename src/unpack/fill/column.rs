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
use crate::unpack::types::{Keyed, MemberValue, Number, Type, Unit, word};

/// Which Python values a column takes, and how it stores them.
pub(super) enum Target {
    Null,
    Bool,
    Int64,
    Float64,
    Utf8,
    /// Any other integer or float type.
    Number(Number),
    Complex,
    Decimal {
        precision: u8,
        scale: i8,
    },
    StrBytes,
    Binary,
    Uuid,
    Date,
    Time(Unit),
    Duration(Unit),
    Timestamp(Unit, Zones),
    Enum(Box<Members>),
    List,
    Tuple,
    Struct(Box<Keys>),
    /// With the class whose instances it takes in place of dicts.
    Map(Option<String>),
    /// The length of each axis that has a fixed one.
    Tensor(Vec<Option<usize>>),
    Json,
    Pickle,
}

/// An enum's name, and the names of the members met in this batch.
pub(super) struct Members {
    /// The names that the plan lists.
    listed: IndexSet<String, foldhash::fast::RandomState>,
    pub(super) class: String,
    /// The values that the plan records.
    values: BTreeMap<String, MemberValue<String>>,
    /// Each name with its recorded value.
    names: Keyed<Option<MemberValue<String>>>,
}

impl Members {
    /// The dictionary key of a member, and whether the plan records its value.
    #[inline]
    pub(super) fn key(
        &mut self,
        name: &str,
        value: Option<MemberValue<&str>>,
    ) -> Option<(i32, bool)> {
        let index = self.names.get_index_of(name).unwrap_or_else(|| {
            let recorded = self.values.get(name).cloned();
            self.names.insert_full(name.to_owned(), recorded).0
        });
        let recorded = self.names[index].as_ref().map(MemberValue::as_deref);
        Some((index.try_into().ok()?, value.is_some() && value == recorded))
    }

    /// The listed names and then any others of this batch. Changes `keys` to refer to those.
    fn take_dictionary(&mut self, keys: &mut [u8]) -> ArrayRef {
        let mut all = self.listed.clone();
        let places = Vec::from_iter(
            self.names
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

/// The Python keys of a struct's children, in order.
pub(super) struct Keys {
    pub(super) keys: Keyed<()>,
    pub(super) class: Option<String>,
    /// The child that takes the name of an instance's class.
    pub(super) class_child: Option<usize>,
    pub(super) drop_others: bool,
}

pub(super) struct Column {
    pub(super) target: Target,
    pub(super) store: Store,
    pub(super) children: Vec<Column>,
    /// The index of this column's path in the list that [`new`](Self::new) adds to.
    pub(super) id: usize,
    /// The bytes that one null takes, with those in the children.
    pub(super) null_bytes: u64,
    pub(super) is_renamed: bool,
    /// Whether this column or one below it is JSON.
    pub(super) has_json: bool,
    /// Whether the output tells that a list of this column was a numpy array.
    pub(super) is_array: bool,
    pub(super) data_type: DataType,
    /// The type as a plan shows it, for errors.
    pub(super) name: String,
}

impl Column {
    /// `field` must be what `target` unpacks to.
    pub(super) fn new(target: &Type, field: &Field, path: String, paths: &mut Vec<String>) -> Self {
        let name = word(target);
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
        if let Type::Struct(record) = target {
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
            target: Target::of(target),
            store: Store::new(layout),
            children,
            id,
            null_bytes,
            is_renamed: false,
            has_json: target.has_json(),
            is_array: matches!(target, Type::Array(_) | Type::FixedSizeList { .. }),
            data_type,
            name,
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.store.len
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
            if let Target::Enum(members) = &mut column.target {
                members.names.clear();
            }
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
        if let Target::Enum(members) = &mut self.target {
            children.push(members.take_dictionary(&mut self.store.bytes));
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

impl Target {
    fn of(target: &Type) -> Self {
        match target {
            Type::Bool => Self::Bool,
            Type::Int64 => Self::Int64,
            Type::Float64 => Self::Float64,
            Type::Utf8 => Self::Utf8,
            Type::Complex64 | Type::Complex128 => Self::Complex,
            &Type::Decimal { precision, scale } => Self::Decimal { precision, scale },
            Type::StrBytes => Self::StrBytes,
            Type::Binary => Self::Binary,
            Type::Uuid => Self::Uuid,
            Type::Date => Self::Date,
            Type::Time(unit) => Self::Time(*unit),
            Type::Duration(unit) => Self::Duration(*unit),
            Type::Timestamp { unit, zone } => {
                Self::Timestamp(*unit, Zones::of_column(zone.as_deref()))
            }
            Type::Enum {
                class,
                members,
                values,
            } => Self::Enum(Box::new(Members {
                listed: members.iter().cloned().collect(),
                class: class.clone(),
                values: values.clone(),
                names: Keyed::default(),
            })),
            Type::List(_) | Type::Array(_) | Type::FixedSizeList { .. } => Self::List,
            Type::Tuple(_) => Self::Tuple,
            Type::Struct(record) => Self::Struct(Box::new(Keys {
                keys: record.fields.keys().map(|key| (key.clone(), ())).collect(),
                class: record.class.clone(),
                class_child: record.fields.get_index_of(CLASS),
                drop_others: record.drop_other_keys,
            })),
            Type::Map { class, .. } => Self::Map(class.clone()),
            Type::Tensor(tensor) => Self::Tensor(tensor.shape.clone()),
            Type::Json => Self::Json,
            Type::Pickle => Self::Pickle,
            other => other.as_number().map_or(Self::Null, Self::Number),
        }
    }
}
