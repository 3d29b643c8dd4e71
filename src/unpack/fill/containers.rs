//! Appends sequences, dicts and instances.

use super::append::{Appender, misfit};
use super::column::Column;
use super::store::Layout;
use crate::error::{Error, Result};
use crate::pickle::{Id, Value};
use crate::python::walk::Step;
use crate::python::{Instance, Mapping, MappingKind, RichRecord, Sequence, SequenceKind};
use crate::tensor::Record;
use crate::unpack::block::Block;
use crate::unpack::item::{AnyText, Item};
use crate::unpack::report::LossKind;
use crate::unpack::types::{StructType, Type, index_of};

impl<'g> Appender<'_, 'g> {
    #[inline]
    pub(super) fn list(
        &mut self,
        column: &mut Column,
        sequence: Sequence<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let items = sequence.items();
        if !column.takes_items(items.len()) {
            return Err(misfit(column, &Item::Sequence(sequence)));
        }
        if sequence.kind() != SequenceKind::List || column.is_array() {
            self.lose(column, LossKind::Container);
        }
        let child = &mut column.children[0];
        let run = match child.target {
            Type::Float64 => child
                .store
                .push_run(items, |item| item.as_f64().map(f64::to_ne_bytes)),
            Type::Int64 => child
                .store
                .push_run(items, |item| item.as_i64().map(i64::to_ne_bytes)),
            _ => 0,
        };
        self.walk.budget.spend_values(run)?;
        for (index, item) in items.iter().enumerate().skip(run) {
            self.child(child, item, id, || Step::Index(index))?;
        }
        column.end_list()
    }

    pub(super) fn tuple(
        &mut self,
        column: &mut Column,
        sequence: Sequence<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let items = sequence.items();
        if items.len() != column.children.len() {
            return Err(misfit(column, &Item::Sequence(sequence)));
        }
        self.lose(column, LossKind::Container);
        for (index, (child, item)) in column.children.iter_mut().zip(items).enumerate() {
            self.child(child, item, id, || Step::Index(index))?;
        }
        column.store.len += 1;
        Ok(())
    }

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
        if mapping.kind() != MappingKind::Dict {
            self.lose(column, LossKind::Container);
        }
        let mut row = Row::of(column);
        for (key, value) in mapping.entries() {
            match key.as_str() {
                Some(key) => self.field(&mut row, key, value, id)?,
                None => self.other_key(&row, "a key that is not text")?,
            }
        }
        if row.is_reordered {
            self.scratch.losses.push((row.id, LossKind::KeyOrder));
        }
        self.end_row(row)
    }

    #[inline]
    pub(super) fn instance(
        &mut self,
        column: &mut Column,
        instance: &Instance<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let class = column.keys().class.as_ref();
        if class.is_some_and(|class| !instance.class().is(class)) {
            return Err(misfit(column, &Item::Instance(instance)));
        }
        let fields = instance.fields();
        let class_child = column.class_child;
        let mut row = Row::of(column);
        match class_child {
            Some(index) => {
                let (child, class) = (&mut row.children[index], instance.class());
                if !matches!(child.target, Type::Utf8) {
                    return Err(misfit(child, &Item::Global(class)).under_key(crate::python::CLASS));
                }
                child
                    .store
                    .bytes
                    .extend_from_slice(class.module().as_bytes());
                child.store.bytes.push(b'.');
                child.store.push_bytes(class.name().as_bytes())?;
                (row.filled, row.next) = (1, index + 1);
            }
            None if row.keys.class.is_none() => self.scratch.losses.push((row.id, LossKind::Class)),
            None => {}
        }
        for (key, value) in fields {
            self.field(&mut row, key, value, id)?;
        }
        self.end_row(row)
    }

    /// An element of a structured array.
    pub(super) fn structured(&mut self, column: &mut Column, record: Record<'_>) -> Result<()> {
        if column.keys().class.is_some() {
            return Err(misfit(column, &Item::Record(record)));
        }
        let mut row = Row::of(column);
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
        let mut row = Row::of(column);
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
        key: &'g str,
        value: Value<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        self.walk.budget.spend(key.len() as u64)?;
        match row.child(key) {
            Some(child) => self.child(child, value, id, || Step::Key(key)),
            None => self.other_key(
                row,
                format_args!("the key {:?}", format_args!("{key:.200}").to_string()),
            ),
        }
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
    fn end_row(&mut self, row: Row<'_>) -> Result<()> {
        if row.filled < row.children.len() {
            self.fill_missing(row.children, *row.len)?;
        }
        *row.len += 1;
        Ok(())
    }

    /// Appends a null to each child that has no value for `row`.
    fn fill_missing(&mut self, children: &mut [Column], row: usize) -> Result<()> {
        for child in children.iter_mut().filter(|child| child.len() == row) {
            self.lose(child, LossKind::MissingKey);
            self.null(child)?;
        }
        Ok(())
    }

    pub(super) fn map(
        &mut self,
        column: &mut Column,
        mapping: Mapping<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let entries = mapping.entries();
        if mapping.kind() != MappingKind::Dict {
            self.lose(column, LossKind::Container);
        }
        let (column_id, known) = (column.id, self.scratch.losses.len());
        let [keys, values] = &mut column.children[..] else {
            unreachable!("a map has keys and values");
        };
        let start = keys.len();
        for (index, (key, _)) in entries.iter().enumerate() {
            self.key(keys, key, id, index)?;
        }
        // JSON has a dict as an object if all its keys are text, and as pairs otherwise.
        let is_object = entries.iter().all(|(key, _)| key.as_str().is_some());
        let step = |index, key| match is_object {
            true => Step::key(key),
            false => Step::Pair(index, 1),
        };
        match distinct(keys, start, &mut self.scratch.order) {
            None => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    self.child(values, value, id, || step(index, key))?;
                }
            }
            Some(kept) => {
                keys.truncate(start);
                self.scratch.losses.truncate(known);
                self.scratch
                    .losses
                    .extend((kept.len()..entries.len()).map(|_| (column_id, LossKind::DroppedKey)));
                let all = Vec::from_iter(entries);
                for (first, last) in kept {
                    self.key(keys, all[first].0, id, first)?;
                    self.child(values, all[last].1, id, || step(last, all[last].0))?;
                }
            }
        }
        column.end_list()
    }

    pub(super) fn instance_as_map(
        &mut self,
        column: &mut Column,
        instance: &Instance<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        for (name, value) in instance.distinct_fields() {
            self.scalar(&mut column.children[0], Item::Text(AnyText::Plain(name)))?;
            self.child(&mut column.children[1], value, id, || Step::Key(name))?;
        }
        column.end_list()
    }

    #[inline]
    fn key(
        &mut self,
        keys: &mut Column,
        key: Value<'g>,
        id: Option<Id>,
        index: usize,
    ) -> Result<()> {
        self.child(keys, key, id, || Step::Index(index))?;
        match keys.store.ends_with_null() {
            true => Err(Error::mismatch("the key of a map cannot be None").under_index(index)),
            false => Ok(()),
        }
    }
}

