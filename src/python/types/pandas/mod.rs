//! pandas 1.5 to 3.
//!
//! `read` turns the internals in a pickle into typed [`Column`]s. From those, `lower` writes Python
//! values, `recipes` says how to make the object again, and `arrow` gives Arrow arrays.

mod arrow;
mod by_arrow;
mod column;
mod labels;
mod lower;
mod metadata;
pub(in crate::python) mod period;
mod read;
mod recipes;
mod scalars;

pub use self::by_arrow::FrameParts;
pub(super) use self::column::Column;
pub(super) use self::read::Reader;
pub(crate) use self::scalars::is_na;
use super::table::{Source, write_list};
use super::{Entry, Form};
use crate::python::lowered::Lowering;
use crate::python::reduction::Reduction;
use crate::python::{Data, Lowered, Name, Recipe, Recipes};

/// pandas 3 names its classes by their public modules, and earlier versions by those that define them.
const ARRAYS: &str = "pandas.arrays pandas.core.arrays.integer pandas.core.arrays.floating \
    pandas.core.arrays.boolean pandas.core.arrays.string_arrow pandas.core.arrays.arrow.array \
    pandas.core.arrays.sparse.array";

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("pandas pandas._libs.missing", "NA").allowed_as(Form::Named),
    Entry::new("pandas._libs.tslibs.timestamps", "_unpickle_timestamp")
        .allowed_as(Form::Function).read_by(scalars::timestamp),
    Entry::new("pandas._libs.tslibs.timedeltas", "_timedelta_unpickle")
        .allowed_as(Form::Function).read_by(scalars::timedelta),
    Entry::new("pandas._libs.tslibs.nattype", "_nat_unpickle __nat_unpickle")
        .allowed_as(Form::Function).read_by(scalars::nat),
    Entry::new("pandas pandas._libs.interval", "Interval")
        .allowed_as(Form::Function).read_by(scalars::interval),
    Entry::new("pandas pandas._libs.tslibs.period", "Period")
        .allowed_as(Form::Function).read_by(scalars::period),
    Entry::new("pandas._libs.tslibs.offsets", "YearEnd QuarterEnd MonthEnd Week BusinessDay Day Hour Minute \
        Second Milli Micro Nano").allowed_as(Form::Function),
    Entry::new("pandas._libs.tslibs.timestamps", "Timestamp").read_by(scalars::timestamp),
    Entry::new("pandas._libs.tslibs.timedeltas", "Timedelta").read_by(scalars::timedelta),
    Entry::new("pandas pandas.core.frame", "DataFrame").read_by(table),
    Entry::new("pandas pandas.core.series", "Series").read_by(table),
    Entry::new("pandas.core.indexes.base", "_new_Index").read_by(index),
    Entry::new("pandas.core.indexes.datetimes", "_new_DatetimeIndex").read_by(index),
    Entry::new("pandas.core.indexes.timedeltas", "_new_TimedeltaIndex").read_by(index),
    Entry::new("pandas.core.indexes.interval", "_new_IntervalIndex").read_by(index),
    Entry::new("pandas._libs.arrays", "__pyx_unpickle_NDArrayBacked").read_by(array),
    Entry::new("pandas._libs.interval", "__pyx_unpickle_IntervalMixin").read_by(array),
    Entry::new(ARRAYS, "IntegerArray FloatingArray BooleanArray ArrowStringArray \
        ArrowStringArrayNumpySemantics ArrowExtensionArray SparseArray").read_by(array),
];

/// A DataFrame or a Series.
fn table<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let value = call.object.value();
    let lower = |out: &mut Lowering<'_, '_>| Reader::new(out.meter, None).table(value)?.lower(out);
    Lowered::of(value, Name::new("pandas", call.name()), lower).map(Data::from)
}

/// The name of the class that is the first argument of a call.
fn class_argument<'g>(call: &Reduction<'g>) -> Option<&'g str> {
    Some(call.object.args().get(0)?.as_global()?.name())
}

fn index<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let (value, is_multi) = (call.object.value(), class_argument(call)? == "MultiIndex");
    let lower = |out: &mut Lowering<'_, '_>| {
        let index = Reader::new(out.meter, None).index(value)?;
        let sources = index.lower(out)?;
        let loose = index.loose(&sources);
        out.has_label = !is_multi && index.levels.iter().any(|(name, _)| !name.is_none());
        Some(Recipes {
            exact: index.recipe(&sources, out)?,
            loose,
        })
    };
    let class = Name::new("pandas", if is_multi { "MultiIndex" } else { "Index" });
    Lowered::of(value, class, lower).map(Data::from)
}

/// A Categorical or another extension array.
fn array<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let value = call.object.value();
    let (class, constructor) = match class_argument(call) {
        Some("Categorical") => (Name::new("pandas", "Categorical"), "pandas:Categorical"),
        _ => (
            Name::new("pandas.api.extensions", "ExtensionArray"),
            "pandas:array",
        ),
    };
    let lower = |out: &mut Lowering<'_, '_>| {
        let column = Reader::new(out.meter, None).column(value)?;
        write_list(out, column.len(), column.encoder()?)?;
        let source = Source::default();
        let series = Recipe::call(
            "pandas:Series",
            [column.loose(&source), Recipe::None, source.safe_dtype()],
        );
        Some(Recipes {
            exact: column.extension_array(&source, out)?,
            loose: Recipe::call(constructor, [series]),
        })
    };
    Lowered::of(value, class, lower).map(Data::from)
}
