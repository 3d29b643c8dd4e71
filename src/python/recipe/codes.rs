//! The positions of values among the categories of a recipe.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Recipe;
use super::holes::Number;
use super::write::{Fields, is_missing, unfit};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Collection, Value, Writer};
use crate::python::{Data, Leaf};

/// As deep as a constant nests.
const MOST_LEVELS: usize = 6;

/// The list of the position in `among` of what each item of the value has under the keys `of`. A value that is not among them is an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Codes {
    pub(in crate::python) of: Vec<String>,
    /// A constant list.
    pub(in crate::python) among: Recipe,
    /// The code of `None`.
    pub(in crate::python) missing: Option<i64>,
}

impl Codes {
    /// `among` is what the recipe of that name gives.
    pub(super) fn write(
        &self,
        w: &mut Writer<'_>,
        value: Value<'_>,
        among: Value<'_>,
        budget: &mut Budget,
    ) -> Result<()> {
        let mut positions = HashMap::default();
        for (category, position) in among
            .as_sequence()
            .ok_or_else(|| unfit(among, "a list"))?
            .iter()
            .zip(0..)
        {
            positions
                .entry(key(category, 0, budget)?)
                .or_insert(position);
        }
        let mut fields = Fields::default();
        w.begin(Collection::List);
        for (index, item) in value
            .as_sequence()
            .ok_or_else(|| unfit(value, "a list"))?
            .iter()
            .enumerate()
        {
            let item = fields.follow(item, &self.of)?;
            match (is_missing(item), self.missing) {
                (true, Some(code)) => w.int(code),
                (true, None) => w.none(),
                (false, _) => {
                    let position = positions.get(&key(item, 0, budget)?);
                    w.int(
                        *position.ok_or_else(|| {
                            unfit(item, "one of its categories").under_index(index)
                        })?,
                    );
                }
            }
        }
        w.end(Collection::List);
        Ok(())
    }
}

/// What a value is equal to others by, whichever of its types Arrow has given it.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Int(i128),
    Float(u64),
    Text(String),
    Bytes(Vec<u8>),
    Instant(i128),
    Duration(i128),
    Parts(Vec<Key>),
    /// Its display.
    Other(String),
}

fn key(value: Value<'_>, level: usize, budget: &mut Budget) -> Result<Key> {
    let value = value.lowered();
    let data = budget.visit(value)?;
    Ok(match data {
        _ if level > MOST_LEVELS => return Err(unfit(value, "one of its categories")),
        _ if let Some(number) = Number::of(value) => match number {
            Number::Float(float) if float.fract() != 0.0 || float.abs() > 1e30 => {
                Key::Float(float.to_bits())
            }
            Number::Float(float) => Key::Int(float as i128),
            Number::Int(int) => Key::Int(int),
        },
        Data::Leaf(Leaf::Str(text)) => Key::Text(text.to_owned()),
        Data::Leaf(Leaf::Packed(ref scalar))
            if let Some(crate::tensor::Scalar::Text(text)) = scalar.item() =>
        {
            Key::Text(text.to_string())
        }
        Data::Leaf(Leaf::Bytes(bytes)) => Key::Bytes(bytes.to_owned()),
        Data::Leaf(Leaf::DateTime(moment)) => Key::Instant(moment.nanos_since_epoch()),
        Data::Leaf(Leaf::TimeDelta(duration)) => Key::Duration(duration.as_nanos()),
        Data::Leaf(Leaf::Decimal(decimal))
            if decimal.as_str().contains('.') && !decimal.as_str().contains('E') =>
        {
            Key::Other(format!(
                "Decimal('{}')",
                decimal.as_str().trim_end_matches('0').trim_end_matches('.')
            ))
        }
        Data::List(list) => Key::Parts(
            list.items()
                .iter()
                .map(|item| key(item, level + 1, budget))
                .collect::<Result<_>>()?,
        ),
        Data::Map(mapping) => {
            let mut entries =
                Vec::from_iter(mapping.entries().iter().filter(|(_, item)| !item.is_none()));
            budget.spend_values(mapping.entries().len())?;
            entries.sort_by_key(|(name, _)| name.as_str());
            let parts = entries.into_iter().flat_map(<[_; 2]>::from);
            Key::Parts(
                parts
                    .map(|part| key(part, level + 1, budget))
                    .collect::<Result<_>>()?,
            )
        }
        _ => Key::Other(value.to_string()),
    })
}
