//! How pandas' objects are made from their data, by constructors that pandas 1.5 to 3 all have.

use super::column::{Column, Index, Labels, NAT, Table, Times, code_at};
use crate::pickle::Value;
use crate::python::lowered::Lowering;
use crate::python::recipe::Hole;
use crate::python::reduction::Reduction;
use crate::python::types::pyarrow::{Types, symbol_of};
use crate::python::types::table::{Source, ndarray};
use crate::python::{Name, Recipe, Recipes, TimeZone};
use crate::tensor::DType;

/// The offsets whose pickle is a call with their settings.
const OFFSETS: &str = "Nano Micro Milli Second Minute Hour Day Week WeekOfMonth LastWeekOfMonth MonthBegin \
    MonthEnd SemiMonthBegin SemiMonthEnd QuarterBegin QuarterEnd HalfYearBegin HalfYearEnd YearBegin YearEnd \
    BusinessDay BusinessHour BusinessMonthBegin BusinessMonthEnd BQuarterBegin BQuarterEnd BHalfYearBegin \
    BHalfYearEnd BYearBegin BYearEnd CustomBusinessDay CustomBusinessHour CustomBusinessMonthBegin \
    CustomBusinessMonthEnd Easter FY5253 FY5253Quarter";

/// The keywords of `DateOffset`.
const OFFSET_KEYWORDS: &str = "n normalize years months weeks days hours minutes seconds milliseconds \
    microseconds nanoseconds year month day weekday hour minute second microsecond nanosecond";

fn pandas<const N: usize>(function: &str, args: [Recipe; N]) -> Recipe {
    Recipe::call(format!("pandas:{function}"), args)
}

/// The keys in the data of an interval.
pub(super) const INTERVAL: [&str; 3] = ["left", "right", "closed"];

pub(super) fn interval() -> Recipe {
    pandas("Interval", INTERVAL.map(|key| Recipe::VALUE.under(key)))
}

impl Table<'_> {
    /// `levels` has the key of each level of the index, or nothing for the default one. `labels` makes those of a frame.
    pub(super) fn recipes(
        &self,
        levels: &[String],
        sources: &[Source],
        labels: Option<Recipe>,
        out: &mut Lowering<'_, '_>,
    ) -> Option<Recipes> {
        let level_sources = Vec::from_iter(levels.iter().map(|name| Source::column(name)));
        let index = match levels {
            [] => None,
            _ => Some(self.index.recipe(&level_sources, out)?),
        };
        if let Labels::Series(name) = self.labels {
            out.has_label = !name.is_none();
            let (column, source) = (&self.columns[0], &sources[0]);
            let values = column.array(source, out)?;
            let exact = pandas(
                "Series",
                [
                    values,
                    index.unwrap_or(Recipe::None),
                    column.dtype(),
                    out.literal(name)?,
                ],
            );
            let index = match levels {
                [] => Recipe::None,
                _ => self.index.loose(&level_sources),
            };
            let values = column.loose(source);
            return Some(Recipes {
                exact,
                loose: pandas("Series", [values, index, source.safe_dtype()]),
            });
        }
        // The axes come last, as the constructor would align on them and cannot take a label twice.
        let mut columns = Vec::new();
        for ((column, source), position) in self.columns.iter().zip(sources).zip(0..) {
            let series = pandas(
                "Series",
                [column.array(source, out)?, Recipe::None, column.dtype()],
            );
            columns.push((Recipe::Int(position), series));
        }
        let with_axis = |frame, labels, axis| {
            pandas("DataFrame.set_axis", [frame, labels]).with("axis", Recipe::Int(axis))
        };
        let mut frame = pandas(
            "DataFrame",
            [
                Recipe::Dict(columns),
                pandas("RangeIndex", [Hole::Len.into()]),
            ],
        );
        if let Some(index) = index {
            frame = pandas("DataFrame.set_axis", [frame, index]);
        }
        Some(Recipes {
            exact: with_axis(frame, labels?, 1),
            loose: pandas(
                "DataFrame",
                [
                    Recipe::VALUE,
                    Recipe::None,
                    Recipe::None,
                    Source::default().safe_dtype(),
                ],
            ),
        })
    }
}

