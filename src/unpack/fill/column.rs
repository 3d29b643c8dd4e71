//! A tree of stores that mirrors a type of the plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use serde_json::Value as Json;

use super::store::{Layout, Store};
use super::tally::{Tally, Usual};
use crate::column::nested::children;
use crate::error::{Result, key_step};
use crate::pickle::Value;
use crate::python::blueprint::Blueprint;
use crate::python::original::Original;
use crate::python::{CLASS, Recipe};
use crate::unpack::classes::{EnumNames, is_member_value};
use crate::unpack::infer::Zones;
use crate::unpack::provenance::{DATA, DICT, ITEM, KEY, Null, Provenance, VALUE};
use crate::unpack::types::{Keyed, Number, Type};

/// The names of the enum members that the plan lists, and then of any others in this batch. Each has
/// the value that the plan records for it.
#[derive(Default)]
pub(super) struct Members {
    met: Keyed<Option<Json>>,
    listed: usize,
    /// The plan's names, for the members of an imported enum.
    pub(super) planned: Arc<EnumNames>,
}

impl Members {
    fn new(listed: &[String], values: &BTreeMap<String, Json>) -> Self {
        let met =
            Keyed::from_iter((listed.iter()).map(|name| (name.clone(), values.get(name).cloned())));
        Self {
            listed: met.len(),
            met,
            planned: EnumNames::new(values, false).into(),
        }
    }

    pub(super) fn has_unlisted(&self) -> bool {
        self.met.len() > self.listed
    }

    /// The dictionary key of a member, and whether the plan records its value.
    #[inline]
    pub(super) fn key(
        &mut self,
        name: &str,
        value: Value<'_>,
        planned: &BTreeMap<String, Json>,
    ) -> Option<(i32, bool)> {
        let index = self.met.get_index_of(name).unwrap_or_else(|| {
            let recorded = planned.get(name).cloned();
            self.met.insert_full(name.to_owned(), recorded).0
        });
        let is_recorded =
            (self.met[index].as_ref()).is_some_and(|json| is_member_value(json, value));
        Some((index.try_into().ok()?, is_recorded))
    }
}

/// A class whose instances a column has.
pub(super) struct PlannedClass {
    pub(super) name: String,
    pub(super) blueprint: Blueprint,
    /// In a struct of several classes, whether this one has each child.
    pub(super) has: Option<Vec<bool>>,
    /// Its index in [`Names::kinds`], if dicts are among the classes.
    pub(super) kind: Option<usize>,
    /// See [`Tally::values`].
    pub(super) tally: u64,
}

/// The objects that the values of a column stand for.
pub(super) struct Wrapper {
    pub(super) class: String,
    pub(super) recipe: Option<Recipe>,
    pub(super) blueprint: Option<Blueprint>,
}

/// What a report calls the columns of a tree.
#[derive(Default)]
pub(super) struct Names {
    pub(super) paths: Vec<String>,
    /// The column and the name of each kind among mixed values.
    pub(super) kinds: Vec<(usize, String)>,
}

impl Names {
    fn add_kind(&mut self, column: usize, name: &str) -> usize {
        self.kinds.push((column, name.to_owned()));
        self.kinds.len() - 1
    }
}

pub(super) struct Column {
    /// For a [`Type::Object`], the type inside it.
    pub(super) target: Type,
    pub(super) usual: Usual,
    pub(super) wrapper: Option<Box<Wrapper>>,
    /// The Python type that the plan records or implies, and what a null stands for.
    pub(super) original: Original<'static>,
    pub(super) null: Null,
    pub(super) classes: Vec<PlannedClass>,
    /// The type again, if it is a number's.
    pub(super) number: Option<Number>,
    /// The zone of a timestamp column.
    pub(super) zones: Zones,
    pub(super) members: Members,
    /// The child of a struct that takes the name of an instance's class.
    pub(super) class_child: Option<usize>,
    pub(super) store: Store,
    pub(super) tally: Tally,
    pub(super) children: Vec<Column>,
    /// The index of this column in [`Names::paths`].
    pub(super) id: usize,
    /// For a child of [`Type::Kinds`], its index in [`Names::kinds`].
    pub(super) kind: usize,
    /// How many columns lie above this one.
    pub(super) depth: usize,
    /// The bytes that one null takes, with those in the children.
    pub(super) null_bytes: u64,
    pub(super) is_renamed: bool,
    /// Whether this column or one below it is JSON.
    pub(super) has_json: bool,
    pub(super) data_type: DataType,
}

