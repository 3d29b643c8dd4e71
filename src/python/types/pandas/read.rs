//! The internals of pandas' objects, as each version pickles them. Whatever is malformed or unknown gives `None`.

use arrow_buffer::Buffer;

use super::column::{Column, Index, Labels, Objects, Table, Times, int_at};
use super::period::Frequency;
use crate::pickle::{Entries, Items, Value};
use crate::python::lowered::Meter;
use crate::python::reduction::Reduction;
use crate::python::types::array::push_number;
use crate::python::types::datetime::zone;
use crate::python::types::pyarrow::{ArrowColumn, unit_of};
use crate::python::types::table::COLUMN_COST;
use crate::python::{ArrayOrigin, Data, Elements, Leaf, Name, NdArray};
use crate::tensor::{DType, Tensor};

/// How deeply indexes nest, as the categories of a level do.
const MOST_LEVELS: usize = 4;

/// One of the columns that an array holds.
#[derive(Clone, Copy)]
struct Part {
    index: usize,
    count: usize,
}

const WHOLE: Part = Part { index: 0, count: 1 };

pub(in crate::python) struct Reader<'a> {
    meter: &'a mut Meter,
    /// What Arrow's buffers may borrow from.
    input: Option<&'a Buffer>,
    level: usize,
}

/// How an object of pandas' is made.
struct Made<'g> {
    /// That of the class or the function.
    name: &'g str,
    args: Items<'g>,
    /// `None` if it has none.
    state: Value<'g>,
}

impl<'g> Made<'g> {
    fn of(value: Value<'g>) -> Option<Self> {
        let call = Reduction::of(value.as_object()?);
        let is_whole =
            call.object.states().len() <= 1 && !call.object.is_filled() && call.kwargs.is_none();
        Some(Self {
            name: pandas_name(call.callable).filter(|_| is_whole)?,
            args: call.args.as_tuple()?,
            state: call.object.state().unwrap_or(value.none()),
        })
    }
}

fn pandas_name(class: Value<'_>) -> Option<&str> {
    let global = class.as_global()?;
    (global.module() == "pandas" || global.module().starts_with("pandas.")).then(|| global.name())
}

/// A dict that has no other keys than `known`, a list with spaces between, and those of caches.
fn dict_of<'g>(value: Value<'g>, known: &str) -> Option<Entries<'g>> {
    let names = || known.split(' ').chain(["_cache", "_readonly"]);
    let dict = value.as_dict().filter(|dict| dict.len() <= 16)?;
    (dict
        .iter()
        .all(|(key, _)| names().any(|name| key.is_str(name))))
    .then_some(dict)
}

fn plain_array(value: Value<'_>) -> Option<NdArray<'_>> {
    match value.data() {
        Data::Tensor(array)
            if array.origin() == ArrayOrigin::Numpy && array.subclass().is_none() =>
        {
            Some(array)
        }
        _ => None,
    }
}

/// One row of a block, or all of an array that has one axis. Times become their counts.
fn row_of<'g>(tensor: &Tensor<'g>, part: Part) -> Option<Tensor<'g>> {
    let (len, stride, offset) = match (tensor.shape(), tensor.strides()) {
        ([len], [stride]) if part.count == 1 => (*len, *stride, 0),
        ([count, 0], _) if *count == part.count => (0, 0, 0),
        ([count, len], [outer, stride]) if *count == part.count => {
            (*len, *stride, part.index * outer)
        }
        _ => return None,
    };
    let dtype = match tensor.dtype() {
        DType::DateTime64(_) | DType::TimeDelta64(_) => DType::Int64,
        other => other.clone(),
    };
    let row = Tensor::try_new_strided(
        dtype,
        &[len],
        &[stride],
        tensor.offset() + offset,
        tensor.borrowed_data()?,
    );
    Some(row.ok()?.with_byte_order(tensor.byte_order()))
}

fn is_signed(dtype: &DType) -> bool {
    matches!(
        dtype,
        DType::Int8 | DType::Int16 | DType::Int32 | DType::Int64
    )
}

