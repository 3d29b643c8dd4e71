//! Reading the tagged form.

use foldhash::HashMap;

use super::{MARKER, VERSION};
use crate::error::{Error, Result};
use crate::json::load_array::base64;
use crate::json::tape::{Form, Items, Json, Members};
use crate::limits::Limits;
use crate::pickle::text::push_code_point;
use crate::pickle::{CallParts, Construction, Container, Draft, Id, Writer, bigint};

const CALL_PARTS: [&str; 7] = [
    "args", "kwargs", "items", "entries", "members", "state", "states",
];

/// Writes the value in an envelope.
pub(in crate::json) fn load(envelope: Json<'_>, limits: &Limits, w: &mut Writer<'_>) -> Result<()> {
    let root = content(envelope)?;
    let mut reader = Reader {
        draft: Draft::new(*limits),
        limits,
        labelled: HashMap::default(),
        unfilled: Vec::new(),
    };
    for json in root.descendants() {
        if json.get("$id").is_some() {
            let (label, value) = (json.member("$id", label)?, json.member("value", Ok)?);
            if reader.labelled.insert(label, (value, None)).is_some() {
                return Err(Error::malformed(format_args!("$id {label} occurs twice")));
            }
        }
    }
    let root = reader.value(root)?;
    while let Some((id, contents)) = reader.unfilled.pop() {
        reader.fill(id, contents)?;
    }
    reader.draft.encode(root, w)
}

/// Whether an envelope holds anything but literals and containers, which need no audit.
pub(in crate::json) fn names_code(envelope: Json<'_>) -> bool {
    const DATA_TAGS: [&str; 11] = [
        MARKER,
        "$id",
        "$ref",
        "$float",
        "$str",
        "$bytes",
        "$bytearray",
        "$tuple",
        "$set",
        "$frozenset",
        "$dict",
    ];
    let is_code =
        |name: &[u8]| name.starts_with(b"$") && !DATA_TAGS.iter().any(|tag| tag.as_bytes() == name);
    envelope.descendants().any(|json| match json.form() {
        Form::Object(mut members) => members.any(|(name, _)| is_code(name)),
        _ => false,
    })
}

/// The number in an envelope that holds only a NaN or an infinity.
pub(crate) fn enveloped_float(json: Json<'_>) -> Option<f64> {
    let tagged = json.get(MARKER).and_then(|_| content(json).ok())?;
    float(tagged.get("$float")?).ok()
}

