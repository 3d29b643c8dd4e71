//! Appends one value to a [`Column`]: the choice of how, and what every way needs.

use super::column::Column;
use super::tally::Usual;
use crate::error::{Error, Result};
use crate::json::PlainWriter;
use crate::limits::Budget;
use crate::pickle::{Encoder, GraphBuilder, Id, Kind, Node, Value};
use crate::python::original::Original;
use crate::python::walk::{Step, Walk};
use crate::python::{Data, Instance, Mapping, MappingKind, Sequence, SequenceKind, View};
use crate::unpack::Options;
use crate::unpack::infer::node::Node as Seen;
use crate::unpack::infer::observe::Observer;
use crate::unpack::item::{Item, Part};
use crate::unpack::kind;
use crate::unpack::report::LossKind;
use crate::unpack::types::{Type, word};

/// What is kept from cell to cell, so that none allocates.
#[derive(Default)]
pub(super) struct Scratch {
    /// What the current cell has lost, and the id of the column that lost it.
    pub(super) losses: Vec<(usize, LossKind)>,
    /// The kind of each of its mixed values.
    pub(super) kinds: Vec<usize>,
    pub(super) order: Vec<usize>,
    json: Vec<u8>,
    encoder: Encoder,
    /// Whether a value that does not fit is null. A text column then takes only `str`, and not
    /// what has a text form.
    pub(super) misfit_is_null: bool,
    /// Whether the plan records what the values were in Python.
    pub(super) has_provenance: bool,
    /// What a value adds to its column's tally: 1, or 0 if none is kept or the value is observed already.
    pub(super) step: u64,
    pub(super) options: Options,
    /// While a form is recorded, ints stand for its holes. This has the column and the int of each.
    pub(super) holes: Option<Vec<(usize, i64)>>,
}