fn tensor_of(value: Value<'_>, part: Part, suits: impl Fn(&DType) -> bool) -> Option<Tensor<'_>> {
    row_of(
        plain_array(value)?
            .tensor()
            .filter(|tensor| suits(tensor.dtype()))?,
        part,
    )
}

/// A column of one of numpy's dtypes.
fn numpy_column(value: Value<'_>, part: Part) -> Option<Column<'_>> {
    let array = plain_array(value)?;
    let tensor = match array.elements() {
        Elements::Tensor(tensor) => tensor,
        Elements::Objects(objects) => {
            let len = match objects.shape() {
                _ if *objects.dtype() != DType::Object => return None,
                [len] if part.count == 1 => *len,
                [count, len] if *count == part.count => *len,
                _ => return None,
            };
            let (all, start, none) = (objects.values(), part.index * len, value.none());
            return Some(Column::Objects(Objects {
                all,
                start,
                len,
                none,
            }));
        }
    };
    let row = row_of(tensor, part)?;
    match tensor.dtype() {
        dtype @ (DType::DateTime64(step) | DType::TimeDelta64(step)) => {
            Some(Column::Times(Times {
                ticks: row,
                unit: unit_of(step.unit().symbol()).filter(|_| step.multiple() == 1)?,
                is_duration: matches!(dtype, DType::TimeDelta64(_)),
                zone: None,
                frequency: None,
            }))
        }
        dtype if is_number(dtype) || dtype.is_complex() => Some(Column::Numbers(row)),
        _ => None,
    }
}

fn is_number(dtype: &DType) -> bool {
    *dtype == DType::Bool || dtype.is_integer() || dtype.is_float()
}

impl<'a> Reader<'a> {
    pub(in crate::python) fn new(meter: &'a mut Meter, input: Option<&'a Buffer>) -> Self {
        Self {
            meter,
            input,
            level: 0,
        }
    }

    /// A DataFrame or a Series.
    pub(in crate::python) fn table<'g>(&mut self, value: Value<'g>) -> Option<Table<'g>> {
        let made = Made::of(value).filter(|made| made.args.is_empty())?;
        let state = dict_of(
            made.state,
            "_mgr _data _typ _metadata attrs _flags _name name",
        )?;
        let is_empty = |attrs: Value<'_>| attrs.as_dict().is_some_and(|attrs| attrs.is_empty());
        let is_default = |flags| {
            dict_of(flags, "allows_duplicate_labels")?
                .get("allows_duplicate_labels")?
                .as_bool()
        };
        if !state.get("attrs").is_none_or(is_empty)
            || !state.get("_flags").map_or(Some(true), is_default)?
        {
            return None;
        }
        let (blocks, axes) = self.manager(state.get("_mgr").or_else(|| state.get("_data"))?)?;
        let name = state.get("_name").or_else(|| state.get("name"));
        let (index, labels, columns) = match (made.name, &blocks[..]) {
            ("Series", &[(values, _)]) => {
                let [index] = axes.exactly()?;
                (
                    index,
                    Labels::Series(name.unwrap_or(value.none())),
                    vec![self.column(values)?],
                )
            }
            ("DataFrame", _) if name.is_none() => {
                let [labels, index] = axes.exactly()?;
                let labels = self.index(labels)?;
                let columns = self.blocks(&blocks, labels.len())?;
                (index, Labels::Frame(labels), columns)
            }
            _ => return None,
        };
        let index = self.index(index)?;
        (columns.iter().all(|column| column.len() == index.len())).then_some(Table {
            index,
            labels,
            columns,
        })
    }

    /// The values and the placement of each block, and the axes.
    fn manager<'g>(
        &mut self,
        value: Value<'g>,
    ) -> Option<(Vec<(Value<'g>, Value<'g>)>, Items<'g>)> {
        let made = Made::of(value)
            .filter(|made| matches!(made.name, "BlockManager" | "SingleBlockManager"))?;
        let (blocks, axes) = match made.state.as_tuple() {
            Some(state) => {
                let newest = dict_of(
                    dict_of(state.get(3)?, "0.14.1")?.get("0.14.1")?,
                    "axes blocks",
                )?;
                (newest.get("blocks")?, newest.get("axes")?)
            }
            None => made.args.exactly().filter(|_| made.state.is_none())?.into(),
        };
        let block = |block: Value<'g>| {
            self.meter.spend(COLUMN_COST)?;
            if let Some(block) = dict_of(block, "values mgr_locs") {
                return block.get("values").zip(block.get("mgr_locs"));
            }
            let made = Made::of(block)
                .filter(|made| made.name == "_unpickle_block" && made.state.is_none())?;
            made.args.get(0).zip(made.args.get(1))
        };
        Some((
            blocks
                .as_sequence()?
                .iter()
                .map(block)
                .collect::<Option<_>>()?,
            axes.as_sequence()?,
        ))
    }

    /// The `count` columns of a frame in order. Each must be in exactly one block.
    fn blocks<'g>(
        &mut self,
        blocks: &[(Value<'g>, Value<'g>)],
        count: usize,
    ) -> Option<Vec<Column<'g>>> {
        self.meter
            .spend(count.saturating_mul(size_of::<Column<'_>>()))?;
        let mut columns = Vec::from_iter((0..count).map(|_| None));
        for &(values, placement) in blocks {
            let places = places(placement, count)?;
            for (index, &place) in places.iter().enumerate() {
                let column = self.part(
                    values,
                    Part {
                        index,
                        count: places.len(),
                    },
                )?;
                if columns.get_mut(place)?.replace(column).is_some() {
                    return None;
                }
            }
        }
        columns.into_iter().collect()
    }

    pub(super) fn index<'g>(&mut self, value: Value<'g>) -> Option<Index<'g>> {
        self.level += 1;
        let index = (self.level <= MOST_LEVELS).then(|| self.any_index(value));
        self.level -= 1;
        index?
    }

    /// `_new_Index(class, attributes)` and its kin.
    fn any_index<'g>(&mut self, value: Value<'g>) -> Option<Index<'g>> {
        self.meter.spend(COLUMN_COST)?;
        let made = Made::of(value)
            .filter(|made| made.name.starts_with("_new_") && made.state.is_none())?;
        let [class, attributes] = made.args.exactly()?;
        let column = match pandas_name(class)? {
            "MultiIndex" => {
                return self.multi_index(dict_of(attributes, "levels codes sortorder names")?);
            }
            "RangeIndex" => {
                let attributes = dict_of(attributes, "name start stop step")?;
                let [start, stop, step] =
                    ["start", "stop", "step"].map(|key| attributes.get(key)?.as_i64());
                let (start, step) = (start?, step?);
                Column::Range {
                    start,
                    step,
                    len: range_len(start, stop?, step)?,
                }
            }
            "IntervalIndex" => {
                let attributes = dict_of(attributes, "left right closed name")?;
                let [left, right] = ["left", "right"].map(|key| self.single(attributes.get(key)?));
                intervals(left?, right?, attributes.get("closed")?)?
            }
            "Index" | "Int64Index" | "UInt64Index" | "Float64Index" | "DatetimeIndex"
            | "TimedeltaIndex" | "PeriodIndex" | "CategoricalIndex" => {
                let attributes = dict_of(attributes, "data name freq")?;
                let mut column = self.column(attributes.get("data")?)?;
                match (
                    &mut column,
                    attributes.get("freq").filter(|offset| !offset.is_none()),
                ) {
                    (_, None) => {}
                    (Column::Times(times), offset) => times.frequency = offset,
                    _ => return None,
                }
                column
            }
            _ => return None,
        };
        let name = attributes.as_dict()?.get("name").unwrap_or(value.none());
        Some(Index {
            levels: vec![(name, column)],
            is_multi: false,
        })
    }

    /// The values of an index that is no `MultiIndex`.
    fn single<'g>(&mut self, value: Value<'g>) -> Option<Column<'g>> {
        Some(
            self.index(value)
                .filter(|index| !index.is_multi)?
                .levels
                .pop()?
                .1,
        )
    }

    fn multi_index<'g>(&mut self, attributes: Entries<'g>) -> Option<Index<'g>> {
        let [values, codes, names] =
            ["levels", "codes", "names"].map(|key| attributes.get(key)?.as_sequence());
        let (values, codes, names) = (values?, codes?, names?);
        let mut levels = Vec::new();
        for ((values, codes), name) in values.iter().zip(codes).zip(names) {
            let values = Box::new(self.single(values)?);
            levels.push((
                name,
                Column::Level {
                    codes: self.codes(codes, values.len())?,
                    values,
                },
            ));
        }
        let len = levels.first()?.1.len();
        let is_whole = [values, codes, names]
            .iter()
            .all(|list| list.len() == levels.len());
        (is_whole && levels.iter().all(|(_, level)| level.len() == len)).then_some(Index {
            levels,
            is_multi: true,
        })
    }

    /// Codes for `count` values.
    fn codes<'g>(&mut self, value: Value<'g>, count: usize) -> Option<Tensor<'g>> {
        let codes = tensor_of(value, WHOLE, is_signed)?;
        self.meter.spend(codes.len().saturating_add(count))?;
        ((0..codes.len()).all(|row| (-1..count as i64).contains(&int_at(&codes, row))))
            .then_some(codes)
    }

    /// An ndarray or an extension array of one axis.
    pub(super) fn column<'g>(&mut self, value: Value<'g>) -> Option<Column<'g>> {
        let data = Made::of(value)
            .and_then(|made| made.state.as_tuple()?.get(1))
            .unwrap_or(value);
        if plain_array(data).is_some_and(|array| array.shape().len() != 1) {
            return None;
        }
        self.part(value, WHOLE)
    }

    fn part<'g>(&mut self, value: Value<'g>, part: Part) -> Option<Column<'g>> {
        self.meter.spend(COLUMN_COST)?;
        let Some(made) = Made::of(value) else {
            return numpy_column(value, part);
        };
        match made.name {
            "__pyx_unpickle_NDArrayBacked" => self.backed(
                pandas_name(made.args.get(0)?)?,
                made.state.as_tuple()?,
                part,
            ),
            _ if part.count != 1 => None,
            "__pyx_unpickle_IntervalMixin"
                if pandas_name(made.args.get(0)?)? == "IntervalArray" =>
            {
                let state = dict_of(
                    made.state.as_tuple()?.exactly::<1>()?[0],
                    "_left _right _dtype",
                )?;
                let closed = dict_of(Made::of(state.get("_dtype")?)?.state, "subtype closed")?
                    .get("closed")?;
                let [left, right] = ["_left", "_right"].map(|key| {
                    let bound = state.get(key)?;
                    let is_flat = Made::of(bound)
                        .is_none_or(|made| made.name == "__pyx_unpickle_NDArrayBacked");
                    is_flat.then(|| self.column(bound))?
                });
                intervals(left?, right?, closed)
            }
            "IntegerArray" | "FloatingArray" | "BooleanArray" => {
                let state = dict_of(made.state, "_data _mask _dtype")?;
                let values = tensor_of(state.get("_data")?, WHOLE, is_number)?;
                let mask = tensor_of(state.get("_mask")?, WHOLE, |dtype| *dtype == DType::Bool)?;
                (values.len() == mask.len()).then_some(Column::Masked { values, mask })
            }
            "ArrowStringArray" | "ArrowStringArrayNumpySemantics" | "ArrowExtensionArray" => {
                let state = dict_of(made.state, "_pa_array _data _dtype")?;
                let arrays = state.get("_pa_array").or_else(|| state.get("_data"))?;
                let column = ArrowColumn::read(arrays, self.input, self.meter)?;
                match made.name {
                    "ArrowExtensionArray" => Some(Column::Arrow(column)),
                    _ if column.field.data_type().is_string() => {
                        strings(Column::Arrow(column), state.get("_dtype")?)
                    }
                    _ => None,
                }
            }
            "SparseArray" => {
                self.sparse(dict_of(made.state, "_sparse_index _sparse_values _dtype")?)
            }
            _ => None,
        }
    }

    /// An array whose state is `(dtype, ndarray[, attributes])`.
    fn backed<'g>(&mut self, class: &str, state: Items<'g>, part: Part) -> Option<Column<'g>> {
        let ([dtype, data], rest) = state.split()?;
        let attributes = match rest.get(0) {
            Some(attributes) => Some(dict_of(attributes, "_freq _dtype")?),
            None => None,
        };
        let dtype_state = |known| dict_of(Made::of(dtype)?.state, known);
        match (class, numpy_column(data, part)?) {
            ("DatetimeArray" | "TimedeltaArray", Column::Times(mut times)) => {
                if Made::of(dtype).is_some() {
                    let tzinfo = dtype_state("unit tz")
                        .filter(|_| !times.is_duration)?
                        .get("tz")?;
                    times.zone = Some((zone(tzinfo)?.zone, tzinfo));
                }
                times.frequency = attributes
                    .and_then(|all| all.get("_freq"))
                    .filter(|offset| !offset.is_none());
                Some(Column::Times(times))
            }
            ("PeriodArray", Column::Numbers(ordinals)) if *ordinals.dtype() == DType::Int64 => {
                let [frequency] = Made::of(dtype)?.args.exactly()?;
                let frequency = match frequency.as_str() {
                    Some(name) => {
                        Frequency::parse(name.strip_prefix("period[")?.strip_suffix(']')?)?
                    }
                    None => Frequency::of_offset(frequency)?,
                };
                Some(Column::Periods {
                    ordinals,
                    frequency,
                })
            }
            ("Categorical", _) if part.count == 1 => {
                let state = dtype_state("categories ordered")?;
                let categories = Box::new(
                    self.index(state.get("categories")?)
                        .filter(|index| !index.is_multi)?,
                );
                let is_ordered = state.get("ordered")?.as_bool().unwrap_or(false);
                Some(Column::Categorical {
                    codes: self.codes(data, categories.len())?,
                    categories,
                    is_ordered,
                })
            }
            ("StringArray" | "StringArrayNumpySemantics", objects @ Column::Objects(_)) => {
                strings(objects, dtype)
            }
            ("NumpyExtensionArray" | "PandasArray", column) => Some(column),
            _ => None,
        }
    }

    fn sparse<'g>(&mut self, state: Entries<'g>) -> Option<Column<'g>> {
        let values = tensor_of(state.get("_sparse_values")?, WHOLE, is_number)?;
        let fill_value = dict_of(Made::of(state.get("_dtype")?)?.state, "_dtype _fill_value")?
            .get("_fill_value")?;
        let mut fill = Vec::new();
        push_number(&mut fill, fill_value, values.dtype())?;
        self.meter.spend(values.len() * size_of::<usize>())?;
        let index = Made::of(state.get("_sparse_index")?)?;
        let ints = |at| {
            let ints = tensor_of(index.args.get(at)?, WHOLE, is_signed)
                .filter(|ints| ints.len() <= values.len())?;
            (0..ints.len())
                .map(|row| usize::try_from(int_at(&ints, row)).ok())
                .collect::<Option<Vec<_>>>()
        };
        let (kind, positions) = match index.name {
            "IntIndex" => ("integer", ints(1)?),
            "BlockIndex" => {
                let blocks = ints(1)?.into_iter().zip(ints(2)?);
                (
                    "block",
                    blocks
                        .flat_map(|(start, len)| start..start + len)
                        .take(values.len() + 1)
                        .collect(),
                )
            }
            _ => return None,
        };
        let len = index.args.get(0)?.as_usize()?;
        let is_valid = positions.len() == values.len()
            && positions.is_sorted_by(|a, b| a < b)
            && positions.last().is_none_or(|&last| last < len);
        is_valid.then_some(Column::Sparse {
            len,
            positions,
            values,
            fill,
            fill_value,
            kind,
        })
    }
}

