//! Appends dicts, instances and other records to structs.

use super::append::{Appender, misfit};
use super::column::{Column, PlannedClass};
use crate::error::{Error, Result};
use crate::pickle::{Id, Items, Value};
use crate::python::blueprint::{MadeBy, Making, Unnamed};
use crate::python::walk::Step;
use crate::python::{CLASS, Instance, Mapping, Name, RichRecord};
use crate::tensor::Record;
use crate::unpack::block::Block;
use crate::unpack::classes::member_value;
use crate::unpack::item::{AnyText, Item};
use crate::unpack::provenance::DICT;
use crate::unpack::report::LossKind;
use crate::unpack::types::{StructType, Type, index_of};

impl<'g> Appender<'_, 'g> {
    #[inline]
    pub(super) fn dict_as_struct(
        &mut self,
        column: &mut Column,
        mapping: Mapping<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        if column.keys().class.is_some() {
            return Err(misfit(column, &Item::Mapping(mapping)));
        }
        let class = column.classes.iter().position(|class| class.name == DICT);
        let name = class.map(|_| Name::new("builtins", "dict"));
        let mut row = self.start_row(column, name.as_ref(), class)?;
        for (position, (key, value)) in mapping.entries().iter().enumerate() {
            match key.as_str() {
                Some(CLASS) if class.is_some() => self.other_key(&row, "the key \"__class__\"")?,
                Some(key) => self.field(&mut row, (key, position), value, id)?,
                None => self.other_key(&row, "a key that is not text")?,
            }
        }
        if row.is_reordered {
            self.scratch.losses.push((row.id, LossKind::KeyOrder));
        }
        self.end_row(row)
    }

    /// Appends the instance that `value` is.
    pub(super) fn instance(
        &mut self,
        column: &mut Column,
        instance: &Instance<'g>,
        value: Value<'g>,
    ) -> Result<()> {
        let (id, name) = (Some(value.id()), instance.class());
        let class = column.classes.iter().position(|class| name.is(&class.name));
        let blueprint = class.map(|class| &column.classes[class].blueprint);
        match &column.target {
            Type::Struct(keys) => {
                self.count_making(column, value, instance, blueprint, MadeBy::New);
                match instance.unnamed_values() {
                    Some((place, values)) if !keys.fields.contains_key(place.key()) => {
                        self.by_position(column, instance, class, (place, values), id)
                    }
                    _ => self.attributes(column, instance, class, id),
                }
            }
            Type::Map {
                class: Some(class), ..
            } if name.is(class) => {
                self.count_making(column, value, instance, blueprint, MadeBy::New);
                for (name, value) in instance.distinct_fields() {
                    self.scalar(&mut column.children[0], Item::Text(AnyText::Plain(name)))?;
                    self.child(&mut column.children[1], value, id, || Step::Key(name))?;
                }
                column.end_list()
            }
            _ if let Some((label, value)) = self.member_of(column, instance) => self
                .member(column, &label, value)
                .ok_or_else(|| misfit(column, &Item::Instance(instance))),
            _ => Err(misfit(column, &Item::Instance(instance))),
        }
    }

    /// The name and the value of `instance`, if it is a member of the column's enum, which is imported.
    pub(super) fn member_of(
        &self,
        column: &Column,
        instance: &Instance<'g>,
    ) -> Option<(String, Value<'g>)> {
        let Type::Enum { class, .. } = &column.target else {
            return None;
        };
        let value = instance.only_arg().filter(|_| instance.class().is(class))?;
        let json = member_value(value)?;
        let label = column.members.planned.label(&json);
        let label = label.or_else(|| self.scratch.options.classes.members(class)?.label(&json))?;
        Some((label.into_owned(), value))
    }

    /// Appends an instance by the names of its fields. `class` is its index among the column's.
    #[inline]
    pub(super) fn attributes(
        &mut self,
        column: &mut Column,
        instance: &Instance<'g>,
        class: Option<usize>,
        id: Option<Id>,
    ) -> Result<()> {
        let mut row = self.start_instance(column, instance, class)?;
        for (position, (key, value)) in instance.fields().enumerate() {
            self.field(&mut row, (key, position), value, id)?;
        }
        self.end_row(row)
    }

    /// Appends values that the pickle has no names for, under those of the plan or as `0`, `1` and so on.
    fn by_position(
        &mut self,
        column: &mut Column,
        instance: &Instance<'g>,
        class: Option<usize>,
        (place, values): (Unnamed, Items<'g>),
        id: Option<Id>,
    ) -> Result<()> {
        let mut row = self.start_instance(column, instance, class)?;
        let names = row.class.map(|class| class.blueprint.names(place));
        let names = names.filter(|names| names.len() == values.len());
        if names.is_none() && self.scratch.has_provenance {
            self.scratch.losses.push((row.id, LossKind::Construction));
        }
        let mut digits = itoa::Buffer::new();
        for (index, value) in values.iter().enumerate() {
            let key = names.map_or_else(|| digits.format(index), |names| &names[index]);
            match row.child(key) {
                Some(child) => self.child(child, value, id, || Step::Index(index))?,
                None => self.other_key(&row, format_args!("the value at position {index}"))?,
            }
        }
        self.end_row(row)
    }

    #[inline(always)]
    fn start_instance<'c>(
        &mut self,
        column: &'c mut Column,
        instance: &Instance<'g>,
        class: Option<usize>,
    ) -> Result<Row<'c>> {
        match &column.keys().class {
            Some(only) if !instance.class().is(only) => {
                return Err(misfit(column, &Item::Instance(instance)));
            }
            None if column.class_child.is_none() => self.lose(column, LossKind::Class),
            _ => {}
        }
        self.start_row(column, Some(instance.class()), class)
    }

    /// Starts a row, and gives `name` to the child that takes the name of its class.
    #[inline(always)]
    fn start_row<'c>(
        &mut self,
        column: &'c mut Column,
        name: Option<&Name<'_>>,
        class: Option<usize>,
    ) -> Result<Row<'c>> {
        let class_child = column.class_child;
        let mut row = Row::of(column, class);
        row.owner = class.map_or(0, |class| self.scratch.step.unbounded_shl(class as u32));
        self.scratch
            .kinds
            .extend(row.class.and_then(|class| class.kind));
        if let Some((index, name)) = class_child.zip(name) {
            let child = &mut row.children[index];
            if !matches!(child.target, Type::Utf8) {
                return Err(misfit(child, &Item::Global(name)).under_key(CLASS));
            }
            child
                .store
                .bytes
                .extend_from_slice(name.module().as_bytes());
            child.store.bytes.push(b'.');
            child.store.push_bytes(name.name().as_bytes())?;
            (row.filled, row.next) = (1, index + 1);
        }
        Ok(row)
    }

    /// An element of a structured array.
    pub(super) fn structured(&mut self, column: &mut Column, record: Record<'_>) -> Result<()> {
        if column.keys().class.is_some() {
            return Err(misfit(column, &Item::Record(record)));
        }
        let mut row = Row::of(column, None);
        for (key, tensor) in record.fields() {
            match row.child(key) {
                Some(child) => (self.part(child, Block::of_tensor(&tensor).part()))
                    .map_err(|error| error.under_key(key))?,
                None => self.other_key(&row, format_args!("the field {key:?}"))?,
            }
        }
        self.end_row(row)
    }

    pub(super) fn rich(&mut self, column: &mut Column, record: &dyn RichRecord<'g>) -> Result<()> {
        let class = column.keys().class.as_ref();
        let has_class = class.is_some();
        let fits = class.is_none_or(|class| class == record.class());
        let Some(fields) = record.fields().filter(|_| fits) else {
            return Err(misfit(column, &Item::Rich(record)));
        };
        if !has_class {
            self.lose(column, LossKind::Class);
        }
        let mut row = Row::of(column, None);
        for (key, leaf) in &fields {
            let Some(child) = row.child(key) else {
                self.other_key(&row, format_args!("the field {key:?}"))?;
                continue;
            };
            // The class tells what an array in the record was, so its Python type is no loss.
            let appended = match (&child.target, Item::of_leaf(leaf)) {
                (list, Item::Array(block)) if list.is_list() => {
                    self.array_as_list(child, block, None)
                }
                (Type::Tensor(_), Item::Array(block)) => self.tensor(child, block, None),
                (_, item) => self.item(child, item, None),
            };
            appended.map_err(|error| error.under_key(key))?;
        }
        self.end_row(row)
    }

    #[inline(always)]
    fn field(
        &mut self,
        row: &mut Row<'_>,
        (key, position): (&'g str, usize),
        value: Value<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        self.walk.budget.spend(key.len() as u64)?;
        let owner = row.owner;
        let Some(child) = row.child(key) else {
            let key = format!("{key:.200}");
            return self.other_key(row, format_args!("the key {key:?}"));
        };
        child.tally.position = (child.tally.position).max(position * self.scratch.step as usize);
        child.tally.owners |= owner;
        self.child(child, value, id, || Step::Key(key))
    }

    #[cold]
    fn other_key(&mut self, row: &Row<'_>, key: impl std::fmt::Display) -> Result<()> {
        if !row.keys.drop_other_keys {
            return Err(Error::mismatch(format_args!(
                "{key} is not among the struct's fields"
            )));
        }
        self.scratch.losses.push((row.id, LossKind::DroppedKey));
        self.walk.budget.spend_values(1)
    }

    #[inline(always)]
    fn end_row(&mut self, mut row: Row<'_>) -> Result<()> {
        if row.filled < row.children.len() {
            self.fill_missing(&mut row)?;
        }
        if row.has_foreign_key {
            self.scratch.losses.push((row.id, LossKind::Construction));
        }
        *row.len += 1;
        Ok(())
    }

    /// Appends a null to each child that has no value for `row`.
    fn fill_missing(&mut self, row: &mut Row<'_>) -> Result<()> {
        for (index, child) in row.children.iter_mut().enumerate() {
            if child.len() == *row.len {
                if row.has.is_none_or(|has| has[index]) {
                    self.lose(child, LossKind::MissingKey);
                }
                self.null(child)?;
            }
        }
        Ok(())
    }
}