impl Scratch {
    #[inline]
    pub(super) fn forget_cell(&mut self) {
        self.losses.clear();
        self.kinds.clear();
    }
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
        if let Some((holes, int)) = self.scratch.holes.as_mut().zip(value.as_i64()) {
            holes.push((column.id, int));
            return self.null(column);
        }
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
        match column.usual {
            Usual::Int => {
                let int = value.as_i64()?;
                if self.scratch.step > 0 {
                    column.tally.ints.note(int);
                }
                store.push(int.to_ne_bytes());
            }
            Usual::Float => {
                let float = value.as_f64()?;
                column.tally.has_number |= self.scratch.step > 0 && !float.is_nan();
                store.push(float.to_ne_bytes());
            }
            Usual::Bool => store.push([value.as_bool()?.into()]),
            Usual::Str => {
                let text = value.as_str()?.as_bytes();
                column.tally.values += self.scratch.step;
                let paid = budget.spend(Budget::PER_VALUE + text.len() as u64);
                return Some(paid.and_then(|()| store.push_bytes(text)));
            }
            _ => return None,
        }
        column.tally.values += self.scratch.step;
        Some(budget.spend_values(1))
    }

    #[inline(never)]
    fn value(&mut self, column: &mut Column, value: Value<'g>) -> Result<()> {
        let id = Some(value.id());
        match (column.usual, value.kind()) {
            (Usual::List, Kind::List(items)) => {
                column.tally.values += self.scratch.step;
                self.walk.budget.spend_values(1)?;
                self.list(column, Sequence::new(SequenceKind::List, items), id)
            }
            (Usual::Dict, Kind::Dict(entries)) => {
                column.tally.values += self.scratch.step;
                self.walk.budget.spend_values(1)?;
                self.dict_as_struct(column, Mapping::new(MappingKind::Dict, entries), id)
            }
            _ if matches!(column.target, Type::Pickle) => self.pickle(column, value),
            (_, Kind::None) => {
                column.tally.nones += self.scratch.step;
                if !column.null.loads_as_none() {
                    self.lose(column, LossKind::MissingValue);
                }
                self.walk.budget.spend_values(1)?;
                self.null(column)
            }
            _ => self.any_value(column, value),
        }
    }

    #[inline(never)]
    fn any_value(&mut self, column: &mut Column, value: Value<'g>) -> Result<()> {
        let data = value.data();
        self.walk.budget.pay(value, &data)?;
        if let (Usual::Instance, Data::Record(instance)) = (column.usual, &data)
            && let Some(class) = column.exact_class(value, instance)
        {
            column.classes[class].tally += self.scratch.step;
            return self.attributes(column, instance, Some(class), Some(value.id()));
        }
        let original = Original::of(value, &data);
        // The observer tallies the whole value, so its parts count no more.
        let step = std::mem::take(&mut self.scratch.step);
        if step > 0 {
            let budget = self.walk.budget.clone();
            let mut observer = Observer::new(budget, column.depth, &self.scratch.options);
            observer.data(&mut column.tally.rest, value, &data, &original)?;
        }
        self.recognised(column, value, &data, &original)?;
        self.scratch.step = step;
        Ok(())
    }

    /// Appends `value`, and adds it to a node at some depth if one is given.
    #[inline]
    pub(super) fn observed(
        &mut self,
        column: &mut Column,
        value: Value<'g>,
        seen: Option<(&mut Seen, usize)>,
    ) -> Result<()> {
        let Some((node, depth)) = seen else {
            return self.part(column, Part::Value(value));
        };
        let data = value.data();
        self.walk.budget.pay(value, &data)?;
        let original = Original::of(value, &data);
        let mut observer = Observer::new(self.walk.budget.clone(), depth, &self.scratch.options);
        observer.data(node, value, &data, &original)?;
        self.recognised(column, value, &data, &original)
    }

    /// Appends a value that has been paid for.
    #[inline]
    pub(super) fn recognised(
        &mut self,
        column: &mut Column,
        value: Value<'g>,
        data: &Data<'g>,
        original: &Original<'g>,
    ) -> Result<()> {
        let item = match data {
            Data::Lowered(lowered) if matches!(Item::of(&lowered.value.data()), Item::Null) => {
                Item::Null
            }
            _ => Item::of(data),
        };
        match item {
            Item::Enum(member)
                if self.scratch.options.members_as_values
                    && let Some(builtin) = member.as_builtin() =>
            {
                return self.part(column, Part::Value(builtin));
            }
            Item::Float(float, _) if !(float.is_nan() && self.makes_nan_null(column)) => {}
            Item::Null | Item::Float(..) => {
                self.count_null(column, data);
                return self.null(column);
            }
            _ => {}
        }
        match column.wrapper {
            Some(_) => self.wrapped(column, value, data),
            None => self.unwrapped(column, value, (data, item), original),
        }
    }

    /// As [`recognised`](Self::recognised), for a value that is no null and has no wrapper to take off.
    #[inline]
    pub(super) fn unwrapped(
        &mut self,
        column: &mut Column,
        value: Value<'g>,
        (data, item): (&Data<'g>, Item<'_, 'g>),
        original: &Original<'g>,
    ) -> Result<()> {
        match (&column.target, data) {
            (Type::Json, _) => return self.json(column, value),
            (Type::Kinds(_), _) => return self.of_its_kind(column, value, data, original),
            (Type::Struct(_), _)
                if let Some(instance) = self.as_planned_instance(column, value, data) =>
            {
                self.walk
                    .budget
                    .pay(value, &Data::Record(instance.clone()))?;
                return self.instance(column, &instance, value);
            }
            (_, Data::Lowered(lowered)) => {
                self.lose(column, LossKind::PythonType);
                let data = self.walk.budget.visit(lowered.value)?;
                let original = Original::of(lowered.value, &data);
                return self.unwrapped(column, lowered.value, (&data, Item::of(&data)), &original);
            }
            (_, Data::Record(instance)) => return self.instance(column, instance, value),
            _ => {}
        }
        self.count_data(column, value, data, original);
        match (&column.target, item) {
            (Type::Png, Item::Rich(_)) if let View::Image(image) = value.view() => {
                if image.has_short_palette() {
                    self.lose(column, LossKind::Settings);
                }
                let [file, path] = &mut column.children[..] else {
                    unreachable!("an image file has bytes and a path");
                };
                image.write_png(&mut file.store.bytes)?;
                file.store.end_value(file.store.bytes.len())?;
                column.store.len += 1;
                self.null(path)
            }
            _ => self.item(column, item, Some(value.id())),
        }
    }

    /// A value of a known type as the instance that its pickle spells, if the column has the fields
    /// for that. A plan that was saved before the type joined the table must go on giving its columns.
    fn as_planned_instance(
        &self,
        column: &Column,
        value: Value<'g>,
        data: &Data<'g>,
    ) -> Option<Instance<'g>> {
        let is_lowered = match data {
            Data::Record(instance) => instance.repeats_attributes(),
            _ => !matches!(data, Data::Map(_)),
        };
        if self.scratch.has_provenance || !is_lowered {
            return None;
        }
        let (instance, keys) = (Instance::of(value.as_object()?).in_full(), column.keys());
        // A sparse matrix has `indices` in both of its forms.
        let is_planned = |(name, _): (&str, _)| name != "indices" && keys.fields.contains_key(name);
        let fits = match data {
            Data::Record(_) => keys.fields.contains_key("__args__"),
            _ => instance.fields().any(is_planned),
        };
        (fits && column.wrapper.is_none()).then_some(instance)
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
                self.count_shape(column, block);
                self.array_as_list(column, block, id)
            }
            (Type::Tuple(_), Item::Sequence(sequence)) => self.tuple(column, sequence, id),
            (Type::Struct(_), Item::Mapping(mapping)) => self.dict_as_struct(column, mapping, id),
            (Type::Struct(_), Item::Record(record)) => self.structured(column, record),
            (Type::Struct(_), Item::Rich(record)) => self.rich(column, record),
            (Type::Map { class: None, .. }, Item::Mapping(mapping)) => {
                self.map(column, mapping, id)
            }
            (Type::Pairs { .. }, Item::Mapping(mapping)) => self.pairs(column, mapping, id),
            (Type::Kinds(_), _) if let Some(index) = column.child_for(&kind::Kind::of(&item)) => {
                self.start_kind(column, index)?;
                self.item(&mut column.children[index], item, id)
            }
            (Type::Tensor(_), Item::Array(block)) => self.tensor(column, block, id),
            (Type::Json | Type::Pickle, _) => self.rebuilt(column, item),
            _ => self.scalar(column, item),
        }
    }

    #[inline(always)]
    pub(super) fn null(&mut self, column: &mut Column) -> Result<()> {
        self.walk.budget.spend(column.null_bytes)?;
        column.push_null();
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

#[cold]
pub(super) fn misfit(column: &Column, item: &Item<'_, '_>) -> Error {
    let detail = match &column.target {
        Type::Kinds(kinds) => format!(" of {}", Vec::from_iter(kinds.keys().cloned()).join(", ")),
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
