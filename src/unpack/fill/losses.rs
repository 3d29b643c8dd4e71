//! Counts what a value has that its column does not tell.
//!
//! A column stands for one Python type, which its plan records or its Arrow type implies. Whatever
//! differs from that is a loss.

use super::append::Appender;
use super::column::Column;
use crate::pickle::Value;
use crate::python::blueprint::{Blueprint, MadeBy, Making};
use crate::python::original::{Original, Zone};
use crate::python::{ArrayOrigin, Data, DateTime, Instance, Leaf};
use crate::tensor::DType;
use crate::unpack::block::Block;
use crate::unpack::report::LossKind;
use crate::unpack::types::{Number, Type};

impl<'g> Appender<'_, 'g> {
    /// For a value that is not `None` and becomes a null.
    pub(super) fn count_null(&mut self, column: &Column, data: &Data<'g>) {
        match data {
            Data::Tensor(array) if array.mask().is_some() => self.lose(column, LossKind::Masked),
            _ => self.lose(column, LossKind::MissingValue),
        }
    }

    /// For what a value has beyond its [`Item`](crate::unpack::item::Item).
    #[inline]
    pub(super) fn count_data(
        &mut self,
        column: &Column,
        value: Value<'g>,
        data: &Data<'g>,
        original: &Original<'g>,
    ) {
        if *original != column.original {
            self.count_type(column, data, original);
        }
        if data.has_attributes() {
            self.lose(column, LossKind::Extras);
        }
        match data {
            Data::Leaf(Leaf::DateTime(moment)) => self.count_clock(column, moment),
            Data::Leaf(Leaf::Time(time)) if time.fold() => self.lose(column, LossKind::Fold),
            Data::Leaf(Leaf::Uuid(_)) if has_safety(value) => self.lose(column, LossKind::Settings),
            _ => {}
        }
    }

    /// For a value of another Python type than its column stands for.
    fn count_type(&mut self, column: &Column, data: &Data<'g>, original: &Original<'g>) {
        use LossKind::{Container, PythonType, Settings, Text, TimeZone};
        let is_text = matches!(column.target, Type::Utf8 | Type::StrBytes);
        let is_same_zone = |ours: &Option<Zone<'_>>, theirs| match self.scratch.has_provenance {
            true => ours == theirs,
            false => {
                let has_label = ours.as_ref().is_some_and(|zone| zone.label.is_some());
                !has_label && column.zones.covers(ours.as_ref().map(Zone::time_zone))
            }
        };
        let differences = match (original, &column.original, data) {
            (
                Original::Datetime { zone, pandas },
                Original::Datetime {
                    zone: planned,
                    pandas: unit,
                },
                _,
            ) => [
                (!is_same_zone(zone, planned), TimeZone),
                (pandas != unit, PythonType),
            ],
            (
                Original::Array {
                    dtype,
                    rank,
                    library,
                },
                Original::Array {
                    dtype: planned,
                    rank: axes,
                    library: planned_library,
                },
                _,
            ) => [
                (dtype != planned, LossKind::DType),
                ((rank, library) != (axes, planned_library), PythonType),
            ],
            (Original::Unrecordable, Original::Array { .. }, Data::Tensor(array)) => {
                let is_numpy = array.origin() == ArrayOrigin::Numpy && array.subclass().is_none();
                [(is_numpy, LossKind::DType), (!is_numpy, PythonType)]
            }
            (.., Data::Leaf(Leaf::Global(_))) => return,
            (.., Data::List(_)) => [
                (true, Container),
                (
                    matches!(original, Original::Deque { maxlen: Some(_) }),
                    Settings,
                ),
            ],
            (.., Data::Map(mapping)) => [
                (true, Container),
                (mapping.default_factory().is_some(), Settings),
            ],
            (
                ..,
                Data::Enum(_) | Data::Leaf(Leaf::Formatted(_) | Leaf::Decimal(_) | Leaf::Uuid(_)),
            ) => [
                (is_text, Text),
                (!is_text && self.scratch.has_provenance, PythonType),
            ],
            _ => [(true, PythonType), (false, PythonType)],
        };
        for (_, kind) in differences.into_iter().filter(|(differs, _)| *differs) {
            self.lose(column, kind);
        }
    }

    /// For an instance that `blueprint`, or one that is `assumed` for lack of it, would not make.
    pub(super) fn count_making(
        &mut self,
        column: &Column,
        value: Value<'g>,
        instance: &Instance<'g>,
        blueprint: Option<&Blueprint>,
        assumed: MadeBy,
    ) {
        let making = Making::of(value, instance);
        if !self.scratch.has_provenance {
            if making.is_some_and(|making| making.has_grouping()) {
                self.lose(column, LossKind::Settings);
            }
            return;
        }
        let assumed = (blueprint.is_none())
            .then(|| Blueprint::assumed(&instance.class().to_string(), assumed));
        match making.zip(blueprint.or(assumed.as_ref())) {
            Some((making, blueprint)) if making.follows(blueprint) => {
                if !making.leaves_unset(blueprint).1 {
                    self.lose(column, LossKind::Settings);
                }
            }
            _ => self.lose(column, LossKind::Construction),
        }
    }

    /// For what the instant of a datetime does not tell of its wall clock.
    #[inline]
    fn count_clock(&mut self, column: &Column, moment: &DateTime<'_>) {
        if !moment.is_on_the_clock() {
            self.lose(column, LossKind::WallClock);
        } else if moment.has_idle_fold() {
            self.lose(column, LossKind::Fold);
        }
    }

    /// For an array that goes into lists, which end at its first empty axis.
    #[inline]
    pub(super) fn count_shape(&mut self, column: &Column, block: Block<'_, 'g>) {
        if block.is_whole() && block.shape()[..block.shape().len() - 1].contains(&0) {
            self.lose(column, LossKind::Shape);
        }
    }
}

/// Whether a UUID has an `is_safe` beside its `int`.
fn has_safety(uuid: Value<'_>) -> bool {
    let state = uuid
        .as_object()
        .and_then(|object| object.state()?.as_dict());
    state.is_some_and(|state| state.len() > 1)
}

impl Column {
    /// The dtype whose bytes this column stores as they are.
    #[inline]
    pub(super) fn plain_dtype(&self) -> Option<&'static DType> {
        match self.target {
            Type::Bool => Some(&DType::Bool),
            _ => self.number.map(Number::dtype),
        }
    }
}