impl Column {
    /// `field` must be what `target` unpacks to.
    pub(super) fn new(
        (target, python): (&Type, &Provenance),
        field: &Field,
        (path, depth): (String, usize),
        names: &mut Names,
    ) -> Self {
        if let Type::Object { class, value } = target {
            let mut column = Self::new((value, python.part(VALUE)), field, (path, depth), names);
            (column.usual, column.null) = (Usual::Nothing, python.null);
            column.wrapper = Some(Box::new(Wrapper {
                class: class.clone(),
                recipe: python.recipe.clone(),
                blueprint: python.classes.get(class).cloned(),
            }));
            return column;
        }
        let spelled = target.as_struct();
        let target = spelled.as_ref().unwrap_or(target);
        let python = &*python.fitted_to(target);
        let id = names.paths.len();
        names.paths.push(path.clone());
        let fields = match (target, field.data_type()) {
            (_, DataType::Map(entry, _)) => children(entry.data_type()),
            (Type::Pairs { .. }, DataType::List(pair)) => vec![pair],
            (_, other) => children(other),
        };
        let parts = parts(target).into_iter().zip(&fields);
        let mut children = Vec::from_iter(parts.map(|((step, key, part), field)| {
            let python = key.map_or(python, |key| python.part(&key));
            Self::new(
                (&part, python),
                field,
                (format!("{path}{step}"), depth + 1),
                names,
            )
        }));
        let mut classes = Vec::from_iter(python.classes.iter().map(|(name, blueprint)| {
            PlannedClass {
                name: name.clone(),
                blueprint: blueprint.clone(),
                has: None,
                kind: python
                    .classes
                    .contains_key(DICT)
                    .then(|| names.add_kind(id, name)),
                tally: 0,
            }
        }));
        let (mut class_child, mut members) = (None, Members::default());
        match target {
            Type::Struct(record) => {
                class_child = record.fields.get_index_of(CLASS);
                let is_position = |key: &str| !classes.is_empty() && key.parse::<usize>().is_ok();
                for ((child, field), key) in
                    children.iter_mut().zip(&fields).zip(record.fields.keys())
                {
                    child.is_renamed = field.name() != key && !is_position(key);
                }
                for class in &mut classes {
                    let own = class
                        .blueprint
                        .fields
                        .as_ref()
                        .map(foldhash::HashSet::from_iter);
                    class.has =
                        own.map(|own| record.fields.keys().map(|key| own.contains(key)).collect());
                }
            }
            Type::Kinds(kinds) => {
                for (child, name) in children.iter_mut().zip(kinds.keys()) {
                    child.kind = names.add_kind(id, name);
                }
            }
            Type::Enum {
                members: listed,
                values,
                ..
            } => members = Members::new(listed, values),
            _ => {}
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
            usual: Usual::of(target, python, depth),
            wrapper: None,
            original: python.original_of(target),
            null: python.null,
            classes,
            members,
            class_child,
            store: Store::new(layout),
            tally: Tally::default(),
            children,
            id,
            kind: 0,
            depth,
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

    /// The caller has paid [`null_bytes`](Self::null_bytes).
    #[inline(always)]
    pub(super) fn push_null(&mut self) {
        match self.store.layout {
            Layout::Repeat(_) => self.push_nulls(1),
            _ => self.store.push_null(),
        }
    }

    fn push_nulls(&mut self, count: usize) {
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
            column.members.met.truncate(column.members.listed);
            column.tally = Tally::default();
            column.classes.iter_mut().for_each(|class| class.tally = 0);
        });
    }

    /// About how many bytes the values take here and below.
    pub(super) fn size(&self) -> u64 {
        self.store.size() + self.children.iter().map(Self::size).sum::<u64>()
    }

    /// Makes room for `times` the values so far, unless that is more than a batch is likely to have.
    pub(super) fn reserve_times(&mut self, times: f64) {
        if self.size() as f64 * times < f64::from(1 << 29) {
            self.each(&mut |column| column.store.reserve_times(times * 1.1 - 1.0));
        }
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
        if let Type::Enum { .. } = &self.target {
            let names = StringArray::from_iter_values(self.members.met.keys());
            children.push(Arc::new(names));
        }
        self.store.finish(&self.data_type, children)
    }
}

/// For each child of the Arrow array: the step to it in a report, the key of its provenance unless
/// that is its parent's, and its type.
fn parts(target: &Type) -> Vec<(String, Option<String>, Type)> {
    let part =
        |step: &str, key: &str, part: &Type| (step.to_owned(), Some(key.to_owned()), part.clone());
    let items = |item: &Type| part("[]", ITEM, item);
    match target {
        Type::Complex64 => vec![part("", "", &Type::Float32); 2],
        Type::Complex128 => vec![part("", "", &Type::Float64); 2],
        Type::Png => vec![part("", "", &Type::Binary), part("", "", &Type::Utf8)],
        Type::List(item) | Type::Array(item) | Type::FixedSizeList { item, .. } => {
            vec![items(item)]
        }
        Type::Tuple(items) => (items.iter().enumerate())
            .map(|(index, item)| part(&format!("[{index}]"), &index.to_string(), item))
            .collect(),
        Type::Struct(record) => (record.fields.iter())
            .map(|(key, field)| part(&key_step(key), key, field))
            .collect(),
        Type::Kinds(kinds) => (kinds.iter())
            .map(|(name, kind)| part(&key_step(name), name, kind))
            .collect(),
        Type::Map { key, value, .. } => vec![part("[key]", KEY, key), part("[]", VALUE, value)],
        Type::Pairs { key, value } => vec![("[]".to_owned(), None, Type::pair(key, value))],
        Type::Tensor(tensor) if tensor.fixed_shape().is_some() => vec![items(&tensor.element)],
        Type::Tensor(tensor) => {
            let shape = Type::FixedSizeList {
                item: Box::new(Type::Int32),
                size: tensor.shape.len(),
            };
            let data = Type::List(tensor.element.clone());
            vec![part("", DATA, &data), part("", "", &shape)]
        }
        _ => Vec::new(),
    }
}
