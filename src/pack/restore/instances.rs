//! Writes structs as the dicts and the instances that they were.

use arrow_array::cast::AsArray;
use arrow_array::{Array, StructArray};
use arrow_schema::DataType;

use super::containers::mapping;
use super::leaves::cast;
use super::values::{Restored, UNPLANNED};
use crate::error::{Error, Result};
use crate::pack::encode::{Context, Encode, ITEM_COST};
use crate::pickle::{Collection, Writer, opcode as op};
use crate::python::CLASS;
use crate::python::blueprint::{Blueprint, MadeBy, State};
use crate::python::original::Original;
use crate::unpack::provenance::{DICT, Null, Provenance};
use crate::unpack::types::StructType;

const ARGS: &str = "__args__";
const KWARGS: &str = "__kwargs__";
const STATE: &str = "__state__";
const CONTENTS: [&str; 3] = ["__items__", "__entries__", "__members__"];

/// The module and the qualified name of `class`.
pub(super) fn split<'c>(class: &'c str, blueprint: &'c Blueprint) -> (&'c str, &'c str) {
    let name = class
        .strip_prefix(&blueprint.module)
        .and_then(|rest| rest.strip_prefix('.'));
    let planned = name.map(|name| (&blueprint.module[..], name));
    planned
        .or_else(|| class.rsplit_once('.'))
        .unwrap_or(("builtins", class))
}

fn blueprint_of(class: &str, python: &Provenance, assumed: MadeBy) -> Blueprint {
    (python.classes.get(class).cloned()).unwrap_or_else(|| Blueprint::assumed(class, assumed))
}

/// Makes an object of `class` from the tuple that `args` writes.
fn make(
    (class, blueprint): (&str, &Blueprint),
    w: &mut Writer<'_>,
    args: impl FnOnce(&mut Writer<'_>) -> Result<()>,
) -> Result<()> {
    let (module, name) = split(class, blueprint);
    let MadeBy::Reconstructor(base) = &blueprint.made_by else {
        w.global(module, name);
        args(w)?;
        w.op(if blueprint.made_by == MadeBy::New {
            op::NEWOBJ
        } else {
            op::REDUCE
        });
        return Ok(());
    };
    w.global("copyreg", "_reconstructor");
    w.global(module, name);
    w.global("builtins", base);
    args(w)?;
    // A tuple's value is all the arguments, and that of any other base is the only one.
    if base != "tuple" && !w.unwrap_tuple() {
        return Err(Error::mismatch(format_args!(
            "a subclass of {base} takes one argument"
        )));
    }
    w.end_call(3);
    Ok(())
}

/// Objects that each stand for one value.
pub(super) fn wrapped<'a>(class: &str, python: &Provenance, value: Restored<'a>) -> Encode<'a> {
    if let Some(recipe) = python.recipe.clone() {
        return Box::new(move |row, w, cx| {
            let mut pickle = Vec::new();
            Writer::pickle(&mut pickle, |w| value.write(row, w, cx))?;
            recipe.write(w, cx.decoder.decode(&pickle)?.root())
        });
    }
    let (blueprint, class) = (blueprint_of(class, python, MadeBy::Call), class.to_owned());
    Box::new(move |row, w, cx| {
        make((&class, &blueprint), w, |w| {
            value.write(row, w, cx).map(|()| w.end_tuple(1))
        })
    })
}

/// Instances whose attributes are the keys and values that `entries` writes.
pub(super) fn of_entries<'a>(
    class: &str,
    python: &Provenance,
    entries: impl Fn(usize, &mut Writer<'_>, &mut Context) -> Result<()> + 'a,
) -> Encode<'a> {
    let (blueprint, class) = (blueprint_of(class, python, MadeBy::New), class.to_owned());
    Box::new(move |row, w, cx| {
        make((&class, &blueprint), w, |w| {
            w.end_tuple(0);
            Ok(())
        })?;
        let has_slots = blueprint.state == State::Slots;
        if has_slots {
            w.none();
        }
        mapping(&Original::Builtin, w, |w| entries(row, w, cx))?;
        w.raw(if has_slots {
            &[op::TUPLE2, op::BUILD]
        } else {
            &[op::BUILD]
        });
        Ok(())
    })
}

