//! How each name on the allowlist may be used.
//!
//! A name is not enough: `getattr`, `_load_from_bytes` and `ndarray` build data in the calls that
//! picklers write, and do anything at all in others. Nor is it enough to check direct calls, since
//! a function that is stored as a value can be called later, as a `defaultdict`'s factory or as an
//! attribute named `__setstate__`. So only what is harmless under any arguments may be a value.

use super::allowlist::form_of;
use super::definitions::is_definition;
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Construction, Kind, Object, Value};
use crate::python::class::as_getattr;
pub(super) use crate::python::types::Form;

impl Form {
    /// Whether the name may be stored as a value, where anything might call it.
    pub(super) fn may_be_held(self) -> bool {
        matches!(
            self,
            Self::Named | Self::Value | Self::Text | Self::Instance
        )
    }

    /// How many leading arguments are names that [`admits`](Self::admits) checks itself.
    pub(super) fn named_arguments(self) -> usize {
        match self {
            Self::Reconstructor | Self::DType | Self::ZoneData => 1,
            Self::TypedTensor => 2,
            Self::Array(classes) => classes,
            _ => 0,
        }
    }

    /// Whether a call goes on to call its first argument.
    pub(super) fn calls_first_argument(self) -> bool {
        matches!(self, Self::Reconstructor | Self::TypedTensor)
    }

    /// Whether `call`, and all that is then done to its result, is in this form.
    pub(super) fn admits(self, call: Object<'_>, budget: &mut Budget) -> Result<bool> {
        Ok(call.kwargs().is_none()
            && self.admits_arguments(call, budget)?
            && self.admits_changes(call, budget)?)
    }

