//! Instances: by their attributes, by position, or as the builtin that they derive from.

use serde::de::{Unexpected, Visitor};

use super::compound::{self, Attribute};
use super::context::{Context, Lender};
use super::hint::{Hint, Names};
use super::part::Part;
use super::value;
use crate::error::{Error, Result};
use crate::pickle::{Construction, Entries, Items, Value};
use crate::python::{CLASS, Instance};

pub(super) fn read<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    value: Value<'g>,
    instance: &Instance<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let entries = || instance.items().and_then(|items| items.as_dict());
    match hint {
        Hint::Any => by_name(cx, instance, hint, visitor),
        Hint::Struct(_, fields)
            if let Some(entries) = entries().filter(|_| !fields.contains(&"__items__")) =>
        {
            dict_subclass(cx, instance, entries, fields, visitor)
        }
        Hint::Struct(_, fields) => match by_position(value, instance) {
            Some(values) if !instance.fields().any(|(name, _)| fields.contains(&name)) => {
                compound::seq(cx, values.iter(), visitor)
            }
            _ => by_name(cx, instance, hint, visitor),
        },
        Hint::Map | Hint::Seq(_) if let Some(entries) = entries() => {
            value::mapping(cx, entries, hint, visitor)
        }
        Hint::Map if instance.derives_from_builtin("dict") => {
            compound::record(cx, std::iter::empty(), visitor)
        }
        Hint::Map => by_name(cx, instance, hint, visitor),
        Hint::Seq(_) if let Some(range) = instance.as_range() => self::range(cx, range, visitor),
        Hint::Seq(len) if let Some(items) = elements(value, instance, len) => {
            compound::seq(cx, items.iter(), visitor)
        }
        // Nothing tells an empty instance of an imported subclass of `list` from any other.
        Hint::Seq(_) if instance.fields().len() == 0 || instance.derives_from_builtin("list") => {
            compound::seq(cx, std::iter::empty::<Value<'g>>(), visitor)
        }
        Hint::Unit if instance.fields().len() == 0 => visitor.visit_unit(),
        _ => match only_arg(instance).filter(|arg| stands_for_instance(*arg, hint)) {
            Some(arg) => cx.nested(|cx| cx.value(arg).read(hint, visitor)),
            None => Err(unexpected(instance, &visitor)),
        },
    }
}

#[cold]
fn unexpected(instance: &Instance<'_>, expected: &dyn serde::de::Expected) -> Error {
    let found = format!("an instance of {}", instance.class());
    serde::de::Error::invalid_type(Unexpected::Other(&found), expected)
}

/// The value of an imported enum, or of a subclass of `int`, `float`, `str` or `bytes`.
pub(super) fn only_arg<'g>(instance: &Instance<'g>) -> Option<Value<'g>> {
    let [arg] = instance.args()?.as_tuple()?.exactly()?;
    let whole = instance.state().is_none() && instance.items().is_none();
    (whole && !is_library_call(instance)).then_some(arg)
}

/// Whether the call is known not to wrap its argument, as `timedelta(5)` and `KeyError(5)` do not.
fn is_library_call(instance: &Instance<'_>) -> bool {
    let module = instance.class().module();
    matches!(
        module
            .split_once('.')
            .map_or(module, |(package, _)| package),
        "builtins"
            | "collections"
            | "copyreg"
            | "datetime"
            | "decimal"
            | "fractions"
            | "numpy"
            | "pandas"
            | "pathlib"
            | "uuid"
    )
}

/// Bytes are often a packed form, as for a subclass of `date`, and must not pass for text.
fn stands_for_instance(arg: Value<'_>, hint: Hint) -> bool {
    match hint {
        Hint::Str => arg.as_str().is_some() || arg.as_bytes().is_none(),
        Hint::Seq(_) => arg.as_bytes().is_some(),
        _ => hint.is_primitive(),
    }
}

/// Whether the type has a place for the name of the class.
pub(super) fn wants_class(hint: Hint) -> bool {
    match hint {
        Hint::Struct(_, fields) => fields.contains(&CLASS),
        _ => hint == Hint::Any,
    }
}

fn by_name<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    instance: &Instance<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let fields = instance
        .fields()
        .map(|(name, value)| (Attribute(name), value));
    if !wants_class(hint) {
        return compound::visit_map(cx, fields, visitor);
    }
    let class = std::iter::once((Attribute(CLASS), Part::Text(instance.class())));
    compound::visit_map(
        cx,
        class.chain(fields.map(|(name, value)| (name, Part::Value(value)))),
        visitor,
    )
}

/// The entries, then the attributes that the struct wants and that no entry gives.
fn dict_subclass<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    instance: &Instance<'g>,
    entries: Entries<'g>,
    fields: Names,
    visitor: V,
) -> Result<V::Value> {
    cx.walk.budget.spend_values(entries.len())?;
    let named = entries
        .iter()
        .filter_map(|(key, value)| Some((key.as_str()?, Part::Value(value))));
    let wanted = fields.iter().filter(|name| entries.get(name).is_none());
    let attributes = wanted.filter_map(|&name| match name {
        CLASS => Some((name, Part::Text(instance.class()))),
        _ => Some((name, Part::Value(instance.get(name)?))),
    });
    compound::record(cx, named.chain(attributes), visitor)
}

/// The values of a named tuple or of a frozen dataclass with slots, whose class is imported.
fn by_position<'g>(value: Value<'g>, instance: &Instance<'g>) -> Option<Items<'g>> {
    let object = value.as_object()?;
    // The arguments of any other call, such as that of an exception, are not its fields.
    let made_by_new = object.construction() == Construction::New
        || object
            .callable()
            .as_global()
            .is_some_and(|helper| helper.module() == "copyreg");
    match (instance.args(), instance.state()) {
        (Some(values), None) | (None, Some(values)) if made_by_new => values.as_sequence(),
        _ => None,
    }
}

/// What a subclass of `list`, `tuple` or `set` holds.
fn elements<'g>(
    value: Value<'g>,
    instance: &Instance<'g>,
    len: Option<usize>,
) -> Option<Items<'g>> {
    let contents = instance.items().and_then(|items| items.as_sequence());
    contents
        .or(instance.as_named_tuple())
        .or_else(|| match only_arg(instance) {
            Some(arg) if arg.as_bytes().is_some() && len != Some(1) => None,
            // `C((1, 2))` is a subclass of `tuple`, or a named tuple with one field.
            Some(arg)
                if let Some(items) =
                    set_or_sequence(arg).filter(|items| len != Some(1) || items.len() == 1) =>
            {
                Some(items)
            }
            _ => by_position(value, instance),
        })
}

fn set_or_sequence(value: Value<'_>) -> Option<Items<'_>> {
    match value.kind() {
        crate::pickle::Kind::Set(items) | crate::pickle::Kind::FrozenSet(items) => Some(items),
        _ => value.as_sequence(),
    }
}

fn range<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    (start, stop, step): (i64, i64, i64),
    visitor: V,
) -> Result<V::Value> {
    let [start, stop, step] = [start, stop, step].map(i128::from);
    let len = ((stop - start + step - step.signum()) / step).max(0);
    let len = usize::try_from(len).unwrap_or(usize::MAX);
    cx.walk.budget.spend_values(len)?;
    compound::seq(
        cx,
        (0..len).map(|index| Part::Int(start + index as i128 * step)),
        visitor,
    )
}