pub(super) fn record<'a>(
    (record, python): (&StructType, &Provenance),
    original: Original<'static>,
    array: &'a StructArray,
) -> Result<Encode<'a>> {
    let keys = foldhash::HashMap::from_iter(record.rename.iter().map(|(key, name)| (name, key)));
    let has_names = record.fields.contains_key(CLASS) && !python.is_dict;
    // In a dict, `__args__` is a key like any other.
    let is_given_args = |(class, blueprint): (&String, &Blueprint)| {
        let fields = blueprint.fields.as_ref();
        class != DICT && fields.is_none_or(|fields| fields.iter().any(|key| key == ARGS))
    };
    let has_args = (record.class.is_some() || has_names)
        && (python.classes.is_empty() || python.classes.iter().any(is_given_args));
    let (mut members, mut names) = (Vec::new(), None);
    for (field, array) in array.fields().iter().zip(array.columns()) {
        let key = keys.get(field.name()).map_or(field.name(), |key| key);
        if key == CLASS && has_names {
            names = Some(cast(array, &DataType::Utf8)?.as_string::<i32>().clone());
            continue;
        }
        let mut part = python.part(key).clone();
        if key == ARGS && has_args {
            part.original = Some(Original::Tuple);
        }
        let planned = record
            .fields
            .get(key)
            .map_or(UNPLANNED, |target| (target, &part));
        let values =
            Restored::try_new(planned, field, array, false).map_err(|e| e.under_key(key))?;
        members.push((key.clone(), values));
    }
    if has_names && names.is_none() {
        return Err(Error::mismatch(format_args!(
            "the field {CLASS:?} is missing"
        )));
    }
    let cost: u64 = members
        .iter()
        .map(|(key, _)| key.len() as u64 + ITEM_COST)
        .sum();
    let (only, classes) = (record.class.clone(), python.classes.clone());
    Ok(Box::new(move |index, w, cx| {
        cx.budget.spend(cost)?;
        let named = names.as_ref().filter(|names| names.is_valid(index));
        let class = named
            .map(|names| names.value(index))
            .or(only.as_deref())
            .unwrap_or(DICT);
        let assumed =
            (!classes.contains_key(class)).then(|| Blueprint::assumed(class, MadeBy::New));
        let row = Row {
            members: &members,
            blueprint: assumed.as_ref().unwrap_or_else(|| &classes[class]),
            index,
        };
        match class {
            DICT => mapping(&original, w, |w| row.entries(|_| true, w, cx)),
            _ => row.instance(class, w, cx),
        }
    }))
}

/// One row of a struct.
struct Row<'r, 'a> {
    members: &'r [(String, Restored<'a>)],
    blueprint: &'r Blueprint,
    index: usize,
}

