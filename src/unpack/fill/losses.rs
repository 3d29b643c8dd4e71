//! Counts what a value has that its column does not tell.
//!
//! A column's type and metadata stand for one Python type: an `Int32` for `int`, a `List` for `list`,
//! a `FixedSizeList` for a numpy array of its item's dtype. Whatever differs from that is a loss.

use super::append::Appender;
use super::column::Column;
use crate::pickle::{Kind, Value};
use crate::python::{ArrayOrigin, Data, DateTime, Leaf, SequenceKind};
use crate::tensor::{ByteOrder, DType, TimeStep, TimeUnit};
use crate::unpack::block::Block;
use crate::unpack::report::LossKind;
use crate::unpack::types::{Number, Type, Unit};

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
    pub(super) fn count_data(&mut self, column: &Column, value: Value<'g>, data: &Data<'g>) {
        let is_made_by_datetime = || {
            let class = value
                .as_object()
                .and_then(|object| object.callable().as_global());
            class.is_some_and(|class| class.module() == "datetime")
        };
        let is_other_type = match data {
            Data::Leaf(Leaf::Packed(_)) => true,
            Data::Leaf(Leaf::Str(_)) => value.as_object().is_some(),
            Data::Leaf(Leaf::Bytes(_)) => !matches!(value.kind(), Kind::Bytes(_) | Kind::Py2Str(_)),
            Data::Leaf(Leaf::DateTime(_)) | Data::Leaf(Leaf::TimeDelta(_)) => {
                !is_made_by_datetime()
            }
            Data::Tensor(array) => {
                array.origin() != ArrayOrigin::Numpy
                    || array.subclass().is_some()
                    || array.shape().is_empty()
            }
            Data::Rich(record) => record.is_subclass(),
            _ => false,
        };
        if is_other_type {
            self.lose(column, LossKind::PythonType);
        }
        if data.has_attributes() {
            self.lose(column, LossKind::Extras);
        }
        let kind = match data {
            Data::Leaf(Leaf::DateTime(moment)) => return self.count_clock(column, moment),
            Data::Leaf(Leaf::Time(time)) if time.fold() => LossKind::Fold,
            Data::List(sequence) if matches!(sequence.kind(), SequenceKind::Deque(Some(_))) => {
                LossKind::Settings
            }
            Data::Map(mapping) if mapping.default_factory().is_some() => LossKind::Settings,
            Data::Record(instance) if instance.has_grouping() => LossKind::Settings,
            Data::Leaf(Leaf::Uuid(_)) if has_safety(value) => LossKind::Settings,
            _ => return,
        };
        self.lose(column, kind);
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

    /// For an array that goes into a list or a tensor.
    #[inline]
    pub(super) fn count_array(&mut self, column: &Column, block: Block<'_, 'g>) {
        if !block.is_whole() {
            return;
        }
        let mut elements = &column.children[0];
        if column.target.is_list() {
            if !column.is_array() {
                self.lose(column, LossKind::PythonType);
            }
            let outer_axes = &block.shape()[..block.shape().len() - 1];
            if outer_axes.contains(&0) {
                self.lose(column, LossKind::Shape);
            }
            for _ in outer_axes {
                elements = elements.children.first().unwrap_or(elements);
            }
        } else if let [data, _shape] = &column.children[..] {
            elements = &data.children[0];
        }
        let keeps_dtype = block.packed().is_some_and(|tensor| {
            tensor.byte_order() == ByteOrder::Little && elements.tells(tensor.dtype())
        });
        if !keeps_dtype {
            self.lose(column, LossKind::DType);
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

    /// Whether this column's type stands for `dtype`.
    #[inline]
    fn tells(&self, dtype: &DType) -> bool {
        let step = |unit: &Unit| {
            let unit = match unit {
                Unit::S => TimeUnit::Second,
                Unit::Ms => TimeUnit::Millisecond,
                Unit::Us => TimeUnit::Microsecond,
                Unit::Ns => TimeUnit::Nanosecond,
            };
            TimeStep::new(unit, 1)
        };
        match (&self.target, dtype) {
            (Type::Complex64, DType::Complex64) | (Type::Complex128, DType::Complex128) => true,
            (Type::Date, DType::DateTime64(own)) => *own == TimeStep::new(TimeUnit::Day, 1),
            (Type::Timestamp { unit, .. }, DType::DateTime64(own))
            | (Type::Duration(unit), DType::TimeDelta64(own)) => *own == step(unit),
            _ => self.plain_dtype() == Some(dtype),
        }
    }
}