/// Looks for keys from `start` on that are equal in Arrow, which SQL engines refuse. If there are
/// any, gives the first and the last place of each key, in the order of the first, as Python would.
fn distinct(keys: &Column, start: usize, order: &mut Vec<usize>) -> Option<Vec<(usize, usize)>> {
    let key = |index: usize| keys.store.value(start + index);
    order.clear();
    order.extend(0..keys.len() - start);
    order.sort_unstable_by(|&a, &b| key(a).cmp(key(b)).then(a.cmp(&b)));
    if order.windows(2).all(|pair| key(pair[0]) != key(pair[1])) {
        return None;
    }
    let equal = order.chunk_by(|&a, &b| key(a) == key(b));
    let mut kept = Vec::from_iter(equal.map(|places| (places[0], places[places.len() - 1])));
    kept.sort_unstable();
    Some(kept)
}

/// The row of a struct that is being filled.
struct Row<'a> {
    keys: &'a StructType,
    children: &'a mut [Column],
    len: &'a mut usize,
    id: usize,
    /// How many children have their value.
    filled: usize,
    /// The child that the next key most likely names.
    next: usize,
    /// Whether a key has come after that of a later child.
    is_reordered: bool,
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn of(column: &'a mut Column) -> Self {
        let Type::Struct(keys) = &column.target else {
            unreachable!("only a struct has rows");
        };
        Self {
            keys,
            children: &mut column.children,
            len: &mut column.store.len,
            id: column.id,
            filled: 0,
            next: 0,
            is_reordered: false,
        }
    }

    /// The child for `key`, ready for its value. Of a key that comes twice, the later counts.
    #[inline(always)]
    fn child(&mut self, key: &str) -> Option<&mut Column> {
        let index = index_of(&self.keys.fields, key, self.next)?;
        self.is_reordered |= index < self.next;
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

    /// Whether a list of this column can have `len` items.
    #[inline(always)]
    pub(super) fn takes_items(&self, len: usize) -> bool {
        self.store.layout == Layout::List || self.store.layout == Layout::Repeat(len)
    }

    /// Ends a list or a map of what has been appended to the children.
    #[inline(always)]
    pub(super) fn end_list(&mut self) -> Result<()> {
        match self.store.layout {
            Layout::List => return self.store.end_value(self.children[0].len()),
            _ => self.store.len += 1,
        }
        Ok(())
    }
}
