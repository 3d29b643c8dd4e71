//! What the pickle of an array says, and the array that is loaded does not.

use arrow_pickle::pickle::{Items, Value};

/// A phrase for what loading leaves out of `array`, whose dtype has been checked and paid for.
pub(super) fn of_array(array: Value<'_>, is_masked: bool) -> Option<&'static str> {
    let args = array.as_object()?.args();
    let is_plain = |class: Value<'_>| class.as_global().is_some_and(|c| c.name() == "ndarray");
    if is_masked && !args.get(1).is_none_or(is_plain) {
        return Some("the class of its data");
    }
    of_dtype(array_state(array).map_or(args.get(1), |state| state.get(2))?)
}

/// The state of an array, which dill has as an argument.
pub(super) fn array_state(array: Value<'_>) -> Option<Items<'_>> {
    let object = array.as_object()?;
    match object.callable().as_global()?.name() {
        "_create_array" => object.args().get(2)?.as_sequence(),
        _ => state(array),
    }
}

/// The state is `(version, order, subarray, names, fields, size, alignment, flags, metadata)`.
fn of_dtype(dtype: Value<'_>) -> Option<&'static str> {
    let state = state(dtype)?;
    // The metadata of a time comes in a pair with its unit.
    let metadata = state.get(8).and_then(|last| first(last).or(Some(last)));
    if metadata
        .and_then(|m| m.as_dict())
        .is_some_and(|m| !m.is_empty())
    {
        return Some("the metadata of its dtype");
    }
    if let Some(element) = state.get(2).and_then(first) {
        return of_dtype(element);
    }
    let (names, fields) = (state.get(3)?.as_sequence()?, state.get(4)?.as_dict()?);
    let has_title = |field: Value<'_>| field.as_sequence().is_some_and(|parts| parts.len() > 2);
    if fields.len() != names.len() || fields.iter().any(|(_, field)| has_title(field)) {
        return Some("the titles of its fields");
    }
    fields.iter().find_map(|(_, field)| of_dtype(first(field)?))
}

fn state(value: Value<'_>) -> Option<Items<'_>> {
    value.as_object()?.state()?.as_sequence()
}

fn first(tuple: Value<'_>) -> Option<Value<'_>> {
    tuple.as_sequence()?.get(0)
}
