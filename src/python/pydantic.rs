//! The state of a pydantic model.

use super::instance::attributes;
use super::repeats::has_repeats;
use crate::pickle::{Entries, Kind, Value};

pub(super) const EXTRA: &str = "__pydantic_extra__";
const MOST_SEARCHED: usize = 256;

/// The state of a model of pydantic 1 or 2.
pub(super) struct Model<'g> {
    state: Entries<'g>,
    /// The fields, the extra fields and the private attributes.
    pub(super) dicts: [Option<Entries<'g>>; 3],
    /// The set of the names that were given a value, and not left to their defaults.
    fields_set: Value<'g>,
}

impl<'g> Model<'g> {
    #[inline]
    pub(super) fn of(state: Entries<'g>) -> Option<Self> {
        let (first, fields) = state.iter().next()?;
        if !first.is_str("__dict__") {
            return None;
        }
        let part = |name| attributes(state.get(name)?);
        let (fields_set, extra, private) = match state.len() {
            4 => (
                state.get("__pydantic_fields_set__")?,
                part(EXTRA)?,
                part("__pydantic_private__")?,
            ),
            // A `RootModel`.
            2 => (state.get("__pydantic_fields_set__")?, None, None),
            3 => (
                state.get("__fields_set__")?,
                None,
                part("__private_attribute_values__")?,
            ),
            _ => return None,
        };
        Some(Self {
            state,
            dicts: [attributes(fields)?, extra, private],
            fields_set,
        })
    }

    /// How many fields were left to their defaults, which `model_fields_set` tells.
    #[inline]
    pub(super) fn unset_len(&self) -> Option<usize> {
        let fields: usize = self.dicts[..2].iter().flatten().map(Entries::len).sum();
        match self.fields_set.kind() {
            Kind::Set(names) => fields.checked_sub(names.len()),
            _ => None,
        }
    }

    /// Whether the field `name` was given a value. In a set too large to search, all count as set.
    #[inline]
    pub(super) fn is_set(&self, name: &str) -> bool {
        let Kind::Set(names) = self.fields_set.kind() else {
            return true;
        };
        names.len() > MOST_SEARCHED || names.iter().any(|set| set.is_str(name))
    }

    pub(super) fn version(&self) -> u8 {
        if self.state.len() == 3 { 1 } else { 2 }
    }

    pub(super) fn is_root(&self) -> bool {
        self.state.len() == 2
    }

    /// The attributes of a model that has an extra field under the name of another. As in Python,
    /// the name is the other's, and `__pydantic_extra__` has every extra field.
    pub(super) fn attributes_beside_extras(&self) -> Option<Vec<(&'g str, Value<'g>)>> {
        let [fields, extra, private] = self.dicts.map(|dict| {
            let entries = dict.into_iter().flatten();
            entries.filter_map(|(key, value)| Some((key.as_str()?, value)))
        });
        let taken = fields.clone().chain(private.clone()).map(|(name, _)| name);
        let taken = foldhash::HashSet::from_iter(taken);
        let free = extra.filter(|(name, _)| !taken.contains(name));
        let mut all = Vec::from_iter(fields.chain(free).chain(private));
        all.push((EXTRA, self.state.get(EXTRA)?));
        if has_repeats(all.iter().map(|(name, _)| name)) {
            return None;
        }
        Some(all)
    }
}
