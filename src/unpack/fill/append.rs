//! Appends one value to a [`Column`]: the choice of how, and what every way needs.

use super::column::Column;
use super::store::Layout;
use crate::error::{Error, Result};
use crate::json::PlainWriter;
use crate::limits::Budget;
use crate::pickle::{Encoder, GraphBuilder, Id, Kind, Node, Value};
use crate::python::walk::{Step, Walk};
use crate::python::{Data, Instance, Leaf, Mapping, MappingKind, Sequence, SequenceKind};
use crate::unpack::item::{Item, Part};
use crate::unpack::report::LossKind;
use crate::unpack::types::{Type, word};

/// What is kept from cell to cell, so that none allocates.
#[derive(Default)]
pub(super) struct Scratch {
    /// What the current cell has lost, and the id of the column that lost it.
    pub(super) losses: Vec<(usize, LossKind)>,
    pub(super) order: Vec<usize>,
    json: Vec<u8>,
    encoder: Encoder,
    /// Whether a text column takes only `str`, and not what has a text form.
    pub(super) only_str: bool,
    pub(super) members_as_values: bool,
}

/// Appends the values of one cell to their columns. It recurses no deeper than the column's type.
///
/// Where a method takes an `id`, that is the identity of the container that it appends.
pub(super) struct Appender<'a, 'g> {
    pub(super) walk: Walk<'g>,
    pub(super) scratch: &'a mut Scratch,
}