fn content(envelope: Json<'_>) -> Result<Json<'_>> {
    let version = envelope.member(MARKER, label)?;
    if version != VERSION {
        return Err(Error::unsupported(format_args!(
            "version {version} of the tagged form is not known; this program reads {VERSION}"
        )));
    }
    check_members(envelope.members()?, MARKER, &["value"])?;
    envelope.member("value", Ok)
}

/// What goes into a value that exists already.
enum Contents<'t> {
    Items(Items<'t>),
    Pairs(Items<'t>),
    One(Json<'t>),
    /// The object that describes a call, and its callable.
    Call(Json<'t>, Json<'t>),
}

struct Reader<'a, 't> {
    draft: Draft,
    limits: &'a Limits,
    /// The value of each `$id`, and what has been made of it.
    labelled: HashMap<i64, (Json<'t>, Option<Id>)>,
    unfilled: Vec<(Id, Contents<'t>)>,
}

impl<'t> Reader<'_, 't> {
    /// The value, without its contents for now.
    fn value(&mut self, json: Json<'t>) -> Result<Id> {
        let (tag, argument) = match tag_of(json)? {
            Some((tag @ ("$id" | "$ref"), argument)) => (tag, argument),
            tag => return self.unlabelled(json, tag),
        };
        let label = label(argument).map_err(|error| error.context(tag))?;
        let made = match self.labelled.get(&label) {
            None => return Err(Error::malformed(format_args!("no value has $id {label}"))),
            Some(&(_, Some(made))) => return Ok(made),
            Some(&(value, None)) => (value, Some(self.unlabelled(value, tag_of(value)?)?)),
        };
        self.labelled.insert(label, made);
        Ok(made.1.expect("it has just been made"))
    }

    fn unlabelled(&mut self, json: Json<'t>, tag: Option<(&str, Json<'t>)>) -> Result<Id> {
        if let Some((tag, argument)) = tag {
            return (self.tagged(json, tag, argument)).map_err(|error| error.context(tag));
        }
        Ok(match json.form() {
            Form::Null => Draft::NONE,
            Form::Bool(value) => Draft::bool(value),
            Form::Int(value) => Draft::int(value),
            Form::BigInt(digits) => {
                (self.draft).big_int(&bigint::parse_decimal(digits, self.limits)?)
            }
            Form::Float(value) => Draft::float(value),
            Form::Str(text) => self.draft.text(text),
            Form::Array(items) => self.items(Container::List, items),
            Form::Object(members) => self.items(Container::Dict, members.alternating()),
        })
    }

    fn tagged(&mut self, json: Json<'t>, tag: &str, argument: Json<'t>) -> Result<Id> {
        Ok(match tag {
            "$float" => Draft::float(float(argument)?),
            "$str" => self.draft.text(&pieces(argument)?),
            "$bytes" => self.draft.bytes(&base64(argument)?),
            "$bytearray" => self.draft.bytearray(&base64(argument)?),
            "$tuple" => self.items(Container::Tuple, argument.items()?),
            "$set" => self.items(Container::Set, argument.items()?),
            "$frozenset" => self.items(Container::FrozenSet, argument.items()?),
            "$dict" => self.pairs(argument.items()?),
            "$global" => {
                let [module, name] = pair(argument)?;
                self.draft.global(module.str()?, name.str()?)
            }
            "$extension" => match argument.as_i64().map(i32::try_from) {
                Some(Ok(code @ 1..)) => self.draft.extension(code as u32),
                _ => return Err(argument.expected("a positive code")),
            },
            "$persistent" => {
                let id = self.draft.container(Container::PersistentId, 1);
                self.later(id, Contents::One(argument))
            }
            "$call" => self.object(Construction::Call, json, argument),
            "$new" => self.object(Construction::New, json, argument),
            "$classic" => self.object(Construction::Classic, json, argument),
            _ => return Err(Error::malformed("no such tag can stand here")),
        })
    }

    fn later(&mut self, id: Id, contents: Contents<'t>) -> Id {
        self.unfilled.push((id, contents));
        id
    }

    fn items(&mut self, container: Container, items: Items<'t>) -> Id {
        let id = self.draft.container(container, items.len());
        self.later(id, Contents::Items(items))
    }

    fn pairs(&mut self, pairs: Items<'t>) -> Id {
        let id = self.draft.container(Container::Dict, 2 * pairs.len());
        self.later(id, Contents::Pairs(pairs))
    }

    fn object(&mut self, construction: Construction, json: Json<'t>, callable: Json<'t>) -> Id {
        let id = self.draft.object(construction);
        self.later(id, Contents::Call(json, callable))
    }

    fn fill(&mut self, id: Id, contents: Contents<'t>) -> Result<()> {
        let elements = match contents {
            Contents::Items(items) => items.map(|item| self.value(item)).collect::<Result<_>>()?,
            Contents::Pairs(pairs) => self.alternating(pairs)?,
            Contents::One(json) => vec![self.value(json)?],
            Contents::Call(json, callable) => return self.define(id, json, callable),
        };
        self.draft.fill(id, &elements);
        Ok(())
    }

    fn alternating(&mut self, pairs: Items<'t>) -> Result<Vec<Id>> {
        let mut ids = Vec::with_capacity(2 * pairs.len());
        for json in pairs {
            for half in pair(json)? {
                ids.push(self.value(half)?);
            }
        }
        Ok(ids)
    }

    fn define(&mut self, id: Id, json: Json<'t>, callable: Json<'t>) -> Result<()> {
        let array = |name| {
            let items = json.get(name).map(Json::items).transpose();
            items.map_err(|error| error.context(name))
        };
        let kwargs = json
            .get("kwargs")
            .map(|json| self.value(json))
            .transpose()?;
        if kwargs.is_some_and(|kwargs| !Draft::is_dict(kwargs) || json.get("$new").is_none()) {
            return Err(Error::malformed("kwargs must be a dict, and go with $new"));
        }
        let states = match (json.get("state"), array("states")?) {
            (None, None) => Vec::new(),
            (Some(state), None) => vec![Draft::NONE, self.value(state)?],
            (None, Some(states)) => self.alternating(states)?,
            _ => return Err(Error::malformed("a call has both state and states")),
        };
        let parts = CallParts {
            callable: self.value(callable)?,
            args: array("args")?.map(|args| self.items(Container::Tuple, args)),
            kwargs,
            contents: [
                array("items")?.map(|items| self.items(Container::List, items)),
                array("entries")?.map(|entries| self.pairs(entries)),
                array("members")?.map(|members| self.items(Container::Set, members)),
            ],
            states: &states,
        };
        self.draft.define(id, parts);
        Ok(())
    }
}

/// The tag of an object that has one, and the tag's value.
fn tag_of(json: Json<'_>) -> Result<Option<(&str, Json<'_>)>> {
    let Form::Object(members) = json.form() else {
        return Ok(None);
    };
    let Some((tag, argument)) = members.clone().find(|(name, _)| name.starts_with(b"$")) else {
        return Ok(None);
    };
    let tag = str::from_utf8(tag).unwrap_or("$");
    let others: &[&str] = match tag {
        "$id" => &["value"],
        "$call" | "$new" | "$classic" => &CALL_PARTS,
        _ => &[],
    };
    check_members(members, tag, others)?;
    Ok(Some((tag, argument)))
}

fn check_members(mut members: Members<'_>, tag: &str, others: &[&str]) -> Result<()> {
    let is_known = |name: &[u8]| others.iter().chain([&tag]).any(|k| k.as_bytes() == name);
    match members.find(|(name, _)| !is_known(name)) {
        None => Ok(()),
        Some((name, _)) => Err(Error::malformed(format_args!(
            "{tag} cannot have the member {:?}",
            String::from_utf8_lossy(name)
        ))),
    }
}

fn label(json: Json<'_>) -> Result<i64> {
    json.as_i64().ok_or_else(|| json.expected("an integer"))
}

fn pair(json: Json<'_>) -> Result<[Json<'_>; 2]> {
    let mut items = json.items()?;
    match (items.next(), items.next(), items.next()) {
        (Some(first), Some(second), None) => Ok([first, second]),
        _ => Err(json.expected("an array of 2")),
    }
}

fn float(json: Json<'_>) -> Result<f64> {
    let value = match json.str()? {
        "NaN" => Some(f64::NAN),
        "Infinity" => Some(f64::INFINITY),
        "-Infinity" => Some(f64::NEG_INFINITY),
        bits if bits.len() == 16 => u64::from_str_radix(bits, 16).ok().map(f64::from_bits),
        _ => None,
    };
    value.ok_or_else(|| json.expected("NaN, Infinity, -Infinity or 16 hex digits"))
}

/// Joins strings and the numbers of surrogates.
fn pieces(json: Json<'_>) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for piece in json.items()? {
        match piece.form() {
            Form::Str(piece) => text.extend_from_slice(piece),
            Form::Int(point @ 0xd800..0xe000) => push_code_point(&mut text, point as u32),
            _ => return Err(piece.expected("a string or the number of a surrogate")),
        }
    }
    Ok(text)
}