impl Index<'_> {
    /// An index of the values at `sources`, which is named by their keys.
    pub(super) fn loose(&self, sources: &[Source]) -> Recipe {
        let mut arrays =
            Vec::from_iter(self.levels.iter().zip(sources).map(|((_, level), source)| {
                let name = source
                    .key()
                    .filter(|key| *key != "index")
                    .map_or(Recipe::None, Recipe::from);
                pandas(
                    "Index",
                    [
                        level.loose(source),
                        source.safe_dtype(),
                        Recipe::Bool(false),
                        name,
                        Recipe::Bool(false),
                    ],
                )
            }));
        match self.is_multi {
            true => pandas("MultiIndex.from_arrays", [Recipe::List(arrays)]),
            false => arrays.swap_remove(0),
        }
    }

    /// `sources` has one for each level.
    pub(super) fn recipe(&self, sources: &[Source], out: &mut Lowering<'_, '_>) -> Option<Recipe> {
        let (mut arrays, mut names) = (Vec::new(), Vec::new());
        for ((name, level), source) in self.levels.iter().zip(sources) {
            let name = out.literal(*name)?;
            names.push(name.clone());
            let values = match level {
                Column::Range { .. } => source.range(),
                // pandas takes the missing ones out before it infers the dtype, which could not hold them.
                Column::Level { codes, values }
                    if !values.holds_missing()
                        && (0..codes.len()).any(|row| code_at(codes, row).is_none()) =>
                {
                    arrays.push(source.map(Recipe::VALUE));
                    continue;
                }
                Column::Times(times) => times.with_frequency(source, out)?,
                _ => level.array(source, out)?,
            };
            let dtype = match level {
                Column::Range { .. } => "int64".into(),
                _ => level.dtype(),
            };
            arrays.push(pandas(
                "Index",
                [
                    values,
                    dtype,
                    Recipe::Bool(false),
                    name,
                    Recipe::Bool(false),
                ],
            ));
        }
        match self.is_multi {
            true => Some(pandas(
                "MultiIndex.from_arrays",
                [Recipe::List(arrays), Recipe::None, Recipe::List(names)],
            )),
            false => arrays.pop(),
        }
    }
}

impl Column<'_> {
    /// The list of the values at `source`. Intervals are made again, as pandas cannot hash their dicts.
    pub(super) fn loose(&self, source: &Source) -> Recipe {
        match self {
            Self::Intervals { .. } => source.map_or(Recipe::None, interval()),
            Self::Categorical { categories, .. } => categories.values().loose(source),
            Self::Level { values, .. } => values.loose(source),
            _ => source.map(Recipe::VALUE),
        }
    }

    fn holds_missing(&self) -> bool {
        match self {
            Self::Range { .. } => false,
            Self::Numbers(numbers) => numbers.dtype().is_float() || numbers.dtype().is_complex(),
            Self::Intervals { left, .. } => left.holds_missing(),
            _ => true,
        }
    }

    /// The `dtype` that keeps a Series or an Index from inferring another than its array's.
    fn dtype(&self) -> Recipe {
        match self {
            Self::Objects(_) => "object".into(),
            Self::Level { values, .. } => values.dtype(),
            _ => Recipe::None,
        }
    }

    /// The column as an extension array, which for numpy's dtypes wraps an ndarray.
    pub(super) fn extension_array(
        &self,
        source: &Source,
        out: &mut Lowering<'_, '_>,
    ) -> Option<Recipe> {
        match self {
            Self::Numbers(numbers) => Some(pandas(
                "array",
                [
                    self.array(source, out)?,
                    Recipe::Str(numbers.dtype().to_string()),
                ],
            )),
            Self::Objects(_) => Some(pandas("array", [self.array(source, out)?, self.dtype()])),
            Self::Times(times) => Some(pandas("array", [times.with_frequency(source, out)?])),
            _ => self.array(source, out),
        }
    }

    /// An ndarray or an extension array of the values at `source`.
    fn array(&self, source: &Source, out: &mut Lowering<'_, '_>) -> Option<Recipe> {
        let numbers = |dtype: &DType, missing: Option<Recipe>| {
            let item = match dtype {
                _ if dtype.is_integer() => Hole::Int,
                _ if dtype.is_float() => Hole::Number,
                _ => Hole::Value,
            };
            let list = match missing {
                Some(missing) => source.map_or(missing, item),
                None => source.map(item),
            };
            ndarray(list, &dtype.to_string())
        };
        Some(match self {
            Self::Range { .. } => numbers(&DType::Int64, None),
            Self::Numbers(values) => numbers(values.dtype(), None),
            Self::Masked { values, .. } => {
                let class = match values.dtype() {
                    DType::Bool => "pandas.arrays:BooleanArray",
                    dtype if dtype.is_float() => "pandas.arrays:FloatingArray",
                    _ => "pandas.arrays:IntegerArray",
                };
                let mask = ndarray(
                    source.map_or(Recipe::Bool(true), Recipe::Bool(false)),
                    "bool",
                );
                Recipe::call(class, [numbers(values.dtype(), Some(Recipe::Int(0))), mask])
            }
            // `numpy.array` would look into the objects for more axes.
            Self::Objects(_) => Recipe::call(
                "numpy:fromiter",
                [source.map(Recipe::VALUE), "object".into()],
            ),
            Self::Strings {
                storage,
                missing_is_nan,
                ..
            } => {
                let dtype = match missing_is_nan {
                    true => pandas("StringDtype", [(*storage).into(), Recipe::float(f64::NAN)]),
                    false => pandas("StringDtype", [(*storage).into()]),
                };
                pandas("array", [source.map(Recipe::VALUE), dtype])
            }
            Self::Times(times) => times.array(source)?,
            Self::Periods { frequency, .. } => {
                let ordinals = ndarray(
                    source.map_or(Recipe::Int(NAT), frequency.ordinal_hole()),
                    "int64",
                );
                Recipe::call(
                    "pandas.arrays:PeriodArray",
                    [ordinals, pandas("PeriodDtype", [frequency.offset()])],
                )
            }
            Self::Intervals {
                left,
                right,
                closed,
            } => {
                let args = [
                    left.array(&source.field("left"), out)?,
                    right.array(&source.field("right"), out)?,
                    (*closed).into(),
                ];
                Recipe::call("pandas.arrays:IntervalArray.from_arrays", args)
            }
            Self::Categorical {
                categories,
                is_ordered,
                ..
            } => {
                let constant = out.constant(|out| categories.lower(out).map(drop))?;
                let index = categories
                    .recipe(&[Source::default()], out)?
                    .given(constant.clone());
                let codes = ndarray(source.codes(constant, Some(-1)), "int64");
                pandas(
                    "Categorical.from_codes",
                    [codes, index, Recipe::Bool(*is_ordered)],
                )
            }
            Self::Level { values, .. } => values.array(source, out)?,
            Self::Sparse {
                values,
                fill_value,
                kind,
                ..
            } => {
                let dense =
                    Recipe::call("pandas.arrays:SparseArray", [numbers(values.dtype(), None)]);
                dense
                    .with("fill_value", out.literal(*fill_value)?)
                    .with("kind", (*kind).into())
            }
            Self::Arrow(column) => Recipe::call(
                "pandas.arrays:ArrowExtensionArray",
                [column.recipe(source, Types::default(), out)?],
            ),
        })
    }
}