    fn admits_arguments(self, call: Object<'_>, budget: &mut Budget) -> Result<bool> {
        let args = call.args();
        let is = |index, form| args.get(index).and_then(form_of) == Some(form);
        // A subclass is judged where it is imported or defined.
        let is_class = |index, form| is(index, form) || args.get(index).is_some_and(is_unlisted);
        let only = |test: fn(Value<'_>) -> bool| args.exactly().is_some_and(|[arg]| test(arg));
        Ok(match self {
            Self::Named | Self::Latin1 | Self::ArrayClass | Self::TensorClass => false,
            Self::Value | Self::Instance | Self::Function | Self::Tensor => true,
            Self::Text => args.len() < 2,
            Self::Attributes | Self::Image => {
                call.construction() == Construction::New && args.is_empty()
            }
            Self::ZoneGetattr => is_zone_maker(call.value()),
            Self::ZoneFile => args.get(0).is_some_and(|file| file.is_none()),
            Self::ZoneData => is(0, Self::ZoneFile),
            Self::TypeOfConstant => only(|arg| {
                let name = arg.as_global().map(|global| global.parts());
                arg.is_none() || matches!(name, Some(("builtins", "Ellipsis" | "NotImplemented")))
            }),
            Self::DataType => {
                only(|name| name.is_str("SimpleNamespace") || name.is_str("MappingProxyType"))
            }
            Self::Reconstructor => args.exactly().is_some_and(|[class, base, _]| {
                let makes_instances = |form| {
                    use Form::*;
                    matches!(form, Value | Instance | Attributes | Image)
                };
                (form_of(class).is_some_and(makes_instances) || is_unlisted(class))
                    && form_of(base).is_some_and(Self::may_be_held)
            }),
            Self::DType => args
                .get(0)
                .is_some_and(|code| code.as_str().is_some() || is_record(code)),
            Self::Array(classes) => (0..classes).all(|index| is_class(index, Self::ArrayClass)),
            Self::FromBytes(index) => args.get(index).is_some_and(|b| b.as_bytes().is_some()),
            Self::Storage => only(|file| file.as_bytes().is_some()),
            Self::ParameterWithState | Self::TypedTensor => match args.exactly() {
                Some([_, _, _, state]) => {
                    (self != Self::TypedTensor
                        || (is(0, Self::Tensor) && is_class(1, Self::TensorClass)))
                        && is_attributes(state, budget)?
                }
                None => false,
            },
        })
    }

    fn admits_changes(self, call: Object<'_>, budget: &mut Budget) -> Result<bool> {
        if self == Self::Reconstructor {
            let class = call.args().get(0);
            return match class.and_then(form_of) {
                Some(form) => form.admits_changes(call, budget),
                None => Ok(true),
            };
        }
        let mut states = built_states(call);
        let state = states.next();
        if states.next().is_some() || (call.is_filled() && self != Self::Instance) {
            return Ok(false);
        }
        let Some(state) = state else {
            return Ok(true);
        };
        match self {
            Self::Instance | Self::Attributes | Self::ZoneFile => is_attributes(state, budget),
            Self::Image | Self::Array(_) => Ok(state.as_sequence().is_some()),
            Self::DType => is_dtype_state(call, state, budget),
            _ => Ok(false),
        }
    }
}

/// The states that BUILD gives an object. A state that a function sets is that function's call.
pub(super) fn built_states(object: Object<'_>) -> impl Iterator<Item = Value<'_>> {
    let states = object.states().iter();
    states.filter_map(|(setter, state)| setter.is_none().then_some(state))
}

/// The form in which the result of an allowed call may be called in its turn.
pub(super) fn form_of_result(callable: Value<'_>) -> Option<Form> {
    match form_of(callable.as_object()?.callable())? {
        Form::ZoneGetattr => is_zone_maker(callable).then_some(Form::Function),
        Form::DataType => Some(Form::Instance),
        _ => None,
    }
}

/// Whether `value` is a name that is not on our list, or an embedded definition.
fn is_unlisted(value: Value<'_>) -> bool {
    is_definition(value) || (value.as_global().is_some() && form_of(value).is_none())
}

fn is_record(value: Value<'_>) -> bool {
    value
        .as_global()
        .is_some_and(|class| class.parts() == ("numpy", "record"))
}

fn is_zone_maker(value: Value<'_>) -> bool {
    as_getattr(value).is_some_and(|(owner, attribute)| {
        let owner = owner.as_global().map(|class| class.parts());
        attribute == "_unpickle"
            && matches!(owner, Some(("zoneinfo" | "backports.zoneinfo", "ZoneInfo")))
    })
}

/// Whether `state` only sets attributes by literal names, none of which Python treats specially.
fn is_attributes(state: Value<'_>, budget: &mut Budget) -> Result<bool> {
    let parts = match state.as_tuple().and_then(|parts| parts.exactly()) {
        Some([dict, slots]) => [Some(dict), Some(slots)],
        None => [Some(state), None],
    };
    let is_plain = |name: &str| name == "__notes__" || !name.starts_with("__");
    for part in parts.into_iter().flatten().filter(|part| !part.is_none()) {
        let Some(attributes) = part.as_dict() else {
            return Ok(false);
        };
        for (name, _) in attributes.iter() {
            let name = name.as_str();
            budget.spend(Budget::PER_VALUE + name.map_or(0, str::len) as u64)?;
            if !name.is_some_and(is_plain) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// numpy takes a dtype's flags and fields on trust, so a state could make it read bytes of the file
/// as pointers to objects. Only the plain object dtype may hold those, with the flags that say so.
fn is_dtype_state(dtype: Object<'_>, state: Value<'_>, budget: &mut Budget) -> Result<bool> {
    const OBJECT_FLAGS: i64 = 63;
    const HAS_OBJECTS: i64 = 1;
    let Some(([_, _, subarray, _, fields, _, _, flags], _)) =
        state.as_tuple().and_then(|state| state.split())
    else {
        return Ok(false);
    };
    if holds_objects(dtype) {
        return Ok(flags.as_i64() == Some(OBJECT_FLAGS) && subarray.is_none() && fields.is_none());
    }
    let is_plain_member = |member: Value<'_>| {
        let inner = member.as_tuple().and_then(|m| m.get(0)?.as_object());
        inner.is_some_and(|d| form_of(d.callable()) == Some(Form::DType) && !holds_objects(d))
    };
    let plain_fields = match fields.kind() {
        Kind::Dict(fields) => {
            budget.spend_values(fields.len())?;
            fields.iter().all(|(_, field)| is_plain_member(field))
        }
        _ => fields.is_none(),
    };
    Ok(flags.as_i64().is_some_and(|flags| flags & HAS_OBJECTS == 0)
        && plain_fields
        && (subarray.is_none() || is_plain_member(subarray)))
}

/// Whether a dtype's code is anything but that of a number, a string, a time or a record.
fn holds_objects(dtype: Object<'_>) -> bool {
    let Some(first) = dtype.args().get(0) else {
        return true;
    };
    let is_plain = |code: &[u8]| match code {
        [b'<' | b'>' | b'|' | b'=', kind, rest @ ..] | [kind, rest @ ..] => {
            b"biufcSUVMm?".contains(kind) && !rest.contains(&b',')
        }
        [] => false,
    };
    match first.as_str() {
        Some(code) => code.len() > 32 || !is_plain(code.as_bytes()),
        None => !is_record(first),
    }
}
