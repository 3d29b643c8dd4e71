//! Instances: by their attributes, by position, or as the builtin that they derive from.

use serde::de::{Unexpected, Visitor};

use super::compound::Key;
use super::context::Request;
use super::hint::{Hint, Names};
use super::part::Part;
use crate::error::{Error, Result};
use crate::pickle::{Construction, Entries, Items, Kind, Value};
use crate::python::{CLASS, Instance};
use crate::tensor::Scalar;

const LIBRARIES: [&str; 10] = [
    "builtins",
    "collections",
    "copyreg",
    "datetime",
    "decimal",
    "fractions",
    "numpy",
    "pandas",
    "pathlib",
    "uuid",
];

impl<'de, 'g, V: Visitor<'de>> Request<'_, 'de, 'g, V> {
    pub(super) fn instance(self, value: Value<'g>, instance: &Instance<'g>) -> Result<V::Value> {
        let entries = instance.items().and_then(|items| items.as_dict());
        match self.hint {
            Hint::Struct(_, fields)
                if let Some(entries) = entries.filter(|_| !fields.contains(&"__items__")) =>
            {
                self.dict_subclass(instance, entries, fields)
            }
            Hint::Struct(_, fields)
                if let Some(values) = by_position(value, instance)
                    && !instance.fields().any(|(name, _)| fields.contains(&name)) =>
            {
                self.seq(values.iter())
            }
            Hint::Map | Hint::Seq(_) if let Some(entries) = entries => self.mapping(entries),
            Hint::Map if instance.derives_from_builtin("dict") => self.record([]),
            Hint::Any | Hint::Map | Hint::Struct(..) => self.by_name(instance),
            Hint::Seq(_) if let Some(range) = instance.as_range() => self.range(range),
            Hint::Seq(len) if let Some(items) = elements(value, instance, len) => {
                self.seq(items.iter())
            }
            // Nothing tells an empty instance of an imported subclass of `list` from any other.
            Hint::Seq(_)
                if instance.fields().len() == 0 || instance.derives_from_builtin("list") =>
            {
                self.seq(std::iter::empty::<Value<'g>>())
            }
            Hint::Unit if instance.fields().len() == 0 => self.visitor.visit_unit(),
            hint => match only_arg(instance).filter(|arg| stands_for_instance(*arg, hint)) {
                Some(arg) => self.inner_value(arg),
                None => Err(unexpected(instance, &self.visitor)),
            },
        }
    }

    fn by_name(self, instance: &Instance<'g>) -> Result<V::Value> {
        let fields = instance.fields().map(|(name, v)| (Key::Attribute(name), v));
        if !self.hint.wants_class() {
            return self.map(fields);
        }
        let class = std::iter::once((Key::Attribute(CLASS), Part::Text(instance.class())));
        self.map(class.chain(fields.map(|(name, value)| (name, Part::Value(value)))))
    }

    /// The entries, then the attributes that the struct wants and that no entry gives.
    fn dict_subclass(
        self,
        instance: &Instance<'g>,
        entries: Entries<'g>,
        fields: Names,
    ) -> Result<V::Value> {
        self.cx.walk.budget.spend_values(entries.len())?;
        let named = (entries.iter()).filter_map(|(key, v)| Some((key.as_str()?, Part::Value(v))));
        let wanted = fields.iter().filter(|name| entries.get(name).is_none());
        let attributes = wanted.filter_map(|&name| match name {
            CLASS => Some((name, Part::Text(instance.class()))),
            _ => Some((name, Part::Value(instance.get(name)?))),
        });
        self.record(named.chain(attributes))
    }

    fn range(self, (start, stop, step): (i64, i64, i64)) -> Result<V::Value> {
        let [start, stop, step] = [start, stop, step].map(i128::from);
        let len = ((stop - start + step - step.signum()) / step).max(0);
        let len = usize::try_from(len).unwrap_or(usize::MAX);
        self.cx.walk.budget.spend_values(len)?;
        let nth = |index| Part::Scalar(Scalar::Int((start + index as i128 * step) as i64));
        self.seq((0..len).map(nth))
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
    let package = instance.class().module().split('.').next();
    package.is_some_and(|package| LIBRARIES.contains(&package))
}

/// Bytes are often a packed form, as for a subclass of `date`, and must not pass for text.
fn stands_for_instance(arg: Value<'_>, hint: Hint) -> bool {
    match hint {
        Hint::Str => arg.as_str().is_some() || arg.as_bytes().is_none(),
        Hint::Seq(_) => arg.as_bytes().is_some(),
        _ => hint.is_primitive(),
    }
}

/// The values of a named tuple or of a frozen dataclass with slots, whose class is imported.
fn by_position<'g>(value: Value<'g>, instance: &Instance<'g>) -> Option<Items<'g>> {
    let object = value.as_object()?;
    // The arguments of any other call, such as that of an exception, are not its fields.
    let helper = object.callable().as_global();
    let made_by_new = object.construction() == Construction::New
        || helper.is_some_and(|helper| helper.module() == "copyreg");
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
    if let Some(items) = contents.or(instance.as_named_tuple()) {
        return Some(items);
    }
    let arg = only_arg(instance);
    if len != Some(1) && arg.is_some_and(|arg| arg.as_bytes().is_some()) {
        return None;
    }
    // `C((1, 2))` is a subclass of `tuple`, or a named tuple with one field.
    let items = arg.and_then(set_or_sequence);
    let items = items.filter(|items| len != Some(1) || items.len() == 1);
    items.or_else(|| by_position(value, instance))
}

fn set_or_sequence(value: Value<'_>) -> Option<Items<'_>> {
    match value.kind() {
        Kind::Set(items) | Kind::FrozenSet(items) => Some(items),
        _ => value.as_sequence(),
    }
}