impl<'g> Appender<'_, 'g> {
    /// Appends a child of the container `id`. The `step` to it is seldom needed.
    #[inline(always)]
    pub(super) fn child(
        &mut self,
        column: &mut Column,
        value: Value<'g>,
        id: Option<Id>,
        step: impl Fn() -> Step<'g>,
    ) -> Result<()> {
        if let Some(appended) = self.plain(column, value) {
            return appended.map_err(|error| step().locate(error));
        }
        // Only JSON can refer back to a container, so only JSON needs to know the way here.
        if !column.has_json {
            return self
                .value(column, value)
                .map_err(|error| step().locate(error));
        }
        self.walk.descend(id, step());
        let appended = self.value(column, value);
        self.walk.ascend(appended)
    }

    #[inline(always)]
    pub(super) fn part(&mut self, column: &mut Column, part: Part<'_, 'g>) -> Result<()> {
        match part {
            Part::Value(value) => self
                .plain(column, value)
                .unwrap_or_else(|| self.value(column, value)),
            Part::Item(item) => self.item(column, item, None),
        }
    }

    /// Appends `value` if it is a plain scalar of the column's own type, as nearly all are.
    #[inline(always)]
    fn plain(&mut self, column: &mut Column, value: Value<'g>) -> Option<Result<()>> {
        let (store, budget) = (&mut column.store, &mut self.walk.budget);
        match column.target {
            Type::Int64 => store.push(value.as_i64()?.to_ne_bytes()),
            Type::Float64 => store.push(value.as_f64()?.to_ne_bytes()),
            Type::Bool => store.push([value.as_bool()?.into()]),
            Type::Utf8 => {
                let text = value.as_str()?.as_bytes();
                let paid = budget.spend(Budget::PER_VALUE + text.len() as u64);
                return Some(paid.and_then(|()| store.push_bytes(text)));
            }
            _ => return None,
        }
        Some(budget.spend_values(1))
    }

    #[inline(never)]
    fn value(&mut self, column: &mut Column, value: Value<'g>) -> Result<()> {
        match (&column.target, value.kind()) {
            (Type::Pickle, _) => return self.pickle(column, value),
            (_, Kind::None) => {
                self.walk.budget.spend_values(1)?;
                return self.null(column);
            }
            // These have nothing to recognise and nothing to lose.
            (Type::List(_), Kind::List(items)) => {
                self.walk.budget.spend_values(1)?;
                return self.list(
                    column,
                    Sequence::new(SequenceKind::List, items),
                    Some(value.id()),
                );
            }
            (Type::Struct(_), Kind::Dict(entries)) => {
                self.walk.budget.spend_values(1)?;
                let dict = Mapping::new(MappingKind::Dict, entries);
                return self.dict_as_struct(column, dict, Some(value.id()));
            }
            _ => {}
        }
        self.any_value(column, value)
    }

    #[inline(never)]
    fn any_value(&mut self, column: &mut Column, value: Value<'g>) -> Result<()> {
        let data = value.data();
        self.walk.budget.pay(value, &data)?;
        if let Data::Rich(_) | Data::Lowered(_) | Data::Leaf(Leaf::Formatted(_)) = data
            && let Some(instance) = as_planned_instance(column, value)
        {
            self.walk
                .budget
                .pay(value, &Data::Record(instance.clone()))?;
            return self.instance(column, &instance, Some(value.id()));
        }
        // So must a plan that has the repeats of a `ModelOutput`.
        if let (Data::Record(instance), Type::Struct(keys)) = (&data, &column.target)
            && instance.repeats_attributes()
            && keys.fields.contains_key("__args__")
        {
            return self.instance(column, &instance.clone().in_full(), Some(value.id()));
        }
        if let Data::Lowered(lowered) = &data {
            self.lose(column, LossKind::PythonType);
            return self.value(column, lowered.value);
        }
        match Item::of(&data) {
            Item::Enum(member)
                if self.scratch.members_as_values
                    && let Some(builtin) = member.as_builtin() =>
            {
                self.value(column, builtin)
            }
            Item::Null => {
                self.count_null(column, &data);
                self.null(column)
            }
            _ if matches!(column.target, Type::Json) => self.json(column, value),
            item => {
                self.count_data(column, value, &data);
                self.item(column, item, Some(value.id()))
            }
        }
    }

    #[inline]
    pub(super) fn item(
        &mut self,
        column: &mut Column,
        item: Item<'_, 'g>,
        id: Option<Id>,
    ) -> Result<()> {
        match (&column.target, item) {
            (_, Item::Null) => self.null(column),
            (list, Item::Sequence(sequence)) if list.is_list() => self.list(column, sequence, id),
            (list, Item::Array(block)) if list.is_list() => {
                self.count_array(column, block);
                self.array_as_list(column, block, id)
            }
            (Type::Tuple(_), Item::Sequence(sequence)) => self.tuple(column, sequence, id),
            (Type::Struct(_), Item::Mapping(mapping)) => self.dict_as_struct(column, mapping, id),
            (Type::Struct(_), Item::Instance(instance)) => self.instance(column, instance, id),
            (Type::Struct(_), Item::Record(record)) => self.structured(column, record),
            (Type::Struct(_), Item::Rich(record)) => self.rich(column, record),
            (Type::Map { class: None, .. }, Item::Mapping(mapping)) => {
                self.map(column, mapping, id)
            }
            (
                Type::Map {
                    class: Some(class), ..
                },
                Item::Instance(instance),
            ) if instance.class().is(class) => self.instance_as_map(column, instance, id),
            (Type::Tensor(_), Item::Array(block)) => {
                self.count_array(column, block);
                self.tensor(column, block, id)
            }
            (Type::Json | Type::Pickle, _) => self.rebuilt(column, item),
            _ => self.scalar(column, item),
        }
    }

    #[inline(always)]
    pub(super) fn null(&mut self, column: &mut Column) -> Result<()> {
        self.walk.budget.spend(column.null_bytes)?;
        match column.store.layout {
            Layout::Repeat(_) => column.push_nulls(1),
            _ => column.store.push_null(),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn lose(&mut self, column: &Column, kind: LossKind) {
        self.scratch.losses.push((column.id, kind));
    }

    fn json(&mut self, column: &mut Column, value: Value<'g>) -> Result<()> {
        let mut writer = PlainWriter::new(&mut column.store.bytes, &mut self.scratch.json);
        writer.splits_at_surrogates = true;
        writer.write(&mut self.walk, value)?;
        if writer.has_left_out_attributes {
            self.lose(column, LossKind::Extras);
        }
        self.lose(column, LossKind::Json);
        column.store.end_value(column.store.bytes.len())
    }

    fn pickle(&mut self, column: &mut Column, value: Value<'g>) -> Result<()> {
        let store = &mut column.store;
        let start = store.bytes.len();
        self.scratch.encoder.encode(value, &mut store.bytes)?;
        self.walk.budget.spend((store.bytes.len() - start) as u64)?;
        store.end_value(store.bytes.len())
    }

    /// Appends a part of an array as JSON or as a pickle, by way of a graph of plain values.
    fn rebuilt(&mut self, column: &mut Column, item: Item<'_, 'g>) -> Result<()> {
        let builder = GraphBuilder::new();
        let root = self
            .node(&builder, Part::Item(item))
            .transpose()
            .unwrap_or_else(|| Err(misfit(column, &item)))?;
        let graph = builder.finish(root)?;
        let mut appender = Appender {
            walk: Walk::new(self.walk.budget.clone()),
            scratch: self.scratch,
        };
        appender.value(column, graph.root())?;
        self.walk.budget = appender.walk.budget;
        Ok(())
    }

    fn node(&mut self, builder: &GraphBuilder, part: Part<'_, 'g>) -> Result<Option<Node>> {
        self.walk.budget.spend_values(1)?;
        Ok(Some(match part {
            Part::Item(Item::Null) => builder.none(),
            Part::Item(Item::Bool(value)) => builder.bool(value),
            Part::Item(Item::Int(value, _)) => builder.int(value),
            Part::Item(Item::Float(value, _)) => builder.float(value),
            Part::Item(Item::Text(text)) if text.is_unicode() => {
                let text = text.to_string();
                self.walk
                    .budget
                    .spend(text.len() as u64)
                    .map(|()| builder.str(&text))?
            }
            Part::Item(Item::Bytes(bytes)) => self
                .walk
                .budget
                .spend(bytes.len() as u64)
                .map(|()| builder.bytes(bytes))?,
            Part::Item(Item::Array(block)) => {
                let rows = (0..block.shape()[0])
                    .map(|index| self.node(builder, block.index(index).part()));
                return Ok(rows
                    .collect::<Result<Option<Vec<_>>>>()?
                    .map(|rows| builder.list(rows)));
            }
            _ => return Ok(None),
        }))
    }
}

/// A lowered value as the instance that its pickle spells, if the column has the fields for that.
/// A plan that was saved before the value's type joined the table must go on giving its columns.
fn as_planned_instance<'g>(column: &Column, value: Value<'g>) -> Option<Instance<'g>> {
    let Type::Struct(keys) = &column.target else {
        return None;
    };
    let instance = Instance::of(value.as_object()?);
    let is_planned = instance
        .fields()
        // A sparse matrix has `indices` in both of its forms.
        .any(|(name, _)| name != "indices" && keys.fields.contains_key(name));
    is_planned.then_some(instance)
}

#[cold]
pub(super) fn misfit(column: &Column, item: &Item<'_, '_>) -> Error {
    let detail = match &column.target {
        Type::Enum { class, .. } => format!(" {class}"),
        Type::Struct(record) if let Some(class) = &record.class => format!(" of {class}"),
        Type::Map {
            class: Some(class), ..
        } => format!(" of {class}"),
        Type::Tuple(_) => format!(" of {} items", column.children.len()),
        Type::Tensor(tensor) => {
            let axes = tensor
                .shape
                .iter()
                .map(|len| len.map_or_else(|| "?".to_owned(), |len| len.to_string()));
            format!(" of shape [{}]", Vec::from_iter(axes).join(", "))
        }
        Type::Decimal { .. } | Type::Timestamp { .. } | Type::Time(_) | Type::Duration(_) => {
            format!(" ({})", column.data_type)
        }
        Type::FixedSizeList { size, .. } => {
            format!(" of {size} items")
        }
        _ => String::new(),
    };
    Error::mismatch(format_args!(
        "{} does not fit the type {}{detail}",
        item.describe(),
        word(&column.target)
    ))
}
