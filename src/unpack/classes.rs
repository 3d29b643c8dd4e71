//! The names that the pickles of imported classes leave out, as the user's own classes have them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::error::{Error, ErrorKind, Result};
use crate::pickle::{Kind, Value};
use crate::python::{Name, flag_names, has_repeats};

const VERSION: u64 = 1;
/// No member's value has tuples nested deeper, or longer.
const MOST_DEPTH: usize = 4;
const MOST_ITEMS: usize = 64;

/// The names of the members of imported enums, and of the fields of imported named tuples and
/// frozen dataclasses with slots. `python -m arrow_pickle classes MODULE` writes them as JSON.
///
/// ```
/// use arrow_pickle::unpack::{Classes, Options};
///
/// let classes = Classes::from_json(r#"{
///     "arrow_pickle_classes": 1,
///     "classes": {"app.Color": {"members": {"RED": 1}}, "app.Box": {"fields": ["x", "y"]}}
/// }"#)?;
/// let options = Options::new().with_classes(classes);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Classes {
    fields: foldhash::HashMap<String, Vec<String>>,
    enums: foldhash::HashMap<String, EnumNames>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClassesFile {
    arrow_pickle_classes: u64,
    classes: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Fields(Vec<String>),
    Members(IndexMap<String, Json>),
    Flags(IndexMap<String, Json>),
}

impl Classes {
    /// No names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file of classes. `docs/classes.md` has its format.
    ///
    /// # Errors
    ///
    /// If the text is no such file, or is of a later version.
    pub fn from_json(text: &str) -> Result<Self> {
        let file: ClassesFile =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|e| {
                Error::from_source(ErrorKind::Malformed, e).context("not a file of classes")
            })?;
        if file.arrow_pickle_classes != VERSION {
            return Err(Error::unsupported(format_args!(
                "the classes are of version {}, and this release reads version {VERSION}",
                file.arrow_pickle_classes
            )));
        }
        let mut classes = Self::new();
        for (class, entry) in file.classes {
            let names = match entry {
                Entry::Members(members) => EnumNames::new(&members, false),
                Entry::Flags(flags) => EnumNames::new(&flags, true),
                Entry::Fields(names) => {
                    let is_ours = |name: &String| name.starts_with("__") && name.ends_with("__");
                    if has_repeats(names.iter()) || names.iter().any(is_ours) {
                        let message = format_args!("each field of {class} needs a name of its own");
                        return Err(Error::malformed(message));
                    }
                    classes.fields.insert(class, names);
                    continue;
                }
            };
            classes.enums.insert(class, names);
        }
        Ok(classes)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.enums.is_empty()
    }

    /// The names of the fields of `class`, if it has `len` of them.
    pub(crate) fn fields(&self, class: &Name<'_>, len: usize) -> Option<&[String]> {
        let names = self.fields.get(&class.to_string())?;
        (names.len() == len).then_some(names)
    }

    pub(crate) fn members(&self, class: &str) -> Option<&EnumNames> {
        self.enums.get(class)
    }
}

/// The members of an enum, by their values.
#[derive(Clone, Debug, Default)]
pub(crate) struct EnumNames {
    by_value: foldhash::HashMap<Json, String>,
    /// The flags in order of definition, if the members are flags.
    flags: Option<Vec<(String, i64)>>,
}

impl EnumNames {
    /// Of two names for one value the first counts, as in Python.
    pub(crate) fn new<'a>(
        members: impl IntoIterator<Item = (&'a String, &'a Json)>,
        are_flags: bool,
    ) -> Self {
        let (mut by_value, mut flags) = (foldhash::HashMap::default(), Vec::new());
        for (name, value) in members {
            by_value
                .entry(value.clone())
                .or_insert_with(|| name.clone());
            flags.extend(value.as_i64().map(|bits| (name.clone(), bits)));
        }
        let flags = are_flags.then_some(flags);
        Self { by_value, flags }
    }

    /// What stands in a column for the member that has `value`, as for an embedded one.
    pub(crate) fn label(&self, value: &Json) -> Option<Cow<'_, str>> {
        if let Some(name) = self.by_value.get(value) {
            return Some(name.into());
        }
        let flags = self.flags.as_ref()?.iter();
        let flags = flags.map(|(name, flag)| Some((&name[..], *flag)));
        Some(
            match (flag_names(flags, value.as_u64()?)?, value.as_u64()?) {
                (Some(names), _) => names.into(),
                (None, 0) => "".into(),
                (None, bits) => bits.to_string().into(),
            },
        )
    }
}

/// The value of an enum's member as JSON, if it is a scalar of JSON's or a short tuple of such.
pub(crate) fn member_value(value: Value<'_>) -> Option<Json> {
    fn within(value: Value<'_>, depth: usize, room: &mut usize) -> Option<Json> {
        *room = room.checked_sub(1)?;
        Some(match value.kind() {
            Kind::None => Json::Null,
            Kind::Bool(value) => value.into(),
            Kind::Int(value) => value.into(),
            Kind::Float(value) => serde_json::Number::from_f64(value)?.into(),
            Kind::Str(text) if text.len() <= 16 * MOST_ITEMS => text.into(),
            Kind::Tuple(items) if depth < MOST_DEPTH => {
                let items = items.iter().map(|item| within(item, depth + 1, room));
                Json::Array(items.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
    within(value, 0, &mut (MOST_ITEMS + 1))
}

/// Whether `recorded` is the value of an embedded member, without making JSON of a usual one.
#[inline]
pub(crate) fn is_member_value(recorded: &Json, value: Value<'_>) -> bool {
    match recorded {
        Json::String(text) => value.is_str(text),
        _ if let Some(int) = value.as_i64() => recorded.as_i64() == Some(int),
        _ => member_value(value).as_ref() == Some(recorded),
    }
}