fn intervals<'g>(left: Column<'g>, right: Column<'g>, closed: Value<'g>) -> Option<Column<'g>> {
    let are_alike = match (&left, &right) {
        (Column::Numbers(left), Column::Numbers(right)) => {
            left.dtype() == right.dtype() && is_number(left.dtype())
        }
        (Column::Times(_), Column::Times(_)) => true,
        _ => false,
    };
    let closed = closed_side(closed).filter(|_| are_alike && left.len() == right.len())?;
    Some(Column::Intervals {
        left: left.into(),
        right: right.into(),
        closed,
    })
}

pub(super) fn closed_side(closed: Value<'_>) -> Option<&str> {
    closed
        .as_str()
        .filter(|closed| matches!(*closed, "left" | "right" | "both" | "neither"))
}

/// The dtype is `StringDtype(storage, na_value)`, or before pandas 2.3 has its storage in its state.
fn strings<'g>(values: Column<'g>, dtype: Value<'g>) -> Option<Column<'g>> {
    let made = Made::of(dtype).filter(|made| made.name == "StringDtype")?;
    let storage = made
        .args
        .get(0)
        .or_else(|| dict_of(made.state, "storage")?.get("storage"))?;
    let storage = storage
        .as_str()
        .filter(|storage| matches!(*storage, "python" | "pyarrow" | "pyarrow_numpy"))?;
    let missing_is_nan = made
        .args
        .get(1)
        .is_some_and(|missing| !matches!(missing.data(), Data::Leaf(Leaf::Missing(_))));
    Some(Column::Strings {
        values: values.into(),
        storage,
        missing_is_nan,
    })
}

