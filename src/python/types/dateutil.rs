//! dateutil's named zones.
//!
//! Their pickles hold the zone's transitions, and dateutil's offsets are not always those of the IANA
//! database: version 2 knows no daylight saving after 2037, and reads a skipped time the other way.
//! So the offset of a time comes from the pickle.

use crate::pickle::{Items, Value};
use crate::python::reduction::Reduction;
use crate::python::temporal::is_known_zone;

/// What the pickle of a `tzfile` holds.
enum Rules<'g> {
    /// dateutil 2: its attributes.
    Attributes(Value<'g>),
    /// dateutil 4: `(types, transitions, offsets, ..)`.
    Tables(Value<'g>),
    /// A zone of the database that dateutil bundles has only its name.
    None,
}

/// The key or file name of a `tzfile`, and its rules.
fn tzfile(tzinfo: Value<'_>) -> Option<(&str, Rules<'_>)> {
    let call = Reduction::of(tzinfo.as_object()?);
    let args = call.args.as_tuple()?;
    let (name, rules) = match call.callable.as_global()?.parts() {
        ("dateutil.tz.tz" | "dateutil.tz" | "dateutil.tz._tzfile", "tzfile") => (
            args.exactly::<2>()?[1],
            Rules::Attributes(call.object.state()?),
        ),
        ("dateutil.tz._tzfile", "_unpickle") => {
            let [_, key, file, tables] = call.plain_args()?.exactly()?;
            (
                if key.is_none() { file } else { key },
                Rules::Tables(tables),
            )
        }
        ("dateutil.zoneinfo", "gettz") => (call.plain_args()?.exactly::<1>()?[0], Rules::None),
        _ => return None,
    };
    Some((name.as_str().filter(|name| name.len() <= 512)?, rules))
}

/// The IANA name of a `tzfile`, if its key or its path tells one.
pub(super) fn zone_name(tzinfo: Value<'_>) -> Option<&str> {
    let (name, _) = tzfile(tzinfo)?;
    let name = name.rsplit_once("zoneinfo/").map_or(name, |(_, name)| name);
    is_known_zone(name).then_some(name)
}

/// The seconds east of UTC that `tzinfo` gives a wall clock of `local` seconds from 1970. `None`
/// if it is no `tzfile`, or leaves that time to the usual rules.
pub(super) fn offset(tzinfo: Value<'_>, local: i64, fold: bool) -> Option<i32> {
    let offset = match tzfile(tzinfo)?.1 {
        Rules::Attributes(state) => by_attributes(state, local, fold),
        Rules::Tables(tables) => by_tables(tables.as_tuple()?, local, fold),
        Rules::None => None,
    };
    offset?.try_into().ok()
}

/// How many of `len` ascending times are at or before `local`.
fn count_until(len: usize, local: i64, time: impl Fn(usize) -> Option<i64>) -> Option<usize> {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        match time(middle)? <= local {
            true => low = middle + 1,
            false => high = middle,
        }
    }
    Some(low)
}

fn by_attributes(state: Value<'_>, local: i64, fold: bool) -> Option<i64> {
    let small = |dict: Value<'_>| dict.as_dict().is_some_and(|dict| dict.len() <= 16);
    let state = state.as_dict().filter(|_| small(state))?;
    let (times, types) = (
        state.get("_trans_list")?.as_sequence()?,
        state.get("_trans_idx")?.as_sequence()?,
    );
    // The offset once `passed` transitions are over.
    let after = |passed: usize| {
        let info = match passed {
            _ if passed >= times.len() => state.get("_ttinfo_std"),
            0 => state.get("_ttinfo_before"),
            _ => types.get(passed - 1),
        };
        info?
            .as_object()?
            .state()
            .filter(|info| small(*info))?
            .as_dict()?
            .get("offset")?
            .as_i64()
    };
    let time = |index| times.get(index)?.as_i64();
    let passed = count_until(times.len(), local, time)?;
    let is_first_of_two = passed > 1 && !fold && {
        let repeated = after(passed - 1)?.checked_sub(after(passed)?)?;
        local < time(passed - 1)?.checked_add(repeated)?
    };
    after(passed - usize::from(is_first_of_two))
}

fn by_tables(tables: Items<'_>, local: i64, fold: bool) -> Option<i64> {
    let [types, times, offsets] = [0, 1, 2].map(|index| tables.get(index)?.as_sequence());
    let (types, times, offsets) = (types?, times?, offsets?);
    let after = |passed: usize| {
        let kind = passed
            .checked_sub(1)
            .map_or(Some(0), |last| types.get(last)?.as_usize())?;
        offsets.get(kind)?.as_i64()
    };
    // As PEP 495 has it, the first reading lasts until both clocks have passed the transition.
    let time = |index| {
        let (before, after) = (after(index)?, after(index + 1)?);
        times.get(index)?.as_i64()?.checked_add(if fold {
            before.min(after)
        } else {
            before.max(after)
        })
    };
    after(count_until(times.len(), local, time).filter(|passed| (1..times.len()).contains(passed))?)
}
