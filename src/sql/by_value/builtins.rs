//! What DataFusion's own functions do with the values that they are given.

use std::sync::LazyLock;

use datafusion::execution::SessionStateDefaults;
use foldhash::HashSet;

use super::tags::Tags;
use crate::error::Result;

pub(super) enum Effect {
    /// The function only moves values, and its result has these tags.
    Moves(Tags),
    /// It does not look at the values, or it is the embedder's and is given their fields.
    Harmless,
    /// It casts its first argument.
    Casts,
    /// It compares, hashes or reads the values. Any function that is not known to do less counts.
    Reads,
}

/// What the function of this name does, given the tags of its arguments.
pub(super) fn effect(name: &str, args: &[Tags]) -> Result<Effect> {
    let arg = |index: usize| args.get(index).cloned().unwrap_or(Tags::Null);
    let all = || args.iter().cloned();
    let entry = || arg(0).child(0);
    Ok(Effect::Moves(match name {
        "coalesce" | "nvl" | "array_concat" => Tags::common(all())?,
        "nvl2" => Tags::common(all().skip(1))?,
        "lag" | "lead" => Tags::common([arg(0), arg(2)])?,
        "any_value" | "first_value" | "last_value" | "nth_value" | "array_compact"
        | "array_filter" | "array_pop_back" | "array_pop_front" | "array_reverse"
        | "array_slice" | "map_entries" => arg(0),

        "make_array" => Tags::common(all())?.in_list(),
        "array_agg" | "array_repeat" => arg(0).in_list(),
        "array_transform" => arg(1).in_list(),
        "array_append" => Tags::common([arg(0), arg(1).in_list()])?,
        "array_prepend" => Tags::common([arg(0).in_list(), arg(1)])?,
        "array_resize" => Tags::common([arg(0), arg(2).in_list()])?,
        "array_any_value" | "array_element" | "array_first" => arg(0).child(0),
        "flatten" => match arg(0).child(0) {
            inner @ Tags::List(_) => inner,
            _ => arg(0),
        },

        "struct" => Tags::Struct(all().collect()),
        "named_struct" => Tags::Struct(all().skip(1).step_by(2).collect()),
        "arrays_zip" => Tags::Struct(all().map(|list| list.child(0)).collect()).in_list(),
        "map" if arg(0).encoding().is_none() => {
            Tags::Struct(vec![Tags::Plain, arg(1).child(0)]).in_list()
        }
        "map_keys" => entry().child(0).in_list(),
        "map_values" => entry().child(1).in_list(),
        "map_extract" if arg(1).encoding().is_none() => entry().child(1).in_list(),

        // The first three keep the fields of what they move.
        "get_field" | "union_extract" | "with_metadata" | "array_any_match" | "array_dims"
        | "array_length" | "array_ndims" | "arrow_field" | "arrow_metadata" | "arrow_typeof"
        | "cardinality" | "count" | "empty" | "union_tag" => return Ok(Effect::Harmless),
        // These ask for the size of the stored form in so many words.
        "bit_length" | "octet_length" => return Ok(Effect::Harmless),
        "arrow_cast" | "arrow_try_cast" | "cast_to_type" | "try_cast_to_type" => {
            return Ok(Effect::Casts);
        }
        _ if is_builtin(name) => return Ok(Effect::Reads),
        _ => return Ok(Effect::Harmless),
    }))
}

/// Whether a function compares or hashes its arguments as wholes.
pub(super) fn compares(name: &str) -> bool {
    matches!(
        name,
        "min" | "max" | "least" | "greatest" | "nullif" | "approx_distinct"
    )
}

/// Whether a function sorts its values, or gives the greatest or the least of them.
pub(super) fn ranks(name: &str) -> bool {
    matches!(
        name,
        "min" | "max" | "least" | "greatest" | "array_min" | "array_max" | "array_sort"
    )
}

/// Whether a function is known to treat a timestamp as an instant, which is the same in every zone.
/// `timezone` is `AT TIME ZONE`.
pub(super) fn takes_instants(name: &str) -> bool {
    ranks(name)
        || name.starts_with("array_")
        || matches!(
            name,
            "nullif" | "approx_distinct" | "timezone" | "to_unixtime"
        )
}

/// Whether a call counts days as in UTC, whatever the zone of its timestamp.
pub(super) fn counts_in_utc(name: &str, arguments: usize) -> bool {
    name.starts_with("to_timestamp") || (name == "date_bin" && arguments == 2)
}

fn is_builtin(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let scalar = SessionStateDefaults::default_scalar_functions();
        let higher_order = SessionStateDefaults::default_higher_order_functions();
        let aggregate = SessionStateDefaults::default_aggregate_functions();
        let window = SessionStateDefaults::default_window_functions();
        (scalar.iter().map(|function| function.name()))
            .chain(higher_order.iter().map(|function| function.name()))
            .chain(aggregate.iter().map(|function| function.name()))
            .chain(window.iter().map(|function| function.name()))
            .map(str::to_owned)
            .collect()
    });
    NAMES.contains(name)
}