fn range_len(start: i64, stop: i64, step: i64) -> Option<usize> {
    let distance = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
    let len = (step != 0).then(|| {
        distance
            .max(0)
            .cast_unsigned()
            .div_ceil(step.unsigned_abs().into())
    })?;
    i64::try_from(len).ok()?.try_into().ok()
}

/// The columns that a block holds, of `count`: a slice or an array.
fn places(placement: Value<'_>, count: usize) -> Option<Vec<usize>> {
    if let Some(places) = tensor_of(placement, WHOLE, is_signed) {
        let rows = (places.len() <= count).then_some(0..places.len())?;
        return rows
            .map(|row| int_at(&places, row).try_into().ok())
            .collect();
    }
    let slice = placement
        .as_object()
        .filter(|slice| Name::of(slice.callable()) == Some(Name::new("builtins", "slice")))?;
    let [start, stop, step] = slice.args().exactly()?;
    let (start, step) = (start.as_i64()?, step.as_i64()?);
    // A slice that goes down to the first column has no stop.
    let len = range_len(
        start,
        if stop.is_none() { -1 } else { stop.as_i64()? },
        step,
    )
    .filter(|len| *len <= count)?;
    (0..len)
        .map(|at| super::column::range_at(start, step, at).try_into().ok())
        .collect()
}
