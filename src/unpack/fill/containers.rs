//! Appends sequences, dicts and instances.

use super::column::{Column, Keys, Target};
use super::store::Layout;
use super::walk::{Place, Walk, misfit};
use crate::error::{Error, Result};
use crate::pickle::{Entries, Value};
use crate::python::{Instance, Mapping, MappingKind, Sequence, SequenceKind};
use crate::tensor::Record;
use crate::unpack::block::Block;
use crate::unpack::item::Item;
use crate::unpack::report::LossKind;
use crate::unpack::trail::Step;
use crate::unpack::types::index_of;

impl Walk<'_> {
    #[inline]
    pub(super) fn list(
        &mut self,
        column: &mut Column,
        sequence: Sequence<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        let items = sequence.items();
        if !column.takes_items(items.len()) {
            return Err(misfit(column, &Item::Sequence(sequence)));
        }
        self.budget.spend_values(items.len())?;
        if sequence.kind() != SequenceKind::List || column.is_array {
            self.lose(column, LossKind::Container);
        }
        let child = &mut column.children[0];
        for (index, item) in items.iter().enumerate() {
            self.child(child, item, place, Step::Index(index))?;
        }
        column.end_list()
    }

    pub(super) fn tuple(
        &mut self,
        column: &mut Column,
        sequence: Sequence<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        let items = sequence.items();
        if items.len() != column.children.len() {
            return Err(misfit(column, &Item::Sequence(sequence)));
        }
        self.budget.spend_values(items.len())?;
        self.lose(column, LossKind::Container);
        for (index, (child, item)) in column.children.iter_mut().zip(items).enumerate() {
            self.child(child, item, place, Step::Index(index))?;
        }
        column.store.len += 1;
        Ok(())
    }

    #[inline]
    pub(super) fn dict_as_struct(
        &mut self,
        column: &mut Column,
        mapping: Mapping<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        if column.keys().class.is_some() {
            return Err(misfit(column, &Item::Mapping(mapping)));
        }
        if mapping.kind() != MappingKind::Dict {
            self.lose(column, LossKind::Container);
        }
        self.budget.spend_values(2 * mapping.entries().len())?;
        let mut row = Row::of(column);
        for (key, value) in mapping.entries() {
            match key.as_str() {
                Some(key) => self.field(&mut row, key, value, place)?,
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
        instance: &Instance<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        if column
            .keys()
            .class
            .as_ref()
            .is_some_and(|class| !instance.class().is(class))
        {
            return Err(misfit(column, &Item::Instance(instance)));
        }
        let fields = instance.fields();
        self.budget.spend_values(fields.len())?;
        let mut row = Row::of(column);
        match row.keys.class_child {
            Some(index) => {
                let (child, known) = (&mut row.children[index], self.scratch.losses.len());
                self.scalar(child, Item::Global(instance.class()))
                    .map_err(|error| error.under_key(crate::python::CLASS))?;
                self.scratch.losses.truncate(known);
                (row.filled, row.next) = (1, index + 1);
            }
            None if row.keys.class.is_none() => self.scratch.losses.push((row.id, LossKind::Class)),
            None => {}
        }
        for (key, value) in fields {
            self.field(&mut row, key, value, place)?;
        }
        self.end_row(row)
    }

    pub(super) fn record(
        &mut self,
        column: &mut Column,
        record: Record<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        if column.keys().class.is_some() {
            return Err(misfit(column, &Item::Record(record)));
        }
        let mut row = Row::of(column);
        for (key, tensor) in record.fields() {
            match row.child(key) {
                Some(child) => self.child_part(
                    child,
                    Block::of_tensor(&tensor).part(),
                    place,
                    Step::Key(key),
                )?,
                None => self.other_key(&row, format_args!("the field {key:?}"))?,
            }
        }
        self.end_row(row)
    }

    #[inline(always)]
    fn field(
        &mut self,
        row: &mut Row<'_>,
        key: &str,
        value: Value<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        self.budget.spend(key.len() as u64)?;
        match row.child(key) {
            Some(child) => self.child(child, value, place, Step::Key(key)),
            None => self.other_key(
                row,
                format_args!("the key {:?}", format_args!("{key:.200}").to_string()),
            ),
        }
    }

    #[cold]
    fn other_key(&mut self, row: &Row<'_>, key: impl std::fmt::Display) -> Result<()> {
        if !row.keys.drop_others {
            return Err(Error::mismatch(format_args!(
                "{key} is not among the struct's fields"
            )));
        }
        self.scratch.losses.push((row.id, LossKind::DroppedKey));
        Ok(())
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
    pub(super) fn fill_missing(&mut self, children: &mut [Column], row: usize) -> Result<()> {
        children
            .iter_mut()
            .filter(|child| child.len() == row)
            .try_for_each(|child| {
                self.lose(child, LossKind::MissingKey);
                self.null(child)
            })
    }

    pub(super) fn map(
        &mut self,
        column: &mut Column,
        mapping: Mapping<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        let entries = mapping.entries();
        self.budget.spend_values(2 * entries.len())?;
        if mapping.kind() != MappingKind::Dict {
            self.lose(column, LossKind::Container);
        }
        let (id, known) = (column.id, self.scratch.losses.len());
        let [keys, values] = &mut column.children[..] else {
            unreachable!("a map has keys and values");
        };
        let start = keys.len();
        for (index, (key, _)) in entries.iter().enumerate() {
            self.key(keys, key, place, index)?;
        }
        match distinct(keys, start, &mut self.scratch.order) {
            None => {
                for (index, (_, value)) in entries.iter().enumerate() {
                    self.child(values, value, place, Step::Entry(entries, index))?;
                }
            }
            Some(kept) => {
                keys.truncate(start);
                self.scratch.losses.truncate(known);
                self.scratch
                    .losses
                    .extend((kept.len()..entries.len()).map(|_| (id, LossKind::DroppedKey)));
                self.entries([keys, values], entries, &kept, place)?;
            }
        }
        column.end_list()
    }

    fn entries(
        &mut self,
        [keys, values]: [&mut Column; 2],
        entries: Entries<'_>,
        kept: &[(usize, usize)],
        place: Place<'_>,
    ) -> Result<()> {
        let all = Vec::from_iter(entries);
        kept.iter().try_for_each(|&(first, last)| {
            self.key(keys, all[first].0, place, first)?;
            self.child(values, all[last].1, place, Step::Entry(entries, last))
        })
    }

    #[inline]
    fn key(
        &mut self,
        keys: &mut Column,
        key: Value<'_>,
        place: Place<'_>,
        index: usize,
    ) -> Result<()> {
        self.child(keys, key, place, Step::Index(index))?;
        match keys.store.ends_with_null() {
            true => Err(Error::mismatch("the key of a map cannot be None").under_index(index)),
            false => Ok(()),
        }
    }
}

/// Looks for keys from `start` on that are equal in Arrow, which SQL engines refuse. If there are
/// any, gives the first and the last place of each key, in the order of the first, as Python would.
pub(super) fn distinct(
    keys: &Column,
    start: usize,
    order: &mut Vec<usize>,
) -> Option<Vec<(usize, usize)>> {
    let key = |index: usize| keys.store.value(start + index);
    order.clear();
    order.extend(0..keys.len() - start);
    order.sort_unstable_by(|&a, &b| key(a).cmp(key(b)).then(a.cmp(&b)));
    order
        .windows(2)
        .any(|pair| key(pair[0]) == key(pair[1]))
        .then(|| {
            let equal = order.chunk_by(|&a, &b| key(a) == key(b));
            let mut kept =
                Vec::from_iter(equal.map(|places| (places[0], places[places.len() - 1])));
            kept.sort_unstable();
            kept
        })
}

/// The row of a struct that is being filled.
struct Row<'a> {
    keys: &'a Keys,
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
        let Target::Struct(keys) = &column.target else {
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
        let index = index_of(&self.keys.keys, key, self.next)?;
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
    pub(super) fn keys(&self) -> &Keys {
        match &self.target {
            Target::Struct(keys) => keys,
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