/// The row of a struct that is being filled.
struct Row<'a> {
    keys: &'a StructType,
    class: Option<&'a PlannedClass>,
    /// Whether its class has each child, in a struct of several classes.
    has: Option<&'a [bool]>,
    /// The bit of its class in a tally.
    owner: u64,
    children: &'a mut [Column],
    len: &'a mut usize,
    id: usize,
    /// How many children have their value.
    filled: usize,
    /// The child that the next key most likely names.
    next: usize,
    /// Whether a key has come after that of a later child.
    is_reordered: bool,
    /// Whether it has a key that the plan knows only of other classes.
    has_foreign_key: bool,
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn of(column: &'a mut Column, class: Option<usize>) -> Self {
        let Type::Struct(keys) = &column.target else {
            unreachable!("only a struct has rows");
        };
        let class = class.map(|class| &column.classes[class]);
        Self {
            keys,
            class,
            has: class.and_then(|class| class.has.as_deref()),
            owner: 0,
            children: &mut column.children,
            len: &mut column.store.len,
            id: column.id,
            filled: 0,
            next: 0,
            is_reordered: false,
            has_foreign_key: false,
        }
    }

    /// The child for `key`, ready for its value. Of a key that comes twice, the later counts.
    #[inline(always)]
    fn child(&mut self, key: &str) -> Option<&mut Column> {
        let index = index_of(&self.keys.fields, key, self.next)?;
        self.is_reordered |= index < self.next;
        self.has_foreign_key |= self.has.is_some_and(|has| !has[index]);
        self.next = index + 1;
        let child = &mut self.children[index];
        match child.len() == *self.len {
            true => self.filled += 1,
            false => child.truncate(*self.len),
        }
        Some(child)
    }
}

impl Column {
    #[inline(always)]
    pub(super) fn keys(&self) -> &StructType {
        match &self.target {
            Type::Struct(keys) => keys,
            _ => unreachable!("only a struct has keys"),
        }
    }

    /// The index of the class of `instance`, if the plan has it and tells all of how it is made.
    #[inline(always)]
    pub(super) fn exact_class<'g>(
        &self,
        value: Value<'g>,
        instance: &Instance<'g>,
    ) -> Option<usize> {
        let index = self
            .classes
            .iter()
            .position(|class| instance.class().is(&class.name))?;
        let is_exact = Making::of(value, instance)?.is_exactly(&self.classes[index].blueprint);
        (is_exact && index < u64::BITS as usize).then_some(index)
    }
}