impl Times<'_> {
    /// The name of numpy's dtype.
    pub(super) fn dtype_name(&self) -> String {
        let kind = if self.is_duration {
            "timedelta64"
        } else {
            "datetime64"
        };
        format!("{kind}[{}]", symbol_of(self.unit))
    }

    fn array(&self, source: &Source) -> Option<Recipe> {
        let unit = symbol_of(self.unit);
        let ticks = ndarray(
            source.map_or(Recipe::Int(NAT), Hole::Ticks(unit.to_owned())),
            &self.dtype_name(),
        );
        let Some((zone, tzinfo)) = self.zone else {
            return Some(ticks);
        };
        let in_utc = pandas(
            "DatetimeIndex.tz_localize",
            [pandas("DatetimeIndex", [ticks]), "UTC".into()],
        );
        Some(pandas(
            "DatetimeIndex.tz_convert",
            [in_utc, self::zone(zone, tzinfo)?],
        ))
    }

    fn with_frequency(&self, source: &Source, out: &mut Lowering<'_, '_>) -> Option<Recipe> {
        let class = if self.is_duration {
            "TimedeltaIndex"
        } else {
            "DatetimeIndex"
        };
        match self.frequency {
            Some(frequency) => {
                Some(pandas(class, [self.array(source)?]).with("freq", offset(frequency, out)?))
            }
            None => self.array(source),
        }
    }
}

/// A zone that pandas takes for the same as `tzinfo`.
fn zone(zone: TimeZone<'_>, tzinfo: Value<'_>) -> Option<Recipe> {
    let class = Name::of(Reduction::of(tzinfo.as_object()?).callable)?;
    Some(match (class.module().split('.').next()?, zone) {
        // By its name alone, a zone is pytz's before pandas 3, which does without pytz.
        ("pytz", TimeZone::Named(name)) => name.into(),
        (
            "pytz",
            TimeZone::Fixed {
                seconds: seconds @ (..=-1 | 1..),
                ..
            },
        ) => Recipe::call("pytz:FixedOffset", [Recipe::Int((seconds / 60).into())]),
        ("dateutil", TimeZone::Named(name)) => Recipe::Str(format!("dateutil/{name}")),
        ("dateutil", TimeZone::Fixed { seconds, label }) if class.name() == "tzoffset" => {
            Recipe::call(
                "dateutil.tz:tzoffset",
                [
                    label.map_or(Recipe::None, Recipe::from),
                    Recipe::Int(seconds.into()),
                ],
            )
        }
        _ => Recipe::zone(zone),
    })
}

/// A `DateOffset`.
pub(super) fn offset(value: Value<'_>, out: &mut Lowering<'_, '_>) -> Option<Recipe> {
    let call = Reduction::of(value.as_object()?);
    let (
        "pandas" | "pandas.offsets" | "pandas.tseries.offsets" | "pandas._libs.tslibs.offsets",
        class,
    ) = call.callable.as_global()?.parts()
    else {
        return None;
    };
    if class != "DateOffset" {
        let class = OFFSETS.split(' ').find(|known| *known == class)?;
        let args = call
            .plain_args()?
            .iter()
            .map(|arg| out.literal(arg))
            .collect::<Option<Vec<_>>>()?;
        return Some(Recipe::call(
            format!("pandas._libs.tslibs.offsets:{class}"),
            args,
        ));
    }
    let mut offset = pandas("DateOffset", []);
    for (key, setting) in call
        .object
        .state()?
        .as_dict()
        .filter(|state| call.is_bare() && state.len() <= 32)?
    {
        // The private attributes follow from the others.
        if !key.as_str()?.starts_with('_') {
            offset = offset.with(
                OFFSET_KEYWORDS.split(' ').find(|known| key.is_str(known))?,
                out.literal(setting)?,
            );
        }
    }
    Some(offset)
}
