//! A shortcut to the scalar at a path of keys, with no graph between.
//!
//! It checks the whole cell, and keeps only the entries whose keys could be on the path. It has no
//! errors: at anything unusual it gives up, and the cell goes the plain way. It never accepts a cell
//! that the plain way would refuse.

mod survey;

use self::survey::{Fact, Kind, Survey, Token};
use super::item::{AnyText, Item};
use super::options::Options;
use super::path::ValuePath;
use super::shortcut::Tries;
use super::types::{Number, same_bytes};
use crate::pickle::opcode as op;
use crate::python::has_views;

/// What is at a path.
pub(super) enum Found<'a> {
    Nothing,
    Scalar(Item<'a>),
}

/// Looks for one path in cell after cell.
pub(super) struct Scout {
    keys: Vec<Box<[u8]>>,
    survey: Survey,
    tries: Tries,
}

impl Scout {
    /// `None` unless `path` is one key or more, and `options` leave room for a shortcut.
    pub(super) fn new(path: &ValuePath, options: &Options) -> Option<Self> {
        let keys = path.keys().map(|key| Some(key?.as_bytes().into()));
        let keys = keys.collect::<Option<Vec<Box<[u8]>>>>()?;
        let tries = Tries::new(&options.limits)?;
        (!keys.is_empty() && !options.is_plain).then(|| Self {
            survey: Survey::new(keys.iter().map(|key| key.len())),
            keys,
            tries,
        })
    }

    /// What `take` makes of what is at the path. `None` if either gives up.
    #[inline(always)]
    pub(super) fn find<T>(
        &mut self,
        cell: &[u8],
        take: impl FnOnce(Found<'_>) -> Option<T>,
    ) -> Option<T> {
        if !self.tries.admits(cell) {
            return None;
        }
        let taken = self.search(cell).and_then(take);
        self.tries.note(taken.is_some());
        taken
    }

    #[inline]
    fn search<'a>(&mut self, cell: &'a [u8]) -> Option<Found<'a>> {
        let mut token = self.survey.run(cell)?;
        for key in &self.keys {
            let dict = match token.kind {
                Kind::Dict => token,
                Kind::Instance => self.attributes(cell, token)?,
                Kind::Scalar | Kind::Text | Kind::Dunder => return Some(Found::Nothing),
                _ => return None,
            };
            let is_key = |fact: &&Fact| text(cell, fact.key).is_some_and(|at| same_bytes(at, key));
            match self.survey.facts_of(dict).rfind(is_key) {
                Some(fact) => token = fact.value,
                // A key that a call makes, such as a numpy `str_`, may be equal to the text.
                None if self.survey.facts_of(dict).any(|fact| fact.key.is_object()) => return None,
                None => return Some(Found::Nothing),
            }
        }
        scalar(cell, token).map(Found::Scalar)
    }

    /// The dict of an instance that is no more than an imported class and its attributes.
    fn attributes(&self, cell: &[u8], instance: Token) -> Option<Token> {
        let mut facts = self.survey.facts_of(instance);
        let (module, state) = (facts.next()?, facts.next()?);
        let is_attribute = |fact: &Fact| fact.key.kind == Kind::Text;
        (facts.next().is_none()
            && !has_views(text(cell, module.value)?)
            && state.value.kind == Kind::Dict
            && self.survey.facts_of(state.value).all(is_attribute))
        .then_some(state.value)
    }
}

#[inline(always)]
fn text(cell: &[u8], token: Token) -> Option<&[u8]> {
    match (token.kind, cell.get(token.at.into()..)?) {
        (Kind::Text | Kind::Dunder, [op::SHORT_BINUNICODE, len, rest @ ..]) => {
            rest.get(..(*len).into())
        }
        (Kind::Text | Kind::Dunder, [_, a, b, c, d, rest @ ..]) => {
            rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize)
        }
        _ => None,
    }
}

#[inline(always)]
fn scalar(cell: &[u8], token: Token) -> Option<Item<'_>> {
    if token.kind != Kind::Scalar {
        let text = str::from_utf8(text(cell, token)?).ok()?;
        return Some(Item::Text(AnyText::Plain(text)));
    }
    let int = |int: i64| Item::Int(int.into(), None);
    Some(match *cell.get(token.at.into()..)? {
        [op::NONE, ..] => Item::Null,
        [opcode @ (op::NEWTRUE | op::NEWFALSE), ..] => Item::Bool(opcode == op::NEWTRUE),
        [op::BININT1, a, ..] => int(a.into()),
        [op::BININT2, a, b, ..] => int(u16::from_le_bytes([a, b]).into()),
        [op::BININT, a, b, c, d, ..] => int(i32::from_le_bytes([a, b, c, d]).into()),
        [op::LONG1, len @ 1..=8, ref rest @ ..] => {
            let (top, lower) = rest.get(..len.into())?.split_last()?;
            let shift_in = |sum: i64, &byte: &u8| sum << 8 | i64::from(byte);
            int(lower.iter().rfold((*top as i8).into(), shift_in))
        }
        [op::BINFLOAT, ref rest @ ..] => {
            Item::Float(f64::from_be_bytes(*rest.first_chunk()?), Number::Float64)
        }
        _ => return None,
    })
}

#[cfg(all(test, feature = "parquet"))]
mod tests {
    use super::*;
    use crate::PickledObjectArray;
    use crate::io::{ReadOptions, Reader};

    /// The differential tests would pass too if the shortcut were never taken.
    #[test]
    fn reads_the_shapes_that_it_is_meant_for() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/shortcuts.parquet");
        let mut reader = Reader::open(file, &ReadOptions::new()).unwrap();
        let batch = reader.next().unwrap().unwrap();
        for (column, path, is_there) in [
            ("records", "geo.lat", true),
            ("records", "id", true),
            ("records", "name", true),
            ("records", "name.first", false),
            ("within_imported", "geo.text", true),
            ("arrays", "other", false),
        ] {
            let objects = PickledObjectArray::try_from_storage(&batch[column]).unwrap();
            let mut scout = Scout::new(&path.parse().unwrap(), &Options::new()).unwrap();
            for cell in objects.iter_bytes().flatten() {
                let found = scout.find(cell, |found| Some(matches!(found, Found::Scalar(_))));
                assert_eq!(found, Some(is_there), "{path} of {}", cell.escape_ascii());
            }
        }
    }
}
