//! pandas' scalars.

use super::period::Frequency;
use super::read::closed_side;
use super::recipes;
use crate::pickle::{Collection, Global, Items, Value};
use crate::python::lowered::Lowering;
use crate::python::reduction::Reduction;
use crate::python::types::datetime::optional_zone;
use crate::python::{Data, DateTime, Leaf, Lowered, Missing, Name, Recipe, Recipes, TimeDelta};

/// `Period(None, frequency, ordinal)`, whose data is its text.
pub(super) fn period<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [text, frequency, ordinal] = call.plain_args()?.exactly()?;
    let lower = |out: &mut Lowering<'_, '_>| {
        let frequency = Frequency::of_offset(frequency).filter(|_| text.is_none())?;
        out.w.str(&frequency.text(ordinal.as_i64()?)?);
        Some(Recipes {
            exact: Recipe::call(
                "pandas:Period",
                [
                    Recipe::None,
                    frequency.offset(),
                    frequency.ordinal_hole().into(),
                ],
            ),
            loose: Recipe::call("pandas:Period", [Recipe::VALUE]),
        })
    };
    Lowered::of(call.object.value(), Name::new("pandas", "Period"), lower).map(Data::from)
}

/// `Interval(left, right, closed)`, whose data is a dict of those.
pub(super) fn interval<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let parts @ [_, _, closed] = call.plain_args()?.exactly()?;
    let lower = |out: &mut Lowering<'_, '_>| {
        closed_side(closed).filter(|_| {
            parts
                .iter()
                .all(|part| matches!(part.data(), Data::Leaf(_)))
        })?;
        out.w.begin(Collection::Dict);
        for (key, part) in recipes::INTERVAL.into_iter().zip(parts) {
            out.w.str(key);
            out.copy(part)?;
        }
        out.w.end(Collection::Dict);
        Some(Recipes::only(recipes::interval()))
    };
    Lowered::of(call.object.value(), Name::new("pandas", "Interval"), lower).map(Data::from)
}

pub(super) fn nat<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    call.plain_args()
        .map(|_| Leaf::Missing(Missing::NaT).into())
}

/// `_timedelta_unpickle(count, unit)`, or `Timedelta(count)` before pandas 2.
pub(super) fn timedelta<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let ([count], unit) = call.plain_args()?.split()?;
    if unit.is_empty() != (call.name() == "Timedelta") {
        return None;
    }
    Some(Leaf::TimeDelta(TimeDelta::from_nanos(nanos(count, unit)?)?).into())
}

/// Whether a global is `pandas.NA`.
#[inline]
pub(crate) fn is_na(global: Global<'_>) -> bool {
    matches!(global.parts(), ("pandas" | "pandas._libs.missing", "NA"))
}

/// `(count, frequency, zone[, unit])`, where the count is from the epoch in UTC.
pub(super) fn timestamp<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let ([count, _frequency, zone], unit) = call.plain_args()?.split()?;
    let nanos = nanos(count, unit)?;
    let moment = match optional_zone(zone)? {
        Some(zone) => {
            let moment = DateTime::from_nanos_since_epoch(nanos, Some(zone.zone));
            match zone.pinned {
                Some(offset) if moment.and_then(|moment| moment.utc_offset()) != Some(offset) => {
                    DateTime::at_offset(nanos, Some(zone.zone), offset)
                }
                _ => moment,
            }
        }
        None => DateTime::from_nanos_since_epoch(nanos, None),
    };
    Some(Leaf::DateTime(moment?).into())
}

/// The unit is one of numpy's codes. Before pandas 2 there was none, and all was in nanoseconds.
fn nanos(count: Value<'_>, unit: Items<'_>) -> Option<i128> {
    let code = if unit.is_empty() {
        10
    } else {
        unit.exactly::<1>()?[0].as_i64()?
    };
    let per_unit = match code {
        7 => 1_000_000_000,
        8 => 1_000_000,
        9 => 1_000,
        10 => 1,
        _ => return None,
    };
    Some(i128::from(count.as_i64().filter(|&count| count != i64::MIN)?) * per_unit)
}
