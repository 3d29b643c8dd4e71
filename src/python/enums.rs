//! Members of enums whose definition is in the pickle.

use std::borrow::Cow;

use super::class::{EmbeddedClass, Name};
use crate::pickle::{Kind, Value};

/// A member of an enum that is embedded in the pickle.
///
/// The pickle of an imported enum holds only the value, and reads as an
/// [`Instance`](super::Instance) with one argument.
#[derive(Clone, Debug)]
pub struct Enum<'g> {
    class: Name<'g>,
    name: Option<Cow<'g, str>>,
    value: Value<'g>,
    is_builtin: bool,
}

impl<'g> Enum<'g> {
    /// `Class(value)`.
    #[inline]
    pub(super) fn by_value(class: EmbeddedClass<'g>, value: Value<'g>) -> Option<Self> {
        let members = class.members?;
        let name = match members.iter().find(|(_, member)| same(*member, value)) {
            Some((name, _)) => Some(name.as_str()?.into()),
            None if is_flag(class) => {
                let flags = (members.iter()).map(|(name, flag)| name.as_str().zip(flag.as_i64()));
                flag_names(flags, value.as_i64()?.try_into().ok()?)?.map(Cow::Owned)
            }
            None => return None,
        };
        Some(Self {
            class: class.name(),
            name,
            value,
            is_builtin: is_builtin(class, value),
        })
    }

    /// `getattr(Class, name)`, as the first releases of Python 3.11 write a member.
    pub(super) fn by_name(class: EmbeddedClass<'g>, name: &'g str) -> Option<Self> {
        let value = class.members?.get(name)?;
        Some(Self {
            class: class.name(),
            name: Some(name.into()),
            value,
            is_builtin: is_builtin(class, value),
        })
    }

    /// The enum's name.
    #[inline]
    pub fn class(&self) -> &Name<'g> {
        &self.class
    }

    /// The member's name: `READ|WRITE` for a combination of flags, and `None` if no named flag is
    /// set.
    #[inline]
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What stands for the member in a column: its name, or else the number that its flags make.
    /// That is empty if none is set.
    #[inline]
    pub(crate) fn label(&self) -> Cow<'_, str> {
        match (self.name(), self.value.as_i64()) {
            (Some(name), _) => name.into(),
            (None, None | Some(0)) => "".into(),
            (None, Some(bits)) => bits.to_string().into(),
        }
    }

    /// The member's value.
    #[inline]
    pub fn value(&self) -> Value<'g> {
        self.value
    }

    /// The `str` or the number that the member equals, if the enum derives from that type.
    pub(crate) fn as_builtin(&self) -> Option<Value<'g>> {
        self.is_builtin.then_some(self.value)
    }
}

/// A pickler shares a member's value with the definition, except for numbers, which it repeats.
#[inline]
fn same(member: Value<'_>, value: Value<'_>) -> bool {
    member.id() == value.id()
        || match (member.kind(), value.kind()) {
            (Kind::BigInt(a), Kind::BigInt(b)) => a.as_le_bytes().len() <= 64 && a == b,
            (Kind::Str(a), Kind::Str(b)) => a.len() <= 64 && a == b,
            _ => false,
        }
}

/// Whether `class` derives from the type that `value` has.
fn is_builtin(class: EmbeddedClass<'_>, value: Value<'_>) -> bool {
    let is_number = matches!(
        value.kind(),
        Kind::Int(_) | Kind::BigInt(_) | Kind::Float(_)
    );
    class.derives_from(|base| match base.parts() {
        ("builtins", "str") | ("enum", "StrEnum") => value.as_str().is_some(),
        ("builtins", "int" | "float") | ("enum", "IntEnum" | "IntFlag") => is_number,
        _ => false,
    })
}

fn is_flag(class: EmbeddedClass<'_>) -> bool {
    class.derives_from(|base| matches!(base.parts(), ("enum", "Flag" | "IntFlag")))
}

/// The single flags in `bits` in order of definition, then any bits that have no name.
pub(crate) fn flag_names<'a>(
    flags: impl Iterator<Item = Option<(&'a str, i64)>>,
    mut bits: u64,
) -> Option<Option<String>> {
    let mut names = String::new();
    for flag in flags {
        let (name, flag) = flag.map(|(name, flag)| (name, flag.cast_unsigned()))?;
        if flag.is_power_of_two() && bits & flag != 0 {
            bits &= !flag;
            names.extend([name, "|"]);
        }
    }
    match bits {
        _ if names.is_empty() => return Some(None),
        0 => drop(names.pop()),
        unnamed => names.push_str(itoa::Buffer::new().format(unnamed)),
    }
    Some(Some(names))
}
