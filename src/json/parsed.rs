//! Parsed JSON, which is a graph of `None`, bools, numbers, text, lists and dicts.
//!
//! An integer that does not fit in an `i64` is there as the `bytes` of its digits. Converting it
//! takes more than linear time and can fail, so that is left to whoever needs the number.

use foldhash::HashMap;

use super::array::FORMAT;
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::pickle::{Entries, Graph, Items, Kind, Value};
use crate::tensor::Tensor;

/// A JSON text, or the tree of a ZANJ archive with the members that it refers to.
#[derive(Debug)]
pub(crate) struct Document {
    pub(crate) tree: Graph<'static>,
    pub(super) externals: HashMap<String, External>,
    /// What its values may expand to.
    pub(crate) budget: Budget,
}

/// A member of a ZANJ archive.
#[derive(Debug)]
#[cfg_attr(not(feature = "zanj"), allow(dead_code))]
pub(super) enum External {
    Array(Tensor<'static>),
    List(Graph<'static>),
}

impl Document {
    /// The member of the archive that `json` refers to.
    pub(super) fn external(&self, json: Value<'_>) -> Option<&External> {
        self.externals.get(reference(json).ok()??)
    }

    /// The items of an array, or of a reference to a list in the archive.
    pub(crate) fn list<'t>(&'t self, json: Value<'t>) -> Option<Items<'t>> {
        match self.external(json) {
            Some(External::List(list)) => list.root().as_sequence(),
            _ => json.as_sequence(),
        }
    }
}

/// The name of the member of a ZANJ archive that `json` claims to stand for.
pub(super) fn reference(json: Value<'_>) -> Result<Option<&str>> {
    let is_external = format(json).is_some_and(|format| format.ends_with(":external"));
    is_external.then(|| member(json, "$ref", text)).transpose()
}

/// The format that muutils has marked an object with.
pub(super) fn format(json: Value<'_>) -> Option<&str> {
    get(json, FORMAT)?.as_str()
}

/// The last member of this name, as in Python, if `json` is an object.
pub(super) fn get<'t>(json: Value<'t>, name: &str) -> Option<Value<'t>> {
    json.as_dict()?.get(name)
}

/// The member of this name, as `read` takes it.
pub(super) fn member<'t, T>(
    json: Value<'t>,
    name: &str,
    read: impl FnOnce(Value<'t>) -> Result<T>,
) -> Result<T> {
    let missing = || Error::malformed(format_args!("the member {name:?} is missing"));
    read(get(json, name).ok_or_else(missing)?).map_err(|error| error.under_key(name))
}

/// The text of a string without lone surrogates.
pub(super) fn text(json: Value<'_>) -> Result<&str> {
    json.as_str().ok_or_else(|| expected(json, "a string"))
}

/// The text of any string, as UTF-8 that may hold surrogates.
pub(super) fn utf8(json: Value<'_>) -> Option<&[u8]> {
    match json.kind() {
        Kind::SurrogateStr(text) => Some(text.as_bytes()),
        _ => json.as_str().map(str::as_bytes),
    }
}

pub(super) fn items(json: Value<'_>) -> Result<Items<'_>> {
    json.as_sequence().ok_or_else(|| expected(json, "an array"))
}

pub(super) fn members(json: Value<'_>) -> Result<Entries<'_>> {
    json.as_dict().ok_or_else(|| expected(json, "an object"))
}

/// `root` and every array and object in it.
pub(super) fn containers(root: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        let json = pending.pop()?;
        let members = json.as_dict().into_iter().flatten().map(|(_, value)| value);
        let children = members.chain(json.as_sequence().into_iter().flatten());
        pending.extend(children.filter(|c| matches!(c.kind(), Kind::List(_) | Kind::Dict(_))));
        Some(json)
    })
}

#[cold]
pub(crate) fn expected(json: Value<'_>, what: impl std::fmt::Display) -> Error {
    let found = match json.kind() {
        Kind::None => "null".into(),
        Kind::Bool(value) => value.to_string(),
        Kind::Bytes(digits) if digits.len() <= 40 => digits.escape_ascii().to_string(),
        Kind::Bytes(_) => "a long integer".into(),
        Kind::List(items) => format!("an array of {}", items.len()),
        Kind::Dict(_) => "an object".into(),
        _ if utf8(json).is_some_and(|text| text.len() > 40) => "a long string".into(),
        _ => format!("{json:?}"),
    };
    Error::malformed(format_args!("expected {what}, found {found}"))
}
