//! Appends one value to a [`Column`]: the choice of how, and what every way needs.

use super::column::{Column, Target};
use super::store::Layout;
use crate::error::{Error, Result};
use crate::json::SubtreeWriter;
use crate::limits::Budget;
use crate::pickle::{Encoder, GraphBuilder, Id, Kind, Node, Value};
use crate::unpack::item::{Item, Part};
use crate::unpack::report::LossKind;
use crate::unpack::trail::{Step, Trail};

/// What is kept from cell to cell, so that none allocates.
#[derive(Default)]
pub(super) struct Scratch {
    /// What the current cell has lost, and the id of the column that lost it.
    pub(super) losses: Vec<(usize, LossKind)>,
    pub(super) order: Vec<usize>,
    json: SubtreeWriter,
    encoder: Encoder,
    /// Whether a text column takes only `str`, and not what has a text form.
    pub(super) only_str: bool,
    pub(super) members_as_values: bool,
}

/// The state of a walk over one cell. It recurses no deeper than the column's type.
pub(super) struct Walk<'a> {
    pub(super) budget: Budget,
    pub(super) scratch: &'a mut Scratch,
}

/// The container whose parts are being appended.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) outer: Option<&'a Trail<'a>>,
    pub(super) id: Option<Id>,
}

impl Walk<'_> {
    /// Appends a part of a container, which has paid for it but not for what it holds.
    #[inline(always)]
    pub(super) fn child<'a>(
        &mut self,
        column: &mut Column,
        value: Value<'_>,
        place: Place<'a>,
        step: Step<'a>,
    ) -> Result<()> {
        match self.plain(column, value) {
            Some(done) => done,
            None => self.value(
                column,
                value,
                Some(&Trail {
                    outer: place.outer,
                    container: place.id,
                    step,
                }),
            ),
        }
        .map_err(|error| step.locate(error))
    }

    /// As [`child`](Self::child), for what may be no value of the graph.
    pub(super) fn child_part<'a>(
        &mut self,
        column: &mut Column,
        part: Part<'_>,
        place: Place<'a>,
        step: Step<'a>,
    ) -> Result<()> {
        let trail = Trail {
            outer: place.outer,
            container: place.id,
            step,
        };
        self.part(column, part, Some(&trail))
            .map_err(|error| step.locate(error))
    }

    #[inline(always)]
    pub(super) fn part(
        &mut self,
        column: &mut Column,
        part: Part<'_>,
        outer: Option<&Trail<'_>>,
    ) -> Result<()> {
        match part {
            Part::Value(value) => self
                .plain(column, value)
                .unwrap_or_else(|| self.value(column, value, outer)),
            Part::Item(item) => self.item(column, item, Place { outer, id: None }),
        }
    }

    /// Appends `value` if it is a plain scalar of the column's own type, as nearly all are.
    #[inline(always)]
    fn plain(&mut self, column: &mut Column, value: Value<'_>) -> Option<Result<()>> {
        let store = &mut column.store;
        match column.target {
            Target::Int64 => store.push(value.as_i64()?.to_ne_bytes()),
            Target::Float64 => store.push(value.as_f64()?.to_ne_bytes()),
            Target::Bool => store.push([value.as_bool()?.into()]),
            Target::Utf8 => {
                let text = value.as_str()?.as_bytes();
                return Some(
                    self.budget
                        .spend(text.len() as u64)
                        .and_then(|()| store.push_bytes(text)),
                );
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    #[inline(never)]
    fn value(
        &mut self,
        column: &mut Column,
        value: Value<'_>,
        outer: Option<&Trail<'_>>,
    ) -> Result<()> {
        match (&column.target, value.kind()) {
            (Target::Pickle, _) => return self.pickle(column, value),
            (_, Kind::None) => return self.null(column),
            _ => {}
        }
        let view = value.view();
        value.pay(&view, &mut self.budget)?;
        match Item::of(&view) {
            Item::Enum(member)
                if self.scratch.members_as_values
                    && let Some(builtin) = member.as_builtin() =>
            {
                self.value(column, builtin, outer)
            }
            Item::Null => {
                self.count_null(column, &view);
                self.null(column)
            }
            _ if matches!(column.target, Target::Json) => self.json(column, value, outer),
            item => {
                self.count_view(column, value, &view);
                self.item(
                    column,
                    item,
                    Place {
                        outer,
                        id: Some(value.id()),
                    },
                )
            }
        }
    }

    #[inline]
    pub(super) fn item(
        &mut self,
        column: &mut Column,
        item: Item<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        match (&column.target, item) {
            (_, Item::Null) => self.null(column),
            (Target::List, Item::Sequence(sequence)) => self.list(column, sequence, place),
            (Target::List, Item::Array(block)) => {
                self.count_array(column, block);
                self.array_as_list(column, block, place)
            }
            (Target::Tuple, Item::Sequence(sequence)) => self.tuple(column, sequence, place),
            (Target::Struct(_), Item::Mapping(mapping)) => {
                self.dict_as_struct(column, mapping, place)
            }
            (Target::Struct(_), Item::Instance(instance)) => self.instance(column, instance, place),
            (Target::Struct(_), Item::Record(record)) => self.record(column, record, place),
            (Target::Map, Item::Mapping(mapping)) => self.map(column, mapping, place),
            (Target::Tensor(_), Item::Array(block)) => {
                self.count_array(column, block);
                self.tensor(column, block, place)
            }
            (Target::Image, Item::Image(image)) => self.image(column, image, place),
            (Target::Json | Target::Pickle, _) => self.rebuilt(column, item),
            _ => self.scalar(column, item),
        }
    }

    #[inline]
    pub(super) fn null(&mut self, column: &mut Column) -> Result<()> {
        self.budget.spend(column.null_bytes)?;
        column.push_nulls(1);
        Ok(())
    }

    #[inline]
    pub(super) fn lose(&mut self, column: &Column, kind: LossKind) {
        self.scratch.losses.push((column.id, kind));
    }

    fn json(
        &mut self,
        column: &mut Column,
        value: Value<'_>,
        outer: Option<&Trail<'_>>,
    ) -> Result<()> {
        let has_left_out_attributes =
            self.scratch
                .json
                .write(&mut column.store.bytes, value, &outer, &mut self.budget)?;
        if has_left_out_attributes {
            self.lose(column, LossKind::Extras);
        }
        self.lose(column, LossKind::Json);
        column.store.end_value(column.store.bytes.len())
    }

    fn pickle(&mut self, column: &mut Column, value: Value<'_>) -> Result<()> {
        let store = &mut column.store;
        let start = store.bytes.len();
        self.scratch.encoder.encode(value, &mut store.bytes)?;
        self.budget.spend((store.bytes.len() - start) as u64)?;
        store.end_value(store.bytes.len())
    }

    /// Appends a part of an array as JSON or as a pickle, by way of a graph of plain values.
    fn rebuilt(&mut self, column: &mut Column, item: Item<'_>) -> Result<()> {
        let builder = GraphBuilder::new();
        let root = self
            .node(&builder, Part::Item(item))
            .transpose()
            .unwrap_or_else(|| Err(misfit(column, &item)))?;
        self.value(column, builder.finish(root)?.root(), None)
    }

    fn node(&mut self, builder: &GraphBuilder, part: Part<'_>) -> Result<Option<Node>> {
        self.budget.spend_values(1)?;
        Ok(Some(match part {
            Part::Item(Item::Null) => builder.none(),
            Part::Item(Item::Bool(value)) => builder.bool(value),
            Part::Item(Item::Int(value, _)) => builder.int(value),
            Part::Item(Item::Float(value, _)) => builder.float(value),
            Part::Item(Item::Text(text)) if text.is_unicode() => {
                let text = text.to_string();
                self.budget
                    .spend(text.len() as u64)
                    .map(|()| builder.str(&text))?
            }
            Part::Item(Item::Bytes(bytes)) => self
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
pub(super) fn misfit(column: &Column, item: &Item<'_>) -> Error {
    let detail = match &column.target {
        Target::Enum(members) => format!(" {}", members.class),
        Target::Struct(keys) if let Some(class) = &keys.class => format!(" of {class}"),
        Target::Tuple => format!(" of {} items", column.children.len()),
        Target::Tensor(shape) => {
            let axes = shape
                .iter()
                .map(|len| len.map_or_else(|| "?".to_owned(), |len| len.to_string()));
            format!(" of shape [{}]", Vec::from_iter(axes).join(", "))
        }
        Target::Decimal { .. } | Target::Timestamp(..) | Target::Time(_) | Target::Duration(_) => {
            format!(" ({})", column.data_type)
        }
        Target::List if let Layout::Repeat(size) = column.store.layout => {
            format!(" of {size} items")
        }
        _ => String::new(),
    };
    Error::mismatch(format_args!(
        "{} does not fit the type {}{detail}",
        item.describe(),
        column.name
    ))
}