impl<'r, 'a> Row<'r, 'a> {
    /// The members that the value has.
    fn present(&self) -> impl Iterator<Item = &'r (String, Restored<'a>)> {
        let own = self.blueprint.fields.as_ref();
        self.members.iter().filter(move |(key, values)| {
            !values.is_null(self.index)
                || (values.null != Null::Missing && own.is_none_or(|own| own.contains(key)))
        })
    }

    /// A field that holds what has no name, unless it is null.
    fn unnamed(&self, key: &str) -> Option<&'r Restored<'a>> {
        let (_, values) = self.members.iter().find(|(own, _)| own == key)?;
        (!values.is_null(self.index)).then_some(values)
    }

    fn value(
        &self,
        (key, values): &(String, Restored<'_>),
        w: &mut Writer<'_>,
        cx: &mut Context,
    ) -> Result<()> {
        values
            .write(self.index, w, cx)
            .map_err(|error| error.under_key(key))
    }

    fn entries(
        &self,
        chosen: impl Fn(&String) -> bool,
        w: &mut Writer<'_>,
        cx: &mut Context,
    ) -> Result<()> {
        self.present()
            .filter(|(key, _)| chosen(key))
            .try_for_each(|member| {
                w.str(&member.0);
                self.value(member, w, cx)
            })
    }

    fn dict(
        &self,
        chosen: impl Fn(&String) -> bool,
        w: &mut Writer<'_>,
        cx: &mut Context,
    ) -> Result<()> {
        mapping(&Original::Builtin, w, |w| self.entries(chosen, w, cx))
    }

    /// The values of `names` in order, which are all needed.
    fn values(&self, names: &[String], w: &mut Writer<'_>, cx: &mut Context) -> Result<()> {
        names.iter().try_for_each(|name| {
            let member = self.members.iter().find(|(key, _)| key == name);
            let missing = || Error::mismatch(format_args!("the field {name:?} is missing"));
            self.value(member.ok_or_else(missing)?, w, cx)
        })
    }

    fn is_attribute(&self, key: &String) -> bool {
        let is_unnamed = [ARGS, KWARGS, STATE].contains(&&key[..]) || CONTENTS.contains(&&key[..]);
        !is_unnamed && !self.blueprint.args.contains(key)
    }

    fn instance(&self, class: &str, w: &mut Writer<'_>, cx: &mut Context) -> Result<()> {
        let blueprint = self.blueprint;
        let attributes = || self.present().filter(|(key, _)| self.is_attribute(key));
        let repeats = blueprint.made_by == MadeBy::CallWithAttributes;
        let mut args = |w: &mut Writer<'_>| {
            if let Some(args) = self.unnamed(ARGS) {
                return args.write(self.index, w, cx);
            }
            let len = if repeats {
                attributes().count()
            } else {
                blueprint.args.len()
            };
            w.begin_tuple(len);
            match repeats {
                true => attributes().try_for_each(|member| self.value(member, w, cx))?,
                false => self.values(&blueprint.args, w, cx)?,
            }
            w.end_tuple(len);
            Ok(())
        };
        if let Some(keywords) = self.unnamed(KWARGS) {
            let (module, name) = split(class, blueprint);
            w.global(module, name);
            args(w)?;
            keywords.write(self.index, w, cx)?;
            w.op(op::NEWOBJ_EX);
        } else {
            make((class, blueprint), w, args)?;
        }
        for contents in CONTENTS.into_iter().filter_map(|key| self.unnamed(key)) {
            w.contents(|w| contents.write(self.index, w, cx))?;
        }
        if repeats {
            w.contents(|w| self.dict(|key| self.unnamed(key).is_some(), w, cx))?;
        }
        let has_state = match (self.unnamed(STATE), &blueprint.state) {
            (Some(state), _) => state.write(self.index, w, cx).map(|()| true)?,
            (None, State::Dict | State::Slots | State::Unnamed)
                if attributes().next().is_none() =>
            {
                false
            }
            (None, state) => self.state(state, w, cx).map(|()| true)?,
        };
        if has_state {
            w.op(op::BUILD);
        }
        Ok(())
    }

    fn state(&self, state: &State, w: &mut Writer<'_>, cx: &mut Context) -> Result<()> {
        let is_attribute = |key: &String| self.is_attribute(key);
        match state {
            State::Dict | State::Unnamed => self.dict(is_attribute, w, cx)?,
            State::Slots => {
                w.none();
                self.dict(is_attribute, w, cx)?;
                w.end_tuple(2);
            }
            State::DictAndSlots(slots) => {
                self.dict(|key| is_attribute(key) && !slots.contains(key), w, cx)?;
                self.dict(|key| slots.contains(key), w, cx)?;
                w.end_tuple(2);
            }
            State::List(names) => {
                if let Some((key, _)) = self
                    .present()
                    .find(|(key, _)| is_attribute(key) && !names.contains(key))
                {
                    return Err(Error::mismatch(format_args!(
                        "the class has no place for {key:?}"
                    )));
                }
                w.begin(Collection::List);
                self.values(names, w, cx)?;
                w.end(Collection::List);
            }
            State::Pydantic {
                version,
                fields,
                has_extra,
                private,
                is_root,
            } => {
                let is_private = |key: &String| private.iter().flatten().any(|name| name == key);
                let is_public = |key: &String| is_attribute(key) && !is_private(key);
                let is_extra = |key: &String| *has_extra && is_public(key) && !fields.contains(key);
                w.begin(Collection::Dict);
                w.str("__dict__");
                self.dict(|key| is_public(key) && !is_extra(key), w, cx)?;
                if *version > 1 && !is_root {
                    w.str("__pydantic_extra__");
                    self.dict_or_none(*has_extra, is_extra, w, cx)?;
                }
                w.str(if *version > 1 {
                    "__pydantic_fields_set__"
                } else {
                    "__fields_set__"
                });
                w.begin(Collection::Set);
                let is_set = |key: &String| {
                    !self
                        .blueprint
                        .unset
                        .iter()
                        .flatten()
                        .any(|name| name == key)
                };
                self.present()
                    .filter(|(key, _)| is_public(key) && is_set(key))
                    .for_each(|(key, _)| w.str(key));
                w.end(Collection::Set);
                if !is_root {
                    w.str(if *version > 1 {
                        "__pydantic_private__"
                    } else {
                        "__private_attribute_values__"
                    });
                    self.dict_or_none(private.is_some(), is_private, w, cx)?;
                }
                w.end(Collection::Dict);
            }
        }
        Ok(())
    }

    fn dict_or_none(
        &self,
        is_dict: bool,
        chosen: impl Fn(&String) -> bool,
        w: &mut Writer<'_>,
        cx: &mut Context,
    ) -> Result<()> {
        if is_dict {
            return self.dict(chosen, w, cx);
        }
        w.none();
        Ok(())
    }
}
