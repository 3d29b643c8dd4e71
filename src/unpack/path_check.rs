//! Tells a path that some rows lack from one that is misspelt.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::item::{Item, Part};
use super::{Classes, Options, ValuePath};
use crate::error::{Error, Printable, Result};
use crate::pickle::Value;
use crate::python::Data;
use crate::{CellReader, PickledObjectArray};

/// The most names that are kept to choose suggestions from, and the most bytes in each.
const MOST_NAMES: usize = 10_000;
const LONGEST_NAME: usize = 200;
/// The most paths that an error suggests.
const MOST_SUGGESTIONS: usize = 5;
/// A name is near another from this Jaro similarity on.
const NEAR: f64 = 0.7;

/// Checks that some cell of a column has a path, over any number of arrays.
///
/// An [`Extractor`](super::Extractor) gives null for a cell that lacks its path, since one batch
/// cannot tell whether later ones have it. Give the same arrays to a check, and a misspelt path is
/// an error at the end. The check decodes cells only until one has the path.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use arrow_pickle::PickledObjectArray;
/// use arrow_pickle::unpack::{Options, PathCheck};
///
/// let objects = PickledObjectArray::try_from_serialize([Some(BTreeMap::from([("name", "Ada")]))])?;
/// let mut check = PathCheck::new("nmae".parse()?, &Options::new());
/// check.update(&objects);
/// assert_eq!(check.finish().unwrap_err().to_string(), "no cell has nmae; did you mean name?");
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct PathCheck {
    path: ValuePath,
    reader: CellReader,
    classes: Arc<Classes>,
    /// The most steps of the path that any cell has. `None` until a cell has been decoded.
    reached: Option<usize>,
    /// The keys and attributes of the values that those steps lead to.
    names: BTreeSet<String>,
}

impl PathCheck {
    /// A check that has seen no cell.
    pub fn new(path: ValuePath, options: &Options) -> Self {
        Self {
            path,
            reader: options.tolerant_reader(),
            classes: options.classes.clone(),
            reached: None,
            names: BTreeSet::new(),
        }
    }

    /// Looks for the path in more cells. Null cells and bad ones have no say.
    pub fn update(&mut self, objects: &PickledObjectArray) {
        let steps = self.path.keys().count();
        for cell in objects.iter() {
            if self.reached == Some(steps) {
                return;
            }
            let look = |value: Value<'_>| {
                let fewest = self.reached.unwrap_or(0);
                if let Some(reached) = steps_in(value, &self.path, &self.classes, fewest) {
                    if self.reached.replace(reached) != Some(reached) {
                        self.names.clear();
                    }
                    let note = |part: Part<'_, '_>| note_names(part, &mut self.names);
                    self.path
                        .first(reached)
                        .follow_named(value, Some(&self.classes), note);
                }
                Ok(())
            };
            // This reader gives no error for a bad cell.
            let _ = self.reader.read(cell, look);
        }
    }

    /// Whether some cell has had the path, so that no more need be shown.
    pub fn is_found(&self) -> bool {
        self.reached == Some(self.path.keys().count())
    }

    /// Ends the check.
    ///
    /// # Errors
    ///
    /// If there were cells and none has the path. The message suggests paths that are near it.
    pub fn finish(self) -> Result<()> {
        let Some(reached) = self.reached else {
            return Ok(());
        };
        let Some(missing) = self.path.keys().nth(reached) else {
            return Ok(());
        };
        let parent = self.path.first(reached);
        let listed = |names: &[&String]| {
            let shown = names.iter().take(MOST_SUGGESTIONS);
            Vec::from_iter(shown.map(|name| parent.clone().key(*name).to_string())).join(", ")
        };
        let near = missing.map_or(Vec::new(), |missing| near_names(missing, &self.names));
        let all = Vec::from_iter(&self.names);
        let hint = if !near.is_empty() {
            format!("; did you mean {}?", listed(&near))
        } else if all.len() > MOST_SUGGESTIONS {
            format!("; cells have {} and others", listed(&all))
        } else if !all.is_empty() {
            format!("; cells have {}", listed(&all))
        } else if reached > 0 {
            format!("; cells have {parent}")
        } else {
            String::new()
        };
        let message = format_args!("no cell has {}{}", self.path, Printable(&hint));
        Err(Error::invalid_argument(message))
    }
}

/// The most steps of `path` that `value` has, unless that is under `fewest`.
fn steps_in(value: Value<'_>, path: &ValuePath, classes: &Classes, fewest: usize) -> Option<usize> {
    let has = |steps: &usize| {
        path.first(*steps)
            .follow_named(value, Some(classes), |_| ())
            .is_some()
    };
    (fewest..=path.keys().count()).rfind(has)
}

fn note_names(part: Part<'_, '_>, names: &mut BTreeSet<String>) {
    let mut note = |name: &str| {
        if name.len() <= LONGEST_NAME && names.len() < MOST_NAMES && !names.contains(name) {
            names.insert(name.to_owned());
        }
    };
    if let Part::Value(value) = part
        && let Data::Lowered(lowered) = value.data()
    {
        lowered.columns().iter().for_each(|name| note(name));
    }
    part.with_item(|item| each_name(item, &mut note));
}

fn each_name(item: Item<'_, '_>, note: &mut dyn FnMut(&str)) {
    match item {
        Item::Mapping(mapping) => {
            let keys = mapping.entries().iter();
            keys.filter_map(|(key, _)| key.as_str()).for_each(note);
        }
        Item::Instance(instance) if let Some((_, values)) = instance.unnamed_values() => {
            (0..values.len().min(MOST_NAMES)).for_each(|index| note(&index.to_string()));
            instance.only_arg().iter().for_each(|_| note("value"));
        }
        Item::Instance(instance) => {
            instance.fields().for_each(|(name, _)| note(name));
            let entries = instance.items().and_then(|items| items.as_dict());
            let keys = entries.into_iter().flatten();
            keys.filter_map(|(key, _)| key.as_str()).for_each(note);
        }
        Item::Record(record) => record.fields().for_each(|(name, _)| note(name)),
        Item::Rich(record) => record
            .fields()
            .iter()
            .flatten()
            .for_each(|field| note(field.0)),
        Item::Enum(_) => ["name", "value"].into_iter().for_each(note),
        _ => {}
    }
}

/// The names that are near `missing` in any case of letters, the nearest first.
fn near_names<'a>(missing: &str, names: &'a BTreeSet<String>) -> Vec<&'a String> {
    let missing = missing.to_lowercase();
    let scored = names
        .iter()
        .map(|name| (strsim::jaro(&missing, &name.to_lowercase()), name));
    let mut near = Vec::from_iter(scored.filter(|(score, _)| *score >= NEAR));
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().map(|(_, name)| name).collect()
}
